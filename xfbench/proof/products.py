"""Matching two products up to the order of their factors: the algebra of hoisting."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product
from typing import TYPE_CHECKING

from xfbench.ir.affine import integer_value
from xfbench.ir.expr import Binary, Const, Reduce, Unary
from xfbench.ir.traverse import children
from xfbench.proof.facts import telling
from xfbench.proof.precision import accumulates
from xfbench.proof.terms import MINUS_ONE
from xfbench.proof.values import Frame, Mismatch, Value

if TYPE_CHECKING:
    from xfbench.proof.compare import Comparison

#: How many ways of sharing factors among several sums are tried.
SHARINGS = 256


def equal_product(
    comparison: Comparison, factors: list[Value], old: Value, frame: Frame, dtype: str
) -> Iterator[Mismatch]:
    """Compare the product of `factors` with `old`, both formed in the type `dtype`."""
    comparison.log.append(True)
    for outer, theirs in _factors(comparison, [old], frame, dtype):
        for inner, ours in _factors(comparison, factors, outer, dtype):
            failure = comparison.attempt(_match(comparison, ours, theirs, inner, dtype))
            merged = _with_coefficient(ours), _with_coefficient(theirs)
            if failure and merged != (ours, theirs):
                again = comparison.attempt(_match(comparison, *merged, inner, dtype))
                failure = again and failure
            if failure:
                yield failure


def _factors(
    comparison: Comparison,
    values: list[Value],
    frame: Frame,
    dtype: str,
    done: tuple[Value, ...] = (),
) -> Iterator[tuple[Frame, list[Value]]]:
    """By cases, the factors of the product of `values`, with copies looked through."""
    if not values:
        yield frame, list(done)
        return
    value, *rest = values
    value = value.bare(dtype)
    expr = value.expr
    is_product = isinstance(expr, Binary) and expr.op == "*"
    opens = is_product or (isinstance(expr, Unary) and expr.op == "-")
    if opens and accumulates("sum", value.dtype, dtype, hoisted=True):
        parts = [*([] if is_product else [MINUS_ONE]), *children(expr)]
        yield from _factors(comparison, [*map(value.part, parts), *rest], frame, dtype, done)
    elif (cases := comparison.reader.unfold(value, frame)) is not None:
        for case, inner in cases:
            yield from _factors(comparison, [inner, *rest], case, dtype, done)
    else:
        # The trail guards against cycles, and the other factors are not part of this one.
        frame = replace(frame, trail=tuple(dict.fromkeys(frame.trail)))
        yield from _factors(comparison, rest, frame, dtype, (*done, value))


def _with_coefficient(factors: list[Value]) -> list[Value]:
    """The factors with all whole numbers multiplied into one affine factor."""
    numbers = [n for factor in factors if (n := integer_value(factor.expr)) is not None]
    others = [factor for factor in factors if integer_value(factor.expr) is None]
    coefficient = Const(math.prod(numbers))
    for number, factor in enumerate(others):
        if factor.scope.is_affine(factor.expr):
            return [*others[:number], factor.part(coefficient * factor.expr), *others[number + 1 :]]
    return others if others and coefficient.value == 1 else [factors[0].part(coefficient), *others]


def _is_sum(value: Value) -> bool:
    return isinstance(value.expr, Reduce) and value.expr.op == "sum"


def _match(
    comparison: Comparison, ours: list[Value], theirs: list[Value], frame: Frame, dtype: str
) -> Iterator[Mismatch]:
    """Pair off the factors that are no sums. The others of ours must make up the sums."""
    left = list(ours)
    for factor in theirs:
        if _is_sum(factor):
            continue
        failures = []
        for candidate in left:
            failure = comparison.attempt(comparison.equal(candidate, factor, frame, dtype))
            if failure is None:
                left.remove(candidate)
                break
            failures.append(failure)
        else:
            yield telling(failures) or Mismatch("form", frame, ours[0], factor)
            return
    sums = [factor for factor in theirs if _is_sum(factor)]
    failures = []
    for sharing in islice(product(range(len(sums)), repeat=len(left)), SHARINGS):
        shares = [
            [f for f, n in zip(left, sharing, strict=True) if n == s] for s in range(len(sums))
        ]
        if all(shares):
            found = (
                mismatch
                for share, reduction in zip(shares, sums, strict=True)
                for mismatch in comparison.equal_sum(share, reduction, frame)
            )
            if (failure := comparison.attempt(found)) is None:
                return
            failures.append(failure)
    yield telling(failures) or Mismatch("form", frame, (left or ours)[0], theirs[0])
