"""When a tile is full: the conditions under which its guards hold for all of it."""

import math
from collections.abc import Collection, Container

from xfbench.codegen.instances import Instances
from xfbench.ir.affine import Linear, interval, linear
from xfbench.ir.expr import Binary, Const, Expr, Var
from xfbench.ir.polyhedra import as_comparison
from xfbench.ir.traverse import free_variables


def _worst_case(condition: Expr, instances: Instances, across: Container[str]) -> Expr | None:
    """`condition` at the least favourable values of those variables `across` that it mentions.

    None if it mentions none, or if there are no such values.
    """
    if not (isinstance(condition, Binary) and condition.op in ("<", "<=", ">", ">=")):
        return None
    sign = 1 if condition.op[0] == "<" else -1
    slack = linear(condition.right - condition.left).times(sign)
    slack.constant -= len(condition.op) == 1
    found = False
    for atom, factor in list(slack.terms.items()):
        names = free_variables(atom)
        if not any(name in across for name in names):
            continue
        ranges = {n: span for n in names if n in across and (span := instances.fixed_range(n))}
        end = interval(atom, ranges)[factor < 0]
        if math.isfinite(end):
            del slack.terms[atom]
            slack.constant += factor * int(end)
            found = True
        elif not isinstance(atom, Var):
            return None
    if not found:
        return None
    if not slack.terms:
        return Const(slack.constant >= 0)
    common = math.gcd(*slack.terms.values())
    terms = {atom: factor // common for atom, factor in slack.terms.items()}
    return as_comparison(Linear(terms, slack.constant // common), False)


def fullness(own: Instances, loops: Collection[str], also: Collection[str] = ()) -> list[Expr]:
    """Conditions under which the guards on `loops` hold for all values of `loops` and `also`.

    A guard that can never hold throughout, as in a triangle, is left out.
    """
    guards = (c for c in own.conditions if not free_variables(c).isdisjoint(loops))
    conditions = dict.fromkeys(_worst_case(guard, own, {*loops, *also}) for guard in guards)
    return [c for c in conditions if c is not None and not isinstance(c, Const)]
