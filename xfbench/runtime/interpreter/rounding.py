"""Bounds on rounding error, carried along with each value.

Each rule allows for what OpenCL allows a device: a few units in the last place for division and
the maths functions, fused multiply-adds, and subnormal numbers flushed to zero. Sums and products
of small whole numbers are exact in any order, and get no allowance at all.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from xfbench.caching import cached
from xfbench.ir.operators import COMPARISONS, RING
from xfbench.ir.types import DType, kind_of
from xfbench.runtime.interpreter.values import OPERATIONS, Value, added, every, some

#: Two results that are each within the bound of the truth differ by twice the bound. As much
#: again is for terms of second order, and for sums that are grouped anew.
SAFETY = 4

_LIPSCHITZ = ("negative", "abs", "real", "imag", "conj")
_EXACT = ("floor", "ceil", "trunc", "rint", "sign", "copysign", "fmod")
_PERIODIC = ("sin", "cos", "tan")


@dataclass(frozen=True)
class Precision:
    """The relative and absolute error of one operation, and up to where whole numbers are safe.

    A sum past `huge` might overflow if it were grouped otherwise.
    """

    unit: np.float64
    tiny: np.float64
    whole: float
    huge: float


@cached()
def precision(dtype: str) -> Precision:
    """The precision of a real or complex floating-point type."""
    info = DType(dtype).limits
    unit = np.float64(info.eps) * (2 if DType(dtype).is_complex else 0.5)
    return Precision(unit, np.float64(info.tiny), 2.0 ** (info.nmant - 1), float(info.max) / 4)


def is_whole(data: Any) -> Any:
    """Which lanes hold whole numbers."""
    return data == np.rint(data)


def _unknown(where: Any) -> Any:
    return np.where(where, np.nan, 0.0)[()] if some(where) else None


def discrete_error(op: str, operands: Sequence[Value]) -> Any:
    """The bound for an integer or a truth value: zero, or NaN where a device may differ."""
    carried = reduce(added, (error for _, error in operands))
    last = operands[-1][0]
    if op in COMPARISONS and carried is not None and last.dtype.kind in "fc":
        close = (abs(operands[0][0] - last) <= SAFETY * carried) & (carried > 0)
        return _unknown(close | np.isnan(carried))
    return None if carried is None else carried * 0


def float_error(op: str, operands: Sequence[Value], result: Any, p: Precision) -> Any:
    """The bound for a floating-point `result`."""
    if op == "abs" and operands[0][0].dtype.kind == "c":
        # That is `hypot`, which rounds.
        error = added(operands[0][1], 8 * p.unit * result + p.tiny)
        return _past_infinity(op, operands, result, error)
    if op in _LIPSCHITZ:
        return operands[0][1]
    if op in ("min", "max"):
        errors = [error for _, error in operands if error is not None]
        (a, _), (b, _) = operands
        if some(zeros := (a == b) & (np.signbit(a) != np.signbit(b))):
            errors.append(zeros * p.tiny)  # Either sign may come out.
        return reduce(np.maximum, errors) if errors else None
    if op in RING:
        error = _ring_error(op, operands, result, p)
    else:
        error = added(_spread(op, operands, result), _own_error(op, operands, result, p))
    return error if error is None else _past_infinity(op, operands, result, error)


def _ring_error(op: str, operands: Sequence[Value], result: Any, p: Precision) -> Any:
    (a, a_error), (b, b_error) = operands
    if op == "*":
        carried = None if a_error is None else a_error * abs(b)
        if b_error is not None:
            carried = added(carried, b_error * added(abs(a), a_error))
    else:
        carried = added(a_error, b_error)
    size = abs(result)
    if op != "*":
        carried = added(carried, _unknown(size > p.huge))
    exact = is_whole(a)
    if not (some(exact) and some(also := is_whole(b))):
        return added(carried, size * p.unit + p.tiny)
    exact = exact & also & (size <= p.whole)
    if carried is not None:
        exact = exact & (carried == 0)
    return None if every(exact) else added(carried, np.where(exact, 0, size * p.unit + p.tiny)[()])


def _spread(op: str, operands: Sequence[Value], result: Any) -> Any:
    """How far the result moves when each operand moves by its error."""
    total = None
    data = [value for value, _ in operands]
    for number, (value, error) in enumerate(operands):
        if error is None:
            continue
        step = (2 * error).astype(value.real.dtype)
        moved: Any = 0.0
        for direction in (1, -1, 1j, -1j) if value.dtype.kind == "c" else (1, -1):
            other = OPERATIONS[op](*data[:number], value + direction * step, *data[number + 1 :])
            moved = np.maximum(moved, abs(other - result))
        # Across a pole or a whole period, the ends say nothing of what lies between.
        wild = op in _PERIODIC and step > 0.25
        if op in ("/", "//", "%", "fmod") and number == 1:
            wild = step >= abs(value)
        moved = np.where(wild, np.nan, moved / (1 if op in (*_EXACT, "//", "%") else 2))
        total = added(total, np.where(error == 0, 0.0, moved + error * 0)[()])
    return total


def _own_error(op: str, operands: Sequence[Value], result: Any, p: Precision) -> Any:
    first, last = operands[0][0], operands[-1][0]
    if op in _EXACT:
        # The sign of a NaN differs between devices.
        return _unknown(np.isnan(last)) if op == "copysign" else None
    size = abs(result)
    if op == "/":
        return 5 * p.unit * size + p.tiny
    if op == "fma":
        return 2 * p.unit * (size + abs(last)) + p.tiny
    if op in ("//", "%"):
        # Written with floor(a / b), these jump where the quotient is all but whole.
        quotient = first / last
        on_edge = abs(quotient - np.rint(quotient)) <= 8 * p.unit * abs(quotient)
        exact = is_whole(first) & is_whole(last) & (abs(first) <= p.whole)
        smooth = 8 * p.unit * (abs(first) + abs(last)) * (op == "%")
        return np.where(exact, 0.0, np.where(on_edge, np.nan, smooth))[()]
    if result.dtype.kind == "c" or op == "lgamma":
        size = (size + 1) * (1 + abs(first) + abs(last))
    return (6 if op in ("sqrt", "rsqrt") else 32) * p.unit * size + p.tiny


def _past_infinity(op: str, operands: Sequence[Value], result: Any, error: Any) -> Any:
    """An infinity or NaN is certain if it was handed down, or came from exact operands."""
    finite = np.isfinite(result)
    if every(finite):
        return error
    handed_down: Any = False
    signed: Any = True
    exact: Any = op not in RING  # Another order of the operations might not overflow.
    for value, bound in operands:
        certain = True if bound is None else bound == 0
        handed_down = handed_down | (certain & ~np.isfinite(value))
        exact = exact & certain
        # What an infinity meets must at least have a known sign.
        signed = signed & (certain | (SAFETY * added(bound, 0.0) < abs(value)))
    return np.where(finite, error, np.where(handed_down & signed | exact, 0.0, np.nan))[()]


def conversion_error(source: Value, result: Any) -> Any:
    """The bound after `source` has been cast, which gave `result`."""
    data, error = source
    if kind_of(data.dtype) == "f" and data.dtype.itemsize == 2:
        data = data.astype(np.float32)
    if kind_of(result.dtype) in "fc":
        if error is None or np.can_cast(data.dtype, result.dtype):
            return error
        dtype = DType(result.dtype.name)
        if dtype.is_half:
            return _half_error(abs(data.real).astype(np.float64), error, dtype)
        rounded = error + precision(dtype).unit * abs(result)
        return np.where(error == 0, 0.0, rounded)[()]
    if data.dtype.kind not in "fc":
        return error
    if result.dtype.kind == "b":
        return discrete_error("!=", [source, (data.dtype.type(0), None)])
    margin = 0.0 if error is None else SAFETY * error
    low, high = np.trunc(data.real - margin), np.trunc(data.real + margin)
    return _unknown((low != high) | (low != result))


def _half_error(size: Any, error: Any, dtype: DType) -> Any:
    """Everyday values reach both ends of float16's range. No conversion flushes to zero."""
    unit, limits = precision(dtype).unit, dtype.limits
    rounded = error + unit * size + float(limits.smallest_subnormal) / 2
    most = float(limits.max)
    overflows = size - SAFETY * error >= most * (1 + unit)
    rounded = np.where(size + SAFETY * error > most, np.nan, rounded)
    return np.where((error == 0) | overflows, 0.0, rounded)[()]


def shortening_error(source: Value, bits: int) -> Any:
    """The bound after `source` has been rounded to so many bits, if it has more."""
    data, error = source
    size = abs(data).astype(np.float64)
    tiny = precision(data.dtype.name).tiny
    fits = is_whole(np.frexp(size)[0] * 2**bits) & ((size == 0) | (size >= tiny)) | np.isnan(size)
    exact = fits if error is None else fits & (error == 0)
    return error if every(exact) else added(error, np.where(exact, 0, size / 2**bits + tiny)[()])


def sum_error(size: Any, count: Any, whole: Any, carried: Any, p: Precision) -> Any:
    """The bound for `count` terms, added in any order. The finite ones add up to `size`."""
    exact = whole & (size <= 2 * p.whole) & (True if carried is None else carried == 0)
    if every(exact):
        return None
    own = np.where(exact, 0.0, count * (p.unit * size + p.tiny))
    return added(carried, np.where(size > p.huge, np.nan, own)[()])


def jittered(value: Value, direction: int) -> Value:
    """`value`, moved by a few times its bound in place of carrying that bound.

    The move is a function of the data, so that what is computed twice comes out equal.
    """
    data, error = value
    if error is None or data.dtype.kind not in "fc":
        return value
    bits = np.asarray(abs(data), np.float64).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    draw = (bits >> np.uint64(56)) / 128.0 - 1
    move = direction * SAFETY * (draw + np.copysign(1, draw)) * np.where(error > 0, error, 0)
    return (data + move).astype(data.dtype)[()], _unknown(np.isnan(error))
