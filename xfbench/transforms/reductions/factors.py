"""Taking sums and products apart and regrouping them, in the type that they are computed in."""

from collections.abc import Sequence
from functools import reduce
from operator import mul

from xfbench.ir.expr import Binary, Cast, Expr, convert, literal
from xfbench.ir.types import INDEX, DType


def chain_of(expr: Expr, op: str) -> list[Expr]:
    """The operands of a chain of `op`, each in the type of the whole.

    A part that wraps round in a narrower type stays whole. One that only rounds in it is opened.
    """
    inner = expr.operand if isinstance(expr, Cast) and expr.implicit else expr
    widens = inner.dtype is INDEX or (inner.dtype.is_inexact and expr.dtype.holds(inner.dtype))
    if not (isinstance(inner, Binary) and inner.op == op and (inner is expr or widens)):
        return [expr]
    parts = (*chain_of(inner.left, op), *chain_of(inner.right, op))
    return [convert(part, expr.dtype) for part in parts]


def product_of(factors: Sequence[Expr], dtype: DType) -> Expr:
    """The product of `factors`, from left to right."""
    return reduce(mul, factors) if factors else literal(1, dtype)
