"""When a tile is full: the conditions under which its guards hold for all of it."""

import math
from collections.abc import Collection, Container

from xfbench.ir.affine import Linear, slack
from xfbench.ir.expr import Const, Expr
from xfbench.ir.traverse import free_variables
from xfbench.lowering.instances import Instances
from xfbench.lowering.slack import extreme
from xfbench.poly.decoding import as_comparison


def _worst_case(condition: Expr, instances: Instances, across: Container[str]) -> Expr | None:
    """`condition` at the least favourable values of those variables `across` that it mentions.

    None if it mentions none, or if there are no such values.
    """
    form = slack(condition)
    least = form and extreme(form, instances, across, greatest=False)
    if least is None or least == form:
        return None
    if not least.terms:
        return Const(least.constant >= 0)
    common = math.gcd(*least.terms.values())
    terms = {atom: factor // common for atom, factor in least.terms.items()}
    return as_comparison(Linear(terms, least.constant // common), False)


def fullness(own: Instances, loops: Collection[str], also: Collection[str] = ()) -> list[Expr]:
    """Conditions under which the guards on `loops` hold for all values of `loops` and `also`.

    A guard that can never hold throughout, as in a triangle, is left out.
    """
    guards = (c for c in own.conditions if not free_variables(c).isdisjoint(loops))
    conditions = dict.fromkeys(_worst_case(guard, own, {*loops, *also}) for guard in guards)
    return [c for c in conditions if c is not None and not isinstance(c, Const)]
