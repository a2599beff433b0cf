"""Timing peers: PyTorch in this process, and NumPy and loopy in fresh ones."""

import importlib
import importlib.util
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.rows import Options

ROOT = Path(__file__).resolve().parent.parent


def _median(clock: Callable[[], float]) -> float:
    """Of the runs that fit a second, but at least five, after two that warm up."""
    clock()
    count = min(max(int(1 / max(clock(), 1e-6)), 5), 30)
    return statistics.median(clock() for _ in range(count))


def wall_seconds(call: Callable[[], object]) -> float:
    """The median time of `call`."""

    def clock() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return _median(clock)


@cache
def torch_on_gpu() -> Any:
    """PyTorch with TF32 off, or None if it or a GPU for it is missing."""
    torch: Any = importlib.util.find_spec("torch") and importlib.import_module("torch")
    if not (torch and torch.cuda.is_available()):
        return None
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    return torch


def torch_seconds(call: Callable[[], object]) -> float:
    """The median time of `call` on the GPU. Five in a row hide the time that Python takes."""

    def clock() -> float:
        start, end = (torch_on_gpu().cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(5):
            call()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 5e3

    call()
    return _median(clock)


def last_line(python: str, *arguments: str) -> str:
    """The last line that an interpreter prints, run in the root of the checkout."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = {**os.environ, "PYTHONPATH": path if python == sys.executable else ""}
    done = subprocess.run(
        [python, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True, timeout=900
    )
    if done.returncode:
        raise RuntimeError(f"{python} failed:\n{done.stderr[-2000:]}")
    return done.stdout.strip().rpartition("\n")[2]


def free_openblas() -> None:
    """Start this process anew if need be: OpenBLAS chooses its kernels and threads as it loads."""
    environment = {key: value for key, value in os.environ.items() if "OPENBLAS_" not in key}
    if len(environment) < len(os.environ):
        os.execve(sys.executable, sys.orig_argv, environment)


@cache
def script_seconds(python: str, library: str, name: str) -> float:
    """From text to OpenCL for one of `scripts.SCRIPTS`."""
    return float(last_line(python, "-m", "benchmarks.scripts", library, name))


def loopy_seconds(name: str, options: Options) -> float | None:
    """That time in loopy, with its caches off; None if there is no loopy."""
    return script_seconds(options.loopy_python, "loopy", name) if options.loopy_python else None
