"""Where the interpreter stands, and how much work it may still do."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from xfbench.errors import LimitError
from xfbench.runtime.interpreter.memory import Store
from xfbench.runtime.interpreter.rounding import jittered
from xfbench.runtime.interpreter.values import Value

#: How many iterations run side by side at most. Their arrays should stay in the cache.
LANES = 2**17
#: What one NumPy call costs, in lanes.
OVERHEAD = 1200


class OverBudget(LimitError):
    """The interpreter would take too long."""


@dataclass
class Budget:
    """Limits that depend on no clock, so that every machine makes the same choices.

    Attributes:
        work: Operations on one lane. Each takes a few nanoseconds.
        terms: Instances and terms, which a device must get through as well.
        elements: The size of all arrays together.
    """

    work: float = math.inf
    terms: float = math.inf
    elements: float = math.inf


@dataclass
class Timeline:
    """The arrays at the end of each iteration of `loops`, which a reduction shares with others."""

    loops: tuple[str, ...]
    times: list[tuple[float, ...]] = field(default_factory=list)
    memories: list[dict[str, Store]] = field(default_factory=list)

    def time(self, values: dict[str, Any], end: float = math.inf) -> tuple[float, ...]:
        """The end of the iteration `values`, which may leave inner loops open."""
        depth = next((d for d, loop in enumerate(self.loops) if loop not in values), None)
        return (*(int(values[loop]) for loop in self.loops[:depth]), end)

    def memory(self, values: dict[str, Any]) -> dict[str, Store]:
        """The arrays as the iteration `values` leaves them."""
        return self.memories[bisect.bisect_right(self.times, self.time(values)) - 1]


@dataclass
class Run:
    """What is shared by all of one execution.

    Attributes:
        track: Whether error bounds are computed.
        jitter: If not 0, results move in this direction by their bounds rather than carry them.
    """

    memory: dict[str, Store]
    budget: Budget
    track: bool = False
    jitter: int = 0
    timeline: Timeline | None = None
    recording: dict[object, Timeline] = field(default_factory=dict)
    work: float = 0
    terms: float = 0

    def spend(self, work: float, terms: float = 0) -> None:
        """Account for work that is about to be done."""
        self.work += work
        self.terms += terms
        if self.work > self.budget.work or self.terms > self.budget.terms:
            raise OverBudget("These sizes are too large for the reference interpreter.")

    def result(self, data: Any, error: Any) -> Value:
        """The value that a rounded operation gives."""
        return jittered((data, error), self.jitter) if self.jitter else (data, error)


@dataclass(slots=True)
class Lanes:
    """Iterations that run side by side.

    Each loop that is spread out has an axis of `grid`, the innermost first, so that NumPy's
    broadcasting extends an outer value over inner loops. Lanes outside `mask` hold nonsense.
    """

    run: Run
    values: dict[str, Any]
    grid: tuple[int, ...] = ()
    mask: Any = True

    def where(self, mask: Any) -> Lanes:
        """The same iterations under another mask."""
        return Lanes(self.run, self.values, self.grid, mask)

    def spend(self, operations: int) -> None:
        """Account for an instance or term of so many operations in each lane."""
        lanes = math.prod(self.grid)
        self.run.spend(operations * (lanes + OVERHEAD), lanes)

    def capacity(self, weight: int = 1) -> int:
        """How many iterations of one more loop fit beside these, at `weight` elements each."""
        return max(1, LANES // (math.prod(self.grid) * weight))

    def spread(self, loop: str, first: Any, count: int) -> Lanes:
        """`count` iterations of `loop` side by side."""
        steps = np.arange(count).reshape(-1, *[1] * len(self.grid))
        return Lanes(self.run, {**self.values, loop: first + steps}, (count, *self.grid), self.mask)

    def batches(self, loop: str, first: Any, count: int, width: int) -> Iterator[Lanes]:
        """The iterations of `loop`, `width` at a time. A batch of one gets no axis."""
        run, start = self.run, self.run.work
        for done in range(0, count, width):
            if done and (run.work - start) * (count - done) / done > 1.5 * run.budget.work:
                run.spend(math.inf)
            run.spend(OVERHEAD / 4)
            if min(width, count - done) > 1:
                yield self.spread(loop, first + done, min(width, count - done))
            else:
                yield Lanes(run, {**self.values, loop: first + done}, self.grid, self.mask)
