"""The cost model: how long a band takes under a mapping, from its terms and the device's limits.

The rates are typical ones for the kind of device, scaled by its compute units. They rank
schedules, and are no forecast of a time.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from xfbench.backends.device import Device
from xfbench.tuning.contraction.target import Target
from xfbench.tuning.scheduling.bands import Band
from xfbench.tuning.scheduling.terms import Stream, Term

_LINE, _SECTOR, _WARP = 64, 32, 32
#: What stays in the nearest cache of a core, in bytes.
_NEAR = 32 * 1024
#: The work items that a GPU's compute unit holds at once.
RESIDENT = 2048


@dataclass(frozen=True)
class Machine:
    """A device's rates, in seconds and bytes.

    Attributes:
        rate: A core's operations per second: on one vector for a CPU, on single values for a GPU.
        bandwidth: A core's share of that of main memory. The cache is `speedup` times as fast.
        launch: What a launch costs.
        cached: Whether all of the kernel's arrays fit the cache.
        tf32: Whether its tensor cores may round float32 operands.
    """

    device: Device
    rate: float
    bandwidth: float
    speedup: float
    launch: float
    cache: int
    cached: bool
    tf32: bool = False

    @property
    def target(self) -> Target:
        """What the forms of a contraction may count on."""
        return replace(Target.of(self.device), tf32=self.tf32)

    @staticmethod
    def of(device: Device, footprint: int) -> Machine:
        """The machine for a kernel whose arrays take `footprint` bytes."""
        if device.kind == "cpu":
            cache = 2**22 * min(device.compute_units, 8)
            launch = 3e-6 if device.backend == "c" else 1.5e-5
            return Machine(device, 6e9, 8e9, 4, launch, cache, footprint <= cache)
        cache = 2**18 * device.compute_units
        return Machine(device, 2.2e11, 2.2e10, 2, 6e-6, cache, footprint <= cache)

    @property
    def is_cpu(self) -> bool:
        """Whether its cores are few, and get their speed from vectors."""
        return self.device.kind == "cpu"

    @property
    def cores(self) -> int:
        """The compute units."""
        return max(self.device.compute_units, 1)

    @property
    def most_items(self) -> int:
        """The largest work-group, as a power of two."""
        most = min(self.device.max_work_group_size, self.device.max_work_item_sizes[0], 1024)
        return 1 << (max(most, 1).bit_length() - 1)

    def lanes(self, itemsize: int) -> int:
        """The elements in one of a CPU's vectors."""
        return min(max(max(4 * self.device.vector_width, 16) // itemsize, 1), 16)

    def moving(self, volume: float, cores: float) -> float:
        """The time for so many bytes to pass between memory and these many cores."""
        share = min(cores, 8) if self.is_cpu and not self.cached else cores
        return volume / (self.bandwidth * share * (self.speedup if self.cached else 1))


def overlapped(*times: float) -> float:
    """The time of things that go on at once, but not perfectly."""
    return 0.75 * max(times) + 0.25 * sum(times)


def _along(term: Term, loops: Collection[str]) -> str | None:
    return next((loop for loop in term.loops if loop in loops), None)


def _walks(band: Band, term: Term, stream: Stream, machine: Machine) -> float:
    """How often inner loops walk through all of an access, where that does not fit the cache."""
    walks, held = 1, stream.itemsize
    for loop in reversed(term.loops[len(band.around) :]):
        if loop in stream.strides:
            held *= band.volume([loop])
        elif held > machine.cache / 4 and loop not in band.loops:
            walks *= band.volume([loop])
    return walks


def _traffic(band: Band, machine: Machine, fastest: Collection[str], at_once: float) -> float:
    """The bytes that one run of the band moves, with `at_once` of its iterations under way."""
    passes: dict[tuple[str, bool], dict[object, float]] = {}
    at_once = min(at_once, results := band.volume(band.loops))
    for term, stream in band.streams():
        spread = band.volume([loop for loop in stream.strides if loop not in band.around])
        volume: float = min(stream.elements, spread) * stream.itemsize
        if stream.array in band.own or stream.array in band.scratch:
            length = band.own.get(stream.array, ((), stream.elements))[1] * stream.itemsize
            near = length * at_once <= machine.cache / 16 if machine.is_cpu else length <= 256
            volume = 0 if near else length * results * (0.25 if machine.is_cpu else stream.writes)
        elif not any(stream.is_contiguous(n) for n in term.loops if n not in band.around):
            volume *= _apart(stream, machine)
        elif not machine.is_cpu and stream.jumps(_along(term, fastest)):
            volume *= 1 + _apart(stream, machine) / 4
        volume *= _walks(band, term, stream, machine)
        row = None if machine.is_cpu else _along(term, {*band.alongside, *band.alongside.values()})
        key = band.alongside.get(row, row) if row else id(term)
        passes.setdefault((stream.array, stream.writes), {})[key] = volume
    once = sum(max(volumes.values()) for volumes in passes.values())
    again = sum(sum(volumes.values()) for volumes in passes.values()) - once
    # What an iteration touches again has left the cache, if those under way do not fit it.
    held = sum(max(v.values()) for v in passes.values() if len(v) > 1) * at_once / results
    return once + again * (1 if held > machine.cache else 0.03)


def _moving(band: Band, term: Term) -> list[Stream]:
    """The accesses of a term that its innermost long loop does not leave in registers."""
    inner = [n for n in term.loops if n not in (*band.around, *band.loops, *band.short)][-1:]
    return [stream for stream in term.streams if stream.strides.keys() >= set(inner)]


def _apart(stream: Stream, machine: Machine) -> float:
    """How many times its own bytes an access fetches if nothing uses their neighbours."""
    least = min((abs(step or _LINE) for step in stream.strides.values()), default=1)
    return max(min(least, (_LINE if machine.is_cpu else _SECTOR) / stream.itemsize), 1)


def _is_recurrence(band: Band, term: Term) -> bool:
    """Whether each iteration of a term's innermost loop waits for the result of the last."""
    waiting = band.carriers.difference(band.loops, band.rows).intersection(term.loops[-1:])
    written = {stream.array for stream in term.streams if stream.writes}
    return bool(waiting) and any(s.array in written and not s.writes for s in term.streams)


def on_cores(
    band: Band, machine: Machine, vectors: Mapping[str, int], groups: int, block: int = 1
) -> float:
    """The time on a CPU, in `groups` groups of `block` iterations at once.

    `vectors` gives the lanes of each loop that runs in vectors.
    """
    slots = 0.0
    for term in band.terms:
        loop = _along(term, vectors)
        inner = loop or next((n for n in reversed(term.loops) if n not in band.short), None)
        lanes = min(vectors[loop], band.extents[loop]) if loop else 1
        width: float = min(lanes, machine.lanes(term.itemsize))
        # Taking vectors apart and putting them together again is slower than using none.
        width = 0.8 if lanes > 1 and loop in term.branching else width
        each = term.operations / width + 1 / lanes
        walks = []
        for stream in _moving(band, term):
            if stream.jumps(inner):
                # Accesses that move together, as a stencil's do, find each other's lines.
                far = stream.elements * stream.itemsize > _NEAR
                far &= (stream.array, stream.strides) not in walks
                walks.append((stream.array, stream.strides))
                step = abs(stream.strides[inner or ""] or _LINE) * stream.itemsize
                each += 5 if far and step >= _LINE else 2
            elif inner in stream.strides:
                each += (1 + stream.writes) / width
        if term.reduced:
            # Each addition waits for the last one into the same accumulator.
            each = max(each, 7 / max(lanes, block))
        if _is_recurrence(band, term):
            each = max(each, 5 * term.operations / block)
        if loop and loop not in band.loops:
            # The last, partial vector goes lane by lane, and so does the sum of the lanes.
            each *= 1 + width * lanes / 2 / band.extents[loop] * (band.extents[loop] % lanes > 0)
            each += 3 * lanes / band.extents[loop] * (loop in term.reduced)
        slots += term.count * each
    repeats = band.volume(band.around)
    cores = groups / math.ceil(groups / machine.cores)
    moved = repeats * _traffic(band, machine, vectors, block * cores)
    if block > 1 and block < band.extents[band.loops[0]] and not machine.cached:
        # The processor fetches ahead only within a run of memory.
        moved *= 1 + 8 * _LINE / (block * band.itemsize)
    busy = overlapped(slots / machine.rate / cores, machine.moving(moved, cores))
    return busy + repeats * machine.launch


def on_work_items(
    band: Band, machine: Machine, fastest: Collection[str], shared: int, groups: float
) -> float:
    """The time on a GPU, with the loops `fastest` on `l.0`, and `shared` work items to a row."""
    repeats, results = band.volume(band.around), band.volume(band.loops)
    slots = waiting = 0.0
    for term in band.terms:
        loop, row = _along(term, fastest), _along(term, band.rows)
        items = min(shared, band.extents[row]) if row else 1
        each = term.operations * (0.5 if term.itemsize <= 4 else 1) + 2
        for stream in _moving(band, term):
            staged = stream.array in band.crosswise and not band.is_deep
            each += 32 if stream.jumps(loop) and not staged else 2
        # Where a row has no loop to share, one work item is busy and its warp is held up.
        slots += term.count * each * (1 if row or shared == 1 else min(shared, _WARP))
        turns = term.count / min(results * items, RESIDENT * machine.cores)
        loads = row not in band.alongside and any(not stream.writes for stream in term.streams)
        waiting += turns * (3e-9 * term.operations + loads * (5e-8 if machine.cached else 1.2e-7))
        if row and shared > 1:
            runs = term.count / band.extents[row] / min(results, RESIDENT * machine.cores / shared)
            waiting += runs * 5e-8 * (math.log2(shared) if row in term.reduced else 1)
    cores = min(max(groups, 1), machine.cores)
    moved = repeats * _traffic(band, machine, fastest, RESIDENT * machine.cores / shared)
    busy = overlapped(slots / machine.rate / cores, machine.moving(moved, cores), waiting)
    return busy + repeats * machine.launch
