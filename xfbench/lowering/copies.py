"""Asynchronous copies to local memory: which statements can be such, and where to wait for them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

from xfbench.ir.arrays import Space
from xfbench.ir.expr import TRUE, Access, Cast, Const, Expr, Select, Var, compare, convert, negated
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import LOCAL_AXES, Axis
from xfbench.lowering.barriers import Item
from xfbench.lowering.program import Barrier, Commit, Launch, Loop, Wait, statements_of
from xfbench.poly.accesses import access_relation
from xfbench.poly.bounds import constant_range
from xfbench.poly.dependences import alike, apart, conflicts, distances, ordered, together
from xfbench.poly.relations import Relation
from xfbench.poly.sets import split_domain

#: A copy that may take longer than this many iterations is waited for after that many.
_MOST_AHEAD = 8


def _is_zero(expr: Expr) -> bool:
    """Whether all its bits are 0, as those of -0.0 are not."""
    return isinstance(expr, Const) and expr.value == 0 and "-" not in repr(expr.value)


def copied(value: Expr) -> tuple[Access, Expr] | None:
    """If `value` is an element where a condition holds, and 0 elsewhere: those two."""
    if isinstance(value, Cast) and isinstance(choice := value.operand, Select):
        branches = (convert(branch, value.dtype) for branch in (choice.then, choice.otherwise))
        value = Select(choice.condition, *branches)
    match value:
        case Access():
            return value, TRUE
        case Select(condition, Access() as source, other) if _is_zero(other):
            return source, condition
        case Select(condition, other, Access() as source) if _is_zero(other):
            return source, negated(condition)
    return None


def _walk(body: Iterable[Item]) -> Iterator[Item]:
    for item in body:
        yield item
        yield from _walk(item.body if isinstance(item, Loop) else ())


def _may_be_asynchronous(kernel: Kernel, launch: Launch, copy: Assignment) -> bool:
    """Whether it copies to local memory what stays as it is, and no data decides when to wait."""
    found, statements = copied(copy.value), list(statements_of(launch.body))
    if not found or copy.atomic or launch.grid.keys().isdisjoint(LOCAL_AXES):
        return False
    spaces = kernel.arrays[found[0].name].space, kernel.arrays[copy.target.name].space
    read = {access.name for access in copy.reads if not kernel.arrays[access.name].space.on_chip}
    users = (s for s in statements if any(a.name == copy.target.name for a in s.accesses))
    return (
        spaces == (Space.GLOBAL, Space.LOCAL)
        and read.isdisjoint(statement.target.name for statement in statements)
        and not any(split_domain(user.domain, kernel)[1] for user in users)
        and not any(isinstance(i, Barrier) and i.reached is not None for i in _walk(launch.body))
    )


@dataclass
class _Waits:
    """Adds commits and waits to the body of `launch`."""

    kernel: Kernel
    launch: Launch

    @cached_property
    def _axes(self) -> list[Axis]:
        """Those of the work items first."""
        return sorted(self.launch.grid, key=lambda axis: axis.is_group)

    @cached_property
    def _item_axes(self) -> int:
        return sum(axis in LOCAL_AXES for axis in self._axes)

    def _touch(self, statement: Assignment, access: Access, loops: Sequence[str]) -> Relation:
        conditions = [c.expr for c in (*self.kernel.assumptions, *statement.domain)]
        ids = self.launch.ids[statement.id]
        conditions += [compare(Var(axis), "==", value) for axis, value in ids.items()]
        dims = (*self._axes, *loops)
        return access_relation(dims, access.indices, conditions, self.kernel.sizes, statement.nest)

    def _meetings(
        self, copy: Assignment, user: Assignment, loops: Sequence[str], carried: bool
    ) -> Iterator[tuple[int, bool]]:
        """How many iterations of the last loop after the copy `user` can touch its element, and
        whether from another work item. Unless `carried`, only the same iteration counts."""
        common = alike(range(self._item_axes, len(self._axes) + len(loops)))
        for access in dict.fromkeys(a for a in user.accesses if a.name == copy.target.name):
            ours, theirs = self._touch(copy, copy.target, loops), self._touch(user, access, loops)
            pairs = conflicts(ours, theirs)
            pairs = ordered(pairs, common, len(common) - 1) if carried else together(pairs, common)
            if not pairs.empty:
                least = (constant_range(distances(pairs, common[-1:]))[0] or 1) if carried else 0
                yield min(least, _MOST_AHEAD), apart(pairs, alike(range(self._item_axes)))

    def _filled(self, item: Item, loops: tuple[str, ...]) -> list[str]:
        """If `item` is nothing but copies to different elements, their arrays."""
        if not isinstance(item, Loop):
            return [item.target.name] if isinstance(item, Assignment) and item.asynchronous else []
        inside = (*loops, item.name)
        parts = [self._filled(child, inside) for child in item.body]
        arrays = [name for part in parts for name in part]
        if not all(parts) or len(set(arrays)) < len(arrays):
            return []
        repeats = (any(self._meetings(s, s, inside, True)) for s in statements_of(item.body))
        return [] if any(repeats) else arrays

    def _committed(self, body: Iterable[Item], loops: tuple[str, ...]) -> Iterator[Item]:
        """`body` with a commit after each run of copies, and with the waits inside its loops."""
        open_group: set[str] = set()
        for item in body:
            filled = self._filled(item, loops)
            if open_group and not (filled and open_group.isdisjoint(filled)):
                yield Commit()
                open_group = set()
            open_group.update(filled)
            if isinstance(item, Loop) and not filled:
                item = Loop(item.name, self.place(item.body, (*loops, item.name), repeats=True))
            yield item
        yield from [Commit()] * bool(open_group)

    def _needs(
        self, items: Sequence[Item], loops: tuple[str, ...], repeats: bool
    ) -> Iterator[tuple[range, str, bool]]:
        """For a copy and a later use: the places between them, counted on through the next
        iterations; the array; and whether the use may be another work item's."""
        placed = [(n, s) for n, item in enumerate(items) for s in statements_of((item,))]
        copies = [(number, s) for number, s in placed if s.asynchronous]
        for (start, copy), (stop, user) in product(copies, placed):
            for carried in [False] * (start < stop) + [True] * repeats:
                for distance, crosses in self._meetings(copy, user, loops, carried):
                    yield range(start + 1, stop + distance * len(items)), copy.target.name, crosses

    def place(
        self, body: Iterable[Item], loops: tuple[str, ...], repeats: bool
    ) -> tuple[Item, ...]:
        """`body` with each wait as late as can be: just ahead of the last barrier before a use."""
        items = list(self._committed(body, loops))
        pending: dict[int, int] = {}
        served: dict[int, set[str]] = {}
        for between, array, crosses in self._needs(items, loops, repeats):
            passed = {place: items[place % len(items)] for place in between}
            last = max((p for p in between if _fences_tiles(passed[p])), default=between.stop)
            commits = sum(isinstance(passed[p], Commit) for p in range(between.start, last))
            place, newer = last % len(items), max(commits - 1, 0)
            pending[place] = min(pending.get(place, newer), newer)
            if crosses:
                served.setdefault(place, set()).add(array)
        done: list[Item] = []
        for place, item in enumerate(items):
            done += [Wait(pending=pending[place])] if place in pending else []
            arrays = served.get(place, set())
            if isinstance(item, Barrier) and _fences_tiles(item):
                item = replace(item, arrays=item.arrays and tuple(sorted({*item.arrays, *arrays})))
            elif arrays:
                done.append(Barrier((Space.LOCAL,), tuple(sorted(arrays))))
            done.append(item)
        return tuple(done)


def _fences_tiles(item: Item) -> bool:
    return isinstance(item, Barrier) and Space.LOCAL in item.fences


def with_waits(kernel: Kernel, launch: Launch) -> Launch:
    """`launch` with its asynchronous copies committed and waited for, or else made ordinary."""

    def checked(item: Item) -> Item:
        if isinstance(item, Loop):
            return Loop(item.name, tuple(map(checked, item.body)))
        if isinstance(item, Assignment) and item.asynchronous:
            return replace(item, asynchronous=_may_be_asynchronous(kernel, launch, item))
        return item

    if not any(statement.asynchronous for statement in statements_of(launch.body)):
        return launch
    body = _Waits(kernel, launch).place(map(checked, launch.body), launch.host_loops, repeats=False)
    return replace(launch, body=body)
