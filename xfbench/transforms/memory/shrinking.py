"""Shrinking a temporary to the elements that are alive at once."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from operator import or_

from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value, is_affine
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import Const, Expr, Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import notice, transform
from xfbench.ir.tags import is_hardware
from xfbench.ir.traverse import free_variables
from xfbench.ir.tree import positions
from xfbench.poly.accesses import access_relation
from xfbench.poly.bounds import constant_range
from xfbench.poly.dependences import live_distances, schedule
from xfbench.poly.relations import Relation
from xfbench.poly.sets import make_set
from xfbench.transforms.arguments import TemporaryNames, whole_number
from xfbench.transforms.memory.storage import named_arrays, with_arrays
from xfbench.transforms.rules.uses import Occurrence, argument, find_uses, replace_uses


def _timeline(kernel: Kernel, uses: Sequence[Occurrence]) -> Relation:
    """From the time of each of `uses` to the element that it touches."""
    places = positions(kernel.statements)
    length = 2 * max(len(statement.nest) for statement in kernel.statements) + 1
    known = [constraint.expr for constraint in kernel.assumptions]
    maps = []
    for use in uses:
        if not all(is_affine(index, kernel.integers.union(use.loops)) for index in use.args):
            raise TransformError(f"An index in {use.statement!r} depends on data: give the shape.")
        when = schedule(kernel.statement(use.statement), use.loops, places, length)
        touched = access_relation(use.loops, use.args, (*known, *use.conditions), kernel.sizes)
        maps.append(when.reverse.then(touched))
    return reduce(or_, maps)


def _windows(kernel: Kernel, array: Array, uses: Sequence[Occurrence]) -> list[int | None]:
    """For each axis, how many places keep live elements apart. None keeps the axis."""
    writes, reads = ([use for use in uses if use.is_write == kind] for kind in (True, False))
    distances = live_distances(_timeline(kernel, writes), _timeline(kernel, reads))
    if distances is None:
        raise TransformError("The bounds of a loop depend on data: give the shape.")
    axes = [f"#{number}" for number in range(len(array.shape))]
    loops = [
        {n for use in uses for n in free_variables(use.args[a])} for a in range(len(array.shape))
    ]
    parallel = [any(is_hardware(kernel.tags.get(n)) for n in names) for names in loops]
    windows: list[int | None] = []
    for axis in range(len(array.shape)):
        low, high = (0, 0) if distances.empty else constant_range(distances, axis)
        windows.append(None if low is None or high is None else max(-low, high) + 1)
        # Elements that differ along this axis are apart now, whatever the others do.
        distances &= make_set(axes, [compare(Var(axes[axis]), "==", 0)], ())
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
    element = array.at(*(index for index, _ in axes))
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
