"""The form for a chain of stages that read each other's neighbours: all of them, tile by tile."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from xfbench.ir.kernel import Kernel
from xfbench.transforms.memory.privatizing import users_of
from xfbench.transforms.stages.computing import compute_at
from xfbench.tuning.scheduling.bands import Band
from xfbench.tuning.scheduling.forms import Form, Steps, form_of, powers, rounded_up
from xfbench.tuning.scheduling.model import Machine, on_cores, on_work_items

#: What each stage computes more than the next, on the rim of a CPU's tile and of a GPU's.
_RIM = {True: 1.08, False: 1.2}


def _feeds(kernel: Kernel, band: Band, chain: Sequence[Band]) -> bool:
    """Whether `band` is one plain statement, whose temporary only `chain` reads."""
    if len(band.ids) > 1 or band.is_deep or len(band.loops) != len(chain[-1].loops):
        return False
    name = kernel.assignment(band.ids[0]).target.name
    users = {statement.id for statement in users_of(kernel, name)} - {*band.ids}
    readers = {key for later in chain for key in later.ids}
    overwritten = {kernel.assignment(key).target.name for key in readers}
    return (
        kernel.arrays[name].temporary
        and bool(users)
        and users <= readers
        and overwritten.isdisjoint(stream.array for _, stream in band.streams())
    )


def chained(kernel: Kernel, bands: Sequence[Band]) -> list[Band]:
    """`bands`, with each chain as one band whose parts are its stages."""
    chains: list[list[Band]] = []
    for band in reversed(bands):
        last = chains[0][-1] if chains else None
        if last and last.loops and not last.is_deep and _feeds(kernel, band, chains[0]):
            chains[0].insert(0, band)
        else:
            chains.insert(0, [replace(band, parts=tuple(chained(kernel, band.parts)))])
    return [
        replace(chain[-1], ids=tuple(key for band in chain for key in band.ids), parts=tuple(chain))
        if len(chain) > 1
        else chain[0]
        for chain in chains
    ]


def pipeline_forms(kernel: Kernel, chain: Band, machine: Machine) -> Iterator[Form]:
    """The form that computes the earlier stages for each tile of the last, on the chip."""
    *producers, last = chain.parts
    names = [kernel.assignment(band.ids[0]).target.name for band in reversed(producers)]
    seconds = 0.0
    for distance, band in enumerate(reversed(chain.parts)):
        rim = _RIM[machine.is_cpu] ** distance
        terms = tuple(replace(term, count=math.ceil(term.count * rim)) for term in band.terms)
        tile = replace(band, terms=terms, own={**band.own, **dict.fromkeys(names, ((), 0))})
        if machine.is_cpu:
            lanes = {band.loops[0]: machine.lanes(band.itemsize)}
            seconds += on_cores(tile, machine, lanes, max(band.volume(band.loops) // 2**13, 1))
        else:
            seconds += 1.25 * on_work_items(tile, machine, band.loops[:1], 1, machine.cores)
    seconds -= len(producers) * last.volume(last.around) * machine.launch
    length, flat = last.extents[last.loops[0]], len(last.loops) == 1
    if machine.is_cpu:
        space = {"columns": powers(32, 4096), "lanes": powers(1, 16)}
        usual = {"columns": min(rounded_up(length), 4096 if flat else 256), "rows": 32}
        usual["lanes"] = machine.lanes(last.itemsize)
    else:
        space = {"columns": powers(16, 1024 if flat else 128), "items": powers(64, 512)}
        usual = {"columns": 1024 if flat else 32, "items": min(256, machine.most_items)}
        usual["rows"] = 32 if len(names) < 6 and last.itemsize <= 4 else 16
    space |= {} if flat else {"rows": powers(4, 128)}
    changes = {"columns": 2 * usual["columns"]}, {"rows": 16}
    function = partial(_in_blocks if machine.is_cpu else _in_local_tiles, names)
    form = form_of("pipeline", function, last, seconds, space, usual, *changes)
    yield replace(form, title=f"Compute {', '.join(reversed(names))} tile by tile")


def _tiled(steps: Steps, columns: int, rows: int) -> tuple[list[str], list[str]]:
    """Put tiles of the two fastest loops on groups. Gives the loops over and within them."""
    pairs = zip(steps.band.loops, (columns, rows), ("g.0", "g.1"), strict=False)
    groups, inner = map(list, zip(*(steps.split(*pair) for pair in pairs), strict=True))
    groups += [steps.tag(loop, "g.2") for loop in steps.band.loops[2:3]]
    steps.order([*steps.band.loops[3:], *reversed(groups), *reversed(inner)])
    return groups, inner


def _in_blocks(
    names: Sequence[str], band: Band, kernel: Kernel, columns: int, lanes: int, rows: int = 1
) -> Kernel:
    steps = Steps(kernel, band)
    groups, inner = _tiled(steps, columns, rows)
    fastest = inner[:1]
    for name in names:
        steps.kernel = compute_at(steps.kernel, name, groups[0], False, "private")
        fastest += steps.kernel.writers(name)[0].loops[-1:]
    steps.band = replace(band, ids=tuple(statement.id for statement in steps.kernel.statements))
    for loop in fastest:
        steps.lanes(loop, 1 if loop in steps.kernel.tags else lanes)
    return steps.finish()


def _in_local_tiles(
    names: Sequence[str], band: Band, kernel: Kernel, columns: int, items: int, rows: int = 1
) -> Kernel:
    steps = Steps(kernel, band)
    groups, inner = _tiled(steps, columns, rows)
    width = min(columns, items)
    for loop, count, axis in zip(inner, (width, items // width), ("l.0", "l.1"), strict=False):
        steps.split(loop, count, "ilp", axis)
    for name in names:
        steps.kernel = compute_at(steps.kernel, name, groups[0], False, "local")
    return steps.finish()
