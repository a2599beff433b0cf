"""The elements that some uses touch in one iteration of the outer loops, and a box for them."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from xfbench.errors import TransformError
from xfbench.ir.affine import Linear, is_affine, is_affine_condition, linear, simplify
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Access,
    Binary,
    Cast,
    Const,
    Expr,
    Var,
    as_written,
    compare,
    in_range,
    operands,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, free_variables, map_children, substitute
from xfbench.ir.types import INDEX
from xfbench.poly.accesses import access_relation
from xfbench.poly.bounds import (
    constant_bounds,
    lower_bounds,
    sole_value,
    symbolic_range,
)
from xfbench.poly.relations import Points, relation
from xfbench.poly.sets import (
    coalesced,
    filled,
    for_some,
    from_set,
    irredundant,
    make_map,
    make_set,
    relaxed,
    united,
)


class DataBounds:
    """Lets isl see a loop bound that is read from memory, as one more parameter."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.reads: dict[Expr, Var] = {}

    @property
    def names(self) -> list[str]:
        """The parameters that stand for what is read."""
        return [variable.name for variable in self.reads.values()]

    def hide(self, expr: Expr, reads: dict[Expr, Var]) -> Expr:
        """`expr` with a parameter for each read. New ones are added to `reads`."""
        if isinstance(expr, Cast) and expr.dtype is INDEX and isinstance(as_written(expr), Access):
            return reads.setdefault(expr, Var(f"#read{len(reads)}"))
        return (
            expr if isinstance(expr, Access) else map_children(expr, lambda e: self.hide(e, reads))
        )

    def affine(self, conditions: Iterable[Expr], varying: Collection[str]) -> list[Expr]:
        """The conditions that isl can use. What they read may not vary with `varying`."""
        usable = []
        for condition in (part for whole in conditions for part in operands(whole, "and")):
            if is_affine_condition(condition, self.kernel.integers.union(varying)):
                usable.append(condition)
            elif not any(free_variables(a).intersection(varying) for a in accesses(condition)):
                reads = dict(self.reads)
                hidden = self.hide(condition, reads)
                names = self.kernel.integers.union(v.name for v in reads.values())
                bounds_a_loop = free_variables(hidden).intersection(self.kernel.loops)
                if bounds_a_loop and is_affine_condition(hidden, names):
                    self.reads = reads
                    usable.append(hidden)
        return usable

    def reveal(self, expr: Expr) -> Expr:
        """`expr` with the reads put back."""
        return substitute(expr, {variable.name: read for read, variable in self.reads.items()})


@dataclass(frozen=True)
class Piece:
    """The points `coordinates` for the values of `loops` that satisfy the affine `conditions`."""

    coordinates: tuple[Expr, ...]
    loops: tuple[str, ...]
    conditions: tuple[Expr, ...]


@dataclass(frozen=True)
class Axis:
    """Position `p` of this axis, below `extent`, holds the coordinate `base + stride*p`."""

    base: Expr
    stride: int
    extent: Expr

    def position(self, coordinate: Expr) -> Expr:
        """Where `coordinate` is kept."""
        return simplify((coordinate - self.base) // self.stride)

    def coordinate(self, position: Expr) -> Expr:
        """What is kept at `position`."""
        return simplify(self.base + self.stride * position)


def _placeholders(count: int, kind: str) -> list[str]:
    return [f"#{kind}{number}" for number in range(count)]


class Footprint:
    """The union of some pieces, as a set whose parameters include the `outer` loops."""

    def __init__(
        self,
        data: DataBounds,
        outer: Sequence[str],
        pieces: Sequence[Piece],
        within: Sequence[Expr] = (),
    ) -> None:
        """`within` are further conditions, on `coordinate_variables`."""
        self.kernel, self.data, self.outer, self.pieces = data.kernel, data, outer, pieces
        self.params = [*self.kernel.sizes, *outer, *data.names]
        self.dims = _placeholders(len(pieces[0].coordinates), "c")
        points = united(map(self.points_of, pieces))
        self.points = coalesced(points & make_set(self.dims, within, self.params))

    def assumed(self, dims: Sequence[str]) -> Points:
        """All values of `dims`, at the sizes that the assumptions allow."""
        return make_set(dims, [c.expr for c in self.kernel.assumptions], self.params)

    def points_of(self, piece: Piece) -> Points:
        """The coordinates that `piece` takes."""
        inner = [loop for loop in piece.loops if loop not in self.outer]
        touched = access_relation((), piece.coordinates, piece.conditions, self.params, inner)
        return touched.range & self.assumed(self.dims)

    def covers(self, piece: Piece) -> bool:
        """Whether all of `piece` lies in the footprint."""
        return self.points_of(piece) <= self.points

    def solve(self, loop: str) -> Expr | None:
        """`loop` in terms of the coordinates and the outer loops, if they determine it."""
        values = []
        for piece in self.pieces:
            inner = [n for n in piece.loops if n not in self.outer]
            pairs = zip(self.dims, piece.coordinates, strict=True)
            conditions = [*piece.conditions, *(compare(Var(d), "==", c) for d, c in pairs)]
            values.append(make_set([loop], conditions, [*self.params, *self.dims], inner))
        value = sole_value(united(values))
        return value and self.data.reveal(value)

    def _outer_part(self, coordinate: Expr) -> tuple[Linear, Linear]:
        """`coordinate` as what is fixed during an iteration of the outer loops, and the rest."""
        form = linear(coordinate)
        fixed = {a: c for a, c in form.terms.items() if free_variables(a).issubset(self.params)}
        return Linear(fixed), form.plus(Linear(fixed), -1)

    def _offsets(self, number: int, base: Expr) -> Points:
        offset = Var(self.dims[number]) - base
        return self.points.apply(make_map(self.dims, [offset], self.params))

    def _lower_bounds(self, number: int) -> list[tuple[Expr, int]]:
        """Bases that follow the outer loops: `i` in `i <= k < i + 4`, or `4*i_outer // 6`."""
        return [(base, 1) for base in lower_bounds(self._offsets(number, ZERO))]

    def _bounds_move(self) -> bool:
        """Whether an inner loop's lower bound may depend on anything but constants."""
        for piece in self.pieces:
            inner = [loop for loop in piece.loops if loop not in self.outer]
            used = {name for c in piece.coordinates for name in free_variables(c)}
            alone = [free_variables(condition) for condition in piece.conditions]
            if any(alone.count({loop}) < 2 for loop in inner if loop in used):
                return True
        return False

    def _bases(self, number: int) -> list[tuple[Expr, int]]:
        """What each piece's coordinate starts from, and the stride that they all keep to."""
        parts = [self._outer_part(piece.coordinates[number]) for piece in self.pieces]
        stride = 1
        if all(fixed == parts[0][0] for fixed, _ in parts):
            steps = [c for _, rest in parts for c in rest.terms.values()]
            stride = math.gcd(*steps, *(rest.constant - parts[0][1].constant for _, rest in parts))
        return [(fixed.expr(), max(stride, 1)) for fixed, _ in parts]

    def constant_axis(self, number: int) -> Axis | None:
        """The shortest storage of a constant length for one coordinate, with a simple base."""
        candidates = self._bases(number)
        if len(set(candidates)) > 1 or self._bounds_move():
            candidates += self._lower_bounds(number)
        return self._shortest(number, candidates) or self.tight_axis(number)

    def tight_axis(self, number: int) -> Axis | None:
        """The shortest storage of a constant length that starts where the coordinate does."""
        return self._shortest(number, self._lower_bounds(number))

    def _shortest(self, number: int, candidates: Sequence[tuple[Expr, int]]) -> Axis | None:
        found = []
        for base, step in dict.fromkeys(candidates):
            if ends := constant_bounds(self._offsets(number, base)):
                low, high = ends
                found.append(((high - low) // step + 1, self.data.reveal(base + low), step))
        if not found:
            return None
        extent, base, step = min(found, key=lambda option: option[0])
        return Axis(simplify(base), step, Const(extent))

    def axis(self, number: int) -> Axis:
        """Storage for one coordinate: of a constant length, or else of one in the sizes."""
        if found := self.constant_axis(number):
            return found
        for base, stride in [*self._bases(number), (ZERO, 1)]:
            ends = self.range_over_sizes(self._offsets(number, base))
            if ends is not None:
                extent = simplify((ends[1] - ends[0]) // stride + 1)
                return Axis(simplify(base + ends[0]), stride, extent)
        if self.points.empty:
            return Axis(ZERO, 1, ONE)
        shown = self.pieces[0].coordinates[number]
        raise TransformError(f"`{shown}` has no bound in terms of the sizes: split its loop first.")

    def range_over_sizes(self, values: Points) -> tuple[Expr, Expr] | None:
        """The ends of a one-dimensional set over all iterations of the outer loops."""
        values = for_some(values, self.params[len(self.kernel.sizes) :])
        return None if values.empty else symbolic_range(values)

    def outer_axis(self, loop: str) -> Axis:
        """An axis with a place for each iteration of an outer loop."""
        values = self.points.apply(make_map(self.dims, [Var(loop)], self.params))
        low, high = self.range_over_sizes(values) or (ZERO, ZERO)
        return Axis(low, 1, simplify(high - low + 1))

    def positions(self, axes: Sequence[Axis], loops: Sequence[str | None]) -> Points:
        """The footprint as positions on those of `axes` that have a loop."""
        names = _placeholders(len(axes), "p")
        equations = [
            compare(Var(dim), "==", self.data.hide(axis.coordinate(Var(name)), self.data.reads))
            for dim, name, axis, loop in zip(self.dims, names, axes, loops, strict=True)
            if loop
        ]
        kept = [name for name, loop in zip(names, loops, strict=True) if loop]
        return self.points.apply(
            relation(tuple(self.dims), tuple(kept), tuple(equations), tuple(self.params))
        )

    def domain(
        self,
        axes: Sequence[Axis],
        loops: Sequence[str | None],
        safe: Sequence[Expr] | None = None,
        box: bool = False,
        sized_by_outer: bool = False,
    ) -> list[Expr]:
        """Conditions on the outer loops and `loops` that run through the footprint.

        A footprint with holes is rounded up to its box if the conditions `safe`, on the same
        loops, say where that does no harm. So are the iterations of the outer loops, unless the
        storage is `sized_by_outer`, and has room only for those that really occur.
        """
        names = [loop for loop in loops if loop]
        exact = coalesced(self.positions(axes, loops))
        points = coalesced(relaxed(exact))
        is_exact = points <= exact
        is_stencil = len(names) > 1 and len({piece.coordinates for piece in self.pieces}) > 1
        if safe is not None and (box or is_stencil or not is_exact or points.pieces > 1):
            pairs = [(Var(loop), axis) for loop, axis in zip(loops, axes, strict=True) if loop]
            conditions = [c for position, a in pairs for c in in_range(position, 0, a.extent)]
            outer = exact.prefix(0) if sized_by_outer else filled(relaxed(exact.prefix(0)))
            points = make_set(names, [*conditions, *safe], self.params) & outer.widened(len(names))
        elif not is_exact:
            points = exact
        found = from_set(irredundant(points), names, self.assumed(names))
        return [self.data.reveal(_rising(condition)) for condition in found]


def _rising(condition: Expr) -> Expr:
    """`x >= 0` as `0 <= x` and `x <= 7` as `x < 8`, so that bounds read as users write them."""
    match condition:
        case Binary(">=", left, right):
            return compare(right, "<=", left)
        case Binary("<=", left, Const(int(last))):
            return compare(left, "<", last + 1)
    return condition


def coordinate_variables(count: int) -> list[Var]:
    """What stands for each coordinate in `Footprint.solve` and in `within`."""
    return [Var(name) for name in _placeholders(count, "c")]


def by_coordinate(values: Sequence[Expr]) -> dict[str, Expr]:
    """What gives the `coordinate_variables` these values."""
    return dict(zip(_placeholders(len(values), "c"), values, strict=True))


def bounds_of(access: Access, kernel: Kernel, names: Collection[str]) -> list[Expr] | None:
    """The conditions for `access` to be within its array, if they are affine in `names`."""
    pairs = list(zip(access.indices, kernel.arrays[access.name].shape, strict=True))
    if not all(is_affine(part, names) for pair in pairs for part in pair):
        return None
    return [condition for index, length in pairs for condition in in_range(index, 0, length)]
