"""Turning an update in a loop into a reduction."""

from collections.abc import Sequence
from dataclasses import replace

from xfbench.analysis.updates import Update, as_update, plain_update
from xfbench.errors import TransformError
from xfbench.ir.expr import Const, Constraint, Reduce, combine, convert, neutral
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import COMBINERS
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.steps import transform
from xfbench.ir.traverse import free_variables
from xfbench.transforms import placement
from xfbench.transforms.arguments import LoopNames, Query, known_loops
from xfbench.transforms.query import select
from xfbench.transforms.reductions.factors import spelled_out
from xfbench.transforms.reductions.reshaping import nested


def as_reduction(kernel: Kernel, statement: Assignment) -> Update | None:
    """The statement as an update, if a reduction can stand for many of them."""
    update = as_update(statement.target, statement.value)
    is_plain = plain_update(expand_statement(statement, kernel))
    return update if update and is_plain and update.op in COMBINERS else None


def _starts_empty(kernel: Kernel, place: int, op: str, reduced: Assignment) -> bool:
    """Whether the statement before `place` sets just the elements of `reduced` to nothing."""
    start = kernel.statements[place - 1]
    return (
        place > 0
        and start.kind == "assign"
        and start.target == reduced.target
        and isinstance(start.value, Const)
        and start.value.value == neutral(op, start.value.dtype).value
        and set(start.loops) == set(reduced.loops)
        and set(start.conditions) == set(reduced.conditions)
    )


def _reduced(kernel: Kernel, statement: Statement, loops: Sequence[str]) -> Kernel:
    if (
        statement.kind != "assign"
        or (found := as_reduction(kernel, statement)) is None
        or free_variables(statement.target).intersection(loops)
    ):
        raise TransformError(
            f"{statement.id!r} is not an update of one element, such as `s += x`, throughout "
            f"{', '.join(loops)}."
        )
    op, term, target = found.op, spelled_out(found.term), statement.target
    own = tuple(loop for loop in statement.loops if loop in loops)
    origin = statement.origin.loops if statement.origin else statement.labels
    labels = tuple(label for label in origin if free_variables(label[1]).intersection(own))
    # Split as if all the loops were reduced, which sorts the constraints into outer and inner.
    whole = nested(kernel, Reduce(op, statement.loops, statement.domain, term), own)
    inner = whole.body if len(own) < len(statement.loops) else whole
    assert isinstance(inner, Reduce)
    domain: tuple[Constraint, ...] = whole.domain if inner is not whole else ()
    total = replace(inner, labels=labels)
    # An infinite start would replace a target that is NaN, where no term does.
    skips_nan = op in ("min", "max") and term.dtype.is_inexact
    beside = replace(total, op=f"nan{op}") if skips_nan else total
    value = convert(combine(op, convert(target, term.dtype), beside), target.dtype)
    others = tuple(label for label in origin if label not in labels)
    reduced = replace(
        statement, value=value, domain=domain, origin=None, labels=others, atomic=False
    )
    place = placement.index_of(kernel, statement.id)
    merged = _starts_empty(kernel, place, op, reduced)
    alone = replace(reduced, value=convert(total, target.dtype), labels=())
    kernel = kernel.with_statements([alone if merged else reduced])
    return placement.remove(kernel, place - 1) if merged else kernel


@transform
def update_to_reduction(kernel: Kernel, inames: LoopNames, within: Query = None) -> Kernel:
    """Write an update such as `+=` in some loops as a reduction over them.

    A statement just before it that sets the same elements to 0 becomes part of the reduction.
    Beside a target that may be NaN, `max` becomes `nanmax`, which is NaN if no term is a number.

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
