"""The same schedules through CUDA and through OpenCL, on one GPU."""

from collections.abc import Callable, Iterator

import xfbench as xb
from benchmarks.bandwidth import kernel_for
from benchmarks.contractions import CASES
from benchmarks.rows import Options, Result, Row
from benchmarks.schedules import tiled_matmul
from xfbench.gallery.dg import dg_divergence, dg_schedule

Case = tuple[xb.Kernel, dict[str, int]]


def _contraction(name: str) -> Case:
    kernel, sizes = CASES[name].kernel()
    return xb.tile_contraction(kernel, sizes, target="gpu"), sizes


def _transpose() -> Case:
    kernel = xb.tile(kernel_for("transpose"), "i,j", 32, "g.1,g.0")
    kernel = xb.split_iname(kernel, "i_inner", 8, outer_tag="unr", inner_tag="l.1")
    kernel = xb.tag_inames(kernel, "j_inner:l.0")
    swept = "i_inner_outer,i_inner_inner,j_inner"
    kernel = xb.add_prefetch(kernel, "a", swept, default_tag="l.auto")
    return xb.pad_array(kernel, "a_fetch"), {"n": 8192}


def _stencil() -> Case:
    kernel = xb.split_iname(kernel_for("stencil"), "j", 256, outer_tag="g.0", inner_tag="l.0")
    return xb.split_iname(kernel, "i", 4, outer_tag="g.1", inner_tag="unr"), {"n": 8192}


SCHEDULES: dict[str, Callable[[], Case]] = {
    "DG schedule (10, 12, 4, 4)": lambda: (dg_schedule(dg_divergence()), {"Nel": 400_000}),
    "matmul in local tiles of 16": lambda: (tiled_matmul(), {"n": 4096}),
    "matmul by `tile_contraction`": lambda: _contraction("matmul-4096"),
    "DG by `tile_contraction`": lambda: _contraction("dg-400000"),
    "`aebf,dfce->abcd` by `tile_contraction`": lambda: _contraction("ring"),
    "transpose": _transpose,
    "5-point stencil": _stencil,
    "sum": lambda: (xb.parallelize_reduction(kernel_for("sum"), "i", groups=1024), {"n": 2**26}),
}


def _measure(options: Options) -> Iterator[Result]:
    for name, make in SCHEDULES.items():
        kernel, sizes = make()
        ours = xb.benchmark(kernel, sizes, backend="cuda").median
        theirs = xb.benchmark(kernel, sizes, device=options.device, backend="opencl").median
        yield Result(f"GPU, CUDA, {name}", ours, "OpenCL", theirs, 0.95, note=str(sizes))


ROWS = [Row("gpu-cuda", "gpu", _measure)]
