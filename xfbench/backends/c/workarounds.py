"""A workaround for GCC 12."""

import math
from dataclasses import replace

from xfbench.backends.cfamily.recurrences import inner_ranges, recurs
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Assign, For, Function, Items, Node, map_bodies, walk


def keep_stores_in_order(kernel: Kernel, function: Function) -> Function:
    """It overlooks that one store may reach an element twice, as `o[i + j] = a[i]` does.

    So it interchanges such loops, or vectorizes the outer one. A side effect there prevents both.
    """

    def is_at_risk(loop: For) -> bool:
        inner, inside = inner_ranges(loop), list(walk(loop.body))
        if any(isinstance(node, Items) for node in inside):
            inner |= dict.fromkeys(function.item_loops(), (-math.inf, math.inf))
        cells = {node.target for node in inside if isinstance(node, Assign)} if inner else ()
        return any(recurs(cell, cell, loop, inner) for cell in cells)

    def visit(node: Node) -> Node:
        if isinstance(node, For) and node.mode == "plain":
            node = replace(node, in_order=is_at_risk(node))
        return map_bodies(node, lambda body: map(visit, body))

    return replace(function, body=tuple(map(visit, function.body)))
