"""New loops for several statements at once, from an affine schedule."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from xfbench import limits
from xfbench.errors import TransformError, unknown_name
from xfbench.frontend import parse_expression
from xfbench.ir.affine import Linear, integer_value, is_affine, linear, simplify, tidy
from xfbench.ir.expr import TRUE, Binary, Expr, Var, compare
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment, Separator, Statement
from xfbench.ir.steps import transform
from xfbench.ir.traverse import contains, free_variables, rewrite, substitute
from xfbench.ir.tree import positions, shared_depth
from xfbench.poly.decoding import as_comparison
from xfbench.poly.functions import coordinate
from xfbench.poly.sets import from_function, make_map
from xfbench.transforms.arguments import identifier, name_list
from xfbench.transforms.loops.reindex import prune_tags
from xfbench.transforms.loops.tagging import checked_axes
from xfbench.transforms.rules.uses import write_out

#: A statement's new loops, outermost first, each with its value in the present ones.
Loops = Mapping[str, Expr]


@transform
def reschedule(kernel: Kernel, schedule: str | Sequence[str]) -> Kernel:
    """Give statements new loops and a new order, by an affine schedule.

    The statements run in the order listed, and neighbours share the outer loops that have the
    same names. Present loops that the new ones leave open stay inside them, shared as before.
    `xb.isl_schedule` computes such a schedule, and records this step.

    Args:
        schedule: Lines such as `"s: t, x = 2*t + i"`, in a list or joined by `;`. Each has the ids
            of statements, and their loops from the outermost. A value is affine in the present
            loops and the sizes, and may hold `//` and `%`. A name alone keeps that loop.

    Example:
        `reschedule(k, ["first: i", "second: i = j + 1"])` turns

            for i
              t[i] = a[i]  {id=first}
            for j
              o[j] = t[j + 1]  {id=second}

        into

            for i
              t[i] = a[i]
              o[i - 1] = t[i]
    """
    texts = schedule if isinstance(schedule, list) else [schedule]
    parts = (re.split(r"[;\n]", text) if isinstance(text, str) else ["?"] for text in texts)
    lines = [line for part in parts for line in part if line.strip()]
    if not lines or not all(name_list(line.rpartition(":")[0]) for line in lines):
        raise TransformError(
            'A schedule has a line for each statement, such as "s: t, x = i + t", '
            f"and is not {schedule!r}."
        )
    loops: dict[str, Loops] = {}
    for keys, _, text in (line.rpartition(":") for line in lines):
        for key in name_list(keys):
            if key in loops:
                raise TransformError(f"The statement {key!r} is named twice.")
            loops[key] = _read(kernel, kernel.assignment(key), text)
    return rescheduled(kernel, loops)


def _read(kernel: Kernel, statement: Assignment, text: str) -> dict[str, Expr]:
    entries = list(_entries(text))
    limits.enforce("The depth of a loop nest", len(entries), limits.LOOP_DEPTH)
    loops: dict[str, Expr] = {}
    for entry in entries:
        left, equals, right = entry.partition("=")
        name = identifier(left)
        if name in loops:
            raise TransformError(f"The loop {name!r} is named twice for {statement.id!r}.")
        if name in kernel.names() and name not in kernel.loops:
            raise TransformError(f"The name {name!r} is already in use.")
        if not equals and name not in statement.nest:
            raise TransformError(unknown_name(f"loop of {statement.id!r}", name, statement.nest))
        loops[name] = value = parse_expression(right, kernel) if equals else Var(name)
        if not is_affine(value, {*statement.loops, *kernel.sizes}):
            own = ", ".join(statement.loops) or "it has none"
            raise TransformError(
                f"`{value}` is not affine in the sizes and the loops of {statement.id!r} ({own})."
                + " A reduction's loops stay innermost." * bool(statement.reduction_loops)
            )
    return loops


def _entries(text: str) -> Iterator[str]:
    """The parts between the commas that stand outside all brackets."""
    entry = ""
    for piece in text.split(","):
        entry += piece
        if entry.count("(") > entry.count(")"):
            entry += ","
            continue
        yield from [entry] if entry.strip() else []
        entry = ""
    yield from [entry] if entry else []


def rescheduled(kernel: Kernel, schedule: Mapping[str, Loops]) -> Kernel:
    """The kernel with these statements, in this order, inside these loops."""
    kernel = write_out(kernel, schedule, list(kernel.rules))
    numbers = [number for number, s in enumerate(kernel.statements) if s.id in schedule]
    for statement in kernel.statements[numbers[0] : numbers[-1]]:
        if statement.id not in schedule and statement.kind != "nop":
            if statement.is_barrier:
                raise TransformError(f"Statements cannot move past the barrier {statement.id!r}.")
            raise TransformError(
                f"Statement {statement.id!r} stands among those of the schedule. List it too."
            )
    places, ids = positions(kernel.statements), {s.id for s in kernel.statements}
    moved = [_moved(kernel, kernel.assignment(key), loops) for key, loops in schedule.items()]
    statements: list[Statement] = [moved[0]]
    for first, second in pairwise(moved):
        # Loops that are not listed keep their identity, which their name does not tell.
        depth = min(len(schedule[first.id]), len(schedule[second.id]))
        before = kernel.statement(first.id).nest, places[first.id], places[second.id]
        shared = shared_loops(*before)
        while depth < shared_depth(first, second) and first.nest[depth] in shared:
            depth += 1
        statements += [*separators(first, second, depth, ids), second]
    whole = *kernel.statements[: numbers[0]], *statements, *kernel.statements[numbers[-1] + 1 :]
    return checked_axes(prune_tags(replace(kernel, statements=whole)))


def shared_loops(nest: Sequence[str], ours: Sequence[int], theirs: Sequence[int]) -> Sequence[str]:
    """The loops of `nest` that hold both of two places of the tree."""
    pairs = enumerate(zip(ours, theirs, strict=False))
    return nest[: next(depth for depth, (a, b) in pairs if a != b)]


def separators(first: Statement, second: Statement, depth: int, ids: set[str]) -> list[Separator]:
    """A `nop` to stand between two neighbours, if they would share more than `depth` loops."""
    if shared_depth(first, second) <= depth:
        return []
    loops = second.nest[:depth]
    inner = second.nest[depth:]
    domain = (c for c in second.domain if free_variables(c.expr).isdisjoint(inner))
    return [Separator(fresh_name("nop", ids), loops, tuple(domain))]


def _moved(kernel: Kernel, statement: Assignment, loops: Loops) -> Assignment:
    old = statement.loops
    loops = {name: simplify(value) for name, value in loops.items()}
    kept: dict[str, Expr] = {}
    for loop in old:
        if _solved(kernel, old, [*loops.values(), *kept.values()], loop) is None:
            kept[loop] = Var(loop)
    for name in (*kept, *statement.reduction_loops):
        if name in loops:
            raise TransformError(
                f"Statement {statement.id!r} still needs its present loop {name!r}. "
                "Give the new loop another name."
            )
    new = {**loops, **kept}
    names = {f"#{number}": Var(name) for number, name in enumerate(new)}
    solved = ((loop, _solved(kernel, old, list(new.values()), loop)) for loop in old)
    values = {loop: substitute(value, names) for loop, value in solved if value}
    integers = kernel.integers.union(new)

    def in_new_loops(expr: Expr) -> Expr:
        return tidy(substitute(expr, values), integers)

    moved = statement.map_exprs(in_new_loops)
    ties = _ties({name: in_new_loops(value) for name, value in new.items()})
    inner = (loop for loop in statement.nest if loop in kept or loop not in old)
    return replace(moved, nest=(*loops, *inner), domain=kernel.new_constraints(ties) + moved.domain)


def _solved(kernel: Kernel, old: Sequence[str], given: Sequence[Expr], loop: str) -> Expr | None:
    """The present `loop` in terms of `#0`, `#1` and so on, which are `given`, if they fix it."""
    if Var(loop) in given:
        return Var(f"#{given.index(Var(loop))}")
    names = [f"#{number}" for number in range(len(given))]
    plain = [None if contains(value, "//", "%") else value for value in given]
    for values in dict.fromkeys([tuple(plain), tuple(given)]):
        back = coordinate(make_map(old, values, kernel.sizes).reverse, old.index(loop))
        if back.single_valued:
            return from_function(back, names)[0]
    return None


def _ties(values: Mapping[str, Expr]) -> Iterable[Expr]:
    """The conditions under which each new loop has its value, where that is not always so."""
    quotients = {v: Var(name) for name, v in values.items() if _divisor(v) and v != Var(name)}
    for name, value in values.items():
        if quotients.get(value) != Var(name):
            value = rewrite(value, lambda node: quotients.get(node, node))
        form = linear(Var(name) - value)
        floors = [atom for atom in form.terms if not isinstance(atom, Var)]
        if len(floors) == 1 and form.terms[floors[0]] == -1 and (divisor := _divisor(floors[0])):
            # A tile's loop is bounded by two inequalities, which isl finds easier than a floor.
            assert isinstance(floors[0], Binary)
            start = form.plus(Linear({floors[0]: 1})).times(divisor).expr()
            yield compare(start, "<=", floors[0].left)
            yield compare(floors[0].left, "<", simplify(start + divisor))
        elif (form.terms or form.constant) and (tie := as_comparison(form, True)) != TRUE:
            yield tie


def _divisor(expr: Expr) -> int | None:
    return integer_value(expr.right) if isinstance(expr, Binary) and expr.op == "//" else None
