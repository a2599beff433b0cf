"""The leaves of the emitted tree, each with the bounds and guards that are printed around it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from xfbench.ir.affine import tidy
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Expr, Var, compare, in_range, operands
from xfbench.ir.tags import LOCAL_AXES, Axis
from xfbench.ir.traverse import substitute
from xfbench.lowering.emitted import (
    Assign,
    Code,
    Exchange,
    For,
    Function,
    If,
    Items,
    Node,
    Unrolled,
)
from xfbench.lowering.program import Barrier
from xfbench.poly import relations
from xfbench.poly.relations import Names, Points, Relation, variables
from xfbench.verify.core.conditions import negation, split
from xfbench.verify.core.model import Side
from xfbench.verify.core.timestamps import Time


@dataclass(frozen=True)
class Limit:
    """A condition from a launch size, a loop's bound or a guard.

    Attributes:
        owner: The loop or axis that it bounds. None for a guard.
        depth: How many nodes stand around the one that it belongs to.
    """

    condition: Expr
    owner: str | None
    node: Node | None
    line: int
    depth: int


@dataclass(frozen=True, eq=False)
class ProgramPoint:
    """A place in the emitted tree. Its points are values of the loops around it and of the ids.

    `launch_depth` is the number of nodes around the body of its function, which is one of them.
    """

    side: Side = field(repr=False)
    time: Time = field(default_factory=Time)
    limits: tuple[Limit, ...] = ()
    function: Function | None = None
    launch_depth: int = 0
    host_loops: Names = ()
    vectors: Names = ()
    node: Node | None = None
    line: int = 0

    @property
    def params(self) -> Names:
        """The sizes."""
        return self.side.params

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """The axes of the launch."""
        return tuple(sorted(self.function.grid)) if self.function else ()

    @cached_property
    def loops(self) -> Names:
        """The loops around the place, outermost first."""
        return tuple(filter(None, self.time.loops))

    @cached_property
    def dims(self) -> Names:
        """The loops, and then the axes."""
        return (*self.loops, *self.axes)

    @cached_property
    def names(self) -> frozenset[str]:
        """The variables that an affine expression may mention here."""
        return frozenset((*self.dims, *self.params))

    def in_ids(self, expr: Expr) -> Expr:
        """`expr` with each loop on a hardware axis replaced by its definition."""
        defined: Mapping[str, Expr] = self.function.definitions if self.function else {}
        return substitute(expr, {name: e for name, e in defined.items() if name not in self.loops})

    def where(self, conditions: Iterable[Expr]) -> Points:
        """The points at which the assumptions and those of `conditions` that are affine hold."""
        affine, _ = split(conditions, self.names)
        return relations.points(self.dims, (*self.side.assumptions, *affine), self.params)

    @cached_property
    def points(self) -> Points:
        """The points that are reached, if all conditions on data hold."""
        return self.where(limit.condition for limit in self.limits)

    @cached_property
    def on_data(self) -> list[Limit]:
        """The limits that are not affine."""
        return [limit for limit in self.limits if split([limit.condition], self.names)[1]]

    @cached_property
    def absent(self) -> Points:
        """The points that are not reached, though another work item of their group comes here."""
        launched = self.where(limit.condition for limit in self.limits if limit.owner in self.axes)
        fellows = self.map(None if name in LOCAL_AXES else Var(name) for name in self.dims)
        return fellows.on(self.points).into(launched).range - self.points

    def map(self, values: Iterable[Expr | None]) -> Relation:
        """From the points to affine `values`."""
        return relations.function(self.dims, tuple(values), self.params)

    def owner(self, space: Space) -> Relation:
        """From the points to their work item ("private") or work-group ("local")."""
        axes = (axis for axis in self.axes if space.is_copied_along(axis))
        return self.map(variables((*self.host_loops, *axes)))

    def inside(self, loop: str | None, limits: Iterable[tuple[Expr, str | None]]) -> ProgramPoint:
        """The body of the node here, under more limits: each a condition and its owner."""
        inner, depth = replace(self, time=self.time.inside(loop)), len(self.time.loops)
        added = (
            Limit(tidy(part, inner.names), owner, self.node, self.line, depth)
            for condition, owner in limits
            for part in operands(inner.in_ids(condition), "and")
        )
        return replace(inner, limits=(*self.limits, *added))


def _bounds(node: For) -> list[tuple[Expr, str | None]]:
    loop = Var(node.loop)
    found = [compare(loop, ">=", lower) for lower in operands(node.lower, "max")]
    found += [compare(loop, "<=", upper) for upper in operands(node.upper, "min")]
    if node.step != 1:
        found.append(compare((loop - node.lower) % node.step, "==", 0))
    return [(condition, node.loop) for condition in found]


def sites(code: Code, side: Side) -> list[ProgramPoint]:
    """The assignments, barriers and exchanges of `code`, in the order written."""
    lines = (first for first, _ in code.spans)

    def visit(body: Iterable[Node], outer: ProgramPoint) -> Iterator[ProgramPoint]:
        for number, node in enumerate(body):
            here = replace(outer, time=outer.time.at(2 * number), node=node, line=next(lines))
            if isinstance(node, Assign | Barrier):
                yield here
            elif isinstance(node, Exchange | Items | Unrolled):
                yield from [here] * isinstance(node, Exchange)
                yield from visit(node.body, here.inside(None, []))
            elif isinstance(node, Function):
                grid = [(c, a) for a, n in node.grid.items() for c in in_range(Var(a), 0, n)]
                depth = len(here.time.loops) + 1
                launch = replace(here, function=node, launch_depth=depth, host_loops=here.loops)
                yield from visit(node.body, launch.inside(None, grid))
            elif isinstance(node, For):
                here = replace(here, vectors=here.vectors + (node.loop,) * (node.mode == "vector"))
                yield from visit(node.body, here.inside(node.loop, _bounds(node)))
            else:
                assert isinstance(node, If)
                yield from visit(node.body, here.inside(None, [(node.condition, None)]))
                if node.otherwise:
                    other = replace(here, time=outer.time.at(2 * number + 1))
                    failed = negation(node.condition), None
                    yield from visit(node.otherwise, other.inside(None, [failed]))

    return list(visit(code.body, ProgramPoint(side)))
