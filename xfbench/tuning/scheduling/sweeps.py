"""The form for a time loop around stencils: several steps on a tile, while that is near."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from xfbench.errors import TransformError
from xfbench.ir.kernel import Kernel
from xfbench.transforms.loops.stencils import Stencil
from xfbench.transforms.loops.time_tiling import tile_time
from xfbench.tuning.scheduling.bands import Band, innermost
from xfbench.tuning.scheduling.forms import Form, form_of, powers, rounded_down
from xfbench.tuning.scheduling.model import Machine, on_cores, on_work_items

#: By the axes of the grid: the side of an overlapped tile with its halo, and a skewed tile.
_BOX = {1: 2048, 2: 64, 3: 16}
_SKEWED = {1: (4096,), 2: (32, 512), 3: (16, 16, 128)}


def time_forms(kernel: Kernel, band: Band, machine: Machine) -> Iterator[Form]:
    """The form that tiles `band` in time, if it steps a stencil."""
    if band.around or band.loops or not band.parts or len(band.ids) > 16:
        return
    time = band.parts[0].around[0]
    try:
        stencil = Stencil(kernel, time)
        flows = [need for need in stencil.distances if need.is_flow]
    except TransformError:
        return
    reach = max((abs(n) for need in flows for n in need.points), default=0)
    if band.extents.get(time, 0) < 2 or not reach:
        return
    if machine.is_cpu:
        yield _skewed_form(band, machine, time, stencil.rank)
    elif all(part.loops for part in innermost(band.parts)):
        yield _overlapped_form(band, machine, time, stencil, reach * len(stencil.sweeps))


def _overlapped_form(band: Band, machine: Machine, time: str, stencil: Stencil, reach: int) -> Form:
    box, length = _BOX[stencil.rank], band.extents[time]
    # Launches come in pairs. A halo of a quarter of the box repays the points that it repeats.
    steps = min(rounded_down(min(box, 128) / 8 / reach), rounded_down(length / 2))
    share = max(1 - 2 * reach * steps / box, 0.1) ** stencil.rank
    sweeps = steps * len(stencil.sweeps)
    near = replace(machine, bandwidth=machine.bandwidth * sweeps * share / 2)
    near = replace(near, rate=machine.rate * share**0.5 / 1.5, launch=machine.launch / sweeps)
    groups = max(part.volume(part.loops) for part in band.parts) / box**stencil.rank
    parts = innermost(band.parts)
    seconds = sum(on_work_items(part, near, part.loops[:1], 1, groups) for part in parts)
    space = {"steps": [n for n in (1, 2, 3, 4, 6, 8, 16, 32) if n <= max(length, steps)]}
    space["items"] = powers(128, machine.most_items)
    usual = {"steps": steps, "items": min(256, machine.most_items)}
    changes = {"items": 512}, {"steps": steps // 2}, {"items": 128}, {"steps": 2 * steps}
    function = partial(_overlapped, time, stencil.rank)
    form = form_of("overlapped_tiles", function, band, seconds, space, usual, *changes)
    return replace(form, title=f"Tile {time}")


def _overlapped(time: str, rank: int, _: Band, kernel: Kernel, steps: int, items: int) -> Kernel:
    width = min(items, {1: items, 2: 64, 3: 32}[rank])
    group = [1, items // width, width][-rank:]
    return tile_time(kernel, time, steps, group=None if items == 256 else group)


def _skewed_form(band: Band, machine: Machine, time: str, rank: int) -> Form:
    steps, tile = min(rounded_down(band.extents[time]), 16 if rank < 3 else 4), _SKEWED[rank]
    parts = innermost(band.parts)
    points = max(term.count for term in band.terms) / band.extents[time]
    tiles = points / math.prod(tile)
    near = replace(machine, cached=True, launch=0)
    # A wavefront starts and ends with one tile.
    groups = max(min(int(tiles ** (1 - 1 / rank) * band.extents[time] / steps / 2), 64), 1)
    vectors = {part.loops[0]: machine.lanes(band.itemsize) for part in parts if part.loops}
    seconds = 1.4 * sum(on_cores(part, near, vectors, groups) for part in parts)
    seconds += (rank * tiles ** (1 / rank) + band.extents[time] / steps) * machine.launch
    space: dict[str, Sequence[Any]] = {"steps": powers(2, max(min(band.extents[time], 64), 2))}
    space["columns"] = powers(64, 16384 if rank == 1 else 2048)
    space |= {"rows": powers(4, 128)} if rank > 1 else {}
    space |= {"lanes": powers(1, 16)} if vectors else {}
    usual = {"steps": steps, "columns": tile[-1], "rows": tile[0]}
    # A C compiler makes vectors of a plain loop, and copes better with its ragged ends.
    lanes = min(2 * machine.lanes(band.itemsize), 16)
    usual["lanes"] = 1 if machine.device.backend == "c" else lanes
    changes = {"lanes": lanes + 1 - usual["lanes"]}, {"columns": 2 * tile[-1]}, {"rows": 16}
    function = partial(_skewed, time, rank)
    form = form_of("skewed_tiles", function, band, seconds, space, usual, *changes)
    return replace(form, title=f"Tile {time}")


def _skewed(
    time: str,
    rank: int,
    _: Band,
    kernel: Kernel,
    steps: int,
    columns: int,
    rows: int = 1,
    lanes: int = 1,
) -> Kernel:
    return tile_time(kernel, time, steps, [*[rows] * (rank - 1), columns], "skewed", lanes=lanes)
