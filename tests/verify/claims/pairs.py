"""Hand-written kernels, each with a reference that it shares no history with."""

import xfbench as xb


def make(domains, text, tags="", **options):
    """A kernel on float32 data, with the loops in `tags` tagged."""
    kernel = xb.make_kernel(domains, text, **options)
    data = [*kernel.scalars, *(name for name, array in kernel.arrays.items() if array.is_input)]
    kernel = xb.add_dtypes(kernel, {name: kernel.stated_type(name) or "float32" for name in data})
    return xb.tag_inames(kernel, tags) if tags else kernel


LINE, IJ = "{[i]: 0<=i<n}", "{[i,j]: 0<=i<n and 0<=j<m}"
IJK = "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}"
TRANSPOSE = IJ, "b[j,i] = 2*a[i,j]"
MATVEC = IJ, "y[i] = sum(j, a[i,j]*x[j])"
MATVEC_UPDATES = IJ, "for i\n y[i] = 0\n for j\n y[i] += a[i,j]*x[j]\n end\n end"
MATMUL = IJK, "c[i,j] = sum(k, a[i,k]*b[k,j])"
MATMUL_UPDATES = IJK, "for i,j\n c[i,j] = 0\n for k\n c[i,j] += a[i,k]*b[k,j]\n end\n end"
TOTAL = LINE, "s[0] = sum(i, a[i])"
TOTAL_UPDATES = LINE, "s[0] = 0\n s[0] += a[i]"
BLUR = "{[i,j]: 0<=i<n+1 and 0<=j<n}", "<> t[i] = a[i] + a[i+1]\n o[j] = t[j]*t[j+1]"
BLUR_INLINED = "{[p]: 0<=p<n}", "o[p] = (a[p] + a[p+1])*(a[p+2] + a[p+1])"
WAVE = "{[i,j]: 1<=i<n and 1<=j<m}", "u[i,j] = max(u[i-1,j], u[i,j-1])*w[i,j]"
SEIDEL = "{[t,i]: 0<=t<T and 1<=i<n-1}", "for t, i\n u[i] = (u[i-1] + u[i] + u[i+1])/3\n end"
JACOBI = (
    "{[t,i,j]: 0<=t<T and 1<=i,j<n-1}",
    "for t\n <> v[i] = (u[i-1] + u[i+1])/2\n u[j] = v[j]\n end",
)
SOLVE = "{[i,j]: 0<=i<n and 0<=j<i}", "x[i] = (b[i] - sum(j, L[i,j]*x[j]))/L[i,i]"
SOLVE_UPDATES = (
    "{[i,j]: 0<=i<n and 0<=j<i}",
    "for i\n x[i] = b[i]\n for j\n x[i] -= L[i,j]*x[j]\n end\n x[i] = x[i]/L[i,i]\n end",
)
SOFTMAX = (
    "{[i,j,k,p]: 0<=i<n and 0<=j,k,p<m}",
    """for i
      <> top = max(j, a[i,j])
      <> total = sum(k, exp(a[i,k] - top))
      o[i,p] = exp(a[i,p] - top)/total
    end""",
)

TILED_MATMUL = (
    [
        "{[gi,gj,kt]: 0<=4gi<n and 0<=4gj<m and 0<=4kt<l}",
        "{[r0,c0,r1,c1,r2,c2,r3,c3,q]: 0<=r0,c0,r1,c1,r2,c2,r3,c3,q<4}",
    ],
    """for gi, gj
      <float32> acc[r0,c0] = 0
      for kt
        <> ta[r1,c1] = a[4*gi + r1, 4*kt + c1] if 4*gi + r1 < n and 4*kt + c1 < l else 0
        <> tb[r1,c1] = b[4*kt + r1, 4*gj + c1] if 4*kt + r1 < l and 4*gj + c1 < m else 0
        for r2, c2, q
          acc[r2,c2] += ta[r2,q]*tb[q,c2]
        end
      end
      if 4*gi + r3 < n and 4*gj + c3 < m
        c[4*gi + r3, 4*gj + c3] = acc[r3,c3]
      end
    end""",
    "gi:g.1, gj:g.0, r0:l.1, r1:l.1, r2:l.1, r3:l.1, c0:l.0, c1:l.0, c2:l.0, c3:l.0",
)
STAGED_TREE = (
    ["{[g,h]: 0<=8g<n and 0<=8h<n}", "{[w,x,y]: 0<=w<8 and 0<=x<4 and 0<=y<2}"],
    """for g
      <> t[w] = a[8*g + w] if 8*g + w < n else 0
      ... lbarrier
      t[x] += t[x + 4]
      ... lbarrier
      t[y] += t[y + 2]
      ... lbarrier
      <> part[g] = t[0] + t[1]
    end
    ... gbarrier
    s[0] = sum(h, part[h])""",
    "g:g.0, w:l.0, x:l.0, y:l.0",
)
HALVING = (
    ["{[r]: 0<=r<n}", "{[w,q]: 0<=w<64 and 0<=64q<m}", "{[s,v]: 0<=s<6 and 0<=v<64}"],
    """for r
      for w
        <float32> t[w] = 0
        for q
          if 64*q + w < m
            t[w] += a[r, 64*q + w]*x[64*q + w]
          end
        end
      end
      for s, v
        if v < 32 >> s
          t[v] += t[v + (32 >> s)]
        end
      end
      y[r] = t[0]
    end""",
    "r:g.0, w:l.0, v:l.0",
)
DOUBLING = (
    HALVING[0],
    HALVING[1]
    .replace("if v < 32 >> s", "<> h = 2**s\n if v % (2*h) == 0")
    .replace("(32 >> s)", "h"),
    HALVING[2],
)
GEMM = IJK, "c[i,j] = beta*c[i,j] + alpha*sum(k, a[i,k]*b[k,j])"
GEMM_UPDATES = IJK, "for i\n c[i,j] *= beta\n for k, j\n c[i,j] += alpha*a[i,k]*b[k,j]\n end\n end"
REMAINDER = (
    "{[r,q,e]: 0<=r<n and 0<=q<floor(m/2) and 2*floor(m/2)<=e<m}",
    """for r
      <float32> acc = 0
      acc += a[r,2*q]*x[2*q] + a[r,2*q+1]*x[2*q+1]
      acc += a[r,e]*x[e]
      y[r] = acc
    end""",
)
ACCUMULATOR = (
    "{[r,c]: 0<=r<n and 0<=c<m}",
    "for r\n <float32> acc = 0\n for c\n acc = acc + x[c]*a[r,c]\n end\n y[r] = acc\n end",
)
SKEWED = (
    "{[d,p]: 1<=p<n and 1<=d-p<m}",
    "for d, p\n u[p,d-p] = w[p,d-p]*max(u[p-1,d-p], u[p,d-p-1])\n end",
    "p:g.0",
)
TILES = (
    "{[x,y,p,q]: 0<=p,q<4 and x,y>=0 and 4x+p<n and 4y+q<m}",
    "b[4*y+q, 4*x+p] = 2*a[4*x+p, 4*y+q]",
)

#: By name: the kernel and its reference.
EQUAL = {
    "renamed and reordered": (("{[i,j]: 0<=j<n and 0<=i<m}", "b[i,j] = 2*a[j,i]"), TRANSPOSE),
    "tiles": (TILES, TRANSPOSE),
    "an accumulator": (ACCUMULATOR, MATVEC),
    "a sum for an accumulator": (MATVEC, ACCUMULATOR),
    "updates": (MATVEC_UPDATES, MATVEC),
    "a sum for updates": (MATVEC, MATVEC_UPDATES),
    "updates with their loop outside": (
        ("{[c,r,z]: 0<=r,z<n and 0<=c<m}", "y[z] = 0\n y[r] += a[r,m-1-c]*x[m-1-c]"),
        MATVEC_UPDATES,
    ),
    "unrolled with a remainder": (REMAINDER, MATVEC),
    "unrolled, against updates": (REMAINDER, MATVEC_UPDATES),
    "a sum for an unrolled loop": (MATVEC, REMAINDER),
    "inlined": (BLUR_INLINED, BLUR),
    "staged": (BLUR, BLUR_INLINED),
    "skewed": (SKEWED, WAVE),
    "skewed in place": (
        (
            "{[d,s]: 0<=s<T and 1<=d-2s<n-1}",
            "for d, s\n u[d-2*s] = (u[d-2*s-1] + u[d-2*s] + u[d-2*s+1])/3\n end",
        ),
        SEIDEL,
    ),
    "time in tiles": (
        (
            "{[a,b,p,q]: a>=0 and 0<=b<3 and 3a+b<T and 0<=p,q<n-2}",
            "for a, b\n <> new[p] = (u[p+2] + u[p])/2\n u[q+1] = new[q]\n end",
        ),
        JACOBI,
    ),
    "two arrays in turn, with operands swapped": tuple(
        (
            f"{{[s,i,j]: {times} and 1<=i,j<n-1}}",
            f"for s\n v[i] = (u[i{one}] + u[i{other}])/2\n u[j] = v[j{other}]*v[j{one}]\n end",
        )
        for times, one, other in (("0<=s<T", "-1", "+1"), ("1<=s<=T", "+1", "-1"))
    ),
    "a rolling buffer": (
        (
            "{[i,s,j,e]: 0<=i,j,e<n and 0<=s<T}",
            """<> v[0,i] = a[i]
            for s, j
              v[(s+1)%2, j] = v[s%2, j]*v[s%2, n-1-j] + 1
            end
            o[e] = v[T%2, e]""",
        ),
        (
            "{[i,t,j,e]: 0<=i,j,e<n and 1<=t<=T}",
            "<> h[0,i] = a[i]\n h[t,j] = h[t-1,j]*h[t-1,n-1-j] + 1\n o[e] = h[T,e]",
        ),
    ),
    "padded local tiles": (TILED_MATMUL, MATMUL),
    "padded local tiles, against updates": (TILED_MATMUL, MATMUL_UPDATES),
    "a tree in stages": (STAGED_TREE, TOTAL),
    "a tree in stages, against updates": (STAGED_TREE, TOTAL_UPDATES),
    "a halving loop": (HALVING, MATVEC),
    "a doubling loop, with its stride in a temporary": (DOUBLING, MATVEC_UPDATES),
    "a sum for a tree": (TOTAL, STAGED_TREE),
    "a maximum from its first element": (
        ("{[i]: 1<=i<=n}", "<> m = int32(a[0])\n m = max(m, int32(a[i]))\n s[0] = m"),
        ("{[i]: 0<=i<=n}", "s[0] = max(i, int32(a[i]))"),
    ),
    "softmax in passes": (
        (
            "{[r,x,y,z]: 0<=r<n and 0<=x,y,z<m}",
            """for r
              <float32> hi = -inf
              hi = max(hi, a[r,x])
              <float32> acc = 0
              for y
                <> e[y] = exp(a[r,y] - hi)
                acc += e[y]
              end
              o[r,z] = e[z]/acc
            end""",
        ),
        SOFTMAX,
    ),
    "a solve by columns": (
        (
            "{[z,c,r]: 0<=z<n and 0<=c<n and c<r<n}",
            "x[z] = b[z]\n for c\n x[c] = x[c]/L[c,c]\n x[r] -= L[r,c]*x[c]\n end",
        ),
        SOLVE_UPDATES,
    ),
    "a solve by updates": (SOLVE_UPDATES, SOLVE),
    "a solve by sums": (SOLVE, SOLVE_UPDATES),
    "a start in the accumulator": (
        (IJ, "for i\n <> acc = b[i]\n acc += a[i,j]*x[j]\n y[i] = acc\n end"),
        (IJ, "y[i] = b[i] + sum(j, a[i,j]*x[j])"),
    ),
    "a factor outside": (
        (IJ, "for i\n <float32> acc = 0\n acc += a[i,j]\n y[i] = alpha*acc\n end"),
        (IJ, "y[i] = sum(j, alpha*a[i,j])"),
    ),
    "a factor inside": (
        (IJ, "for i\n y[i] = 0\n y[i] += alpha*a[i,j]\n end"),
        (IJ, "y[i] = alpha*sum(j, a[i,j])"),
    ),
    "a sum written out": (
        (LINE, "y[i] = a[i] + a[i+1] + a[i+2]"),
        ("{[i,k]: 0<=i<n and 0<=k<3}", "y[i] = sum(k, a[i+k])"),
    ),
    "a scaled start": (GEMM_UPDATES, GEMM),
    "a scaled start, in a sum": (GEMM, GEMM_UPDATES),
    "a test for a choice": (
        (LINE, "<float32> t = 0\n if a[i] > 0\n t += a[i]\n end\n s[0] = t"),
        (LINE, "s[0] = sum(i, a[i] if a[i] > 0 else 0)"),
    ),
    "a recurrence in scalars": (
        (LINE, "<> x = a[0]\n <> y = a[1]\n for i\n o[i] = x*y + 1\n x = y\n y = o[i]\n end"),
        (
            "{[i,j]: 0<=i,j<n}",
            "<> f[0] = a[0]\n f[1] = a[1]\n f[i+2] = f[i]*f[i+1] + 1\n o[j] = f[j+2]",
        ),
    ),
    "a running sum": (
        (LINE, "<float32> run = 0\n for i\n run += a[i]\n o[i] = run\n end"),
        ("{[i,j]: 0<=j<=i<n}", "o[i] = sum(j, a[j])"),
    ),
}
