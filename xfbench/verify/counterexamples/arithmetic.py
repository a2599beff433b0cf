"""The numbers in which witnesses are run."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from xfbench.ir.expr import Binary, Call, Cast, Const, Expr, Select, Unary
from xfbench.ir.operators import OPERATORS
from xfbench.ir.traverse import children
from xfbench.ir.types import INDEX, DType

#: Those that NumPy has by another name, or that Python's operator would refuse or get wrong.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{"/": np.divide, "//": np.floor_divide, "%": np.mod, "**": np.power},
    **{"min": np.fmin, "max": np.fmax, "rsqrt": lambda x: 1 / np.sqrt(x)},
    **{"erf": math.erf, "erfc": math.erfc, "tgamma": math.gamma, "lgamma": math.lgamma},
    "fma": lambda a, b, c: a * b + c,
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")},
}


def function(name: str, count: int) -> Any:
    """What computes an operator or function of `count` operands."""
    return _OPERATIONS.get(name) or OPERATORS[name, count].exact or getattr(np, name)


def converted(value: Any, dtype: DType) -> Any:
    """`value` as stored. Floating-point numbers all have 64 bits, so that order matters little.

    Only a rounding to 16 bits is made, since to lose or gain one changes what is computed.
    """
    if dtype.is_half:
        return np.float64(dtype.number(float(np.real(value))).real)
    if dtype.is_inexact:
        return np.complex128(value) if dtype.is_complex else np.float64(np.real(value))
    return np.array(np.real(value)).astype(dtype.numpy)[()]


def value_of(expr: Expr, leaf: Callable[[Expr], Any]) -> Any:
    """The value of `expr`, where `leaf` gives that of each variable, access and reduction."""
    match expr:
        case Select(condition, then, otherwise):
            return value_of(then if value_of(condition, leaf) else otherwise, leaf)
        case Binary(name) | Unary(name) | Call(name):
            result = function(name, len(parts := children(expr)))(
                *(value_of(x, leaf) for x in parts)
            )
        case Cast(_, operand):
            result = value_of(operand, leaf)
        case _:
            result = expr.value if isinstance(expr, Const) else leaf(expr)
    return int(result) if expr.dtype is INDEX else converted(result, expr.dtype)
