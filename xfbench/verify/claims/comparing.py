"""The verdict on a kernel against one with which it shares no history."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from xfbench import backends
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import walk
from xfbench.ir.types import DType
from xfbench.verify.claims.differences import QUICK, THOROUGH, Search, explained
from xfbench.verify.claims.matching import guessed_claims
from xfbench.verify.claims.overruns import overrun
from xfbench.verify.core.model import Claims
from xfbench.verify.core.proof import Proof
from xfbench.verify.core.values import Mismatch
from xfbench.verify.counterexamples.witness import Doubt, Witness
from xfbench.verify.judge import attempt, judge
from xfbench.verify.reordering import compare_outputs
from xfbench.verify.verdict import ObligationKind as Kind
from xfbench.verify.verdict import Verdict

_Pair = tuple[Kernel, Kernel | None]
_NO_PROOF = "No run showed a difference, but no proof was found either."


def judge_against(kernel: Kernel, reference: Kernel, backend: str | None = None) -> Verdict:
    """The verdict on two kernels that have been `aligned`."""
    search = Search(kernel)
    verdict = judge(kernel, None, reference, partial(_attempt, search), backend)
    if verdict.status == "unknown":
        if proved := _in_parts(kernel, reference, verdict, backend):
            verdict = proved
        elif found := search.difference(THOROUGH):
            verdict = replace(verdict, status="refuted", findings=(found,), reason="")
        elif faults := judge(reference, backend=backend).findings:
            verdict = replace(
                verdict, reason=f"The reference is itself at fault. {faults[0].event}"
            )
        else:
            # The later attempts are the less likely ones.
            verdict = replace(verdict, reason=search.reason or verdict.reason)
    if verdict.status != "refuted" and _assumed(verdict):
        verdict = _unless_overrun(verdict, Proof(reference, backends.lower(kernel), None))
    fixed = (f"{name} = {value}" for name, value in kernel.fixed.items())
    return replace(verdict, against="the reference", narrowed=(*fixed, *verdict.narrowed))


def _unless_overrun(verdict: Verdict, proof: Proof) -> Verdict:
    """The verdict, or a refutation if what it assumes fails on data that the reference takes."""
    if not (found := overrun(proof.new, proof.old)):
        return verdict
    owed = tuple(
        replace(o, status="failed") if (o.kind, o.subject) == (Kind.BOUNDS, found.array) else o
        for o in verdict.obligations
    )
    return Verdict("refuted", (found,), obligations=owed, narrowed=verdict.narrowed)


def _attempt(search: Search | None, proof: Proof, refusal: str) -> Verdict:
    """As `attempt`, with guessed claims. A guess may be wrong, so only a run can refute."""
    mismatches: list[Mismatch] = []

    def compared(claimed: Proof, _: object) -> Iterator[Doubt]:
        for only_live in (False, True):
            if not (gaps := compare_outputs(claimed, only_live)):
                return
        mismatches[:] = (gap for gap in gaps if isinstance(gap, Mismatch))
        places = (explained(m, Witness.of(m.frame.where, proof.new.params)) for m in mismatches)
        yield Doubt(f"{_NO_PROOF} {next(places, '')}".strip())

    # Races and bounds do not depend on claims, and without any they are told in the kernel's names.
    bare = proof.claiming({scope.statement.id: Claims() for scope in proof.new.scopes})
    verdict = attempt(bare, refusal, lambda *_: [Doubt(_NO_PROOF)])
    for claims in guessed_claims(bare.new, bare.old) if verdict.status == "unknown" else ():
        verdict = attempt(bare.claiming(claims), refusal, compared)
        if verdict.status != "unknown":
            break
        if search and not search.mismatches:
            search.sides, search.mismatches = (bare.new, bare.old), mismatches[:]
            search.reason = verdict.reason if mismatches else search.reason or verdict.reason
            if found := search.difference(QUICK):
                return Verdict("refuted", (found,), obligations=verdict.obligations)
    return verdict


def _in_parts(
    kernel: Kernel, reference: Kernel, direct: Verdict, backend: str | None
) -> Verdict | None:
    """A proof that the kernel equals its own original, and one that this equals the reference.

    The core takes only the kernel's sums apart, so the second is tried either way round. A pair
    without a second kernel is a kernel against its own original.
    """

    def judged(ours: Kernel, theirs: Kernel | None) -> Verdict:
        return judge(ours, None, theirs, partial(_attempt, None) if theirs else None, backend)

    original = kernel.reference
    forwards = judged(original, reference) if kernel.earlier else direct
    parts, pairs = [forwards], list[_Pair]([(kernel, None)])
    if forwards.status != "proved":
        # Swapped, nothing would hold the kernel's accesses against the reference's. And the core
        # lets a kernel be more precise than its reference, which would then mean less.
        bounds = {each.status for each in forwards.obligations if each.kind == Kind.BOUNDS}
        is_safe = bounds and bounds <= {"discharged", "assumed"}
        if not is_safe or len(_precisions(original) | _precisions(reference)) > 1:
            return None
        # A gather would be compared only where the kernel's own table has elements.
        parts, pairs = [judged(reference, None)], [(reference, original), *pairs]
        tables = _assumed(forwards)
        if parts[0].status != "proved" or tables != _assumed(parts[0]):
            return None
        if any(k.arrays[name].temporary for k in (original, reference) for name in tables):
            return None
    for pair in pairs:
        parts.append(judged(*pair))
        if parts[-1].status != "proved":
            return None
    assumptions = tuple(dict.fromkeys(text for part in parts for text in part.assumptions))
    reassociated = any(part.reassociated for part in parts)
    return replace(parts[-1], reassociated=reassociated, assumptions=assumptions)


def _assumed(verdict: Verdict) -> set[str]:
    """The arrays whose indices are taken to be in range."""
    return {
        o.subject for o in verdict.obligations if (o.kind, o.status) == (Kind.BOUNDS, "assumed")
    }


def _precisions(kernel: Kernel) -> set[DType]:
    """The floating-point types in which it computes."""
    parts = (part for s in without_rules(kernel).statements for part in s.expressions)
    return {node.dtype.real for part in parts for node in walk(part) if node.dtype.is_inexact}
