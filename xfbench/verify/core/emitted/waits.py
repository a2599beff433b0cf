"""Whether each asynchronous copy is waited for before anything else touches its element.

Such a copy reads and writes at any time from its place in the code up to a wait of its work item
that covers it: one with `pending + 1` commits between the copy and itself. If its source stays as
it is, and its element is left alone for that long, it is as good as an ordinary copy, which is what
the rest of the audit takes it for. That also shows that a whole group passes each commit, wait and
barrier alike, so here they are moments in the life of a group.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import groupby, product

from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ZERO, Access, Expr
from xfbench.ir.tags import LOCAL_AXES
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.program import Barrier, Commit, Wait
from xfbench.poly.relations import Points, Relation, function, unequal, union, variables
from xfbench.verify.core.conditions import evaluated, split
from xfbench.verify.core.emitted.audit import Copy, Unaudited
from xfbench.verify.core.emitted.sites import Limit, ProgramPoint
from xfbench.verify.core.notes import Gap
from xfbench.verify.core.timestamps import END, Time, earlier_at, followers, levels


@dataclass(frozen=True)
class Unwaited(Gap):
    """`pairs` lead from instances that make `access` to copies that may still be under way."""

    later: Copy
    access: Access
    copy: Copy
    pairs: Relation
    certain: bool


class _Clock:
    """The moments in one run of a body: the one, `depth` nodes deep, in which `inside` stands.

    A moment is a group's ids, the loops around the body, and a time as deep as the deepest mark.
    To know of fewer marks is only to count on less.
    """

    def __init__(self, inside: ProgramPoint, depth: int, marks: Iterable[ProgramPoint]) -> None:
        self.depth, self._inside = depth, inside
        # Data may keep a group from a mark, and then that cannot be counted on.
        self._marks = [mark for mark in marks if self.holds(mark) and not mark.on_data]
        groups = (axis for axis in inside.axes if axis.is_group)
        self._run = (*groups, *filter(None, inside.time.loops[:depth]))
        deepest = max((len(mark.time.loops) for mark in self._marks), default=depth)
        self._length = 2 * (deepest - depth) + 1
        #: From each moment to the earlier ones of its run.
        self._before = followers(
            len(self._run) + self._length, len(self._run), inside.params
        ).reverse
        self._found: dict[tuple[Time, bool], Relation | None] = {}

    def holds(self, site: ProgramPoint) -> bool:
        """Whether `site` stands in the body."""
        return site.time.shared(self._inside.time) >= self.depth

    def _moment(self, time: Time) -> tuple[Expr, ...]:
        inner = (*time.coordinates()[2 * self.depth :], *[ZERO] * self._length)
        return *variables(self._run), *inner[: self._length]

    def moment(self, site: ProgramPoint) -> Relation:
        """From the points of `site`. Two points between which a mark lies keep their order."""
        return site.map(self._moment(site.time))

    def buffers(self, site: ProgramPoint, access: Access) -> Relation:
        """A superset of `_cells` that knows only of the body's loops. It is far quicker."""
        known = {*site.loops, *site.params}
        indices = (index if is_affine(index, known) else None for index in access.indices)
        bounds = (limit.condition for limit in site.limits if limit.depth >= self.depth)
        reached = site.where(bound for bound in bounds if free_variables(bound) <= known)
        return site.map([*variables(self._run), *indices]).on(reached)

    def _passed(self, marks: Iterable[ProgramPoint]) -> Points | None:
        """Their moments in a run. What decides whether there is that run is left out."""

        def matters(limit: Limit) -> bool:
            return limit.depth >= self.depth or bool(
                free_variables(limit.condition) & {*LOCAL_AXES}
            )

        found = [
            mark.where(x.condition for x in mark.limits if matters(x)).apply(self.moment(mark))
            for mark in marks
        ]
        return reduce(Points.__or__, found) if found else None

    def ends_after(self, copy: ProgramPoint) -> bool:
        """Whether each copy that is made there has landed for its whole group when the run ends."""
        time = copy.time
        end = Time((*time.positions[: self.depth], *END.positions), time.loops[: self.depth])
        landed = self.landed(replace(copy, time=end, limits=()), fenced=True)
        return landed is not None and copy.points <= self.moment(copy).into(landed.range).domain

    def _back_to(self, moments: Relation | None, marks: Points | None) -> Relation | None:
        """Each of `moments` moved back to the last of `marks` before it, where there is one."""
        if moments is None or marks is None:
            return None
        return moments.then(self._before.on(moments.range).into(marks).last)

    def landed(self, site: ProgramPoint, fenced: bool) -> Relation | None:
        """From `site` to the moments whose copies have landed: those of the work item itself, or
        if `fenced`, those of its whole group.

        It is the same for all sites in a stretch between two marks, so that is where it is found.
        """
        depth = max((site.time.shared(mark.time) for mark in self._marks), default=self.depth)
        *outer, position = site.time.positions[: depth + 1]
        beside = (m.time.positions[depth] for m in self._marks if m.time.shared(site.time) == depth)
        after = max((place + 1 for place in beside if place < position), default=0)
        stretch = Time((*outer, after), site.time.loops[:depth])
        names = tuple(dict.fromkeys([*self._run, *filter(None, stretch.loops)]))
        if (stretch, fenced) not in self._found:
            start = function(names, self._moment(stretch), site.params)
            self._found[stretch, fenced] = self._landed(start, fenced)
        found = self._found[stretch, fenced]
        return site.map(variables(names)).then(found) if found else None

    def _landed(self, start: Relation | None, fenced: bool) -> Relation | None:
        marks = [(mark, mark.node) for mark in self._marks if isinstance(mark.node, Barrier)]
        if fenced:
            start = self._back_to(
                start, self._passed(m for m, n in marks if Space.LOCAL in n.fences)
            )
        commits, found = self._passed(m for m, n in marks if isinstance(n, Commit)), []
        waits = [(mark, node.pending) for mark, node in marks if isinstance(node, Wait)]
        for pending in sorted({count for _, count in waits if count >= 0}):
            limit = self._back_to(start, self._passed(m for m, count in waits if count == pending))
            for _ in range(pending + 1):
                limit = self._back_to(limit, commits)
            found += [limit.then(self._before)] if limit else []
        return union(found)


def _cells(site: ProgramPoint, access: Access, under: Iterable[Expr] = ()) -> Relation:
    """From the points to their group and the element. An index from data is free."""
    indices = (index if is_affine(index, site.names) else None for index in access.indices)
    return site.owner(Space.LOCAL).beside(site.map(indices)).on(site.points & site.where(under))


def _unwaited(clock: _Clock, copy: Copy, later: Copy) -> Iterator[Unwaited]:
    site, start, array = later.site, copy.site, copy.node.target.name
    written = start.in_ids(copy.node.target)
    assert isinstance(written, Access)
    uses = (use for e in (later.node.target, later.node.value) for use in evaluated(site.in_ids(e)))
    for access, under in dict.fromkeys(uses):
        if not isinstance(access, Access) or access.name != array:
            continue
        near = clock.buffers(site, access).then(clock.buffers(start, written).reverse)
        for level in (x for x in levels(start.time, site.time) if x.depth >= clock.depth):
            pairs = earlier_at(site, start, level) & near
            if not pairs.empty and (landed := clock.landed(site, fenced=True)):
                pairs -= landed.then(clock.moment(start).reverse)
            if not pairs.empty:
                pairs &= _cells(site, access, under).then(_cells(start, written).reverse)
            if not pairs.empty and (landed := clock.landed(site, fenced=False)):
                ours, theirs = site.owner(Space.PRIVATE), start.owner(Space.PRIVATE)
                others = pairs & ours.then(unequal(ours.outputs)).then(theirs.reverse)
                pairs = pairs - landed.then(clock.moment(start).reverse) if others.empty else others
            if not pairs.empty:
                exact = all(is_affine(i, site.names) for i in access.indices)
                exact &= all(is_affine(i, start.names) for i in written.indices)
                exact &= not (site.on_data or start.on_data or split(under, site.names)[1])
                found = later.instances.reverse.then(pairs).then(copy.instances)
                yield Unwaited(later, access, copy, found, exact)


def _is_plain_copy(copy: Copy, fellows: Sequence[Copy]) -> bool:
    """Whether it goes to local memory that no condition reads, from memory that stays as it is."""
    arrays, target = copy.site.side.arrays, copy.node.target.name
    read = {a.name for a in accesses(copy.node.value) if not arrays[a.name].space.on_chip}
    tested = (a.name for c in fellows for x in c.site.on_data for a in accesses(x.condition))
    return (
        arrays[target].space == Space.LOCAL
        and not copy.node.atomic
        and read.isdisjoint(other.node.target.name for other in fellows)
        and target not in tested
    )


def _clock(copies: Sequence[ProgramPoint], marks: Sequence[ProgramPoint]) -> _Clock:
    """For the innermost body around `copies` if it leaves none under way, or else for the launch.

    No other run of that body, and nothing outside it, can then meet one.
    """
    first = copies[0]
    depth = min(first.time.shared(other.time) for other in copies)
    depth = min(depth, max((first.time.shared(mark.time) for mark in marks), default=0))
    if depth > first.launch_depth:
        inner = _Clock(first, depth, marks)
        if all(map(inner.ends_after, copies)):
            return inner
    return _Clock(first, first.launch_depth, marks)


def check_waits(array: str, copies: Sequence[Copy], marks: Sequence[ProgramPoint]) -> Iterator[Gap]:
    """The faults of the asynchronous ones among `copies` that write `array`."""
    background = [c for c in copies if c.node.asynchronous and c.node.target.name == array]
    for _, group in groupby(background, lambda copy: id(copy.site.function)):
        own = list(group)
        fellows = [other for other in copies if other.site.function is own[0].site.function]
        if odd := [copy for copy in own if not _is_plain_copy(copy, fellows)]:
            yield Unaudited("copy", (odd[0].site.line,))
            return
        clock = _clock([copy.site for copy in own], marks)
        for copy, later in product(own, fellows):
            if clock.holds(later.site):
                yield from _unwaited(clock, copy, later)
