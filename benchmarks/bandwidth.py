"""Kernels that memory limits, tuned from their plain text, against a copy on the same device."""

import statistics
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

import xfbench as xb
from benchmarks.peer import torch_on_gpu, torch_seconds
from benchmarks.rows import Options, Result, Row
from xfbench import workers

#: Each kernel's domain and text, and a size at which an array has 1 GiB.
KERNELS = {
    "transpose": ("{[i,j]: 0<=i,j<n}", "b[i,j] = a[j,i]", 2**14),
    "stencil": (
        "{[i,j]: 1<=i,j<n-1}",
        "b[i,j] = a[i-1,j] + a[i+1,j] + a[i,j-1] + a[i,j+1] - 4*a[i,j]",
        2**14,
    ),
    "sum": ("{[i]: 0<=i<n}", "b[0] = sum(i, a[i])", 2**28),
}


def kernel_for(name: str) -> xb.Kernel:
    """One of `KERNELS`, in float32."""
    domain, text, _ = KERNELS[name]
    shapes = {"a,b": "n,n"} if name == "stencil" else None
    return xb.make_kernel(domain, text, dtypes={"a": "float32"}, shapes=shapes, name=name + "_of")


def driver_copy_rate(name: str, platform: str, size: int) -> float:
    """The bytes read and written per second by `clEnqueueCopyBuffer`. It runs in a worker."""
    from xfbench.runtime import load_opencl

    cl = load_opencl()
    handle = next(
        d
        for p in cl.get_platforms()
        for d in p.get_devices()
        if (" ".join(d.name.split()), p.name.strip()) == (name, platform)
    )
    context = cl.Context([handle])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    source, target = (cl.Buffer(context, cl.mem_flags.READ_WRITE, size) for _ in range(2))
    cl.enqueue_copy(queue, source, np.random.default_rng(0).random(size // 4, np.float32))
    events = [cl.enqueue_copy(queue, target, source) for _ in range(30)]
    queue.finish()
    return 2e9 * size / statistics.median(e.profile.end - e.profile.start for e in events[5:])


def _torch_copy_rate(size: int) -> float:
    """The same for PyTorch's `copy_`, or 0 without PyTorch and CUDA."""
    if not (torch := torch_on_gpu()):
        return 0
    source = torch.rand(size // 4, device="cuda")
    return 2 * size / torch_seconds(partial(torch.empty_like(source).copy_, source))


@cache
def _copy_rate(device: Any) -> tuple[float, str]:
    size = min(2**30, device.max_buffer)
    rates = [
        (workers.call(driver_copy_rate, device.name, device.platform, size, pool="peer"), "driver"),
        (_torch_copy_rate(size), "PyTorch"),
    ]
    workers.shutdown("peer")
    return max(rates)


def _row(name: str) -> Row:
    def measure(options: Options) -> Iterator[Result]:
        rate, whose = _copy_rate(options.device)
        sizes = {"n": KERNELS[name][2]}
        tuning = xb.tune(
            kernel_for(name),
            sizes=sizes,
            budget=options.budget or 15,
            device=options.device,
            cache=False,
        )
        timing = xb.benchmark(tuning.best, sizes, device=options.device)
        peer = f"a copy of as many bytes ({whose}, {rate / 1e9:,.0f} GB/s)"
        note = f"{timing.gbytes:,.0f} GB/s with {dict(tuning.parameters)}"
        work = f"GPU, float32 {name}, n = {sizes['n']:,}"
        yield Result(work, timing.median, peer, timing.bytes / rate, 0.8, note=note)

    return Row(f"gpu-{name}", "gpu", measure)


ROWS = [_row(name) for name in KERNELS]
