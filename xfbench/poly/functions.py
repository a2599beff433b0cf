"""Relations as functions: extending them to all points, and writing them as expressions."""

from xfbench.ir.expr import Expr
from xfbench.poly.relations import Names, Relation
from xfbench.poly.sets import from_function
from xfbench.poly.solver import OUT, operation


@operation
def affine_hull(pairs: Relation) -> Relation:
    """The pairs that satisfy every equation that all of `pairs` do."""
    return Relation(pairs.map.affine_hull().to_map())


@operation
def composed_hull(first: Relation, second: Relation) -> Relation:
    """The `affine_hull` of `first.then(second)`, whose pieces need not be merged for it."""
    return Relation(first.map.apply_range(second.map).affine_hull().to_map())


@operation
def coordinate(pairs: Relation, number: int) -> Relation:
    """The relation to one coordinate of the partners."""
    rest = pairs.outputs - number - 1
    return Relation(pairs.map.project_out(OUT, number + 1, rest).project_out(OUT, 0, number))


def formula(function: Relation, dims: Names) -> Expr:
    """A function to one coordinate, in terms of `dims`. It has no cases if it needs none."""
    wider = affine_hull(function)
    return from_function(wider if wider.single_valued else function, dims)[0]
