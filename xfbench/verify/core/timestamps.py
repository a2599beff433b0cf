"""When an instance runs, and the ways in which one can run before another."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, Protocol

from xfbench.caching import cached
from xfbench.ir.expr import ZERO, Const, Expr, Var, compare
from xfbench.poly.relations import Names, Relation, relation, union


@dataclass(frozen=True)
class Time:
    """A place in a tree: a position among siblings at every depth, and the loops between them.

    A loop that is None stands for a node that runs its body once.
    """

    positions: tuple[int, ...] = ()
    loops: tuple[str | None, ...] = ()

    def at(self, position: int) -> Time:
        """The place of a child of the body that this stands for."""
        return Time((*self.positions, position), self.loops)

    def inside(self, loop: str | None) -> Time:
        """The body of the node at this place."""
        return Time(self.positions, (*self.loops, loop))

    def stamp(self, values: Mapping[str, int]) -> tuple[int, ...]:
        """The moment of the instance with these values of the loops. Moments sort in order."""
        steps = zip(self.loops, self.positions[1:], strict=True)
        rest = (n for loop, position in steps for n in (values[loop] if loop else 0, position))
        return (self.positions[0], *rest)

    def coordinates(self) -> list[Expr]:
        """As `stamp`, in terms of the loops."""
        steps = zip_longest(self.positions, self.loops)
        return [part for at, loop in steps for part in (Const(at), Var(loop) if loop else ZERO)]

    def shared(self, other: Time) -> int:
        """How many enclosing nodes two places share."""
        depth, most = 0, min(len(self.loops), len(other.loops))
        while depth < most and self.positions[depth] == other.positions[depth]:
            depth += 1
        return depth


#: The time of a read after the program's end.
END = Time((2**62,))


class Level(NamedTuple):
    """One way to run earlier. The greater of two levels is the closer in time.

    The `depth` outer loops are at the same iteration. Then either the next loop is at an earlier
    one (`carried`), or the earlier instance stands before the other, at `position`. Past
    the last loop, `carried` orders the instances of one statement that run at the same time.
    """

    depth: int
    carried: bool
    position: int = 0


class Timed(Protocol):
    """Instances that are tuples of `dims`, among which are the loops of `time`."""

    @property
    def dims(self) -> Names: ...
    @property
    def time(self) -> Time: ...
    @property
    def params(self) -> Names: ...


def levels(first: Time, second: Time) -> Iterator[Level]:
    """The levels at which `first` can run before `second`, closest first."""
    depth = first.shared(second)
    if first.positions[depth] < second.positions[depth]:
        yield Level(depth, False, first.positions[depth])
    yield from (Level(d, True) for d in reversed(range(depth)) if first.loops[d] is not None)


def earlier_at(later: Timed, earlier: Timed, level: Level) -> Relation:
    """From each instance of `later` to those of `earlier` that run before it at this level."""
    if level.carried and level.depth == len(later.time.loops):
        return earlier_at(later, earlier, Level(level.depth, False)).reverse.rising.reverse
    count = level.depth + level.carried
    pairs = zip(later.time.loops[:count], earlier.time.loops, strict=False)
    numbers = tuple((later.dims.index(a), earlier.dims.index(b)) for a, b in pairs if a and b)
    return _order(len(later.dims), len(earlier.dims), numbers, level.carried, later.params)


def loop_order(later: Timed, loops: Names, level: Level) -> Relation:
    """As `earlier_at`, to the values of `loops`, which start with the level's loops of `later`."""
    ours = filter(None, later.time.loops[: level.depth + level.carried])
    numbers = tuple((later.dims.index(loop), number) for number, loop in enumerate(ours))
    return _order(len(later.dims), len(loops), numbers, level.carried, later.params)


@cached(4096)
def _order(
    inputs: int, outputs: int, pairs: tuple[tuple[int, int], ...], carried: bool, params: Names
) -> Relation:
    left, right = tuple(f"#a{n}" for n in range(inputs)), tuple(f"#b{n}" for n in range(outputs))
    operators = ["=="] * (len(pairs) - carried) + [">"] * carried
    steps = zip(pairs, operators, strict=True)
    conditions = tuple(compare(Var(left[a]), op, Var(right[b])) for (a, b), op in steps)
    return relation(left, right, conditions, params)


def followers(dims: int, common: int, params: Names) -> Relation:
    """From each tuple to the later ones that have its first `common` coordinates."""
    return _order(dims, dims, tuple((n, n) for n in range(common)), False, params).rising


def keep_earlier(pairs: Relation, later: Timed, earlier: Timed) -> Relation | None:
    """Those `pairs`, from `later` to `earlier`, in which that order holds, if any."""
    ways = levels(earlier.time, later.time)
    return union(pairs & earlier_at(later, earlier, level) for level in ways)
