"""Timing a kernel."""

from collections.abc import Mapping
from typing import Any

from xfbench import analysis, workers
from xfbench.analysis.arguments import a_kernel
from xfbench.backends.device import Device
from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code
from xfbench.runtime.calls.arguments import Call, bind
from xfbench.runtime.checking.indices import require_safe_steps
from xfbench.runtime.device.discovery import Choice, on_device
from xfbench.runtime.device.dispatch import (
    code_for,
    compiled,
    launched,
    optimiser_crashed,
    options_for,
    seconds,
    sound_device,
)
from xfbench.runtime.results import Timing
from xfbench.runtime.timing.forecast import require_time
from xfbench.runtime.timing.stopwatch import Schedule, Workload, measure, prepare

_DATA_SECONDS = 600


def benchmark(
    kernel: Kernel,
    sizes: Mapping[str, int] | None = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    device: Choice = None,
    unsafe: bool = False,
    timeout: float | None = 60.0,
    repeats: int | None = None,
    duration: float = 0.3,
    slower_than: float | None = None,
    backend: str | None = None,
) -> Timing:
    """Time the kernel on a device with its events, after a warm-up. Transfers are not timed.

    Args:
        sizes: A value for each size that `inputs` do not tell.
        inputs: Arrays and scalars to use in place of random data.
        device, backend: As for `run`.
        unsafe: Time it without asking the proof, and so even if it is refuted.
        timeout: Seconds for all runs together. A kernel that would need far more is not started.
        repeats: The number of timed runs. By default they go on for `duration` seconds.
        slower_than: Seconds. If the first timed run is slower, it is the only one.
    """
    a_kernel(kernel, "benchmark")
    if repeats is not None and (type(repeats) is not int or repeats < 1):
        raise ArgumentError(f"repeats must be a positive integer, not {repeats!r}.")
    limit = seconds("timeout", timeout)
    length = 0.0 if duration == 0 else seconds("duration", duration)
    schedule = Schedule(limit, length, repeats, seconds("slower_than", slower_than))
    call = bind(kernel, inputs, sizes, partial=True)
    chosen = sound_device(call.kernel, device, backend, unsafe)
    return time_code(call, code_for(call.kernel, call.sizes, chosen), chosen, schedule)


def time_code(call: Call, code: Code, chosen: Device, schedule: Schedule) -> Timing:
    """As `benchmark`, for code that has been generated."""
    limit = schedule.limit
    log = compiled(code, chosen, limit)
    if options_for(code, chosen):
        raise workers.Crashed(
            f"{optimiser_crashed(chosen)} It can be run and checked unoptimised, but that time "
            "would say nothing. Try other steps, or another device."
        )
    require_time(call.kernel, code, call.sizes, chosen, limit)
    work = Workload(code, call.kernel.reference, call.sizes, {**call.arrays, **call.scalars})
    require_safe_steps(call.kernel, call.sizes, work.given)
    if not work.given:
        on_device(prepare, chosen, work, timeout=max(limit, _DATA_SECONDS))
    times, count = launched(measure, chosen, code, work, schedule, timeout=limit)
    counts = analysis.counts(call.kernel, call.sizes)
    return Timing(
        chosen, call.sizes, tuple(times), counts.flops, counts.footprint_bytes, count, log
    )
