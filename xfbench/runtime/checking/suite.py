"""The cases of one check: which sizes, and what became of those that could not be used."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

from xfbench import workers
from xfbench.analysis.arguments import nearest_allowed
from xfbench.caching import Cache
from xfbench.errors import ArgumentError, LimitError
from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LoopTag
from xfbench.ir.traverse import free_variables
from xfbench.runtime.calls.arguments import bind, convert_arguments, sort_arguments
from xfbench.runtime.calls.sizes import require_assumptions
from xfbench.runtime.checking.cases import GIVEN_BUDGET, OWN_BUDGET, Case, cases_near
from xfbench.runtime.checking.extremes import extreme_cases
from xfbench.runtime.checking.indices import address_slice, require_safe_steps
from xfbench.runtime.checking.oracle import (
    Definition,
    Reference,
    ReferenceFailed,
    uninterpreted_case,
    with_reference,
)
from xfbench.runtime.checking.trial_sizes import wishes
from xfbench.runtime.interpreter import OutOfRange, OverBudget
from xfbench.runtime.results import Trial, sizes_text
from xfbench.verify import Verdict

_INTERPRETER_SECONDS = 600
#: The most terms of a case that is also tried with extreme values.
_SMALL_TERMS = 20_000
_kept = Cache[list[Case]](2**25, lambda cases: 2**17 + sum(case.nbytes for case in cases))


@dataclass(frozen=True)
class Request:
    """The sizes that the user fixed, and the inputs that the user gave."""

    pinned: dict[str, int]
    given: dict[str, Any]


def requests(kernel: Kernel, sizes: object, inputs: object) -> tuple[Kernel, list[Request]]:
    """The kernel, typed from `inputs`, and a request for each dict of `sizes`."""
    found = []
    for entry in sizes if isinstance(sizes, list | tuple) and sizes else [sizes]:
        data, pinned = sort_arguments(kernel, inputs, entry)
        require_assumptions(kernel, pinned)
        kernel, given = convert_arguments(kernel, data)
        if given.keys() & kernel.arrays.keys():
            call = bind(kernel, given, pinned, partial=True, spare=True)
            pinned, given = call.sizes, {**call.arrays, **call.scalars}
        found.append(Request(pinned, given))
    return kernel, found


def _interpreted(
    reference: Kernel, sizes: dict[str, int], request: Request, seed: int, exact: bool
) -> list[Case]:
    """The cases near `sizes`. They are kept, since every state of a history has the same."""
    budget = GIVEN_BUDGET if exact else OWN_BUDGET
    arguments = reference, sizes, sizes if exact else request.pinned, request.given, seed, budget
    compute = partial(workers.call, cases_near, *arguments, timeout=_INTERPRETER_SECONDS)
    key = reference.fingerprint, repr((sizes, request.pinned)), seed, exact
    return compute() if request.given else _kept.fetch(key, compute)


def _with_lossy_tags(kernel: Kernel) -> Kernel:
    """The reference, with the tags of lossy instructions on the loops that those sum over.

    The interpreter's error bounds then allow for them.
    """
    original, tags = kernel.reference, dict[str, LoopTag]()
    for loop, tag in kernel.tags.items():
        if tag in INSTRUCTIONS and INSTRUCTIONS[tag].precision:
            users = [s for s in kernel.assignments if loop in s.nest]
            claims = [c for s in users for part in s.reductions for c in part.labels]
            claims += [claim for statement in users for claim in statement.claims]
            summed = [name for name, value in claims if loop in free_variables(value)]
            tags |= dict.fromkeys(summed if summed and not kernel.lemma else original.loops, tag)
    return replace(original, tags={**original.tags, **tags}) if tags else original


@dataclass
class Suite:
    """The cases for `kernel`. `faults` are the sizes at which the original itself goes wrong."""

    kernel: Kernel
    reference: Reference | None
    seed: int
    cases: list[Case] = field(default_factory=list)
    faults: list[Trial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    refusals: list[Exception] = field(default_factory=list)
    #: Sizes that had to be cut down. Larger ones would end up much the same.
    cut_down: list[dict[str, int]] = field(default_factory=list)
    given: set[str] = field(default_factory=set)

    def add(
        self,
        request: Request,
        counterexamples: Sequence[Mapping[str, int]],
        wished: Sequence[Mapping[str, int]] = (),
    ) -> None:
        """Add the cases for one request: its sizes, with those it leaves open filled in.

        They are taken from `wished`, or else from all that are worth trying.
        """
        kernel = self.kernel
        self.given.update(request.given)
        complete = len(request.pinned) == len(kernel.sizes)
        wanted = [(wish, True) for wish in counterexamples]
        wanted += [(wish, complete) for wish in wished or wishes(kernel)]
        tried = []
        for wish, exact in wanted:
            sizes = nearest_allowed(kernel, wish, request.pinned)
            if sizes is None or sizes in tried:
                continue
            tried.append(sizes)
            if not exact and any(all(sizes[n] >= cut[n] for n in cut) for cut in self.cut_down):
                continue
            try:
                self._add_sizes(sizes, request, exact)
            except OverBudget:
                if not self._add_large(sizes, request, counterexamples):
                    continue
                return

    @cached_property
    def _original(self) -> Kernel:
        return _with_lossy_tags(self.kernel)

    def _add_sizes(self, sizes: dict[str, int], request: Request, exact: bool) -> None:
        original = self._original
        try:
            cases = _interpreted(original, sizes, request, self.seed, exact)
            if cases[0].sizes != sizes:
                self.cut_down.append(sizes)
            if not request.given and any(case.sizes == cases[0].sizes for case in self.cases):
                return
            if request.given:
                require_safe_steps(self.kernel, cases[0].sizes, cases[0].inputs)
            if isinstance(self.reference, Definition) and cases[0].terms > Definition.TERMS:
                where = sizes_text(cases[0].sizes) or "these sizes"
                self.notes.append(f"With {where} the interpreter stood in for the function.")
            elif self.reference is not None:
                cases = [with_reference(case, self.reference, original) for case in cases]
            self.cases += cases
        except OutOfRange as error:
            if address_slice(original):
                # As with an index into an empty array, there may be no valid data at these sizes.
                self.refusals.append(error)
            else:
                self.faults.append(Trial(sizes, "whole numbers", error=str(error)))
        except ReferenceFailed as error:
            self.refusals.append(error)
            self.notes.append(f"Not tried with {sizes_text(sizes)}, where {error}")

    def _add_large(
        self, sizes: dict[str, int], request: Request, counterexamples: Sequence[Mapping[str, int]]
    ) -> bool:
        """Deal with sizes that the interpreter cannot manage. True if others took their place."""
        too_large = f"{sizes_text(sizes) or 'The kernel'} is too much for the reference interpreter"
        if self.reference is not None and not isinstance(self.reference, Kernel | Definition):
            original = self._original
            case = uninterpreted_case(original, sizes, request.given, self.reference, self.seed)
            self.cases.append(case)
            return True
        if request.pinned and not request.given.keys() & self.kernel.arrays.keys():
            self.notes.append(f"{too_large}, so smaller sizes were tried. reference= has no limit.")
            self.add(Request({}, request.given), counterexamples)
            return True
        self.refusals.append(LimitError(f"{too_large}. Give a function as reference=."))
        return False

    def add_extremes(self, verdict: Verdict) -> None:
        """Add extreme values at one set of sizes, as far as the verdict speaks of them.

        A user's reference gets none: NumPy has its own ideas of NaN and of overflow.
        """
        small = [case for case in self.cases if case.terms <= _SMALL_TERMS]
        if self.reference is not None or not small:
            return
        case, original = max(small, key=lambda case: case.terms), self._original
        # A proof may assume that a sum does not overflow, and complex infinities are the device's.
        assumed = {o.kind for o in verdict.obligations if o.status == "assumed"} - {"bounds"}
        complex_ = any(dtype.is_complex for dtype in original.types.values())
        kinds = "iu" * (not assumed) + "f" * (not complex_)
        names = [n for n, x in case.inputs.items() if n not in self.given and x.dtype.kind in kinds]
        regrouped = verdict.reassociated or verdict.status == "unknown"
        arguments = original, case, names, regrouped, self.seed
        for extreme in workers.call(extreme_cases, *arguments) if names else ():
            with suppress(OutOfRange):
                require_safe_steps(self.kernel, case.sizes, extreme.inputs)
                self.cases.append(extreme)

    def require_cases(self) -> None:
        """Raise what kept every case from being made, if something did."""
        if self.cases or self.faults:
            return
        error = (
            self.refusals[-1] if self.refusals else ArgumentError("No sizes meet the assumptions.")
        )
        if isinstance(error, OutOfRange):
            raise ArgumentError(f"{error} Give inputs= with indices that are in range.")
        raise error
