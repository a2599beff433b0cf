"""Small kernels for the tests of the views and the workbench."""

import xfbench as xb


def matmul():
    return xb.make_kernel(
        "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}",
        "c[i,j] = sum(k, a[i,k]*b[k,j])",
        dtypes={"a,b": "float32"},
        name="matmul",
    )


def tiled_matmul():
    k = xb.split_iname(xb.tile(matmul(), "i,j", 4, "g.1,g.0", "l.1,l.0"), "k", 4)
    return xb.add_prefetch(k, "a", "i_inner,k_inner", default_tag="l.auto")


def stencil():
    return xb.make_kernel(
        "{[t,i]: 1<=t<T and 0<=i<n}", "u[t,i] = u[t-1,i+1]+1", dtypes={"u": "int32"}
    )


def chain(length):
    lines = [f"t{n + 1}[i] = t{n}[i] + x[i]" for n in range(length)]
    return xb.make_kernel("{[i]: 0<=i<n}", lines, dtypes={"t0,x": "float32"})


def without_code():
    """A loop of unknown length cannot be unrolled."""
    return xb.tag_inames(matmul(), "j:unr")
