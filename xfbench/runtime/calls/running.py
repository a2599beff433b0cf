"""Running a kernel on the user's arrays."""

from collections.abc import Mapping
from typing import Any, Never

from numpy.typing import NDArray

from xfbench import workers
from xfbench.analysis.arguments import a_kernel
from xfbench.errors import ArgumentError, notify
from xfbench.ir.kernel import Kernel
from xfbench.ir.names import ByName
from xfbench.runtime.calls.arguments import Call, bind
from xfbench.runtime.calls.margins import with_margin
from xfbench.runtime.checking.indices import address_slice, require_in_range, require_safe_steps
from xfbench.runtime.device.discovery import Choice
from xfbench.runtime.device.dispatch import (
    carry_out,
    code_for,
    compiled,
    optimiser_crashed,
    options_for,
    seconds,
    sound_device,
)
from xfbench.runtime.device.jobs import Job
from xfbench.runtime.interpreter import execute
from xfbench.runtime.timing.forecast import require_time


def run(
    kernel: Kernel,
    arrays: Mapping[str, Any] | None = None,
    sizes: Mapping[str, int] | None = None,
    *,
    device: Choice = None,
    unsafe: bool = False,
    timeout: float | None = 60.0,
    backend: str | None = None,
    **misplaced: Never,
) -> dict[str, NDArray[Any]]:
    """Run the kernel on a device, and give its outputs by name, as new arrays.

    Args:
        arrays: The inputs and scalars by name. They are never changed. An output may be given
            too: elements that the kernel does not write keep those values, and are else zero.
        sizes: Those that the shapes of the arrays do not tell.
        device: Words of a name, a number or one of `devices()`. The default is `XFBENCH_DEVICE`,
            or else the best that can run the kernel.
        unsafe: Run without asking the proof, and so even if the kernel is refuted.
        timeout: Seconds after which the run is stopped.
        backend: "opencl", "cuda" or "c": only its devices are chosen from.
    """
    a_kernel(kernel, "run")
    for name in misplaced:
        raise ArgumentError(
            f"run has no option {name}=. Arrays and sizes go in a dict: run(k, {{{name!r}: ...}})."
        )
    limit = seconds("timeout", timeout)
    call = bind(kernel, arrays, sizes, margins=True)
    chosen = sound_device(call.kernel, device, backend, unsafe)
    code = code_for(call.kernel, call.sizes, chosen)
    require_valid_indices(call)
    compiled(code, chosen, limit)
    if options := options_for(code, chosen):
        notify(f"{optimiser_crashed(chosen)} It runs unoptimised.")
    else:
        require_time(call.kernel, code, call.sizes, chosen, limit)
    result = carry_out(Job(code, call.values, call.arrays, options=options), chosen, limit)
    if result.overruns:
        message = f"The kernel wrote outside {', '.join(map(repr, result.overruns))}."
        if not unsafe:
            raise ArgumentError(message)
        notify(message)
    declared = code.program.kernel.arrays
    outputs = {n: data.astype(declared[n].dtype, copy=False) for n, data in result.arrays.items()}
    return ByName(
        (n, with_margin(a, call.longer[n]) if n in call.longer else a) for n, a in outputs.items()
    )


def require_valid_indices(call: Call) -> None:
    """Refuse data that sends the kernel outside an array."""
    if sliced := address_slice(call.kernel.reference):
        inputs = {**call.arrays, **call.scalars}
        workers.call(require_in_range, sliced, call.sizes, inputs)
        require_safe_steps(call.kernel, call.sizes, inputs)


def interpret(
    kernel: Kernel, arrays: Mapping[str, Any] | None = None, sizes: Mapping[str, int] | None = None
) -> dict[str, NDArray[Any]]:
    """As `run`, in this process and with no device. It runs the present state and ignores tags.

    So a state that needs a copy of a temporary for each work item gives other values here.
    """
    call = bind(kernel, arrays, sizes)
    return execute(call.kernel, call.arrays, call.values).values
