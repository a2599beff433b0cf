"""Fusing the reductions over a row, and what uses them, into one launch."""

from collections.abc import Collection
from typing import Literal

from xfbench.errors import TransformError, unknown_name
from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ZERO, Access, Var, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import without_rules
from xfbench.ir.steps import notice, transform
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Mode, is_local
from xfbench.ir.traverse import free_variables
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.relations import variables
from xfbench.poly.sets import domain_set
from xfbench.transforms.arguments import LoopNames, known_loops, whole_number
from xfbench.transforms.loops.reindex import prune_tags, reindex
from xfbench.transforms.loops.tagging import with_tags
from xfbench.transforms.memory.privatizing import widen
from xfbench.transforms.parameters import assume
from xfbench.transforms.reductions.folds import find_fold, parallelize_fold
from xfbench.transforms.stages.alignment import Rows, aligned, row_axes
from xfbench.transforms.stages.columns import Spread, column_loops, passes_of
from xfbench.transforms.stages.keeping import Keeper, at_home, cells_of
from xfbench.transforms.stages.stage import without_idle_nops

_KEEP = {
    "auto": (Space.PRIVATE, Space.LOCAL),
    "private": (Space.PRIVATE,),
    "local": (Space.LOCAL,),
    "none": (),
}
#: A work item's turns are unrolled up to this many, so that its part of a row can be registers.
_UNROLLED_TURNS = 32


def _walks_row(rows: Rows, access: Access) -> bool:
    """Whether an access has the indices of a row, and others that vary."""
    inner = (access.indices[axis] for axis in rows.inner_axes(access))
    return bool(row_axes(access, rows.loops)) and any(map(free_variables, inner))


def _rows_are_neighbours(rows: Rows) -> bool:
    """Whether memory runs across the rows, as in a reduction over any axis but the last."""
    votes = 0
    for access in (a for s in rows.members for a in s.accesses if not rows.is_local(a.name)):
        if _walks_row(rows, access):
            layout = rows.kernel.arrays[access.name].storage
            fastest = access.indices[layout.axes[layout.order[-1]].axis]
            votes += 1 if fastest == Var(rows.loops[-1]) else -1
    return votes > 0


def _bounded(rows: Rows, length: int) -> Rows:
    """The rows on the assumption that none is longer."""
    kernel, columns = rows.kernel, column_loops(rows)
    extents = {
        extent: None
        for statement in rows.members
        for access in statement.accesses
        if row_axes(access, rows.loops)
        for index, extent in zip(access.indices, kernel.arrays[access.name].shape, strict=True)
        if index in variables(columns[statement.id])
    }
    for extent in extents:
        if (known := integer_value(extent)) is None:
            kernel = assume(kernel, f"{extent} <= {length}")
        elif known > length:
            raise TransformError(f"max_length is {length}, but a row has {known} elements.")
    return rows.of(kernel)


def _with_parallel_folds(rows: Rows, items: int) -> Rows:
    """The rows with each fold by a user's operator spread over the work items."""
    inner = ([loop for loop in s.loops if loop not in rows.outer] for s in rows.members)
    loops = dict.fromkeys(own[0] for own in inner if own)
    for loop in loops if items > 1 else ():
        while fold := find_fold(rows.kernel, loop, [s.id for s in rows.members]):
            rows = rows.of(parallelize_fold(rows.kernel, fold, loop, items, 1))
    return rows


def _with_own_scratch(rows: Rows, kernel: Kernel, kept: Collection[str]) -> Kernel:
    """`kernel` with a copy for each row of the scratch space that found no room on the chip."""
    for name, array in rows.kernel.arrays.items():
        if array.shape and name not in kept and rows.is_local(name):
            cells = [cell for _, cell in cells_of(rows, name)]
            if cells and all(free_variables(cell).isdisjoint(rows.loops) for cell in cells):
                kernel = widen(kernel, name, rows.loops)
    return kernel


def _is_short(kernel: Kernel, loop: str) -> bool:
    """Whether a loop has few enough iterations to be unrolled."""
    users = (s for s in kernel.statements if loop in s.nest)
    ends = [constant_bounds(domain_set(kernel, [loop], s.constraints, s.nest)) for s in users]
    return all(end and end[1] - end[0] < _UNROLLED_TURNS for end in ends)


def _report(rows: Rows, keeper: Keeper, keep: str) -> None:
    """Say what stays in global memory."""
    names = dict.fromkeys(access.name for s in rows.members for access in s.accesses)
    left = [
        n
        for n in names
        if rows.is_local(n) and rows.kernel.arrays[n].shape and n not in keeper.homes
    ]
    kept = [home for home in keeper.homes.values() if any(n > 1 for n in home.lengths.values())]
    reused = [
        name for name in names if sum(_walks_row(rows, a) for _, a in cells_of(rows, name)) > 1
    ]
    advice = "A kept row needs a bounded length: give max_length, or fix the sizes."
    if keep in ("private", "local") and (left or (reused and not kept)):
        if keep == "private":
            advice += " In private memory each work item may use only its own columns."
        raise TransformError(f"{(left or reused)[0]!r} cannot be kept in {keep} memory. {advice}")
    if left and keep == "auto":
        notice(f"{left[0]!r} stays in global memory. {advice} It must also be small enough.")


@transform
def fuse_rows(
    kernel: Kernel,
    rows: LoopNames,
    items: int = 1,
    rows_per_group: int = 1,
    vector: int = 1,
    keep: Literal["auto", "private", "local", "none"] = "auto",
    max_length: int | None = None,
) -> Kernel:
    """Run all the stages that work on the same rows in one launch, and keep each row on chip.

    Rows go to work-groups. The work items of a row take neighbouring columns, and combine their
    reductions in trees, or as `parallelize_reduction` does for a user's operator. Where memory runs
    across the rows, `l.0` and the vectors do so too. A temporary row that is not kept is computed
    anew in each pass, unless it holds reductions.

    Args:
        rows: The loops over the rows, in any one of the stages.
        items: The number of work items to a row. On a CPU, leave it at 1.
        rows_per_group: The number of work items across the rows.
        vector: How many neighbouring elements a work item takes at once.
        keep: Where a row stays between the passes: `"private"`, `"local"`, `"none"`, or `"auto"`
            for the first of these that has room. A kept row needs a bounded length.
        max_length: Assume that no row is longer than this.

    Example:
        With rows of 8, `fuse_rows(k, "i", items=4)` turns

            for i
              s[i] = sum(j, x[i, j])
            for p, q
              y[p, q] = x[p, q]/s[p]

        into

            for i  [g.0]
              for col_item  [l.0]
                x_row[t] = x[i, 4*t + col_item]                 # for t < 2
              s = sum([col_item, j_turn], x_row[j_turn])
              for col_item  [l.0]
                y[i, 4*q_turn + col_item] = x_row[q_turn]/s     # for q_turn < 2
    """
    named = known_loops(kernel, rows)
    items, height = (
        whole_number(items, "items", 1),
        whole_number(rows_per_group, "rows_per_group", 1),
    )
    if whole_number(vector, "vector", 1) not in (1, 2, 4, 8, 16):
        raise TransformError(f"vector is 1, 2, 4, 8 or 16, not {vector}.")
    if not isinstance(keep, str) or keep not in _KEEP:
        raise TransformError(unknown_name("place to keep a row", keep, _KEEP))
    kernel = without_rules(kernel)
    seeds = [s for s in kernel.assignments if named and {*named} <= {*s.loops}]
    if not seeds:
        raise TransformError(
            f"No statement runs once for each {rows!r}. Name the loops over the rows, and not "
            "that of a reduction along them."
        )
    fused = aligned(kernel, seeds[0], named)
    if max_length is not None:
        fused = _bounded(fused, whole_number(max_length, "max_length", 1))
    across = _rows_are_neighbours(fused)
    fused = _with_parallel_folds(fused, items)
    lanes, row_lanes = (1, vector) if across else (vector, 1)
    keeper = Keeper(_KEEP[keep], items, items * lanes, height, row_lanes)
    fused = keeper.plan(fused)
    _report(fused, keeper, keep)

    passes, taken = passes_of(fused), fused.kernel.names()
    loops = list(dict.fromkeys(loop for each in passes for loop in each.columns))
    spread = Spread.of(loops, items if loops else 1, lanes if loops else 1, taken)
    kernel = _with_own_scratch(fused, spread.apply(fused.kernel, passes), keeper.homes)
    row = fused.loops[-1]
    group, inner, lane = (fresh_name(f"{row}_{part}", taken) for part in ("group", "row", "lane"))
    for name, home in keeper.homes.items():
        kernel = at_home(kernel, name, home, spread, (inner, height) if height > 1 else None)
    counts = {loop: count for loop, count in ((inner, height), (lane, row_lanes)) if count > 1}
    if counts:
        own, last = (Var(loop) if loop in counts else ZERO for loop in (inner, lane))
        value = simplify(height * row_lanes * Var(group) + row_lanes * own + last)
        bounds = (c for loop, count in counts.items() for c in in_range(Var(loop), 0, count))
        kernel = reindex(kernel, {row: value}, (group, *counts), bounds)

    groups = reversed([*fused.loops[:-1], group if counts else row])
    free = (axis for axis in GROUP_AXES if axis not in map(kernel.tags.get, fused.around))
    tags: dict[str, str | None] = dict(zip(groups, free, strict=False))
    folding = [
        n for s in fused.members for n in s.nest[len(fused.outer) :] if is_local(kernel.tags.get(n))
    ]
    local = [[n for n in own if n in kernel.loops] for own in ([spread.item, *folding], [inner])]
    for own_loops, axis in zip(
        filter(None, local[:: -1 if across else 1]), LOCAL_AXES, strict=False
    ):
        tags |= dict.fromkeys(own_loops, axis)
    tags |= {spread.lane: Mode.VECTOR, lane: Mode.VECTOR}
    if items * height > 1 and any(home.column is not None for home in keeper.homes.values()):
        tags |= {turn: Mode.UNROLL for turn in spread.turns.values() if _is_short(kernel, turn)}
    return without_idle_nops(prune_tags(with_tags(kernel, tags)))
