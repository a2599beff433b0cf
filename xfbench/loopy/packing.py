"""Arrays of vectors, and lists of arrays for a `sep` axis, as the plain arrays of a kernel."""

import importlib
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from xfbench.loopy.declarations import vector_parts


def is_resident(value: object) -> bool:
    """Whether `value` is an array of pyopencl's."""
    arrays = sys.modules.get("pyopencl.array")
    return arrays is not None and isinstance(value, arrays.Array)


def _resident_view(value: Any, shape: Any, dtype: Any, strides: Any) -> Any:
    place = {"data": value.base_data, "offset": value.offset, "events": value.events}
    return type(value)(value.queue, shape, dtype, strides=strides, **place)


def components(value: Any) -> Any:
    """A view of vectors with a last axis for their components. Anything else stays as it is."""
    if not (parts := vector_parts(getattr(value, "dtype", None))):
        return value
    dtype, lanes = parts
    if is_resident(value):
        return _resident_view(value, (*value.shape, lanes), dtype, (*value.strides, dtype.itemsize))
    return np.asarray(value)[..., None].view(dtype)[..., :lanes]


def vectors(value: Any) -> Any:
    """The opposite of `components`."""
    types = importlib.import_module("pyopencl.cltypes").vec_types
    dtype = types[value.dtype, value.shape[-1]]
    if is_resident(value):
        return _resident_view(value, value.shape[:-1], dtype, value.strides[:-1])
    packed = np.zeros(value.shape[:-1], dtype)
    components(packed)[...] = value
    return packed


def stacked(parts: Iterable[Any], axis: int) -> Any:
    """One array on the host of those for each index of an axis."""
    return np.stack([part.get() if is_resident(part) else part for part in parts], axis)


def unstacked(whole: Any, axis: int, given: Any, queue: Any) -> list[Any]:
    """The opposite of `stacked`: in the arrays `given`, or else in new ones, on any `queue`."""
    parts = [part.copy(order="K") for part in np.moveaxis(whole, axis, 0)]
    if given is None:
        to_device = queue and importlib.import_module("pyopencl.array").to_device
        return [to_device(queue, part) for part in parts] if queue else parts
    for target, part in zip(given, parts, strict=True):
        if is_resident(target):
            target.set(part.copy(order="C" if target.flags.c_contiguous else "F"))
        else:
            target[...] = part
    return list(given)
