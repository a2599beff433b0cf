"""Inequalities of integers as linear forms that must not be negative."""

import math
from collections.abc import Container

from xfbench.ir.affine import Linear, interval, linear
from xfbench.ir.expr import Binary, Expr, Var
from xfbench.ir.traverse import free_variables
from xfbench.lowering.instances import Instances


def slack(condition: Expr) -> Linear | None:
    """The form that is at least 0 where `condition` holds; None if that is no inequality."""
    if not (isinstance(condition, Binary) and condition.op in ("<", "<=", ">", ">=")):
        return None
    small, large = condition.left, condition.right
    if condition.op[0] == ">":
        small, large = large, small
    return linear(large - small - (len(condition.op) == 1) * 1)


def extreme(form: Linear, own: Instances, across: Container[str], greatest: bool) -> Linear | None:
    """`form` at its greatest or least, as the variables `across` go over their fixed ranges.

    A variable that has no such range stays. None if it stands inside a larger term.
    """
    result = Linear({}, form.constant)
    for atom, factor in form.terms.items():
        names = [name for name in free_variables(atom) if name in across]
        ranges = {name: span for name in names if (span := own.fixed_range(name))}
        end = interval(atom, ranges)[(factor > 0) == greatest]
        if names and math.isfinite(end):
            result.constant += factor * int(end)
        elif names and not isinstance(atom, Var):
            return None
        else:
            result.terms[atom] = factor
    return result
