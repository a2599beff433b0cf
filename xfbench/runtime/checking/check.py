"""Checking a kernel on a device against the reference."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from xfbench import backends, verify, workers
from xfbench.analysis.arguments import a_kernel
from xfbench.backends.device import Device
from xfbench.backends.fit import DoesNotFit, require_fit
from xfbench.errors import ArgumentError, CodegenError, DeviceError, LimitError, TransformError
from xfbench.ir.kernel import Kernel
from xfbench.ir.retyping import with_types
from xfbench.lowering.emitted import Code
from xfbench.runtime.checking import blame, trials
from xfbench.runtime.checking.cases import OWN_BUDGET, Case
from xfbench.runtime.checking.oracle import Reference, definition
from xfbench.runtime.checking.suite import Suite, requests
from xfbench.runtime.checking.trial_sizes import few_wishes
from xfbench.runtime.device.contexts import DeviceLost
from xfbench.runtime.device.discovery import Choice, find_device, restart
from xfbench.runtime.device.dispatch import (
    code_for,
    compiled,
    device_for,
    optimiser_crashed,
    options_for,
    seconds,
    without_history,
)
from xfbench.runtime.results import Check, Trial, sizes_text
from xfbench.runtime.timing.forecast import require_time

Sizes = Mapping[str, int] | Sequence[Mapping[str, int]] | None
_FAULTS = (workers.Crashed, workers.TimedOut, DeviceLost)
_CASES_FOR_BLAME = 3


def check(
    kernel: Kernel,
    sizes: Sizes = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    reference: Reference | None = None,
    against: Kernel | None = None,
    device: Choice = None,
    sanitize: bool = False,
    bisect: bool = True,
    timeout: float | None = 60.0,
    seed: int = 0,
    backend: str | None = None,
) -> Check:
    """Run the kernel on a device, even if it is refuted, and compare it with its original.

    Args:
        sizes: A dict, or a list of dicts. For sizes that are left out it tries 0, 1, less than a
            tile, whole and ragged tiles, and those of the proof's witnesses.
        inputs: Arrays and scalars to use in place of random data.
        reference: A function to compare with, in place of the interpreter. It takes the inputs,
            by name or as one dict, and gives the output, or a dict or tuple of the outputs.
            For a kernel that this process made from a Python function, it is that function.
        against: Another kernel, which takes the place of the original, as in `prove`.
        device, backend: As for `run`.
        sanitize: Also run under Oclgrind, which sees races and accesses out of bounds.
        bisect: If the check fails, run earlier states too, to find `first_bad_step`.
        timeout: Seconds for each run.
        seed: Chooses the random data.
    """
    a_kernel(kernel, "check")
    if not (reference is None or callable(reference) or isinstance(reference, Kernel)):
        raise ArgumentError(f"reference= must be a function, not {type(reference).__name__}.")
    if type(seed) is not int or seed < 0:
        raise ArgumentError(f"seed must be an integer that is not negative, not {seed!r}.")
    limit = seconds("timeout", timeout)
    if against is None:
        kernel, asked = requests(kernel, sizes, inputs)
        chosen = device_for(kernel, device, backend)
        verdict = verify.prove(kernel, backend=chosen.backend)
        reference = definition(kernel) if reference is None else reference
    elif reference is None:
        against, asked = requests(verify.aligned(kernel, against)[1], sizes, inputs)
        chosen = device_for(verify.aligned(kernel, against)[0], device, backend)
        verdict = verify.prove(kernel, against=against, backend=chosen.backend)
        kernel, against = verify.aligned(kernel, against)
        # As its original, the reference gives the data and the expected results.
        kernel, bisect = replace(kernel, earlier=(against,)), False
    else:
        raise ArgumentError("Give reference= or against=, not both.")
    checker = _Checker(Suite(kernel, reference, seed), chosen, limit, verdict=verdict)
    for request in asked:
        checker.suite.add(request, checker.witnesses)
    return checker.result(sanitize, bisect)


def check_code(kernel: Kernel, code: Code, sizes: Sizes = None, sanitize: bool = False) -> Check:
    """As `check`, for this OpenCL `code` in place of what the generator would emit."""
    kernel, asked = requests(kernel, sizes, None)
    device = find_device(backend="opencl")
    checker = _Checker(Suite(kernel, None, 0), device, 60.0, without_history(code))
    checker.verdict = verify.prove_code(kernel, code)
    for request in asked:
        checker.suite.add(request, checker.witnesses)
    return checker.result(sanitize, bisect=False)


def check_briefly(
    kernel: Kernel, code: Code, device: Device, verdict: Callable[[], verify.Verdict]
) -> Check:
    """As `check`, at two sets of sizes for which `code` holds, so that no other is compiled.

    The `verdict` is asked for once the expected results are there, so it may be made meanwhile.
    """
    kernel, (request,) = requests(kernel, None, None)
    suite = Suite(kernel, definition(kernel), 0)
    suite.add(request, (), few_wishes(kernel, code.factors))
    factors = code.factors.items()
    holds = all(case.sizes[name] % n == 0 for case in suite.cases for name, n in factors)
    checker = _Checker(suite, device, 60.0, code if holds else None, verdict())
    return checker.result(sanitize=False, bisect=False)


@dataclass
class _Checker:
    suite: Suite
    device: Device
    timeout: float
    code: Code | None = None
    verdict: verify.Verdict = field(default_factory=lambda: verify.Verdict("unknown"))
    log: str = ""

    @property
    def witnesses(self) -> list[Mapping[str, int]]:
        return [found.sizes for found in self.verdict.findings if found.kind != "unknown"]

    def result(self, sanitize: bool, bisect: bool) -> Check:
        suite = self.suite
        suite.require_cases()
        suite.add_extremes(self.verdict)
        runs = self._on_device(sorted(suite.cases, key=lambda case: case.terms))
        cases, done = [case for case, _ in runs], [trial for _, trial in runs]
        self._account_for_unsure(cases)
        sanitized = sanitize and trials.has_oclgrind()
        if sanitize and not sanitized:
            suite.notes.append("Oclgrind did not run, as it is missing: `apt install oclgrind`.")
        simulated = self._on_oclgrind(cases) if sanitized else []
        done = [*suite.faults, *(trials.corroborated(trial, done) for trial in done)]
        done += [trial for _, trial in simulated]
        step = 0 if suite.faults else None
        for batch in (runs, simulated):
            if bisect and step is None and (failing := [c for c, trial in batch if not trial.ok]):
                step = self._first_bad_step(failing, simulate=batch is simulated)
        own = suite.reference is None
        return Check(
            self.device,
            tuple(done),
            step,
            "" if step is None else _step_text(suite.kernel, step),
            self.verdict,
            blame.disagreement(self.verdict, done, own),
            tuple(dict.fromkeys(suite.notes)),
            "interpreter" if own else "user",
            sanitized,
            self.log,
        )

    def _account_for_unsure(self, cases: list[Case]) -> None:
        """Elements that were not compared get a note, or fail if the original is at fault."""
        unsure = [(n, c) for c in cases if (n := sum(e.unstable for e in c.expected.values()))]
        if not unsure:
            return
        undefined = [f for f in self.verdict.findings if f.kind == "uninitialised"]
        if undefined and self.verdict.first_bad_step == 0:
            case = unsure[0][1]
            self.suite.faults.append(Trial(case.sizes, case.data, error=undefined[0].message))
            return
        count, case = max(unsure, key=lambda pair: pair[0])
        total = sum(e.values.size for e in case.expected.values())
        self.suite.notes.append(
            f"Elements that hang on rounding or on undefined values were not compared: at most "
            f"{count} of {total} in one run."
        )

    def _code(self, state: Kernel, case: Case, simulate: bool = False) -> Code:
        sizes: dict[str, Any] = {**self.suite.kernel.fixed, **case.sizes}
        if self.code is None and simulate:
            # Oclgrind takes OpenCL, whatever the device does.
            return without_history(backends.build(state, sizes))
        if self.code is None:
            return code_for(state, sizes, self.device)
        require_fit(self.code, self.device, case.sizes)
        return self.code

    def _on_device(self, cases: list[Case]) -> list[tuple[Case, Trial]]:
        kernel = self.suite.kernel
        runs: list[tuple[Case, Trial]] = []
        refusal, built = None, None
        for case in cases:
            try:
                code = self._code(kernel, case)
            except DoesNotFit as error:
                refusal = refusal or error
                self.suite.notes.append(f"Not tried with {sizes_text(case.sizes)}. {error}")
                continue
            if built != code.source:
                self.log, built = compiled(code, self.device, self.timeout), code.source
            if options_for(code, self.device):
                self.suite.notes.append(f"{optimiser_crashed(self.device)} It ran unoptimised.")
            elif case.terms > OWN_BUDGET.terms:
                require_time(kernel, code, case.sizes, self.device, self.timeout)
            try:
                runs.append((case, self._trial(code, case, simulate=False)))
            except _FAULTS as error:
                # The fault of a sound kernel says nothing of its values: it may have been killed.
                if self.verdict.status != "refuted":
                    raise
                runs.append((case, Trial(case.sizes, case.data, error=str(error))))
                break
        if any(finding.kind == "out of bounds" for finding in self.verdict.findings):
            restart(self.device)
        if refusal and not any(case.terms for case, _ in runs):
            raise refusal
        return runs

    def _trial(self, code: Code, case: Case, simulate: bool) -> Trial:
        fixed = self.suite.kernel.fixed
        if simulate:
            return trials.on_oclgrind(code, case, fixed, max(self.timeout, 120))
        return trials.on_hardware(code, case, fixed, self.device, self.timeout)

    def _on_oclgrind(self, cases: list[Case]) -> list[tuple[Case, Trial]]:
        if not cases:
            return []
        runs = []
        code = self._code(self.suite.kernel, cases[0], True)
        for case in trials.for_oclgrind(code, cases, self.witnesses):
            runs.append((case, self._trial(self._code(self.suite.kernel, case, True), case, True)))
            if not runs[-1][1].ok:
                break
        return runs

    def _first_bad_step(self, failing: list[Case], simulate: bool) -> int:
        kernel = self.suite.kernel
        stated = kernel.typing.stated if kernel.typing else {}
        # A race may show only in the larger ones.
        small = [case for case in failing if case.terms <= OWN_BUDGET.terms] or failing[:1]
        cases = small[:1] + small[1:][1 - _CASES_FOR_BLAME :]
        refuted = self.verdict.status == "refuted"
        hint = self.verdict.first_bad_step if refuted else None
        racy = refuted and all(finding.kind == "race" for finding in self.verdict.findings)

        def passes(step: int) -> bool | None:
            # A race shows in some runs only, so a lucky run does not clear a state that has one.
            if racy and step == hint:
                return False
            try:
                state = with_types(kernel.states[step], stated)
                codes = [self._code(state, case, simulate) for case in cases]
                for code in () if simulate else {code.source: code for code in codes}.values():
                    compiled(code, self.device, self.timeout)
            except (CodegenError, TransformError, DeviceError, LimitError):
                return None
            try:
                pairs = zip(codes, cases, strict=True)
                return all(self._trial(code, case, simulate).ok for code, case in pairs)
            except DoesNotFit:
                return None
            except _FAULTS as error:
                return None if isinstance(error, workers.TimedOut) else False

        return blame.first_bad_step(len(kernel.earlier), passes, hint)


def _step_text(kernel: Kernel, step: int) -> str:
    return f"`{kernel.history[step]}`" if step else "the kernel as it was written"
