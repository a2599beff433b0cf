"""The ways to ask for a verdict: for a state, or for a history with its first bad step."""

from __future__ import annotations

import numbers
import signal
import threading
from collections import OrderedDict
from dataclasses import replace

from xfbench import workers
from xfbench.errors import ArgumentError, WorkerError
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code
from xfbench.verify.fixes.search import with_fix
from xfbench.verify.judge import judge
from xfbench.verify.verdict import Finding, Verdict

#: How many verdicts are kept.
_KEPT = 4096
_verdicts: OrderedDict[tuple[str, str], Verdict] = OrderedDict()
_lock = threading.Lock()


def prove(kernel: Kernel, timeout: float | None = 60.0) -> Verdict:
    """Judge `kernel` against its original, for all sizes that its assumptions allow.

    If it is not proved, the earlier states are judged too, to find the first bad step.

    Args:
        timeout: The seconds allowed for each state; None for no limit. Past them the verdict is
            "unknown".

    Raises:
        WorkerError: The process that does the proof was killed or cancelled.
    """
    verdict = _state(kernel, timeout)
    if verdict is None:
        return _with_reason(_timed_out(timeout))
    if verdict.status == "proved":
        return verdict
    first, then = len(kernel.earlier), verdict
    for number in reversed(range(first)):
        earlier = _state(kernel.earlier[number], timeout)
        if earlier is None or earlier.status == "proved":
            break
        if earlier.status == "refuted" or verdict.status == "unknown":
            first, then = number, earlier
    step = str(kernel.states[first].step) if first else ""
    subject = f"Step {first}, `{step}`," if first else "The original kernel"
    findings = tuple(_attributed(finding, subject, then) for finding in verdict.findings)
    verdict = _with_reason(replace(verdict, findings=findings, first_bad_step=first, step=step))
    return with_fix(kernel, verdict, timeout)


def prove_state(kernel: Kernel, timeout: float | None = 60.0) -> Verdict:
    """Judge the present state alone: `first_bad_step` stays None."""
    return _state(kernel, timeout) or _timed_out(timeout)


def prove_in_process(kernel: Kernel) -> Verdict:
    """As `prove_state`, without a worker or a time limit."""
    return judge(kernel)


def prove_code(kernel: Kernel, code: Code) -> Verdict:
    """As `prove_in_process`, for this `code` in place of what the generator would emit."""
    return judge(kernel, code)


def _attributed(finding: Finding, subject: str, first_bad: Verdict) -> Finding:
    """The finding with the step as its subject, if that step brought in such a fault."""
    if finding.blame != "script" or all(f.kind != finding.kind for f in first_bad.findings):
        return finding
    return finding.reworded(subject=subject)


def _with_reason(verdict: Verdict) -> Verdict:
    """Whoever looks among the findings for why there is no proof finds it there too."""
    if verdict.status != "unknown":
        return verdict
    return replace(verdict, findings=(Finding("unknown", verdict.reason),))


def _timed_out(timeout: float | None) -> Verdict:
    reason = f"The proof ran out of time after {timeout:g} s. Give prove a larger timeout."
    return Verdict("unknown", reason=reason)


def _state(kernel: Kernel, timeout: float | None) -> Verdict | None:
    """The verdict on one state, or None if time runs out."""
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"prove takes a kernel, not {type(kernel).__name__}.")
    if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout >= 0):
        raise ArgumentError(f"timeout is a number of seconds, not {timeout!r}.")
    key = kernel.fingerprint, kernel.states[0].fingerprint
    with _lock:
        if key in _verdicts:
            _verdicts.move_to_end(key)
            return _verdicts[key]
    try:
        # Only the original counts, and sending a whole history for each state would be quadratic.
        alone = replace(kernel, earlier=kernel.earlier[:1])
        verdict = workers.call(judge, alone, pool="proof", timeout=timeout)
    except workers.TimedOut:
        return None
    except WorkerError as error:
        # A bug of ours or of isl leaves the question open. Being stopped from outside is an error.
        is_bug = any(
            str(signal.strsignal(n)) in str(error) for n in (signal.SIGSEGV, signal.SIGABRT)
        )
        if isinstance(error, workers.Cancelled | workers.Crashed) and not is_bug:
            raise
        return Verdict("unknown", reason=f"The prover failed; please report this. {error}")
    with _lock:
        _verdicts[key] = verdict
        if len(_verdicts) > _KEPT:
            _verdicts.popitem(last=False)
    return verdict
