"""The kinds of array that a compiled call takes. Each skips its tests where it cannot be had."""

import ctypes
import importlib
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pytest

import xfbench as xb
from xfbench.backends.cuda import driver
from xfbench.runtime import find_device, load_opencl
from xfbench.runtime.compiled import dlpack
from xfbench.runtime.device.contexts import session


@dataclass
class Kind:
    """`put` takes a contiguous NumPy array there, and `options` are for `xb.compile`."""

    put: Any
    get: Any
    options: dict = field(default_factory=dict)
    makes_results: bool = True


def capsule_of(array, **options):
    """NumPy exports no bfloat16, whose code in DLPack is 4."""
    if array.dtype.name != "bfloat16":
        return array.__dlpack__(**options)
    capsule = array.view("uint16").__dlpack__(**options)
    name, head = (b"dltensor_versioned", 32) if options.get("max_version") else (b"dltensor", 0)
    dlpack.Tensor.from_address(dlpack._content(capsule, name) + head).code = 4
    return capsule


class Foreign:
    """An array on the host that shows itself by DLPack alone."""

    def __init__(self, array):
        self.array = array

    def __getitem__(self, index):
        return Foreign(self.array[index])

    def __dlpack__(self, **options):
        return capsule_of(self.array, **options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __array_namespace__(self):
        return Foreign

    @staticmethod
    def from_dlpack(array):
        return Foreign(dlpack.to_numpy(array))


class OnGpu:
    """A view of memory on the GPU. `model` is the same view of `whole`, which is on the host."""

    stream = None

    def __init__(self, whole, model=None, memory=None):
        self.whole, self.model = whole, whole if model is None else model
        self.memory = memory or driver.Memory(0, whole.nbytes)
        if not memory:
            with driver.current(0) as cu:
                driver.checked(cu.cuMemcpyHtoD(int(self.memory), whole.ctypes.data, whole.nbytes))
        self.address = int(self.memory) + self.model.ctypes.data - whole.ctypes.data

    def __getitem__(self, index):
        return type(self)(self.whole, self.model[index], self.memory)

    def get(self):
        with driver.current(0) as cu:
            driver.checked(cu.cuCtxSynchronize())
            whole = self.whole
            driver.checked(cu.cuMemcpyDtoH(whole.ctypes.data, int(self.memory), whole.nbytes))
        return self.model


class ByInterface(OnGpu):
    @property
    def __cuda_array_interface__(self):
        data = self.address if self.model.size else 0, False
        return self.model.__array_interface__ | {"data": data, "stream": self.stream}


class ByCapsule(OnGpu):
    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, stream=None):
        capsule = capsule_of(self.model)
        tensor = dlpack.Tensor.from_address(dlpack._content(capsule, b"dltensor"))
        tensor.data, tensor.device_type = ctypes.c_void_p(self.address), 2
        return capsule


def need_gpu():
    try:
        driver.driver()
    except xb.DeviceError:
        pytest.skip("there is no CUDA driver")


@cache
def queue():
    cl = load_opencl()
    with session(find_device(backend="opencl")) as opened:
        return cl.CommandQueue(opened.context)


def _own(array):
    return array.copy(order="K")


def kind_named(name):
    library, _, backend = name.partition("-")
    if backend == "cuda":
        need_gpu()
    match library:
        case "numpy":
            return Kind(_own, np.asarray, {"backend": backend})
        case "pyopencl":
            on, arrays = queue(), importlib.import_module("pyopencl.array")
            return Kind(lambda a: arrays.to_device(on, a), lambda a: a.get())
        case "dlpack" if backend == "cuda":
            return Kind(lambda a: ByCapsule(_own(a)), OnGpu.get, makes_results=False)
        case "dlpack":
            return Kind(lambda a: Foreign(_own(a)), lambda a: a.array, {"backend": backend})
        case "interface":
            return Kind(lambda a: ByInterface(_own(a)), OnGpu.get, makes_results=False)
        case "torch":
            torch, place = pytest.importorskip("torch"), "cuda" if backend == "cuda" else "cpu"
            return Kind(
                lambda a: torch.from_dlpack(Foreign(_own(a))).to(place),
                lambda a: dlpack.to_numpy(a.cpu()),
            )
        case "cupy":
            cupy = pytest.importorskip("cupy")
            return Kind(cupy.asarray, lambda a: a.get(order="A"))


NAMES = [
    *("numpy-opencl", "numpy-c", "pyopencl", "dlpack-c", "torch-host"),
    *("numpy-cuda", "interface-cuda", "dlpack-cuda", "torch-cuda", "cupy-cuda"),
]
