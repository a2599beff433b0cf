"""What a benchmark is, and what it reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Options:
    """What the command line chose.

    Attributes:
        device: An `xfbench` device of the kind that the row needs, or None if it needs none.
        budget: The seconds to tune each kernel for; None leaves it to the row.
        loopy_python: The interpreter of an environment that has loopy, if there is one.
    """

    device: Any = None
    budget: float | None = None
    loopy_python: str | None = None


@dataclass(frozen=True)
class Result:
    """One line of the table. Less is better, so `ratio` is the peer's figure over ours.

    `theirs` is None if the peer is missing. `target` is the least ratio that is good enough.
    """

    work: str
    ours: float
    peer: str
    theirs: float | None
    target: float | None = None
    unit: Literal["s", "µs", "MB"] = "s"
    note: str = ""

    @property
    def ratio(self) -> float | None:
        """How many times better than the peer."""
        return None if self.theirs is None or not self.ours else self.theirs / self.ours


@dataclass(frozen=True)
class Row:
    """A benchmark, by the name that the command line knows, and the device that it needs."""

    name: str
    needs: Literal["gpu", "cpu", ""]
    measure: Callable[[Options], Iterable[Result]]
