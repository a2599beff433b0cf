"""Atomic updates."""

from xfbench.backends.cfamily.atomics import as_operation, atomic_size, from_old
from xfbench.backends.cfamily.scalars import Scalars
from xfbench.ir.expr import Access, Expr


def atomic_update(scalars: Scalars, target: Access, value: Expr) -> list[str]:
    """The lines of `target = value` as one indivisible step."""
    dtype, space = target.dtype, scalars.kernel.arrays[target.name].space
    size, cell = atomic_size(target), scalars.element(target).code
    family, bits = ("atomic", "int") if size == 4 else ("atom", "long")
    if size == 8:
        scalars.helpers.extensions["cl_khr_int64_base_atomics"] = None
    found = as_operation(target, value)
    if found and dtype.is_integer and (size == 4 or found[0] in ("add", "sub")):
        return [f"{family}_{found[0]}(&{cell}, {scalars.exact(found[1]).code});"]
    c_type, new = scalars.helpers.c_type(dtype), from_old(scalars, target, value)
    address = f"(volatile __{space} {bits} *) &{cell}"
    # The first guess need not be right, and reading the cell to get one would be a data race.
    return [
        f"for ({bits} xb_seen = 0, xb_guess = 1; xb_seen != xb_guess; ) {{",
        "  xb_guess = xb_seen;",
        f"  {c_type} xb_old = as_{c_type}(xb_guess);",
        f"  xb_seen = {family}_cmpxchg({address}, xb_guess, as_{bits}({new}));",
        "}",
    ]
