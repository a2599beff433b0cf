"""A user's `reference=`: calling it, and taking its results as the expected ones."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from xfbench import analysis
from xfbench.backends.layout import logical_shape
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.ir.kernel import Kernel
from xfbench.ir.types import kind_of
from xfbench.runtime.calls.sizes import named
from xfbench.runtime.checking.cases import Case, valid_inputs
from xfbench.runtime.checking.expectation import Expectation
from xfbench.runtime.interpreter import execute

Reference = Callable[..., Any] | Kernel


class ReferenceFailed(ArgumentError):
    """The user's reference raised an exception."""


@dataclass(frozen=True)
class Definition:
    """The Python function that a kernel was made from, which takes all values by name."""

    call: Callable[[Mapping[str, Any]], Mapping[str, Any]]
    #: Python's own loops take about a second over this many terms. Past it the interpreter judges.
    TERMS: ClassVar[int] = 2_000_000

    def __call__(self, /, **values: Any) -> Mapping[str, Any]:
        return self.call(values)


def definition(kernel: Kernel) -> Definition | None:
    """The function that `kernel` was made from, if that happened in this process."""
    if kernel.states[0].step.name != "from_python":
        return None
    from xfbench.frontend.python.functions import reference_of

    call = reference_of(kernel)
    return call and Definition(call)


def _arguments(
    function: Callable[..., Any], known: Mapping[str, Any], inputs: Mapping[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """By name if the function's parameters are the kernel's names, else one dict, else in order."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        return list(inputs.values()), {}
    plain = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p for p in plain if p.default is p.empty]
    if all(p.name in known and p.kind is not p.POSITIONAL_ONLY for p in required):
        by_name = {p.name: known[p.name] for p in plain if p.name in known}
        if any(p.kind is p.VAR_KEYWORD for p in parameters):
            return [], {**inputs, **by_name}
        if by_name or not parameters:
            return [], by_name
    if len(required) == 1 and required[0].kind is not required[0].POSITIONAL_ONLY:
        return [_Arguments(inputs, known)], {}
    if len(required) in (0, len(inputs)):
        return list(inputs.values()), {}
    missing = next(p.name for p in required if p.name not in known)
    raise ArgumentError(f"reference= takes {missing!r}. {unknown_name('argument', missing, known)}")


class _Arguments(dict[str, Any]):
    """The inputs, which also answer for the sizes and outputs."""

    def __init__(self, inputs: Mapping[str, Any], known: Mapping[str, Any]) -> None:
        super().__init__(inputs)
        self.known = known

    def __missing__(self, name: str) -> Any:
        return self.known[name]


def _results(reference: Reference, kernel: Kernel, case: Case) -> Mapping[str, Any]:
    values = {**kernel.fixed, **case.sizes}
    if isinstance(reference, Kernel):
        return execute(reference.reference, case.inputs, {**values, **case.inputs}).values
    inputs = {name: value.copy() for name, value in case.inputs.items()}
    blank = {name: np.zeros_like(e.values) for name, e in case.expected.items()}
    known = {**values, **blank, **inputs}
    is_own = isinstance(reference, Definition)
    args, kwargs = ([], known) if is_own else _arguments(reference, known, inputs)
    try:
        with np.errstate(all="ignore"):
            try:
                result = reference(*args, **kwargs)
            except Exception:
                # One parameter of another name may be meant for the dict or for the only input.
                if not (len(inputs) == 1 and args and isinstance(args[0], _Arguments)):
                    raise
                result = reference(*inputs.values())
    except Exception as error:
        who = "the function" if is_own else "reference="
        raise ReferenceFailed(f"{who} raised {type(error).__name__}: {error}") from error
    if result is None:
        return {name: known[name] for name in case.expected}
    if isinstance(result, Mapping):
        return named(result, "The result of reference=")
    several = isinstance(result, tuple) and len(result) == len(case.expected)
    if not several and len(case.expected) != 1:
        raise ArgumentError(f"reference= must give a dict of the outputs {list(case.expected)}.")
    return dict(zip(case.expected, result if several else [result], strict=True))


def with_reference(case: Case, reference: Reference, kernel: Kernel, ulps: float = 64) -> Case:
    """`case`, expecting what `reference` gives. Outputs that it leaves out stay as they were."""
    expected = dict(case.expected)
    results = _results(reference, kernel, case)
    for name, result in results.items():
        if name not in expected and name not in case.inputs:
            raise ArgumentError(f"reference=: {unknown_name('output', name, expected)}")
        if name in expected:
            expected[name] = expected[name].replaced(_fitted(name, result, expected[name]), ulps)
    if not results.keys() & expected.keys():
        raise ArgumentError(f"reference= gives none of the outputs {list(expected)}.")
    return replace(case, expected=expected)


def _fitted(name: str, result: Any, expectation: Expectation) -> Any:
    values, like = np.asarray(result), expectation.values
    if kind_of(values.dtype) not in "biufc":
        raise ArgumentError(f"reference= gives no numbers for {name!r}.")
    if values.shape != like.shape and not (values.size == like.size <= 1):
        raise ReferenceFailed(
            f"reference= gives {name!r} the shape {values.shape}; the kernel's is {like.shape}."
        )
    # NumPy widens small integers in a sum, where the kernel's type wraps round.
    wraps = values.dtype.kind in "iu" and like.dtype.kind in "iu"
    return (values.astype(like.dtype) if wraps else values).reshape(like.shape)


def uninterpreted_case(
    kernel: Kernel,
    sizes: Mapping[str, int],
    given: Mapping[str, Any],
    reference: Reference,
    seed: int,
) -> Case:
    """A case too large for the interpreter. The mean length of its sums gives the tolerance."""
    inputs, types = valid_inputs(kernel, sizes, given, seed), kernel.types
    expected = {}
    for name, array in kernel.arrays.items():
        if array.is_output:
            start = inputs.get(name, np.zeros(logical_shape(array.shape, sizes), types[name]))
            expected[name] = Expectation(start, np.zeros(start.shape, bool), np.float64(1e-300))
    flops = analysis.counts(kernel, sizes).flops
    length = flops / max(1, sum(e.values.size for e in expected.values()))
    case = Case(sizes, "given" if given else "fractions", inputs, expected, flops)
    kept = (INSTRUCTIONS[tag].precision for tag in kernel.tags.values() if tag in INSTRUCTIONS)
    lost = max((4 * 2 ** (24 - bits) for bits in kept if bits), default=0)
    case = with_reference(case, reference, kernel, 64 + 16 * math.sqrt(length) + lost)
    # Nothing tells which elements are to be written, so all start with the values given to the
    # reference, and must end with its results.
    starts = {name: e.values for name, e in expected.items()}
    everywhere = {n: replace(e, written=np.ones_like(e.written)) for n, e in case.expected.items()}
    return replace(case, inputs={**inputs, **starts}, expected=everywhere)
