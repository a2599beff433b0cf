"""When a tile is full: the conditions under which its guards hold for all of it."""

from collections.abc import Collection, Container

from xfbench.codegen.instances import Instances
from xfbench.ir.affine import linear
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
        if isinstance(atom, Var) and atom.name in across:
            span = instances.fixed_range(atom.name)
            if span is not None:
                del slack.terms[atom]
                slack.constant += factor * int(span[factor < 0])
                found = True
        elif any(name in across for name in free_variables(atom)):
            return None
    if not found:
        return None
    return as_comparison(slack, False) if slack.terms else Const(slack.constant >= 0)


def fullness(own: Instances, loops: Collection[str], also: Collection[str] = ()) -> list[Expr]:
    """Conditions under which the guards on `loops` hold for all values of `loops` and `also`.

    A guard that can never hold throughout, as in a triangle, is left out.
    """
    guards = (c for c in own.conditions if not free_variables(c).isdisjoint(loops))
    conditions = dict.fromkeys(_worst_case(guard, own, {*loops, *also}) for guard in guards)
    return [c for c in conditions if c is not None and not isinstance(c, Const)]
