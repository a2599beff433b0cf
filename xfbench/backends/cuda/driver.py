"""NVIDIA's driver, through its own bindings: loading it, its errors and its devices."""

import ctypes
import importlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from xfbench.backends.device import Device
from xfbench.errors import DeviceError

INSTALL = 'pip install "xfbench[cuda]"'


class CudaError(DeviceError):
    """A call of the driver failed. `status` is the name of its result."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status


def bindings(name: str) -> Any:
    """A module of `cuda.bindings`, which most processes never need."""
    try:
        return importlib.import_module(f"cuda.bindings.{name}")
    except ImportError as error:
        raise DeviceError(f"The CUDA back end needs its extra ({error}): {INSTALL}") from None


def checked(result: tuple[Any, ...]) -> Any:
    """What a call of the driver gave beside its status, if it succeeded."""
    if result[0]:
        raise CudaError(result[0].name)
    return result[-1]


@cache
def driver() -> Any:
    """The module `cuda.bindings.driver`, initialised."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise DeviceError(
            "No CUDA driver was found (libcuda.so.1). The CUDA back end needs an NVIDIA GPU, its "
            f"driver (580 or later) and the extra: {INSTALL}. `generate_cuda` needs none of them."
        ) from None
    cu = bindings("driver")
    if status := cu.cuInit(0)[0]:
        raise DeviceError(f"NVIDIA's driver finds no GPU that it can use: {status.name}.")
    return cu


def attribute(number: int, name: str) -> int:
    """`CU_DEVICE_ATTRIBUTE_<name>` of the GPU with this number."""
    cu = driver()
    which = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(checked(cu.cuDeviceGetAttribute(which, checked(cu.cuDeviceGet(number)))))


@cache
def list_devices() -> list[Device]:
    """The GPUs, in the order of their numbers."""
    cu, found = driver(), list[Device]()
    version = checked(cu.cuDriverGetVersion())
    for number in range(checked(cu.cuDeviceGetCount())):
        handle = checked(cu.cuDeviceGet(number))
        name = checked(cu.cuDeviceGetName(256, handle)).partition(b"\0")[0].decode().strip()
        memory = checked(cu.cuDeviceTotalMem(handle))
        device = Device(
            name=name,
            platform="CUDA",
            kind="gpu",
            driver=f"{version // 1000}.{version % 1000 // 10}",
            ordinal=sum(other.name == name for other in found),
            compute_units=attribute(number, "MULTIPROCESSOR_COUNT"),
            max_work_group_size=attribute(number, "MAX_THREADS_PER_BLOCK"),
            max_work_item_sizes=tuple(attribute(number, f"MAX_BLOCK_DIM_{a}") for a in "XYZ"),
            local_memory=attribute(number, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            constant_memory=memory,
            max_constant_args=512,
            global_memory=memory,
            max_buffer=memory,
            cache_bytes=attribute(number, "L2_CACHE_SIZE"),
            backend="cuda",
            capability=10 * attribute(number, "COMPUTE_CAPABILITY_MAJOR")
            + attribute(number, "COMPUTE_CAPABILITY_MINOR"),
        )
        found.append(device)
    return found


def number_of(device: Device) -> int | None:
    """The driver's number for `device`, if it is there."""
    wanted = device.identity, device.ordinal
    same = (n for n, d in enumerate(list_devices()) if (d.identity, d.ordinal) == wanted)
    return next(same, None)


@cache
def primary_context(number: int) -> Any:
    """The context that PyTorch, CuPy and CUDA's runtime use on this GPU too."""
    cu = driver()
    return checked(cu.cuDevicePrimaryCtxRetain(checked(cu.cuDeviceGet(number))))


@contextmanager
def current(number: int) -> Iterator[Any]:
    """The driver, with this GPU's context current. The thread gets its own back afterwards."""
    cu = driver()
    checked(cu.cuCtxPushCurrent(primary_context(number)))
    try:
        yield cu
    finally:
        cu.cuCtxPopCurrent()


class Memory:
    """Bytes on a GPU, which are freed with this object."""

    address = 0

    def __init__(self, number: int, length: int) -> None:
        self.number, self.size = number, length
        with current(number) as cu:
            self.address = int(checked(cu.cuMemAlloc(max(length, 1))))

    def __int__(self) -> int:
        return self.address

    def __del__(self) -> None:
        # The driver waits for the work that uses it. At exit the driver may have gone.
        if self.address:
            with suppress(Exception), current(self.number) as cu:
                cu.cuMemFree(self.address)
