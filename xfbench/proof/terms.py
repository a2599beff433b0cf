"""Flattening a value of the present kernel into the terms of a reduction.

Accumulators, trees, scans and partial sums all come down to the same thing: for each point of a
frame, a multiset of terms. Factors that stand outside a sum are distributed over it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from xfbench.ir.expr import COMBINERS, Access, Binary, Call, Const, Expr, Unary
from xfbench.ir.traverse import accesses, children
from xfbench.proof.model import Scope
from xfbench.proof.precision import accumulates, keeps
from xfbench.proof.reading import REVISITS, Reader, stored
from xfbench.proof.relations import Relation
from xfbench.proof.values import WRITTEN, Frame, Initial, Value, Written, neutral

MINUS_ONE = Const(-1)


def origin_label(array: str) -> str:
    """The label of terms that stand for the original's own updates of `array`."""
    return f"#{array}"


def own_labels(reader: Reader, scope: Scope) -> dict[str, Expr]:
    """What the term of a folded update claims to be."""
    origin = scope.statement.origin
    if origin is None:
        return dict(scope.statement.labels)
    return {origin_label(reader.old.kernel.statement(origin.statement).target.name): WRITTEN}


def carried_labels(reader: Reader) -> dict[str, set[str]]:
    """For each array of the present kernel, the labels of the terms that its values may hold."""
    carried: dict[str, set[str]] = {name: set() for name in reader.new.arrays}
    copies: list[tuple[str, str]] = []
    for scope in reader.new.scopes:
        if reader.folds(scope):
            carried[scope.target.name].update(own_labels(reader, scope))
        if reader.is_transparent(scope):
            copies += [(read.name, scope.target.name) for read in accesses(scope.value)]
    while not all(carried[source] <= carried[target] for source, target in copies):
        for source, target in copies:
            carried[target] |= carried[source]
    return carried


@dataclass(frozen=True)
class Term:
    """One term for each point of `frame`: `value` times `factors`, if all `guards` hold.

    Attributes:
        labels: Which term of the original it claims to be.
        update: The instance of the update that took it in.
        regrouped: Whether it came any other way than straight into one accumulator.
    """

    frame: Frame
    value: Value
    factors: tuple[Value, ...] = ()
    guards: tuple[Value, ...] = ()
    labels: tuple[tuple[str, Value], ...] = ()
    update: Value | None = None
    regrouped: bool = False


@dataclass(frozen=True)
class _Part:
    """A value at any number of instances for each point of a frame. `single` means at most one."""

    value: Value
    single: bool
    regrouped: bool

    def at(self, expr: Expr, regrouped: bool = False) -> _Part:
        return _Part(self.value.part(expr), self.single, self.regrouped or regrouped)


_Pending = dict[tuple[Scope, Expr], list[_Part]]


@dataclass(frozen=True)
class Flattening:
    """Opens what joins values by `op`, in the type `dtype`, until terms have the labels `wanted`."""

    reader: Reader
    carried: Mapping[str, set[str]]
    op: str
    dtype: str
    wanted: frozenset[str]

    @property
    def idempotent(self) -> bool:
        """Whether it does no harm to take a term twice."""
        return self.op not in ("sum", "product")

    def carries(self, value: Value, term: Term | None = None) -> bool:
        """Whether `value` may hold terms with a label that `term` still lacks."""
        lacking = self.wanted.difference(name for name, _ in (term.labels if term else ()))
        if isinstance(value.expr, Written):
            return not lacking.isdisjoint(self.carried[value.scope.target.name])
        return any(not lacking.isdisjoint(self.carried[a.name]) for a in accesses(value.expr))

    def terms(self, term: Term) -> Iterator[Term]:
        """The terms that `term` consists of. Neutral ones are left out.

        What waits to be opened is kept by statement and taken latest first, so that the many
        ways through a tree meet again as a few intervals.
        """
        if self.wanted <= {name for name, _ in term.labels}:
            yield term
            return
        pending: _Pending = {}
        visits: dict[tuple[Scope, Expr], int] = {}
        start = replace(term.value, at=term.value.at.on(term.frame.where))
        yield from self._open(term, _Part(start, True, term.regrouped), pending)
        while pending:
            key = max(pending, key=lambda key: key[0].time.positions)
            visits[key] = visits.get(key, 0) + 1
            for part in pending.pop(key):
                if visits[key] > REVISITS:
                    yield _enter(term, part)
                else:
                    yield from self._open(term, part, pending)

    def _wait(self, part: _Part, pending: _Pending) -> None:
        parts = pending.setdefault((part.value.scope, part.value.expr), [])
        for number, other in enumerate(parts):
            if self.idempotent or (other.value.at & part.value.at).empty:
                merged = replace(part.value, at=other.value.at | part.value.at)
                parts[number] = _Part(merged, False, part.regrouped or other.regrouped)
                return
        parts.append(part)

    def _open(self, term: Term, part: _Part, pending: _Pending) -> Iterator[Term]:
        value = part.value.bare(self.dtype)
        expr, scope, part = value.expr, value.scope, replace(part, value=value)
        if _is_neutral(expr, self.op):
            return
        if isinstance(expr, Written) and self.reader.is_transparent(scope) and not scope.guards:
            yield from self._open(term, part.at(stored(scope)), pending)
        elif not (self.carries(value, term) and self._is_regular(value.dtype, term)):
            yield _enter(term, part)
        elif isinstance(expr, Access) and scope.is_direct(expr):
            yield from self._open_read(term, part, expr, pending)
        elif _operator(expr) == COMBINERS[self.op]:
            for child in children(expr):
                yield from self._open(term, part.at(child, regrouped=True), pending)
        elif self.op == "sum" and _operator(expr) in ("*", "negate"):
            yield from self._distribute(_enter(term, part))
        else:
            yield from self._by_cases(_enter(term, part))

    def _is_regular(self, dtype: str, term: Term) -> bool:
        return accumulates(self.op, dtype, self.dtype, bool(term.factors))

    def _by_cases(self, term: Term) -> Iterator[Term]:
        cases = self.reader.unfold(term.value, term.frame)
        if cases is None:
            yield term
        for frame, value in cases or ():
            yield from self.terms(replace(term, frame=frame, value=value))

    def _distribute(self, term: Term) -> Iterator[Term]:
        expr = term.value.expr
        parts = [MINUS_ONE, expr.operand] if isinstance(expr, Unary) else children(expr)
        yield from self.product(term, [term.value.part(part) for part in parts])

    def product(self, term: Term, factors: list[Value]) -> Iterator[Term]:
        """The terms of a product that takes the place of the value of `term`."""
        sums = [number for number, factor in enumerate(factors) if self.carries(factor, term)]
        inner = factors.pop(sums[-1] if sums else -1)
        outer = (*term.factors, *factors)
        yield from self.terms(
            replace(term, value=inner, factors=outer, regrouped=bool(outer) or term.regrouped)
        )

    def _open_read(
        self, term: Term, part: _Part, access: Access, pending: _Pending
    ) -> Iterator[Term]:
        read = part.value
        flow, updates = self.reader.chain(read, self.op)
        steps = [*(source.pairs for source in flow.sources), *(pairs for _, pairs in updates)]
        if not (part.single or self.idempotent or all(_keeps_count(read.at, s) for s in steps)):
            yield from self.terms(_enter(term, part))
            return
        if not (at := read.at.into(flow.unwritten)).empty:
            yield _enter(term, replace(part, value=Value(read.scope, Initial(access), at)))
        for source in flow.sources:
            if not (at := read.at.then(source.pairs)).empty:
                written = replace(part, value=Value(source.writer, WRITTEN, at))
                if source.writer.guards and self.reader.is_transparent(source.writer):
                    yield from self._by_cases(_enter(term, written))
                else:
                    self._wait(written, pending)
        for update, pairs in updates:
            if not (at := read.at.then(pairs)).empty:
                assert update.update is not None
                taken = _Part(Value(update, update.update.term, at), False, part.regrouped)
                yield from self._take_in(term, taken, pending)

    def _take_in(self, term: Term, part: _Part, pending: _Pending) -> Iterator[Term]:
        """The terms of the instances of one update."""
        scope = part.value.scope
        if not (scope.dtype == self.dtype or keeps(scope.type_of(scope.value), scope.dtype)):
            yield _enter(term, part.at(scope.value))
            return
        labels = own_labels(self.reader, scope)
        if not (labels or scope.guards):
            self._wait(replace(part, regrouped=True), pending)
            return
        inner = _enter(term, part)
        value, frame = inner.value, inner.frame
        if frame.trail.count(scope) >= REVISITS:
            yield inner
            return
        guards = tuple(value.part(guard) for guard in scope.guards)
        known = (*frame.facts, *guards)
        frame = replace(frame, facts=known, trail=(*frame.trail, scope))
        inner = replace(
            inner,
            frame=replace(frame, on_data=frame.on_data or bool(guards)),
            guards=(*term.guards, *guards),
            labels=(*term.labels, *((name, value.part(at)) for name, at in labels.items())),
            update=value,
            regrouped=inner.regrouped or term.update is not None,
        )
        yield from self.terms(inner)


def _enter(term: Term, part: _Part) -> Term:
    """A term for each instance of `part`, in a frame that has the instance's dimensions too."""
    at = part.value.at
    where = at.flat
    value = replace(part.value, at=where.selecting(at.inputs, where.dims))
    return replace(term, frame=term.frame.within(where), value=value, regrouped=part.regrouped)


def _keeps_count(at: Relation, step: Relation) -> bool:
    """Whether `step` never leads two instances that belong to one point to the same instance."""
    meeting = step.then(step.reverse).rising
    return meeting.empty or (meeting & at.reverse.then(at)).empty


def _is_neutral(expr: Expr, op: str) -> bool:
    element = neutral(op)
    if isinstance(expr, Const) and isinstance(element, Const):
        return expr.value == element.value
    return expr == element


def _operator(expr: Expr) -> str | None:
    if isinstance(expr, Unary):
        return "negate" if expr.op == "-" else None
    return (
        expr.op if isinstance(expr, Binary) else expr.function if isinstance(expr, Call) else None
    )
