"""Schedules for nests that memory limits: elementwise, stencils, transposes and reductions.

They are made of ordinary steps, and know of a kernel only what its `Band`s say.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xfbench.analysis import stride
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.transforms.loops.nesting import prioritize_loops
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.loops.tagging import tag_inames
from xfbench.transforms.memory.layout import pad_array
from xfbench.transforms.memory.precomputing import add_prefetch
from xfbench.transforms.memory.privatizing import privatize_temporaries_with_inames
from xfbench.transforms.reductions.partials import parallelize_reduction
from xfbench.tuning.bands import Band

#: A reduction is spread over work-groups if it is this many times longer than the band is wide.
_LOPSIDED = 4096


def is_lopsided(band: Band) -> bool:
    """Whether the band has too few results to keep a device busy, and a reduction that can."""
    results = math.prod(band.extents[loop] for loop in band.loops)
    return bool(band.reduction) and (
        not band.loops or band.extents[band.reduction or ""] >= _LOPSIDED * results
    )


def _rounded_up(length: int) -> int:
    return 1 << (length - 1).bit_length()


@dataclass
class _Steps:
    """Applies steps to the statements of one band."""

    kernel: Kernel
    band: Band

    def __post_init__(self) -> None:
        for name, loops in self.band.scratch.items():
            self.kernel = privatize_temporaries_with_inames(self.kernel, ",".join(loops), name)

    def split(
        self, loop: str, length: int, outer: str | None = None, inner: str | None = None
    ) -> tuple[str, str]:
        """Split `loop`, tag the parts, and give their names."""
        taken = self.kernel.names()
        names = fresh_name(f"{loop}_outer", taken), fresh_name(f"{loop}_inner", taken)
        within = self.band.within(self.kernel, loop)
        self.kernel = split_iname(
            self.kernel, loop, length, outer_tag=outer, inner_tag=inner, within=within
        )
        return names

    def tag(self, loop: str, tag: str) -> str:
        """Tag `loop` for this band alone, and give its name."""
        if self.band.within(self.kernel, loop):
            return self.split(loop, 1, tag)[0]
        self.kernel = tag_inames(self.kernel, {loop: tag})
        return loop

    def lanes(self, loop: str, lanes: int) -> str:
        """Make vectors of `loop`, and give the loop over them."""
        return self.split(loop, lanes, inner="vec")[0] if lanes > 1 else loop

    def order(self, loops: Sequence[str]) -> None:
        self.kernel = prioritize_loops(self.kernel, ",".join(loops))

    def share(self, loop: str, items: int, groups: int, unrolled: int = 1) -> None:
        """Spread the reduction over `loop` across groups."""
        turn = fresh_name(f"{loop}_outer", self.kernel.names())
        within = self.band.within(self.kernel, loop)
        self.kernel = parallelize_reduction(self.kernel, loop, items, groups, within=within)
        if unrolled > 1:
            self.kernel = split_iname(self.kernel, turn, unrolled, inner_tag="unr")


def fetch_tile(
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


def work_items(
    kernel: Kernel,
    bands: Sequence[Band],
    items: int = 256,
    width: int = 256,
    each: int = 1,
    lanes: int = 1,
    local: bool = False,
    groups: int = 1024,
) -> Kernel:
    """Spread each band over groups of `items` work items, neighbours on neighbouring elements.

    Args:
        width: How many of the work items lie along the contiguous loop.
        each: How many iterations, or vectors of `lanes`, a work item has in flight.
        local: Read what neighbours share through a tile in local memory. Crosswise reads
            always go through one.
        groups: The number of groups that share a long reduction.
    """
    for band in bands:
        steps = _Steps(kernel, band)
        if band.reduction and is_lopsided(band):
            steps.share(steps.lanes(band.reduction, lanes), items, groups, each)
        elif band.reduction and band.along_reduction and band.extents[band.reduction] >= 32:
            _rows(steps, band.reduction, items, min(width, items), lanes)
        elif len(band.loops) == 1 and not (local and band.overlapping):
            _line(steps, items, each, lanes)
        elif band.crosswise and not band.reduction:
            _transposed(steps, items, min(width, items), each)
        else:
            _plane(steps, items, min(width, items), each, lanes, local)
        kernel = steps.kernel
    return kernel


def _rows(steps: _Steps, reduction: str, items: int, width: int, lanes: int) -> None:
    """A row of work items for each result, which it reduces in a tree."""
    band = steps.band
    width = min(width, _rounded_up(-(-band.extents[reduction] // lanes)))
    steps.split(band.loops[0], items // width, "g.0", "l.1")
    for loop, axis in zip(band.loops[1:], ("g.1", "g.2"), strict=False):
        steps.tag(loop, axis)
    steps.split(steps.lanes(reduction, lanes), width, inner="l.0")


def _line(steps: _Steps, items: int, each: int, lanes: int) -> None:
    loop = steps.lanes(steps.band.loops[0], lanes)
    if each == 1:
        steps.split(loop, items, "g.0", "l.0")
    else:
        steps.split(steps.split(loop, items * each, "g.0")[1], items, "ilp", "l.0")


def _plane(steps: _Steps, items: int, width: int, each: int, lanes: int, local: bool) -> None:
    band = steps.band
    x, *others = band.loops
    width = min(width, _rounded_up(-(-band.extents[x] // lanes))) if others else items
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
        within = _readers(steps, array)
        steps.kernel = fetch_tile(steps.kernel, array, sweep, width, height, within)


def _transposed(steps: _Steps, items: int, width: int, each: int) -> None:
    """Square tiles: read along one side, and written along the other."""
    band = steps.band
    x, y, *others = band.loops
    width = min(width, 64)
    height = min(items // width, width)
    side = min(width * each, 128)
    sweep: list[str] = []
    for loop, count, axis in ((x, width, 0), (y, height, 1)):
        length = min(side, max(_rounded_up(band.extents[loop]), count))
        inner = steps.split(loop, length, f"g.{axis}")[1]
        if length == count:
            sweep.append(steps.tag(inner, f"l.{axis}"))
        else:
            sweep += steps.split(inner, count, "ilp", f"l.{axis}")
    for loop in others[:1]:
        steps.tag(loop, "g.2")
    for array in band.crosswise:
        before = steps.kernel
        fetched = fetch_tile(before, array, sweep, width, height, _readers(steps, array))
        steps.kernel = pad_array(fetched, [n for n in fetched.arrays if n not in before.arrays])


def _readers(steps: _Steps, array: str) -> str | None:
    """The query for the band's statements, if others read `array` too."""
    ours = set(steps.band.ids)
    others = (s for s in steps.kernel.statements if s.id not in ours)
    if not steps.kernel.rules and all(access.name != array for s in others for access in s.reads):
        return None
    return " or ".join(f"id:{key}" for key in steps.band.ids)


def blocks(
    kernel: Kernel,
    bands: Sequence[Band],
    rows: int = 16,
    columns: int = 4096,
    lanes: int = 8,
    groups: int = 16,
) -> Kernel:
    """For a CPU: groups of one work item, each of which walks a block in vectors.

    Args:
        rows, columns: The block's extent across and along the contiguous loop.
        groups: The number of groups that share a long reduction.
    """
    for band in bands:
        steps = _Steps(kernel, band)
        if band.reduction and is_lopsided(band):
            outer, inner = steps.split(band.reduction, rows * columns)
            steps.lanes(inner, lanes)
            steps.share(outer, 1, groups)
        elif band.reduction and band.along_reduction:
            steps.split(band.loops[-1], rows, "g.0")
            steps.lanes(band.reduction, lanes)
        else:
            _block(steps, rows, columns, lanes)
        kernel = steps.kernel
    return kernel


def _block(steps: _Steps, rows: int, columns: int, lanes: int) -> None:
    band = steps.band
    x, *others = band.loops
    length = columns if others or band.reduction else rows * columns
    lanes = min(lanes, _rounded_up(band.extents[x] + 1) // 2)
    group, inner = steps.split(x, max(min(length, _rounded_up(band.extents[x])), lanes), "g.0")
    outside = [group]
    if others:
        outside = [*others[2:], *(steps.tag(loop, "g.2") for loop in others[1:2]), group]
        outside += steps.split(others[0], rows, "g.1")
    inner = steps.lanes(inner, lanes)
    # A reduction goes outside the contiguous loop, so that each of its terms is read in a row.
    terms = [band.reduction] if band.reduction and len(band.ids) == 1 else []
    if others or terms:
        steps.order([*outside, *terms, inner])
