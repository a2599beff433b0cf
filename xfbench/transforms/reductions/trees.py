"""Reductions over a loop of work items, as a tree in local memory."""

from collections.abc import Iterator
from itertools import takewhile

from xfbench.ir.affine import linear
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ZERO, Var, combine, in_range
from xfbench.ir.kernel import fresh_name
from xfbench.ir.statement import Statement
from xfbench.ir.tags import is_local
from xfbench.transforms.reductions.accumulators import Realized, ReductionSite


def distances(width: int) -> Iterator[int]:
    """The powers of two below `width`, largest first."""
    return (1 << power for power in reversed(range((width - 1).bit_length())))


def realize_as_tree(site: ReductionSite) -> Realized:
    """Each work item leaves its term in a cell; then each stage folds the upper cells down.

    All cells start neutral, so a work item without a term does no harm.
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

    stages: list[Statement] = []
    live = width
    for number, distance in enumerate(distances(width), 1):
        if stages:
            stages.append(site.separator("tree gap", free))
        value = combine(op, cell, buffer.at(*outer, item + distance))
        role = f"tree stage {number}"
        stages.append(site.helper(role, cell, value, everyone, in_range(item, 0, live - distance)))
        live = distance
    depth = next(depth for depth, name in enumerate(nest) if name not in free)
    result = buffer.at(*outer, ZERO)
    # A reduction still to come may run around loops whose iterations take turns with the cells.
    ahead = list(takewhile(site.nest.__contains__, site.statement.nest))
    if not set(site.sequential_inside(len(ahead))) <= set(inside):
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
