"""Launches, barriers, loops and OpenCL text."""

from xfbench.codegen.lower import lower

__all__ = ["lower"]
