"""One trial: a random script is proved, simulated, and perhaps run. Each disagreement is a bug."""

import random
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

import xfbench as xb
from tests.fuzz.corrupting import corrupted
from tests.fuzz.planting import planted
from tests.fuzz.scripts import allowed_sizes, grow, kernel_of, script_text, shrunk
from tests.fuzz.simulator import LATENT, Device, TooLong, greatest_index, simulate
from xfbench.backends import build
from xfbench.backends.layout import logical_shape
from xfbench.ir.types import with_types
from xfbench.runtime import DoesNotFit
from xfbench.verify import prove_code, prove_state

#: The faults of the simulator that bear out each kind of finding. Any fault bears out the others.
CONFIRMING = {
    "race": {"race", "lanes"},
    "missing barrier": {"race"},
    "out of bounds": {"bounds"},
    "divergent barrier": {"barrier"},
}


class Bug(Exception):
    """Its arguments are a kind, by which bugs are grouped, and the details."""


@dataclass(frozen=True)
class Options:
    device: bool = False
    sanitize: bool = False
    plant: bool = False
    shrink: bool = False
    corrupt: int = 0


@dataclass
class Outcome:
    """`events` are what is counted: the verdict, what was run, and what was planted."""

    seed: int
    affine: bool = True
    events: list = field(default_factory=list)
    steps: list = field(default_factory=list)
    reason: str = ""
    bug: str = ""
    report: str = ""
    seconds: float = 0.0


def visible_faults(kernel, code, events):
    """The first sizes at which the simulator finds a fault that matters, with the faults."""
    for seed, sizes in enumerate(allowed_sizes(kernel)):
        with suppress(TooLong):
            faults = simulate(kernel, code, sizes, seed, budget=40_000)
            events.append("simulations of proved kernels")
            if details := [
                f"{f.kind}: {f.detail}" for f in faults.values() if f.kind not in LATENT
            ]:
                return f"at {sizes}: {'; '.join(details)}"
    return None


def _shows(kernel, code, sizes, seed, wanted):
    faults = simulate(kernel, code, sizes, seed)
    if wanted or faults or code.body == build(kernel).body:
        return bool(wanted.intersection(faults) if wanted else faults)
    # The audit is right to object to a planted fault that runs other instances, even harmlessly.
    return Device(code, sizes, seed).executed != Device(build(kernel), sizes, seed).executed


def _overflows(kernel, sizes):
    """Whether large integers, which the simulator does not model, change a result on the device."""
    original, rng = with_types(kernel.reference), np.random.default_rng(0)
    sizes = {**kernel.fixed, **sizes}

    def data(name, dtype, shape):
        if "int" not in dtype:
            return np.ones(shape, dtype)
        top = greatest_index(name) or np.iinfo(dtype).max
        return rng.integers(0, top, shape, dtype, endpoint=True)

    for _ in range(8):
        inputs = {name: data(name, dtype, ()) for name, dtype in original.scalars.items()}
        for name, array in original.arrays.items():
            if array.is_input:
                inputs[name] = data(name, array.dtype, logical_shape(array.shape, sizes))
        right, got = (xb.run(k, inputs, sizes, unsafe=True) for k in (original, kernel))
        if any(not np.array_equal(right[name], got[name]) for name in right):
            return True
    return False


def replay_witnesses(kernel, code, findings, events):
    for finding in findings:
        wanted = CONFIRMING.get(finding.kind)
        try:
            # Where the fault lies under a condition on data, only some data bring it out.
            if any(_shows(kernel, code, finding.sizes, seed, wanted) for seed in range(200)):
                events.append("witnesses replayed")
            elif finding.kind == "value" and _overflows(kernel, finding.sizes):
                events.append("witnesses replayed on the device")
            else:
                raise Bug(f"a witness of {finding.kind} does not replay", finding.message)
        except TooLong:
            events.append("witnesses too large to replay")


def judge(kernel, options, outcome):
    """Note the verdict in `outcome`, and raise a `Bug` if anything contradicts it."""
    try:
        code = build(kernel)
    except (xb.CodegenError, xb.LimitError) as error:
        outcome.events.append("refused")
        outcome.reason = str(error)
        if prove_state(kernel).status == "proved":
            raise Bug("proved, but does not build", str(error)) from None
        return
    verdict = prove_state(kernel)
    outcome.events.append(verdict.status)
    outcome.reason = verdict.reason
    if verdict.status == "refuted":
        if not verdict.findings:
            raise Bug("refuted without a finding", str(verdict))
        replay_witnesses(kernel, code, verdict.findings, outcome.events)
        if any(finding.blame == "code generator" for finding in verdict.findings):
            raise Bug("the code generator is at fault", str(verdict))
    elif verdict.status == "proved":
        if fault := visible_faults(kernel, code, outcome.events):
            raise Bug("proved, but wrong", fault)
        if options.plant:
            judge_planted(kernel, code, outcome)
        for attempt in range(options.corrupt):
            judge_corrupted(kernel, random.Random(f"{outcome.seed} {attempt}"), outcome)
        if options.device or options.sanitize:
            run_on_device(kernel, options, outcome)


def judge_planted(kernel, code, outcome):
    kind, faulty = planted(random.Random(outcome.seed), code) or (None, None)
    if kind is None:
        return
    verdict, fault = prove_code(kernel, faulty), visible_faults(kernel, faulty, [])
    if verdict.status == "proved" and fault:
        raise Bug(f"the audit misses: {kind}", f"{fault}\n{faulty.source}")
    try:
        replay_witnesses(kernel, faulty, verdict.findings, [])
    except Bug as bug:
        raise Bug(f"after a {kind}, {bug.args[0]}", f"{bug.args[1]}\n{faulty.source}") from None
    result = {"proved": "harmless", "refuted": "found", "unknown": "unknown"}[verdict.status]
    outcome.events.append(f"planted {kind}: {result}")


def judge_corrupted(kernel, rng, outcome):
    faulty, slip = corrupted(rng, kernel)
    try:
        code = build(faulty)
    except Exception:
        return  # No step makes such a kernel, so the code generator need not refuse it nicely.
    verdict = prove_state(faulty)
    if verdict.status == "proved" and (fault := visible_faults(faulty, code, [])):
        raise Bug("corrupted, wrong and proved", f"The {slip}, {fault}\n{faulty}")
    try:
        replay_witnesses(faulty, code, verdict.findings, [])
    except Bug as bug:
        raise Bug(f"corrupted, and {bug.args[0]}", f"The {slip}: {bug.args[1]}\n{faulty}") from None
    outcome.events.append(
        f"corrupted: {'harmless' if verdict.status == 'proved' else verdict.status}"
    )


def run_on_device(kernel, options, outcome):
    try:
        result = xb.check(kernel, sanitize=options.sanitize, bisect=False)
    except DoesNotFit:
        outcome.events.append("too large for the device")
        return
    if not result.ok:
        raise Bug("proved, but wrong on the device", str(result))
    outcome.events += ["matched on the device", *["clean under Oclgrind"] * result.sanitized]
    outcome.events += ["runs at one set of sizes"] * len(result.trials)


def _as_bug(error):
    if isinstance(error, Bug):
        return error.args
    frames = traceback.extract_tb(error.__traceback__)
    place = next(frame for frame in reversed(frames) if "site-packages" not in frame.filename)
    kind = f"{type(error).__name__} in {place.name} of {place.filename.rpartition('/')[2]}"
    return kind, "".join(traceback.format_exception(error, limit=-4))[-2500:]


def _bug_of(script, options, seed):
    try:
        judge(kernel_of(script), options, Outcome(seed))
    except Exception as error:
        return _as_bug(error)
    return None, None


def trial(seed, options):
    outcome, script, start = Outcome(seed), [], time.monotonic()
    try:
        kernel, outcome.affine = grow(seed, script)
        outcome.steps = [name for name, _ in script[1:]]
        judge(kernel, options, outcome)
    except Exception as error:
        outcome.bug, details = _as_bug(error)
        if options.shrink:
            script = shrunk(script, lambda s: _bug_of(s, options, seed)[0] == outcome.bug)
            details = _bug_of(script, options, seed)[1] or details
        outcome.report = f"# seed {seed}: {outcome.bug}\n{script_text(script)}\n{details}"
    outcome.seconds = time.monotonic() - start
    return outcome
