"""Atomic updates."""

from xfbench.backends.cfamily.atomics import as_operation, atomic_size, from_old
from xfbench.backends.cfamily.scalars import Scalars
from xfbench.ir.expr import Access, Expr


def atomic_update(scalars: Scalars, target: Access, value: Expr) -> list[str]:
    """The lines of `target = value` as one indivisible step."""
    dtype, cell = target.dtype, scalars.element(target).code
    bits = "unsigned" if atomic_size(target) == 4 else "unsigned long long"
    name, other = as_operation(target, value) or ("", value)
    if (dtype.is_integer and name) or (dtype.is_float and name in ("add", "sub")):
        operand, function = scalars.exact(other).code, f"atomic{name.capitalize()}"
        if dtype.is_float and name == "sub":
            return [f"atomicAdd(&{cell}, -({operand}));"]
        if dtype.is_float or dtype.itemsize == 4:
            return [f"{function}(&{cell}, {operand});"]
        if name == "sub":
            return [f"atomicAdd(({bits} *) &{cell}, 0 - ({bits}) ({operand}));"]
        wide = "long long" if dtype.is_signed and name in ("min", "max") else bits
        return [f"{function}(({wide} *) &{cell}, ({wide}) ({operand}));"]
    c_type, new = scalars.helpers.c_type(dtype), from_old(scalars, target, value)
    # The first guess need not be right, and reading the cell to get one would be a data race.
    return [
        f"for ({bits} xb_seen = 0, xb_guess = 1; xb_seen != xb_guess; ) {{",
        "  xb_guess = xb_seen;",
        f"  {c_type} const xb_old = xb_bits<{c_type}>(xb_guess), xb_new = {new};",
        f"  xb_seen = atomicCAS(({bits} *) &{cell}, xb_guess, xb_bits<{bits}>(xb_new));",
        "}",
    ]
