"""A program as sets of instances: the form in which the original and the present kernel meet."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from xfbench.analysis.updates import Update, as_update
from xfbench.ir.affine import is_affine, is_affine_condition
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import (
    TRUE,
    Access,
    Expr,
    Labels,
    Reduce,
    Select,
    Var,
    compare,
    in_range,
    is_operation,
)
from xfbench.ir.forwarding import few_values
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment, Origin, Statement
from xfbench.ir.tags import Axis
from xfbench.ir.traverse import accesses, children, free_variables, rewrite, walk
from xfbench.ir.types import DType
from xfbench.poly import relations
from xfbench.poly.accesses import access_relation
from xfbench.poly.relations import Names, Points, Relation, variables
from xfbench.verify.core.conditions import evaluated, finite_bounds, may_be, split
from xfbench.verify.core.timestamps import Time


@dataclass(frozen=True)
class Claims:
    """What a statement is said to stand for, in place of its own `origin` and `labels`.

    `terms` labels parts of its value that enter a reduction other than as an update's whole term.
    `mixed` says that a sum's terms may have been joined with what the original adds to the sum.
    `whole` says that it leaves in its cell what its origin does, though under other guards.
    """

    origin: Origin | None = None
    labels: Labels = ()
    terms: Mapping[Expr, Labels] = field(default_factory=dict)
    mixed: bool = False
    whole: bool = False


@dataclass(frozen=True)
class Place:
    """Where instances run: in which launch, and with which id on each of its axes."""

    launch: int = -1
    host_loops: Names = ()
    ids: tuple[tuple[Axis, Expr], ...] = ()

    def owner(self, space: Space) -> tuple[Expr, ...]:
        """What tells one copy of an array in this address space from another."""
        if space not in (Space.PRIVATE, Space.LOCAL):
            return ()
        ids = (value for axis, value in self.ids if space.is_copied_along(axis))
        return (*variables(self.host_loops), *ids)


def _is_picked(index: Expr) -> bool:
    return isinstance(index, Var) and index.name[0] == "#"


@dataclass(frozen=True)
class Use:
    """A read or write of an array, and the instances that may make it.

    It is `certain` if they all do, and its indices are affine. `guards` are the conditions on data
    under which it is made.
    """

    scope: Scope
    access: Access
    writes: bool
    points: Points
    certain: bool
    guards: tuple[Expr, ...]

    @property
    def written(self) -> Access:
        """The access as it is written, with the indices of a scatter in place of its cell."""
        is_cell = self.scope.scatters and self.access == self.scope.target
        return self.scope.statement.target if is_cell else self.access

    @property
    def tests(self) -> list[Expr]:
        """The guards but those that pick a scatter's cell, which hold for some cell."""
        picks = {g for g in self.guards if is_operation(g, "==")}
        return [g for g in self.guards if not (g in picks and any(map(_is_picked, children(g))))]

    @cached_property
    def cells(self) -> Relation:
        """From the instances to the cells that they may touch."""
        return self.scope.cells(self.access).on(self.points)


@dataclass(frozen=True, eq=False)
class Scope:
    """The instances of a statement, or the terms of a reduction in it.

    A scatter has one more dimension for each index that depends on data, and a guard that picks
    the cell: that makes it a conditional write with affine indices.

    Attributes:
        dims: Sequential loops, outermost first; then loops on hardware axes, the axes along
            which the statement is replicated, and whatever a reduction or an index adds.
        conditions: The affine constraints on `dims`.
        guards: The other constraints, which are evaluated at run time.
    """

    side: Side = field(repr=False)
    statement: Assignment
    dims: Names
    conditions: tuple[Expr, ...]
    guards: tuple[Expr, ...]
    time: Time
    place: Place
    target: Access
    value: Expr

    @property
    def params(self) -> Names:
        """The sizes."""
        return self.side.params

    @cached_property
    def names(self) -> frozenset[str]:
        """The variables that an affine expression may mention here."""
        return frozenset((*self.dims, *self.params))

    @cached_property
    def points(self) -> Points:
        """The instances whose guards may hold."""
        possible = (may_be(guard, True, self.names) for guard in self.guards)
        found = self.where(*self.conditions, *(c for c in possible if c != TRUE))
        if self.guards and not found.bounded:
            found &= self.where(*finite_bounds(self.guards, self.names))
        return found

    @cached_property
    def dtype(self) -> DType:
        """The type of the target."""
        return self.target.dtype

    @property
    def scatters(self) -> bool:
        """Whether a guard picks the cell."""
        return any(map(_is_picked, self.target.indices))

    @cached_property
    def update(self) -> Update | None:
        """The statement as one step of a reduction, if it is one."""
        return as_update(self.target, self.value)

    @cached_property
    def rounds(self) -> list[tuple[tuple[int, ...], Points | None]]:
        """The instances in parts that sort by time: all at once, or each round of a tree's loop."""
        for loop in (loop for loop in self.time.loops if loop in self.side.choosing_loops):
            if loop and (values := few_values(self.conditions, Var(loop))):
                stamps = (self.time.stamp(Counter({loop: value})) for value in values)
                parts = (self.where(compare(Var(loop), "==", value)) for value in values)
                return list(zip(stamps, parts, strict=True))
        return [(self.time.stamp(Counter()), None)]

    @property
    def claims(self) -> Claims:
        """What has been guessed of the statement."""
        return self.side.claims.get(self.statement.id, Claims())

    @property
    def terms(self) -> Mapping[Expr, Labels]:
        """The parts of the value that claim to be terms of a reduction."""
        return self.claims.terms

    @cached_property
    def uses(self) -> tuple[Use, ...]:
        """Every read, in guards and reductions too, and then the write."""
        write = Use(self, self.target, True, self.points, not self.guards, self.guards)
        return (*dict.fromkeys(self._reads(0, self.value)), write)

    def _reads(self, outer_guards: int, value: Expr, *outer: Expr) -> Iterator[Use]:
        parts = [(g, self.guards[:n]) for n, g in enumerate(self.guards) if n >= outer_guards]
        for expr, guards in [*parts, (value, self.guards)]:
            for node, under in evaluated(expr, (*outer, *guards)):
                if isinstance(node, Reduce):
                    yield from self.inside(node)._reads(len(self.guards), node.body, *under)
                    continue
                possible = [c for c in (may_be(c, True, self.names) for c in under) if c != TRUE]
                certain = all(map(self.is_affine_condition, under)) and self.is_direct(node)
                found = self.where(*self.conditions, *possible)
                found = found & self.points if expr is value and self.guards else found
                yield Use(self, node, False, found, certain, tuple(split(under, self.names)[1]))

    def is_affine(self, expr: Expr) -> bool:
        """Whether `expr` is an integer that isl can express."""
        return is_affine(expr, self.names)

    def is_affine_condition(self, expr: Expr) -> bool:
        """Whether `expr` is a condition that isl can express."""
        return is_affine_condition(expr, self.names)

    def is_direct(self, access: Access) -> bool:
        """Whether every index is affine."""
        return all(map(self.is_affine, access.indices))

    def fits(self, value: Expr, dtype: DType) -> bool:
        """Whether `value` is affine, and lies in the range of an integer type.

        For this, sizes and extents are taken to have 32 bits, unless no instance is then left.
        """
        if not self.is_affine(value):
            return False
        extents = (n for a in self.side.arrays.values() for n in a.shape if free_variables(n))
        known = dict.fromkeys(filter(self.is_affine, (*variables(self.params), *extents)))
        small = self.where(*(c for size in known for c in in_range(size, -(2**31), 2**31)))
        low, high = dtype.range
        points = self.points if (self.points & small).empty else self.points & small
        return points <= self.where(*in_range(value, low, high + 1))

    def where(self, *conditions: Expr) -> Points:
        """The tuples of `dims`, instances or not, that satisfy the affine `conditions`."""
        return relations.points(self.dims, conditions, self.params)

    def function(self, values: Iterable[Expr | None]) -> Relation:
        """From the tuples of `dims` to the affine `values`."""
        return relations.function(self.dims, tuple(values), self.params)

    def cells(self, access: Access) -> Relation:
        """From the tuples of `dims` to the cell, with its owner. An index from data is free."""
        owner = self.place.owner(self.side.arrays[access.name].space)
        return access_relation(self.dims, (*owner, *access.indices), (), self.params)

    def meeting(self, access: Access, writer: Scope) -> Relation:
        """From the instances to those of `writer` that write the cell of `access`, at any time."""
        written = writer.cells(writer.target).on(writer.points)
        return self.cells(access).on(self.points).then(written.reverse)

    def owner(self, space: Space) -> Relation:
        """From the tuples of `dims` to the work item ("private") or work-group ("local")."""
        return self.function(self.place.owner(space))

    def in_bounds(self, access: Access) -> list[Expr]:
        """The conditions for an access to be inside its array, as far as they are affine."""
        pairs = zip(access.indices, self.side.arrays[access.name].shape, strict=True)
        return split((c for index, size in pairs for c in in_range(index, 0, size)), self.names)[0]

    def inside(self, reduction: Reduce) -> Scope:
        """The scope of the body of a reduction that stands here."""
        key = (self, reduction)
        if key not in self.side.derived:
            dims = (*self.dims, *sorted(reduction.loops, key=self._depth_of))
            affine, guards = split((c.expr for c in reduction.domain), {*dims, *self.params})
            self.side.derived[key] = replace(
                self,
                dims=dims,
                conditions=(*self.conditions, *affine),
                guards=(*self.guards, *guards),
                time=self.side.clock(self.statement, dims),
            )
        return self.side.derived[key]

    def _depth_of(self, loop: str) -> int:
        return (*self.statement.nest, loop).index(loop)

    def gathering(self, access: Access) -> tuple[Scope, Access]:
        """This scope with a dimension for each index that is not affine, and the access in them."""
        new = {n: f"#c{len(self.dims) + n}" for n, i in enumerate(access.indices)}
        new = {n: name for n, name in new.items() if not self.is_affine(access.indices[n])}
        key = (self, access)
        if key not in self.side.derived:
            self.side.derived[key] = replace(self, dims=(*self.dims, *new.values()))
        indices = (Var(new[n]) if n in new else i for n, i in enumerate(access.indices))
        return self.side.derived[key], replace(access, indices=tuple(indices))


@dataclass(frozen=True)
class View:
    """Accesses that stand for others, and the shapes of flat arrays that they give more axes."""

    accesses: dict[Expr, Expr] = field(default_factory=dict)
    shapes: dict[str, tuple[Expr, ...]] = field(default_factory=dict)

    def of(self, expr: Expr) -> Expr:
        """`expr` with its accesses replaced."""
        return rewrite(expr, lambda node: self.accesses.get(node, node))


class Side:
    """One of the two programs of a proof. `scopes` are its assignments, in the order written.

    `testers` counts, for an array and an access, the writers of the one that test the other.
    """

    def __init__(self, kernel: Kernel, params: Names, view: View) -> None:
        self.kernel, self.view = kernel, view
        self.params = params
        self.arrays: Mapping[str, Array] = {
            name: replace(array, shape=view.shapes.get(name, array.shape))
            for name, array in kernel.arrays.items()
        }
        self.types = kernel.types
        self.assumptions = tuple(split((c.expr for c in kernel.assumptions), params)[0])
        self.scopes: list[Scope] = []
        self.claims: Mapping[str, Claims] = {}
        self.writers: dict[str, list[Scope]] = {}
        self.testers: Counter[tuple[str, Access]] = Counter()
        self._in_launch: dict[tuple[str, int], list[Scope]] = {}
        self.derived: dict[tuple[Scope, Expr], Scope] = {}

    @cached_property
    def uses(self) -> dict[str, list[Use]]:
        """For each array, its reads and writes."""
        found: dict[str, list[Use]] = {}
        for use in (use for scope in self.scopes for use in scope.uses):
            found.setdefault(use.access.name, []).append(use)
        return found

    def clock(self, statement: Statement, dims: Names) -> Time:
        """When the terms `dims` of a reduction in `statement` are evaluated."""
        raise NotImplementedError("A lowered program holds no reductions.")

    @cached_property
    def mixes(self) -> bool:
        """Whether any of its claims is `mixed`."""
        return any(claims.mixed for claims in self.claims.values())

    @cached_property
    def choosing_loops(self) -> set[str]:
        """The variables by which an index is chosen among several."""
        nodes = (node for uses in self.uses.values() for use in uses for node in walk(use.access))
        return {n for x in nodes if isinstance(x, Select) for n in free_variables(x.condition)}

    def writers_for(self, reader: Scope, array: str) -> list[Scope]:
        """The statements that can write the copy of `array` that `reader` sees."""
        if not self.arrays[array].space.on_chip:
            return self.writers.get(array, [])
        return self._in_launch.get((array, reader.place.launch), [])

    def add(self, scope: Scope) -> None:
        """Make `scope` the last assignment."""
        name = scope.target.name
        self.scopes.append(scope)
        self.writers.setdefault(name, []).append(scope)
        self._in_launch.setdefault((name, scope.place.launch), []).append(scope)
        for access in {access for guard in scope.guards for access in accesses(guard)}:
            self.testers[name, access] += 1


def claimed(new: Scope, old: Scope) -> Relation | None:
    """From the instances of `new` to those of `old` that they claim to stand for, if they do."""
    origin = new.statement.origin
    if origin is None or origin.statement != old.statement.id:
        return None
    cells = [[name for name in scope.dims if name.startswith("#")] for scope in (new, old)]
    loops = dict(origin.loops)
    if len(cells[0]) != len(cells[1]) or not all(loop in loops for loop in old.statement.loops):
        return None
    values = [*(loops[loop] for loop in old.statement.loops), *map(Var, cells[0])]
    return new.function(values) if all(map(new.is_affine, values)) else None
