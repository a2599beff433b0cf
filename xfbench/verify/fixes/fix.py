"""A fix, as data: an edit of a kernel's history."""

from __future__ import annotations

from dataclasses import dataclass

from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel, Step
from xfbench.ir.steps import apply_step


@dataclass(frozen=True)
class Fix:
    """Steps that mend a refuted kernel. The mended kernel was proved before this was offered.

    Attributes:
        steps: The steps to add.
        at: The number that the first of them gets. The steps from there on are replayed after them.
        replaces: How many steps, from number `at` on, give way to `steps`.
        advice: The same in words.
    """

    steps: tuple[Step, ...]
    at: int
    replaces: int = 0
    advice: str = ""

    def apply(self, kernel: Kernel) -> Kernel:
        """The mended kernel. `kernel` is the one that the fix was found for."""
        if not isinstance(kernel, Kernel) or self.at + self.replaces > kernel.next_step:
            steps = self.at + self.replaces - 1
            raise ArgumentError(
                f"This fix is for a kernel with at least {steps} step{'s' * (steps > 1)}."
            )
        mended = kernel.states[self.at - 1]
        for step in (*self.steps, *kernel.history[self.at + self.replaces :]):
            mended = apply_step(mended, step.name, step.arguments)
        return mended

    def __str__(self) -> str:
        return self.advice
