"""Showing false the assumption that an index is in range, where isl cannot tell."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice, product

import numpy as np

from xfbench.errors import ArgumentError
from xfbench.ir.affine import UNBOUNDED, Interval, Ranges, interval
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Cast, Const, Expr, Var, is_operation, operation
from xfbench.ir.operators import OPERATORS
from xfbench.ir.traverse import accesses, children, free_variables, map_children, rewrite
from xfbench.ir.types import INDEX
from xfbench.poly.counting import first_points
from xfbench.verify.core.safety import OutOfBounds
from xfbench.verify.counterexamples.arithmetic import value_of
from xfbench.verify.counterexamples.witness import Instance

#: Each size takes the small values in all combinations, and then all take each large one.
SMALL, LARGE = (1, 2, 3, 4), (8, 33, 1024, 2**16)
#: How many combinations are tried, and how many instances at each, besides the last.
COMBINATIONS, INSTANCES = 64, 128


def stray_instance(gap: OutOfBounds) -> Instance | None:
    """An instance that is out of bounds whatever the data, at the first sizes that show one."""
    use = gap.use
    scope, access, guards = use.scope, use.written, use.tests
    # A scatter's dimensions for its cell are no loops.
    dims = sum(name[0] != "#" for name in scope.dims)
    loops = (c for c in scope.conditions if not free_variables(c).isdisjoint(scope.dims[:dims]))
    used = {n for e in (access, *loops) for n in free_variables(e)}
    shape = scope.side.kernel.arrays[access.name].shape
    # A size that only the shape has can be made as large as the indices need.
    axes = [
        (index, extent)
        for index, extent in zip(access.indices, shape, strict=False)
        if not (scope.is_affine(index - extent) and gap.points.empty)
        if free_variables(extent) <= used and _is_bounded(index)
    ]
    if not axes or any(map(accesses, guards)):
        return None
    points = use.points.prefix(dims)
    for sizes in _sizes([name for name in scope.params if name in used]):
        sizes = dict.fromkeys(scope.params, max(sizes.values(), default=1)) | sizes
        here = points.at(sizes)
        if here.empty:
            continue
        last = here.selecting(0, 0).reverse.last.range
        for point in (*first_points(here, INSTANCES), *first_points(last, 1)):
            instance = Instance(scope, sizes, (*point, *[0] * (len(scope.dims) - dims)))
            if _strays(axes, guards, instance.values):
                return instance
    return None


def _is_bounded(index: Expr) -> bool:
    """Whether an index has an end that no data can move."""
    ends = _ends(index, dict.fromkeys(free_variables(index), (1, 1)))
    return not accesses(index) or any(abs(end) <= LARGE[-1] for end in ends)


def _ends(index: Expr, ranges: Ranges) -> Interval:
    """Bounds on an index, through arithmetic on data too, as long as that does not wrap round."""
    if index.dtype is INDEX and not accesses(index):
        return interval(index, ranges)
    if not index.dtype.is_integer:
        return UNBOUNDED
    parts = [_ends(part, ranges) for part in children(index)]
    whole = UNBOUNDED if index.dtype is INDEX else index.dtype.range
    if isinstance(index, Const):
        low = high = index.value.real
    elif isinstance(index, Cast):
        low, high = parts[0]
    elif is_operation(index, "&") and (masks := [most for least, most in parts if least >= 0]):
        low, high = 0, min(masks)
    elif is_operation(index, "+", "-", "*", "//", "%", "min", "max", "abs"):
        names = {f"#{number}": ends for number, ends in enumerate(parts)}
        each = iter(names)
        low, high = interval(map_children(index, lambda _: Var(next(each))), names)
    else:
        return whole
    return (low, high) if whole[0] <= low and high <= whole[1] else whole


def _sizes(names: list[str]) -> Iterator[dict[str, int]]:
    small = sorted(islice(product(SMALL, repeat=len(names)), COMBINATIONS), key=sum)
    for values in dict.fromkeys([*small, *((value,) * len(names) for value in LARGE)]):
        yield dict(zip(names, values, strict=True))


def _strays(axes: list[tuple[Expr, Expr]], guards: list[Expr], values: Mapping[str, int]) -> bool:
    ranges = {name: (value, value) for name, value in values.items()}

    def powered(node: Expr) -> Expr:
        if not is_operation(node, "**", "<<", ">>"):
            return node
        base, count = (evaluate(child, values) for child in children(node))
        exact = OPERATORS[str(operation(node)), 2].exact
        return Const(exact(base, count)) if exact and 0 <= count < 63 else node

    def value(expr: Expr) -> int:
        return evaluate(rewrite(expr, powered), values)

    try:
        with np.errstate(all="ignore"):
            if not all(value_of(guard, lambda name: evaluate(name, values)) for guard in guards):
                return False
        for index, extent in axes:
            ends = _ends(index, ranges) if accesses(index) else [value(index)]
            if max(ends) < 0 or min(ends) >= evaluate(extent, values):
                return True
    except (ArgumentError, ArithmeticError, ValueError):
        pass
    return False
