"""Narrowing what a kernel is for: its sizes, assumptions and types."""

import math
from collections.abc import Mapping
from dataclasses import replace

from xfbench.errors import TransformError, unknown_name
from xfbench.frontend import parse_conditions
from xfbench.ir.expr import Const
from xfbench.ir.kernel import Kernel
from xfbench.ir.retyping import stored_as, with_types
from xfbench.ir.steps import transform
from xfbench.ir.text import conditions_text
from xfbench.ir.traverse import free_variables, substitute
from xfbench.ir.types import BOOL, DType, Number, parse_dtype
from xfbench.poly.sets import domain_set, split_domain
from xfbench.transforms.arguments import Query, known_names, name_list, whole_number
from xfbench.transforms.query import select


def _consistent(kernel: Kernel, before: Kernel, request: str) -> Kernel:
    """`kernel`, unless no sizes are left: then anything at all could be proved of it."""
    if domain_set(kernel, (), ()).empty:
        known = [conditions_text(c.expr for c in before.assumptions)]
        known += [f"{name} = {value}" for name, value in before.fixed.items()]
        raise TransformError(
            f"{request} contradicts what is known of the sizes: "
            f"{' and '.join(filter(None, known)) or 'nothing'}."
        )
    return replace(
        kernel, assumptions=tuple(c for c in kernel.assumptions if free_variables(c.expr))
    )


@transform
def fix_parameters(kernel: Kernel, /, *, within: Query = None, **value_dict: float) -> Kernel:
    """Replace sizes or scalar arguments by numbers.

    From here on the kernel is judged against the original at these values.

    Args:
        within: If given, it must match every statement: a size has one value in a kernel.
        value_dict: The values, by name, as in `n=16`.

    Example:
        `fix_parameters(k, n=16)` turns `0 <= i < n` into `0 <= i < 16`, and `n` is no longer an
        argument.
    """
    if len(select(kernel, within)) < len(kernel.statements):
        raise TransformError("A parameter cannot be fixed for only some of the statements.")
    values: dict[str, Number] = {}
    for key, value in value_dict.items():
        for name in name_list(key):
            if name in kernel.sizes:
                values[name] = whole_number(value, f"The size {name!r}")
            elif name in kernel.scalars:
                values[name] = _scalar_value(name, value, kernel.stated_type(name))
            elif name not in kernel.fixed:
                known = (*kernel.sizes, *kernel.scalars)
                raise TransformError(unknown_name("size or scalar argument", name, known))
            elif kernel.fixed[name] != value:
                raise TransformError(f"{name!r} is already fixed to {kernel.fixed[name]}.")
    request = ", ".join(f"{name} = {value}" for name, value in values.items())
    typed = with_types(kernel, {name: n for name, n in values.items() if name in kernel.scalars})
    return _consistent(typed.with_fixed(values), kernel, request)


def _scalar_value(name: str, value: object, dtype: DType | None) -> Number:
    if dtype and dtype.is_integer:
        number, bounds = whole_number(value, f"The {dtype} argument {name!r}"), dtype.range
        if not bounds[0] <= number <= bounds[1]:
            raise TransformError(f"{number} does not fit the {dtype} argument {name!r}.")
        return number
    if isinstance(value, int) and not isinstance(value, bool):
        whole_number(value, f"The argument {name!r}")
    elif not isinstance(value, bool | float) or not math.isfinite(value):
        raise TransformError(f"The argument {name!r} must be a finite number, not {value!r}.")
    return value if dtype is None else bool(value) if dtype is BOOL else float(value)


@transform
def assume(kernel: Kernel, assumptions: str) -> Kernel:
    """Promise something about the sizes. Code and proof rely on it, and a run checks it.

    Args:
        assumptions: Affine conditions on the sizes, in isl's notation.

    Example:
        After `split_iname(k, "i", 4)`, `assume(k, "n mod 4 = 0")` turns

            for i_outer
              for i_inner      # up to min(3, n - 4*i_outer - 1)

        into

            for i_outer
              for i_inner      # up to 3
    """
    conditions = parse_conditions(assumptions, (*kernel.sizes, *kernel.fixed))
    fixed = {name: Const(value) for name, value in kernel.fixed.items()}
    added = kernel.new_constraints(substitute(condition, fixed) for condition in conditions)
    if split_domain(added, kernel)[1]:
        raise TransformError(f"The assumption {assumptions!r} is not affine in the sizes.")
    narrowed = replace(kernel, assumptions=(*kernel.assumptions, *added))
    return _consistent(narrowed, kernel, f"The assumption {assumptions!r}")


@transform
def add_dtypes(kernel: Kernel, dtype_dict: Mapping[str, object]) -> Kernel:
    """Give types to arrays and scalar arguments that have none yet.

    Args:
        dtype_dict: The types, by name, as in `{"a,b": "float32"}`.

    Example:
        `add_dtypes(k, {"a": "float32"})` turns `a: inferred[n]` into `a: float32[n]`, and what is
        computed from `a` follows.
    """
    if not isinstance(dtype_dict, dict):
        raise TransformError(f"Expected types such as {{'a': 'float32'}}, not {dtype_dict!r}.")
    known, types = (*kernel.types, *kernel.sizes, *kernel.fixed), dict[str, DType]()
    for names, given in dtype_dict.items():
        dtype = parse_dtype(given)
        for name in known_names(names, "array or scalar argument", known):
            if name in kernel.sizes and not dtype.is_integer:
                raise TransformError(f"The size {name!r} is an integer, and cannot be {dtype}.")
            if name not in kernel.types:
                continue
            stated = kernel.stated_type(name) if kernel.is_original(name) else None
            if (stated := types.setdefault(name, stated or dtype)) != dtype:
                raise TransformError(f"{name!r} already has the type {stated}, not {dtype}.")
    own = {name: dtype for name, dtype in types.items() if kernel.is_original(name)}
    helpers = {name: dtype for name, dtype in types.items() if name not in own}
    return stored_as(with_types(kernel, own), helpers)
