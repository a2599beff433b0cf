"""What the host pays for a compiled call and for a launch in a host loop, against a bare launch."""

import ctypes
import importlib
import importlib.util
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

import xfbench as xb
from benchmarks.rows import Options, Result, Row
from xfbench import backends
from xfbench.backends.cuda import driver
from xfbench.backends.cuda.launcher import Module
from xfbench.runtime import load_opencl

N, CALLS, STEPS = 1024, 100, 5000
Call = Callable[[], object]


def _scale() -> xb.Kernel:
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "y[i] = s*a[i]", dtypes={"a,s": "float32"})
    return xb.split_iname(kernel, "i", 64, outer_tag="g.0", inner_tag="l.0")


def _sweeps() -> xb.Kernel:
    domain, text = "{[t,i]: 1<=t<=steps and 0<=i<n}", "u[t % 2, i] = u[(t - 1) % 2, n - 1 - i]"
    kernel = xb.make_kernel(domain, text, dtypes={"u": "float32"}, shapes={"u": "2,n"})
    return xb.split_iname(kernel, "i", 64, outer_tag="g.0", inner_tag="l.0")


def _seconds(calls: Mapping[str, Call], wait: Call, count: int = CALLS) -> dict[str, float]:
    """The median time of each call, over bursts that take turns. Each burst is waited for."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(31 if count > 1 else 7):
        for name, call in calls.items():
            start = time.perf_counter()
            for _ in range(count):
                call()
            wait()
            times[name].append((time.perf_counter() - start) / count)
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def _results(where: str, times: dict[str, float], peer: str, most: int) -> Iterator[Result]:
    bare = times.pop("bare")
    for name, ours in times.items():
        yield Result(f"{where}, {name}", ours * 1e6, peer, bare * 1e6, round(1 / most, 2), "µs")


def _opencl(options: Options) -> Iterator[Result]:
    cl, where = load_opencl(), f"{options.device.kind.upper()}, OpenCL"
    arrays = importlib.import_module("pyopencl.array")
    session: Any = backends.BACKENDS["opencl"].open(options.device)
    queue, host = cl.CommandQueue(session.context), np.ones(N, "float32")
    a, y, filled = arrays.to_device(queue, host), arrays.to_device(queue, host), host.copy()
    (built,) = (
        cl.Program(queue.context, xb.generate_opencl(_scale(), {"n": N})).build().all_kernels()
    )
    built.set_scalar_arg_dtypes([np.int32, np.float32, None, None])
    bare = partial(built, queue, (N,), (64,), N, 2.0, a.data, y.data)
    f, peer = xb.compile(_scale(), queue), "a bare pyopencl launch"
    calls = {"bare": bare, "a call": partial(f, a=a, y=y, s=2.0)}
    yield from _results(where, _seconds(calls, queue.finish), peer, 3)
    calls = {
        "bare": lambda: built(queue, (N,), (64,), N, 2.0, a.data, arrays.empty_like(a).data),
        "with a new result": partial(f, a=a, s=2.0),
    }
    yield from _results(where, _seconds(calls, queue.finish), f"{peer} into a new array", 3)

    def with_copies() -> None:
        cl.enqueue_copy(queue, a.data, host)
        bare()
        cl.enqueue_copy(queue, filled, y.data)

    calls = {"bare": with_copies, "on NumPy arrays": partial(f, a=host, y=filled, s=2.0)}
    yield from _results(where, _seconds(calls, queue.finish), f"{peer} and two copies", 3)
    u = arrays.zeros(queue, (2, N), "float32")
    calls = {
        "bare": lambda: [bare() for _ in range(STEPS)],
        "a launch in a host loop": partial(xb.compile(_sweeps(), queue), u=u, steps=STEPS),
    }
    times = {name: t / STEPS for name, t in _seconds(calls, queue.finish, 1).items()}
    yield from _results(where, times, peer, 2)


def _cuda(options: Options) -> Iterator[Result]:
    f, calls = xb.compile(_scale(), backend="cuda"), {}
    for name in filter(importlib.util.find_spec, ("torch", "cupy")):
        library = importlib.import_module(name)
        place = {"device": "cuda"} if name == "torch" else {}
        a, y = (library.ones(N, dtype=library.float32, **place) for _ in range(2))
        calls[f"a call on {name}"] = partial(f, a=a, y=y, s=2.0)
        calls[f"on {name}, with a new result"] = partial(f, a=a, s=2.0)
    module = Module(0, xb.generate_cuda(_scale(), {"n": N}))
    function, buffers = module.function("xf_kernel"), [driver.Memory(0, 4 * N) for _ in range(2)]
    types = ctypes.c_int, ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p
    values = (N, 2.0, *map(int, buffers)), types
    with driver.current(0) as cu:
        calls["bare"] = partial(
            cu.cuLaunchKernel, function, N // 64, 1, 1, 64, 1, 1, 0, 0, values, 0
        )
        driver.checked(calls["bare"]())
        times = _seconds(calls, cu.cuCtxSynchronize)
    yield from _results("GPU, CUDA", times, "a bare `cuLaunchKernel`", 3)


ROWS = [
    Row("cpu-call", "cpu", _opencl),
    Row("gpu-call", "gpu", _opencl),
    Row("gpu-cuda-call", "gpu", _cuda),
]
