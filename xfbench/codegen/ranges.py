"""How large the integers of some code can get."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from xfbench.codegen.emitted import Assign, For, Function, If, Node
from xfbench.ir import traverse
from xfbench.ir.affine import Interval, interval
from xfbench.ir.expr import Access, Const, Expr, Neutral, Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.polyhedra import constant_range, make_set
from xfbench.ir.types import is_integer, type_of, variable_types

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
        return allowed.is_subset(make_set(kernel.sizes, [compare(Var(name) % width, "==", 0)], ()))

    if "vec" not in kernel.tags.values():
        return {}
    return {n: next((w for w in (16, 8, 4, 2) if divides(w, n)), 1) for n in kernel.sizes}


class _Magnitudes:
    def __init__(self, kernel: Kernel, sizes: Mapping[str, int]) -> None:
        self.kernel, self.types = kernel, variable_types(kernel)
        self.ranges = size_ranges(kernel) | {name: (n, n) for name, n in sizes.items()}

    def is_small(self, expr: Expr) -> bool:
        """Whether the parts of `expr` that are computed in the index type stay safe."""
        if isinstance(expr, Neutral):
            return True
        if isinstance(expr, Access):
            return all(map(self.is_small, expr.indices))
        computed = type_of(expr, self.types) == "int" and not traverse.accesses(expr)
        if computed and max(map(abs, interval(expr, self.ranges))) >= _SAFE:
            return isinstance(expr, Const) and abs(expr.value) < 2**31
        return all(map(self.is_small, traverse.children(expr)))

    def bound(self, expr: Expr, end: int) -> float:
        """One end of a loop. One that 32-bit data sets is taken to be as small as an array."""
        read = [self.types[access.name] for access in traverse.accesses(expr)]
        if read and all(is_integer(dtype) and np.can_cast(dtype, "int32") for dtype in read):
            return (-1, 1)[end] * math.isqrt(_SAFE)
        return interval(expr, self.ranges)[end]

    def all_small(self, body: Iterable[Node]) -> bool:
        return all(map(self.node_is_small, body))

    def node_is_small(self, node: Node) -> bool:
        if isinstance(node, Assign):
            return self.is_small(node.target) and self.is_small(node.value)
        if isinstance(node, If):
            return self.is_small(node.condition) and self.all_small((*node.body, *node.otherwise))
        if isinstance(node, For):
            self.ranges[node.loop] = self.bound(node.lower, 0), self.bound(node.upper, 1)
            ends = node.lower, node.upper, Var(node.loop)
            return all(map(self.is_small, ends)) and self.all_small(node.body)
        if isinstance(node, Function):
            for axis, count in node.grid.items():
                self.ranges[axis] = 0, max(interval(count, self.ranges)[1], 0)
            for loop, value in node.definitions.items():
                self.ranges[loop] = interval(value, self.ranges)
            return all(map(self.is_small, node.definitions.values())) and self.all_small(node.body)
        return True


def fits_32_bits(kernel: Kernel, body: Iterable[Node], sizes: Mapping[str, int]) -> bool:
    """Whether 32 bits hold every size, loop, offset and bound, at `sizes` or else at all sizes."""
    magnitudes = _Magnitudes(kernel, sizes)
    spans = (array.strides()[1] for array in kernel.arrays.values())
    given = map(Var, kernel.sizes)
    return all(map(magnitudes.is_small, (*given, *spans))) and magnitudes.all_small(body)
