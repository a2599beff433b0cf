"""Choosing the updates whose order a proof leaves open. The core is sound for any choice."""

from __future__ import annotations

from collections.abc import Iterator

from xfbench.ir.expr import Access
from xfbench.ir.traverse import free_variables
from xfbench.verify.core.model import Scope, Side
from xfbench.verify.core.notes import Gap
from xfbench.verify.core.proof import Proof
from xfbench.verify.core.values import Mismatch


def compare_outputs(proof: Proof, only_live: bool) -> list[Gap]:
    """Match the order of the original's updates where that works, and leave it open elsewhere."""
    met = [scope.target.name for scope in proof.new.scopes if _meets_itself(scope)]
    met += (scope.target.name for scope in _became_reductions(proof.new, proof.old))
    loose = {array: _reorderable(array, proof.new, proof.old) for array in dict.fromkeys(met)}
    while True:
        gaps = proof.compare({name for names in loose.values() for name in names}, only_live)
        arrays = (array for gap in gaps if isinstance(gap, Mismatch) for array in _arrays_near(gap))
        more = {a: _reorderable(a, proof.new, proof.old) for a in arrays if a not in loose}
        if not any(more.values()):
            return gaps
        loose |= more


def _became_reductions(new: Side, old: Side) -> list[Scope]:
    """The updates that nothing claims, but whose loops are the labels of terms."""
    claimed_ids = {s.statement.origin.statement for s in new.scopes if s.statement.origin}
    labels = {name for scope in new.scopes for name, _ in scope.statement.labels}
    return [
        scope
        for scope in old.scopes
        if scope.statement.id not in claimed_ids and scope.update
        if labels.intersection(scope.dims) - free_variables(scope.target)
    ]


def _meets_itself(scope: Scope) -> bool:
    """Whether work items update one cell atomically, so that there is no order to match."""
    parallel = set(scope.statement.nest).difference(scope.time.loops)
    return scope.statement.atomic and not parallel <= free_variables(scope.statement.target)


def _repeats(scope: Scope) -> bool:
    return not free_variables(scope.target).issuperset(scope.dims)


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
    # In a mixture, `x += sum(...)` is one value, whose terms are claimed and not the update.
    rigid |= {w.statement.id for w in old.scopes if new.mixes and not _repeats(w)} - claimed_ids
    updates = {
        w: w.update.op
        for w in old.writers.get(array, [])
        if w.update and w.statement.id not in rigid
    }

    reduced = _became_reductions(new, old)

    def rank(scope: Scope) -> tuple[bool, bool, bool]:
        repeats = _repeats(scope)
        return scope in reduced, repeats and scope.statement.id not in claimed_ids, repeats

    best = max(reversed(updates), key=rank, default=None)
    return [scope.statement.id for scope, op in updates.items() if best and op == updates[best]]
