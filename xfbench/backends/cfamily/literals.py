"""Numbers and casts in C."""

import math
from collections.abc import Iterable

import numpy as np

from xfbench.backends.cfamily import halves
from xfbench.backends.cfamily.helpers import Helpers
from xfbench.backends.cfamily.syntax import ATOM, UNARY, Text, call, infix
from xfbench.errors import CodegenError
from xfbench.ir.types import BOOL, DType, Number

_SUFFIXES = {DType.INT32: "", DType.UINT32: "u", DType.INT64: "L", DType.UINT64: "uL"}


def literal(value: Number, dtype: DType, helpers: Helpers) -> Text:
    """A number of the type `dtype`. A small integer is left as an `int`."""
    if dtype.is_complex:
        parts = (literal(part, dtype.real, helpers) for part in (value.real, value.imag))
        return _composed(parts, dtype, helpers)
    if dtype.is_half:
        number = dtype.number(value.real).real
        if halves.is_native(dtype, helpers):
            return cast(literal(number, dtype.arithmetic, helpers), dtype, helpers)
        return halves.constant(number, dtype)
    if dtype.is_float:
        return _float(dtype.number(value.real).real, dtype, helpers.c_type(dtype))
    if dtype is not BOOL and isinstance(value.real, float) and not math.isfinite(value.real):
        raise CodegenError(f"{value} cannot be stored as {dtype}.")
    whole = int(dtype.number(value).real)
    dtype = DType.INT32 if -(2**31) <= whole < 2**31 else dtype
    if whole == dtype.range[0]:
        return Text("INT_MIN" if dtype is DType.INT32 else "LONG_MIN", ATOM, dtype)
    return Text(f"{whole}{_SUFFIXES[dtype]}", UNARY if whole < 0 else ATOM, dtype)


def _composed(parts: Iterable[Text], dtype: DType, helpers: Helpers) -> Text:
    return Text(
        helpers.dialect.compose(helpers.c_type(dtype), [p.code for p in parts]), UNARY, dtype
    )


def part_of(number: Text, part: str, helpers: Helpers) -> Text:
    """The part "x" or "y" of a complex number."""
    real = number.dtype.real
    return Text(helpers.dialect.part(number.within(ATOM), part, real), ATOM, real)


def _float(number: float, dtype: DType, c_type: str) -> Text:
    if not math.isfinite(number):
        name = "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
        return Text(name if dtype is DType.FLOAT32 else f"({c_type}) {name}", UNARY, dtype)
    # The shortest digits that give the number back. `str` would follow NumPy's print options.
    digits = np.format_float_scientific(dtype.numpy.type(number))
    text = repr(float(digits)) + "f" * (dtype is DType.FLOAT32)
    return Text(text, UNARY if text[0] == "-" else ATOM, dtype)


def cast(text: Text, dtype: DType, helpers: Helpers) -> Text:
    """`text` converted to `dtype`, as NumPy's `astype` does it."""
    if text.dtype is dtype:
        return text
    if text.dtype.is_half:
        return cast(halves.widened(text, helpers), dtype, helpers)
    if dtype is BOOL:
        test = infix("!=", text, Text("0"))
        return call(helpers.builtin("any", text.dtype), test) if text.dtype.is_complex else test
    c_type = helpers.c_type(dtype)
    if text.dtype.is_complex and dtype.is_complex:
        return call(helpers.builtin(f"convert_{c_type}", text.dtype), text, dtype=dtype)
    if text.dtype.is_complex:
        return cast(part_of(text, "x", helpers), dtype, helpers)
    if dtype.is_complex:
        return _composed([cast(text, dtype.real, helpers), Text("0")], dtype, helpers)
    if dtype.is_half:
        return halves.rounded(text, dtype, helpers)
    if text.code.isdigit() and dtype in _SUFFIXES:
        return Text(text.code + _SUFFIXES[dtype], ATOM, dtype)
    return Text(f"({c_type}) {text.within(UNARY)}", UNARY, dtype)
