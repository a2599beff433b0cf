"""Overlapped time tiles: a work-group steps a box of the grid in local memory.

The box is the tile and a halo. With each sweep, the part of it that can still be computed shrinks,
until only the tile is left.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from xfbench.errors import TransformError
from xfbench.ir.affine import Linear, linear, simplify, tidy
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import (
    ZERO,
    Access,
    Const,
    Expr,
    Select,
    Var,
    all_of,
    compare,
    extremum,
    in_range,
)
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Mode
from xfbench.ir.traverse import rewrite, substitute
from xfbench.ir.tree import positions
from xfbench.poly.relations import Points
from xfbench.poly.sets import domain_set, from_set
from xfbench.transforms.loops.reindex import prune_tags
from xfbench.transforms.loops.rescheduling import separators, shared_loops
from xfbench.transforms.loops.scopes import loop_ends
from xfbench.transforms.loops.stencils import Stencil, slope
from xfbench.transforms.loops.tagging import with_tags
from xfbench.transforms.memory.storage import with_arrays
from xfbench.transforms.memory.tile_traffic import Traffic
from xfbench.transforms.rules.uses import write_out

#: By default: the local memory that every device has, the work items of a group, and a box's width.
_BYTES, _ITEMS, _WIDTHS = 32_768, 256, {1: 2048, 2: 64, 3: 32}
#: A work item's loads are unrolled if they are so few, so that all are under way at once.
_UNROLLED = 32


@dataclass(frozen=True)
class _Margin:
    """The points at one side of the box that sweep `n` leaves out: `slope*step + shifts[n]`."""

    slope: int
    shifts: Sequence[int]
    halo: int


def _margins(stencil: Stencil, arrays: Sequence[Traffic], steps: int, axis: int) -> list[_Margin]:
    """The lower and the upper margin along an axis."""
    flows, margins = [need for need in stencil.distances if need.is_flow], []
    reaches = [[own.reach(n, axis) for own in arrays] for n in range(len(stencil.sweeps))]
    for side, sign in enumerate((-1, 1)):
        least = [max(reach[side] for reach in own) for own in reaches]
        found = slope(flows, lambda points, sign=sign: sign * points[axis], least)  # type: ignore[misc]
        assert found is not None
        margins.append(_Margin(*found, found[0] * (steps - 1) + max(found[1])))
    return margins


def _default_tile(kernel: Kernel, arrays: Sequence[Traffic], halos: Sequence[int]) -> list[int]:
    rank = len(halos)
    each = sum(kernel.itemsize(a.array.name) * math.prod(a.shape([1] * rank)) for a in arrays)
    points = max(_BYTES // max(each, 1), 1)
    width = min(_WIDTHS[rank], points)
    rows = points // width
    box = [*[[], [rows], [math.isqrt(rows)] * 2][rank - 1], width]
    if any(length <= halo for length, halo in zip(box, halos, strict=True)):
        raise TransformError(
            f"The halos take {' x '.join(map(str, halos))} points, which leaves no tile in the box "
            f"of {' x '.join(map(str, box))} that fits {_BYTES // 1024} kB. Take fewer steps, give "
            "`tile`, or try the skewed method."
        )
    return [length - halo for length, halo in zip(box, halos, strict=True)]


def _default_group(box: Sequence[int]) -> list[int]:
    left, items = _ITEMS, list[int]()
    for length in reversed(box):
        items.insert(0, min(length, left))
        left //= items[0]
    return items


def overlapped(
    kernel: Kernel,
    stencil: Stencil,
    steps: int,
    tile: Sequence[int] | None,
    group: Sequence[int] | None,
) -> Kernel:
    """The kernel with the stencil's loop in overlapped tiles of `steps` steps."""
    for need in stencil.distances:
        is_in_place = need.source > need.sink or (need.source == need.sink and any(need.points))
        if is_in_place and not need.steps:
            raise TransformError(
                f"Tiles cannot overlap, since {stencil.sweeps[need.sink].statements[-1].id!r} "
                "depends on other points of the same sweep. Try the skewed method."
            )
    arrays = [Traffic(stencil, name) for name in stencil.axes]
    margins = [_margins(stencil, arrays, steps, axis) for axis in range(stencil.rank)]
    halos = [low.halo + high.halo for low, high in margins]
    tile = tile or _default_tile(kernel, arrays, halos)
    box = [length + halo for length, halo in zip(tile, halos, strict=True)]
    taken = kernel.names()
    axes = [
        _Axis(stencil.name(number), taken, number == stencil.rank - 1, *own)
        for number, own in enumerate(zip(tile, group or _default_group(box), margins, strict=True))
    ]
    kernel = write_out(kernel, [statement.id for statement in stencil.run], list(kernel.rules))
    return _Builder(kernel, stencil, steps, axes, arrays, taken).build()


class _Axis:
    """The loops along one axis of the grid: over tiles, over work items, and within one item."""

    def __init__(
        self, base: str, taken: set[str], is_last: bool, tile: int, items: int, ends: list[_Margin]
    ) -> None:
        self.tile, (self.low, self.high) = tile, ends
        self.box = self.low.halo + tile + self.high.halo
        self.each = -(-self.box // items)
        self.items = min(items, self.box) if is_last else -(-self.box // self.each)
        self.outer, self.item, self.inner, self.load = (
            fresh_name(f"{base}_{part}", taken) for part in ("outer", "item", "inner", "load")
        )
        self.origin = simplify(tile * Var(self.outer) - self.low.halo)
        # Neighbours in memory go to neighbouring work items. Across rows, each takes a block.
        self._strides = (1, self.items) if is_last else (self.each, 1)

    def counts(self, loads: bool = False) -> dict[str, int]:
        """The length of the loop over work items and of that within one, if they are needed."""
        counts = {self.item: self.items, self.load if loads else self.inner: self.each}
        return {loop: count for loop, count in counts.items() if count > 1}

    def place(self, loads: bool = False) -> Expr:
        """The place in the box."""
        strides = {self.item: self._strides[0]}
        terms = (strides.get(loop, self._strides[1]) * Var(loop) for loop in self.counts(loads))
        return simplify(sum(terms, ZERO))


class _Builder:
    """Makes the loads, the sweeps and the stores."""

    def __init__(
        self,
        kernel: Kernel,
        stencil: Stencil,
        steps: int,
        axes: Sequence[_Axis],
        arrays: Sequence[Traffic],
        taken: set[str],
    ) -> None:
        self.kernel, self.stencil, self.axes, self.taken = kernel, stencil, axes, taken
        self.arrays = {own.array.name: own for own in arrays}
        self.ids = {statement.id for statement in kernel.statements}
        first, last = loop_ends(kernel, stencil.time, [kernel.statement(s.id) for s in stencil.run])
        if first is None or last is None:
            raise stencil.refusal("its bounds are read from data")
        outer, half, step = (
            fresh_name(f"{stencil.time}_{part}", taken) for part in ("outer", "half", "inner")
        )
        self.half, self.step = Var(half), Var(step)
        # A tile must not write what its neighbours still load, so the state goes there and back.
        is_paired = any(own.carried for own in arrays)
        self.launch = (outer, *[half] * is_paired, *(axis.outer for axis in axes))
        pair = simplify(first + (1 + is_paired) * steps * Var(outer))
        self.start = simplify(pair + steps * self.half) if is_paired else pair
        self.time = simplify(self.start + self.step)
        self.in_launch = [compare(0, "<=", Var(outer)), compare(pair, "<=", last)]
        self.in_launch += in_range(self.half, 0, 2) if is_paired else ()
        for number, axis in enumerate(axes):
            self.in_launch += in_range(axis.tile * Var(axis.outer), 0, self._extent(number))
        self.has_steps = compare(self.start, "<=", last)
        self.in_step = [*in_range(self.step, 0, steps), compare(self.time, "<=", last)]
        self.known = domain_set(kernel, (), kernel.new_constraints([compare(first, "<=", last)]))
        self.tiles = {
            name: Array(
                fresh_name(f"{name}_tile", taken),
                tuple(map(Const, own.shape([axis.box for axis in axes]))),
                own.array.dtype,
                temporary=True,
                space=Space.LOCAL,
            )
            for name, own in self.arrays.items()
        }
        self.spares = {
            name: Array(fresh_name(f"{name}_next", taken), own.array.shape, own.array.dtype, True)
            for name, own in self.arrays.items()
            if own.carried
        }

    def _extent(self, axis: int) -> Expr:
        """The grid's length: that of the longest array."""
        longest: dict[Expr, int] = {}
        for name, own in self.arrays.items():
            form = linear(own.array.shape[self.stencil.axes[name][axis]])
            base = Linear(form.terms).expr()
            longest[base] = max(form.constant, longest.get(base, form.constant))
        return extremum("max", (simplify(base + more) for base, more in longest.items()))

    def build(self) -> Kernel:
        arrays, sweeps = self.arrays.values(), range(len(self.stencil.sweeps))
        parts: list[Sequence[Statement]] = [[load] for own in arrays for load in self._loads(own)]
        parts += [[copy] for own in arrays for copy in self._fixed_level(own)]
        parts += map(self._sweep, sweeps)
        parts += [[self._store(own, own.final, own.array, True)] for own in arrays if own.final]
        for own in arrays:
            if cells := own.carried:
                targets = enumerate((self.spares[own.array.name], own.array))
                parts += [[self._store(own, cells, to, False, half)] for half, to in targets]
        statements: list[Statement] = list(parts[0])
        for before, part in pairwise(parts):
            depth = len(self.launch) + all(self.step.name in p[0].nest for p in (before, part))
            statements += [*separators(before[-1], part[0], depth, self.ids), *part]
        kernel, old = self.kernel, self.kernel.statements
        start = old.index(kernel.statement(self.stencil.run[0].id))
        whole = *old[:start], *statements, *old[start + len(self.stencil.run) :]
        kernel = replace(kernel, statements=whole)
        kernel = with_arrays(kernel, *self.tiles.values(), *self.spares.values())
        tags: dict[str, str] = {}
        for axis, across, within in zip(reversed(self.axes), GROUP_AXES, LOCAL_AXES, strict=False):
            tags |= {axis.outer: across, axis.item: within}
        if math.prod(axis.each for axis in self.axes) <= _UNROLLED:
            tags |= {axis.load: Mode.UNROLL for axis in self.axes}
        return prune_tags(with_tags(kernel, tags))

    def _over_box(self, stepped: bool, loads: bool = False) -> tuple[tuple[str, ...], list[Expr]]:
        """The loops over the box, once in a launch or in each step, and their bounds."""
        counts = {n: count for axis in self.axes for n, count in axis.counts(loads).items()}
        items = [axis.item for axis in self.axes]
        loops = sorted(counts, key=lambda loop: loop not in items)
        bounds = [c for loop in loops for c in in_range(Var(loop), 0, counts[loop])]
        nest = (*self.launch, *[self.step.name] * stepped, *loops)
        return nest, [*self.in_launch, *self.in_step * stepped, *bounds]

    def _sweep(self, number: int) -> list[Statement]:
        sweep, stencil = self.stencil.sweeps[number], self.stencil
        nest, conditions = self._over_box(stepped=True)
        values, pins = {stencil.time: self.time}, []
        for axis, index in zip(self.axes, stencil.points[number], strict=True):
            low, high = (m.slope * self.step + m.shifts[number] for m in (axis.low, axis.high))
            conditions += in_range(axis.place(), simplify(low), simplify(axis.box - high))
            gap = linear(axis.origin + axis.place() - substitute(index, values))
            loop = next((n for n in sweep.loops if abs(gap.terms.get(Var(n), 0)) == 1), None)
            if loop is None:
                pins.append(compare(index, "==", simplify(axis.origin + axis.place())))
                continue
            value = simplify(Var(loop) - gap.terms[Var(loop)] * gap.expr())
            values = {n: substitute(e, {loop: value}) for n, e in values.items()} | {loop: value}
        integers = self.kernel.integers.union(nest)

        def moved(expr: Expr) -> Expr:
            return tidy(substitute(rewrite(expr, self._in_tile), values), integers)

        domain = self.kernel.new_constraints([*conditions, *map(moved, pins)])
        places, statements = positions(self.kernel.statements), list[Statement]()
        for old in sweep.statements:
            new = old.map_exprs(moved)
            inner = (loop for loop in old.nest if loop not in values)
            new = replace(new, nest=(*nest, *inner), domain=domain + new.domain)
            if statements:
                shared = shared_loops(old.nest, places[statements[-1].id], places[old.id])
                depth = len(nest) + len(set(shared).difference(values))
                statements += separators(statements[-1], new, depth, self.ids)
            statements.append(new)
        return statements

    def _in_tile(self, node: Expr) -> Expr:
        if isinstance(node, Access) and (own := self.arrays.get(node.name)):
            return self._slot(own, node.indices) if node in own.accesses else node
        return node

    def _slot(self, own: Traffic, cell: Sequence[Expr]) -> Access:
        """Where the tile holds a cell. Levels of time take turns in its slots."""
        indices = list(cell)
        for number, axis in zip(self.stencil.axes[own.array.name], self.axes, strict=True):
            indices[number] -= axis.origin
        if own.time_axis is not None:
            indices[own.time_axis] = (cell[own.time_axis] - self.start - own.levels[0]) % len(
                own.levels
            )
        return self.tiles[own.array.name].at(*map(simplify, indices))

    def _copying(
        self, own: Traffic, cells: Points, stepped: bool, loads: bool = False
    ) -> tuple[tuple[str, ...], list[Expr], list[Expr]]:
        """The nest, the conditions and the cell of a statement that walks `cells` in the box."""
        nest, conditions = self._over_box(stepped, loads)
        grid = dict(zip(self.stencil.axes[own.array.name], self.axes, strict=True))
        cell: list[Expr] = []
        for number in range(len(own.array.shape)):
            if axis := grid.get(number):
                cell.append(simplify(axis.origin + axis.place(loads)))
                if axis.items * axis.each > axis.box:
                    conditions.append(compare(axis.place(loads), "<", axis.box))
            elif number == own.time_axis and stepped:
                cell.append(simplify(self.time + own.levels[-1]))
            else:
                loop = Var(fresh_name(f"{own.array.name}_dim_{number}", self.taken))
                nest, cell = (*nest, loop.name), [*cell, loop]
                if number == own.time_axis:
                    conditions += in_range(loop, 0, len(own.levels) - 1)
                    cell[-1] = simplify(self.start + own.levels[0] + loop)
        return nest, [*conditions, *self._among(own, cells, cell)], cell

    def _among(
        self, own: Traffic, cells: Points, cell: Sequence[Expr], given: Points | None = None
    ) -> list[Expr]:
        known = self.known.widened(cells.dims)
        values = dict(zip(own.dims, (self.time, *cell), strict=True))
        tests = from_set(cells, own.dims, known & given if given else known)
        return [tidy(substitute(test, values), self.taken) for test in tests]

    def _copy(
        self, role: str, name: str, nest: Sequence[str], tests: list[Expr], *sides: Expr
    ) -> Assignment:
        target, value = sides
        assert isinstance(target, Access)
        key, domain = fresh_name(f"{name}_{role}", self.ids), self.kernel.new_constraints(tests)
        place = self.stencil.run[0].place
        return Assignment(key, tuple(nest), domain, target, value, role=role, place=place)

    def _loads(self, own: Traffic) -> Iterator[Assignment]:
        """What fills the tile when a launch starts."""
        name, has_levels = own.array.name, len(own.levels) > 1
        cells = own.needed if own.carried or has_levels else own.fixed
        if cells is None or (own.time_axis is not None and not has_levels):
            return
        nest, tests, cell = self._copying(own, cells, False, loads=cells is own.needed)
        value: Expr = own.array.at(*cell)
        if own.carried:
            is_away = [compare(self.half, "==", 1), *self._among(own, own.carried, cell, cells)]
            value = Select(all_of(is_away), self.spares[name].at(*cell), value)
        else:
            tests.append(self.has_steps)
        yield self._copy("fetch", name, nest, tests, self._slot(own, cell), value)

    def _fixed_level(self, own: Traffic) -> Iterator[Assignment]:
        """With an axis for time, each step has boundary cells of its own."""
        if own.time_axis is not None and own.fixed:
            nest, tests, cell = self._copying(own, own.fixed, True)
            sides = self._slot(own, cell), own.array.at(*cell)
            yield self._copy("fetch", own.array.name, nest, tests, *sides)

    def _store(
        self, own: Traffic, cells: Points, target: Array, stepped: bool, half: int | None = None
    ) -> Assignment:
        nest, tests, cell = self._copying(own, cells, stepped)
        for axis in self.axes:
            tests += in_range(axis.place(), axis.low.halo, axis.low.halo + axis.tile)
        tests += [] if half is None else [compare(self.half, "==", half)]
        return self._copy(
            "store", target.name, nest, tests, target.at(*cell), self._slot(own, cell)
        )
