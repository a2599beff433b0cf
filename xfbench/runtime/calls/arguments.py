"""Arrays, scalars and sizes as people pass them, made into what a kernel takes."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.layout import joined
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.kernel import Kernel
from xfbench.ir.retyping import for_data
from xfbench.ir.types import DTYPES, DType, Number, kind_of
from xfbench.runtime.calls.margins import used_parts, with_axes
from xfbench.runtime.calls.sizes import given_sizes, named, solve_sizes

_KINDS = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}


@dataclass(frozen=True)
class Call:
    """A kernel, typed from the data, and its arguments. `arrays` are logical and not copied.

    `longer` has the arrays that came with a margin, of which `arrays` has the rest.
    """

    kernel: Kernel
    sizes: dict[str, int]
    scalars: dict[str, Any]
    arrays: dict[str, NDArray[Any]]
    longer: dict[str, NDArray[Any]] = field(default_factory=dict)

    @property
    def values(self) -> dict[str, Any]:
        """The sizes and scalars together."""
        return {**self.sizes, **self.scalars}


def sort_arguments(
    kernel: Kernel, arrays: object, sizes: object
) -> tuple[dict[str, Any], dict[str, int]]:
    """The arrays and scalars, and the sizes. Sizes and scalars may come in either dict."""
    data, numbers_given = named(arrays, "The arrays"), named(sizes, "sizes")
    for name in set(kernel.states[0].unused) - {*kernel.arrays, *kernel.scalars, *kernel.sizes}:
        data.pop(name, None)
        numbers_given.pop(name, None)
    for name in [name for name in numbers_given if name in kernel.scalars]:
        data.setdefault(name, numbers_given.pop(name))
    known = given_sizes(kernel, numbers_given)
    among = {name: data.pop(name) for name in list(data) if name in (*kernel.sizes, *kernel.fixed)}
    for name, value in given_sizes(kernel, among).items():
        if known.setdefault(name, value) != value:
            raise ArgumentError(f"The size {name!r} is given as {value} and as {known[name]}.")
    arguments = [*kernel.scalars, *(n for n, a in kernel.arrays.items() if not a.temporary)]
    for name in data:
        if name in kernel.arrays and name not in arguments:
            raise ArgumentError(f"{name!r} is a temporary of the kernel, not an argument.")
        if name not in arguments:
            raise ArgumentError(unknown_name("argument", name, [*arguments, *kernel.sizes]))
    return data, known


def require_inputs(kernel: Kernel, data: Mapping[str, Any]) -> None:
    """Refuse `data` if it lacks an array or a scalar that the kernel reads."""
    needed = [*(n for n, a in kernel.arrays.items() if a.is_input), *kernel.scalars]
    if missing := [name for name in needed if name not in data]:
        raise ArgumentError(f"The kernel reads {', '.join(map(repr, missing))}: give a value.")


def bind(
    kernel: Kernel,
    arrays: Mapping[str, Any] | None = None,
    sizes: Mapping[str, int] | None = None,
    partial: bool = False,
    spare: bool = False,
    margins: bool = False,
) -> Call:
    """Check and convert the arguments of a call.

    If `partial`, inputs may be missing. If `spare`, so may the sizes that the arrays do not have.
    If `margins`, arrays may be a little longer than their inferred shapes.
    """
    data, known = sort_arguments(kernel, arrays, sizes)
    if not partial:
        require_inputs(kernel, data)
    kernel, data = convert_arguments(kernel, data)
    given = {name: value for name, value in data.items() if name in kernel.arrays}
    if margins:
        given = {name: with_axes(kernel, name, value, known) for name, value in given.items()}
        given = used_parts(kernel, given, known) or given
    solved = solve_sizes(kernel, {name: value.shape for name, value in given.items()}, known, spare)
    return Call(
        kernel,
        solved,
        {name: value for name, value in data.items() if name in kernel.scalars},
        {name: joined(kernel.arrays[name], value, solved) for name, value in given.items()},
        {name: data[name] for name, value in given.items() if value.shape != data[name].shape},
    )


def convert_arguments(kernel: Kernel, data: Mapping[str, Any]) -> tuple[Kernel, dict[str, Any]]:
    """The kernel with its open types taken from `data`, and `data` in the kernel's types."""
    raw = {name: _as_array(name, value) for name, value in data.items()}
    # Python's numbers have no type of their own, and are rounded as literals are.
    weak = {name for name, value in data.items() if not hasattr(value, "dtype")}
    for name in raw.keys() & kernel.scalars.keys():
        if raw[name].ndim:
            raise ArgumentError(f"{name!r} is a scalar, but has the shape {raw[name].shape}.")
    kernel = _typed(kernel, raw, weak)
    types = kernel.types
    exact = {name: _convert(name, value, types[name], name in weak) for name, value in raw.items()}
    return kernel, {n: value[()] if n in kernel.scalars else value for n, value in exact.items()}


def _as_array(name: str, value: object) -> NDArray[Any]:
    if np.ma.is_masked(value):
        raise ArgumentError(f"{name!r} has masked elements. Fill them first.")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ArgumentError(f"{name!r} is not an array of numbers: {error}") from None
    if kind_of(array.dtype) not in _KINDS:
        what = "huge integers" if isinstance(value, numbers.Integral) else f"{array.dtype} values"
        raise ArgumentError(f"{name!r} must hold numbers, but holds {what}.")
    return array


def _typed(kernel: Kernel, raw: Mapping[str, NDArray[Any]], weak: set[str]) -> Kernel:
    data: dict[str, DType | Number] = {}
    for name, value in raw.items():
        # An empty list says nothing of its type.
        if not kernel.stated_type(name) and (value.size or name not in weak):
            is_number = name in weak and name in kernel.scalars
            data[name] = value.item() if is_number else _supported(name, value.dtype)
    return for_data(kernel, data)


def _supported(name: str, dtype: np.dtype[Any]) -> DType:
    if dtype.name not in DTYPES:
        raise ArgumentError(f"{name!r} has the type {dtype.name}, which OpenCL lacks.")
    return DTYPES[dtype.name]


def _convert(name: str, value: NDArray[Any], dtype: DType, weak: bool) -> NDArray[Any]:
    """`value` as a `dtype`, if no element changes."""
    if value.dtype == dtype:
        return value
    drops_imaginary = value.dtype.kind == "c" and not dtype.is_complex
    with np.errstate(all="ignore"):
        result = (value.real if drops_imaginary else value).astype(dtype)
        if weak and value.dtype.kind in "fc" and dtype.is_inexact and not drops_imaginary:
            changed = np.isfinite(value) & ~np.isfinite(result)
        else:
            back = (result if value.dtype.kind == "c" else result.real).astype(value.dtype)
            changed = ((back != value) | (result != value)) & ((value == value) | (back == back))
    if changed.any():
        raise ArgumentError(
            f"{name!r} is {value.dtype.name}, but the kernel takes {dtype}, which would change "
            f"{value[changed].item(0)} to {result[changed].item(0)}. Convert it yourself with "
            f'`.astype("{dtype}")`, or declare another type.'
        )
    return result
