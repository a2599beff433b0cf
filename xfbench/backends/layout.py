"""Between logical arrays and the flat buffers in which a `Layout` puts their elements."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.caching import cached
from xfbench.ir.arrays import Array, Layout
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Expr
from xfbench.lowering.emitted import Code
from xfbench.lowering.memory import vector_widths


def logical_shape(extents: Sequence[Expr], sizes: Mapping[str, int]) -> tuple[int, ...]:
    """The values of `extents`, of which a negative one means an empty array."""
    return tuple(max(0, evaluate(extent, sizes)) for extent in extents)


def split_extents(array: Array) -> tuple[Expr, ...]:
    """The shape of `array` with its split axes counted apart."""
    return tuple(axis.extent(array.shape) for axis in array.storage.axes)


@cached(1024)
def _strides(array: Array) -> tuple[tuple[Expr, ...], Expr]:
    return array.strides()


def buffer_length(array: Array, sizes: Mapping[str, int]) -> int:
    """The number of elements in the buffer, padding included."""
    return 0 if 0 in logical_shape(array.shape, sizes) else evaluate(_strides(array)[1], sizes)


def alignments(code: Code, most: int = 128) -> dict[str, int]:
    """The bytes on a multiple of which each array must start: its elements', or its vectors'."""
    arrays = code.program.kernel.arrays
    found = {name: array.dtype.itemsize for name, array in arrays.items()}
    for function in code.functions():
        for name, width in vector_widths(function).items():
            found[name] = max(found[name], min(width * arrays[name].dtype.itemsize, most))
    return found


def is_dense(array: Array) -> bool:
    """Whether the buffer is just the logical array in C order."""
    return array.storage == Layout.row_major(len(array.shape))


def _positions(array: Array, sizes: Mapping[str, int]) -> tuple[NDArray[np.intp], ...]:
    """For each storage axis, the position of each logical element, ready to broadcast."""
    indices = np.ix_(*map(np.arange, logical_shape(array.shape, sizes)))
    quotients = [(indices[axis.axis] // axis.divisor, axis.modulus) for axis in array.storage.axes]
    return tuple(q if modulus is None else q % modulus for q, modulus in quotients)


def _storage_view(array: Array, flat: NDArray[Any], sizes: Mapping[str, int]) -> NDArray[Any]:
    strides = [evaluate(stride, sizes) * flat.itemsize for stride in _strides(array)[0]]
    shape = logical_shape(split_extents(array), sizes)
    return np.ndarray(shape, flat.dtype, flat, strides=strides)


def pack(
    array: Array, data: NDArray[Any], sizes: Mapping[str, int], padding: Any = 0
) -> NDArray[Any]:
    """The buffer that holds the logical array `data`. It may be a view of `data`."""
    if is_dense(array) or not data.size:
        return np.ascontiguousarray(data).reshape(-1)
    flat = np.full(buffer_length(array, sizes), padding, data.dtype)
    _storage_view(array, flat, sizes)[_positions(array, sizes)] = data
    return flat


def unpack(array: Array, flat: NDArray[Any], sizes: Mapping[str, int]) -> NDArray[Any]:
    """The logical array in the buffer `flat`. It may be a view of `flat`."""
    shape = logical_shape(array.shape, sizes)
    if is_dense(array) or 0 in shape:
        return flat.reshape(shape)
    return np.ascontiguousarray(_storage_view(array, flat, sizes)[_positions(array, sizes)])


def joined(array: Array, data: NDArray[Any], sizes: Mapping[str, int]) -> NDArray[Any]:
    """`data`, which has the logical or the split shape, in the logical shape."""
    return data if data.ndim == len(array.shape) else data[_positions(array, sizes)]
