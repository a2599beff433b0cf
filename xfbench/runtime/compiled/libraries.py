"""The libraries of arrays: reading an array at each call, and making a result of its kind."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from xfbench.backends.cuda.driver import checked, driver
from xfbench.backends.opencl.loader import opencl
from xfbench.ir.types import DTYPES, DType, is_bfloat16
from xfbench.runtime.compiled import dlpack

Where = Literal["host", "opencl", "cuda"]
Shape = tuple[int, ...]


class Form(NamedTuple):
    """All that is checked of an array, but for its address. Strides are in bytes.

    `place` is the OpenCL context or the number of the GPU.
    """

    library: Library
    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]
    place: Any = None
    writable: bool = True


class Blank(NamedTuple):
    """A result that is to be made, in `length` bytes."""

    shape: Shape
    strides: Shape
    dtype: np.dtype[Any]
    length: int
    zeroed: bool

    @property
    def has_gaps(self) -> bool:
        """Whether padding lies between its elements."""
        return self.length != self.dtype.itemsize * int(np.prod(self.shape))


#: The fields of a `Form` in the library's own terms, the address, and a handle: the NumPy array,
#: the OpenCL buffer or the CUDA stream.
Reading = tuple[tuple[Any, ...], int, Any]


def c_strides(shape: Shape, itemsize: int) -> Shape:
    """The strides of an array in C order."""
    return tuple(itemsize * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))


@dataclass(eq=False)
class Library:
    """`title` is for messages, and `advice` says how to get an array in C order."""

    title: str
    where: Where
    advice: str

    def form(self, fields: tuple[Any, ...]) -> Form:
        """The `Form` in a `Reading`."""
        return Form(*fields)


@dataclass(eq=False)
class Host(Library):
    """Arrays that NumPy can view. `wrap` makes one of them from a NumPy array."""

    wrap: Callable[[Any], Any] | None = None

    def read(self, array: Any) -> Reading:
        """Read a NumPy array."""
        address, read_only = array.__array_interface__["data"]
        return (self, array.shape, array.strides, array.dtype, None, not read_only), address, array


NUMPY = Host("NumPy", "host", "np.ascontiguousarray(...)")


class OpenCL(Library):
    """pyopencl's arrays, in buffers or in shared virtual memory."""

    def __init__(self) -> None:
        super().__init__("pyopencl", "opencl", "an array in C order")
        self._cl = cl = opencl()
        self._shared, self._parent = cl.SVMPointer, cl.mem_info.ASSOCIATED_MEMOBJECT

    def read(self, array: Any) -> Reading:
        """A buffer has no address. Its identity, above the offset in it, serves to find overlap."""
        cl, data, offset = self._cl, array.base_data, array.offset
        fields = self, array.shape, array.strides, array.dtype, array.context
        if data is None or not array.size:
            return fields, 0, None
        if isinstance(data, self._shared):
            part = cl.SVM(np.frombuffer(data.buf, np.uint8)[offset:]) if offset else data
            return fields, data.svm_ptr + offset, part
        whole, start = data, offset
        if (parent := data.get_info(self._parent)) is not None:
            whole, start = parent, offset + data.offset
        if offset:
            step = min(device.mem_base_addr_align for device in array.context.devices) // 8
            if start % step:
                raise ValueError(
                    f"it starts {start} bytes into its buffer, and OpenCL takes only multiples of "
                    f"{step}. Pass a copy."
                )
            data = cl.Buffer.from_int_ptr(whole.int_ptr).get_sub_region(start, whole.size - start)
        return fields, (whole.int_ptr << 64) + start, data


class Cuda(Library):
    """Arrays on a CUDA device."""

    def maker(self, blank: Blank, number: int) -> Callable[[], tuple[Any, int]] | None:
        """What gives a new array on the current stream, and its address; None if nothing can."""
        return None


class Torch(Cuda):
    """PyTorch's tensors. Its own protocols cost more than a launch, and tell no stream."""

    def __init__(self) -> None:
        super().__init__("PyTorch", "cuda", ".contiguous()")
        self._torch = sys.modules["torch"]
        self._on_host = Host(self.title, "host", self.advice, self._from_numpy)

    def _from_numpy(self, array: Any) -> Any:
        if not is_bfloat16(array.dtype.type):
            return self._torch.from_numpy(array)
        return self._torch.from_numpy(array.view(np.int16)).view(self._torch.bfloat16)

    def _to_numpy(self, tensor: Any) -> Any:
        if tensor.dtype is not self._torch.bfloat16:
            return tensor.numpy()
        return tensor.view(self._torch.int16).numpy().view(DType.BFLOAT16.numpy)

    def read(self, tensor: Any) -> Reading:
        if tensor.requires_grad and self._torch.is_grad_enabled():
            raise ValueError(
                "it requires a gradient, which the kernel does not record. Pass `.detach()`, or "
                "call from a torch.autograd.Function."
            )
        if not tensor.is_cuda:
            return self._on_host.read(self._to_numpy(tensor.detach()))
        if tensor.is_conj() or tensor.is_neg():
            raise ValueError("it is a lazy view. Pass `.resolve_conj().resolve_neg()`.")
        number = tensor.get_device()
        fields = self, tensor.shape, tensor.stride(), tensor.dtype, number
        return fields, tensor.data_ptr(), self._torch._C._cuda_getCurrentRawStream(number)

    def form(self, fields: tuple[Any, ...]) -> Form:
        _, shape, strides, kind, number = fields
        name = str(kind).removeprefix("torch.")
        if name not in DTYPES:
            raise ValueError(f"no kernel takes {name}.")
        dtype = DTYPES[name].numpy
        return Form(self, tuple(shape), tuple(n * dtype.itemsize for n in strides), dtype, number)

    def maker(self, blank: Blank, number: int) -> Callable[[], tuple[Any, int]]:
        torch, strides = self._torch, [n // blank.dtype.itemsize for n in blank.strides]
        dtype, device = getattr(torch, blank.dtype.name), torch.device("cuda", number)

        def make() -> tuple[Any, int]:
            tensor = torch.empty_strided(blank.shape, strides, dtype=dtype, device=device)
            return tensor.zero_() if blank.zeroed else tensor, tensor.data_ptr()

        return make


class CuPy(Cuda):
    """CuPy's arrays."""

    def __init__(self) -> None:
        super().__init__("CuPy", "cuda", "cupy.ascontiguousarray(...)")
        self._cupy = sys.modules["cupy"]
        self._stream = self._cupy.cuda.get_current_stream

    def read(self, array: Any) -> Reading:
        data = array.data
        fields = self, array.shape, array.strides, array.dtype, data.device_id
        return fields, data.ptr, self._stream(data.device_id).ptr

    def maker(self, blank: Blank, number: int) -> Callable[[], tuple[Any, int]]:
        cupy = self._cupy

        def make() -> tuple[Any, int]:
            with cupy.cuda.Device(number):
                data = cupy.cuda.alloc(blank.length)
                if blank.zeroed and blank.length:
                    data.memset_async(0, blank.length)
                return cupy.ndarray(blank.shape, blank.dtype, data, blank.strides), data.ptr

        return make


_OTHER = Cuda("another library", "cuda", "an array in C order")


def _read_interface(interface: dict[str, Any]) -> Reading:
    """The CUDA array interface. Its stream 1 is the driver's 0."""
    if interface.get("mask") is not None:
        raise ValueError("it has a mask.")
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    # The interface has no letter for bfloat16, and libraries give it as two bytes.
    dtype = DType.BFLOAT16.numpy if dtype == "V2" else dtype
    strides = tuple(interface.get("strides") or c_strides(shape, dtype.itemsize))
    (address, read_only), stream, number = interface["data"], interface.get("stream") or 0, None
    if address:
        cu = driver()
        ordinal = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        number = checked(cu.cuPointerGetAttribute(ordinal, address))
    fields = _OTHER, shape, strides, dtype, number, not read_only
    return fields, address or 0, 0 if stream == 1 else stream


def _other_reader(kind: type) -> Callable[[Any], Reading]:
    """For a library that is known only by its protocols. Results on the host go by DLPack too."""
    package = kind.__module__.partition(".")[0]
    host = Host(package, "host", "an array in C order")

    def read(value: Any) -> Reading:
        if interface := getattr(value, "__cuda_array_interface__", None):
            return _read_interface(interface)
        if not hasattr(value, "__dlpack__"):
            raise TypeError(
                f"it is of the type {kind.__name__}. Pass an array of NumPy or pyopencl, or one "
                "with DLPack or the CUDA array interface."
            )
        if value.__dlpack_device__()[0] in dlpack.ON_CUDA:
            return _read_interface(dlpack.as_interface(value))
        if host.wrap is None:
            module = getattr(value, "__array_namespace__", lambda: sys.modules.get(package))()
            own = getattr(module, "from_dlpack", None)
            host.wrap = partial(dlpack.from_numpy, own) if own else np.asarray
        return host.read(dlpack.to_numpy(value))

    return read


def _read_subclass(array: Any) -> Reading:
    if np.ma.is_masked(array):
        raise ValueError("it has masked elements. Fill them first.")
    return NUMPY.read(np.asarray(array))


class Readers(dict[type, Callable[[Any], Reading]]):
    """What reads an array, by its type. A library that is not imported has made none."""

    def __missing__(self, kind: type) -> Callable[[Any], Reading]:
        known = (
            ("pyopencl.array", "Array", OpenCL),
            ("torch", "Tensor", Torch),
            ("cupy", "ndarray", CuPy),
        )
        for module, name, library in known:
            if module in sys.modules and issubclass(kind, getattr(sys.modules[module], name)):
                return self.setdefault(kind, library().read)
        if issubclass(kind, np.ndarray):
            return self.setdefault(kind, NUMPY.read if kind is np.ndarray else _read_subclass)
        return self.setdefault(kind, _other_reader(kind))


def opencl_arrays() -> Any:
    """The module `pyopencl.array`."""
    return importlib.import_module("pyopencl.array")
