"""This machine's processor as a device."""

import contextlib
import ctypes
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.base import DeviceLost
from xfbench.backends.c import processor
from xfbench.backends.c.launcher import ALIGNMENT, Launcher, allocate
from xfbench.backends.c.toolchain import PROBE, compiler
from xfbench.backends.device import Device
from xfbench.errors import DeviceError
from xfbench.lowering.emitted import Code

_MOST_ITEMS = 8192


def list_devices() -> list[Device]:
    """The one device, if there is a compiler."""
    found = compiler()
    macros, threaded = found.macros, "_OPENMP" in found.macros
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    version = re.search(r"\d+(\.\d+)+", macros.get("__VERSION__", ""))
    device = Device(
        name=processor.model(),
        platform=f"C: {found.name}, {'OpenMP' if threaded else 'one thread'}",
        # Times under other options do not compare.
        driver=f"{version[0] if version else ''} {os.environ.get('CFLAGS', '')}".strip(),
        compute_units=processor.threads() if threaded else 1,
        vector_width=processor.vector_bytes() // 4,
        max_work_group_size=_MOST_ITEMS,
        max_work_item_sizes=(_MOST_ITEMS,) * 3,
        local_memory=2**20,
        constant_memory=memory,
        max_constant_args=2**10,
        global_memory=memory,
        max_buffer=memory,
        cache_bytes=processor.cache_bytes(),
        backend="c",
    )
    return [device]


class Session:
    """Buffers are NumPy's arrays of bytes."""

    alignment = ALIGNMENT

    def __init__(self, device: Device) -> None:
        self.device = device
        with contextlib.suppress(DeviceError):
            if list_devices()[0].identity == device.identity:
                return
        raise DeviceLost(f"The device {device.name} ({device.platform}) is no longer there.")

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except MemoryError as error:
            raise DeviceLost(f"{self.device.name} is out of memory: {error}.") from None

    def probe(self) -> None:
        result = (ctypes.c_int * 4)()
        compiler().load(PROBE)[0].probe(result)
        if list(result) != [1, 3, 5, 7]:
            raise DeviceError("It gives a wrong result for a small test kernel.")

    def allocate(self, length: int) -> Any:
        return allocate(length)

    def part(self, buffer: Any, offset: int, length: int) -> Any:
        return buffer[offset : offset + length]

    def write(self, buffer: Any, data: NDArray[Any], offset: int) -> None:
        buffer[offset : offset + data.nbytes] = data.view(np.uint8)

    def read(self, buffer: Any, data: NDArray[Any], offset: int) -> None:
        data.view(np.uint8)[:] = buffer[offset : offset + data.nbytes]

    def copy(self, target: Any, source: Any, length: int) -> None:
        target[:length] = source[:length]

    def build(self, code: Code, options: Sequence[str]) -> Launcher:
        return Launcher(code, options)

    def run(
        self, launcher: Launcher, buffers: Mapping[str, Any], values: Mapping[str, Any]
    ) -> tuple[float, int]:
        plan, call = launcher.prepared(buffers, values)
        start = time.perf_counter()
        call()
        return time.perf_counter() - start, sum(1 for _ in plan)
