"""Races between work items, work-groups and vector lanes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice, product, starmap

from xfbench.ir.arrays import Space
from xfbench.ir.expr import Var, all_of, compare
from xfbench.ir.tags import GROUP_AXES, Mode
from xfbench.ir.traverse import accesses
from xfbench.poly import relations
from xfbench.poly.relations import Points, Relation, unequal, variables
from xfbench.verify.core.emitted.barriers import Gate, Gates
from xfbench.verify.core.lattices import meeting_pairs
from xfbench.verify.core.model import Scope, Use
from xfbench.verify.core.sides import Fence, Lowered
from xfbench.verify.core.timestamps import Level, earlier_at, levels
from xfbench.verify.counterexamples.witness import Instance, Witness, element_text, finding, named
from xfbench.verify.fixes import remedies
from xfbench.verify.verdict import Blame, Finding, values_text


def _atomic_step(use: Use) -> str | None:
    """The reduction, if `use` is an atomic step of one that looks at its cell for nothing else."""
    scope = use.scope
    if not (scope.statement.atomic and use.access == scope.target and scope.update):
        return None
    looks = scope.target in accesses(all_of([*scope.guards, scope.update.term]))
    return None if looks else scope.update.op


def _commute(first: Use, second: Use) -> bool:
    return _atomic_step(first) is not None and _atomic_step(first) == _atomic_step(second)


@dataclass(frozen=True)
class Conflict:
    """Two uses of one cell, one of them a write: `pairs` lead from `later` to `earlier`."""

    later: Use
    earlier: Use
    pairs: Relation
    lanes: str | None = None

    @property
    def is_atomic(self) -> bool:
        """Whether both are the cell of an atomic statement."""
        uses = self.later, self.earlier
        return all(use.scope.statement.atomic and use.access == use.scope.target for use in uses)

    @property
    def commutes(self) -> bool:
        """Whether both are atomic steps of one reduction."""
        return _commute(self.later, self.earlier)

    def instances(self) -> tuple[Instance, Instance]:
        """The first pair, at the smallest sizes."""
        witness = Witness.of(self.pairs.flat, self.later.scope.params)
        return witness.pair(self.later.scope, self.earlier.scope)

    def finding(self, pair: tuple[Instance, Instance], blame: Blame = "script") -> Finding:
        """The race between these two instances."""
        uses, array = (self.later, self.earlier), self.later.access.name
        first, second = (
            instance.iteration("writes" if use.writes else "reads")
            for instance, use in zip(pair, uses, strict=True)
        )
        element = pair[0].element(self.later.access) or pair[1].element(self.earlier.access)
        loop = self.lanes or remedies.parallel_loop(*pair)
        apart = [axis for axis in first.hardware if first.hardware[axis] != second.hardware[axis]]
        ids = [
            values_text({axis: each.hardware[axis] for axis in apart}) for each in (first, second)
        ]
        if self.lanes:
            how = f"in another lane of the vector loop `{loop}`"
        elif apart[0] in GROUP_AXES:
            how = f"in another work-group of the same launch: {ids[0]} and {ids[1]}"
        else:
            how = f"in another work item, with no barrier in between: {ids[0]} and {ids[1]}"
        what = (
            f"{named(first)} {first.role} {element_text(array, element)}, "
            f"which {named(second, '')} {second.role} {how}"
        )
        both_write = all(use.access == use.scope.target for use in uses)
        remedy = remedies.for_race(*pair, array, both_write, loop)
        kind = "race" if blame == "script" else "missing barrier"
        found = finding(kind, pair[0].sizes, what, [first, second], blame=blame, remedy=remedy)
        return replace(found, array=array, element=element, loop=loop)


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

    def _meeting(self) -> Relation:
        first, second = self.later.scope, self.earlier.scope
        host = variables(first.place.host_loops)
        pairs = self.later.cells.then(self.earlier.cells.reverse)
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

    def levels(self) -> list[Level]:
        """The levels within the launch at which `earlier` can be earlier."""
        inside = len(self.later.scope.place.host_loops)
        return [
            level
            for level in levels(self.earlier.scope.time, self.later.scope.time)
            if level.depth > inside
        ]


def _shared_uses(side: Lowered) -> Iterator[list[Use]]:
    """For each launch with several work items, and each array that it writes and they share."""
    found: dict[tuple[int, str], list[Use]] = {}
    for scope in side.scopes:
        *reads, write = scope.uses
        # An update's own read can meet nothing that its write does not meet.
        for use in [*(r for r in reads if r.access != write.access or scope.guards), write]:
            if scope.place.ids and side.arrays[use.access.name].space != Space.PRIVATE:
                found.setdefault((scope.place.launch, use.access.name), []).append(use)
    return (uses for uses in found.values() if any(use.writes for use in uses))


def sharings(side: Lowered) -> Iterator[tuple[Sharing, list[Use], list[Use]]]:
    """For each two kinds of use, both ways round: one pair, and the later and earlier uses.

    Uses are of a kind if they touch the same cells from the same work items, in the same way.
    """
    for uses in _shared_uses(side):
        kinds: dict[object, list[Use]] = {}
        for use in uses:
            key = use.cells, use.scope.owner(Space.PRIVATE), use.writes, _atomic_step(use)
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
            yield sample, theirs, ours
            if one != other:
                yield sample, ours, theirs


def program_gates(side: Lowered) -> list[Gate]:
    """The barriers of the program."""
    gates = []
    for fence in side.fences:
        scopes = [side.plain[name] for name in fence.neighbours if name in side.plain]
        if scopes:
            place = scopes[0].place
            groups = [axis for axis, _ in place.ids if axis.is_group]
            dims = (*filter(None, fence.time.loops), *groups)
            group = relations.function(dims, variables((*place.host_loops, *groups)), side.params)
            passed = partial(_iterations, fence, scopes)
            gates.append(Gate(fence.barrier.fences, fence.time, dims, side.params, group, passed))
    return gates


def _iterations(fence: Fence, scopes: list[Scope]) -> Points:
    """Where a barrier is passed: from the first iteration with any of `scopes` to the last."""
    loops = variables(filter(None, fence.time.loops))
    found = (
        scope.function([*loops, *(value for axis, value in scope.place.ids if axis.is_group)])
        .on(scope.points)
        .range
        for scope in scopes
    )
    busy = reduce(Points.__or__, found)
    if fence.time.loops[-1] is None:
        return busy
    left, right = (tuple(f"#{side}{n}" for n in range(busy.dims)) for side in "ab")
    ops = ("<=" if number == len(loops) - 1 else "==" for number in range(busy.dims))
    steps = (compare(Var(a), op, Var(b)) for a, op, b in zip(left, ops, right, strict=True))
    onwards = relations.relation(left, right, tuple(steps), scopes[0].params)
    return onwards.on(busy).range & onwards.into(busy).domain


def conflicts(side: Lowered) -> Iterator[Conflict]:
    """The conflicts that no barrier or launch of the program orders."""
    everywhere = program_gates(side)
    gates = {space: Gates(everywhere, space) for space in (Space.LOCAL, Space.GLOBAL)}
    for sample, laters, earliers in sharings(side):
        across = sample.space == Space.GLOBAL and not sample.across_groups().empty
        ours, theirs = ([(use, use.scope.time) for use in uses] for uses in (laters, earliers))
        pairs = (
            product(laters, earliers) if across else gates[sample.space].open_pairs(ours, theirs)
        )
        found = (
            Conflict(pair.later, pair.earlier, meeting)
            for pair in starmap(Sharing, pairs)
            for meeting in _unordered(pair, gates[sample.space], across)
            if not meeting.empty
        )
        # Of steps that may come in any order, one pair says all that there is to say.
        yield from islice(found, 1 if sample.commutes else None)
    yield from _across_lanes(side)


def _unordered(pair: Sharing, gates: Gates, across: bool) -> Iterator[Relation]:
    later, earlier = pair.later.scope, pair.earlier.scope
    if across:
        yield pair.across_groups()
    if not any(not axis.is_group for axis, _ in later.place.ids):
        return
    if later is earlier:
        yield pair.within_groups(Level(len(later.time.loops), False))
    for level in pair.levels():
        if not gates.always_between(earlier.time, later.time, level):
            yield gates.unordered(pair.within_groups(level), later, earlier, level)


def _across_lanes(side: Lowered) -> Iterator[Conflict]:
    """A vector operation reads for all lanes before it writes, and writes in no order."""
    for scope in side.scopes:
        write = scope.uses[-1]
        for depth, loop in enumerate(scope.time.loops):
            if loop is None or side.kernel.tags.get(loop) != Mode.VECTOR or scope.statement.atomic:
                continue
            one_item = scope.owner(Space.PRIVATE).then(scope.owner(Space.PRIVATE).reverse)
            lanes = earlier_at(scope, scope, Level(depth, True)) & one_item
            for use in (use for use in scope.uses if use.access.name == write.access.name):
                if not (pairs := use.cells.then(write.cells.reverse) & lanes).empty:
                    yield Conflict(use, write, pairs, loop)
