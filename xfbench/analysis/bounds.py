"""Explaining a loop's bounds."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import islpy as isl

from xfbench.analysis.arguments import a_kernel, a_name
from xfbench.analysis.results import Bounds, Explanation, Reason
from xfbench.analysis.sites import Iterations, scoped_nodes, statement_scope
from xfbench.ir.affine import Linear, is_affine_condition, linear, simplify
from xfbench.ir.expr import (
    Binary,
    Call,
    Const,
    Constraint,
    Expr,
    Reduce,
    Select,
    Var,
    extremum,
    operands,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement
from xfbench.ir.tags import GROUP_AXES, is_hardware, is_local
from xfbench.ir.traverse import accesses, free_variables, map_children
from xfbench.poly.sets import SET, from_pw_aff, make_set, split_domain

_Ends = tuple[isl.PwAff | None, isl.PwAff | None]


def explain(kernel: Kernel, loop: str) -> Explanation:
    """A loop's bounds, the constraints that give them, and the step that brought each in.

    The bounds are in terms of the sizes, the loops outside `loop`, and the hardware ids. Each
    statement owns its domain, so statements that share the loop may differ in them.
    """
    loop = a_name(loop, "loop", a_kernel(kernel, "explain").loops)
    users: dict[tuple[Iterations, tuple[str, ...]], list[str]] = {}
    for written in kernel.statements:
        for scope in _scopes(expand_statement(written, kernel), loop):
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


def _scopes(statement: Statement, loop: str) -> Iterator[Iterations]:
    if loop in statement.loops:
        yield statement_scope(statement)
    elif loop in statement.nest:
        for node, scope in scoped_nodes(statement):
            if isinstance(node, Reduce) and loop in node.loops:
                yield scope.inside(node, statement)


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
    parts = [Constraint(e, c.step) for c in scope.domain for e in operands(c.expr, "and")]
    parts = list({part.expr: part for part in reversed(parts)}.values())[::-1]
    affine = [part for part in parts if is_affine_condition(part.expr, kernel.integers)]
    assumed = split_domain(kernel.assumptions, kernel)[0]
    inner = [other for other in scope.loops if other != loop and other not in outer]

    def values(constraints: Sequence[Constraint]) -> isl.Set:
        conditions = [*assumed, *(c.expr for c in constraints)]
        points = make_set([loop, *inner], conditions, [*kernel.sizes, *outer])
        return points.project_out(SET, 1, len(inner))

    whole = values(affine)
    lowers: list[Expr] = [Const(0)]
    uppers: list[Expr] = [Const(-1)]
    stride = 1
    if not whole.is_empty():
        ends = _ends(whole)
        outside = _beyond(ends, whole.get_space())
        stride = whole.get_stride(0).to_python()
        for part in reversed(list(affine)):
            fewer = [other for other in affine if other is not part]
            if all(values(fewer).is_disjoint(side) for side in outside):
                affine = fewer
        lowers, uppers = ([] if end is None else [_readable(from_pw_aff(end))] for end in ends)
    reasons = list(affine)
    for part in parts:
        if not is_affine_condition(part.expr, kernel.integers) and (end := _read_off(part, loop)):
            (uppers if end[0] else lowers).append(end[1])
            reasons.append(part)
    needs = {name for end in (*lowers, *uppers) for name in free_variables(end)}
    hardware = {n: kernel.tags[n] for n in outer if n in needs and is_hardware(kernel.tags.get(n))}
    return Bounds(
        statements=(),
        lower=extremum("max", lowers) if lowers else None,
        upper=extremum("min", uppers) if uppers else None,
        stride=max(stride, 1),
        reasons=tuple(Reason(c.expr, c.step, _step_text(kernel, c.step)) for c in reasons),
        loops=tuple(name for name in outer if name in needs and name not in hardware),
        hardware_ids=hardware,
        sizes=tuple(name for name in kernel.sizes if name in needs),
        data=tuple(dict.fromkeys(str(a) for end in (*lowers, *uppers) for a in accesses(end))),
    )


def _ends(values: isl.Set) -> _Ends:
    # A constraint that only defines a quotient would pass for a bound.
    values = values.coalesce()
    hull = values.remove_divs()
    low = values.dim_min(0) if hull.dim_has_lower_bound(SET, 0) else None
    return low, values.dim_max(0) if hull.dim_has_upper_bound(SET, 0) else None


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


def _beyond(ends: _Ends, space: isl.Space) -> list[isl.Set]:
    """The values below the lower end, and those above the upper one."""
    orders = isl.Map.lex_gt(space), isl.Map.lex_lt(space)
    pairs = zip(ends, orders, strict=True)
    return [isl.Set.from_pw_aff(end).apply(order) for end, order in pairs if end is not None]


def _read_off(constraint: Constraint, loop: str) -> tuple[bool, Expr] | None:
    """The bound that a comparison with data puts on `loop`, and whether it is an upper one."""
    expr = constraint.expr
    if not (isinstance(expr, Binary) and expr.op in ("<", "<=", ">", ">=")):
        return None
    slack = linear(expr.right - expr.left if expr.op[0] == "<" else expr.left - expr.right)
    factor = slack.terms.get(Var(loop), 0)
    rest = slack.plus(Linear({Var(loop): factor}, len(expr.op) == 1), -1).expr()
    if not factor or loop in free_variables(rest):
        return None
    return factor < 0, simplify(rest // -factor if factor < 0 else -(rest // factor))
