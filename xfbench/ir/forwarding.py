"""Forward substitution: indices and conditions that only look like data.

Such is one that is kept in a temporary, as in `<> p = 2*i + 1`, or written with shifts and masks,
or affine in each of the few rounds of a loop, as `i + (32 >> s)` is in a tree reduction.
"""

import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import replace

from xfbench.ir.affine import integer_value, is_affine, is_affine_condition, linear, simplify
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Access,
    Binary,
    Cast,
    Const,
    Expr,
    Reduce,
    RuleCall,
    Select,
    Var,
    compare,
    is_operation,
    operands,
)
from xfbench.ir.operators import BITWISE
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import (
    children,
    contains,
    free_variables,
    integer_bits,
    map_children,
    rewrite,
    substitute,
)
from xfbench.ir.types import BOOL, INDEX, DType

#: A mask may have this many separate bits, each of which costs isl a division.
BITS = 3
#: The greatest factor of a loop in a value that is taken to fit in 32 bits. Its square is for 64.
SLOPE = 2**16
#: How many rounds a loop may have for a value to be written out for each.
ROUNDS = 16
_EXACT = (BOOL, INDEX, DType.INT32, DType.INT64)


def _arithmetic(node: Expr, names: Container[str]) -> Expr:
    """A shift or mask of an affine value by a constant, as arithmetic."""
    if not (isinstance(node, Binary) and node.op in BITWISE and is_affine(node.left, names)):
        return node
    value, number = node.left, integer_value(simplify(node.right))
    if number is None or number < 0:
        return node
    if node.op in ("<<", ">>"):
        return node if number > 62 else value * 2**number if node.op == "<<" else value // 2**number
    if node.op == "&" and not number & (number + 1):
        return value % (number + 1)
    if number.bit_count() > BITS:
        return node
    weights = (2**n for n in range(number.bit_length()) if number >> n & 1)
    both = sum((weight * (value // weight % 2) for weight in weights), ZERO)
    return both if node.op == "&" else value + number - (1 if node.op == "|" else 2) * both


def few_values(conditions: Iterable[Expr], loop: Var) -> range:
    """The values that the conditions on `loop` alone leave it, if they are few."""
    low, high = -math.inf, math.inf
    for bound in (part for condition in conditions for part in operands(condition, "and")):
        if is_operation(bound, "<", "<=", ">", ">=") and is_affine_condition(bound, [loop.name]):
            assert isinstance(bound, Binary)
            slack = linear(bound.right - bound.left).times(1 if bound.op[0] == "<" else -1)
            slack.constant -= bound.op in ("<", ">")
            low = max(low, -slack.constant) if slack.terms == {loop: 1} else low
            high = min(high, slack.constant) if slack.terms == {loop: -1} else high
    return range(int(low), int(high) + 1) if 0 <= high - low < ROUNDS else range(0)


def _by_rounds(node: Expr, conditions: Sequence[Expr], names: Container[str]) -> Expr:
    """A power, shift, product or quotient as a choice among affine values, by a short loop."""

    def folded(part: Expr) -> Expr:
        if isinstance(part, Select) and is_affine_condition(part.condition, ()):
            return part.then if evaluate(part.condition, {}) else part.otherwise
        if is_operation(part, "**") and all(is_affine(child, ()) for child in children(part)):
            base, exponent = (evaluate(child, {}) for child in children(part))
            return Const(base**exponent) if 0 <= exponent < ROUNDS else part
        return _arithmetic(part, names)

    if node.dtype is not INDEX or is_affine(node, names):
        return node
    for loop in map(Var, sorted(free_variables(node))):
        rounds = few_values(conditions, loop)
        cases = [rewrite(substitute(node, {loop.name: Const(n)}), folded) for n in rounds]
        if cases and all(is_affine(case, names) for case in cases):
            *first, choice = cases = list(map(simplify, cases))
            for number, case in zip(rounds, first, strict=False):
                choice = Select(compare(loop, "==", number), case, choice)
            return choice if all(2 ** integer_bits(case) <= SLOPE for case in cases) else node
    return node


def grows_slowly(exact: Expr, dtype: DType) -> bool:
    """Whether a function of the loops may be taken to fit in int32 or int64, as the loops do."""
    form = linear(exact)
    steepest = max(map(abs, form.terms.values()), default=0)
    if not steepest:
        return dtype.number(form.constant) == form.constant
    slope = SLOPE if dtype is DType.INT32 else SLOPE**2
    is_small = steepest <= slope and 2 * abs(form.constant) <= dtype.range[1]
    return is_small and not contains(exact, "**", "<<")


def may_wrap(expr: Expr) -> bool:
    """Whether a signed integer may differ from the whole number that its operands would give."""
    if isinstance(expr, Cast):
        return expr.dtype is DType.INT32 and not expr.dtype.holds(expr.operand.dtype)
    grows = is_operation(expr, "+", "-", "*", "//", "**", "<<", "abs")
    return grows and expr.dtype in (DType.INT32, DType.INT64)


def in_loops(
    expr: Expr,
    known: Mapping[Expr, Expr],
    names: Container[str],
    given: Sequence[Expr] = (),
    fits: Callable[[Expr, DType], bool] = grows_slowly,
) -> Expr | None:
    """`expr` as an `INDEX` or a condition, if it reads nothing but what is `known` to be one.

    Its shifts and masks of `names` become arithmetic. The conditions `given` hold wherever it is
    evaluated, and `fits` says of each int32 or int64 on the way that it does not wrap round.
    """
    if isinstance(expr, Access | Reduce | RuleCall) or expr.dtype not in _EXACT:
        return known.get(expr)
    if isinstance(expr, Var | Const):
        if expr.dtype in (INDEX, BOOL):
            return expr
        return Const(expr.value) if isinstance(expr, Const) else None
    parts = {child: in_loops(child, known, names, given, fits) for child in children(expr)}
    if None in parts.values():
        return None
    exact = map_children(expr, lambda child: parts[child] or child)
    if isinstance(exact, Cast):
        exact = exact.operand
        if (exact.dtype is BOOL) != (expr.dtype is BOOL):
            exact = Select(exact, ONE, ZERO) if exact.dtype is BOOL else compare(exact, "!=", 0)
    match exact:
        case Binary("!=", Select(truth, then, otherwise), other) if (
            then == ONE and other == otherwise == ZERO
        ):
            return truth  # `if c` is held as `c != 0`.
    exact = _arithmetic(exact, names)
    exact = _by_rounds(exact, given, names) if given else exact
    return None if may_wrap(expr) and not fits(exact, expr.dtype) else exact


def forwarded(
    statement: Assignment,
    known: Mapping[Expr, Expr],
    names: Container[str],
    fits: Callable[[Expr, DType], bool] = grows_slowly,
) -> Assignment:
    """`statement` with `in_loops` for each index and condition that this frees of all data."""

    def exactly(expr: Expr) -> Expr | None:
        return in_loops(expr, known, names, statement.conditions, fits)

    def index(expr: Expr) -> Expr:
        exact = exactly(expr)
        return visit(expr) if exact is None or exact == expr else simplify(exact)

    def visit(node: Expr) -> Expr:
        if not (contains(node, "**", *BITWISE) or (known and contains(node, Access))):
            return node
        exact = exactly(node) if node.dtype is BOOL else None
        if exact and is_affine_condition(exact, names):
            return exact
        if isinstance(node, Access):
            return map_children(node, index)
        return map_children(node, visit)

    parts = statement.expressions
    if not (known or any(contains(part, "**", *BITWISE) for part in parts)):
        return statement
    target = replace(statement.target, indices=tuple(map(index, statement.target.indices)))
    domain = tuple(replace(c, expr=visit(c.expr)) for c in statement.domain)
    return replace(statement, target=target, value=visit(statement.value), domain=domain)
