"""How large the integers of some code can get."""

import math
from collections.abc import Iterable, Mapping

from xfbench.ir import traverse
from xfbench.ir.affine import Interval, interval
from xfbench.ir.expr import (
    ZERO,
    Access,
    Cast,
    Const,
    Expr,
    Var,
    compare,
    convert,
    extremum,
    is_operation,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import Mode
from xfbench.ir.types import INDEX
from xfbench.lowering.bounds import shifted
from xfbench.lowering.emitted import Assign, For, Function, If, Node, Unrolled
from xfbench.poly.bounds import constant_range
from xfbench.poly.sets import make_set

#: Leaves room for the step past a loop's end, and for the sums inside an offset.
_SAFE = 2**30


def size_ranges(kernel: Kernel) -> dict[str, Interval]:
    """What the assumptions say of each size's range."""
    allowed = make_set(kernel.sizes, (constraint.expr for constraint in kernel.assumptions), ())
    ranges: dict[str, Interval] = {}
    for position, name in enumerate(kernel.sizes):
        low, high = constant_range(allowed, position)
        ranges[name] = -math.inf if low is None else low, math.inf if high is None else high
    return ranges


def size_factors(kernel: Kernel) -> dict[str, int]:
    """For each size, the largest vector width that the assumptions make it a multiple of."""
    known = [constraint.expr for constraint in kernel.assumptions]
    allowed = make_set(kernel.sizes, known, ())

    def divides(width: int, name: str) -> bool:
        return allowed <= make_set(kernel.sizes, [compare(Var(name) % width, "==", 0)], ())

    if Mode.VECTOR not in kernel.tags.values():
        return {}
    return {n: next((w for w in (16, 8, 4, 2) if divides(w, n)), 1) for n in kernel.sizes}


class _Magnitudes:
    def __init__(self, kernel: Kernel, sizes: Mapping[str, int]) -> None:
        self.ranges = size_ranges(kernel) | {name: (n, n) for name, n in sizes.items()}

    def is_small(self, expr: Expr) -> bool:
        """Whether 32 bits hold every part of `expr` that is an `INDEX`."""
        if isinstance(expr, Access):
            return all(isinstance(i, Cast) or self._stays_inside(i) for i in expr.indices) and all(
                self.is_small(i.operand) for i in expr.indices if isinstance(i, Cast)
            )
        if isinstance(expr, Cast) and isinstance(expr.operand, Const):
            return expr.dtype is not INDEX or self.is_small(convert(expr.operand, INDEX))
        if expr.dtype is INDEX:
            low, high = interval(expr, self.ranges)
            if low < -(2**31) or high >= 2**31:
                return False
        return all(map(self.is_small, traverse.children(expr)))

    def _stays_inside(self, subscript: Expr) -> bool:
        """A sum or product of small parts comes out right, since it lies inside its array."""
        if is_operation(subscript, "+", "-", "*"):
            return all(map(self._stays_inside, traverse.children(subscript)))
        return self.is_small(subscript)

    def is_safe(self, expr: Expr) -> bool:
        """Whether `expr` is small, with room to spare."""
        return self.is_small(expr) and max(map(abs, interval(expr, self.ranges))) < _SAFE

    def define(self, name: str, lower: Expr, upper: Expr) -> None:
        self.ranges[name] = interval(lower, self.ranges)[0], interval(upper, self.ranges)[1]

    def all_small(self, body: Iterable[Node]) -> bool:
        return all(map(self.node_is_small, body))

    def node_is_small(self, node: Node) -> bool:
        if isinstance(node, Assign):
            return self.is_small(node.target) and self.is_small(node.value)
        if isinstance(node, If):
            return self.is_small(node.condition) and self.all_small((*node.body, *node.otherwise))
        if isinstance(node, For):
            self.define(node.loop, node.lower, node.upper)
            ends = self.is_small(node.lower) and self.is_small(shifted(node.upper, 1))
            counter = self.ranges[node.loop][1] + node.step < 2**31
            return ends and counter and self.all_small(node.body)
        if isinstance(node, Function):
            for axis, count in node.grid.items():
                self.define(axis, ZERO, extremum("max", [count, ZERO]))
            for loop, value in node.definitions.items():
                self.define(loop, value, value)
            return all(map(self.is_small, node.definitions.values())) and self.all_small(node.body)
        return not isinstance(node, Unrolled) or self.all_small(node.body)


def fits_32_bits(kernel: Kernel, body: Iterable[Node], sizes: Mapping[str, int]) -> bool:
    """Whether 32 bits hold every size, loop, offset and bound, at `sizes` or else at all sizes."""
    magnitudes = _Magnitudes(kernel, sizes)
    spans = (array.strides()[1] for array in kernel.arrays.values())
    given = map(Var, kernel.sizes)
    return all(map(magnitudes.is_safe, (*given, *spans))) and magnitudes.all_small(body)
