"""Reuse distances, cache misses and a GPU's memory transactions, from a trace."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from xfbench import limits
from xfbench.analysis.arguments import a_kernel, given_sizes
from xfbench.backends.layout import buffer_length, logical_shape
from xfbench.caching import Cache
from xfbench.display import Displayed
from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel
from xfbench.runtime.tracing.trace import NONE, Column, Trace, trace

#: The default cache is small, as the sizes are at which a kernel can be simulated.
LINE, CAPACITY = 64, 4096
_WARP, _SECTOR = 32, 32


@dataclass(frozen=True, eq=False)
class ArrayLocality:
    """The share of one array. `missed` has its shape, and the misses on each element."""

    accesses: int
    misses: int
    transactions: int
    missed: Column = field(repr=False)


@dataclass(frozen=True, repr=False, eq=False)
class Locality(Displayed):
    """What a simulated cache makes of a kernel's accesses.

    Attributes:
        distances: At `d`, how many accesses came to a line after `d` other lines were used.
            The first access to a line has no distance.
        on_data: Whether the accesses depend on data, which was then random.
    """

    sizes: Mapping[str, int]
    line: int
    capacity: int
    arrays: Mapping[str, ArrayLocality]
    distances: Column
    on_data: bool

    @property
    def accesses(self) -> int:
        """Reads and writes of all but registers."""
        return sum(array.accesses for array in self.arrays.values())

    @property
    def misses(self) -> int:
        """The accesses whose line was not in the cache."""
        return sum(array.misses for array in self.arrays.values())

    @property
    def transactions(self) -> int:
        """The sectors of 32 bytes that warps of 32 work items ask of global memory."""
        return sum(array.transactions for array in self.arrays.values())

    @property
    def setting(self) -> str:
        """What was simulated, in words."""
        sizes = ", ".join(f"{name} = {value}" for name, value in self.sizes.items())
        where = f" at {sizes}" * bool(sizes) + " on random data" * self.on_data
        return f"simulated{where}, in a cache of {self.capacity:,} bytes with lines of {self.line}"

    def __str__(self) -> str:
        rows = (
            f"  {name}: {a.misses:,} of {a.accesses:,}; {a.transactions:,} transactions on a GPU"
            for name, a in self.arrays.items()
        )
        head = f"{self.misses:,} of {self.accesses:,} accesses miss, {self.setting}."
        return "\n".join([head, *rows])


_simulated = Cache[Locality](64)


@limits.timed("simulate_cache")
def simulate_cache(
    kernel: Kernel,
    sizes: Mapping[str, int] | None = None,
    *,
    line: int = LINE,
    capacity: int = CAPACITY,
) -> Locality:
    """Count the misses of the kernel's code at small `sizes`, in one simulated cache.

    The cache is fully associative and drops the line that was used longest ago. Work items run
    one after another between barriers, as on a CPU. Private arrays of up to 2 KiB are registers.
    Where data decides the accesses it is random, and both sides of a test of computed values count.

    Args:
        line: The bytes in a line.
        capacity: The bytes in the cache.
    """
    values = given_sizes(a_kernel(kernel, "simulate_cache"), sizes)
    require_cache(line, capacity)
    key = kernel.fingerprint, tuple(values.items()), line, capacity
    return _simulated.fetch(key, lambda: _locality(trace(kernel, values), line, capacity))


def require_cache(line: object, capacity: object) -> None:
    """Refuse what is no cache."""
    if type(line) is not int or not 0 < line <= 2**20 or line & (line - 1):
        raise ArgumentError(f"A line is a power of two of bytes, such as 64, not {line!r}.")
    if type(capacity) is not int or capacity < line:
        raise ArgumentError(f"A cache holds at least one line of {line} bytes, not {capacity!r}.")


def _locality(traced: Trace, line: int, capacity: int) -> Locality:
    arrays = [traced.code.program.kernel.arrays[name] for name in traced.arrays]
    widths = np.array([array.dtype.itemsize for array in arrays], np.int64)
    phase = np.cumsum(traced.array == NONE)
    order = np.lexsort((traced.item, phase))
    order = order[traced.element[order] != NONE]
    number, element = traced.array[order], traced.element[order]
    address = traced.offset[order] * widths[number]
    # Each buffer starts on a line of its own.
    distances = reuse_distances(address // line * len(arrays) + number)
    missed = (distances == NONE) | (distances >= capacity // line)
    found = {}
    for index, array in enumerate(arrays):
        if not (own := number == index).any():
            continue
        shape = logical_shape(array.shape, traced.sizes)
        what = f"These sizes are too large to simulate. The length of {array.name}"
        limits.enforce(what, buffer_length(array, traced.sizes), limits.TRACED_ACCESSES)
        heat = np.bincount(element[own & missed], minlength=math.prod(shape)).reshape(shape)
        rows = order[:0] if array.space.on_chip else order[own]
        sectors = traced.offset[rows] * widths[index] // _SECTOR
        asked = traced.time[rows], traced.site[rows], traced.item[rows] // _WARP, sectors
        found[array.name] = ArrayLocality(int(own.sum()), int(heat.sum()), _distinct(asked), heat)
    counted = np.bincount(distances[distances != NONE])
    return Locality(traced.sizes, line, capacity, found, counted, traced.on_data)


def _distinct(columns: tuple[Column, ...]) -> int:
    rows = np.stack(columns)[:, np.lexsort(columns)]
    return int(np.diff(rows, prepend=NONE).any(axis=0).sum())


def reuse_distances(lines: Column) -> Column:
    """For each access, the number of other lines used since the last access to its line."""
    order = np.argsort(lines, kind="stable")
    again = np.diff(lines[order]) == 0
    last = np.full(len(lines), NONE)
    last[order[1:][again]] = order[:-1][again]
    # Between two uses, each other line has one access whose own last use lies before the first.
    distances = _smaller_before(last + 1) - (last + 1)
    return np.where(last == NONE, NONE, distances)


def _smaller_before(numbers: Column) -> Column:
    """For each number, how many smaller ones stand before it: a wavelet matrix, bit by bit."""
    values = numbers.astype(np.int32)
    positions = places = np.arange(len(values), dtype=np.int32)
    counts = np.zeros_like(values)
    for bit in reversed(range(int(values.max(initial=0)).bit_length())):
        high = values >> bit
        clear = (high & 1) == 0
        before = np.cumsum(clear, dtype=np.int32) - clear
        starts = np.maximum.accumulate(positions * (np.diff(high >> 1, prepend=NONE) != 0))
        counts += (before - before[starts]) * ~clear
        moved = np.argsort(~clear, kind="stable")
        values, places, counts = values[moved], places[moved], counts[moved]
    return counts[np.argsort(places)].astype(np.int64)
