"""The forms that spread a band over the work items of groups, neighbours on neighbouring elements.

They know of a kernel only what its `Band` says.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from xfbench.analysis import stride
from xfbench.ir.kernel import Kernel
from xfbench.transforms.loops.fusion import fuse_loops
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.loops.tagging import use_sub_groups
from xfbench.transforms.memory.layout import pad_array
from xfbench.transforms.memory.precomputing import add_prefetch
from xfbench.transforms.stages.rows import fuse_rows
from xfbench.tuning.contraction.shape import constant_extent
from xfbench.tuning.scheduling.bands import Band, contiguity
from xfbench.tuning.scheduling.forms import Form, Steps, form_of, powers, rounded_down, rounded_up
from xfbench.tuning.scheduling.model import RESIDENT, Machine, on_work_items


def work_item_forms(kernel: Kernel, band: Band, machine: Machine) -> Iterator[Form]:
    """The ways to put `band` on a GPU."""
    if band.loops:
        yield each_result(band, machine)
    if band.rows:
        yield (rows := _rows_form(band, machine))
        if _has_bounded_rows(kernel, band):
            seconds, apply = 0.95 * rows.seconds, partial(_kept_rows, band)
            space = {name: values for name, values in rows.space.items() if name != "each"}
            starts = [{name: start[name] for name in space} for start in rows.starts]
            yield Form("kept_rows", "", apply, seconds, space, starts)
    if band.rows and band.loops:
        yield _columns_form(band, machine)
    if band.reduction and band.volume(band.loops) < 16:
        yield _shared_form(band, band.reduction, machine)


def _narrow_lanes(band: Band, loop: str) -> int:
    """For elements of under 4 bytes, the lanes of an aligned vector of up to 16 bytes; else 1.

    One at a time, such elements leave too few bytes on their way to keep the memory busy.
    """
    along = (stream for _, stream in band.streams() if loop in stream.strides)
    if band.element(loop) >= 4 or not all(stream.is_contiguous(loop) for stream in along):
        return 1
    # A single line is aligned whatever its length.
    return 8 if len(band.extents) == 1 else math.gcd(band.extents[loop], 8)


def each_result(band: Band, machine: Machine) -> Form:
    """A work item for each iteration of the parallel loops, or for a few."""
    results, most = band.volume(band.loops), machine.most_items
    spare = results / (RESIDENT * machine.cores)
    items = min(max(rounded_down(results / machine.cores), 32 if band.is_deep else 64), 256, most)
    is_transpose = band.kind == "transpose" and not band.is_deep
    space: dict[str, Sequence[Any]] = {"items": powers(32 if spare < 1 else 64, most)}
    space["each"] = [1, 2, 4] if is_transpose else [1, 2, 4, 8, 16]
    if len(band.loops) > 1:
        space["width"] = [16, 32, 64] if is_transpose else [16, 32, 64, 128, 256, 512]
    length = band.extents[band.loops[0]]
    if not is_transpose and (length >= 16 or length % 4 == 0):
        space["lanes"] = [1, 2, 4]
    if band.overlapping and not band.is_deep:
        space["local"] = [False, True]
    each = 1 if band.is_deep else min(rounded_down(spare), 4)
    usual = {"items": items, "width": min(128, items), "each": each, "lanes": 1, "local": False}
    changes: list[dict[str, int]] = [{"lanes": 4, "each": 1}, {"each": 8}]
    if is_transpose:
        usual |= {"items": min(256, most), "width": 32, "each": 2 if spare > 1 else 1}
    elif band.kind == "stencil" and spare >= 8 and not machine.is_cpu:
        changes.insert(0, dict(usual))
        usual |= {"lanes": 4, "each": 2}
    elif "lanes" in space and spare >= 8 and (lanes := _narrow_lanes(band, band.loops[0])) > 1:
        changes.insert(0, dict(usual))
        usual |= {"lanes": lanes, "each": 1 if band.is_deep else 2}
    seconds = on_work_items(band, machine, band.loops[:1], 1, results / items)
    seconds *= (rounded_up(length) / length) ** 0.5 if length < 32 else 1
    return form_of(band.kind, _spread, band, seconds, space, usual, *changes)


def _spread(
    band: Band,
    kernel: Kernel,
    items: int,
    each: int,
    width: int = 1024,
    lanes: int = 1,
    local: bool = False,
) -> Kernel:
    """Spread the parallel loops over groups of `items` work items.

    Args:
        width: How many of the work items lie along the contiguous loop.
        each: How many iterations, or vectors of `lanes`, a work item has in flight.
        local: Read what neighbours share through a tile in local memory. Crosswise reads
            always go through one.
    """
    steps = Steps(kernel, band)
    if len(band.loops) == 1 and not local:
        _line(steps, items, each, lanes)
    elif band.crosswise and not band.is_deep:
        _transposed(steps, items, min(width, items), each)
    else:
        _plane(steps, items, min(width, items), each, lanes, local)
    return _in_one_pass(band, steps.finish(), {row: row for row in band.rows})


def _rows_form(band: Band, machine: Machine) -> Form:
    results, most = band.volume(band.loops), machine.most_items
    length = band.extents[band.rows[0]]
    pieces = max(16 // band.itemsize, 1)
    along = [s for _, s in band.streams() if band.rows[0] in s.strides]
    whole = (
        band.loops and length % pieces == 0 and all(s.is_contiguous(band.rows[0]) for s in along)
    )
    lanes = min(pieces, 4) if whole and length > pieces else 1
    if band.loops and length > 8:
        lanes = max(lanes, _narrow_lanes(band, band.rows[0]))
    # Four turns hide the tree behind the loads. Few rows need more work items to fill the device.
    width = max(length / lanes / 4, 8 if lanes > 1 else 16, RESIDENT * machine.cores / 2 / results)
    width = min(rounded_up(width), rounded_up(length / lanes), most)
    items = max(width, min(rounded_down(results * width / machine.cores), 128, most))
    space: dict[str, Sequence[Any]] = {"width": powers(min(width, 32) // 4, most)}
    space |= {"lanes": [1, 2, 4], "each": [1, 2, 4, 8]}
    if band.loops:
        space["items"] = powers(64, most)
    space |= _shuffles(machine)
    # A work item should have 16 bytes on their way.
    each = 4 if lanes == 1 and length >= 4 * width else 1
    usual = {"width": width, "lanes": lanes, "each": each, "items": items, "shuffles": False}
    changes = [{"each": 5 - each}, {"width": width // 2}, {"width": 2 * width}]
    changes += {"lanes": 4 if lanes == 8 else 5 - lanes}, {"shuffles": True}
    seconds = on_work_items(band, machine, band.rows, width, results * width / items)
    name = "rows" if band.loops else "one_group"
    return form_of(name, _rows, band, seconds, space, usual, *changes)


def _shuffles(machine: Machine) -> dict[str, Sequence[bool]]:
    """The parameter, where the device is known to have them."""
    device = machine.device
    known = device.capability or "cl_intel_required_subgroup_size" in device.extensions
    return {"shuffles": [False, True]} if known else {}


def _trading(kernel: Kernel, shuffles: bool) -> Kernel:
    return use_sub_groups(kernel) if shuffles and not kernel.sub_group else kernel


def _rows(
    band: Band,
    kernel: Kernel,
    width: int,
    lanes: int,
    each: int,
    items: int = 1,
    shuffles: bool = False,
) -> Kernel:
    """`width` work items share the inner loops of each iteration, and reduce in a tree."""
    steps = Steps(kernel, band)
    loops = sorted(band.loops, key=lambda loop: -band.extents[loop])
    if loops and items > width:
        steps.split(loops[0], items // width, "g.0", "l.1")
    elif loops:
        steps.tag(loops[0], "g.0")
    for loop, axis in zip(loops[1:], ("g.1", "g.2"), strict=False):
        steps.tag(loop, axis)
    turns = {
        row: _shared_out(steps, steps.lanes(row, lanes), width, "l.0", each) for row in band.rows
    }
    return _in_one_pass(band, _trading(steps.finish(shares_rows=True), shuffles), turns)


def _shared_out(steps: Steps, loop: str, items: int, axis: str, each: int) -> str:
    """Share a loop among work items, with `each` iterations in flight. Gives what is left."""
    turn = steps.split(loop, items, inner=axis)[0]
    return steps.split(turn, each, inner="unr")[0] if each > 1 else turn


def _in_one_pass(band: Band, kernel: Kernel, turns: Mapping[str, str]) -> Kernel:
    """Fuse the reductions that can run alongside each other. `turns` has their outer loops."""
    for later, first in band.alongside.items():
        kernel = fuse_loops(kernel, turns[first], turns[later])
    return kernel


def _has_bounded_rows(kernel: Kernel, band: Band) -> bool:
    """Whether the kernel is several passes over rows that no size can make long."""
    passes = [s for s in kernel.assignments if s.id in band.ids and {*band.rows} & {*s.nest}]
    lengths = (constant_extent(kernel, s, n) for s in passes for n in band.rows if n in s.nest)
    is_whole = band.loops and not band.around and len(band.ids) == len(kernel.assignments)
    is_along = contiguity(band.terms, band.rows[0]) > 0
    return bool(is_whole and is_along and len(passes) > 1) and all(
        n and n <= 2**14 for n in lengths
    )


def _kept_rows(
    band: Band, kernel: Kernel, width: int, lanes: int, items: int, shuffles: bool = False
) -> Kernel:
    """As `_rows`, with each work item's part of a row in its registers."""
    loops = [loop for loop in kernel.assignments[0].nest if loop in band.loops]
    return _trading(fuse_rows(kernel, loops, width, max(items // width, 1), lanes), shuffles)


def _columns_form(band: Band, machine: Machine) -> Form:
    results, most = band.volume(band.loops), machine.most_items
    width = min(max(rounded_down(results / machine.cores), 8), 32, most)
    width = min(width, rounded_up(band.extents[band.loops[0]]))
    height = min(rounded_up(RESIDENT * machine.cores / results), most // width)
    height = min(max(height, 2), rounded_up(band.extents[band.rows[0]]))
    space = {"width": powers(8, 128), "height": powers(2, 128), "each": [1, 2, 4, 8]}
    usual = {"width": width, "height": height, "each": 4}
    changes = {"width": width // 2}, {"height": height // 2}, {"each": 1}
    seconds = on_work_items(band, machine, band.loops[:1], height, results / width)
    return form_of("columns", _columns, band, 1.02 * seconds, space, usual, *changes)


def _columns(band: Band, kernel: Kernel, width: int, height: int, each: int) -> Kernel:
    """Neighbouring iterations lie side by side, and `height` work items share each one's loops."""
    steps = Steps(kernel, band)
    steps.split(band.loops[0], width, "g.0", "l.0")
    others = sorted(band.loops[1:], key=lambda loop: -band.extents[loop])
    for loop, axis in zip(others, ("g.1", "g.2"), strict=False):
        steps.tag(loop, axis)
    turns = {row: _shared_out(steps, row, height, "l.1", each) for row in band.rows}
    return _in_one_pass(band, steps.finish(shares_rows=True), turns)


def _shared_form(band: Band, loop: str, machine: Machine) -> Form:
    items, groups = min(256, machine.most_items), 8 * machine.cores
    space: dict[str, Sequence[Any]] = {"items": powers(64, machine.most_items)}
    space |= {"each": [1, 2, 4, 8, 16], "lanes": [1, 2, 4]}
    space["groups"] = [machine.cores * n for n in (1, 2, 4, 8, 16, 32, 64)]
    space |= _shuffles(machine)
    lanes = _narrow_lanes(band, loop)
    usual = {"items": items, "each": 1, "lanes": lanes, "groups": groups, "shuffles": False}
    changes = {"lanes": 4}, {"each": 8}, {"shuffles": True}
    seconds = on_work_items(band, machine, band.rows, items * groups, groups)
    seconds += band.volume(band.around) * machine.launch
    return form_of("reduction", _shared, band, seconds, space, usual, *changes)


def _shared(
    band: Band,
    kernel: Kernel,
    items: int,
    each: int,
    lanes: int,
    groups: int,
    shuffles: bool = False,
) -> Kernel:
    """All groups share a long reduction, and a second launch combines their results."""
    steps = Steps(kernel, band)
    steps.share(steps.lanes(band.reduction or "", lanes), items, groups, each)
    return _trading(steps.kernel, shuffles)


def _fetch_tile(
    kernel: Kernel, array: str, sweep: Sequence[str], width: int, height: int, within: str | None
) -> Kernel:
    """Bring what `sweep` reads of `array` into local memory, with coalesced reads."""
    fetched = add_prefetch(
        kernel,
        array,
        ",".join(sweep),
        fetch_bounding_box=True,
        temporary_address_space="local",
        default_tag=None,
        within=within,
    )
    loops = [loop for loop in reversed(fetched.loops) if loop not in kernel.loops]
    loops.sort(key=lambda loop: stride(fetched, array, loop) not in (1, -1))
    for loop, length, axis in zip(loops, (width, height), ("l.0", "l.1"), strict=False):
        if length > 1:
            fetched = split_iname(fetched, loop, length, outer_tag="ilp", inner_tag=axis)
    return fetched


def _line(steps: Steps, items: int, each: int, lanes: int) -> None:
    loop = steps.lanes(steps.band.loops[0], lanes)
    if each == 1:
        steps.split(loop, items, "g.0", "l.0")
    else:
        steps.split(steps.split(loop, items * each, "g.0")[1], items, "ilp", "l.0")


def _plane(steps: Steps, items: int, width: int, each: int, lanes: int, local: bool) -> None:
    band = steps.band
    x, *others = band.loops
    width = min(width, rounded_up(-(-band.extents[x] // lanes))) if others else items
    height, before = items // width, set(steps.kernel.loops)
    groups = [steps.split(steps.lanes(x, lanes), width, "g.0", "l.0")[0]]
    if others and each == 1:
        groups.append(steps.split(others[0], height, "g.1", "l.1")[0])
    elif others:
        # Consecutive rows in one work item, so that it can keep what they share in registers.
        group, rows = steps.split(others[0], height * each, "g.1")
        steps.split(rows, each, "l.1", "ilp")
        groups.append(group)
    sweep = [loop for loop in steps.kernel.loops if loop not in before and loop not in groups]
    groups += [steps.tag(loop, "g.2") for loop in others[1:2]]
    for array in band.overlapping if local else ():
        within = steps.readers(array)
        steps.kernel = _fetch_tile(steps.kernel, array, sweep, width, height, within)


def _transposed(steps: Steps, items: int, width: int, each: int) -> None:
    """Square tiles: read along one side, and written along the other."""
    band = steps.band
    x, y, *others = band.loops
    width = min(width, 64)
    height = min(items // width, width)
    side = min(width * each, 128)
    sweep: list[str] = []
    for loop, count, axis in ((x, width, 0), (y, height, 1)):
        length = min(side, max(rounded_up(band.extents[loop]), count))
        inner = steps.split(loop, length, f"g.{axis}")[1]
        if length == count:
            sweep.append(steps.tag(inner, f"l.{axis}"))
        else:
            sweep += steps.split(inner, count, "ilp", f"l.{axis}")
    for loop in others[:1]:
        steps.tag(loop, "g.2")
    for array in band.crosswise:
        before = steps.kernel
        fetched = _fetch_tile(before, array, sweep, width, height, steps.readers(array))
        steps.kernel = pad_array(fetched, [n for n in fetched.arrays if n not in before.arrays])
