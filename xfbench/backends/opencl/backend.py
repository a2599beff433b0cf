"""The parts of the OpenCL back end, put together."""

from xfbench.backends.base import Backend
from xfbench.backends.opencl.dialect import print_code
from xfbench.backends.opencl.launcher import Launcher
from xfbench.backends.opencl.workarounds.aliasing import restrict_where_safe

OPENCL = Backend(
    vector_widths=(2, 3, 4, 8, 16),
    passes=(restrict_where_safe,),
    printer=print_code,
    launcher=Launcher,
)
