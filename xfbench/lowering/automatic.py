"""Placing the loops tagged `l.auto` on the work-group's axes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, repeat

from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Expr, Var, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Statement
from xfbench.ir.tags import Axis, Mode
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import run_around
from xfbench.transforms.loops.reindex import reindex
from xfbench.transforms.memory.privatizing import loop_extent

#: The widest group that `l.auto` makes where no other loop says how wide groups are.
_DEFAULT_WIDTH = 128
#: Loops are joined, at the cost of `//` and `%`, if that takes so many times fewer turns.
_GAIN = 3


def _widths(kernel: Kernel, index: int) -> dict[Axis, int]:
    """The work-group's shape in the nest of statement `index`, or else in the whole kernel."""
    nearby = [kernel.statements[n] for n in run_around(kernel.statements, index, 1)]
    for statements in (nearby, kernel.statements):
        widths: dict[Axis, int] = {}
        for loop, axis in kernel.tags.items():
            users = [statement for statement in statements if loop in statement.nest]
            if isinstance(axis, Axis) and not axis.is_group and users:
                width = integer_value(loop_extent(kernel, users, loop)[1]) or 0
                widths[axis] = max(widths.get(axis, 0), width)
        if widths:
            return {axis: width for axis, width in widths.items() if width}
    return {}


def _distance_from_contiguous(kernel: Kernel, statement: Statement, loop: str) -> int:
    """How many axes of a global array vary faster than the fastest one that `loop` indexes."""
    ranks = [
        rank
        for access in (*statement.reads, *statement.writes)
        if not (array := kernel.arrays[access.name]).temporary or array.space == Space.GLOBAL
        for rank, number in enumerate(reversed(array.storage.order))
        if loop in free_variables(array.storage.axes[number].index(access.indices))
    ]
    return min(ranks, default=len(statement.nest))


def _is_private(kernel: Kernel, statement: Statement) -> bool:
    """Whether it is a helper that copies to or from a work item's own memory."""
    spaces = {kernel.arrays[access.name].space for access in statement.accesses}
    return statement.origin is None and Space.PRIVATE in spaces


def _place(kernel: Kernel, index: int, loop: str) -> Kernel:
    """Put `loop` on the first free axis, split to the group's width; else leave it sequential."""
    statement = kernel.statements[index]
    users = [other for other in kernel.statements if loop in other.nest]
    tags = {name: tag for name, tag in kernel.tags.items() if name != loop}
    start, extent = loop_extent(kernel, users, loop)
    count = integer_value(extent)
    widths = _widths(kernel, index)
    if not widths and statement.origin is not None:
        widths = {Axis.L0: min(count or _DEFAULT_WIDTH, _DEFAULT_WIDTH)}
    taken = {tags.get(name) for user in users for name in user.nest}
    axis = next((axis for axis in sorted(widths) if axis not in taken), None)
    if axis is None or _is_private(kernel, statement):
        return replace(kernel, tags=tags)
    if count is not None and count <= widths[axis]:
        return replace(kernel, tags={**tags, loop: axis})
    names = kernel.names()
    outer, inner = (fresh_name(f"{loop}_{part}", names) for part in ("outer", "inner"))
    value = widths[axis] * Var(outer) + Var(inner) + start
    split = reindex(kernel, {loop: value}, (outer, inner), in_range(Var(inner), 0, widths[axis]))
    return replace(split, tags={**tags, inner: axis})


def _joined(kernel: Kernel, index: int, loops: Sequence[str]) -> Kernel | None:
    """`loops` as one that all work items share, if a loop to an axis would leave most idle."""
    statement = kernel.statements[index]
    users = [other for other in kernel.statements if not set(loops).isdisjoint(other.nest)]
    taken = {kernel.tags.get(name) for user in users for name in user.nest}
    widths = {axis: n for axis, n in sorted(_widths(kernel, index).items()) if axis not in taken}
    if len(loops) < 2 or not widths or _is_private(kernel, statement):
        return None
    if not all(set(loops) <= set(user.loops) for user in users):
        return None
    starts, extents = zip(*(loop_extent(kernel, users, loop) for loop in loops), strict=True)
    counts = [integer_value(extent) or 0 for extent in extents]
    apart = zip(counts, chain(widths.values(), repeat(1)), strict=False)
    total, items = math.prod(counts), math.prod(widths.values())
    if not total or math.prod(-(-n // width) for n, width in apart) < _GAIN * -(-total // items):
        return None
    names, base = kernel.names(), "_and_".join(reversed(loops))
    new = {fresh_name(f"{base}_{axis.number}", names): axis for axis in widths}
    turn = fresh_name(f"{base}_outer", names)
    flat: Expr = Var(turn)
    for loop, axis in reversed(new.items()):
        flat = simplify(widths[axis] * flat + Var(loop))
    values, stride = {}, 1
    for loop, start, count in zip(loops, starts, counts, strict=True):
        values[loop] = start + (flat // stride if loop == loops[-1] else flat // stride % count)
        stride *= count
    bounds = [c for loop, axis in new.items() for c in in_range(Var(loop), 0, widths[axis])]
    joined = reindex(kernel, values, (turn, *reversed(new)), [*bounds, *in_range(flat, 0, total)])
    return replace(joined, tags={**joined.tags, **new})


def place_automatic_loops(kernel: Kernel) -> Kernel:
    """The kernel with no `l.auto` tag. The loop that walks memory contiguously gets `l.0`."""
    if Mode.AUTO not in kernel.tags.values():
        return kernel
    for index, statement in enumerate(kernel.statements):
        loops = [loop for loop in reversed(statement.nest) if kernel.tags.get(loop) == Mode.AUTO]
        loops.sort(key=lambda loop: _distance_from_contiguous(kernel, statement, loop))
        if joined := _joined(kernel, index, loops):
            kernel = joined
            continue
        for loop in loops:
            kernel = _place(kernel, index, loop)
    return kernel
