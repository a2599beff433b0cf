"""The oracle's numbers, by the rules of docs/language.md and docs/opencl.md. No part of xfbench.

A value is a pair: a Python number, and how far from it a right result may lie. That is 0 if the
result is certain, and `UNKNOWN` where the manual leaves it to the device. The types "int", "float"
and "complex" are those of literals, loops and Python scalars, which adapt to what they meet.
"""

import cmath
import math
import operator
from functools import cache
from itertools import product

import ml_dtypes
import numpy as np

UNKNOWN = math.inf
#: The error of a zero whose sign is open.
UNSIGNED_ZERO = 1e-300
WEAK = {"int": 0, "float": 0.0, "complex": 0j}
HALVES = ("float16", "bfloat16")
STORED = {"int": "int32", "float": "float64", "complex": "complex128"}


class Unspecified(Exception):
    """The manual gives this kernel, or this run of it, no one meaning."""


class IllTyped(Unspecified):
    """An operator meets a type that it does not take."""


@cache
def kind(dtype):
    """One of "b", "i", "f" and "c"."""
    return "f" if dtype in HALVES else np.dtype(STORED.get(dtype, dtype)).kind.replace("u", "i")


@cache
def limits(dtype):
    info = np.iinfo("int64" if dtype == "int" else dtype)
    return int(info.min), int(info.max)


@cache
def promoted(a, b):
    if "bool" in (a, b):
        return b if a == "bool" else a
    if a in WEAK and b in WEAK:
        return max(a, b, key=list(WEAK).index)
    if "bfloat16" in (a, b) and {a, b} & WEAK.keys():
        return "complex64" if "complex" in (a, b) else "bfloat16"
    return np.result_type(WEAK.get(a, a), WEAK.get(b, b)).name


def counted(dtype):
    """In arithmetic a truth value is 0 or 1."""
    return "int" if dtype == "bool" else dtype


def floating(dtype):
    dtype = counted(dtype)
    if kind(dtype) != "i":
        return dtype
    return "float" if dtype == "int" else promoted(dtype, "float32")


def real(dtype):
    return {"complex": "float", "complex64": "float32", "complex128": "float64"}.get(dtype, dtype)


@cache
def precision(dtype):
    """One rounding, and the least and greatest normal number. Weak floats may be float32."""
    info = ml_dtypes.finfo("float32" if dtype in WEAK else dtype)
    return float(info.eps), float(info.tiny), float(info.max)


def wrapped(number, dtype):
    low, high = limits(dtype)
    if low <= number <= high:
        return number, 0
    return (number - low) % (high - low + 1) + low, UNKNOWN if dtype == "int" else 0


def _rounded(number, dtype):
    return np.dtype(STORED.get(dtype, dtype)).type(number).item()


def _is_short(number):
    """Whether it has so few digits that sums of such numbers are exact in any order."""
    return all(abs(x) < 2**14 and x * 64 == int(x * 64) for x in (number.real, number.imag))


def _has_no_modulus(number):
    """Whether its parts are finite, but its modulus overflows."""
    return cmath.isfinite(number) and math.isinf(math.hypot(number.real, number.imag))


def converted(value, source, target):
    number, error = value
    if source == target:
        return value
    if target == "bool":
        return bool(number), UNKNOWN if error and not abs(number) > 4 * error else 0
    if kind(source) == "c" != kind(target):
        return converted((number.real, error), real(source), target)
    if kind(target) == "i":
        if kind(source) in "bi":
            number, lost = wrapped(int(number), target)
            return number, error or lost
        if not (math.isfinite(number) and error < 1):
            return 0, UNKNOWN
        low, high = limits(target)
        sure = int(number - 4 * error) == int(number + 4 * error) and low <= number <= high
        return (int(number), 0) if sure else (0, UNKNOWN)
    result = _rounded(number, target)
    unit, tiny, huge = precision(target)
    if target in HALVES and (not error or abs(number) + 8 * error > huge):
        # To the nearest, which is certain. A subnormal float32 may be flushed on the way.
        return result, UNKNOWN if error else 2e-38 * (0 < abs(number) < 2e-38)
    if 0 < abs(number) < precision("float32")[1] and "float32" in (real(source), real(target)):
        return result, error + precision("float32")[1]
    if not cmath.isfinite(result):
        return result, UNKNOWN if error or kind(target) == "c" else 0
    return result, error + (unit * abs(result) + tiny if error or result != number else 0)


def _power(a, b):
    if b < 0:
        return a ** (b % 2) if abs(a) == 1 else 0
    return a**b if b < 64 else pow(a, b, 2**64)


WHOLE = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "**": _power},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor, "~": operator.invert},
    "//": lambda a, b: a // b if b else 0,
    "%": lambda a, b: a % b if b else 0,
    "<<": lambda a, b: a << b if 0 <= b < 64 else 0,
    ">>": lambda a, b: a >> (b if 0 <= b < 64 else 64),
    **{"min": min, "max": max, "abs": abs, "negative": operator.neg},
    **{"sign": lambda a: (a > 0) - (a < 0), "real": int, "conj": int, "imag": lambda _: 0},
}
COMPARISONS = {
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    **{"==": operator.eq, "!=": operator.ne},
}


def whole(op, values, dtype):
    """An operation on integers. Each operand counts by its value, and the result wraps."""
    numbers = [int(number) for number, _ in values]
    if op in ("min", "max"):
        low, high = limits(dtype)
        numbers = [min(max(number, low), high) for number in numbers]
    number, lost = wrapped(WHOLE[op](*numbers), dtype)
    return number, UNKNOWN if lost or any(error for _, error in values) else 0


def compared(op, left, right, dtype):
    (a, a_error), (b, b_error) = left, right
    doubt = a_error + b_error
    if kind(dtype) in "fc":
        doubt += sum(precision(dtype)[1] for x in (a, b) if 0 < abs(x) < precision(dtype)[1])
    unsure = doubt == UNKNOWN or (doubt > 2 * UNSIGNED_ZERO and abs(a - b) <= 4 * doubt)
    return COMPARISONS[op](a, b), UNKNOWN if unsure else 0


def _of_math(function):
    def total(x):
        try:
            return function(x)
        except (ValueError, OverflowError):
            return math.nan

    return total


_FLOAT = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power},
    **{"//": np.floor_divide, "%": np.mod, "min": np.fmin, "max": np.fmax},
    **{name: _of_math(getattr(math, name)) for name in ("erf", "erfc", "lgamma")},
    **{f"a{n}": getattr(np, f"arc{n}") for n in ("sin", "cos", "tan", "tan2")},
    **{f"a{n}": getattr(np, f"arc{n}") for n in ("sinh", "cosh", "tanh")},
    **{"tgamma": _of_math(math.gamma), "rsqrt": lambda x: 1 / np.sqrt(x)},
}
#: These add no error of their own.
_EXACT = ("negative", "real", "imag", "conj", "min", "max", "copysign", "fmod", "sign")
_EXACT += ("floor", "ceil", "trunc", "rint")
_DIVISIONS = ("/", "//", "%", "fmod")


def call(op, numbers, dtype):
    """An operation on floats, without its error."""
    wide = np.complex128 if any(type(x) is complex for x in numbers) else np.float64
    return _rounded((_FLOAT.get(op) or getattr(np, op))(*map(wide, numbers)), dtype)


def _own_error(op, numbers, result, dtype, regrouped):
    unit, tiny, _ = precision(dtype)
    if op in ("min", "max"):
        return UNSIGNED_ZERO if numbers[0] == numbers[1] == 0 else 0
    if op in _EXACT or (op == "abs" and type(numbers[0]) is float):
        return UNSIGNED_ZERO if op == "sign" and not result else 0
    if op in "+-*/" and all(map(cmath.isfinite, numbers)):
        if op != "/" and all(map(_is_short, (*numbers, result))):
            return UNSIGNED_ZERO if not result and (regrouped or kind(dtype) == "c") else 0
        size = sum(map(abs, numbers)) if op in "+-" else abs(result)
        return 4 * unit * size + tiny
    if op in ("//", "%"):
        return UNSIGNED_ZERO * (not result) if all(map(_is_short, numbers)) else UNKNOWN
    return 32 * unit * (abs(result) + (kind(dtype) == "c" or op == "lgamma")) + tiny


def fractional(op, values, dtype, regrouped=False):
    """An operation on floats of one type. If `regrouped`, sums and products may be reordered."""
    _, tiny, huge = precision(dtype)
    numbers = [number for number, _ in values]
    result = call(op, numbers, dtype)
    if any(map(_has_no_modulus, (*numbers, result))):
        return result, UNKNOWN
    # A device may take a subnormal number for zero.
    errors = [error + tiny * (0 < abs(number) < tiny) for number, error in values]
    given = all(map(cmath.isfinite, numbers))
    if UNKNOWN in errors or (op == "copysign" and numbers[1] != numbers[1]):
        return result, UNKNOWN
    if not (given and cmath.isfinite(result)):
        overflow = given and op != "/" and op not in ("sqrt", "log")
        open_ = op in ("//", "%", "lgamma", "tgamma") or complex in map(type, numbers)
        if overflow or open_ or (regrouped and op in "+-*"):
            return result, UNKNOWN
    if op in _DIVISIONS and errors[1] and abs(numbers[1]) <= 8 * errors[1]:
        return result, UNKNOWN
    spread = 0.0
    if any(errors):
        steps = (1, -1, 1j, -1j) if complex in map(type, numbers) else (1, -1)
        near = [
            [x + 2 * e * s for s in steps] if e else [x]
            for x, e in zip(numbers, errors, strict=True)
        ]
        for moved in product(*near):
            other = call(op, moved, dtype)
            if other != result and (other == other or result == result):
                spread = max(
                    spread, abs(other - result) if other == other and result == result else UNKNOWN
                )
        spread = spread / 2 or UNSIGNED_ZERO * (not result)
        if op in ("negative", "abs", "real", "imag", "conj", "min", "max", "+", "-"):
            spread = max(spread, *errors)
    if not cmath.isfinite(result):
        return result, UNKNOWN if spread > 1 else 0
    error = spread + _own_error(op, numbers, result, dtype, regrouped)
    # Far from linear, or so large that another rounding might overflow.
    wild = error > (abs(result) + 1) / 100 or (error and abs(result) > huge / 16)
    return result, UNKNOWN if wild else error


def may_leave_range(op, values, dtype):
    """Whether a "sum" or "product" of three or more overflows or underflows in some order."""
    _, tiny, huge = precision(dtype)
    sizes = [max(abs(x.real), abs(x.imag)) for x, _ in values if x and cmath.isfinite(x)]
    if len(values) < 3:
        return False
    if op == "sum":
        return sum(sizes) > huge
    large, small = (math.prod(end(size, 1) for size in sizes) for end in (max, min))
    return large > huge or small < tiny


def agrees(got, value):
    """Whether a result is one that `value` allows."""
    number, error = value
    if error:
        return error == UNKNOWN or got == number or abs(got - number) <= 8 * error
    if type(number) is float and number == got == 0:
        return math.copysign(1, got) == math.copysign(1, number)
    return got == number or (got != got and number != number)
