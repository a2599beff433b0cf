"""From what one work item does to a sequential program that does what a whole launch does.

Work-groups run one after another. Barriers cut a group's work into phases, and the work items run
one after another through each phase. Without a race, that is what any device computes.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xfbench.frontend.c.facts import Facts
from xfbench.frontend.c.opencl.bounds import follows
from xfbench.frontend.text.declarations import Declarations
from xfbench.ir.affine import is_affine_condition
from xfbench.ir.arrays import Space
from xfbench.ir.builder import Builder
from xfbench.ir.expr import Access, Binary, Constraint, Expr, Var
from xfbench.ir.places import error_at
from xfbench.ir.statement import Origin, Statement
from xfbench.ir.tags import Axis
from xfbench.ir.traverse import accesses, free_variables, rewrite
from xfbench.ir.tree import Nest, loop_tree, statements_in

Tree = Nest | Statement
_DIVERGENT = (
    "Every work item of a group must reach a barrier, but this one is reached only where `{}`, "
    "which may differ between them. Guard the statements around it, and do not return before it."
)
_CONDITIONAL = (
    "This barrier is reached only where `{}`, which is not affine in sizes, and what follows runs "
    "elsewhere too. Such a barrier is not read: move it out of the `if`."
)


@dataclass(frozen=True)
class _Phase:
    """Statements with no barrier between them, inside `depth` loops that hold one."""

    depth: int
    statements: Sequence[Statement]


def _waits(node: Tree) -> bool:
    return any(statement.is_barrier for statement in statements_in(node))


def _phases(body: Sequence[Tree], depth: int = 0) -> Iterator[_Phase]:
    for is_cut, nodes in groupby(body, _waits):
        if not is_cut:
            yield _Phase(depth, [s for node in nodes for s in statements_in(node)])
            continue
        for node in nodes:
            if isinstance(node, Nest):
                inside = statements_in(node)
                if not any(statement.writes for statement in inside):
                    raise error_at(inside[0].place, "A loop that only waits is not read.")
                yield from _phases(node.body, depth + 1)
            else:
                yield _Phase(depth, [node])


def _lasting(phases: Sequence[_Phase]) -> Iterator[str]:
    """The variables whose values may have to wait while other work items run."""
    seen: set[str] = set()
    for phase in phases:
        parts = (part for statement in phase.statements for part in statement.expressions)
        names = {access.name for part in parts for access in accesses(part)}
        yield from names if phase.depth else names & seen
        seen |= names


def in_phases(
    built: Builder, tags: Mapping[str, Axis], declared: Declarations, facts: Facts
) -> None:
    """Move the loops over work items, which stand around whole kernels, inside the barriers."""

    def placed(node: Tree, outer: tuple[str, ...]) -> Iterator[Statement]:
        if isinstance(node, Statement):
            yield node
        elif node.loop in tags and not tags[node.loop].is_group:
            yield from _Group(node, outer, tags, built, facts).statements(declared)
        else:
            for child in node.body:
                yield from placed(child, (*outer, node.loop))

    built.statements[:] = [s for node in loop_tree(built.statements) for s in placed(node, ())]


class _Group:
    """The work of one group, which stands in the loops `outer`."""

    def __init__(
        self,
        nest: Nest,
        outer: tuple[str, ...],
        tags: Mapping[str, Axis],
        built: Builder,
        facts: Facts,
    ) -> None:
        self.items, self.body = [nest.loop], nest.body
        while isinstance(inner := self.body[0], Nest) and inner.loop in tags:
            self.items, self.body = [*self.items, inner.loop], inner.body
        self.outer, self.tests, self.facts = outer, built.tests, facts
        self.written = {access.name for s in statements_in(nest) for access in s.writes}
        #: The bounds of the loops over work items come right after those of `outer`.
        conditions = statements_in(nest)[0].conditions
        own = [c for c in conditions if free_variables(c) & {*self.items}]
        self.bounds = own[: 2 * len(self.items)]

    def statements(self, declared: Declarations) -> Iterator[Statement]:
        """The statements in their new nests. A private variable that needs it gets more axes."""
        phases = list(_phases(self.body))
        lasting = {name for name in _lasting(phases) if declared[name].space is Space.PRIVATE}
        lengths = [bound.right for bound in self.bounds[1::2] if isinstance(bound, Binary)]
        for name in lasting:
            declared[name].shape = (*(declared[name].shape or ()), *lengths)
        for phase in phases:
            for statement in phase.statements:
                yield self._placed(statement, phase.depth, lasting)

    def _placed(self, statement: Statement, depth: int, lasting: Collection[str]) -> Statement:
        def own(node: Expr) -> Expr:
            if isinstance(node, Access) and node.name in lasting:
                return replace(node, indices=(*node.indices, *map(Var, self.items)))
            return node

        inner = statement.nest[len(self.outer) + len(self.items) :]
        if statement.is_barrier:
            domain = tuple(map(Constraint, self._reached(statement)))
            statement = replace(statement, nest=(*self.outer, *inner), domain=domain)
            self.tests[statement.id] = 0
        else:
            nest = (*self.outer, *inner[:depth], *self.items, *inner[depth:])
            statement = replace(statement.map_exprs(lambda expr: rewrite(expr, own)), nest=nest)
        origin = Origin(statement.id, tuple((loop, Var(loop)) for loop in statement.loops))
        return replace(statement, origin=origin)

    def _reached(self, barrier: Statement) -> list[Expr]:
        """Where a barrier is passed. Of its `if`s, lowering can keep only the affine ones."""
        count = len(barrier.domain) - self.tests[barrier.id]
        given, tests = barrier.conditions[:count], barrier.conditions[count:]
        known = [*self.facts.conditions, *self.facts.assumed, *given]
        tests = tuple(test for test in tests if not follows(test, known))
        bounds = [bound for bound in given if bound not in self.bounds]
        for condition in (*bounds, *tests):
            reads = {access.name for access in accesses(condition)}
            if free_variables(condition) & {*self.items} or reads & self.written:
                raise error_at(barrier.place, _DIVERGENT.format(condition))
        # Passing it needlessly changes nothing if the group then does no more.
        start = next(n for n, node in enumerate(self.body) if barrier in statements_in(node))
        later = [s for node in self.body[start:] for s in statements_in(node) if s.writes]
        affine = [test for test in tests if is_affine_condition(test, self.facts.integers)]
        for test in (test for test in tests if test not in affine):
            is_steady = free_variables(test).isdisjoint(barrier.nest[len(self.outer) :])
            if not (is_steady and all(test in statement.conditions for statement in later)):
                raise error_at(barrier.place, _CONDITIONAL.format(test))
        return [*bounds, *affine]
