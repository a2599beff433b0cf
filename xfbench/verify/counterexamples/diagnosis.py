"""Putting a mismatch into words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from xfbench.ir.expr import Access, Cast
from xfbench.verify.core.model import Side, claimed
from xfbench.verify.core.values import Initial, Mismatch, Value, Written
from xfbench.verify.counterexamples.witness import Instance, Witness, element_text, finding, named
from xfbench.verify.verdict import Finding, Iteration, values_text


def _runs_before(first: Instance, second: Instance) -> bool:
    """Whether `first` runs before `second`, with all work items in step."""
    return first.scope.time.stamp(first.values) < second.scope.time.stamp(second.values)


def _text(value: Value) -> str:
    if isinstance(value.expr, Written):
        return f"the value of `{value.scope.statement}`"
    if isinstance(value.expr, Cast) and value.expr.implicit:
        return f"`{value.expr}` converted to {value.expr.dtype}"
    return f"`{value.expr.access if isinstance(value.expr, Initial) else value.expr}`"


@dataclass(frozen=True)
class _Read:
    """A read of the original, and the instance that makes it now. The last read has none."""

    was: Instance
    access: Access
    now: Instance | None

    @property
    def cell(self) -> str:
        return element_text(self.access.name, self.was.element(self.access))

    @property
    def iteration(self) -> Iteration:
        return _renamed(self.now or self.was, self.was, "reads")


def _renamed(now: Instance, was: Instance, role: str) -> Iteration:
    """An instance of the present kernel, under the name of the original one that it works for."""
    original = was.iteration(role)
    return replace(
        now.iteration(role), original=original.original, original_statement=original.statement
    )


@dataclass(frozen=True)
class Diagnosis:
    """A mismatch at one point."""

    mismatch: Mismatch
    witness: Witness
    new: Side

    def finding(self) -> Finding:
        """The fault as data and text."""
        seen, expected, whole = self.mismatch.seen, self.mismatch.expected, self.mismatch.whole
        if self.mismatch.kind == "source" and seen.read and expected.read:
            wanted, wrong = (
                self._instance(v) if isinstance(v.expr, Written) else None for v in (expected, seen)
            )
            return self._source(self._read(expected.read, seen.read), wanted, wrong)
        if whole is None:
            return self._value()
        return self._update(whole) if isinstance(whole.expr, Access) else self._term(whole)

    def reordered(self) -> list[Instance]:
        """If a read sees another write: the reader and both writers, as the original ran them."""
        seen, expected = self.mismatch.seen, self.mismatch.expected
        if self.mismatch.kind != "source":
            return []
        olds = (v for v in (expected.read, expected) if v and not isinstance(v.expr, Initial))
        found = [self._instance(value) for value in olds if value.scope.statement.id]
        if isinstance(seen.expr, Written):
            found += filter(None, [self._original(self._instance(seen), expected.scope.side)])
        return found

    def _instance(self, value: Value) -> Instance:
        return self.witness.instance(value.scope, value.at)

    def _running(self, original: Instance) -> Instance | None:
        """An instance of the present kernel that stands for one of the original."""
        for scope in self.new.scopes:
            if claim := claimed(scope, original.scope):
                point = claim.on(scope.points).reverse.value(original.sizes, original.point)
                if point is not None:
                    return Instance(scope, original.sizes, point)
        return None

    def _original(self, instance: Instance, side: Side) -> Instance | None:
        """The instance of the original that one of the present kernel stands for."""
        for scope in side.scopes:
            if claim := claimed(instance.scope, scope):
                point = claim.into(scope.points).value(instance.sizes, instance.point)
                return None if point is None else Instance(scope, instance.sizes, point)
        return None

    def _read(self, old: Value, new: Value | None = None) -> _Read:
        assert isinstance(old.expr, Access)
        was = self._instance(old)
        now = self._instance(new) if new and new.scope.statement.id else self._running(was)
        return _Read(was, old.expr, now)

    def _report(
        self,
        kind: str,
        what: str,
        read: _Read,
        iterations: Sequence[Iteration],
        other: Instance | None = None,
    ) -> Finding:
        loop = read.now.differing_loop(other) if read.now and other else None
        array, element = read.access.name, read.was.element(read.access)
        sizes = self.witness.sizes
        return finding(kind, sizes, what, iterations, array=array, element=element, loop=loop)

    def _source(self, read: _Read, wanted: Instance | None, wrong: Instance | None) -> Finding:
        """The read should see `wanted`, and sees `wrong`. None is the value at the start."""
        writer = self._running(wanted) if wanted else None
        if wanted and not writer:
            lost = wanted.iteration("is missing")
            readers = [read.iteration] if read.was.scope.statement.id else []
            what = f"{named(lost)}, which writes {read.cell}, does not run"
            what += "".join(f", and {named(each, '')} reads that" for each in readers)
            return self._report("missing", what, read, [lost, *readers])
        if not read.was.scope.statement.id:
            return self._ending(read, writer, wrong)
        if read.now and writer and not _runs_before(writer, read.now):
            return self._too_early(read, writer)
        if read.now and wrong and (writer is None or _runs_before(writer, wrong)):
            return self._too_late(read, wrong)
        others = [writer.iteration("writes")] if writer else []
        source = "".join(f", which {named(each, '')} writes" for each in others)
        got = f"the value from {named(wrong.iteration(''), '')}" if wrong else self._stale()
        what = f"{named(read.iteration)} reads {read.cell}{source}, but now gets {got}"
        return self._report("dependence", what, read, [read.iteration, *others], writer)

    def _stale(self) -> str:
        seen = self.mismatch.seen
        if not isinstance(seen.expr, Initial):
            return "a value without it"
        element = self._instance(seen).element(seen.expr.access)
        return f"what {element_text(seen.expr.access.name, element)} held at the start"

    def _too_early(self, read: _Read, writer: Instance) -> Finding:
        both = [read.iteration, writer.iteration("writes")]
        what = f"{named(both[0])} reads {read.cell}, which {named(both[1], '')} writes"
        what += ", and now runs before it"
        return self._report("dependence", what, read, both, writer)

    def _too_late(self, read: _Read, writer: Instance) -> Finding:
        both = [read.iteration, writer.iteration("overwrites")]
        what = (
            f"{named(both[0])} reads {read.cell}, which {named(both[1], '')} now overwrites first"
        )
        return self._report("dependence", what, read, both, writer)

    def _ending(self, read: _Read, writer: Instance | None, wrong: Instance | None) -> Finding:
        last = [wrong.iteration("writes")] if wrong else []
        got = f"the value from {named(last[0])}" if last else self._stale()
        if writer is None:
            what = f"{read.cell} ends with {got}, where the original leaves it as it is"
            return self._report("extra" if wrong else "last write", what, read, last)
        right = writer.iteration("should write last")
        what = f"{read.cell} ends with {got}, not with that from {named(right, '')}"
        loop = writer.differing_loop(wrong) if wrong else None
        return replace(self._report("last write", what, read, [*last, right]), loop=loop)

    def _update(self, whole: Value) -> Finding:
        """A fault among the original's own updates of the cell that `whole` reads."""
        mismatch, read = self.mismatch, self._read(whole)
        term = self._instance(mismatch.expected)
        if mismatch.kind == "missing":
            if read.was.scope.statement.id or not self._running(term):
                return self._source(read, term, None)
            lost = term.iteration("is missing")
            return self._report(
                "missing", f"the update of {named(lost)} never reaches {read.cell}", read, [lost]
            )
        first = self._instance(mismatch.seen)
        if mismatch.again:
            both = [first.iteration("updates"), self._instance(mismatch.again).iteration("updates")]
            what = f"{read.cell} takes in the update of {named(both[0])} twice"
            return self._report("duplicate", what, read, both)
        if read.now and self._original(first, term.scope.side):
            return self._too_late(read, first)
        update, ran = first.iteration("updates"), self._original(first, term.scope.side)
        why = "which should come before another write to it" if ran else "which the original lacks"
        what = f"{read.cell} takes in the update of {named(update)}, {why}"
        return self._report("last write" if ran else "extra", what, read, [update])

    def _term(self, whole: Value) -> Finding:
        """A fault among the terms of the reduction `whole`."""
        mismatch, owner = self.mismatch, self._instance(whole)
        term, now = self._instance(mismatch.expected).iteration("is missing"), self._running(owner)
        reduces = _renamed(now or owner, owner, "reduces")
        own = values_text({n: v for n, v in term.original.items() if n not in owner.scope.dims})
        subject, target = f"`{whole.expr}` in {named(reduces)}", owner.scope.target
        report = partial(
            finding,
            mismatch.kind,
            self.witness.sizes,
            array=target.name,
            element=owner.element(target),
        )
        if mismatch.kind == "missing":
            return report(f"{subject} lacks the term {own}", [term, reduces])
        first = self._instance(mismatch.seen)
        other = self._instance(mismatch.again) if mismatch.again else now
        loop = first.differing_loop(other) if other else None
        both, how = [first.iteration("updates"), reduces], ", which it should not"
        if mismatch.again and other:
            both[1] = other.iteration("updates")
            how = f" twice: from {both[0]} and from {both[1]}"
        return report(f"{subject} takes in the term {own}{how}", both, loop=loop)

    def _value(self) -> Finding:
        seen, expected = self.mismatch.seen, self.mismatch.expected
        ours, was = self._instance(seen.read or seen), self._instance(expected.read or expected)
        now = (
            ours if ours.scope.side is self.new and ours.scope.statement.id else self._running(was)
        )
        array, element = was.scope.target.name, was.element(was.scope.target)
        iterations = (
            [_renamed(now or was, was, "computes")] if now or was.scope.statement.id else []
        )
        who = named(iterations[0]) if iterations else f"in the end {element_text(array, element)}"
        what = f"{who} has {_text(seen)} where the original has {_text(expected)}"
        if not was.scope.statement.id:
            cell = element_text(array, element)
            what = f"{who} has {_text(seen)}, which is not what the original puts into {cell}"
        if seen == expected:
            what = f"in {who}, only one of the two kernels has {_text(seen)}"
        return finding("value", self.witness.sizes, what, iterations, array=array, element=element)
