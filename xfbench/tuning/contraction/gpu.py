"""The GPU form: tiles in local memory, and a tile of the result in each work item's registers."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES
from xfbench.ir.traverse import accesses, free_variables
from xfbench.transforms import placement
from xfbench.transforms.loops.splitting import join_inames
from xfbench.transforms.memory.layout import pad_array
from xfbench.transforms.memory.pipelining import double_buffer, fetch_ahead
from xfbench.transforms.memory.precomputing import precompute
from xfbench.transforms.reductions.full_tiles import round_up_tiles
from xfbench.tuning.contraction.cutting import Fetch, Part, Schedule, ceil_div
from xfbench.tuning.contraction.plan import (
    VECTOR_BYTES,
    GpuTiling,
    plan_free,
    plan_summed,
    tile_length,
)
from xfbench.tuning.contraction.shape import Contraction, constant_extent

#: A fetch takes at most this many turns of the work-group if it is unrolled.
_UNROLLED_TURNS = 32


def _staged(shape: Contraction) -> list[int]:
    """The operands that go through local memory: all that vary with a summed loop."""
    return [
        n for n, operand in enumerate(shape.operands) if operand.loops.intersection(shape.summed)
    ]


def local_bytes(shape: Contraction, tiling: GpuTiling) -> int:
    """The local memory that a tiling needs, but for padding."""
    lengths = {loop: tile_length(parts) for loop, parts in plan_free(shape, tiling).items()}
    lengths |= plan_summed(shape, tiling.depth)
    elements = sum(
        math.prod(lengths[loop] for loop in shape.operands[n].loops) for n in _staged(shape)
    )
    return elements * shape.itemsize * (2 if tiling.buffers == 3 else 1)


def _shares(lengths: Sequence[int], group: Sequence[Part]) -> list[list[Part]] | None:
    """The axes of the group that each axis of a tile takes; None if work items would be idle.

    This spares the divisions that a joined loop needs. `l.0` goes along the last axis.
    """
    best, fewest = None, math.floor(1.15 * ceil_div(math.prod(lengths), tile_length(group))) + 1
    for choice in itertools.product(reversed(range(len(lengths))), repeat=len(group)):
        shares = [
            [p for p, c in zip(group, choice, strict=True) if c == n] for n in range(len(lengths))
        ]
        turns = math.prod(ceil_div(n, tile_length(s)) for n, s in zip(lengths, shares, strict=True))
        run = tile_length(shares[-1]) if group and group[0] in shares[-1] else 0
        if turns < fewest and run >= min(8, lengths[-1]):
            best, fewest = shares, turns
    return best


class _Builder(Schedule):
    """Applies a tiling."""

    def share_out(self, fetch: Fetch, number: int, group: Sequence[Part], width: int) -> list[str]:
        """Spread a fetch over the group in memory order. Gives the loops of each work item."""
        statement = self.kernel.statement(fetch.statement)
        lengths = {n: constant_extent(self.kernel, statement, n) or 1 for n in fetch.loops}
        own, operand = self.repeating(fetch, number), self.shape.operands[number]
        loops = [loop for loop in fetch.loops if loop not in own]
        if not loops:
            return own
        lanes: list[str] = []
        along = [self.shape.extents[loop] for loop in operand.order[-1:]]
        # Rows of another length would not start on a vector's boundary.
        width = math.gcd(width, VECTOR_BYTES // self.shape.itemsize, lengths[loops[-1]], *along)
        if width > 1 and along and not operand.computed:
            length = lengths[loops[-1]] // width
            loops[-1], lanes = self.split(
                loops[-1], [Part("lane", width, "vec")], fetch.tile, "vector"
            )
            lengths[loops[-1]] = length
        shares = _shares([lengths[loop] for loop in loops], group)
        if shares is None and len(loops) > 1:
            flat = self.fresh(f"{fetch.tile}_flat")
            self.nest([*loops, *own])
            self.kernel = join_inames(self.kernel, loops, flat)
            lengths[flat], loops = math.prod(lengths[loop] for loop in loops), [flat]
        pairs = list(zip(loops, shares or [list(group)], strict=True))
        turns = [self.split(loop, parts, loop, "turn")[0] for loop, parts in pairs]
        count = math.prod(ceil_div(lengths[loop], tile_length(parts)) for loop, parts in pairs)
        self.tag(dict.fromkeys([*own, *turns] if count <= _UNROLLED_TURNS else own, "unr"))
        return [*turns, *own, *lanes] if count <= _UNROLLED_TURNS else []

    def through_registers(self, fetch: Fetch, own: Sequence[str], over: str) -> Iterator[str]:
        """Load into registers first what a fetch reads anew in each iteration of `over`."""
        reads = list(dict.fromkeys(accesses(self.kernel.assignment(fetch.statement).value)))
        for read in reads:
            loops = [loop for loop in own if loop in free_variables(read)]
            alone = [other.name for other in reads].count(read.name) == 1
            if not (own and alone and over in free_variables(read)) or accesses(read)[1:]:
                continue
            name = self.fresh(f"{read.name}_next")
            names = [self.fresh(f"{name}_{number}") for number in range(len(loops))]
            self.kernel = precompute(
                self.kernel,
                read.name,
                loops,
                within=f"id:{fetch.statement}",
                storage_axes=loops,
                temporary_name=name,
                precompute_inames=names,
                storage_axis_to_tag={
                    n: self.kernel.tags[old] for n, old in zip(names, loops, strict=True)
                },
                temporary_address_space="private",
                compute_insn_id=placement.fresh_id(self.kernel, f"load_{read.name}"),
            )
            yield name


def tile_for_gpu(kernel: Kernel, shape: Contraction, tiling: GpuTiling) -> Kernel:
    """Apply the GPU form to one contraction."""
    steps = _Builder(kernel, shape)
    plan, depths = plan_free(shape, tiling), plan_summed(shape, tiling.depth)
    for loop, parts in plan.items():
        steps.cut(loop, parts)
    for loop, length in depths.items():
        steps.cut(loop, [Part("step", length, "unr")])
    summed = sorted(shape.summed, key=steps.count)
    outer = [*steps.spread(shape.free), *(steps.blocks[loop] for loop in summed)]
    within = [part for loop in (*shape.free, *shape.summed) for part in steps.parts[loop]]
    tags = steps.kernel.tags
    steps.nest(
        [*outer, *sorted(within, key=lambda n: {"unr": 1, "ilp": 2, "vec": 3}.get(tags[n], 0))]
    )

    items = [
        (part, loop) for loop, parts in plan.items() for part in parts if part.tag in LOCAL_AXES
    ]
    items = sorted(
        (item for item in items if item[0].length > 1), key=lambda item: str(item[0].tag)
    )
    group = [replace(part, role=role) for (part, _), role in zip(items, "xyz", strict=False)]
    tiles: list[str] = []
    registers: list[str] = []
    for number in _staged(shape):
        fetch = steps.fetch(number, within, outer, "local")
        if steps.arrange(fetch, [loop for _, loop in items]):
            # The fetch writes down columns, which would else all lie in one bank.
            steps.kernel = pad_array(
                steps.kernel,
                fetch.tile,
                max(VECTOR_BYTES // shape.itemsize, 1),
                len(fetch.axes) - 1,
            )
        own = steps.share_out(fetch, number, group, tiling.load_width)
        tiles.append(fetch.tile)
        if tiling.buffers > 1 and steps.count(summed[-1]) > 1:
            registers += steps.through_registers(fetch, own, outer[-1])
    if registers:
        steps.kernel = fetch_ahead(steps.kernel, registers, outer[-1])
    if tiles and tiling.buffers == 3 and steps.count(summed[-1]) > 1:
        steps.kernel = double_buffer(steps.kernel, tiles, outer[-1], ahead=False)
    inner = [part for loop in shape.free for part in steps.parts[loop]]
    ragged = shape.guessed or any(shape.extents[n] % steps.tiles[n] for n in shape.free)
    rounded = ragged if tiling.rounded is None else tiling.rounded
    if rounded and shape.plain and inner and len(tiles) == len(shape.operands):
        return round_up_tiles(steps.kernel, inner)
    return steps.kernel
