"""Numbers in OpenCL C."""

import math
import operator
from typing import cast

import numpy as np

from xfbench.backends.opencl.helpers import Helpers
from xfbench.backends.opencl.syntax import ATOM, UNARY, Text, call
from xfbench.caching import cached
from xfbench.errors import CodegenError
from xfbench.ir.expr import Binary, Const, Expr, Number, Unary
from xfbench.ir.integers import constant, value_range, wrapped
from xfbench.ir.types import as_float, is_complex, is_float, is_integer, real_part

_OPERATORS = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
    **{"/": operator.truediv, "**": operator.pow},
}


@cached()
def folded(expr: Expr) -> Number | None:
    """What Python makes of floating-point arithmetic on literals alone; else None.

    In float32, `1 - 0.999` would keep five digits, and `1e-34**2/1e-31` none.
    """
    match expr:
        case Const(value):
            return value
        case Unary("-", operand) if (a := folded(operand)) is not None:
            return -a
        case Binary(op, left, right) if op in _OPERATORS:
            a, b = folded(left), folded(right)
            if a is None or b is None:
                return None
            if op != "/" and isinstance(a, int) and isinstance(b, int):
                return constant(expr)
            try:
                result = cast(Number, _OPERATORS[op](a, b))
            except ArithmeticError:
                return None
            # A root of a negative real number is NaN in a kernel.
            real = not (isinstance(a, complex) or isinstance(b, complex))
            return None if real and isinstance(result, complex) else result
    return constant(expr)


def literal(value: Number, dtype: str, helpers: Helpers) -> Text:
    """A number of the type `dtype`. A small integer is left as an `int`."""
    if is_complex(dtype):
        parts = (literal(part, real_part(dtype), helpers) for part in (value.real, value.imag))
        return Text(call(f"({helpers.c_type(dtype)}) ", *parts).code, UNARY)
    number = value.real
    if dtype == "bool":
        return Text(str(int(bool(value))))
    if is_float(dtype):
        return _float(as_float(number), dtype, helpers.c_type(dtype))
    if isinstance(number, float) and not math.isfinite(number):
        raise CodegenError(f"{value} cannot be stored as {dtype}.")
    whole, info = wrapped(int(number), dtype), np.iinfo(dtype)
    if whole == info.min and info.bits >= 32 and whole:
        return Text("INT_MIN" if info.bits == 32 else "LONG_MIN")
    suffix = "u" * dtype.startswith("uint") * (info.bits >= 32)
    suffix += "L" * (not -(2**31) < whole < 2**31 and info.bits == 64)
    return Text(f"{whole}{suffix}", UNARY if whole < 0 else ATOM)


def _float(number: float, dtype: str, c_type: str) -> Text:
    with np.errstate(over="ignore"):
        rounded = np.dtype(dtype).type(number)
    if not np.isfinite(rounded):
        name = "NAN" if math.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
        return Text(name if dtype == "float32" else f"({c_type}) {name}", UNARY)
    # The shortest digits that give the number back. `str` would follow NumPy's print options.
    text = repr(float(np.format_float_scientific(rounded))) + "f" * (dtype == "float32")
    return Text(text, UNARY if text[0] == "-" else ATOM)


def neutral(op: str, dtype: str, helpers: Helpers) -> Text:
    """What the reduction `op` starts from."""
    if op not in ("min", "max") or dtype == "bool":
        return literal(int(op in ("product", "all", "min")), dtype, helpers)
    ends = value_range(dtype) if is_integer(dtype) else (-math.inf, math.inf)
    return literal(ends[op == "min"], dtype, helpers)
