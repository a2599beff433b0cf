"""Integer sets and relations whose operations are cached.

Equal text gives the same object, and the same operation on the same objects gives the same
object again. So what two statements, or two states of a history, have in common is computed once.
Tuples have no names and no nesting, only a number of dimensions. The isl objects, `set` and `map`,
are for this package alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, TypeVar

import islpy as isl

from xfbench.ir.expr import ZERO, Call, Expr, Var, compare
from xfbench.poly.encoding import System
from xfbench.poly.solver import CONTEXT, IN, OUT, PARAM, SET, isl_value, operation, solving

Names = tuple[str, ...]
Sizes = Mapping[str, int]
T = TypeVar("T")
Union = TypeVar("Union", isl.Set, isl.Map)

#: A relation of more convex pieces is simplified before it is used.
PIECES = 16
#: So many pieces are coalesced as they are.
_FEW = 3
#: More dimensions than this are projected out one by one.
_DEEP = 16


def _derived(function: Callable[[Any], T]) -> cached_property[T]:
    return cached_property(solving(function))


class Points:
    """A set of integer tuples that depends on the sizes."""

    def __init__(self, points: isl.Set) -> None:
        self.set = points
        self.dims: int = points.dim(SET)

    @_derived
    def empty(self) -> bool:
        """Whether there is no point at any size."""
        return bool(self.set.is_empty())

    @_derived
    def bounded(self) -> bool:
        """Whether there are finitely many points at each size."""
        return bool(self.set.is_bounded())

    @property
    def pieces(self) -> int:
        """Of how many convex sets this is written as the union."""
        return self.set.n_basic_set()

    @operation
    def __le__(self, other: Points) -> bool:
        return self.set.is_subset(other.set)

    def equals(self, other: Points) -> bool:
        """Whether both have the same points. (`==` asks for the same object.)"""
        return self <= other <= self

    @operation
    def __and__(self, other: Points) -> Points:
        return Points(self.set.intersect(other.set))

    @operation
    def __or__(self, other: Points) -> Points:
        return Points(coalesce(self.set.union(other.set)))

    @operation
    def __sub__(self, other: Points) -> Points:
        return Points(coalesce(self.set.subtract(other.set)))

    @operation
    def prefix(self, dims: int) -> Points:
        """The projection on the first `dims` dimensions."""
        if self.dims - dims > _DEEP:
            # Each loop of a nest asks for its own prefix, so they share the work.
            return self.prefix(dims + 1).prefix(dims)
        return Points(self.set.project_out(SET, dims, self.dims - dims))

    @operation
    def widened(self, extra: int) -> Points:
        """The points with `extra` more dimensions, which are free."""
        return Points(self.set.add_dims(SET, extra))

    @operation
    def selecting(self, start: int, stop: int) -> Relation:
        """The function from these points to their coordinates `start` to `stop`."""
        whole = self.set.identity()
        return Relation(whole.project_out(OUT, stop, self.dims - stop).project_out(OUT, 0, start))

    @operation
    def apply(self, pairs: Relation) -> Points:
        """The partners of these points."""
        return Points(self.set.apply(pairs.map))

    @operation
    def as_pairs(self, inputs: int) -> Relation:
        """From the first `inputs` coordinates of each point to its others."""
        return Relation(isl.Map.from_range(self.set).move_dims(IN, 0, OUT, 0, inputs))

    @solving
    def at(self, sizes: Sizes) -> Points:
        """The points at these sizes, without parameters."""
        points = self.set
        for number in range(points.dim(PARAM)):
            value = sizes.get(points.get_dim_name(PARAM, number) or "", 0)
            points = points.fix_val(PARAM, number, isl_value(value))
        return Points(points.project_out(PARAM, 0, points.dim(PARAM)))

    @solving
    def first(self) -> tuple[int, ...] | None:
        """The first point of a set without parameters. An open dimension gets any value."""
        if self.empty:
            return None
        points, found = self.set, []
        for number in range(self.dims):
            found.append(_least(points, number))
            points = points.fix_val(SET, number, isl_value(found[-1]))
        return tuple(found)


class Relation:
    """Pairs of integer tuples, depending on the sizes."""

    def __init__(self, pairs: isl.Map) -> None:
        self.map = pairs
        self.inputs: int = pairs.dim(IN)
        self.outputs: int = pairs.dim(OUT)

    @_derived
    def empty(self) -> bool:
        """Whether there is no pair at any size."""
        return bool(self.map.is_empty())

    @_derived
    def domain(self) -> Points:
        """The tuples on the left."""
        return Points(coalesce(self.map.domain()))

    @_derived
    def range(self) -> Points:
        """The tuples on the right."""
        return Points(coalesce(self.map.range()))

    @_derived
    def reverse(self) -> Relation:
        """Each pair turned around."""
        return Relation(self.map.reverse())

    @_derived
    def flat(self) -> Points:
        """Each pair as one tuple."""
        return Points(self.map.wrap().flatten())

    @_derived
    def rising(self) -> Relation:
        """The pairs whose left tuple is lexicographically the smaller."""
        return Relation(self.map.intersect(isl.Map.lex_lt(self.map.get_space().range())))

    @_derived
    def single_valued(self) -> bool:
        """Whether no tuple has two partners."""
        return bool(self.map.is_single_valued())

    @_derived
    def first(self) -> Relation:
        """The function that gives the lexicographically least partner."""
        return Relation(_extreme_partner(self.map, last=False))

    @_derived
    def last(self) -> Relation:
        """The function that gives the lexicographically greatest partner."""
        return self if self.single_valued else Relation(_extreme_partner(self.map, last=True))

    @_derived
    def closure(self) -> Relation | None:
        """The transitive closure, if isl finds it exactly."""
        pairs, is_exact = self.map.transitive_closure()
        return Relation(coalesce(pairs)) if is_exact else None

    @operation
    def __and__(self, other: Relation) -> Relation:
        return Relation(self.map.intersect(other.map))

    @operation
    def __or__(self, other: Relation) -> Relation:
        return Relation(coalesce(self.map.union(other.map)))

    @operation
    def __sub__(self, other: Relation) -> Relation:
        return Relation(self.map.subtract(other.map))

    @operation
    def then(self, other: Relation) -> Relation:
        """The composition: first `self`, then `other`."""
        return _product(self.map.apply_range(other.map))

    @operation
    def on(self, points: Points) -> Relation:
        """The pairs that start in `points`. Dimensions that `self` lacks are free."""
        pairs = self.map.add_dims(IN, points.dims - self.inputs)
        return _product(pairs.intersect_domain(points.set))

    @operation
    def into(self, points: Points) -> Relation:
        """The pairs that end in `points`."""
        return _product(self.map.intersect_range(points.set))

    @operation
    def outside(self, points: Points) -> Relation:
        """The pairs that do not start in `points`."""
        return Relation(self.map.subtract_domain(points.set))

    @operation
    def beside(self, other: Relation) -> Relation:
        """From each left tuple to both right tuples, joined."""
        return _product(self.map.flat_range_product(other.map))

    @operation
    def from_prefix(self, dims: int) -> Relation:
        """The relation with all but the first `dims` inputs projected out."""
        return Relation(self.map.project_out(IN, dims, self.inputs - dims))

    @solving
    def value(self, sizes: Sizes, point: Sequence[int]) -> tuple[int, ...] | None:
        """The first partner of `point`, of which only as many coordinates count as there are."""
        pairs = self.map
        for number in range(self.inputs):
            pairs = pairs.fix_val(IN, number, isl_value(point[number]))
        return Points(pairs.range()).at(sizes).first()


def _product(pairs: isl.Map) -> Relation:
    """The result of an operation that pairs each piece of one union with each of another.

    Many of those are empty or repeat each other, and would multiply with every operation.
    """
    return Relation(coalesce(pairs) if pairs.n_basic_map() > PIECES else pairs)


@operation
def points(dims: Names, conditions: tuple[Expr, ...], params: Names) -> Points:
    """The values of `dims` that satisfy the affine `conditions`."""
    return _points(System.of(dims, conditions, params))


@operation
def _points(system: System) -> Points:
    return Points(system.encode())


@operation
def function(
    dims: Names, values: tuple[Expr | None, ...], params: Names, conditions: tuple[Expr, ...] = ()
) -> Relation:
    """From the `dims` that satisfy `conditions` to the affine `values`. None is any value."""
    outputs = {f"#out{number}": value for number, value in enumerate(values)}
    equations = (compare(Var(n), "==", value) for n, value in outputs.items() if value is not None)
    return relation(dims, tuple(outputs), (*equations, *conditions), params)


@operation
def relation(
    inputs: Names, outputs: Names, conditions: tuple[Expr, ...], params: Names
) -> Relation:
    """The pairs that satisfy the affine `conditions`."""
    return points((*inputs, *outputs), conditions, params).as_pairs(len(inputs))


def variables(names: Iterable[str]) -> tuple[Expr, ...]:
    """A `Var` for each name."""
    return tuple(map(Var, names))


def union(relations: Iterable[Relation]) -> Relation | None:
    """The union, or None if it is empty."""
    parts = [part for part in relations if not part.empty]
    return reduce(Relation.__or__, parts) if parts else None


@operation
def unequal(dims: int) -> Relation:
    """The pairs of different tuples."""
    space = isl.Space.set_alloc(CONTEXT, 0, dims)
    return Relation(isl.Map.lex_lt(space).union(isl.Map.lex_gt(space)))


@operation
def differing(first: Relation, second: Relation, where: Points) -> Points | None:
    """The points of `where` at which two functions have different values, if there are any."""
    apart = first.on(where).beside(second.on(where)).into(unequal(first.outputs).flat)
    return None if apart.empty else Points(apart.map.domain())


@operation
def smallest_sizes(found: Points, params: Names, at_least: int, each: int) -> dict[str, int] | None:
    """The sizes of least sum with a point. The sum is `at_least` or more, and a size `each`.

    Negative sizes count by their magnitude, and are chosen only where nothing else will do.
    Parameters that stand for data, whose names start with "#", are made small last.
    """
    for signed in (False, True):
        sizes = {name: Call("abs", (Var(name),)) if signed else Var(name) for name in params}
        conditions = [compare(size, ">=", each * (n[0] != "#")) for n, size in sizes.items()]
        for total, is_data in (("#sizes", False), ("#data", True)):
            parts = (size for name, size in sizes.items() if name.startswith("#") == is_data)
            conditions.append(compare(Var(total), "==", sum(parts, ZERO)))
        conditions.append(compare(Var("#sizes"), ">=", at_least))
        allowed = System.of(("#sizes", "#data"), conditions, params).encode()
        allowed = allowed.intersect_params(found.set.params())
        allowed = allowed.move_dims(SET, 2, PARAM, 0, len(params))
        if least := Points(allowed).first():
            return dict(zip(params, least[2:], strict=True))
    return None


def coalesce(union: Union) -> Union:
    """The same set or relation in fewer pieces, unless isl fails on it, as it does on a few.

    isl has been seen to crash on many pieces with implicit equalities, so those are made explicit.
    """
    pieces = union.n_basic_set() if isinstance(union, isl.Set) else union.n_basic_map()
    try:
        return (union.detect_equalities() if pieces > _FEW else union).coalesce()
    except isl.Error:
        return union


def _least(points: isl.Set, number: int) -> int:
    """By bisection, since isl's lexmin and dim_min_val go wrong on some sets with divisions."""

    def sample(at_most: int | None = None) -> int | None:
        part = (
            points if at_most is None else points.upper_bound_val(SET, number, isl_value(at_most))
        )
        point = part.sample_point()
        return None if point.is_void() else int(point.get_coordinate_val(SET, number).to_python())

    value = sample()
    assert value is not None
    step = int(sample(value - 2**80) is None)
    while step:
        lower = sample(value - step)
        value, step = (value, step // 2) if lower is None else (lower, 2 * step)
    return value


def _extreme_partner(pairs: isl.Map, last: bool) -> isl.Map:
    """The function to each tuple's lexicographically last, or first, partner.

    isl's optimiser is quick, but gives up on some sound relations. Then the definition serves.
    It is an error if some tuple has no such partner.
    """
    try:
        return pairs.lexmax() if last else pairs.lexmin()
    except isl.Error:
        order = isl.Map.lex_gt if last else isl.Map.lex_lt
        best = pairs.subtract(pairs.apply_range(order(pairs.get_space().range())))
        if not pairs.domain().is_subset(best.domain()):
            raise
        return best
