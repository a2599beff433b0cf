"""Whether every output of the lowered program ends as it does in the original."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice

from xfbench.ir.expr import Access
from xfbench.ir.traverse import free_variables
from xfbench.poly.relations import Points
from xfbench.verify.core.compare import Comparison
from xfbench.verify.core.facts import equal_guards
from xfbench.verify.core.flow import Flows
from xfbench.verify.core.lattices import covering
from xfbench.verify.core.model import Scope, Side, claimed
from xfbench.verify.core.sides import final_read
from xfbench.verify.core.values import Frame, Mismatch, Need, Value, Written
from xfbench.verify.counterexamples.witness import Note

#: How many mismatches are collected, to choose the smallest from.
MISMATCHES = 12
#: After this many rounds of following what a statement is needed for, all of it is compared.
ROUNDS = 4


@dataclass(frozen=True)
class Outcome:
    """No mismatches mean equality, as far as the notes allow."""

    mismatches: tuple[Mismatch, ...]
    notes: tuple[Note, ...]


def compare_outputs(new: Side, old: Side, flows: Flows, only_live: bool = False) -> Outcome:
    """Match the order of the original's updates where that works, and leave it open elsewhere.

    With `only_live`, instances whose values reach no output are left out, which takes longer.
    """
    loose: dict[str, list[str]] = {}
    while True:
        ids = {name for names in loose.values() for name in names}
        outcome = _Induction(Comparison(new, old, flows, ids), only_live).run()
        arrays = (array for found in outcome.mismatches for array in _arrays_near(found))
        more = {array: _reorderable(array, new, old) for array in arrays if array not in loose}
        if not any(more.values()):
            return outcome
        loose |= more


def _arrays_near(mismatch: Mismatch) -> Iterator[str]:
    """The arrays whose updates a mismatch may be about."""
    read = (mismatch.expected.read or mismatch.expected).expr
    if isinstance(read, Access):
        yield read.name
    yield from (scope.target.name for scope in (mismatch.expected.scope, *mismatch.frame.trail))


def _reorderable(array: str, new: Side, old: Side) -> list[str]:
    """The ids of the original's updates of `array` whose order can be left open.

    They are all of one operation: that of the update that looks most like a reduction.
    """
    claims = [(s.statement.origin.statement, s.update) for s in new.scopes if s.statement.origin]
    claimed_ids = {name for name, _ in claims}
    # An update that now reads its cell through a copy can only be matched in order.
    rigid = {name for name, update in claims if update is None}
    updates = {
        w: w.update.op
        for w in old.writers.get(array, [])
        if w.update and w.statement.id not in rigid
    }

    def rank(scope: Scope) -> tuple[bool, bool]:
        repeats = not free_variables(scope.target).issuperset(scope.dims)
        return repeats and scope.statement.id not in claimed_ids, repeats

    best = max(reversed(updates), key=rank, default=None)
    return [scope.statement.id for scope, op in updates.items() if best and op == updates[best]]


class _Induction:
    """Compares the outputs, and then whatever those comparisons took for granted."""

    def __init__(self, comparison: Comparison, only_live: bool) -> None:
        self.comparison, self.only_live = comparison, only_live
        self.pending: dict[tuple[Scope, str], list[Need]] = {}
        self.done: dict[tuple[Scope, str], list[Points]] = {}
        self.mismatches: list[Mismatch] = []
        self.notes: dict[Note, None] = {}

    def run(self) -> Outcome:
        new, old = self.comparison.reader.new, self.comparison.reader.old
        for array in (array for array in old.arrays.values() if not array.temporary):
            writers = (*old.writers.get(array.name, ()), *new.writers.get(array.name, ()))
            for lattice in covering(writer.target for writer in writers):
                ours, theirs = (final_read(side, array, lattice) for side in (new, old))
                at = theirs.points.selecting(0, theirs.points.dims)
                values = Value(ours, ours.target, at), Value(theirs, theirs.target, at)
                self._collect(self.comparison.equal(*values, Frame(theirs.points), theirs.dtype))
        while self.pending and len(self.mismatches) < MISMATCHES:
            key = max(self.pending, key=lambda key: key[0].time.positions)
            self._collect(self._discharge(self.pending.pop(key)))
        return Outcome(tuple(self.mismatches), tuple(self.notes))

    def _collect(self, mismatches: Iterator[Mismatch]) -> None:
        self.mismatches += islice((m for m in mismatches if not m.frame.where.empty), MISMATCHES)
        for entry in self.comparison.log:
            if isinstance(entry, Need):
                key = entry.new, entry.part
                if self.only_live or key not in self.done:
                    self.pending.setdefault(key, []).append(entry)
            else:
                self.notes[entry] = None
        self.comparison.reassociated = True in self.notes
        self.comparison.log.clear()

    def _discharge(self, needs: list[Need]) -> Iterator[Mismatch]:
        need = needs[0]
        claim = claimed(need.new, need.old)
        assert claim is not None
        where = claim.on(need.new.points).into(need.old.points).domain
        done = self.done.setdefault((need.new, need.part), [])
        if self.only_live and len(done) < ROUNDS:
            where &= reduce(Points.__or__, (each.at.on(each.where).range for each in needs))
        for earlier in done:
            where -= earlier
        if where.empty and done:
            return
        done.append(where)
        new = Value(need.new, Written(), where.selecting(0, where.dims))
        yield from self._compare(need.part, new, Value(need.old, Written(), claim), Frame(where))

    def _compare(self, part: str, new: Value, old: Value, frame: Frame) -> Iterator[Mismatch]:
        comparison, dtype = self.comparison, old.scope.dtype
        if part == "old":
            yield from comparison.kept(new, old, frame)
            return
        guards = [[value.part(guard) for guard in value.scope.guards] for value in (new, old)]
        yield from equal_guards(comparison, guards[0], guards[1], frame)
        for guard in guards[1]:
            frame = frame.given(guard)
        ours, theirs = new.scope.value, old.scope.value
        if part == "term":
            assert new.scope.update is not None and old.scope.update is not None
            ours, theirs = new.scope.update.term, old.scope.update.term
        yield from comparison.equal(new.part(ours), old.part(theirs), frame, dtype)
