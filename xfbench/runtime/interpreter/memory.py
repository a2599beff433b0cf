"""The interpreter's arrays. Every access is checked against the shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xfbench.errors import ArgumentError
from xfbench.runtime.interpreter.values import Value, every, some


class OutOfRange(ArgumentError):
    """An access outside an array, or a bound past 64 bits."""


class Carried(Exception):
    """An iteration that got its own copy of an array read an element that it had not written."""


@dataclass
class Store:
    """An array, flat and never empty, with the error bound of each element.

    While the iterations of the loop `owner` run side by side, each has a copy of its own, which
    starts at `base`.
    """

    name: str
    shape: tuple[int, ...]
    data: Any
    error: Any = None
    written: Any = None
    base: Any = 0
    owner: object = None

    def locate(self, indices: Sequence[Any], mask: Any) -> Any:
        """The offsets of the elements `indices`. Only lanes in `mask` need be in range."""
        offset: Any = 0
        for index, extent in zip(indices, self.shape, strict=True):
            lanes = isinstance(index, np.ndarray)
            if (index.min() < 0 or index.max() >= extent) if lanes else not 0 <= index < extent:
                if some(outside := mask & ((index < 0) | (index >= extent))):
                    raise self._out_of_range(indices, outside)
                index = np.clip(index, 0, max(extent - 1, 0))
            offset = offset * extent + index
        return self.base if 0 in self.shape else offset + self.base

    def _out_of_range(self, indices: Sequence[Any], outside: Any) -> OutOfRange:
        *spread, outside = np.broadcast_arrays(*indices, outside)
        element = ", ".join(str(index.flat[np.argmax(outside)]) for index in spread)
        name = self.name
        return OutOfRange(f"{name}[{element}] is out of range: {name} has the shape {self.shape}.")

    def load(self, offset: Any, mask: Any) -> Value:
        """The elements at `offset`."""
        if self.owner is not None and some(mask & ~self.written[offset]):
            raise Carried(self.owner)
        error = None if self.error is None else self.error[offset]
        return self.data[offset], error if error is not None and some(error) else None

    def store(self, offset: Any, value: Value, mask: Any) -> None:
        """Write the lanes in `mask`."""
        data, error = value
        error = 0.0 if error is None else error
        if not every(mask):
            *spread, mask = np.broadcast_arrays(offset, data, error, mask)
            offset, data, error = (part[mask] for part in spread)
        elif isinstance(data, np.ndarray) or isinstance(error, np.ndarray):
            offset, data, error = np.broadcast_arrays(offset, data, error)
        self.data[offset] = data
        self.written[offset] = True
        if self.error is not None:
            self.error[offset] = error

    def doubt(self, offset: Any, mask: Any) -> None:
        """Mark elements that a device may or may not write."""
        offset, mask = np.broadcast_arrays(offset, mask)
        self.error[offset[mask]] = np.nan

    def snapshot(self) -> Store:
        """A copy to read from later."""
        error = None if self.error is None else self.error.copy()
        return replace(self, data=self.data.copy(), error=error, written=self.written.copy())

    @property
    def size(self) -> int:
        """The length of one copy."""
        return max(1, math.prod(self.shape))

    def copies(self, grid: tuple[int, ...], owner: object) -> Store:
        """An unwritten copy for each lane of `grid`."""
        lanes = math.prod(grid)
        length = lanes * self.size
        error = None if self.error is None else np.zeros(length)
        base = np.arange(lanes).reshape(grid) * self.size
        data, written = np.zeros(length, self.data.dtype), np.zeros(length, bool)
        return Store(self.name, self.shape, data, error, written, base, owner)

    def absorb(self, copies: Store) -> None:
        """Take what `copies` wrote. Its loop is the leading axis, so the last iteration wins."""
        places = np.flatnonzero(copies.written)
        lane, element = np.divmod(places, self.size)
        offset = np.broadcast_to(self.base, copies.base.shape).ravel()[lane] + element
        error = None if copies.error is None else copies.error[places]
        self.store(offset, (copies.data[places], error), True)
