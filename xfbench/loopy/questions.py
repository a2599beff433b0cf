"""A kernel's statements, loops and domains, as loopy's scripts ask about them."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import TYPE_CHECKING, Any

from xfbench.ir.expr import Access, Const, Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement
from xfbench.ir.traverse import rewrite, variable_names
from xfbench.loopy.diagnostic import no_attribute
from xfbench.loopy.differences import declared_domains
from xfbench.loopy.instructions import (
    Assignment,
    AtomicUpdate,
    BarrierInstruction,
    NoOpInstruction,
    Written,
)
from xfbench.loopy.notes import dialect_of
from xfbench.loopy.symbolic import get_dependencies
from xfbench.poly.sets import make_set, split_domain, to_isl


class Instruction:
    """A statement, under loopy's names for its parts. It cannot be changed, but copied."""

    def __init__(self, statement: Statement, kernel: Kernel) -> None:
        self._statement, self._kernel = statement, kernel
        self.id, self.tags = statement.id, frozenset(statement.tags)
        self.assignees = statement.writes
        self.assignee: Access | None = None
        self.expression: Expr | None = None
        if statement.kind == "assign":
            self.assignee, self.expression = statement.target, statement.value
        self.assignee_name = self.assignee.name if self.assignee else ""
        self.within_inames = frozenset(statement.loops)

    @property
    def predicates(self) -> frozenset[Expr]:
        """The conditions of its `if`s, as long as no step has changed its loops."""
        typing, own = self._kernel.typing, self._statement
        count = getattr(typing and typing.source, "tests", {}).get(own.id, 0)
        written = [constraint.expr for constraint in own.domain if not constraint.step]
        return frozenset(written[len(written) - count :])

    @cached_property
    def depends_on(self) -> frozenset[str]:
        """The statements that it was told to follow, and the earlier writers of what it reads."""
        kernel, own = self._kernel, self._statement
        dialect, ids = dialect_of(kernel) or {}, [s.id for s in kernel.statements]
        earlier = kernel.statements[: ids.index(own.id)]
        options = " ".join(t.text for t in own.place.tokens) if own.place and own.origin else ""
        told = [p.strip() for d in re.findall(r"\bdep=\*?([^,}]*)", options) for p in d.split(":")]
        told += [first for later, first in dialect.get("dependencies", ()) if later == own.id]
        found = {s.id for s in earlier if any(fnmatchcase(s.id, pattern) for pattern in told)}
        read = {access.name for access in expand_statement(own, kernel).reads}
        if dialect.get("seq_dependencies"):
            found.update([s.id for s in earlier if s.origin][-1:])
            earlier = tuple(s for s in earlier if not s.origin)
        return frozenset(found.union(s.id for s in earlier if any(map(s.assigns, read))))

    def copy(self, **changes: Any) -> Written:
        """The statement as `make_kernel` takes it, with some parts changed."""
        own = self._statement
        shared: dict[str, Any] = {
            **{"id": own.id, "tags": own.tags, "predicates": sorted(self.predicates, key=str)},
            **{"depends_on": self.depends_on, "depends_on_is_final": True},
            **{"within_inames": own.loops, "within_inames_is_final": True},
        }
        if own.kind == "assign":
            atomicity = [AtomicUpdate(own.target.name)] * own.atomic
            made: Written = Assignment(own.target, own.value, atomicity=atomicity, **shared)
        elif own.is_barrier:
            kind = "local" if own.kind == "lbarrier" else "global"
            made = BarrierInstruction(synchronization_kind=kind, **shared)
        else:
            made = NoOpInstruction(**shared)
        return made.copy(**changes)

    def reduction_inames(self) -> frozenset[str]:
        """The loops of its reductions."""
        return frozenset(self._statement.reduction_loops)

    def assignee_var_names(self) -> tuple[str, ...]:
        """The name of what it writes."""
        return tuple(access.name for access in self.assignees)

    def read_dependency_names(self) -> frozenset[str]:
        """The names in its value, indices and conditions."""
        if not self.assignee:
            return frozenset()
        read = {access.name for access in self._statement.reads}
        return get_dependencies((self.expression, *self.assignee.indices)) | read

    def write_dependency_names(self) -> frozenset[str]:
        """The names on its left side."""
        return get_dependencies(self.assignees)

    def dependency_names(self) -> frozenset[str]:
        """All the names that it holds."""
        return self.read_dependency_names() | self.write_dependency_names()

    def __str__(self) -> str:
        return f"{self._statement}  {{id={self.id}}}"

    __repr__ = __str__

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute("Instruction", name)


@dataclass(frozen=True)
class Iname:
    """A loop with its tags."""

    name: str
    tags: frozenset[Any]

    def tags_of_type(self, kind: type | tuple[type, ...]) -> frozenset[Any]:
        """Its tags of this class."""
        return frozenset(tag for tag in self.tags if isinstance(tag, kind))


def domains_of(kernel: Kernel) -> list[Any]:
    """The sets that the kernel was made with, or after steps on loops one for each nest."""

    def named(node: Expr) -> Expr:
        """A bound from data is a parameter."""
        if isinstance(node, Var) and node.name in kernel.fixed:
            return Const(kernel.fixed[node.name])
        return Var(node.name) if isinstance(node, Access) else node

    declared = declared_domains(kernel)
    if {*kernel.loops} <= {loop for domain in declared for loop in domain.loops}:
        found = [(d.loops, [rewrite(c, named) for c in d.conditions]) for d in declared]
    else:
        nests = {
            s.nest: split_domain(s.constraints, kernel)[0] for s in reversed(kernel.statements)
        }
        outer = {nest for nest in nests if any({*nest} < {*other} for other in nests)}
        found = [(nest, bounds) for nest, bounds in reversed(nests.items()) if nest not in outer]
    return [
        to_isl(make_set(loops, bounds, sorted({*variable_names(*bounds)} - {*loops})), loops)
        for loops, bounds in found
    ]
