"""The tests that need a GPU, on a stand-in for its driver. It must have a process to itself."""

import os
import re
import subprocess
import sys

import pytest

from tests.backends.cuda import emulator

pytest.importorskip("cuda.bindings")


@pytest.mark.device
def test_the_back_end_on_a_stand_in_for_the_driver(tmp_path):
    files = ["tests/backends/cuda/test_gpu.py", "tests/runtime/compiled/test_arrays.py"]
    files += ["tests/sharing/test_launchers.py", "tests/backends/instructions/test_gpu.py"]
    files.append("tests/backends/test_warps_on_gpu.py")
    chosen = "cuda and not (torch or cupy or current_stream)"
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", chosen, *files],
        cwd=emulator.HERE.parents[2],
        env=os.environ | {"LD_LIBRARY_PATH": str(emulator.install(tmp_path))},
        capture_output=True,
        text=True,
    )
    assert re.search(r"^\d\d passed, 1 skipped, \d+ deselected", done.stdout, re.M), (
        done.stdout + done.stderr
    )
