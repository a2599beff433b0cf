"""Where whole numbers count by their value, and not by what is left of it in a narrow type.

A literal, loop or size takes the type of the data that it meets. In a sum or product that only
wraps the result round. In `a % 256` or `min(a, 300)` on bytes it would change it, so NumPy refuses
those; here they give what they say.
"""

import operator
from collections.abc import Callable, Mapping

import numpy as np

from xfbench.caching import cached
from xfbench.errors import CodegenError
from xfbench.ir.affine import Interval
from xfbench.ir.expr import Binary, Call, Cast, Const, Expr, Unary
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.traverse import children, map_children, walk
from xfbench.ir.types import is_integer, type_of

_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "**": operator.pow},
    **{"//": operator.floordiv, "%": operator.mod, "<<": operator.lshift, ">>": operator.rshift},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
}
#: Past the range of every type. Larger constants are not worked out.
_BITS = 2048
_ORDERS = ("//", "%", "min", "max")

Spans = Callable[[Expr], Interval]


def value_range(dtype: str) -> tuple[int, int]:
    """The least and greatest value of an integer type. A weak one has 64 bits."""
    info = np.iinfo("int64" if dtype == "int" else dtype)
    return int(info.min), int(info.max)


def wrapped(value: int, dtype: str) -> int:
    """What is left of `value` in an integer type."""
    low, high = value_range(dtype)
    return (value - low) % (high - low + 1) + low


@cached()
def constant(expr: Expr) -> int | None:
    """The exact value of arithmetic on whole literals, such as `2**64 - 1`; else None."""
    match expr:
        case Const(value) if type(value) is int:
            return value
        case Unary("-" | "~" as op, operand) if (a := constant(operand)) is not None:
            return -a if op == "-" else ~a
        case Binary(op, left, right) if op in _OPERATORS:
            a, b = constant(left), constant(right)
            if a is None or b is None or (op in ("//", "%") and not b):
                return None
            if op in ("**", "<<", ">>") and b < 0:
                return None
            bits = {"**": (a.bit_length() - 1) * b, "<<": b}.get(op, 0)
            if bits + a.bit_length() + b.bit_length() > _BITS:
                raise CodegenError(f"The whole number `{expr!s:.80}` is too large for any type.")
            return _OPERATORS[op](a, b)
    return None


def _operation(expr: Expr) -> str:
    if isinstance(expr, Binary | Unary):
        return expr.op
    return expr.function if isinstance(expr, Call) else ""


def outgrows(weak: Expr) -> bool:
    """Whether a weak integer holds a power such as `2**i`, which soon leaves 64 bits behind.

    Where it meets a float it is computed as one, so that `x/2**i` is what Python makes it.
    """
    if not isinstance(weak, Binary | Unary) or constant(weak) is not None:
        return False
    if isinstance(weak, Binary) and weak.op == "**":
        exponent = constant(weak.right)
        return constant(weak.left) not in (-1, 1) and (exponent is None or not 0 <= exponent <= 2)
    growing = sum(map(outgrows, children(weak)))
    if weak.op == "-" and growing == 2 and _is_polynomial(weak):
        return False  # In `(i + 1)**3 - i**3` the digits that a float would keep cancel.
    return weak.op in ("+", "-", "*") and growing > 0


def _is_polynomial(weak: Expr) -> bool:
    exponents = (constant(children(node)[1]) for node in walk(weak) if _operation(node) == "**")
    return all(exponent is not None and exponent >= 0 for exponent in exponents)


def by_value(expr: Expr, types: Mapping[str, str], spans: Spans) -> Expr:
    """`expr`, rewritten so that its weak operands can take the type of the others unharmed.

    Only the outermost operation is looked at. `spans` bounds a weak integer.
    """
    if (value := constant(expr)) is not None:
        return Const(value)
    op, operands = _operation(expr), children(expr)
    if op not in (*_ORDERS, "<<", ">>", "**", *COMPARISONS):
        return expr
    kinds = [type_of(operand, types) for operand in operands]
    if "int" not in kinds or not all(is_integer(kind) or kind == "bool" for kind in kinds):
        return expr
    dtype = next((kind for kind in kinds if kind not in ("int", "bool")), "int")
    low, high = value_range(dtype)
    for side, weak in enumerate(operands):
        value = constant(weak)
        if kinds[side] != "int" or (value is None and dtype == "int"):
            continue
        span = spans(weak) if value is None else (value, value)
        if not low <= span[0] <= span[1] <= high:
            return _out_of_range(expr, side, span, dtype)
    return expr


def _out_of_range(expr: Expr, side: int, span: Interval, dtype: str) -> Expr:
    """`expr`, whose operand number `side` lies in `span`, where `dtype` may not hold it."""
    op, operands, (low, high) = _operation(expr), children(expr), value_range(dtype)
    weak, other, value = operands[side], operands[1 - side], constant(operands[side])
    wide = value_range("int64")
    huge = value is not None and not wide[0] <= value <= wide[1]
    if op in COMPARISONS:
        if not huge or constant(other) is not None:
            return _compared(op, *map(constant, operands)) if huge else expr
        return _compared(op, *((0, value) if side else (value, 0)))
    if op in ("min", "max") and dtype != "int":
        # Saturating keeps them associative, and is right wherever the result has the type.
        if value is not None:
            return Call(op, (other, Const(min(max(value, low), high))))
        weak = Call("max", (weak, Const(low))) if span[0] < low else weak
        weak = Call("min", (weak, Const(high))) if span[1] > high else weak
        return Call(op, (other, Cast(dtype, weak)))
    if op in ("<<", "**") and side == 0:
        return expr
    if op == "%" and side and dtype != "int" and value and value > 0 and not value & (value - 1):
        return Binary("&", other, Const(value - 1))
    if huge:
        raise CodegenError(f"In `{expr!s:.80}`, `{weak!s:.40}` does not fit in 64 bits.")
    if dtype == "uint64":
        return expr  # No type is wider.
    return Cast(dtype, map_children(expr, lambda operand: Cast("int64", operand)))


def _compared(op: str, left: int | None, right: int | None) -> Expr:
    assert left is not None and right is not None
    holding = "< <= !=" if left < right else "> >= !=" if left > right else "<= >= =="
    return Const(op in holding.split())


def as_bound(expr: Expr, types: Mapping[str, str], dtype: str = "int") -> Expr:
    """An integer `expr` with its data widened to `dtype`, so that no step of it wraps."""
    if type_of(expr, types) == "int":
        return expr
    if _operation(expr) in ("+", "-", "*", *_ORDERS):
        return map_children(expr, lambda operand: as_bound(operand, types, dtype))
    return Cast(dtype, expr)


def as_subscript(expr: Expr, types: Mapping[str, str]) -> Expr:
    """As `as_bound`, but a key or hash is brought into range before it becomes an index.

    That is done in its own type, unless that is narrow, or unsigned where a term may be negative.
    """
    dtype, op = type_of(expr, types), _operation(expr)
    if dtype == "int":
        return expr
    if op in ("+", "-", "*"):
        return map_children(expr, lambda operand: as_subscript(operand, types))
    if op in _ORDERS and not _keeps_type(expr, dtype, types):
        expr = as_bound(expr, types, "int64")
    return Cast("int", expr)


def _keeps_type(expr: Expr, dtype: str, types: Mapping[str, str]) -> bool:
    def never_negative(part: Expr) -> bool:
        if type_of(part, types) == "int":
            value = constant(part)
            return value is not None and value >= 0
        if _operation(part) in ("+", "*"):
            return all(map(never_negative, children(part)))
        return _operation(part) != "-"

    data = [part for part in children(expr) if type_of(part, types) != "int"]
    unsigned = dtype in ("uint32", "uint64") and all(map(never_negative, data))
    return unsigned or dtype in ("int32", "int64")
