"""Comparing a value with a cell that the original updates, as by `+=`, in any order."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from xfbench.ir.expr import FALSE, Access, Const
from xfbench.poly.relations import Relation, variables
from xfbench.verify.core.bijection import Bijection, Claim, repeats
from xfbench.verify.core.flow import Flow
from xfbench.verify.core.model import Scope, claimed
from xfbench.verify.core.notes import REASSOCIATED
from xfbench.verify.core.operands import Operands
from xfbench.verify.core.reading import origin_label, sources
from xfbench.verify.core.sums import equal_term, unpadded
from xfbench.verify.core.terms import Flattening, Term
from xfbench.verify.core.values import WRITTEN, Frame, Mismatch, Need, Value

if TYPE_CHECKING:
    from xfbench.verify.core.compare import Comparison


def equal_accumulation(
    comparison: Comparison, new: Value, old: Value, frame: Frame
) -> Iterator[Mismatch]:
    """Compare `new` with the read `old`: the value from before its updates, and their terms."""
    assert isinstance(old.expr, Access)
    reader = comparison.reader
    updates = reader.folded(old.scope, old.expr.name)
    assert updates[0].update is not None
    # An update that became a reduction is no longer claimed, and its loops are labels instead.
    carried = reader.labels_in(new)
    reduced = {u: sorted(carried.intersection(u.dims)) for u in updates if reader.is_transparent(u)}
    wanted = (
        frozenset([origin_label(old.expr.name)]),
        *map(frozenset, filter(None, reduced.values())),
    )
    flattening = Flattening(reader, updates[0].update.op, old.dtype, wanted)
    flow, taken = reader.chain(old)
    nothing = old.scope.where(FALSE)
    expected = {u: old.scope.function([None] * len(u.dims)).on(nothing) for u in updates} | dict(
        taken
    )
    accumulation = _Accumulation(comparison, flattening, old, frame, expected, reduced)
    terms = list(flattening.flatten(frame, [new]))
    for term in (term for term in terms if term.stuck):
        yield Mismatch("form", term.frame, term.value, old)
        return
    yield from accumulation.equal_terms(new, [term for term in terms if term.labels])
    yield from accumulation.equal_start([term for term in terms if not term.labels], flow)


@dataclass(frozen=True)
class _Accumulation:
    """`expected` leads from the instances of the read `old` to those of each update in it."""

    comparison: Comparison
    flattening: Flattening
    old: Value
    frame: Frame
    expected: dict[Scope, Relation]
    reduced: dict[Scope, list[str]]

    def equal_terms(self, new: Value, terms: list[Term]) -> Iterator[Mismatch]:
        claims: dict[Scope, list[Claim]] = {update: [] for update in self.expected}
        for term in terms:
            found = next(self._claims(term), None)
            if found is None:
                yield Mismatch("form", term.frame, term.value, self.old)
                return
            claims[found[0]].append(found[1])
            self.comparison.log.append(REASSOCIATED)
        for update, pairs in self.expected.items():
            expected = Value(update, WRITTEN, self.old.at.then(pairs))
            bijection = Bijection(new, self.old, claims[update], expected, self.frame)
            yield from bijection.faults(self.flattening.idempotent)

    def _claims(self, term: Term) -> Iterator[tuple[Scope, Claim]]:
        """The updates that have this term, with the instances that it stands for."""
        own, where = term.update, term.frame.where
        trimmed = partial(unpadded, self.comparison, self.flattening)
        assert own is not None
        is_whole = own.scope.update is not None and own.expr == own.scope.update.term
        is_plain = is_whole and not term.factors and len(term.guards) == len(own.scope.guards)
        for update in self.expected:
            if is_plain and (claim := claimed(own.scope, update)):
                self.comparison.log.append(Need("term", own.scope, update, own.at, where))
                yield update, trimmed(Claim(term, own.at.then(claim)), update.points)
        for update, labels in self.reduced.items():
            assert update.update is not None
            if not labels or (values := term.claim(labels)) is None:
                continue
            at = self.old.at.then(self.expected[update]).on(where)
            at &= values.then(update.function(variables(labels)).reverse)
            body = Value(update, update.update.term, at)
            guards = [body.part(guard) for guard in update.guards]
            kept = trimmed(Claim(term, at), update.points).term
            if (kept.frame.where - at.domain).empty and at.reverse.then(at).rising.empty:
                found = equal_term(self.comparison, self.flattening, kept, body, guards, self.frame)
                if not self.comparison.attempt(found):
                    yield update, Claim(kept, at)

    def equal_start(self, starts: list[Term], flow: Flow) -> Iterator[Mismatch]:
        """What is not a term must be the value from before the updates, once."""
        dims, left = self.frame.where.dims, self.frame.where
        ends = [t for t in starts if self.flattening.is_start(t.value) and not t.guards]
        starts = [term for term in starts if term not in ends]
        owners = [term.frame.where.selecting(0, dims) for term in starts]
        odd = [starts[number] for number, _, _ in repeats(owners)]
        odd += [t for t in starts if t.guards or (t.regrouped and not self.flattening.commutes)]
        for term in odd[:1]:
            yield Mismatch("form", term.frame, term.value, self.old)
            return
        for owner in owners:
            left -= owner.range
        cases = [(term.frame, [*term.factors, term.value]) for term in starts]
        for end in ends:
            # An infinity may be the start. Beside another, it would take the place of a NaN.
            where = end.frame.where.prefix(dims)
            cases.append((self.frame.within(where & left), [self.old.part(end.value.expr)]))
            for inner, value in sources(self.old, flow, self.frame.within(where - left)):
                if not (inner.where.empty or _is_number(value)):
                    yield Mismatch("form", inner, replace(value, expr=end.value.expr), value)
        for end in ends:
            left -= end.frame.where.prefix(dims)
        cases.append((self.frame.within(left), [self.old.part(self.flattening.neutral)]))
        product = Operands(self.comparison, "*", self.old.dtype)
        for outer, start in (case for case in cases if not case[0].where.empty):
            for inner, value in sources(self.old, flow, outer):
                if start[1:]:
                    yield from product.equal(start, [value], inner)
                else:
                    yield from self.comparison.equal(start[0], value, inner, self.old.dtype)


def _is_number(value: Value) -> bool:
    """Whether the value of a read is surely no NaN."""
    if value.expr != WRITTEN or value.scope.guards:
        return False
    return isinstance(stored := value.scope.value, Const) and stored.value == stored.value
