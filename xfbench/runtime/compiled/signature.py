"""The checks of a call that depend only on types, shapes and sizes. They are made once for each."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xfbench.backends.layout import is_dense, logical_shape, split_extents
from xfbench.errors import ArgumentError, LimitError
from xfbench.ir.affine import is_affine, simplify
from xfbench.ir.arrays import Array
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Const, Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.types import DType
from xfbench.poly.accesses import access_relation
from xfbench.poly.sets import make_set, split_domain
from xfbench.runtime.calls.arguments import convert_arguments, require_inputs, sort_arguments
from xfbench.runtime.calls.margins import used_parts, with_axes
from xfbench.runtime.calls.sizes import solve_sizes
from xfbench.runtime.compiled.libraries import Blank, Form, Shape, c_strides


@dataclass(frozen=True)
class Operand:
    """An array of the kernel at the sizes of a call.

    Attributes:
        form: What was given for it, or None for a result that is to be made.
        shape: That of the part of the given array that the kernel uses.
        blank: How the kernel wants it to lie. It is `zeroed` if some elements stay unwritten.
        in_place: Whether the given array lies so.
    """

    array: Array
    form: Form | None
    shape: Shape
    blank: Blank
    in_place: bool

    @property
    def extent(self) -> int:
        """The bytes from the address of the given array that the call may touch."""
        if self.in_place or self.form is None or 0 in self.shape:
            return self.blank.length
        return _span(self.form.shape, self.form.strides, self.form.dtype.itemsize)


@dataclass(frozen=True)
class Signature:
    """The kernel with the types of a call, and its arrays: first those given, in their order.

    `widened` is `kernel` with the margins that came with its arrays, and so with their strides.
    """

    kernel: Kernel
    widened: Kernel
    sizes: dict[str, int]
    operands: dict[str, Operand]

    @property
    def outputs(self) -> list[str]:
        """The names of the results."""
        return [name for name, array in self.kernel.arrays.items() if array.is_output]


def signature_of(kernel: Kernel, given: Mapping[str, Any], forms: Mapping[str, Form]) -> Signature:
    """Check a call. `forms` stands for the arrays among the arguments."""
    data, known = sort_arguments(kernel, given, None)
    require_inputs(kernel, data)
    for name in data.keys() & kernel.scalars.keys():
        require_number(name, data[name])
    samples = {name: np.zeros((), form.dtype) for name, form in forms.items()}
    kernel = convert_arguments(kernel, data | samples)[0]
    for name, form in forms.items():
        if form.dtype != (wanted := kernel.arrays[name].dtype).numpy:
            raise ArgumentError(
                f"{name!r} is {form.dtype}, but the kernel takes {wanted}. A compiled call "
                "converts no array."
            )
        if kernel.arrays[name].is_output and not form.writable:
            raise ArgumentError(f"The kernel writes {name!r}, which is read-only.")
    hollow = {
        name: with_axes(kernel, name, np.broadcast_to(samples[name], form.shape), known)
        for name, form in forms.items()
    }
    shapes = {n: a.shape for n, a in (used_parts(kernel, hollow, known) or hollow).items()}
    sizes = solve_sizes(kernel, shapes, known)
    names = [*forms, *(n for n, a in kernel.arrays.items() if a.is_output and n not in forms)]
    wider = {
        name: _widened(kernel.arrays[name], shapes[name], whole.shape)
        for name, whole in hollow.items()
        if whole.shape[1:] != shapes[name][1:] and 0 not in shapes[name]
    }
    widened = replace(kernel, arrays={**kernel.arrays, **wider}) if wider else kernel
    shapes |= {name: hollow[name].shape for name in wider}
    operands = {n: _operand(widened, n, forms.get(n), shapes.get(n), sizes) for n in names}
    return Signature(kernel, widened, sizes, operands)


def _widened(array: Array, used: Shape, whole: Shape) -> Array:
    axes = zip(array.shape, used, whole, strict=True)
    return replace(array, shape=tuple(simplify(extent + (n - m)) for extent, m, n in axes))


def _operand(
    kernel: Kernel, name: str, form: Form | None, shape: Shape | None, sizes: Mapping[str, int]
) -> Operand:
    array = kernel.arrays[name]
    dtype, stored = array.dtype.numpy, logical_shape(split_extents(array), sizes)
    strides = tuple(max(0, evaluate(n, sizes)) * dtype.itemsize for n in array.strides()[0])
    split = len(stored) != len(array.shape)
    zeroed = array.is_output and (split or not _writes_all(kernel, array, sizes))
    blank = Blank(stored, strides, dtype, _span(stored, strides, dtype.itemsize), zeroed)
    if form is None or shape is None:
        return Operand(array, None, logical_shape(array.shape, sizes), blank, True)
    # A flat array stands for a pointer of C's.
    own = form.strides if len(shape) == len(form.shape) else c_strides(shape, form.strides[0])
    same = shape == stored and all(
        n == 1 or a == b for n, a, b in zip(shape, own, strides, strict=True)
    )
    operand = Operand(array, form, shape, blank, same or not blank.length)
    # A layout is the kernel's own doing, so on the host it is made up for by a copy.
    excused = form.library.where == "host" and min(form.strides, default=0) >= 0
    if operand.in_place or (excused and not is_dense(array)):
        return operand
    advice = f"Pass {form.library.advice}." if is_dense(array) else "That is its layout."
    raise ArgumentError(
        f"{name!r} has the shape {form.shape} and the strides {form.strides}, but the kernel takes "
        f"{stored} and {strides}, in bytes. {advice}"
    )


def _span(shape: Shape, strides: Shape, itemsize: int) -> int:
    last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    return 0 if 0 in shape else last + itemsize


def _writes_all(kernel: Kernel, array: Array, sizes: Mapping[str, int]) -> bool:
    """Whether every element is sure to be written, so that what it held does not matter."""
    original, axes = kernel.reference, [f"#{axis}" for axis in range(len(array.shape))]
    if getattr(original.arrays.get(array.name), "shape", None) != array.shape:
        return False
    ends = zip(map(Var, axes), logical_shape(array.shape, sizes), strict=True)
    box = [c for i, n in ends for c in (compare(i, ">=", Const(0)), compare(i, "<", Const(n)))]
    try:
        left = make_set(axes, box, original.sizes)
        for statement in original.statements:
            affine, dynamic = split_domain(statement.domain, original)
            for target in (t for t in statement.writes if t.name == array.name and not dynamic):
                if all(is_affine(i, {*statement.loops, *original.sizes}) for i in target.indices):
                    loops, indices = statement.loops, target.indices
                    left -= access_relation(loops, indices, affine, original.sizes).range
        return left.at(sizes).empty
    except LimitError:
        return False


def require_number(name: str, value: object) -> None:
    """Refuse a scalar that is not on the host: reading it would wait for the device."""
    if not isinstance(value, int | float | complex | np.generic | np.ndarray):
        raise ArgumentError(f"{name!r} is a scalar: pass a number, not {type(value).__name__}.")


def converter(kernel: Kernel, name: str) -> Callable[[Any], Any]:
    """What checks a value of the scalar `name`, and gives it as the code takes it."""
    dtype: DType = kernel.scalars[name]
    if dtype.is_half:
        return lambda value: dtype.passed(convert_arguments(kernel, {name: value})[1][name])
    own, most = dtype.numpy.type, float(np.finfo(dtype.numpy).max) if dtype.is_float else 0
    # Python's numbers that need no closer look. A float type holds these integers exactly.
    low, high = (-(2**24), 2**24) if dtype.is_inexact else dtype.range

    def convert(value: Any) -> Any:
        kind = type(value)
        if kind is own:
            return value
        if (kind is float and -most < value < most) or (kind is int and low <= value <= high):
            return own(value)
        return convert_arguments(kernel, {name: value})[1][name]

    return convert
