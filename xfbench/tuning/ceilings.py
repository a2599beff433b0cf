"""The roofline: what a device can reach, and where each step of a history stands."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from xfbench import runtime, workers
from xfbench.analysis.arguments import a_kernel, fixed_sizes, given_sizes
from xfbench.analysis.results import Costs
from xfbench.backends import generate_opencl
from xfbench.errors import DeviceError, Error, quietly
from xfbench.frontend import make_kernel
from xfbench.ir.kernel import Kernel
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.loops.tagging import tag_inames
from xfbench.tuning.costs import counts
from xfbench.tuning.journal import Journal, is_amount
from xfbench.tuning.results import Ceilings, Roofline, RooflinePoint, Usage

#: Independent chains of multiply-adds in one work item: enough to fill the pipelines.
_CHAINS = 12


def roofline(
    kernel: Kernel,
    sizes: Mapping[str, int] | None = None,
    *,
    device: Any = None,
    times: Mapping[int, float] | None = None,
    timeout: float = 5,
    refresh: bool = False,
    steps: Collection[int] | None = None,
) -> Roofline:
    """Each step of the history as a point under the device's measured ceilings.

    Args:
        times: The seconds of some steps, by their numbers. If given, nothing else is timed.
        timeout: The seconds that timing one step may take. A slower step has no time.
        refresh: Measure the ceilings again. They are cached for each device.
        steps: The numbers of the steps to place besides the last. By default, all.
    """
    values = given_sizes(a_kernel(kernel, "roofline"), sizes)
    found = runtime.device_for(kernel, device)
    top = ceilings(found, _arithmetic_type(kernel), refresh)
    everything = fixed_sizes(kernel) | values
    points, known = [], dict[str, float]()
    for number, state in enumerate(kernel.states):
        if not (steps is None or number in steps or state is kernel):
            continue
        own = {name: everything[name] for name in state.sizes if name in everything}
        costs, seconds, note = None, None if times is None else times.get(number), ""
        try:
            costs = counts(state, own)
            if times is None:
                runtime.require_sound(state, False)
                if (source := generate_opencl(state)) not in known:
                    timing = runtime.benchmark(
                        state, own, device=found, timeout=timeout, unsafe=True
                    )
                    known[source] = timing.median
                seconds = known[source]
        except workers.Cancelled:
            raise
        except Error as error:
            note = str(error).partition("\n")[0]
        label = str(state.step) if number else "the original"
        points.append(RooflinePoint(number, label, costs, seconds, note))
    return Roofline(top, values, tuple(points), usage(points[-1].costs, found))


def usage(costs: Costs | None, device: runtime.Device) -> tuple[Usage, ...]:
    """What a schedule needs of the device, beside what it has."""
    if costs is None:
        return ()
    return (
        Usage("Work items in a group", costs.work_group_size, device.max_work_group_size),
        Usage("Bytes of local memory", costs.local_bytes, device.local_memory),
        Usage("Private bytes of a work item", costs.private_bytes, None),
    )


def _arithmetic_type(kernel: Kernel) -> str:
    types = {str(dtype.real.arithmetic) for dtype in kernel.types.values() if dtype.is_inexact}
    return max(types, default="int32")


def ceilings(device: runtime.Device, dtype: str, refresh: bool = False) -> Ceilings:
    """The best rates of a few kernels that do nothing but multiply and add, or copy."""
    folder = runtime.cache_folder() / "ceilings"
    rates = []
    for probe, kernels in ((dtype, _arithmetic(device, dtype)), ("copy", _copies(device))):
        journal = Journal(folder, device.identity, probe)
        kept = [record["rate"] for record in journal.read() if is_amount(record.get("rate"))]
        if refresh or not kept or not kept[-1]:
            kept = [_best_rate(kernels, device, probe == "copy")]
            journal.append({"rate": kept[0]})
        rates.append(kept[-1])
    return Ceilings(device.name, dtype, *rates)


def _best_rate(
    kernels: Iterator[tuple[Kernel, dict[str, int]]], device: runtime.Device, in_bytes: bool
) -> float:
    rates, refusal = [], DeviceError(f"{device.name} gave no times.")
    with quietly():
        for kernel, sizes in kernels:
            try:
                timing = runtime.benchmark(kernel, sizes, device=device, unsafe=True)
            except DeviceError as error:
                refusal = error
                continue
            with suppress(ZeroDivisionError):
                rates.append((timing.bytes if in_bytes else timing.flops) / timing.minimum)
    if not rates:
        raise refusal
    return max(rates)


def _arithmetic(device: runtime.Device, dtype: str) -> Iterator[tuple[Kernel, dict[str, int]]]:
    on_cpu = device.kind == "cpu"
    native = max(device.vector_width * 4 // np.dtype(dtype).itemsize, 1)
    items = 1 if on_cpu else min(256, device.max_work_group_size)
    # With a factor of -1 the values neither overflow nor become denormal, which would be slow.
    for lanes in dict.fromkeys((min(native, 16), min(2 * native, 16)) if on_cpu else (1,)):
        kernel = make_kernel(
            f"{{[g,w,c,v,r]: 0<=g<groups and 0<=w<{items} and 0<=c<{_CHAINS} and 0<=v<{lanes}"
            " and 0<=r<4096}",
            """
            for g, w, c, v
                <> s = x[g,c,w,v]
                <> f = min(abs(x[g,0,w,v]), 0) - 1
                for r
                    s = s*f + f
                end
                y[g,c,w,v] = s
            end
            """,
            dtypes={"x": dtype},
        )
        kernel = split_iname(kernel, "r", 1 if on_cpu else 16, inner_tag="unr")
        tags = {"g": "g.0", "w": "l.0", "c": "ilp", "v": "vec" if lanes > 1 else "ilp"}
        yield tag_inames(kernel, tags), {"groups": device.compute_units * (128 if on_cpu else 32)}


def _copies(device: runtime.Device) -> Iterator[tuple[Kernel, dict[str, int]]]:
    size = min(max(4 * device.cache_bytes, 2**27), 2**28) if device.kind == "cpu" else 2**29
    sizes = {"n": min(size, device.max_buffer, device.global_memory // 4) // 4}
    copy = make_kernel("{[i]: 0<=i<n}", "y[i] = x[i]", dtypes={"x": "float32"})
    width = min(256, device.max_work_group_size)
    for each in (4, 8):
        kernel = split_iname(copy, "i", each * width, outer_tag="g.0")
        yield split_iname(kernel, "i_inner", width, outer_tag="ilp", inner_tag="l.0"), sizes
    if device.kind == "cpu":
        kernel = split_iname(copy, "i", 2**16, outer_tag="g.0")
        yield split_iname(kernel, "i_inner", 16, inner_tag="vec"), sizes
