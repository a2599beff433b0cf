"""Putting a mismatch into words."""

from __future__ import annotations

from dataclasses import dataclass, replace

from xfbench.ir.expr import Access
from xfbench.proof import remedies
from xfbench.proof.model import Side, claimed
from xfbench.proof.values import Initial, Mismatch, Value, Written
from xfbench.proof.verdict import Finding, Iteration, values_text
from xfbench.proof.witness import Instance, Witness, element_text, finding, named


def runs_before(first: Instance, second: Instance) -> bool:
    """Whether `first` runs before `second`, with all work items in step."""
    return first.scope.time.stamp(first.values) < second.scope.time.stamp(second.values)


def _text(value: Value) -> str:
    if isinstance(value.expr, Written):
        return f"the value of `{value.scope.statement}`"
    return f"`{value.expr.access if isinstance(value.expr, Initial) else value.expr}`"


@dataclass(frozen=True)
class Diagnosis:
    """A mismatch at one point."""

    mismatch: Mismatch
    witness: Witness
    new: Side

    def finding(self) -> Finding:
        """The fault as data and text."""
        kind = self.mismatch.kind
        if kind == "source" and self.mismatch.seen.read and self.mismatch.expected.read:
            return self._source()
        return self._term() if kind in ("missing", "duplicate", "extra") else self._value()

    def _instance(self, value: Value) -> Instance:
        return self.witness.instance(value.scope, value.at)

    def _running(self, original: Instance) -> Instance | None:
        """An instance of the present kernel that stands for one of the original."""
        for scope in self.new.scopes:
            claim = claimed(scope, original.scope)
            point = claim and claim.on(scope.points).reverse.value(original.sizes, original.point)
            if point is not None:
                return Instance(scope, original.sizes, point)
        return None

    def _as_now(self, original: Instance, role: str) -> Iteration:
        return (self._running(original) or original).iteration(role)

    def _both(self, new: Value, old: Value, role: str) -> Iteration:
        """An instance of the present kernel, under the name of the original one that it is."""
        ours, theirs = self._instance(new).iteration(role), self._instance(old).iteration(role)
        if not new.scope.statement.id:
            return theirs
        return replace(ours, original=theirs.original, original_statement=theirs.statement)

    def _read(self, read: Value) -> tuple[str, tuple[int, ...] | None]:
        assert isinstance(read.expr, Access)
        return read.expr.name, self._instance(read).element(read.expr)

    def _source(self) -> Finding:
        seen, expected = self.mismatch.seen, self.mismatch.expected
        assert seen.read is not None and expected.read is not None
        array, element = self._read(expected.read)
        wanted = self._instance(expected) if isinstance(expected.expr, Written) else None
        wrong = self._instance(seen) if isinstance(seen.expr, Written) else None
        if expected.read.scope.statement.id:
            kind, what, iterations, remedy = self._dependence(
                element_text(array, element), wanted, wrong
            )
        else:
            kind, what, iterations, remedy = self._ending(
                element_text(array, element), wanted, wrong
            )
        running = [each for each in (wanted and self._running(wanted), wrong) if each]
        if seen.read.scope.statement.id:
            running.insert(0, self._instance(seen.read))
        loop = remedies.differing_loop(*running[:2]) if len(running) > 1 else None
        details = {"array": array, "element": element, "loop": loop}
        return finding(kind, self.witness.sizes, what, iterations, remedy=remedy, **details)  # type: ignore[arg-type]

    def _ending(
        self, cell: str, wanted: Instance | None, wrong: Instance | None
    ) -> tuple[str, str, list[Iteration], str]:
        last = wrong.iteration("writes") if wrong else None
        if wanted is None:
            if last is None:
                return "last write", f"{cell} is overwritten, and the original leaves it", [], ""
            return "extra", f"{named(last)} writes {cell}, which the original leaves", [last], ""
        if self._running(wanted) is None:
            lost = wanted.iteration("is missing")
            return "missing", f"{named(lost)}, which writes {cell}, does not run", [lost], ""
        right = self._as_now(wanted, "should write last")
        if last is None:
            return "last write", f"what {named(right)} writes never reaches {cell}", [right], ""
        what = f"{cell} ends with the value from {named(last)}, not from {named(right, '')}"
        return "last write", what, [last, right], ""

    def _dependence(
        self, cell: str, wanted: Instance | None, wrong: Instance | None
    ) -> tuple[str, str, list[Iteration], str]:
        seen, expected = self.mismatch.seen, self.mismatch.expected
        assert seen.read is not None and expected.read is not None
        reader, was = self._instance(seen.read), self._instance(expected.read)
        reads = self._both(seen.read, expected.read, "reads")
        start = f"{named(reads)} reads {cell}"
        array = self._read(seen.read)[0]
        writer = wanted and self._running(wanted)
        if wanted and writer is None:
            lost = wanted.iteration("is missing")
            return (
                "missing",
                f"{start}, but {named(lost, '')} does not run to write it",
                [lost, reads],
                "",
            )
        if wanted and writer and not runs_before(writer, reader):
            writes = writer.iteration("writes")
            what = f"{start}, which {named(writes, '')} writes, and now runs before it"
            return (
                "dependence",
                what,
                [reads, writes],
                remedies.for_order(writer, reader, (wanted, was)),
            )
        if wrong and (writer is None or runs_before(writer, wrong)):
            writes = wrong.iteration("overwrites")
            what = f"{start}, which {named(writes, '')} now overwrites before that"
            loop = remedies.differing_loop(wrong, reader)
            remedy = remedies.for_sharing(reader.scope, array, loop) or self._reorder(
                reader, wrong, was
            )
            return "dependence", what, [reads, writes], remedy
        got = f"the value from {named(wrong.iteration(''), '')}" if wrong else None
        got = got or f"what {element_text(*self._read(seen.read))} held at the start"
        others = [writer.iteration("writes")] if writer else []
        source = f", which {named(others[0], '')} writes" if others else ""
        return "dependence", f"{start}{source}, but now gets {got}", [reads, *others], ""

    def _reorder(self, reader: Instance, writer: Instance, was: Instance) -> str:
        """The remedy for a write that used to come after a read."""
        for scope in was.scope.side.scopes:
            claim = claimed(writer.scope, scope)
            point = claim and claim.value(writer.sizes, writer.point)
            if point is not None and runs_before(was, later := Instance(scope, was.sizes, point)):
                return remedies.for_order(reader, writer, (was, later))
        return ""

    def _term(self) -> Finding:
        mismatch, whole = self.mismatch, self.mismatch.whole
        assert whole is not None
        term, owner = self._instance(mismatch.expected), self._instance(whole)
        lost = self._as_now(term, "is missing")
        if isinstance(whole.expr, Access):
            array, element = self._read(whole)
            reads = self._as_now(owner, "reads") if owner.scope.statement.id else None
            subject = element_text(array, element) + (
                f", as {named(reads)} reads it," if reads else ""
            )
            part = f"the update of {named(lost, '')}"
        else:
            array, element = owner.scope.target.name, owner.element(owner.scope.target)
            reads = self._as_now(owner, "reduces")
            subject = f"`{whole.expr}` in {named(reads)}"
            own = {n: v for n, v in lost.original.items() if n not in owner.scope.dims}
            part = f"the term {values_text(own)}"
        loop, remedy, kind = None, "", str(mismatch.kind)
        if mismatch.kind == "missing":
            what, iterations = f"{subject} lacks {part}", [lost, *filter(None, [reads])]
            if reads and self._running(term) and isinstance(whole.expr, Access):
                kind, what = "dependence", f"{what}, which now runs too late or is overwritten"
        else:
            first = self._instance(mismatch.seen)
            other = self._instance(mismatch.again) if mismatch.again else self._running(owner)
            loop = remedies.differing_loop(first, other) if other else None
            remedy = remedies.for_sharing(first.scope, first.scope.target.name, loop)
            iterations = [each.iteration("updates") for each in (first, other) if each]
            what = f"{subject} takes in {part}, which does not belong to it"
            if mismatch.again:
                what = f"{subject} takes in {part} twice: from {iterations[0]} and from {iterations[1]}"
            elif (
                isinstance(whole.expr, Access)
                and term.scope.points.selecting(0, 0).value(term.sizes, term.point) is not None
            ):
                kind, what = "dependence", f"{subject} now holds {part}, which should not be in it"
        details = {"array": array, "element": element, "loop": loop}
        return finding(kind, self.witness.sizes, what, iterations, remedy=remedy, **details)  # type: ignore[arg-type]

    def _value(self) -> Finding:
        seen, expected = self.mismatch.seen, self.mismatch.expected
        ours = seen.read or seen
        theirs = expected.read or expected
        if ours.scope.side is self.new:
            iteration = self._both(ours, theirs, "computes")
        else:
            iteration = self._as_now(self._instance(theirs), "computes")
        array, element = (
            theirs.scope.target.name,
            self._instance(theirs).element(theirs.scope.target),
        )
        who = (
            named(iteration)
            if iteration.statement
            else f"in the end {element_text(array, element)}"
        )
        what = f"{who} has {_text(seen)} where the original has {_text(expected)}"
        if seen == expected:
            what = f"{who} is not under the same condition as in the original: {_text(seen)}"
        iterations = [iteration] if iteration.statement else []
        return finding("value", self.witness.sizes, what, iterations, array=array, element=element)
