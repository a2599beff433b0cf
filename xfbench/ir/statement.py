"""Statements and substitution rules."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self, TypeVar

from xfbench.ir import traverse
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Constraint, Expr, Labels, Reduce, RuleCall, Var
from xfbench.ir.places import Place
from xfbench.ir.traverse import Rewriter, walk
from xfbench.ir.types import INDEX, DType

SeparatorKind = Literal["lbarrier", "gbarrier", "nop"]


@dataclass(frozen=True)
class Origin:
    """The claim that a statement's instance stands for this instance of an original statement."""

    statement: str
    loops: Labels


@dataclass(frozen=True)
class _Statement:
    """What runs once for each iteration of `loops` that satisfies `domain`.

    Attributes:
        nest: The loops around the statement, outermost first, with the loops of the reductions
            that it holds (not those inside rules) at the depth where they are to run.
        domain: Constraints on `loops`. A reduction holds those on its own loops.
        origin: None for a helper that a step made, such as a fetch or an accumulator's update.
        role: A word for the views on what a helper is for, such as "fetch" or "tree stage 2".
        place: Where it stands in the source. A helper has that of the statement it serves.
    """

    id: str
    nest: tuple[str, ...]
    domain: tuple[Constraint, ...]
    _: KW_ONLY
    origin: Origin | None = None
    tags: tuple[str, ...] = ()
    role: str = ""
    place: Place | None = field(default=None, compare=False, repr=False)

    @property
    def reductions(self) -> Sequence[Reduce]:
        """The reductions in its value, outer ones first."""
        return ()

    @cached_property
    def reduction_loops(self) -> tuple[str, ...]:
        """The loops of its reductions."""
        return tuple(dict.fromkeys(loop for r in self.reductions for loop in r.loops))

    @property
    def constraints(self) -> tuple[Constraint, ...]:
        """Its domain, and those of its reductions."""
        inner = (c for reduction in self.reductions for c in reduction.domain)
        return tuple(dict.fromkeys([*self.domain, *inner]))

    @property
    def claims(self) -> Labels:
        """The original loops that it stands for: those of its origin, and any labels."""
        return self.origin.loops if self.origin else ()

    @cached_property
    def loops(self) -> tuple[str, ...]:
        """The loops whose iterations are the statement's instances, outermost first."""
        return tuple(loop for loop in self.nest if loop not in self.reduction_loops)

    @cached_property
    def conditions(self) -> tuple[Expr, ...]:
        """The conditions of the domain."""
        return tuple(constraint.expr for constraint in self.domain)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        """All that an instance evaluates: the conditions, and then any target and value."""
        return self.conditions

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        """What an assignment's conditions, indices and value read. Rules are not looked into."""
        return ()

    @property
    def writes(self) -> tuple[Access, ...]:
        """The target, if there is one."""
        return ()

    @property
    def accesses(self) -> tuple[Access, ...]:
        """The write, and then the reads."""
        return *self.writes, *self.reads

    @property
    def is_barrier(self) -> bool:
        """Whether it is a local or a global barrier."""
        return False

    def place_of(self, access: Access) -> Place | None:
        """Where one of its accesses stands in the source, whatever steps did to the indices."""
        alike = [other for other in self.accesses if other.name == access.name]
        ordinal = alike.index(access) if access in alike else 0
        return self.place and self.place.of_access(access.name, ordinal)

    def assigns(self, name: str) -> bool:
        """Whether it writes to that array."""
        return any(target.name == name for target in self.writes)

    def renested(self, loops: Sequence[str]) -> Self:
        """The statement with just `loops` and those of its reductions in its nest."""
        bound = self.reduction_loops
        kept = [loop for loop in self.nest if loop in loops or loop in bound]
        return replace(self, nest=tuple(dict.fromkeys([*kept, *bound])))

    def map_exprs(self, function: Rewriter) -> Self:
        """Apply `function` to all its expressions, those of its origin too. The nest stays."""
        return replace(self, **self._mapped(function))

    def _mapped(self, function: Rewriter) -> dict[str, Any]:
        origin = self.origin and Origin(
            self.origin.statement, tuple((name, function(e)) for name, e in self.origin.loops)
        )
        domain = tuple(Constraint(function(c.expr), c.step) for c in self.domain)
        return {"origin": origin, "domain": domain}


@dataclass(frozen=True)
class Separator(_Statement):
    """A barrier, or a `nop`, which only keeps its neighbours from sharing loops that it lacks.

    Attributes:
        fences: The address spaces whose accesses an `lbarrier` orders.
    """

    kind: SeparatorKind = "nop"
    fences: tuple[Space, ...] = (Space.LOCAL, Space.GLOBAL)

    @property
    def is_barrier(self) -> bool:
        return self.kind != "nop"

    def __str__(self) -> str:
        return f"... {self.kind}"


@dataclass(frozen=True)
class Assignment(_Statement):
    """`target = value`. `x += y` is held as `x = x + y`.

    Attributes:
        labels: On the update of a realized reduction, that reduction's labels.
        asynchronous: Where it is a copy to local memory, it may go on in the background.
    """

    target: Access
    value: Expr
    labels: Labels = ()
    atomic: bool = False
    asynchronous: bool = False
    kind: ClassVar[Literal["assign"]] = "assign"

    @property
    def reductions(self) -> Sequence[Reduce]:
        return traverse.reductions(self.value)

    @property
    def claims(self) -> Labels:
        return *super().claims, *self.labels

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return *self.conditions, self.target, self.value

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        parts = *self.conditions, *self.target.indices, self.value
        return tuple(access for part in parts for access in traverse.accesses(part))

    @property
    def writes(self) -> tuple[Access, ...]:
        return (self.target,)

    def with_value(self, value: Expr) -> Assignment:
        """The statement with another value: vanished reductions leave the nest, new ones end it."""
        return replace(self, value=value).renested(self.loops)

    def _mapped(self, function: Rewriter) -> dict[str, Any]:
        target, value = function(self.target), function(self.value)
        assert isinstance(target, Access)
        shared = super()._mapped(function)
        labels = tuple((name, function(e)) for name, e in self.labels)
        return {**shared, "target": target, "value": value, "labels": labels}

    def __str__(self) -> str:
        return f"{self.target} = {self.value}"


#: A test of `kind` tells the type checker which of the two it is.
Statement = Assignment | Separator
AnyStatement = TypeVar("AnyStatement", bound=_Statement)


def assignments(statements: Iterable[Statement]) -> tuple[Assignment, ...]:
    """The statements without the barriers and nops."""
    return tuple(statement for statement in statements if statement.kind == "assign")


@dataclass(frozen=True)
class Rule:
    """`name(parameters) := body`. The body may also mention the loops of whoever uses it."""

    name: str
    parameters: tuple[str, ...]
    body: Expr

    @cached_property
    def parameter_types(self) -> tuple[DType, ...]:
        """The type of each parameter. One that the body does not use takes any argument."""
        types = {node.name: node.dtype for node in walk(self.body) if isinstance(node, Var)}
        return tuple(types.get(name, INDEX) for name in self.parameters)

    def __call__(self, *args: Expr) -> RuleCall:
        """A use of the rule."""
        return RuleCall(self.name, args, self.body.dtype)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.parameters)}) := {self.body}"
