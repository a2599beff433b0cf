"""Building candidates side by side, each in a device worker of its own, which then times it."""

from __future__ import annotations

import contextvars
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ALL_COMPLETED, FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any, Generic, TypeVar

import psutil

from xfbench import runtime, workers
from xfbench.backends.fit import buffer_bytes
from xfbench.errors import quietly
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code
from xfbench.runtime.device import contexts
from xfbench.runtime.device.discovery import bench, on_device, restart
from xfbench.runtime.device.dispatch import code_for
from xfbench.runtime.timing.stopwatch import Workload, prepare

Key = TypeVar("Key")
#: The most workers, and the bytes of the kernel's arrays that they may hold together.
_MOST, _MEMORY = 12, 2**33
_DATA_SECONDS = 600


@dataclass(frozen=True)
class Built:
    """A candidate without the steps that led to it, and its code, unless that is known already.

    The worker number `bench` has compiled it, which took `seconds` with all that came before.
    """

    kernel: Kernel
    code: Code | None
    seconds: float
    bench: int = 0


def _build(
    device: runtime.Device,
    schedule: Callable[[], Kernel],
    sizes: Mapping[str, int],
    known: Collection[str],
) -> Built:
    """In a device worker: take the steps, and generate and compile the code."""
    began, kernel, code = monotonic(), schedule(), None
    if kernel.fingerprint not in known:
        code = code_for(kernel, sizes, device)
        contexts.compile_code(device, code)
    return Built(replace(kernel, earlier=kernel.earlier[:1]), code, monotonic() - began)


def worker_count(kernel: Kernel, sizes: Mapping[str, int], device: runtime.Device) -> int:
    """As many as there are cores, and as the host and the device have memory for."""
    arrays = sum(buffer_bytes(array, sizes) for array in kernel.arrays.values())
    host = psutil.virtual_memory().total
    room = min(_MEMORY, host // 12, device.global_memory // 6)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(min(cores or 1, _MOST, room // (arrays + 2**27)), 1)


class Builders(Generic[Key]):
    """Device workers that build. The first is the usual one; the others end with `close`."""

    def __init__(self, device: runtime.Device, sizes: Mapping[str, int], count: int) -> None:
        self.device, self.sizes, self.count = device, sizes, count
        self.idle = list(range(count))
        self.busy: dict[Future[Any], tuple[Key, int, workers.Token]] = {}
        self.unbuilt: list[Key] = []
        self.threads = ThreadPoolExecutor(count, "xfbench-build")

    @property
    def has_spare_cores(self) -> bool:
        """Whether a worker can prove and check its candidate while the search goes on."""
        return self.device.kind != "cpu" and self.count > 2

    def occupy(self, key: Key, number: int, task: Callable[[], object]) -> None:
        """Run `task` in a thread, with the idle worker `number` as its device worker."""
        token = workers.Token()

        def run() -> object:
            with workers.cancellable(token), bench(number), quietly():
                return task()

        self.idle.remove(number)
        self.busy[self.threads.submit(contextvars.copy_context().run, run)] = key, number, token

    def submit(
        self, key: Key, schedule: Callable[[], Kernel], known: Collection[str], timeout: float
    ) -> None:
        """Have an idle worker build `schedule()`, unless its fingerprint is `known`."""
        number, sizes = self.idle[0], self.sizes

        def build() -> Built:
            built = on_device(_build, self.device, schedule, sizes, known, timeout=timeout)
            if built.code and built.kernel.tags:
                own = {name: sizes[name] for name in built.kernel.sizes}
                work = Workload(built.code, built.kernel.reference, own)
                on_device(prepare, self.device, work, timeout=_DATA_SECONDS)
            return replace(built, bench=number)

        self.occupy(key, number, build)

    def returned(self) -> Key | None:
        """A build to submit again, since its worker could not use the device."""
        return self.unbuilt.pop(0) if self.unbuilt else None

    def finished(self, seconds: float, keep: int | None) -> Iterator[tuple[Key, Future[Any]]]:
        """The tasks that are done, now or within `seconds`. Later ones are stopped.

        The worker `keep` is left to finish. A CPU times nothing while its cores build.
        """
        is_shared, end = self.device.kind == "cpu", monotonic() + seconds
        while self.busy:
            workers.raise_if_cancelled()
            done, rest = wait(self.busy, 0.1, ALL_COMPLETED if is_shared else FIRST_COMPLETED)
            if monotonic() > end:
                self._stop([future for future in rest if self.busy[future][1] != keep])
            if done and not (is_shared and rest):
                break
        for future in [future for future in self.busy if future.done()]:
            key, number, _ = self.busy.pop(future)
            if number and isinstance(future.exception(), contexts.DeviceLost):
                # The device may admit only one process, or have no memory left for another.
                self.unbuilt.append(key)
                continue
            self.idle = sorted([*self.idle, number])
            yield key, future

    def _stop(self, futures: Collection[Future[Any]]) -> None:
        for future in futures:
            self.busy[future][2].cancel()
        wait(futures)
        self.idle += [self.busy.pop(future)[1] for future in futures]

    def abandon(self) -> None:
        """Stop the builds that are under way."""
        self._stop(list(self.busy))

    def close(self) -> None:
        """Stop the further workers."""
        self.threads.shutdown()
        for number in range(1, self.count):
            with bench(number):
                restart(self.device)
