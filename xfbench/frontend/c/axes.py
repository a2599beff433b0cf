"""Turning flat indices such as `i*n + j` back into axes, without which little can be proved."""

import math
from collections.abc import Iterator, Sequence
from functools import reduce
from operator import mul
from typing import NamedTuple

from xfbench.frontend.c.facts import Facts
from xfbench.frontend.inference.shapes import Extents, Region
from xfbench.ir.affine import Linear, integer_value, is_affine, linear, monomials, simplify
from xfbench.ir.expr import ONE, Expr, Var, compare
from xfbench.ir.traverse import free_variables, variable_names
from xfbench.poly.accesses import ArrayReference, Iterations

Polynomial = dict[tuple[Expr, ...], int]


class Use(NamedTuple):
    """A flat index, and where it is used."""

    flat: Expr
    region: Region


def _expr(polynomial: Polynomial) -> Expr:
    total = Linear()
    for factors, coefficient in polynomial.items():
        total = total.plus(linear(reduce(mul, factors, ONE)), coefficient)
    return total.expr()


def divide(index: Expr, length: Expr) -> tuple[Expr, Expr]:
    """A quotient and a remainder, as of polynomials."""
    divisor = monomials(length)
    if not divisor:
        return _expr({}), index
    leading = max(divisor, key=lambda factors: (len(factors), str(factors)))
    rest, quotient = index, _expr({})
    for _ in range(32):
        for factors, coefficient in monomials(rest).items():
            others = list(factors)
            for factor in leading:
                if factor in others:
                    others.remove(factor)
            times, left = divmod(coefficient, divisor[leading])
            if len(others) + len(leading) == len(factors) and times and not (left and factors):
                term = _expr({tuple(others): times})
                quotient, rest = quotient + term, _expr(monomials(rest - term * length))
                break
        else:
            break
    return _expr(monomials(quotient)), rest


class Axes:
    """Splits the indices of one flat array at a time."""

    def __init__(self, facts: Facts, bounds: Sequence[Expr]) -> None:
        self.facts, self.bounding = facts, variable_names(*bounds)
        self.extents = Extents(sorted(facts.sizes), facts.conditions, {})

    def use(self, reference: ArrayReference, axis: int = 0) -> Use:
        """One index of an access, under all the conditions on it."""
        at = Iterations(reference.loops, reference.iterations.constraints)
        return Use(reference.access.indices[axis], self.extents.region(at))

    def _within(self, use: Use, length: Expr) -> tuple[Use, Use] | None:
        """The outer and inner index, if the inner one is sure to be in `range(length)`."""
        outer, inner = divide(use.flat, length)
        with self.facts.given(*use.region.conditions):
            for carry in (0, -1, 1, -2, 2):
                own = simplify(inner - carry * length)
                if self.facts.never_negative(own) and self._is_below(own, length):
                    return use._replace(flat=simplify(outer + carry)), use._replace(flat=own)
        return None

    def _is_below(self, index: Expr, length: Expr) -> bool:
        is_remainder = getattr(index, "op", "") == "%" and getattr(index, "right", None) == length
        return is_remainder or self.facts.hold(compare(index, "<", length))

    def split(self, use: Use, shape: Sequence[Expr]) -> tuple[Expr, ...]:
        """The indices on the axes of a shape that the user gave."""
        found: list[Expr] = []
        for length in reversed(shape[1:]):
            if parts := self._within(use, length):
                outer, inner = parts[0].flat, parts[1].flat
            else:
                outer, inner = divide(use.flat, length)
                if not free_variables(outer) - self.facts.sizes:
                    outer, inner = use.flat // length, use.flat % length
                elif (number := integer_value(length)) and linear(inner).constant > number // 2:
                    outer, inner = simplify(outer + 1), simplify(inner - number)
            use = use._replace(flat=outer)
            found.insert(0, inner)
        return use.flat, *found

    def infer(self, uses: Sequence[Use]) -> tuple[list[Expr], dict[Use, tuple[Expr, ...]]]:
        """The lengths of the inner axes that fit all `uses`, and the indices of each use."""
        for length in self._strides(uses):
            count = len(self.facts.assumed)
            parts = [self._within(use, length) or self._padded(use, length) for use in uses]
            if pairs := all(parts) and [part for part in parts if part]:
                lengths, indices = self.infer([outer for outer, _ in pairs])
                return [*lengths, length], {
                    use: (*indices[outer], inner.flat)
                    for use, (outer, inner) in zip(uses, pairs, strict=True)
                }
            del self.facts.assumed[count:]
        return [], {use: (use.flat,) for use in uses}

    def _padded(self, use: Use, length: Expr) -> tuple[Use, Use] | None:
        """As `_within` for a leading dimension such as `lda`, which is assumed to hold a row."""
        inner = divide(use.flat, length)[1]
        if not isinstance(length, Var) or not is_affine(inner, self.facts.integers):
            return None
        top = self.extents.largest(inner, use.region)
        if (
            top is None
            or length.name in self.bounding
            or not free_variables(inner) - self.facts.sizes
        ):
            return None
        fits = self.facts.require(compare(simplify(top + 1), "<=", length))
        return self._within(use, length) if fits else None

    def _strides(self, uses: Sequence[Use]) -> Iterator[Expr]:
        """What loops and data are multiplied by, where that is linear in the sizes."""
        found: dict[Expr, None] = {}
        for use in uses:
            by_atoms: dict[tuple[Expr, ...], Polynomial] = {}
            for factors, coefficient in monomials(use.flat).items():
                fixed = tuple(f for f in factors if is_affine(f, self.facts.sizes))
                moving = tuple(f for f in factors if f not in fixed)
                by_atoms.setdefault(moving, {})[fixed] = coefficient
            for moving, stride in by_atoms.items():
                if moving and max(map(len, stride)) == 1:
                    sign = 1 if stride[max(stride, key=len)] > 0 else -1
                    for unit in (sign, sign * math.gcd(*stride.values())):
                        found[_expr({f: c // unit for f, c in stride.items()})] = None
        yield from found
