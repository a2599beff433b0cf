"""What the forms may count on in a device."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from xfbench import runtime
from xfbench.backends.cfamily.copies import FIRST_CAPABILITY
from xfbench.backends.device import Device
from xfbench.errors import ArgumentError, DeviceError, unknown_name
from xfbench.ir.kernel import Kernel


@dataclass(frozen=True)
class Target:
    """The defaults hold for most devices.

    Attributes:
        capability: That of its tensor cores, as `Device.capability`. 0 if they are not to be used.
        tf32: Whether they may round float32 operands.
        asynchronous: Whether it copies to local memory in the background.
    """

    kind: str
    local_memory: int = 48 * 1024
    work_items: int = 256
    vector_bytes: int = 32
    cores: int = 4
    capability: int = 0
    tf32: bool = False
    asynchronous: bool = False

    @staticmethod
    def of(device: Device) -> Target:
        kind = "cpu" if device.kind == "cpu" else "gpu"
        width = min(max(4 * device.vector_width, 16), 64)
        limits = device.local_memory, device.max_work_group_size, width, device.compute_units
        return Target(
            kind, *limits, device.capability, asynchronous=device.capability >= FIRST_CAPABILITY
        )

    def without_tensor_cores(self) -> Target:
        """For the other forms, whose tiles gain nothing from more local memory than is usual."""
        return replace(self, capability=0, local_memory=min(self.local_memory, 48 * 1024))


def find_target(kernel: Kernel, kind: object, device: Any) -> Target:
    """The target for the arguments `target` and `device` of `tile_contraction`."""
    if kind not in (None, "cpu", "gpu"):
        raise ArgumentError(unknown_name("target", kind, ("cpu", "gpu")))
    try:
        best = device if isinstance(device, Device) else runtime.find_device(device)
        found = Target.of(best if best.fp64 else runtime.device_for(kernel, device))
    except DeviceError:
        if device is not None:
            raise
        found = Target("cpu")
    if kind in (None, found.kind):
        return found
    if device is not None:
        return replace(found, kind=str(kind))
    # Halves are slow on any GPU that has no tensor cores, so nothing is lost by counting on them.
    halves = any(array.dtype.is_half for array in kernel.arrays.values())
    return Target(str(kind), cores=64, capability=80 * (halves and kind == "gpu"))
