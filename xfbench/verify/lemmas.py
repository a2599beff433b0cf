"""Carrying a proof against a lemma's kernel on to the original, one lemma after the other."""

from collections.abc import Callable, Mapping
from functools import partial

from xfbench import backends
from xfbench.caching import Cache
from xfbench.ir.evaluate import evaluate
from xfbench.ir.kernel import Kernel, Lemma
from xfbench.verify.core.laws import Unlawful
from xfbench.verify.core.laws.lemmas import Remainder, joined, remainder
from xfbench.verify.core.model import Claims
from xfbench.verify.core.proof import Proof
from xfbench.verify.counterexamples.confirmation import QUICK, Trials
from xfbench.verify.counterexamples.monoids import broken_law
from xfbench.verify.verdict import Finding, Verdict, values_text

#: Judges a kernel against a reference, with other claims for its lowered statements if given.
Judge = Callable[[Kernel, Kernel, Mapping[str, Claims] | None], Verdict]

_LENGTHS = (1, 2, 3, 5, 9, 17, 40, 70, 300, 600)
_lemmas = Cache[tuple[Remainder, list[Verdict]] | str](64)


def _proofs(lemma: Lemma, before: Kernel, judge: Judge) -> tuple[Remainder, list[Verdict]] | str:
    """The proofs of a lemma, or why there are none."""
    try:
        left = remainder(lemma, before)
    except Unlawful as error:
        return f"A step appeals to a law of algebra, but {error}."
    for fold, monoid in left.monoids.items():
        if example := broken_law(monoid, fold):
            return f"The terms of `{fold.state[0]}` cannot be combined in any order: {example}."
    # What is judged is the lowered program, so that must equal both.
    own = backends.lower(left.new.as_original()).kernel.assignments
    claims = {statement.id: Claims(statement.origin, statement.labels) for statement in own}
    parts = []
    for reference, given in ((left.old, None), (left.new.as_original(), claims)):
        parts.append(verdict := judge(left.new, reference, given))
        if verdict.status != "proved":
            why = verdict.reason or verdict.findings[0].message
            return f"With its sums in their plain form, the kernel is not proved. {why}"
    return left, parts


def difference(proof: Proof, why: str) -> Finding | None:
    """Small sizes at which a kernel whose lemma fails is seen to differ from its original."""
    trials, kernel = Trials(proof.new, proof.old), proof.old.kernel
    for length in _LENGTHS:
        sizes = dict.fromkeys(kernel.sizes, length)
        is_allowed = all(evaluate(condition, sizes) for condition in proof.old.assumptions)
        if is_allowed and trials.differ(sizes, QUICK):
            given = f"With {values_text(sizes)[1:-1]}, its" if sizes else "Its"
            event = f"{given} outputs differ from the original's on random data."
            found = Finding("value", "", sizes=sizes, subject="The kernel", event=event)
            return found.reworded(headline="computes something else", remedy=why)
    return None


def carried_on(verdict: Verdict, kernel: Kernel, judge: Judge) -> Verdict:
    """The verdict against the original, given a proof or a refutation against `kernel.basis`."""
    lemma = kernel.lemma
    while lemma:
        earlier = lemma.kernel.lemma
        before = earlier.kernel.narrowed_as(kernel) if earlier else kernel.reference
        key = repr(lemma), before.fingerprint
        found = _lemmas.fetch(key, partial(_proofs, lemma, before, judge))
        if isinstance(found, str):
            return Verdict("unknown", reason=found)
        verdict = joined(verdict, *found) if verdict.status == "proved" else verdict
        lemma = earlier
    return verdict
