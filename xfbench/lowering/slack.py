"""The extremes of a linear form over a statement's instances."""

import math
from collections.abc import Container

from xfbench.ir.affine import Linear, interval
from xfbench.ir.expr import Cast, Expr, Var, compare
from xfbench.ir.traverse import accesses, free_variables, rewrite
from xfbench.ir.types import INDEX
from xfbench.lowering.instances import Instances
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.sets import make_set


def _without_data(node: Expr) -> Expr:
    """The range of a type is no bound for a loop, which would then run through all of it."""
    return Var("#data") if isinstance(node, Cast) and node.dtype is INDEX else node


def _is_within(expr: Expr, across: Container[str]) -> bool:
    return all(name in across for name in free_variables(expr))


def _joint_range(form: Linear, own: Instances, across: Container[str]) -> tuple[int, int] | None:
    """The range of `form`, if a guard ties its variables, as where a group overhangs a tile."""
    names = free_variables(value := form.expr())
    ties = [c for c in own.conditions if _is_within(c, across) and free_variables(c) <= names]
    if all(len(free_variables(tie)) < 2 for tie in ties) or accesses(value):
        return None
    conditions = [compare(Var("#value"), "==", value), *own.conditions, *own.assumptions]
    return constant_bounds(make_set(["#value"], conditions, own.sizes, own.dims))


def extreme(form: Linear, own: Instances, across: Container[str], greatest: bool) -> Linear | None:
    """`form` at its greatest or least, as the variables `across` go over their fixed ranges.

    A variable that has no such range stays. None if it stands inside a larger term.
    """
    result = Linear({}, form.constant)
    inside = {a: factor for a, factor in form.terms.items() if _is_within(a, across)}
    if inside and (ends := _joint_range(Linear(inside), own, across)):
        return form.plus(Linear(inside, -ends[greatest]), -1)
    for atom, factor in form.terms.items():
        names = [name for name in free_variables(atom) if name in across]
        ranges = {name: span for name in names if (span := own.fixed_range(name))}
        end = interval(rewrite(atom, _without_data), ranges)[(factor > 0) == greatest]
        if names and math.isfinite(end):
            result.constant += factor * int(end)
        elif names and not isinstance(atom, Var):
            return None
        else:
            result.terms[atom] = factor
    return result
