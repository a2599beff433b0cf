"""The iterations in which each part of a statement is evaluated, and the elements it touches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from xfbench.ir.affine import is_affine, is_affine_condition
from xfbench.ir.expr import (
    Access,
    Binary,
    Constraint,
    Expr,
    Labels,
    Reduce,
    Select,
    Unary,
    operands,
)
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.traverse import children, contains
from xfbench.poly.relations import Relation, function

Node = TypeVar("Node", bound=Expr)


@dataclass(frozen=True)
class Iterations:
    """The values of `loops`, in the order of the nest, that satisfy `domain` and `guards`.

    The guards come from conditional expressions, `and` and `or`.
    """

    loops: tuple[str, ...]
    domain: tuple[Constraint, ...]
    guards: tuple[Constraint, ...] = ()
    labels: Labels = ()

    @staticmethod
    def of(statement: Statement) -> Iterations:
        """The statement's instances."""
        return Iterations(statement.loops, statement.domain, (), statement.claims)

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        """All that holds in these iterations."""
        return self.domain + self.guards

    @cached_property
    def conditions(self) -> tuple[Expr, ...]:
        """The `constraints` as expressions."""
        return tuple(constraint.expr for constraint in self.constraints)

    def inside(self, reduction: Reduce, statement: Statement) -> Iterations:
        """Those of the reduction's body."""
        loops = (*self.loops, *reduction.loops)
        ordered = tuple(dict.fromkeys([*(n for n in statement.nest if n in loops), *loops]))
        labels = self.labels + reduction.labels
        return Iterations(ordered, self.domain + reduction.domain, self.guards, labels)

    def where(self, condition: Expr) -> Iterations:
        """Those in which `condition` holds."""
        return replace(self, guards=(*self.guards, *map(Constraint, operands(condition, "and"))))


def _parts(node: Expr, at: Iterations, statement: Statement) -> list[tuple[Expr, Iterations]]:
    """What is evaluated for `node`, and in which iterations."""
    match node:
        case Reduce():
            inner = at.inside(node, statement)
            return [*((c.expr, inner) for c in node.domain), (node.body, inner)]
        case Select(test, then, otherwise):
            return [(test, at), (then, at.where(test)), (otherwise, at.where(Unary("not", test)))]
        case Binary("and" | "or" as op, left, right):
            return [(left, at), (right, at.where(left if op == "and" else Unary("not", left)))]
    return [(child, at) for child in children(node)]


def operations(statement: Assignment) -> Iterator[tuple[Expr, Iterations]]:
    """Each node of the value, parents first, but for those in indices and bounds."""
    stack = [(statement.value, Iterations.of(statement))]
    while stack:
        node, at = stack.pop()
        yield node, at
        parts = [] if isinstance(node, Access) else _parts(node, at, statement)
        stack += parts[-1:] if isinstance(node, Reduce) else reversed(parts)


def _find(
    kind: type[Node], parts: Sequence[tuple[Expr, Iterations]], statement: Statement
) -> Iterator[tuple[Node, Iterations]]:
    stack = list(reversed(parts))
    while stack:
        node, at = stack.pop()
        if isinstance(node, kind):
            yield node, at
        if contains(node, kind):
            stack += reversed(_parts(node, at, statement))


def _reductions(statement: Statement, own: Iterations) -> Iterator[tuple[Reduce, Iterations]]:
    return _find(Reduce, [(statement.value, own)] if statement.kind == "assign" else [], statement)


def nests(statement: Statement) -> Iterator[Iterations]:
    """The statement's instances, and then the terms of each reduction."""
    own = Iterations.of(statement)
    yield own
    for reduction, at in _reductions(statement, own):
        yield at.inside(reduction, statement)


def binding(statement: Statement, loops: Iterable[str]) -> list[Iterations]:
    """The outermost of the statement's `nests` that have all of `loops`."""
    own, wanted = Iterations.of(statement), set(loops)
    if wanted <= set(own.loops):
        return [own]
    found = _reductions(statement, own)
    inner = (at.inside(node, statement) for node, at in found if not wanted <= set(at.loops))
    return [iterations for iterations in inner if wanted <= set(iterations.loops)]


@dataclass(frozen=True, eq=False)
class ArrayReference:
    """An access in a statement, and the iterations in which it is made."""

    statement: Statement
    access: Access
    writes: bool
    iterations: Iterations

    @property
    def array(self) -> str:
        """The array's name."""
        return self.access.name

    @property
    def loops(self) -> tuple[str, ...]:
        """The loops around the access, those of reductions too."""
        return self.iterations.loops


def references(statement: Statement, tests: int = 0) -> Iterator[ArrayReference]:
    """The reads of a statement, and then its write. Rules are not looked into.

    The last `tests` constraints count as guards, each evaluated only if those before it hold.
    """
    cut = len(statement.domain) - tests
    at = replace(Iterations.of(statement), domain=statement.domain[:cut])
    parts = [(constraint.expr, at) for constraint in at.domain]
    for test in statement.domain[cut:]:
        parts.append((test.expr, at))
        at = replace(at, guards=(*at.guards, test))
    if statement.kind == "assign":
        parts += [(part, at) for part in (*statement.target.indices, statement.value)]
    for access, where in _find(Access, parts, statement):
        yield ArrayReference(statement, access, False, where)
    for target in statement.writes:
        yield ArrayReference(statement, target, True, at)


def access_relation(
    dims: Sequence[str],
    indices: Iterable[Expr | None],
    conditions: Iterable[Expr],
    params: Sequence[str],
    nest: Iterable[str] = (),
) -> Relation:
    """From the values of `dims` to the elements that may be touched while the rest of `nest` runs.

    An index that is not affine may have any value, and a condition that is not affine may hold.
    """
    loops = (*dims, *(loop for loop in nest if loop not in dims))
    names = {*loops, *params}
    values = (index if index and is_affine(index, names) else None for index in indices)
    parts = (part for condition in conditions for part in operands(condition, "and"))
    affine = (part for part in parts if is_affine_condition(part, names))
    found = function(loops, tuple(values), tuple(params), tuple(affine))
    return found if len(loops) == len(dims) else found.from_prefix(len(dims))
