"""A search under way: its trials, its winners and its clock."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from xfbench import runtime, workers
from xfbench.errors import Error, WorkerError, notify, quietly
from xfbench.ir.kernel import Kernel
from xfbench.tuning.attempt import Job, attempt, within_time
from xfbench.tuning.family import Family
from xfbench.tuning.journal import Journal, is_amount
from xfbench.tuning.results import Ending, Trial, Tuning, Winner
from xfbench.tuning.search import Choice, Search

#: The seconds past the budget, or past an interrupt, that a search may take to get a winner.
_GRACE = 10.0
#: Proving and checking take as long as several trials. So until the end, a schedule gets them
#: only if its time is below this share of the winner's, and they have not yet taken more than
#: this share of the search.
_WORTH_VERIFYING, _TIME_FOR_VERIFYING = 0.8, 0.25


@dataclass(frozen=True)
class Request:
    """The checked arguments of `tune`."""

    kernel: Kernel
    sizes: Mapping[str, int]
    budget: float
    device: Any
    inputs: Mapping[str, Any] | None
    executor: Executor | None
    jobs: int
    seed: int


class Campaign:
    """Runs one search. Its clock starts when it is made."""

    def __init__(
        self, request: Request, journal: Journal, report: Callable[[Tuning], object]
    ) -> None:
        self.request, self.journal, self.report = request, journal, report
        self.start = time.monotonic()
        self.search = Search((), request.seed)
        self.trials: dict[tuple[Choice, str], Trial] = {}
        self.winners: dict[str, Winner] = {}
        self.programs: set[str] = set()
        self.pending: dict[Future[Trial], tuple[Choice, Job]] = {}
        self.confirmed: set[tuple[Choice, str]] = set()
        self.devices: set[str] = set()
        self.verifying = [0.0]  # The seconds that each verified trial took.

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start

    @property
    def _timeout(self) -> float:
        """The seconds that each of scheduling, building, timing and proving may take."""
        return min(max(self.request.budget / 4, 5 if self.winners else _GRACE), 600)

    def snapshot(self, state: Ending) -> Tuning:
        """The search so far."""
        trials, request = tuple(self.trials.values()), self.request
        return Tuning(
            request.sizes, request.budget, self.elapsed, trials, dict(self.winners), state
        )

    def run(self, families: Sequence[Family], device: runtime.Device) -> Tuning:
        """Search until the budget is spent, the space is exhausted or the user interrupts."""
        self.search = Search(families, self.request.seed)
        state: Ending = "interrupt"
        try:
            self._resume(device.identity)
            self._confirm_leaders(self.request.budget, once=True)
            ending = self._explore()
            self._confirm_leaders(self.request.budget)
            state = ending
        except workers.Cancelled:
            pass
        except KeyboardInterrupt:
            self._abandon()
            with suppress(KeyboardInterrupt, workers.Cancelled):
                self._confirm_leaders(self.elapsed + _GRACE * bool(self.winners), once=True)
        finally:
            self._abandon()
        result = self.snapshot(state)
        with suppress(KeyboardInterrupt):
            self.report(result)
        return result

    def _abandon(self) -> None:
        while self.pending:
            self.pending.popitem()[0].cancel()

    def _explore(self) -> Ending:
        budget, alone = self.request.budget, self.request.executor is None
        while True:
            workers.raise_if_cancelled()
            reserve = min(1.5 * max(self.verifying), budget / 3) if self._leaders() else 0
            if self.elapsed >= budget - reserve and (self.trials or self.pending):
                self._collect(budget, 0)
                return "budget"
            if (choice := self.search.ask()) is None:
                self._collect(budget, 0)
                return "exhausted"
            kernel = self._build(choice)
            if kernel is not None and kernel.fingerprint not in self.programs:
                self.programs.add(kernel.fingerprint)
                # A later trial may land on another kind of device, so an executor verifies at once.
                self._launch(choice, kernel, 0 if alone else 1, budget - reserve)
                self._collect(budget, self.request.jobs - 1)
            affordable = sum(self.verifying) < _TIME_FOR_VERIFYING * self.elapsed
            if alone and affordable and self._leaders(_WORTH_VERIFYING):
                self._confirm_leaders(budget, once=True)

    def _leaders(self, share: float = 1) -> list[tuple[Choice, str]]:
        """The trials below `share` of the time of their device's winner, fastest first."""
        bars = self._winning_times(share)
        ahead = {
            key: trial.seconds
            for key, trial in self.trials.items()
            if trial.seconds is not None and not trial.verified and key not in self.confirmed
            if trial.seconds < bars.get(trial.device, math.inf)
        }
        return sorted(ahead, key=ahead.__getitem__)

    def _confirm_leaders(self, end: float, once: bool = False) -> None:
        """Time the leaders again, and prove and check those that stay ahead."""
        while (leaders := self._leaders()) and self._left(end) > 0:
            choice, _ = leaders[0]
            self.confirmed.add(leaders[0])
            if kernel := self._build(choice):
                self._launch(choice, kernel, 1, end)
                self._collect(end, 0)
            if once and self.winners:
                return

    def _left(self, end: float) -> float:
        return end + (0 if self.winners else _GRACE) - self.elapsed

    def _winning_times(self, share: float) -> dict[str, float]:
        return {device: share * (w.trial.seconds or 0) for device, w in self.winners.items()}

    def _blank(self, choice: Choice) -> Trial:
        name = self.search.families[choice.family].name
        return Trial(name, self.search.parameters(choice), "timed")

    def _schedule(self, choice: Choice) -> Kernel | Trial:
        """The kernel for `choice`, or the trial that says why there is none."""
        trial, given = self._blank(choice), self.request.kernel
        family = self.search.families[choice.family]
        call = partial(family.schedule, given, **trial.parameters)
        try:
            with quietly():
                kernel = within_time(call, self._timeout) if family.may_hang else call()
        except workers.Cancelled:
            raise
        except workers.TimedOut as error:
            return replace(trial, outcome="timed out", message=str(error))
        except Error as error:
            return replace(trial, outcome="skipped", message=str(error))
        except Exception as error:
            return replace(trial, outcome="crashed", message=f"{type(error).__name__}: {error}")
        if not isinstance(kernel, Kernel):
            return replace(trial, outcome="skipped", message=f"The schedule returned {kernel!r}.")
        if kernel.states[0].fingerprint != given.states[0].fingerprint:
            message = "The schedule returned a kernel that comes from another original."
            return replace(trial, outcome="skipped", message=message)
        if any(kernel.fixed.get(name, size) != size for name, size in self.request.sizes.items()):
            return replace(trial, outcome="skipped", message="The schedule fixed another size.")
        return kernel

    def _build(self, choice: Choice) -> Kernel | None:
        result = self._schedule(choice)
        if isinstance(result, Kernel):
            return result
        self._note(choice, result)
        self.report(self.snapshot("running"))
        return None

    def _launch(self, choice: Choice, kernel: Kernel, share: float, end: float) -> None:
        request = self.request
        job = Job(
            kernel=kernel,
            trial=self._blank(choice),
            sizes=request.sizes,
            inputs=request.inputs,
            device=request.device,
            fastest={d: min(times.values()) for d, times in self.search.times.items() if times},
            verify_below=self._winning_times(share),
            timeout=self._timeout,
            seconds=self._left(end),
        )
        if request.executor is None:
            began = self.elapsed
            trial = attempt(job)
            self.verifying += [self.elapsed - began] if trial.verified else []
            # A trial that the end of the budget cut short says nothing about its schedule.
            if trial.outcome != "timed out" or self.elapsed < began + job.seconds:
                self._finish(choice, kernel, trial)
            return
        try:
            self.pending[request.executor.submit(attempt, job)] = choice, job
        except RuntimeError as error:
            if not self.winners:
                raise WorkerError(f"The executor takes no more work: {error}") from error
            notify(f"The executor takes no more work: {error}", stacklevel=2)
            raise workers.Cancelled(str(error)) from error

    def _collect(self, end: float, down_to: int) -> None:
        """Wait for the executor's trials until at most `down_to` are left, or the time is up."""
        while len(self.pending) > down_to and self._left(end) > 0:
            workers.raise_if_cancelled()
            done, _ = wait(list(self.pending), 0.1, FIRST_COMPLETED)
            for future in [future for future in self.pending if future in done]:
                choice, job = self.pending.pop(future)
                try:
                    trial = future.result()
                except Exception as error:
                    message = f"{type(error).__name__}: {error}"
                    trial = replace(job.trial, outcome="crashed", message=message)
                self._finish(choice, job.kernel, trial)

    def _note(self, choice: Choice, trial: Trial) -> Trial:
        trial = replace(trial, elapsed=self.elapsed)
        self.trials.pop((choice, trial.device), None)
        self.trials[choice, trial.device] = trial
        self.search.tell(choice, trial.device, trial.seconds)
        return trial

    def _finish(self, choice: Choice, kernel: Kernel, trial: Trial) -> None:
        if trial.device:
            self._resume(trial.device)
        trial = self._note(choice, trial)
        bar = self._winning_times(1).get(trial.device, math.inf)
        if trial.verified and (trial.seconds or 0) < bar:
            self.winners[trial.device] = Winner(kernel, trial)
        self.journal.append(
            {
                "family": trial.family,
                "parameters": {name: repr(value) for name, value in trial.parameters.items()},
                "program": kernel.fingerprint,
                "device": trial.device,
                "seconds": trial.seconds,
            }
        )
        self.report(self.snapshot("running"))

    def _resume(self, device: str) -> None:
        """Take over the times of earlier searches on this kind of device, and nothing else.

        A failure may have had a passing cause, and a verdict from a file is not to be trusted.
        """
        if device in self.devices:
            return
        self.devices.add(device)
        records = [record for record in self.journal.read() if record.get("device") == device]
        for number, family in enumerate(self.search.families):
            latest: dict[Choice, dict[str, Any]] = {}
            for record in records:
                texts = record.get("parameters")
                ours = record.get("family") == family.name and isinstance(texts, dict)
                if ours and (choice := self.search.find(number, record["parameters"])):
                    latest.pop(choice, None)
                    latest[choice] = record
            timed = [choice for choice in latest if is_amount(latest[choice].get("seconds"))]
            fastest = min(timed, key=lambda choice: latest[choice]["seconds"], default=None)
            # Building every schedule again takes long, so a few stand for their family.
            sample = [c for c in dict.fromkeys([fastest, *timed[:1], *timed[-1:]]) if c]
            unchanged = all(self._is_current(choice, latest[choice]) for choice in sample)
            for choice in timed:
                record = latest[choice]
                in_time = self.elapsed < self.request.budget / 4
                if unchanged or (in_time and self._is_current(choice, record)):
                    trial = replace(self._blank(choice), seconds=record["seconds"], device=device)
                    self._note(choice, replace(trial, cached=True))
                    self.programs.add(str(record.get("program")))

    def _is_current(self, choice: Choice, record: Mapping[str, Any]) -> bool:
        """Whether `choice` still gives the program that was timed."""
        kernel = self._schedule(choice)
        return isinstance(kernel, Kernel) and kernel.fingerprint == record.get("program")
