"""Mistakes of type that show without knowing the types that are left to be inferred."""

from collections.abc import Iterable, Mapping

from xfbench.frontend.text.tokens import Place
from xfbench.ir.expr import ZERO, Access, Binary, Call, Expr, Reduce, Unary
from xfbench.ir.operators import BITWISE
from xfbench.ir.traverse import children, walk
from xfbench.ir.types import is_complex, is_float, type_of

_ORDERED = ("<", "<=", ">", ">=", "//", "%", "min", "max", "floor", "ceil")


def check_types(exprs: Iterable[Expr], types: Mapping[str, str], place: Place) -> None:
    """Refuse expressions without rules that are wrong whatever else is inferred.

    `types` has the weak integer for each name whose type is open.
    """
    for expr in exprs:
        for node in walk(expr):
            _check(node, types, place)


def _check(node: Expr, types: Mapping[str, str], place: Place) -> None:
    if isinstance(node, Binary) and node.op in ("//", "%") and node.right == ZERO:
        raise place.error(f"`{node!s:.80}` divides by zero.", node.op)
    if isinstance(node, Access):
        word, whole = node.name, True
    elif isinstance(node, Binary | Unary | Reduce):
        word, whole = node.op, node.op in (*BITWISE, "~")
    elif isinstance(node, Call):
        word, whole = node.function, False
    else:
        return
    for part in children(node) if whole or word in _ORDERED else ():
        dtype = type_of(part, types)
        if is_complex(dtype) or (whole and is_float(dtype)):
            need = "whole numbers" if whole else "real numbers"
            what = f"An index of {word!r}" if isinstance(node, Access) else f"`{word}`"
            hint = {"^": " A power is written `**`."}.get(word, "")
            hint += " `//` divides whole numbers." if "/" in str(part) else ""
            raise place.error(f"{what} takes {need}, but `{part!s:.80}` is {dtype}.{hint}", word)
