"""For the tensor-core form: the instruction, and how a group's warps share out the loops."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xfbench.ir.instructions import INSTRUCTIONS, LANES, Instruction
from xfbench.tuning.contraction.cutting import ceil_div
from xfbench.tuning.contraction.plan import SECTOR_BYTES, VECTOR_BYTES, tiled_work
from xfbench.tuning.contraction.shape import Contraction
from xfbench.tuning.contraction.target import Target

#: What a core does in a second: products, by the bytes of a factor; and bytes through local memory
#: and from the cache. They rank tilings, and are no forecast.
PRODUCT_RATES = {2: 2.4e12, 4: 1.2e12, 8: 2.2e11}
LOCAL_RATE, CACHE_RATE = 2.2e11, 8e10


@dataclass(frozen=True)
class WarpTiling:
    """The choices of the tensor-core form.

    Attributes:
        row_warps, column_warps: The warps of a group along each side.
        warp_rows, warp_columns: The results of one warp along each side.
        depth: The number of terms of the sum in a tile.
        terms: The most terms in one instruction.
        stages: The copies of each tile in local memory. All but one are being fetched.
        band: So many groups down the rows run one after another, and share their columns.
        swizzled: Keep a tile's rows out of each other's banks by a swizzle, and not by padding.
    """

    row_warps: int = 2
    column_warps: int = 2
    warp_rows: int = 64
    warp_columns: int = 64
    depth: int = 32
    terms: int = 16
    stages: int = 3
    band: int = 1
    swizzled: bool = True


@dataclass(frozen=True)
class Side:
    """How a group covers the rows or the columns.

    Attributes:
        loop: The loop that the instruction runs along, `length` iterations at a time.
        tiles: For it and perhaps a second loop, how many of the instruction's tiles a warp keeps.
        warps: The loop that the warps lie along, and their number.
    """

    loop: str
    length: int
    tiles: Mapping[str, int]
    warps: tuple[str, int]

    @property
    def lengths(self) -> dict[str, int]:
        """The length of a group's tile along each loop."""
        lengths = dict(self.tiles)
        lengths[self.loop] *= self.length
        lengths[self.warps[0]] *= self.warps[1]
        return lengths

    @property
    def per_warp(self) -> int:
        """The results of a warp along this side."""
        return self.length * math.prod(self.tiles.values())


@dataclass(frozen=True)
class WarpPlan:
    """A tiling, fitted to the loops of a contraction.

    Attributes:
        along: The summed loop that the instruction runs along.
        depths: The length of a tile along each summed loop.
    """

    instruction: Instruction
    rows: Side
    columns: Side
    along: str
    depths: Mapping[str, int]

    @property
    def lengths(self) -> dict[str, int]:
        """The length of a group's tile along each loop that is cut."""
        return {**self.rows.lengths, **self.columns.lengths, **self.depths}

    @property
    def warps(self) -> int:
        """The warps of a group."""
        return self.rows.warps[1] * self.columns.warps[1]

    @property
    def itemsize(self) -> int:
        """The bytes of an element of a tile."""
        return self.instruction.a.dtype.itemsize

    @property
    def sum_bytes(self) -> int:
        """The bytes of the results that one lane keeps."""
        results = self.rows.per_warp * self.columns.per_warp // LANES
        return results * self.instruction.c.dtype.itemsize

    def tile_bytes(self, shape: Contraction, stages: int = 1) -> int:
        """The least bytes of the tiles. One that is computed may have a single stage."""
        tiles = (
            math.prod(self.lengths.get(n, 1) for n in each.loops) * (1 if each.computed else stages)
            for each in shape.operands
        )
        return self.itemsize * sum(tiles)


def instructions_for(types: Sequence[str], total: str, target: Target) -> list[Instruction]:
    """Those that sum products of `types` in the type `total`, the largest last."""
    found = (
        each
        for each in INSTRUCTIONS.values()
        if each.capability <= target.capability and (target.tf32 or not each.lossy)
        if each.takes(types, total)
    )
    return sorted(found, key=lambda each: (not each.lossy, *each.extents.values()))


def _usable(shape: Contraction, target: Target) -> list[Instruction]:
    """The instructions of the right types whose tile the loops can fill."""
    found = instructions_for([operand.dtype for operand in shape.operands], shape.dtype, target)
    columns, rows = shape.sides()
    loops = {"m": rows, "n": columns, "k": [n for n in shape.summed if len(shape.varying(n)) == 2]}
    return [
        each
        for each in found
        if each.a.dtype == found[-1].a.dtype
        if all(any(shape.extents[n] >= each.extents[x] for n in loops[x]) for x in loops)
    ]


def obstacle(shape: Contraction, target: Target) -> str | None:
    """Why the tensor cores cannot take this contraction, if they cannot."""
    columns, rows = shape.sides()
    if not shape.plain or len(shape.operands) != 2 or shape.op != "sum":
        return "it is not one sum of a product of two operands, over a box"
    if not (rows and columns and shape.varying(rows[0]) and shape.varying(columns[0])):
        return "it has no rows and columns, each of which reuses one operand"
    types = [operand.dtype for operand in shape.operands]
    if not instructions_for(types, shape.dtype, target):
        hint = ", unless tf32=True allows them to be rounded" * (shape.dtype == "float32")
        return f"no instruction sums products of {' and '.join(types)} in {shape.dtype}{hint}"
    return None if _usable(shape, target) else "its loops are shorter than an instruction's tile"


def _side_cost(shape: Contraction, side: Side) -> float:
    """A rough factor on the time: for spare room, little reuse, and short runs of memory."""
    lengths = side.lengths
    cost = (
        tiled_work(shape, lengths)
        * (1 + 16 / side.per_warp)
        * (1 + 16 / math.prod(lengths.values()))
    )
    for number, (order, volume) in enumerate(shape.streams()):
        if order and shape.varying(order[-1]) == shape.varying(side.loop):
            weight = min(0.1 + 200 * volume / shape.volume(list(shape.extents)), 1)
            # A store covers one tile of the instruction, and a fetch the group's.
            run = (
                lengths.get(order[-1], 1)
                if number
                else side.length
                if order[-1] == side.loop
                else 1
            )
            cost *= 1 + weight * SECTOR_BYTES / 2 / (run * shape.itemsize)
            cost *= 1.3 if number and order[-1] != side.loop else 1
    return cost


def _side(shape: Contraction, loops: Sequence[str], length: int, results: int, warps: int) -> Side:
    """The best way for at most `warps` warps, of at most `results` each, to cover `loops`."""
    most, extents = max(results // length, 1), shape.extents

    def options() -> Iterator[Side]:
        for first in (loop for loop in loops if extents[loop] >= length):
            counts = {n: extents[n] for n in loops} | {first: ceil_div(extents[first], length)}
            for own, second in itertools.product(range(min(most, counts[first]), 0, -1), loops):
                tiles = {second: min(most // own, counts[second])} | {first: own}
                for loop in tiles:
                    needed = ceil_div(counts[loop], tiles[loop])
                    yield Side(first, length, tiles, (loop, min(warps, needed)))

    return min(options(), key=lambda side: _side_cost(shape, side))


def _depths(shape: Contraction, depth: int, terms: int) -> tuple[str, dict[str, int]]:
    """The instruction's summed loop, and the length of a tile along each."""
    fitting = [n for n in shape.summed if shape.extents[n] >= terms and len(shape.varying(n)) == 2]
    along = max(fitting, key=lambda loop: (shape.is_contiguous(loop), shape.extents[loop]))
    others = [loop for loop in shape.summed if loop != along]
    short = [loop for loop in others if shape.extents[loop] <= 4][:2]
    depths = dict.fromkeys(shape.summed, 1) | {loop: shape.extents[loop] for loop in short}
    steps = ceil_div(shape.extents[along], terms)
    most = max(depth // shape.volume(short) // terms, 1)
    depths[along] = (
        terms * ceil_div(steps, ceil_div(steps, most)) if steps < 4 * most else terms * most
    )
    return along, depths


def plan_warps(shape: Contraction, tiling: WarpTiling, target: Target) -> WarpPlan:
    """Fit a tiling to a contraction that meets no `obstacle`."""
    usable = _usable(shape, target)
    instruction = [usable[0], *(each for each in usable if each.extents["k"] <= tiling.terms)][-1]
    (across, down), extents = shape.sides(), instruction.extents
    columns = _side(shape, across, extents["n"], tiling.warp_columns, tiling.column_warps)
    # The warps that a short side has no use for go to the other.
    total = tiling.row_warps * tiling.column_warps
    rows = _side(shape, down, extents["m"], tiling.warp_rows, total // columns.warps[1])
    columns = _side(shape, across, extents["n"], tiling.warp_columns, total // rows.warps[1])
    return WarpPlan(instruction, rows, columns, *_depths(shape, tiling.depth, extents["k"]))


def warp_seconds(shape: Contraction, plan: WarpPlan, cores: int) -> float:
    """The time of the products and of the traffic within the device, with `cores` at work."""
    lengths, size = plan.lengths, plan.itemsize
    counts = {n: ceil_div(extent, lengths.get(n, 1)) for n, extent in shape.extents.items()}
    rows, columns, depth = (
        plan.rows.per_warp,
        plan.columns.per_warp,
        math.prod(plan.depths.values()),
    )
    fetched = plan.tile_bytes(shape)
    times = (
        plan.warps * rows * columns * depth / PRODUCT_RATES[size],
        (plan.warps * (rows + columns) * depth * size + fetched) / LOCAL_RATE,
        fetched / CACHE_RATE * math.prod(_scattered(shape, plan)),
    )
    turns = ceil_div(math.prod(counts[loop] for loop in shape.free), cores)
    return turns * math.prod(counts[n] for n in shape.summed) * (max(times) + sum(times)) / 2


def _scattered(shape: Contraction, plan: WarpPlan) -> Iterator[float]:
    """For each operand, a factor for fetching it in runs that are short or unaligned."""
    for fastest in (loop for operand in shape.operands for loop in operand.order[-1:]):
        run = plan.itemsize * plan.lengths.get(fastest, 1)
        aligned = math.gcd(plan.itemsize * shape.extents[fastest], VECTOR_BYTES) >= 8
        yield math.sqrt(max(SECTOR_BYTES / run, 1 if aligned else 2))
