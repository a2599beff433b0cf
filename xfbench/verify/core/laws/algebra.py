"""A normal form in which expressions that are equal over the real numbers often look alike."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from fractions import Fraction
from functools import reduce

from xfbench import limits
from xfbench.ir.expr import Binary, Call, Cast, Const, Expr, Select, Unary
from xfbench.ir.traverse import accesses
from xfbench.ir.types import DType

#: Atoms with their exponents. An atom is an expression, or the exponential of a monomial.
Monomial = frozenset[tuple[Hashable, Fraction]]
#: Monomials with their coefficients.
Polynomial = dict[Monomial, Fraction]

_UNIT, _TERMS = Fraction(1), 4096
_ONE: Polynomial = {frozenset(): _UNIT}


def _collected(pairs: Iterable[tuple[Hashable, Fraction]]) -> dict[Hashable, Fraction]:
    totals: dict[Hashable, Fraction] = defaultdict(Fraction)
    for key, number in pairs:
        totals[key] += number
    return {key: number for key, number in totals.items() if number}


def _sum(terms: Iterable[tuple[Monomial, Fraction]]) -> Polynomial:
    return {key: number for key, number in _collected(terms).items() if isinstance(key, frozenset)}


def _plus(left: Polynomial, right: Polynomial, sign: int = 1) -> Polynomial:
    return _sum([*left.items(), *((key, sign * number) for key, number in right.items())])


def _times(left: Polynomial, right: Polynomial) -> Polynomial:
    limits.enforce("The number of terms of a polynomial", len(left) * len(right), _TERMS)
    pairs = ((a, x, b, y) for a, x in left.items() for b, y in right.items())
    return _sum((frozenset(_collected([*a, *b]).items()), x * y) for a, x, b, y in pairs)


def is_at_most_one(factor: Expr, low: Expr, high: Expr) -> bool:
    """Whether a repair is made of powers of `exp(low - high)` and `low/high` alone."""
    signs: dict[Hashable, int] = {}
    for value, sign in ((low, 1), (high, -1)):
        power = frozenset([(value, _UNIT)])
        signs |= dict.fromkeys((value, ("exp", power), ("exp2", power)), sign)
    form = Algebra().normal(factor)
    return len(form) == 1 and all(signs.get(atom, 0) * n > 0 for part in form for atom, n in part)


class Algebra:
    """Makes normal forms, and notes the `atoms` and the `divisors` that it has met.

    A form that cancels one of those holds only where the atom is finite, or the divisor not zero.

    A rounding to 16 bits is not understood, unless what it rounds reads one of `scales`. Then it
    counts as a factor, which is the same wherever the same other values are rounded to that type.
    That factor may be 0, so this is not done in a divisor or an exponent.
    """

    def __init__(self, scales: Collection[Expr] = ()) -> None:
        self.scales, self.roundings = scales, set[DType]()
        self.atoms: set[Hashable] = set()
        self.divisors: set[Hashable] = set()

    def _atom(self, expr: Expr) -> Polynomial:
        self.atoms.add(expr)
        return {frozenset([(expr, _UNIT)]): _UNIT}

    def _exactly(self, expr: Expr) -> Polynomial:
        plain = Algebra()
        plain.atoms, plain.divisors = self.atoms, self.divisors
        return plain.normal(expr)

    def _inverse(self, expr: Expr) -> Polynomial:
        form = self._exactly(expr)
        ((monomial, number),) = (form if len(form) == 1 else self._atom(expr)).items()
        self.divisors |= {atom for atom, _ in monomial if isinstance(atom, Expr)}
        return {frozenset((atom, -power) for atom, power in monomial): 1 / number}

    def normal(self, expr: Expr) -> Polynomial:
        """`expr` as a polynomial in what is not understood."""
        match expr if expr.dtype.is_float else None:
            case Const(float(number)) if math.isfinite(number):
                return _sum([(frozenset(), Fraction(number))])
            case Cast(dtype, operand) if dtype.is_half and operand.dtype is not dtype:
                reads = frozenset(accesses(operand))
                if not reads.isdisjoint(self.scales):
                    self.roundings.add(dtype)
                    self.atoms.add(expr)
                    factor = frozenset([((dtype, reads.difference(self.scales)), _UNIT)])
                    return _times({factor: _UNIT}, self.normal(operand))
            case Cast(_, operand) if operand.dtype.is_float:
                return self.normal(operand)
            case Unary("-", operand):
                return _plus({}, self.normal(operand), -1)
            case Binary("+" | "-" as op, left, right):
                return _plus(self.normal(left), self.normal(right), 1 if op == "+" else -1)
            case Binary("*", left, right):
                return _times(self.normal(left), self.normal(right))
            case Binary("/", left, right):
                return _times(self.normal(left), self._inverse(right))
            case Binary("**", base, Const(float(power))) if power in range(1, 9):
                return reduce(_times, [self.normal(base)] * int(power))
            case Call("exp" | "exp2" as function, (argument,)):
                powers = self._exactly(argument).items()
                return {frozenset(((function, key), n) for key, n in powers): _UNIT}
            case Select(condition, then, otherwise):
                chosen = self._atom(condition)
                other = _times(_plus(_ONE, chosen, -1), self.normal(otherwise))
                return _plus(_times(chosen, self.normal(then)), other)
        return self._atom(expr)
