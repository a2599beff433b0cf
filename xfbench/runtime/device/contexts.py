"""Inside a device worker: finding devices, and keeping their queues and built programs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from xfbench.backends.base import Launcher
from xfbench.backends.device import Device
from xfbench.backends.opencl.backend import OPENCL
from xfbench.backends.opencl.launcher import build_program
from xfbench.backends.opencl.loader import describe, opencl
from xfbench.caching import Cache
from xfbench.errors import DeviceError
from xfbench.lowering.emitted import Code

_PROGRAMS_KEPT = 16
_PROBE = "kernel void probe(global int *a) { a[get_global_id(0)] = 2*get_global_id(0) + 1; }"


class DeviceLost(DeviceError):
    """The device has gone, or its driver has failed and cannot be trusted with more work."""


@cache
def _handles() -> dict[Device, Any]:
    cl = opencl()
    found: dict[Device, Any] = {}
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return found
    for platform in platforms:
        try:
            handles = platform.get_devices()
            devices = [describe(handle) for handle in handles]
        except cl.Error:
            continue
        for number, handle in enumerate(handles):
            # A driver that is installed twice shows the same devices twice.
            found.setdefault(describe(handle, devices[:number].count(devices[number])), handle)
    return found


def list_devices() -> list[Device]:
    """Every device that a driver lists, whether it works or not."""
    return list(_handles())


@dataclass
class Session:
    """A device that is in use."""

    handle: Any
    context: Any
    queue: Any
    launchers: Cache[Launcher] = field(default_factory=lambda: Cache(_PROGRAMS_KEPT))

    def launcher(self, code: Code, options: Sequence[str] = ()) -> Launcher:
        """The built `code`. The last few are kept."""
        key = code.source, code.program.kernel.fingerprint, repr(code.body), tuple(options)
        return self.launchers.fetch(
            key, lambda: OPENCL.launcher(code, self.context, self.handle, options)
        )


_sessions: dict[Device, Session] = {}


@contextmanager
def session(device: Device) -> Iterator[Session]:
    """The session of `device`. Errors of pyopencl in the block become ours."""
    cl = opencl()
    # Drivers may size their limits by the memory that is free, so those do not identify it.
    same = (
        h
        for d, h in _handles().items()
        if (d.identity, d.ordinal) == (device.identity, device.ordinal)
    )
    handle = next(same, None)
    if handle is None:
        raise DeviceLost(f"The device {device.name} ({device.platform}) is no longer there.")
    try:
        if device not in _sessions:
            context = cl.Context([handle])
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            _sessions[device] = Session(
                handle, context, cl.CommandQueue(context, handle, profiling)
            )
        yield _sessions[device]
    except cl.MemoryError as error:
        raise DeviceLost(f"{device.name} is out of memory: {error}.") from None
    except cl.Error as error:
        raise DeviceLost(f"{device.name} failed: {error}. The next call starts afresh.") from None


def probe(device: Device) -> None:
    """Build and run a small kernel: some drivers list a device for which they compile nothing."""
    cl = opencl()
    with session(device) as s:
        result = np.zeros(4, np.int32)
        buffer = cl.Buffer(s.context, cl.mem_flags.READ_WRITE, result.nbytes)
        kernel = cl.Kernel(build_program(s.context, s.handle, _PROBE), "probe")
        kernel.set_arg(0, buffer)
        cl.enqueue_nd_range_kernel(s.queue, kernel, (4,), (1,))
        cl.enqueue_copy(s.queue, result, buffer)
    if result.tolist() != [1, 3, 5, 7]:
        raise DeviceError("It gives a wrong result for a small test kernel.")


def compile_code(device: Device, code: Code, options: Sequence[str] = ()) -> str:
    """Build `code`, and give the driver's log."""
    with session(device) as s:
        return s.launcher(code, options).build_log
