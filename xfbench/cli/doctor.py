"""`xfbench doctor`: try each thing that depends on the machine, and say what to do about it."""

import argparse
import platform
import textwrap
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import xfbench as xb
from xfbench import runtime
from xfbench.backends import BACKENDS
from xfbench.cli import lab
from xfbench.cli.options import BROKEN, OK
from xfbench.errors import DeviceError, Error
from xfbench.runtime.results import seconds_text


def declare(parser: argparse.ArgumentParser) -> None:
    """It has no arguments."""
    parser.epilog = "The exit code is 2 if the prover, the timer, Graphviz or every back end fails."


def run(options: argparse.Namespace) -> int:
    """Try the prover, each back end, the timer, Graphviz and the extension."""
    print(f"xfbench {xb.__version__}, Python {platform.python_version()}, {platform.platform()}")
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 2*a[i] + 1", dtypes={"a": "float32"})
    kernel = xb.split_iname(kernel, "i", 32, outer_tag="g.0", inner_tag="l.0")
    needed = [_report("prover", partial(_prover, kernel))]
    runs = [_report(b.title, partial(_backend, kernel, name)) for name, b in BACKENDS.items()]
    needed += [any(runs) and _report("timer", partial(_timer, kernel))]
    needed += [_report("Graphviz", partial(_graphviz, kernel))]
    _report("extension", _extension)
    print("xfbench works here." if all(needed) else "xfbench does not work fully here.")
    return OK if all(needed) else BROKEN


def _report(name: str, trial: Callable[[], str]) -> bool:
    try:
        works, text = True, trial()
    except Error as error:
        works, text = False, str(error)
    except Exception as error:
        # A broken library can raise anything, and the other trials should still be made.
        works, text = False, f"{type(error).__name__}: {error}. Try installing xfbench again."
    head = f"{'ok' if works else 'no':4}{name:11}"
    print(head + textwrap.indent(text, " " * len(head)).lstrip())
    return works


def _prover(kernel: xb.Kernel) -> str:
    if (verdict := xb.prove(kernel)).status != "proved":
        raise Error(f"{verdict}\nTry `pip install --force-reinstall islpy`.")
    return "proves in a process of its own"


def _backend(kernel: xb.Kernel, name: str) -> str:
    device, data = runtime.find_device("", name), np.arange(100, dtype=np.float32)
    if not np.array_equal(xb.run(kernel, {"a": data}, device=device)["o"], 2 * data + 1):
        raise DeviceError(f"{device.name} gives wrong results. Update its driver, or use another.")
    others = (each for each in xb.devices() if each.backend == name and each != device)
    return "\n".join(map(str, [device, *others]))


def _timer(kernel: xb.Kernel) -> str:
    """The device's times must fit into the host's, and not exceed any memory's speed."""
    start = time.perf_counter()
    timing = xb.benchmark(kernel, {"n": 2**23}, repeats=5)
    if not 2**26 / 2e13 < timing.median < (time.perf_counter() - start) / 3:
        raise DeviceError(
            f"{timing.device.name} reports {seconds_text(timing.median)} for 64 MiB, which cannot "
            "be. Time on another device, with XFBENCH_DEVICE."
        )
    return f"{seconds_text(timing.median)} for 64 MiB on {timing.device.title}"


def _graphviz(kernel: xb.Kernel) -> str:
    try:
        xb.views.dependences(kernel).pipe("svg")
    except Exception as error:
        remedy = "Install Graphviz (`apt install graphviz`, `brew install graphviz`)."
        raise Error(f"{error} {remedy}") from error
    return "draws dependence graphs"


def _extension() -> str:
    if not lab.has_extension():
        raise Error(lab.NO_EXTENSION)
    return "installed for JupyterLab and Notebook 7"
