"""Values that are to be compared, the frames in which they are, and what comes of it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from xfbench.ir.expr import TRUE, Access, Cast, Expr, Select, all_of
from xfbench.ir.types import DType
from xfbench.poly.relations import Points, Relation
from xfbench.verify.core.conditions import may_be, negation, plain_test
from xfbench.verify.core.model import Scope
from xfbench.verify.core.notes import Gap


@dataclass(frozen=True, slots=True)
class Written(Expr):
    """What an instance of a statement leaves in its cell."""


@dataclass(frozen=True, slots=True)
class Initial(Expr):
    """What an element held before the kernel started."""

    access: Access


WRITTEN = Written()


@dataclass(frozen=True)
class Value:
    """`expr`, evaluated at the instance of `scope` that `at` gives for each point of a frame.

    `read` is the access that led here, for a value that is `Written` or `Initial`.
    """

    scope: Scope
    expr: Expr
    at: Relation
    read: Value | None = None

    def part(self, expr: Expr) -> Value:
        """Another expression at the same instances."""
        return Value(self.scope, expr, self.at)

    def function(self, values: Iterable[Expr]) -> Relation:
        """From the points of the frame to these affine values."""
        return self.at.then(self.scope.function(values))

    def holds(self, conditions: Iterable[Expr], where: Points) -> Points:
        """The points of `where` at which the affine `conditions` hold."""
        return self.at.on(where).into(self.scope.where(*conditions)).domain

    @property
    def dtype(self) -> DType:
        """The type of the value."""
        if isinstance(self.expr, Written):
            return self.scope.dtype
        return (self.expr.access if isinstance(self.expr, Initial) else self.expr).dtype

    @property
    def guard(self) -> Value:
        """The conjunction of the guards of the scope."""
        return self.part(all_of(self.scope.guards))

    @property
    def branches(self) -> list[Value]:
        """Those of a choice with an affine test, each at the instances that take it. Else none."""
        expr, scope = self.expr, self.scope
        if not (isinstance(expr, Select) and scope.is_affine_condition(expr.condition)):
            return []
        cases = (expr.then, expr.condition), (expr.otherwise, negation(expr.condition))
        return [Value(scope, branch, self.at.into(scope.where(test))) for branch, test in cases]

    def bare(self, want: DType) -> Value:
        """Without the casts that make no difference once the value is converted to `want`."""
        expr = self.expr
        while isinstance(expr, Cast) and (expr.dtype is want or _is_exact(expr, want)):
            expr = expr.operand
        expr = plain_test(expr)
        return self if expr is self.expr else self.part(expr)


def _is_exact(cast: Cast, want: DType) -> bool:
    """An integer wraps round in a type that is too narrow, and a float of its value does not."""
    truncates = cast.dtype.is_inexact and want.is_integer and not cast.operand.dtype.is_inexact
    return cast.dtype.holds(cast.operand.dtype) and not truncates


@dataclass(frozen=True)
class Frame:
    """The points at which a comparison is made, and what is known there.

    A frame that is entered from another one adds dimensions at the end.

    Attributes:
        facts: Conditions on data that hold at every point.
        on_data: Whether it depends on data that any of the points is ever reached.
        trail: The statements that were looked through on the way here.
        detours: How often two different instances are being compared by what they compute.
    """

    where: Points
    facts: tuple[Value, ...] = ()
    on_data: bool = False
    trail: tuple[Scope, ...] = ()
    detours: int = 0

    def within(self, where: Points) -> Frame:
        """The frame with fewer points, or with more dimensions."""
        return replace(self, where=where)

    def given(self, condition: Value, on_data: bool = True) -> Frame:
        """The frame in which `condition` is known to hold."""
        possible = may_be(condition.expr, True, condition.scope.names)
        where = self.where if possible == TRUE else condition.holds([possible], self.where)
        facts = (*self.facts, condition)
        return replace(self, where=where, facts=facts, on_data=self.on_data or on_data)


@dataclass(frozen=True)
class Mismatch(Gap):
    """The points of `frame` at which the present kernel was not shown to match the original.

    Attributes:
        kind: "source" if a read sees another write or element; "missing", "duplicate" or "extra"
            for a term of a reduction; "number" if two integers differ; "form" if two expressions
            are built differently, which may or may not change the value.
        seen: What the present kernel has there.
        expected: What the original has there.
        again: The second appearance of a duplicate.
        whole: The reduction, or the read of the accumulator, that a term belongs to.
    """

    kind: Literal["source", "missing", "duplicate", "extra", "number", "form"]
    frame: Frame
    seen: Value
    expected: Value
    again: Value | None = None
    whole: Value | None = None


@dataclass(frozen=True)
class Need:
    """A hypothesis that was used: that instances of `new` match those of `old` that they claim.

    `part` is what matches: the guards and the "value"; the "old" value, which stays where the
    guards fail; or the guards and the "term" of an update. Under a `whole` claim, the "value" is
    what the cell holds whether or not the guards do. The instances are `at(where)`.
    """

    part: Literal["value", "old", "term"]
    new: Scope
    old: Scope
    at: Relation
    where: Points
