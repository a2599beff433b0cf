"""Finding and choosing devices. Drivers are loaded in a worker, never in the caller's process."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any, TypeVar

from xfbench import limits, workers
from xfbench.backends.device import NO_DEVICE, Device, Devices
from xfbench.backends.opencl.loader import driver_environment
from xfbench.errors import ArgumentError, DeviceError, Error
from xfbench.runtime.cache import is_recorded, record
from xfbench.runtime.device import contexts

T = TypeVar("T")
#: How a device is chosen: itself, its number in `devices()`, or words of its name or platform.
Choice = Device | int | str | None

_PROBE_SECONDS = 120
_ALIASES = {"pocl": "portable computing language", "cuda": "nvidia"}
_KINDS = ("gpu", "accelerator", "cpu", "other")

_listed: dict[str, list[Device]] = {}
_probed: dict[Device, str] = {}


@cache
def _scratch_folder() -> str:
    folder, owner = tempfile.mkdtemp(prefix="xfbench-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return folder


def worker_environment() -> dict[str, str]:
    """The variables of a device worker.

    pyopencl and PoCL keep caches on disk, and fail for good once those are damaged. A worker
    keeps its programs in memory instead.
    """
    try:
        pocl = {"POCL_CACHE_DIR": _scratch_folder(), "POCL_KERNEL_CACHE": "0"}
    except OSError:
        pocl = {}
    return {"PYOPENCL_NO_CACHE": "1", **pocl, **driver_environment()}


def _pool(device: Device | None = None) -> str:
    """One worker serves the CPU and the first GPU, so that timings never overlap."""
    name = f"device {device.ordinal}" if device and device.ordinal else "device"
    workers.configure(name, workers.Setup(1, (), worker_environment(), limits.DRIVER_GROWTH_BYTES))
    return name


def warm_up() -> None:
    """Start the device worker, without waiting for it."""
    workers.warm(_pool(), "xfbench.runtime", "pyopencl")


def on_device(function: Callable[..., T], device: Device, *args: Any, timeout: float | None) -> T:
    """`function(device, *args)` in the worker of `device`."""
    try:
        return workers.call(function, device, *args, pool=_pool(device), timeout=timeout)
    except contexts.DeviceLost:
        restart(device)
        _listed.clear()
        _probed.pop(device, None)
        record(device.identity, False)
        raise


def restart(device: Device) -> None:
    """Give up the worker of `device`, as after a kernel has written outside its buffers."""
    workers.shutdown(_pool(device))


def _rank(device: Device) -> tuple[bool, int, bool, int]:
    text = f"{device.name} {device.platform}".lower()
    simulated = "emulat" in text or "oclgrind" in text
    return simulated, _KINDS.index(device.kind), _ALIASES["pocl"] in text, -device.compute_units


def _candidates() -> list[Device]:
    key = repr(sorted(driver_environment().items()))
    if found := _listed.get(key):
        return found
    try:
        listed = workers.call(contexts.list_devices, pool=_pool(), timeout=_PROBE_SECONDS)
    except (workers.Crashed, workers.TimedOut) as error:
        raise DeviceError(f"An OpenCL driver failed while listing its devices. {error}") from error
    if not listed:
        # A driver that is installed later shows only to a new process.
        workers.shutdown(_pool())
    found = _listed[key] = sorted(listed, key=_rank)
    return found


def _tested(device: Device, retry: bool = True) -> Device:
    if device not in _probed and not is_recorded(device.identity):
        try:
            on_device(contexts.probe, device, timeout=_PROBE_SECONDS)
            record(device.identity)
            _probed[device] = ""
        except workers.Cancelled:
            raise
        except workers.Crashed as error:
            # One killed from outside must not send the work to a slower device.
            if retry:
                return _tested(device, retry=False)
            _probed[device] = str(error)
        except Error as error:
            _probed[device] = " ".join(str(error).split())[:400]
    return replace(device, problem=_probed.get(device, ""))


def devices(refresh: bool = False) -> Devices:
    """The OpenCL devices of this machine, best first. Each is tried with a small kernel.

    Args:
        refresh: Look for drivers and try the devices again.
    """
    if refresh:
        workers.shutdown(_pool())
        _listed.clear()
        _probed.clear()
        for device in _candidates():
            record(device.identity, False)
    return Devices(map(_tested, _candidates()))


def _matching(choice: str, found: list[Device]) -> Iterator[Device]:
    """Platforms come before names, since PoCL's name for a CPU may have "Intel" in it."""
    if choice.isdecimal():
        yield from found[int(choice) : int(choice) + 1]
        return
    words = [_ALIASES.get(word, word) for word in choice.lower().split()]
    if len(words) == 1 and words[0] in _KINDS:
        yield from (device for device in found if device.kind == words[0])
        return
    for texts in (
        [f"{device.platform} {device.kind}" for device in found],
        [f"{device.name} ({device.platform}) {device.kind}" for device in found],
    ):
        pairs = zip(found, texts, strict=True)
        yield from (d for d, text in pairs if all(word in text.lower() for word in words))


def find_device(device: Choice = None) -> Device:
    """The best working device that fits `device`, or else `XFBENCH_DEVICE`, or else of all."""
    if isinstance(device, Device):
        return device
    if not (device is None or type(device) in (int, str)):
        raise ArgumentError(f"device= takes a name, a number or one of devices(), not {device!r}.")
    choice = str(os.environ.get("XFBENCH_DEVICE", "") if device is None else device).strip()
    found = _candidates()
    broken = []
    for candidate in map(_tested, dict.fromkeys(_matching(choice, found))):
        if candidate.works:
            return candidate
        broken.append(str(candidate))
    if not (choice and found):
        raise DeviceError("\n".join([NO_DEVICE, *broken]))
    source = "XFBENCH_DEVICE" if device is None else "device"
    listing = [f"{n}  {d.name} ({d.platform}), {d.kind}" for n, d in enumerate(found)]
    head = f"No working device fits {source}={choice!r}."
    raise DeviceError("\n".join([head, *broken, "The devices are:", *listing]))
