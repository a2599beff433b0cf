"""Whether each term of the original enters a reduction exactly once, and in which order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, product

from xfbench.poly.relations import Relation
from xfbench.verify.core.terms import Term
from xfbench.verify.core.timestamps import followers, keep_earlier
from xfbench.verify.core.values import Frame, Mismatch, Value


@dataclass(frozen=True)
class Claim:
    """A term, and the function from its points to the original instances that it claims to be."""

    term: Term
    at: Relation

    @property
    def update(self) -> Value:
        """The instances of the update that took the term in."""
        assert self.term.update is not None
        return replace(self.term.update, at=self.term.update.at.on(self.term.frame.where))


def repeats(keys: Sequence[Relation]) -> Iterator[tuple[int, int, Relation]]:
    """The numbers of two functions that meet in a value, and the pairs of points that do."""
    for one, other in combinations_with_replacement(range(len(keys)), 2):
        twice = keys[one].then(keys[other].reverse)
        if not (twice := twice.rising if one == other else twice).empty:
            yield one, other, twice


@dataclass(frozen=True)
class Bijection:
    """The `claims` of the terms of `new`, against the terms of `old`, at each point of `frame`.

    `expected.at` gives all the original instances that a point should have.
    """

    new: Value
    old: Value
    claims: Sequence[Claim]
    expected: Value
    frame: Frame

    @cached_property
    def _keys(self) -> list[Relation]:
        """From the points of each term to the point that it belongs to, and its claim."""
        places = ((claim.term.frame.where, claim.at) for claim in self.claims)
        dims = self.frame.where.dims
        return [where.selecting(0, dims).beside(at.on(where)) for where, at in places]

    def _fault(self, mismatch: Mismatch, at: Relation) -> Mismatch:
        on_data = mismatch.frame.on_data or bool(self.expected.scope.guards)
        frame, expected = replace(mismatch.frame, on_data=on_data), replace(self.expected, at=at)
        return replace(mismatch, frame=frame, expected=expected, whole=self.old)

    def faults(self, idempotent: bool) -> Iterator[Mismatch]:
        """Terms that do not belong, that are there twice, or that are missing."""
        wanted = self.expected.at.on(self.frame.where).flat
        for claim, key in zip(self.claims, self._keys, strict=True):
            frame = claim.term.frame
            if not (extra := frame.where - key.into(wanted).domain).empty:
                found = Mismatch("extra", frame.within(extra), claim.update, self.old)
                yield self._fault(found, claim.at)
        for one, other, twice in () if idempotent else repeats(self._keys):
            first, second, where = self.claims[one], self.claims[other].update, twice.flat
            again = replace(second, at=where.selecting(twice.inputs, where.dims).then(second.at))
            found = Mismatch("duplicate", first.term.frame.within(where), first.update, self.old)
            yield self._fault(replace(found, again=again), first.at)
        for key in self._keys:
            wanted -= key.range
        if not wanted.empty:
            found = Mismatch("missing", self.frame.within(wanted), self.new, self.old)
            yield self._fault(found, wanted.selecting(self.frame.where.dims, wanted.dims))

    def is_in_order(self) -> bool:
        """Whether the terms go into one accumulator in the order of the original."""
        if any(claim.term.regrouped for claim in self.claims):
            return False
        for (early, ours), (late, theirs) in product(
            zip(self.claims, self._keys, strict=True), repeat=2
        ):
            later = followers(ours.outputs, self.frame.where.dims, self.old.scope.params)
            pairs = ours.then(later).then(theirs.reverse)
            pairs = early.update.at.reverse.then(pairs).then(late.update.at)
            if keep_earlier(pairs, early.update.scope, late.update.scope):
                return False
        return True
