"""Ways round the faults of PoCL 3.1."""

import re

from xfbench.ir.expr import ONE
from xfbench.ir.tags import LOCAL_AXES, Axis
from xfbench.lowering.emitted import Code, For, Function, walk
from xfbench.lowering.program import Barrier

PLATFORM = "Portable Computing Language"
_DEFINITION = re.compile(r" const( \w+ = .*get_local_id\()")
_LOCAL_ID = re.compile(r"(?<=\bget_local_id\()\d")
_SHAPE = re.compile(r"(?<=\breqd_work_group_size\()[\d, ]+")


def local_axes(function: Function) -> tuple[Axis, ...]:
    """The local axis to launch on each of OpenCL's dimensions.

    PoCL 3.1 runs some code twice if a group's first dimension is 1 and another is longer.
    """
    return tuple(sorted(LOCAL_AXES, key=lambda axis: function.grid.get(axis, ONE) == ONE))


def _rewritten(line: str, function: Function, order: list[int]) -> str:
    line = _LOCAL_ID.sub(lambda axis: str(order.index(int(axis[0]))), line)
    line = _SHAPE.sub(lambda shape: ", ".join(shape[0].split(", ")[n] for n in order), line)
    if "get_local_id" not in line:
        return line
    # PoCL 3.1 gives wrong results for some loops that hold a barrier and repeat a work-item
    # condition. Volatile ids keep its optimiser from linking those conditions, which mends that.
    loops = (node for node in walk(function.body) if isinstance(node, For))
    at_risk = any(isinstance(node, Barrier) for loop in loops for node in walk(loop.body))
    return _DEFINITION.sub(r" volatile\1", line) if at_risk else line


def source_for(code: Code) -> str:
    """The text to hand to PoCL's compiler."""
    lines = code.source.split("\n")
    for node, (first, last) in zip(walk(code.body), code.spans, strict=True):
        if isinstance(node, Function):
            order = [LOCAL_AXES.index(axis) for axis in local_axes(node)]
            lines[first - 1 : last] = [_rewritten(n, node, order) for n in lines[first - 1 : last]]
    return "\n".join(lines)
