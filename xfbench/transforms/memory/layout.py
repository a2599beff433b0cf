"""How an array lies in memory. Statements, and the arrays that are passed, keep their indices."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value
from xfbench.ir.arrays import Array, Layout, StorageAxis, Swizzle
from xfbench.ir.expr import Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.steps import transform
from xfbench.transforms.arguments import (
    ArrayName,
    ArrayNames,
    TemporaryNames,
    known_name,
    name_list,
    whole_number,
)
from xfbench.transforms.loops.splitting import split_iname
from xfbench.transforms.memory.storage import named_arrays, with_arrays

_VECTOR_LENGTHS = (2, 3, 4, 8, 16)
#: One row of the banks of a GPU's local memory.
_BANK_ROW_BYTES = 128
_AXIS_TAG = re.compile(r"c|f|vec|n\d{1,4}|stride:(auto|\d{1,15})")


def _axis_number(array: Array, axis: object) -> int:
    number, count = whole_number(axis, "The axis"), len(array.storage.axes)
    if not -count <= number < count:
        raise TransformError(f"{array.name!r} has {count} axes, so it has no axis {number}.")
    return number % count


def _with_axis(array: Array, number: int, axis: StorageAxis) -> Array:
    axes = array.storage.axes
    return replace(
        array, layout=Layout((*axes[:number], axis, *axes[number + 1 :]), array.storage.order)
    )


def _order(array: Array, tags: Sequence[str]) -> tuple[int, ...]:
    """The axes from slowest to fastest."""
    numbers = [number for number, tag in enumerate(tags) if tag != "vec"]
    kinds = {re.sub(r"\d+", "", tags[number]) for number in numbers}
    if kinds <= {"c", "f", "stride:auto"}:
        order = [n for n in reversed(numbers) if tags[n] == "f"]
        order += [n for n in numbers if tags[n] != "f"]
    elif len(kinds) == 1:
        ranks = {number: int(re.sub(r"\D", "", tags[number])) for number in numbers}
        if kinds == {"n"} and sorted(ranks.values()) != list(range(len(ranks))):
            raise TransformError(
                f"The axes of {array.name!r} must be N0 to N{len(ranks) - 1}, once each."
            )
        order = sorted(numbers, key=lambda number: -ranks[number])
    else:
        raise TransformError(f"The tags {', '.join(tags)} mix different ways to give an order.")
    return (*order, *(number for number, tag in enumerate(tags) if tag == "vec"))


def _with_strides(array: Array, tags: Sequence[str]) -> Array:
    """Pad the axes that are tagged with a stride."""
    for number in reversed(array.storage.order):
        if tags[number].removeprefix("stride:").isdigit():
            dense, wanted = array.strides()[0][number], int(tags[number].removeprefix("stride:"))
            least = integer_value(dense)
            if least is None or wanted < least:
                raise TransformError(
                    f"Axis {number} of {array.name!r} needs a stride of {dense}, not {wanted}."
                )
            array = _with_axis(
                array, number, replace(array.storage.axes[number], pad=wanted - least)
            )
    return array


def _tagged(array: Array, tags: Sequence[str]) -> Array:
    if len(tags) != len(array.storage.axes):
        count = len(array.storage.axes)
        raise TransformError(f"{array.name!r} has {count} axes, and {len(tags)} tags are given.")
    if tags.count("vec") > 1:
        raise TransformError("Only one axis can be tagged vec.")
    pairs = zip(array.storage.axes, tags, strict=True)
    axes = [replace(axis, vector=tag == "vec", pad=0, align=1, swizzle=None) for axis, tag in pairs]
    order = _order(array, tags)
    if "vec" in tags:
        extent = axes[order[-1]].extent(array.shape)
        if integer_value(extent) not in _VECTOR_LENGTHS:
            raise TransformError(
                f"A vec axis has 2, 3, 4, 8 or 16 elements; that of {array.name!r} has {extent}. "
                "Use split_array_axis first."
            )
        if integer_value(extent) == 3 and len(order) > 1:
            # In OpenCL a vector of three takes the room of four.
            axes[order[-2]] = replace(axes[order[-2]], align=4)
    return _with_strides(replace(array, layout=Layout(tuple(axes), order)), tags)


@transform
def tag_array_axes(kernel: Kernel, ary_names: ArrayNames, dim_tags: str | Iterable[str]) -> Kernel:
    """Choose the order of an array's axes in memory, or make one axis a vector.

    Args:
        ary_names: The arrays.
        dim_tags: A tag for each axis: `c` (the last is fastest), `f` (the first is), `N0`, `N1`
            and so on (`N0` is fastest), `stride:12`, or `vec` (fastest of all).

    Example:
        `tag_array_axes(k, "a", "f,f")` turns the address of `a[i, j]` from

            m*i + j

        into

            i + n*j
    """
    tags = ["".join(tag.lower().split()) for tag in name_list(dim_tags, "axis tags")]
    for tag in tags:
        if not _AXIS_TAG.fullmatch(tag):
            raise TransformError(
                f"The axis tag {tag!r} is not supported. Use c, f, N0, N1, ..., stride:12 or vec."
            )
    return with_arrays(kernel, *(_tagged(array, tags) for array in named_arrays(kernel, ary_names)))


@transform
def add_padding(kernel: Kernel, variable: ArrayName, axis: int, align_bytes: int) -> Kernel:
    """Round the stride of an axis up, so that each step along it starts on a boundary.

    Args:
        variable: The array.
        axis: The axis.
        align_bytes: The stride becomes a multiple of this many bytes.

    Example:
        For float32 rows of 35, `add_padding(k, "a", 0, 32)` turns the address of `a[i, j]` from

            35*i + j

        into

            40*i + j
    """
    array = kernel.arrays[known_name(variable, "array", kernel.arrays)]
    number, size = _axis_number(array, axis), kernel.itemsize(array.name)
    align = math.lcm(whole_number(align_bytes, "The alignment", 1), size) // size
    old = array.storage.axes[number]
    if old.vector:
        raise TransformError(f"Axis {number} of {array.name!r} is a vector, and cannot be padded.")
    return with_arrays(
        kernel, _with_axis(array, number, replace(old, align=math.lcm(old.align, align)))
    )


def find_padding_multiple(
    kernel: Kernel, variable: str, axis: int, align_bytes: int, allowed_waste: float = 0.1
) -> int:
    """The fewest steps along an axis that can be padded to a boundary with little waste.

    Split the axis by this number with `split_array_axis`, and pad the outer part.

    Args:
        variable: The array.
        axis: The axis.
        align_bytes: The boundary, in bytes.
        allowed_waste: The padding as a fraction of the data.
    """
    array = kernel.arrays[known_name(variable, "array", kernel.arrays)]
    stride = array.strides()[0][_axis_number(array, axis)]
    align, elements = whole_number(align_bytes, "The alignment", 1), integer_value(stride)
    if not elements or elements < 0:
        raise TransformError(
            f"Axis {axis} of {array.name!r} has the stride {stride}: fix it first."
        )
    if not isinstance(allowed_waste, int | float) or not allowed_waste >= 0:
        raise TransformError(f"The allowed waste is a fraction such as 0.1, not {allowed_waste!r}.")
    step = elements * kernel.itemsize(array.name)
    counts = range(1, min(align, 2**20) + 1)
    return next((n for n in counts if -n * step % align <= allowed_waste * n * step), align)


@transform
def pad_array(
    kernel: Kernel, array_names: ArrayNames, elements: int = 1, axis: int | None = None
) -> Kernel:
    """Leave a gap after each row of a tile, so that a column spreads over the memory banks.

    Args:
        array_names: The arrays, usually in local memory.
        elements: The length of the gap. It replaces an earlier one.
        axis: The axis whose stride grows. By default the second fastest.

    Example:
        For a tile of 16 by 16, `pad_array(k, "a_fetch")` turns the address of `a_fetch[i, j]` from

            16*i + j

        into

            17*i + j
    """
    gap, padded = whole_number(elements, "The number of elements", 0), []
    for array in named_arrays(kernel, array_names):
        if axis is None and len(array.storage.order) < 2:
            raise TransformError(f"{array.name!r} has no rows to pad: use split_array_axis first.")
        number = array.storage.order[-2] if axis is None else _axis_number(array, axis)
        padded.append(_with_axis(array, number, replace(array.storage.axes[number], pad=gap)))
    return with_arrays(kernel, *padded)


def _swizzled(array: Array, itemsize: int, chunk_bytes: int) -> Array:
    if len(array.storage.order) < 2:
        raise TransformError(f"{array.name!r} has no rows to swizzle: use split_array_axis first.")
    number = array.storage.order[-1]
    axis, size = array.storage.axes[number], max(chunk_bytes, itemsize)
    extent, length = axis.extent(array.shape), size // itemsize
    row = integer_value(extent)
    if not row or row % (2 * length):
        raise TransformError(
            f"The rows of {array.name!r} have {extent} elements. To swizzle chunks of {size} bytes "
            f"they need a constant multiple of {2 * length}."
        )
    side_by_side = _BANK_ROW_BYTES // size
    chunks = math.gcd(row // length, side_by_side)
    swizzle = Swizzle(length, chunks, period=side_by_side // chunks)
    return _with_axis(array, number, replace(axis, swizzle=swizzle))


@transform
def swizzle_array(kernel: Kernel, array_names: TemporaryNames, chunk_bytes: int = 16) -> Kernel:
    """Permute the chunks of each row of a tile, so that a column spreads over the memory banks.

    Unlike `pad_array` it takes no more memory, and a vector within a chunk stays aligned and whole.

    Args:
        array_names: The temporaries, usually in local memory.
        chunk_bytes: What stays together: 4, 8, 16, 32 or 64 bytes, and at least an element.

    Example:
        For float32 rows of 32, `swizzle_array(k, "t")` turns the address of `t[i, j]` from

            32*i + j

        into

            32*i + 4*(j // 4 ^ i % 8) + j % 4
    """
    size = whole_number(chunk_bytes, "The size of a chunk")
    if size not in (4, 8, 16, 32, 64):
        raise TransformError(f"A chunk has 4, 8, 16, 32 or 64 bytes, not {size}.")
    arrays = named_arrays(kernel, array_names, only_temporaries=True)
    return with_arrays(kernel, *(_swizzled(a, kernel.itemsize(a.name), size) for a in arrays))


def _split_axis(array: Array, axis: object, count: object, order: object) -> Array:
    number, length = _axis_number(array, axis), whole_number(count, "The count", 1)
    if order not in ("C", "F", "c", "f"):
        raise TransformError(f"The order is 'C' or 'F', not {order!r}.")
    axes, old = array.storage.axes, array.storage.axes[number]
    if old.vector:
        raise TransformError(f"Axis {number} of {array.name!r} is a vector, and cannot be split.")
    if old.modulus is not None and old.modulus % length:
        raise TransformError(f"{length} does not divide {old.modulus}, the length of that axis.")
    outer = StorageAxis(old.axis, old.divisor * length, old.modulus and old.modulus // length)
    inner = replace(old, modulus=length)
    parts, places = [outer, inner], [number, number + 1]
    if order in ("F", "f"):
        parts, places = parts[::-1], places[::-1]
    nesting = [
        n for k in array.storage.order for n in (places if k == number else [k + (k > number)])
    ]
    return replace(
        array, layout=Layout((*axes[:number], *parts, *axes[number + 1 :]), tuple(nesting))
    )


@transform
def split_array_axis(
    kernel: Kernel, array_names: ArrayNames, axis_nr: int, count: int, order: str = "C"
) -> Kernel:
    """Store one axis as two, which can then be reordered, padded or made a vector.

    Args:
        array_names: The arrays.
        axis_nr: The axis.
        count: The length of the inner part.
        order: With `"C"` the inner part is numbered after the outer, and with `"F"` before it.

    Example:
        `split_array_axis(k, "a", 0, 4)` turns the place of `a[i, j]` in memory from

            [i, j]

        into

            [i // 4, i % 4, j]
    """
    arrays = named_arrays(kernel, array_names)
    return with_arrays(kernel, *(_split_axis(array, axis_nr, count, order) for array in arrays))


def _loops_along(kernel: Kernel, name: str, axis: int) -> list[str]:
    found = (a for s in without_rules(kernel).statements for a in s.accesses)
    indices = (access.indices[axis] for access in found if access.name == name)
    return [i.name for i in indices if isinstance(i, Var) and i.name in kernel.loops]


@transform
def split_array_dim(
    kernel: Kernel,
    arrays_and_axes: Iterable[Any],
    count: int,
    auto_split_inames: bool = True,
    split_kwargs: Mapping[str, Any] | None = None,
) -> Kernel:
    """Store an axis of some arrays as two, and split the loops along it to match.

    Args:
        arrays_and_axes: `(array, axis)` or `(array, axis, order)`, or a list of them.
        count: The length of the inner part.
        auto_split_inames: Split each loop that is the whole index of such an axis.
        split_kwargs: Further arguments for `split_iname`, such as `{"inner_tag": "l.0"}`.

    Example:
        `split_array_dim(k, ("a", 0), 4)` turns the place of `a[i, j]` in memory from

            [i, j]

        into

            [i_outer, i_inner, j]
    """
    entries = arrays_and_axes if isinstance(arrays_and_axes, list) else [arrays_and_axes]
    loops: list[str] = []
    for entry in [entries] if not entries or isinstance(entries[0], str) else entries:
        if not isinstance(entry, list) or len(entry) not in (2, 3):
            raise TransformError(f"Expected (array, axis) or (array, axis, order), not {entry!r}.")
        array = kernel.arrays[known_name(entry[0], "array", kernel.arrays)]
        kernel = with_arrays(kernel, _split_axis(array, entry[1], count, [*entry, "C"][2]))
        axis = array.storage.axes[entry[1]]
        loops += _loops_along(kernel, array.name, axis.axis) if axis.divisor == 1 else []
    options = split_kwargs or {}
    allowed = ("outer_iname", "inner_iname", "outer_tag", "inner_tag", "slabs", "do_tagged_check")
    if not isinstance(options, dict) or not set(options) <= set(allowed):
        raise TransformError(f"split_kwargs is a dict of some of: {', '.join(allowed)}.")
    for loop in dict.fromkeys(loops if auto_split_inames else ()):
        kernel = split_iname(kernel, loop, count, **options)
    return kernel
