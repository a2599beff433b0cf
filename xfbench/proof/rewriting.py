"""Statements in other words that mean the same, and that the proof can say more about.

An index or condition that only looks like data becomes affine: one that is kept in a temporary,
as in `<> p = 2*i + 1`, or that is written with shifts and masks.
"""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

from xfbench.ir.affine import integer_value, is_affine, is_affine_condition, simplify
from xfbench.ir.expr import ZERO, Access, Binary, Expr, Select
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import accesses, children, contains, free_variables, map_children, rewrite
from xfbench.proof.flow import Flows
from xfbench.proof.model import Scope, Side, Use
from xfbench.proof.relations import differing, variables
from xfbench.proof.updates import as_update

#: A mask may have this many separate bits, each of which costs isl a division.
BITS = 3
_BITWISE = ("<<", ">>", "&", "|", "^")


def _arithmetic(node: Expr, names: Container[str]) -> Expr:
    """A shift or mask of an affine value by a constant, as arithmetic."""
    if not (isinstance(node, Binary) and node.op in _BITWISE and is_affine(node.left, names)):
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


def _exact(expr: Expr, known: Mapping[Expr, Expr], names: Container[str]) -> Expr:
    def step(node: Expr) -> Expr:
        # `if c` is held as `c != 0`.
        asks = isinstance(node, Binary) and node.op == "!=" and node.right == ZERO
        if asks and is_affine_condition(truth := children(node)[0], names):
            return truth
        return known.get(node) or _arithmetic(node, names)

    return rewrite(expr, step)


def _always_sees(use: Use, writer: Scope, value: Expr, flows: Flows) -> bool:
    """Whether the read gets what `value`, which `writer` stores, is in the reader's own loops."""
    scope, loops = use.scope, variables(sorted(free_variables(value)))
    if not (free_variables(value) <= scope.names and scope.is_direct(use.access)):
        return False
    flow, ours, theirs = flows.of(scope, use.access), scope.function(loops), writer.function(loops)
    return (flow.unwritten & use.points).empty and not any(
        differing(ours, source.pairs.then(theirs), use.points) for source in flow.sources
    )


def _known_reads(side: Side) -> dict[Expr, Expr]:
    """The reads of temporaries that always give one function of the loops, with that function."""
    reads: dict[str, dict[Access, list[Use]]] = {}
    for use in (use for scope in side.scopes for use in scope.uses if not use.writes):
        reads.setdefault(use.access.name, {}).setdefault(use.access, []).append(use)
    known: dict[Expr, Expr] = {}
    flows = Flows()
    for name, (writer, *others) in side.writers.items():
        array = side.arrays[name]
        # Such a read is then no longer seen, so there must be no race on it to be found.
        scopes = (writer, *(use.scope for uses in reads.get(name, {}).values() for use in uses))
        is_own = array.space == "private" or not any(scope.place.ids for scope in scopes)
        is_whole = array.temporary and writer.dtype in ("bool", "int32", "int64")
        if others or writer.guards or not (is_own and is_whole):
            continue
        value = _exact(writer.value, known, writer.names)
        if accesses(value) or not free_variables(value) <= writer.names:
            continue
        if writer.type_of(value) == ("bool" if writer.dtype == "bool" else "int"):
            for access, uses in reads.get(name, {}).items():
                if all(_always_sees(use, writer, value, flows) for use in uses):
                    known[access] = value
    return known


def without_disguises(side: Side) -> dict[str, Statement]:
    """The statements in which an index or a condition can be written without data."""
    known, names = _known_reads(side), side.kernel.integers

    def index(expr: Expr) -> Expr:
        exact = _exact(expr, known, names)
        return visit(expr) if accesses(exact) or exact == expr else simplify(exact)

    def visit(node: Expr) -> Expr:
        if not (contains(node, *_BITWISE) or (known and contains(node, Access))):
            return node
        if is_affine_condition(exact := _exact(node, known, names), names):
            return exact
        if isinstance(node, Access):
            return Access(node.name, tuple(map(index, node.indices)))
        return map_children(node, visit)

    def mapped(statement: Statement) -> Statement:
        target = Access(statement.target.name, tuple(map(index, statement.target.indices)))
        domain = tuple(replace(c, expr=visit(c.expr)) for c in statement.domain)
        return replace(statement, target=target, value=visit(statement.value), domain=domain)

    return _changed(side.scopes, [mapped(scope.statement) for scope in side.scopes])


def with_choices(side: Side) -> dict[str, Statement]:
    """The statements `if t > x: x = t`, as the updates `x = t if t > x else x`."""

    def chosen(statement: Statement) -> Statement:
        # An atomic statement asks its condition apart from its update.
        for number, test in enumerate(() if statement.atomic else statement.domain):
            value = Select(test.expr, statement.value, statement.target)
            later = statement.domain[number + 1 :]
            if as_update(statement.target, value, side.types) and not any(
                accesses(c.expr) for c in later
            ):
                return replace(statement, value=value, domain=statement.domain[:number] + later)
        return statement

    return _changed(side.scopes, [chosen(scope.statement) for scope in side.scopes])


def _changed(scopes: Sequence[Scope], statements: Sequence[Statement]) -> dict[str, Statement]:
    return {
        new.id: new for old, new in zip(scopes, statements, strict=True) if new != old.statement
    }
