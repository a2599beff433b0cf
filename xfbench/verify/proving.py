"""The ways to ask for a verdict: for a state, or for a history with its first bad step."""

from __future__ import annotations

import numbers
import signal
from dataclasses import replace
from functools import partial

from xfbench import backends, workers
from xfbench.caching import Cache
from xfbench.errors import ArgumentError, WorkerError
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code
from xfbench.verify.claims.arguments import aligned
from xfbench.verify.claims.comparing import judge_against
from xfbench.verify.fixes.search import with_fix
from xfbench.verify.judge import judge
from xfbench.verify.placing import with_places
from xfbench.verify.verdict import Finding, Verdict

_BUGS = signal.SIGSEGV, signal.SIGABRT
_verdicts = Cache[Verdict](4096)


def prove(
    kernel: Kernel,
    timeout: float | None = 60.0,
    *,
    against: Kernel | None = None,
    backend: str | None = None,
) -> Verdict:
    """Judge `kernel` against its original, for all sizes that its assumptions allow.

    If it is not proved, the earlier states are judged too, to find the first bad step.

    Args:
        timeout: The seconds allowed for each state; None for no limit. Past them the verdict is
            "unknown".
        against: Another kernel, whose original takes the place of this one's. Arguments match
            by name. No step is then blamed.
        backend: Whose code is audited: "opencl" (the default), "cuda" or "c".

    Raises:
        ArgumentError: The arguments of `against` are not the kernel's.
        WorkerError: The process that does the proof was killed or cancelled.
    """
    verdict = _state(kernel, timeout, against, backend)
    verdict = verdict and with_places(verdict, kernel, against)
    if verdict is None or verdict.status == "proved" or against is not None:
        return _with_reason(verdict or _timed_out(timeout))
    first, then = len(kernel.earlier), verdict
    for number in reversed(range(first)):
        earlier = _state(kernel.earlier[number], timeout, None, backend)
        if earlier is None or earlier.status == "proved":
            break
        if earlier.status == "refuted" or verdict.status == "unknown":
            first, then = number, earlier
    step = str(kernel.states[first].step) if first else ""
    subject = f"Step {first}, `{step}`," if first else "The original kernel"
    findings = tuple(_attributed(finding, subject, then) for finding in verdict.findings)
    verdict = _with_reason(replace(verdict, findings=findings, first_bad_step=first, step=step))
    return with_fix(kernel, verdict, timeout)


def prove_state(
    kernel: Kernel, timeout: float | None = 60.0, backend: str | None = None, pool: str = "proof"
) -> Verdict:
    """Judge the present state alone, in a worker of `pool`: `first_bad_step` stays None."""
    return with_places(_state(kernel, timeout, None, backend, pool) or _timed_out(timeout), kernel)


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


def _open_types(judged: Kernel, *given: Kernel) -> dict[str, str]:
    """The types in `judged` of the inputs to which none of the kernels `given` gives one."""
    inputs = (*(name for name, array in judged.arrays.items() if array.is_input), *judged.scalars)
    return {
        name: str(judged.types[name])
        for name in inputs
        if not any(name in kernel.types and kernel.stated_type(name) for kernel in given)
    }


def _state(
    kernel: Kernel,
    timeout: float | None,
    against: Kernel | None = None,
    backend: str | None = None,
    pool: str = "proof",
) -> Verdict | None:
    """The verdict on one state, or None if time runs out."""
    if not isinstance(kernel, Kernel):
        raise ArgumentError(f"prove takes a kernel, not {type(kernel).__name__}.")
    if isinstance(timeout, Kernel):
        raise ArgumentError("To compare two kernels, write prove(kernel, against=reference).")
    if timeout is not None and not (isinstance(timeout, numbers.Real) and timeout >= 0):
        raise ArgumentError(f"timeout is a number of seconds, not {timeout!r}.")
    kernels = (kernel,) if against is None else aligned(kernel, against)
    key = tuple(state.fingerprint for each in kernels for state in (each, each.states[0]))
    # Only the original counts, and sending a whole history for each state would be quadratic.
    alone = (replace(each, earlier=each.earlier[:1]) for each in kernels)
    backend = backends.backend_named(backend).name
    judging = partial(judge if against is None else judge_against, backend=backend)
    types = _open_types(kernels[0], kernel, against or kernel)

    def judged() -> Verdict:
        return replace(workers.call(judging, *alone, pool=pool, timeout=timeout), types=types)

    try:
        return _verdicts.fetch((key, backend, *types), judged)
    except workers.TimedOut:
        return None
    except WorkerError as error:
        # A bug of ours or of isl leaves the question open. Being stopped from outside is an error.
        killed = isinstance(error, workers.Crashed) and error.signal not in _BUGS
        if killed or isinstance(error, workers.Cancelled):
            raise
        return Verdict("unknown", reason=f"The prover failed; please report this. {error}")
