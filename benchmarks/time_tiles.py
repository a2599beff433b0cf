"""Sixteen Jacobi sweeps under `tile_time`, with no tuning, beside a launch for each sweep."""

from collections.abc import Iterator
from typing import Any

import xfbench as xb
from benchmarks.rows import Options, Result, Row

SIZES = {"n": 8192, "steps": 8}
TILINGS: dict[str, list[dict[str, Any]]] = {
    "cpu": [{"steps": 8, "method": "skewed", "lanes": 16}],
    "gpu": [{"steps": 4}, {"steps": 2}, {"steps": 4, "tile": (80, 48)}],
}


def _row(kind: Any, group: tuple[int, int], target: float | None) -> Row:
    def measure(options: Options) -> Iterator[Result]:
        kernel = xb.add_dtypes(xb.gallery.get("jacobi-2d").kernel, {"A,B": "float32"})
        apart = kernel
        for loops in ("i,j", "p,q"):
            apart = xb.tile(apart, loops, group, "g.1,g.0", "l.1,l.0")
        plain = xb.benchmark(apart, SIZES, device=options.device, duration=1).median
        for arguments in TILINGS[kind]:
            tiled = xb.tile_time(kernel, "t", **arguments)
            ours = xb.benchmark(tiled, SIZES, device=options.device, duration=1).median
            work = f"{kind.upper()}, 16 Jacobi sweeps of 8192², {tiled.step}"
            yield Result(work, ours, "a launch for each sweep", plain, target)

    return Row(f"{kind}-time-tiles", kind, measure)


ROWS = [_row("cpu", (4, 1024), None), _row("gpu", (4, 128), 2)]
