"""Laying a matrix product over the lanes of a warp, as an instruction wants it."""

from collections.abc import Sequence
from typing import Annotated

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.affine import simplify
from xfbench.ir.expr import ZERO, Binary, Expr, Var, in_range
from xfbench.ir.instructions import INSTRUCTIONS, LANES, Instruction, narrowest
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement
from xfbench.ir.steps import Names, transform
from xfbench.ir.tags import LOCAL_AXES, Mode
from xfbench.ir.traverse import free_variables, substitute, walk
from xfbench.transforms.arguments import LoopNames, Query, known_loops, name_list, whole_number
from xfbench.transforms.loops.nesting import renested
from xfbench.transforms.loops.reindex import reindex
from xfbench.transforms.loops.scopes import statements_over
from xfbench.transforms.loops.splitting import check_untagged, one_each
from xfbench.transforms.loops.tagging import parse_tag, with_tags


def _chosen(name: object, kernel: Kernel, statements: Sequence[Statement], k: str) -> Instruction:
    """The instruction of that name, or else the first that keeps the types of the product."""
    if name is not None:
        if not isinstance(name, str) or name not in INSTRUCTIONS:
            raise TransformError(unknown_name("instruction", name, INSTRUCTIONS))
        return INSTRUCTIONS[name]
    parts = (part for s in statements for part in expand_statement(s, kernel).expressions[-1:])
    products = (n for part in parts for n in walk(part) if isinstance(n, Binary) and n.op == "*")
    types = [
        [narrowest(node.left).dtype, narrowest(node.right).dtype, node.dtype]
        for node in products
        if node.dtype.is_inexact and k in free_variables(node)
    ]
    fitting = [
        each
        for *factors, total in types[:1]
        for each in INSTRUCTIONS.values()
        if each.takes(factors, total)
    ]
    if not fitting:
        raise TransformError(
            f"The sum over {k!r} must be of products of two float16, bfloat16, float32 or float64 "
            "values, and those of halves must be formed in float32."
        )
    if fitting[0].lossy:
        raise TransformError(
            f"No instruction keeps {types[0][2]}. Ask for instruction={fitting[0].name!r}, if "
            f"{fitting[0].lossy}."
        )
    return fitting[0]


def _progression(values: set[int]) -> tuple[int, int]:
    """The step and the length of 0, step, 2*step and so on."""
    return min(values - {0}, default=1), len(values)


@transform
def tensorize(
    kernel: Kernel,
    inames: LoopNames,
    instruction: Annotated[str | None, Names("instruction")] = None,
    tiles: int | Sequence[int] = (1, 1),
    lanes: str = "l.0",
    outer_tags: str | Sequence[str | None] | None = None,
    within: Query = None,
) -> Kernel:
    """Give tiles of a matrix product to the tensor cores, a tile to each warp.

    Each lane gets the elements of the result that the instruction leaves in it, and the inner part
    of the summed loop is tagged with the instruction. Where a device lacks it, the loops run.

    Args:
        inames: The loops over rows and columns, and the summed loop.
        instruction: Its name, such as `"mma.m16n8k8.f64"`. By default the types choose one that
            loses no precision.
        tiles: How many of the instruction's tiles a warp keeps, down and across.
        lanes: The axis of the 32 lanes, for the loop `lane`; or two axes, such as
            `"l.0,l.1"`, for the 4 of `j_lane` and the 8 of `i_lane`.
        outer_tags: A tag for each of the loops over a warp's rows and columns, such as
            `"g.1,g.0"`, or `"l.2,l.1"` for the warps of a group.
        within: Only the statements that this query matches.

    Before:
        for i, j:  c[i,j] = sum(k, a[i,k]*b[k,j])

    After `tensorize(k, "i,j,k")`:
        for i_outer, j_outer, lane [l.0], j_slot [ilp]:
          row = 8*i_outer + lane//4;  column = 8*j_outer + 2*(lane%4) + j_slot
          c[row,column] = sum((k_outer, k_inner [mma.m8n8k4.f64]), ...)
    """
    loops = known_loops(kernel, inames)
    if len(loops) != 3:
        raise TransformError(
            f'tensorize needs the loops of rows, columns and the sum, as "i,j,k", not {inames!r}.'
        )
    for loop in loops:
        check_untagged(kernel, loop, strict=True)
    *free, k = loops
    chosen = _chosen(instruction, kernel, statements_over(kernel, loops, within), k)
    counts = [whole_number(n, "A number of tiles", 1) for n in one_each(tiles, free, "number")]
    axes = [parse_tag(axis) for axis in name_list(lanes, "axes")]
    if axes not in ([*LOCAL_AXES[:1]], [*LOCAL_AXES[:2]]):
        raise TransformError(f'lanes is "l.0" or "l.0,l.1", not {lanes!r}.')

    taken, sums = kernel.names(), chosen.c
    outers = [fresh_name(f"{loop}_outer", taken) for loop in free]
    shared = fresh_name("lane", taken)
    tags = dict(zip(outers, map(parse_tag, one_each(outer_tags, free, "tag")), strict=True))
    values: dict[str, Expr] = {}
    across: dict[str, int] = {}
    own: dict[str, int] = {}
    for axis, (loop, outer, count) in enumerate(zip(free, outers, counts, strict=True)):
        tile, slot = (fresh_name(f"{loop}_{role}", taken) for role in ("tile", "slot"))
        step, slots = _progression({sums.element(0, n)[axis] for n in range(sums.slots)})
        own |= {tile: count, slot: slots}
        if len(axes) == 1:
            spread = substitute(sums.place[axis], {"lane": Var(shared), "slot": ZERO})
            across[shared], tags[shared] = LANES, axes[0]
        else:
            lane = fresh_name(f"{loop}_lane", taken)
            apart, across[lane] = _progression({sums.element(n, 0)[axis] for n in range(LANES)})
            spread, tags[lane] = apart * Var(lane), axes[not sums.element(1, 0)[axis]]
        length = chosen.extents[sums.axes[axis]]
        start = length * count * Var(outer) + length * Var(tile)
        values[loop] = simplify(start + step * Var(slot) + spread)

    k_outer, k_inner = (fresh_name(f"{k}_{role}", taken) for role in ("outer", "inner"))
    depth, inner = chosen.extents["k"], across | own
    summing = [s.id for s in statements_over(kernel, [k], within)]
    spreading = statements_over(kernel, free, within)
    ranges = [c for loop, length in inner.items() for c in in_range(Var(loop), 0, length)]
    kernel = reindex(kernel, values, [*outers, *inner], ranges, {s.id for s in spreading})
    steps = {k: depth * Var(k_outer) + Var(k_inner)}
    kernel = reindex(kernel, steps, [k_outer, k_inner], in_range(Var(k_inner), 0, depth), summing)
    statements = [kernel.statement(key) for key in summing]
    around = [loop for s in statements for loop in s.loops if loop not in own]
    around += [n for s in statements for r in s.reductions if k_inner in r.loops for n in r.loops]
    kernel = renested(kernel, statements, [(loop, k_inner) for loop in around if loop != k_inner])
    return with_tags(kernel, {**tags, **dict.fromkeys(own, Mode.ILP), k_inner: chosen.name})
