"""Atomic updates."""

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


def _as_operation(target: Access, value: Expr) -> tuple[str, Expr] | None:
    """`value` as one of OpenCL's atomic operations on `target`, and its operand."""
    match value:
        case Binary(op, a, b) | Call(op, (a, b)) if op in _OPERATIONS:
            other = b if a == target else a if b == target and op != "-" else None
            if other is not None and target not in accesses(other):
                return _OPERATIONS[op], other
    return None


def atomic_update(scalars: Scalars, target: Access, value: Expr) -> list[str]:
    """The lines of `target = value` as one indivisible step."""
    dtype, space = target.dtype, scalars.kernel.arrays[target.name].space
    size, cell = dtype.itemsize, scalars.element(target).code
    if size not in (4, 8):
        raise CodegenError(f"An atomic update needs 4 or 8 bytes, but {target.name!r} is {dtype}.")
    family, bits = ("atomic", "int") if size == 4 else ("atom", "long")
    if size == 8:
        scalars.helpers.extensions["cl_khr_int64_base_atomics"] = None
    found = _as_operation(target, value)
    if found and dtype.is_integer and (size == 4 or found[0] in ("add", "sub")):
        return [f"{family}_{found[0]}(&{cell}, {scalars.exact(found[1]).code});"]

    def with_old(node: Expr) -> Expr:
        return Var(_OLD, dtype) if node == target else map_children(node, with_old)

    inner = replace(scalars, names={**scalars.names, _OLD: "xb_old"})
    c_type, new = scalars.helpers.c_type(dtype), inner.exact(with_old(value)).code
    address = f"(volatile __{space} {bits} *) &{cell}"
    # The first guess need not be right, and reading the cell to get one would be a data race.
    return [
        f"for ({bits} xb_seen = 0, xb_guess = 1; xb_seen != xb_guess; ) {{",
        "  xb_guess = xb_seen;",
        f"  {c_type} xb_old = as_{c_type}(xb_guess);",
        f"  xb_seen = {family}_cmpxchg({address}, xb_guess, as_{bits}({new}));",
        "}",
    ]
