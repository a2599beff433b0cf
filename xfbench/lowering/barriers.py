"""Placing barriers where work items of one group depend on each other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import Var
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import LOCAL_AXES
from xfbench.lowering.conflicts import Conflicts
from xfbench.lowering.program import Barrier, Loop
from xfbench.poly.dependences import alike, ordered, together
from xfbench.poly.relations import Relation
from xfbench.poly.sets import make_map

Item = Loop | Assignment | Barrier


@dataclass(frozen=True)
class _Exposed:
    """A statement inside an item, with the barriers that the item has ahead of it and behind it."""

    statement: Assignment
    writes: frozenset[str]
    touches: frozenset[str]
    ahead: frozenset[Barrier] = frozenset()
    behind: frozenset[Barrier] = frozenset()


def _fences(items: Sequence[Item]) -> frozenset[Barrier]:
    return frozenset(item for item in items if isinstance(item, Barrier))


def _serve(items: Sequence[Item], space: Space, array: str) -> bool:
    """Whether a barrier among `items` is already there for `array`."""
    return any(isinstance(i, Barrier) and space in i.fences and array in i.arrays for i in items)


def _exposed(item: Item, arrays: Mapping[str, Array]) -> list[_Exposed]:
    """The statements in `item` that touch memory which work items share."""
    if isinstance(item, Loop):
        return [
            replace(
                e, ahead=e.ahead | _fences(item.body[:n]), behind=e.behind | _fences(item.body[n:])
            )
            for n, child in enumerate(item.body)
            for e in _exposed(child, arrays)
        ]
    if isinstance(item, Barrier):
        return []
    touches = frozenset(a.name for a in item.accesses if a.name in arrays)
    return [_Exposed(item, touches & {item.target.name}, touches)] if touches else []


def _strengthened(barrier: Barrier, space: Space, array: str) -> Barrier:
    fences = tuple(
        fence for fence in (Space.LOCAL, Space.GLOBAL) if fence in (space, *barrier.fences)
    )
    return Barrier(fences, tuple(sorted({*barrier.arrays, array})))


@dataclass
class Synchronizer:
    """Adds barriers to the body of one launch.

    Attributes:
        places: Each statement's place in the tree that still has its hardware loops.
    """

    conflicts: Conflicts
    statements: Sequence[Assignment]
    places: Mapping[str, tuple[int, ...]]

    @cached_property
    def _shared(self) -> dict[str, Array]:
        """The arrays on which work items may conflict, but for those fenced by hand."""
        kernel = self.conflicts.placement.kernel
        writes = {statement.target.name for statement in self.statements}
        if writes.issubset(kernel.hand_fenced):
            return {}
        names = self.conflicts.contested(self.statements, self.conflicts.cross_items)
        return {name: kernel.arrays[name] for name in names if name not in kernel.hand_fenced}

    def place(
        self, body: Sequence[Item], loops: tuple[str, ...], repeats: bool
    ) -> tuple[Item, ...]:
        """`body`, which stands inside `loops`, with barriers. It `repeats` with the last loop."""
        done: list[Item] = []
        inside: list[list[_Exposed]] = []
        for item in body:
            if isinstance(item, Loop):
                item = Loop(item.name, self.place(item.body, (*loops, item.name), True))
            exposed = _exposed(item, self._shared)
            # From the nearest item back, so that one new barrier serves those behind it too.
            for start in reversed(range(len(done) if exposed else 0)):
                for a, b, array, space in self._candidates(inside[start], exposed):
                    if not _serve(done[start:], space, array) and self._ordered(a, b, array, loops):
                        _fence_off(done, range(start, len(done)), space, array)
                        inside += [[]] * (len(done) - len(inside))
            done.append(item)
            inside.append(exposed)
        if repeats:
            self._close_back_edge(done, inside, loops, adjacent=True)
            self._close_back_edge(done, inside, loops, adjacent=False)
        return tuple(done)

    def _close_back_edge(
        self, done: list[Item], inside: list[list[_Exposed]], loops: tuple[str, ...], adjacent: bool
    ) -> None:
        """Separate what one iteration does late from what the next (`adjacent`) does early.

        Between iterations that are further apart lies a whole one, so any barrier will do.
        """
        for late, ours in enumerate(inside):
            for early, theirs in enumerate(inside if ours else ()):
                for a, b, array, space in self._candidates(ours, theirs):
                    passed = [*range(early if adjacent else late), *range(late, len(done))]
                    covered = _serve([done[number] for number in passed], space, array)
                    if not covered and self._carried(a, b, array, loops, adjacent):
                        _fence_off(done, passed, space, array)

    def _candidates(
        self, ours: list[_Exposed], theirs: list[_Exposed]
    ) -> Iterator[tuple[Assignment, Assignment, str, Space]]:
        for a in ours:
            for b in theirs:
                for array in sorted((a.writes & b.touches) | (b.writes & a.touches)):
                    space = self._shared[array].space
                    if not any(self._covers(x, space, array) for x in a.behind | b.ahead):
                        yield a.statement, b.statement, array, space

    def _covers(self, barrier: Barrier, space: Space, array: str) -> bool:
        """With sub-groups, a barrier that is there for other arrays may be left out."""
        may_go = self.conflicts.placement.kernel.sub_group and barrier.arrays
        return space in barrier.fences and (not may_go or array in barrier.arrays)

    def _ordered(self, a: Assignment, b: Assignment, array: str, loops: tuple[str, ...]) -> bool:
        """Whether `b` depends on `a` across work items, in one iteration of `loops`."""
        return any(
            self.conflicts.cross_items(part)
            for pairs in self.conflicts.between(a, b, array, loops, len(loops))
            for part in self._forwards(a, b, pairs)
        )

    def _forwards(self, a: Assignment, b: Assignment, pairs: Relation) -> Iterator[Relation]:
        """The pairs in which `a` would run first even if the work-item loops ran in order.

        In the others a loop that both share carries the dependence backwards. A barrier would
        turn that round and hide the fault; without one, the proof reports a race.
        """
        tags, axes = self.conflicts.placement.kernel.tags, self.conflicts.axes
        for loop, ours, theirs in zip(a.nest, self.places[a.id], self.places[b.id], strict=False):
            if ours != theirs:
                break
            if tags.get(loop) in LOCAL_AXES:
                axis = alike([axes.index(tags[loop])])
                yield ordered(pairs, axis, 0)
                pairs = together(pairs, axis)
        yield pairs

    def _carried(
        self, a: Assignment, b: Assignment, array: str, loops: tuple[str, ...], adjacent: bool
    ) -> bool:
        """Whether `b` conflicts across work items with `a` in an earlier iteration."""
        dims = (*self.conflicts.axes, *loops)
        following = make_map(dims, [*[None] * (len(dims) - 1), Var(loops[-1]) + 1], ())
        return any(
            self.conflicts.cross_items(
                pairs & following if adjacent else ordered(pairs, alike([len(dims) - 1]), 0)
            )
            for pairs in self.conflicts.between(a, b, array, loops, len(loops) - 1)
        )


def _fence_off(items: list[Item], among: Sequence[int], space: Space, array: str) -> None:
    """Add the fence to a barrier at one of the places `among`, or else end with a new one."""
    for number in reversed(among):
        barrier = items[number]
        if isinstance(barrier, Barrier):
            items[number] = _strengthened(barrier, space, array)
            return
    items.append(Barrier((space,), (array,)))
