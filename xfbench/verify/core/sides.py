"""The two sides of a proof, built from the original kernel and from the lowered program."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from types import MappingProxyType

from xfbench import limits
from xfbench.ir.affine import simplify
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import Access, Expr, Var, compare, in_range
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.traverse import free_variables, rewrite
from xfbench.ir.tree import positions, shared_depth
from xfbench.lowering.program import Barrier, HostLoop, Launch, Loop, Program, statements_of
from xfbench.poly.relations import Names
from xfbench.verify.core.conditions import canonical, split
from xfbench.verify.core.lattices import Lattice
from xfbench.verify.core.model import Claims, Place, Scope, Side, View
from xfbench.verify.core.timestamps import END, Time

#: By id, statements that stand for those of a side and mean the same.
Texts = Mapping[str, Assignment]
NO_TEXTS: Texts = MappingProxyType({})


def _scope(
    side: Side, statement: Assignment, dims: Names, time: Time, place: Place, *extra: Expr
) -> Scope:
    constraints = [*side.assumptions, *extra, *(c.expr for c in statement.domain)]
    affine, guards = split(constraints, {*dims, *side.params})
    target, value = statement.target, statement.value
    return Scope(side, statement, dims, tuple(affine), tuple(guards), time, place, target, value)


def _with_cell(scope: Scope) -> Scope:
    """A scatter as a write to each cell, under the guard that the indices pick that cell."""
    target, value, affine, guards = scope.target, scope.value, scope.conditions, scope.guards
    if scope.is_direct(target):
        return scope
    wider, cell = scope.gathering(target)
    pairs = zip(target.indices, cell.indices, strict=True)
    picks = (compare(canonical(index, scope.names), "==", at) for index, at in pairs if index != at)
    value = rewrite(value, lambda node: cell if node == target else node)
    # Its affine indices may be out of bounds, which must stay to be seen.
    inside = (*affine, *(c for c in wider.in_bounds(cell) if free_variables(c) - scope.names))
    return replace(wider, conditions=inside, guards=(*guards, *picks), target=cell, value=value)


def _add(side: Side, scope: Scope) -> None:
    if side.view.accesses:
        target, guards = side.view.of(scope.target), tuple(map(side.view.of, scope.guards))
        assert isinstance(target, Access)
        scope = replace(scope, target=target, value=side.view.of(scope.value), guards=guards)
    side.add(_with_cell(scope))


def final_read(side: Side, array: Array, lattice: Lattice) -> Scope:
    """A statement after all others that reads the elements of an argument in `lattice`."""
    axes = [(f"#c{number}", start, step) for number, (start, step) in enumerate(lattice)]
    dims = tuple(name for name, _, step in axes if step)
    element = array.at(*(simplify(step * Var(n) + start) for n, start, step in axes))
    pairs = zip(element.indices, array.shape, strict=True)
    inside, _ = split((c for i, n in pairs for c in in_range(i, 0, n)), {*dims, *side.params})
    statement = Assignment("", dims, (), element, element)
    return _scope(side, statement, dims, END, Place(), *inside)


class Original(Side):
    """The sequential reference. Its reductions are values, and all its memory is one."""

    def __init__(self, kernel: Kernel, params: Names, view: View, texts: Texts = NO_TEXTS) -> None:
        kernel = without_rules(kernel)
        arrays = {name: replace(array, space=Space.GLOBAL) for name, array in kernel.arrays.items()}
        super().__init__(replace(kernel, arrays=arrays), params, view)
        self._positions = positions(kernel.statements)
        self._shared = {b.id: shared_depth(a, b) for a, b in pairwise(kernel.statements)}
        for statement in kernel.assignments:
            statement = texts.get(statement.id, statement)
            time = self.clock(statement, statement.loops)
            _add(self, _scope(self, statement, statement.loops, time, Place()))

    def clock(self, statement: Statement, dims: Names) -> Time:
        """When the terms `dims` are evaluated: after those loops of the nest that they lack."""
        own = (n + 1 for n, loop in enumerate(statement.nest) if loop in statement.loops)
        depth = max([self._shared.get(statement.id, 0), *own])
        places = [place * (limits.LOOP_DEPTH + 1) for place in self._positions[statement.id]]
        time, position = Time(), places[0]
        for number, loop in enumerate(statement.nest[:depth]):
            if loop in dims:
                time, position = time.at(position).inside(loop), places[number + 1]
            else:
                position += 1
        return time.at(position)


@dataclass(frozen=True)
class Fence:
    """A barrier of the program, and the statements of the loop (or launch) that holds it."""

    barrier: Barrier
    time: Time
    neighbours: tuple[str, ...]


class Lowered(Side):
    """The lowered program, with all work items in step. Races are judged apart.

    `plain` has each statement's scope as it is written, without a view or a scatter's cell.
    """

    def __init__(
        self,
        program: Program,
        params: Names,
        view: View,
        texts: Texts = NO_TEXTS,
        claims: Mapping[str, Claims] | None = None,
    ) -> None:
        super().__init__(program.kernel, params, view)
        self.claims = claims or {}
        self._texts = texts
        self.launches: list[Launch] = []
        self.fences: list[Fence] = []
        self.plain: dict[str, Scope] = {}
        self._visit(program.body, Time())

    def _visit(
        self, body: Iterable[HostLoop | Launch | Loop | Assignment | Barrier], outer: Time
    ) -> None:
        for number, node in enumerate(body):
            time = outer.at(number)
            if isinstance(node, Launch):
                self.launches.append(node)
                self._visit(node.body, time.inside(None))
            elif isinstance(node, HostLoop | Loop):
                self._visit(node.body, time.inside(node.name))
            elif isinstance(node, Barrier):
                inside = statements_of(body)  # type: ignore[arg-type]
                self.fences.append(Fence(node, time, tuple(s.id for s in inside)))
            else:
                self.plain[node.id] = self._placed(node, time)
                text = self._texts.get(node.id)
                _add(self, self._placed(text, time) if text else self.plain[node.id])

    def _placed(self, statement: Assignment, time: Time) -> Scope:
        if own := self.claims.get(statement.id):
            statement = replace(statement, origin=own.origin, labels=own.labels)
        launch = self.launches[-1]
        given = launch.ids.get(statement.id, {})
        axes = sorted(launch.grid)
        replicated = [axis for axis in axes if axis not in given]
        ranges = [c for axis in replicated for c in in_range(Var(axis), 0, launch.grid[axis])]
        dims = tuple(dict.fromkeys([*filter(None, time.loops), *statement.nest, *replicated]))
        ids = tuple((axis, given.get(axis, Var(axis))) for axis in axes)
        place = Place(len(self.launches) - 1, launch.host_loops, ids)
        return _scope(self, statement, dims, time, place, *ranges)
