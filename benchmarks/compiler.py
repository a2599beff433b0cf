"""How quick and how light xfbench itself is."""

import statistics
import sys
import tempfile
from collections.abc import Iterator

from benchmarks.peer import last_line, loopy_seconds, script_seconds
from benchmarks.rows import Options, Result, Row
from benchmarks.scripts import SCRIPTS

_IMPORT = """
import sys, time
sys.dont_write_bytecode = False
start = time.perf_counter()
import {}
print(time.perf_counter() - start)
"""

_WORKBENCH = """
import os, time, psutil, xfbench as xb
from xfbench import workers
from xfbench.gallery.dg import dg_divergence, dg_schedule
workbench = xb.Workbench(dg_schedule(dg_divergence()), sizes={"Nel": 40000})
workbench._repr_mimebundle_()
xb.prove(workbench.kernel)
time.sleep(5)
print(sum(psutil.Process(p).memory_info().rss for p in [os.getpid(), *workers.pids("proof")]) / 1e6)
"""


def text_to_opencl(options: Options) -> Iterator[Result]:
    """Parsing, transforming and printing, against loopy with its caches off."""
    for name in SCRIPTS:
        ours = script_seconds(sys.executable, "xfbench", name)
        yield Result(f"text to OpenCL: {name}", ours, "loopy", loopy_seconds(name, options), 2)


def import_time(options: Options) -> Iterator[Result]:
    """The median of seven imports, each in a new process, from bytecode as after an install."""

    def seconds(python: str, module: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            command = python, "-X", f"pycache_prefix={folder}", "-c", _IMPORT.format(module)
            return statistics.median([float(last_line(*command)) for _ in range(8)][1:])

    theirs = seconds(options.loopy_python, "loopy") if options.loopy_python else None
    yield Result("import xfbench", seconds(sys.executable, "xfbench"), "import loopy", theirs, 1)


def workbench_memory(_: Options) -> Iterator[Result]:
    """The resident memory of the workbench and its provers. Drivers load in other processes."""
    megabytes = float(last_line(sys.executable, "-c", _WORKBENCH))
    yield Result("DG workbench, without the driver", megabytes, "the limit", 500, 1, "MB")


ROWS = [
    Row("text-to-opencl", "", text_to_opencl),
    Row("import", "", import_time),
    Row("memory", "", workbench_memory),
]
