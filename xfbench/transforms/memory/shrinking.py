"""Shrinking a temporary to the elements that are alive at once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import islpy as isl

from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value, is_affine, is_affine_condition
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import ZERO, Access, Const, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import notice, transform
from xfbench.ir.tags import is_hardware
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import positions
from xfbench.poly.sets import SET, constant_range, extreme_partner, make_map
from xfbench.transforms.arguments import TemporaryNames, whole_number
from xfbench.transforms.memory.storage import named_arrays, with_arrays
from xfbench.transforms.rules.uses import Occurrence, argument, find_uses, replace_uses


def _timeline(kernel: Kernel, uses: Sequence[Occurrence]) -> isl.Map:
    """From the time of each of `uses` to the element that it touches."""
    places = positions(kernel.statements)
    length = 2 * max(len(statement.nest) for statement in kernel.statements) + 1
    known = [constraint.expr for constraint in kernel.assumptions]
    maps = []
    for use in uses:
        names, nest = kernel.integers.union(use.loops), kernel.statement(use.statement).nest
        if not all(is_affine(index, names) for index in use.args):
            raise TransformError(f"An index in {use.statement!r} depends on data: give the shape.")
        values = [*(Var(loop) if loop in use.loops else ZERO for loop in nest), ZERO]
        stamp = [
            e for p, v in zip(places[use.statement], values, strict=True) for e in (Const(p), v)
        ]
        stamp = [*stamp, *[ZERO] * length][:length]
        conditions = [c for c in (*known, *use.conditions) if is_affine_condition(c, names)]
        when = make_map(use.loops, stamp, kernel.sizes, conditions)
        maps.append(when.reverse().apply_range(make_map(use.loops, use.args, kernel.sizes)))
    return reduce(isl.Map.union, maps)


def _distances(kernel: Kernel, uses: Sequence[Occurrence]) -> isl.Set:
    """From each element to those that are written while its value is still to be read."""
    writes = _timeline(kernel, [use for use in uses if use.is_write])
    reads = _timeline(kernel, [use for use in uses if not use.is_write])
    later = isl.Map.lex_gt(writes.domain().get_space())
    # A read may touch several elements, so each has its own last write.
    touched = reads.domain_map()
    element = reads.range_map()
    earlier = touched.apply_range(later).intersect_range(writes.domain())
    candidates = element.apply_range(writes.reverse()).intersect(earlier)
    try:
        source = extreme_partner(candidates, last=True)
    except isl.Error:
        raise TransformError("The bounds of a loop depend on data: give the shape.") from None
    between = source.apply_range(later.reverse()).intersect(earlier)
    return element.reverse().apply_range(between).apply_range(writes).deltas()


def _windows(kernel: Kernel, array: Array, uses: Sequence[Occurrence]) -> list[int | None]:
    """For each axis, how many places keep live elements apart. None keeps the axis."""
    distances = _distances(kernel, uses)
    loops = [
        {n for use in uses for n in free_variables(use.args[a])} for a in range(len(array.shape))
    ]
    parallel = [any(is_hardware(kernel.tags.get(n)) for n in names) for names in loops]
    windows: list[int | None] = []
    for axis in range(len(array.shape)):
        low, high = (0, 0) if distances.is_empty() else constant_range(distances, axis)
        windows.append(None if low is None or high is None else max(-low, high) + 1)
        # Elements that differ along this axis are apart now, whatever the others do.
        distances = distances.fix_val(SET, axis, 0)
    fixed = [
        w is not None or isinstance(e, Const) for w, e in zip(windows, array.shape, strict=True)
    ]
    if array.space == Space.PRIVATE or (array.space == Space.AUTO and all(fixed)):
        parallel = [p and window != 1 for p, window in zip(parallel, windows, strict=True)]
    return [None if shared else window for shared, window in zip(parallel, windows, strict=True)]


def _given_windows(array: Array, shape: object) -> list[int | None]:
    if not isinstance(shape, list) or len(shape) != len(array.shape):
        raise TransformError(f"The shape is a list with an entry for each axis of {array.name!r}.")
    return [None if entry is None else whole_number(entry, "A length", 1) for entry in shape]


def _shrunk(kernel: Kernel, array: Array, shape: object) -> Kernel:
    uses = find_uses(kernel, array.name, [statement.id for statement in kernel.statements])
    if len({use.is_write for use in uses}) < 2:
        raise TransformError(f"{array.name!r} is not both written and read.")
    windows = _windows(kernel, array, uses) if shape is None else _given_windows(array, shape)
    axes: list[tuple[Expr, Expr]] = []
    for number, (window, extent) in enumerate(zip(windows, array.shape, strict=True)):
        if window is None or window >= (integer_value(extent) or window + 1):
            axes.append((argument(number), extent))
        elif window > 1:
            axes.append((argument(number) % window, Const(window)))
    if tuple(extent for _, extent in axes) == array.shape:
        notice(f"All of {array.name!r} is alive at once, so it stays. Fuse its loops first.")
        return kernel
    element = Access(array.name, tuple(index for index, _ in axes))
    kernel = replace_uses(kernel, array.name, dict.fromkeys(uses, element))
    return with_arrays(kernel, replace(array, shape=tuple(e for _, e in axes), layout=None))


@transform
def shrink_temporary(
    kernel: Kernel, temp_var_names: TemporaryNames, shape: Iterable[int | None] | None = None
) -> Kernel:
    """Keep only those elements of a temporary that are alive at once, as after fusion.

    An axis with one live element is dropped, and one with a few becomes a rolling buffer.

    Args:
        temp_var_names: The temporaries.
        shape: The length to keep of each axis, or None for all of it. By default the least that
            the order of the loops allows.

    Example:
        `shrink_temporary(k, "t")` turns

            for i
              t[i] = 2*a[i]
              o[i] = t[i] + t[i - 1]

        into

            for i
              t[i % 2] = 2*a[i]
              o[i] = t[i % 2] + t[(i + 1) % 2]
    """
    for array in named_arrays(kernel, temp_var_names, only_temporaries=True):
        kernel = _shrunk(kernel, array, shape)
    return kernel
