"""The verdict on one state: the order in which the core's checks are tried, and their gaps judged.

Nothing here is trusted. The script's faults come first, and then the code generator's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice

from xfbench import backends, limits
from xfbench.backends.base import Backend
from xfbench.errors import CodegenError, LimitError
from xfbench.ir.affine import is_affine
from xfbench.ir.evaluate import evaluate
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, contains, free_variables
from xfbench.lowering.emitted import Code
from xfbench.verify.core.model import Claims
from xfbench.verify.core.notes import Gap
from xfbench.verify.core.proof import Proof
from xfbench.verify.core.races import Conflict
from xfbench.verify.counterexamples.confirmation import Trials, judge_values
from xfbench.verify.counterexamples.generator import judge_code
from xfbench.verify.counterexamples.races import judge_conflict, unfenced_in_program
from xfbench.verify.counterexamples.safety import judge_bounds, judge_initialisation
from xfbench.verify.counterexamples.spread import spread_reductions
from xfbench.verify.counterexamples.witness import Doubt
from xfbench.verify.lemmas import carried_on, difference
from xfbench.verify.verdict import Finding, Verdict

#: How many findings a verdict lists, and how many they are chosen from.
FINDINGS, CANDIDATES = 3, 16
_UNSAFE = ("race", "out of bounds", "uninitialised", "missing barrier")

Note = Finding | Doubt
Attempt = Callable[[Proof, str], Verdict]
Values = Callable[[Proof, Trials], Iterable[Note]]


def judge(
    kernel: Kernel,
    code: Code | None = None,
    reference: Kernel | None = None,
    attempting: Attempt | None = None,
    backend: str | None = None,
) -> Verdict:
    """The verdict on the present state, with the code of `backend`.

    What else is given takes the place of the generator's code, the original and `attempt`.
    """
    try:
        with limits.deep_stack():
            original, target = reference or kernel.basis, backends.backend_named(backend)
            verdict = _judge(kernel, code, original, attempting or attempt, target)
            if kernel.lemma and not reference and _rests_on_basis(verdict):
                verdict = _with_lemmas(verdict, kernel, code, target)
        verdict = replace(verdict, narrowed=_narrowed(kernel))
        return verdict if kernel.earlier else replace(verdict, against=None)
    except (CodegenError, LimitError) as error:
        return Verdict("unknown", reason=str(error))
    except RecursionError:
        return Verdict("unknown", reason="The kernel's values are nested too deeply to follow.")


def _rests_on_basis(verdict: Verdict) -> bool:
    """Whether a verdict compares values. A race, say, is a fault against any basis."""
    return verdict.status != "unknown" and all(
        found.blame == "script" and found.kind not in _UNSAFE for found in verdict.findings
    )


def _with_lemmas(verdict: Verdict, kernel: Kernel, code: Code | None, backend: Backend) -> Verdict:
    """A verdict against the kernel's basis as one against its original, if the lemmas hold."""

    def plainly(new: Kernel, old: Kernel, claims: Mapping[str, Claims] | None) -> Verdict:
        return _judge(new, None, old, attempt, backends.backend_named(None), claims)

    if (found := carried_on(verdict, kernel, plainly)).status != "unknown":
        return found
    program = code.program if code else backends.lower(kernel)
    seen = difference(Proof(kernel.reference, program, None), found.reason)
    return Verdict("refuted", (seen,)) if seen else found


def _narrowed(kernel: Kernel) -> tuple[str, ...]:
    fixed = (f"{n} = {v}" for n, v in kernel.fixed.items() if n not in kernel.states[0].fixed)
    return (*fixed, *(str(c.expr) for c in kernel.assumptions if c.step and free_variables(c.expr)))


def _judge(
    kernel: Kernel,
    code: Code | None,
    reference: Kernel,
    attempt: Attempt,
    backend: Backend,
    claims: Mapping[str, Claims] | None = None,
) -> Verdict:
    try:
        program = code.program if code else backends.lower(kernel)
    except CodegenError as error:
        doubt = Doubt(f"No {backend.title} can be generated, so there is nothing to judge. {error}")
        return _unproved([doubt, *_gather(spread_reductions(kernel))], None)
    refusal = ""
    try:
        code = code or backends.build(kernel, None, backend.name)
    except (CodegenError, LimitError) as error:
        refusal = f"{backend.title} can be generated. {error}"
    plain = Proof(reference, program, code, claims=claims)
    if not _has_joins(plain):
        return _rewritten_verdict(plain, refusal, attempt)
    start: Mapping[str, int] = dict.fromkeys(kernel.sizes, 2)
    if (unjoined := plain.unjoined()) and not _has_joins(unjoined):
        verdict = _rewritten_verdict(unjoined, refusal, attempt)
        if verdict.status != "refuted":
            return verdict
        start = verdict.findings[0].sizes
    # A witness needs loops and ids that exist. At fixed sizes a join is affine.
    for more in (0, 3, 6):
        sizes = {name: size + more for name, size in start.items()}
        # Lowered anew for these sizes, the kernel might get other barriers and launches.
        fixed = Proof(reference.with_fixed(sizes), program.with_fixed(sizes), None)
        assumed = (c.expr for c in fixed.new.kernel.assumptions if not free_variables(c.expr))
        if all(evaluate(condition, {}) for condition in assumed):
            found = _rewritten_verdict(fixed, "code is audited at fixed sizes.", attempt)
            if found.status == "refuted":
                return replace(found, findings=tuple(_at(sizes, each) for each in found.findings))
    return Verdict(
        "unknown",
        reason="A joined loop of symbolic length is followed only through splits and tags, and "
        "with no local memory along it. Join last, or use fix_parameters.",
    )


def _has_joins(proof: Proof) -> bool:
    """Whether some original loop is now a quotient or remainder by a size."""
    claims = (value for s in proof.new.kernel.assignments for _, value in s.claims)
    names = proof.new.kernel.integers
    return any(contains(c, "//", "%") and not (is_affine(c, names) or accesses(c)) for c in claims)


def _at(sizes: Mapping[str, int], found: Finding) -> Finding:
    given = ", ".join(f"{name} = {size}" for name, size in sizes.items())
    event = f"With {given}, {found.event[0].lower()}{found.event[1:]}"
    return found.reworded(sizes=sizes, event=event, line=None)


def _rewritten_verdict(plain: Proof, refusal: str, attempt: Attempt) -> Verdict:
    if plain.unsupported:
        return Verdict("unknown", reason=f"The prover knows no obligation for {plain.unsupported}.")

    def judged(proof: Proof) -> Verdict:
        if (viewed := proof.viewed()) and (found := attempt(viewed, refusal)).status != "unknown":
            return found
        return attempt(proof, refusal)

    # Where only one side can be rewritten, the statements as they are written match better.
    if (proof := plain.rewritten("indices")) and (v := judged(proof)).status != "unknown":
        return v
    verdict = judged(plain)
    for rewriting in ("choices", "values", "extrema") if verdict.status == "unknown" else ():
        # These access memory where the program need not, so they can prove, but not refute.
        if (proof := plain.rewritten(rewriting)) and (other := judged(proof)).status == "proved":
            return other
    return verdict


def attempt(proof: Proof, refusal: str, values: Values = judge_values) -> Verdict:
    """Make the checks up to the first that fails. `refusal` ends a sentence on missing code."""
    trials = Trials(proof.new, proof.old)

    def races(gaps: Iterable[Gap]) -> Iterator[Note]:
        return (judge_conflict(gap, trials) for gap in gaps if isinstance(gap, Conflict))

    unsafe = _gather(chain(judge_bounds(proof), races(proof.attempt("sharing"))))
    later = [] if _refute(unsafe) else _gather(judge_initialisation(proof))
    if not (unsafe or later):
        later = list(values(proof, trials))
    if proof.code and not (unsafe or later):
        later = (
            _gather(map(judge_code, proof.attempt("statements")))
            or _gather(map(judge_code, proof.attempt("schedule")))
            or _gather(races(proof.attempt("barriers")))
            or _gather(map(judge_code, proof.attempt("waits")))
        )
    if verdict := proof.verdict():
        return verdict
    # A race of the program explains whatever else went wrong.
    unsafe += _gather(races(unfenced_in_program(proof)))
    uninitialised = [n for n in later if isinstance(n, Finding) and n.kind == "uninitialised"]
    notes = unsafe if _refute(unsafe) else [*unsafe, *(uninitialised if unsafe else later)]
    if refusal:
        start = "No" if notes else "The steps keep the result, but no"
        notes.insert(0, Doubt(f"{start} {refusal}"))
    return replace(_unproved(notes, proof.code), obligations=proof.obligations)


def _refute(notes: Iterable[Note]) -> bool:
    return any(isinstance(note, Finding) for note in notes)


def _gather(notes: Iterable[Note]) -> list[Note]:
    """The notes, up to as many findings as are worth choosing from."""
    found: list[Note] = []
    count = 0
    for note in notes:
        found.append(note)
        count += isinstance(note, Finding)
        if count == CANDIDATES:
            break
    return found


def _unproved(notes: list[Note], code: Code | None) -> Verdict:
    findings = [note for note in notes if isinstance(note, Finding)]
    if not findings:
        return Verdict("unknown", reason=next(n.reason for n in notes if isinstance(n, Doubt)))
    best: dict[object, Finding] = {}
    for found in sorted(findings, key=lambda found: sum(map(abs, found.sizes.values()))):
        best.setdefault((found.kind, found.array), found)
    return Verdict("refuted", tuple(_with_line(f, code) for f in islice(best.values(), FINDINGS)))


def _with_line(found: Finding, code: Code | None) -> Finding:
    lines = code.lines_of(found.statement) if code and found.statement else []
    return replace(found, line=found.line or next(iter(lines), None))
