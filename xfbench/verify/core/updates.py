"""Recognising a statement as one step of a reduction."""

from collections.abc import Mapping
from dataclasses import dataclass

from xfbench.ir.expr import Access, Binary, Call, Cast, Expr, Select, Unary, as_choice, combine
from xfbench.ir.operators import UPDATES
from xfbench.ir.traverse import children
from xfbench.ir.types import WEAK, type_of
from xfbench.verify.core.precision import joins


@dataclass(frozen=True)
class Update:
    """A statement of the form `x = x op term`.

    `op` is one of `UPDATES`, or "greater" or "less" for `x = term if term > x else x` and its
    like. Those two are not `max` and `min`, since they keep an `x` that is NaN.
    """

    op: str
    term: Expr


def operator_of(expr: Expr) -> str | None:
    """The operator or function of a node with two operands; "negate" for a minus sign."""
    if isinstance(expr, Unary):
        return "negate" if expr.op == "-" else None
    if isinstance(expr, Call):
        return expr.function
    return expr.op if isinstance(expr, Binary) else None


def as_update(cell: Access, value: Expr, types: Mapping[str, str]) -> Update | None:
    """`cell = value` as an update, if any number of them may come in any order."""
    if isinstance(value, Select):
        choice = as_choice(cell, value)
        alike = choice and type_of(value.then, types) == types[cell.name]
        return Update(choice, value.then) if choice and alike else None
    if isinstance(value, Call) and value.function == "fma" and value.args[2] == cell:
        term = value.args[0] * value.args[1]
        alike = type_of(term, types) == type_of(value, types) == types[cell.name]
        return Update("sum", term) if alike else None
    for op in UPDATES:
        if (rest := _without(value, cell, op, types)) is not None:
            return Update(op, rest) if joins(op, type_of(value, types), types[cell.name]) else None
    return None


def _without(expr: Expr, cell: Access, op: str, types: Mapping[str, str]) -> Expr | None:
    """What is left of a chain of `op` once the operand `cell` is taken out, grouped as it was."""
    subtracts = op == "sum" and isinstance(expr, Binary) and expr.op == "-"
    if not (subtracts or operator_of(expr) == UPDATES[op]):
        return None

    def is_narrow(part: Expr) -> bool:
        # Beside the cell, operands were widened to its type. Among themselves they might wrap.
        return type_of(part, types) not in (*WEAK, type_of(expr, types))

    def wide(part: Expr) -> Expr:
        return Cast(type_of(expr, types), part)

    def joined(first: Expr, second: Expr) -> Expr:
        plain = combine(op, first, second)
        return combine(op, wide(first), wide(second)) if is_narrow(plain) else plain

    left, right = children(expr)
    for inner, other in [(left, right)] if subtracts else [(left, right), (right, left)]:
        rest = None if inner == cell else _without(inner, cell, op, types)
        if inner != cell and rest is None:
            continue
        if subtracts:
            other = -(wide(other) if is_narrow(-other) else other)
        return (
            other if rest is None else joined(*((rest, other) if inner is left else (other, rest)))
        )
    return None
