"""C11, and the small functions that stand for what OpenCL has built in."""

import re
from collections.abc import Sequence

from xfbench.backends.c.atomics import atomic_update
from xfbench.backends.c.names import MATH, identifiers
from xfbench.backends.c.vectors import vector_statement, vector_type
from xfbench.backends.cfamily.dialect import Dialect
from xfbench.backends.cfamily.helpers import Helpers
from xfbench.ir.arrays import Space
from xfbench.ir.types import DTYPES, DType

_TYPES = {
    **{dtype: f"{dtype}_t" for dtype in DTYPES.values() if dtype.is_integer},
    **{DType.INT32: "int", DType.UINT32: "unsigned", DType.BOOL: "uint8_t"},
    **{DType.FLOAT32: "float", DType.FLOAT64: "double"},
    **{DType.COMPLEX64: "float complex", DType.COMPLEX128: "double complex"},
    **{DType.FLOAT16: "_Float16", DType.BFLOAT16: "uint16_t"},
}
#: The parameters and the body, for a type T. The library's `fmin` is a call that stops vectors.
_OWN = {
    "min": ("T a, T b", "return b < a ? b : a;"),
    "max": ("T a, T b", "return b > a ? b : a;"),
    "fmin": ("T a, T b", "return b < a || a != a ? b : a;"),
    "fmax": ("T a, T b", "return b > a || a != a ? b : a;"),
    "rsqrt": ("T a", "return 1 / sqrtF(a);"),
    "add_sat": (
        "T a, T b",
        "return b > 0 ? a > MAX - b ? MAX : a + b : a < MIN - b ? MIN : a + b;",
    ),
    "sub_sat": (
        "T a, T b",
        "return b < 0 ? a > MAX + b ? MAX : a - b : a < MIN + b ? MIN : a - b;",
    ),
}


def _suffix(dtype: DType) -> str:
    return "f" * (dtype.real is DType.FLOAT32)


def _defined(helpers: Helpers, purpose: str, dtype: DType, result: str, text: str) -> str:
    name, own, limit = f"xb_{purpose}_{dtype}", _TYPES[dtype], str(dtype).upper()
    text = text.replace("T ", f"{own} ").replace("F(", f"{_suffix(dtype)}(")
    text = re.sub("MAX|MIN", rf"{limit}_\g<0>", text)
    helpers.definitions.setdefault(name, f"static inline {result} {name}{text}")
    return name


def _builtin(helpers: Helpers, name: str, dtype: DType) -> str:
    if name in ("any", "all"):
        return ""  # A test of a complex number is one truth value already.
    if name.startswith("convert_"):
        return f"({name.removeprefix('convert_')}) "
    if name in ("isnan", "isinf"):
        test = f"(T a) {{ return {name}(crealF(a)) || {name}(cimagF(a)); }}"
        if dtype.is_complex:
            return _defined(helpers, name, dtype, "int", test)
        return "!!isinf" if name == "isinf" else name  # That gives the sign too.
    if name in ("as_float", "as_uint"):
        source, result = ("unsigned", "float") if name == "as_float" else ("float", "unsigned")
        body = f"({source} a) {{ return (union {{ {source} a; {result} b; }}) {{a}}.b; }}"
        return _defined(helpers, name, dtype, result, body)
    if name == "sign":
        return helpers.function(name, dtype)
    if name in _OWN:
        return _defined(helpers, name, dtype, _TYPES[dtype], "({}) {{ {} }}".format(*_OWN[name]))
    return name + _suffix(dtype)


def _compose(c_type: str, parts: Sequence[str]) -> str:
    """`x + y*I` would turn an infinite part into NaN."""
    return f"CMPLX{'F' * c_type.startswith('float')}({', '.join(parts)})"


_COMPLEX = """#include <complex.h>
#undef I
#ifndef CMPLX
#define CMPLX(x, y) __builtin_complex((double) (x), (double) (y))
#define CMPLXF(x, y) __builtin_complex((float) (x), (float) (y))
#endif"""
#: What to include for each of the words that a pattern finds.
_HEADERS = {
    r"assert\(": "#include <assert.h>",
    r"complex\b|CMPLX": _COMPLEX,
    r"(INT|LONG)_MIN": "#include <limits.h>",
    rf"({'|'.join(MATH)})f?\(|NAN\b|INFINITY\b": "#include <math.h>",
    r"bool\b": "#include <stdbool.h>",
    r"(size|ptrdiff)_t\b": "#include <stddef.h>",
    r"u?int\w+_t\b|INT\d+_M": "#include <stdint.h>",
    r"malloc\(": "#include <stdlib.h>",
    r"ssize_t\b": "#include <sys/types.h>",
}


def includes(text: str) -> list[str]:
    """The lines that must come before `text`."""
    needed = (lines for words, lines in _HEADERS.items() if re.search(rf"\b({words})", text))
    return [line for lines in needed for line in lines.split("\n")]


C11 = Dialect(
    identifiers=identifiers,
    types=_TYPES,
    extensions={},
    enable="",
    spaces=dict.fromkeys(Space, ""),
    restrict="restrict",
    entry=lambda shape: "",
    group_id="",
    local_id="",
    barrier=lambda fences: "",
    saturating={"+": "add_sat", "-": "sub_sat"},
    uncontracted="",
    opaque_zero="0",
    atomic=atomic_update,
    vector=vector_statement,
    compose=_compose,
    part=lambda number, part, real: (
        f"c{'real' if part == 'x' else 'imag'}{_suffix(real)}({number})"
    ),
    lane="{}[{}]".format,
    vector_type=vector_type,
    builtin=_builtin,
    inline="static inline ",
)
