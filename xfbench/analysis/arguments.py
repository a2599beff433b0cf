"""Checking the arguments that the analyses share."""

import numbers
from collections.abc import Collection, Mapping

from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.names import canonical
from xfbench.poly.sets import make_set, split_domain


def a_kernel(value: object, function: str) -> Kernel:
    """`value`, which must be a kernel."""
    if not isinstance(value, Kernel):
        raise ArgumentError(f"{function} takes a kernel first, not {type(value).__name__}.")
    return value


def a_name(value: object, kind: str, known: Collection[str]) -> str:
    """`value` as the kernel spells it, which must be one of `known`."""
    value = canonical(value)
    if not isinstance(value, str) or value not in known:
        raise ArgumentError(unknown_name(kind, value, known))
    return value


def given_sizes(kernel: Kernel, sizes: object) -> dict[str, int]:
    """A value for each size of `kernel`. Scalars, and sizes that a step fixed, are passed over."""
    sizes = {} if sizes is None else sizes
    if not isinstance(sizes, Mapping):
        raise ArgumentError(f"sizes= takes a dict such as {{'n': 1024}}, not {sizes!r}.")
    sizes = {canonical(name): value for name, value in sizes.items()}
    for name in sizes:
        if name not in kernel.scalars and name not in kernel.fixed:
            a_name(name, "size", kernel.sizes)
    values = {}
    for name in kernel.sizes:
        if name not in sizes:
            raise ArgumentError(f"The size {name!r} has no value; give it in sizes=.")
        if isinstance(sizes[name], bool) or not isinstance(sizes[name], numbers.Integral):
            raise ArgumentError(f"The size {name!r} must be a whole number, not {sizes[name]!r}.")
        values[name] = int(sizes[name])
    for assumption in split_domain(kernel.assumptions, kernel)[0]:
        if not evaluate(assumption, values):
            raise ArgumentError(f"The sizes {values} break the assumption `{assumption}`.")
    return values


def some_sizes(kernel: Kernel, sizes: object, near: int) -> dict[str, int]:
    """`sizes`, or if there are none, the smallest from `near` on that the assumptions allow."""
    if sizes is not None or not kernel.sizes:
        return given_sizes(kernel, sizes)
    allowed = make_set(kernel.sizes, split_domain(kernel.assumptions, kernel)[0], ())
    if allowed.empty:
        raise ArgumentError("No sizes satisfy the kernel's assumptions.")
    for name in kernel.sizes:
        for least in (near, near // 16, 1, -near):
            narrowed = allowed & make_set(kernel.sizes, [compare(Var(name), ">=", least)], ())
            if not narrowed.empty:
                allowed = narrowed
                break
    return dict(zip(kernel.sizes, allowed.first() or (), strict=True))
