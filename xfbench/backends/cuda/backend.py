"""The parts of the CUDA back end, put together."""

from xfbench.backends.base import Backend
from xfbench.backends.cuda.dialect import print_code
from xfbench.backends.cuda.driver import list_devices
from xfbench.backends.cuda.session import Session
from xfbench.backends.opencl.workarounds.aliasing import restrict_where_safe
from xfbench.backends.opencl.workarounds.nvidia import hide_counters, part_extrema
from xfbench.lowering.matching import match_wide_instructions
from xfbench.lowering.shuffling import use_shuffles

CUDA = Backend(
    name="cuda",
    title="CUDA",
    vector_widths=(2, 3, 4, 8, 16),
    # NVIDIA's OpenCL goes through the same optimiser and assembler, so NVRTC may have its faults.
    passes=(
        match_wide_instructions,
        use_shuffles,
        restrict_where_safe,
        hide_counters,
        part_extrema,
    ),
    printer=print_code,
    devices=list_devices,
    open=Session,
    unoptimised=("--device-debug",),
)
