"""Taking products apart and regrouping them, without changing the type that they are done in."""

import functools
from collections.abc import Callable, Sequence

from xfbench.ir.expr import ONE, Binary, Cast, Expr, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand
from xfbench.ir.traverse import accesses
from xfbench.ir.types import is_complex, is_integer, real_part, stored, type_of, variable_types


def _product(factors: Sequence[Expr]) -> Expr:
    """The product of `factors`, from left to right."""
    return functools.reduce(lambda a, b: Binary("*", a, b), factors) if factors else ONE


def _typer(kernel: Kernel) -> Callable[[Expr], str] | None:
    """What gives the type of an expression; None while the type of an input is open."""
    inputs = (array.dtype for array in kernel.arrays.values() if array.is_input)
    if None in (*inputs, *kernel.scalars.values()):
        return None
    types = variable_types(kernel)
    return lambda expr: stored(type_of(expand(expr, kernel), types))


def factors_of(kernel: Kernel, term: Expr) -> list[Expr]:
    """The factors of `term`. A product that wraps around in a narrower type stays whole."""
    if (typed := _typer(kernel)) is None:
        return operands(term, "*")
    wide = typed(term)

    def parts(expr: Expr) -> list[Expr]:
        if not (isinstance(expr, Binary) and expr.op == "*"):
            return [expr]
        wraps = is_integer(typed(expr)) and typed(expr) != wide and accesses(expand(expr, kernel))
        return [expr] if wraps else parts(expr.left) + parts(expr.right)

    return parts(term)


def part_of(kernel: Kernel, term: Expr, factors: Sequence[Expr], summed: bool = False) -> Expr:
    """The product of some factors of `term`, in arithmetic as wide as that of the whole."""
    typed = _typer(kernel)
    if typed and len(factors) + summed > 1:
        wide, start = real_part(typed(term)), typed(_product(factors[:2]))
        if real_part(start) != wide:
            factors = [Cast(typed(term) if is_complex(start) else wide, factors[0]), *factors[1:]]
    return _product(factors)
