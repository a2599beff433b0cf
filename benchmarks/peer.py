"""Measuring in a fresh process: ours, or one of loopy's own environment."""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.rows import Options

ROOT = Path(__file__).resolve().parent.parent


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
