"""The judges that read the IR: the simulator, the interpreter, and faults that are planted."""

import random
from functools import partial
from itertools import islice

import numpy as np

import xfbench as xb
from tests.fuzz import typed
from tests.fuzz.comparing import compare, differs
from tests.fuzz.corrupting import corrupted
from tests.fuzz.planting import planted
from tests.fuzz.scripts import PROOF_SECONDS, Bug, allowed_sizes, evaluated, types_of
from tests.fuzz.simulator import LATENT, WIDE, Device, TooLong, simulate
from tests.fuzz.warps import wrong_instruction
from tests.verify.claims.erasing import erased
from xfbench.backends import build
from xfbench.ir.expr import Const
from xfbench.ir.steps import CHECKS
from xfbench.ir.traverse import walk
from xfbench.ir.wellformed import check_well_formed
from xfbench.runtime import DoesNotFit, interpret
from xfbench.runtime.interpreter.memory import OutOfRange
from xfbench.verify import prove_code, prove_state

if check_well_formed not in CHECKS:
    CHECKS.append(check_well_formed)

#: The faults of the simulator that bear out each kind of finding. Any fault bears out the others.
CONFIRMING = {
    "race": {"race", "lanes", "atomics"},
    "missing barrier": {"race"},
    "missing wait": {"race"},
    "out of bounds": {"bounds"},
    "divergent barrier": {"barrier"},
}


def verdict_of(kernel, **against):
    verdict = (xb.prove if against else prove_state)(kernel, PROOF_SECONDS, **against)
    if "prover failed" in verdict.reason:
        raise Bug("the prover failed", verdict.reason)
    return verdict


def seems_right(kernel):
    try:
        sizes = allowed_sizes(kernel)[:1]
        return not any(simulate(kernel, build(kernel), s, budget=4000) for s in sizes)
    except (xb.CodegenError, xb.LimitError, TooLong):
        return False


def visible_faults(kernel, code, events):
    """The first sizes at which the simulator finds a fault that matters, with the faults."""
    if fault := wrong_instruction(code, judged := []):
        return fault
    events += ["instructions run beside their nests"] * len(judged)
    for seed, sizes in enumerate(allowed_sizes(kernel)):
        try:
            faults = simulate(kernel, code, sizes, seed, budget=3000)
        except TooLong:
            if seed > 3:
                break  # The rest are larger still.
            continue
        events.append("simulations of proved kernels")
        if details := [f"{f.kind}: {f.detail}" for f in faults.values() if f.kind not in LATENT]:
            return f"at {sizes}: {'; '.join(details)}"
    return None


def _shows(kernel, code, sizes, seed, wanted):
    faults = simulate(kernel, code, sizes, seed)
    if wanted or faults or code.body == build(kernel).body:
        return bool(wanted.intersection(faults) if wanted else faults)
    # The audit is right to object to a planted fault that runs other instances, even harmlessly.
    return Device(code, sizes, seed).executed != Device(build(kernel), sizes, seed).executed


def _shows_in_types(script, kernel, code, verdict, sizes):
    """The verdict is on the types that the kernel has now, whatever its data might bring."""
    types = {name: str(kernel.types[name]) for name in types_of(script) if name in kernel.types}
    script = [*script, ("add_dtypes", {"dtype_dict": types})]
    try:
        return differs(script, kernel, verdict, sizes, partial(typed.run_code, code))
    except Bug:
        return True


def _shows_in_the_interpreter(kernel, sizes):
    """On what the oracle lacks or leaves open: any numbers in `ix`, and NaN as an integer."""
    rng = np.random.default_rng(0)
    shapes = dict.fromkeys(kernel.scalars, ())
    for name, array in kernel.arrays.items():
        if not array.temporary:
            shapes[name] = tuple(max(0, evaluated(extent, sizes)) for extent in array.shape)

    nodes = (node for s in kernel.reference.statements for e in s.expressions for node in walk(e))
    literals = {n.value for n in nodes if isinstance(n, Const) and type(n.value) is int}
    named = sorted(literals | {0} | {n - 1 for shape in shapes.values() for n in shape if n})

    def drawn(dtype, shape, trial):
        if dtype.is_inexact:
            low = 1 if trial % 4 == 1 else -2  # Small factors end an integer product at 0.
            scale = {4: 1e6, 12: 1e10}.get(trial % 16, 1)  # Beyond what 16 and 32 bits hold.
            return scale * rng.uniform(low, 2, shape) if trial % 8 < 7 else np.full(shape, np.nan)
        if trial % 4 == 3:  # A test for equality needs the kernel's own numbers.
            return rng.choice(np.array([value % 2**64 for value in named], np.uint64), shape)
        if trial % 16 == 6:  # A difference of large numbers is a small index.
            return 2**32 + rng.integers(0, 2, shape)
        if trial % 16 == 14:  # Few of these are a float16.
            return rng.integers(-(2**15), 2**15, shape)
        if trial % 8 == 2:  # A narrow copy makes zeros of these.
            return np.full(shape, rng.choice([1, 2**8, 2**16, 2**32]))
        large = rng.choice([-7, -1, 1, 3, 300, 70001, 2**31 + 1, 2**32 + 1], shape)
        return np.where(rng.random(shape) < trial % 3 / 2, large, rng.integers(0, 3, shape))

    def differ(ours, theirs):
        if ours.dtype.name.endswith("float16"):
            ours, theirs = ours.astype("float32"), theirs.astype("float32")
        if ours.dtype.kind not in "fc":
            return (ours != theirs).any()
        close = 1000 * np.finfo(ours.dtype).eps
        return not np.allclose(ours, theirs, close, close, equal_nan=True)

    def argument(name, trial):
        """At first all arguments are of one kind, and then each is of its own."""
        dtype, kind = kernel.types[name], trial if trial < 512 else rng.integers(48)
        return np.asarray(drawn(dtype, shapes[name], kind)).astype(dtype.numpy)

    for trial in range(2048):
        with np.errstate(over="ignore"):
            data = {name: argument(name, trial) for name in shapes}
        try:
            theirs = interpret(kernel.reference, data, sizes)
        except xb.Error:
            continue
        try:
            ours = interpret(kernel, data, sizes)
        except OutOfRange:
            return True
        except xb.Error:
            continue
        if any(differ(ours[name], theirs[name]) for name in ours):
            return True
    return False


def replay_counterexamples(script, kernel, code, verdict):
    """Raise a `Bug` unless each finding is real. Gives what is counted."""
    events = []
    for finding in verdict.findings:
        wanted = CONFIRMING.get(finding.kind)
        # Where the fault lies under a condition on data, only some data bring it out.
        is_wide = "bounds" not in wanted if wanted else finding.blame == "code generator"
        seeds = range(2 * WIDE if is_wide else WIDE)
        shown = (_shows(kernel, code, finding.sizes, seed, wanted) for seed in seeds)
        try:
            if any(islice(shown, 10)):
                events.append("counterexamples replayed")
            # Formulas model neither overflow nor NaN.
            elif not wanted and _shows_in_types(script, kernel, code, verdict, finding.sizes):
                events.append("counterexamples replayed on extreme values")
            elif any(shown):
                events.append("counterexamples replayed")
            elif not wanted and _shows_in_the_interpreter(kernel, finding.sizes):
                events.append("counterexamples replayed only in the interpreter")
            else:
                raise Bug(f"a counterexample of {finding.kind} does not replay", finding.message)
        except TooLong:
            events.append("counterexamples too large to replay")
    return events


def judge(script, kernel, options, outcome):
    """The verdict, or None if there is no code. Raises a `Bug` if anything contradicts it."""
    try:
        code = build(kernel)
    except (xb.CodegenError, xb.LimitError) as error:
        outcome.count("refused")
        outcome.reason = str(error)
        if verdict_of(kernel).status == "proved":
            raise Bug("proved, but does not build", str(error)) from None
        return None
    verdict = verdict_of(kernel)
    outcome.count(verdict.status)
    outcome.reason = verdict.reason
    if verdict.status == "refuted":
        if not verdict.findings:
            raise Bug("refuted without a finding", str(verdict))
        outcome.events.update(replay_counterexamples(script, kernel, code, verdict))
        if any(finding.blame == "code generator" for finding in verdict.findings):
            raise Bug("the code generator is at fault", str(verdict))
        if options.fixes:
            judge_fix(script, kernel, outcome)
    elif verdict.status == "proved":
        judge_proved(script, kernel, code, verdict, outcome)
        if options.plant:
            judge_planted(script, kernel, code, outcome)
        for attempt in range(options.corrupt):
            judge_corrupted(script, kernel, random.Random(f"{outcome.seed} {attempt}"), outcome)
        if outcome.is_among(options.check):
            judge_check(kernel, options, outcome)
    if options.erase and verdict.status != "unknown":
        judge_erased(kernel, verdict, outcome)
    return verdict


def judge_proved(script, kernel, code, verdict, outcome):
    if fault := visible_faults(kernel, code, events := []):
        raise Bug("proved, but wrong in the simulator", fault)
    events += compare(script, kernel, verdict, outcome.seed, typed.run, "in the simulator")
    # The interpreter ignores tags.
    if set(kernel.tags.values()) <= {"unr"}:
        where = "in the interpreter"
        events += compare(script, kernel, verdict, outcome.seed, typed.interpreted, where, [0.3])
    outcome.events.update(events)


def judge_erased(kernel, verdict, outcome):
    """The same kernel without its history, against its original."""
    again = verdict_of(erased(kernel), against=kernel)
    if again.status not in (verdict.status, "unknown"):
        raise Bug(f"{verdict.status}, but {again.status} without its history", str(again))
    outcome.count(f"{verdict.status}, and {again.status} without its history")


def judge_fix(script, kernel, outcome):
    findings = xb.prove(kernel, timeout=PROOF_SECONDS).findings
    fix = findings[0].fix if findings else None
    outcome.count("refuted, and a fix is offered" if fix else "refuted, and no fix is offered")
    if fix:
        mended = fix.apply(kernel)
        script = [script[0], *((step.name, step.arguments) for step in mended.history[1:])]
        verdict = verdict_of(mended)
        try:
            if verdict.status != "proved":
                raise Bug("not proved", str(verdict))
            judge_proved(script, mended, build(mended), verdict, outcome)
        except Bug as bug:
            raise Bug(f"after its fix, {bug.args[0]}", f"{fix}\n{bug.args[1]}") from None


def judge_planted(script, kernel, code, outcome):
    kind, faulty = planted(random.Random(outcome.seed), code) or (None, None)
    if kind is None:
        return
    verdict, fault = prove_code(kernel, faulty), visible_faults(kernel, faulty, [])
    if verdict.status == "proved" and fault:
        raise Bug(f"the audit misses: {kind}", f"{fault}\n{faulty.source}")
    try:
        replay_counterexamples(script, kernel, faulty, verdict)
    except Bug as bug:
        raise Bug(f"after a {kind}, {bug.args[0]}", f"{bug.args[1]}\n{faulty.source}") from None
    result = {"proved": "harmless", "refuted": "found", "unknown": "unknown"}[verdict.status]
    outcome.count(f"planted {kind}: {result}")


def _roundings(kernel):
    return sum(repr(statement.value).count("float16', ") for statement in kernel.assignments)


def judge_corrupted(script, kernel, rng, outcome):
    faulty, slip = corrupted(rng, kernel)
    try:
        code = build(faulty)
    except Exception:
        return  # No step makes such a kernel, so the code generator need not refuse it nicely.
    verdict = verdict_of(faulty)
    if verdict.status == "proved" and (fault := visible_faults(faulty, code, [])):
        raise Bug("corrupted, wrong and proved", f"The {slip}, {fault}\n{faulty}")
    # The simulator's hashes do not see a rounding.
    if verdict.status == "proved" and _roundings(faulty) != _roundings(kernel):
        list(compare(script, faulty, verdict, outcome.seed, typed.run, f"after the {slip}"))
    try:
        replay_counterexamples(script, faulty, code, verdict)
    except Bug as bug:
        raise Bug(f"corrupted, and {bug.args[0]}", f"The {slip}: {bug.args[1]}\n{faulty}") from None
    outcome.count(f"corrupted: {'harmless' if verdict.status == 'proved' else verdict.status}")


def judge_check(kernel, options, outcome):
    try:
        result = xb.check(kernel, sanitize=options.sanitize, bisect=False)
    except DoesNotFit:
        outcome.count("too large for the device")
        return
    if not result.ok:
        raise Bug("proved, but fails xb.check", str(result))
    outcome.events.update(["passed xb.check", *["clean under Oclgrind"] * result.sanitized])
