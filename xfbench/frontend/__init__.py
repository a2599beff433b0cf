"""From text and einsum to a kernel. docs/language.md describes the language."""

from xfbench.frontend.build import make_kernel
from xfbench.frontend.einsum import make_einsum
from xfbench.frontend.fragments import ParsedMap, parse_conditions, parse_expression, parse_map
from xfbench.frontend.inputs import with_flow
from xfbench.frontend.magic import kernel_from_cell, register_magic

__all__ = [
    "ParsedMap",
    "kernel_from_cell",
    "make_einsum",
    "make_kernel",
    "parse_conditions",
    "parse_expression",
    "parse_map",
    "register_magic",
    "with_flow",
]
