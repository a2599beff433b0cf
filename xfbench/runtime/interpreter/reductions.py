"""Evaluating reductions."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from xfbench.ir.expr import Reduce, neutral, operands
from xfbench.ir.operators import COMBINERS
from xfbench.ir.traverse import free_variables, reductions
from xfbench.runtime.interpreter.ranges import loop_bounds
from xfbench.runtime.interpreter.rounding import is_whole, precision, sum_error
from xfbench.runtime.interpreter.state import OVERHEAD, Lanes
from xfbench.runtime.interpreter.values import Value, added, every, some

if TYPE_CHECKING:
    from xfbench.runtime.interpreter.expressions import Translator

_JOIN = {**COMBINERS, "any": "|", "all": "&"}
#: The most elements that one factor of a contraction may have.
_FACTOR_ELEMENTS = 2**23


class Reduction:
    """A `Reduce` as a function of the lanes around it."""

    def __init__(self, outside: Translator, node: Reduce) -> None:
        dtype = node.dtype
        place = {loop: depth for depth, loop in enumerate(outside.nest)}
        self.loops = sorted(node.loops, key=lambda loop: place.get(loop, 0))
        self.op = node.op
        self.in_order = outside.in_order
        conditions = [part for c in node.domain for part in operands(c.expr, "and")]
        self.spans = []
        for depth in range(len(self.loops)):
            here = outside.inside(self.loops[:depth])
            bounds = loop_bounds(conditions, self.loops[depth:], here.integers)
            self.spans.append(here.span(bounds, self.loops[depth] in self.in_order))
        inside = outside.inside(self.loops)
        self.guard = inside.guard(conditions)
        self.body = inside.value(node.body)
        self.operations = 2 + inside.operations(node.body)
        self.dtype = dtype.numpy
        self.neutral = self.dtype.type(neutral(node.op, dtype).value)
        self.join = outside.operation(_JOIN[node.op], dtype)
        self.rounds = node.op == "sum" and self.dtype.kind in "fc"
        self.precision = precision(dtype) if self.rounds else None
        factors = operands(node.body, "*")
        plain = node.op == "sum" and len(factors) > 1 and not reductions(node.body)
        plain &= all(len(free_variables(c) & place.keys()) < 2 for c in conditions)
        self.factors = [(inside.factor(f), free_variables(f)) for f in factors if plain]
        self.factor_operations = [inside.operations(factor) for factor in factors]

    def __call__(self, lanes: Lanes) -> Value:
        if self.factors and not self.in_order and (whole := self._contraction(lanes)):
            return whole
        if self.rounds:
            return self._sum(lanes)
        total: Value = (self.neutral, None)
        for terms, shape in self._terms(lanes):
            total = self.join(lanes, [total, self._fold(lanes, terms, shape)])
        return total

    def _iterations(self, lanes: Lanes, depth: int = 0) -> Iterator[Lanes]:
        if depth == len(self.loops):
            yield lanes
            return
        loop = self.loops[depth]
        width = 1 if loop in self.in_order else lanes.capacity()
        for batch in lanes.batches(loop, *self.spans[depth](lanes), width):
            yield from self._iterations(batch, depth + 1)

    def _terms(self, lanes: Lanes) -> Iterator[tuple[Value, tuple[int, ...]]]:
        """Batches of terms, each with the shape that has its leading axes in full."""
        for batch in self._iterations(lanes):
            mask, doubtful = self.guard(batch)
            batch.spend(self.operations)
            data, error = self.body(batch.where(mask)) if some(mask) else (self.neutral, None)
            if mask is not lanes.mask:
                data = np.where(mask, data, self.neutral)[()]
                error = None if error is None else np.where(mask, error, 0.0)[()]
            if some(doubtful):
                error = added(error, np.where(doubtful, np.nan, 0.0)[()])
            own = batch.grid[: len(batch.grid) - len(lanes.grid)]
            yield (data, error), (*own, *[1] * len(lanes.grid))

    @staticmethod
    def _rows(data: Any, shape: tuple[int, ...], lanes: Lanes) -> Any:
        """`data` with one row for each term."""
        data = np.broadcast_to(data, np.broadcast_shapes(np.shape(data), shape))
        return data.reshape(-1, *data.shape[data.ndim - len(lanes.grid) :])

    def _fold(self, lanes: Lanes, terms: Value, shape: tuple[int, ...]) -> Value:
        data, error = (None if part is None else self._rows(part, shape, lanes) for part in terms)
        assert data is not None
        if error is None and self.op == "sum":
            return data.sum(axis=0, dtype=self.dtype), None
        rows: Value = (data, error)
        total: Value = (self.neutral, None)
        while (count := len(rows[0])) > 0:
            if count % 2:
                total = self.join(lanes, [total, _part(rows, -1)])
            if count == 1:
                break
            half = count // 2
            rows = self.join(lanes, [_part(rows, slice(half)), _part(rows, slice(half, 2 * half))])
        return total

    def _sum(self, lanes: Lanes) -> Value:
        """A floating-point sum, whose bound holds for any order of the terms."""
        wide = np.promote_types(self.dtype, np.float64)
        total: Any = wide.type(0)
        size: Any = np.float64(0)
        count: Any = 0
        whole: Any = True
        carried = None
        for (data, error), shape in self._terms(lanes):
            data = self._rows(data, shape, lanes)
            total = total + data.sum(axis=0, dtype=wide)
            if lanes.run.track:
                size = size + abs(data).sum(axis=0, dtype=np.float64, where=np.isfinite(data))
                count += len(data)
                whole = whole & is_whole(data).all(axis=0) if some(whole) else False
                if error is not None:
                    carried = added(carried, self._rows(error, shape, lanes).sum(axis=0))
        return self._finish(lanes, total, size, count, whole, carried)

    def _finish(
        self, lanes: Lanes, total: Any, size: Any, count: float, whole: Any, carried: Any
    ) -> Value:
        total = total.astype(self.dtype)
        if not (lanes.run.track and self.precision):
            return total, None
        if lanes.run.jitter:
            # The errors of the additions are as likely to cancel as to add up.
            count = min(count, 2 * math.sqrt(count))
        return lanes.run.result(total, sum_error(size, count, whole, carried, self.precision))

    def _contraction(self, lanes: Lanes) -> Value | None:
        """A sum of products over a box, without ever holding the terms. None if it is not one."""
        box = lanes
        for loop, span in zip(self.loops, self.spans, strict=True):
            first, count = span(box)
            if not 0 < count <= _FACTOR_ELEMENTS or isinstance(first, np.ndarray):
                return None
            box = box.spread(loop, first, count)
        terms = math.prod(box.grid)
        sizes = [
            math.prod(np.broadcast_shapes(*(np.shape(box.values[name]) for name in names)))
            for _, names in self.factors
        ]
        if terms < 8 * OVERHEAD or max(sizes) > _FACTOR_ELEMENTS or not every(lanes.mask):
            return None
        mask, doubtful = self.guard(box.where(True))
        if mask is not True or some(doubtful):
            return None
        work = sum(n * (2 + ops) for n, ops in zip(sizes, self.factor_operations, strict=True))
        lanes.run.spend(work + terms / (16 if self.rounds else 1), terms)
        values = [factor(box.where(True)) for factor, _ in self.factors]
        if not all(every(np.isfinite(added(data, error))) for data, error in values):
            return None
        # In the wider type of the contraction, a product would not overflow where it should.
        if self.precision and _greatest_product(values) > self.precision.huge:
            return None
        return self._contract(lanes, box.grid, values)

    def _contract(self, lanes: Lanes, grid: tuple[int, ...], values: list[Value]) -> Value:
        summed = len(self.loops)
        wide = np.promote_types(self.dtype, np.float64) if self.rounds else self.dtype
        total = _einsum([data.astype(wide) for data, _ in values], grid, summed)
        if not (lanes.run.track and self.rounds):
            return total.astype(self.dtype), None
        sizes = [abs(data).astype(np.float64) for data, _ in values]
        size, carried = _einsum(sizes, grid, summed), None
        for number, (_, error) in enumerate(values):
            if error is not None:
                others = [*sizes[:number], error, *sizes[number + 1 :]]
                carried = added(carried, _einsum(others, grid, summed))
        whole = all(every(is_whole(data)) for data, _ in values)
        count = math.prod(grid[:summed]) + len(values)
        return self._finish(lanes, total, size, count, whole, carried)


def _greatest_product(values: list[Value]) -> float:
    return math.prod(max(1.0, float(abs(data).max())) for data, _ in values)


def _part(rows: Value, which: int | slice) -> Value:
    return rows[0][which], None if rows[1] is None else rows[1][which]


def _einsum(factors: list[Any], grid: tuple[int, ...], summed: int) -> Any:
    """The sum of the product of `factors` over the first `summed` axes of `grid`."""
    arguments: list[Any] = []
    used: set[int] = set()
    for factor in map(np.asarray, factors):
        axes = [len(grid) - factor.ndim + a for a, n in enumerate(factor.shape) if n > 1]
        arguments += [factor.squeeze(), axes]
        used.update(axes)
    kept = [axis for axis in range(summed, len(grid)) if axis in used]
    total = np.asarray(np.einsum(*arguments, kept, optimize=("greedy", 4 * _FACTOR_ELEMENTS)))
    repeats = math.prod(grid[axis] for axis in range(summed) if axis not in used)
    shape = [grid[axis] if axis in used else 1 for axis in range(summed, len(grid))]
    return (total * np.asarray(repeats).astype(total.dtype)).reshape(shape)[()]
