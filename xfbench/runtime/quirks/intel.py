"""Keeping Intel's CPU runtime, release 2026.2, from carrying wrong values across a barrier.

- It can overlook a write through an address that it carries past a barrier, and then reads a local
  array once, ahead of the loop. A `mem_fence` after each barrier mends that, but makes a tiled
  matmul 15 times slower.
- It takes a negated float, and what follows from it, to be the same for all work items: past a
  barrier, each gets the last one's. Its own fusing of `c - a*b` makes such a negation too.

A variable whose address was stored somewhere is loaded anew after each barrier. That costs nothing
for local arrays. For ids and private variables it is slow, so only kernels that negate get it.
"""

import re
from collections.abc import Iterator, Mapping

from xfbench.backends.opencl.literals import folded
from xfbench.ir import traverse
from xfbench.ir.expr import Binary, Call, Expr, Unary
from xfbench.ir.types import is_complex, is_float, type_of, variable_types
from xfbench.lowering.emitted import Assign, Code, Function, If, walk
from xfbench.lowering.program import Barrier

PLATFORM = "Intel(R) OpenCL"
_LOCAL = re.compile(r"  __local \w+ (\w+).*;")
_PRIVATE = re.compile(r"  \w+ (\w+)(\[.*)?;")
_ID = re.compile(r"  \w+ const (\w+) = .*get_local_id.*;")


def _inexact_parts(function: Function, types: Mapping[str, str]) -> Iterator[Expr]:
    for node in walk(function.body):
        if isinstance(node, Assign | If):
            for part in traverse.walk(node.value if isinstance(node, Assign) else node.condition):
                if is_float(dtype := type_of(part, types)) or is_complex(dtype):
                    yield part


def _negates(part: Expr, types: Mapping[str, str]) -> bool:
    """Whether the compiler may end up with a negation for this operation."""
    if is_complex(type_of(part, types)) or any(folded(c) == -1 for c in traverse.children(part)):
        return True
    match part:
        case Unary("-"):
            return folded(part) is None
        case Binary("-", left):
            return folded(left) == 0
        case Binary("//" | "%") | Call("copysign"):
            return True
    return False


def _rewritten(line: str, negates: bool, subtracts: bool) -> str:
    if line == "{" and subtracts:
        return '{ _Pragma("OPENCL FP_CONTRACT OFF")'
    if found := _LOCAL.fullmatch(line):
        return f"{line} __local void *volatile xb_address_{found[1]} = &{found[1]};"
    if negates and (found := _ID.fullmatch(line) or _PRIVATE.fullmatch(line)):
        line = line.replace(" const ", " ", 1)
        return f"{line} __private void *volatile xb_address_{found[1]} = &{found[1]};"
    return line


def source_for(code: Code) -> str:
    """The text to hand to Intel's compiler."""
    lines, types = code.source.split("\n"), variable_types(code.program.kernel)
    for node, (first, last) in zip(walk(code.body), code.spans, strict=True):
        if isinstance(node, Function) and any(isinstance(n, Barrier) for n in walk(node.body)):
            parts = list(_inexact_parts(node, types))
            negates = any(_negates(part, types) for part in parts)
            subtracts = any(isinstance(part, Binary) and part.op == "-" for part in parts)
            lines[first:last] = [_rewritten(line, negates, subtracts) for line in lines[first:last]]
    return "\n".join(lines)
