"""Recognising a statement as one step of a reduction. The proof trusts this."""

from dataclasses import dataclass, field, replace

from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Expr,
    Select,
    combine,
    convert,
    is_operation,
    neutral,
)
from xfbench.ir.operators import UPDATES
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import accesses, children
from xfbench.ir.types import BOOL, DType


@dataclass(frozen=True)
class Update:
    """A statement of the form `x = x op term`, computed in the type of `term`.

    `op` is one of `UPDATES`, or "greater" or "less" for `x = term if term > x else x` and its
    like. Those two are not `max` and `min`, since they keep an `x` that is NaN. It is
    `regrouped` if it may round otherwise than `x op term` in the type of `x`, as `x + a + b` does.
    """

    op: str
    term: Expr
    regrouped: bool = field(default=False, compare=False)


def as_update(cell: Access, value: Expr) -> Update | None:
    """`cell = value` as an update. Those whose terms keep their values may come in any order."""
    inner = value.operand if isinstance(value, Cast) else value
    if isinstance(inner, Select):
        return _choice(cell, inner) or _conditional(cell, inner)
    if isinstance(inner, Call) and inner.function == "fma" and inner.args[2] == cell:
        return Update("sum", inner.args[0] * inner.args[1], regrouped=True)
    for op in UPDATES:
        if (rest := _without(inner, cell, op)) is not None:
            rounds = cell.dtype.is_inexact and op in ("sum", "product")
            regrouped = rounds and cell not in children(inner)
            return Update(op, rest, regrouped) if _joins(op, inner.dtype, cell.dtype) else None
    return None


def plain_update(statement: Assignment) -> Update | None:
    """The update of a statement without rules that reads its target's array for nothing else."""
    target = statement.target
    update = as_update(target, statement.value)
    parts = (update.term, *target.indices, *statement.conditions) if update else ()
    return None if any(a.name == target.name for e in parts for a in accesses(e)) else update


def _choice(cell: Access, value: Select) -> Update | None:
    test = value.condition
    if not (isinstance(test, Binary) and test.op in ("<", "<=", ">", ">=")):
        return None
    # `x if x > term else term` takes a term that is NaN, so it is an update only of integers.
    term = value.otherwise if value.then == cell and cell.dtype.is_integer else value.then
    if {value.then, value.otherwise} != {term, cell} or {test.left, test.right} != {term, cell}:
        return None
    takes_greater = (test.op in (">", ">=")) == (test.left == value.then)
    return Update("greater" if takes_greater else "less", term) if term != cell else None


def _conditional(cell: Access, value: Select) -> Update | None:
    """`x + term if test else x`, where the test does not ask `x`, adds the term or nothing."""
    branches = [value.then, value.otherwise]
    kept = [_is_cell(branch, cell) for branch in branches]
    if sum(kept) != 1 or any(read.name == cell.name for read in accesses(value.condition)):
        return None
    update = as_update(cell, convert(branches[kept.index(False)], cell.dtype))
    if update is None or update.op not in ("sum", "product", "any", "all"):
        return None
    terms = (neutral(update.op, update.term.dtype) if keeps else update.term for keeps in kept)
    return replace(update, term=Select(value.condition, *terms))


def _widened(expr: Expr) -> Expr | None:
    """The operand of a conversion that keeps every value, and whole numbers whole."""
    if not (isinstance(expr, Cast) and expr.dtype.holds(expr.operand.dtype)):
        return None
    return expr.operand if expr.dtype.is_inexact == expr.operand.dtype.is_inexact else None


def _is_cell(expr: Expr, cell: Access) -> bool:
    return cell in (expr, _widened(expr))


def _without(expr: Expr, cell: Access, op: str) -> Expr | None:
    """What is left of a chain of `op` once the operand `cell` is taken out, grouped as it was."""
    if (narrow := _widened(expr)) is not None:
        rest = _without(narrow, cell, op) if _joins(op, narrow.dtype, cell.dtype) else None
        return rest and convert(rest, expr.dtype)
    subtracts = op == "sum" and isinstance(expr, Binary) and expr.op == "-"
    if not (subtracts or is_operation(expr, UPDATES[op])):
        return None
    left, right = children(expr)
    for inner, other in [(left, -right)] if subtracts else [(left, right), (right, left)]:
        if _is_cell(inner, cell):
            return other
        if (rest := _without(inner, cell, op)) is not None:
            return combine(op, rest, other) if inner is left else combine(op, other, rest)
    return None


def _joins(op: str, computed: DType, stored: DType) -> bool:
    """Whether `op` is associative if its results are converted from one type to the other."""
    if op in ("min", "max"):
        return stored.holds(computed) or (computed.is_float and stored.is_float)
    if stored.is_half:
        return False  # So coarse a rounding at each step is part of what is computed.
    if BOOL in (computed, stored):
        return computed is stored
    return (computed.is_integer, computed.is_complex) == (stored.is_integer, stored.is_complex)
