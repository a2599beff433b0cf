"""What scripts ask of expressions."""

from xfbench.errors import ArgumentError
from xfbench.ir.expr import Access, Expr, RuleCall
from xfbench.ir.traverse import free_variables, walk
from xfbench.loopy.diagnostic import no_attribute

__all__ = ["get_dependencies"]


def get_dependencies(expr: object) -> frozenset[str]:
    """The names of the variables, arrays and rules in `expr`, without its reductions' loops."""
    if isinstance(expr, Expr):
        named = (node.name for node in walk(expr) if isinstance(node, Access | RuleCall))
        return frozenset(free_variables(expr).union(named) - {""})
    if isinstance(expr, tuple | list):
        return frozenset().union(*map(get_dependencies, expr))
    if isinstance(expr, int | float | complex):
        return frozenset()
    if isinstance(name := getattr(expr, "name", None), str):
        return frozenset([name])
    raise ArgumentError(f"get_dependencies takes an expression of a kernel, not {expr!r:.80}.")


def __getattr__(name: str) -> object:
    raise no_attribute("loopy.symbolic", name)
