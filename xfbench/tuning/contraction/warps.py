"""The tensor-core form: tiles in local memory, and a tile of the result in each warp."""

from collections.abc import Sequence

from xfbench.ir.evaluate import evaluate
from xfbench.ir.instructions import LANES
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import GROUP_AXES
from xfbench.ir.traverse import free_variables
from xfbench.lowering.panels import ROW
from xfbench.transforms.loops.renaming import duplicate_inames
from xfbench.transforms.loops.splitting import join_inames
from xfbench.transforms.loops.tensorizing import tensorize
from xfbench.transforms.memory.layout import (
    pad_array,
    split_array_axis,
    swizzle_array,
    tag_array_axes,
)
from xfbench.transforms.memory.pipelining import double_buffer, fetch_ahead
from xfbench.transforms.reductions.full_tiles import round_up_tiles
from xfbench.tuning.contraction.cutting import Fetch, Part
from xfbench.tuning.contraction.plan import VECTOR_BYTES
from xfbench.tuning.contraction.shape import Contraction
from xfbench.tuning.contraction.staging import Staging
from xfbench.tuning.contraction.warp_plan import WarpPlan, WarpTiling

#: The lanes of a warp lie on `l.0` and `l.1`, as the results of an instruction do.
ACROSS, DOWN = 4, LANES // 4


def group_of(warps: int) -> list[Part]:
    """The axes of a group of so many warps."""
    parts = Part("x", ACROSS, "l.0"), Part("y", DOWN, "l.1"), Part("z", warps, "l.2")
    return [part for part in parts if part.length > 1]


def off_banks(kernel: Kernel, tile: str, row: int, along_sum: bool, swizzled: bool) -> Kernel:
    """Put in different banks the rows of a tile, `row` elements long, that a warp reads at once.

    Halves are read as 8 rows of 16 bytes. Of wider types it is 4 elements along the sum, by as
    many across it as fill the banks.
    """
    size = kernel.itemsize(tile)
    run = 16 if size == 2 or (size == 4 and along_sum) else 32
    if row * size % (2 * run) == run or len(kernel.arrays[tile].shape) < 2:
        return kernel
    if swizzled and row * size % (2 * run) == 0:
        return swizzle_array(kernel, tile, run)
    return pad_array(kernel, tile, (run - row * size) % (2 * run) // size)


def _in_panels(kernel: Kernel, tile: str, axis: int) -> Kernel:
    """Store a tile in strips whose rows have the length that an instruction of four warps reads."""
    kernel = split_array_axis(kernel, tile, axis, ROW)
    order = kernel.arrays[tile].storage.order
    order = (order[-2], *order[:-2], order[-1])
    places = (f"N{len(order) - 1 - order.index(number)}" for number in range(len(order)))
    return tag_array_axes(kernel, tile, ",".join(places))


class _Builder(Staging):
    """Applies a plan."""

    # The results leave few registers for addresses that are no constant apart.
    slack = 1.5

    def onto_warps(self, plan: WarpPlan) -> None:
        """Cut each loop into the instruction's tile, those of a warp, and the warps of a group."""
        sides, k = (plan.rows, plan.columns), plan.along
        roles = {side.loop: ["outer", "tile", "lane", "slot"] for side in sides}
        roles[k] = ["outer", "inner"]
        names = {loop: [self.fresh(f"{loop}_{role}") for role in roles[loop]] for loop in roles}
        tiles = [side.tiles[side.loop] for side in sides]
        self.kernel = tensorize(
            self.kernel, list(roles), plan.instruction.name, tiles=tiles, lanes="l.0,l.1"
        )
        parts = {loop: [Part("step", length, "unr")] for loop, length in plan.depths.items()}
        parts[k] = [Part("step", plan.depths[k] // plan.instruction.extents["k"], "unr")]
        shared = all(side.warps[1] > 1 for side in sides)
        for side in sides:
            parts |= {n: [Part("tile", t, "ilp")] * (n != side.loop) for n, t in side.tiles.items()}
            parts[side.warps[0]].append(Part("warp", side.warps[1], None if shared else "l.2"))
        for loop, own in parts.items():
            whole, *inner = names.get(loop, [loop])
            own = [part for part in own if part.length > 1]
            self.blocks[loop], made = self.split(whole, own, loop, "block")
            self.parts[loop], self.tiles[loop] = [*made, *inner], plan.lengths[loop]

    def in_bands(self, plan: WarpPlan, band: int) -> list[str]:
        """As `spread`, but `band` tiles down the rows come before the next along the columns."""
        rows, columns = plan.rows.loop, plan.columns.loop
        rest = [loop for loop in self.shape.free if loop not in (rows, columns)]
        if band == 1 or rest or self.count(rows) <= band:
            return self.spread(self.shape.free)
        bands, inside = self.split(self.blocks[rows], [Part("band", band, "g.0")], rows, "bands")
        self.tag(dict(zip((self.blocks[columns], bands), GROUP_AXES[1:], strict=True)))
        return [*self.shape.around, bands, self.blocks[columns], *inside]

    def join_warps(self, plan: WarpPlan) -> None:
        """Make one loop of the warps along the two sides, since there is one axis left."""
        sides = [side.warps[0] for side in (plan.rows, plan.columns) if side.warps[1] > 1]
        if len(sides) > 1:
            joined = self.fresh("warp")
            loops = [self.parts[loop][0] for loop in sides]
            self.kernel = join_inames(self.kernel, loops, joined, "l.2")
            for loop in sides:
                self.parts[loop][0] = joined

    def lay_out(self, fetch: Fetch, plan: WarpPlan, swizzled: bool) -> bool:
        """Make a tile's rows run along the instruction. Says whether they did already."""
        wanted = {plan.rows.loop, plan.columns.loop, plan.along}
        kept = not wanted.isdisjoint(fetch.axes[-1])
        if not kept:
            self.arrange(fetch, [plan.along])
        array = self.kernel.arrays[fetch.tile]
        fastest = array.storage.order[-1]
        row = evaluate(array.shape[fastest], {})
        if plan.is_wide and swizzled and plan.columns.loop in fetch.axes[fastest]:
            self.kernel, row = _in_panels(self.kernel, fetch.tile, fastest), ROW
        self.kernel = off_banks(
            self.kernel, fetch.tile, row, plan.along in fetch.axes[fastest], swizzled
        )
        return kept

    def store_pairs(self, plan: WarpPlan) -> None:
        """Store a lane's neighbouring results as a vector."""
        loop, key = plan.columns.loop, self.shape.statement
        slot, target = self.parts[loop][-1], self.kernel.assignment(key).target
        if self.shape.free[-1] == loop and slot in free_variables(target):
            self.kernel = duplicate_inames(
                self.kernel, slot, f"id:{key}", self.fresh(f"{loop}_pair"), tags={slot: "vec"}
            )

    def inner(self, loops: Sequence[str]) -> list[str]:
        """The loops within a tile that these have become."""
        return list(dict.fromkeys(part for loop in loops for part in self.parts[loop]))


def tile_for_warps(
    kernel: Kernel, shape: Contraction, tiling: WarpTiling, plan: WarpPlan
) -> Kernel:
    """Apply the tensor-core form to one contraction."""
    steps = _Builder(kernel, shape)
    steps.onto_warps(plan)
    summed = sorted(shape.summed, key=lambda loop: (steps.count(loop), loop == plan.along))
    outer = [*steps.in_bands(plan, tiling.band), *(steps.blocks[loop] for loop in summed)]
    tags, marked = steps.kernel.tags, steps.parts[plan.along][-1]
    within = steps.inner([*shape.free, *shape.summed])
    ranks = {n: 2 if n == marked else {"unr": 1, "ilp": 3}.get(tags.get(n, ""), 0) for n in within}
    steps.nest([*outer, *sorted(within, key=ranks.__getitem__)])

    fetches = [steps.fetch(number, within, outer, "local") for number in range(len(shape.operands))]
    steps.join_warps(plan)
    repeats = steps.count(summed[-1]) > 1
    copied: list[str] = []
    staged: list[str] = []
    registers: list[str] = []
    for number, (fetch, operand) in enumerate(zip(fetches, shape.operands, strict=True)):
        kept = steps.lay_out(fetch, plan, tiling.swizzled)
        # Eight work items write one row of the banks, unless the tile's rows are shorter.
        run = ACROSS if plan.lengths.get(("", *operand.order)[-1], 1) % 16 else 2 * ACROSS
        own = steps.share_out(fetch, number, group_of(plan.warps), VECTOR_BYTES, run)
        piece = operand.itemsize * steps.width(fetch)
        is_copy = kept and not operand.computed
        if is_copy and piece >= 4 and tiling.stages > 1:
            copied.append(fetch.tile)
        elif repeats:
            staged.append(fetch.tile)
            registers += steps.through_registers(fetch, own, outer[-1])
    if registers:
        steps.kernel = fetch_ahead(steps.kernel, registers, outer[-1])
    if staged and tiling.stages > 1 + bool(copied):
        steps.kernel = double_buffer(steps.kernel, staged, outer[-1], ahead=False)
    steps.kernel = round_up_tiles(steps.kernel, steps.inner(shape.free))
    if copied and repeats:
        steps.kernel = double_buffer(
            steps.kernel, copied, outer[-1], buffers=tiling.stages, asynchronous=True
        )
    steps.store_pairs(plan)
    return steps.kernel
