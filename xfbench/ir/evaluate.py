"""Evaluating integer expressions and conditions, such as shapes and launch sizes."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from xfbench.errors import ArgumentError
from xfbench.ir.expr import Binary, Call, Const, Expr, Select, Unary, Var

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "and": lambda a, b: a and b,
    "or": lambda a, b: a or b,
    "min": min,
    "max": max,
    "abs": abs,
}


def evaluate(expr: Expr, values: Mapping[str, int]) -> int:
    """The value of `expr`, which reads no memory. A condition gives True or False."""
    if isinstance(expr, Const) and isinstance(expr.value, int):
        return expr.value
    if isinstance(expr, Var):
        if expr.name not in values:
            raise ArgumentError(f"The size {expr.name!r} has no value; give it in sizes=.")
        return values[expr.name]
    if isinstance(expr, Binary) and expr.op in _OPERATORS:
        left, right = evaluate(expr.left, values), evaluate(expr.right, values)
        if expr.op in ("//", "%") and right == 0:
            raise ArgumentError(f"`{expr}` divides by zero at these sizes.")
        return _OPERATORS[expr.op](left, right)  # type: ignore[no-any-return]
    if isinstance(expr, Call) and expr.function in _OPERATORS:
        return int(_OPERATORS[expr.function](*(evaluate(arg, values) for arg in expr.args)))
    if isinstance(expr, Unary) and expr.op != "~":
        operand = evaluate(expr.operand, values)
        return -operand if expr.op == "-" else not operand
    if isinstance(expr, Select):
        return evaluate(expr.then if evaluate(expr.condition, values) else expr.otherwise, values)
    raise ArgumentError(f"`{expr}` is not an integer expression in the sizes.")
