"""Leaving out what the size of a launch says of a statement, where its guards say as much."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from xfbench.ir.affine import is_affine_condition, linear, simplify, slack
from xfbench.ir.builder import Builder
from xfbench.ir.expr import Call, Constraint, Expr, compare
from xfbench.ir.traverse import contains, free_variables, variable_names
from xfbench.poly.sets import make_set


def follows(condition: Expr, known: Sequence[Expr]) -> bool:
    """Whether `condition` is affine in the names of the `known` conditions, and implied by them."""
    given = [part for part in known if is_affine_condition(part, free_variables(part))]
    names = variable_names(*given)
    if not is_affine_condition(condition, names):
        return False
    return (make_set(names, given, ()) - make_set(names, [condition], ())).empty


def _parts(bound: Expr) -> Iterator[Expr]:
    """`i < min(a, b)` as two bounds."""
    form = slack(bound)
    for atom, factor in form.terms.items() if form else ():
        if isinstance(atom, Call) and atom.function == ("min" if factor > 0 else "max"):
            assert form is not None
            for side in atom.args:
                rest = form.plus(linear(atom), -factor).plus(linear(side), factor)
                yield from _parts(compare(simplify(rest.expr()), ">=", 0))
            return
    yield bound


def drop_loose_bounds(built: Builder, groups: Collection[str]) -> None:
    """A wavefront's launch has bounds with `min`, `max` and quotients, which isl is slow with."""
    for number, statement in enumerate(built.statements):
        count = len(statement.domain) - built.tests[statement.id]
        bounds, tests = statement.conditions[:count], statement.conditions[count:]
        loose = [
            c
            for c in bounds
            if contains(c, "min", "max") and _bounds_only(c, groups, statement.nest)
        ]
        if not (loose and statement.writes):
            continue
        kept = [part for c in bounds for part in (_parts(c) if c in loose else [c])]
        for part in [part for part in kept if part not in bounds and contains(part, "//")]:
            others = [other for other in kept if other != part]
            kept = others if follows(part, [*others, *tests]) else kept
        built.statements[number] = replace(statement, domain=(*map(Constraint, (*kept, *tests)),))


def _bounds_only(bound: Expr, groups: Collection[str], nest: Sequence[str]) -> bool:
    """Whether the innermost loop in `bound` is one of `groups`."""
    own = [loop for loop in nest if loop in free_variables(bound)]
    return bool(own) and own[-1] in groups
