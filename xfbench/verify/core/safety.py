"""Accesses outside arrays, and reads of memory that nothing has written."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from xfbench.ir.expr import Expr, Unary
from xfbench.poly.relations import Points
from xfbench.verify.core.flow import Flows
from xfbench.verify.core.model import Scope, Side, Use
from xfbench.verify.core.notes import Gap


@dataclass(frozen=True)
class OutOfBounds(Gap):
    """At `points` an affine index is out of bounds. If there are none, another index may be."""

    use: Use
    points: Points

    @property
    def is_sure(self) -> bool:
        """Whether no data can keep the access in bounds."""
        return not (self.points.empty or self.use.tests)


@dataclass(frozen=True)
class Unwritten(Gap):
    """At `points` a temporary is read, unless data prevents it, and may not have been written."""

    use: Use
    points: Points


def out_of_bounds(side: Side, array: str) -> Iterator[OutOfBounds]:
    """The accesses to `array` that are not shown to lie inside it."""
    for use in side.uses.get(array, ()):
        scope, access = use.scope, use.access
        inside = scope.in_bounds(access)
        beyond = use.points - scope.where(*inside)
        picked = scope.scatters and access == scope.target
        if picked or len(inside) < 2 * len(access.indices) or not beyond.empty:
            yield OutOfBounds(use, beyond)


def unwritten_reads(side: Side, flows: Flows, array: str, certain: bool) -> Iterator[Unwritten]:
    """The reads that no write comes before: those that are `certain`, or else the others."""

    @cache
    def helpers(launch: int) -> tuple[Scope, ...]:
        return tuple(filter(_is_helper_update, side.writers_for(readers[launch], array)))

    reads = [use for use in side.uses.get(array, ()) if not use.writes and use.certain == certain]
    readers = {use.scope.place.launch: use.scope for use in reads}
    for use in reads:
        # The first access to a cell is no update, or else that update is at fault itself.
        skipping = helpers(use.scope.place.launch)
        if (flows.of(use.scope, use.access, skipping).unwritten & use.points).empty:
            continue
        if not (unwritten := flows.of(use.scope, use.access).unwritten & use.points).empty:
            yield Unwritten(use, unwritten)


def unguarded_reads(side: Side, flows: Flows, array: str) -> Iterator[Unwritten]:
    """The reads under no condition of what is written only under one.

    An update is no first write, and its test of its own target, as in `s = s or t[i]`, says
    nothing about those that are.
    """
    writers = side.writers.get(array, ())
    guards = [{*writer.guards} for writer in writers if writer.guards]
    common = guards and set.intersection(*guards)
    skipped = tuple(writer for writer in writers if writer.guards or writer.update)
    for use in side.uses.get(array, ()) if common else ():
        scope = use.scope
        if use.writes or scope.guards or any(guard != scope.target for guard in _tested(use)):
            continue
        if not scope.is_direct(use.access):
            continue
        if not (unwritten := flows.of(scope, use.access, skipped).unwritten & use.points).empty:
            yield Unwritten(use, unwritten)


def _tested(use: Use) -> Iterator[Expr]:
    return (guard.operand if isinstance(guard, Unary) else guard for guard in use.guards)


def _is_helper_update(scope: Scope) -> bool:
    return scope.statement.origin is None and scope.update is not None and not scope.guards
