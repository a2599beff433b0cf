"""From the bands of isl's scheduler to a `reschedule` step."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

from xfbench import limits
from xfbench.analysis.arguments import a_kernel
from xfbench.errors import TransformError, unknown_name
from xfbench.ir.affine import simplify
from xfbench.ir.expr import ZERO, Expr, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.tags import GROUP_AXES
from xfbench.ir.traverse import free_variables
from xfbench.poly.scheduling import Band, compute_schedule, tasks_in
from xfbench.transforms.arguments import whole_number
from xfbench.transforms.loops.rescheduling import reschedule
from xfbench.transforms.loops.tagging import tag_inames
from xfbench.transforms.loops.units import Units

_FUSION = ("smart", "max", "min")
#: One loop's value for each unit, by the unit's number.
Member = Mapping[int, Expr]


@limits.timed("isl_schedule")
def isl_schedule(
    kernel: Kernel,
    fuse: str = "smart",
    tile: int | Sequence[int] | None = None,
    wavefront: bool = False,
    parallel: bool = False,
) -> Kernel:
    """Fuse, shift, skew and permute loops as isl's scheduler chooses, and tile its bands.

    The result is one `reschedule` step, and with `parallel` a `tag_inames` step. No loop may have
    a tag yet. Reductions, loops with bounds from data, and statements that pass a scalar to each
    other move whole.

    Args:
        fuse: `"smart"` fuses unless that costs a parallel or permutable loop, `"max"` wherever
            dependences allow, and `"min"` only where they form a cycle.
        tile: Tile the outermost band of two or more permutable loops in each nest: one size, or a
            list whose last also serves further loops. A tile runs in the present order.
        wavefront: If such a band has no parallel loop, run its iterations, or its tiles, along
            diagonals. The loops within a diagonal are then parallel.
        parallel: Tag the outermost parallel loops of each nest `g.N`.
    """
    if fuse not in _FUSION:
        raise TransformError(unknown_name("kind of fusion", fuse, _FUSION))
    given = [] if tile is None else list(tile) if isinstance(tile, list | tuple) else [tile]
    sizes = [whole_number(size, "A tile size", 1) for size in given]
    units = Units(a_kernel(kernel, "isl_schedule"))
    if not units.units:
        raise TransformError("The kernel has no statement to schedule.")
    # Without tiles or wavefronts, a skewed band would have nothing to run in parallel.
    outer_parallel = parallel and not wavefront
    parts = compute_schedule(units.tasks, units.edges, fuse, outer_parallel)
    never = [number for number in range(len(units.units)) if number not in tasks_in(parts)]
    writer = _Writer(units, sizes, wavefront)
    writer.write([*parts, *never], _Path())
    kernel = reschedule(kernel, writer.schedule)
    return tag_inames(kernel, writer.tags) if parallel and writer.tags else kernel


@dataclass(frozen=True)
class _Path:
    """The loops around a place in the new tree, and whether some are tagged or tiled yet."""

    loops: Mapping[str, Member] = field(default_factory=dict)
    tagged: bool = False
    reshaped: bool = False


class _Writer:
    """Names the loops of a schedule, and writes out those of each statement."""

    def __init__(self, units: Units, sizes: Sequence[int], wavefront: bool) -> None:
        self.units, self.sizes, self.wavefront = units.units, sizes, wavefront
        inner = {n for u in self.units for s in u.statements for n in s.nest[len(u.loops) :]}
        self.taken = units.kernel.names().difference(units.kernel.loops) | inner
        self.schedule: list[str] = []
        self.tags: dict[str, str] = {}

    def write(self, parts: Iterable[Band | int], path: _Path) -> None:
        for part in parts:
            if isinstance(part, Band):
                self._band(part, path)
                continue
            loops = [(name, own[part]) for name, own in path.loops.items()]
            text = ", ".join(n if value == Var(n) else f"{n} = {value}" for n, value in loops)
            ids = ", ".join(statement.id for statement in self.units[part].statements)
            self.schedule.append(f"{ids}: {text}".strip())

    def _band(self, band: Band, path: _Path) -> None:
        members, parallel = list(band.members), list(band.parallel)
        bases = self._bases(members, path)
        reshapes = band.permutable and len(members) > 1 and not path.reshaped
        tiles = reshapes and bool(self.sizes)
        if tiles:
            sizes = [*self.sizes, *[self.sizes[-1]] * len(members)]
            members = [
                {unit: simplify(value // size) for unit, value in member.items()}
                for member, size in zip(members, sizes, strict=False)
            ]
            bases = [f"{base}_outer" for base in bases]
        if reshapes and self.wavefront and not any(parallel):
            wave = {unit: simplify(sum((m[unit] for m in members), ZERO)) for unit in members[0]}
            members, bases = [wave, *members[:-1]], ["wave", *bases[:-1]]
            parallel = [False, *[True] * (len(members) - 1)]
        names = [fresh_name(base, self.taken) for base in bases]
        spread = [n for n, free in zip(names, parallel, strict=True) if free and not path.tagged]
        self.tags |= dict(zip(reversed(spread[: len(GROUP_AXES)]), GROUP_AXES, strict=False))
        loops = {**path.loops, **dict(zip(names, members, strict=True))}
        path = _Path(loops, path.tagged or bool(spread), path.reshaped or reshapes)
        if tiles:
            self._as_before(sorted(tasks_in([band])), 0, path)
        else:
            self.write(band.body, path)

    def _bases(self, members: Sequence[Member], path: _Path) -> list[str]:
        """Each loop is named after the innermost present one that it is the first to mention."""
        unit = max(members[0], key=lambda number: len(self.units[number].loops))
        used = {n for own in path.loops.values() for n in free_variables(own[unit])}
        bases = []
        for member in members:
            own = [loop for loop in self.units[unit].loops if loop in free_variables(member[unit])]
            bases.append(([loop for loop in own if loop not in used] or own or ["c"])[-1])
            used.add(bases[-1])
        return bases

    def _as_before(self, numbers: Sequence[int], depth: int, path: _Path) -> None:
        """These units, which shared `depth` loops, in the loops and the order that they have."""
        for _, group in groupby(numbers, lambda number: self.units[number].place[depth]):
            own = list(group)
            if len(self.units[own[0]].loops) == depth:
                self.write(own, path)
                continue
            loop, loops = self.units[own[0]].loops[depth], dict(path.loops)
            if not any(all(outer[n] == Var(loop) for n in own) for outer in loops.values()):
                loops[fresh_name(loop, self.taken)] = dict.fromkeys(own, Var(loop))
            self._as_before(own, depth + 1, replace(path, loops=loops))
