"""When a tile is full: the conditions under which its guards hold for all of it."""

from collections.abc import Container, Iterable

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


def fullness(instances: Iterable[Instances], across: Container[str]) -> list[Expr]:
    """Conditions that make guards hold for every value of the variables `across`.

    A guard that can never hold throughout, as in a triangle, is left out.
    """
    conditions = (_worst_case(c, own, across) for own in instances for c in own.conditions)
    return [c for c in dict.fromkeys(conditions) if c is not None and not isinstance(c, Const)]
