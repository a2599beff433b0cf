"""Whether the emitted code keeps the program's order, and its barriers do their work."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, islice, pairwise

from xfbench.ir.arrays import Space
from xfbench.ir.expr import FALSE, Expr, compare
from xfbench.ir.tags import LOCAL_AXES
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import Assign, Code
from xfbench.lowering.program import Barrier
from xfbench.poly.relations import Relation
from xfbench.verify.core.emitted.audit import Astray, Copy, Misrun, Unaudited, audit_statement
from xfbench.verify.core.emitted.barriers import Gate, Gates
from xfbench.verify.core.emitted.instructions import check_instructions
from xfbench.verify.core.emitted.items import check_items
from xfbench.verify.core.emitted.shuffles import check_shuffles
from xfbench.verify.core.emitted.sites import ProgramPoint, sites
from xfbench.verify.core.emitted.unrolled import check_unrolled
from xfbench.verify.core.emitted.waits import check_waits
from xfbench.verify.core.model import Scope
from xfbench.verify.core.notes import Gap, Note
from xfbench.verify.core.races import Conflict, Sharing, Sharings
from xfbench.verify.core.sides import Lowered
from xfbench.verify.core.timestamps import Level, Time, earlier_at, keep_earlier, levels


class Audit:
    """Compares `code` with its program. Each check takes those before it for granted."""

    def __init__(self, code: Code, side: Lowered) -> None:
        self._cut, self._code, self._side = code, code.uncut(), side
        leaves = sites(self._code.rolled(), side)
        self._barriers = [site for site in leaves if isinstance(site.node, Barrier)]
        self._copies = [
            Copy(site, site.node, side.plain[site.node.statement])
            for site in leaves
            if isinstance(site.node, Assign)
        ]
        self._copies_of: dict[str, list[Copy]] = {name: [] for name in side.plain}
        for copy in self._copies:
            self._copies_of[copy.node.statement].append(copy)
        #: The barriers that devices with sub-groups pass too.
        self._kept = [site for site in self._barriers if not _is_spared(site)]
        gates = list(map(_gate, self._kept))
        self._gates = {space: Gates(gates, space) for space in (Space.LOCAL, Space.GLOBAL)}
        self._all_gates = Gates(map(_gate, self._barriers), Space.LOCAL)

    def statements(self, array: str) -> Iterator[Gap]:
        """Whether each instance that writes `array` runs once, and as it is written."""
        side = self._side
        for name in (writer.statement.id for writer in side.writers[array]):
            grid = side.launches[side.plain[name].place.launch].grid
            # What stays in a launch's own memory is not missed when nothing is launched.
            counts = grid.values() if side.arrays[array].space.on_chip else ()
            launched = [
                compare(count, ">", 0) for count in counts if side.plain[name].is_affine(count)
            ]
            yield from audit_statement(side.plain[name], self._copies_of[name], launched)

    def schedule(self) -> Iterator[Note]:
        """Whether the instances run in the program's order, and whole groups reach each barrier."""
        yield from check_items(self._cut)
        yield from check_instructions(self._cut)
        yield from check_shuffles(self._cut, self._side)
        yield from check_unrolled(self._code, self._side)
        pairs = {(copy.scope.place.launch, id(copy.site.function)) for copy in self._copies}
        if not len(pairs) == len(dict(pairs)) == len({function for _, function in pairs}):
            yield Unaudited("launches")
            return
        yield from (gap for site in self._barriers for gap in _divergence(site, self._copies))
        yield from _stale_conditions(self._copies)
        yield from _order(self._copies, self._barriers)

    def unwaited(self, array: str) -> Iterator[Gap]:
        """Whether the asynchronous copies to `array` are as good as ordinary ones."""
        return check_waits(array, self._copies, self._kept)

    def unfenced(self, shared: Sharings) -> Iterator[Conflict]:
        """The conflicts within a group that no barrier separates."""
        for sample, *kinds in (each for each in shared if each[0].in_groups):
            users = (
                c for uses in kinds for u in uses for c in self._copies_of[u.scope.statement.id]
            )
            is_held = all(_is_held(sample.later.access.name, copy.site) for copy in users)
            gates = self._all_gates if is_held else self._gates[sample.space]
            placed = (
                [((u, c), c.site.time) for u in uses for c in self._copies_of[u.scope.statement.id]]
                for uses in kinds
            )
            found = (
                conflict
                for (ours, later), (theirs, earlier) in gates.open_pairs(*placed)
                for conflict in _conflicts(Sharing(ours, theirs), later, earlier, gates)
            )
            yield from islice(found, 1 if sample.commutes else None)


def _is_spared(site: ProgramPoint) -> bool:
    held = site.function and site.function.sub_groups
    return bool(held and isinstance(site.node, Barrier) and held.spares(site.node))


def _is_held(array: str, site: ProgramPoint) -> bool:
    held = site.function and site.function.sub_groups
    return bool(held and array in held.owners)


def _is_uniform(
    expr: Expr, site: ProgramPoint, depth: int, copies: Sequence[Copy], given: frozenset[str]
) -> bool:
    """Whether all work items of a group get one value for `expr`, at `depth` around `site`.

    A private scalar has one value if all of them write it alike, and surely have done so before.
    That is `given` for some, by induction over the order of execution.
    """
    if not free_variables(expr).isdisjoint(LOCAL_AXES):
        return False
    place = site.time.positions[: depth + 1]
    for access in accesses(expr):
        name, space = access.name, site.side.arrays[access.name].space
        writers = [c for c in copies if c.node.target.name == name]
        if not writers and not space.on_chip:
            continue
        places = (writer.site.time.positions for writer in writers)
        is_set = any(at < place and at[:-1] == place[: len(at) - 1] for at in places)
        if space != Space.PRIVATE or access.indices or not is_set:
            return False
        for writer in () if name in given else writers:
            at = writer.site
            parts = [(x.condition, x.depth) for x in at.limits if x.owner not in at.axes]
            parts.append((at.in_ids(writer.node.value), len(at.time.loops)))
            if not all(_is_uniform(e, at, d, copies, given | {name}) for e, d in parts):
                return False
    return True


def _divergence(site: ProgramPoint, copies: Sequence[Copy]) -> Iterator[Gap]:
    """All work items of a group must come to a barrier in the same iterations."""
    for limit in site.on_data:
        own = [copy for copy in copies if copy.site.function is site.function]
        if not _is_uniform(limit.condition, site, limit.depth, own, frozenset()):
            yield Unaudited("barrier", (site.line,))
    if not site.absent.empty:
        yield Astray(site, site.absent)


def _stale_conditions(copies: Sequence[Copy]) -> Iterator[Gap]:
    """A condition that is asked once for several instances must not change between them."""
    writers: dict[str, list[Copy]] = {}
    for copy in copies:
        writers.setdefault(copy.node.target.name, []).append(copy)
    for copy in copies:
        for limit in copy.site.on_data:
            read = dict.fromkeys(access.name for access in accesses(limit.condition))
            for writer in (other for name in read for other in writers.get(name, ())):
                ways = levels(writer.site.time, copy.site.time)
                # The two branches of an `if` have neighbouring positions, the first one even.
                branch = Level(limit.depth, False, copy.site.time.positions[limit.depth] // 2 * 2)
                if any(way.depth + way.carried > limit.depth or way == branch for way in ways):
                    yield Unaudited("condition", (writer.site.line, limit.line))


def _shared_loops(first: Time, second: Time) -> int:
    return sum(loop is not None for loop in first.loops[: first.shared(second)])


def _keeps_order(first: Copy, second: Copy) -> bool:
    """Whether two copies, in the order written, stand as their statements do in the program."""
    ours, theirs = (first.site.time, second.site.time), (first.scope.time, second.scope.time)
    in_order = first is second or theirs[0].positions < theirs[1].positions
    one_launch = first.scope.place.launch == second.scope.place.launch
    return (
        in_order
        and first.is_regular
        and second.is_regular
        and _shared_loops(*ours) == _shared_loops(*theirs)
        and one_launch == (first.site.function is second.site.function)
    )


def _ends_of_runs(copies: Sequence[Copy], stops: Sequence[tuple[int, ...]]) -> list[Copy]:
    """The copies without those that stand between two like ones, here as in the program.

    Whatever changes places with such a copy does so with the one before it or the one after it.
    """

    def kind(copy: Copy) -> object:
        bodies = [(time.positions[:-1], time.loops) for time in (copy.site.time, copy.scope.time)]
        return bodies, copy.scope.dims, copy.instances, bisect(stops, copy.site.time.positions)

    def is_inner(*three: Copy) -> bool:
        before, own, after = (copy.scope.time.positions for copy in three)
        return before < own < after and kind(three[0]) == kind(three[1]) == kind(three[2])

    inner = {
        c for b, c, a in zip(copies, copies[1:], copies[2:], strict=False) if is_inner(b, c, a)
    }
    return [copy for copy in copies if copy not in inner]


def _order(copies: Sequence[Copy], barriers: Sequence[ProgramPoint]) -> Iterator[Gap]:
    """No two instances may change places if one work item runs both, or something orders them."""
    if all(c.is_regular for c in copies) and all(_keeps_order(*two) for two in pairwise(copies)):
        return
    stops = [barrier.time.positions for barrier in barriers]
    for first, second in combinations_with_replacement(_ends_of_runs(copies, stops), 2):
        if _keeps_order(first, second):
            continue
        early, late = first.site, second.site
        fenced = bisect(stops, early.time.positions) < bisect(stops, late.time.positions)
        regular = first.is_regular and second.is_regular
        for (a, b), way in _ways(first, second, regular):
            pairs = way
            if early.function is late.function:
                space = Space.LOCAL if fenced else Space.PRIVATE
                pairs &= b.site.owner(space).then(a.site.owner(space).reverse)
            if not (pairs := pairs.on(b.site.points).into(a.site.points)).empty:
                pairs = b.instances.reverse.then(pairs).then(a.instances)
                if swapped := keep_earlier(pairs.reverse, a.scope, b.scope):
                    yield Misrun("order", a.scope, (a, b), swapped.flat, a.scope.params)


def _ways(first: Copy, second: Copy, regular: bool) -> Iterator[tuple[tuple[Copy, Copy], Relation]]:
    """For each way in which one can run before the other: the two, and from later to earlier."""
    for a, b in dict.fromkeys([(first, second), (second, first)]):
        for level in levels(a.site.time, b.site.time):
            # A loop that both have in the program too orders them just as it does there.
            depth = sum(loop is not None for loop in a.site.time.loops[: level.depth + 1])
            if not (
                level.carried and regular and depth <= _shared_loops(a.scope.time, b.scope.time)
            ):
                yield (a, b), earlier_at(b.site, a.site, level)


def _gate(site: ProgramPoint) -> Gate:
    assert isinstance(site.node, Barrier)
    # Under a condition on data, it only counts for the neighbours under the same condition.
    passed = site.where([FALSE]) if site.on_data else site.points
    return Gate(
        site.node.fences, site.time, site.dims, site.params, site.owner(Space.LOCAL), lambda: passed
    )


def _conflicts(pair: Sharing, later: Copy, earlier: Copy, gates: Gates) -> Iterator[Conflict]:
    inside = len(later.site.host_loops)
    for level in levels(earlier.site.time, later.site.time):
        if level.depth <= inside or gates.always_between(earlier.site.time, later.site.time, level):
            continue
        ours, theirs = _instances(later, pair.later.scope), _instances(earlier, pair.earlier.scope)
        meeting = pair.within_groups()
        if meeting.empty:
            return
        in_order = earlier_at(later.site, earlier.site, level)
        unordered = gates.unordered(in_order, later.site, earlier.site, level)
        if not (pairs := ours.reverse.then(unordered).then(theirs) & meeting).empty:
            yield Conflict(pair.later, pair.earlier, pairs, line=later.site.line)


def _instances(copy: Copy, scope: Scope) -> Relation:
    """As `Copy.instances`, into a scope that may have the dimensions of a scatter too."""
    return copy.site.map(copy.bindings.get(name) for name in scope.dims).on(copy.site.points)
