"""The back ends, by name."""

from xfbench.backends.base import Backend
from xfbench.backends.c.backend import C
from xfbench.backends.cuda.backend import CUDA
from xfbench.backends.opencl.backend import OPENCL
from xfbench.errors import ArgumentError

#: In the order in which their devices are listed.
BACKENDS = {
    "opencl": OPENCL,
    "cuda": CUDA,
    "c": C,
}


def backend_named(name: object) -> Backend:
    """The back end that `backend=` stands for. None is OpenCL."""
    key = "opencl" if name is None else name.lower() if isinstance(name, str) else ""
    if key not in BACKENDS:
        raise ArgumentError(f"backend= takes {' or '.join(map(repr, BACKENDS))}, not {name!r}.")
    return BACKENDS[key]
