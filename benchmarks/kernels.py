"""Everyday kernels as plain text, each with the same computation in NumPy and in PyTorch.

A peer takes the module, `numpy` or `torch`, and the inputs in the order of their names.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import xfbench as xb

Peer = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    """A kernel, its sizes on each kind of device, and the ratios that it should reach.

    `native` is PyTorch's own function for it, if there is one.
    """

    domain: str
    text: str
    inputs: str
    cpu: Mapping[str, int]
    gpu: Mapping[str, int]
    peer: Peer
    native: Peer | None = None
    targets: tuple[float, float] = (0.9, 0.7)
    dtype: str = "float32"

    def kernel(self) -> xb.Kernel:
        """The kernel with no steps."""
        return xb.make_kernel(self.domain, self.text, dtypes={self.inputs: self.dtype})


def _softmax(xp: Any, x: Any, axis: int = -1) -> Any:
    e = xp.exp(x - xp.amax(x, axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)


def _standardised(xp: Any, x: Any, axis: Any) -> Any:
    centred = x - x.mean(axis=axis, keepdims=True)
    return centred / xp.sqrt((centred * centred).mean(axis=axis, keepdims=True) + 1e-5)


def _blur(xp: Any, a: Any) -> Any:
    rows = (a[:, :-2] + a[:, 1:-1] + a[:, 2:]) / 3
    return (rows[:-2] + rows[1:-1] + rows[2:]) / 3


def _convolution(xp: Any, a: Any, w: Any) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view(a, (3, 3), (2, 3))
    return np.einsum("bcyxrs,fcrs->bfyx", windows, w, optimize=True)


def _sweeps(xp: Any, a: Any, b: Any) -> Any:
    for old, new in [(a, b), (b, a)] * 8:
        new[1:-1, 1:-1] = 0.25 * (old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:])
    return a, b


def _log_softmax(xp: Any, x: Any) -> Any:
    shifted = x - xp.amax(x, axis=1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))


def _corners(xp: Any, a: Any) -> Any:
    gx, gy = a[1:-1, 2:] - a[1:-1, :-2], a[2:, 1:-1] - a[:-2, 1:-1]
    xx, yy, xy = (
        (p[:-1, :-1] + p[1:, :-1] + p[:-1, 1:] + p[1:, 1:]) for p in (gx * gx, gy * gy, gx * gy)
    )
    return xx * yy - xy * xy - 0.04 * (xx + yy) ** 2


def _gated(xp: Any, x: Any, u: Any, v: Any) -> Any:
    gate = x @ u
    return gate / (1 + xp.exp(-gate)) * (x @ v)


def _fused_attention(torch: Any, *inputs: Any) -> Any:
    # PyTorch's fused kernels take only arrays of four axes.
    return torch.nn.functional.scaled_dot_product_attention(*(x[None] for x in inputs))[0]


_ROWS = "{[i,j,k,l]: 0<=i<n and 0<=j,k,l<m}"

EVERYDAY = {
    "softmax": Case(
        _ROWS,
        """
        <> top[i] = max(j, x[i,j])
        <> total[i] = sum(k, exp(x[i,k] - top[i]))
        y[i,l] = exp(x[i,l] - top[i]) / total[i]
        """,
        "x",
        {"n": 4096, "m": 2000},
        {"n": 32768, "m": 2000},
        _softmax,
        lambda torch, x: torch.softmax(x, 1),
        (4, 0.95),
    ),
    "layernorm": Case(
        _ROWS,
        """
        <> mean[i] = sum(j, x[i,j]) / m
        <> spread[i] = sum(k, (x[i,k] - mean[i])**2) / m
        y[i,l] = (x[i,l] - mean[i]) * rsqrt(spread[i] + 1e-5) * g[l] + b[l]
        """,
        "x,g,b",
        {"n": 8192, "m": 1024},
        {"n": 65536, "m": 1024},
        lambda xp, x, g, b: _standardised(xp, x, 1) * g + b,
        lambda torch, x, g, b: torch.nn.functional.layer_norm(x, g.shape, g, b),
        (0.9, 0.95),
    ),
    "blur": Case(
        "{[i,j,p,q]: 0<=i<n+2 and 0<=j,p,q<n}",
        """
        <> t[i,j] = (a[i,j] + a[i,j+1] + a[i,j+2]) / 3
        o[p,q] = (t[p,q] + t[p+1,q] + t[p+2,q]) / 3
        """,
        "a",
        {"n": 2048},
        {"n": 8192},
        _blur,
        targets=(0.9, 1),
    ),
    "conv2d": Case(
        "{[b,f,y,x,c,r,s]: 0<=b<nb and 0<=f<nf and 0<=c<nc and 0<=y,x<n and 0<=r,s<3}",
        "o[b,f,y,x] = sum([c,r,s], a[b,c,y+r,x+s] * w[f,c,r,s])",
        "a,w",
        {"nb": 4, "nf": 64, "nc": 64, "n": 56},
        {"nb": 32, "nf": 128, "nc": 128, "n": 56},
        _convolution,
        lambda torch, a, w: torch.nn.functional.conv2d(a, w),
        (1.5, 0.8),
    ),
    "attention": Case(
        "{[h,i,j,d,k,l,p,e]: 0<=h<heads and 0<=i,j,k,l,p<n and 0<=d,e<m}",
        """
        <> s[h,i,j] = sum(d, q[h,i,d] * key[h,j,d]) / 8
        <> top[h,i] = max(k, s[h,i,k])
        <> total[h,i] = sum(l, exp(s[h,i,l] - top[h,i]))
        o[h,i,e] = sum(p, exp(s[h,i,p] - top[h,i]) * v[h,p,e]) / total[h,i]
        """,
        "q,key,v",
        {"heads": 8, "n": 1024, "m": 64},
        {"heads": 32, "n": 2048, "m": 64},
        lambda xp, q, key, v: _softmax(xp, q @ key.swapaxes(1, 2) / 8) @ v,
        lambda torch, q, key, v: torch.softmax(q / 8 @ key.swapaxes(1, 2), -1) @ v,
        (1, 0.8),
    ),
    "jacobi": Case(
        "{[t,i,j,p,q]: 0<=t<8 and 1<=i,j,p,q<n-1}",
        """
        for t
            b[i,j] = 0.25 * (a[i-1,j] + a[i+1,j] + a[i,j-1] + a[i,j+1])
            a[p,q] = 0.25 * (b[p-1,q] + b[p+1,q] + b[p,q-1] + b[p,q+1])
        end
        """,
        "a,b",
        {"n": 2048},
        {"n": 8192},
        _sweeps,
    ),
}

#: The cost model's rates were not fitted to these. Keep it so: they say how it does on new kernels.
SIBLINGS = {
    "rmsnorm": Case(
        "{[i,j,k]: 0<=i<n and 0<=j,k<m}",
        "<> r[i] = rsqrt(sum(j, x[i,j]**2) / m + 1e-5)\ny[i,k] = x[i,k] * r[i] * g[k]",
        "x,g",
        {"n": 2048, "m": 4096},
        {"n": 16384, "m": 4096},
        lambda xp, x, g: x / xp.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-5) * g,
    ),
    "log-softmax": Case(
        _ROWS,
        """
        <> top[i] = max(j, x[i,j])
        <> shift[i] = top[i] + log(sum(k, exp(x[i,k] - top[i])))
        y[i,l] = x[i,l] - shift[i]
        """,
        "x",
        {"n": 256, "m": 32001},
        {"n": 2048, "m": 32001},
        _log_softmax,
        lambda torch, x: torch.log_softmax(x, 1),
    ),
    "softmax-columns": Case(
        "{[c,j,k,l]: 0<=c<m and 0<=j,k,l<n}",
        """
        <> top[c] = max(j, x[j,c])
        <> total[c] = sum(k, exp(x[k,c] - top[c]))
        y[l,c] = exp(x[l,c] - top[c]) / total[c]
        """,
        "x",
        {"n": 2000, "m": 4096},
        {"n": 2000, "m": 32768},
        lambda xp, x: _softmax(xp, x, 0),
    ),
    "softmax-middle": Case(
        "{[b,c,j,k,l]: 0<=b<nb and 0<=c<m and 0<=j,k,l<n}",
        """
        <> top[b,c] = max(j, x[b,j,c])
        <> total[b,c] = sum(k, exp(x[b,k,c] - top[b,c]))
        y[b,l,c] = exp(x[b,l,c] - top[b,c]) / total[b,c]
        """,
        "x",
        {"nb": 32, "n": 200, "m": 1024},
        {"nb": 256, "n": 200, "m": 1024},
        lambda xp, x: _softmax(xp, x, 1),
    ),
    "batchnorm": Case(
        "{[c,b,p,d,q,e,r]: 0<=c<nc and 0<=b,d,e<nb and 0<=p,q,r<m}",
        """
        <> mean[c] = sum([b,p], x[b,c,p]) / (nb * m)
        <> spread[c] = sum([d,q], (x[d,c,q] - mean[c])**2) / (nb * m)
        y[e,c,r] = (x[e,c,r] - mean[c]) * rsqrt(spread[c] + 1e-5)
        """,
        "x",
        {"nb": 32, "nc": 64, "m": 3136},
        {"nb": 128, "nc": 128, "m": 3136},
        lambda xp, x: _standardised(xp, x, (0, 2)),
    ),
    "short-rows": Case(
        "{[i,j,k]: 0<=i<n and 0<=j,k<m}",
        "<> norm[i] = sqrt(sum(j, x[i,j]**2))\ny[i,k] = x[i,k] / norm[i]",
        "x",
        {"n": 300_000, "m": 24},
        {"n": 3_000_000, "m": 24},
        lambda xp, x: x / xp.sqrt((x * x).sum(axis=1, keepdims=True)),
    ),
    "unsharp-mask": Case(
        "{[i,j,p,q,r,s]: 0<=i<n+2 and 0<=j,p,q,r,s<n}",
        """
        <> t[i,j] = (a[i,j] + a[i,j+1] + a[i,j+2]) / 3
        <> soft[p,q] = (t[p,q] + t[p+1,q] + t[p+2,q]) / 3
        o[r,s] = min(max(2 * a[r+1,s+1] - soft[r,s], 0), 1)
        """,
        "a",
        {"n": 2048},
        {"n": 8192},
        lambda xp, a: (2 * a[1:-1, 1:-1] - _blur(xp, a)).clip(0, 1),
    ),
    "corners": Case(
        "{[i,j,p,q]: 0<=i,j<=n and 0<=p,q<n}",
        """
        <> gx[i,j] = a[i+1,j+2] - a[i+1,j]
        <> gy[i,j] = a[i+2,j+1] - a[i,j+1]
        <> xx[i,j] = gx[i,j] * gx[i,j]
        <> yy[i,j] = gy[i,j] * gy[i,j]
        <> xy[i,j] = gx[i,j] * gy[i,j]
        <> sxx[p,q] = xx[p,q] + xx[p+1,q] + xx[p,q+1] + xx[p+1,q+1]
        <> syy[p,q] = yy[p,q] + yy[p+1,q] + yy[p,q+1] + yy[p+1,q+1]
        <> sxy[p,q] = xy[p,q] + xy[p+1,q] + xy[p,q+1] + xy[p+1,q+1]
        o[p,q] = sxx[p,q] * syy[p,q] - sxy[p,q]**2 - 0.04 * (sxx[p,q] + syy[p,q])**2
        """,
        "a",
        {"n": 2048},
        {"n": 8192},
        _corners,
    ),
    "row-statistics": Case(
        "{[i,j,p,q,r,s]: 0<=i,p,r<n and 0<=j,q,s<m}",
        "low[i] = min(j, x[i,j])\nhigh[p] = max(q, x[p,q])\nmean[r] = sum(s, x[r,s]) / m",
        "x",
        {"n": 4096, "m": 3000},
        {"n": 32768, "m": 3000},
        lambda xp, x: (xp.amin(x, axis=1), xp.amax(x, axis=1), x.mean(axis=1)),
    ),
    "column-moments": Case(
        "{[c,j,d,k]: 0<=c,d<m and 0<=j,k<n}",
        "first[c] = sum(j, x[j,c])\nsecond[d] = sum(k, x[k,d]**2)",
        "x",
        {"n": 100_000, "m": 100},
        {"n": 1_000_000, "m": 100},
        lambda xp, x: (x.sum(axis=0), (x * x).sum(axis=0)),
    ),
    "gated-linear": Case(
        "{[i,j,k,l]: 0<=i<n and 0<=j<m and 0<=k,l<d}",
        """
        <> gate[i,j] = sum(k, x[i,k] * u[k,j])
        <> up[i,j] = sum(l, x[i,l] * v[l,j])
        y[i,j] = gate[i,j] / (1 + exp(-gate[i,j])) * up[i,j]
        """,
        "x,u,v",
        {"n": 512, "m": 1024, "d": 512},
        {"n": 4096, "m": 4096, "d": 1024},
        _gated,
    ),
    "two-layers": Case(
        "{[i,j,k,p,q,r]: 0<=i,p<n and 0<=j,r<m and 0<=k,q<d}",
        """
        <> h[i,j] = max(sum(k, x[i,k] * u[k,j]) + b[j], 0)
        y[p,q] = x[p,q] + sum(r, h[p,r] * v[r,q])
        """,
        "x,u,b,v",
        {"n": 1024, "m": 1024, "d": 256},
        {"n": 8192, "m": 4096, "d": 1024},
        lambda xp, x, u, b, v: x + (x @ u + b).clip(min=0) @ v,
    ),
}

#: The same texts on 16-bit floats. NumPy is no peer for these: it converts element by element.
HALVES = {
    f"{name}-{dtype}": replace(EVERYDAY[name], dtype=dtype, targets=(0, 0.9))
    for name in ("softmax", "layernorm")
    for dtype in ("float16", "bfloat16")
}

TENSOR_CORES = {
    # The weights are rounded before they meet the values, as they are in PyTorch's.
    "attention-float16": Case(
        "{[h,i,j,d,k,l,p,e]: 0<=h<heads and 0<=i,j,k,l,p<n and 0<=d,e<64}",
        """
        <> s[h,i,j] = sum(d, q[h,i,d] * key[h,j,d]) / 8
        <> top[h,i] = max(k, s[h,i,k])
        <> total[h,i] = sum(l, exp(s[h,i,l] - top[h,i]))
        o[h,i,e] = sum(p, float16(exp(s[h,i,p] - top[h,i])) * v[h,p,e]) / total[h,i]
        """,
        "q,key,v",
        {"heads": 8, "n": 1024},
        {"heads": 32, "n": 2048},
        EVERYDAY["attention"].peer,
        _fused_attention,
        (0, 0.4),
        "float16",
    ),
}
