"""The C back end, tuned: matmul against OpenBLAS, and the gallery against its plain loops."""

import os
import statistics
from collections.abc import Iterator
from dataclasses import replace

import xfbench as xb
from benchmarks.contractions import compare
from benchmarks.rows import Options, Result, Row
from xfbench import gallery, runtime

_SECONDS = 20
_SQUARE, _CUBIC = {"n": 3000}, {"n": 2100}
#: The arrays of each take over 32 MiB. Those of the last three cannot, in a run of seconds.
SIZES = {
    "correlation": {"n": 12_000, "m": 360},
    "covariance": {"n": 12_000, "m": 360},
    "gemm": {"n": 2000, "m": 2000, "l": 200},
    **dict.fromkeys(("gemver", "gesummv", "mvt", "trisolv"), _SQUARE),
    "atax": {"m": 2900, "n": 3100},
    "bicg": {"m": 2900, "n": 3100},
    "symm": {"m": 300, "n": 8000},
    "syrk": {"n": 2000, "m": 200},
    "syr2k": {"n": 2000, "m": 200},
    "trmm": {"m": 300, "n": 15_000},
    "2mm": {"ni": 2000, "nj": 150, "nk": 1100, "nl": 1200},
    "3mm": {"ni": 1500, "nj": 120, "nk": 900, "nl": 1500, "nm": 900},
    "doitgen": {"nr": 200, "nq": 180, "np": 128},
    **dict.fromkeys(("cholesky", "lu", "ludcmp"), _CUBIC),
    "gramschmidt": {"m": 15_000, "n": 150},
    "deriche": {"w": 2048, "h": 1080},
    "adi": {"steps": 4, "n": 1200},
    "fdtd-2d": {"steps": 20, "nx": 1500, "ny": 1800},
    "heat-3d": {"steps": 10, "n": 150},
    "jacobi-1d": {"steps": 20, "n": 4_000_000},
    "jacobi-2d": {"steps": 20, "n": 2000},
    "seidel-2d": {"steps": 4, "n": 2200},
    "durbin": {"n": 10_000},
    "floyd-warshall": {"n": 1200},
    "nussinov": {"n": 1200},
}


def _matmul(options: Options) -> Iterator[Result]:
    own = replace(options, device=runtime.find_device("c"), budget=options.budget or _SECONDS)
    yield compare("matmul-1024", "C, float32 matmul, 1024", "OpenBLAS", 0.85, own)
    yield compare("matmul-ragged", "C, the same, 1001 x 1039 x 1021", "OpenBLAS", 0.85, own)


def _entry(name: str, budget: float) -> Result:
    """The plain loops are the entry's own C, with no step and so on one thread."""
    kernel, sizes = gallery.get(name).kernel, SIZES[name]
    tuning = xb.tune(kernel, sizes=sizes, budget=budget, backend="c", cache=False)
    tuned = plain = xb.benchmark(kernel, sizes, backend="c", slower_than=0.3)
    note = f"no schedule was faster, of {len(tuning.trials)} trials in {budget:g} s"
    if tuning.best.fingerprint != kernel.fingerprint:
        tuned = xb.benchmark(tuning.best, sizes, backend="c", slower_than=0.3)
        note = f"{dict(tuning.parameters)}, of {len(tuning.trials)} trials in {budget:g} s"
    return Result(f"C, {name}", tuned.median, "plain loops", plain.median, 0.9, note=note)


def _gallery(options: Options) -> Iterator[Result]:
    """`GALLERY="lu adi"` keeps to some entries."""
    results = []
    for name in os.environ.get("GALLERY", "").split() or SIZES:
        results.append(_entry(name, options.budget or _SECONDS))
        yield results[-1]
    ours = statistics.geometric_mean(result.ours for result in results)
    theirs = statistics.geometric_mean(result.theirs or 0 for result in results)
    yield Result(f"C, geometric mean of those {len(results)}", ours, "plain loops", theirs, 2.5)


ROWS = [Row("c-matmul", "", _matmul), Row("c-gallery", "", _gallery)]
