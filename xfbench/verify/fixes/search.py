"""The search for a fix: each proposal is applied and proved, and one that helps is built on."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from xfbench import workers
from xfbench.caching import Cache
from xfbench.errors import Error, WorkerError, quietly
from xfbench.ir.kernel import Kernel
from xfbench.verify.fixes import ordering, sharing
from xfbench.verify.fixes.fault import Fault
from xfbench.verify.fixes.fix import Fix
from xfbench.verify.judge import judge
from xfbench.verify.verdict import Finding, Verdict

#: No proof is started after `_EFFORT` seconds of processor time, or let run past `_TIMEOUT`.
_EFFORT, _TIMEOUT = 3.0, 15.0
_PROOFS = 24
#: Each keeps the step that is blamed. The cheapest for the kernel come first.
_PROPOSERS = (
    sharing.parallel_reduction,
    sharing.privatizing,
    sharing.address_spaces,
    sharing.synchronizing,
    ordering.shifting,
    ordering.skewing,
    ordering.rearranging,
)
_searches: Cache[Fix | str] = Cache(16)


def with_fix(kernel: Kernel, verdict: Verdict, timeout: float | None) -> Verdict:
    """The verdict, with a proved fix on its findings, or else with what stands in the way."""
    if not (verdict.first_bad_step and _faults(verdict)):
        return verdict
    seconds = min(timeout or _TIMEOUT, _TIMEOUT)
    try:
        found = _searches.fetch(
            kernel, lambda: workers.call(search, kernel, verdict, timeout=seconds)
        )
    except workers.Cancelled:
        raise
    except workers.TimedOut:
        found = f"No fix was found within {seconds:g} s."
    except WorkerError:
        found = "The search for a fix failed; please report this."
    first, *others = verdict.findings
    if verdict.status == "unknown":
        if isinstance(found, str):
            return verdict
        reason = f"{verdict.reason} {found}"
        first = replace(first, message=reason, remedy=found.advice, fix=found)
        return replace(verdict, reason=reason, findings=(first,))
    if isinstance(found, str):
        return replace(verdict, findings=(first.reworded(remedy=found, fix=None), *others))
    findings = (each.reworded(remedy=found.advice, fix=found) for each in verdict.findings)
    return replace(verdict, findings=tuple(findings))


def search(kernel: Kernel, verdict: Verdict) -> Fix | str:
    """A proved fix for the faults in the verdict on `kernel`, or else why there is none."""
    attempt, blamed = _Search({kernel.fingerprint: verdict}), verdict.first_bad_step or 1
    with quietly():
        # Later steps may have mended a part of the fault, or changed what it needs.
        for end in dict.fromkeys([blamed, len(kernel.earlier)]):
            for mended, advice in attempt.mended(kernel, blamed, end):
                return _difference(kernel, mended, advice)
    if attempt.exhausted:
        return "No fix was found within the limits of the search."
    fault = attempt.last or Fault(kernel, blamed, _faults(verdict)[0])
    step = fault.kernel.states[fault.blamed].step
    text = "No fix was found"
    if step != kernel.history[blamed]:
        text = f"A later step, `{step}`, is wrong too, and no fix was found for it"
    with suppress(Error):
        text += f": {obstacle}" if (obstacle := fault.obstacle()) else ""
    return f"{text}."


class _Search:
    def __init__(self, verdicts: dict[str, Verdict]) -> None:
        self.verdicts = verdicts
        self.deadline = time.process_time() + _EFFORT
        self.exhausted = False
        #: States that a fix must not lead to: those tried, and those that undo the step.
        self.seen: set[str] = set()
        #: The fault of the latest step that the search got to.
        self.last: Fault | None = None

    def verdict(self, kernel: Kernel) -> Verdict:
        if kernel.fingerprint not in self.verdicts:
            self.exhausted = len(self.verdicts) >= _PROOFS or time.process_time() > self.deadline
            if self.exhausted:
                return Verdict("unknown")
            self.verdicts[kernel.fingerprint] = judge(kernel)
        return self.verdicts[kernel.fingerprint]

    def mended(self, kernel: Kernel, blamed: int, end: int) -> Iterator[tuple[Kernel, str]]:
        """Proved kernels with their advice, for the fault that step `blamed` left in `end`."""
        for finding in _faults(self.verdict(kernel.states[end]))[:1]:
            fault = Fault(kernel.states[end], blamed, finding)
            self.last = self.last or fault
            self.seen |= {fault.before.fingerprint, fault.kernel.fingerprint}
            for fix in _proposals(fault):
                if self.exhausted:
                    return
                with suppress(Error):
                    for mended, more in self._following(fix.apply(kernel), fault, fix):
                        yield mended, f"{fix.advice} {more}".strip()

    def _following(self, kernel: Kernel, fault: Fault, fix: Fix) -> Iterator[tuple[Kernel, str]]:
        """What comes of `kernel`, which has `fix` in its history."""
        added = len(fix.steps) - fix.replaces
        end = len(fault.kernel.earlier) + added
        state = kernel.states[end]
        if state.fingerprint in self.seen:
            return
        self.seen.add(state.fingerprint)
        verdict = self.verdict(kernel)
        if verdict.status == "proved":
            yield kernel, ""
        if not _faults(verdict):
            return
        if left := _faults(self.verdict(state)):
            if not any(_is_same(finding, fault.finding) for finding in left):
                yield from self.mended(kernel, fault.blamed + added * (fix.at <= fault.blamed), end)
            return
        for later in range(end + 1, kernel.next_step):
            if findings := _faults(self.verdict(kernel.states[later])):
                self.last = Fault(kernel.states[later], later, findings[0])
                for mended, advice in self.mended(kernel, later, later):
                    yield mended, f"For `{kernel.history[later]}`, {advice[0].lower()}{advice[1:]}"
                return


def _is_same(left: Finding, mended: Finding) -> bool:
    """Whether `left` is still the fault `mended`. A race may come to light, one for each loop."""
    another_race = left.kind == "race" and (mended.kind, mended.loop) != ("race", left.loop)
    return left.array == mended.array and not another_race


def _faults(verdict: Verdict) -> tuple[Finding, ...]:
    """The findings; or the races that could not be ruled out, since data decides on them."""
    if verdict.status == "refuted":
        return tuple(finding for finding in verdict.findings if finding.blame == "script")
    doubts = (o for o in verdict.obligations if (o.kind, o.status) == ("races", "failed"))
    return tuple(Finding("race", verdict.reason, array=each.subject) for each in doubts)


def _proposals(fault: Fault) -> Iterator[Fix]:
    for proposer in _PROPOSERS:
        with suppress(Error):
            yield from proposer(fault)


def _in_common(old: list[str], new: list[str]) -> int:
    return [*(a == b for a, b in zip(old, new, strict=False)), False].index(False)


def _difference(kernel: Kernel, mended: Kernel, advice: str) -> Fix:
    """The one edit that turns the history of `kernel` into that of `mended`."""
    old, new = ([str(step) for step in each.history] for each in (kernel, mended))
    at = _in_common(old, new)
    tail = _in_common(old[at:][::-1], new[at:][::-1])
    return Fix(mended.history[at : len(new) - tail], at, len(old) - tail - at, advice)
