"""Turning an update in a loop into a reduction."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from xfbench.errors import TransformError
from xfbench.ir.expr import (
    Binary,
    Cast,
    Const,
    Constraint,
    Expr,
    Neutral,
    Reduce,
    combine,
    operands,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import COMBINERS
from xfbench.ir.rules import expand
from xfbench.ir.statement import Statement
from xfbench.ir.steps import transform
from xfbench.ir.traverse import accesses, children, free_variables
from xfbench.ir.types import WEAK, promote, stored, type_of, variable_types
from xfbench.transforms import placement
from xfbench.transforms.arguments import LoopNames, Query, known_loops
from xfbench.transforms.query import select
from xfbench.transforms.reductions.reshaping import nested

_NEUTRAL = {"sum": 0, "product": 1}


def _beside(expr: Expr, target: Expr, op: str) -> list[tuple[Expr, bool]] | None:
    """What `expr` combines `target` with, each with whether it is subtracted.

    Only the operations on the way to `target` are opened, since others may have another type.
    """
    if expr == target:
        return []
    minus = op == "sum" and isinstance(expr, Binary) and expr.op == "-"
    if not minus and len(operands(expr, COMBINERS[op])) < 2:
        return None
    left, right = children(expr)
    if (found := _beside(left, target, op)) is not None:
        return [*found, (right, minus)]
    found = None if minus else _beside(right, target, op)
    return None if found is None else [(left, False), *found]


def as_update(kernel: Kernel, statement: Statement) -> tuple[str, Expr] | None:
    """The reduction and the term of a statement such as `x = x + term` or `x = x - term`."""
    for op in COMBINERS:
        parts = _beside(statement.value, statement.target, op) or []
        reads = (read for part, _ in parts for read in accesses(expand(part, kernel)))
        if parts and all(read.name != statement.target.name for read in reads):
            wide = _as_wide_as_the_update(kernel, statement, [part for part, _ in parts])
            terms = (-term if minus else term for term, (_, minus) in zip(wide, parts, strict=True))
            return op, reduce(partial(combine, op), terms)
    return None


def _starts_empty(kernel: Kernel, place: int, op: str, reduced: Statement) -> bool:
    """Whether the statement before `place` sets just the elements of `reduced` to nothing."""
    start = kernel.statements[place - 1]
    is_literal = isinstance(start.value, Const) and start.value.value == _NEUTRAL.get(op)
    return (
        place > 0
        and start.target == reduced.target
        and (is_literal or start.value == Neutral(op))
        and set(start.loops) == set(reduced.loops)
        and {c.expr for c in start.domain} == {c.expr for c in reduced.domain}
    )


def _as_wide_as_the_update(kernel: Kernel, statement: Statement, parts: list[Expr]) -> list[Expr]:
    """A reduction accumulates in the type of its terms, where the update did so in the target's."""
    types = variable_types(kernel)
    owns = [type_of(expand(part, kernel), types) for part in parts]
    # A literal or an index takes the type of a typed operand by itself.
    typed = any(own not in WEAK for own in owns)

    def widened(part: Expr, own: str) -> Expr:
        wide = promote(types[statement.target.name], own)
        return part if stored(own) == wide or (typed and own in WEAK) else Cast(wide, part)

    return list(map(widened, parts, owns))


def _reduced(kernel: Kernel, statement: Statement, loops: Sequence[str]) -> Kernel:
    found = as_update(kernel, statement)
    if found is None or free_variables(statement.target).intersection(loops):
        raise TransformError(
            f"{statement.id!r} is not an update of one element, such as `s += x`, throughout "
            f"{', '.join(loops)}."
        )
    op, term = found
    own = tuple(loop for loop in statement.loops if loop in loops)
    origin = statement.origin.loops if statement.origin else statement.labels
    labels = tuple(label for label in origin if free_variables(label[1]).intersection(own))
    # Split as if all the loops were reduced, which sorts the constraints into outer and inner.
    whole = nested(kernel, Reduce(op, statement.loops, statement.domain, term), own)
    inner = whole.body if len(own) < len(statement.loops) else whole
    assert isinstance(inner, Reduce)
    domain: tuple[Constraint, ...] = whole.domain if inner is not whole else ()
    total = replace(inner, labels=labels)
    value = combine(op, statement.target, total)
    others = tuple(label for label in origin if label not in labels)
    reduced = replace(
        statement, value=value, domain=domain, origin=None, labels=others, atomic=False
    )
    place = placement.index_of(kernel, statement.id)
    merged = _starts_empty(kernel, place, op, reduced)
    statements = list(kernel.statements)
    statements[place] = replace(reduced, value=total, labels=()) if merged else reduced
    kernel = replace(kernel, statements=tuple(statements))
    return placement.remove(kernel, place - 1) if merged else kernel


@transform
def update_to_reduction(kernel: Kernel, inames: LoopNames, within: Query = None) -> Kernel:
    """Write an update such as `+=` in some loops as a reduction over them.

    A statement just before it that sets the same elements to 0 becomes part of the reduction.

    Args:
        inames: The loops.
        within: Only the statements that this query matches.

    Example:
        `update_to_reduction(k, "j")` turns

            for i
              for j
                o[i] = o[i] + a[i, j]

        into

            for i
              o[i] = o[i] + sum(j, a[i, j])
    """
    loops = known_loops(kernel, inames)
    chosen = [s for s in select(kernel, within) if loops and set(loops) <= set(s.loops)]
    if not chosen:
        raise TransformError(f"No statement runs over {inames!r}.")
    for statement in chosen:
        kernel = _reduced(kernel, statement, loops)
    return kernel
