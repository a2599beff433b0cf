"""The functions of math.h and stdlib.h."""

from collections.abc import Callable

from xfbench.frontend.c.arithmetic import Arithmetic
from xfbench.frontend.c.values import DOUBLE, FLOAT, INT, LONG, Value
from xfbench.ir.expr import Binary, Call, Cast, Const, Expr, Select, Unary, compare
from xfbench.ir.operators import FLOAT_FUNCTIONS


def _round(x: Expr) -> Expr:
    """Halves go away from 0."""
    whole = Call("trunc", (x,))
    is_up = compare(Call("abs", (x - whole,)), ">=", Const(0.5))
    return Select(is_up, whole + Call("sign", (x,)), whole)


def _function(name: str) -> Callable[..., Expr]:
    return lambda *args: Call(name, args)


#: Each function on doubles, with its number of arguments. With an `f` it is that on floats.
_REAL: dict[str, tuple[int, Callable[..., Expr]]] = {
    **{name: (count, _function(name)) for name, count in FLOAT_FUNCTIONS.items()},
    "fabs": (1, _function("abs")),
    "fmin": (2, _function("min")),
    "fmax": (2, _function("max")),
    "nearbyint": (1, _function("rint")),
    "round": (1, _round),
    "pow": (2, lambda a, b: Binary("**", a, b)),
    "fdim": (2, lambda a, b: Select(compare(a, "<=", b), Const(0.0), a - b)),
}
_TO_LONG = {"lround": "round", "llround": "round", "lrint": "rint", "llrint": "rint"}
_ABSOLUTE = {"abs": INT, "labs": LONG, "llabs": LONG}


def library_call(
    math: Arithmetic, name: str, count: int, argument: Callable[[int], Value]
) -> Value | None:
    """The value of a call with `count` arguments, or None if there is no such function."""
    if name in _ABSOLUTE and count == 1:
        return Value(
            Call("abs", (math.convert(argument(0), _ABSOLUTE[name]).expr,)), _ABSOLUTE[name]
        )
    if name in ("min", "max", "MIN", "MAX") and count == 2:
        a, b = argument(0), argument(1)
        return math.binary(name.lower(), a, b)
    if name in ("isnan", "isinf", "isfinite") and count == 1:
        x = argument(0)
        x = x if x.dtype.is_float else math.convert(x, DOUBLE)
        either = Binary("or", Call("isnan", (x.expr,)), Call("isinf", (x.expr,)))
        return Value(Unary("not", either) if name == "isfinite" else Call(name, (x.expr,)), INT)
    is_double = name in _REAL or name in _TO_LONG
    base, dtype = (name, DOUBLE) if is_double else (name.removesuffix("f"), FLOAT)
    arity, build = _REAL.get(_TO_LONG.get(base, base), (None, _round))
    if arity != count:
        return None
    args = [math.convert(argument(number), dtype).expr for number in range(count)]
    if base == "pow" and all(math.kind(arg) is not dtype for arg in args):
        args[0] = Cast(dtype, args[0])
    value = Value(build(*args), dtype)
    return math.convert(value, LONG) if base in _TO_LONG else value
