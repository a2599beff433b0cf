"""How large the integers of some code can get."""

import math
from collections.abc import Iterable, Mapping

from xfbench.ir.affine import UNBOUNDED, Interval, Linear, Ranges, interval, linear, simplify
from xfbench.ir.expr import (
    Access,
    Binary,
    Cast,
    Const,
    Expr,
    Unary,
    Var,
    compare,
    is_operation,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import RING
from xfbench.ir.tags import Mode
from xfbench.ir.traverse import children, map_children
from xfbench.ir.types import INDEX, DType
from xfbench.lowering.bounds import shifted
from xfbench.lowering.emitted import For, Function, Node, expressions_of
from xfbench.lowering.memory import subscripts
from xfbench.poly.bounds import constant_range
from xfbench.poly.sets import make_set


def fits(values: Interval, dtype: DType) -> bool:
    """Whether an integer type holds all these values."""
    return dtype.range[0] <= values[0] and values[1] <= dtype.range[1]


def span(expr: Expr, ranges: Ranges) -> Interval:
    """Bounds on an integer or truth value."""
    found = unwrapped(expr, ranges)
    never_wraps = expr.dtype is INDEX and not isinstance(expr, Cast)
    return found if never_wraps or fits(found, expr.dtype) else expr.dtype.range


def unwrapped(expr: Expr, ranges: Ranges) -> Interval:
    """Bounds on what `expr` would be if its last conversion, or chain of `RING`, did not wrap."""
    match expr:
        case Const(value):
            return value.real, value.real
        case Cast(_, operand):
            return UNBOUNDED if operand.dtype.is_inexact else span(operand, ranges)
        case _ if expr.dtype is INDEX:
            return interval(expr, ranges)
        case Unary("~") | Binary("<<"):
            return UNBOUNDED
        case Binary("&", left, right):
            masks = [high for low, high in (span(left, ranges), span(right, ranges)) if low >= 0]
            return (0, min(masks)) if masks else expr.dtype.range
    if not is_operation(expr, *RING, "//", "%", "min", "max"):
        return expr.dtype.range
    operands: dict[str, Interval] = {}

    def named(part: Expr) -> Expr:
        chained = is_operation(expr, *RING) and is_operation(part, *RING)
        operands[name := f"#{len(operands)}"] = (unwrapped if chained else span)(part, ranges)
        return Var(name)

    return interval(map_children(expr, named), operands)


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
    """Tells whether 32 bits hold every `INDEX` that the code computes."""

    def __init__(self, kernel: Kernel, sizes: Mapping[str, int]) -> None:
        self.arrays = kernel.arrays
        self.ranges = size_ranges(kernel) | {name: (n, n) for name, n in sizes.items()}

    def is_small(self, expr: Expr) -> bool:
        if isinstance(expr, Access):
            return self._is_small_access(expr)
        if expr.dtype is INDEX and not fits(span(expr, self.ranges), DType.INT32):
            return False
        return all(map(self.is_small, children(expr)))

    def _is_small_access(self, access: Access) -> bool:
        """An index lies inside its axis. That bounds its largest term, whatever the data is."""
        array, indices, inner = self.arrays[access.name], [], list[Expr]()
        for index, extent in zip(access.indices, array.shape, strict=True):
            form, name = linear(index), f"#{len(self.ranges)}"
            if atom := max(form.terms, key=self._magnitude, default=None):
                factor, (low, high) = form.terms[atom], span(atom, self.ranges)
                rest = form.plus(Linear({atom: factor}), -1)
                most = self._magnitude(extent) + self._magnitude(rest.expr())
                self.ranges[name] = max(low, -most), min(high, most)
                form, inner = rest.plus(Linear({Var(name): factor})), [*inner, *children(atom)]
            indices.append(form.expr())
        offsets = [simplify(part) for part in subscripts(array, tuple(indices))]
        return all(map(self.is_small, [*offsets, *inner]))

    def _magnitude(self, expr: Expr) -> float:
        return max(map(abs, span(expr, self.ranges))) if expr.dtype is INDEX else math.inf

    def all_small(self, body: Iterable[Node]) -> bool:
        return all(map(self.node_is_small, body))

    def node_is_small(self, node: Node) -> bool:
        ranges, exprs = self.ranges, [*expressions_of(node)]
        if isinstance(node, For):
            ranges[node.loop] = span(node.lower, ranges)[0], span(node.upper, ranges)[1]
            exprs = [node.lower, shifted(node.upper, 1), Var(node.loop) + node.step]
        elif isinstance(node, Function):
            ranges |= {axis: (0, span(count, ranges)[1]) for axis, count in node.grid.items()}
            ranges |= {loop: span(value, ranges) for loop, value in node.definitions.items()}
            exprs = [*map(Var, node.grid), *node.definitions.values()]
        inside = (*getattr(node, "body", ()), *getattr(node, "otherwise", ()))
        return all(map(self.is_small, exprs)) and self.all_small(inside)


def fits_32_bits(kernel: Kernel, body: Iterable[Node], sizes: Mapping[str, int]) -> bool:
    """Whether 32 bits hold every size, loop, offset and bound, at `sizes` or else at all sizes.

    It takes the accesses to be in bounds.
    """
    magnitudes = _Magnitudes(kernel, sizes)
    return all(map(magnitudes.is_small, map(Var, kernel.sizes))) and magnitudes.all_small(body)
