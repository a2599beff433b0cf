"""Finding and choosing devices. Drivers are loaded in a worker, never in the caller's process."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from typing import Any, TypeVar

from xfbench import limits, workers
from xfbench.backends import BACKENDS, backend_named
from xfbench.backends.device import Device, Devices
from xfbench.backends.opencl.loader import driver_environment
from xfbench.caching import scratch_folder
from xfbench.errors import ArgumentError, DeviceError, Error
from xfbench.runtime.cache import is_recorded, record
from xfbench.runtime.device import contexts

T = TypeVar("T")
#: How a device is chosen: itself, its number in `devices()`, or words of its name or platform.
Choice = Device | int | str | None

_PROBE_SECONDS = 120
_ALIASES = {"pocl": "portable computing language", "cuda": "nvidia"}
_KINDS = ("gpu", "accelerator", "cpu", "other")

#: For a back end and an environment, the devices, or why there are none.
_listed: dict[tuple[str, str], list[Device] | str] = {}
_probed: dict[Device, str] = {}
_bench: ContextVar[int] = ContextVar("bench", default=0)


def _environment() -> dict[str, str]:
    """The variables that decide which devices there are."""
    names = (n for n in os.environ if n in ("CC", "CFLAGS") or n.startswith("OMP_"))
    return {**driver_environment(), **{name: os.environ[name] for name in names}}


def worker_environment() -> dict[str, str]:
    """The variables of a device worker.

    pyopencl and PoCL keep caches on disk, and fail for good once those are damaged. A worker
    keeps its programs in memory instead.
    """
    try:
        pocl = {"POCL_CACHE_DIR": scratch_folder(), "POCL_KERNEL_CACHE": "0"}
    except OSError:
        pocl = {}
    # OpenMP's threads spin for milliseconds as they wait, which starves them on a busy machine.
    spinning = {"GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", "50000")}
    return {"PYOPENCL_NO_CACHE": "1", **spinning, **pocl, **_environment()}


@contextmanager
def bench(number: int) -> Iterator[None]:
    """Use a further worker for each device; 0 is the usual one. The caller keeps timings apart."""
    token = _bench.set(number)
    try:
        yield
    finally:
        _bench.reset(token)


def pool_of(device: Device | None = None) -> str:
    """One worker serves the CPU and the first GPU, so that timings never overlap."""
    name = f"device {device.ordinal}" if device and device.ordinal else "device"
    name += f", bench {number}" if (number := _bench.get()) else ""
    workers.configure(name, workers.Setup(1, (), worker_environment(), limits.DRIVER_GROWTH_BYTES))
    return name


def warm_up() -> None:
    """Start the device worker, without waiting for it."""
    workers.warm(pool_of(), "xfbench.runtime", "pyopencl")


def on_device(function: Callable[..., T], device: Device, *args: Any, timeout: float | None) -> T:
    """`function(device, *args)` in the worker of `device`."""
    try:
        return workers.call(function, device, *args, pool=pool_of(device), timeout=timeout)
    except contexts.DeviceLost:
        restart(device)
        _listed.clear()
        _probed.pop(device, None)
        record(device.identity, False)
        raise


def restart(device: Device) -> None:
    """Give up the worker of `device`, as after a kernel has written outside its buffers."""
    workers.shutdown(pool_of(device))


def _rank(device: Device) -> tuple[bool, int, bool, int]:
    text = f"{device.name} {device.platform}".lower()
    simulated = "emulat" in text or "oclgrind" in text
    return simulated, _KINDS.index(device.kind), _ALIASES["pocl"] in text, -device.compute_units


def _key(backend: str) -> tuple[str, str]:
    return backend, repr(sorted(_environment().items()))


def _listing(backend: str) -> list[Device] | str:
    if (found := _listed.get(key := _key(backend))) is None:
        try:
            listed = workers.call(
                contexts.list_devices, backend, pool=pool_of(), timeout=_PROBE_SECONDS
            )
            found = sorted(listed, key=_rank)
        except (workers.Crashed, workers.TimedOut) as error:
            # One killed from outside must not send the work to a slower device.
            title = BACKENDS[backend].title
            raise DeviceError(f"A driver failed while listing {title} devices. {error}") from error
        except DeviceError as error:
            found = str(error)
        _listed[key] = found
    return found


def _candidates(backend: str) -> list[Device]:
    return [] if isinstance(found := _listing(backend), str) else found


def _all() -> list[Device]:
    return [device for backend in BACKENDS for device in _candidates(backend)]


def _forget() -> None:
    """A driver that is installed later shows only to a new process."""
    workers.shutdown(pool_of())
    _listed.clear()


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
    """The devices of this machine: OpenCL's, CUDA's and C's, each best first.

    Each is tried with a small kernel.

    Args:
        refresh: Look for drivers and try the devices again.
    """
    if refresh:
        _forget()
        _probed.clear()
        for device in _all():
            record(device.identity, False)
    return Devices(map(_tested, _all()))


def _matching(choice: str, found: list[Device]) -> Iterator[Device]:
    """Platforms come before names, since PoCL's name for a CPU may have "Intel" in it."""
    if choice.isdecimal():
        yield from found[int(choice) : int(choice) + 1]
        return
    if choice.lower() in BACKENDS:
        yield from (device for device in found if device.backend == choice.lower())
        if choice.lower() not in _ALIASES:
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


def _words(device: Choice) -> str:
    if not (device is None or type(device) in (int, str)):
        raise ArgumentError(f"device= takes a name, a number or one of devices(), not {device!r}.")
    return str(os.environ.get("XFBENCH_DEVICE", "") if device is None else device).strip()


def likely_backend(device: Choice, backend: str | None) -> str:
    """The back end that these choices stand for, as far as is known without looking for devices."""
    if isinstance(device, Device) or backend is not None:
        return device.backend if isinstance(device, Device) else backend_named(backend).name
    if (word := _words(device).lower()) in BACKENDS:
        return word
    return "c" if isinstance(_listed.get(_key("opencl")), str) else "opencl"


def _choices(choice: str, backend: str | None) -> Iterator[Device]:
    """The devices that fit, in order. A back end is not loaded until its turn comes."""
    if choice.isdecimal() or choice.lower() == "cuda":
        yield from (d for d in _matching(choice, _all()) if backend in (None, d.backend))
        return
    # CUDA is chosen, and never fallen into while there is another.
    names = [backend] if backend else sorted(BACKENDS, key=lambda name: name == "cuda")
    for name in [choice.lower()] if choice.lower() in names else names:
        yield from dict.fromkeys(_matching(choice, _candidates(name)))


def working_devices(device: Choice = None, backend: str | None = None) -> Iterator[Device]:
    """The devices that `find_device` could give, best first. There is at least one."""
    backend = None if backend is None else backend_named(backend).name
    if isinstance(device, Device):
        if backend not in (None, device.backend):
            raise ArgumentError(
                f"{device.name} ({device.platform}) is a device of the back end "
                f"{device.backend!r}, not of {backend!r}."
            )
        yield device
        return
    choice = _words(device)
    if device is None and backend and not any(_choices(choice, backend)):
        choice = ""  # The environment names a device of another back end.
    broken, any_works = [], False
    for candidate in map(_tested, _choices(choice, backend)):
        if candidate.works:
            any_works = True
            yield candidate
            if choice:
                return
        else:
            broken.append(str(candidate))
    if not any_works:
        raise DeviceError(_no_device(device, choice, backend, broken))


def _no_device(device: Choice, choice: str, backend: str | None, broken: list[str]) -> str:
    named = backend or (choice.lower() if choice.lower() in BACKENDS else None)
    names = [named] if named else [name for name in BACKENDS if name != "cuda"]
    missing = [found for found in map(_listing, names) if isinstance(found, str)]
    source = "XFBENCH_DEVICE" if device is None else "device"
    lines = [*missing, *broken] if missing else ["No device works.", *broken]
    if choice and len(missing) < len(names):
        among = f" with backend={backend!r}" * bool(backend)
        listing = [f"{n}  {d.name} ({d.platform}), {d.kind}" for n, d in enumerate(_all())]
        head = f"No working device fits {source}={choice!r}{among}."
        lines = [head, *missing, *broken, "The devices are:", *listing]
    if missing:
        _forget()
    return "\n".join(lines)


def find_device(device: Choice = None, backend: str | None = None) -> Device:
    """The best working device that fits `device`, or else `XFBENCH_DEVICE`, or else of all."""
    return next(working_devices(device, backend))
