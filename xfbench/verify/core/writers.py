"""Finding the writers that a read may see, without trying each of many.

The cells that a range of writers touch are joined into one set, from those of its two halves.
A read that misses the set passes over the whole range.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise, starmap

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
Wanted = Callable[[], Points]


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
        self._unions: dict[tuple[range, int], Points | None] = {}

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
            numbers = self._meeting(ahead, reader, access, depth, wanted)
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
        if len(among) <= FEW or (written := self._union(among, depth)) is None:
            each = self._meeting(among, reader, access, 0, None)
            return ((self.scopes[number], left) for number in each), None
        loops = tuple(filter(None, self.scopes[among[0]].time.loops[:depth]))
        when = written.selecting(len(loops), written.dims).reverse
        cells = reader.cells(access).on(left)
        earlier = cells.then(when).then(written.selecting(0, len(loops)))
        last = (earlier & loop_order(reader, loops, level)).last.beside(cells)
        numbers = self._meeting(among, reader, access, depth, lambda: last.range)
        singles = (range(number, number + 1) for number in numbers)
        owns = {self.scopes[one[0]]: own for one in singles if (own := self._union(one, depth))}
        is_shared_out = len(owns) > FEW and _are_disjoint([*owns.values()])
        found = [(writer, last.into(own).domain) for writer, own in owns.items()]
        return found, last.domain if is_shared_out else None

    def _meeting(
        self, among: range, reader: Scope, access: Access, depth: int, wanted: Wanted | None
    ) -> Iterator[int]:
        """Last first, those that may write what is `wanted`: `depth` loops' values, and a cell."""
        cuts: Iterable[int] = among
        if len(among) > FEW:
            # A source tends to stand near its read, and then those on each side miss as a whole.
            place = bisect_left(self._places, reader.time.positions)
            cuts = (number for number in (place - 1, place, place + 1) if number in among)
        pending = [*starmap(range, pairwise(sorted({among.start, *cuts, among.stop})))]
        while pending:
            part = pending.pop()
            if len(part) == 1:
                if not surely_apart(access, self.scopes[part.start].target):
                    yield part.start
            elif not (wanted and (own := self._union(part, depth)) and (own & wanted()).empty):
                pending += _halves(part)

    def _union(self, among: range, depth: int) -> Points | None:
        """What these writers write, as `_stamped` gives it. None if that is too intricate."""
        key = among, depth
        if key not in self._unions:
            if len(among) == 1:
                scope = self.scopes[among.start]
                self._unions[key] = _stamped(scope, scope.target, depth).on(scope.points).range
            else:
                self._unions[key] = _joined(*(self._union(half, depth) for half in _halves(among)))
        return self._unions[key]


def _are_disjoint(parts: Sequence[Points]) -> bool:
    """Whether that is so, and the union of the first few never gets too intricate to tell."""
    whole: Points | None = parts[0]
    for part in parts[1:]:
        if whole is None or not (whole & part).empty:
            return False
        whole = _joined(whole, part)
    return True


def _halves(numbers: range) -> tuple[range, range]:
    """Two parts with rounder ends in binary, so that many ranges are made of the same parts."""
    start, stop = numbers.start, numbers.stop
    step = (start | stop) & -(start | stop)
    if step == len(numbers):
        cut = start + step // 2
    else:
        cut = start + step if start & step else stop - step
    return range(start, cut), range(cut, stop)


def _joined(first: Points | None, second: Points | None) -> Points | None:
    if first is None or second is None:
        return None
    whole = first if first is second else first | second
    return whole if whole.pieces <= PIECES else None
