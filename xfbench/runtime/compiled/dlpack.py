"""The DLPack tensors that NumPy will not read or make: those on a GPU, and those of bfloat16."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np

from xfbench.ir.types import DType, is_bfloat16

#: `kDLCUDA` and `kDLCUDAManaged`.
ON_CUDA = (2, 13)
_KINDS = {0: "i", 1: "u", 2: "f", 4: "V", 5: "c", 6: "b"}
_UNSIGNED, _BFLOAT = 1, 4
#: The bytes before the `DLTensor`, by the name of the capsule.
_HEADS = {b"dltensor": 0, b"dltensor_versioned": 32}


class Tensor(ctypes.Structure):
    """`DLTensor`, with which a `DLManagedTensor` begins."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_content = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)


class _Relabelled:
    """The tensor of `value`, with the type code `new` in place of `old` if it has 16 bits."""

    def __init__(self, value: Any, old: int, new: int) -> None:
        self.value, self.old, self.new, self.changed = value, old, new, False
        self.__dlpack_device__ = value.__dlpack_device__

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.value.__dlpack__(**options)
        tensor = Tensor.from_address(_content(capsule, name := _name(capsule)) + _HEADS[name])
        if (tensor.code, tensor.bits) == (self.old, 16):
            tensor.code, self.changed = self.new, True
        return capsule


def to_numpy(value: Any) -> Any:
    """A view of a tensor on the host."""
    array = np.from_dlpack(bits := _Relabelled(value, _BFLOAT, _UNSIGNED))
    return array.view(DType.BFLOAT16.numpy) if bits.changed else array


def from_numpy(from_dlpack: Callable[[Any], Any], array: Any) -> Any:
    """What a library's `from_dlpack` makes of `array`."""
    if not is_bfloat16(array.dtype.type):
        return from_dlpack(array)
    return from_dlpack(_Relabelled(array.view(np.uint16), _UNSIGNED, _BFLOAT))


def as_interface(value: Any) -> dict[str, Any]:
    """`value` in terms of the CUDA array interface. Its owner orders it on the default stream."""
    # The capsule is not consumed, and so releases the tensor itself. `value` keeps the memory.
    capsule = value.__dlpack__(stream=1)
    tensor = Tensor.from_address(_content(capsule, b"dltensor"))
    if tensor.code not in _KINDS or tensor.lanes != 1:
        raise TypeError("no kernel takes its type.")
    size = tensor.bits // 8
    return {
        "shape": tensor.shape[: tensor.ndim],
        "strides": [n * size for n in tensor.strides[: tensor.ndim]] if tensor.strides else None,
        "typestr": f"{_KINDS[tensor.code]}{size}",
        "data": ((tensor.data or 0) + tensor.byte_offset, False),
    }
