"""The two schedules of the manual as they are written, with no tuning."""

from collections.abc import Iterator
from typing import Any

import xfbench as xb
from benchmarks.rows import Options, Result, Row
from xfbench.gallery.dg import dg_divergence, dg_schedule


def _spread_matmul() -> xb.Kernel:
    text = "c[i,j] = sum(k, a[i,k]*b[k,j])"
    kernel = xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text, dtypes={"a,b": "float32"})
    return xb.tile(kernel, "i,j", 16, "g.1,g.0", "l.1,l.0")


def tiled_matmul() -> xb.Kernel:
    """A float32 matmul through local tiles of 16 by 16."""
    kernel = xb.split_iname(_spread_matmul(), "k", 16)
    kernel = xb.add_prefetch(kernel, "a", "i_inner,k_inner", default_tag="l.auto")
    return xb.add_prefetch(kernel, "b", "k_inner,j_inner", default_tag="l.auto")


def _spread_dg() -> xb.Kernel:
    kernel = xb.split_iname(dg_divergence(), "e", 4, outer_tag="g.0", inner_tag="l.1")
    return xb.tag_inames(kernel, "i:l.0")


def _row(kind: Any, elements: int, n: int) -> Row:
    cases = [
        ("DG schedule (10, 12, 4, 4)", lambda: dg_schedule(dg_divergence()), _spread_dg, "Nel"),
        ("float32 matmul in local tiles of 16", tiled_matmul, _spread_matmul, "n"),
    ]

    def measure(options: Options) -> Iterator[Result]:
        for (name, tiled, spread, size), value in zip(cases, (elements, n), strict=True):
            ours, plain = (
                xb.benchmark(make(), {size: value}, device=options.device, duration=1)
                for make in (tiled, spread)
            )
            work = f"{kind.upper()}, {name}, {size} = {value:,}"
            note = f"{ours.gflops:,.1f} GFLOP/s"
            yield Result(
                work, ours.median, "one work item for each result", plain.median, note=note
            )

    return Row(f"{kind}-schedules", kind, measure)


ROWS = [_row("cpu", 40_000, 1024), _row("gpu", 400_000, 4096)]
