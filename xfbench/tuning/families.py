"""The built-in families that fit a kernel, with their spaces and first guesses for a device."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

from xfbench import limits
from xfbench.analysis import counts, dependences
from xfbench.analysis.updates import plain_update
from xfbench.backends.device import Device
from xfbench.errors import TransformError
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import apply_step
from xfbench.ir.traverse import free_variables
from xfbench.transforms.reductions.updates import update_to_reduction
from xfbench.tuning.bands import Band, find_bands
from xfbench.tuning.contraction import contraction_families
from xfbench.tuning.family import Family
from xfbench.tuning.streaming import blocks, is_lopsided, work_items

#: The steps that say what a kernel is for, and not how it runs.
_NARROWING = ("assume", "fix_parameters", "add_dtypes")
#: The steps that change how the caller's arrays lie in memory.
_LAYOUTS = ("tag_array_axes", "add_padding", "split_array_axis", "split_array_dim")
#: The operations that one work item of a CPU does so soon that it is worth timing.
_SMALL = 10**8


def unscheduled(kernel: Kernel) -> Kernel:
    """The latest state that has no tags and no tiles, with the later steps that narrow it."""
    states = kernel.states
    most = len(states[0].loops)
    last = max(n for n, s in enumerate(states) if not n or (not s.tags and len(s.loops) <= most))
    plain = states[last]
    for before, after in pairwise(states[last:]):
        changed = {name for name, array in after.arrays.items() if array != before.arrays.get(name)}
        if after.step.name in _NARROWING + _LAYOUTS and changed <= set(plain.arrays):
            plain = apply_step(plain, after.step.name, after.step.arguments)
    return plain


def with_reductions(kernel: Kernel) -> Kernel:
    """The kernel with each `s += ...` that is alone in its loops written as a reduction."""
    statuses, result = dependences(kernel).loops, kernel
    for statement in kernel.assignments:
        others = {loop for s in kernel.statements if s is not statement for loop in s.nest}
        loops = [
            loop
            for loop in statement.loops
            if statuses[loop].status == "reduction" and loop not in others
            if loop not in free_variables(statement.target)
        ]
        if loops and plain_update(statement):
            with suppress(TransformError):
                result = update_to_reduction(result, loops, within=f"id:{statement.id}")
    return result


@limits.timed("Finding schedules to try")
def built_in_families(kernel: Kernel, sizes: Mapping[str, int], device: Device) -> list[Family]:
    """The families to search for `kernel`. As it stands, it is a family of one."""
    plain = unscheduled(kernel)
    own = {name: sizes[name] for name in plain.sizes}
    families = [_from(plain, family) for family in contraction_families(plain, own, device)]
    summed = with_reductions(plain)
    bands = find_bands(summed, own)
    streaming = [_from(summed, family) for family in streaming_families(bands, device)]
    if families and any(len(band.loops) > 1 for band in bands):
        # With reuse to win, nothing else comes near; but a tiling may fail to be proved.
        families += [_first_guess(family) for family in streaming[:1]]
    else:
        families = [*streaming, *families]
    is_small = device.kind == "cpu" and counts(plain, own).flops < _SMALL
    if kernel.tags or is_small or not families:
        families.append(Family("as_given", lambda _: kernel, {}, [{}]))
    return families


def _first_guess(family: Family) -> Family:
    space = {name: [value] for name, value in family.completed(family.starts[0]).items()}
    return Family(family.name, family.schedule, space)


def _from(start: Kernel, family: Family) -> Family:
    return replace(family, schedule=lambda _, **parameters: family.schedule(start, **parameters))


def streaming_families(bands: Sequence[Band], device: Device) -> list[Family]:
    """The families for nests that memory limits, the likelier one for the device first."""
    if not bands:
        return []
    kind = max(bands, key=lambda band: math.prod(band.extents.values())).kind
    found = [_work_items(kind, bands, device)]
    return [_blocks(kind, bands, device), *found] if device.kind == "cpu" else found


def _family(
    name: str,
    schedule: Callable[..., Kernel],
    bands: Sequence[Band],
    space: Mapping[str, Sequence[Any]],
    starts: Sequence[Mapping[str, Any]],
) -> Family:
    def nearest(start: Mapping[str, Any]) -> dict[str, Any]:
        return {n: min(values, key=lambda v: abs(v - start[n])) for n, values in space.items()}

    return Family(
        name,
        lambda kernel, **parameters: schedule(kernel, bands, **parameters),
        space,
        [nearest(start) for start in starts],
    )


def _work_items(kind: str, bands: Sequence[Band], device: Device) -> Family:
    most = min(device.max_work_group_size, device.max_work_item_sizes[0], 1024)
    space: dict[str, Sequence[Any]] = {
        "items": [n for n in (64, 128, 256, 512, 1024) if n <= most] or [most],
        "each": [1, 2, 4] if kind == "transpose" else [1, 2, 4, 8, 16],
    }
    rest = [band for band in bands if not is_lopsided(band)]
    if any(len(band.loops) > 1 or band.along_reduction for band in rest):
        space["width"] = [16, 32, 64] if kind == "transpose" else [16, 32, 64, 128, 256, 512]
    if kind != "transpose":
        space["lanes"] = [1, 2, 4]
    if any(band.overlapping for band in rest):
        space["local"] = [False, True]
    if len(rest) < len(bands):
        space["groups"] = [device.compute_units * n for n in (1, 2, 4, 8, 16, 32, 64)]
    first = {"items": 256, "width": 128, "each": 4, "lanes": 1, "local": False}
    first["groups"] = 8 * device.compute_units
    if kind == "transpose":
        first |= {"width": 32, "each": 2}
    elif kind == "reduction":
        first |= {"width": 32, "each": 1}
    changes: list[dict[str, int]] = [{}, {"lanes": 4, "each": 1}, {"each": 8}]
    if kind == "stencil" and device.kind != "cpu":
        changes.insert(0, {"lanes": 4, "each": 2})
    return _family(kind, work_items, bands, space, [first | change for change in changes])


def _blocks(kind: str, bands: Sequence[Band], device: Device) -> Family:
    space: dict[str, Sequence[Any]] = {
        "rows": [1, 4, 8, 16, 32, 64, 128],
        "columns": [8, 16, 32, 64, 256, 1024, 4096],
        "lanes": [1, 4, 8, 16],
    }
    if any(map(is_lopsided, bands)):
        space["groups"] = [device.compute_units * n for n in (1, 2, 4, 8)]
    first = {"rows": 16, "columns": 32 if kind == "transpose" else 1024}
    first |= {"lanes": device.vector_width, "groups": 2 * device.compute_units}
    starts = [first, first | {"lanes": 16}, first | {"lanes": 1}]
    return _family(f"{kind}_in_blocks", blocks, bands, space, starts)
