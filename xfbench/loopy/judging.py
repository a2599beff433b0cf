"""What a script is told about its kernel before it gets code or results."""

import warnings
from collections.abc import Mapping

from xfbench import runtime, verify
from xfbench.errors import Notice
from xfbench.ir.expr import Access, Binary, Expr, Reduce, as_written
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import walk
from xfbench.transforms.parameters import assume

_NARROW = ("int8", "int16", "uint8", "uint16")
_RING = ("+", "-", "*")


def require_sound_at(kernel: Kernel, sizes: Mapping[str, int]) -> None:
    """As `require_sound`, but an original with a flaw at other sizes may run if proved at these.

    Scripts often leave unsaid what they assume, for example that a size is a multiple of 16.
    """
    verdict = verify.prove(kernel)
    if sizes and verdict.status == "refuted" and verdict.first_bad_step == 0:
        these = " and ".join(f"{name} = {value}" for name, value in sizes.items())
        if verify.prove_state(assume(kernel, these)).status == "proved":
            message = f"The kernel is proved for {these}. For other sizes it is {verdict}"
            warnings.warn(message, Notice, stacklevel=3)
            return
    runtime.require_sound(kernel)


def warn_of_narrow_arithmetic(kernel: Kernel) -> None:
    """loopy's code, being C, computes with 8 and 16 bit integers in 32 bits. NumPy does not."""
    types = kernel.types
    if not any(dtype in _NARROW for dtype in types.values()):
        return
    for statement in without_rules(kernel).assignments:
        if types[statement.target.name] in _NARROW and _wraps_alike(statement.value):
            continue
        for node in walk(statement.value):
            grows = isinstance(node, Binary) and node.op in (*_RING, "<<", "**")
            if grows and (dtype := node.dtype) in _NARROW:
                warnings.warn(
                    f"`{node}` wraps around as {dtype}, where loopy would compute in int32. "
                    "Write int32(...) around an operand.",
                    Notice,
                    stacklevel=3,
                )
                return


def _wraps_alike(value: Expr) -> bool:
    """Whether wrapping once, when `value` is stored, is the same as wrapping at each operation."""
    value = as_written(value)
    if isinstance(value, Reduce):
        return _wraps_alike(value.body)
    if isinstance(value, Binary):
        return value.op in _RING and _wraps_alike(value.left) and _wraps_alike(value.right)
    return isinstance(value, Access)
