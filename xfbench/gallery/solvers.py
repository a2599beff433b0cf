"""Factorizations and linear solvers. Their outer loops stay sequential, and run on the host."""

from typing import Any

import numpy as np

from xfbench.gallery.entry import entry, spread

_ELIMINATION = """
    for k
        A[r,k] = A[r,k] / A[k,k]
        A[i,j] = A[i,j] - A[i,k] * A[k,j]
    end
"""
_ELIMINATION_DOMAIN = "{[k,r,i,j]: 0<=k<n and k<r,i,j<n}"


def _factors(A: Any) -> Any:
    """L below the diagonal and U on and above it, from the 2 x 2 block form of A = LU."""
    half = len(A) // 2
    if not half:
        return A
    top = _factors(A[:half, :half])
    right = np.linalg.solve(np.tril(top, -1) + np.eye(half), A[:half, half:])
    below = np.linalg.solve(np.triu(top).T, A[half:, :half].T).T
    return np.block([[top, right], [below, _factors(A[half:, half:] - below @ right)]])


@entry(
    "cholesky",
    "{[j,p,i,k]: 0<=j<n and j<i<n and 0<=p,k<j}",
    """
    for j
        A[j,j] = sqrt(A[j,j] - sum(p, A[j,p] * A[j,p]))
        A[i,j] = (A[i,j] - sum(k, A[i,k] * A[j,k])) / A[j,j]
    end
    """,
    spread("i"),
    {"n": 200},
    "dominant",
)
def cholesky(A: Any) -> dict[str, Any]:
    """The L of A = LLᵀ, in place of the lower triangle of a positive definite A."""
    return {"A": np.linalg.cholesky(A) + np.triu(A, 1)}


@entry(
    "durbin",
    "{[k,p,q,i,j]: 0<=k<n and 0<=p,q,i,j<k}",
    """
    for k
        y[k] = -(r[k] + sum(p, r[k-1-p] * y[p])) / (1 + sum(q, r[q] * y[q]))
        <> z[i] = y[i] + y[k] * y[k-1-i]
        y[j] = z[j]
    end
    """,
    spread("i", "j"),
    {"n": 200},
    "small",
)
def durbin(r: Any) -> dict[str, Any]:
    """The Yule-Walker system Ty = -r, where T is the symmetric Toeplitz matrix of 1 and r."""
    lags = np.abs(np.subtract.outer(np.arange(len(r)), np.arange(len(r))))
    return {"y": np.linalg.solve(np.append(1, r)[lags], -r)}


@entry(
    "gramschmidt",
    "{[k,p,q,j,s,i]: 0<=k<n and k<j<n and 0<=p,q,s,i<m}",
    """
    for k
        R[k,k] = sqrt(sum(p, A[p,k] * A[p,k]))
        Q[q,k] = A[q,k] / R[k,k]
        for j
            R[k,j] = sum(s, Q[s,k] * A[s,j])
            A[i,j] = A[i,j] - Q[i,k] * R[k,j]
        end
    end
    """,
    spread("q", "j"),
    {"m": 240, "n": 200},
    "dominant",
    assumptions="m >= n",
)
def gramschmidt(A: Any) -> dict[str, Any]:
    """A = QR by the modified Gram-Schmidt process, which leaves orthogonal columns in A."""
    Q, R = np.linalg.qr(A)
    signs = np.sign(np.diag(R))
    return {"A": Q * np.diag(R), "Q": Q * signs, "R": signs[:, None] * R}


@entry("lu", _ELIMINATION_DOMAIN, _ELIMINATION, spread("r", "i,j"), {"n": 200}, "dominant")
def lu(A: Any) -> dict[str, Any]:
    """A = LU in place, without pivoting. L has ones on its diagonal."""
    return {"A": _factors(A)}


@entry(
    "ludcmp",
    [_ELIMINATION_DOMAIN, "{[p,q]: 0<=p<n and 0<=q<p}", "{[u,v]: 0<=u<n and n-u<=v<n}"],
    _ELIMINATION
    + """
    <> y[p] = b[p] - sum(q, A[p,q] * y[q])
    x[n-1-u] = (y[n-1-u] - sum(v, A[n-1-u,v] * x[v])) / A[n-1-u,n-1-u]
    """,
    spread("r", "i,j"),
    {"n": 200},
    "dominant",
)
def ludcmp(A: Any, b: Any) -> dict[str, Any]:
    """The solution of Ax = b, by A = LU and two substitutions."""
    return {"A": _factors(A), "x": np.linalg.solve(A, b)}


@entry(
    "trisolv",
    "{[c,j,i]: 0<=c,j<n and j<i<n}",
    """
    x[c] = b[c]
    for j
        x[j] = x[j] / L[j,j]
        x[i] = x[i] - L[i,j] * x[j]
    end
    """,
    spread("c", "i"),
    {"n": 400},
    "dominant",
)
def trisolv(L: Any, b: Any) -> dict[str, Any]:
    """The solution of Lx = b for a lower triangular L."""
    return {"x": np.linalg.solve(np.tril(L), b)}
