"""Ways round the faults of particular drivers."""

from xfbench.codegen.emitted import Code, Function
from xfbench.ir.tags import LOCAL_AXES
from xfbench.runtime.device import Device
from xfbench.runtime.quirks import nvidia, pocl

_REWRITERS = {nvidia.PLATFORM: nvidia.source_for, pocl.PLATFORM: pocl.source_for}


def local_axes(function: Function, device: Device) -> tuple[str, ...]:
    """The local axis to launch on each of OpenCL's dimensions."""
    return pocl.local_axes(function) if device.platform == pocl.PLATFORM else LOCAL_AXES


def source_for(code: Code, device: Device) -> str:
    """The text to hand to this device's compiler. It has the lines of `code.source`."""
    rewriter = _REWRITERS.get(device.platform)
    return rewriter(code) if rewriter else code.source
