"""Matching two chains of one operator, such as two sums, up to the order of their operands.

With factors that move into and out of reductions, this is the algebra of hoisting.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice, product
from typing import TYPE_CHECKING

from xfbench.ir.expr import Binary, Call, Const, Expr, Reduce, operation
from xfbench.ir.traverse import children
from xfbench.ir.types import DType
from xfbench.verify.core.facts import take_match, telling
from xfbench.verify.core.notes import REASSOCIATED
from xfbench.verify.core.precision import accumulates, enters, regroups, same_arithmetic
from xfbench.verify.core.terms import factors_of
from xfbench.verify.core.values import Frame, Mismatch, Value

if TYPE_CHECKING:
    from xfbench.verify.core.compare import Comparison

#: How many ways of sharing factors among several reductions are tried.
SHARINGS = 256
#: The operators whose result, within one type, depends on no order or grouping.
EXACT = ("min", "max", "&", "|", "^")


def chain_operator(value: Value) -> str | None:
    """The operator at the top of `value`, if its operands may come in any order."""
    if not isinstance(value.expr, Binary | Call) or value.scope.is_affine(value.expr):
        return None
    op = operation(value.expr)
    return "+" if op == "-" else op if op in ("+", "*", *EXACT) else None


@dataclass(frozen=True)
class Operands:
    """Compares chains of the operator `op` that are formed in the type `dtype`.

    `theirs` collects the types in which the original forms parts of its chain, and `ours` those of
    the present kernel.
    """

    comparison: Comparison
    op: str
    dtype: DType
    theirs: set[DType] = field(default_factory=set)
    ours: set[DType] = field(default_factory=set)

    def equal(self, new: list[Value], old: list[Value], frame: Frame) -> Iterator[Mismatch]:
        """Compare the values `new`, joined by the operator, with the values `old`."""
        if self.op not in EXACT:
            self.comparison.log.append(REASSOCIATED)
        for outer, theirs in self.of(old, frame):
            for inner, ours in self.of(new, outer):
                failure = self.comparison.attempt(self._match(ours, theirs, inner))
                merged = _with_coefficient(ours), _with_coefficient(theirs)
                if failure and self.op == "*" and merged != (ours, theirs):
                    failure = self.comparison.attempt(self._match(*merged, inner)) and failure
                if failure:
                    yield failure
        # What the original forms in double precision may not be formed in single.
        if DType.FLOAT64 in self.theirs - self.ours - {self.dtype.real}:
            yield Mismatch("form", frame, new[0], old[0])

    def parts(self, value: Value) -> list[Expr]:
        """The direct operands of `value`, if it belongs to the chain."""
        expr = value.expr
        if self.op in EXACT:
            is_link = same_arithmetic(value.dtype, self.dtype) and chain_operator(value) == self.op
            return list(children(expr)) if is_link else []
        if not regroups(value.dtype, self.dtype):
            return []
        if self.op == "*":
            return factors_of(expr)
        # An affine sum is one number, however a step has rewritten it.
        if not isinstance(expr, Binary) or value.scope.is_affine(expr):
            return []
        return {"+": [expr.left, expr.right], "-": [expr.left, -expr.right]}.get(expr.op, [])

    def of(self, values: list[Value], frame: Frame) -> Iterator[tuple[Frame, list[Value]]]:
        """By cases, the operands of all `values`, with copies looked through."""
        if len(values) > 1:
            for outer, first in self.of(values[:1], frame):
                # The trail guards against cycles, and one operand is not on the way to the next.
                for inner, rest in self.of(values[1:], replace(outer, trail=frame.trail)):
                    trail = Counter(outer.trail) | Counter(inner.trail)
                    yield replace(inner, trail=tuple(trail.elements())), [*first, *rest]
            return
        value = values[0].bare(self.dtype)
        if (parts := self.parts(value)) and self._may_open(value):
            yield from self.of(list(map(value.part, parts)), frame)
        elif (cases := self.comparison.reader.unfold(value, frame)) is not None:
            for case, unfolded in cases:
                yield from self.of([unfolded], case)
        else:
            yield frame, [value]

    def _may_open(self, value: Value) -> bool:
        """No part of the present kernel's chain may be coarser than the original's coarsest."""
        is_theirs = value.scope.side is self.comparison.reader.old
        (self.theirs if is_theirs else self.ours).add(value.dtype.real)
        return accumulates("sum", value.dtype, self.dtype) or value.dtype.real in self.theirs

    def _absorbs(self, value: Value) -> bool:
        """Whether factors may have been hoisted out of this operand."""
        is_sum = isinstance(value.expr, Reduce) and value.expr.op == "sum"
        # A sum that wraps round sooner than the product, or is truncated, has a value of its own.
        return self.op == "*" and is_sum and regroups(value.dtype, self.dtype)

    def _match(self, ours: list[Value], theirs: list[Value], frame: Frame) -> Iterator[Mismatch]:
        """Pair off the operands. The factors that are left over must make up the reductions."""
        comparison, left = self.comparison, list(ours)
        for operand in (operand for operand in theirs if not self._absorbs(operand)):
            if failure := take_match(comparison, left, operand, frame, self.dtype):
                yield failure
                return
        sums, failures = list(filter(self._absorbs, theirs)), []
        for sharing in islice(product(range(len(sums)), repeat=len(left)), SHARINGS):
            pairs = list(zip(left, sharing, strict=True))
            shares = [[factor for factor, n in pairs if n == own] for own in range(len(sums))]
            if all(shares) and all(enters(f.dtype, sums[n].dtype, self.dtype) for f, n in pairs):
                found = map(comparison.equal_sum, shares, sums, [frame] * len(sums))
                if (failure := comparison.attempt(chain.from_iterable(found))) is None:
                    return
                failures.append(failure)
        yield telling(failures) or Mismatch("form", frame, (left or ours)[0], theirs[0])


def _with_coefficient(factors: list[Value]) -> list[Value]:
    """The factors with all whole numbers multiplied into one affine factor."""
    numbers = [n for factor in factors if (n := _whole_number(factor.expr))]
    others = [factor for factor in factors if not _whole_number(factor.expr)]
    coefficient = Const(math.prod(numbers))
    for number, factor in enumerate(others):
        if factor.scope.is_affine(factor.expr):
            return [*others[:number], factor.part(coefficient * factor.expr), *others[number + 1 :]]
    return others if others and coefficient.value == 1 else [factors[0].part(coefficient), *others]


def _whole_number(expr: Expr) -> int | None:
    return (
        int(expr.value.real)
        if isinstance(expr, Const) and expr.value.real // 1 == expr.value
        else None
    )
