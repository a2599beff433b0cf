"""Small functions for what C lacks or does unlike NumPy."""

import re
from collections.abc import Sequence

from xfbench.backends.cfamily.dialect import Dialect
from xfbench.errors import CodegenError
from xfbench.ir.types import DType

#: The powers that are computed as products, each with the name of its helper.
PRODUCTS = {2: "square", 3: "cube", 4: "fourth_power"}

# Each entry has the parameters and the body. T is the type, R that of its real part and U an
# unsigned type in which it can overflow; a name after @ is another helper. As in NumPy, an integer
# division by zero gives zero.
_SIGNED = {
    "floor_div": (
        "a, b",
        "return b == 0 ? 0 : b == -1 ? (T) (0 - (ulong) a)"
        " : a / b - (a % b != 0 && (a < 0) != (b < 0));",
    ),
    "floor_mod": (
        "a, b",
        "T r = b == 0 || b == -1 ? 0 : a % b; return r != 0 && (r < 0) != (b < 0) ? r + b : r;",
    ),
    "shift_left": ("a, b", "return (ulong) b < 8 * sizeof(T) ? (T) ((ulong) a << b) : 0;"),
    "shift_right": ("a, b", "return (ulong) b < 8 * sizeof(T) ? a >> b : -(a < 0);"),
    "sign": ("a", "return (a > 0) - (a < 0);"),
    "abs": ("a", "return a < 0 ? -(U) a : (U) a;"),
    **{name: ("a", f"return (U) a{' * a' * (n - 1)};") for n, name in PRODUCTS.items()},
    "power": ("a, b", "return b >= 0 ? @repeated(a, b) : a == -1 && (b & 1) ? -1 : @abs(a) == 1;"),
    "repeated": (
        "a, b",
        "U r = 1; for (U x = a; b > 0; b >>= 1, x *= x) if (b & 1) r *= x; return r;",
    ),
}
_UNSIGNED = {
    **_SIGNED,
    "floor_div": ("a, b", "return b == 0 ? 0 : a / b;"),
    "floor_mod": ("a, b", "return b == 0 ? 0 : a % b;"),
    "shift_right": ("a, b", "return b < 8 * sizeof(T) ? a >> b : 0;"),
    "sign": ("a", "return a > 0;"),
    "power": _SIGNED["repeated"],
}
_FLOAT = {
    "floor_mod": (
        "a, b",
        "T r = fmod(a, b); return r == 0 ? copysign(r, b) : (r < 0) != (b < 0) ? r + b : r;",
    ),
    "floor_div": (
        "a, b",
        "T r = fmod(a, b); return b == 0 ? a / b"
        " : copysign(rint((a - r) / b) - (r != 0 && (r < 0) != (b < 0)), a / b);",
    ),
    "sign": ("a", "return isnan(a) ? a : (T) ((a > 0) - (a < 0));"),
    **{name: ("a", f"return a{' * a' * (n - 1)};") for n, name in PRODUCTS.items()},
    "repeated": (
        "a, b",
        "T r = 1; for (long n = fabs(b); n; n >>= 1, a *= a) if (n & 1) r *= a;"
        " return b < 0 ? 1 / r : r;",
    ),
}
_COMPLEX = {
    "multiply": ("a, b", "return (T) (a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);"),
    # Dividing through by the larger part of b keeps its square from overflowing.
    "divide": (
        "a, b",
        "if (fabs(b.x) < fabs(b.y)) { a = (T) (a.y, -a.x); b = (T) (b.y, -b.x); }"
        " R r = b.y == 0 ? 0 : b.y / b.x;"
        " return (T) (a.x + a.y * r, a.y - a.x * r) / (b.x + b.y * r);",
    ),
    "conj": ("a", "return (T) (a.x, -a.y);"),
    "square": ("a", "return @multiply(a, a);"),
    "sign": ("a", "R h = hypot(a.x, a.y); return h == 0 ? a : a / h;"),
    "exp": ("a", "return exp(a.x) * (T) (cos(a.y), sin(a.y));"),
    "log": ("a", "return (T) (log(hypot(a.x, a.y)), atan2(a.y, a.x));"),
    "sqrt": (
        "a",
        "R t = sqrt(fabs(a.x) / 2 + hypot(a.x, a.y) / 2), u = t == 0 ? 0 : fabs(a.y) / (2 * t);"
        " return a.x < 0 ? (T) (u, copysign(t, a.y)) : (T) (t, copysign(u, a.y));",
    ),
    "repeated": (
        "a, b",
        "T r = (T) (1, 0); for (int n = fabs(b.x); n; n >>= 1, a = @square(a))"
        " if (n & 1) r = @multiply(r, a); return b.x < 0 ? @divide((T) (1, 0), r) : r;",
    ),
    "power": (
        "a, b",
        "return b.y == 0 && fabs(b.x) < 100 && b.x == rint(b.x) ? @repeated(a, b)"
        " : all(a == 0) ? a : @exp(@multiply(b, @log(a)));",
    ),
    "sin": ("a", "return (T) (sin(a.x) * cosh(a.y), cos(a.x) * sinh(a.y));"),
    "cos": ("a", "return (T) (cos(a.x) * cosh(a.y), -sin(a.x) * sinh(a.y));"),
    "sinh": ("a", "return (T) (sinh(a.x) * cos(a.y), cosh(a.x) * sin(a.y));"),
    "cosh": ("a", "return (T) (cosh(a.x) * cos(a.y), sinh(a.x) * sin(a.y));"),
    "tan": ("a", "T t = @tanh((T) (-a.y, a.x)); return (T) (t.y, -t.x);"),
    "tanh": ("a", "return fabs(a.x) > 40 ? (T) (sign(a.x), 0) : @divide(@sinh(a), @cosh(a));"),
}
#: An argument of a call, with calls in it two deep.
_PART = r"(?:[^,()]|\((?:[^()]|\([^()]*\))*\))+"


class Helpers:
    """The helper functions and extensions that some code has turned out to need."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.definitions: dict[str, str] = {}
        self.extensions: dict[str, None] = {}

    def c_type(self, dtype: DType) -> str:
        """The C type that holds a `dtype`."""
        if extension := self.dialect.extensions.get(dtype.real):
            self.extensions[extension] = None
        return self.dialect.types[dtype]

    def define(self, name: str, lines: Sequence[str]) -> None:
        """Note a definition of several lines."""
        self.definitions |= {name + f" {n}" * bool(n): line for n, line in enumerate(lines)}

    def vector_type(self, dtype: DType, width: int) -> str:
        """The C type that holds `width` of `dtype`."""
        return self.dialect.vector_type(self, dtype, width)

    def builtin(self, name: str, dtype: DType) -> str:
        """The dialect's name for one of OpenCL's functions, on arguments of `dtype`."""
        return self.dialect.builtin(self, name, dtype)

    def function(self, purpose: str, dtype: DType, lanes: str = "") -> str:
        """The name of a helper on `dtype`, or on vectors of it. It is defined if need be."""
        name = f"xb_{purpose}_{dtype}" + (lanes and f"x{lanes}")
        if name not in self.definitions:
            integer = _SIGNED if dtype.is_signed else _UNSIGNED
            table = _COMPLEX if dtype.is_complex else _FLOAT if dtype.is_float else integer
            if purpose not in table:
                raise CodegenError(f"{purpose} is not defined for {dtype} values.")
            parameters, body = table[purpose]
            own = self.vector_type(dtype, int(lanes)) if lanes else self.c_type(dtype)
            body = self._in_dialect(body, dtype)
            types = {"T": own, "R": self.c_type(dtype.real), "ulong": self.c_type(DType.UINT64)}
            types["U"] = self.c_type(DType.UINT64 if dtype.itemsize == 8 else DType.UINT32)
            types["long"] = self.c_type(DType.INT64)
            body = re.sub(r"\b([TRU]|u?long)\b", lambda word: types[word[0]], body)
            body = re.sub(r"@(\w+)", lambda other: self.function(other[1], dtype), body)
            declared = ", ".join(f"{own} {parameter}" for parameter in parameters.split(", "))
            self.definitions[name] = f"{self.dialect.inline}{own} {name}({declared}) {{ {body} }}"
        return name

    def _in_dialect(self, body: str, dtype: DType) -> str:
        """The body of a helper, with this dialect's functions and complex numbers."""
        dialect, real = self.dialect, dtype.real

        def named(match: re.Match[str]) -> str:
            return self.builtin(match[0], dtype if match[0] == "all" else real)

        def composed(match: re.Match[str]) -> str:
            return dialect.compose(self.c_type(dtype), match.groups())

        body = re.sub(r"(?<![@\w])(?!sizeof)[a-z]\w+(?=\()", named, body)
        if dtype.is_complex:
            body = re.sub(rf"\(T\) \(({_PART}), ({_PART})\)", composed, body)
            body = re.sub(r"\b(\w)\.([xy])\b", lambda m: dialect.part(m[1], m[2], real), body)
        return body
