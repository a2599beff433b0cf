"""For the GPU form: how a group's work items and registers are shared out among the loops."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from xfbench.tuning.contraction.cutting import Part, ceil_div
from xfbench.tuning.contraction.shape import Contraction

#: Memory is read fastest in pieces of this many bytes.
VECTOR_BYTES = 16
#: A shorter run of global memory costs as much as one of this many bytes.
SECTOR_BYTES = 32
_WARP = 32

#: The parts that each free loop is cut into, innermost first.
Plan = dict[str, list[Part]]


@dataclass(frozen=True)
class GpuTiling:
    """The choices of the GPU form. Columns are the side along which the result is contiguous.

    Attributes:
        column_items, row_items: The work items of a group along each side.
        columns, rows: The results of one work item along each side.
        depth: The number of terms of the sum in a tile.
        buffers: With 2, the next tiles are loaded into registers during the work on these. With 3,
            local memory is double too.
        load_width: The most neighbouring elements that a work item loads at once.
        asynchronous: Fill so many buffers by copies in the background, and not through registers.
        packed: First copy, with a side's loop fastest, the operands that are contiguous along the
            sum and often reused.
        rounded: Work on partial tiles as on full ones, and guard only the results. By default,
            if the sizes are not known to fill all tiles.
    """

    column_items: int = 8
    row_items: int = 16
    columns: int = 16
    rows: int = 8
    depth: int = 16
    buffers: int = 3
    load_width: int = 4
    asynchronous: bool = False
    packed: bool = False
    rounded: bool | None = None


def tile_length(parts: Sequence[Part]) -> int:
    """The length of the tile that these parts make together."""
    return math.prod(part.length for part in parts)


def _even(extent: int, most: int) -> int:
    """A tile length of at most `most` that leaves little of the last tile empty."""
    lengths = range(min(most, extent), min(most, extent) // 2, -1)
    return min(lengths, key=lambda n: ceil_div(extent, n) * (n + 1)) if extent < 8 * most else most


def _divisors(number: int) -> list[int]:
    return [n for n in range(number, 0, -1) if number % n == 0]


def _side_plans(
    shape: Contraction, loops: Sequence[str], items: int, results: int, axis: str, team: bool
) -> Iterator[Plan]:
    """Ways to put `items` work items with `results` each on a side, lanes on its first loop.

    With `team`, a second loop may take work items too.
    """
    first, others = loops[0], loops[1:3]
    extent = shape.extents[first]
    widest = math.gcd(results, max(VECTOR_BYTES // shape.itemsize, 1))
    lanes = min(widest, 1 << (extent.bit_length() - 1))
    for shares in itertools.product(range(results // lanes, 0, -1), repeat=1 + len(others)):
        if math.prod(shares) > results // lanes:
            continue
        fitted = _even(ceil_div(extent, lanes * shares[0]), items)
        for placed in dict.fromkeys([*_divisors(items), fitted] if others else [items, fitted]):
            lane = Part("lane", lanes, "vec" if axis == "l.0" else "ilp")
            plan = {first: [lane, Part("item", placed, axis), Part("reg", shares[0], "ilp")]}
            plan |= {n: [Part("reg", r, "ilp")] for n, r in zip(others, shares[1:], strict=True)}
            yield plan
            for loop in others if team and items // placed > 1 else ():
                count = min(items // placed, shape.extents[loop])
                yield plan | {loop: [Part("team", count, "l.2"), *plan[loop]]}


def _count(plan: Plan, *roles: str) -> int:
    return tile_length([part for parts in plan.values() for part in parts if part.role in roles])


def group_size(plan: Plan) -> int:
    """The number of work items in a group."""
    return _count(plan, "item", "team")


def tiled_work(shape: Contraction, lengths: Mapping[str, int]) -> float:
    """The work on whole tiles of these lengths, over that which is wanted."""
    return math.prod(
        ceil_div(shape.extents[n], t) * t / shape.extents[n] for n, t in lengths.items()
    )


def _cost(shape: Contraction, plan: Plan) -> float:
    """A rough factor on the time: for spare room, little reuse, and short runs of memory."""
    lengths = {loop: tile_length(parts) for loop, parts in plan.items()}
    spare = tiled_work(shape, lengths)
    cost = (
        spare**2
        * (1.1 if spare > 1 else 1)
        * (1 + 24 / math.prod(lengths.values()))
        * (1 + 3 / _count(plan, "lane", "reg"))
    )
    for lane, item, *_ in (parts for parts in plan.values() if len(parts) > 2):
        if item.tag == "l.0":
            # One store of neighbouring work items should fill whole lines.
            cost *= 1 + SECTOR_BYTES / 4 / (lane.length * item.length * shape.itemsize)
    for order, volume in shape.streams():
        if order and order[-1] in lengths:
            run = min(lengths[order[-1]], shape.extents[order[-1]]) * shape.itemsize
            # An array that is used only a few times an element is a large part of the traffic.
            weight = min(0.1 + 50 * volume / shape.volume([*shape.free, *shape.summed]), 1)
            cost *= 1 + weight * (max(SECTOR_BYTES / run - 1, 0) + SECTOR_BYTES / 4 / run)
    return cost


def _filled(shape: Contraction, plan: Plan, total: int) -> Plan:
    """`plan`, with the work items that short loops leave over on further tiles of some loop."""
    plan = {loop: plan.get(loop, []) for loop in shape.free}
    spare = total // group_size(plan)
    counts = {n: ceil_div(shape.extents[n], tile_length(plan[n])) for n in reversed(shape.free)}
    loop = max(counts, key=counts.__getitem__)
    if spare > 1 and counts[loop] > 1 and all(p.role != "team" for ps in plan.values() for p in ps):
        plan[loop] = [*plan[loop], Part("team", _even(counts[loop], spare), "l.2")]
    return plan


def _best(shape: Contraction, plans: Iterable[Plan]) -> list[Plan]:
    """The cheapest plan for each number of work items, with and without a team."""
    best: dict[tuple[int, bool], Plan] = {}
    for plan in sorted(plans, key=lambda plan: _cost(shape, plan)):
        best.setdefault((group_size(plan), _count(plan, "team") > 1), plan)
    return list(best.values())


def plan_free(shape: Contraction, tiling: GpuTiling) -> Plan:
    """The parts of each free loop."""
    columns, rows = shape.sides()
    fastest = ([loop for loop in shape.free if shape.extents[loop] > 1] or shape.free)[-1]

    def led_by(first: str, loops: Sequence[str]) -> list[str]:
        others = (loop for loop in loops if loop != first)
        return [first, *sorted(others, key=lambda loop: not shape.is_contiguous(loop))]

    # Work items along l.0 write neighbouring results, even if that reuses nothing.
    columns = led_by(fastest, columns)
    rows = rows or [n for n in shape.free if n not in columns and shape.is_contiguous(n)][:1]
    total = tiling.column_items * tiling.row_items
    items, results = (tiling.column_items, tiling.columns) if rows else (total, 1)
    options = []
    for across in _best(shape, _side_plans(shape, columns, items, results, "l.0", True)):
        left, team = max(total // group_size(across), 1), _count(across, "team") == 1
        plans = (
            _side_plans(shape, led_by(first, rows), count, tiling.rows, "l.1", team)
            for first in rows
            for count in dict.fromkeys([left, 1 << (left.bit_length() - 1)])
        )
        for down in _best(shape, itertools.chain(*plans)) or [{}]:
            plan = _filled(shape, across | down, total)
            size = group_size(plan)
            idle = ceil_div(size, _WARP) * _WARP / size * (total / size) ** 0.3
            sides = ({loop: plan[loop] for loop in side} for side in (across, down) if side)
            options.append((idle * math.prod(_cost(shape, side) for side in sides), plan))
    return min(options, key=lambda option: option[0])[1]


def plan_summed(shape: Contraction, depth: int) -> dict[str, int]:
    """The tile length of each summed loop. Those that operands are contiguous along come first."""
    few = 7 if shape.has_window else 4
    short = [loop for loop in shape.summed if shape.extents[loop] <= few][:2]
    lengths = {loop: shape.extents[loop] if loop in short else 1 for loop in shape.summed}
    long = sorted((n for n in shape.summed if n not in short), key=lambda n: -shape.extents[n])
    chosen = [loop for loop in long if shape.is_contiguous(loop)][:2] or long[:1]
    depth = max(depth // shape.volume(short), 1)
    for loop in chosen:
        share = depth if loop == chosen[-1] else 2 ** math.ceil(math.log2(depth) / 2)
        extent = shape.extents[loop]
        # A length that divides the loop leaves no partial tile, and an even one allows vectors.
        exact = (n for n in range(share, share // 2 - 1, -1) if n and extent % n == 0)
        lengths[loop] = next(exact, _even(extent, share))
        depth = max(depth // lengths[loop], 1)
    return lengths
