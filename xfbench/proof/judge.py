"""The verdict on one state: the script's faults first, and then the code generator's."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from xfbench import codegen
from xfbench.codegen.emitted import Code
from xfbench.codegen.program import Program
from xfbench.errors import CodegenError, LimitError
from xfbench.ir.expr import compare
from xfbench.ir.kernel import Kernel
from xfbench.proof.conditions import BOUND, split
from xfbench.proof.diagnosis import Diagnosis
from xfbench.proof.equivalence import Outcome, compare_outputs
from xfbench.proof.flow import Flows
from xfbench.proof.races import Conflict, conflicts
from xfbench.proof.relations import Names
from xfbench.proof.replay import Trace, outputs_differ, runs
from xfbench.proof.safety import check_bounds, check_initialised
from xfbench.proof.schedule import audit
from xfbench.proof.sides import Lowered, Original
from xfbench.proof.values import Mismatch
from xfbench.proof.verdict import Finding, Verdict
from xfbench.proof.witness import Doubt, Instance, Witness

#: A fault, a reason to give no verdict, an assumption, or True for a use of associativity.
Note = Finding | Doubt | str | bool

#: How many findings a verdict lists, and how many they are chosen from.
FINDINGS, CANDIDATES = 3, 16
#: How many instances are run to confirm a broken dependence, and a mere difference in form.
QUICK_RUN, LONG_RUN = 10_000, 100_000
#: How many witnesses of a mismatch are run, and on how many sets of data.
WITNESSES, TRIALS = 6, 6


def judge(kernel: Kernel, code: Code | None = None) -> Verdict:
    """The verdict on the present state, with `code` in place of the generator's if it is given."""
    try:
        with _deep_recursion():
            return _judge(kernel, code)
    except (CodegenError, LimitError) as error:
        return Verdict("unknown", reason=str(error))
    except RecursionError:
        return Verdict("unknown", reason="The kernel's values are nested too deeply to follow.")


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
    program = code.program if code else codegen.lower(kernel)
    params = _params(program, kernel.reference)
    new, old, flows = Lowered(program, params), Original(kernel.reference, params), Flows()
    notes = _gather(chain(check_bounds(new, old), _races(new)))
    if not _any(notes, Finding):
        notes += _gather(check_initialised(new, flows))
    if not _any(notes, Finding | Doubt):
        notes += _values(new, old, flows)
    try:
        code = code or codegen.build(kernel)
    except (CodegenError, LimitError):
        if not _any(notes, Finding):
            raise
    if code and not _any(notes, Finding | Doubt):
        notes += _gather(audit(code, new))
    return _verdict(notes, code)


def _params(program: Program, reference: Kernel) -> Names:
    """The sizes, and a bound on loops if any may come from data."""
    kernel = program.kernel
    sizes = tuple(dict.fromkeys((*reference.sizes, *kernel.sizes)))
    conditions = (c.expr for statement in kernel.statements for c in statement.domain)
    targets = (compare(i, "==", 0) for s in kernel.statements for i in s.target.indices)
    return (*sizes, BOUND) if split(chain(conditions, targets), kernel.integers)[1] else sizes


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


def _races(new: Lowered) -> Iterator[Note]:
    tried = 0
    for conflict in conflicts(new):
        array, uses = conflict.later.access.name, (conflict.later, conflict.earlier)
        if conflict.is_atomic:
            yield conflict.commutes or Doubt(
                f"The atomic writes to `{array}` may come in any order, and are not all steps of "
                "one reduction."
            )
            continue
        pair = conflict.instances()
        assert pair is not None
        found = conflict.finding(pair)
        statements = [(use.scope.statement, use) for use in uses]
        indirect = [s.target if use.writes else use.access for s, use in statements]
        indirect = [
            a
            for a, use in zip(indirect, uses, strict=True)
            if not use.scope.is_direct(a)
            or (use.access == use.scope.target != use.scope.statement.target)
        ]
        if all(use.certain for use in uses):
            yield found
        elif indirect:
            yield Doubt(
                f"The index of `{indirect[0]}` depends on data or is not affine, so parallel "
                f"iterations may touch one element. {found.remedy}".strip()
            )
        elif (tried := tried + 1) <= WITNESSES and _happens(conflict, pair, new):
            yield found
        else:
            yield Doubt(f"It depends on the data whether this happens. {_event(found)}")


def _happens(conflict: Conflict, pair: tuple[Instance, Instance], new: Lowered) -> bool:
    """Whether there is data on which both accesses of a conflict are made."""
    trace = Trace(new, pair[0].sizes)
    uses = conflict.later, conflict.earlier
    both = {(i.scope, i.point, use.access) for i, use in zip(pair, uses, strict=True)}
    return trace.volume() <= QUICK_RUN and any(
        both <= run.touched for (run,) in runs([trace], 4 * TRIALS)
    )


def _event(found: Finding) -> str:
    """The message without its verdict."""
    return found.message.partition(". ")[2]


def _values(new: Lowered, old: Original, flows: Flows) -> list[Note]:
    """Compare the outputs. A mismatch refutes only if it is seen to matter, or too large to run."""
    for only_live in (False, True):
        outcome = compare_outputs(new, old, flows, only_live)
        if not outcome.mismatches:
            return [*outcome.assumptions, *[True] * outcome.reassociated]
        if found := _confirmed(outcome, new, old, only_live):
            return [found]
    mismatch, witness = _witnesses(outcome.mismatches, new.params, 0)[0]
    event = _event(Diagnosis(mismatch, witness, new).finding())
    where = "on some data" if mismatch.frame.on_data else "at some sizes"
    return [Doubt(f"This could change the outputs {where}, but was not seen to. {event}")]


def _witnesses(
    mismatches: Iterable[Mismatch], params: Names, at_least: int
) -> list[tuple[Mismatch, Witness]]:
    """A witness for each mismatch, the smallest and most telling first."""
    found = [(m, w) for m in mismatches if (w := Witness.among(m.frame.where, params, at_least))]
    return sorted(found, key=lambda pair: (pair[1].size, pair[0].kind == "form"))


def _confirmed(outcome: Outcome, new: Lowered, old: Original, only_live: bool) -> Finding | None:
    at_least, tried = 0, []
    for attempt in range(WITNESSES if only_live else 1):
        found = _witnesses(outcome.mismatches, new.params, at_least)
        for mismatch, witness in found[: WITNESSES // 2]:
            if witness.sizes in tried:
                continue
            tried.append(witness.sizes)
            traces = [Trace(side, witness.sizes) for side in (new, old)]
            sure = mismatch.kind != "form" and not mismatch.frame.on_data
            if sum(trace.volume() for trace in traces) > (QUICK_RUN if sure else LONG_RUN):
                shows = sure and only_live
            else:
                shows = any(outputs_differ(*pair) for pair in runs(traces, TRIALS))
            if shows:
                return Diagnosis(mismatch, witness, new).finding()
        if not found:
            break
        at_least = found[0][1].size + 1 + attempt
    return None
