"""The GPU form: tiles in local memory, and a tile of the result in each work item's registers."""

import math
from dataclasses import replace

from xfbench.ir.evaluate import evaluate
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES
from xfbench.transforms.memory.layout import pad_array
from xfbench.transforms.memory.pipelining import double_buffer, fetch_ahead
from xfbench.transforms.reductions.full_tiles import round_up_tiles
from xfbench.tuning.contraction.cutting import Fetch, Part
from xfbench.tuning.contraction.plan import (
    VECTOR_BYTES,
    GpuTiling,
    plan_free,
    plan_summed,
    tile_length,
)
from xfbench.tuning.contraction.shape import Contraction
from xfbench.tuning.contraction.staging import Staging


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
    copies = tiling.buffers if tiling.asynchronous else max(tiling.buffers - 1, 1)
    return elements * shape.itemsize * copies


def tile_for_gpu(kernel: Kernel, shape: Contraction, tiling: GpuTiling) -> Kernel:
    """Apply the GPU form to one contraction."""
    steps = Staging(kernel, shape)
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
    repeats = bool(summed) and tiling.buffers > 1 and steps.count(summed[-1]) > 1
    tiles: list[str] = []
    copied: list[str] = []
    registers: list[str] = []
    for number in _staged(shape):
        fetch = steps.fetch(number, within, outer, "local")
        turned = steps.arrange(fetch, [loop for _, loop in items])
        steps.kernel = _padded(steps.kernel, fetch, turned, max(VECTOR_BYTES // shape.itemsize, 1))
        is_copy = repeats and tiling.asynchronous and not shape.operands[number].computed
        own = steps.share_out(fetch, number, group, 1 if is_copy and turned else tiling.load_width)
        (copied if is_copy else tiles).append(fetch.tile)
        if repeats and not is_copy:
            registers += steps.through_registers(fetch, own, outer[-1])
    if registers:
        steps.kernel = fetch_ahead(steps.kernel, registers, outer[-1])
    if tiles and repeats and (tiling.buffers == 3 or tiling.asynchronous):
        steps.kernel = double_buffer(steps.kernel, tiles, outer[-1], ahead=False)
    inner = [part for loop in shape.free for part in steps.parts[loop]]
    ragged = shape.guessed or any(shape.extents[n] % steps.tiles[n] for n in shape.free)
    # Guards around a window's terms would take the compiler several times as long.
    rounded = (
        ragged or shape.has_window or bool(copied) if tiling.rounded is None else tiling.rounded
    )
    if rounded and shape.plain and inner and len(tiles + copied) == len(shape.operands):
        steps.kernel = round_up_tiles(steps.kernel, inner)
    if copied:
        steps.kernel = double_buffer(
            steps.kernel, copied, outer[-1], buffers=tiling.buffers, asynchronous=True
        )
    steps.spread_further(shape.free)
    return steps.kernel


def _padded(kernel: Kernel, fetch: Fetch, turned: bool, lanes: int) -> Kernel:
    """Pad the rows of a tile, in which a vector has so many `lanes`."""
    if turned:
        # The fetch writes down columns, which would else all lie in one bank.
        return pad_array(kernel, fetch.tile, lanes, len(fetch.axes) - 1)
    if len(fetch.axes) > 1 and len(fetch.axes[-1]) > 1:
        # A window makes a row longer than its results. The next should still start on a vector.
        row = evaluate(kernel.arrays[fetch.tile].shape[-1], {})
        if row > lanes and row % lanes:
            return pad_array(kernel, fetch.tile, -row % lanes)
    return kernel
