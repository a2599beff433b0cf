"""The step at which a history goes wrong on the device, and what the proof says to that."""

from collections.abc import Callable, Sequence
from functools import cache

from xfbench.runtime.results import Trial, sizes_text
from xfbench.verify import Verdict

#: A history may go wrong and be mended again, so bisection is only for what lies further back.
_WALKED = 16


def first_bad_step(last: int, passes: Callable[[int], bool | None], hint: int | None) -> int:
    """The start of the unbroken run of failing states that ends with the state `last`.

    `passes` gives None for a state that cannot be run, which neither starts nor ends a run.
    `hint` is where the proof says that the run starts.
    """
    passes = cache(passes)
    if hint is not None and (hint == last or passes(hint) is False):
        last = hint
    bad = last
    for step in range(last - 1, max(last - _WALKED, 0) - 1, -1):
        if passes(step):
            return bad
        bad = step if passes(step) is False else bad
    low, high = -1, max(last - _WALKED, 0)
    while high - low > 1:
        middle = (low + high) // 2
        runnable = next((s for s in range(middle, low, -1) if passes(s) is not None), None)
        if runnable is None or passes(runnable):
            low = middle
        else:
            high = bad = runnable
    return bad


def disagreement(verdict: Verdict, trials: Sequence[Trial], own: bool) -> str:
    """What it means that the device and the proof differ. `own` if the interpreter judged."""
    failures = [trial for trial in trials if not trial.ok]
    if failures and verdict.status == "proved":
        if not own:
            return (
                "The proof shows that the kernel equals its original, so the original and your "
                "reference compute different things. Check without reference= to confirm it."
            )
        return (
            "The kernel is proved, yet it fails on the device. Your script is not at fault: this "
            "is a bug in xfbench or in the OpenCL driver. Try another device to tell which."
        )
    if failures or verdict.status != "refuted":
        return ""
    head = "The device gave the right values, but the proof refutes the kernel"
    finding = verdict.findings[0] if verdict.findings else None
    if finding is None:
        return f"{head}."
    if finding.sizes and not any(finding.sizes.items() <= t.sizes.items() for t in trials):
        meaning = f"the fault shows with {sizes_text(finding.sizes)}, which was not tried"
    elif finding.kind in ("race", "missing barrier", "missing wait", "divergent barrier"):
        meaning = (
            "it has a race that this device hides, by running work items in a lucky order. "
            "Another device may not, and sanitize=True looks for it"
        )
    elif finding.kind in ("uninitialised", "out of bounds"):
        meaning = "the memory that it should not touch happened to do no harm on this device"
    else:
        meaning = (
            "either this device hides a race, or the fault does not change the values for this "
            "data, or the proof has a bug"
        )
    return f"{head}: {meaning}.\n  {finding.message}"
