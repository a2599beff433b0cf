"""A schedule with parameters, which `tune` can search."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from xfbench.ir.kernel import Kernel


@dataclass(frozen=True)
class Family:
    """`schedule(kernel, **parameters)` applies ordinary steps.

    For a choice that makes no sense it returns None or raises an `xb.Error`.

    Attributes:
        space: The values of each parameter, with similar ones next to each other.
        starts: Choices to try first, the most promising first. A parameter that one leaves out
            is as in the family's fastest choice so far, or else as `completed` says.
        may_hang: Whether `schedule` is a user's, and so is run under a time limit.
        handicap: How many times as long as the best family's it is expected to take.
    """

    name: str
    schedule: Callable[..., Kernel | None]
    space: Mapping[str, Sequence[Any]]
    starts: Sequence[Mapping[str, Any]] = ()
    may_hang: bool = False
    handicap: float = 1.0

    def completed(self, start: Mapping[str, Any]) -> dict[str, Any]:
        """`start` with a value for every parameter: the first start's, or else the first."""
        given = {**(self.starts[0] if self.starts else {}), **start}
        return {name: given.get(name, values[0]) for name, values in self.space.items()}
