"""Back ends: from the lowered program to the text of a target language."""

from xfbench.backends.opencl.dialect import print_code
from xfbench.backends.pipeline import (
    build,
    generate,
    generate_c,
    generate_cuda,
    generate_opencl,
    lower,
)
from xfbench.backends.registry import BACKENDS, backend_named

__all__ = [
    "BACKENDS",
    "backend_named",
    "build",
    "generate",
    "generate_c",
    "generate_cuda",
    "generate_opencl",
    "lower",
    "print_code",
]
