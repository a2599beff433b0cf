"""Reading a DLPack tensor on a CUDA device, which NumPy will not do."""

import ctypes
from typing import Any

#: `kDLCUDA` and `kDLCUDAManaged`.
ON_CUDA = (2, 13)
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}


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
