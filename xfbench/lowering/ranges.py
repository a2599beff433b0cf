"""How large the integers of some code can get."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from xfbench.ir import traverse
from xfbench.ir.affine import Interval, interval
from xfbench.ir.expr import ZERO, Access, Const, Expr, Neutral, Select, Var, compare, extremum
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import Mode
from xfbench.ir.types import is_integer, type_of, variable_types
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
        self.kernel, self.types = kernel, variable_types(kernel)
        self.ranges = size_ranges(kernel) | {name: (n, n) for name, n in sizes.items()}
        # A subscript stays inside its array, however far data may carry a loop.
        self.in_subscripts = dict(self.ranges)

    def is_small(self, expr: Expr, subscript: bool = False) -> bool:
        """Whether the parts of `expr` that are computed in the index type stay safe."""
        if isinstance(expr, Neutral):
            return True
        if isinstance(expr, Access):
            return all(self.is_small(index, subscript=True) for index in expr.indices)
        ranges = self.in_subscripts if subscript else self.ranges
        computed = type_of(expr, self.types) == "int" and not isinstance(expr, Select)
        if computed and max(map(abs, interval(expr, ranges))) >= _SAFE:
            return isinstance(expr, Const) and abs(expr.value) < 2**31
        return all(self.is_small(child, subscript) for child in traverse.children(expr))

    def bound(self, expr: Expr, end: int) -> float:
        """One end of a loop, for subscripts. One that 32-bit data sets is taken to be small."""
        read = [self.types[access.name] for access in traverse.accesses(expr)]
        if read and all(is_integer(dtype) and np.can_cast(dtype, "int32") for dtype in read):
            return (-1, 1)[end] * math.isqrt(_SAFE)
        return interval(expr, self.in_subscripts)[end]

    def define(self, name: str, lower: Expr, upper: Expr) -> None:
        self.ranges[name] = interval(lower, self.ranges)[0], interval(upper, self.ranges)[1]
        self.in_subscripts[name] = self.bound(lower, 0), self.bound(upper, 1)

    def all_small(self, body: Iterable[Node]) -> bool:
        return all(map(self.node_is_small, body))

    def node_is_small(self, node: Node) -> bool:
        if isinstance(node, Assign):
            return self.is_small(node.target) and self.is_small(node.value)
        if isinstance(node, If):
            return self.is_small(node.condition) and self.all_small((*node.body, *node.otherwise))
        if isinstance(node, For):
            self.define(node.loop, node.lower, node.upper)
            ends = self.is_small(node.lower) and self.is_small(node.upper)
            counter = self.is_small(Var(node.loop), subscript=True)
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
    return all(map(magnitudes.is_small, (*given, *spans))) and magnitudes.all_small(body)
