"""Choosing the tiles of the tensor-core form: by its cost, or as a space for `tune` to search."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

from xfbench.errors import TransformError
from xfbench.ir.arrays import Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.instructions import LANES
from xfbench.ir.kernel import Kernel
from xfbench.tuning.contraction.cutting import ceil_div
from xfbench.tuning.contraction.shape import Contraction
from xfbench.tuning.contraction.target import Target
from xfbench.tuning.contraction.warp_plan import WarpTiling, plan_warps, warp_seconds
from xfbench.tuning.contraction.warps import tile_for_warps

_SPACE: dict[str, list[Any]] = {
    "row_warps": [1, 2, 4, 8],
    "column_warps": [1, 2, 4],
    "warp_rows": [16, 32, 48, 64],
    "warp_columns": [16, 32, 48, 64, 128],
    "depth": [8, 16, 32, 64, 128],
    "terms": [4, 8, 16],
    "stages": [1, 2, 3, 4],
    "band": [1, 4, 8, 16],
    "swizzled": [False, True],
}
#: The most bytes of results that a lane can keep in registers beside its operands.
_MOST_SUMS = 768


def _fits(shape: Contraction, tiling: WarpTiling, target: Target) -> bool:
    """Whether the device has the work items and, but for padding, the local memory."""
    plan = plan_warps(shape, tiling, target)
    needed = plan.tile_bytes(shape, tiling.stages)
    return LANES * plan.warps <= target.work_items and needed <= target.local_memory


def ranked_tilings(shape: Contraction, target: Target) -> list[WarpTiling]:
    """The common tilings that fit the device, the most promising first."""
    size = plan_warps(shape, WarpTiling(), target).itemsize
    streamed = any(operand.computed for operand in shape.operands)
    groups = [(2, 2, 64, 64), (2, 4, 64, 64), (2, 2, 64, 32), (2, 2, 32, 64), (4, 2, 32, 64)]
    groups += [(2, 2, 32, 32), (2, 2, 16, 64), (2, 2, 16, 32), (2, 2, 16, 16), (1, 1, 16, 16)]
    terms, depth = (16, 32 if streamed else 64) if size == 2 else (8, 16)
    if size == 8 and shape.volume(shape.summed) < 256:
        # The finest instruction leaves the least of a short sum's last tile empty.
        terms, depth = 4, 12 if streamed else 36
    found: dict[str, tuple[float, WarpTiling]] = {}
    for group in groups:
        tiling = WarpTiling(*group, depth=depth, terms=terms)
        plan = plan_warps(shape, tiling, target)
        if plan.sum_bytes > 512 or (streamed and plan.sum_bytes > 256):
            continue
        down = ceil_div(shape.extents[plan.rows.loop], plan.lengths[plan.rows.loop])
        across = ceil_div(shape.extents[plan.columns.loop], plan.lengths[plan.columns.loop])
        tiling = replace(tiling, band=8 if min(down, across) >= 16 else 1)
        # Two groups should fit a core, so that one computes while the other starts or ends.
        room = replace(target, local_memory=min(target.local_memory, 100 * 1024))
        options = [replace(tiling, stages=n) for n in ((2,) if streamed else (4, 3, 2))]
        if depth == 64:
            options[2:2] = [replace(each, depth=32) for each in options]
        options += [replace(each, depth=8) for each in options if (size, depth) == (8, 16)]
        options.append(replace(tiling, stages=1))
        if best := next((each for each in options if _fits(shape, each, room)), None):
            waiting = 1 + (0.8 / best.stages**2 + 0.04 * abs(plan.warps - 4))
            found.setdefault(repr(plan), (waiting * warp_seconds(shape, plan, target.cores), best))
    return [tiling for _, tiling in sorted(found.values(), key=lambda pair: pair[0])]


def local_bytes(kernel: Kernel, before: Kernel) -> int:
    """The local memory of the arrays that `kernel` has gained."""
    new = (a for n, a in kernel.arrays.items() if n not in before.arrays and a.space == Space.LOCAL)
    return sum(kernel.itemsize(array.name) * evaluate(array.strides()[1], {}) for array in new)


def fitted_to_warps(
    kernel: Kernel, shape: Contraction, target: Target, chosen: Mapping[str, Any]
) -> Kernel:
    """Tile one stage. What is not `chosen` gives way until the tiles fit the device."""
    tilings = [replace(each, **chosen) for each in ranked_tilings(shape, target) or [WarpTiling()]]
    fewest = chosen.get("stages", 1)
    wanted = next(
        (t for t in tilings if _fits(shape, replace(t, stages=fewest), target)), tilings[0]
    )
    plan = plan_warps(shape, wanted, target)
    if plan.sum_bytes > _MOST_SUMS:
        raise TransformError(
            f"A lane cannot keep {plan.sum_bytes:,} bytes of results in its registers. Choose "
            "fewer warp_rows or warp_columns."
        )
    for stages in [wanted.stages] if "stages" in chosen else range(wanted.stages, 0, -1):
        tiling, needed = replace(wanted, stages=stages), plan.tile_bytes(shape, stages)
        if _fits(shape, tiling, target):
            result = tile_for_warps(kernel, shape, tiling, plan)
            if (needed := local_bytes(result, kernel)) <= target.local_memory:
                return result
    raise TransformError(
        f"These tiles need {LANES * plan.warps} work items and {needed:,} bytes of local memory; "
        f"there are {target.work_items} and {target.local_memory:,}."
    )


def warp_tilings(
    shape: Contraction, target: Target
) -> tuple[dict[str, list[Any]], list[dict[str, Any]]]:
    """The values of each choice that are worth a search, and the tilings to try first."""
    usual, *others = ranked_tilings(shape, target)
    changes: list[dict[str, Any]] = [
        {"depth": 2 * usual.depth, "stages": min(usual.stages, 3)},
        {"stages": usual.stages - 1 or 2},
        {"terms": 4 if usual.terms > 4 else 8},
        {"terms": 16},
        {"swizzled": not usual.swizzled},
        {"depth": usual.depth // 2, "stages": min(2 * usual.stages, 4)},
        {"depth": 3 * usual.depth, "stages": 1, "warp_rows": 16},
        {"band": 1},
    ]
    tilings = [usual, *others[:3], *(replace(usual, **change) for change in changes), *others[3:]]
    distinct: dict[str, WarpTiling] = {}
    for tiling in (each for each in tilings if _fits(shape, each, target)):
        plan = plan_warps(shape, tiling, target)
        distinct.setdefault(repr((plan, tiling.stages, tiling.band, tiling.swizzled)), tiling)
    starts = [asdict(tiling) for tiling in distinct.values()]
    space = _SPACE if plan.itemsize == 8 else _SPACE | {"terms": [usual.terms]}
    return {n: sorted({*values, *(s[n] for s in starts)}) for n, values in space.items()}, starts
