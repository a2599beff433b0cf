"""Explaining a loop's bounds."""

from collections.abc import Sequence
from dataclasses import replace

from xfbench import limits
from xfbench.analysis.arguments import a_kernel, a_name
from xfbench.analysis.results import Bounds, Explanation, Reason
from xfbench.ir.affine import Linear, is_affine_condition, linear, simplify, slack
from xfbench.ir.expr import (
    Binary,
    Call,
    Const,
    Constraint,
    Expr,
    Select,
    Var,
    any_of,
    compare,
    extremum,
    operands,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.tags import GROUP_AXES, is_hardware, is_local
from xfbench.ir.traverse import accesses, free_variables, map_children
from xfbench.poly.accesses import Iterations, binding
from xfbench.poly.bounds import greatest, least, solved_for, stride
from xfbench.poly.relations import Points
from xfbench.poly.sets import make_set, split_domain


@limits.timed("explain")
def explain(kernel: Kernel, loop: str) -> Explanation:
    """A loop's bounds, the constraints that give them, and the step that brought each in.

    The bounds are in terms of the sizes, the loops outside `loop`, and the hardware ids. Each
    statement owns its domain, so statements that share the loop may differ in them.
    """
    loop = a_name(loop, "loop", a_kernel(kernel, "explain").loops)
    users: dict[tuple[Iterations, tuple[str, ...]], list[str]] = {}
    for written in kernel.statements:
        for scope in binding(expand_statement(written, kernel), [loop]):
            key = replace(scope, labels=()), _outer(kernel, scope, loop)
            users.setdefault(key, []).append(written.id)
    found: list[Bounds] = []
    for (scope, outer), ids in users.items():
        bounds = _bounds(kernel, scope, loop, outer)
        same = next((b for b in found if replace(b, statements=()) == bounds), None)
        if same is None:
            found.append(replace(bounds, statements=tuple(dict.fromkeys(ids))))
        else:
            everyone = tuple(dict.fromkeys([*same.statements, *ids]))
            found[found.index(same)] = replace(same, statements=everyone)
    step = len(kernel.earlier)
    while step and loop in kernel.earlier[step - 1].loops:
        step -= 1
    return Explanation(loop, kernel.tags.get(loop), step, _step_text(kernel, step), tuple(found))


def _step_text(kernel: Kernel, number: int) -> str:
    return str(kernel.states[number].step) if 0 < number <= len(kernel.earlier) else "the original"


def _outer(kernel: Kernel, scope: Iterations, loop: str) -> tuple[str, ...]:
    """The loops whose values are known when `loop` starts."""
    tag, before = kernel.tags.get(loop), scope.loops[: scope.loops.index(loop)]

    def is_known(other: str) -> bool:
        theirs = kernel.tags.get(other)
        if not is_hardware(tag):
            return other in before or is_hardware(theirs)
        if theirs in GROUP_AXES:
            return is_local(tag) or other in before
        return other in before and (is_local(tag) or not is_local(theirs))

    return tuple(other for other in scope.loops if other != loop and is_known(other))


def _bounds(kernel: Kernel, scope: Iterations, loop: str, outer: tuple[str, ...]) -> Bounds:
    parts = [Constraint(e, c.step) for c in scope.constraints for e in operands(c.expr, "and")]
    parts = list({part.expr: part for part in reversed(parts)}.values())[::-1]
    affine = [part for part in parts if is_affine_condition(part.expr, kernel.integers)]
    assumed = split_domain(kernel.assumptions, kernel)[0]
    params = [*kernel.sizes, *outer]
    inner = [other for other in scope.loops if other not in outer]

    def values(constraints: Sequence[Constraint]) -> Points:
        return make_set([loop], [*assumed, *(c.expr for c in constraints)], params, inner)

    whole = values(affine)
    lowers: list[Expr] = [Const(0)]
    uppers: list[Expr] = [Const(-1)]
    if not whole.empty:
        lowers, uppers = ([_readable(e)] if e else [] for e in (least(whole), greatest(whole)))
        beyond = [compare(Var(loop), "<", low) for low in lowers]
        beyond += [compare(Var(loop), ">", high) for high in uppers]
        outside = make_set([loop], [any_of(beyond)], params) & whole.prefix(0).widened(1)
        for part in reversed(list(affine)):
            fewer = [other for other in affine if other is not part]
            if (values(fewer) & outside).empty:
                affine = fewer
    reasons = list(affine)
    for part in (part for part in parts if not is_affine_condition(part.expr, kernel.integers)):
        below, above = _read_off(part.expr, loop)
        lowers, uppers = lowers + below, uppers + above
        reasons += [part] if below or above else []
    needs = {name for end in (*lowers, *uppers) for name in free_variables(end)}
    hardware = {n: kernel.tags[n] for n in outer if n in needs and is_hardware(kernel.tags.get(n))}
    return Bounds(
        statements=(),
        lower=extremum("max", lowers) if lowers else None,
        upper=extremum("min", uppers) if uppers else None,
        stride=stride(whole),
        reasons=tuple(Reason(c.expr, c.step, _step_text(kernel, c.step)) for c in reasons),
        loops=tuple(name for name in outer if name in needs and name not in hardware),
        hardware_ids=hardware,
        sizes=tuple(name for name in kernel.sizes if name in needs),
        data=tuple(dict.fromkeys(str(a) for end in (*lowers, *uppers) for a in accesses(end))),
    )


def _readable(bound: Expr) -> Expr:
    """isl writes `(34 - x) // 9` as `(8*x + 7) // 9 - x + 3`. Put it back."""
    if isinstance(bound, Call | Select):
        return map_children(bound, _readable)
    form = linear(bound)
    for atom, coefficient in form.terms.items():
        if isinstance(atom, Binary) and atom.op == "//" and coefficient == 1:
            rest = form.plus(Linear({atom: 1}), -1)
            if rest.terms.keys() & linear(atom.left).terms.keys():
                return simplify(atom.left + atom.right * rest.expr()) // atom.right
    return bound


def _read_off(condition: Expr, loop: str) -> tuple[list[Expr], list[Expr]]:
    """The lower or upper bound that a comparison with data puts on `loop`."""
    ends = solved_for(loop, filter(None, [slack(condition)]))
    lower, upper = ([simplify(e) for e in side if loop not in free_variables(e)] for side in ends)
    return lower, upper
