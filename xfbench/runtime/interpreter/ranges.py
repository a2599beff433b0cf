"""The values that a loop must try. They may be too many: each statement tests its own domain."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from xfbench.errors import ArgumentError
from xfbench.ir.affine import is_affine, is_affine_condition
from xfbench.ir.expr import Call, Const, Expr, Reduce, Var, compare
from xfbench.ir.traverse import accesses, free_variables, map_children, reductions, substitute
from xfbench.ir.types import INDEX
from xfbench.poly.bounds import solved_for
from xfbench.poly.sets import convex_cover, inequalities, make_set
from xfbench.runtime.interpreter.values import some

_FAR = 2**62
_BEYOND_LOOPS = 2**52


@dataclass(frozen=True)
class Bounds:
    """A loop runs from the greatest `lower` to the least `upper`, in lanes where `guards` hold.

    The guards keep a bound that is read from an array from being read where it has no meaning.
    """

    lower: tuple[Expr, ...]
    upper: tuple[Expr, ...]
    guards: tuple[Expr, ...]


def loop_bounds(
    conditions: Sequence[Expr],
    loops: Sequence[str],
    known: Collection[str],
    changing: Collection[str] = (),
) -> list[Bounds]:
    """Bounds whose union holds `loops[0]`, given the integers `known` and with the rest free.

    Arrays in `changing` are written inside the loop, and so give no bound.
    """
    names = {*loops, *known}
    unknowns: dict[Expr, Var] = {}

    def fixed(expr: Expr) -> bool:
        steady = not any(access.name in changing for access in accesses(expr))
        return steady and free_variables(expr).isdisjoint(loops)

    def abstracted(expr: Expr) -> Expr:
        if is_affine(expr, names) or is_affine_condition(expr, names):
            return expr
        if expr.dtype is INDEX and fixed(expr):
            return unknowns.setdefault(expr, Var(f"#{len(unknowns)}"))
        return expr if isinstance(expr, Reduce) else map_children(expr, abstracted)

    guards = tuple(c for c in conditions if fixed(c) and not reductions(c))
    usable = [c if fixed(c) else abstracted(c) for c in conditions]
    meanings = {variable.name: expr for expr, variable in unknowns.items()}
    usable = [c for c in usable if is_affine_condition(c, {*names, *meanings})]
    # `j == d[i]` makes `0 <= j < n` a condition on d[i], so its bounds are added on their own.
    plain = [c for c in usable if free_variables(c).isdisjoint(meanings)]
    limits = _ends(plain, loops) if meanings else [((), ())]
    found = []
    for (lower, upper), (least, greatest) in product(_ends(usable, loops), limits):
        if not (lower and upper):
            raise ArgumentError(
                f"The loop {loops[0]!r} has no bounds that are known when it starts."
            )
        sides = dict.fromkeys((*lower, *least)), dict.fromkeys((*upper, *greatest))
        ends = (tuple(_on_data(end, meanings) for end in side) for side in sides)
        runs = tuple(compare(low, "<=", high) for low, high in product(least, greatest))
        found.append(Bounds(next(ends), next(ends), (*runs, *guards) if meanings else ()))
    return found


def _on_data(end: Expr, meanings: Mapping[str, Expr]) -> Expr:
    """`end` with its data, which is first clamped so that adding loops to it cannot overflow."""
    used = free_variables(end).intersection(meanings)
    if len(used) != 1:
        return substitute(end, meanings)  # The difference of two huge numbers may matter.
    (name,) = used
    raised = Call("max", (meanings[name], Const(-_BEYOND_LOOPS)))
    return substitute(end, {name: Call("min", (raised, Const(_BEYOND_LOOPS)))})


def _ends(
    conditions: Sequence[Expr], loops: Sequence[str]
) -> list[tuple[Sequence[Expr], Sequence[Expr]]]:
    """The lower and the upper bounds of `loops[0]` in each convex piece."""
    params = sorted({n for c in conditions for n in free_variables(c)}.difference(loops))
    pieces = convex_cover(make_set(loops[:1], conditions, params, loops))
    return [solved_for(loops[0], inequalities(piece, loops[:1])) for piece in pieces]


def extent(pieces: Sequence[tuple[list[Any], list[Any], Any]], common: bool) -> tuple[Any, int]:
    """The first value, which may differ by lane unless `common`, and how many cover all `pieces`.

    Each piece is its lower bounds, its upper bounds, and the lanes to which it applies.
    """
    first: Any = _FAR
    last: Any = -_FAR
    for lower, upper, mask in pieces:
        low, high = _extreme(max, np.maximum, lower), _extreme(min, np.minimum, upper)
        live = mask & (low <= high)
        if isinstance(live, np.ndarray) and not live.all():
            low, high = np.where(live, low, _FAR), np.where(live, high, -_FAR)
        if some(live):
            first = _extreme(min, np.minimum, [first, low])
            last = _extreme(max, np.maximum, [last, high])
    least, greatest = int(np.min(first)), int(np.max(last))
    if common or least > greatest or not isinstance(first, np.ndarray):
        return least, max(0, greatest - least + 1)
    first = np.where(first == _FAR, least, first)
    longest = int((last - first).max()) + 1
    # One range for all lanes keeps the indices small, and is worth some idle lanes.
    return (least, greatest - least + 1) if greatest - least < 2 * longest else (first, longest)


def _extreme(scalar: Callable[..., Any], lanewise: Callable[..., Any], values: list[Any]) -> Any:
    spread = any(isinstance(value, np.ndarray) for value in values)
    return reduce(lanewise, values) if spread else scalar(values)
