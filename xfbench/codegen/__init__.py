"""Launches, barriers, loops and OpenCL text."""

from xfbench.codegen.opencl.printer import print_code
from xfbench.codegen.pipeline import build, generate_opencl, lower

__all__ = ["build", "generate_opencl", "lower", "print_code"]
