"""What an output should be, how far it may be off, and how a device's result differs from it."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.ir.types import DType, kind_of
from xfbench.runtime.device.memory import poison, same_bits
from xfbench.runtime.interpreter.rounding import SAFETY, precision
from xfbench.runtime.results import Mismatch

#: A bound that is more than this part of the values says little.
_LOOSE = 1e-2
#: How often a reference may round to 16 bits. Its sums are taken to be wider, as a kernel's are.
_HALF_ROUNDINGS = 8


@dataclass(frozen=True)
class Expectation:
    """One output of the reference.

    Attributes:
        tolerance: No correct result is further off. NaN where no bound is known.
        likely: Where the bound says little: how far off a result is likely to be at most.
        unstable: How many elements changed outright when rounding errors were stirred up.
    """

    values: NDArray[Any]
    written: NDArray[np.bool_]
    tolerance: Any
    likely: Any = None
    unstable: int = 0

    @staticmethod
    def bounded(values: NDArray[Any], written: Any, errors: Any) -> "Expectation":
        """From the interpreter's error bounds."""
        return Expectation(values, written, SAFETY * errors if errors.any() else np.float64(0))

    @property
    def scale(self) -> float:
        """The typical size of a written value."""
        sizes = _size(self.values)[self.written & np.isfinite(self.values)]
        return float(sizes.mean()) if sizes.size else 0.0

    @property
    def _looseness(self) -> float:
        """In 16 bits, a few roundings alone come to `_LOOSE`."""
        dtype = DType(self.values.dtype.name)
        return max(_LOOSE, 32 * float(precision(dtype).unit)) if dtype.is_half else _LOOSE

    def bluntness(self) -> float:
        """The mean tolerance, in roundings of a typical value. Unknown ones are left out."""
        if kind_of(self.values.dtype) not in "fc" or not np.any(self.tolerance):
            return 0.0
        relative = np.asarray(self.tolerance / (_size(self.values) + self.scale + 1e-300))
        known = relative[self.written & ~np.isnan(relative)]
        return (
            float(known.mean() / precision(self.values.dtype.name).unit) if known.size else math.inf
        )

    def loose(self) -> NDArray[np.bool_]:
        """The elements whose bound says little."""
        if not np.any(self.tolerance):
            return np.zeros(self.values.shape, bool)
        tight = self.tolerance <= self._looseness * (_size(self.values) + self.scale) + 1e-30
        return np.asarray(~tight & (self.tolerance != 0))

    def stirred(self, runs: list[tuple[NDArray[Any], Any]]) -> "Expectation":
        """With an estimate from the values and errors of runs that moved each rounded result.

        Worst-case bounds grow without end in a long recurrence, and are lost at each comparison
        of rounded values, though the results are usually stable.
        """
        loose = self.loose()
        if not loose.any():
            return self
        moved = np.maximum.reduce([_distance(v, self.values) + errors for v, errors in runs])
        unstable = loose & ~(moved <= self._looseness / 10 * (_size(self.values) + self.scale))
        likely = np.where(
            loose, np.inf if kind_of(self.values.dtype) in "fc" else 0.0, self.tolerance
        )
        if kind_of(self.values.dtype) in "fc" and (stable := loose & ~unstable).any():
            floor = np.median(moved[stable]) + precision(self.values.dtype.name).unit * self.scale
            likely = np.where(loose, 32 * (moved + floor), likely)
        likely = np.where(unstable, np.inf, likely)
        return replace(self, likely=likely, unstable=int(unstable.sum()))

    def replaced(self, values: NDArray[Any], ulps: float = 64) -> "Expectation":
        """With the values of a user's reference, which rounds in ways of its own."""
        # It cannot leave an element alone, so it is taken to do so where it agrees on the value.
        written = self.written | (_distance(values, self.values) != 0)
        slack = 0.0
        if kind_of(self.values.dtype) in "fc":
            finite = _size(values)[np.isfinite(values)]
            dtype = DType(self.values.dtype.name)
            coarse = _HALF_ROUNDINGS * precision(dtype).unit * dtype.is_half
            slack = (ulps * precision(dtype.arithmetic).unit + coarse) * finite.max(initial=0)
            slack = slack if np.any(self.tolerance) else min(slack, 0.25 + slack / ulps)
        likely = None if self.likely is None else self.likely + slack
        return Expectation(values, written, self.tolerance + slack, likely, self.unstable)

    def mismatch(
        self, name: str, got: NDArray[Any], before: NDArray[Any], overrun: int
    ) -> Mismatch | None:
        """How `got`, which held `before` at the start, differs. Both hold bool as bytes."""
        untouched, unsure = same_bits(got, before), np.isnan(self.tolerance)
        distance = _distance(got, self.values)
        off = distance > self.tolerance
        if self.likely is not None:
            suspect = (distance > self.likely) & self.written
            if suspect.sum() > self.unstable + self.loose().sum() // 100:
                off = off | suspect
        # Poison is NaN, and must not pass for a NaN that the reference computes.
        if kind_of(got.dtype) in "fc":
            off = off | (untouched & _is_poison(got) & ~unsure)
        unwritten = np.asarray(self.written & untouched & off)
        wrong = np.asarray(~untouched & np.where(self.written, off, ~unsure))
        if not (unwritten.any() or wrong.any() or overrun):
            return None
        shown = np.asarray(got != 0) if self.values.dtype == bool else got
        return Mismatch(name, wrong, unwritten, shown, self.values, overrun)


def _is_poison(data: NDArray[Any]) -> Any:
    return same_bits(data, np.full(data.shape, poison(data.dtype)))


def _size(data: NDArray[Any]) -> NDArray[np.float64]:
    wide = data if data.dtype.kind in "fc" else data.astype(np.float64)
    return np.asarray(np.abs(wide), np.float64)


def _distance(a: NDArray[Any], b: NDArray[Any]) -> NDArray[np.float64]:
    """`abs(a - b)`. NaN equals NaN and an infinity itself, and both are far from all else."""
    with np.errstate(all="ignore"):
        if kind_of(a.dtype) not in "fc" and kind_of(b.dtype) not in "fc":
            return np.asarray(a != b, np.float64)
        wide = np.result_type(a, b, np.float64)
        distance = np.asarray(np.abs(a.astype(wide) - b.astype(wide)))
        if np.isfinite(distance).all():
            return distance
        equal = (a == b) | (np.isnan(a) & np.isnan(b))
        if wide.kind == "c":
            # Which part of a complex number overflows first depends on the formula.
            equal = equal | (~np.isfinite(a) & ~np.isfinite(b))
        return np.where(equal, 0.0, np.where(np.isnan(distance), np.inf, distance))
