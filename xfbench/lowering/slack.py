"""The extremes of a linear form over a statement's instances."""

import math
from collections.abc import Container

from xfbench.ir.affine import Linear, interval
from xfbench.ir.expr import Cast, Expr, Var
from xfbench.ir.traverse import free_variables, rewrite
from xfbench.ir.types import INDEX
from xfbench.lowering.instances import Instances


def _without_data(node: Expr) -> Expr:
    """The range of a type is no bound for a loop, which would then run through all of it."""
    return Var("#data") if isinstance(node, Cast) and node.dtype is INDEX else node


def extreme(form: Linear, own: Instances, across: Container[str], greatest: bool) -> Linear | None:
    """`form` at its greatest or least, as the variables `across` go over their fixed ranges.

    A variable that has no such range stays. None if it stands inside a larger term.
    """
    result = Linear({}, form.constant)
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
