"""Reductions over a loop of work items, as a tree in local memory."""

from collections.abc import Iterator
from functools import partial, reduce
from itertools import takewhile

from xfbench.ir.affine import linear
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ZERO, Const, Expr, Var, combine, compare, in_range
from xfbench.ir.kernel import fresh_name
from xfbench.ir.statement import Statement
from xfbench.ir.tags import Axis, is_local
from xfbench.transforms.reductions.accumulators import Realized, ReductionSite

#: With more sub-groups than this, one tree over the whole group is the shorter way.
_MOST_SHARES = 32


def distances(width: int) -> Iterator[int]:
    """The powers of two below `width`, largest first."""
    return (1 << power for power in reversed(range((width - 1).bit_length())))


def realize_as_tree(site: ReductionSite) -> Realized:
    """Each work item leaves its term in a cell; then each stage folds the upper cells down.

    All cells start neutral, so a work item without a term does no harm. With sub-groups, each
    folds its own cells, and then every work item combines their shares.
    """
    (loop,) = site.reduction.loops
    declared, free, op = site.declared, site.statement.loops, site.reduction.op
    nest = site.nest
    inside = site.sequential_inside(nest.index(loop))
    if inside and any(linear(extent).terms for extent in site.axes(inside)[1]):
        # Where a hardware loop stands changes nothing but the number of cells that are open.
        others = [name for name in nest if name != loop]
        place = max(others.index(name) for name in free) + 1
        nest, inside = (*others[:place], loop, *others[place:]), []
    beside = [name for name in free if is_local(declared.tags.get(name))]
    (*outer, own), shape = site.fixed_axes([*inside, *beside, loop])
    width = linear(shape[-1]).constant
    buffer = site.temporary(shape, Space.LOCAL)
    item = Var(fresh_name(f"{loop}_tree", declared.names))
    declared.tags[item.name] = declared.tags[loop]
    cell, everyone = buffer.at(*outer, item), (*free, item.name)

    size = declared.kernel.sub_group if declared.tags[loop] == Axis.L0 else 0
    parts = width // size if size and width % size == 0 and 0 < width <= _MOST_SHARES * size else 1
    live = width // parts
    lane, items = (item % live, in_range(item, 0, width)) if parts > 1 else (item, ())
    stages: list[Statement] = []
    for number, distance in enumerate(distances(live), 1):
        if stages:
            stages.append(site.separator("tree gap", free))
        value = combine(op, cell, buffer.at(*outer, item + distance))
        working = *items, *in_range(lane, 0, live - distance)
        stages.append(site.helper(f"tree stage {number}", cell, value, everyone, working))
        live = distance
    depth = next(depth for depth, name in enumerate(nest) if name not in free)
    result: Expr = buffer.at(*outer, ZERO)
    if parts > 1:
        shares = site.temporary([*shape[:-1], Const(parts)], Space.LOCAL, "_share")
        share, firsts = shares.at(*outer, item // size), [*items, compare(lane, "==", 0)]
        stages.append(site.separator("tree gap", free))
        stages.append(site.helper("tree share", share, cell, everyone, firsts))
        each: list[Expr] = [shares.at(*outer, Const(number)) for number in range(parts)]
        result = reduce(partial(combine, op), each)
    # A reduction still to come may run around loops whose iterations take turns with the cells.
    ahead = list(takewhile(site.nest.__contains__, site.statement.nest))
    if parts > 1 or not set(site.sequential_inside(len(ahead))) <= set(inside):
        kept = site.accumulator(len(ahead))
        stages.append(site.helper("tree result", kept, result, free))
        result = kept
    return Realized(
        before=[site.start(cell, everyone, in_range(item, 0, width))],
        update=site.update(buffer.at(*outer, own), nest),
        result=result,
        depth=depth,
        after=stages,
        # An inner reduction runs around loops whose iterations take turns with the cells.
        starts_late=not set(nest[depth:]).isdisjoint(set(site.sequential_inside(0)) - set(inside)),
    )
