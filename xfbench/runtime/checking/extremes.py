"""Cases with the extreme values of each type, in the inputs in which the kernel can take them."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from xfbench.ir.kernel import Kernel
from xfbench.ir.types import DType, kind_of
from xfbench.runtime.checking.cases import OWN_BUDGET, Case, interpreted
from xfbench.runtime.checking.indices import roles
from xfbench.runtime.interpreter import OutOfRange, OverBudget
from xfbench.runtime.results import EXTREME

#: The share of the elements that are extreme, and the floats among them. No share means a few,
#: which leave most sums finite. Words name attributes of `np.finfo`.
_MIXES = (
    (None, (np.nan, np.inf, -np.inf, 0.0, -0.0)),
    (0.6, (np.nan, np.inf, -np.inf, 0.0, -0.0)),
    (0.4, ("max", "min", "tiny")),
    (1.0, (np.nan,)),
)
#: So few terms may miss a pair of values, and get each mix thrice.
_FEW_TERMS = 50


def _spiked(rng: np.random.Generator, data: Any, share: float, floats: Sequence[Any]) -> Any:
    if kind_of(data.dtype) == "f":
        limits = DType(data.dtype.name).limits
        values = [getattr(limits, x) if isinstance(x, str) else x for x in floats]
    else:
        least, greatest = np.iinfo(data.dtype).min, np.iinfo(data.dtype).max
        values = [least, greatest, least + 1, greatest - 1, greatest // 2 + 1, 0]
    spiked, places = np.array(data), np.flatnonzero(rng.random(data.size) < share)
    # Each value comes in its turn, so that a short array gets them all.
    np.put(spiked, rng.permutation(places), rng.permutation(np.array(values, data.dtype)))
    return spiked[()]


def extreme_cases(
    kernel: Kernel, case: Case, names: Collection[str], regrouped: bool, seed: int
) -> list[Case]:
    """`case` with extreme values in the inputs `names`.

    An input that steers gets them only if the kernel then stays in its arrays and its loops stay
    short, as with a hash or a clipped bound. Of the floats, only NaN keeps to the laws of real
    numbers, by which a `regrouped` kernel is proved.
    """
    rng, steering = np.random.default_rng(seed), roles(kernel)
    groups = [[n for n in names if n not in steering], *([n] for n in names if n in steering)]
    longest = max(max(np.shape(case.inputs[name]), default=1) for name in names)
    budget = replace(OWN_BUDGET, terms=100 * case.terms + 10_000)
    found = []
    for share, floats in _MIXES * (3 if case.terms < _FEW_TERMS else 1):
        last, mix = case, (share or 1 / (longest + 2), (np.nan,) if regrouped else floats)
        for group in filter(None, groups):
            spiked = {name: _spiked(rng, case.inputs[name], *mix) for name in group}
            with suppress(OutOfRange, OverBudget), np.errstate(all="ignore"):
                last = interpreted(kernel, case.sizes, EXTREME, {**last.inputs, **spiked}, budget)
        found += [last] * (last is not case)
    return found
