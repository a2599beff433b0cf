"""Indices and conditions that only look like data.

Such is one that is kept in a temporary, as in `<> p = 2*i + 1`, or written with shifts and masks.
"""

from collections.abc import Container, Mapping
from dataclasses import replace

from xfbench.ir.affine import integer_value, is_affine, is_affine_condition, simplify
from xfbench.ir.expr import ZERO, Access, Binary, Expr
from xfbench.ir.operators import BITWISE
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import accesses, children, contains, map_children, rewrite

#: A mask may have this many separate bits, each of which costs isl a division.
BITS = 3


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


def in_loops(expr: Expr, known: Mapping[Expr, Expr], names: Container[str]) -> Expr:
    """`expr` with the reads `known` replaced, and its shifts and masks of `names` as arithmetic."""

    def step(node: Expr) -> Expr:
        # `if c` is held as `c != 0`.
        asks = isinstance(node, Binary) and node.op == "!=" and node.right == ZERO
        if asks and is_affine_condition(truth := children(node)[0], names):
            return truth
        return known.get(node) or _arithmetic(node, names)

    return rewrite(expr, step)


def undisguised(
    statement: Statement, known: Mapping[Expr, Expr], names: Container[str]
) -> Statement:
    """`statement` with `in_loops` for each index and condition that this frees of all data."""

    def index(expr: Expr) -> Expr:
        exact = in_loops(expr, known, names)
        return visit(expr) if accesses(exact) or exact == expr else simplify(exact)

    def visit(node: Expr) -> Expr:
        if not (contains(node, *BITWISE) or (known and contains(node, Access))):
            return node
        if is_affine_condition(exact := in_loops(node, known, names), names):
            return exact
        if isinstance(node, Access):
            return Access(node.name, tuple(map(index, node.indices)))
        return map_children(node, visit)

    parts = statement.target, statement.value, *(c.expr for c in statement.domain)
    if not (known or any(contains(part, *BITWISE) for part in parts)):
        return statement
    target = Access(statement.target.name, tuple(map(index, statement.target.indices)))
    domain = tuple(replace(c, expr=visit(c.expr)) for c in statement.domain)
    return replace(statement, target=target, value=visit(statement.value), domain=domain)
