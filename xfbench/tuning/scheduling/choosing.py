"""`schedule`: the cheapest plan that fits the device and is proved."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from xfbench import backends, runtime, verify, workers
from xfbench.analysis.arguments import a_flag, a_kernel, chosen_sizes, given_sizes, nearest_allowed
from xfbench.errors import DeviceError, Error
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import phase
from xfbench.tuning.contraction.shape import nominal_sizes
from xfbench.tuning.scheduling.planning import families

#: What is scheduled for where there is no device.
TYPICAL_GPU = runtime.Device(
    "a typical GPU",
    "",
    "gpu",
    compute_units=64,
    max_work_group_size=1024,
    max_work_item_sizes=(1024, 1024, 64),
    local_memory=48 * 1024,
    constant_memory=64 * 1024,
    global_memory=2**34,
    max_buffer=2**32,
    extensions=("cl_khr_fp64",),
)
_PROOF_SECONDS = 30


def target_device(kernel: Kernel, device: Any, backend: str | None = None) -> runtime.Device:
    """The device that is asked for. A `Device` need not be on this machine."""
    if isinstance(device, runtime.Device) and backend in (None, device.backend):
        return device
    try:
        best = runtime.find_device(device, backend)
        return best if best.fp64 else runtime.device_for(kernel, device, backend)
    except DeviceError:
        if device is not None or backend is not None:
            raise
        return TYPICAL_GPU


def is_sound(kernel: Kernel, device: runtime.Device, timeout: float, unknown: bool = False) -> bool:
    """Whether `kernel` is proved, or if that will do, not refuted. One too large is an error."""
    runtime.require_fit(backends.build(kernel, None, device.backend), device)
    status = verify.prove_state(kernel, timeout=timeout, backend=device.backend).status
    return status == "proved" or (unknown and status == "unknown")


def schedule(
    kernel: Kernel,
    sizes: Mapping[str, int] | None = None,
    device: Any = None,
    *,
    backend: str | None = None,
    tf32: bool = False,
) -> Kernel:
    """Choose a good schedule with no timing, and apply it as ordinary steps.

    The result is proved for all sizes, if the kernel is. A kernel that has tiles or tags already
    is scheduled from its last state without them.

    Args:
        sizes: The sizes to choose for. Those left out are taken to be large.
        device: The device to choose for. By default the best one; with none, a typical GPU.
        backend: As for `run`.
        tf32: Let tensor cores round the operands of float32 products to 11 bits.
    """
    known = chosen_sizes(a_kernel(kernel, "schedule"), sizes)
    wish = nominal_sizes(kernel, known)
    values = given_sizes(kernel, nearest_allowed(kernel, wish, known) or wish)
    target = target_device(kernel, device, backend)
    with phase("Schedule"):
        for family in families(kernel, values, target, a_flag(tf32, "tf32")):
            for start in family.starts[:2]:
                try:
                    result = family.schedule(kernel, **family.completed(start))
                    assert result is not None
                    if is_sound(result, target, _PROOF_SECONDS):
                        return result
                    if verify.prove_state(result.states[0]).status == "unknown" and is_sound(
                        result, target, _PROOF_SECONDS, unknown=True
                    ):
                        return result
                    break
                except workers.Cancelled:
                    raise
                except Error:
                    continue
    runtime.require_sound(kernel)
    return kernel
