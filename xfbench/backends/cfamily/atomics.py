"""What the atomic updates of all dialects have in common."""

from dataclasses import replace

from xfbench.backends.cfamily.scalars import Scalars
from xfbench.errors import CodegenError
from xfbench.ir.expr import Access, Binary, Call, Expr, Var
from xfbench.ir.traverse import accesses, map_children

_OPERATIONS = {
    "+": "add",
    "-": "sub",
    "min": "min",
    "max": "max",
    "&": "and",
    "|": "or",
    "^": "xor",
}
#: The old value inside a compare-and-swap loop. No user's name can be like it.
_OLD = "#old"


def as_operation(target: Access, value: Expr) -> tuple[str, Expr] | None:
    """`value` as one of the usual atomic operations on `target`, and its operand."""
    match value:
        case Binary(op, a, b) | Call(op, (a, b)) if op in _OPERATIONS:
            other = b if a == target else a if b == target and op != "-" else None
            if other is not None and target not in accesses(other):
                return _OPERATIONS[op], other
    return None


def atomic_size(target: Access) -> int:
    """The bytes of `target`, if it can be updated in one step."""
    if target.dtype.itemsize not in (4, 8):
        raise CodegenError(
            f"An atomic update needs 4 or 8 bytes, but {target.name!r} is {target.dtype}."
        )
    return target.dtype.itemsize


def from_old(scalars: Scalars, target: Access, value: Expr) -> str:
    """The text of `value`, with the variable `xb_old` in place of `target`."""

    def with_old(node: Expr) -> Expr:
        return Var(_OLD, target.dtype) if node == target else map_children(node, with_old)

    return replace(scalars, names={**scalars.names, _OLD: "xb_old"}).exact(with_old(value)).code
