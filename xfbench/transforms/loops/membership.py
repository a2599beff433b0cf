"""Putting statements into more loops, and dropping loops that nothing uses."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from xfbench.errors import TransformError
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Const
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Assignment, Statement, assignments
from xfbench.ir.steps import notice, transform
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, is_local
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import shared_depth
from xfbench.poly.sets import from_set, make_set, split_domain
from xfbench.transforms.arguments import LoopNames, Query, known_loops, name_list
from xfbench.transforms.loops.reindex import prune_tags
from xfbench.transforms.loops.scopes import borrowed_domain, runs_over
from xfbench.transforms.loops.tagging import checked_axes
from xfbench.transforms.query import select


def _entered(kernel: Kernel, statement: Statement, loops: Sequence[str]) -> Statement:
    """`statement` inside `loops` too, with the bounds and places that they have elsewhere."""
    number = kernel.statements.index(statement)
    nearest = sorted(enumerate(kernel.statements), key=lambda p: abs(p[0] - number - 0.25))
    for loop in sorted(loops, key=kernel.loops.index):
        if loop in statement.loops:
            continue
        donors = [other for _, other in nearest if loop in other.nest]
        if not donors or runs_over(kernel, statement, [loop]):
            raise TransformError(f"Statement {statement.id!r} cannot enter the reduction {loop!r}.")
        known = [n for n in statement.loops if runs_over(kernel, donors[0], [n, loop])]
        added = borrowed_domain(kernel, [*known, loop], [loop], donors)
        outside = donors[0].nest[: donors[0].nest.index(loop)]
        depth = max(
            (statement.nest.index(n) + 1 for n in outside if n in statement.nest), default=0
        )
        nest = (*statement.nest[:depth], loop, *statement.nest[depth:])
        statement = replace(statement, nest=nest, domain=(*added, *statement.domain))
    return statement


@transform
def add_inames_to_insn(kernel: Kernel, inames: LoopNames, insn_match: Query) -> Kernel:
    """Repeat statements in each iteration of more loops.

    Args:
        inames: The loops. They have the bounds that they have around other statements.
        insn_match: The statements.

    Example:
        `add_inames_to_insn(k, "i", "writes:s")` turns

            s = 2*x[0]
            for i
              o[i] = s*a[i]

        into

            for i
              s = 2*x[0]
              o[i] = s*a[i]
    """
    loops = known_loops(kernel, inames)
    entered = (_entered(kernel, statement, loops) for statement in select(kernel, insn_match))
    return checked_axes(kernel.with_statements(entered))


@transform
def add_inames_for_unused_hw_axes(kernel: Kernel, within: Query = None) -> Kernel:
    """Put statements into the parallel loops that they lack.

    A statement whose target is shared along an axis stays out of that loop and runs once, since
    copies of it would race.

    Args:
        within: Only the statements that this query matches.

    Example:
        `add_inames_for_unused_hw_axes(k)` turns

            s = 2*x[0]
            for i  [l.0]
              o[i] = s*a[i]

        into

            for i  [l.0]
              s = 2*x[0]
              o[i] = s*a[i]
    """
    chosen = assignments(select(kernel, within))
    original = kernel.statements
    # Later statements first: what a statement must cover depends on where its readers run.
    for statement in reversed(chosen):
        kernel = kernel.with_statements([_entered(kernel, statement, _lacking(kernel, statement))])
    pairs = zip(pairwise(original), pairwise(kernel.statements), strict=True)
    if all(
        set(a[0].nest[: shared_depth(*a)]) <= set(b[0].nest[: shared_depth(*b)]) for a, b in pairs
    ):
        return kernel
    # A statement that stayed out would cut a loop in two, so the new loops go innermost.
    inside = (
        replace(new, nest=tuple(dict.fromkeys([*old.nest, *new.nest])))
        for old, new in zip(original, kernel.statements, strict=True)
    )
    return replace(kernel, statements=tuple(inside))


def _lacking(kernel: Kernel, statement: Assignment) -> list[str]:
    """The parallel loops over which `statement` can be repeated, each copy in its own memory."""
    array = kernel.arrays[statement.target.name]
    writers = kernel.writers(array.name)
    axes = {kernel.tags.get(loop) for writer in writers for loop in free_variables(writer.target)}
    own = {kernel.tags.get(loop) for loop in expand_statement(statement, kernel).nest}
    space = array.space if array.temporary else Space.GLOBAL
    if space == Space.AUTO and axes.intersection(GROUP_AXES):
        space = Space.GLOBAL
    elif space == Space.AUTO:
        space = Space.LOCAL if any(map(is_local, axes)) else Space.PRIVATE
    loops = []
    for axis in HARDWARE_AXES:
        candidates = [loop for loop in kernel.loops if kernel.tags.get(loop) == axis]
        if axis in own or not candidates:
            continue
        if space.is_copied_along(axis) and len(candidates) == 1:
            loops += candidates
        else:
            notice(f"Statement {statement.id!r} needs no loop on {axis}, and got none.")
    return loops


@transform
def remove_unused_inames(kernel: Kernel, inames: LoopNames | None = None) -> Kernel:
    """Drop loops that only repeat statements: no statement in them tells their iterations apart.

    A loop that a step replaced is gone already, and may be named all the same.

    Args:
        inames: Only these loops.

    Example:
        After `add_inames_to_insn(k, "i", "writes:s")` and `duplicate_inames(k, "i", "writes:s")`,
        `remove_unused_inames(k)` turns

            for i_0
              s = 2*x[0]

        into

            s = 2*x[0]
    """
    former = {loop for state in kernel.states for loop in state.loops}
    known_loops(kernel, [name for name in name_list(inames) if name not in former])
    unused = set(kernel.loops if inames is None else name_list(inames)).difference(kernel.tags)
    for statement in kernel.statements:
        statement = expand_statement(statement, kernel)
        parts = [value for _, value in statement.claims]
        parts += [statement.target, statement.value] if statement.kind == "assign" else []
        for part in (*parts, *split_domain(statement.domain, kernel)[1]):
            unused -= free_variables(part)
        if statement.kind != "assign" or statement.target in statement.reads:
            unused.difference_update(statement.nest)
        unused.difference_update(statement.reduction_loops)
    return prune_tags(kernel.with_statements(_left(kernel, s, unused) for s in kernel.statements))


def _left(kernel: Kernel, statement: Statement, loops: set[str]) -> Statement:
    """`statement` outside `loops`, run wherever those had an iteration."""
    gone = [loop for loop in statement.loops if loop in loops]
    if not gone:
        return statement
    kept = [loop for loop in statement.loops if loop not in loops]
    affine, dynamic = split_domain(statement.domain, kernel)
    points = make_set(kept, affine, kernel.sizes, gone)
    conditions = [c for c in (*from_set(points, kept), *dynamic) if c != Const(True)]
    nest = tuple(loop for loop in statement.nest if loop not in loops)
    return replace(statement, nest=nest, domain=kernel.new_constraints(conditions))
