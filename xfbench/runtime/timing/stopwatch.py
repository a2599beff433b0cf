"""Inside a device worker: timing a kernel with the device's own events."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from xfbench import workers
from xfbench.backends.base import Session
from xfbench.backends.device import Device
from xfbench.backends.fit import buffers_of
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code
from xfbench.runtime.checking.cases import valid_inputs
from xfbench.runtime.device.contexts import launcher, session
from xfbench.runtime.device.jobs import Job, initial_buffer
from xfbench.runtime.device.memory import Guarded

_FEWEST_REPEATS, _MOST_REPEATS = 5, 1000
#: Data for other sizes is kept beside the newest while all of it is smaller than this.
_SPARE_BYTES = 2**28


@dataclass(frozen=True)
class Schedule:
    """How long to time. The fields are the options of `benchmark`; `limit` is its timeout."""

    limit: float
    duration: float = 0.0
    repeats: int | None = None
    slower_than: float = float("inf")


@dataclass(frozen=True)
class Workload:
    """Code, with the original that says what data it takes, and the data that is given."""

    code: Code
    reference: Kernel
    sizes: Mapping[str, int]
    given: Mapping[str, Any] = field(default_factory=dict)


@dataclass
class _Data:
    """Inputs, and a buffer for each array in the layout that it had last."""

    inputs: dict[str, Any]
    buffers: dict[str, tuple[object, Guarded, Guarded | None]] = field(default_factory=dict)

    @property
    def nbytes(self) -> int:
        held = [b.nbytes for _, *both in self.buffers.values() for b in both if b is not None]
        return int(sum(held) + sum(value.nbytes for value in self.inputs.values()))


_kept: dict[object, _Data] = {}


def _data(device: Device, work: Workload) -> _Data:
    """The data of earlier calls if it fits, since a tuner times many kernels on the same."""
    key = device, work.reference.fingerprint, tuple(work.sizes.items()), bool(work.given)
    data = _kept.pop(key, None)
    if data is None or work.given:
        data = _Data(valid_inputs(work.reference, work.sizes, work.given))
    # A small pilot run must not push out the data of the real one.
    if data.nbytes > _SPARE_BYTES // 8:
        while _kept and data.nbytes + sum(d.nbytes for d in _kept.values()) > _SPARE_BYTES:
            del _kept[next(iter(_kept))]
    for stale in list(_kept)[:-7]:
        del _kept[stale]
    _kept[key] = data
    return data


def _upload(s: Session, work: Workload, data: _Data) -> None:
    """An input that the kernel overwrites gets a second buffer, from which it is restored."""
    arguments = {n: a for n, a in buffers_of(work.code).items() if not a.temporary}
    job = Job(work.code, work.sizes, data.inputs)
    for name, array in arguments.items():
        key = array.storage, array.dtype, array.is_input and array.is_output
        if name not in data.buffers or data.buffers[name][0] != key:
            data.buffers.pop(name, None)
            flat = initial_buffer(array, job)
            spare = Guarded(s, flat) if key[-1] else None
            data.buffers[name] = key, Guarded(s, flat), spare
    workers.keeping(sum(d.nbytes for d in _kept.values()))


def prepare(device: Device, work: Workload) -> None:
    """Make and upload the data, so that the time limit on the runs need not allow for it."""
    with session(device) as s:
        _upload(s, work, _data(device, work))


def measure(device: Device, work: Workload, schedule: Schedule) -> tuple[list[float], int]:
    """The time of each repeat, from the start of its first launch to the end of its last.

    Also gives the number of launches in one.
    """
    with session(device) as s:
        data = _data(device, work)
        _upload(s, work, data)
        built = launcher(s, work.code)
        buffers = {name: held.buffer for name, (_, held, _) in data.buffers.items()}
        values = {**work.sizes, **{n: data.inputs[n] for n in work.code.program.kernel.scalars}}

        def once() -> tuple[float, int]:
            for _, held, spare in data.buffers.values():
                if spare is not None:
                    s.copy(held.buffer, spare.buffer, held.nbytes)
            return s.run(built, buffers, values)

        began = time.monotonic()
        first, count = once()
        try:
            return (_repeat(lambda: once()[0], first, began, schedule) if count else [0.0]), count
        finally:
            built.release()


def _repeat(once: Any, first: float, began: float, schedule: Schedule) -> list[float]:
    """The first run pays for page faults and late compilation. It counts only if no other fits."""

    def fits(last: float) -> bool:
        return time.monotonic() - began + 1.5 * last < schedule.limit

    if not fits(first) or first > 4 * schedule.slower_than + 1:
        return [first]
    start = time.monotonic()
    last = once()
    if last > schedule.slower_than:
        return [last]
    # Clocks and caches settle for a while, unless the runs are long enough to do that themselves.
    times = [last] if last > schedule.duration / 4 else []
    while not times and time.monotonic() - start < schedule.duration / 4 and fits(last):
        last = once()
    start = time.monotonic()
    fewest = schedule.repeats or (3 if last > 1 else _FEWEST_REPEATS)
    most = schedule.repeats or _MOST_REPEATS
    while len(times) < most and fits(last):
        if len(times) >= fewest and time.monotonic() - start >= schedule.duration:
            break
        times.append(last := once())
    return times or [last]
