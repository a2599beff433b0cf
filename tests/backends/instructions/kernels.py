"""Matrix products on the tensor cores."""

import xfbench as xb
from xfbench.ir.instructions import INSTRUCTIONS

MATMUL = "c[i,j] = sum(k, a[i,k]*b[k,j])"


def product(dtype="float64", text=MATMUL, extents=("n", "m", "l"), **options):
    """Halves give a float32 result, so that their sums are seen whole."""
    bounds = " and ".join(f"0 <= {loop} < {n}" for loop, n in zip("ijk", extents, strict=True))
    types = {"a,b": dtype, "c": "float64" if dtype == "float64" else "float32"}
    return xb.make_kernel(f"{{[i,j,k]: {bounds}}}", text, dtypes=types, **options)


def direct(name, text=MATMUL, extents=("n", "m", "l"), **options):
    """A warp to a group, which reads global memory."""
    k = product(str(INSTRUCTIONS[name].a.dtype), text, extents)
    return xb.tensorize(k, "i,j,k", name, outer_tags="g.1,g.0", **options)


def staged(name, text=MATMUL, extents=("n", "m", "l"), tiles=(1, 2), warps=(2, 1)):
    """Several warps to a group, which share tiles of `a` and `b` in local memory."""
    instruction = INSTRUCTIONS[name]
    lengths = [instruction.extents[x] * n * w for x, n, w in zip("mn", tiles, warps, strict=True)]
    k = product(str(instruction.a.dtype), text, extents)
    k = xb.tile(k, "i,j,k", (*lengths, 2 * instruction.extents["k"]), "g.1,g.0,for")
    for array, sweep in ("a", "i_inner,k_inner"), ("b", "k_inner,j_inner"):
        outer = "i_outer,j_outer,k_outer"
        k = xb.add_prefetch(k, array, sweep, fetch_outer_inames=outer, default_tag="l.auto")
    return xb.tensorize(k, "i_inner,j_inner,k_inner", name, tiles, outer_tags="l.2,l.1")


def rounded(kernel):
    """A `staged` kernel whose edge tiles are on the tensor cores too."""
    parts = (f"{loop}_inner_{part}" for loop in "ij" for part in ("outer", "tile", "slot"))
    return xb.round_up_tiles(kernel, ["lane", *parts])
