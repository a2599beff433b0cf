"""Comparing a value of the present kernel with a reduction of the original."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import sub
from typing import TYPE_CHECKING

from xfbench.ir.expr import Cast, Const, Expr, Reduce, Select, Var, is_operation, literal, neutral
from xfbench.ir.types import BOOL
from xfbench.poly.relations import Points
from xfbench.verify.core.bijection import Bijection, Claim
from xfbench.verify.core.facts import equal_guards
from xfbench.verify.core.notes import REASSOCIATED
from xfbench.verify.core.operands import Operands
from xfbench.verify.core.precision import regroups
from xfbench.verify.core.terms import Flattening, Term
from xfbench.verify.core.values import Frame, Mismatch, Value

if TYPE_CHECKING:
    from xfbench.verify.core.compare import Comparison


def _merged(old: Value, outer: Reduce) -> Value | None:
    """A reduction of a reduction of the same kind, as one."""
    inner = outer.body
    if not (isinstance(inner, Reduce) and inner.op == outer.op):
        return None
    loops, domain = outer.loops + inner.loops, outer.domain + inner.domain
    return old.part(Reduce(outer.op, loops, domain, inner.body, outer.labels + inner.labels))


def equal_reduction(
    comparison: Comparison,
    factors: list[Value],
    old: Value,
    frame: Frame,
    mixture: Mixture | None = None,
) -> Iterator[Mismatch]:
    """Compare the product of `factors` with a reduction, or with the `mixture` that it is in."""
    reduction, new, outer = old.expr, factors[-1], len(old.scope.dims)
    assert isinstance(reduction, Reduce)
    inner = old.scope.inside(reduction)
    named = {value.name: name for name, value in reduction.labels if isinstance(value, Var)}
    labels = [named.get(loop, loop) for loop in inner.dims[outer:]]
    flattening = Flattening(comparison.reader, reduction.op, old.dtype, (frozenset(labels),), True)
    terms = list(flattening.flatten(frame, factors))
    foreign = any(name not in labels for term in terms for name, _ in term.labels)
    if foreign and (merged := _merged(old, reduction)):
        comparison.log.append(REASSOCIATED)
        yield from equal_reduction(comparison, factors, merged, frame, mixture)
        return
    claims, idle = [], old.part(neutral(reduction.op, reduction.dtype))
    unstarted, others, scale = frame.where, [], mixture.scale if mixture else ()
    for term in terms:
        if own := term.claim(labels):
            claim = Claim(term, old.at.on(term.frame.where).beside(own))
            claims.append(unpadded(comparison, flattening, claim, inner.points))
        elif (
            term.stuck
            or not all(map(comparison.reader.is_finite, term.factors))
            or comparison.attempt(comparison.equal(term.value, idle, term.frame, old.dtype))
        ):
            if term.stuck or not mixture:
                yield Mismatch("form", term.frame, term.value, old)
                return
            others.append(term)
        elif not term.guards:
            unstarted -= term.frame.where.prefix(unstarted.dims)
    if flattening.drops_nan and not unstarted.empty:
        yield Mismatch("form", frame.within(unstarted), new, old)
    expected = Value(inner, reduction.body, old.at.then(inner.points.selecting(0, outer).reverse))
    bijection = Bijection(new, old, claims, expected, frame)
    if faults := list(bijection.faults(flattening.idempotent)):
        yield from faults
        return
    if not (comparison.reassociated or bijection.is_in_order()):
        comparison.log.append(REASSOCIATED)
    for claim in claims:
        body = replace(expected, at=claim.at)
        guards = [body.part(guard) for guard in inner.guards[len(old.scope.guards) :]]
        yield from equal_term(comparison, flattening, claim.term, body, guards, frame, scale)
    if mixture:
        yield from mixture.equal_rest(others, [claim.term for claim in claims])


@dataclass(frozen=True)
class Mixture:
    """A value of the original that is the sum `total`, times `scale`, plus `summands`."""

    comparison: Comparison
    frame: Frame
    total: Value
    scale: Sequence[Value]
    summands: Sequence[Value]

    @staticmethod
    def of(comparison: Comparison, old: Value, frame: Frame) -> Mixture | None:
        """`old` in that form, if it has it at all points and is computed in one type."""

        def operands(op: str, value: Value, at: Frame) -> tuple[Frame, list[Value]]:
            chain = Operands(comparison, op, old.dtype)
            cases = list(chain.of([value], at))
            return cases[0] if len(cases) == 1 and chain.theirs <= {old.dtype.real} else (at, [])

        if not is_operation(old.expr, "+", "-", "*", "/"):
            return None
        outer, summands = operands("+", old, frame)
        for number, summand in enumerate(summands):
            inner, factors = operands("*", summand, outer)
            for place, total in enumerate(factors):
                is_sum = isinstance(total.expr, Reduce) and total.expr.op == "sum"
                if is_sum and total.dtype is old.dtype and regroups(total.dtype, old.dtype):
                    del factors[place], summands[number]
                    return Mixture(comparison, inner, total, factors, summands)
        return None

    def equal(self, new: Value) -> Iterator[Mismatch]:
        """Compare `new`, which may hold the terms and the summands in any order, with it."""
        self.comparison.log.append(REASSOCIATED)
        return equal_reduction(self.comparison, [new], self.total, self.frame, self)

    def equal_rest(self, others: list[Term], terms: list[Term]) -> Iterator[Mismatch]:
        """Compare what a value holds beside the sum's `terms` with the summands."""
        frame, dims = self.frame, self.frame.where.dims
        if not all(map(self.comparison.reader.is_finite, self.scale)):
            # Where there is no term, the scale multiplies a zero, and may make a NaN of it.
            filled = (term.frame.where.prefix(dims) for term in terms if not term.guards)
            if not (empty := reduce(sub, filled, frame.where)).empty:
                yield Mismatch("form", frame.within(empty), self.total, self.total)
        cases = [(frame.where, list[list[Value]]())]
        for term in others:
            # Each point has it once at most, so its factors are values of the point.
            inward = term.frame.where.selecting(0, dims).reverse
            if term.guards or not inward.single_valued:
                yield Mismatch("form", term.frame, term.value, self.total)
                return
            parts = (*term.factors, term.value)
            own = [Value(v.scope, v.expr, inward.then(v.at.on(term.frame.where))) for v in parts]
            with_it = [(where & inward.domain, [*ours, own]) for where, ours in cases]
            without = [(where - inward.domain, ours) for where, ours in cases]
            cases = [case for case in (*with_it, *without) if not case[0].empty]
        for where, ours in cases:
            yield from self._equal_summands(ours, frame.within(where))

    def _equal_summands(self, ours: list[list[Value]], frame: Frame) -> Iterator[Mismatch]:
        """Each product of ours must be one of the summands, and the rest add up to the others."""
        comparison, dtype, theirs = self.comparison, self.total.dtype, list(self.summands)
        for factors in (factors for factors in ours if factors[1:]):
            for summand in theirs:
                product = Operands(comparison, "*", dtype).equal(factors, [summand], frame)
                if not comparison.attempt(product):
                    theirs.remove(summand)
                    break
            else:
                yield Mismatch("form", frame, factors[-1], self.total)
        plain = [factors[0] for factors in ours if not factors[1:]]
        if plain and theirs:
            yield from Operands(comparison, "+", dtype).equal(plain, theirs, frame)
        elif plain or theirs:
            yield Mismatch("form", frame, [*plain, self.total][0], [*theirs, self.total][0])


def unpadded(comparison: Comparison, flattening: Flattening, claim: Claim, terms: Points) -> Claim:
    """The claim without the points that are none of `terms`, if they all add nothing."""
    term = claim.term
    inside = claim.at.on(term.frame.where).into(terms).domain
    padding = term.frame.within(term.frame.where - inside)
    # An element of an array might be infinite where the original does not read it.
    is_scalar = all(isinstance(factor.expr, Const | Var) for factor in term.factors)
    is_harmless = is_scalar and all(map(comparison.reader.is_finite, term.factors))
    if padding.where.empty or not (is_harmless and flattening.is_idle(term.value, padding)):
        return claim
    comparison.log.append(REASSOCIATED)
    return Claim(replace(term, frame=term.frame.within(inside)), claim.at.on(inside))


def _as_choice(term: Expr) -> Select | None:
    """A truth value that is counted is a choice between 1 and 0."""
    if isinstance(term, Cast) and term.operand.dtype is BOOL:
        return Select(term.operand, literal(1, term.dtype), literal(0, term.dtype))
    return term if isinstance(term, Select) else None


def equal_term(
    comparison: Comparison,
    flattening: Flattening,
    term: Term,
    body: Value,
    guards: Sequence[Value],
    outer: Frame,
    scale: Sequence[Value] = (),
) -> Iterator[Mismatch]:
    """Compare a term, which is one of those of `outer`, with `scale` times `body` if `guards`."""
    # The term's own guards are what is to be shown here, so they are no longer facts.
    frame = replace(term.frame, facts=outer.facts)
    # A term that is neutral where a test fails is a term under that test.
    while len(guards) < len(term.guards) and (choice := _as_choice(body.expr)):
        if not flattening.is_idle(body.part(choice.otherwise), frame):
            break
        guards, body = [*guards, body.part(choice.condition)], body.part(choice.then)
    yield from equal_guards(comparison, term.guards, guards, frame)
    for guard in guards:
        frame = frame.given(guard)
    if (term.factors or scale) and not frame.where.empty:
        # In front of an empty sum a factor has no term to compare, yet what it reads may be NaN.
        comparison.log += comparison.reader.unwritten[:1]
        ours, theirs = [*term.factors, term.value], [*scale, body]
        yield from Operands(comparison, "*", flattening.dtype).equal(ours, theirs, frame)
    else:
        yield from comparison.equal(term.value, body, frame, flattening.dtype)
