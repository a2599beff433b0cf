"""The part of an exported launcher for CUDA."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from typing import Any

import numpy as np
from cuda.bindings import driver, nvrtc

from xfbench.sharing.standalone.common import Array, Function, Kernel, Values, View

_MOST_BLOCKS = 65535


def checked(result: tuple[Any, ...]) -> Any:
    """What a call of the driver or of NVRTC gave beside its status, if it succeeded."""
    if result[0]:
        raise RuntimeError(result[0].name)
    return result[-1]


@contextmanager
def current(context: Any) -> Iterator[None]:
    """Makes the context current."""
    checked(driver.cuCtxPushCurrent(context))
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


class Memory:
    """Bytes on a GPU, which are freed with this object."""

    def __init__(self, context: Any, length: int) -> None:
        with current(context):
            self.context, self.address = context, int(checked(driver.cuMemAlloc(length)))

    def __int__(self) -> int:
        return self.address

    def __del__(self) -> None:
        with suppress(Exception), current(self.context):
            driver.cuMemFree(self.address)


def _library(array: Any) -> Any:
    for name, kind in (("torch", "Tensor"), ("cupy", "ndarray")):
        if name in sys.modules and isinstance(array, getattr(sys.modules[name], kind)):
            return sys.modules[name]
    return None


class Built(Function):
    """On arrays with the CUDA array interface, and on the current stream of the first of them."""

    def __init__(self, kernel: Kernel, number: int | None) -> None:
        super().__init__(kernel)
        checked(driver.cuInit(0))
        self._number = number
        self._modules: dict[int, tuple[Any, Any, Values]] = {}
        if number is not None:
            self.queue([])

    def view(self, name: str, value: Any) -> View | None:
        if not (interface := getattr(value, "__cuda_array_interface__", None)):
            return None
        (address, read_only), name_of_type = interface["data"], interface["typestr"]
        dtype = np.dtype("bfloat16" if name_of_type == "<V2" else name_of_type)
        if read_only and self.kernel.arrays[name].is_output:
            raise ValueError(f"{name} is read-only.")
        return View(tuple(interface["shape"]), interface.get("strides"), dtype, address, address)

    def queue(self, arrays: list[Any]) -> tuple[int, int]:
        """The number of a GPU, and a stream on it."""
        ordinal = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        interfaces = [array.__cuda_array_interface__ for array in arrays]
        addresses = filter(None, (interface["data"][0] for interface in interfaces))
        numbers = {checked(driver.cuPointerGetAttribute(ordinal, a)) for a in addresses}
        number, *others = {n for n in (*numbers, self._number) if n is not None} or {0}
        if others:
            raise ValueError("The arrays are not all on the GPU that the kernel runs on.")
        if number not in self._modules:
            self._modules[number] = self._build(checked(driver.cuDeviceGet(number)))
        self._context, self._module, self._functions = self._modules[number]
        if arrays and (library := _library(arrays[0])) and library.__name__ == "torch":
            return number, library.cuda.current_stream(number).cuda_stream
        return number, (interfaces[0].get("stream") or 0) if arrays else 0

    def _build(self, device: Any) -> tuple[Any, Any, Values]:
        names = (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
        asked = (getattr(driver.CUdevice_attribute, name) for name in names)
        major, minor = (checked(driver.cuDeviceGetAttribute(each, device)) for each in asked)
        source = self.kernel.source
        program = checked(nvrtc.nvrtcCreateProgram(source.read_bytes(), b"kernel.cu", 0, [], []))
        target = f"-arch=sm_{major}{minor}".replace("sm_90", "sm_90a")
        if nvrtc.nvrtcCompileProgram(program, 1, [target.encode()])[0]:
            log = bytearray(checked(nvrtc.nvrtcGetProgramLogSize(program)))
            nvrtc.nvrtcGetProgramLog(program, log)
            raise RuntimeError(f"NVRTC cannot build {source}:\n{log.decode()}")
        image = bytearray(checked(nvrtc.nvrtcGetCUBINSize(program)))
        checked(nvrtc.nvrtcGetCUBIN(program, image))
        nvrtc.nvrtcDestroyProgram(program)
        with current(context := checked(driver.cuDevicePrimaryCtxRetain(device))):
            return context, checked(driver.cuModuleLoadData(bytes(image))), {}

    def allocate(self, length: int, data: Any = None) -> Memory:
        memory = Memory(self._context, length)
        if data is not None:
            with current(self._context):
                checked(driver.cuMemcpyHtoD(memory.address, data.ctypes.data, length))
        return memory

    def download(self, queue: Any, buffer: Any, data: Any) -> None:
        with current(self._context):
            checked(driver.cuMemcpyDtoH(data.ctypes.data, buffer.address, data.nbytes))

    def zeros(self, like: Any, array: Array, values: Values, queue: Any) -> Any:
        (shape, strides), size = array.stored(values), np.dtype(array.dtype).itemsize
        library, length = _library(like), array.nbytes(values) // size
        if library is None:
            raise ValueError("Pass the outputs too: new ones are made only for PyTorch and CuPy.")
        if library.__name__ == "torch":
            flat = like.new_zeros(length, dtype=getattr(library, array.dtype))
            return flat.as_strided(shape, [stride // size for stride in strides])
        with like.device:
            return library.ndarray(
                shape, array.dtype, library.zeros(length, array.dtype).data, strides
            )

    def _function(self, name: str, shared: int) -> Any:
        if name not in self._functions:
            function = checked(driver.cuModuleGetFunction(self._module, name.encode()))
            most = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            if shared:
                checked(driver.cuFuncSetAttribute(function, most, shared))
            self._functions[name] = function
        return self._functions[name]

    def launch(self, queue: Any, values: Values, arrays: Values) -> None:
        kernel = self.kernel

        def held(name: str) -> Any:
            if name in kernel.arrays:
                return np.array(int(values[name]), np.uint64)
            return np.array(values[name], None if name in self._scalars else kernel.index_type)

        with current(self._context):
            for name, parameters, groups, items, shared, parts in kernel.launches(values):
                x, y, z = (*groups, 1, 1)[:3]
                if min(*groups, *items) < 1:
                    continue
                for first in product([0], range(0, y, _MOST_BLOCKS), range(0, z, _MOST_BLOCKS)):
                    grid = x, min(y - first[1], _MOST_BLOCKS), min(z - first[2], _MOST_BLOCKS)
                    firsts = (np.array(first[axis], kernel.index_type) for axis in parts)
                    cells = [*map(held, parameters), *firsts]
                    pointers = np.array([*(cell.ctypes.data for cell in cells), 0], np.uint64)
                    shape = *grid, *(*items, 1, 1)[:3], shared
                    function = self._function(name, shared)
                    checked(driver.cuLaunchKernel(function, *shape, queue[1], pointers, 0))
