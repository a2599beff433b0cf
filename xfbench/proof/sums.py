"""Matching the terms of a reduction: each of the original's must enter exactly once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, product
from typing import TYPE_CHECKING

from xfbench.ir.expr import Access, Reduce, Var, compare
from xfbench.proof import relations
from xfbench.proof.facts import equal_guards
from xfbench.proof.flow import Flow
from xfbench.proof.model import Scope, claimed
from xfbench.proof.products import equal_product
from xfbench.proof.reading import sources
from xfbench.proof.relations import Points, Relation
from xfbench.proof.terms import Flattening, Term, origin_label
from xfbench.proof.timing import keep_earlier
from xfbench.proof.values import WRITTEN, Frame, Mismatch, Need, Value, neutral

if TYPE_CHECKING:
    from xfbench.proof.compare import Comparison

#: A term, and the function from its frame to the instance of the original that it claims to be.
Claim = tuple[Term, Relation]


def _key(claim: Claim, frame: Frame) -> Relation:
    """From the points of a term to the point of `frame` that it belongs to, and its claim."""
    where = claim[0].frame.where
    return where.selecting(0, frame.where.dims).beside(claim[1].on(where))


def _exactly_once(
    claims: Sequence[Claim], expected: Value, frame: Frame, idempotent: bool
) -> Iterator[tuple[str, Frame, Value | None, Relation, Value | None]]:
    """The faults of `claims`, as kind, frame, the term, its claim, and a second such term.

    `expected.at` gives all the instances that each point of `frame` should have.
    """
    wanted = expected.at.on(frame.where).flat
    keys = [_key(claim, frame) for claim in claims]
    for (term, at), key in zip(claims, keys, strict=True):
        if not (extra := term.frame.where - key.into(wanted).domain).empty:
            yield "extra", term.frame.within(extra), term.update, at, None
    for one, other in () if idempotent else combinations_with_replacement(range(len(keys)), 2):
        twice = keys[one].then(keys[other].reverse)
        if not (twice := twice.rising if one == other else twice).empty:
            (first, at), (second, _) = claims[one], claims[other]
            assert second.update is not None
            to_second = twice.flat.selecting(twice.inputs, twice.flat.dims)
            again = to_second.then(second.update.at.on(second.frame.where))
            found = first.frame.within(twice.flat)
            yield "duplicate", found, first.update, at, replace(second.update, at=again)
    for key in keys:
        wanted -= key.range
    if not wanted.empty:
        yield (
            "missing",
            frame.within(wanted),
            None,
            wanted.selecting(frame.where.dims, wanted.dims),
            None,
        )


def _bijection(
    claims: Sequence[Claim],
    expected: Value,
    pair: tuple[Value, Value],
    frame: Frame,
    idempotent: bool,
) -> list[Mismatch]:
    """Mismatches unless the terms of `pair`, new and old, correspond one to one."""
    frame = replace(frame, on_data=frame.on_data or bool(expected.scope.guards))
    return [
        Mismatch(kind, found, seen or pair[0], replace(expected, at=at), again, pair[1])  # type: ignore[arg-type]
        for kind, found, seen, at, again in _exactly_once(claims, expected, frame, idempotent)
    ]


def _label_names(reduction: Reduce) -> dict[str, str]:
    """For each loop of an original reduction, the label that stands for it."""
    named = {value.name: name for name, value in reduction.labels if isinstance(value, Var)}
    return {loop: named.get(loop, loop) for loop in reduction.loops}


def _merged(old: Value) -> Value | None:
    """A reduction of a reduction of the same kind, as one."""
    outer = old.expr
    assert isinstance(outer, Reduce)
    inner = outer.body
    if not (isinstance(inner, Reduce) and inner.op == outer.op):
        return None
    loops, domain = outer.loops + inner.loops, outer.domain + inner.domain
    return old.part(Reduce(outer.op, loops, domain, inner.body, outer.labels + inner.labels))


def equal_reduction(
    comparison: Comparison, factors: list[Value], old: Value, frame: Frame
) -> Iterator[Mismatch]:
    """Compare the product of `factors` with a reduction of the original."""
    reduction = old.expr
    assert isinstance(reduction, Reduce)
    inner, names = old.scope.inside(reduction), _label_names(reduction)
    wanted, new = frozenset(names.values()), factors[-1]
    flattening = Flattening(comparison.reader, comparison.carried, reduction.op, old.dtype, wanted)
    terms = list(flattening.product(Term(frame, new), list(factors)))
    if any(name not in wanted for t in terms for name, _ in t.labels) and (merged := _merged(old)):
        comparison.log.append(True)
        yield from equal_reduction(comparison, factors, merged, frame)
        return
    claims: list[Claim] = []
    for term in terms:
        labels = dict(term.labels)
        own = [labels.get(names[loop]) for loop in inner.dims[len(old.scope.dims) :]]
        at = old.at.on(term.frame.where)
        if not all(label and label.scope.is_affine(label.expr) for label in own):
            idle = old.part(neutral(reduction.op))
            if comparison.attempt(comparison.equal(term.value, idle, term.frame, old.dtype)):
                yield Mismatch("form", term.frame, term.value, old)
                return
            continue
        for label in filter(None, own):
            at = at.beside(label.function([label.expr]).on(term.frame.where))
        claims.append((term, at))
    every = old.at.then(inner.points.selecting(0, len(old.scope.dims)).reverse)
    expected = Value(inner, reduction.body, every)
    if faults := _bijection(claims, expected, (new, old), frame, flattening.idempotent):
        yield from faults
        return
    if not (comparison.reassociated or _in_order(claims, frame)):
        comparison.log.append(True)
    for term, at in claims:
        yield from _equal_term(comparison, term, replace(expected, at=at), old, frame)


def _equal_term(
    comparison: Comparison, term: Term, body: Value, old: Value, outer: Frame
) -> Iterator[Mismatch]:
    assert isinstance(old.expr, Reduce)
    frame = replace(term.frame, facts=outer.facts, in_sum=old.expr.op == "sum")
    guards = [body.part(guard) for guard in body.scope.guards[len(old.scope.guards) :]]
    yield from equal_guards(comparison, term.guards, guards, frame)
    for guard in guards:
        frame = frame.given(guard)
    if term.factors:
        yield from equal_product(comparison, [*term.factors, term.value], body, frame, old.dtype)
    else:
        yield from comparison.equal(term.value, body, frame, old.dtype)


def _in_order(claims: Sequence[Claim], frame: Frame) -> bool:
    """Whether the terms go into one accumulator in the order of the original."""
    if any(term.regrouped for term, _ in claims):
        return False
    for first, second in product(claims, repeat=2):
        early, late = first[0].update, second[0].update
        assert early is not None and late is not None
        keys = _key(first, frame), _key(second, frame)
        rising = _same_prefix(keys[0].outputs, frame.where.dims, early.scope).rising
        pairs = keys[0].then(rising).then(keys[1].reverse)
        pairs = early.at.on(first[0].frame.where).reverse.then(pairs)
        pairs = pairs.then(late.at.on(second[0].frame.where))
        if keep_earlier(pairs, early.scope, late.scope):
            return False
    return True


def _same_prefix(dims: int, prefix: int, scope: Scope) -> Relation:
    left, right = (tuple(f"#{side}{n}" for n in range(dims)) for side in "ab")
    same = tuple(compare(Var(left[n]), "==", Var(right[n])) for n in range(prefix))
    return relations.relation(left, right, same, scope.params)


def equal_accumulation(
    comparison: Comparison, new: Value, old: Value, frame: Frame
) -> Iterator[Mismatch]:
    """Compare `new` with a read of a cell whose updates in the original may be reordered."""
    assert isinstance(old.expr, Access)
    reader, label = comparison.reader, origin_label(old.expr.name)
    updates = reader.folded(old.scope, old.expr.name)
    assert updates[0].update is not None
    op = updates[0].update.op
    flattening = Flattening(reader, comparison.carried, op, old.dtype, frozenset([label]))
    terms = list(flattening.terms(Term(frame, new)))
    flow, taken = reader.chain(old)
    claims: dict[Scope, list[Claim]] = {update: [] for update in updates}
    starts = [term for term in terms if not term.labels]
    for term in terms:
        own = term.update
        found = [(u, at) for u in updates if own and (at := claimed(own.scope, u))]
        if (
            term.factors
            or (term.labels and not found)
            or len(term.guards) > len(own.scope.guards if own and found else ())
        ):
            yield Mismatch("form", term.frame, term.value, old)
            return
        if own and found:
            claims[found[0][0]].append((term, own.at.then(found[0][1])))
    for update, own_claims in claims.items():
        nothing = old.scope.function([None] * len(update.dims)).into(
            update.where(compare(0, ">", 1))
        )  # type: ignore[list-item]
        expected = Value(update, WRITTEN, old.at.then(dict(taken).get(update, nothing)))
        yield from _bijection(own_claims, expected, (new, old), frame, flattening.idempotent)
        for term, _ in own_claims:
            assert term.update is not None
            need = Need("term", term.update.scope, update, term.update.at, term.frame.where)
            comparison.log += [need, True]
    yield from _equal_start(comparison, starts, old.part(neutral(op)), old, frame, flow)


def _equal_start(
    comparison: Comparison, starts: list[Term], idle: Value, old: Value, frame: Frame, flow: Flow
) -> Iterator[Mismatch]:
    """What is not a term must be the value from before the updates, once."""
    dims = frame.where.dims
    owners = [term.frame.where.selecting(0, dims) for term in starts]
    for one, other in combinations_with_replacement(range(len(starts)), 2):
        twice = owners[one].then(owners[other].reverse)
        if not (twice := twice.rising if one == other else twice).empty:
            yield Mismatch("form", starts[one].frame.within(twice.domain), starts[one].value, old)
            return
    left: Points = frame.where
    for term in starts:
        left -= term.frame.where.prefix(dims)
    cases = [(term.frame, term.value) for term in starts]
    for outer, start in cases + ([] if left.empty else [(frame.within(left), idle)]):
        for inner, value in sources(old, flow, outer):
            yield from comparison.equal(start, value, inner, old.dtype)
