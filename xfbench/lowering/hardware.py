"""Which work-group and work item runs each instance of a statement."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import islpy as isl

from xfbench.errors import CodegenError
from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.expr import ONE, ZERO, Const, Expr, Var, extremum
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Statement
from xfbench.ir.tags import HARDWARE_AXES, LOCAL_AXES, Axis
from xfbench.lowering.bounds import LoopContext, Range, loop_range, shadow, shifted
from xfbench.poly.sets import constant_range, domain_set


def hardware_loops(kernel: Kernel, statement: Statement) -> dict[Axis, str]:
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


def is_replicated(kernel: Kernel, statement: Statement, axis: Axis) -> bool:
    """Whether each id on `axis` has its own copy of what `statement` writes."""
    space = kernel.arrays[statement.target.name].space
    return space.is_copied_along(axis)


@dataclass
class Placement:
    """Maps `statements` to ids, for launches inside the host loops `host`.

    A loop's first value gets id 0. That value is the same for all statements with the loop, so
    that equal iterations meet in one work item.
    """

    kernel: Kernel
    statements: Sequence[Statement]
    host: tuple[str, ...]
    _ranges: dict[object, tuple[Expr, Expr] | None] = field(default_factory=dict)
    _starts: dict[Axis, Expr] = field(default_factory=dict)

    def _values(self, statement: Statement, loop: str) -> isl.Set:
        first = (*self.host, loop)
        dims = (*first, *(name for name in statement.nest if name not in first))
        return domain_set(self.kernel, dims, statement.domain)

    def _range(self, loop: str, statements: Sequence[Statement]) -> tuple[Expr, Expr] | None:
        users = {(s.nest, s.domain): s for s in statements if loop in s.nest}
        key = loop, tuple(users)
        if key not in self._ranges:
            self._ranges[key] = self._measure(loop, [self._values(s, loop) for s in users.values()])
        return self._ranges[key]

    def _measure(self, loop: str, sets: list[isl.Set]) -> tuple[Expr, Expr] | None:
        kernel, depth = self.kernel, len(self.host) + 1
        pieces = [piece for points in sets for piece in shadow(points, depth)]
        scope = LoopContext(
            kernel.sizes, (*self.host, loop), tuple(c.expr for c in kernel.assumptions)
        )
        found = loop_range(pieces, scope)
        if found is None:
            return None
        if kernel.tags[loop] in LOCAL_AXES:
            found = _constant_where_possible(found, pieces, depth - 1)
        if found.lower is None or found.upper is None:
            raise CodegenError(
                f"{loop!r} is tagged {kernel.tags[loop]}, but its bounds are read from data, so "
                "the size of the launch is not known. Keep it sequential."
            )
        return found.lower, found.upper

    def start(self, loop: str) -> Expr:
        """The value of `loop` at id 0."""
        if loop not in self._starts:
            found = self._range(loop, self.statements)
            self._starts[loop] = found[0] if found else ZERO
        return self._starts[loop]

    def ids(self, statement: Statement, axes: Sequence[Axis]) -> dict[Axis, Expr]:
        """As `Launch.ids`, for a launch that uses `axes`."""
        loops = hardware_loops(self.kernel, statement)
        return {
            axis: simplify(Var(loops[axis]) - self.start(loops[axis])) if axis in loops else ZERO
            for axis in axes
            if axis in loops or not is_replicated(self.kernel, statement, axis)
        }

    def grid(self, statements: Sequence[Statement]) -> Mapping[Axis, Expr]:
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


def _constant_where_possible(found: Range, pieces: list[isl.BasicSet], position: int) -> Range:
    """A work-group has the same shape at all sizes, if any shape is large enough for all."""
    lows, highs = zip(
        *(constant_range(isl.Set.from_basic_set(piece), position) for piece in pieces), strict=True
    )
    if None in lows or None in highs:
        return found
    return Range(Const(min(lows)), Const(max(highs)))
