"""Telling that a run would take far too long, from shorter runs."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice

from xfbench import analysis, backends, workers
from xfbench.analysis.arguments import nearest_allowed
from xfbench.backends.base import launches
from xfbench.backends.device import Device
from xfbench.errors import ArgumentError
from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code, For, Function, Node
from xfbench.runtime.device.dispatch import BUILD_SECONDS, code_for, launched
from xfbench.runtime.results import seconds_text, sizes_text
from xfbench.runtime.timing.stopwatch import Schedule, Workload, measure

#: Operations a second: what one work item does at worst, on a CPU at worst, and at best.
_SLOWEST, _SLOW, _FASTEST = 1e7, 1e8, 5e10
_FIRST_PILOT = 1e6
#: A shorter pilot measures mostly the launch.
_TELLING_SECONDS = 0.02

#: Seconds, and in words what they rest on.
Estimate = tuple[float, str]


def _work(kernel: Kernel, sizes: Mapping[str, int]) -> float:
    counts = analysis.counts(kernel, sizes)
    return float(max(counts.flops, counts.footprint_bytes // 8))


def _smaller(kernel: Kernel, sizes: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Ever smaller sizes, down to a run that is short on any device."""
    current, work = dict(sizes), _work(kernel, sizes)
    last = work
    while last > _FIRST_PILOT:
        largest = max(current.values(), default=0)
        wish = {n: v // 2 if 4 * v > largest and v > 1 else v for n, v in current.items()}
        allowed = nearest_allowed(kernel, wish, {})
        if allowed is None or allowed == current:
            return
        current, work = allowed, _work(kernel, allowed)
        if work <= last / 4:
            last = work
            yield current


def _pilot(kernel: Kernel, code: Code, sizes: Mapping[str, int], device: Device) -> float:
    work, schedule = Workload(code, kernel.reference, sizes), Schedule(BUILD_SECONDS, 0, 1)
    return launched(measure, device, code, work, schedule, timeout=BUILD_SECONDS)[0][0]


def _is_serial(code: Code) -> bool:
    return not any(function.grid for function in code.functions())


def _from_smaller_sizes(
    kernel: Kernel, code: Code, sizes: Mapping[str, int], device: Device, timeout: float
) -> Estimate | None:
    """None if there are no smaller sizes. It climbs until a run is long enough to tell."""
    work, rungs = _work(kernel, sizes), [*_smaller(kernel, sizes)]
    for rung in reversed(rungs):
        # Code for other sizes may count on an alignment that these rows do not have.
        time = _pilot(kernel, code_for(kernel, rung, device), rung, device)
        estimate = time * work / max(1, _work(kernel, rung))
        if time and estimate < timeout / 4:
            break
        # A parallel kernel may not have filled the device yet, so it gets a longer trial.
        hopeless = _is_serial(code) and estimate > 4 * timeout
        if time > (_TELLING_SECONDS if hopeless else min(timeout / 20, 1)):
            return estimate, f"it took {seconds_text(time)} with {sizes_text(rung)}"
    return (0.0, "") if rungs else None


def _from_one_iteration(
    kernel: Kernel, code: Code, sizes: Mapping[str, int], device: Device, timeout: float
) -> Estimate:
    """For fixed sizes and one work item: the outermost loops are cut to their first iteration."""
    work = _work(kernel, sizes)
    if work / _FASTEST > 1.5 * timeout:
        return work / _FASTEST, f"at best, for {work:.2g} operations"
    trips: list[int] = []

    def cut(node: Node) -> Node:
        if isinstance(node, Function):
            return replace(node, body=tuple(map(cut, node.body)))
        if isinstance(node, For) and (span := integer_value(simplify(node.upper - node.lower))):
            trips.append(span // node.step + 1)
            return replace(node, upper=node.lower)
        return node

    body = tuple(map(cut, code.body))
    if work / _SLOW < timeout or min(trips, default=0) < 16:
        return 0.0, ""
    shortened = backends.BACKENDS[device.backend].printer(code.program, body, code.index_type, {})
    time = _pilot(kernel, shortened, sizes, device)
    # In a triangle the first iteration may be three times the mean.
    estimate = time * min(trips) * (time * min(trips) > 3 * timeout)
    return estimate, f"one of {min(trips)} outer iterations took {seconds_text(time)}"


def require_time(
    kernel: Kernel, code: Code, sizes: Mapping[str, int], device: Device, timeout: float
) -> None:
    """Raise `TimedOut` at once if a run of `code` is sure to outlast `timeout`."""
    limit = f"the limit is {timeout:g} s"
    patience = "give a larger timeout="
    if device.watchdog and math.isfinite(timeout):
        count = sum(1 for _ in islice(launches(code.body, sizes), int(timeout) + 1))
        if (allowed := device.watchdog * max(count, 1) / 1.5) < timeout:
            limit = f"the system may reset this GPU if a launch lasts {device.watchdog:g} s"
            timeout, patience = allowed, "run it on the CPU, or take the risk with timeout=None"
    if _work(kernel, sizes) / _SLOWEST < timeout:
        return
    try:
        found = _from_smaller_sizes(kernel, code, sizes, device, timeout)
        if found is None and _is_serial(code):
            found = _from_one_iteration(kernel, code, sizes, device, timeout)
    except ArgumentError:
        return  # There may be no valid indices at the smaller sizes.
    estimate, basis = found or (0.0, "")
    if estimate > 1.5 * timeout:
        remedy = "It runs on one work item: tag loops with g.N and l.N, use"
        raise workers.TimedOut(
            f"The kernel would run for about {seconds_text(estimate)} on {device.name} ({basis}), "
            f"so it was not started; {limit}. "
            f"{remedy if _is_serial(code) else 'Use'} smaller sizes, or {patience}."
        )
