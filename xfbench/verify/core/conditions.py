"""Conditions and indices that mix affine parts with data."""

from collections.abc import Container, Iterable, Iterator

from xfbench.ir.affine import Linear, is_affine, is_affine_condition, linear
from xfbench.ir.expr import (
    TRUE,
    Access,
    Binary,
    Cast,
    Const,
    Expr,
    Reduce,
    Select,
    Unary,
    Var,
    all_of,
    any_of,
    compare,
    operands,
)
from xfbench.ir.operators import LOGICAL
from xfbench.ir.traverse import children
from xfbench.ir.types import BOOL

#: A size that stands for the largest loop bound in the data, whatever that is.
BOUND = "#bound"
_OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}


def split(conditions: Iterable[Expr], names: Container[str]) -> tuple[list[Expr], list[Expr]]:
    """The conjuncts that are affine in `names`, and the guards, which are not."""
    affine: list[Expr] = []
    guards: list[Expr] = []
    for condition in conditions:
        for part in operands(condition, "and"):
            (affine if is_affine_condition(part, names) else guards).append(part)
    return affine, guards


def negation(condition: Expr) -> Expr:
    """`not condition`."""
    is_negated = isinstance(condition, Unary) and condition.op == "not"
    return children(condition)[0] if is_negated else Unary("not", condition)


def as_negation(test: Expr) -> Expr:
    """A comparison as `not` its opposite. An ordering of floats has none, because of NaN."""
    if not (isinstance(test, Binary) and test.op in _OPPOSITES):
        return test
    is_ordered = test.left.dtype.is_integer and test.right.dtype.is_integer
    opposite = Binary(_OPPOSITES[test.op], test.left, test.right)
    return Unary("not", opposite) if is_ordered or test.op in ("==", "!=") else test


def plain_test(test: Expr) -> Expr:
    """`if c` is held as `c != 0`, and its `else` as `c == 0`. These are `c` and `not c`."""
    match test:
        case Binary("!=" | "==" as op, Cast(_, truth), Const(0)) if truth.dtype is BOOL:
            return truth if op == "!=" else negation(truth)
    return test


def may_be(condition: Expr, truth: bool, names: Container[str]) -> Expr:
    """An affine condition that holds wherever `condition` can have this truth value."""
    if is_affine_condition(condition, names):
        return condition if truth else negation(condition)
    if isinstance(condition, Unary) and condition.op == "not":
        return may_be(condition.operand, not truth, names)
    if isinstance(condition, Binary) and condition.op in LOGICAL:
        parts = [may_be(part, truth, names) for part in children(condition)]
        if (condition.op == "and") == truth:
            return all_of(part for part in parts if part != TRUE)
        return TRUE if TRUE in parts else any_of(parts)
    return TRUE


def with_data(expr: Expr, names: Container[str]) -> tuple[Linear, dict[Expr, int]]:
    """The affine part of an integer, and each of its other terms with its coefficient."""
    form = linear(expr)
    data = {atom: c for atom, c in form.terms.items() if not is_affine(atom, names)}
    return form.plus(Linear(data), -1), data


def canonical(index: Expr, names: Container[str]) -> Expr:
    """An integer expression as its affine part plus the rest, whatever order it was written in."""
    affine, data = with_data(index, names)
    result = affine.expr()
    for atom, coefficient in data.items():
        if isinstance(atom, Binary) and atom.op in ("*", "//", "%"):
            atom = Binary(atom.op, canonical(atom.left, names), canonical(atom.right, names))
        result = result + (atom if coefficient == 1 else Const(coefficient) * atom)
    return result


def finite_bounds(guards: Iterable[Expr], names: Container[str]) -> Iterator[Expr]:
    """For each guard that compares loops with data, what it implies if `BOUND` is large enough."""
    for guard in guards:
        if not (isinstance(guard, Binary) and guard.op in ("<", "<=", ">", ">=", "==")):
            continue
        affine, _ = with_data(guard.left - guard.right, names)
        if affine.terms and guard.op[0] != ">":
            yield compare(affine.expr(), "<=", Var(BOUND))
        if affine.terms and guard.op[0] != "<":
            yield compare(affine.expr(), ">=", -Var(BOUND))


def evaluated(
    expr: Expr, under: tuple[Expr, ...] = ()
) -> Iterator[tuple[Access | Reduce, tuple[Expr, ...]]]:
    """The accesses and outermost reductions of `expr`, each with the conditions it runs under."""
    if isinstance(expr, Select):
        yield from evaluated(expr.condition, under)
        yield from evaluated(expr.then, (*under, expr.condition))
        yield from evaluated(expr.otherwise, (*under, negation(expr.condition)))
    elif isinstance(expr, Binary) and expr.op in LOGICAL:
        yield from evaluated(expr.left, under)
        goes_on = expr.left if expr.op == "and" else negation(expr.left)
        yield from evaluated(expr.right, (*under, goes_on))
    elif isinstance(expr, Reduce):
        yield expr, under
    else:
        for child in children(expr):
            yield from evaluated(child, under)
        if isinstance(expr, Access):
            yield expr, under
