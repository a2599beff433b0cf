"""Whether a kernel may read an element of an array before it has written it."""

from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from xfbench.frontend.shapes import Extents, Region
from xfbench.frontend.uses import Use, uses_of
from xfbench.ir import polyhedra
from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Array
from xfbench.ir.expr import FALSE, TRUE, Expr, Var, all_of, any_of, compare, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import accesses, free_variables, substitute
from xfbench.ir.tree import positions

#: How many pairs of a write and a read isl compares for one array, before it counts as an input.
_PAIRS = 400

Places = dict[str, tuple[int, ...]]


def _is_input(uses: Sequence[Use], places: Places, extents: Extents) -> bool:
    """`uses` are those of one array, in program order. In doubt, the answer is yes."""
    writes = [use for use in uses if use.is_write]
    budget = _PAIRS
    for read in (use for use in uses if not use.is_write):
        if not writes:
            return True
        if any(_plainly_covers(write, read, places) for write in writes):
            continue
        region = extents.region(read.loops, read.conditions)
        unwritten = extents.points(region)
        for write in writes:
            budget -= 1
            if budget < 0 or unwritten.is_empty():
                break
            if (written := _written_before(write, read, places, extents)) is not None:
                unwritten = unwritten.subtract(written)
        if not unwritten.is_empty():
            return True
    return False


def with_flow(kernel: Kernel) -> Kernel:
    """The kernel with `is_input` and `is_output` found anew from its statements."""
    statements = without_rules(kernel).statements
    uses: dict[str, list[Use]] = {name: [] for name in kernel.arrays}
    for use in (use for statement in statements for use in uses_of(statement, 0)):
        uses[use.access.name].append(use)
    places = positions(statements)
    extents = Extents(kernel.sizes, [c.expr for c in kernel.assumptions], {})
    arrays = {n: with_roles(a, uses[n], places, extents) for n, a in kernel.arrays.items()}
    return replace(kernel, arrays=arrays)


def with_roles(array: Array, uses: Sequence[Use], places: Places, extents: Extents) -> Array:
    """The array with `is_input` and `is_output` set."""
    reads = not array.temporary and _is_input(uses, places, extents)
    writes = not array.temporary and any(use.is_write for use in uses)
    return replace(array, is_input=reads, is_output=writes)


def _plainly_covers(write: Use, read: Use, places: Places) -> bool:
    """Whether an earlier statement writes the same element, wherever the read happens."""
    return (
        write.access == read.access
        and places[write.statement.id] < places[read.statement.id]
        and set(write.loops) <= set(read.loops)
        and set(write.conditions) <= set(read.conditions)
        and not any(accesses(expr) for expr in (*write.access.indices, *write.conditions))
    )


def _written_before(write: Use, read: Use, places: Places, extents: Extents) -> isl.Set | None:
    """The iterations of `read` whose element `write` is sure to have written."""
    region = extents.region(write.loops, write.conditions)
    if len(region.conditions) < sum(len(operands(c, "and")) for c in write.conditions):
        return None
    primed = {loop: Var(f"{loop}'") for loop in write.loops}
    loops = (*(var.name for var in primed.values()), *read.loops)
    conditions = [substitute(condition, primed) for condition in region.conditions]
    for ours, theirs in zip(write.access.indices, read.access.indices, strict=True):
        ours, theirs = extents.known(ours), extents.known(theirs)
        if is_affine(ours - theirs, {*write.loops, *read.loops, *extents.sizes}):
            conditions.append(compare(substitute(ours, primed), "==", theirs))
        elif ours == theirs and not accesses(ours):
            same = [loop for loop in write.loops if loop in free_variables(ours)]
            conditions += [compare(primed[loop], "==", Var(loop)) for loop in same]
        else:
            return None
    points = extents.points(Region(loops, (*conditions, _earlier(write, read, places))))
    return points.project_out(polyhedra.SET, 0, len(primed))


def _earlier(write: Use, read: Use, places: Places) -> Expr:
    """That the write, in primed loops, runs before the read."""
    ours, theirs = places[write.statement.id], places[read.statement.id]
    cases: list[Expr] = []
    equal: list[Expr] = []
    for depth, loop in enumerate(write.statement.nest):
        if ours[depth] != theirs[depth] or loop not in read.loops or loop not in write.loops:
            break
        cases.append(all_of([*equal, compare(Var(f"{loop}'"), "<", Var(loop))]))
        equal.append(compare(Var(f"{loop}'"), "==", Var(loop)))
    return any_of([*cases, all_of([*equal, TRUE if ours < theirs else FALSE])])
