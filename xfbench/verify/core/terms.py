"""Flattening a value of the present kernel into the terms of a reduction.

Accumulators, trees, scans and partial sums all come down to the same thing: for each point of a
frame, a multiset of terms. Factors that stand outside a sum are distributed over it.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from xfbench.ir.expr import Access, Binary, Const, Expr, Select, Unary, is_operation, neutral
from xfbench.ir.operators import UPDATES
from xfbench.ir.traverse import children
from xfbench.ir.types import DType
from xfbench.poly.relations import Relation
from xfbench.verify.core.cycles import all_returns, returns
from xfbench.verify.core.model import Scope
from xfbench.verify.core.precision import accumulates
from xfbench.verify.core.reading import REVISITS, Reader, stored
from xfbench.verify.core.values import WRITTEN, Frame, Initial, Value, Written

MINUS_ONE = Const(-1)
#: How often the ways through a tree may come back to one statement.
LEVELS = 12


@dataclass(frozen=True)
class Term:
    """One term for each point of `frame`: `value` times `factors`, if all `guards` hold.

    Attributes:
        labels: Which term of the original it claims to be.
        update: The instance of the update that took it in.
        regrouped: Whether it came any other way than straight into one accumulator.
        stuck: Whether it may hold more terms, which could not be got at.
        within: The expressions that were opened, one inside the other, to get at it.
    """

    frame: Frame
    value: Value
    factors: tuple[Value, ...] = ()
    guards: tuple[Value, ...] = ()
    labels: tuple[tuple[str, Value], ...] = ()
    update: Value | None = None
    regrouped: bool = False
    stuck: bool = False
    within: tuple[tuple[Scope, Expr], ...] = ()

    def claim(self, names: Sequence[str]) -> Relation | None:
        """From the points to the values of these labels, if the term has them."""
        labels = dict(self.labels)
        if not all(n in labels and labels[n].scope.is_affine(labels[n].expr) for n in names):
            return None
        values = (labels[n].function([labels[n].expr]).on(self.frame.where) for n in names)
        return reduce(Relation.beside, values)


@dataclass(frozen=True)
class _Part:
    """A value at any number of instances for each point of a frame. `single` means at most one."""

    value: Value
    single: bool
    regrouped: bool

    def at(self, expr: Expr, regrouped: bool = False) -> _Part:
        return _Part(self.value.part(expr), self.single, self.regrouped or regrouped)

    def without(self, other: _Part) -> _Part:
        return replace(self, value=replace(self.value, at=self.value.at - other.value.at))


#: When an expression is evaluated, as far as `Scope.rounds` tell, and in which scope.
_Key = tuple[tuple[int, ...], Scope, Expr]
_Pending = dict[_Key, list[_Part]]


@dataclass(frozen=True)
class Flattening:
    """Opens what joins values by `op` in the type `dtype`, until a term has labels enough.

    That is when it has all those of one of the sets `wanted`. The result is taken to be converted
    to `dtype` in the end. `has_start` says that the original is a `Reduce`.
    """

    reader: Reader
    op: str
    dtype: DType
    wanted: tuple[frozenset[str], ...]
    has_start: bool = False

    @property
    def idempotent(self) -> bool:
        """Whether it does no harm to take a term twice."""
        return self.op not in ("sum", "product", "xor")

    @property
    def commutes(self) -> bool:
        """Whether a term and the start can change places. A choice keeps only a start's NaN."""
        return self.op in UPDATES or not self.dtype.is_inexact

    def carries(self, value: Value, term: Term) -> bool:
        """Whether `value` may hold terms with a label that `term` still lacks."""
        new = self.reader.labels_in(value).difference(name for name, _ in term.labels)
        return not all(map(new.isdisjoint, self.wanted))

    def is_idle(self, value: Value, frame: Frame) -> bool:
        """Whether `value` is the neutral element everywhere, as in a tile padded with zeros."""
        value = value.bare(self.dtype)
        if (cases := self.reader.unfold(value, frame)) is not None:
            return all(self.is_idle(inner, case) for case, inner in cases)
        if self.op == "sum" and _scales(value.expr):
            return all(self.is_idle(value.part(part), frame) for part in children(value.expr))
        return self.is_neutral(value.expr) or (self.has_start and self.is_start(value))

    @property
    def drops_nan(self) -> bool:
        """Whether NaN is the neutral element. The infinity at which a reduction starts is not."""
        return self.op in ("min", "max") and self.dtype.is_inexact

    @property
    def neutral(self) -> Const:
        """What leaves every value as it is."""
        return Const(math.nan, self.dtype) if self.drops_nan else neutral(self.op, self.dtype)

    def is_neutral(self, expr: Expr) -> bool:
        """Whether `expr` is that."""
        if not isinstance(expr, Const):
            return False
        if self.drops_nan:
            return cmath.isnan(expr.value)
        # A sum that starts from -0.0 can end as -0.0, and one that starts from 0.0 cannot.
        signs = {math.copysign(1, number.value.real) for number in (expr, self.neutral)}
        return expr.value == self.neutral.value and len(signs) == 1

    def is_start(self, value: Value) -> bool:
        """Whether `value` is the constant at which a reduction starts."""
        expr = value.bare(self.dtype).expr
        return isinstance(expr, Const) and expr.value == neutral(self.op, self.dtype).value

    def flatten(self, frame: Frame, factors: list[Value]) -> Iterator[Term]:
        """The terms of the product of `factors`. Neutral ones are left out.

        They end with the first that is stuck and has no label, since no reduction has such a term.
        """
        pending = [(Term(frame, factors[-1]), factors)]
        for start, product in pending:
            for term in self._product(start, product):
                # A product of several sums is opened one sum after the other.
                more = any(self.carries(factor, term) for factor in term.factors)
                if more and len(term.labels) > len(start.labels) and not self._is_whole(term):
                    pending.append((replace(term, factors=()), [term.value, *term.factors]))
                else:
                    yield term
                    if term.stuck and not term.labels:
                        return

    def _is_whole(self, term: Term) -> bool:
        return term.stuck or any(labels.issubset(dict(term.labels)) for labels in self.wanted)

    def _terms(self, term: Term) -> Iterator[Term]:
        """The terms that `term` consists of.

        What waits to be opened is kept by statement and taken latest first, so that the many
        ways through a tree meet again as a few intervals.
        """
        if self._is_whole(term):
            yield term
            return
        # A recurrence such as `s = c*s + x` comes here again in each of its rounds.
        if term.within.count(here := (term.value.scope, term.value.expr)) >= REVISITS:
            yield replace(term, stuck=True)
            return
        term = replace(term, within=(*term.within, here))
        pending: _Pending = {}
        visits: dict[_Key, int] = {}
        ahead: dict[_Key, _Part] = {}
        start = replace(term.value, at=term.value.at.on(term.frame.where))
        yield from self._open(term, _Part(start, True, term.regrouped), pending)
        while pending:
            key = max(pending, key=lambda key: key[0])
            visits[key] = visits.get(key, 0) + 1
            for part in pending.pop(key):
                if key in ahead:
                    part, ahead[key] = part.without(ahead[key]), ahead[key].without(part)
                elif visits[key] > 1 and (rounds := self._all_rounds(part)):
                    part, ahead[key] = rounds
                if part.value.at.empty:
                    continue
                if visits[key] > (REVISITS if part.single else LEVELS):
                    yield _stuck(term, part)
                else:
                    yield from self._open(term, part, pending)
        yield from (_stuck(term, part) for part in ahead.values() if not part.value.at.empty)

    def _all_rounds(self, part: _Part) -> tuple[_Part, _Part] | None:
        """For a copy whose value comes back to it: all rounds at once, and those that came back.

        The latter will arrive once more, and must then be passed over.
        """
        scope, at = part.value.scope, part.value.at
        step = returns(self.reader, scope, self.op) if part.value.expr == WRITTEN else None
        rounds = step and all_returns(step, scope)
        if not (step and rounds and _keeps_count(at, rounds)):
            return None
        every = replace(part.value, at=at.then(rounds))
        again = replace(every, at=every.at.then(step))
        return _Part(every, False, part.regrouped), _Part(again, False, part.regrouped)

    def _wait(self, part: _Part, pending: _Pending) -> None:
        value = part.value
        for moment, points in value.scope.rounds:
            if not (at := value.at.into(points) if points else value.at).empty:
                parts = pending.setdefault((moment, value.scope, value.expr), [])
                self._merge(replace(part, value=replace(value, at=at)), parts)

    def _merge(self, part: _Part, parts: list[_Part]) -> None:
        for number, other in enumerate(parts):
            if self.idempotent or (other.value.at & part.value.at).empty:
                merged = replace(part.value, at=other.value.at | part.value.at)
                parts[number] = _Part(merged, False, part.regrouped or other.regrouped)
                return
        parts.append(part)

    def _open(self, term: Term, part: _Part, pending: _Pending) -> Iterator[Term]:
        value = part.value.bare(self.dtype)
        expr, scope, part = value.expr, value.scope, replace(part, value=value)
        if self.is_neutral(expr):
            return
        if isinstance(expr, Written) and self.reader.is_transparent(scope) and not scope.guards:
            yield from self._open(term, part.at(stored(scope)), pending)
        elif isinstance(expr, Written) or not (self.carries(value, term) or value.branches):
            yield _enter(term, part)
        elif new := [(n, e) for n, e in scope.terms.get(expr, ()) if n not in dict(term.labels)]:
            inner = _enter(term, replace(part, regrouped=True))
            labels = (*term.labels, *((name, inner.value.part(at)) for name, at in new))
            inner = replace(inner, stuck=not self.commutes)
            yield from self._terms(replace(inner, labels=labels, update=inner.value))
        elif branches := value.branches:
            for branch in (branch for branch in branches if not branch.at.empty):
                yield from self._open(term, replace(part, value=branch), pending)
        elif isinstance(expr, Select):
            yield from self._by_cases(_enter(term, part))
        elif not accumulates(self.op, value.dtype, self.dtype):
            yield _stuck(term, part)
        elif isinstance(expr, Access) and scope.is_direct(expr):
            yield from self._open_read(term, part, expr, pending)
        elif self.op in UPDATES and is_operation(expr, UPDATES[self.op]):
            for child in children(expr):
                yield from self._open(term, part.at(child, regrouped=True), pending)
        elif self.op == "sum" and isinstance(expr, Binary) and expr.op == "-":
            yield from self._open(term, part.at(expr.left + -expr.right), pending)
        elif self.op == "sum" and factors_of(expr):
            yield from self._distribute(_enter(term, part))
        else:
            yield _stuck(term, part)

    def _by_cases(self, term: Term) -> Iterator[Term]:
        cases = self.reader.unfold(term.value, term.frame)
        if cases is None:
            yield replace(term, stuck=True)
        for frame, value in cases or ():
            yield from self._terms(replace(term, frame=frame, value=value))

    def _distribute(self, term: Term) -> Iterator[Term]:
        yield from self._product(term, list(map(term.value.part, factors_of(term.value.expr))))

    def _product(self, term: Term, factors: list[Value]) -> Iterator[Term]:
        """The terms of a product that takes the place of the value of `term`."""
        sums = [number for number, factor in enumerate(factors) if self.carries(factor, term)]
        number = sums[-1] if sums else len(factors) - 1
        inner, outer = factors[number], (*term.factors, *factors[:number], *factors[number + 1 :])
        regrouped = bool(outer) or term.regrouped
        terms = self._terms(replace(term, value=inner, factors=outer, regrouped=regrouped))
        if all(map(self.reader.is_finite, outer[len(term.factors) :])):
            yield from terms
            return
        # Where there is no term, the factors multiply a zero, and would make a NaN of it.
        empty = term.frame.where
        for each in terms:
            yield each
            outside = replace(each.frame, facts=term.frame.facts)
            if all(self.reader.entails(outside, g) for g in each.guards[len(term.guards) :]):
                empty -= each.frame.where.prefix(empty.dims)
        if not empty.empty:
            yield replace(term, frame=term.frame.within(empty), value=outer[-1], stuck=True)

    def _open_read(
        self, term: Term, part: _Part, access: Access, pending: _Pending
    ) -> Iterator[Term]:
        read = part.value
        part = replace(part, regrouped=part.regrouped or read.dtype.real is not self.dtype.real)
        flow, updates = self.reader.chain(read, self.op)
        steps = [*(source.pairs for source in flow.sources), *(pairs for _, pairs in updates)]
        if not (part.single or self.idempotent or all(_keeps_count(read.at, s) for s in steps)):
            yield from self._terms(_enter(term, part))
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
                regrouped = part.regrouped or update.update.regrouped
                taken = _Part(Value(update, update.update.term, at), False, regrouped)
                yield from self._take_in(term, taken, pending)

    def _take_in(self, term: Term, part: _Part, pending: _Pending) -> Iterator[Term]:
        """The terms of the instances of one update."""
        scope = part.value.scope
        if not (scope.dtype == self.dtype or scope.dtype.holds(part.value.dtype)):
            yield _stuck(term, part.at(scope.value))
            return
        labels = self.reader.labels_of(scope)
        if not (labels or scope.guards):
            self._wait(replace(part, regrouped=True), pending)
            return
        inner = _enter(term, part)
        value, frame = inner.value, inner.frame
        if frame.trail.count(scope) >= REVISITS:
            yield replace(inner, stuck=True)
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
        yield from self._terms(inner)


def _enter(term: Term, part: _Part) -> Term:
    """A term for each instance of `part`, in a frame that has the instance's dimensions too."""
    at = part.value.at
    where = at.flat
    value = replace(part.value, at=where.selecting(at.inputs, where.dims))
    return replace(term, frame=term.frame.within(where), value=value, regrouped=part.regrouped)


def _stuck(term: Term, part: _Part) -> Term:
    return replace(_enter(term, part), stuck=True)


def _keeps_count(at: Relation, step: Relation) -> bool:
    """Whether `step` never leads two instances that belong to one point to the same instance."""
    meeting = step.then(step.reverse).rising
    return meeting.empty or (meeting & at.reverse.then(at)).empty


def factors_of(expr: Expr) -> list[Expr]:
    """What `expr` is the product of, if it is one. A divisor counts as its reciprocal."""
    if isinstance(expr, Unary) and expr.op == "-":
        return [MINUS_ONE, expr.operand]
    if not (isinstance(expr, Binary) and expr.op == "/" and expr.dtype.is_float):
        return list(children(expr)) if is_operation(expr, "*") else []
    one = Const(1.0, expr.dtype)
    if not (isinstance(expr.left, Const) and expr.left.value == 1):
        return [expr.left, Binary("/", one, expr.right)]
    parts = children(expr.right) if is_operation(expr.right, "*") else ()
    return [Binary("/", one, part) for part in parts]


def _scales(expr: Expr) -> bool:
    return is_operation(expr, "*") or (isinstance(expr, Unary) and expr.op == "-")
