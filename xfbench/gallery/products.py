"""Chains of products of matrices and vectors."""

from typing import Any

from xfbench.gallery.entry import entry, spread
from xfbench.ir.kernel import Kernel
from xfbench.transforms.memory.privatizing import privatize_temporaries_with_inames


@entry(
    "2mm",
    ["{[i,j,k]: 0<=i<ni and 0<=j<nj and 0<=k<nk}", "{[p,q,r]: 0<=p<ni and 0<=q<nl and 0<=r<nj}"],
    """
    <> AB[i,j] = sum(k, A[i,k] * B[k,j])
    D[p,q] = alpha * sum(r, AB[p,r] * C[r,q]) + beta * D[p,q]
    """,
    spread("i,j", "p,q"),
    {"ni": 180, "nj": 190, "nk": 210, "nl": 220},
)
def two_products(alpha: float, beta: float, A: Any, B: Any, C: Any, D: Any) -> dict[str, Any]:
    """D = αABC + βD."""
    return {"D": alpha * A @ B @ C + beta * D}


@entry(
    "3mm",
    [
        "{[i,j,k]: 0<=i<ni and 0<=j<nj and 0<=k<nk}",
        "{[p,q,r]: 0<=p<nj and 0<=q<nl and 0<=r<nm}",
        "{[u,v,w]: 0<=u<ni and 0<=v<nl and 0<=w<nj}",
    ],
    """
    <> AB[i,j] = sum(k, A[i,k] * B[k,j])
    <> CD[p,q] = sum(r, C[p,r] * D[r,q])
    G[u,v] = sum(w, AB[u,w] * CD[w,v])
    """,
    spread("i,j", "p,q", "u,v"),
    {"ni": 180, "nj": 190, "nk": 200, "nl": 210, "nm": 220},
)
def three_products(A: Any, B: Any, C: Any, D: Any) -> dict[str, Any]:
    """G = (AB)(CD)."""
    return {"G": (A @ B) @ (C @ D)}


@entry(
    "atax",
    "{[i,j,p,q]: 0<=i,q<m and 0<=j,p<n}",
    """
    <> Ax[i] = sum(j, A[i,j] * x[j])
    y[p] = sum(q, A[q,p] * Ax[q])
    """,
    spread("i", "p"),
    {"m": 390, "n": 410},
)
def atax(A: Any, x: Any) -> dict[str, Any]:
    """y = AᵀAx."""
    return {"y": A.T @ (A @ x)}


@entry(
    "bicg",
    "{[i,j,k,l]: 0<=i,l<n and 0<=j,k<m}",
    """
    q[i] = sum(j, A[i,j] * p[j])
    s[k] = sum(l, A[l,k] * r[l])
    """,
    spread("i", "k"),
    {"m": 390, "n": 410},
)
def bicg(A: Any, p: Any, r: Any) -> dict[str, Any]:
    """The two products in a step of the biconjugate gradient method: q = Ap and s = Aᵀr."""
    return {"q": A @ p, "s": A.T @ r}


def _a_row_each(kernel: Kernel) -> Kernel:
    return spread("r,q")(privatize_temporaries_with_inames(kernel, "r,q"))


@entry(
    "doitgen",
    "{[r,q,p,s,t]: 0<=r<nr and 0<=q<nq and 0<=p,s,t<np}",
    """
    for r, q
        <> row[p] = sum(s, A[r,q,s] * C4[s,p])
        A[r,q,t] = row[t]
    end
    """,
    _a_row_each,
    {"nr": 50, "nq": 40, "np": 60},
)
def doitgen(A: Any, C4: Any) -> dict[str, Any]:
    """A change of basis along the last axis of a tensor, in place."""
    return {"A": A @ C4}


@entry(
    "mvt",
    "{[i,j,p,q]: 0<=i,j,p,q<n}",
    """
    x1[i] = x1[i] + sum(j, A[i,j] * y1[j])
    x2[p] = x2[p] + sum(q, A[q,p] * y2[q])
    """,
    spread("i", "p"),
    {"n": 400},
)
def mvt(A: Any, x1: Any, x2: Any, y1: Any, y2: Any) -> dict[str, Any]:
    """x1 += Ay1 and x2 += Aᵀy2."""
    return {"x1": x1 + A @ y1, "x2": x2 + A.T @ y2}
