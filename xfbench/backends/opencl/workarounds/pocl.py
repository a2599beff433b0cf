"""Workarounds for PoCL 3.1."""

from xfbench.ir.expr import ONE
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES
from xfbench.lowering.emitted import For, Function, Unrolled, has_barrier, walk


def longest_axes_first(kernel: Kernel, function: Function) -> Function:
    """PoCL runs some code twice if a group's first dimension is 1 and another is longer."""
    axes = sorted(LOCAL_AXES, key=lambda axis: function.grid.get(axis, ONE) == ONE)
    return function.hinted(local_axes=tuple(axes))


def volatile_ids(kernel: Kernel, function: Function) -> Function:
    """PoCL gives wrong results for some loops that hold a barrier and repeat a work-item condition.

    Volatile ids keep its optimiser from linking those conditions.
    """
    loops = (node for node in walk(function.body) if isinstance(node, For | Unrolled))
    return function.hinted(volatile=function.local_loops()) if has_barrier(loops) else function
