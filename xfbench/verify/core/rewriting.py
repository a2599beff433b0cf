"""Statements in other words that mean the same, and that the proof can say more about."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from xfbench.analysis.updates import as_update
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Expr, Select
from xfbench.ir.forwarding import forwarded, in_loops
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import accesses, free_variables
from xfbench.poly.relations import differing, variables
from xfbench.verify.core.flow import Flows
from xfbench.verify.core.model import Scope, Side, Use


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
        is_own = array.space == Space.PRIVATE or not any(scope.place.ids for scope in scopes)
        if others or writer.guards or not (is_own and array.temporary):
            continue
        value = in_loops(writer.value, known, writer.names, writer.conditions)
        if value and free_variables(value) <= writer.names:
            for access, uses in reads.get(name, {}).items():
                if all(_always_sees(use, writer, value, flows) for use in uses):
                    known[access] = value
    return known


def with_plain_indices(side: Side) -> dict[str, Statement]:
    """The statements in which an index or a condition can be written without data."""
    known, names = _known_reads(side), side.kernel.integers
    return _changed(side.scopes, [forwarded(s.statement, known, names) for s in side.scopes])


def with_choices(side: Side) -> dict[str, Statement]:
    """The statements `if t > x: x = t`, as the updates `x = t if t > x else x`."""

    def chosen(statement: Statement) -> Statement:
        # An atomic statement asks its condition apart from its update.
        for number, test in enumerate(() if statement.atomic else statement.domain):
            value = Select(test.expr, statement.value, statement.target)
            later = statement.domain[number + 1 :]
            if as_update(statement.target, value) and not any(accesses(c.expr) for c in later):
                return replace(statement, value=value, domain=statement.domain[:number] + later)
        return statement

    return _changed(side.scopes, [chosen(scope.statement) for scope in side.scopes])


def _changed(scopes: Sequence[Scope], statements: Sequence[Statement]) -> dict[str, Statement]:
    return {
        new.id: new for old, new in zip(scopes, statements, strict=True) if new != old.statement
    }
