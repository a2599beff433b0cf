"""Which neighbours share a loop."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from xfbench.frontend.text.drafts import Draft
from xfbench.frontend.text.nesting import Bond, crosses, nop
from xfbench.frontend.text.ordering import conflicts

#: Statements by the arrays that they touch. Barriers and nops are also listed under None.
_Touching = dict[str | None, list[Draft]]


class Grouper:
    """Moves statements with the same loop together, where that keeps every dependence."""

    def __init__(self, drafts: Sequence[Draft], bonds: list[Bond], loopy: bool) -> None:
        self.loopy = loopy
        self.before = {draft: set(draft.follows) for draft in drafts}
        for first, second in conflicts(drafts):
            self.before[second].add(first)
        self.bonded = {(bond.writer, bond.reader, loop) for bond in bonds for loop in bond.loops}
        self.result = list(self._level(drafts, 0))

    def _level(self, drafts: Sequence[Draft], depth: int) -> Iterator[Draft]:
        def block(draft: Draft) -> object:
            loop = _loop(draft, depth)
            return (loop, draft.blocks[loop]) if loop in draft.blocks else draft.site or draft

        units = [list(unit) for _, unit in groupby(drafts, block)]
        left = Counter(_loop(unit[0], depth) for unit in units)
        last: Draft | None = None
        tried: set[tuple[Draft, ...]] = set()
        while units:
            loop = _loop(units[0][0], depth)
            early, members, rest = units[:0], units[:1], units[1:]
            if loop and left[loop] > 1:
                early, members, rest = self._gather(units, depth, loop)
            if early and (order := tuple(unit[0] for unit in units)) not in tried:
                tried.add(order)
                units = [*early, *members, *rest]
                continue
            if early:
                # Two loops each wait for the other to end, so this one keeps to its neighbours.
                stop = next(n for n, unit in enumerate(units) if _loop(unit[0], depth) != loop)
                _, members, rest = self._gather(units[:stop], depth, loop)
                rest += units[stop:]
            units = rest
            tried.clear()
            left[loop] -= len(members)
            group = [draft for unit in members for draft in unit]
            if loop and last and _loop(last, depth) == loop and loop in last.loops:
                yield nop(last, last.nest[:depth])
            group = list(self._level(group, depth + 1)) if loop else group
            last = group[-1]
            yield from group

    def _gather(
        self, units: list[list[Draft]], depth: int, loop: str
    ) -> tuple[list[list[Draft]], list[list[Draft]], list[list[Draft]]]:
        """The units that must go before the first one's loop, those that join it, and the rest."""
        members, others = [units[0]], []
        inside, after = set(units[0]), set[Draft]()
        touching: _Touching = {}
        in_block = any(draft.blocks for draft in units[0])
        _note(units[0], touching)
        stop = 1
        # Nothing that comes after a reduction can share its loop.
        while stop < len(units) and loop in members[-1][-1].loops:
            unit, stop = units[stop], stop + 1
            before = set().union(*(self.before[draft] for draft in unit))
            alike = _loop(unit[0], depth) == loop
            if alike and before.isdisjoint(after) and self._joins(touching, in_block, unit, loop):
                members.append(unit)
                inside.update(unit)
                _note(unit, touching)
                in_block = in_block or any(draft.blocks for draft in unit)
                continue
            others.append(unit)
            if alike or not (before.isdisjoint(after) and before.isdisjoint(inside)):
                after.update(unit)
        needed = set().union(*(self.before[draft] for draft in inside))
        early, rest = list[list[Draft]](), list[list[Draft]]()
        for unit in reversed(others):
            wanted = not needed.isdisjoint(unit)
            (early if wanted else rest).append(unit)
            needed.update(*(self.before[draft] for draft in unit if wanted))
        return early[::-1], members, [*reversed(rest), *units[stop:]]

    def _joins(self, touching: _Touching, in_block: bool, unit: list[Draft], loop: str) -> bool:
        """A reduction, or another `for` block, shares a loop only if that changes no result."""
        second = unit[0]
        reduces = loop not in second.loops
        if self.loopy and not reduces:
            return True
        block = second.blocks.get(loop)
        if not reduces and block is None and not in_block:
            return True
        names = {name for draft in unit for name in _names(draft)}
        inside = {draft for name in names for draft in touching.get(name, ())}
        others = [draft for draft in inside if reduces or draft.blocks.get(loop) != block]
        if any((a, b, loop) in self.bonded for a in others for b in unit):
            return True
        return not any(_clash(a, b, loop) for a in others for b in unit)


def _names(draft: Draft) -> set[str | None]:
    names: set[str | None] = {access.name for access in (*draft.writes, *draft.reads)}
    return names if draft.kind == "assign" else {*names, None}


def _clash(first: Draft, second: Draft, loop: str) -> bool:
    """Whether sharing `loop` may change a result, or would interleave two barriers."""
    if first.kind != "assign" and second.kind != "assign":
        return True
    pairs = (first, second), (second, first)
    return any(crosses(a, b, loop) for a, b in pairs if a.kind == "assign")


def _note(unit: list[Draft], touching: _Touching) -> None:
    """List statements under the names that they read or write."""
    for draft in unit:
        for name in _names(draft):
            touching.setdefault(name, []).append(draft)


def _loop(draft: Draft, depth: int) -> str:
    nest = draft.nest
    return nest[depth] if depth < len(nest) else ""
