"""Whether each asynchronous copy is waited for before anything else touches its element.

Such a copy reads and writes at any time from its place in the code up to a wait of its work item
that covers it: one with `pending + 1` commits between the copy and itself. If its source stays as
it is, and its element is left alone for that long, it is as good as an ordinary copy, which is what
the rest of the audit takes it for. That also shows that a whole group passes each commit, wait and
barrier alike, so here they are moments in the life of a group.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ZERO, Access, Expr
from xfbench.ir.traverse import accesses
from xfbench.lowering.program import Barrier, Commit, Wait
from xfbench.poly.relations import Points, Relation, unequal, union, variables
from xfbench.verify.core.conditions import evaluated, split
from xfbench.verify.core.emitted.audit import Copy, Unaudited
from xfbench.verify.core.emitted.sites import ProgramPoint
from xfbench.verify.core.notes import Gap
from xfbench.verify.core.timestamps import earlier_at, followers, levels


@dataclass(frozen=True)
class Unwaited(Gap):
    """`pairs` lead from instances that make `access` to copies that may still be under way."""

    later: Copy
    access: Access
    copy: Copy
    pairs: Relation
    certain: bool


class _Clock:
    """The moments of one launch: a group's ids, and a time as deep as the deepest of `marks`."""

    def __init__(self, launch: ProgramPoint, marks: Sequence[ProgramPoint]) -> None:
        # Data may keep a group from a mark, and then that cannot be counted on.
        self._marks = [mark for mark in marks if not mark.on_data]
        self._group = variables(a for a in launch.axes if a.is_group)
        self._length = 2 * max(len(site.time.loops) for site in marks or [launch]) + 1
        #: From each moment to the earlier ones of its group.
        ids = len(self._group)
        self._before = followers(ids + self._length, ids, launch.params).reverse

    def moment(self, site: ProgramPoint) -> Relation:
        """From the points of `site`. Two points between which a mark lies keep their order."""
        time = (*site.time.coordinates(), *[ZERO] * self._length)[: self._length]
        return site.map([*self._group, *time])

    def _passed(self, marks: Iterable[ProgramPoint]) -> Points | None:
        found = [mark.points.apply(self.moment(mark)) for mark in marks]
        return reduce(Points.__or__, found) if found else None

    def _back_to(self, moments: Relation | None, marks: Points | None) -> Relation | None:
        """Each of `moments` moved back to the last of `marks` before it, where there is one."""
        if moments is None or marks is None:
            return None
        return moments.then(self._before.on(moments.range).into(marks).last)

    def landed(self, site: ProgramPoint, fenced: bool) -> Relation | None:
        """From `site` to the moments whose copies have landed: those of the work item itself, or
        if `fenced`, those of its whole group."""
        marks = [(mark, mark.node) for mark in self._marks if isinstance(mark.node, Barrier)]
        start: Relation | None = self.moment(site)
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
        meeting = _cells(site, access, under).then(_cells(start, written).reverse)
        for level in levels(start.time, site.time):
            pairs = earlier_at(site, start, level) & meeting
            if not pairs.empty and (landed := clock.landed(site, fenced=True)):
                pairs &= earlier_at(site, start, level) - landed.then(clock.moment(start).reverse)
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


def check_waits(array: str, copies: Sequence[Copy], marks: Sequence[ProgramPoint]) -> Iterator[Gap]:
    """The faults of the asynchronous ones among `copies` that write `array`."""
    for copy in (c for c in copies if c.node.asynchronous and c.node.target.name == array):
        function = copy.site.function
        fellows = [other for other in copies if other.site.function is function]
        if not _is_plain_copy(copy, fellows):
            yield Unaudited("copy", (copy.site.line,))
            return
        clock = _Clock(copy.site, [mark for mark in marks if mark.function is function])
        for later in fellows:
            yield from _unwaited(clock, copy, later)
