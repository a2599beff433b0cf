"""The parts of the OpenCL back end, put together."""

from xfbench.backends.base import Backend
from xfbench.backends.opencl.dialect import print_code
from xfbench.backends.opencl.session import Session, list_devices
from xfbench.backends.opencl.workarounds.aliasing import restrict_where_safe
from xfbench.lowering.matching import match_instructions
from xfbench.lowering.shuffling import use_shuffles

OPENCL = Backend(
    name="opencl",
    title="OpenCL",
    vector_widths=(2, 3, 4, 8, 16),
    passes=(match_instructions, use_shuffles, restrict_where_safe),
    printer=print_code,
    devices=list_devices,
    open=Session,
    unoptimised=("-cl-opt-disable",),
)
