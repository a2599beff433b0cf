"""Devices, the reference interpreter, checks and timing."""

from xfbench.backends.device import Device, Devices
from xfbench.backends.fit import DoesNotFit, require_fit
from xfbench.backends.layout import pack, unpack
from xfbench.backends.opencl.launcher import Launcher
from xfbench.backends.opencl.loader import load_opencl
from xfbench.caching import cache_folder
from xfbench.runtime.calls.arguments import Call, bind
from xfbench.runtime.calls.running import interpret, require_valid_indices, run
from xfbench.runtime.calls.sizes import solve_sizes
from xfbench.runtime.checking.cases import make_inputs
from xfbench.runtime.checking.check import check, check_code
from xfbench.runtime.compiled.function import Compiled, compile
from xfbench.runtime.device.discovery import devices, find_device, warm_up
from xfbench.runtime.device.dispatch import build_log, device_for, require_sound, sound_device
from xfbench.runtime.results import Check, Mismatch, Timing, Trial
from xfbench.runtime.timing.benchmark import benchmark

__all__ = [
    "Call",
    "Check",
    "Compiled",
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
    "compile",
    "device_for",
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
    "sound_device",
    "unpack",
    "warm_up",
]
