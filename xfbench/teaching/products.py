"""How many products the tensor cores form in the emitted code."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from xfbench.ir.affine import is_affine_condition
from xfbench.ir.expr import Expr, Var, compare, in_range, negated, operands
from xfbench.ir.instructions import INSTRUCTIONS, LANES
from xfbench.lowering.emitted import For, Function, If, Node
from xfbench.poly.counting import count_points
from xfbench.poly.sets import make_set


def products(body: Iterable[Node], sizes: Mapping[str, int]) -> int:
    """The count at these sizes. Conditions on data are taken to hold."""
    return sum(_each(body, [*sizes], [compare(Var(name), "==", n) for name, n in sizes.items()]))


def _each(body: Iterable[Node], names: Sequence[str], limits: Sequence[Expr]) -> Iterator[int]:
    for node in body:
        if isinstance(node, Function):
            grid = (c for axis, n in node.grid.items() for c in in_range(Var(axis), 0, n))
            defined = (compare(Var(loop), "==", e) for loop, e in node.definitions.items())
            inner = [*names, *node.grid, *node.definitions]
            yield from _each(node.body, inner, [*limits, *grid, *defined])
        elif isinstance(node, If):
            yield from _each(node.body, names, [*limits, node.condition])
            yield from _each(node.otherwise, names, [*limits, negated(node.condition)])
        elif isinstance(node, For) and (match := node.match):
            each = len(match.issues) * math.prod(INSTRUCTIONS[match.instruction].extents.values())
            yield each * _count(names, [*limits, match.reached]) // LANES
        elif isinstance(node, For):
            loop = Var(node.loop)
            on_step = compare((loop - node.lower) % node.step, "==", 0)
            own = *in_range(loop, node.lower, node.upper + 1), on_step
            yield from _each(node.body, [*names, node.loop], [*limits, *own])


def _count(names: Sequence[str], limits: Iterable[Expr]) -> int:
    parts = (part for limit in limits for part in operands(limit, "and"))
    points = make_set(names, [part for part in parts if is_affine_condition(part, set(names))], ())
    return count_points(points) if points.bounded else 2**62
