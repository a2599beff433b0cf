"""Whether the simulated cache puts three orders of a matmul as their times in C do."""

from collections.abc import Iterator

import xfbench as xb
from benchmarks.rows import Options, Result, Row

#: Each step, and the side at which it is timed: tiles pay once a matrix outgrows the last cache.
PAIRS = (("as written", "interchanged", 1024), ("interchanged", "tiled", 2048))


def _orders(tile: int) -> dict[str, xb.Kernel]:
    text = "c[i,j] += a[i,k]*b[k,j]"
    plain = xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text, dtypes={"a,b,c": "float32"})
    swapped = xb.interchange(plain, "j", "k")
    return {"as written": plain, "interchanged": swapped, "tiled": xb.tile(swapped, "i,k,j", tile)}


def _measure(options: Options) -> Iterator[Result]:
    misses = {name: xb.simulate_cache(k, {"n": 64}).misses for name, k in _orders(16).items()}
    for before, after, side in PAIRS:
        old, new = (
            xb.benchmark(_orders(128)[name], {"n": side}, backend="c", repeats=3).median
            for name in (before, after)
        )
        note = f"{misses[after]:,} simulated misses against {misses[before]:,}"
        yield Result(f"matmul in C, {side}, {after}", new, before, old, 1, note=note)


ROWS = [Row("misses", "", _measure)]
