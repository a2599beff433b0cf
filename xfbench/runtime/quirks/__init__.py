"""Ways round the faults of particular drivers."""

from xfbench.ir.tags import LOCAL_AXES, Axis
from xfbench.lowering.emitted import Code, Function
from xfbench.runtime.device.description import Device
from xfbench.runtime.quirks import intel, nvidia, pocl

_REWRITERS = {driver.PLATFORM: driver.source_for for driver in (intel, nvidia, pocl)}


def local_axes(function: Function, device: Device) -> tuple[Axis, ...]:
    """The local axis to launch on each of OpenCL's dimensions."""
    return pocl.local_axes(function) if device.platform == pocl.PLATFORM else LOCAL_AXES


def source_for(code: Code, device: Device) -> str:
    """The text to hand to this device's compiler. It has the lines of `code.source`."""
    rewriter = _REWRITERS.get(device.platform)
    return rewriter(code) if rewriter else code.source
