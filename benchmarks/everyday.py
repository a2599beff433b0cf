"""`xb.schedule` and `xb.tune` on everyday kernels, against NumPy, PyTorch and hand schedules.

With `--budget 0` nothing is tuned, and the rows are those of `xb.schedule` alone.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

import xfbench as xb
from benchmarks.kernels import EVERYDAY, HALVES, SIBLINGS, TENSOR_CORES, Case
from benchmarks.peer import free_openblas, last_line
from benchmarks.rows import Options, Result, Row
from xfbench.ir.evaluate import evaluate

CASES = EVERYDAY | SIBLINGS | HALVES | TENSOR_CORES
#: What 16 Jacobi sweeps may take on an H100, in seconds.
_JACOBI_LIMIT = 1.5e-3


def shapes(case: Case, sizes: Mapping[str, int]) -> list[list[int]]:
    """The shape of each input."""
    arrays = case.kernel().arrays
    return [[evaluate(n, sizes) for n in arrays[name].shape] for name in case.inputs.split(",")]


def _median(call: Callable[[], object], clock: Callable[[Callable[[], object]], float]) -> float:
    """Of the runs that fit a second, but at least five, after two that warm up."""
    clock(call)
    count = min(max(int(1 / max(clock(call), 1e-6)), 5), 30)
    return statistics.median(clock(call) for _ in range(count))


def _wall(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def numpy_seconds(case: Case, dimensions: list[list[int]]) -> float:
    """NumPy's median time."""
    data = [np.random.default_rng(0).random(shape, np.float32) for shape in dimensions]
    return _median(partial(case.peer, np, *data), _wall)


def torch_seconds(case: Case, dimensions: list[list[int]]) -> float:
    """The faster of PyTorch's median times, eager and compiled, with TF32 off."""
    import torch

    if not torch.cuda.is_available():
        return 0
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    dtype = getattr(torch, case.dtype)
    data = [torch.rand(shape, device="cuda", dtype=dtype) for shape in dimensions]

    def eager(*inputs: Any) -> Any:
        return (case.native or case.peer)(torch, *inputs)

    def events(call: Callable[[], object]) -> float:
        # Several calls in a row hide the time that Python takes to launch each.
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(5):
            call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 5e3

    return min(
        _median(partial(function, *data), events) for function in (eager, torch.compile(eager))
    )


def _ours(
    kernel: xb.Kernel, sizes: Mapping[str, int], options: Options, budget: float
) -> tuple[float, str]:
    """The time of the tuned kernel, or with no budget of the scheduled one; and a note."""
    device, budget = options.device, budget if options.budget is None else options.budget
    tuning = (
        xb.tune(kernel, sizes=sizes, budget=budget, device=device, cache=False) if budget else None
    )
    scheduled = xb.benchmark(xb.schedule(kernel, sizes, device), sizes, device=device).median
    if tuning is None:
        return scheduled, "`xb.schedule`, not tuned"
    tuned = xb.benchmark(tuning.best, sizes, device=device).median
    note = f"{tuning.winner.trial.family} of {len(tuning.trials)} trials in {budget:g} s"
    return tuned, f"{note}; `xb.schedule` takes {scheduled / tuned:.2f} times as long"


def _work(name: str, sizes: Mapping[str, int], options: Options) -> str:
    values = ", ".join(f"{size} = {value:,}" for size, value in sizes.items())
    return f"{options.device.kind.upper()}, {name}, {values}"


def compare(name: str, options: Options) -> Iterator[Result]:
    """Tune a case, and time it beside its peer."""
    case, is_gpu = CASES[name], options.device.kind == "gpu"
    sizes, library = (case.gpu, "torch") if is_gpu else (case.cpu, "numpy")
    ours, note = _ours(case.kernel(), sizes, options, 15 if is_gpu else 20)
    arguments = "-m", "benchmarks.everyday", library, name, json.dumps(shapes(case, sizes))
    theirs = float(last_line(sys.executable, *arguments)) or None
    peer = "PyTorch, eager or compiled" if is_gpu else "NumPy"
    result = Result(
        _work(name, sizes, options), ours, peer, theirs, case.targets[is_gpu], note=note
    )
    yield result
    if is_gpu and name == "jacobi":
        yield replace(result, peer="the limit on an H100", theirs=_JACOBI_LIMIT, target=1)


def _gallery(options: Options) -> Iterator[Result]:
    for entry in xb.gallery.entries():
        # A GPU gets 16 times the points in a plane, and as many time steps.
        scale = 4 if options.device.kind == "gpu" else 1
        sizes = {n: value * (1 if n == "steps" else scale) for n, value in entry.sizes.items()}
        ours, note = _ours(entry.kernel, sizes, options, 10)
        hand = xb.benchmark(entry.scheduled, sizes, device=options.device).median
        yield Result(_work(entry.name, sizes, options), ours, "by hand", hand, 0.9, note=note)


def _rows(kind: Literal["cpu", "gpu"]) -> Iterator[Row]:
    groups = {"everyday": EVERYDAY, "sibling": SIBLINGS, "half": HALVES if kind == "gpu" else {}}
    for group, cases in groups.items():
        for name in cases:
            yield Row(f"{kind}-{group}-{name}", kind, partial(compare, name))
    yield Row(f"{kind}-gallery", kind, _gallery)


ROWS = [*_rows("cpu"), *_rows("gpu")]


def main(library: str, name: str, dimensions: str) -> None:
    """Print a peer's time for a case, or 0 if the peer is missing."""
    if library == "numpy":
        free_openblas()
    seconds = numpy_seconds if library == "numpy" else torch_seconds
    try:
        print(seconds(CASES[name], json.loads(dimensions)))
    except ImportError:
        print(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
