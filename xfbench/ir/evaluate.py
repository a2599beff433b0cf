"""Evaluating integer expressions and conditions, such as shapes and launch sizes."""

from collections.abc import Mapping

from xfbench.errors import ArgumentError
from xfbench.ir.expr import Binary, Call, Const, Expr, Select, Unary, Var, is_operation, operator_of
from xfbench.ir.operators import Family
from xfbench.ir.traverse import children


def evaluate(expr: Expr, values: Mapping[str, int]) -> int:
    """The value of `expr`, which reads no memory. A condition gives True or False."""
    if isinstance(expr, Const) and isinstance(expr.value, int):
        return expr.value
    if isinstance(expr, Var):
        if expr.name not in values:
            raise ArgumentError(f"The size {expr.name!r} has no value; give it in sizes=.")
        return values[expr.name]
    if isinstance(expr, Binary | Unary | Call) and (entry := operator_of(expr)).exact:
        arguments = [evaluate(child, values) for child in children(expr)]
        if is_operation(expr, "//", "%") and arguments[1] == 0:
            raise ArgumentError(f"`{expr}` divides by zero at these sizes.")
        if entry.family is not Family.FLOAT and not is_operation(expr, "**", "<<", ">>"):
            return entry.exact(*arguments)  # type: ignore[no-any-return]
    if isinstance(expr, Select):
        return evaluate(expr.then if evaluate(expr.condition, values) else expr.otherwise, values)
    raise ArgumentError(f"`{expr}` is not an integer expression in the sizes.")
