"""Test cases: inputs that suit a kernel, and what the reference interpreter makes of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from xfbench.analysis.arguments import nearest_allowed
from xfbench.caching import Cache
from xfbench.errors import Error
from xfbench.ir.expr import Call, Reduce
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.traverse import walk
from xfbench.runtime.checking.data import (
    FRACTIONS,
    NARROWINGS,
    ORDERED,
    WHOLE,
    Recipe,
    random_inputs,
)
from xfbench.runtime.checking.expectation import Expectation
from xfbench.runtime.checking.indices import address_slice, require_in_range, roles
from xfbench.runtime.checking.trial_sizes import shrunk
from xfbench.runtime.interpreter import Budget, OutOfRange, OverBudget, execute, shapes_within

T = TypeVar("T")
#: For sizes that `check` picks, and for those that it is given: about a second, and twenty.
OWN_BUDGET = Budget(work=2e8, terms=1e8, elements=4e6)
GIVEN_BUDGET = Budget(work=5e9, terms=2e11, elements=1e8)
_SAMPLE_SIZE = 9
#: Data is good enough if its tolerance is no more than this many roundings.
_SHARP = 400
#: Whole numbers that give no exact result add little, and are tried only up to this many terms.
_FEW_TERMS = 500


@dataclass(frozen=True)
class Case:
    """Sizes, inputs and scalars, and the outputs that they must give."""

    sizes: Mapping[str, int]
    data: str
    inputs: Mapping[str, Any]
    expected: Mapping[str, Expectation]
    terms: float

    @property
    def nbytes(self) -> int:
        """Roughly the memory that it takes."""
        outputs = sum(e.values.nbytes + 17 * e.values.size for e in self.expected.values())
        return int(outputs + sum(value.nbytes for value in self.inputs.values()))

    def endless(self) -> float:
        """The share of its outputs that are not finite."""
        outputs = self.expected.values()
        total = max(1, sum(int(e.written.sum()) for e in outputs))
        return sum(int((~np.isfinite(e.values)).sum()) for e in outputs) / total

    def is_exact(self) -> bool:
        """Whether some output must come out bit for bit."""
        return any(not np.any(e.tolerance) for e in self.expected.values())

    def bluntness(self) -> float:
        """The largest `Expectation.bluntness` of its outputs."""
        return max((e.bluntness() for e in self.expected.values()), default=0.0)


def _first_valid(
    kernel: Kernel,
    sizes: Mapping[str, int],
    recipe: Recipe,
    given: Mapping[str, Any],
    attempt: Callable[[dict[str, Any]], T],
) -> tuple[dict[str, Any], T]:
    """Inputs and `attempt(inputs)`, with indices narrowed until they are in range."""
    while True:
        inputs = random_inputs(kernel, sizes, recipe, given)
        try:
            return inputs, attempt(inputs)
        except OutOfRange:
            recipe = replace(recipe, narrowing=recipe.narrowing + 1)
            if recipe.narrowing == NARROWINGS or roles(kernel).keys() <= given.keys():
                raise


def interpreted(
    kernel: Kernel, sizes: Mapping[str, int], data: str, inputs: Mapping[str, Any], budget: Budget
) -> Case:
    """The case of these inputs, for which `data` is the word."""
    outcome = execute(kernel, inputs, {**sizes, **inputs}, budget, track=True)
    expected = {
        name: Expectation.bounded(values, outcome.written[name], outcome.errors[name])
        for name, values in outcome.values.items()
    }
    return Case(sizes, data, inputs, expected, outcome.terms)


def _case(
    kernel: Kernel,
    sizes: Mapping[str, int],
    recipe: Recipe,
    given: Mapping[str, Any],
    budget: Budget,
) -> Case:
    # This fails before any data is made, if the arrays are too large.
    shapes_within(kernel, sizes, budget)
    kind = "whole numbers" if recipe.family in WHOLE else "fractions"
    attempt = partial(interpreted, kernel, sizes, kind, budget=budget)
    inputs, case = _first_valid(kernel, sizes, recipe, given, attempt)
    return replace(case, data="given") if len(given) == len(inputs) > 0 else case


def _best_case(
    kernel: Kernel,
    sizes: Mapping[str, int],
    recipes: Sequence[Recipe],
    given: Mapping[str, Any],
    budget: Budget,
    picky: bool,
) -> tuple[Case, Recipe]:
    """The first case whose outputs are finite, and if `picky` well bounded. Else the best."""
    found: list[tuple[tuple[float, float], int, Case]] = []
    failure = None
    for number, recipe in enumerate(recipes):
        try:
            case = _case(kernel, sizes, recipe, given, budget)
        except OutOfRange as error:
            failure = failure or error
            continue
        flaws = case.endless(), case.bluntness() if picky else 0.0
        if case.data == "given" or not (flaws[0] or flaws[1] > _SHARP):
            return case, recipe
        found.append((flaws, number, case))
    if not found:
        raise failure or OutOfRange("There is no data to try.")
    _, number, case = min(found, key=lambda entry: entry[:2])
    return case, recipes[number]


_samples = Cache[tuple[str, bool]](256)


def _sampled(kernel: Kernel, families: Sequence[str]) -> tuple[str, bool]:
    """The family that does best at small sizes, and whether it gives any output exactly."""

    def sample() -> tuple[str, bool]:
        sizes = nearest_allowed(kernel, dict.fromkeys(kernel.sizes, _SAMPLE_SIZE), {})
        with suppress(Error):
            if sizes is not None:
                recipes = [Recipe(family) for family in families]
                case, recipe = _best_case(kernel, sizes, recipes, {}, OWN_BUDGET, True)
                return recipe.family, case.is_exact()
        return families[0], True

    return _samples.fetch((kernel.fingerprint, families[0]), sample)


def _stirred(kernel: Kernel, case: Case) -> Case:
    if not any(expectation.loose().any() for expectation in case.expected.values()):
        return case
    values, budget = {**case.sizes, **case.inputs}, Budget(work=GIVEN_BUDGET.work)
    try:
        runs = [execute(kernel, case.inputs, values, budget, jitter=way) for way in (1, -1)]
    except (OutOfRange, OverBudget):
        return case
    expected = {
        name: expectation.stirred([(run.values[name], run.errors[name]) for run in runs])
        for name, expectation in case.expected.items()
    }
    return replace(case, expected=expected)


def _kinds_of_data(kernel: Kernel) -> Iterator[Sequence[str]]:
    yield from (FRACTIONS, WHOLE)
    nodes = (
        node for statement in without_rules(kernel).assignments for node in walk(statement.value)
    )
    for node in nodes:
        name = node.op if isinstance(node, Reduce) else isinstance(node, Call) and node.function
        if name in ("min", "max"):
            yield from ((family,) for family in ORDERED)
            return


def cases_at(
    kernel: Kernel, sizes: Mapping[str, int], given: Mapping[str, Any], seed: int, budget: Budget
) -> list[Case]:
    """A case for each kind of data, or one if all data is given."""
    cases: list[Case] = []
    with np.errstate(all="ignore"):
        for families in _kinds_of_data(kernel):
            best, exact = _sampled(kernel, families)
            if cases and families == WHOLE and not exact and cases[0].terms > _FEW_TERMS:
                continue
            recipes = [Recipe(family, seed) for family in dict.fromkeys((best, *families))]
            try:
                case, _ = _best_case(kernel, sizes, recipes, given, budget, False)
                if families == WHOLE and exact and not case.is_exact():
                    # Sums and products of 1 and -1 stay exact the longest.
                    signs = _case(kernel, sizes, Recipe("signs", seed), given, budget)
                    case = signs if signs.is_exact() else case
            except OutOfRange as error:
                failure = error
                continue
            cases.append(_stirred(kernel, case))
            if case.data == "given" or not case.terms or not case.inputs:
                break
    if not cases:
        raise failure
    # Whole numbers do not suit every kernel, and NaN for NaN would compare nothing.
    usable = [case for case in cases if case.endless() < 0.5] or cases
    return sorted(usable, key=lambda case: case.data != "whole numbers")


def cases_near(
    kernel: Kernel,
    sizes: Mapping[str, int],
    pinned: Mapping[str, int],
    given: Mapping[str, Any],
    seed: int,
    budget: Budget,
) -> list[Case]:
    """`cases_at`, with the sizes that are not `pinned` cut down until the interpreter copes."""
    wish = dict(sizes)
    while True:
        try:
            return cases_at(kernel, sizes, given, seed, budget)
        except OverBudget:
            smaller: Mapping[str, int] | None = sizes
            while smaller == sizes and wish != (wish := shrunk(wish, pinned)):
                smaller = nearest_allowed(kernel, wish, pinned)
            if smaller is None or smaller == sizes:
                if budget.work >= GIVEN_BUDGET.work:
                    raise
                budget = GIVEN_BUDGET
            else:
                sizes = smaller


def valid_inputs(
    kernel: Kernel, sizes: Mapping[str, int], given: Mapping[str, Any], seed: int = 0
) -> dict[str, Any]:
    """`given`, and random fractions for the rest, with which the kernel stays inside its arrays."""
    with np.errstate(all="ignore"):
        recipe = Recipe(_sampled(kernel, FRACTIONS)[0], seed)
    if sliced := address_slice(kernel):
        attempt = partial(require_in_range, sliced, sizes)
        return _first_valid(kernel, sizes, recipe, given, attempt)[0]
    return random_inputs(kernel, sizes, recipe, given)


def make_inputs(
    kernel: Kernel, sizes: Mapping[str, int] | None = None, seed: int = 0
) -> dict[str, Any]:
    """Random inputs and scalars that suit `kernel` at `sizes`."""
    return valid_inputs(kernel.reference, sizes or {}, {}, seed)
