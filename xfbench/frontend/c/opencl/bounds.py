"""Making conditions and indices easier to prove things of, from what is known of the launch."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import mul

from xfbench.ir.affine import Linear, is_affine_condition, linear, monomials, simplify, slack
from xfbench.ir.builder import Builder
from xfbench.ir.expr import ONE, Binary, Call, Const, Constraint, Expr, all_of, compare, in_range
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
        loose = [c for c in bounds if contains(c, Call) and _bounds_only(c, groups, statement.nest)]
        if not (loose and statement.writes):
            continue
        kept = [part for c in bounds for part in (_parts(c) if c in loose else [c])]
        for part in [part for part in kept if part not in bounds and contains(part, "//")]:
            others = [other for other in kept if other != part]
            kept = others if follows(part, [*others, *tests]) else kept
        built.statements[number] = replace(statement, domain=(*map(Constraint, (*kept, *tests)),))


def settle_strides(built: Builder, assumed: Sequence[Expr]) -> None:
    """A grid-stride loop runs once if the launch covers all, and its test is then affine."""

    def settled(condition: Expr, known: Sequence[Expr]) -> Expr:
        match condition:
            case Binary("==", Binary("%", gone, step), Const(0)) if free_variables(step):
                if follows(all_of(in_range(gone, 0, step)), known):
                    return compare(gone, "==", 0)
        return condition

    for number, statement in enumerate(built.statements):
        known = [*assumed, *statement.conditions]
        domain = tuple(Constraint(settled(condition, known)) for condition in statement.conditions)
        built.statements[number] = replace(statement, domain=domain)


def with_whole_rows(index: Expr, holds: Callable[[Expr], bool]) -> Expr:
    """`4*i*(m//4)`, as rows of vectors are indexed, is `i*m` if it `holds` that 4 divides `m`."""
    total, changed = Linear(), False
    for factors, coefficient in monomials(index).items():
        parts = list(factors)
        for number, factor in enumerate(factors if factors[1:] else ()):
            match factor:
                case Binary("//", size, Const(int(count))) if count and not coefficient % count:
                    if holds(compare(size % count, "==", 0)):
                        parts[number], coefficient, changed = size, coefficient // count, True
        total = total.plus(linear(reduce(mul, parts, ONE)), coefficient)
    return total.expr() if changed else index


def _bounds_only(bound: Expr, groups: Collection[str], nest: Sequence[str]) -> bool:
    """Whether the innermost loop in `bound` is one of `groups`."""
    own = [loop for loop in nest if loop in free_variables(bound)]
    return bool(own) and own[-1] in groups
