"""Arithmetic on literals alone, which is Python's: in float32, `1 - 0.999` would lose digits."""

from xfbench.caching import cached
from xfbench.ir.expr import Binary, Const, Expr, Unary, is_operation, operator_of
from xfbench.ir.operators import ARITHMETIC, BITWISE
from xfbench.ir.traverse import children, free_variables, walk
from xfbench.ir.types import Number

#: Past the range of every type. A larger number is not worked out, and no back end takes it.
_BITS = 2048


@cached()
def exact(expr: Expr) -> Number | None:
    """The value of `expr`, if it is such arithmetic and Python gives it the kernel's meaning."""
    if isinstance(expr, Const):
        return expr.value
    if not (isinstance(expr, Binary | Unary) and expr.op in (*ARITHMETIC, *BITWISE, "~")):
        return None
    values = [value for value in map(exact, children(expr)) if value is not None]
    compute = operator_of(expr).exact
    if len(values) < len(children(expr)) or bool in map(type, values) or compute is None:
        return None
    a, b = values[0], values[-1]
    if isinstance(a, int) and isinstance(b, int) and expr.op != "/":
        if expr.op in ("**", "<<", ">>") and b < 0:
            return None
        bits = {"**": (a.bit_length() - 1) * b, "<<": b}.get(expr.op, 0)
        if bits + a.bit_length() + b.bit_length() > _BITS:
            return None
    try:
        result: Number = compute(*values)
    except (ArithmeticError, TypeError):
        return None
    # A root of a negative real number is NaN in a kernel.
    return None if isinstance(result, complex) and complex not in map(type, values) else result


def whole(expr: Expr) -> int | None:
    """`exact`, if that is an integer."""
    value = exact(expr)
    return value if type(value) is int else None


def outgrows(weak: Expr) -> bool:
    """Whether a weak integer holds a power such as `2**i`, which soon leaves 64 bits behind.

    Where it meets a float it is computed as one, so that `x/2**i` is what Python makes it.
    """
    if not isinstance(weak, Binary | Unary) or whole(weak) is not None:
        return False
    if isinstance(weak, Binary) and weak.op == "**":
        exponent = whole(weak.right)
        if (exponent or 0) > 0 and not free_variables(weak):
            return False
        return whole(weak.left) not in (-1, 1) and (exponent is None or not 0 <= exponent <= 2)
    growing = sum(map(outgrows, children(weak)))
    if weak.op == "-" and growing == 2 and _is_polynomial(weak):
        return False  # In `(i + 1)**3 - i**3` the digits that a float would keep cancel.
    return weak.op in ("+", "-", "*") and growing > 0


def _is_polynomial(weak: Expr) -> bool:
    exponents = (whole(children(node)[1]) for node in walk(weak) if is_operation(node, "**"))
    return all(exponent is not None and exponent >= 0 for exponent in exponents)
