"""What operators and functions compute. Operands are NumPy arrays or scalars of any shape."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from xfbench.ir.operators import INFIX

#: Data, and a bound on its distance from what exact arithmetic would give. The bound is None
#: where that is zero throughout, and NaN where nothing is known.
Value = tuple[Any, Any]


def converted(data: Any, dtype: np.dtype[Any]) -> Any:
    """`data` in another type, as a cast in C gives it."""
    if not isinstance(data, np.ndarray | np.generic):
        data = np.asarray(data)[()]
    if data.dtype.kind == "c" and dtype.kind not in "cb":
        data = data.real
    return data if data.dtype == dtype else data.astype(dtype)


def some(mask: Any) -> bool:
    """Whether any lane is set. It is quicker than NumPy on scalars."""
    return bool(mask.any() if isinstance(mask, np.ndarray) else mask)


def every(mask: Any) -> bool:
    """Whether all lanes are set."""
    return bool(mask.all() if isinstance(mask, np.ndarray) else mask)


def added(first: Any, second: Any) -> Any:
    """The sum of two error bounds."""
    return second if first is None else first if second is None else first + second


def _at_pole(x: float) -> float:
    """The gamma function where it has no finite value."""
    return math.copysign(math.inf, x) if x == 0 else math.nan


def _elementwise(function: Callable[[float], float]) -> Callable[[Any], Any]:
    def total(x: float) -> float:
        try:
            return function(x)
        except OverflowError:
            return math.inf
        except ValueError:
            return math.inf if function is math.lgamma else _at_pole(x)

    vectorised = np.vectorize(total, otypes=[np.float64])
    return lambda x: vectorised(x).astype(x.dtype)[()]


def _power(base: Any, exponent: Any) -> Any:
    if exponent.dtype.kind != "i":
        return np.power(base, exponent)
    # NumPy refuses a negative exponent. Of such a fraction, a whole number keeps only 1 and -1.
    result = np.power(base, np.where(exponent < 0, exponent & 1, exponent))
    return result * ((exponent >= 0) | (abs(base) == 1))


_SAME_NAME = "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh floor ceil"
_SAME_NAME += " trunc rint hypot copysign fmod real imag isnan isinf"

OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: entry.exact for name, entry in INFIX.items() if entry.exact},
    "**": _power,
    "negative": np.negative,
    "~": operator.invert,
    "abs": abs,
    "sign": lambda x: x if x.dtype == bool else np.sign(x),
    "conj": lambda x: np.conj(x) if x.dtype.kind == "c" else x,
    "min": np.fmin,
    "max": np.fmax,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "fma": lambda a, b, c: a * b + c,
    "erf": _elementwise(math.erf),
    "erfc": _elementwise(math.erfc),
    "tgamma": _elementwise(math.gamma),
    "lgamma": _elementwise(math.lgamma),
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{n}": getattr(np, f"arc{n}") for n in "sin cos tan sinh cosh tanh tan2".split()},  # noqa: SIM905
}
