"""`xb.schedule` and `xb.tune` on everyday kernels, against NumPy, PyTorch and hand schedules.

With `--budget 0` nothing is tuned, and the rows are those of `xb.schedule` alone.
"""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np

import xfbench as xb
from benchmarks.kernels import EVERYDAY, HALVES, SIBLINGS, TENSOR_CORES, Case
from benchmarks.peer import free_openblas, last_line, torch_on_gpu, torch_seconds, wall_seconds
from benchmarks.rows import Options, Result, Row
from xfbench.ir.evaluate import evaluate

CASES = EVERYDAY | SIBLINGS | HALVES | TENSOR_CORES
#: What 16 Jacobi sweeps may take on an H100, in seconds.
_JACOBI_LIMIT = 1.5e-3


def shapes(case: Case, sizes: Mapping[str, int]) -> list[list[int]]:
    """The shape of each input."""
    arrays = case.kernel().arrays
    return [[evaluate(n, sizes) for n in arrays[name].shape] for name in case.inputs.split(",")]


def _numpy(name: str) -> float:
    """NumPy's time, from a process of its own."""
    return float(last_line(sys.executable, "-m", "benchmarks.everyday", name))


def _torch(name: str) -> float | None:
    """The faster of PyTorch's times, eager and compiled."""
    if not (torch := torch_on_gpu()):
        return None
    case = CASES[name]
    dtype = getattr(torch, case.dtype)
    data = [torch.rand(shape, device="cuda", dtype=dtype) for shape in shapes(case, case.gpu)]

    def eager(*inputs: Any) -> Any:
        return (case.native or case.peer)(torch, *inputs)

    # It would else take each case for a new shape of the last, and compile for all shapes.
    torch.compiler.reset()
    return min(torch_seconds(partial(f, *data)) for f in (eager, torch.compile(eager)))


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
    sizes = case.gpu if is_gpu else case.cpu
    ours, note = _ours(case.kernel(), sizes, options, 15 if is_gpu else 20)
    theirs = _torch(name) if is_gpu else _numpy(name)
    peer = "PyTorch, eager or compiled" if is_gpu else "NumPy"
    result = Result(
        _work(name, sizes, options), ours, peer, theirs, case.targets[is_gpu], note=note
    )
    yield result
    if is_gpu and name == "jacobi":
        yield replace(result, peer="the limit on an H100", theirs=_JACOBI_LIMIT, target=1)


def _gallery(name: str, options: Options) -> Iterator[Result]:
    # A GPU gets 16 times the points in a plane, and as many time steps.
    entry, scale = xb.gallery.get(name), 4 if options.device.kind == "gpu" else 1
    sizes = {n: value * (1 if n == "steps" else scale) for n, value in entry.sizes.items()}
    ours, note = _ours(entry.kernel, sizes, options, 10)
    hand = xb.benchmark(entry.scheduled, sizes, device=options.device).median
    yield Result(_work(name, sizes, options), ours, "by hand", hand, 0.9, note=note)


def _rows(kind: Literal["cpu", "gpu"]) -> Iterator[Row]:
    groups = {"everyday": EVERYDAY, "sibling": SIBLINGS, "half": HALVES if kind == "gpu" else {}}
    for group, cases in groups.items():
        for name in cases:
            yield Row(f"{kind}-{group}-{name}", kind, partial(compare, name))
    for entry in xb.gallery.entries():
        yield Row(f"{kind}-gallery-{entry.name}", kind, partial(_gallery, entry.name))


ROWS = [*_rows("cpu"), *_rows("gpu")]


def main(name: str) -> None:
    """Print NumPy's time for a case."""
    free_openblas()
    case, rng = CASES[name], np.random.default_rng(0)
    data = [rng.random(shape, np.float32) for shape in shapes(case, case.cpu)]
    print(wall_seconds(partial(case.peer, np, *data)))


if __name__ == "__main__":
    main(*sys.argv[1:])
