"""Refusing what isl would take very long over: it cannot be interrupted once it has begun."""

import math
from collections.abc import Container, Sequence
from itertools import pairwise

from xfbench import limits
from xfbench.caching import cached
from xfbench.ir.affine import integer_value, is_affine_condition, simplify
from xfbench.ir.expr import Access, Binary, Call, Expr, Select, Unary, operands
from xfbench.ir.traverse import children, free_variables, walk

_MANY = 10**15


@cached()
def count_cases(condition: Expr, holds: bool = True) -> int:
    """How many convex pieces isl may need for the condition, or for its negation."""
    match condition:
        case Unary("not", operand):
            return count_cases(operand, not holds)
        case Binary("and" | "or" as op, left, right):
            counts = count_cases(left, holds), count_cases(right, holds)
            return math.prod(counts) if (op == "and") == holds else sum(counts)
        case Binary(op):
            return _pieces(condition) * (2 if op == ("!=" if holds else "==") else 1)
    return 1


@cached()
def _pieces(expr: Expr) -> int:
    """Into how many affine functions an integer expression falls."""
    match expr:
        case Access():
            return 1
        case Select(condition, then, otherwise):
            yes, no = count_cases(condition), count_cases(condition, False)
            return min(yes, no) * (_pieces(then) + _pieces(otherwise))
        case Call("min" | "max" as function, args):
            counts = [_pieces(arg) for arg in args]
            flat = all(
                count == 1 or getattr(arg, "function", "") == function
                for arg, count in zip(args, counts, strict=True)
            )
            return sum(counts) if flat else 2 * math.prod(counts)
        case Call("abs", (operand,)):
            return 2 * _pieces(operand)
    return math.prod(map(_pieces, children(expr)))


def _joint_cases(conditions: Sequence[Expr]) -> int:
    """The cases of a conjunction. Those of conditions on the same variables mostly overlap."""
    groups: dict[frozenset[str], list[int]] = {}
    for condition in conditions:
        groups.setdefault(frozenset(free_variables(condition)), []).append(count_cases(condition))
    return math.prod(
        min(math.prod(counts), sum(counts) * len(names))
        for names, counts in groups.items()
        if names
    )


def _enforce_cases(what: str, cases: int, limit: int = limits.CASES) -> None:
    limits.enforce(f"The number of cases that {what} falls into", min(cases, _MANY), limit)


def _quotient(node: Binary) -> tuple[Expr, int]:
    """What a division divides, and by how much in all: `i // 4 % 2` needs `i // 8`."""
    value, divisor = node.left, 1
    if isinstance(value, Binary) and value.op == "//":
        value, divisor = _quotient(value)
    return value, divisor * (integer_value(simplify(node.right)) or 1)


def _divisors(exprs: Sequence[Expr]) -> list[list[int]]:
    """For each value that is divided, what it is divided by."""
    nodes = (node for expr in exprs for node in walk(expr) if isinstance(node, Binary))
    divisors: dict[Expr, set[int]] = {}
    for value, divisor in (_quotient(node) for node in nodes if node.op in ("//", "%")):
        divisors.setdefault(value, set()).add(divisor)
    return [sorted(own) for own in divisors.values()]


def _count_divisions(exprs: Sequence[Expr]) -> int:
    """The digits of one number, as in a bit reversal, are easy: each further one counts half."""
    divisors = _divisors(exprs)
    digits = sum(b % a == 0 for own in divisors for a, b in pairwise(own))
    return sum(map(len, divisors)) - (digits + 1) // 2


def has_many_digits(index: Expr, sized: bool) -> bool:
    """Whether isl would take very long to maximise `index`. Over `sized` loops it soon does."""
    return any(len(own) > (3 if sized else 8) for own in _divisors([index]))


def _enforce(what: str, cases: int, exprs: Sequence[Expr], hidden: int = 0) -> None:
    _enforce_cases(what, cases)
    divisions = _count_divisions(exprs) + hidden
    limits.enforce(f"The number of divisions in {what}", divisions, limits.DIVISIONS)


def within_reach(conditions: Sequence[Expr], hidden: int = 0) -> None:
    """Refuse a conjunction past the limits. It has `hidden` variables of an `exists`."""
    limits.enforce(
        "The number of conditions that bear on a loop", len(conditions), limits.CONDITIONS
    )
    _enforce("a domain", _joint_cases(conditions), conditions, hidden)


def branches_within_reach(conditions: Sequence[Expr], integers: Container[str]) -> None:
    """Refuse the tests around a statement if those that go to isl are past the limits."""
    parts = [part for condition in conditions for part in operands(condition, "and")]
    affine = [part for part in parts if is_affine_condition(part, integers)]
    _enforce_cases("a branch of an `if`", _joint_cases(affine), limits.BRANCH_CASES)


def index_within_reach(index: Expr) -> None:
    """Refuse an affine index past the limits."""
    _enforce("an index", _pieces(index), [index])
