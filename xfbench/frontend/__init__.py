"""From text and einsum to a kernel. docs/language.md describes the language."""

from xfbench.frontend.einsum import make_einsum
from xfbench.frontend.inference.inputs import with_flow
from xfbench.frontend.inference.variables import complete
from xfbench.frontend.text.build import make_kernel
from xfbench.frontend.text.fragments import ParsedMap, parse_conditions, parse_expression, parse_map
from xfbench.frontend.text.magic import kernel_from_cell, register_magic

__all__ = [
    "ParsedMap",
    "complete",
    "kernel_from_cell",
    "make_einsum",
    "make_kernel",
    "parse_conditions",
    "parse_expression",
    "parse_map",
    "register_magic",
    "with_flow",
]
