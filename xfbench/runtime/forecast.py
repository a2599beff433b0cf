"""Telling that a run would take far too long, from runs at smaller sizes."""

from collections.abc import Iterator, Mapping

from xfbench import analysis, workers
from xfbench.codegen.emitted import Code
from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import is_hardware
from xfbench.runtime.device import Device
from xfbench.runtime.remote import BUILD_SECONDS, launched
from xfbench.runtime.results import seconds_text, sizes_text
from xfbench.runtime.stopwatch import Schedule, Workload, measure
from xfbench.runtime.trial_sizes import nearest_allowed

#: Operations a second: what one work item does at worst, and what it cannot beat.
_SLOWEST, _FASTEST = 1e7, 3e11
_FIRST_PILOT = 1e6
#: A shorter pilot measures mostly the launch.
_TELLING_SECONDS = 0.02


def _work(kernel: Kernel, sizes: Mapping[str, int]) -> float:
    counts = analysis.counts(kernel, sizes)
    return float(max(counts.flops, counts.footprint_bytes // 8))


def _smaller(kernel: Kernel, sizes: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Ever smaller sizes, down to a run that is short on any device."""
    current = dict(sizes)
    while _work(kernel, current) > _FIRST_PILOT:
        largest = max(current.values(), default=0)
        wish = {n: v // 2 if 4 * v > largest and v > 1 else v for n, v in current.items()}
        allowed = nearest_allowed(kernel, wish, {})
        if allowed is None or _work(kernel, allowed) >= _work(kernel, current):
            return
        yield (current := allowed)


def require_time(
    kernel: Kernel, code: Code, sizes: Mapping[str, int], device: Device, timeout: float
) -> None:
    """Raise `TimedOut` at once if a run of `code` is sure to outlast `timeout`."""
    work = _work(kernel, sizes)
    if work / _SLOWEST < timeout:
        return
    serial = not any(is_hardware(tag) for tag in code.program.kernel.tags.values())
    rungs = [*_smaller(kernel, sizes)][::-1]
    estimate = work / _FASTEST if serial and not rungs else 0.0
    basis = f"it has {work:.2g} operations for one work item"
    last = 0.0
    for rung in rungs:
        part = _work(kernel, rung)
        if part < 4 * last:
            continue
        last = part
        try:
            pilot = Workload(code, kernel.reference, rung)
            limit = max(timeout, BUILD_SECONDS)
            times, _ = launched(measure, device, code, pilot, Schedule(limit, 0, 1), timeout=limit)
        except ArgumentError:
            return
        estimate = times[0] * work / part
        basis = f"it took {seconds_text(times[0])} with {sizes_text(rung)}"
        if times[0] and estimate < timeout / 4:
            return
        # A parallel kernel may not have filled the device yet, so it gets a longer trial.
        telling = _TELLING_SECONDS if serial and estimate > 4 * timeout else min(timeout / 20, 1)
        if times[0] > telling:
            break
    else:
        estimate *= not rungs
    if estimate > 1.5 * timeout:
        remedy = "It runs on one work item: tag loops with g.N and l.N" if serial else ""
        raise workers.TimedOut(
            f"The kernel would run for {'about' if rungs else 'at least'} {seconds_text(estimate)} "
            f"on {device.name} ({basis}), so it was not started; the limit is {timeout:g} s. "
            f"{remedy + ', use' if remedy else 'Use'} smaller sizes, or give a larger timeout=."
        )
