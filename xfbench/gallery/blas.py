"""Routines of the BLAS. A symmetric or triangular matrix is held in its lower triangle."""

from typing import Any

import numpy as np

from xfbench.gallery.entry import entry, spread
from xfbench.ir.kernel import Kernel
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.memory.precomputing import add_prefetch


def _through_local_memory(kernel: Kernel) -> Kernel:
    kernel = split_iname(spread("i,j")(kernel), "k", 16)
    kernel = add_prefetch(kernel, "A", "i_inner,k_inner", default_tag="l.auto")
    return add_prefetch(kernel, "B", "k_inner,j_inner", default_tag="l.auto")


@entry(
    "gemm",
    "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}",
    "C[i,j] = alpha * sum(k, A[i,k] * B[k,j]) + beta * C[i,j]",
    _through_local_memory,
    {"n": 200, "m": 220, "l": 240},
)
def gemm(alpha: float, beta: float, A: Any, B: Any, C: Any) -> dict[str, Any]:
    """C = αAB + βC."""
    return {"C": alpha * A @ B + beta * C}


@entry(
    "gemver",
    "{[i,j,p,q,r,s]: 0<=i,j,p,q,r,s<n}",
    """
    A[i,j] = A[i,j] + u1[i] * v1[j] + u2[i] * v2[j]
    x[p] = x[p] + beta * sum(q, A[q,p] * y[q]) + z[p]
    w[r] = w[r] + alpha * sum(s, A[r,s] * x[s])
    """,
    spread("i,j", "p", "r"),
    {"n": 400},
)
def gemver(
    alpha: float,
    beta: float,
    A: Any,
    u1: Any,
    v1: Any,
    u2: Any,
    v2: Any,
    w: Any,
    x: Any,
    y: Any,
    z: Any,
) -> dict[str, Any]:
    """A rank-2 update of A, then x += βAᵀy + z and w += αAx."""
    A = A + np.outer(u1, v1) + np.outer(u2, v2)
    x = x + beta * A.T @ y + z
    return {"A": A, "x": x, "w": w + alpha * A @ x}


@entry(
    "gesummv",
    "{[i,j,k]: 0<=i,j,k<n}",
    "y[i] = alpha * sum(j, A[i,j] * x[j]) + beta * sum(k, B[i,k] * x[k])",
    spread("i"),
    {"n": 400},
)
def gesummv(alpha: float, beta: float, A: Any, B: Any, x: Any) -> dict[str, Any]:
    """y = αAx + βBx."""
    return {"y": alpha * A @ x + beta * B @ x}


@entry(
    "symm",
    "{[i,j,k,p]: 0<=i<m and 0<=j<n and 0<=k<=i and i<p<m}",
    "C[i,j] = alpha * (sum(k, A[i,k] * B[k,j]) + sum(p, A[p,i] * B[p,j])) + beta * C[i,j]",
    spread("i,j"),
    {"m": 200, "n": 240},
    shapes={"A": "m, m"},
)
def symm(alpha: float, beta: float, A: Any, B: Any, C: Any) -> dict[str, Any]:
    """C = αAB + βC for a symmetric A."""
    return {"C": alpha * (np.tril(A) + np.tril(A, -1).T) @ B + beta * C}


@entry(
    "syr2k",
    "{[i,j,k]: 0<=j<=i<n and 0<=k<m}",
    "C[i,j] = alpha * sum(k, A[i,k] * B[j,k] + B[i,k] * A[j,k]) + beta * C[i,j]",
    spread("i,j"),
    {"n": 240, "m": 200},
)
def syr2k(alpha: float, beta: float, A: Any, B: Any, C: Any) -> dict[str, Any]:
    """The lower triangle of C = α(ABᵀ + BAᵀ) + βC."""
    return {"C": np.tril(alpha * (A @ B.T + B @ A.T) + beta * C) + np.triu(C, 1)}


@entry(
    "syrk",
    "{[i,j,k]: 0<=j<=i<n and 0<=k<m}",
    "C[i,j] = alpha * sum(k, A[i,k] * A[j,k]) + beta * C[i,j]",
    spread("i,j"),
    {"n": 240, "m": 200},
)
def syrk(alpha: float, beta: float, A: Any, C: Any) -> dict[str, Any]:
    """The lower triangle of C = αAAᵀ + βC."""
    return {"C": np.tril(alpha * A @ A.T + beta * C) + np.triu(C, 1)}


@entry(
    "trmm",
    "{[j,i,k]: 0<=j<n and 0<=i<m and i<k<m}",
    "B[i,j] = alpha * (B[i,j] + sum(k, A[k,i] * B[k,j]))",
    spread("j"),
    {"m": 200, "n": 240},
    shapes={"A": "m, m"},
)
def trmm(alpha: float, A: Any, B: Any) -> dict[str, Any]:
    """B = αAᵀB in place, for a triangular A with ones on its diagonal."""
    return {"B": alpha * (B + np.tril(A, -1).T @ B)}
