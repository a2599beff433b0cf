"""The verdict on one state: the script's faults first, and then the code generator's."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import islpy as isl

from xfbench import backends
from xfbench.errors import CodegenError, LimitError
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import free_variables
from xfbench.lowering.emitted import Code
from xfbench.verify.core.conditions import BOUND
from xfbench.verify.core.emitted.schedule import audit
from xfbench.verify.core.flow import Flows
from xfbench.verify.core.indices import affine_view
from xfbench.verify.core.model import Side, View
from xfbench.verify.core.rewriting import with_choices, without_disguises
from xfbench.verify.core.safety import check_bounds, check_initialised
from xfbench.verify.core.sides import Lowered, Original, Texts
from xfbench.verify.core.spread import spread_reductions
from xfbench.verify.counterexamples.confirmation import Trials, judge_races, judge_values
from xfbench.verify.counterexamples.witness import Doubt, Note, finding
from xfbench.verify.verdict import Finding, Verdict

#: How many findings a verdict lists, and how many they are chosen from.
FINDINGS, CANDIDATES = 3, 16


def judge(kernel: Kernel, code: Code | None = None) -> Verdict:
    """The verdict on the present state, with `code` in place of the generator's if it is given."""
    try:
        with _deep_recursion():
            verdict = replace(_judge(kernel, code), narrowed=_narrowed(kernel))
        return verdict if kernel.earlier else replace(verdict, against=None)
    except (CodegenError, LimitError) as error:
        return Verdict("unknown", reason=str(error))
    except isl.Error as error:
        return Verdict("unknown", reason=f"isl could not solve a part of the proof: {error}")
    except RecursionError:
        return Verdict("unknown", reason="The kernel's values are nested too deeply to follow.")


def _narrowed(kernel: Kernel) -> tuple[str, ...]:
    fixed = (f"{n} = {v}" for n, v in kernel.fixed.items() if n not in kernel.states[0].fixed)
    return (*fixed, *(str(c.expr) for c in kernel.assumptions if c.step and free_variables(c.expr)))


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """Each level of an expression takes several frames."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 4000))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _judge(kernel: Kernel, code: Code | None) -> Verdict:
    try:
        program = code.program if code else backends.lower(kernel)
    except CodegenError as error:
        doubt = Doubt(f"No OpenCL can be generated, so there is nothing to judge. {error}")
        return _verdict([doubt, *_gather(spread_reductions(kernel))], None)
    params = tuple(dict.fromkeys((*kernel.reference.sizes, *program.kernel.sizes, BOUND)))

    def sides(view: View, ours: Texts, theirs: Texts) -> tuple[Lowered, Original]:
        return Lowered(program, params, view, ours), Original(
            kernel.reference, params, view, theirs
        )

    def judged(new: Lowered, old: Original, ours: Texts, theirs: Texts) -> Verdict:
        if (view := affine_view(new, old)).accesses:
            verdict = _judge_sides(*sides(view, ours, theirs), kernel, code)
            if verdict.status != "unknown":
                return verdict
        return _judge_sides(new, old, kernel, code)

    # Where only one side can be put into other words, the words as written match better.
    plain = sides(View(), {}, {})
    if any(texts := [without_disguises(side) for side in plain]):
        verdict = judged(*sides(View(), *texts), *texts)
        if verdict.status != "unknown":
            return verdict
    verdict = judged(*plain, {}, {})
    if verdict.status == "unknown" and all(texts := [with_choices(side) for side in plain]):
        # These write where the program need not, so they can prove, but not refute.
        other = judged(*sides(View(), *texts), *texts)
        return other if other.status == "proved" else verdict
    return verdict


def _judge_sides(new: Lowered, old: Original, kernel: Kernel, code: Code | None) -> Verdict:
    trials, flows = Trials(new, old), Flows()
    notes = _gather(chain(_lost_outputs(new, old), check_bounds(new, old), judge_races(trials)))
    if not _any(notes, Finding):
        notes += _gather(check_initialised(new, flows))
    if not _any(notes, Finding | Doubt):
        notes += judge_values(trials, flows)
    try:
        code = code or backends.build(kernel)
    except (CodegenError, LimitError) as error:
        start = "No" if _any(notes, Doubt) else "The steps keep the result, but no"
        notes.insert(0, Doubt(f"{start} OpenCL can be generated. {error}"))
    if code and not _any(notes, Finding | Doubt):
        notes += _gather(audit(code, new))
    return _verdict(notes, code)


def _lost_outputs(new: Side, old: Side) -> Iterator[Finding]:
    for name in old.writers:
        lost = name not in new.arrays or new.arrays[name].temporary
        if lost and not old.arrays[name].temporary:
            yield finding("missing", {}, f"`{name}` is no longer an argument", [], array=name)


def _any(notes: Iterable[Note], kind: Any) -> bool:
    return any(isinstance(note, kind) for note in notes)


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


def _verdict(notes: list[Note], code: Code | None) -> Verdict:
    findings = [note for note in notes if isinstance(note, Finding)]
    if findings:
        best: dict[object, Finding] = {}
        for found in sorted(findings, key=lambda found: sum(map(abs, found.sizes.values()))):
            best.setdefault((found.kind, found.array), found)
        return Verdict(
            "refuted", tuple(_with_line(f, code) for f in islice(best.values(), FINDINGS))
        )
    if doubts := [note.reason for note in notes if isinstance(note, Doubt)]:
        return Verdict("unknown", reason=doubts[0])
    assumptions = tuple(dict.fromkeys(note for note in notes if isinstance(note, str)))
    return Verdict("proved", reassociated=_any(notes, bool), assumptions=assumptions)


def _with_line(found: Finding, code: Code | None) -> Finding:
    lines = code.lines_of(found.statement) if code and found.statement else []
    return replace(found, line=found.line or next(iter(lines), None))
