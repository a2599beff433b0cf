"""What `check` and `benchmark` give."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.device import Device
from xfbench.display import Displayed

if TYPE_CHECKING:
    from xfbench.verify import Verdict

EXTREME = "extreme values"


def sizes_text(sizes: Mapping[str, int]) -> str:
    """Such as "n = 3, m = 4"."""
    return ", ".join(f"{name} = {value}" for name, value in sizes.items())


def seconds_text(seconds: float) -> str:
    """A time with three digits and a fitting unit."""
    units = ((86400, "days"), (3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"))
    scale, unit = next((u for u in units if seconds >= 0.9995 * u[0]), (1e-6, "µs"))
    value = seconds / scale
    return f"{value:.3g} {unit}" if value < 999.5 else f"{value:,.0f} {unit}"


def element_text(name: str, index: tuple[int, ...]) -> str:
    """Such as "a[1, 2]"."""
    return f"{name}[{', '.join(map(str, index))}]" if index else name


@dataclass(frozen=True, repr=False, eq=False)
class Mismatch(Displayed):
    """How one array differs from the reference. The arrays have its logical shape.

    Attributes:
        wrong: The elements that were written and differ.
        unwritten: The elements that should have been written and were not. None is in `wrong`.
        overrun: How many elements were written outside the array, past its ends or in its padding.
        poisoned: False for an input, of which an element that is written with the value it had
            looks unwritten.
    """

    array: str
    wrong: NDArray[np.bool_]
    unwritten: NDArray[np.bool_]
    got: NDArray[Any]
    expected: NDArray[Any]
    overrun: int = 0
    poisoned: bool = True

    def elements(self, limit: int = 3) -> list[tuple[int, ...]]:
        """The indices of the first elements that are wrong or unwritten."""
        return _first(self.wrong | self.unwritten, limit)

    def __str__(self) -> str:
        parts = []
        total = self.wrong.size
        if count := int(self.unwritten.sum()):
            shown = ", ".join(element_text(self.array, i) for i in _first(self.unwritten, 3))
            verb = "was" if count == 1 else "were"
            verb += "" if self.poisoned else " left unchanged, as if"
            more = ", ..." if count > 3 else ""
            parts.append(f"{count} of {total} elements {verb} never written: {shown}{more}")
        if count := int(self.wrong.sum()):
            shown = "; ".join(
                f"{element_text(self.array, i)} is {self.got[i]!s}, not {self.expected[i]!s}"
                for i in _first(self.wrong, 3)
            )
            verb = "differs" if count == 1 else "differ"
            parts.append(f"{count} of {total} elements {verb}: {shown}{'; ...' * (count > 3)}")
        if self.overrun:
            parts.append(f"{self.overrun} written out of bounds")
        return "\n".join(f"{self.array}: {part}" for part in parts)


def _first(mask: NDArray[np.bool_], limit: int) -> list[tuple[int, ...]]:
    flat = np.flatnonzero(mask)[:limit]
    return [tuple(map(int, np.unravel_index(i, mask.shape))) if mask.ndim else () for i in flat]


@dataclass(frozen=True, repr=False, eq=False)
class Trial(Displayed):
    """One run on the device.

    Attributes:
        data: "whole numbers", "fractions", "extreme values" or "given".
        error: Why the run gave no result, such as a crash.
        reports: What Oclgrind found.
    """

    sizes: Mapping[str, int]
    data: str
    mismatches: tuple[Mismatch, ...] = ()
    error: str = ""
    reports: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether nothing was wrong."""
        return not (self.mismatches or self.error or self.reports)

    def __str__(self) -> str:
        head = f"With {sizes_text(self.sizes)}" if self.sizes else "On the device"
        head += f", on {EXTREME}" * (self.data == EXTREME)
        faults = [*map(str, self.mismatches), self.error, *self.reports]
        lines = [f"  {line}" for fault in faults for line in fault.splitlines()]
        return "\n".join([f"{head}:", *lines]) if lines else f"{head}: matches."


@dataclass(frozen=True, repr=False, eq=False)
class Check(Displayed):
    """The outcome of `check`. It is true if `ok`.

    Attributes:
        trials: Every run, in order.
        first_bad_step: The start of the unbroken run of failing states that ends at the kernel.
        verdict: What the proof says of the kernel.
        disagreement: Where proof and device disagree, what that means.
        notes: Anything else worth knowing, such as sizes that had to be left out.
    """

    device: Device
    trials: tuple[Trial, ...]
    first_bad_step: int | None = None
    bad_step_text: str = ""
    verdict: Verdict | None = None
    disagreement: str = ""
    notes: tuple[str, ...] = ()
    reference: Literal["interpreter", "user"] = "interpreter"
    sanitized: bool = False
    build_log: str = ""

    @property
    def ok(self) -> bool:
        """Whether every run matched the reference."""
        return not self.failures

    @property
    def failures(self) -> tuple[Trial, ...]:
        """The runs that did not match."""
        return tuple(trial for trial in self.trials if not trial.ok)

    @property
    def mismatches(self) -> tuple[Mismatch, ...]:
        """The arrays that differ in the first run in which any does."""
        return next((trial.mismatches for trial in self.trials if trial.mismatches), ())

    @property
    def sizes(self) -> tuple[Mapping[str, int], ...]:
        """The sizes that were tried."""
        return tuple({tuple(t.sizes.items()): t.sizes for t in self.trials}.values())

    @property
    def summary(self) -> str:
        """One sentence. It says "matches" only if the check passed."""
        runs = f"{len(self.trials)} run{'s' * (len(self.trials) != 1)} on {self.device.title}"
        if self.ok:
            clean = " Oclgrind found nothing." if self.sanitized else ""
            return f"The result matches the reference in {runs}.{clean}"
        return f"The check fails in {len(self.failures)} of {runs}."

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        lines = [self.summary, *map(str, self.failures[:1])]
        if self.first_bad_step is not None:
            lines.append(f"The first bad step is step {self.first_bad_step}, {self.bad_step_text}.")
        return "\n".join(filter(None, [*lines, self.disagreement, *self.notes]))


@dataclass(frozen=True, repr=False)
class Timing(Displayed):
    """The outcome of `benchmark`.

    Attributes:
        times: The device's time for each repeat, in seconds, over all launches.
        flops, bytes: The original's operations and the size of what it reads and writes.
    """

    device: Device
    sizes: Mapping[str, int]
    times: tuple[float, ...]
    flops: int = 0
    bytes: int = 0
    launches: int = 1
    build_log: str = field(default="", compare=False)

    @property
    def median(self) -> float:
        """The median time in seconds."""
        return float(np.median(self.times))

    @property
    def minimum(self) -> float:
        """The shortest time in seconds."""
        return min(self.times)

    @property
    def quartiles(self) -> tuple[float, float]:
        """The times between which the middle half of the repeats lie."""
        low, high = np.percentile(self.times, [25, 75])
        return float(low), float(high)

    @property
    def spread(self) -> float:
        """The interquartile range in seconds."""
        low, high = self.quartiles
        return high - low

    @property
    def repeats(self) -> int:
        """How many runs were timed."""
        return len(self.times)

    @property
    def gflops(self) -> float:
        """GFLOP/s at the median time; 0 if nothing ran."""
        return self.flops / self.median / 1e9 if self.median else 0.0

    @property
    def gbytes(self) -> float:
        """GB/s at the median time; 0 if nothing ran."""
        return self.bytes / self.median / 1e9 if self.median else 0.0

    def __str__(self) -> str:
        where = f" with {sizes_text(self.sizes)}" if self.sizes else ""
        rates = [_rate(self.gflops, "GFLOP/s"), _rate(self.gbytes, "GB/s")]
        return (
            f"{seconds_text(self.median)} (spread {seconds_text(self.spread)}, {self.repeats} "
            f"run{'s' * (self.repeats != 1)}), {', '.join(rates)} on {self.device.title}{where}"
        )


def _rate(value: float, unit: str) -> str:
    return f"{value:.3g} {unit}" if value < 100 else f"{value:,.0f} {unit}"
