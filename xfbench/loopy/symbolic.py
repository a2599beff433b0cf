"""What scripts ask of expressions."""

from typing import TYPE_CHECKING

from xfbench.errors import ArgumentError
from xfbench.ir.expr import Access, Expr, Reduce, RuleCall, Var
from xfbench.ir.traverse import children
from xfbench.loopy.diagnostic import no_attribute

__all__ = ["get_dependencies"]


def get_dependencies(expr: object) -> frozenset[str]:
    """The names of the variables, arrays and rules in `expr`, without its reductions' loops."""
    if isinstance(expr, Reduce):
        return get_dependencies(expr.body).difference(expr.loops)
    if isinstance(expr, Expr):
        own = [expr.name] if isinstance(expr, Var | Access | RuleCall) and expr.name else []
        return get_dependencies(children(expr)).union(own)
    if isinstance(expr, tuple | list):
        return frozenset().union(*map(get_dependencies, expr))
    if isinstance(expr, int | float | complex):
        return frozenset()
    if isinstance(name := getattr(expr, "name", None), str):
        return frozenset([name])
    raise ArgumentError(f"get_dependencies takes an expression of a kernel, not {expr!r:.80}.")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise no_attribute("loopy.symbolic", name)
