"""Races between work items, work-groups and vector lanes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, product

from xfbench.ir.arrays import Space
from xfbench.ir.expr import Expr, all_of
from xfbench.ir.tags import Mode
from xfbench.ir.traverse import accesses, free_variables
from xfbench.poly.relations import Relation, unequal, variables
from xfbench.verify.core.conditions import with_data
from xfbench.verify.core.lattices import meeting_pairs
from xfbench.verify.core.model import Scope, Use
from xfbench.verify.core.notes import REASSOCIATED, Gap, Note
from xfbench.verify.core.sides import Lowered
from xfbench.verify.core.timestamps import Level, earlier_at


def _atomic_step(use: Use) -> str | None:
    """The reduction, if `use` is an atomic step of one that looks at its cell for nothing else."""
    scope = use.scope
    if not (scope.statement.atomic and use.access == scope.target and scope.update):
        return None
    looks = scope.target in accesses(all_of([*scope.guards, scope.update.term]))
    return None if looks else scope.update.op


def _commute(first: Use, second: Use) -> bool:
    return _atomic_step(first) is not None and _atomic_step(first) == _atomic_step(second)


def _unlike(first: Scope, second: Scope, ours: Expr, theirs: Expr) -> Relation | None:
    """The pairs at which two indices add the same data to different affine values."""
    (one, data), (other, twin) = with_data(ours, first.names), with_data(theirs, second.names)
    if not data or data != twin or any(a.name in first.side.writers for a in accesses(ours)):
        return None
    loops = variables(n for n in first.dims if any(n in free_variables(atom) for atom in data))
    alike = first.function(loops).then(second.function(loops).reverse)
    apart = first.function([one.expr()]).then(unequal(1))
    return alike & apart.then(second.function([other.expr()]).reverse)


@dataclass(frozen=True)
class Conflict(Gap):
    """Two uses of one cell, one of them a write: `pairs` lead from `later` to `earlier`.

    `lanes` is the vector loop in which they meet, and `line` is where the code lacks a barrier.
    """

    later: Use
    earlier: Use
    pairs: Relation
    lanes: str | None = None
    line: int | None = None

    @property
    def commutes(self) -> bool:
        """Whether both are atomic steps of one reduction."""
        return _commute(self.later, self.earlier)


@dataclass(frozen=True)
class Sharing:
    """Two uses that may meet in one cell from different work items of a launch."""

    later: Use
    earlier: Use

    @property
    def space(self) -> Space:
        """The address space of the cell."""
        return self.later.scope.side.arrays[self.later.access.name].space

    @property
    def commutes(self) -> bool:
        """Whether both are atomic steps of one reduction."""
        return _commute(self.later, self.earlier)

    @property
    def in_groups(self) -> bool:
        """Whether a group has several work items."""
        return not all(axis.is_group for axis, _ in self.later.scope.place.ids)

    def _meeting(self) -> Relation:
        first, second = self.later.scope, self.earlier.scope
        host = variables(first.place.host_loops)
        pairs = self.later.cells.then(self.earlier.cells.reverse)
        for indices in zip(self.later.written.indices, self.earlier.written.indices, strict=False):
            if unlike := _unlike(first, second, *indices):
                pairs -= unlike
        return pairs & first.function(host).then(second.function(host).reverse) if host else pairs

    def _apart(self, space: Space) -> Relation:
        ours, theirs = self.later.scope.owner(space), self.earlier.scope.owner(space)
        return ours.then(unequal(ours.outputs)).then(theirs.reverse)

    def across_groups(self) -> Relation:
        """The pairs that meet from different groups."""
        return self._meeting() & self._apart(Space.LOCAL)

    def within_groups(self, level: Level | None = None) -> Relation:
        """The pairs that meet from different work items of one group, at one level or at any."""
        first, second = self.later.scope, self.earlier.scope
        pairs = self._meeting() & first.owner(Space.LOCAL).then(second.owner(Space.LOCAL).reverse)
        pairs = pairs & earlier_at(first, second, level) if level else pairs
        return pairs & self._apart(Space.PRIVATE)


#: For two kinds of use: one pair of them, the later uses and the earlier ones.
Sharings = list[tuple[Sharing, list[Use], list[Use]]]


def _shared_uses(side: Lowered, array: str) -> Iterator[list[Use]]:
    """The uses in each launch with several work items that share the array and write it."""
    found: dict[int, list[Use]] = {}
    for use in side.uses[array] if side.arrays[array].space != Space.PRIVATE else ():
        scope = use.scope
        # An update's own read can meet nothing that its write does not meet.
        if scope.place.ids and (use.writes or use.access != scope.target or scope.guards):
            found.setdefault(scope.place.launch, []).append(use)
    return (uses for uses in found.values() if any(use.writes for use in uses))


def sharings(side: Lowered, array: str) -> Sharings:
    """Each two kinds of use of `array` that may meet, both ways round.

    Uses are of a kind if they touch the same cells from the same work items, in the same way.
    """
    found: Sharings = []
    for uses in _shared_uses(side, array):
        kinds: dict[object, list[Use]] = {}
        for use in uses:
            indirect = not use.scope.is_direct(use.written) and (use.scope.dims, use.written)
            key = use.cells, use.scope.owner(Space.PRIVATE), use.writes, _atomic_step(use), indirect
            kinds.setdefault(key, []).append(use)
        groups = list(kinds.values())
        for one, other in meeting_pairs([group[0].access for group in groups]):
            ours, theirs = groups[one], groups[other]
            sample = Sharing(theirs[0], ours[0])
            if not (ours[0].writes or theirs[0].writes):
                continue
            is_common = len(ours) * len(theirs) > 1 or sample.space == Space.GLOBAL
            if is_common and sample.within_groups().empty and sample.across_groups().empty:
                continue
            found.append((sample, theirs, ours))
            if one != other:
                found.append((sample, ours, theirs))
    return found


def noted(conflicts: Iterable[Conflict]) -> Iterator[Note]:
    """A conflict is a gap, unless its two sides may come in any order."""
    return (REASSOCIATED if conflict.commutes else conflict for conflict in conflicts)


def beyond_barriers(side: Lowered, array: str, shared: Sharings) -> Iterator[Conflict]:
    """The conflicts that no barrier could order. The audit of the code finds the others."""
    for sample, laters, earliers in shared:
        found = (each for each in _at_once(sample, laters, earliers) if not each.pairs.empty)
        # Of steps that may come in any order, one pair says all that there is to say.
        yield from islice(found, 1 if sample.commutes else None)
    yield from _across_lanes(side, array)


def _at_once(sample: Sharing, laters: list[Use], earliers: list[Use]) -> Iterator[Conflict]:
    """From different groups, and from one statement in different work items."""
    if sample.space == Space.GLOBAL and not sample.across_groups().empty:
        for pair in product(laters, earliers):
            yield Conflict(*pair, Sharing(*pair).across_groups())
    among = set(map(id, earliers))
    for later in laters if sample.in_groups else ():
        level = Level(len(later.scope.time.loops), False)
        for earlier in (use for use in later.scope.uses if id(use) in among):
            yield Conflict(later, earlier, Sharing(later, earlier).within_groups(level))


def _across_lanes(side: Lowered, array: str) -> Iterator[Conflict]:
    """A vector operation reads for all lanes before it writes, and writes in no order."""
    for scope in side.writers[array]:
        write = scope.uses[-1]
        for depth, loop in enumerate(scope.time.loops):
            if loop is None or side.kernel.tags.get(loop) != Mode.VECTOR or scope.statement.atomic:
                continue
            one_item = scope.owner(Space.PRIVATE).then(scope.owner(Space.PRIVATE).reverse)
            lanes = earlier_at(scope, scope, Level(depth, True)) & one_item
            for use in (use for use in scope.uses if use.access.name == write.access.name):
                if not (pairs := use.cells.then(write.cells.reverse) & lanes).empty:
                    yield Conflict(use, write, pairs, loop)
