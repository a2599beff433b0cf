"""Keeping Intel's CPU runtime, release 2026.2, from carrying wrong values across a barrier.

- It can overlook a write through an address that it carries past a barrier, and then reads a local
  array once, ahead of the loop. A `mem_fence` after each barrier mends that, but makes a tiled
  matmul 15 times slower.
- It takes a negated float, and what follows from it, to be the same for all work items: past a
  barrier, each gets the last one's. Its own fusing of `c - a*b` makes such a negation too.

A variable whose address was stored somewhere is loaded anew after each barrier. That costs nothing
for local arrays. For ids and private variables it is slow, so only kernels that negate get it.
"""

from collections.abc import Iterator, Mapping

from xfbench.backends.opencl.literals import folded
from xfbench.ir import traverse
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Binary, Call, Expr, Unary
from xfbench.ir.kernel import Kernel
from xfbench.ir.types import is_complex, is_float, type_of, variable_types
from xfbench.lowering.emitted import Assign, Function, If, has_barrier, walk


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


def reload_after_barriers(kernel: Kernel, function: Function) -> Function:
    """Store the addresses of the variables at risk, and forbid a contraction that negates."""
    if not has_barrier(function.body):
        return function
    types = variable_types(kernel)
    parts = list(_inexact_parts(function, types))
    escaping = {name for name in function.temporaries if kernel.arrays[name].space == Space.LOCAL}
    if any(_negates(part, types) for part in parts):
        escaping.update(function.temporaries, function.local_loops())
    subtracts = any(isinstance(part, Binary) and part.op == "-" for part in parts)
    return function.hinted(escaping=frozenset(escaping), contraction=not subtracts)
