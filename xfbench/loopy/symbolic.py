"""What scripts ask of expressions."""

from typing import TYPE_CHECKING, Any

from xfbench.errors import ArgumentError
from xfbench.ir.expr import Access, Expr, Reduce, RuleCall, Var
from xfbench.ir.traverse import children
from xfbench.loopy.diagnostic import no_attribute
from xfbench.loopy.expressions import Reduction, TypeCast, pymbolic, text_of

__all__ = ["Reduction", "TypeCast", "get_dependencies", "parse"]


def parse(text: str) -> Any:
    """`text` as an expression of pymbolic's."""
    return pymbolic().parse(text)


def _mapper(name: str) -> type:
    """One of pymbolic's mappers, which takes a kernel's expressions too."""
    base = getattr(pymbolic(".mapper"), name)

    def call(self: Any, expr: Any, *args: Any, **kwargs: Any) -> Any:
        expr = parse(text_of(expr)) if isinstance(expr, Expr) else expr
        return base.__call__(self, expr, *args, **kwargs)

    return type(name, (base,), {"__call__": call})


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
    if hasattr(expr, "mapper_method") and not hasattr(expr, "name"):
        find = pymbolic(".mapper.dependency").DependencyMapper(composite_leaves=False)
        return get_dependencies(list(find(expr)))
    if isinstance(name := getattr(expr, "name", None), str):
        return frozenset([name])
    raise ArgumentError(f"get_dependencies takes an expression of a kernel, not {expr!r:.80}.")


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("CombineMapper", "IdentityMapper", "WalkMapper"):
            return _mapper(name)
        raise no_attribute("loopy.symbolic", name)
