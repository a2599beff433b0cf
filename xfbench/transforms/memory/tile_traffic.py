"""What an overlapped tile of a stencil keeps of one array, and which cells it loads and stores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value, is_affine, simplify
from xfbench.ir.expr import FALSE, Access, Expr, Var, in_range
from xfbench.poly.accesses import ArrayReference, access_relation, references
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.relations import Points, variables
from xfbench.poly.sets import coalesced, make_map, make_set, split_domain, united
from xfbench.transforms.loops.stencils import Stencil


@dataclass(frozen=True)
class _Use:
    """An access in sweep number `sweep`, and the times and cells that it may touch."""

    sweep: int
    reference: ArrayReference
    touched: Points


class Traffic:
    """The array `name` of a stencil. Its sets have a time, and then a cell, as `dims` name them.

    Attributes:
        time_axis: The axis on which each step writes a new level, if there is one.
        levels: Those that a step touches, as offsets from the time. The last is the one written.
    """

    def __init__(self, stencil: Stencil, name: str) -> None:
        self.stencil, self.array = stencil, stencil.kernel.arrays[name]
        self.dims = (stencil.time, *(f"#{axis}" for axis in range(len(self.array.shape))))
        uses = [
            _Use(number, reference, self._touched(reference))
            for number, sweep in enumerate(stencil.sweeps)
            for statement in sweep.statements
            for reference in references(statement)
            if reference.array == name
        ]
        self._writes = [use for use in uses if use.reference.writes]
        #: The cells that each step writes, and those that any step does.
        self.writes = self._union(use.touched for use in self._writes)
        self.written = self._at_any_time(self.writes)
        # What reads only cells that never change needs no tile.
        changing = {u.reference.access for u in uses if not (u.touched & self.written).empty}
        self._uses = [use for use in uses if use.reference.access in changing]
        self.accesses = changing | {use.reference.access for use in self._writes}
        self.time_axis, self.levels = self._time_levels()

    def _touched(self, reference: ArrayReference) -> Points:
        kernel, at = self.stencil.kernel, reference.iterations
        known = (*(c.expr for c in kernel.assumptions), *at.conditions)
        indices = reference.access.indices
        return access_relation(self.dims[:1], indices, known, kernel.sizes, at.loops).flat

    def _union(self, sets: Iterable[Points]) -> Points:
        return coalesced(united([make_set(self.dims, [FALSE], self.stencil.kernel.sizes), *sets]))

    def _at_any_time(self, points: Points) -> Points:
        return coalesced(points.apply(make_map(self.dims, [None, *variables(self.dims[1:])], ())))

    def _time_levels(self) -> tuple[int | None, range]:
        array, time, grid = self.array, self.stencil.time, self.stencil.axes[self.array.name]
        found: tuple[int | None, range] = None, range(1)
        for axis in (axis for axis in range(len(array.shape)) if axis not in grid):
            offsets = {
                a: integer_value(simplify(a.indices[axis] - Var(time))) for a in self.accesses
            }
            levels = [level for level in offsets.values() if level is not None]
            if len(levels) == len(offsets) and found[0] is None:
                found = axis, range(min(levels), max(levels) + 1)
                if any(offsets[use.reference.access] != max(levels) for use in self._writes):
                    raise self._refusal("is not written at the latest time that a step touches")
            elif integer_value(array.shape[axis]) is None:
                raise self._refusal(
                    f"has an axis that is not the grid's, nor {time!r} plus a number"
                )
        return found

    def _refusal(self, reason: str) -> TransformError:
        return TransformError(
            f"Tiles cannot overlap, since {self.array.name!r} {reason}. Try the skewed method."
        )

    def reach(self, sweep: int, axis: int) -> tuple[int, int]:
        """How far below and above its own point the sweep touches the array, along a grid axis."""
        stencil, below, above = self.stencil, 0, 0
        for use in (use for use in self._uses if use.sweep == sweep):
            at, index = use.reference.iterations, self._grid_index(use.reference.access, axis)
            offset = simplify(index - stencil.points[sweep][axis])
            values = access_relation(at.loops, [offset], at.conditions, stencil.kernel.sizes).range
            if not (ends := (0, 0) if values.empty else constant_bounds(values)):
                raise stencil.refusal(f"`{use.reference.access}` is not near the point written")
            below, above = max(below, -ends[0]), max(above, ends[1])
        return below, above

    def _grid_index(self, access: Access, axis: int) -> Expr:
        return access.indices[self.stencil.axes[access.name][axis]]

    def _is_certain(self, use: _Use) -> bool:
        kernel, reference = self.stencil.kernel, use.reference
        direct = all(is_affine(index, kernel.integers) for index in reference.access.indices)
        return direct and not split_domain(reference.iterations.constraints, kernel)[1]

    @cached_property
    def inside(self) -> Points:
        """All the cells of the array."""
        pairs = zip(variables(self.dims[1:]), self.array.shape, strict=True)
        bounds = [condition for index, extent in pairs for condition in in_range(index, 0, extent)]
        return make_set(self.dims, bounds, self.stencil.kernel.sizes)

    @cached_property
    def _exposed(self) -> Points:
        """The cells that each step may use before it has written them."""
        certain = [use for use in self._writes if self._is_certain(use)]
        if self.array.temporary and len(certain) < len(self._writes):
            raise self._refusal("is a temporary that only some data makes a sweep write")
        found = self._union(
            use.touched - self._union(w.touched for w in certain if w.sweep < use.sweep)
            for use in self._uses
            if use not in certain
        )
        if self.time_axis is not None and not (found & self.writes).empty:
            raise self._refusal("is read at the time that a step writes, or written under an `if`")
        return found & self.inside

    @cached_property
    def needed(self) -> Points:
        """The cells that a tile may load: more than it uses, where that is safe and plainer."""
        used = self._at_any_time(self._exposed)
        return used if self.array.temporary else self.inside

    @cached_property
    def carried(self) -> Points | None:
        """The cells that one step hands to a later one in place, if there are any."""
        if self.time_axis is not None or (self._exposed & self.written).empty:
            return None
        return self.needed & self.written

    @cached_property
    def fixed(self) -> Points | None:
        """The cells to load that no step writes, if a step uses any."""
        return None if (self._exposed - self.written).empty else self.needed - self.written

    @cached_property
    def final(self) -> Points | None:
        """What each step writes and the next does not, if it is not `carried` and anyone cares."""
        ids = {statement.id for statement in self.stencil.run}
        later = (s for s in self.stencil.kernel.assignments if s.id not in ids)
        is_read = any(read.name == self.array.name for s in later for read in s.reads)
        if self.array.temporary and self.time_axis is None and not is_read:
            return None
        earlier = make_map(self.dims, [Var(self.dims[0]) - 1, *variables(self.dims[1:])], ())
        found = self.writes - self.writes.apply(earlier)
        found = found - self.carried if self.carried else found
        return None if found.empty else found

    def shape(self, box: Sequence[int]) -> list[int]:
        """The shape of its tile, for a box of the grid."""
        lengths = {self.time_axis: len(self.levels)}
        lengths |= dict(zip(self.stencil.axes[self.array.name], box, strict=True))
        return [lengths.get(n) or integer_value(e) or 0 for n, e in enumerate(self.array.shape)]
