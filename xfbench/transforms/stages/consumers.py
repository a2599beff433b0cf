"""Computing a consumer inside a loop of its producer, as soon as its inputs are complete."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from xfbench.errors import TransformError
from xfbench.ir.affine import is_affine, is_affine_condition
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, ZERO, Expr, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import LoopTag, Mode, is_local
from xfbench.ir.traverse import accesses, free_variables
from xfbench.poly.accesses import access_relation
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.relations import Relation
from xfbench.poly.sets import coalesced, from_set, make_set
from xfbench.transforms import placement
from xfbench.transforms.loops.moving import gathered
from xfbench.transforms.loops.tagging import with_tags
from xfbench.transforms.memory.footprint import Axis, DataBounds, Footprint, Piece
from xfbench.transforms.memory.shrinking import shrink_temporary
from xfbench.transforms.memory.storage import with_arrays
from xfbench.transforms.rules.uses import Occurrence, argument
from xfbench.transforms.stages.producers import footprint_of, with_own_copies
from xfbench.transforms.stages.stage import (
    Stage,
    insert_stage,
    inside,
    loops_up_to,
    shared,
    uses_of,
    with_cells,
    without,
)


def producers_in(kernel: Kernel, writers: Sequence[Assignment], loop: str) -> list[Assignment]:
    """The statements of the last run of `loop` before `writers` whose results those read."""
    stage = Stage(kernel, writers, [loop])
    read = {access.name for statement in stage.statements for access in statement.reads}
    earlier = kernel.statements[: placement.index_of(kernel, writers[0].id)]
    found = [
        s
        for s in earlier
        if s.kind == "assign" and loop in s.loops and s.target.name in read
        if s.id not in stage.ids
    ]
    return [s for s in found if loop in shared(kernel, s, found[-1])]


def _affine(kernel: Kernel, use: Occurrence) -> list[Expr]:
    known = kernel.integers.union(use.loops)
    conditions = (*(c.expr for c in kernel.assumptions), *use.conditions)
    return [condition for condition in conditions if is_affine_condition(condition, known)]


def _touched(
    kernel: Kernel, use: Occurrence, loops: Sequence[str], axes: Sequence[int]
) -> Relation:
    """From `loops` to these axes of the elements of `use`, though its other loops be empty."""
    indices = [use.args[axis] for axis in axes]
    inner = [
        n for n in use.loops if n not in loops and any(n in free_variables(i) for i in indices)
    ]
    inner = [loop for loop in inner if loop not in kernel.sizes]
    known = {*loops, *inner, *kernel.sizes}
    conditions = [c for c in _affine(kernel, use) if free_variables(c) <= known]
    return access_relation(loops, indices, conditions, kernel.sizes, inner)


def _near_axes(kernel: Kernel, reads: Sequence[Occurrence], dims: Sequence[str]) -> list[int]:
    """The axes along which an element of the consumer reads a bounded neighbourhood."""

    def is_near(use: Occurrence, index: Expr) -> bool:
        others = free_variables(index).intersection(use.loops).difference(dims)
        values = (make_set([n], _affine(kernel, use), kernel.sizes, use.loops) for n in others)
        follows = not others or bool(free_variables(index).intersection(dims))
        is_known = is_affine(index, kernel.integers.union(dims))
        return is_known and follows and None not in map(constant_bounds, values)

    axes = range(len(reads[0].args))
    return [axis for axis in axes if all(is_near(use, use.args[axis]) for use in reads)]


def _shrunk(kernel: Kernel, name: str, outer: Sequence[str], space: Space) -> Kernel:
    """A temporary that is used only in `outer`, with room for what is alive at once."""
    array = kernel.arrays[name]
    uses = uses_of(kernel, name, kernel.assignments)
    if not (array.temporary and array.shape and all({*outer} <= {*use.loops} for use in uses)):
        return kernel
    users = [kernel.statement(key) for key in dict.fromkeys(use.statement for use in uses)]
    every = range(len(array.shape))
    is_direct = all(is_affine(index, kernel.integers) for use in uses for index in use.args)
    if not (is_direct and {*outer} <= {*shared(kernel, users[0], users[-1])}):
        return kernel
    if not reduce(or_, (_touched(kernel, use, outer, every) for use in uses)).reverse.single_valued:
        if any(
            name == cell.name for s in users for c in s.constraints for cell in accesses(c.expr)
        ):
            return kernel
        kernel = shrink_temporary(kernel, name)
        return with_arrays(kernel, replace(kernel.arrays[name], space=space))
    footprint = footprint_of(kernel, name, uses, outer, every)
    axes = {n: axis for n in every if (axis := footprint.axis(n)).extent != ONE}
    tile = replace(array, shape=tuple(a.extent for a in axes.values()), space=space, layout=None)
    element = tile.at(*(axis.position(argument(n)) for n, axis in axes.items()))
    kernel = with_arrays(kernel.with_statements(with_cells(s, name, element) for s in users), tile)
    return with_own_copies(kernel, name, outer)


def _ready(
    kernel: Kernel,
    producers: Sequence[Assignment],
    consumer: Sequence[Assignment],
    outer: Sequence[str],
    dims: Sequence[str],
) -> Footprint:
    """The elements `dims` of the consumer whose last input is written in one turn of `outer`."""
    # In a loop that the consumer is in already, it keeps its iteration.
    fixed = [loop for loop in outer if any(loop in s.loops for s in consumer)]
    turns = [loop for loop in outer if loop not in fixed]
    given = replace(kernel, sizes=(*kernel.sizes, *fixed))
    alone, times = replace(given, statements=tuple(consumer)), list[Relation]()
    for source in dict.fromkeys(s.target.name for s in producers):
        reads = [u for u in uses_of(alone, source, consumer) if not u.is_write]
        writes = [u for u in uses_of(given, source, producers) if u.is_write]
        near = _near_axes(alone, reads, [*fixed, *dims]) if reads else []
        if reads and not (near or fixed):
            raise TransformError(
                f"An element of {consumer[-1].target.name!r} reads {source!r} from all iterations "
                f"of {outer[-1]!r}, so it cannot be computed in one of them."
            )
        times += (
            _touched(alone, read, dims, near).then(_touched(given, write, turns, near).reverse)
            for read in reads
            for write in writes
        )
    if not times:
        raise TransformError(
            f"{consumer[-1].target.name!r} is computed from what all iterations of {outer[-1]!r} "
            "leave behind, so it cannot be computed in one of them."
        )
    found = from_set(coalesced(reduce(or_, times).last.flat), [*dims, *turns])
    piece = Piece(tuple(map(Var, dims)), tuple(dims), tuple(found))
    return Footprint(DataBounds(kernel), outer, [piece])


def move_consumer(
    kernel: Kernel, writers: Sequence[Assignment], loop: str, space: Space, tag: LoopTag | None
) -> Kernel:
    """Compute each element of `writers` in the iteration that finishes what it reads."""
    producers, name = producers_in(kernel, writers, loop), writers[0].target.name
    last = producers[-1]
    outer = [n for n in loops_up_to(kernel, last, loop) if all(n in s.loops for s in producers)]
    stage = Stage(kernel, writers, [n for n in shared(kernel, last, writers[0]) if n in outer])
    taken = kernel.names()
    dims = {axis: fresh_name(f"{name}_dim_{axis}", taken) for axis in stage.separable_axes()}
    statements, tags = stage.by_element(dims, outer, taken)
    footprint = _ready(kernel, producers, statements, outer, list(dims.values()))
    axes = {n: footprint.tight_axis(i) or Axis(ZERO, 1, ZERO) for i, n in enumerate(dims.values())}
    loops = [None if axis.extent == ONE else dim for dim, axis in axes.items()]
    conditions = kernel.new_constraints(footprint.domain(list(axes.values()), loops))
    values = {n: a.base if a.extent == ONE else a.coordinate(Var(n)) for n, a in axes.items()}
    made = [inside(kernel, statement, outer, values, conditions) for statement in statements]

    # A feeder that other statements read stays for them too.
    others = [s for s in kernel.assignments if s.id not in stage.ids]
    needed = {access.name for statement in others for access in statement.reads} - {name}
    if staying := [s.target.name for s in stage.statements if s.target.name in needed]:
        raise TransformError(
            f"{name!r} is computed from {staying[0]!r}, which lives only in its loops and serves "
            "other statements too. Turn that into a rule first, with assignment_to_subst."
        )
    run = placement.run_inside(kernel, placement.index_of(kernel, last.id), ())
    members = [s for s in kernel.statements[run.start : run.stop] if s.id not in stage.ids]
    if stage.ids.isdisjoint(s.id for s in kernel.statements[run.start : run.stop]):
        kernel = gathered(kernel, {*stage.ids, *(s.id for s in members)}, force=True)
    kernel = without(kernel, stage.ids)
    kernel = placement.put_outermost(kernel, placement.index_of(kernel, last.id), outer)
    place = placement.run_inside(kernel, placement.index_of(kernel, last.id), outer).stop
    kernel = insert_stage(kernel, place, stage, made, outer)

    if tag is None and any(is_local(kernel.tags.get(n)) for n in last.loops if n not in outer):
        tag = Mode.AUTO
    kernel = with_tags(kernel, {**tags, **dict.fromkeys(filter(None, loops), tag)})
    for source in dict.fromkeys(s.target.name for s in producers):
        kernel = _shrunk(kernel, source, outer, space)
    return kernel
