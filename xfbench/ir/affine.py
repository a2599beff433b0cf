"""Integer expressions as linear forms: recognising, simplifying and bounding them."""

from __future__ import annotations

import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import cast

from xfbench.caching import cached
from xfbench.ir.expr import Access, Binary, Call, Cast, Const, Expr, Select, Unary, Var
from xfbench.ir.operators import COMPARISONS, LOGICAL
from xfbench.ir.traverse import children, contains, free_variables, map_children
from xfbench.ir.types import INDEX

#: Least and greatest value; an open end is infinite.
Interval = tuple[float, float]
Ranges = Mapping[str, Interval]
UNBOUNDED: Interval = (-math.inf, math.inf)


@dataclass
class Linear:
    """`constant + sum(coefficient * atom)`. An atom is a variable or anything not linear."""

    terms: dict[Expr, int] = field(default_factory=dict)
    constant: int = 0

    def plus(self, other: Linear, factor: int = 1) -> Linear:
        """`self + factor * other`."""
        terms = dict(self.terms)
        for atom, coefficient in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * coefficient
        return Linear(
            {a: c for a, c in terms.items() if c}, self.constant + factor * other.constant
        )

    def times(self, factor: int) -> Linear:
        """`factor * self`."""
        return Linear().plus(self, factor)

    def expr(self) -> Expr:
        """The form as one would write it: what is added, what is subtracted, the constant."""
        parts = [(c > 0, a if abs(c) == 1 else abs(c) * a) for a, c in self.terms.items()]
        if not parts:
            return Const(self.constant)
        if self.constant:
            last = (self.constant > 0, Const(abs(self.constant)))
            parts = [*parts, last]
        first = next((part for part in parts if part[0]), parts[0])
        parts.remove(first)
        result = first[1] if first[0] else -first[1]
        for positive, part in sorted(parts, key=lambda p: (isinstance(p[1], Const), not p[0])):
            result = result + part if positive else result - part
        return result


def integer_value(expr: Expr) -> int | None:
    """The value of a constant of the type `INDEX`, else None."""
    return cast(int, expr.value) if isinstance(expr, Const) and expr.dtype is INDEX else None


def linear(expr: Expr, ranges: Ranges | None = None) -> Linear:
    """The linear form of an `INDEX`. `ranges` lets more `//` and `%` cancel.

    Arithmetic in any other type wraps or rounds, and so is an atom.
    """
    if ranges and contains(expr, "//", "%", Call):
        return _linear(expr, ranges)
    form = _plain_linear(expr)
    return Linear(dict(form.terms), form.constant)


@cached()
def _plain_linear(expr: Expr) -> Linear:
    return _linear(expr, {})


def _linear(expr: Expr, ranges: Ranges) -> Linear:
    if isinstance(expr, Var) or expr.dtype is not INDEX:
        return Linear({expr: 1})
    if (value := integer_value(expr)) is not None:
        return Linear({}, value)
    if isinstance(expr, Unary) and expr.op == "-":
        return linear(expr.operand, ranges).times(-1)
    if isinstance(expr, Binary) and expr.op in ("+", "-", "*", "//", "%"):
        left, right = linear(expr.left, ranges), linear(expr.right, ranges)
        if expr.op in ("+", "-"):
            return _rejoin(left.plus(right, 1 if expr.op == "+" else -1))
        if expr.op == "*" and not (left.terms and right.terms):
            return left.times(right.constant) if left.terms else right.times(left.constant)
        if expr.op != "*" and contains(expr.left, Access, Cast) and right != Linear({}, 1):
            # Before it has its types, this may be a hash that wraps round.
            return Linear({Binary(expr.op, expr.left, right.expr()): 1})
        if expr.op != "*" and not right.terms and right.constant:
            return _divide(expr.op, left, right.constant, ranges)
        return Linear({Binary(expr.op, left.expr(), right.expr()): 1})
    if isinstance(expr, Binary) and expr.op == "^" and not contains(expr, Access, Cast):
        left, right = linear(expr.left, ranges), linear(expr.right, ranges)
        if not (left.terms or right.terms):
            return Linear({}, left.constant ^ right.constant)
        if Linear() in (left, right):
            return left.plus(right)
        return Linear({Binary("^", left.expr(), right.expr()): 1})
    if isinstance(expr, Call) and expr.function in ("min", "max"):
        left, right = (linear(arg, ranges) for arg in expr.args)
        low, high = _linear_interval(left.plus(right, -1), ranges)
        if low >= 0 or high <= 0:
            return left if (low >= 0) == (expr.function == "max") else right
        return Linear({Call(expr.function, (left.expr(), right.expr())): 1})
    return Linear({expr: 1})


def _divide(op: str, numerator: Linear, divisor: int, ranges: Ranges) -> Linear:
    if divisor < 0:
        return _divide(op, numerator.times(-1), -divisor, ranges).times(1 if op == "//" else -1)
    whole = Linear({a: c // divisor for a, c in numerator.terms.items() if c % divisor == 0})
    rest = numerator.plus(whole, -divisor)
    low, high = _linear_interval(rest, ranges)
    if math.isfinite(low) and math.isfinite(high) and low // divisor == high // divisor:
        quotient = Linear({}, int(low // divisor))
        return whole.plus(quotient) if op == "//" else rest.plus(quotient, -divisor)
    for factor in sorted({math.gcd(c, divisor) for c in rest.terms.values()} - {1}, reverse=True):
        # In (f*x + y) // (f*d), a y in 0 .. f-1 cannot carry.
        coarse = Linear({a: c // factor for a, c in rest.terms.items() if c % factor == 0})
        coarse.constant = rest.constant // factor
        fine = rest.plus(coarse, -factor)
        low, high = _linear_interval(fine, ranges)
        if low >= 0 and high < factor:
            part = _divide(op, coarse, divisor // factor, ranges)
            return whole.plus(part) if op == "//" else part.times(factor).plus(fine)
    if op == "%" or rest.constant % divisor == 0:
        whole.constant, rest.constant = divmod(rest.constant, divisor)
    atom = Linear({Binary(op, rest.expr(), Const(divisor)): 1})
    return whole.plus(atom) if op == "//" else atom


def _rejoin(form: Linear) -> Linear:
    """Turn `d*(x // d) + x % d` back into `x`."""
    for atom, coefficient in form.terms.items():
        if isinstance(atom, Binary) and atom.op == "%" and (d := integer_value(atom.right)):
            quotient = Binary("//", atom.left, atom.right)
            if form.terms.get(quotient) == coefficient * d:
                form = form.plus(Linear({atom: 1, quotient: d}), -coefficient)
                return _rejoin(form.plus(linear(atom.left), coefficient))
    return form


def simplify(expr: Expr, ranges: Ranges | None = None) -> Expr:
    """An integer expression with its like terms collected."""
    if ranges and contains(expr, "//", "%", Call):
        return _linear(expr, ranges).expr()
    return _plain_simplify(expr)


@cached()
def _plain_simplify(expr: Expr) -> Expr:
    return _plain_linear(expr).expr()


def slack(condition: Expr) -> Linear | None:
    """The form that is at least 0 where `condition` holds; None if that is no inequality."""
    if not (isinstance(condition, Binary) and condition.op in ("<", "<=", ">", ">=")):
        return None
    small, large = condition.left, condition.right
    if condition.op[0] == ">":
        small, large = large, small
    return linear(large - small - (len(condition.op) == 1) * 1)


def monomials(expr: Expr) -> dict[tuple[Expr, ...], int]:
    """The coefficient of each product of atoms in `expr`. Very long products stay atoms."""
    form = linear(expr)
    terms: dict[tuple[Expr, ...], int] = {(): form.constant}
    for atom, coefficient in form.terms.items():
        parts: list[tuple[tuple[Expr, ...], int]] = [((atom,), 1)]
        if isinstance(atom, Binary) and atom.op == "*" and atom.dtype is INDEX:
            left, right = monomials(atom.left).items(), monomials(atom.right).items()
            if len(left) * len(right) <= 64:
                parts = [(tuple(sorted(a + b, key=str)), c * d) for a, c in left for b, d in right]
        for monomial, factor in parts:
            terms[monomial] = terms.get(monomial, 0) + coefficient * factor
    return {monomial: coefficient for monomial, coefficient in terms.items() if coefficient}


def interval(expr: Expr, ranges: Ranges) -> Interval:
    """Bounds on an integer expression: safe, and not always tight."""
    return _linear_interval(linear(expr), ranges)


def _linear_interval(form: Linear, ranges: Ranges) -> Interval:
    low: float = form.constant
    high: float = form.constant
    for atom, coefficient in form.terms.items():
        ends = [coefficient * end for end in _atom_interval(atom, ranges)]
        low, high = low + min(ends), high + max(ends)
    return low, high


def _atom_interval(atom: Expr, ranges: Ranges) -> Interval:
    if isinstance(atom, Cast) and not atom.operand.dtype.is_inexact:
        return atom.operand.dtype.range if atom.dtype.holds(atom.operand.dtype) else UNBOUNDED
    if atom.dtype is not INDEX:
        return UNBOUNDED
    if isinstance(atom, Var):
        return ranges.get(atom.name, UNBOUNDED)
    if isinstance(atom, Call) and atom.function in ("min", "max"):
        pick = min if atom.function == "min" else max
        lows, highs = zip(*(interval(arg, ranges) for arg in atom.args), strict=True)
        return pick(lows), pick(highs)
    if isinstance(atom, Call) and atom.function == "abs":
        return 0, max(abs(end) for end in interval(atom.args[0], ranges))
    if isinstance(atom, Select):
        a, b = interval(atom.then, ranges), interval(atom.otherwise, ranges)
        return min(a[0], b[0]), max(a[1], b[1])
    if not (isinstance(atom, Binary) and atom.op in ("*", "//", "%", "^")):
        return UNBOUNDED
    a, b = interval(atom.left, ranges), interval(atom.right, ranges)
    if atom.op == "^":
        if min(a[0], b[0]) < 0:
            return UNBOUNDED
        most = max(a[1], b[1])
        return 0, (1 << int(most).bit_length()) - 1 if math.isfinite(most) else most
    if atom.op == "*":
        corners = [x * y if x and y else 0 for x in a for y in b]
        return min(corners), max(corners)
    if b[0] < 0:
        return UNBOUNDED
    if atom.op == "%":
        return 0, max(b[1] - 1, 0)
    if b[0] == b[1] > 0:
        low, high = (end // b[0] if math.isfinite(end) else end for end in a)
        return low, high
    return min(a[0], 0), max(a[1], 0)


def is_affine(expr: Expr, names: Container[str]) -> bool:
    """Whether `expr` is an integer that isl can express in the integer variables `names`.

    That allows `//` and `%` by constants, `min`, `max`, `abs` and conditional expressions.
    """
    return _is_affine(expr) and all(name in names for name in free_variables(expr))


def is_affine_condition(expr: Expr, names: Container[str]) -> bool:
    """Whether `expr` is a condition that isl can express in the integer variables `names`."""
    return _is_affine_condition(expr) and all(name in names for name in free_variables(expr))


@cached()
def _is_affine(expr: Expr) -> bool:
    if isinstance(expr, Var | Const):
        return expr.dtype is INDEX
    if isinstance(expr, Unary):
        return expr.op == "-" and _is_affine(expr.operand)
    if isinstance(expr, Call):
        known = expr.function in ("min", "max", "abs")
        return known and all(_is_affine(arg) for arg in expr.args)
    if isinstance(expr, Select):
        branches = _is_affine(expr.then) and _is_affine(expr.otherwise)
        return branches and _is_affine_condition(expr.condition)
    if not (isinstance(expr, Binary) and expr.op in ("+", "-", "*", "//", "%")):
        return False
    if not (_is_affine(expr.left) and _is_affine(expr.right)):
        return False
    if expr.op == "*":
        return not (linear(expr.left).terms and linear(expr.right).terms)
    return expr.op in ("+", "-") or bool(integer_value(simplify(expr.right)))


@cached()
def _is_affine_condition(expr: Expr) -> bool:
    if isinstance(expr, Const):
        return type(expr.value) is bool
    if isinstance(expr, Unary):
        return expr.op == "not" and _is_affine_condition(expr.operand)
    if isinstance(expr, Binary) and expr.op in LOGICAL:
        return _is_affine_condition(expr.left) and _is_affine_condition(expr.right)
    if isinstance(expr, Binary) and expr.op in COMPARISONS:
        return _is_affine(expr.left) and _is_affine(expr.right)
    return False


def tidy(expr: Expr, names: Container[str], ranges: Ranges | None = None) -> Expr:
    """Simplify the indices of `expr` and its parts that are affine in `names`, and no others.

    Floating-point arithmetic is left exactly as written.
    """
    if not children(expr):
        return expr
    if not isinstance(expr, Select) and is_affine(expr, names):
        return simplify(expr, ranges)
    if isinstance(expr, Access):
        indices = (simplify(tidy(index, names, ranges), ranges) for index in expr.indices)
        return Access(expr.name, tuple(indices), expr.dtype)
    return map_children(expr, lambda child: tidy(child, names, ranges))
