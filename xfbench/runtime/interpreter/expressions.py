"""Expressions as Python functions of the lanes that evaluate them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xfbench.errors import ArgumentError, CodegenError
from xfbench.ir import expr as ir
from xfbench.ir.affine import is_affine, is_affine_condition, linear
from xfbench.ir.instructions import Instruction
from xfbench.ir.operators import COMPARISONS, RING
from xfbench.ir.traverse import children, contains
from xfbench.ir.types import INDEX, DType
from xfbench.runtime.interpreter import rounding
from xfbench.runtime.interpreter.memory import OutOfRange
from xfbench.runtime.interpreter.ranges import Bounds, extent
from xfbench.runtime.interpreter.reductions import Reduction
from xfbench.runtime.interpreter.state import Lanes
from xfbench.runtime.interpreter.values import (
    OPERATIONS,
    Value,
    added,
    converted,
    some,
)

Function = Callable[[Lanes], Value]
Operation = Callable[[Lanes, Sequence[Value]], Value]
#: Gives the lanes in which some conditions hold, and those in which rounding may decide that.
Guard = Callable[[Lanes], tuple[Any, Any]]


@dataclass(frozen=True)
class Translator:
    """Translates the expressions of one statement.

    Attributes:
        integers: The sizes, and the loops that have values at this place.
        nest: The order in which loops nest.
        in_order: The loops of reductions that must run one iteration at a time.
        lossy: An instruction that may round the factors of its products.
        in_bound: Whether a bound is being translated, in which data must not overflow.
    """

    integers: frozenset[str]
    nest: tuple[str, ...] = ()
    in_order: Collection[str] = ()
    lossy: Instruction | None = None
    in_bound: bool = False

    def inside(self, loops: Collection[str]) -> Translator:
        """The translator for a place within `loops`."""
        return replace(self, integers=self.integers.union(loops))

    def operations(self, expr: ir.Expr) -> int:
        """What `expr` costs in each lane, without the reductions in it."""
        if isinstance(expr, ir.Reduce) or is_affine(expr, self.integers):
            return 0
        return (not isinstance(expr, ir.Cast)) + sum(map(self.operations, children(expr)))

    def index(self, expr: ir.Expr) -> Function:
        """An integer expression. It gives a Python integer where it can, which is quicker."""
        if is_affine(expr, self.integers):
            form = linear(expr)
            terms = [(a.name, c) for a, c in form.terms.items() if isinstance(a, ir.Var)]
            if len(terms) == len(form.terms):
                return _linear_function(terms, form.constant)
        if expr.dtype is not INDEX:
            raise ArgumentError(f"`{expr}` is used as an index, but its type is {expr.dtype}.")
        return self.value(expr)

    def value(self, expr: ir.Expr) -> Function:
        """Any expression."""
        held = expr.dtype.numpy
        match expr:
            case ir.Const(number):
                if expr.dtype is INDEX and DType.INT64.number(number) != number:
                    raise CodegenError(f"`{expr!s:.80}` does not fit in 64 bits.")
                return _constant(held.type(number))
            case ir.Var(name):
                return lambda lanes: (converted(lanes.values[name], held), None)
            case ir.Access():
                return self._load(expr)
            case ir.Cast(dtype, ir.Const(int(number))):
                return self.value(ir.literal(number, dtype))
            case ir.Cast(_, operand):
                return _conversion(self.value(operand), held)
            case ir.Select():
                return self._select(expr)
            case ir.Reduce():
                return Reduction(self, expr)
            case ir.Binary("and", left, right):
                return self._select(ir.Select(left, right, ir.FALSE))
            case ir.Binary("or", left, right):
                return self._select(ir.Select(left, ir.TRUE, right))
            case ir.Unary(op):
                name = "negative" if op == "-" else "~"
            case _:
                name = str(ir.operation(expr))
        functions = list(map(self.factor if name in ("*", "fma") else self.value, children(expr)))
        operation = self.operation(name, expr.dtype)
        is_ring = expr.dtype is INDEX and ir.is_operation(expr, *RING)
        if self.in_bound and is_ring and contains(expr, ir.Cast):
            operation = _without_overflow(operation, OPERATIONS[name], expr)
        return lambda lanes: operation(lanes, [function(lanes) for function in functions])

    def factor(self, expr: ir.Expr) -> Function:
        """A factor of a product. Its bound allows for the rounding of a `lossy` instruction."""
        function, lossy = self.value(expr), self.lossy
        if not (lossy and (bits := lossy.precision) and expr.dtype is lossy.a.dtype):
            return function

        def rounded(lanes: Lanes) -> Value:
            value = function(lanes)
            if not lanes.run.track:
                return value
            return lanes.run.result(value[0], rounding.shortening_error(value, bits))

        return rounded

    def operation(self, op: str, dtype: DType) -> Operation:
        """One operator or function, on operands that have the types it needs."""
        compute = OPERATIONS[op]
        precision = rounding.precision(dtype) if dtype.is_inexact else None

        def apply(lanes: Lanes, operands: Sequence[Value]) -> Value:
            try:
                result = compute(*[data for data, _ in operands])
            except TypeError:
                given = operands[0][0].dtype
                raise ArgumentError(f"`{op}` is not defined for {given} values.") from None
            if not lanes.run.track:
                return result, None
            if precision is None:
                return result, rounding.discrete_error(op, operands)
            return lanes.run.result(result, rounding.float_error(op, operands, result, precision))

        return apply

    def _load(self, access: ir.Access) -> Function:
        indices = list(map(replace(self, in_bound=False).index, access.indices))
        name = access.name

        def load(lanes: Lanes) -> Value:
            run = lanes.run
            store = run.memory[name]
            # What stands outside the reduction is read once all its terms are done.
            if run.timeline and run.timeline.loops[0] in lanes.values:
                store = run.timeline.memory(lanes.values).get(name, store)
            positions, doubt = evaluate_indices(indices, lanes)
            sure = lanes.mask if doubt is None else lanes.mask & (doubt == 0)
            data, error = store.load(store.locate(positions, sure), lanes.mask)
            return data, added(error, doubt)

        return load

    def _select(self, select: ir.Select) -> Function:
        condition = self.value(select.condition)
        then, otherwise = self.value(select.then), self.value(select.otherwise)

        def choose(lanes: Lanes) -> Value:
            holds, doubt = condition(lanes)
            yes, no = lanes.mask & holds, lanes.mask & ~holds
            if not (some(yes) and some(no)):
                data, error = then(lanes) if some(yes) else otherwise(lanes)
                return data, added(error, doubt)
            (a, a_error), (b, b_error) = then(lanes.where(yes)), otherwise(lanes.where(no))
            if a_error is not None or b_error is not None:
                doubt = added(doubt, np.where(holds, added(a_error, 0.0), added(b_error, 0.0)))
            return np.where(holds, a, b), doubt

        return choose

    def _condition(self, expr: ir.Expr) -> Function:
        simple = isinstance(expr, ir.Binary) and expr.op in COMPARISONS
        if not (simple and is_affine_condition(expr, self.integers)):
            return self.value(expr)
        assert isinstance(expr, ir.Binary)
        left, right, test = self.index(expr.left), self.index(expr.right), OPERATIONS[expr.op]
        return lambda lanes: (test(left(lanes)[0], right(lanes)[0]), None)

    def guard(self, conditions: Sequence[ir.Expr]) -> Guard:
        """Each condition that reads memory is evaluated only where the earlier ones hold."""
        ordered = sorted(conditions, key=lambda c: not is_affine_condition(c, self.integers))
        functions = list(map(replace(self, in_bound=True)._condition, ordered))

        def test(lanes: Lanes) -> tuple[Any, Any]:
            doubtful: Any = False
            for function in functions:
                holds, doubt = function(lanes)
                if doubt is not None:
                    doubtful = doubtful | (lanes.mask & (doubt != 0))
                if holds is not True and not np.all(holds):
                    lanes = lanes.where(lanes.mask & holds)
                    if not some(lanes.mask):
                        break
            return lanes.mask, doubtful

        return test

    def span(self, bounds: Sequence[Bounds], common: bool) -> Callable[[Lanes], tuple[Any, int]]:
        """The first value of a loop and the number of its iterations; `common` as in `extent`."""
        index = replace(self, in_bound=True).index
        pieces = [
            ([*map(index, b.lower)], [*map(index, b.upper)], self.guard(b.guards))
            for b in dict.fromkeys(bounds)
        ]

        def measure(lanes: Lanes) -> tuple[Any, int]:
            found = []
            for lower, upper, guard in pieces:
                live = lanes.where(guard(lanes)[0])
                if some(live.mask):
                    low, high = ([end(live)[0] for end in side] for side in (lower, upper))
                    found.append((low, high, live.mask))
            return extent(found, common)

        return measure


def evaluate_indices(indices: Sequence[Function], lanes: Lanes) -> tuple[list[Any], Any]:
    """The values of `indices`, and NaN in lanes where one is in doubt."""
    positions, doubt = [], None
    for index in indices:
        position, error = index(lanes)
        positions.append(position)
        doubt = added(doubt, error)
    return positions, doubt


def _without_overflow(operation: Operation, compute: Any, expr: ir.Expr) -> Operation:
    """Past 64 bits a bound is undefined: a device may wrap round, saturate, or never stop."""

    def apply(lanes: Lanes, operands: Sequence[Value]) -> Value:
        result = operation(lanes, operands)
        roughly = compute(*(np.float64(data) for data, _ in operands))
        if some(lanes.mask & (abs(roughly - result[0]) > 2.0**63)):
            raise OutOfRange(f"the bound `{expr}` overflows 64 bits on this data.")
        return result

    return apply


def _conversion(function: Function, target: np.dtype[Any]) -> Function:
    def convert(lanes: Lanes) -> Value:
        value = function(lanes)
        if (result := converted(value[0], target)) is value[0]:
            return value
        return result, rounding.conversion_error(value, result) if lanes.run.track else None

    return convert


def _constant(data: Any) -> Function:
    return lambda lanes: (data, None)


def _linear_function(terms: list[tuple[str, int]], constant: int) -> Function:
    if not constant and len(terms) == 1 and terms[0][1] == 1:
        return lambda lanes: (lanes.values[terms[0][0]], None)
    return lambda lanes: (sum((lanes.values[n] * c for n, c in terms), constant), None)
