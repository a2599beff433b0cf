"""The accesses of a kernel, with its rules written out and its conditions sorted."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from xfbench.analysis.updates import plain_update
from xfbench.caching import cached
from xfbench.ir.expr import Access, Constraint, Expr
from xfbench.ir.forwarding import forwarded, in_loops
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Assignment
from xfbench.ir.tree import shared_depth
from xfbench.poly.accesses import ArrayReference, Iterations, references
from xfbench.poly.sets import split_domain


@dataclass(frozen=True, eq=False)
class Site(ArrayReference):
    """An access in statement number `number`, whose rules are written out.

    `conditions` are its affine constraints, and `dynamic` those that data decides.
    """

    statement: Assignment
    number: int
    conditions: tuple[Expr, ...]
    dynamic: tuple[Expr, ...]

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
        update = plain_update(self.statement) if self.access == self.statement.target else None
        return update.op if update else None


def _plain_statements(kernel: Kernel) -> Iterator[tuple[int, Assignment, list[Access]]]:
    """Each assignment's number, its text with rules and indices written out, and the reads gone."""
    writers = Counter(statement.target.name for statement in kernel.assignments)
    # What each temporary that is just a function of its loops holds, and how many loops those are.
    held: dict[Expr, tuple[Expr, int]] = {}
    for number, written in enumerate(kernel.statements):
        depth = shared_depth(kernel.statements[number - 1], written) if held else 0
        held = {cell: own for cell, own in held.items() if own[1] <= depth}
        if written.kind != "assign":
            continue
        expanded = expand_statement(written, kernel)
        known: dict[Expr, Expr] = {read: held[read][0] for read in expanded.reads if read in held}
        statement = forwarded(expanded, known, kernel.integers)
        gone = [read for read in expanded.reads if read in known and read not in statement.reads]
        yield number, statement, gone
        array = kernel.arrays[written.target.name]
        if array.temporary and writers[array.name] == 1:
            value = in_loops(expanded.value, known, kernel.integers, expanded.conditions)
            if value and not split_domain(statement.domain, kernel)[1]:
                held[written.target] = value, len(written.nest)


def sites(kernel: Kernel) -> list[Site]:
    """Every access in the order written. One that a statement has already made is left out."""
    found = []
    split = cached()(lambda domain: tuple(map(tuple, split_domain(domain, kernel))))
    for number, statement, gone in _plain_statements(kernel):
        hidden = [ArrayReference(statement, read, False, Iterations.of(statement)) for read in gone]
        seen: dict[object, list[tuple[Constraint, ...]]] = {}
        for use in (*hidden, *references(statement)):
            at = use.iterations
            earlier = seen.setdefault((use.access, use.writes, at.loops, at.domain), [])
            if all(at.guards[: len(guards)] != guards for guards in earlier):
                earlier.append(at.guards)
                parts = split(at.constraints)
                found.append(Site(statement, use.access, use.writes, at, number, *parts))
    return found


def by_array(found: list[Site]) -> dict[str, list[Site]]:
    """The sites of each array, in order."""
    groups: dict[str, list[Site]] = {}
    for site in found:
        groups.setdefault(site.array, []).append(site)
    return groups
