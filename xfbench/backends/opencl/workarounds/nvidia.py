"""Workarounds for two faults of NVIDIA's compiler (driver 580, CUDA 13.0).

- Its base address strength reduction derives the addresses of an array in a loop from one another.
  Where they advance by a symbolic stride it can be off by a constant, as for
  `a[(i + 1)*n + 1] - a[i*n + 1]`. It leaves alone a subscript that it cannot trace to the loop's
  counter, so such subscripts get a copy of the counter that went through an empty `asm`.
- For Hopper it joins two integer maxima or minima into one instruction, and forgets a negation:
  `max(max(a, -b), c)` becomes `max(max(a, b), c)`. An exclusive or between them prevents that, with
  a zero that it cannot know.
"""

from collections.abc import Iterator
from dataclasses import replace

from xfbench.ir import traverse
from xfbench.ir.affine import linear
from xfbench.ir.expr import Call, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, free_variables
from xfbench.ir.types import INDEX, DType
from xfbench.lowering.emitted import For, Function, expressions_in, map_plain_loops, walk


def _arrays_at_risk(kernel: Kernel, loop: For) -> Iterator[str]:
    """Those with several accesses that advance by more than a constant in each iteration."""
    inner = {node.loop for node in walk(loop.body) if isinstance(node, For)}
    seen = set()
    parts = expressions_in(loop.body)
    for access in dict.fromkeys(access for part in parts for access in accesses(part)):
        array = kernel.arrays[access.name]
        atoms = (a for a in linear(array.offset(access.indices)).terms if a != Var(loop.loop))
        strided = any(loop.loop in free_variables(atom) for atom in atoms)
        if strided and any(map(free_variables, array.strides()[0])):
            # Unrolling an inner loop makes several accesses of one.
            if access.name in seen or not inner.isdisjoint(free_variables(access)):
                yield access.name
            seen.add(access.name)


def hide_counters(kernel: Kernel, function: Function) -> Function:
    """Give the subscripts at risk in each loop an opaque copy of its counter."""

    return map_plain_loops(
        function, lambda loop: replace(loop, opaque_in=frozenset(_arrays_at_risk(kernel, loop)))
    )


def part_extrema(kernel: Kernel, function: Function) -> Function:
    """Keep apart the integer minima and maxima that could be joined."""
    parts = (part for expr in expressions_in(function.body) for part in traverse.walk(expr))
    calls = (p for p in parts if isinstance(p, Call) and p.function in ("min", "max"))
    of_data = {call.dtype for call in calls if accesses(call)}
    # The operator would widen these, and so make the next call ambiguous.
    if any(dtype.itemsize < 4 for dtype in of_data):
        return function
    # Unrolling a reduction nests its calls.
    every = of_data & {INDEX, DType.INT32, DType.UINT32}
    return function.hinted(opaque_extrema="all" if every else "nested")
