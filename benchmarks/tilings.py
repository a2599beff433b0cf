"""Time many tilings of the contraction benchmarks, to improve `tile_contraction`'s usual ones.

    python -m benchmarks.tilings matmul-4096:depth=8/16,buffers=2/3 ring,ladder:rows=4/8

Code is made and built on all cores, and then timed one tiling at a time. Each figure is the
least of 12 runs. Nothing is proved.
"""

import argparse
import itertools
import multiprocessing
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

import xfbench as xb
from benchmarks.contractions import CASES
from xfbench.backends import build
from xfbench.backends.fit import buffer_bytes
from xfbench.runtime import Launcher, find_device, load_opencl

Job = tuple[str, dict[str, int]]
_state: dict[str, Any] = {}


def _jobs(request: str) -> Iterator[Job]:
    names, _, choices = request.partition(":")
    pairs = [choice.split("=") for choice in choices.split(",") if choice]
    grid = [[(key, int(value)) for value in values.split("/")] for key, values in pairs]
    for name in names.split(","):
        yield from ((name, dict(choice)) for choice in itertools.product(*grid))


def _start(device: Any, turn: AbstractContextManager[object]) -> None:
    cl = load_opencl()
    handles = (handle for platform in cl.get_platforms() for handle in platform.get_devices())
    wanted = (device.name, device.platform)
    handle = next(
        h for h in handles if (" ".join(h.name.split()), h.platform.name.strip()) == wanted
    )
    profiling = cl.command_queue_properties.PROFILING_ENABLE
    context = cl.Context([handle])
    queue = cl.CommandQueue(context, properties=profiling)
    _state.update(device=device, turn=turn, context=context, queue=queue)


def _noise(size: int, dtype: str) -> Any:
    """A buffer of `size` bytes: some random numbers, repeated on the device."""
    cl, queue = load_opencl(), _state["queue"]
    buffer = cl.Buffer(_state["context"], cl.mem_flags.READ_WRITE, size)
    seed = np.random.default_rng(0).random(2**16).astype(dtype).view(np.uint8)[:size]
    cl.enqueue_copy(queue, buffer, seed)
    filled = seed.size
    while filled < size:
        count = min(filled, size - filled)
        cl.enqueue_copy(queue, buffer, buffer, byte_count=count, dst_offset=filled)
        filled += count
    return buffer


def _buffers(name: str, code: Any, sizes: dict[str, int]) -> dict[str, Any]:
    """The arguments, which are kept for the next tiling of the same case."""
    if _state.get("case") != name:
        arrays = (array for array in code.program.kernel.arrays.values() if not array.temporary)
        buffers = {a.name: _noise(buffer_bytes(a, sizes), CASES[name].dtype) for a in arrays}
        _state.update(case=name, buffers=buffers)
    return _state["buffers"]


def _time(job: Job) -> tuple[Job, float, str]:
    (name, tiling), queue = job, _state["queue"]
    kernel, sizes = CASES[name].kernel()
    try:
        code = build(xb.tile_contraction(kernel, sizes, device=_state["device"], **tiling), sizes)
        verbose = ["-cl-nv-verbose"] * ("NVIDIA" in _state["device"].platform)
        launcher = Launcher(code, _state["context"], options=verbose)
        with _state["turn"]:
            buffers = _buffers(name, code, sizes)
            runs = [launcher(queue, buffers, sizes) for _ in range(12)]
            queue.finish()
    except xb.Error as error:
        return job, float("inf"), str(error)[:80]
    seconds = min(run[-1].profile.end - run[0].profile.start for run in runs) / 1e9
    words = launcher.build_log.replace(",", "").split()
    usage = [f"{a} {b}" for a, b in itertools.pairwise(words) if b == "registers"]
    usage += [
        f"{a} {c}" for a, c in zip(words, words[2:], strict=False) if c == "stack" and a != "0"
    ]
    grid = [str(n) for f in code.functions() for axis, n in f.grid.items() if axis[0] == "l"]
    return job, seconds, " ".join(["x".join(grid), *usage])


def main() -> None:
    """Print the fastest tilings of each case."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("requests", nargs="+", help=f"of the cases {', '.join(CASES)}")
    parser.add_argument("--best", type=int, default=12, help="how many to show for each case")
    given = parser.parse_args()
    device, context = find_device(), multiprocessing.get_context("spawn")
    jobs = sorted((job for r in given.requests for job in _jobs(r)), key=lambda job: job[0])
    processes = 1 if device.kind == "cpu" else os.cpu_count()
    with context.Pool(processes, _start, (device, context.Lock())) as pool:
        for name, timed in itertools.groupby(pool.imap(_time, jobs), key=lambda row: row[0][0]):
            print(name)
            for (_, tiling), seconds, note in sorted(timed, key=lambda row: row[1])[: given.best]:
                choices = ",".join(f"{key}={value}" for key, value in tiling.items())
                print(f"  {1e3 * seconds:8.3f} ms  {choices}  {note}", flush=True)


if __name__ == "__main__":
    main()
