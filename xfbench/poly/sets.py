"""Making sets and relations from a kernel's expressions, and expressions from them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

import islpy as isl

from xfbench.ir.affine import Linear, is_affine_condition
from xfbench.ir.expr import Constraint, Expr, Var, compare, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import free_variables
from xfbench.poly import relations
from xfbench.poly.decoding import conditions_of, from_pw_aff, linear_constraints
from xfbench.poly.relations import Points, Relation, coalesce
from xfbench.poly.solver import CONTEXT, PARAM, SET, operation, solving

#: About a second. In eight dimensions the hull of two pieces can take minutes.
_HULL_OPERATIONS = 3_000_000


def make_set(
    dims: Sequence[str], conditions: Iterable[Expr], params: Sequence[str], nest: Iterable[str] = ()
) -> Points:
    """The values of `dims` that satisfy the affine `conditions`, for some of the rest of `nest`."""
    every = (*dims, *(loop for loop in nest if loop not in dims))
    found = relations.points(every, tuple(conditions), tuple(params))
    return found if len(every) == len(dims) else found.prefix(len(dims))


def make_map(dims: Sequence[str], values: Iterable[Expr | None], params: Sequence[str]) -> Relation:
    """From the values of `dims` to the affine `values`. None is any value."""
    return relations.function(tuple(dims), tuple(values), tuple(params))


def split_domain(domain: Iterable[Constraint], kernel: Kernel) -> tuple[list[Expr], list[Expr]]:
    """The conditions of `domain` that isl can express, and those that depend on data."""
    affine: list[Expr] = []
    dynamic: list[Expr] = []
    for constraint in domain:
        for part in operands(constraint.expr, "and"):
            (affine if is_affine_condition(part, kernel.integers) else dynamic).append(part)
    return affine, dynamic


def domain_set(
    kernel: Kernel, dims: Sequence[str], domain: Iterable[Constraint], nest: Iterable[str] = ()
) -> Points:
    """As `make_set`, for the affine part of `domain` and the kernel's assumptions."""
    conditions, _ = split_domain([*kernel.assumptions, *domain], kernel)
    return make_set(dims, conditions, kernel.sizes, nest)


def image(points: Points, dims: Sequence[str], value: Expr) -> Points:
    """The one-dimensional set of the values that the affine `value` takes on `points`."""
    return points.apply(make_map(dims, [value], sorted(free_variables(value).difference(dims))))


@solving
def from_set(points: Points, dims: Sequence[str], given: Points | None = None) -> list[Expr]:
    """Conditions on the parameters and `dims` that pick out `points`, from among those `given`."""
    return conditions_of(points.set if given is None else points.set.gist(given.set), dims)


@solving
def from_function(function: Relation, dims: Sequence[str]) -> list[Expr]:
    """Each value of a single-valued relation, in terms of the parameters and `dims`."""
    values = isl.PwMultiAff.from_map(function.map)
    return [from_pw_aff(values.get_pw_aff(n), dims) for n in range(function.outputs)]


@solving
def inequalities(piece: Points, dims: Sequence[str]) -> list[Linear]:
    """The forms that are at least 0 on a convex set."""
    found = (c for part in piece.set.get_basic_sets() for c in linear_constraints(part, dims))
    return [side for form, equality in found for side in (form, form.times(-1))[: 1 + equality]]


@solving
def united(sets: Iterable[Points]) -> Points:
    """The union of one or more sets. Unlike `|`, it keeps their pieces, and so their strides."""
    return Points(reduce(isl.Set.union, (points.set for points in sets)))


@operation
def relaxed(points: Points) -> Points:
    """A superset without strides, quotients or remainders."""
    return Points(points.set.remove_divs())


@operation
def coalesced(points: Points) -> Points:
    """The same set in fewer pieces."""
    return Points(coalesce(points.set))


@operation
def irredundant(points: Points) -> Points:
    """The same set without the constraints that others imply."""
    return Points(points.set.remove_redundancies())


@operation
def gist(points: Points, given: Points) -> Points:
    """A simpler set that has the same points among those `given`."""
    return Points(points.set.gist(given.set))


@operation
def convex_cover(points: Points) -> tuple[Points, ...]:
    """Convex sets without strides, quotients or remainders that together hold `points`."""
    pieces = coalesced(relaxed(points)).set.get_basic_sets()
    return tuple(Points(piece.to_set()) for piece in pieces if not piece.is_empty())


@solving
def hull(points: Points) -> Points:
    """One convex superset, whose sides are parallel to the set's."""
    return Points(points.set.simple_hull().to_set())


@solving
def filled(points: Points) -> Points:
    """The least convex superset; or the set itself, where that would take long to find."""
    quota = CONTEXT.get_max_operations()
    CONTEXT.set_max_operations(min(quota, _HULL_OPERATIONS))
    try:
        return Points(points.set.polyhedral_hull().to_set())
    except isl.Error:
        return points
    finally:
        CONTEXT.set_max_operations(quota)


@operation
def freed(points: Points, dims: range) -> Points:
    """A superset in which the dimensions `dims` take any value."""
    return Points(points.set.eliminate(SET, dims.start, len(dims))) if dims else points


@solving
def for_some(points: Points, params: Iterable[str]) -> Points:
    """The points that there are at some values of these parameters."""
    found = points.set
    for name in params:
        if (position := found.find_dim_by_name(PARAM, name)) >= 0:
            found = found.project_out(PARAM, position, 1)
    return Points(found)


def parameters_of(points: Points) -> list[str]:
    """The names of the sizes that `points` depends on."""
    found = points.set.drop_unused_params()
    return [found.get_dim_name(PARAM, n) or "" for n in range(found.dim(PARAM))]


def at_sizes(points: Points, sizes: Mapping[str, int]) -> Points:
    """The points at these values of all their parameters, as a set without any."""
    names, dims = parameters_of(points), [f"#{number}" for number in range(points.dims)]
    values = make_set(dims, [compare(Var(name), "==", sizes[name]) for name in names], names)
    return Points((points & values).set.project_out_all_params())


def from_isl(points: isl.Set | isl.BasicSet) -> Points:
    """A set that a user made with islpy."""
    return Points(isl.Set(str(points), context=CONTEXT).reset_tuple_id())


def to_isl(points: Points, dims: Sequence[str]) -> isl.Set | isl.BasicSet:
    """`points` for a user of islpy: with named dimensions, and convex if it can be."""
    found = isl.Set(str(points.set)).coalesce()
    for number, name in enumerate(dims):
        found = found.set_dim_name(SET, number, name)
    return found.get_basic_sets()[0] if found.n_basic_set() == 1 else found
