"""The instances of a program at some sizes, in the order in which they run."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from operator import sub

import numpy as np

from xfbench.errors import ArgumentError
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access, Expr, Reduce, Var, compare
from xfbench.ir.traverse import accesses, children, free_variables, walk
from xfbench.ir.types import INDEX
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.counting import all_points, count_points
from xfbench.poly.relations import Points, Sizes
from xfbench.verify.core.conditions import BOUND, evaluated, finite_bounds, with_data
from xfbench.verify.core.model import Scope, Side
from xfbench.verify.core.timestamps import Time
from xfbench.verify.counterexamples.arithmetic import value_of
from xfbench.verify.counterexamples.witness import Instance

Point = tuple[int, ...]

#: The largest loop bound that trial data holds.
DATA_BOUND = 3
#: The largest box round a statement's instances that may stand for their number.
_ROUGH = 500


def _scopes(scope: Scope, expr: Expr) -> Iterator[tuple[Scope, Scope, Reduce]]:
    """Each reduction in `expr`, inner ones first: its own scope, the one around it, and itself."""
    for node, _ in evaluated(expr):
        if isinstance(node, Reduce):
            yield from _scopes(scope.inside(node), node.body)
            yield scope.inside(node), scope, node


def _magnitudes(guards: Iterable[Expr], sizes: Sizes) -> Iterator[int]:
    """How far guards of sizes let loops run, as `i < n*m` does. No choice of data limits that."""
    for part in (part for guard in guards if not accesses(guard) for part in walk(guard)):
        if part.dtype is INDEX and free_variables(part):
            with suppress(ArgumentError):
                yield abs(evaluate(part, sizes))


def _data_bounds(scope: Scope) -> dict[Expr, dict[Expr, int]]:
    """The guards that limit the scope's points to `BOUND`, each with its terms of data."""
    if not scope.guards or scope.where(*scope.conditions).bounded:
        return {}
    limiting = (g for g in scope.guards if list(finite_bounds([g], scope.names)))
    return {g: with_data(sub(*children(g)), scope.names)[1] for g in limiting}


def _reach(terms: Mapping[Expr, int], side: Side, sizes: Sizes) -> int:
    """How large a bound such as `4*length[i]` is likely to get on trial data."""
    known = dict(sizes)

    def leaf(expr: Expr) -> int:
        name = expr.name if isinstance(expr, Var | Access) else ""
        if name not in known:
            known[name] = DATA_BOUND - 1
            values = [abs(int(value_of(w.value, leaf))) for w in side.writers.get(name, ())]
            known[name] = max([known[name], *values])
        return known[name]

    with suppress(ArithmeticError, ValueError, TypeError), np.errstate(all="ignore"):
        return max((abs(c * int(value_of(term, leaf))) for term, c in terms.items()), default=0)
    return 0


class Trace:
    """All instances of one side at some sizes, in order.

    With `around`, only those in that instance's iteration of its loops.
    """

    def __init__(self, side: Side, sizes: Sizes, around: Instance | None = None) -> None:
        self.side = side
        self.steps: list[tuple[Scope, Scope, Reduce | None]] = []
        body = around.scope.time if around else Time()
        loops = [loop for loop in body.loops if loop]
        self._only = [compare(Var(n), "==", around.values[n]) for n in loops] if around else []
        for scope in (s for s in side.scopes if not loops or s.time.shared(body) >= len(loops)):
            self.steps += [
                step for expr in (*scope.guards, scope.value) for step in _scopes(scope, expr)
            ]
            self.steps.append((scope, scope, None))
        self.steps = list(dict.fromkeys(self.steps))
        guards = {guard for scope, _, _ in self.steps for guard in scope.guards}
        self.bounds = {scope: _data_bounds(scope) for scope, _, _ in self.steps}
        reach = (_reach(t, side, sizes) for own in self.bounds.values() for t in own.values())
        self.sizes = {**sizes, BOUND: max([DATA_BOUND, *_magnitudes(guards, sizes), *reach])}

    def _points(self, scope: Scope) -> Points:
        return (scope.points & scope.where(*self._only)).at(self.sizes)

    def volume(self) -> float:
        """The number of instances, or up to `_ROUGH` more for each statement."""
        total = 0.0
        for scope, _, _ in self.steps:
            points = self._points(scope)
            if not points.empty:
                ends = (constant_bounds(points, n) or (0, math.inf) for n in range(points.dims))
                # Skewed tiles fill little of their box, but to count them takes longer.
                box = math.prod(high - low + 1 for low, high in ends)
                total += count_points(points) if _ROUGH < box < math.inf else box
        return total

    @cached_property
    def events(self) -> list[tuple[Point, int, Point]]:
        """The moment, the number of the step and the point of each instance."""
        events = []
        for number, (scope, _, _) in enumerate(self.steps):
            for point in all_points(self._points(scope)):
                stamp = scope.time.stamp(dict(zip(scope.dims, point, strict=True)))
                events.append((stamp, number, point))
        return sorted(events)
