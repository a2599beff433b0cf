"""Numbers in OpenCL C."""

import math

import numpy as np

from xfbench.backends.opencl.helpers import Helpers
from xfbench.backends.opencl.syntax import ATOM, UNARY, Text, call
from xfbench.errors import CodegenError
from xfbench.ir.types import BOOL, DType, Number


def literal(value: Number, dtype: DType, helpers: Helpers) -> Text:
    """A number of the type `dtype`. A small integer is left as an `int`."""
    if dtype.is_complex:
        parts = (literal(part, dtype.real, helpers) for part in (value.real, value.imag))
        return Text(call(f"({helpers.c_type(dtype)}) ", *parts).code, UNARY)
    number = value.real
    if dtype is BOOL:
        return Text(str(int(bool(value))))
    if dtype.is_float:
        return _float(dtype.number(number).real, dtype, helpers.c_type(dtype))
    if isinstance(number, float) and not math.isfinite(number):
        raise CodegenError(f"{value} cannot be stored as {dtype}.")
    whole, info = dtype.number(number).real, np.iinfo(dtype)
    if whole == info.min and info.bits >= 32 and whole:
        return Text("INT_MIN" if info.bits == 32 else "LONG_MIN")
    suffix = "u" * (not dtype.is_signed) * (info.bits >= 32)
    suffix += "L" * (not -(2**31) < whole < 2**31 and info.bits == 64)
    return Text(f"{whole}{suffix}", UNARY if whole < 0 else ATOM)


def _float(number: float, dtype: DType, c_type: str) -> Text:
    with np.errstate(over="ignore"):
        rounded = np.dtype(dtype).type(number)
    if not np.isfinite(rounded):
        name = "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
        return Text(name if dtype is DType.FLOAT32 else f"({c_type}) {name}", UNARY)
    # The shortest digits that give the number back. `str` would follow NumPy's print options.
    text = repr(float(np.format_float_scientific(rounded))) + "f" * (dtype is DType.FLOAT32)
    return Text(text, UNARY if text[0] == "-" else ATOM)
