"""Devices, the reference interpreter, checks and timing."""

from xfbench.runtime.arguments import Call, bind
from xfbench.runtime.cache import cache_folder
from xfbench.runtime.cases import make_inputs
from xfbench.runtime.checking import check, check_code
from xfbench.runtime.device import Device, Devices
from xfbench.runtime.discovery import devices, find_device, warm_up
from xfbench.runtime.drivers import load_opencl
from xfbench.runtime.fit import DoesNotFit, require_fit
from xfbench.runtime.launcher import Launcher
from xfbench.runtime.layout import pack, unpack
from xfbench.runtime.remote import build_log, require_sound
from xfbench.runtime.results import Check, Mismatch, Timing, Trial
from xfbench.runtime.running import interpret, require_valid_indices, run
from xfbench.runtime.sizes import solve_sizes
from xfbench.runtime.timing import benchmark

__all__ = [
    "Call",
    "Check",
    "Device",
    "Devices",
    "DoesNotFit",
    "Launcher",
    "Mismatch",
    "Timing",
    "Trial",
    "benchmark",
    "bind",
    "build_log",
    "cache_folder",
    "check",
    "check_code",
    "devices",
    "find_device",
    "interpret",
    "load_opencl",
    "make_inputs",
    "pack",
    "require_fit",
    "require_sound",
    "require_valid_indices",
    "run",
    "solve_sizes",
    "unpack",
    "warm_up",
]
