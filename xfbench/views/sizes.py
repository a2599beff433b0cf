"""The sizes that a user gives, and those at which to time a kernel where there are none."""

import math
from collections.abc import Iterable, Mapping

from xfbench.analysis.arguments import whole_numbers
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.affine import integer_value, linear
from xfbench.ir.expr import Binary, Var, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Statement
from xfbench.views.coordinates import sizes_near

#: At default sizes, about so many instances run and so many elements are in an array.
_INSTANCES, _ELEMENTS = 2**27, 2**22


def constant_lengths(statement: Statement) -> dict[str, int]:
    """About how long each loop is that has a number for both of its bounds."""
    ends: dict[str, list[int]] = {}
    for constraint in statement.constraints:
        for part in operands(constraint.expr, "and"):
            if isinstance(part, Binary) and part.op in ("<", "<=", ">", ">="):
                form = linear(part.left - part.right)
                if len(form.terms) == 1:
                    ((atom, coefficient),) = form.terms.items()
                    if isinstance(atom, Var) and atom.name in statement.nest:
                        ends.setdefault(atom.name, []).append(-form.constant // coefficient)
    return {loop: max(max(e) - min(e), 1) for loop, e in ends.items() if len(e) > 1}


def _side(lengths: Iterable[int | None], budget: int) -> float:
    """How long each unknown side of a box may be for its volume to be `budget`."""
    sides = list(lengths)
    known, unknown = math.prod(max(side or 1, 1) for side in sides), sides.count(None)
    return (budget / known) ** (1 / unknown) if unknown else _ELEMENTS


def known(given: object, *kernels: Kernel) -> dict[str, int]:
    """`given` as sizes that one of the kernels has or had."""
    sizes = whole_numbers(given)
    names = dict.fromkeys(n for kernel in kernels for state in kernel.states for n in state.sizes)
    for name in sizes:
        if name not in names:
            raise ArgumentError(unknown_name("size", name, names))
    return sizes


def completed(kernel: Kernel, given: Mapping[str, int]) -> dict[str, int]:
    """`given`, and for each other size of `kernel` one at which it runs in a moment."""
    sizes = dict(given)
    if all(name in sizes for name in kernel.sizes):
        return sizes
    original = kernel.states[0]
    sides = [_side(map(constant_lengths(s).get, s.nest), _INSTANCES) for s in original.statements]
    sides += [_side(map(integer_value, a.shape), _ELEMENTS) for a in original.arrays.values()]
    target = 2 ** int(math.log2(max(min(sides, default=2), 2)) + 1e-9)
    return sizes | sizes_near(kernel, target, sizes)


def checked(kernel: Kernel, given: object) -> dict[str, int]:
    """`given` as sizes that `kernel` has or had, and that its assumptions allow."""
    sizes = known(given, kernel)
    sizes_near(kernel, 0, sizes)
    return sizes
