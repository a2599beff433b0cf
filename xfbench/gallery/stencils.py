"""Stencils that are stepped `steps` times. Boundary values stay as they are."""

from typing import Any

import numpy as np

from xfbench.gallery.entry import entry, spread
from xfbench.ir.kernel import Kernel
from xfbench.transforms.loops.remapping import map_domain
from xfbench.transforms.loops.tagging import tag_inames


def _star(u: Any) -> Any:
    """For each interior point, the sum of its two neighbours along every axis."""
    around = sum(np.roll(u, shift, axis) for axis in range(u.ndim) for shift in (1, -1))
    return _interior(around)


def _interior(u: Any) -> Any:
    return u[(slice(1, -1),) * u.ndim]


def _back_and_forth(A: Any, B: Any, steps: int, centre: float, neighbour: float) -> dict[str, Any]:
    A, B = A.copy(), B.copy()
    for source, target in [(A, B), (B, A)] * steps:
        _interior(target)[...] = centre * _interior(source) + neighbour * _star(source)
    return {"A": A, "B": B}


@entry(
    "adi",
    "{[t,j,i,k,p,q,r]: 0<=t<steps and 1<=j,i,k,p,q,r<n-1}",
    # Each half step solves tridiagonal systems by elimination (c, d) and back substitution.
    """
    for t
        for j
            for i
                <> c[i,j] = 1 / (2 - (0.25 * c[i-1,j] if i > 1 else 0))
                <> d[i,j] = c[i,j] * 0.5 * (
                    u[i,j-1] + u[i,j+1] + (d[i-1,j] if i > 1 else u[0,j]))
            end
            <> v[n-1-k,j] = d[n-1-k,j] + 0.5 * c[n-1-k,j] * (v[n-k,j] if k > 1 else u[n-1,j])
        end
        for p
            for q
                c[p,q] = 1 / (2 - (0.25 * c[p,q-1] if q > 1 else 0))
                d[p,q] = c[p,q] * 0.5 * (
                    (v[p-1,q] if p > 1 else u[0,q]) + (v[p+1,q] if p < n-2 else u[n-1,q])
                    + (d[p,q-1] if q > 1 else u[p,0]))
            end
            u[p,n-1-r] = d[p,n-1-r] + 0.5 * c[p,n-1-r] * u[p,n-r]
        end
    end
    """,
    spread("j", "p"),
    {"steps": 20, "n": 100},
    shapes={"u": "n, n"},
)
def adi(u: Any, steps: int) -> dict[str, Any]:
    """The heat equation in 2D by the alternating directions of Peaceman and Rachford, Δt = Δx²."""
    u, inner = u.copy(), max(len(u) - 2, 0)
    implicit = 2 * np.eye(inner) - 0.5 * (np.eye(inner, k=1) + np.eye(inner, k=-1))
    for _ in range(2 * steps if inner else 0):
        known = 0.5 * (u[1:-1, :-2] + u[1:-1, 2:])
        known[0] += 0.5 * u[0, 1:-1]
        known[-1] += 0.5 * u[-1, 1:-1]
        u[1:-1, 1:-1] = np.linalg.solve(implicit, known)
        u = u.T
    return {"u": u}


@entry(
    "fdtd-2d",
    [
        "{[t]: 0<=t<steps}",
        "{[i,j]: 0<=i<nx and 0<=j<ny}",
        "{[p,q]: 0<=p<nx-1 and 0<=q<ny-1}",
    ],
    """
    for t
        for i, j
            ey[i,j] = ey[i,j] - 0.5 * (hz[i,j] - hz[i-1,j]) if i >= 1 else source[t]
            if j >= 1
                ex[i,j] = ex[i,j] - 0.5 * (hz[i,j] - hz[i,j-1])
            end
        end
        hz[p,q] = hz[p,q] - 0.7 * (ex[p,q+1] - ex[p,q] + ey[p+1,q] - ey[p,q])
    end
    """,
    spread("i,j", "p,q"),
    {"steps": 20, "nx": 200, "ny": 240},
    shapes={"ex,ey,hz": "nx, ny"},
)
def fdtd_2d(ex: Any, ey: Any, hz: Any, source: Any) -> dict[str, Any]:
    """Maxwell's equations in 2D on Yee's staggered grid, driven from one edge."""
    ex, ey, hz = ex.copy(), ey.copy(), hz.copy()
    for value in source:
        ey[:1] = value
        ey[1:] -= 0.5 * np.diff(hz, axis=0)
        ex[:, 1:] -= 0.5 * np.diff(hz, axis=1)
        hz[:-1, :-1] -= 0.7 * (np.diff(ex, axis=1)[:-1] + np.diff(ey, axis=0)[:, :-1])
    return {"ex": ex, "ey": ey, "hz": hz}


def _a_plane_each(kernel: Kernel) -> Kernel:
    return tag_inames(spread("j,k", "q,r")(kernel), "i:g.2, p:g.2")


@entry(
    "heat-3d",
    "{[t,i,j,k,p,q,r]: 0<=t<steps and 1<=i,j,k,p,q,r<n-1}",
    """
    for t
        B[i,j,k] = 0.25 * A[i,j,k] + 0.125 * (
            A[i-1,j,k] + A[i+1,j,k] + A[i,j-1,k] + A[i,j+1,k] + A[i,j,k-1] + A[i,j,k+1])
        A[p,q,r] = 0.25 * B[p,q,r] + 0.125 * (
            B[p-1,q,r] + B[p+1,q,r] + B[p,q-1,r] + B[p,q+1,r] + B[p,q,r-1] + B[p,q,r+1])
    end
    """,
    _a_plane_each,
    {"steps": 10, "n": 40},
)
def heat_3d(A: Any, B: Any, steps: int) -> dict[str, Any]:
    """The heat equation in 3D by explicit steps of Δt = Δx²/8, from A to B and back."""
    return _back_and_forth(A, B, steps, 1 - 6 / 8, 1 / 8)


@entry(
    "jacobi-1d",
    "{[t,i,j]: 0<=t<steps and 1<=i,j<n-1}",
    """
    for t
        B[i] = (A[i-1] + A[i] + A[i+1]) / 3
        A[j] = (B[j-1] + B[j] + B[j+1]) / 3
    end
    """,
    spread("i", "j"),
    {"steps": 50, "n": 4000},
)
def jacobi_1d(A: Any, B: Any, steps: int) -> dict[str, Any]:
    """The mean of three points, from A to B and back."""
    return _back_and_forth(A, B, steps, 1 / 3, 1 / 3)


@entry(
    "jacobi-2d",
    "{[t,i,j,p,q]: 0<=t<steps and 1<=i,j,p,q<n-1}",
    """
    for t
        B[i,j] = (A[i,j] + A[i-1,j] + A[i+1,j] + A[i,j-1] + A[i,j+1]) / 5
        A[p,q] = (B[p,q] + B[p-1,q] + B[p+1,q] + B[p,q-1] + B[p,q+1]) / 5
    end
    """,
    spread("i,j", "p,q"),
    {"steps": 20, "n": 250},
)
def jacobi_2d(A: Any, B: Any, steps: int) -> dict[str, Any]:
    """The mean of five points, from A to B and back."""
    return _back_and_forth(A, B, steps, 1 / 5, 1 / 5)


def _wavefront(kernel: Kernel) -> Kernel:
    """No two points with the same 4t + 2i + j depend on each other."""
    kernel = map_domain(kernel, "{[t,i,j] -> [wave,s,row]: wave = 4t+2i+j and s = t and row = i}")
    return tag_inames(spread("row")(kernel), "s:g.1")


@entry(
    "seidel-2d",
    "{[t,i,j]: 0<=t<steps and 1<=i,j<n-1}",
    """
    for t
        A[i,j] = (A[i-1,j-1] + A[i-1,j] + A[i-1,j+1] + A[i,j-1] + A[i,j] + A[i,j+1]
            + A[i+1,j-1] + A[i+1,j] + A[i+1,j+1]) / 9
    end
    """,
    _wavefront,
    {"steps": 10, "n": 80},
)
def seidel_2d(A: Any, steps: int) -> dict[str, Any]:
    """The mean of nine points in place, row by row, in the manner of Gauss and Seidel."""
    A = A.copy()
    for _, i, j in np.ndindex(steps, *_interior(A).shape):
        A[i + 1, j + 1] = A[i : i + 3, j : j + 3].mean()
    return {"A": A}
