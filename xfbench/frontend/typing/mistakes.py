"""Mistakes of type that show without knowing the types that are left to be inferred."""

from collections.abc import Iterable

from xfbench.frontend.typing.promotion import Promotion, is_whole, stored
from xfbench.ir.expr import (
    ZERO,
    Access,
    Binary,
    Call,
    Expr,
    Reduce,
    Unary,
    is_operation,
    operation,
    operator_of,
)
from xfbench.ir.operators import Family
from xfbench.ir.places import Place, error_at
from xfbench.ir.traverse import accesses, children, walk
from xfbench.ir.types import DType


def check_types(exprs: Iterable[Expr], kind: Promotion, place: Place | None) -> None:
    """Refuse expressions without rules that are wrong whatever else is inferred.

    `kind` takes each name whose type is open for a weak integer.
    """
    for expr in exprs:
        for node in walk(expr):
            _check(node, kind, place)


def _may_be_unsigned(expr: Expr, kind: Promotion) -> bool:
    """uint64 and a signed type make a float, but an array whose type is open may be uint64 too."""
    unsigned = {access.name: DType.UINT64 for access in accesses(expr)}
    return is_whole(Promotion({**unsigned, **kind.types})(expr))


def _check(node: Expr, kind: Promotion, place: Place | None) -> None:
    if isinstance(node, Binary) and node.op in ("//", "%") and node.right == ZERO:
        raise error_at(place, f"`{node!s:.80}` divides by zero.", node.op)
    if isinstance(node, Access):
        word, whole, real = node.name, True, True
    elif isinstance(node, Binary | Unary | Call):
        entry = operator_of(node)
        word, whole, real = str(operation(node)), entry.family is Family.BITWISE, entry.ordered
    elif isinstance(node, Reduce):
        word, whole, real = node.op, False, node.op in ("min", "max")
    else:
        return
    for part in children(node) if whole or real else ():
        dtype = stored(kind(part))
        if isinstance(node, Access) and kind.is_whole(part):
            continue
        if dtype.is_complex or (whole and dtype.is_float and not _may_be_unsigned(part, kind)):
            need = "whole numbers" if whole else "real numbers"
            what = f"An index of {word!r}" if isinstance(node, Access) else f"`{word}`"
            hint = {"^": " A power is written `**`."}.get(word, "")
            hint += (
                " `//` divides whole numbers."
                if any(is_operation(n, "/") for n in walk(part))
                else ""
            )
            found = kind(part).value
            raise error_at(
                place, f"{what} takes {need}, but `{part!s:.80}` is {found}.{hint}", word
            )
