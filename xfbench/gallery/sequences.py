"""A recursive filter, and two dynamic programs."""

from typing import Any

import numpy as np

from xfbench.gallery.entry import entry, spread


@entry(
    "deriche",
    "{[i,j,k,l,p,q,r,s]: 0<=i,q,r,s<w and 0<=j,k,l,p<h}",
    """
    <> e = exp(-abs(alpha))
    <> g = (1 - e) * (1 - e) / (1 + 2 * abs(alpha) * e - e * e)
    <> a1 = g * e * (abs(alpha) - 1)
    <> a2 = g * e * (abs(alpha) + 1)
    for i
        <> left[i,j] = (g * img[i,j]
            + (a1 * img[i,j-1] + 2 * e * left[i,j-1] if j >= 1 else 0)
            - (e * e * left[i,j-2] if j >= 2 else 0))
        <> right[i,h-1-k] = ((a2 * img[i,h-k] + 2 * e * right[i,h-k] if k >= 1 else 0)
            - (e * e * (g * img[i,h+1-k] + right[i,h+1-k]) if k >= 2 else 0))
        <> rows[i,l] = left[i,l] + right[i,l]
    end
    for p
        <> up[q,p] = (g * rows[q,p]
            + (a1 * rows[q-1,p] + 2 * e * up[q-1,p] if q >= 1 else 0)
            - (e * e * up[q-2,p] if q >= 2 else 0))
        <> down[w-1-r,p] = ((a2 * rows[w-r,p] + 2 * e * down[w-r,p] if r >= 1 else 0)
            - (e * e * (g * rows[w+1-r,p] + down[w+1-r,p]) if r >= 2 else 0))
        out[s,p] = up[s,p] + down[s,p]
    end
    """,
    spread("i", "p"),
    {"w": 360, "h": 240},
    "positive",
)
def deriche(alpha: float, img: Any) -> dict[str, Any]:
    """Deriche's smoothing: along each axis, a convolution with (1 + α|d|) exp(-α|d|), scaled."""
    alpha = abs(alpha)
    e = np.exp(-alpha)

    def smoothing(length: int) -> Any:
        scaled = alpha * np.abs(np.subtract.outer(np.arange(length), np.arange(length)))
        return (1 - e) ** 2 / (1 + 2 * alpha * e - e**2) * (1 + scaled) * np.exp(-scaled)

    return {"out": smoothing(img.shape[0]) @ img @ smoothing(img.shape[1])}


@entry(
    "floyd-warshall",
    "{[k,i,j]: 0<=k,i,j<n}",
    # Row and column k cannot get shorter in round k. Saying so frees the round of dependences.
    """
    for k, i, j
        if i != k and j != k
            path[i,j] = min(path[i,j], path[i,k] + path[k,j])
        end
    end
    """,
    spread("i,j"),
    {"n": 180},
    "positive",
    dtypes={"path": "uint32"},
    shapes={"path": "n, n"},
)
def floyd_warshall(path: Any) -> dict[str, Any]:
    """The lengths of the shortest paths between all pairs of nodes."""
    for _ in range(len(path).bit_length()):
        path = np.minimum(path, [(row[:, None] + path).min(axis=0) for row in path])
    return {"path": path}


@entry(
    "nussinov",
    "{[c,d,i,k]: 0<=c<n and 1<=d<n and 0<=i<n-d and i<=k<i+d}",
    """
    table[c,c] = 0
    for d, i
        table[i,i+d] = max(
            max(k, table[i,k] + table[k+1,i+d]),
            table[i+1,i+d-1] + ((seq[i] + seq[i+d]) % 4 == 3) if d >= 2 else 0)
    end
    """,
    spread("c", "i"),
    {"n": 120},
    "positive",
    dtypes={"seq,table": "int32"},
    shapes={"seq": "n", "table": "n, n"},
)
def nussinov(seq: Any) -> dict[str, Any]:
    """The most nested base pairs in each stretch of RNA. Bases pair if they add up to 3, mod 4."""
    n = len(seq)
    # best[i, j] is for seq[i:j]. Its last base is free, or pairs with one that is no neighbour.
    best = np.zeros((n + 1, n + 1), np.int32)
    for last in range(n):
        for first in range(last):
            mates = np.arange(first, last - 1)
            mates = mates[(seq[mates] + seq[last]) % 4 == 3]
            paired = best[first, mates] + best[mates + 1, last] + 1
            best[first, last + 1] = paired.max(initial=best[first, last])
    return {"table": best[:-1, 1:]}
