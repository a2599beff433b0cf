"""Conversions from and to the 16-bit floats, which is all that code does with them.

An element is its raw bits in an unsigned integer, unless the dialect has a type for it. So no
extension and no header is needed, and a copy moves bits.
"""

import re

from xfbench.backends.cfamily.helpers import Helpers
from xfbench.backends.cfamily.ptx import has_capability
from xfbench.backends.cfamily.syntax import ATOM, UNARY, Text, call
from xfbench.ir.types import DType

_SINGLE = DType.FLOAT32

# A bfloat16 is the upper half of a float32. U and L are unsigned, of 32 and 64 bits.
_WIDEN = "return as_float((U) a << 16);"
_ROUND = "U b = as_uint(a); return a != a ? 0x7fc0 : (b + 0x7fff + (b >> 16 & 1)) >> 16;"
# Rounding twice can differ from rounding once, unless the first keeps a sticky bit.
_ROUND_DOUBLE = (
    "float f = a, e = f < 0 ? -f : f; U b = as_uint(f) - (e > a && e > -a);"
    " return @(as_float(b | (f != a)));"
)
_ROUND_WHOLE = (
    "L m = a > 0 ? (L) a : 0 - (L) a; float s = a > 0 || a == 0 ? 1 : -1;"
    " for (; m >> 24; s *= 2) m = m >> 1 | (m & 1); return @(s * m);"
)
_CVT = 'T b; asm("cvt.{} %0, %1;" : "={}"(b) : "{}"(a)); return b;'
#: For each conversion that NVIDIA's GPUs have, the least compute capability and the body.
_PTX = {
    (DType.FLOAT16, _SINGLE): (50, _CVT.format("f32.f16", "f", "h")),
    (_SINGLE, DType.FLOAT16): (50, _CVT.format("rn.f16.f32", "h", "f")),
    (DType.FLOAT64, DType.FLOAT16): (50, _CVT.format("rn.f16.f64", "h", "d")),
    (_SINGLE, DType.BFLOAT16): (80, _CVT.format("rn.bf16.f32", "h", "f")),
}


def is_native(dtype: DType, helpers: Helpers) -> bool:
    """Whether the dialect has the type, so that a cast converts it."""
    return dtype is DType.FLOAT16 and helpers.c_type(dtype) != helpers.c_type(DType.UINT16)


def constant(number: float, dtype: DType) -> Text:
    """The raw bits of a number."""
    return Text(f"{int(dtype.numpy.type(number).view('uint16')):#06x}", ATOM, dtype)


def widened(text: Text, helpers: Helpers) -> Text:
    """A 16-bit float as a float32, which is exact."""
    if is_native(text.dtype, helpers):
        return Text(f"(float) {text.within(UNARY)}", UNARY, _SINGLE)
    return call(_function(text.dtype, _SINGLE, helpers), text, dtype=_SINGLE)


def rounded(text: Text, dtype: DType, helpers: Helpers) -> Text:
    """A real number as the nearest 16-bit float, with ties to even."""
    if is_native(dtype, helpers):
        return Text(f"({helpers.c_type(dtype)}) {text.within(UNARY)}", UNARY, dtype)
    source = text.dtype
    # A float32 holds every integer that is finite as a float16.
    if _SINGLE.holds(source) or (source.is_integer and dtype is DType.FLOAT16):
        source = _SINGLE
    return call(_function(source, dtype, helpers), text, dtype=dtype)


def _function(source: DType, dtype: DType, helpers: Helpers) -> str:
    """The name of a conversion. It is defined if need be."""
    name, dialect = f"xb_{source}_to_{dtype}", helpers.dialect
    if name in helpers.definitions:
        return name
    if DType.FLOAT16 in (source, dtype):
        body = dialect.float16.get(source, "")
    else:
        own = {DType.BFLOAT16: _WIDEN, _SINGLE: _ROUND, DType.FLOAT64: _ROUND_DOUBLE}
        body = own.get(source, _ROUND_WHOLE)
    types = {"U": DType.UINT32, "L": DType.UINT64}
    body = re.sub(r"\b[UL]\b", lambda word: helpers.c_type(types[word[0]]), body)
    body = re.sub(r"as_(float|uint)", lambda word: helpers.builtin(word[0], _SINGLE), body)
    body = re.sub("@", lambda _: _function(_SINGLE, dtype, helpers), body)
    result = helpers.c_type(dtype)
    head = f"{dialect.inline}{result} {name}({helpers.c_type(source)} a)"
    least, ptx = _PTX.get((source, dtype), (0, ""))
    lines = [f"{head} {{ {text} }}" for text in (ptx.replace("T", result, 1), body) if text]
    if len(lines) > 1 and dialect.capability:
        helpers.define(
            name, [has_capability(helpers, least), lines[0], "#else", lines[1], "#endif"]
        )
    else:
        helpers.define(name, lines[-1:])
    return name
