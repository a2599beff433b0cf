"""One array of a call, on its way to the device and back."""

import importlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench import runtime
from xfbench.backends.layout import buffer_length, logical_shape, split_extents
from xfbench.backends.opencl.loader import opencl
from xfbench.errors import ArgumentError
from xfbench.ir.arrays import Array
from xfbench.ir.evaluate import evaluate


class Operand:
    """An array for a kernel that runs on the host, which works on a copy.

    As in loopy, an array with a split axis has the split shape.
    """

    def __init__(self, array: Array, value: Any, sizes: Mapping[str, int]) -> None:
        self.array, self.sizes, self.dtype = array, sizes, np.dtype(array.dtype)
        self.shape = logical_shape(split_extents(array), sizes)
        self.strides = tuple(evaluate(s, sizes) * self.dtype.itemsize for s in array.strides()[0])
        self.length = buffer_length(array, sizes)
        self.events: list[Any] = []
        if value is not None and value.size < np.prod(logical_shape(array.shape, sizes)):
            raise ArgumentError(f"{array.name!r} has {value.size} elements, not {self.length}.")
        self.buffer = self._placed(value)

    def _placed(self, value: Any) -> Any:
        if value is None or not self.length:
            return np.zeros(self.length, self.dtype)
        if self._is_flat(value):
            return np.array(value.ravel("A")[: self.length])
        if value.ndim == len(self.array.shape):
            return np.array(runtime.pack(self.array, value, self.sizes))
        flat = np.zeros(self.length, self.dtype)
        self._view(flat)[...] = value
        return flat

    def _is_flat(self, value: Any) -> bool:
        """Whether `value` was passed for a bare pointer, so that only its memory counts."""
        return len(self.shape) == 1 and value.shape != self.shape

    def _view(self, flat: NDArray[Any]) -> NDArray[Any]:
        if not self.length:
            return np.zeros(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, flat, strides=self.strides)

    def _fetched(self, event: Any) -> Any:
        return self.buffer

    def _store(self, flat: NDArray[Any], into: NDArray[Any]) -> None:
        if not into.flags.writeable:
            raise ArgumentError(f"The kernel writes {self.array.name!r}, which is read-only.")
        if self._is_flat(into):
            (into.T if np.isfortran(into) else into).flat[: self.length] = flat
        elif into.ndim == len(self.array.shape):
            into[...] = runtime.unpack(self.array, flat, self.sizes)
        else:
            into[...] = self._view(flat)

    def result(self, event: Any, given: Any, to_host: bool) -> Any:
        """The array after the kernel has run. One that the caller passed is changed in place."""
        if not isinstance(given, np.ndarray):
            return self._view(self._fetched(event))
        if self.array.is_output:
            self._store(self._fetched(event), given)
        return given


class DeviceOperand(Operand):
    """A device array that already lies as the kernel wants it is used in place."""

    def __init__(
        self, array: Array, value: Any, sizes: Mapping[str, int], queue: Any, allocator: Any
    ) -> None:
        self.cl, self.arrays = opencl(), importlib.import_module("pyopencl.array")
        self.queue, self.allocator = queue, allocator
        super().__init__(array, value, sizes)

    def _placed(self, value: Any) -> Any:
        is_resident = isinstance(value, self.arrays.Array)
        self.in_place = is_resident and self._fits(value)
        if self.in_place:
            self.events = list(value.events)
            return value.base_data
        flat = super()._placed(self._memory_of(value)[1] if is_resident and self.length else value)
        return self.arrays.to_device(self.queue, flat, allocator=self.allocator).base_data

    def _fits(self, value: Any) -> bool:
        if (
            value.offset
            or not value.size
            or value.base_data.size < self.length * value.dtype.itemsize
        ):
            return False
        if self._is_flat(value):
            return bool(value.flags.forc)
        pairs = zip(self.shape, self.strides, value.strides, strict=False)
        return value.shape == self.shape and all(n == 1 or ours == its for n, ours, its in pairs)

    def _memory_of(self, value: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """A copy of the buffer under a device array, and the array as a view of that copy."""
        memory = np.empty(value.base_data.size, np.uint8)
        self.cl.enqueue_copy(self.queue, memory, value.base_data, wait_for=value.events)
        return memory, np.ndarray(value.shape, value.dtype, memory, value.offset, value.strides)

    def _fetched(self, event: Any) -> Any:
        flat = np.zeros(self.length, self.dtype)
        if self.length:
            self.cl.enqueue_copy(self.queue, flat, self.buffer, wait_for=[event])
        return flat

    def result(self, event: Any, given: Any, to_host: bool) -> Any:
        if not isinstance(given, self.arrays.Array):
            if to_host or isinstance(given, np.ndarray):
                return super().result(event, given, to_host)
            layout = {"strides": self.strides, "data": self.buffer} if self.length else {}
            return self.arrays.Array(self.queue, self.shape, self.dtype, events=[event], **layout)
        if self.in_place:
            given.add_event(event)
        elif self.length and self.array.is_output:
            memory, view = self._memory_of(given)
            self._store(self._fetched(event), view)
            self.cl.enqueue_copy(self.queue, given.base_data, memory)
        return self._memory_of(given)[1] if to_host and given.size else given
