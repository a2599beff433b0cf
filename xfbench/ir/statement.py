"""Statements and substitution rules."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from xfbench.ir import traverse
from xfbench.ir.expr import Access, Constraint, Expr, Labels, RuleCall, Var
from xfbench.ir.places import Place
from xfbench.ir.traverse import Rewriter, reductions, walk
from xfbench.ir.types import INDEX, DType

Kind = Literal["assign", "lbarrier", "gbarrier", "nop"]

#: What a barrier or `nop` has for a target and a value. It names no array.
NOTHING = Access("")


@dataclass(frozen=True)
class Origin:
    """The claim that a statement's instance stands for this instance of an original statement."""

    statement: str
    loops: Labels


@dataclass(frozen=True)
class Statement:
    """`target = value` for each iteration of `loops` that satisfies `domain`.

    `x += y` is held as `x = x + y`.

    Attributes:
        nest: The loops around the statement, outermost first, with the loops of the reductions
            that `value` holds (not those inside rules) at the depth where they are to run.
        domain: Constraints on `loops`. A reduction holds those on its own loops.
        origin: None for a helper that a step made, such as a fetch or an accumulator's update.
        labels: On the update of a realized reduction, that reduction's labels.
        kind: A `nop` does nothing, and keeps its neighbours from sharing loops that it lacks.
        role: A word for the views on what a helper is for, such as "fetch" or "tree stage 2".
        place: Where it stands in the source. A helper has that of the statement it serves.
    """

    id: str
    target: Access
    value: Expr
    nest: tuple[str, ...]
    domain: tuple[Constraint, ...]
    origin: Origin | None = None
    labels: Labels = ()
    kind: Kind = "assign"
    atomic: bool = False
    tags: tuple[str, ...] = ()
    role: str = ""
    place: Place | None = field(default=None, compare=False, repr=False)

    @cached_property
    def reduction_loops(self) -> tuple[str, ...]:
        """The loops of the reductions in `value`, outer reductions first."""
        return tuple(dict.fromkeys(loop for r in reductions(self.value) for loop in r.loops))

    @cached_property
    def loops(self) -> tuple[str, ...]:
        """The loops whose iterations are the statement's instances, outermost first."""
        return tuple(loop for loop in self.nest if loop not in self.reduction_loops)

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        """What conditions, indices and the value read. Rules are not looked into."""
        if self.kind != "assign":
            return ()
        parts = *(c.expr for c in self.domain), *self.target.indices, self.value
        return tuple(access for part in parts for access in traverse.accesses(part))

    @property
    def conditions(self) -> tuple[Expr, ...]:
        """The conditions of the domain."""
        return tuple(constraint.expr for constraint in self.domain)

    @property
    def expressions(self) -> tuple[Expr, ...]:
        """All that an instance evaluates: the conditions, the target and the value."""
        return (*self.conditions, self.target, self.value) if self.writes else self.conditions

    @property
    def writes(self) -> tuple[Access, ...]:
        """The target, or nothing for a barrier or `nop`."""
        return (self.target,) if self.kind == "assign" else ()

    @property
    def accesses(self) -> tuple[Access, ...]:
        """The write, and then the reads."""
        return *self.writes, *self.reads

    def place_of(self, access: Access) -> Place | None:
        """Where one of its accesses stands in the source, whatever steps did to the indices."""
        alike = [other for other in self.accesses if other.name == access.name]
        ordinal = alike.index(access) if access in alike else 0
        return self.place and self.place.of_access(access.name, ordinal)

    def with_value(self, value: Expr) -> Statement:
        """The statement with another value: vanished reductions leave the nest, new ones end it."""
        bound = replace(self, value=value).reduction_loops
        kept = [loop for loop in self.nest if loop in self.loops or loop in bound]
        return replace(self, value=value, nest=tuple(dict.fromkeys([*kept, *bound])))

    def map_exprs(self, function: Rewriter) -> Statement:
        """Apply `function` to target, value, constraints, origin and labels. The nest stays."""
        target, value = self.target, self.value
        if self.kind == "assign":
            mapped, value = function(target), function(value)
            assert isinstance(mapped, Access)
            target = mapped
        origin = self.origin and Origin(
            self.origin.statement, tuple((name, function(e)) for name, e in self.origin.loops)
        )
        return replace(
            self,
            target=target,
            value=value,
            domain=tuple(Constraint(function(c.expr), c.step) for c in self.domain),
            origin=origin,
            labels=tuple((name, function(e)) for name, e in self.labels),
        )

    def __str__(self) -> str:
        return f"{self.target} = {self.value}" if self.kind == "assign" else f"... {self.kind}"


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
