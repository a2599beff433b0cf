"""A GPU that is open."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.base import DeviceLost
from xfbench.backends.cuda.driver import CudaError, Memory, checked, current, driver, number_of
from xfbench.backends.cuda.launcher import Launcher, Module
from xfbench.backends.device import Device
from xfbench.errors import DeviceError
from xfbench.lowering.emitted import Code

_SOURCE = """
extern "C" __global__ void probe(int *a) { a[blockIdx.x] = 2*blockIdx.x + 1; }
extern "C" __global__ void idle() { for (long long t = clock64(); clock64() - t < 200000; ); }
"""


class Session:
    """The primary context, and its default stream. A buffer is a `Memory` or an address."""

    alignment = 256

    def __init__(self, device: Device) -> None:
        if (number := number_of(device)) is None:
            raise DeviceLost(f"The device {device.name} ({device.platform}) is no longer there.")
        self.device, self.number, self._cu = device, number, driver()

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            with current(self.number):
                yield
        except CudaError as error:
            name = self.device.name
            if error.status == "CUDA_ERROR_OUT_OF_MEMORY":
                raise DeviceLost(f"{name} is out of memory: {error}.") from None
            raise DeviceLost(f"{name} failed: {error}. The next call starts afresh.") from None

    @cached_property
    def _tools(self) -> Module:
        return Module(self.number, _SOURCE)

    @cached_property
    def _clock(self) -> tuple[Any, Any, Any]:
        start, end = (checked(self._cu.cuEventCreate(0)) for _ in range(2))
        return self._tools.function("idle"), start, end

    def probe(self) -> None:
        result = np.zeros(4, np.int32)
        buffer, function = self.allocate(result.nbytes), self._tools.function("probe")
        values = (int(buffer),), (ctypes.c_void_p,)
        checked(self._cu.cuLaunchKernel(function, 4, 1, 1, 1, 1, 1, 0, 0, values, 0))
        self.read(buffer, result, 0)
        if result.tolist() != [1, 3, 5, 7]:
            raise DeviceError("It gives a wrong result for a small test kernel.")

    def allocate(self, length: int) -> Memory:
        return Memory(self.number, length)

    def part(self, buffer: Any, offset: int, length: int) -> int:
        return int(buffer) + offset

    def write(self, buffer: Any, data: NDArray[Any], offset: int) -> None:
        checked(self._cu.cuMemcpyHtoD(int(buffer) + offset, data.ctypes.data, data.nbytes))

    def read(self, buffer: Any, data: NDArray[Any], offset: int) -> None:
        checked(self._cu.cuMemcpyDtoH(data.ctypes.data, int(buffer) + offset, data.nbytes))

    def copy(self, target: Any, source: Any, length: int) -> None:
        checked(self._cu.cuMemcpyDtoDAsync(int(target), int(source), length, 0))

    def build(self, code: Code, options: Sequence[str]) -> Launcher:
        return Launcher(code, self.number, options)

    def run(
        self, launcher: Launcher, buffers: Mapping[str, Any], values: Mapping[str, Any]
    ) -> tuple[float, int]:
        cu, (idle, start, end) = self._cu, self._clock

        def begin() -> None:
            # While the GPU idles the first launch gets there, so the host's part is not timed.
            checked(cu.cuLaunchKernel(idle, 1, 1, 1, 1, 1, 1, 0, 0, None, 0))
            checked(cu.cuEventRecord(start, 0))

        count = launcher.enqueue(*launcher.prepare(buffers, values), 0, begin)
        checked(cu.cuEventRecord(end, 0))
        checked(cu.cuEventSynchronize(end))
        return (checked(cu.cuEventElapsedTime(start, end)) / 1e3 if count else 0.0), count
