"""A time loop seen as sweeps over a grid, and how far its dependences reach in each step."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value, is_affine
from xfbench.ir.arrays import Array
from xfbench.ir.expr import Access, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import free_variables
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.counting import first_points
from xfbench.poly.dependences import alike, distances
from xfbench.poly.sets import for_some, make_map
from xfbench.transforms.loops.renaming import runs_of
from xfbench.transforms.loops.units import Unit, Units

#: An axis of at most this length, beside a longer one, counts the components of a point.
_COMPONENTS = 4
#: The most that a dependence may reach along an axis, and the most distances that one may have.
REACH, _DISTANCES = 64, 4096


@dataclass(frozen=True)
class Distance:
    """Sweep number `sink` needs what `source` did `steps` earlier, and `points` further back."""

    source: int
    sink: int
    steps: int
    points: tuple[int, ...]
    is_flow: bool


class Stencil:
    """The loop `time`, in which each sweep writes points of one grid of `rank` axes.

    Attributes:
        axes: For each array that the sweeps write, those of its axes that are the grid's.
        points: For each sweep, the point that an instance writes.
    """

    def __init__(self, kernel: Kernel, time: str) -> None:
        runs = runs_of(kernel, time)
        if len(runs) != 1 or any(s.nest[0] != time or time not in s.loops for s in runs[0]):
            raise TransformError(f"{time!r} must be one plain loop, outside all others.")
        self.time, self.run = time, runs[0]
        self.units = Units(kernel, [statement.id for statement in self.run])
        self.kernel, self.sweeps = self.units.kernel, self.units.units
        targets: dict[str, list[Access]] = {}
        for target in (target for sweep in self.sweeps for target in self._targets(sweep)):
            targets.setdefault(target.name, []).append(target)
        self.axes = {n: self._grid_axes(kernel.arrays[n], own) for n, own in targets.items()}
        self.rank = max(map(len, self.axes.values()), default=0)
        if not 1 <= self.rank <= 3:
            raise self.refusal(f"it writes along {self.rank} axes, and not 1 to 3")
        for name in (name for name, axes in self.axes.items() if len(axes) < self.rank):
            raise self.refusal(f"it writes {name!r}, which lacks an axis of the grid")
        self.points = [self._point(sweep) for sweep in self.sweeps]

    def refusal(self, reason: str) -> TransformError:
        """The error for a loop that is no stencil."""
        return TransformError(f"The loop {self.time!r} does not step a stencil: {reason}.")

    def name(self, axis: int) -> str:
        """The first loop that walks this axis of the grid."""
        walking = (free_variables(point[axis]) for point in self.points)
        pairs = zip(self.sweeps, walking, strict=True)
        return next((loop for sweep, names in pairs for loop in sweep.loops if loop in names), "x")

    def _targets(self, sweep: Unit) -> list[Access]:
        return [s.target for s in sweep.statements if s.target.name not in self.units.private]

    def _grid_axes(self, array: Array, targets: Sequence[Access]) -> tuple[int, ...]:
        loops = set(self.kernel.loops) - {self.time}
        walked = [
            axis
            for axis in range(len(array.shape))
            if any(loops & free_variables(target.indices[axis]) for target in targets)
        ]
        lengths = {axis: integer_value(array.shape[axis]) for axis in walked}
        return tuple([a for a, n in lengths.items() if n is None or n > _COMPONENTS] or walked)

    def _point(self, sweep: Unit) -> tuple[Expr, ...]:
        first = sweep.statements[0]
        found = {tuple(t.indices[a] for a in self.axes[t.name]) for t in self._targets(sweep)}
        names = {*sweep.loops, *self.kernel.sizes} - {self.time}
        if len(found) == 1 and all(is_affine(index, names) for index in next(iter(found))):
            return found.pop()
        if first.target.name in self.units.private:
            raise self.refusal(
                f"several points share the temporary {first.target.name!r}. Make it a rule with "
                "assignment_to_subst"
            )
        raise self.refusal(f"data or time decides which point {first.id!r} writes")

    @cached_property
    def distances(self) -> list[Distance]:
        """For each dependence and each offset between its points, the fewest steps that pass."""
        return list(dict.fromkeys(self._distances()))

    def _distances(self) -> Iterator[Distance]:
        places = [
            make_map(sweep.loops, [*point, Var(self.time)], self.kernel.sizes)
            for sweep, point in zip(self.sweeps, self.points, strict=True)
        ]
        for edge in self.units.edges:
            pairs = places[edge.source].reverse.then(edge.pairs).then(places[edge.sink])
            gaps = for_some(distances(pairs, alike(range(self.rank + 1))), self.kernel.sizes)
            if gaps.empty:
                continue
            ends = [constant_bounds(gaps, axis) for axis in range(self.rank)]
            is_near = all(own and max(map(abs, own)) <= REACH for own in ends)
            found = first_points(gaps.as_pairs(self.rank).first.flat, _DISTANCES) if is_near else []
            if not 0 < len(found) < _DISTANCES:
                source, sink = (self.sweeps[n].statements[-1].id for n in (edge.source, edge.sink))
                raise self.refusal(
                    f"{sink!r} depends on {source!r} at points that are not near its own"
                )
            for *points, steps in found:
                yield Distance(edge.source, edge.sink, steps, tuple(points), edge.is_flow)


def slope(
    needs: Sequence[Distance], ahead: Callable[[Sequence[int]], int], least: Sequence[int]
) -> tuple[int, list[int]] | None:
    """The least `s`, with a shift of at `least` for each sweep, so that no dependence falls back.

    A point's place is `ahead(point) + s*time + shift`. None if no slope will do.
    """
    gaps: dict[tuple[int, int, int], int] = {}
    for need in needs:
        key = need.source, need.sink, need.steps
        gaps[key] = min(ahead(need.points), gaps.get(key, ahead(need.points)))

    def shifts(factor: int) -> list[int] | None:
        # Longest paths, which exist unless a cycle gains.
        found = list(least)
        for _ in range(len(found) + 1):
            before = list(found)
            for (source, sink, steps), gap in gaps.items():
                found[sink] = max(found[sink], found[source] - gap - factor * steps)
            if found == before:
                return found
        return None

    steepest = sum(max(-gap, 0) for gap in gaps.values())
    if shifts(steepest) is None:
        return None
    return next((s, found) for s in range(steepest + 1) if (found := shifts(s)) is not None)
