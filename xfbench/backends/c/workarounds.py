"""A workaround for GCC 12."""

from dataclasses import replace

from xfbench.backends.cfamily.recurrences import inner_ranges, recurs
from xfbench.ir.affine import interval
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import free_variables
from xfbench.lowering.emitted import Assign, For, Function, If, Items, map_plain_loops, walk


def keep_stores_in_order(kernel: Kernel, function: Function) -> Function:
    """It overlooks that one store may reach an element twice, as `o[i + j] = a[i]` does.

    So it interchanges such loops, or vectorizes the outer one. A side effect there prevents both.
    """
    axes = {str(axis): (0, interval(count, {})[1] - 1) for axis, count in function.grid.items()}
    items = {name: interval(function.definitions[name], axes) for name in function.item_loops()}

    def is_at_risk(loop: For) -> bool:
        inner, inside = inner_ranges(loop), list(walk(loop.body))
        # It does neither across a branch between full tiles and others.
        tests = (node.condition for node in loop.body if isinstance(node, If) and node.otherwise)
        if any(loop.loop in free_variables(test) for test in tests):
            return False
        if any(isinstance(node, Items) for node in inside):
            inner |= items
        cells = {node.target for node in inside if isinstance(node, Assign)} if inner else ()
        return any(recurs(cell, cell, loop, inner) for cell in cells)

    return map_plain_loops(function, lambda loop: replace(loop, in_order=is_at_risk(loop)))
