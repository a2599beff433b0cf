"""Whether time and memory grow faster than the job: 20 and 200 statements, 15 and 150 steps."""

import itertools
import json
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import xfbench as xb
from benchmarks.peer import last_line
from benchmarks.proofs import proof_seconds
from benchmarks.rows import Options, Result, Row
from benchmarks.scripts import chain_text
from xfbench.verify import prove_in_process

_JOBS = {"statements": (20, 200), "steps": (15, 150)}
#: Timing a small job is rough, so growth up to a quarter above linear passes.
_TARGET = 0.8


def _statements(count: int) -> xb.Kernel:
    kernel = xb.make_kernel("{[i]: 0<=i<n}", chain_text(count), dtypes={"a": "float32"})
    return xb.split_iname(kernel, "i", 128, outer_tag="g.0", inner_tag="l.0")


def _steps(count: int) -> xb.Kernel:
    """A tiled matmul, and then steps that each give a new program of about the same size."""
    kernel = xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", "c[i,j] = sum(k, a[i,k]*b[k,j])")
    kernel, loop = xb.tile(kernel, "i,j,k", 8), "i_inner"
    for number in range(count - 1):
        if number % 3 == 0:
            kernel, loop = xb.rename_iname(kernel, loop, f"p{number}"), f"p{number}"
        elif number % 3 == 1:
            kernel = xb.interchange(kernel, loop, "j_inner")
        else:
            kernel = xb.shift(kernel, loop, 1)
    return kernel


def _stages(make: Callable[[int], xb.Kernel], count: int) -> dict[str, float]:
    times = {}

    def timed(stage: str, work: Callable[[], Any]) -> Any:
        start = time.process_time()
        result = work()
        times[stage] = time.process_time() - start
        return result

    kernel = timed("transform", lambda: make(count))
    timed("OpenCL", lambda: xb.generate_opencl(kernel))
    timed("analyse", lambda: (xb.dependences(kernel), xb.variance(kernel)))
    verdict = timed("prove", lambda: prove_in_process(kernel))
    if verdict.status != "proved":
        raise RuntimeError(str(verdict))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "kernel.xf.json"
        timed("save and load", lambda: (xb.save(kernel, path), xb.load(path)))
    return times


def _measure(job: str, count: int, unit: str) -> dict[str, float]:
    """In a fresh process, after a tiny job has loaded the modules. Times are processor times."""
    make = _statements if job == "statements" else _steps
    _stages(make, 3)
    if unit == "s":
        return _stages(make, count)
    tracemalloc.start()
    _stages(make, count)
    return {"peak of Python's heap": tracemalloc.get_traced_memory()[1] / 1e6}


def scaling(_: Options) -> Iterator[Result]:
    """Each stage of the large job against ten times the small one: the least of three runs."""
    kinds: list[tuple[Literal["s", "MB"], int]] = [("s", 3), ("MB", 1)]
    for (job, counts), (unit, repeats) in itertools.product(_JOBS.items(), kinds):
        commands = [(sys.executable, "-m", __name__, job, str(n), unit) for n in counts]
        runs = [[json.loads(last_line(*command)) for _ in range(repeats)] for command in commands]
        for stage in runs[0][0]:
            small, large = (min(run[stage] for run in some) for some in runs)
            work, peer = f"{counts[1]} {job}: {stage}", f"10 times {counts[0]} {job}"
            yield Result(work, large, peer, 10 * small, _TARGET, unit)


def _updates(pattern: str, count: int) -> xb.Kernel:
    """`count` statements that all write one array."""
    kernel = xb.make_kernel("{[i]: 0<=i<n}", [pattern.format(c=c) for c in range(count)])
    return xb.split_iname(kernel, "i", 4)


def _splits(count: int) -> xb.Kernel:
    """A recurrence in a nest of `count + 1` loops."""
    kernel, loop = xb.make_kernel("{[i]: 0<=i<n}", "u[i+1] = 2*u[i] + 1"), "i"
    for number in range(count):
        kernel = xb.split_iname(kernel, loop, 2, outer_iname=f"o{number}", inner_iname=f"i{number}")
        loop = f"o{number}"
    return kernel


def proof_growth(_: Options) -> Iterator[Result]:
    """The shapes on which a proof could be quadratic: many writers of an array, and a deep nest."""
    for pattern in ("a[i] = a[i]*b[i] + {c}", "a[i+{c}] = a[i+{c}]*b[i] + {c}"):
        few, many = (proof_seconds(_updates(pattern, count)) for count in (20, 200))
        work = f"prove 200 of `{pattern.format(c='c')}`"
        yield Result(work, many, "12 times 20 statements", 12 * few, 1)
    yield Result("prove 40 splits of one nest", proof_seconds(_splits(40)), "one second", 1, 1)


ROWS = [Row("scaling", "", scaling), Row("proof-growth", "", proof_growth)]

if __name__ == "__main__":
    print(json.dumps(_measure(sys.argv[1], int(sys.argv[2]), sys.argv[3])))
