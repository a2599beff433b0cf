"""One trial: a random script is proved and then judged. Each disagreement is a bug."""

import copy
import time
import traceback
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, partial

import xfbench as xb
from tests.fuzz.comparing import compare
from tests.fuzz.products import ProductWriter
from tests.fuzz.scripts import PROOF_SECONDS, Bug, grow, is_proved, kernel_of, script_text, shrunk


@dataclass(frozen=True)
class Options:
    """`device` and `check` are for every so-manieth seed, or for none if 0."""

    device: int = 0
    check: int = 0
    sanitize: bool = False
    public: bool = False
    plant: bool = False
    corrupt: int = 0
    erase: bool = False
    fixes: bool = False
    shrink: bool = False
    products: bool = False
    backend: tuple = ()


@dataclass
class Outcome:
    """`events` are what is counted: the verdict, what was run, and what was planted."""

    seed: int
    events: Counter = field(default_factory=Counter)
    steps: list = field(default_factory=list)
    reason: str = ""
    bug: str = ""
    report: str = ""
    seconds: float = 0.0

    def count(self, event):
        self.events[event] += 1

    def is_among(self, every):
        return bool(every) and self.seed % every == 0


def _inspecting():
    """The judges that read the IR, and so fit this version of xfbench alone."""
    from tests.fuzz import inspecting

    return inspecting


def judge(script, kernel, options, outcome):
    """Note the verdict in `outcome`, and raise a `Bug` if anything contradicts it."""
    if options.public:
        verdict = xb.prove(kernel, timeout=PROOF_SECONDS)
        outcome.count(verdict.status)
    else:
        verdict = _inspecting().judge(script, kernel, options, outcome)
    if verdict and verdict.status == "proved" and outcome.is_among(options.device):
        for backend in ["opencl"] if options.public else options.backend or backends():
            _on_device(script, kernel, verdict, backend, options, outcome)


@cache
def backends():
    """Those with a device that works."""
    return list(dict.fromkeys(device.backend for device in xb.devices() if device.works))


def _compiled(kernel, given):
    """It checks no indices. It writes in place, and the data is needed again."""
    from xfbench.runtime import bind, require_valid_indices

    require_valid_indices(bind(kernel, given))
    return xb.compile(kernel, backend="c")({n: copy.copy(x) for n, x in given.items()})


def _on_device(script, kernel, verdict, backend, options, outcome):
    runs = {"on the device": xb.run}
    if not options.public:
        runs = {f"on {backend}": partial(xb.run, backend=backend)}
    if backend != "opencl":
        audited = xb.prove(kernel, timeout=PROOF_SECONDS, backend=backend)
        if audited.status != "proved" and "out of time" not in audited.reason:
            raise Bug(f"proved, but {audited.status} with the code for {backend}", str(audited))
    if backend == "c" and options.sanitize:
        from tests.fuzz import sanitized

        runs["under the sanitizers"] = sanitized.run
    if backend == "c":
        runs["through xb.compile"] = _compiled
    for where, run in runs.items():
        events = Counter(compare(script, kernel, verdict, outcome.seed, run, where))
        outcome.events += events
        if "elements compared" in events:
            outcome.count(f"proved, and matched the oracle {where}")


def _as_bug(error):
    if isinstance(error, Bug):
        return error.args
    frames = traceback.extract_tb(error.__traceback__)
    place = next(frame for frame in reversed(frames) if "site-packages" not in frame.filename)
    kind = f"{type(error).__name__} in {place.name} of {place.filename.rpartition('/')[2]}"
    return kind, "".join(traceback.format_exception(error, limit=-4))[-2500:]


def _bug_of(script, options, seed):
    try:
        judge(script, kernel_of(script), options, Outcome(seed))
    except Exception as error:
        return _as_bug(error)
    return None, None


def script_of(seed, options, script):
    """Fill `script`, and give its kernel and whether that is affine."""
    seems_right = is_proved if options.public else _inspecting().seems_right
    return grow(seed, script, seems_right, ProductWriter if options.products else None)


def trial(seed, options):
    outcome, script, start = Outcome(seed), [], time.monotonic()
    try:
        kernel, affine = script_of(seed, options, script)
        outcome.steps = [name for name, _ in script[1:]]
        judge(script, kernel, options, outcome)
        if affine and outcome.events["unknown"] and "A joined loop" not in outcome.reason:
            outcome.count("unknown, though affine")
    except Exception as error:
        outcome.bug, details = _as_bug(error)
        if options.shrink:
            script = shrunk(script, lambda s: _bug_of(s, options, seed)[0] == outcome.bug)
            details = _bug_of(script, options, seed)[1] or details
        outcome.report = f"# seed {seed}: {outcome.bug}\n{script_text(script)}\n{details}"
    outcome.seconds = time.monotonic() - start
    return outcome
