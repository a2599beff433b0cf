"""Whether a barrier lies between two instances."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from xfbench.ir.arrays import Space
from xfbench.poly.relations import Names, Points, Relation
from xfbench.verify.core.timestamps import Level, Time, Timed, earlier_at, keep_earlier

T = TypeVar("T")


class Placed(Timed, Protocol):
    """Instances that run on a device."""

    def owner(self, space: Space) -> Relation:
        """From the instances to their work item ("private") or work-group ("local")."""


@dataclass(frozen=True, eq=False)
class Gate:
    """A barrier that all work items of a group pass whenever any of them runs its neighbours.

    Attributes:
        group: From `dims` to the host loops and group ids.
        passed: Gives the tuples of `dims` at which it is passed.
    """

    fences: tuple[Space, ...]
    time: Time
    dims: Names
    params: Names
    group: Relation
    passed: Callable[[], Points]


class Gates:
    """The barriers that fence one address space."""

    def __init__(self, gates: Iterable[Gate], space: Space) -> None:
        self.gates = [gate for gate in gates if space in gate.fences]
        self._positions: dict[tuple[int, ...], list[int]] = {}
        for gate in self.gates:
            self._positions.setdefault(gate.time.positions[:-1], []).append(gate.time.positions[-1])

    def _any(self, body: tuple[int, ...], after: float, before: float) -> bool:
        positions = self._positions.get(body, [])
        return bisect_right(positions, after) < bisect_left(positions, before)

    def always_between(self, earlier: Time, later: Time, level: Level) -> bool:
        """Whether the way from one to the other passes a barrier, whatever the bounds are."""
        first, second, depth = earlier.positions, later.positions, level.depth
        if not level.carried and self._any(first[:depth], first[depth], second[depth]):
            return True
        leaving = (
            self._any(first[:d], first[d], float("inf")) for d in range(depth + 1, len(first))
        )
        entering = (self._any(second[:d], -1, second[d]) for d in range(depth + 1, len(second)))
        return any(leaving) or any(entering)

    def open_pairs(
        self, laters: Sequence[tuple[T, Time]], earliers: Sequence[tuple[T, Time]]
    ) -> Iterator[tuple[T, T]]:
        """Each of `laters` with `earliers`, but for those that a barrier around them all parts."""
        times = [time for _, time in (*laters, *earliers)]
        depth = min((time.shared(times[0]) for time in times), default=0)
        stops = self._positions.get(times[0].positions[:depth], []) if times else []
        stretches: dict[int, list[T]] = {}
        for earlier, time in earliers:
            stretches.setdefault(bisect_left(stops, time.positions[depth]), []).append(earlier)
        for later, time in laters:
            # Round the back edge of a loop, the first stretch follows the last.
            own = bisect_left(stops, time.positions[depth])
            for stretch in dict.fromkeys((own, own or len(stops))):
                yield from ((later, earlier) for earlier in stretches.get(stretch, ()))

    def unordered(self, pairs: Relation, later: Placed, earlier: Placed, level: Level) -> Relation:
        """Those `pairs` of one group, from `later` to `earlier`, with no barrier in between."""
        gates = [g for g in self.gates if g.time.shared(later.time) >= level.depth + level.carried]
        if not gates or pairs.empty:
            return pairs
        # Subtract from all pairs at the level, since those that conflict can be intricate.
        one_group = later.owner(Space.LOCAL).then(earlier.owner(Space.LOCAL).reverse)
        open_pairs = earlier_at(later, earlier, level) & one_group
        for gate in gates:
            ours = later.owner(Space.LOCAL).then(gate.group.on(gate.passed()).reverse)
            theirs = gate.group.then(earlier.owner(Space.LOCAL).reverse)
            before, after = keep_earlier(ours, later, gate), keep_earlier(theirs, gate, earlier)
            if before and after:
                open_pairs -= before.then(after) & earlier_at(later, earlier, level)
        return pairs & open_pairs
