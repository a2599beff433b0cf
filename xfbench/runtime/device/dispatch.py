"""What `run`, `check` and `benchmark` have in common: the proof's leave, and code on a device."""

import math
import numbers
import signal
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar

from xfbench import backends, verify, workers
from xfbench.backends.device import Device
from xfbench.backends.fit import DoesNotFit, buffer_bytes, require_features, require_fit
from xfbench.errors import (
    ArgumentError,
    CodegenError,
    LimitError,
    RefutedError,
    notify,
)
from xfbench.ir.arrays import Space
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code
from xfbench.runtime.calls.sizes import given_sizes
from xfbench.runtime.device import contexts
from xfbench.runtime.device.discovery import (
    Choice,
    find_device,
    likely_backend,
    on_device,
    restart,
    warm_up,
    working_devices,
)
from xfbench.runtime.device.jobs import Job, Result, run_job

T = TypeVar("T")
#: A build gets this long at least, whatever the limit on a run.
BUILD_SECONDS = 120.0
#: All that code may need of an OpenCL device.
_FEATURES = frozenset(("cl_khr_fp64", "cl_khr_int64_base_atomics"))
#: The signals of a fault, unlike those by which a process is ended from outside. LLVM ends itself
#: with an alarm if its report of a crash hangs.
_FAULTS = (signal.SIGSEGV, signal.SIGABRT, signal.SIGILL, signal.SIGFPE, signal.SIGALRM)

#: Each device with the hash of a text that crashed its compiler, so that this happens only once.
_crashing: set[tuple[Device, int]] = set()


def require_sound(kernel: Kernel, unsafe: bool = False, backend: str | None = None) -> None:
    """Refuse a refuted kernel, and warn of one that is not proved, unless `unsafe`."""
    if unsafe:
        return
    verdict = verify.prove(kernel, backend=backend)
    if verdict.status == "refuted":
        raise RefutedError(f"The kernel is {verdict}\nPass unsafe=True to run it all the same.")
    if verdict.status == "unknown":
        notify(f"The kernel is not proved. Its status is {verdict}")


def device_for(kernel: Kernel, device: Choice = None, backend: str | None = None) -> Device:
    """As `find_device`. Where none is named, it is the best with the features that are needed.

    A limit on sizes sends no kernel elsewhere: other tiles mend that, and times must compare.
    """
    found = working_devices(device, backend)
    best, refusal = next(found), None
    if best.backend != "opencl" or _FEATURES.issubset(best.extensions):
        return best
    for candidate in chain([best], found):
        try:
            require_features(backends.build(kernel, None, candidate.backend), candidate)
        except DoesNotFit as error:
            refusal = refusal or error
            continue
        except (CodegenError, LimitError):
            break
        if refusal:
            instead = f"It runs on {candidate.name} ({candidate.platform}) instead."
            notify(f"{refusal} {instead}")
        return candidate
    return best


def sound_device(kernel: Kernel, device: Choice, backend: str | None, unsafe: bool) -> Device:
    """`device_for`, with the kernel proved and audited for that device's back end."""
    # The proof runs while the device's worker starts.
    warm_up()
    require_sound(kernel, unsafe, likely := likely_backend(device, backend))
    chosen = device_for(kernel, device, backend)
    if chosen.backend != likely:
        require_sound(kernel, unsafe, chosen.backend)
    return chosen


def seconds(name: str, value: object) -> float:
    """A time limit from the user. None is no limit."""
    if value is None:
        return math.inf
    if not (isinstance(value, numbers.Real) and float(value) > 0):
        raise ArgumentError(f"{name} must be a positive number of seconds, not {value!r}.")
    return float(value)


def code_for(kernel: Kernel, sizes: Mapping[str, int], device: Device) -> Code:
    """The code for these sizes, if the device can hold it."""
    code = backends.build(kernel, {n: sizes[n] for n in kernel.sizes if n in sizes}, device.backend)
    require_fit(code, device, sizes)
    return without_history(code)


def without_history(code: Code) -> Code:
    """`code`, light enough to send to a worker."""
    kernel = replace(code.program.kernel, earlier=())
    return replace(code, program=replace(code.program, kernel=kernel))


def compiled(code: Code, device: Device, timeout: float) -> str:
    """Have the worker build `code`, unoptimised if need be, and give the driver's log."""
    if not options_for(code, device):
        try:
            return _build(code, device, timeout, ())
        except workers.Crashed as error:
            if error.signal not in _FAULTS:
                raise
            _crashing.add((device, hash(code.source)))
    return _build(code, device, timeout, options_for(code, device))


def options_for(code: Code, device: Device) -> tuple[str, ...]:
    """The options with which `compiled` has found that `code` builds."""
    crashes = (device, hash(code.source)) in _crashing
    return backends.BACKENDS[device.backend].unoptimised if crashes else ()


def optimiser_crashed(device: Device) -> str:
    """What to say of code that had to be built unoptimised."""
    return f"The compiler of {device.name} ({device.platform}) crashes when it optimises this code."


def _build(code: Code, device: Device, timeout: float, options: tuple[str, ...]) -> str:
    limit = max(timeout, BUILD_SECONDS)
    try:
        return on_device(contexts.compile_code, device, code, options, timeout=limit)
    except (workers.TimedOut, workers.Crashed) as error:
        raise _reworded(error, f"{device.name} could not build the kernel. {error}") from None


def launched(
    function: Callable[..., T], device: Device, code: Code, *args: Any, timeout: float
) -> T:
    """`function(device, *args)`, which launches `code`, with its faults put in words."""
    try:
        return on_device(function, device, *args, timeout=timeout)
    except workers.TimedOut as error:
        message = (
            f"The kernel did not end within {timeout:g} s on {device.name}, and was stopped. "
            "Use smaller sizes, or a larger timeout=."
        )
        raise _reworded(error, message) from None
    except workers.Crashed as error:
        arrays = code.program.kernel.arrays.values()
        private = sum(buffer_bytes(array, {}) for array in arrays if array.space == Space.PRIVATE)
        hint = f" Each work item has {private:,} bytes of private memory." * (private > 4096)
        raise _reworded(error, f"The run on {device.name} crashed. {error}{hint}") from None


def _reworded(error: Exception, message: str) -> Exception:
    killed = isinstance(error, workers.Crashed) and error.signal
    fresh = workers.Crashed(message, killed) if killed else type(error)(message)
    for note in getattr(error, "__notes__", ()):
        fresh.add_note(note)
    return fresh


def carry_out(job: Job, device: Device, timeout: float) -> Result:
    """Run `job` on the device."""
    result = launched(run_job, device, job.code, job, timeout=timeout)
    if result.wild:
        # It may have written into the driver's own memory.
        restart(device)
    return result


def build_log(
    kernel: Kernel,
    sizes: Mapping[str, int] | None = None,
    device: Choice = None,
    backend: str | None = None,
) -> str:
    """What the driver says when it builds the kernel."""
    chosen = find_device(device, backend)
    known = given_sizes(kernel, sizes)
    code = backends.build(kernel, known if len(known) == len(kernel.sizes) else {}, chosen.backend)
    return compiled(without_history(code), chosen, BUILD_SECONDS)
