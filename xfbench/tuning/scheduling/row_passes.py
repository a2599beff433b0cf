"""The form for a pass over rows with matrix products in it, such as attention, on tensor cores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import partial

from xfbench.errors import TransformError
from xfbench.ir.instructions import LANES
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import free_variables
from xfbench.tuning.contraction.cutting import ceil_div
from xfbench.tuning.contraction.passes import Pass, find_pass
from xfbench.tuning.contraction.row_warps import PassTiling, tile_pass
from xfbench.tuning.contraction.target import Target
from xfbench.tuning.contraction.warp_plan import CACHE_RATE, LOCAL_RATE, PRODUCT_RATES
from xfbench.tuning.scheduling.bands import Band
from xfbench.tuning.scheduling.forms import Form
from xfbench.tuning.scheduling.model import Machine, overlapped

NAME = "rows_on_tensor_cores"
_SPACE = {"warps": [2, 4, 8], "warp_rows": [16, 32], "stages": [1, 2, 3]}
#: The most bytes of sums that a lane can keep in registers beside the rest of a row.
_MOST_SUMS = 512


def pass_forms(
    kernel: Kernel, band: Band, sizes: Mapping[str, int], machine: Machine
) -> Iterator[Form]:
    """The form that gives the rows of `band` to warps, if it is such a pass."""
    target = machine.target
    if not target.capability or band.around or band.short or len(band.ids) < 2:
        return
    if (found := find_pass(kernel, band.ids, band.loops, sizes, target)) is None:
        return
    every = (PassTiling(w, r, s) for s in (2, 1, 3) for r in (32, 16) for w in (4, 8, 2))
    times = {t: _seconds(band, found, t, machine) for t in every if _fits(found, t, target)}
    if ranked := sorted(times, key=times.__getitem__):
        title, starts = f"Give {found.rows} to warps", [asdict(tiling) for tiling in ranked]
        yield Form(NAME, title, partial(_apply, found, target), times[ranked[0]], _SPACE, starts)


def _apply(found: Pass, target: Target, kernel: Kernel, **choices: int) -> Kernel:
    if not _fits(found, tiling := PassTiling(**choices), target):
        raise TransformError("These tiles need more registers or local memory than there are.")
    return tile_pass(kernel, found, target, tiling)


def _local_bytes(found: Pass, tiling: PassTiling) -> int:
    """The tiles, and room for the lanes of a row to combine two numbers."""
    rows, total = tiling.warps * tiling.warp_rows, 0
    for product in found.products:
        copies = tiling.stages if found.is_whole(product.summed) else 1
        matrix = copies * found.tile(product.column) * product.matrix.dtype.itemsize
        total += found.tile(product.summed) * (rows * product.vector.dtype.itemsize + matrix)
    return total + 8 * rows * found.itemsize


def _sum_bytes(found: Pass, tiling: PassTiling) -> int:
    columns = sum(found.tile(product.column) for product in found.products)
    return tiling.warp_rows * columns * found.itemsize // LANES


def _fits(found: Pass, tiling: PassTiling, target: Target) -> bool:
    return (
        _sum_bytes(found, tiling) <= _MOST_SUMS
        and LANES * tiling.warps <= target.work_items
        and _local_bytes(found, tiling) <= target.local_memory
    )


def _seconds(band: Band, found: Pass, tiling: PassTiling, machine: Machine) -> float:
    """The time of the products, of the work on their results, and of the traffic on the chip."""
    rows, extents = tiling.warps * tiling.warp_rows, found.extents
    groups = band.volume(found.batch) * ceil_div(extents[found.rows], rows)
    groups *= math.prod(ceil_div(extents[n[0]], found.tile(n[0])) for n in found.columns)
    products = local = fetched = 0.0
    for product in found.products:
        size, depth = product.matrix.dtype.itemsize, extents[product.summed]
        matrix = depth * found.tile(product.column)
        rate = PRODUCT_RATES[size] if product.instruction else machine.rate / 4
        products += rows * matrix / rate
        local += size * (2 * rows * depth + (1 + tiling.warps) * matrix)
        anew = not found.is_whole(product.summed) and found.rows in free_variables(product.vector)
        fetched += size * (matrix + anew * rows * depth)
    keys = {product.statement for product in found.products}
    rest = sum(term.work for term in band.terms if term.statement not in keys)
    turns = ceil_div(groups, machine.cores) * extents[found.turn]
    busy = overlapped(
        turns * products + rest / machine.rate / min(groups, machine.cores),
        turns * local / LOCAL_RATE,
        turns * fetched / CACHE_RATE,
    )
    # Other warps must be there to work while these wait.
    by_registers = (8 if _sum_bytes(found, tiling) > _MOST_SUMS / 2 else 12) // tiling.warps
    by_memory = max(machine.device.local_memory, 2**17) // _local_bytes(found, tiling)
    resident = min(by_registers, by_memory, 3)
    waiting = (1.2 if tiling.stages == 1 else 1) * (1 + 0.4 / resident + 0.5 / tiling.warps)
    return busy * waiting + machine.launch
