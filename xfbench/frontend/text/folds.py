"""`a, b = reduce(op, k, (terms), (start))`: a fold with the user's own operator on tuples."""

from dataclasses import dataclass, replace

from xfbench.errors import unknown_name
from xfbench.frontend.text.program import Assignment, Definition
from xfbench.frontend.text.resolve import Resolver
from xfbench.frontend.text.syntax import LIST
from xfbench.ir.expr import Expr, RuleCall, Var
from xfbench.ir.traverse import free_variables


@dataclass(frozen=True)
class Fold:
    """The parts of a fold, with their names resolved. `operator` is in terms of `parameters`."""

    name: str
    loops: tuple[str, ...]
    parameters: tuple[str, ...]
    operator: tuple[Expr, ...]
    terms: tuple[Expr, ...]
    start: tuple[Expr, ...]


def components(expr: Expr) -> tuple[Expr, ...]:
    """The items of a tuple or list. Anything else is its only item."""
    return expr.args if isinstance(expr, RuleCall) and expr.name == LIST else (expr,)


def read_fold(
    node: Assignment, operators: dict[str, Definition], resolver: Resolver
) -> Fold | None:
    """The fold that is the statement's value, if that is one."""
    match node.value:
        case RuleCall("reduce", (Var(name), *parts)) if name in operators:
            rule, count = operators[name], len(node.targets)
        case _:
            return None
    if len(parts) != 3:
        form = f"reduce({name}, k, term, start)"
        raise node.place.error(f"A fold is written {form}, with tuples for both.", "reduce")
    listed, terms, start = map(components, parts)
    results = components(rule.body)
    if len(rule.parameters) != 2 * len(results):
        message = f"{name} gives {len(results)} values, so it must take {2 * len(results)}"
        raise rule.place.error(f"{message}: one tuple, and then the other.", name)
    for what, found in (("targets", count), ("terms", len(terms)), ("starts", len(start))):
        if found != len(results):
            message = f"{name} gives {len(results)} values, but there are {found} {what}."
            raise node.place.error(message, name)
    loops = tuple(map(str, listed))
    for loop in loops:
        if loop not in resolver.loops:
            raise node.place.error(unknown_name("loop", loop, resolver.loops), loop)
        if loop in resolver.running or loops.count(loop) > 1:
            raise node.place.error(f"The loop {loop!r} already runs here. Fold over another.", loop)
    inner = replace(resolver, running=resolver.running.union(loops))
    own = replace(resolver, place=rule.place, parameters=rule.parameters)
    operator, first = tuple(map(own, results)), tuple(map(resolver, start))
    for loop in loops:
        if any(
            loop in free_variables(e)
            for e in (*first, *(() if loop in rule.parameters else operator))
        ):
            raise node.place.error(f"Only the terms of a fold may depend on {loop!r}.", loop)
    return Fold(name, loops, rule.parameters, operator, tuple(map(inner, terms)), first)
