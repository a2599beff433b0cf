"""Whether the emitted code runs each instance of each statement once, and as it is written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Literal

from xfbench.ir.affine import integer_value, is_affine, is_affine_condition, linear, simplify, tidy
from xfbench.ir.arrays import Space
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Access,
    Binary,
    Call,
    Expr,
    Select,
    Unary,
    Var,
    compare,
    in_range,
)
from xfbench.ir.operators import COMPARISONS, LOGICAL
from xfbench.ir.tags import Mode
from xfbench.ir.traverse import children, contains, map_children, substitute
from xfbench.ir.types import INDEX
from xfbench.lowering.emitted import Assign
from xfbench.poly import relations
from xfbench.poly.relations import Names, Points, Relation, differing
from xfbench.verify.core.conditions import canonical, evaluated, negation, split
from xfbench.verify.core.emitted.sites import Limit, ProgramPoint
from xfbench.verify.core.model import Scope
from xfbench.verify.core.notes import Gap


@dataclass(frozen=True, eq=False)
class Copy:
    """One place where a statement is emitted."""

    site: ProgramPoint
    node: Assign
    scope: Scope

    @cached_property
    def bindings(self) -> dict[str, Expr]:
        """Each dimension of the statement, in terms of the site's."""
        given = self.node.bindings
        return {n: simplify(self.site.in_ids(given.get(n, Var(n)))) for n in self.scope.dims}

    @cached_property
    def instances(self) -> Relation:
        """From the points that are reached to the instances that they run."""
        return self.site.map(self.bindings.values()).on(self.site.points)

    @cached_property
    def is_regular(self) -> bool:
        """Whether it stands in just the statement's loops, each bound to itself."""
        loops = tuple(filter(None, self.scope.time.loops))
        return self.site.loops == loops and all(self.bindings[n] == Var(n) for n in loops)


@dataclass(frozen=True)
class Misrun(Gap):
    """Instances of `scope` that `copies` do not run as the program says.

    They are what `at` gives for `points`, whose sizes are `params`; with no `at`, the points start
    with them. For "order" the rest of a point is the instance that should come first.
    """

    kind: Literal["missing", "duplicate", "extra", "placement", "value", "order"]
    scope: Scope
    copies: Sequence[Copy]
    points: Points
    params: Names
    at: Relation | None = None


@dataclass(frozen=True)
class Astray(Gap):
    """At `points`, a barrier is not reached, or else `limit` makes `access` out of bounds."""

    site: ProgramPoint
    points: Points
    limit: Limit | None = None
    access: Access | None = None


@dataclass(frozen=True)
class Unaudited(Gap):
    """Code that is not of a form which the audit can follow. `where` has lines and names."""

    what: Literal[
        "bindings",
        "placement",
        "launches",
        "barrier",
        "condition",
        "unrolled",
        "items",
        "instruction",
        "copy",
        "shuffle",
    ]
    where: tuple[int | str, ...] = ()


class _Unknowns:
    """Makes conditions on data affine, with a new size for each value that is read."""

    def __init__(self, site: ProgramPoint) -> None:
        self.site = site
        self.names: dict[Expr, str] = {}

    def _unknown(self, expr: Expr) -> Expr:
        return Var(self.names.setdefault(tidy(expr, self.site.names), f"#data{len(self.names)}"))

    def condition(self, expr: Expr) -> Expr:
        if is_affine_condition(expr, self.site.names):
            return expr
        if isinstance(expr, Binary | Unary) and expr.op in (*LOGICAL, "not"):
            return map_children(expr, self.condition)
        if isinstance(expr, Binary) and expr.op in COMPARISONS and expr.left.dtype is INDEX:
            return map_children(expr, self._integer)
        return compare(self._unknown(expr), ">", 0)

    def _integer(self, expr: Expr) -> Expr:
        if is_affine(expr, self.site.names):
            return expr
        constants = [integer_value(child) for child in children(expr)]
        match expr:
            case Binary("+" | "-") | Unary("-") | Call("min" | "max"):
                return map_children(expr, self._integer)
            case Binary(op) if (op == "*" and any(constants)) or (
                op in ("//", "%") and constants[1]
            ):
                return map_children(expr, self._integer)
        return self._unknown(simplify(expr))


def audit_statement(scope: Scope, copies: Sequence[Copy], launched: list[Expr]) -> Iterator[Gap]:
    """The faults of the places where one statement is emitted.

    Instances are owed only under the conditions `launched`.
    """
    for copy in copies:
        if not all(is_affine(value, copy.site.names) for value in copy.bindings.values()):
            yield Unaudited("bindings", (copy.site.line,))
            return
    yield from _coverage(scope, copies, launched)
    for copy in copies:
        yield from _placement(copy)
        yield from _text(copy)
        yield from _conditions_in_bounds(copy.site)


def _with_data(scope: Scope, copies: Sequence[Copy]) -> tuple[Points, list[Relation], Names]:
    """The domain and what each copy runs, with a size for each value read; and all the sizes."""
    domain, runs = scope.where(*scope.conditions), [copy.instances for copy in copies]
    if not copies or not (scope.guards or any(copy.site.on_data for copy in copies)):
        return domain, runs, scope.params
    site, bindings = copies[0].site, copies[0].bindings
    unknowns = _Unknowns(site)
    guards = tuple(unknowns.condition(substitute(guard, bindings)) for guard in scope.guards)
    printed = [tuple(unknowns.condition(x.condition) for x in c.site.on_data) for c in copies]
    params = (*scope.params, *unknowns.names.values())
    domain &= site.map(bindings.values()).on(relations.points(site.dims, guards, params)).range
    asked = (
        relations.points(c.site.dims, own, params) for c, own in zip(copies, printed, strict=True)
    )
    return domain, list(map(Relation.on, runs, asked)), params


def _coverage(scope: Scope, copies: Sequence[Copy], launched: list[Expr]) -> Iterator[Gap]:
    """Compare the instances that run with the domain, for any values of the data."""
    domain, runs, params = _with_data(scope, copies)
    missing = domain & scope.where(*launched) if launched else domain
    for copy, run in zip(copies, runs, strict=True):
        missing -= run.range
        if not (extra := run.range - domain).empty:
            yield Misrun("extra", scope, [copy], extra, params)
    if not missing.empty:
        yield Misrun("missing", scope, copies, missing, params)
    for one, other in combinations_with_replacement(range(len(copies)), 2):
        if one == other and copies[one].is_regular:
            continue
        twice = runs[one].then(runs[other].reverse)
        if not (twice := twice.rising if one == other else twice).empty:
            both = copies[other], copies[one]
            yield Misrun("duplicate", scope, both, twice.flat, params, runs[one])


def _placement(copy: Copy) -> Iterator[Gap]:
    site, scope = copy.site, copy.scope
    tags, launch = (
        scope.side.kernel.tags,
        (tuple(a for a, _ in scope.place.ids), scope.place.host_loops),
    )
    may_be_vectors = not copy.node.atomic and all(tags.get(n) == Mode.VECTOR for n in site.vectors)
    if (site.vectors and not may_be_vectors) or (site.axes, site.host_loops) != launch:
        yield Unaudited("placement", (site.line,))
        return
    owed = copy.instances.then(scope.owner(Space.PRIVATE))
    if wrong := differing(owed, site.owner(Space.PRIVATE), site.points):
        yield Misrun("placement", scope, [copy], wrong, site.params, copy.instances)


def _text(copy: Copy) -> Iterator[Gap]:
    site, node, statement = copy.site, copy.node, copy.scope.statement
    where = site.points if node.atomic != statement.atomic else None
    for ours, theirs in ((node.target, statement.target), (node.value, statement.value)):
        where = where or differs(
            site.in_ids(ours), substitute(theirs, copy.bindings), site, site.points
        )
    if where and not where.empty:
        yield Misrun("value", copy.scope, [copy], where, site.params, copy.instances)


def differs(ours: Expr, theirs: Expr, site: ProgramPoint, where: Points) -> Points | None:
    """Points of `where` at which two expressions may differ in what they read or give."""
    if ours == theirs:
        return None
    pair = [
        Select(e, ONE, ZERO) if is_affine_condition(e, site.names) else e for e in (ours, theirs)
    ]
    if all(is_affine(expr, site.names) for expr in pair):
        if not contains(ours - theirs, "//", "%", Call) and linear(ours) == linear(theirs):
            return None
        return differing(site.map(pair[:1]), site.map(pair[1:]), where)
    for first, second in ((theirs, ours), (ours, theirs)):
        if isinstance(first, Select) and is_affine_condition(first.condition, site.names):
            cases = (first.condition, first.then), (negation(first.condition), first.otherwise)
            parts = [(where & site.where([condition]), branch) for condition, branch in cases]
            found = (
                differs(branch, second, site, part) for part, branch in parts if not part.empty
            )
            return next(filter(None, found), None)
    if map_children(ours, lambda _: ZERO) != map_children(theirs, lambda _: ZERO):
        return where
    pairs = list(zip(children(ours), children(theirs), strict=True))
    if isinstance(ours, Access):
        pairs = [(canonical(a, site.names), canonical(b, site.names)) for a, b in pairs]
    return next(filter(None, (differs(a, b, site, where) for a, b in pairs)), None)


def _conditions_in_bounds(site: ProgramPoint) -> Iterator[Gap]:
    """A condition on data may have been moved out from under the guards that protect its reads."""
    for limit in site.on_data[:1]:
        ahead = site.limits[: site.limits.index(limit)]
        known = [
            each.condition for each in ahead if limit.owner is None or each.depth < limit.depth
        ]
        for access, under in evaluated(limit.condition):
            if not isinstance(access, Access) or split(under, site.names)[1]:
                continue
            shape = site.side.kernel.arrays[access.name].shape
            inside = (
                c for i, n in zip(access.indices, shape, strict=True) for c in in_range(i, 0, n)
            )
            if not (beyond := site.where([*known, *under]) - site.where(inside)).empty:
                yield Astray(site, beyond, limit, access)
