"""Whether a device can hold a kernel. Nothing here touches the device."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from xfbench.backends.device import Device
from xfbench.backends.layout import buffer_length
from xfbench.errors import DeviceError
from xfbench.ir.arrays import Array, Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access, Cast, Const, as_written, is_operation
from xfbench.ir.tags import LOCAL_AXES
from xfbench.ir.traverse import children, free_variables, walk
from xfbench.ir.types import DType
from xfbench.lowering.emitted import Code, Function, expressions_in


class DoesNotFit(DeviceError):
    """The kernel is past one of the device's limits."""


def buffers_of(code: Code) -> dict[str, Array]:
    """The arguments, and the temporaries in global or constant memory."""
    taken = {name for function in code.functions() for name in function.parameters}
    arrays = code.program.kernel.arrays
    return {name: a for name, a in arrays.items() if name in taken or not a.temporary}


def buffer_bytes(array: Array, sizes: Mapping[str, int]) -> int:
    """The memory that `array` takes, or 0 if that depends on a size that is not given."""
    if any(not free_variables(extent) <= sizes.keys() for extent in array.shape):
        return 0
    return buffer_length(array, sizes) * np.dtype(array.dtype).itemsize


def require_features(code: Code, device: Device) -> None:
    """Refuse `code` if it needs an extension that `device` lacks."""
    for extension in code.extensions:
        if extension not in device.extensions:
            remedy = _without_float64(code) if extension == "cl_khr_fp64" else ""
            raise DoesNotFit(f"The kernel needs {extension}, which {device.name} lacks.{remedy}")


def require_fit(code: Code, device: Device, sizes: Mapping[str, int] | None = None) -> None:
    """Refuse `code` if it is past a limit of `device`, as far as `sizes` tell."""
    require_features(code, device)
    for what, needed, available in _needs(code, device, sizes or {}):
        if needed > available:
            raise DoesNotFit(
                f"The kernel needs {_amount(needed)} {what}, but {device.name} has "
                f"{_amount(available)}."
            )


def _without_float64(code: Code) -> str:
    """What brings float64 in, and what to do about it."""
    kernel, other = code.program.kernel, 'or pass backend="c".'
    arguments = (*(n for n, a in kernel.arrays.items() if a.is_input), *kernel.scalars)
    if any(kernel.types[name].real is DType.FLOAT64 for name in arguments):
        return f" Declare the arrays as float32, {other}"
    parts = (part for expr in expressions_in(code.body) for part in walk(expr))
    wide = [p for p in parts if p.dtype.real is DType.FLOAT64 and not isinstance(p, Access)]
    computed = [part for part in wide if not isinstance(part, Cast | Const)]
    if (cause := min(computed or wide, key=lambda part: len(str(part)), default=None)) is None:
        return f" Declare the arrays as float32, {other}"
    operands = [as_written(part) for part in children(cause) or [cause]]
    why = ""
    if any(isinstance(part, Const) and type(part.value) is not int for part in operands):
        why = ", as a literal is float64 unless a float32 stands beside it"
    elif is_operation(cause, "/") and not any(part.dtype.is_inexact for part in operands):
        why = ", as a quotient of whole numbers is float64"
    return (
        f" No input is float64: it comes from `{cause!s:.60}`{why}. "
        f"Convert with float32(...), {other}"
    )


def _amount(number: int) -> str:
    return f"{number:,}" if number >= 10**7 else str(number)


def _needs(code: Code, device: Device, sizes: Mapping[str, int]) -> Iterator[tuple[str, int, int]]:
    for function in code.functions():
        yield from _launch_needs(function, code.program.kernel.arrays, device, sizes)
    lengths = {name: buffer_bytes(array, sizes) for name, array in buffers_of(code).items()}
    for name, length in lengths.items():
        yield f"bytes for the buffer {name!r}", length, device.max_buffer
    yield "bytes of global memory", sum(lengths.values()), device.global_memory


def _launch_needs(
    function: Function, arrays: Mapping[str, Array], device: Device, sizes: Mapping[str, int]
) -> Iterator[tuple[str, int, int]]:
    group = {
        axis: max(1, evaluate(extent, sizes))
        for axis, extent in function.grid.items()
        if axis in LOCAL_AXES and free_variables(extent) <= sizes.keys()
    }
    yield "work items in a work-group", math.prod(group.values()), device.max_work_group_size
    for axis, available in zip(LOCAL_AXES, device.max_work_item_sizes, strict=False):
        yield f"work items along {axis}", group.get(axis, 1), available

    def among(names: tuple[str, ...], space: Space) -> list[int]:
        chosen = [arrays[n] for n in names if n in arrays and arrays[n].space == space]
        return [buffer_bytes(array, sizes) for array in chosen]

    yield (
        "bytes of local memory",
        sum(among(function.temporaries, Space.LOCAL)),
        device.local_memory,
    )
    constants = among(function.parameters, Space.CONSTANT)
    yield "bytes of constant memory", max(constants, default=0), device.constant_memory
    yield "arrays in constant memory", len(constants), device.max_constant_args
