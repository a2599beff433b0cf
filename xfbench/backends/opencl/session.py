"""OpenCL's devices, and one that is open."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.base import DeviceLost
from xfbench.backends.device import NO_DEVICE, Device
from xfbench.backends.opencl.launcher import Launcher, build_program
from xfbench.backends.opencl.loader import describe, opencl
from xfbench.errors import DeviceError
from xfbench.lowering.emitted import Code

_PROBE = "kernel void probe(global int *a) { a[get_global_id(0)] = 2*get_global_id(0) + 1; }"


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
    if not _handles():
        raise DeviceError(NO_DEVICE)
    return list(_handles())


def tick_seconds(stamp: Callable[[], int]) -> float:
    """The unit of a device's clock, by the host's. It should be 1 ns, but Apple's is 125/3 ns."""
    stamp()
    before, first, after = time.perf_counter(), stamp(), time.perf_counter()
    time.sleep(0.02)
    shortest, ticks = time.perf_counter() - after, stamp() - first
    longest = time.perf_counter() - before
    if ticks <= 0 or shortest / 2 < ticks * 1e-9 < longest * 2:
        return 1e-9
    return (shortest + longest) / 2 / ticks


class Session:
    """A context and a queue with profiling."""

    def __init__(self, device: Device) -> None:
        cl, self.device = opencl(), device
        # Drivers may size their limits by the memory that is free, so those do not identify it.
        wanted = device.identity, device.ordinal
        same = (handle for d, handle in _handles().items() if (d.identity, d.ordinal) == wanted)
        self.handle: Any = next(same, None)
        if self.handle is None:
            raise DeviceLost(f"The device {device.name} ({device.platform}) is no longer there.")
        with self.guard():
            self.context = cl.Context([self.handle])
            profiling = cl.command_queue_properties.PROFILING_ENABLE
            self.queue = cl.CommandQueue(self.context, self.handle, profiling)
            self.alignment: int = self.handle.mem_base_addr_align // 8

    @contextmanager
    def guard(self) -> Iterator[None]:
        cl, name = opencl(), self.device.name
        try:
            yield
        except cl.MemoryError as error:
            raise DeviceLost(f"{name} is out of memory: {error}.") from None
        except cl.Error as error:
            raise DeviceLost(f"{name} failed: {error}. The next call starts afresh.") from None

    @cached_property
    def _probe(self) -> tuple[Any, Any]:
        buffer = self.allocate(16)
        kernel = opencl().Kernel(build_program(self.context, self.handle, _PROBE), "probe")
        kernel.set_arg(0, buffer)
        return kernel, buffer

    def _stamp(self) -> int:
        """The device's clock, read from a small launch."""
        event = opencl().enqueue_nd_range_kernel(self.queue, self._probe[0], (4,), (1,))
        self.queue.finish()
        return int(event.profile.end)

    @cached_property
    def _tick(self) -> float:
        return tick_seconds(self._stamp)

    def probe(self) -> None:
        result = np.zeros(4, np.int32)
        self._stamp()
        self.read(self._probe[1], result, 0)
        if result.tolist() != [1, 3, 5, 7]:
            raise DeviceError("It gives a wrong result for a small test kernel.")

    def allocate(self, length: int) -> Any:
        return opencl().Buffer(self.context, opencl().mem_flags.READ_WRITE, length)

    def part(self, buffer: Any, offset: int, length: int) -> Any:
        return buffer.get_sub_region(offset, length)

    def write(self, buffer: Any, data: NDArray[Any], offset: int) -> None:
        opencl().enqueue_copy(self.queue, buffer, data, dst_offset=offset)

    def read(self, buffer: Any, data: NDArray[Any], offset: int) -> None:
        opencl().enqueue_copy(self.queue, data, buffer, src_offset=offset)

    def copy(self, target: Any, source: Any, length: int) -> None:
        opencl().enqueue_copy(self.queue, target, source, byte_count=length)

    def build(self, code: Code, options: Sequence[str]) -> Launcher:
        return Launcher(code, self.context, self.handle, options)

    def run(
        self, launcher: Launcher, buffers: Mapping[str, Any], values: Mapping[str, Any]
    ) -> tuple[float, int]:
        events = launcher(self.queue, buffers, values)
        self.queue.finish()
        ticks = events[-1].profile.end - events[0].profile.start if events else 0
        return max(ticks, 0) * self._tick, len(events)
