"""Finding the writers that a read may see, without trying each of many.

The cells that neighbouring writers touch are joined into one set, and those sets again, as a
binary tree. A read that misses a set passes over all the writers beneath it.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby

from xfbench.ir.expr import Access
from xfbench.poly.relations import Points, Relation, variables
from xfbench.verify.core.lattices import surely_apart
from xfbench.verify.core.model import Scope
from xfbench.verify.core.timestamps import Level, loop_order

#: So many writers are tried one by one.
FEW = 8
#: A union of more convex pieces would cost more than it saves.
PIECES = 4

#: A writer, and the instances of a read whose source it may be.
Candidate = tuple[Scope, Points]


def _stamped(scope: Scope, access: Access, depth: int) -> Relation:
    """From instances to the values of their `depth` outer loops, and then the cell."""
    loops = variables(filter(None, scope.time.loops[:depth]))
    return scope.function(loops).beside(scope.cells(access))


def _wanted(reader: Scope, access: Access, depth: int, left: Callable[[], Points]) -> Points:
    return _stamped(reader, access, depth).on(left()).range


class Writers:
    """Statements that write one array, in the order written."""

    def __init__(self, scopes: Sequence[Scope]) -> None:
        self.scopes = scopes
        self._places = [scope.time.positions for scope in scopes]
        self._unions: dict[tuple[int, int, int], Points | None] = {}

    def before(
        self, reader: Scope, access: Access, left: Callable[[], Points]
    ) -> Iterator[tuple[Level, Iterable[Candidate], Points | None]]:
        """Each level, closest first, with candidates among which are all that write last at it.

        `left` gives the instances of the read that have no source yet. If no two candidates compete
        for one of those, the third item has all that they serve.
        """
        time = reader.time
        for depth in reversed(range(len(time.positions))):
            outer, inside = time.positions[:depth], self._under(time.positions[: depth + 1])
            if depth < len(time.loops) and time.loops[depth] is not None:
                level = Level(depth, True)
                yield level, *self._latest(inside, reader, access, level, left())
            ahead = range(self._under(outer).start, inside.start)
            wanted = partial(_wanted, reader, access, depth, left)
            numbers = self._meeting(ahead, access, depth, wanted)
            for position, _ in groupby(self._places[number][depth] for number in numbers):
                level, among = Level(depth, False, position), self._under((*outer, position))
                yield level, *self._latest(among, reader, access, level, left())

    def _under(self, place: tuple[int, ...]) -> range:
        """The numbers of the writers at or inside a place of the tree."""
        if not place:
            return range(len(self.scopes))
        following = (*place[:-1], place[-1] + 1)
        return range(bisect_left(self._places, place), bisect_left(self._places, following))

    def _latest(
        self, among: range, reader: Scope, access: Access, level: Level, left: Points
    ) -> tuple[Iterable[Candidate], Points | None]:
        """Those that write in the last earlier iteration in which any of them does."""
        depth = self.scopes[among[0]].time.shared(self.scopes[among[-1]].time) if among else 0
        written = None
        if len(among) > FEW:
            written = _joined([self._union(*node, depth) for node in _nodes(among)])
        if written is None:
            return ((self.scopes[n], left) for n in self._meeting(among, access, 0, None)), None
        loops = tuple(filter(None, self.scopes[among[0]].time.loops[:depth]))
        when = written.selecting(len(loops), written.dims).reverse
        cells = reader.cells(access).on(left)
        earlier = cells.then(when).then(written.selecting(0, len(loops)))
        last = (earlier & loop_order(reader, loops, level)).last.beside(cells)
        numbers = list(self._meeting(among, access, depth, lambda: last.range))
        owns = {self.scopes[n]: own for n in numbers if (own := self._union(n, n + 1, depth))}
        is_shared_out = len(owns) > FEW and _are_disjoint([*owns.values()])
        found = [(writer, last.into(own).domain) for writer, own in owns.items()]
        return found, last.domain if is_shared_out else None

    def _meeting(
        self, among: range, access: Access, depth: int, wanted: Callable[[], Points] | None
    ) -> Iterator[int]:
        """Last first, those that may write what is `wanted`: `depth` loops' values, and a cell."""
        # The nearest few are often all that a read needs, so they cost no unions.
        near = among if wanted is None else among[-FEW:]
        pending = [*_nodes(among[: -len(near) or None]), *((n, n + 1) for n in near)]
        while pending:
            start, stop = pending.pop()
            if stop - start == 1:
                if not surely_apart(access, self.scopes[start].target):
                    yield start
                continue
            written = self._union(start, stop, depth)
            if written is None or wanted is None or not (written & wanted()).empty:
                pending += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]

    def _union(self, start: int, stop: int, depth: int) -> Points | None:
        """What a node's writers write, as `_stamped` gives it. None if that is too intricate."""
        key = start, stop, depth
        if key not in self._unions:
            scope, middle = self.scopes[start], (start + stop) // 2
            if stop - start == 1:
                self._unions[key] = _stamped(scope, scope.target, depth).on(scope.points).range
            else:
                halves = self._union(start, middle, depth), self._union(middle, stop, depth)
                self._unions[key] = _joined(halves)
        return self._unions[key]


def _are_disjoint(parts: Sequence[Points]) -> bool:
    """Whether that is so, and the union of the first few never gets too intricate to tell."""
    whole: Points | None = parts[0]
    for part in parts[1:]:
        if whole is None or not (whole & part).empty:
            return False
        whole = _joined([whole, part])
    return True


def _nodes(numbers: range) -> Iterator[tuple[int, int]]:
    """The fewest nodes of the binary tree that make up `numbers`, in order."""
    start = numbers.start
    while start < numbers.stop:
        length = 1 << (numbers.stop - start).bit_length() - 1
        length = min(length, start & -start or length)
        yield start, start + length
        start += length


def _joined(parts: Sequence[Points | None]) -> Points | None:
    whole = parts[0]
    for part in parts[1:]:
        if whole is None or part is None:
            return None
        whole = whole if whole is part else whole | part
        if whole.pieces > PIECES:
            return None
    return whole
