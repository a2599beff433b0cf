"""Whether every output of the lowered program ends as it does in the original."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice

from xfbench.poly.relations import Points
from xfbench.verify.core.compare import Comparison
from xfbench.verify.core.facts import equal_guards
from xfbench.verify.core.flow import Flows
from xfbench.verify.core.lattices import covering
from xfbench.verify.core.model import Scope, Side, claimed
from xfbench.verify.core.notes import REASSOCIATED, Gap, Note
from xfbench.verify.core.reading import stored
from xfbench.verify.core.safety import Unwritten
from xfbench.verify.core.sides import final_read
from xfbench.verify.core.values import Frame, Mismatch, Need, Value, Written
from xfbench.verify.verdict import ObligationKind as Kind

#: The obligations of each output.
COMPARED = (Kind.VALUES, Kind.CONVERSIONS, Kind.ORDER, Kind.COVERAGE)
#: How many mismatches are collected, to choose the smallest from.
MISMATCHES = 12
#: After this many rounds of following what a statement is needed for, all of it is compared.
ROUNDS = 4


@dataclass(frozen=True)
class LostArgument(Gap):
    """An output of the original that is no longer an argument of its type."""

    array: str


def outputs(new: Side, old: Side) -> list[str]:
    """The arguments of the original that either side writes."""
    arguments = (name for name, array in old.arrays.items() if not array.temporary)
    return [name for name in arguments if name in old.writers or name in new.writers]


class Induction:
    """Compares the outputs, and then whatever those comparisons took for granted.

    Args:
        loose: The ids of the original's updates whose order is left open. Any choice is sound.
        only_live: Leave out instances whose values reach no output, which takes longer.
    """

    def __init__(
        self, new: Side, old: Side, flows: Flows, loose: Collection[str], only_live: bool
    ) -> None:
        self.comparison, self.only_live = Comparison(new, old, flows, loose), only_live
        self.pending: dict[tuple[Scope, str], list[Need]] = {}
        self.done: dict[tuple[Scope, str], list[Points]] = {}
        self.first_for: dict[tuple[Scope, str], str] = {}
        self.found: list[tuple[Kind, str, Note]] = []
        self.mismatches = 0

    def run(self) -> list[tuple[Kind, str, Note]]:
        """The notes, each with the obligation that it is about. No gap means equality."""
        new, old = self.comparison.reader.new, self.comparison.reader.old
        for name in outputs(new, old):
            own = new.arrays.get(name)
            if own is None or own.temporary or own.dtype is not old.arrays[name].dtype:
                return [(Kind.COVERAGE, name, LostArgument(name))]
            writers = (*old.writers.get(name, ()), *new.writers.get(name, ()))
            for lattice in covering(writer.target for writer in writers):
                ours, theirs = (final_read(side, old.arrays[name], lattice) for side in (new, old))
                at = theirs.points.selecting(0, theirs.points.dims)
                values = Value(ours, ours.target, at), Value(theirs, theirs.target, at)
                frame = Frame(theirs.points)
                self._collect(name, self.comparison.equal(*values, frame, theirs.dtype))
        while self.pending and self.mismatches < MISMATCHES:
            key = max(self.pending, key=lambda key: key[0].time.positions)
            self._collect(self.first_for[key], self._discharge(self.pending.pop(key)))
        # A value that reaches no output is not compared, but it too must come from written memory.
        for gap in () if self.mismatches else self.comparison.reader.unwritten:
            if gap.use.scope.is_direct(gap.use.access):
                self.found.append((Kind.INITIALISATION, gap.use.access.name, gap))
        return self.found

    def _collect(self, output: str, mismatches: Iterator[Mismatch]) -> None:
        # None may be passed over, even if it has no points: it may have ended a comparison.
        for mismatch in islice(mismatches, MISMATCHES):
            self.found.append((_kind(mismatch), output, mismatch))
            self.mismatches += 1
        for entry in self.comparison.log:
            if isinstance(entry, Need):
                key = entry.new, entry.part
                self.first_for.setdefault(key, output)
                if self.only_live or key not in self.done:
                    self.pending.setdefault(key, []).append(entry)
            elif isinstance(entry, Unwritten):
                self.found.append((Kind.INITIALISATION, entry.use.access.name, entry))
            else:
                self.found.append((Kind.VALUES, output, entry))
                self.comparison.reassociated |= entry == REASSOCIATED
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
        if part == "value" and new.scope.claims.whole:
            new, old = (value.part(stored(value.scope)) for value in (new, old))
            yield from comparison.equal(new, old, frame, dtype)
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


def _kind(mismatch: Mismatch) -> Kind:
    if mismatch.kind in ("number", "form"):
        return Kind.VALUES if mismatch.seen.dtype == mismatch.expected.dtype else Kind.CONVERSIONS
    return Kind.ORDER if mismatch.kind == "source" else Kind.COVERAGE
