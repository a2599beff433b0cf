"""Checking the arguments that the analyses share."""

import numbers
from collections.abc import Collection, Mapping

from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Var, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.names import canonical
from xfbench.poly.bounds import constant_range
from xfbench.poly.relations import Points
from xfbench.poly.sets import make_set, split_domain


def a_flag(value: object, name: str) -> bool:
    """`value`, which the argument `name` must give as True or False."""
    if not isinstance(value, bool):
        raise ArgumentError(f"{name} must be True or False, not {value!r}.")
    return value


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


def whole_numbers(given: object, what: str = "sizes") -> dict[str, int]:
    """A user's dict of integers by name. None stands for an empty one."""
    if not isinstance(given, Mapping | None):
        raise ArgumentError(f"{what}= takes a dict such as {{'n': 1024}}, not {given!r}.")
    for name, value in (given or {}).items():
        whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if not whole or abs(int(value)) >= 2**62:
            raise ArgumentError(f"The value of {name!r} must be a whole number, not {value!r}.")
    return {canonical(str(name)): int(value) for name, value in (given or {}).items()}


def fixed_sizes(kernel: Kernel) -> dict[str, int]:
    """The sizes of the original that a step has replaced by numbers."""
    original = kernel.states[0].sizes
    return {name: int(value.real) for name, value in kernel.fixed.items() if name in original}


def chosen_sizes(kernel: Kernel, sizes: object) -> dict[str, int]:
    """The sizes of `kernel` in `sizes`. Scalars, and sizes that a step fixed, are passed over."""
    if isinstance(sizes, Mapping):
        spare = {*kernel.scalars, *kernel.fixed}
        sizes = {name: value for name, value in sizes.items() if canonical(name) not in spare}
    return {a_name(n, "size", kernel.sizes): value for n, value in whole_numbers(sizes).items()}


def given_sizes(kernel: Kernel, sizes: object) -> dict[str, int]:
    """As `chosen_sizes`, with a value for each size, and values that meet the assumptions."""
    chosen = chosen_sizes(kernel, sizes)
    if missing := [name for name in kernel.sizes if name not in chosen]:
        raise ArgumentError(f"The size {missing[0]!r} has no value; give it in sizes=.")
    values = {name: chosen[name] for name in kernel.sizes}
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


def nearest_allowed(
    kernel: Kernel, wish: Mapping[str, int], pinned: Mapping[str, int]
) -> dict[str, int] | None:
    """Sizes that meet the assumptions: `pinned`, and each other the least that is not below its
    wish, or else the greatest. None if none are found."""
    sizes = {name: pinned.get(name, wish.get(name, 1)) for name in kernel.sizes}
    if all(evaluate(c.expr, sizes) for c in kernel.assumptions):
        return sizes

    def where(name: str, op: str) -> Points:
        return make_set(kernel.sizes, [compare(Var(name), op, sizes[name])], ())

    allowed = make_set(kernel.sizes, split_domain(kernel.assumptions, kernel)[0], ())
    for name in sorted(kernel.sizes, key=lambda name: name not in pinned):
        if name not in pinned and not allowed.empty:
            above, number = allowed & where(name, ">="), kernel.sizes.index(name)
            sizes[name] = (
                constant_range(allowed if above.empty else above, number)[above.empty] or 0
            )
        allowed &= where(name, "==")
    return sizes if all(evaluate(c.expr, sizes) for c in kernel.assumptions) else None
