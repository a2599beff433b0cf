"""Time many tilings of the benchmarks' kernels, to improve the usual ones.

    python -m benchmarks.tilings matmul-4096:depth=8/16,buffers=2/3 ring,ladder:rows=4/8
    python -m benchmarks.tilings --backend cuda matmul-float16 attention-float16:warps=4/8

Choices go to each of `tune`'s families that has them all. With none, its first guesses are timed.
Code is made and built on all cores, and then timed one tiling at a time. Each figure is the least
of 12 runs. Nothing is proved.
"""

import argparse
import itertools
import multiprocessing
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np

import xfbench as xb
from benchmarks import contractions, everyday
from xfbench.backends.fit import buffer_bytes
from xfbench.runtime import find_device, load_opencl
from xfbench.runtime.device.contexts import session
from xfbench.runtime.device.dispatch import code_for
from xfbench.tuning.family import Family
from xfbench.tuning.scheduling.planning import families

#: A case, the name of a family, and its parameters.
Job = tuple[str, str, dict[str, Any]]
_NAMES = [*contractions.CASES, *everyday.CASES]
_state: dict[str, Any] = {}


@cache
def _case(name: str, device: Any) -> tuple[xb.Kernel, dict[str, int], dict[str, Family]]:
    if name in contractions.CASES:
        kernel, sizes = contractions.CASES[name].kernel()
    else:
        case = everyday.CASES[name]
        kernel, sizes = case.kernel(), dict(case.cpu if device.kind == "cpu" else case.gpu)
    return kernel, sizes, {family.name: family for family in families(kernel, sizes, device)}


def _jobs(request: str, device: Any) -> Iterator[Job]:
    names, _, choices = request.partition(":")
    pairs = [choice.partition("=")[::2] for choice in choices.split(",") if choice]
    grid = [[(key, int(value)) for value in values.split("/")] for key, values in pairs]
    for name in names.split(","):
        if name not in _NAMES:
            raise ValueError(f"there is no case {name!r}")
        found = _case(name, device)[2].values()
        if not (fitting := [f for f in found if dict(pairs).keys() <= f.space.keys()]):
            known = "; ".join(f"{family.name} has {', '.join(family.space)}" for family in found)
            raise ValueError(f"no family of {name} has these choices: {known}")
        for family in fitting:
            starts = map(dict, itertools.product(*grid)) if grid else family.starts
            yield from ((name, family.name, family.completed(start)) for start in starts)


def _start(device: Any, turn: AbstractContextManager[object]) -> None:
    if device.backend == "opencl":
        load_opencl()
    _state.update(device=device, turn=turn)


def _buffers(opened: Any, name: str, code: Any, sizes: dict[str, int]) -> dict[str, Any]:
    """The arguments, full of random numbers. They are kept for the next tiling of the same case."""
    if _state.get("case") != name:
        _state.update(case=name, buffers={})
        for array in (a for a in code.program.kernel.arrays.values() if not a.temporary):
            seed = np.random.default_rng(0).random(2**16).astype(array.dtype.numpy).view(np.uint8)
            size = buffer_bytes(array, sizes)
            _state["buffers"][array.name] = buffer = opened.allocate(size)
            opened.write(buffer, np.resize(seed, size), 0)
    return _state["buffers"]


def _time(job: Job) -> tuple[Job, float, str]:
    (name, family, choices), device = job, _state["device"]
    kernel, sizes, found = _case(name, device)
    verbose = "--ptxas-options=-v" if device.backend == "cuda" else "-cl-nv-verbose"
    try:
        scheduled = found[family].schedule(kernel, **choices)
        assert scheduled is not None
        code = code_for(scheduled, sizes, device)
        with session(device) as opened:
            launcher = opened.build(code, [verbose] * bool(device.capability))
            with _state["turn"]:
                buffers = _buffers(opened, name, code, sizes)
                seconds = min(opened.run(launcher, buffers, sizes)[0] for _ in range(12))
            launcher.release()
    except xb.Error as error:
        return job, float("inf"), str(error)[:80]
    usage = re.findall(r"\d+ registers|\b[1-9]\d* bytes stack", launcher.build_log)
    grid = [str(n) for f in code.functions() for axis, n in f.grid.items() if axis[0] == "l"]
    return job, seconds, " ".join(["x".join(grid), *usage])


def main() -> None:
    """Print the fastest tilings of each case."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("requests", nargs="+", help=f"of the cases {', '.join(_NAMES)}")
    parser.add_argument("--best", type=int, default=12, help="how many to show for each case")
    parser.add_argument("--backend", choices=["opencl", "cuda", "c"])
    given = parser.parse_args()
    try:
        device, context = find_device(None, given.backend), multiprocessing.get_context("spawn")
        jobs = sorted((job for r in given.requests for job in _jobs(r, device)), key=lambda j: j[0])
    except (ValueError, xb.Error) as error:
        parser.error(str(error))
    processes = 1 if device.kind == "cpu" else min(os.cpu_count() or 1, len(jobs))
    with context.Pool(processes, _start, (device, context.Lock())) as pool:
        for name, timed in itertools.groupby(pool.imap(_time, jobs), key=lambda row: row[0][0]):
            print(name)
            for job, seconds, note in sorted(timed, key=lambda row: row[1])[: given.best]:
                choices = ",".join(f"{key}={value:d}" for key, value in job[2].items())
                print(f"  {1e3 * seconds:8.3f} ms  {job[1]}  {choices}  {note}", flush=True)


if __name__ == "__main__":
    main()
