"""Atomic updates."""

from xfbench.backends.cfamily.atomics import as_operation, from_old
from xfbench.backends.cfamily.scalars import Scalars
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Expr

_OPERATORS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}


def atomic_update(scalars: Scalars, target: Access, value: Expr) -> list[str]:
    """The lines of `target = value` as one indivisible step."""
    dtype, cell = target.dtype, scalars.element(target).code
    if scalars.kernel.arrays[target.name].space == Space.LOCAL:
        return [scalars.assignment(target, value)]  # One thread runs the whole group.
    if dtype.is_complex:
        return ["#pragma omp critical", scalars.assignment(target, value)]
    name, operand = as_operation(target, value) or ("", value)
    # Signed overflow is undefined even here.
    if name in _OPERATORS and not (dtype.is_integer and name in ("add", "sub")):
        return ["#pragma omp atomic", f"{cell} {_OPERATORS[name]}= {scalars.exact(operand).code};"]
    if name in _OPERATORS:
        return [f"__atomic_fetch_{name}(&{cell}, {scalars.exact(operand).code}, __ATOMIC_RELAXED);"]
    return [
        "{",
        f"  {scalars.helpers.c_type(dtype)} xb_old, xb_new;",
        f"  __atomic_load(&{cell}, &xb_old, __ATOMIC_RELAXED);",
        f"  do xb_new = {from_old(scalars, target, value)};",
        f"  while (!__atomic_compare_exchange(&{cell}, &xb_old, &xb_new, 1,",
        "                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED));",
        "}",
    ]
