"""What CUDA lacks when no header is included. A text gets the pieces that it uses."""

import re

_COMPLEX = """\
__device__ inline T operator+(T a, T b) { return make_T(a.x + b.x, a.y + b.y); }
__device__ inline T operator-(T a, T b) { return make_T(a.x - b.x, a.y - b.y); }
__device__ inline T operator-(T a) { return make_T(-a.x, -a.y); }
__device__ inline T operator*(R a, T b) { return make_T(a * b.x, a * b.y); }
__device__ inline T operator/(T a, R b) { return make_T(a.x / b, a.y / b); }
__device__ inline bool operator==(T a, T b) { return a.x == b.x && a.y == b.y; }
__device__ inline bool operator!=(T a, T b) { return a.x != b.x || a.y != b.y; }
__device__ inline bool operator==(T a, R b) { return a.x == b && a.y == 0; }
__device__ inline bool operator!=(T a, R b) { return a.x != b || a.y != 0; }
__device__ inline bool xb_isnan(T a) { return isnan(a.x) || isnan(a.y); }
__device__ inline bool xb_isinf(T a) { return isinf(a.x) || isinf(a.y); }
template <class Z> __device__ inline T xb_convert_T(Z a) { return make_T(a.x, a.y); }"""

_PACK = """\
// Neighbouring elements that are loaded or stored together.
template <class T, int N, int BYTES = (N == 3 ? 1 : N) * sizeof(T)>
struct alignas(BYTES < 16 ? BYTES : 16) xb_pack { T s[N]; };"""

_BITS = """\
template <class T, class S> __device__ inline T xb_bits(S a) {
  T b;
  memcpy(&b, &a, sizeof b);
  return b;
}"""

_SATURATING = """\
template <class T> __device__ inline T xb_NAME_sat(T a, T b) {
  T const most = (T) (~0uL >> (65 - 8 * sizeof(T)));
  T const r = (T) ((unsigned long) a OP (unsigned long) b);
  return (a < 0) SIGNS (b < 0) && (r < 0) != (a < 0) ? (a < 0 ? -most - 1 : most) : r;
}"""


def _complex(real: str) -> str:
    return re.sub(r"(?<![A-Za-z])[TR]\b", lambda m: real + "2" * (m[0] == "T"), _COMPLEX)


def _saturating(name: str, op: str, signs: str) -> str:
    return _SATURATING.replace("NAME", name).replace("OP", op).replace("SIGNS", signs)


def _macro(name: str, value: str) -> str:
    return f"#ifndef {name}\n#define {name} {value}\n#endif"


#: By the word that asks for it.
_PIECES = {
    "INFINITY": _macro("INFINITY", "__int_as_float(0x7f800000)"),
    "NAN": _macro("NAN", "__int_as_float(0x7fc00000)"),
    "INT_MIN": _macro("INT_MIN", "(-2147483647 - 1)"),
    "LONG_MIN": _macro("LONG_MIN", "(-9223372036854775807L - 1)"),
    "float2": _complex("float"),
    "double2": _complex("double"),
    "xb_pack": _PACK,
    "xb_bits": _BITS,
    "xb_add_sat": _saturating("add", "+", "=="),
    "xb_sub_sat": _saturating("sub", "-", "!="),
    "xb_sign": "template <class T> __device__ inline T xb_sign(T a) { return (a > 0) - (a < 0); }",
    # The host could change it, so no compiler may count on its value.
    "xb_opaque_zero": "static __constant__ int xb_opaque_zero = 0;",
}


def prelude(text: str) -> list[str]:
    """The lines that must stand before `text`."""
    words = {word.removeprefix("make_") for word in re.findall(r"\w+", text)}
    pieces = (piece for word, piece in _PIECES.items() if word in words)
    return [line for piece in pieces for line in piece.split("\n")]
