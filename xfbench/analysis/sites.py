"""Where in a kernel each expression is evaluated, and each access is made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from xfbench.ir.expr import (
    Access,
    Binary,
    Constraint,
    Expr,
    Labels,
    Reduce,
    Select,
    Unary,
    as_choice,
    operands,
)
from xfbench.ir.forwarding import in_loops, undisguised
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import UPDATES
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import accesses, children, contains, free_variables
from xfbench.ir.tree import shared_depth
from xfbench.ir.types import type_of
from xfbench.poly.sets import split_domain

#: What `ir.tree.positions` gives.
Places = Mapping[str, tuple[int, ...]]
_WHOLE = (None, "int32", "int64")


@dataclass(frozen=True)
class Iterations:
    """The iterations in which something is evaluated. `loops` are in the order of the nest."""

    loops: tuple[str, ...]
    domain: tuple[Constraint, ...]
    labels: Labels = ()

    def inside(self, reduction: Reduce, statement: Statement) -> Iterations:
        """The scope of the reduction's body."""
        loops = (*self.loops, *reduction.loops)
        ordered = [loop for loop in statement.nest if loop in loops]
        return Iterations(
            tuple(dict.fromkeys([*ordered, *loops])),
            self.domain + reduction.domain,
            self.labels + reduction.labels,
        )

    def where(self, condition: Expr) -> Iterations:
        """The part of the scope in which `condition` holds."""
        return Iterations(self.loops, (*self.domain, Constraint(condition)), self.labels)


def statement_scope(statement: Statement) -> Iterations:
    """The statement's instances."""
    origin = statement.origin.loops if statement.origin else ()
    return Iterations(statement.loops, statement.domain, origin + statement.labels)


def scoped_nodes(statement: Statement) -> Iterator[tuple[Expr, Iterations]]:
    """Each node of the value with its scope, parents first. Indices are not entered."""
    stack = [(statement.value, statement_scope(statement))]
    while stack:
        node, scope = stack.pop()
        yield node, scope
        if isinstance(node, Reduce):
            stack.append((node.body, scope.inside(node, statement)))
        elif isinstance(node, Select):
            stack.append((node.otherwise, scope.where(Unary("not", node.condition))))
            stack += [(node.then, scope.where(node.condition)), (node.condition, scope)]
        elif not isinstance(node, Access):
            stack += [(child, scope) for child in reversed(children(node))]


@dataclass(frozen=True, eq=False)
class Site:
    """An access in statement number `number`, whose rules are written out.

    `conditions` are the affine constraints on its scope, and `dynamic` those that data decides.
    """

    statement: Statement
    number: int
    access: Access
    writes: bool
    scope: Iterations
    conditions: tuple[Expr, ...]
    dynamic: tuple[Expr, ...]

    @property
    def array(self) -> str:
        """The array's name."""
        return self.access.name

    @property
    def loops(self) -> tuple[str, ...]:
        """The loops around the access, those of reductions too."""
        return self.scope.loops

    @property
    def place(self) -> tuple[int, bool]:
        """Sorts as the accesses of one iteration run: a statement reads before it writes."""
        return self.number, self.writes

    @cached_property
    def text(self) -> str:
        """The access as it is written."""
        return str(self.access)

    @cached_property
    def update(self) -> str | None:
        """The reduction, such as "sum", if this is either `s` in something like `s = s + x`."""
        return update_kind(self.statement) if self.access == self.statement.target else None


def update_kind(statement: Statement) -> str | None:
    """The reduction that the statement is a step of, if it reads its target only to add to it."""
    target, value = statement.target, statement.value
    if isinstance(value, Select) and (choice := as_choice(target, value)):
        return choice if all(read.name != target.name for read in accesses(value.then)) else None
    if sum(access.name == target.name for access in statement.reads) != 1:
        return None
    if target in _added(statement.value) and statement.value != target:
        return "sum"
    for kind, combiner in UPDATES.items():
        if target in (parts := operands(statement.value, combiner)) and len(parts) > 1:
            return kind
    return None


def _added(expr: Expr) -> list[Expr]:
    if isinstance(expr, Binary) and expr.op in ("+", "-"):
        return _added(expr.left) + (_added(expr.right) if expr.op == "+" else [])
    return [expr]


def _reads(statement: Statement) -> Iterator[tuple[Access, Iterations]]:
    outer = statement_scope(statement)
    for part in (*(c.expr for c in statement.domain), *statement.target.indices):
        yield from ((access, outer) for access in accesses(part))
    for node, scope in scoped_nodes(statement):
        if isinstance(node, Access):
            yield from ((access, scope) for access in accesses(node))
        elif isinstance(node, Reduce):
            inner = scope.inside(node, statement)
            yield from ((access, inner) for c in node.domain for access in accesses(c.expr))


def _plain_statements(kernel: Kernel) -> Iterator[tuple[int, Statement, list[Access]]]:
    """Each assignment's number, its text without rules or disguises, and the reads that go."""
    writers = Counter(statement.target.name for statement in kernel.statements)
    # What each temporary that is just a function of its loops holds, and how many loops those are.
    held: dict[Expr, tuple[Expr, int]] = {}
    for number, written in enumerate(kernel.statements):
        depth = shared_depth(kernel.statements[number - 1], written) if held else 0
        held = {cell: own for cell, own in held.items() if own[1] <= depth}
        if written.kind != "assign":
            continue
        expanded = expand_statement(written, kernel)
        known: dict[Expr, Expr] = {read: held[read][0] for read in expanded.reads if read in held}
        statement = undisguised(expanded, known, kernel.integers)
        yield (
            number,
            statement,
            [r for r in expanded.reads if r in known and r not in statement.reads],
        )
        array = kernel.arrays[written.target.name]
        if array.temporary and writers[array.name] == 1 and array.dtype in _WHOLE:
            value = in_loops(expanded.value, known, kernel.integers)
            if _is_of_loops(value, kernel) and not split_domain(statement.domain, kernel)[1]:
                held[written.target] = value, len(written.nest)


def _is_of_loops(value: Expr, kernel: Kernel) -> bool:
    if contains(value, Access, Reduce) or not free_variables(value) <= kernel.integers:
        return False
    return type_of(value, {}) in ("int", "bool")


def sites(kernel: Kernel) -> list[Site]:
    """Every access in the order written. A statement that repeats one has it once."""
    found = []
    split: dict[tuple[Constraint, ...], tuple[list[Expr], list[Expr]]] = {}
    for number, statement, hidden in _plain_statements(kernel):
        reads = (*((access, statement_scope(statement)) for access in hidden), *_reads(statement))
        uses = [(*read, False) for read in dict.fromkeys(reads)]
        for access, scope, writes in [*uses, (statement.target, statement_scope(statement), True)]:
            if (parts := split.get(scope.domain)) is None:
                parts = split[scope.domain] = split_domain(scope.domain, kernel)
            affine, dynamic = map(tuple, parts)
            found.append(Site(statement, number, access, writes, scope, affine, dynamic))
    return found


def by_array(found: list[Site]) -> dict[str, list[Site]]:
    """The sites of each array, in order."""
    groups: dict[str, list[Site]] = {}
    for site in found:
        groups.setdefault(site.array, []).append(site)
    return groups


def shared_nest(first: Site, second: Site, places: Places) -> tuple[str, ...]:
    """The loops of the tree that run both accesses."""
    ours, theirs = places[first.statement.id], places[second.statement.id]
    shared = []
    for loop, here, there in zip(first.statement.nest, ours, theirs, strict=False):
        inside = loop in first.loops
        if here != there or inside != (loop in second.loops):
            break
        if inside:
            shared.append(loop)
    return tuple(shared)
