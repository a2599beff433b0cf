"""What `roofline`, `advise` and `tune` return."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from xfbench.analysis.results import Costs, table, values_text
from xfbench.display import Displayed
from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel, Step
from xfbench.ir.steps import apply_step


def _time_text(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e3:.4g} ms"


@dataclass(frozen=True)
class Ceilings:
    """What a device was measured to reach, in operations on `dtype` and bytes per second."""

    device: str
    dtype: str
    flops: float
    bandwidth: float

    def attainable(self, intensity: float) -> float:
        """The height of the roof at so many operations per byte."""
        return min(self.flops, self.bandwidth * intensity)


@dataclass(frozen=True)
class RooflinePoint:
    """The kernel after step number `step`. `note` says why it has no time, if it has none."""

    step: int
    label: str
    costs: Costs | None
    seconds: float | None
    note: str = ""

    @property
    def intensity(self) -> float | None:
        """Executed operations for each byte asked of global memory."""
        moved = self.costs.moved_bytes["global"] if self.costs else 0
        return self.costs.executed_flops / moved if self.costs and moved else None

    @property
    def flops_per_second(self) -> float | None:
        """Executed operations per second."""
        return self.costs.executed_flops / self.seconds if self.costs and self.seconds else None


@dataclass(frozen=True)
class Usage:
    """How much of a resource the kernel needs. `available` is None if the device names no limit."""

    resource: str
    needed: int
    available: int | None

    def __str__(self) -> str:
        limit = "" if self.available is None else f" of {self.available:,}"
        return f"{self.resource}: {self.needed:,}{limit}"


@dataclass(frozen=True, repr=False)
class Roofline(Displayed):
    """Each step of a history under the ceilings of a device, and what the last one needs of it."""

    ceilings: Ceilings
    sizes: Mapping[str, int]
    points: tuple[RooflinePoint, ...]
    usage: tuple[Usage, ...]

    def __str__(self) -> str:
        top = self.ceilings
        rows = [("step", "", "time", "FLOP/byte", "GFLOP/s", "")]
        for p in self.points:
            intensity = "-" if p.intensity is None else f"{p.intensity:.3g}"
            rate = "-" if p.flops_per_second is None else f"{p.flops_per_second / 1e9:.4g}"
            rows.append((str(p.step), p.label[:50], _time_text(p.seconds), intensity, rate, p.note))
        head = f"{top.flops / 1e9:,.0f} GFLOP/s in {top.dtype}, {top.bandwidth / 1e9:,.0f} GB/s"
        return "\n".join([f"{top.device}: {head}", table(rows), *map(str, self.usage)])


@dataclass(frozen=True, repr=False)
class Advice(Displayed):
    """Something that slows a kernel, and the steps that mend it. `title` fits on a button."""

    kind: str
    title: str
    message: str
    steps: tuple[Step, ...]

    def apply(self, kernel: Kernel) -> Kernel:
        """The kernel after the steps."""
        for step in self.steps:
            kernel = apply_step(kernel, step.name, step.arguments)
        return kernel

    def __str__(self) -> str:
        return "\n".join([f"{self.title}. {self.message}", *(f"    {s}" for s in self.steps)])


class Advices(Displayed, tuple[Advice, ...]):
    """A sequence of `Advice`, the most promising first."""

    def __str__(self) -> str:
        return "\n".join(map(str, self)) or "No advice."


Ending = Literal["running", "budget", "interrupt", "exhausted"]
Outcome = Literal["timed", "skipped", "refuted", "unproved", "wrong", "crashed", "timed out"]


@dataclass(frozen=True)
class Trial:
    """One choice of parameters. Only a "timed" one has `seconds`; `message` explains the others.

    Attributes:
        device: The kind of device that ran it. Times from different kinds are never compared.
        elapsed: Seconds into the search at which it ended.
        cached: It comes from an earlier search.
        verified: It was proved and checked, as every winner is.
    """

    family: str
    parameters: Mapping[str, Any]
    outcome: Outcome
    seconds: float | None = None
    message: str = ""
    device: str = ""
    elapsed: float = 0.0
    cached: bool = False
    verified: bool = False


@dataclass(frozen=True)
class Winner:
    """The fastest schedule on one kind of device that was proved and checked."""

    kernel: Kernel
    trial: Trial


@dataclass(frozen=True, repr=False)
class Tuning(Displayed):
    """A search, finished or under way.

    Attributes:
        winners: For each kind of device that took part, its winner.
        state: "running", or what ended it: the "budget", an "interrupt", or an "exhausted" space.
        given: The trial of the kernel as it was given. It has no time if that would take long.
    """

    sizes: Mapping[str, int]
    budget: float
    elapsed: float
    trials: tuple[Trial, ...]
    winners: Mapping[str, Winner]
    state: Ending
    given: Trial | None = None

    @property
    def winner(self) -> Winner:
        """The one winner. It is an error if there is none, or if several kinds of device ran."""
        if len(self.winners) > 1:
            raise ArgumentError(
                f"Times from {' and '.join(self.winners)} cannot be ranked together. "
                "Take the winner for one of them from .winners."
            )
        if not self.winners:
            raise ArgumentError(f"The search has no proved and checked schedule.\n{self}")
        return next(iter(self.winners.values()))

    @property
    def best(self) -> Kernel:
        """The winner's kernel."""
        return self.winner.kernel

    @property
    def parameters(self) -> Mapping[str, Any]:
        """The winner's parameters."""
        return self.winner.trial.parameters

    @property
    def median(self) -> float | None:
        """The winner's time in seconds."""
        return self.winner.trial.seconds

    @property
    def speedup(self) -> float | None:
        """The given kernel's time over the winner's. None if the given kernel has no time."""
        return self._speedup(self.winner.trial)

    def _speedup(self, trial: Trial) -> float | None:
        given = self.given
        if given is None or given.seconds is None or given.device != trial.device:
            return None
        return given.seconds / trial.seconds if trial.seconds else 1.0

    def _beside_given(self, trial: Trial) -> str:
        if trial.family == "as_given":
            return "It is the kernel as given: no faster schedule was found."
        chosen = f"It is {trial.family}({values_text(trial.parameters)})"
        if (speedup := self._speedup(trial)) and self.given:
            ratio = f"{speedup:.2f}" if speedup < 10 else f"{speedup:,.0f}"
            time = _time_text(self.given.seconds)
            return f"{chosen}, {ratio} times as fast as the kernel given ({time})."
        if self.given and self.given.outcome == "timed out":
            return f"{chosen}. The kernel given is too slow to be timed within the budget."
        return f"{chosen}."

    def __str__(self) -> str:
        groups: dict[str, list[Trial]] = {}
        for trial in self.trials:
            groups.setdefault(trial.outcome, []).append(trial)
        tally = ", ".join(f"{len(trials)} {outcome}" for outcome, trials in groups.items())
        ending = {
            "running": "running",
            "budget": "the budget is spent",
            "interrupt": "interrupted",
            "exhausted": "nothing is left to try",
        }[self.state]
        count = f"{len(self.trials)} trial{'s' * (len(self.trials) != 1)}"
        sizes = f" with {values_text(self.sizes)}" if self.sizes else ""
        lines = [f"{count} in {self.elapsed:.1f} s{sizes} ({tally or 'none'}); {ending}."]
        for device, winner in self.winners.items():
            trial = winner.trial
            lines.append(
                f"Best on {device}: {_time_text(trial.seconds)}, proved and checked. "
                + self._beside_given(trial)
            )
        if not self.winners:
            firsts = (trials[0] for trials in groups.values() if trials[0].message)
            lines += [f"{t.outcome} ({values_text(t.parameters)}): {t.message}" for t in firsts]
        return "\n".join(lines)
