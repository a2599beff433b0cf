"""Comparing a value of the present kernel with a reduction of the original."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from xfbench.ir.expr import Cast, Expr, Reduce, Select, Var, literal, neutral
from xfbench.ir.types import BOOL
from xfbench.poly.relations import Points
from xfbench.verify.core.bijection import Bijection, Claim
from xfbench.verify.core.facts import equal_guards
from xfbench.verify.core.notes import REASSOCIATED
from xfbench.verify.core.operands import Operands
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
    comparison: Comparison, factors: list[Value], old: Value, frame: Frame
) -> Iterator[Mismatch]:
    """Compare the product of `factors` with a reduction."""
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
        yield from equal_reduction(comparison, factors, merged, frame)
        return
    claims, idle = [], old.part(neutral(reduction.op, reduction.dtype))
    unstarted = frame.where
    for term in terms:
        if own := term.claim(labels):
            claim = Claim(term, old.at.on(term.frame.where).beside(own))
            claims.append(unpadded(comparison, flattening, claim, inner.points))
        elif (
            term.stuck
            or not all(map(comparison.reader.is_finite, term.factors))
            or comparison.attempt(comparison.equal(term.value, idle, term.frame, old.dtype))
        ):
            yield Mismatch("form", term.frame, term.value, old)
            return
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
        yield from equal_term(comparison, flattening, claim.term, body, guards, frame)


def unpadded(comparison: Comparison, flattening: Flattening, claim: Claim, terms: Points) -> Claim:
    """The claim without the points that are none of `terms`, if they all add nothing."""
    term = claim.term
    inside = claim.at.on(term.frame.where).into(terms).domain
    padding = term.frame.within(term.frame.where - inside)
    if padding.where.empty or term.factors or not flattening.is_idle(term.value, padding):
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
) -> Iterator[Mismatch]:
    """Compare a term, which is one of those of `outer`, with `body` under `guards`."""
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
    if term.factors and not frame.where.empty:
        # In front of an empty sum a factor has no term to compare, yet what it reads may be NaN.
        comparison.log += comparison.reader.unwritten[:1]
        factors = [*term.factors, term.value]
        yield from Operands(comparison, "*", flattening.dtype).equal(factors, body, frame)
    else:
        yield from comparison.equal(term.value, body, frame, flattening.dtype)
