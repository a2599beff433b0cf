"""Computing a whole tile of accumulators where only part of it is wanted."""

from collections.abc import Sequence
from dataclasses import replace

from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value
from xfbench.ir.arrays import Space
from xfbench.ir.expr import (
    ZERO,
    Access,
    Const,
    Expr,
    Reduce,
    Var,
    compare,
    convert,
    in_range,
    operands,
)
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.steps import transform
from xfbench.ir.tags import Mode
from xfbench.ir.traverse import free_variables
from xfbench.poly.bounds import constant_range
from xfbench.poly.relations import Points
from xfbench.poly.sets import (
    coalesced,
    domain_set,
    for_some,
    from_set,
    gist,
    make_set,
    relaxed,
)
from xfbench.transforms import placement
from xfbench.transforms.arguments import LoopNames, known_loops
from xfbench.transforms.loops.tagging import with_tags
from xfbench.transforms.memory.footprint import DataBounds, Footprint, Piece
from xfbench.transforms.memory.privatizing import loop_extent
from xfbench.transforms.memory.storage import with_arrays
from xfbench.transforms.reductions.realize import realize_reduction
from xfbench.transforms.reductions.reshaping import nested


def _rounded(kernel: Kernel, statement: Assignment, loops: Sequence[str]) -> Assignment:
    """`statement` over all values of `loops`, wherever it ran for one."""
    box: list[Expr] = []
    for loop in loops:
        start, extent = loop_extent(kernel, [statement], loop)
        if (length := integer_value(extent)) is None:
            raise TransformError(
                f"{loop!r} has no constant length. Split it, and name its inner part."
            )
        box += in_range(Var(loop), start, (integer_value(start) or 0) + length)
    split = nested(kernel, Reduce("sum", statement.loops, statement.domain, ZERO), loops)
    outside = split.domain if len(loops) < len(statement.loops) else ()
    # `nested` gives a superset, but tiles in global memory exist only where there was work.
    others = [loop for loop in statement.loops if loop not in loops]
    exact = domain_set(kernel, others, statement.domain, loops)
    if not (hull := domain_set(kernel, others, outside)) <= exact:
        box += from_set(exact, others, hull)
    return replace(statement, domain=outside + kernel.new_constraints(box))


def _spare(
    data: DataBounds, coordinates: Sequence[Expr], shared: Sequence[str], pair: Sequence[Statement]
) -> Points:
    """What the second of `pair` reads and the first does not, in an iteration of `shared`."""
    conditions = [data.affine(s.conditions, s.loops) for s in pair]
    old, new = (
        Footprint(data, shared, [Piece(tuple(coordinates), statement.loops, tuple(domain))])
        for statement, domain in zip(pair, conditions, strict=True)
    )
    # Under a condition on data that isl cannot see, the first may have read nothing.
    parts = [{part for c in s.conditions for part in operands(c, "and")} for s in pair]
    unseen = any(not data.affine([part], pair[0].loops) for part in parts[0] - parts[1])
    return gist(new.points if unseen else new.points - old.points, new.assumed(new.dims))


def _clipped(
    kernel: Kernel, points: Points, element: Access, loops: Sequence[str], outer: Sequence[str]
) -> Points:
    """`points`, within the axes whose length is in the sizes, and so cannot grow."""
    pairs = zip(element.indices, kernel.arrays[element.name].shape, strict=True)
    bounds = [c for i, n in pairs if integer_value(n) is None for c in in_range(i, 0, n)]
    params = [*kernel.sizes, *outer]
    inside = make_set(loops, bounds, params)
    assumed = make_set(loops, [c.expr for c in kernel.assumptions], params)
    return points if (points & assumed) <= inside else points & inside


def _cleared(kernel: Kernel, read: Access, before: Assignment, after: Assignment) -> Kernel:
    """Set to 0 the elements of a tile that `after` reads and `before` did not."""
    place = placement.writers(kernel, [read.name])[0]
    shared = placement.shared_between(kernel, place, placement.index_of(kernel, after.id))
    # Their values do not matter, so once for the whole reduction is enough.
    start_of_sum = kernel.writers(after.target.name)[0]
    outer = [loop for loop in shared if loop in start_of_sum.loops]
    fixed = {*outer, *kernel.sizes}
    axes = [axis for axis, index in enumerate(read.indices) if free_variables(index) - fixed]
    data = DataBounds(kernel)
    points = _spare(data, [read.indices[axis] for axis in axes], shared, (before, after))
    exact = for_some(points, (loop for loop in shared if loop not in outer))
    if (points := coalesced(relaxed(exact))).empty:
        return kernel
    array, taken = kernel.arrays[read.name], kernel.names()
    shape, indices = list(array.shape), list(read.indices)
    loops = [fresh_name(f"{read.name}_clear_{axis}", taken) for axis in axes]
    for number, axis in enumerate(axes):
        last, length = constant_range(exact, number)[1], integer_value(shape[axis])
        if last is not None and length is not None:
            shape[axis] = Const(max(length, last + 1))
            if last != constant_range(points, number)[1]:
                points &= make_set(loops, [compare(Var(loops[number]), "<=", last)], ())
        indices[axis] = Var(loops[number])
    element = array.at(*indices)
    kernel = with_arrays(kernel, replace(array, shape=tuple(shape)))
    conditions = map(data.reveal, from_set(_clipped(kernel, points, element, loops, outer), loops))
    name, domain = (
        placement.fresh_id(kernel, f"clear_{read.name}"),
        kernel.new_constraints(conditions),
    )
    clear = Assignment(
        name, (*outer, *loops), domain, element, convert(ZERO, array.dtype), role="clear"
    )
    start = placement.run_inside(kernel, place, outer).start
    kernel = placement.insert_apart(kernel, start, clear, outer)
    return with_tags(
        kernel, dict.fromkeys(loops, Mode.AUTO if array.space == Space.LOCAL else None)
    )


@transform
def round_up_tiles(kernel: Kernel, inames: LoopNames) -> Kernel:
    """Let a reduction run over all of a partial tile, so that only its result needs a guard.

    The reduction is realized. What it reads along these loops must have been fetched into
    temporaries, whose spare elements are set to 0.

    Args:
        inames: Loops within a tile, around the reduction.

    Example:
        `round_up_tiles(k, "j_inner")` turns

            acc[j_inner] = acc[j_inner] + a[k]*t[k, j_inner]    where 4*j_outer + j_inner < m
            o[4*j_outer + j_inner] = acc[j_inner]               where 4*j_outer + j_inner < m

        into

            t[p, q] = 0                                         where 4*j_outer + q >= m
            acc[j_inner] = acc[j_inner] + a[k]*t[k, j_inner]
            o[4*j_outer + j_inner] = acc[j_inner]               where 4*j_outer + j_inner < m
    """
    loops = known_loops(kernel, inames)

    def has_loops(statement: Statement) -> bool:
        return bool(loops) and set(loops) <= set(statement.loops)

    while reducing := [s.id for s in kernel.statements if has_loops(s) and s.reduction_loops]:
        kernel = realize_reduction(kernel, reducing[0])
    helpers = [s for s in kernel.assignments if has_loops(s) and s.role in ("init", "update")]
    if not helpers:
        raise TransformError(f"No reduction stands in {inames!r}.")
    for helper in helpers:
        rounded = _rounded(kernel, helper, loops)
        kernel = kernel.with_statements([rounded])
        for read in dict.fromkeys(expand_statement(helper, kernel).reads):
            fillers = [writer.role for writer in kernel.writers(read.name)]
            # A scalar that a step has given an element for each iteration is a tile too.
            was = kernel.reference.arrays.get(read.name)
            was_scalar = was and was.temporary and not was.shape and read != helper.target
            if {"fetch", "tile"} & {*fillers} or (
                was_scalar and free_variables(read).intersection(loops)
            ):
                kernel = _cleared(kernel, read, helper, rounded)
    return kernel
