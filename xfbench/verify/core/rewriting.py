"""Statements in other words that mean the same, and that the proof can say more about."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from xfbench.analysis.updates import as_update
from xfbench.ir.affine import interval
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Binary, Const, Expr, Select, combine, operands
from xfbench.ir.forwarding import forwarded, grows_slowly, in_loops
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import accesses, free_variables, map_children, reductions, rewrite, walk
from xfbench.ir.types import BOOL, DType
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.relations import differing, variables
from xfbench.verify.core.conditions import plain_test
from xfbench.verify.core.flow import Flows
from xfbench.verify.core.model import Scope, Side, Use

#: A value of more nodes is not forwarded, since each use would copy it.
NODES = 64
_EXTREMA = {"greater": "max", "less": "min"}

Known = dict[Expr, Expr]
#: Where a rewriting notes, by type, a value that it has taken to fit without proof.
Unshown = dict[DType, Expr]


def _stands_for(use: Use, writer: Scope, value: Expr, flows: Flows) -> bool:
    """Whether the read gets what `value`, which `writer` stores, would give in its place."""
    scope, side = use.scope, writer.side
    loops = free_variables(value).intersection(writer.dims)
    if changing := [w for read in accesses(value) for w in side.writers.get(read.name, ())]:
        # Then it must be written just before, in the same iteration.
        start, stop = writer.time.positions, scope.time.positions
        in_between = any(start <= other.time.positions < stop for other in changing)
        if in_between or start >= stop or start[:-1] != stop[:-1]:
            return False
        loops |= {*filter(None, writer.time.loops)}
    if not (loops <= scope.names and scope.is_direct(use.access)):
        return False
    flow = flows.of(scope, use.access)
    ours, theirs = (each.function(variables(sorted(loops))) for each in (scope, writer))
    return (flow.unwritten & use.points).empty and not any(
        differing(ours, source.pairs.then(theirs), use.points) for source in flow.sources
    )


def _known_reads(side: Side, value_of: Callable[[Scope, Known], Expr | None]) -> Known:
    """The reads of temporaries that always give what `value_of` makes of their one writer."""
    known: Known = {}
    flows = Flows()
    for name, (writer, *others) in side.writers.items():
        array, uses = side.arrays[name], side.uses[name]
        # Such a read is then no longer seen, so there must be no race on it to be found.
        is_own = array.space == Space.PRIVATE or not any(use.scope.place.ids for use in uses)
        if others or writer.guards or not (is_own and array.temporary):
            continue
        if value := value_of(writer, known):
            reads = [use for use in uses if not use.writes]
            unlike = {use.access for use in reads if not _stands_for(use, writer, value, flows)}
            known |= {use.access: value for use in reads if use.access not in unlike}
    return known


def _overflows(scope: Scope, value: Expr, dtype: DType) -> bool:
    """Whether loops of fixed length may take `value` out of its type, however small the sizes."""
    ranges = dict.fromkeys(scope.names, (1, 1))
    ranges |= {n: r for d, n in enumerate(scope.dims) if (r := constant_bounds(scope.points, d))}
    low, high = dtype.range
    return any(not low <= end <= high for end in interval(value, ranges) if math.isfinite(end))


def _with_plain_indices(side: Side, unshown: Unshown) -> dict[str, Assignment]:
    """The statements in which an index or a condition can be written without data."""

    def fits(scope: Scope, value: Expr, dtype: DType) -> bool:
        if isinstance(value, Binary) and value.op == "%" and scope.fits(value.right, dtype):
            return True
        if scope.is_affine(value):
            return scope.fits(value, dtype)
        if is_likely := grows_slowly(value, dtype) and not _overflows(scope, value, dtype):
            unshown[dtype] = value
        return is_likely

    def in_its_loops(writer: Scope, known: Known) -> Expr | None:
        value = in_loops(
            writer.value, known, writer.names, writer.conditions, partial(fits, writer)
        )
        return value if value and free_variables(value) <= writer.names else None

    known, names = _known_reads(side, in_its_loops), side.kernel.integers
    texts = [forwarded(s.statement, known, names, partial(fits, s)) for s in side.scopes]
    return _changed(side.scopes, texts)


def _with_values(side: Side, _: Unshown) -> dict[str, Assignment]:
    """The statements with values for temporaries, so that `t = s + a; s = t` is an update."""

    def substituted(expr: Expr, known: Known) -> Expr:
        return rewrite(expr, lambda node: known.get(node, node))

    def value_of(writer: Scope, known: Known) -> Expr | None:
        value = substituted(writer.value, known)
        is_large = any(True for _ in islice(walk(value), NODES, None))
        return None if is_large or reductions(value) else value

    def changed(statement: Assignment) -> Assignment:
        target = map_children(statement.target, partial(substituted, known=known))
        assert isinstance(target, Access)
        return replace(statement, target=target, value=substituted(statement.value, known))

    known = _known_reads(side, value_of)
    # In an atomic statement, a read of the cell would become part of the atomic step.
    plain = [scope for scope in side.scopes if not scope.statement.atomic]
    return _changed(plain, [changed(scope.statement) for scope in plain])


def _chosen(statement: Assignment) -> Assignment:
    # An atomic statement asks its condition apart from its update.
    tests = [c for c in statement.domain if accesses(c.expr) and not statement.atomic]
    if not tests:
        return statement
    value = Select(tests[-1].expr, statement.value, statement.target)
    domain = tuple(c for c in statement.domain if c is not tests[-1])
    is_update = as_update(statement.target, value)
    return replace(statement, value=value, domain=domain) if is_update else statement


def _with_choices(side: Side, _: Unshown) -> dict[str, Assignment]:
    """The statements `if t > x: x = t`, as the updates `x = t if t > x else x`."""
    return _changed(side.scopes, [_chosen(scope.statement) for scope in side.scopes])


def _with_extrema(side: Side, _: Unshown) -> dict[str, Assignment]:
    """Those updates as `x = max(x, t)` or `min`, which they are if `x` is never NaN."""

    def keeps_numbers(statement: Assignment) -> bool:
        if isinstance(value := statement.value, Const):
            return value.value == value.value
        return (update := as_update(statement.target, value)) is not None and update.op in _EXTREMA

    def test_of(writer: Scope, _: Known) -> Expr | None:
        is_test = writer.dtype is writer.value.dtype is BOOL and not reductions(writer.value)
        return writer.value if is_test else None

    known = _known_reads(side, test_of)

    def unstaged(statement: Assignment) -> Assignment:
        """An `if` that writes the array that it tests has its test in a temporary."""
        tests = ((c, known.get(plain_test(c.expr), c.expr)) for c in statement.domain)
        domain = (replace(c, expr=part) for c, test in tests for part in operands(test, "and"))
        return _chosen(replace(statement, domain=tuple(domain)))

    def changed(statement: Assignment) -> Assignment:
        chosen, cell = unstaged(statement), statement.target
        update = as_update(cell, chosen.value)
        if update is None or update.op not in _EXTREMA:
            return statement
        writers = (unstaged(writer.statement) for writer in side.writers[cell.name])
        is_number = side.arrays[cell.name].temporary and all(map(keeps_numbers, writers))
        extremum = replace(chosen, value=combine(_EXTREMA[update.op], cell, update.term))
        return extremum if is_number or cell.dtype.is_integer else statement

    return _changed(side.scopes, [changed(scope.statement) for scope in side.scopes])


def _changed(scopes: Sequence[Scope], statements: Sequence[Assignment]) -> dict[str, Assignment]:
    return {
        new.id: new for old, new in zip(scopes, statements, strict=True) if new != old.statement
    }


REWRITINGS: dict[str, Callable[[Side, Unshown], dict[str, Assignment]]] = {
    "indices": _with_plain_indices,
    "choices": _with_choices,
    "values": _with_values,
    "extrema": _with_extrema,
}
