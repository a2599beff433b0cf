"""Integer sets and relations whose operations are remembered.

Equal text gives the same object, and the same operation on the same objects gives the same
object again. So what two statements, or two states of a history, have in common is computed once.
Tuples have no names and no nesting, only a number of dimensions.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, reduce, wraps
from typing import Any, TypeVar, cast

import islpy as isl

from xfbench.caching import cached
from xfbench.ir.expr import ZERO, Call, Expr, Var, compare
from xfbench.ir.traverse import substitute
from xfbench.poly.sets import (
    IN,
    OUT,
    PARAM,
    SET,
    coalesced,
    extreme_partner,
    first_point,
    isl_value,
    make_map,
    make_relation,
    make_set,
    user_name,
)

Names = tuple[str, ...]
Sizes = Mapping[str, int]
F = TypeVar("F", bound=Callable[..., Any])

#: A relation of more convex pieces is simplified before it is used.
PIECES = 16


@cached(12_000)
def _call(operation: Callable[..., Any], *args: Any) -> Any:
    return operation(*args)


def remembered(operation: F) -> F:
    """Keep the results of `operation` in the one bounded cache of the prover."""
    return cast(F, wraps(operation)(lambda *args: _call(operation, *args)))


def forget() -> None:
    """Empty the cache."""
    _call.cache_clear()


class Points:
    """A set of integer tuples that depends on the sizes."""

    def __init__(self, points: isl.Set) -> None:
        self.set = points
        self.dims: int = points.dim(SET)

    @cached_property
    def empty(self) -> bool:
        """Whether there is no point at any size."""
        return bool(self.set.is_empty())

    @remembered
    def __and__(self, other: Points) -> Points:
        return Points(self.set.intersect(other.set))

    @remembered
    def __or__(self, other: Points) -> Points:
        return Points(coalesced(self.set.union(other.set)))

    @remembered
    def __sub__(self, other: Points) -> Points:
        return Points(coalesced(self.set.subtract(other.set)))

    @remembered
    def prefix(self, dims: int) -> Points:
        """The projection on the first `dims` dimensions."""
        return Points(self.set.project_out(SET, dims, self.dims - dims))

    @remembered
    def widened(self, extra: int) -> Points:
        """The points with `extra` more dimensions, which are free."""
        return Points(self.set.add_dims(SET, extra))

    @remembered
    def selecting(self, start: int, stop: int) -> Relation:
        """The function from these points to their coordinates `start` to `stop`."""
        whole = self.set.identity()
        return Relation(whole.project_out(OUT, stop, self.dims - stop).project_out(OUT, 0, start))

    def at(self, sizes: Sizes) -> Points:
        """The points at these sizes, without parameters."""
        points = self.set
        for number in range(points.dim(PARAM)):
            value = sizes.get(user_name(points.get_dim_name(PARAM, number) or ""), 0)
            points = points.fix_val(PARAM, number, isl_value(value))
        return Points(points.project_out(PARAM, 0, points.dim(PARAM)))

    def first(self) -> tuple[int, ...] | None:
        """The first point of a set without parameters. An open dimension gets any value."""
        return first_point(self.set)


class Relation:
    """Pairs of integer tuples, depending on the sizes."""

    def __init__(self, pairs: isl.Map) -> None:
        self.map = pairs
        self.inputs: int = pairs.dim(IN)
        self.outputs: int = pairs.dim(OUT)

    @cached_property
    def empty(self) -> bool:
        """Whether there is no pair at any size."""
        return bool(self.map.is_empty())

    @cached_property
    def domain(self) -> Points:
        """The tuples on the left."""
        return Points(coalesced(self.map.domain()))

    @cached_property
    def range(self) -> Points:
        """The tuples on the right."""
        return Points(coalesced(self.map.range()))

    @cached_property
    def reverse(self) -> Relation:
        """Each pair turned around."""
        return Relation(self.map.reverse())

    @cached_property
    def flat(self) -> Points:
        """Each pair as one tuple."""
        return Points(self.map.wrap().flatten())

    @cached_property
    def rising(self) -> Relation:
        """The pairs whose left tuple is lexicographically the smaller."""
        return Relation(self.map.intersect(isl.Map.lex_lt(self.map.get_space().range())))

    @cached_property
    def last(self) -> Relation:
        """The function that gives the lexicographically greatest partner."""
        return (
            self if self.map.is_single_valued() else Relation(extreme_partner(self.map, last=True))
        )

    @cached_property
    def closure(self) -> Relation | None:
        """The transitive closure, if isl finds it exactly."""
        pairs, is_exact = self.map.transitive_closure()
        return Relation(coalesced(pairs)) if is_exact else None

    @remembered
    def __and__(self, other: Relation) -> Relation:
        return Relation(self.map.intersect(other.map))

    @remembered
    def __or__(self, other: Relation) -> Relation:
        return Relation(coalesced(self.map.union(other.map)))

    @remembered
    def __sub__(self, other: Relation) -> Relation:
        return Relation(self.map.subtract(other.map))

    @remembered
    def then(self, other: Relation) -> Relation:
        """The composition: first `self`, then `other`."""
        return _product(self.map.apply_range(other.map))

    @remembered
    def on(self, points: Points) -> Relation:
        """The pairs that start in `points`. Dimensions that `self` lacks are free."""
        pairs = self.map.add_dims(IN, points.dims - self.inputs)
        return _product(pairs.intersect_domain(points.set))

    @remembered
    def into(self, points: Points) -> Relation:
        """The pairs that end in `points`."""
        return _product(self.map.intersect_range(points.set))

    @remembered
    def outside(self, points: Points) -> Relation:
        """The pairs that do not start in `points`."""
        return Relation(self.map.subtract_domain(points.set))

    @remembered
    def beside(self, other: Relation) -> Relation:
        """From each left tuple to both right tuples, joined."""
        return _product(self.map.flat_range_product(other.map))

    @remembered
    def from_prefix(self, dims: int) -> Relation:
        """The relation with all but the first `dims` inputs projected out."""
        return Relation(self.map.project_out(IN, dims, self.inputs - dims))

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
    return Relation(coalesced(pairs) if pairs.n_basic_map() > PIECES else pairs)


@remembered
def points(dims: Names, conditions: tuple[Expr, ...], params: Names) -> Points:
    """The values of `dims` that satisfy the affine `conditions`."""
    return _points(*_by_position(dims, conditions), params)


@remembered
def _points(dims: Names, conditions: tuple[Expr, ...], params: Names) -> Points:
    return Points(make_set(dims, conditions, params))


@remembered
def function(dims: Names, values: tuple[Expr | None, ...], params: Names) -> Relation:
    """From the values of `dims` to those of the affine `values`. None is any value."""
    return _function(*_by_position(dims, values), params)


@remembered
def _function(dims: Names, values: tuple[Expr | None, ...], params: Names) -> Relation:
    return Relation(make_map(dims, values, params))


def _by_position(dims: Names, exprs: tuple[Any, ...]) -> tuple[Names, tuple[Any, ...]]:
    """With numbers for names, so that nests which differ only in their names share all work."""
    names = tuple(f"@{number}" for number in range(len(dims)))
    renaming = dict(zip(dims, variables(names), strict=True))
    return names, tuple(expr and substitute(expr, renaming) for expr in exprs)


@remembered
def relation(
    inputs: Names, outputs: Names, conditions: tuple[Expr, ...], params: Names
) -> Relation:
    """The pairs that satisfy the affine `conditions`."""
    return Relation(make_relation(inputs, outputs, conditions, params))


def variables(names: Iterable[str]) -> tuple[Expr, ...]:
    """A `Var` for each name."""
    return tuple(map(Var, names))


def union(relations: Iterable[Relation]) -> Relation | None:
    """The union, or None if it is empty."""
    parts = [part for part in relations if not part.empty]
    return reduce(Relation.__or__, parts) if parts else None


@remembered
def unequal(dims: int) -> Relation:
    """The pairs of different tuples."""
    space = isl.Space.set_alloc(isl.DEFAULT_CONTEXT, 0, dims)
    return Relation(isl.Map.lex_lt(space).union(isl.Map.lex_gt(space)))


@remembered
def differing(first: Relation, second: Relation, where: Points) -> Points | None:
    """The points of `where` at which two functions have different values, if there are any."""
    apart = first.on(where).beside(second.on(where)).into(unequal(first.outputs).flat)
    return None if apart.empty else Points(apart.map.domain())


@remembered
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
        allowed = make_set(["#sizes", "#data"], conditions, params)
        allowed = allowed.intersect_params(found.set.params())
        allowed = allowed.move_dims(SET, 2, PARAM, 0, len(params))
        if least := Points(allowed).first():
            return dict(zip(params, least[2:], strict=True))
    return None
