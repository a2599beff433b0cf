"""Which work-group and work item runs each instance of a statement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from xfbench.caching import Cache
from xfbench.errors import CodegenError
from xfbench.ir.affine import integer_value, linear, simplify, slack
from xfbench.ir.expr import ONE, ZERO, Const, Expr, Var, compare, extremum, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import HARDWARE_AXES, LOCAL_AXES, Axis
from xfbench.ir.traverse import accesses, contains, free_variables, substitute
from xfbench.lowering.bounds import LoopContext, loop_range, shifted
from xfbench.lowering.dynamic import as_bound
from xfbench.poly.bounds import constant_bounds, constant_range
from xfbench.poly.relations import Points
from xfbench.poly.sets import convex_cover, domain_set, make_set, split_domain

#: With at most so many quotients in its ends, an axis is launched exactly.
_FLOORS = 3


def hardware_loops(kernel: Kernel, statement: Assignment) -> dict[Axis, str]:
    """The statement's loop on each hardware axis that it has one for."""
    loops: dict[Axis, str] = {}
    for loop in statement.nest:
        axis = kernel.tags.get(loop)
        if isinstance(axis, Axis) and axis in loops:
            raise CodegenError(
                f"Statement {statement.id!r} has two loops on {axis}: {loops[axis]!r} and "
                f"{loop!r}. Give one of them another tag."
            )
        if isinstance(axis, Axis):
            loops[axis] = loop
    return loops


def is_replicated(kernel: Kernel, statement: Assignment, axis: Axis) -> bool:
    """Whether each id on `axis` has its own copy of what `statement` writes."""
    space = kernel.arrays[statement.target.name].space
    return space.is_copied_along(axis)


def _last_value(kernel: Kernel, statement: Assignment, loop: str) -> Expr | None:
    for form in filter(None, map(slack, split_domain(statement.domain, kernel)[1])):
        for other in (other for other in statement.nest if form.terms.get(Var(other), 0) < 0):
            values = domain_set(kernel, [other], statement.domain, statement.nest)
            if other != loop and (least := constant_range(values)[0]) is not None:
                form = linear(substitute(form.expr(), {other: Const(least)}))
        bound = as_bound(compare(form.expr(), ">=", 0), loop)
        is_upper = bound and bound[0] and not accesses(bound[1])
        if bound and is_upper and free_variables(bound[1]) <= {*kernel.sizes}:
            return bound[1]
    return None


def _plainer(lower: Expr, upper: Expr) -> tuple[Expr, Expr]:
    """The ends of an axis, wider if they have many cases. Guards keep the surplus ids idle.

    The cases of all axes multiply in the audit, which would take minutes for a wavefront of tiles.
    """

    def parts(end: Expr, tightest: str) -> list[Expr]:
        return sorted(operands(end, tightest), key=lambda part: len(free_variables(part)))

    lows, highs = parts(lower, "max"), parts(upper, "min")
    floors = sum(contains(part, "//") for part in (*lows, *highs))
    return (lower, upper) if floors <= _FLOORS else (lows[0], extremum("min", highs[:2]))


def _least_upper(sets: Sequence[Points], scope: LoopContext, upper: Expr | None) -> Expr | None:
    """The first set's upper bound if it holds for all, and else `upper`.

    Bounds come from sets without their quotients, which for some statement may reach too far.
    """
    first = loop_range((sets[0],), scope)
    if upper is None or first is None or first.upper in (None, upper) or accesses(first.upper):
        return upper
    limit = make_set(scope.dims, [compare(Var(scope.dims[-1]), "<=", first.upper)], scope.sizes)
    return first.upper if all(points & scope.points <= limit for points in sets) else upper


@dataclass
class Placement:
    """Maps `statements` to ids, for launches inside the host loops `host`.

    A loop's first value gets id 0. That value is the same for all statements with the loop, so
    that equal iterations meet in one work item.
    """

    kernel: Kernel
    statements: Sequence[Assignment]
    host: tuple[str, ...]
    _starts: Cache[Expr] = field(default_factory=lambda: Cache(4096))

    def _range(self, loop: str, statements: Sequence[Assignment]) -> tuple[Expr, Expr] | None:
        kernel, dims = self.kernel, (*self.host, loop)
        users = dict.fromkeys((s.domain, s.nest) for s in statements if loop in s.nest)
        sets = tuple(domain_set(kernel, dims, *user) for user in users)
        scope = LoopContext(kernel.sizes, dims, tuple(c.expr for c in kernel.assumptions))
        if (found := loop_range(sets, scope)) is None:
            return None
        if kernel.tags[loop] in LOCAL_AXES:
            # A work-group has the same shape at all sizes, if any shape is large enough for all.
            ends = [constant_bounds(p, len(self.host)) for s in sets for p in convex_cover(s)]
            if None not in ends:
                lows, highs = zip(*filter(None, ends), strict=True)
                return Const(min(lows)), Const(max(highs))
        elif not self.host and len(sets) > 1:
            found = replace(found, upper=_least_upper(sets, scope, found.upper))
        found = replace(found, upper=found.upper or self._product_bound(loop, statements))
        if found.lower is None or found.upper is None:
            raise CodegenError(
                f"{loop!r} is tagged {kernel.tags[loop]}, but its bounds are read from data, so "
                "the size of the launch is not known. Keep it sequential."
            )
        return _plainer(found.lower, found.upper)

    def _product_bound(self, loop: str, statements: Sequence[Assignment]) -> Expr | None:
        """The last value of a part of a joined loop, whose bound is a product of sizes."""
        ends = [_last_value(self.kernel, s, loop) for s in statements if loop in s.nest]
        return None if None in ends else extremum("max", filter(None, ends))

    def start(self, loop: str) -> Expr:
        """The value of `loop` at id 0."""
        return self._starts.fetch(loop, lambda: (self._range(loop, self.statements) or [ZERO])[0])

    def ids(self, statement: Assignment, axes: Sequence[Axis]) -> dict[Axis, Expr]:
        """As `Launch.ids`, for a launch that uses `axes`."""
        loops = hardware_loops(self.kernel, statement)
        return {
            axis: simplify(Var(loops[axis]) - self.start(loops[axis])) if axis in loops else ZERO
            for axis in axes
            if axis in loops or not is_replicated(self.kernel, statement, axis)
        }

    def grid(self, statements: Sequence[Assignment]) -> Mapping[Axis, Expr]:
        """As `Launch.grid`, for a launch of these statements."""
        loops = [hardware_loops(self.kernel, statement) for statement in statements]
        grid = {}
        for axis in HARDWARE_AXES:
            extents = [
                shifted(found[1] - self.start(loop), 1)
                for loop in dict.fromkeys(own[axis] for own in loops if axis in own)
                if (found := self._range(loop, statements))
            ]
            if not any(axis in own for own in loops):
                continue
            pinned = any(
                axis not in own and not is_replicated(self.kernel, statement, axis)
                for statement, own in zip(statements, loops, strict=True)
            )
            # What is replicated still needs one id to run on if a pinned statement uses it.
            constants = [n for n in map(integer_value, extents) if n is not None]
            floor = [Const(max([1, *constants]))] if constants or pinned else []
            symbolic = [extent for extent in extents if integer_value(extent) is None]
            grid[axis] = extremum("max", [*floor, *symbolic] or [ONE])
        return grid
