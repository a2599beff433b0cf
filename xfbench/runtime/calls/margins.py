"""Arrays that are a little longer than their inferred shapes.

An inferred axis ends at the largest index that is used: `n - 1` for the interior of a stencil,
`2*n - 1` for `a[2*i]`, 19 for every third of 20 elements. People pass `n`, `2*n` and 20.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import chain, islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.errors import ArgumentError
from xfbench.frontend.inference.shapes import Extents
from xfbench.frontend.text.declarations import entries
from xfbench.ir.affine import is_affine, linear
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import free_variables
from xfbench.poly import sets
from xfbench.poly.accesses import references
from xfbench.poly.bounds import stride
from xfbench.runtime.calls.sizes import solve_sizes

#: How many ways to cut the arrays are tried.
_TRIES = 256

Shapes = dict[str, tuple[int, ...]]


def used_parts(
    kernel: Kernel, arrays: Mapping[str, NDArray[Any]], sizes: Mapping[str, int]
) -> dict[str, NDArray[Any]] | None:
    """Views of `arrays` without their margins, if that gives them the kernel's shapes."""
    given = {name: array.shape for name, array in arrays.items()}
    for shapes in chain([given], islice(_cuts(kernel, given), 1, _TRIES)):
        try:
            solve_sizes(kernel, shapes, sizes, spare=True)
        except ArgumentError:
            continue
        return {name: arrays[name][_corner(shape)] for name, shape in shapes.items()}
    return None


def with_axes(
    kernel: Kernel, name: str, value: NDArray[Any], sizes: Mapping[str, int]
) -> NDArray[Any]:
    """A flat array for a pointer of C's, with the kernel's axes if `sizes` tell their lengths."""
    inner = kernel.arrays[name].shape[1:]
    is_c = kernel.states[0].step.name in ("from_c", "from_opencl")
    if is_c and value.ndim == 1 and inner and all(free_variables(n) <= sizes.keys() for n in inner):
        lengths = [int(evaluate(length, sizes)) for length in inner]
        if min(lengths) > 0 and value.size % math.prod(lengths) == 0:
            return value.reshape(-1, *lengths)
    return value


def with_margin(result: NDArray[Any], given: NDArray[Any]) -> NDArray[Any]:
    """`result` in the shape of the array that was `given`, whose margin keeps its values."""
    whole = np.array(given, result.dtype)
    shaped = whole if whole.ndim == result.ndim else whole.reshape(-1, *result.shape[1:])
    shaped[_corner(result.shape)] = result
    return whole


def _corner(shape: tuple[int, ...]) -> tuple[Any, ...]:
    return (*map(slice, shape), ...)


def _cuts(kernel: Kernel, shapes: Shapes) -> Iterator[Shapes]:
    """The shapes with margins cut off. Axes of one extent lose as much, so they must agree."""
    original = kernel.states[0]
    declared = dict(entries(original.history[0].arguments.get("shapes"), "shapes", ""))
    inferred = {
        name: original.arrays[name].shape
        for name, shape in shapes.items()
        if declared.get(name) is None and len(shape) == len(kernel.arrays[name].shape)
    }
    margins: dict[Expr, int] = {}
    for name, extents in inferred.items():
        for axis, extent in enumerate(extents):
            form = linear(extent)
            margin = -form.constant if form.terms else _stride(original, name, axis) - 1
            margins[extent] = min(max(margins.get(extent, 0), margin), _TRIES)
    for lengths in product(*(range(margin + 1) for margin in margins.values())):
        cut = dict(zip(margins, lengths, strict=True))
        yield shapes | {
            name: tuple(max(0, n - cut[e]) for n, e in zip(shapes[name], extents, strict=True))
            for name, extents in inferred.items()
        }


def _stride(kernel: Kernel, name: str, axis: int) -> int:
    """The least step between the indices of one access on this axis."""
    extents = Extents(kernel.sizes, [c.expr for c in kernel.assumptions], {})
    strides = []
    for use in (use for s in without_rules(kernel).statements for use in references(s)):
        if use.access.name != name:
            continue
        index = use.access.indices[axis]
        if not is_affine(index, {*use.loops, *kernel.sizes}):
            return 1
        points = extents.points(extents.region(use.iterations))
        strides.append(stride(sets.image(points, use.loops, index)))
    return min(strides, default=1)
