"""Back ends: from the lowered program to the text of a target language."""

from xfbench.backends.opencl.dialect import print_code
from xfbench.backends.pipeline import build, generate_opencl, lower

__all__ = ["build", "generate_opencl", "lower", "print_code"]
