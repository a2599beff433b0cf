"""Loop bounds that are read from data."""

from collections.abc import Mapping

from xfbench.ir.affine import Linear, linear
from xfbench.ir.expr import Binary, Expr, Var
from xfbench.ir.traverse import free_variables
from xfbench.ir.types import is_integer, type_of


def as_bound(condition: Expr, loop: str, types: Mapping[str, str]) -> tuple[bool, Expr] | None:
    """`condition` as a bound on `loop`: whether it is an upper one, and its inclusive value."""
    if not (isinstance(condition, Binary) and condition.op in ("<", "<=", ">", ">=")):
        return None
    if not all(is_integer(type_of(side, types)) for side in (condition.left, condition.right)):
        return None
    small, large = condition.left, condition.right
    if condition.op[0] == ">":
        small, large = large, small
    slack = linear(large - small - (len(condition.op) == 1) * 1)
    factor = slack.terms.get(Var(loop), 0)
    rest = slack.plus(Linear({Var(loop): factor}), -1)
    if not factor or loop in free_variables(rest.expr()):
        return None
    if factor < 0:
        return True, linear(rest.expr() // -factor).expr()
    return False, linear((rest.times(-1).expr() + (factor - 1)) // factor).expr()
