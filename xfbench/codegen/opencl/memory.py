"""Declaring arrays, and how aligned their elements are."""

import math
from collections.abc import Mapping

from xfbench.ir.affine import integer_value, linear
from xfbench.ir.arrays import Array
from xfbench.ir.expr import Binary, Call, Expr, Var


def c_dimensions(array: Array) -> list[int] | None:
    """The dimensions of an on-chip array as a C array, slowest first; None if it must be flat."""
    if array.space not in ("local", "private"):
        return None
    strides, span = array.strides()
    steps = [integer_value(e) or 0 for e in (span, *(strides[n] for n in array.storage.order))]
    pairs = list(zip(steps, steps[1:], strict=False))  # noqa: RUF007
    if steps[-1] != 1 or any(step <= 0 or outer % step for outer, step in pairs):
        return None
    return [max(outer // step, 1) for outer, step in pairs]


def known_factor(expr: Expr, factors: Mapping[str, int]) -> int:
    """A number that always divides `expr`, given some that divide variables. 0 divides only 0."""
    form = linear(expr)
    parts = (coefficient * _atom_factor(atom, factors) for atom, coefficient in form.terms.items())
    return math.gcd(form.constant, *parts)


def _atom_factor(atom: Expr, factors: Mapping[str, int]) -> int:
    if isinstance(atom, Var):
        return factors.get(atom.name, 1)
    if isinstance(atom, Binary) and atom.op == "*":
        return known_factor(atom.left, factors) * known_factor(atom.right, factors)
    if isinstance(atom, Binary) and atom.op == "%":
        return math.gcd(known_factor(atom.left, factors), known_factor(atom.right, factors))
    if isinstance(atom, Call) and atom.function in ("min", "max"):
        return math.gcd(*(known_factor(arg, factors) for arg in atom.args))
    return 1
