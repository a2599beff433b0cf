"""The forms for a CPU: groups of one work item, each of which walks a block in vectors."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

from xfbench.analysis import stride
from xfbench.ir.kernel import Kernel
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.memory.precomputing import add_prefetch
from xfbench.tuning.scheduling.bands import Band, contiguity
from xfbench.tuning.scheduling.forms import Form, Steps, form_of, powers, rounded_down, rounded_up
from xfbench.tuning.scheduling.model import Machine, on_cores

#: A core gets this many groups, so that one which falls behind holds nobody up.
_GROUPS = 8
#: So many vectors are unrolled, and their accumulators stay in registers.
_IN_REGISTERS = 4
#: The most elements of a block that is copied to be read crosswise.
_TILE = 4096


def block_forms(band: Band, machine: Machine) -> Iterator[Form]:
    """The ways to put `band` on a CPU."""
    if band.loops:
        yield _across_form(band, machine)
    if band.is_deep:
        yield _along_form(band, machine)
    if band.reduction and band.volume(band.loops) < machine.cores:
        yield _shared_form(band, band.reduction, machine)


def _branches(band: Band, loop: str) -> bool:
    """Whether most of the work along `loop` would go lane by lane."""
    terms = [term for term in band.terms if loop in term.loops]
    return sum(term.work * (1 if loop in term.branching else -1) for term in terms) > 0


def _lanes(band: Band, machine: Machine, loop: str, times: int = 1) -> int:
    """The usual length of a vector along `loop`: no more than the loop fills well."""
    if _branches(band, loop):
        return 1
    lanes, extent = min(times * machine.lanes(band.itemsize), 16), band.extents[loop]
    while lanes > 1 and extent % lanes and extent < 4 * lanes:
        lanes //= 2
    return lanes


def _across_form(band: Band, machine: Machine) -> Form:
    x, *others = band.loops
    length, rest = band.extents[x], band.volume(others)
    lanes = _lanes(band, machine, x)
    wanted = (2 if band.is_deep else _GROUPS) * machine.cores
    columns = rounded_up(length * min(rest / wanted, 1))
    heaviest = max(band.terms, key=lambda term: term.work)
    if band.crosswise and not band.is_deep:
        columns = min(columns, 64)
    elif band.is_deep:
        # Long runs let the processor fetch ahead; what is in the cache is better in registers.
        streamed = not machine.cached and not any(s.jumps(x) for s in heaviest.streams)
        columns = min(columns, 1024 if streamed else _IN_REGISTERS * lanes)
    columns = max(columns, lanes)
    across = math.ceil(length / columns)
    rows = 64 if band.crosswise else min(rounded_down(rest * across / wanted), 64)
    space: dict[str, Sequence[Any]] = {"lanes": powers(1, min(16, length))}
    space["columns"] = powers(min(8, length), min(rounded_up(length), max(4096, 4 * columns)))
    if others:
        space["rows"] = powers(1, min(128, rounded_up(band.extents[others[0]])))
    usual = {"lanes": lanes, "columns": columns, "rows": rows}
    changes = {"lanes": 2 * lanes}, {"lanes": 1}, {"columns": columns // 4}
    groups = max(across * rest // rows, 1)
    seconds = on_cores(band, machine, {x: lanes}, groups, columns if band.is_deep else 1)
    return form_of(f"{band.kind}_in_blocks", _across, band, seconds, space, usual, *changes)


def _across(band: Band, kernel: Kernel, lanes: int, columns: int, rows: int = 1) -> Kernel:
    """Vectors of neighbouring iterations. A group takes `rows` by `columns` of them."""
    steps = Steps(kernel, band, math.inf)
    x, *others = band.loops
    columns = max(columns, lanes)
    group, inner = steps.split(x, columns, "g.0")
    outside = [group]
    if others:
        outside = [*others[2:], *(steps.tag(loop, "g.2") for loop in others[1:2]), group]
        outside += (
            steps.split(others[0], rows, "g.1") if rows > 1 else [steps.tag(others[0], "g.1")]
        )
    if band.crosswise and not band.is_deep and 1 < rows <= _TILE // columns:
        steps.order([*outside, inner])
        for array in band.crosswise[:2]:
            _copy_tile(steps, array, [outside[-1], inner], lanes)
    if columns == lanes > 1:
        steps.tag(inner, "vec")
        return steps.finish()
    inner = steps.lanes(inner, lanes)
    if band.is_deep:
        # The inner loops go outside the block's columns, so that they read whole rows.
        steps.tag(inner, "ilp" if columns <= _IN_REGISTERS * lanes else "ilp.seq")
    else:
        steps.order([*outside, inner])
    return steps.finish()


def _copy_tile(steps: Steps, array: str, sweep: Sequence[str], lanes: int) -> None:
    """Read a block in whole lines first: its rows may all compete for one place in the cache."""
    before, readers = set(steps.kernel.loops), steps.readers(array)
    kernel = add_prefetch(
        steps.kernel, array, sweep, temporary_address_space="private", within=readers
    )
    for loop in (loop for loop in kernel.loops if loop not in before):
        if lanes > 1 and stride(kernel, array, loop) == 1:
            kernel = split_iname(kernel, loop, lanes, inner_tag="vec")
    steps.kernel = kernel


def _vector_rows(band: Band) -> list[str]:
    """The inner loops along which more is contiguous than is not, and vectors can run."""

    def gathered(loop: str) -> int:
        return sum(t.count for t, s in band.streams() if s.jumps(loop))

    def arithmetic(loop: str) -> float:
        return sum(t.count * t.operations / 4 for t in band.terms if loop in t.loops)

    plain = (loop for loop in band.rows if not _branches(band, loop))
    return [
        loop for loop in plain if contiguity(band.terms, loop) + arithmetic(loop) > gathered(loop)
    ]


def _along_form(band: Band, machine: Machine) -> Form:
    loops = _vector_rows(band)
    # With little else to do, each addition waits for the last, unless there are two accumulators.
    waits = all(t.operations <= 2 for t in band.terms if t.loops[-1:] and t.loops[-1] in loops)
    waits = waits and machine.device.backend == "opencl" and band.kind == "reduction"
    lanes = _lanes(band, machine, loops[0], 1 + waits) if loops else 1
    if loops and any(stream.jumps(loops[0]) for _, stream in band.streams()):
        # A vector that is gathered lane by lane gains little from its length, and its tail costs.
        lanes = min(lanes, 4)
    space: dict[str, Sequence[Any]] = {"lanes": powers(1, 16)} if loops else {}
    rows = groups = 1
    if band.loops:
        longest = max(band.extents[loop] for loop in band.loops)
        rows = min(rounded_down(band.volume(band.loops) / (_GROUPS * machine.cores)), longest)
        groups = math.ceil(band.volume(band.loops) / rows)
        space["rows"] = powers(max(rows // 16, 1), min(4 * rows, longest))
    usual = {"lanes": lanes, "rows": rows}
    changes = {"lanes": lanes // 2 if waits else 2 * lanes}, {"lanes": 1}
    seconds = on_cores(band, machine, dict.fromkeys(loops, lanes), groups)
    name = "rows_in_blocks" if band.loops else "one_core"
    return form_of(name, _along, band, seconds, space, usual, *changes)


def _along(band: Band, kernel: Kernel, lanes: int = 1, rows: int = 1) -> Kernel:
    """Vectors along the inner loops. A group takes `rows` iterations, one after another."""
    steps = Steps(kernel, band, math.inf)
    loops = sorted(band.loops, key=lambda loop: -band.extents[loop])
    if loops:
        outside = [*loops[3:], *map(steps.tag, loops[1:], ("g.1", "g.2"))]
        outside += steps.split(loops[0], rows, "g.0")
    for loop in _vector_rows(band):
        steps.lanes(loop, min(lanes, rounded_down(band.extents[loop])))
    return steps.finish()


def _shared_form(band: Band, loop: str, machine: Machine) -> Form:
    lanes, groups = _lanes(band, machine, loop, 2), 2 * machine.cores
    block = min(rounded_up(band.extents[loop] / groups), 2**14)
    space = {"lanes": powers(1, 16), "block": powers(256, 2**18)}
    space["groups"] = [machine.cores * n for n in (1, 2, 4, 8)]
    usual = {"lanes": lanes, "block": block, "groups": groups}
    seconds = on_cores(band, machine, {loop: lanes}, groups)
    seconds += band.volume(band.around) * machine.launch
    return form_of("reduction_in_blocks", _shared, band, seconds, space, usual, {"lanes": 8})


def _shared(band: Band, kernel: Kernel, lanes: int, block: int, groups: int) -> Kernel:
    """Groups take turns at the blocks of a long reduction; a second launch combines them."""
    steps = Steps(kernel, band)
    outer, inner = steps.split(band.reduction or "", block)
    steps.lanes(inner, lanes)
    steps.share(outer, 1, groups)
    return steps.kernel
