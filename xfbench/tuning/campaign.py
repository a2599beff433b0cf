"""A search under way: its trials, its winners and its clock."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar, cast

from xfbench import runtime, workers
from xfbench.analysis.arguments import chosen_sizes
from xfbench.errors import CodegenError, DeviceError, Error, WorkerError, notify, quietly
from xfbench.ir.kernel import Kernel
from xfbench.runtime.device.dispatch import code_for
from xfbench.tuning.attempt import Job, attempt, failed, within_time
from xfbench.tuning.building import Builders, Built, worker_count
from xfbench.tuning.family import Family
from xfbench.tuning.journal import Journal, is_amount
from xfbench.tuning.results import Ending, Trial, Tuning, Winner
from xfbench.tuning.search import Choice, Search

T = TypeVar("T")

#: The seconds past the budget, or past an interrupt, that a search may take to get a winner.
_GRACE = 10.0
#: Proving and checking take as long as several trials. So until the end, a schedule gets them
#: only if its time is below this share of the winner's, and they have not yet taken more than
#: this share of the search.
_WORTH_VERIFYING, _TIME_FOR_VERIFYING = 0.8, 0.25
#: What they take, in builds of the same schedule.
_BUILDS_TO_VERIFY = 1.5
#: The given kernel may take this share of the budget to be timed.
_TIME_FOR_GIVEN = 0.1
#: The name of the family that is the given kernel alone.
AS_GIVEN = "as_given"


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


def _as_given(kernel: Kernel) -> Kernel:
    return kernel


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
        self.built: dict[Choice, Built] = {}
        self.builders: Builders[Choice] | None = None
        self.sound: set[Choice] = set()  # Those whose built code is proved and checked.
        self.given: Trial | None = None
        self.slowest = 0.0  # The given kernel gets this long at least.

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
        given = next((trial for trial in trials if trial.family == AS_GIVEN), self.given)
        winners = dict(self.winners)
        return Tuning(request.sizes, request.budget, self.elapsed, trials, winners, state, given)

    def run(self, families: Sequence[Family], device: runtime.Device) -> Tuning:
        """Search until the budget is spent, the space is exhausted or the user interrupts."""
        request, is_users = self.request, families[0].may_hang
        given = Family(AS_GIVEN, _as_given, {}, [{}])
        self.search = Search(families if is_users else [given, *families], request.seed)
        if not is_users and request.executor is None and request.inputs is None:
            count = worker_count(request.kernel, request.sizes, device)
            self.builders = Builders(device, request.sizes, count if request.budget > 5 else 1)
        state: Ending = "interrupt"
        try:
            if is_users and request.executor is None:
                self._time_given(device)
            self._resume(device.identity)
            self._confirm_leaders(self.request.budget, once=True)
            ending = self._explore()
            self._abandon()
            self._confirm_leaders(self.request.budget)
            self._outrun_given()
            state = ending
        except workers.Cancelled:
            pass
        except KeyboardInterrupt:
            self._abandon()
            with suppress(KeyboardInterrupt, workers.Cancelled):
                self._confirm_leaders(self.elapsed + _GRACE * bool(self.winners), once=True)
        finally:
            self._abandon()
            if self.builders:
                self.builders.close()
        result = self.snapshot(state)
        with suppress(KeyboardInterrupt):
            self.report(result)
        return result

    def _time_given(self, device: runtime.Device) -> None:
        """Beside a user's schedule it is no candidate, and is timed for the speed-up alone."""
        request, trial = self.request, Trial(AS_GIVEN, {}, "timed")
        with suppress(CodegenError, DeviceError):
            call = runtime.bind(
                request.kernel,
                request.inputs,
                chosen_sizes(request.kernel, request.sizes),
                partial=True,
            )
            built = Built(call.kernel, code_for(call.kernel, request.sizes, device), 0)
            self.given = attempt(self._job(trial, call.kernel, 0, request.budget, built))

    def _abandon(self) -> None:
        if self.builders:
            self.builders.abandon()
        while self.pending:
            self.pending.popitem()[0].cancel()

    def _explore(self) -> Ending:
        budget, alone = self.request.budget, self.request.executor is None
        while True:
            workers.raise_if_cancelled()
            reserve = self._reserve
            end = budget - reserve
            begun = [*self.trials.values(), *(job.trial for _, job in self.pending.values())]
            tried = any(trial.family != AS_GIVEN for trial in begun) or self.elapsed > end + _GRACE
            if self.elapsed >= end and tried:
                self._collect(budget, 0)
                return "budget"
            if ending := self._next_round(end) if self.builders else self._next_trial(end):
                return ending
            spent = sum(self.verifying) + (reserve if self.builders else 0)
            # A search that is cancelled has only what it verified, so a first winner comes early.
            allowed = _TIME_FOR_VERIFYING * (self.elapsed if self.winners else budget / 2)
            affordable = spent < allowed and self.elapsed < end - reserve
            if alone and affordable and self._timed() and self._leaders(_WORTH_VERIFYING):
                self._confirm_leaders(budget, once=True)

    @property
    def _reserve(self) -> float:
        """The seconds to keep for proving and checking the leader."""
        if not (leaders := self._leaders()):
            return 0
        built = self.built.get(leaders[0][0])
        expected = _BUILDS_TO_VERIFY * built.seconds + 1 if built else 0
        return min(max(1.5 * max(self.verifying), expected), self.request.budget / 2)

    def _next_trial(self, end: float) -> Ending | None:
        """Build one choice here, and time it or hand it to the executor."""
        request = self.request
        if (choice := self.search.ask()) is None:
            self._collect(request.budget, 0)
            return "exhausted"
        kernel = self._build(choice)
        if kernel is not None and kernel.fingerprint not in self.programs:
            self.programs.add(kernel.fingerprint)
            # A later trial may land on another kind of device, so an executor verifies at once.
            at_once = request.executor is not None and self._blank(choice).family != AS_GIVEN
            self._launch(choice, kernel, int(at_once), end)
            self._collect(request.budget, request.jobs - 1)
        return None

    def _next_round(self, end: float) -> Ending | None:
        """Give each idle builder a choice, and time those that are built."""
        builders, is_late = self.builders, self._is_late(end)
        assert builders is not None
        if not is_late:
            self._submit(builders, self._timeout)
        if not builders.busy:
            return "budget" if is_late else "exhausted"
        left = end - self.elapsed if self._timed() else self._left(self.request.budget)
        # The leader's worker has the code and the data to check it with.
        leaders = (
            self.built[choice].bench for choice, _ in self._leaders() if choice in self.built
        )
        for choice, future in builders.finished(left, next(leaders, None)):
            self._time_built(choice, self._outcome(choice, future))
        return None

    def _is_late(self, end: float) -> bool:
        """Whether a build that starts now is likely to outlast `end`."""
        times = sorted(built.seconds for built in self.built.values())
        return len(times) > 1 and self.elapsed + times[len(times) // 2] > end and self._timed()

    def _submit(self, builders: Builders[Choice], timeout: float) -> None:
        known = frozenset(self.programs)
        while builders.idle and (choice := builders.returned() or self.search.ask()):
            call = partial(self.search.families[choice.family].schedule, self.request.kernel)
            call = partial(call, **self.search.parameters(choice))
            builders.submit(choice, cast("Callable[[], Kernel]", call), known, timeout)

    def _outcome(self, choice: Choice, future: Future[T]) -> T | Trial:
        """What a builder's task gave, or the trial that says why it gave nothing."""
        try:
            return future.result()
        except workers.Cancelled:
            raise
        except Error as error:
            return failed(self._blank(choice), error)

    def _time_built(self, choice: Choice, built: Built | Trial) -> None:
        is_given = self._blank(choice).family == AS_GIVEN
        if isinstance(built, Trial):
            self._note(choice, built)
            self.report(self.snapshot("running"))
        elif built.code and (is_given or built.kernel.fingerprint not in self.programs):
            self.programs.add(built.kernel.fingerprint)
            self.built[choice] = built
            self._launch(choice, built.kernel, 0, self.request.budget, built)

    def _timed(self) -> bool:
        """Whether some schedule, other than the given kernel, has a time."""
        return any(t.seconds is not None and t.family != AS_GIVEN for t in self.trials.values())

    def _outrun_given(self) -> None:
        """See that no winner is slower than the given kernel, even if the budget is spent."""
        for key, trial in list(self.trials.items()):
            bar = self._winning_times(1).get(trial.device, 0)
            least = self._given_timeout if trial.outcome == "timed out" else trial.seconds
            if trial.family == AS_GIVEN and least is not None and least < bar:
                self.slowest = 3 * bar
                self._launch(key[0], self.request.kernel, 1, self.elapsed + _GRACE + 6 * bar)
                self._collect(self.elapsed + _GRACE + 6 * bar, 0)

    @property
    def _given_timeout(self) -> float:
        return max(min(_TIME_FOR_GIVEN * self.request.budget, 10), 0.5, self.slowest)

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
            self._confirm(choice, end)
            if once and self.winners:
                return

    def _confirm(self, choice: Choice, end: float) -> None:
        if kernel := self._build(choice):
            built = self.built.get(choice)
            is_same = built and built.kernel.fingerprint == kernel.fingerprint
            self._launch(choice, kernel, 1, end, built if is_same else None)
            self._collect(end, 0)

    def _left(self, end: float) -> float:
        """The seconds until `end`. A search that has found no schedule yet gets some more."""
        has_one = any(winner.trial.family != AS_GIVEN for winner in self.winners.values())
        return end + (0 if has_one else _GRACE) - self.elapsed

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
        except Error as error:
            return failed(trial, error)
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

    def _job(
        self, trial: Trial, kernel: Kernel, share: float, end: float, built: Built | None
    ) -> Job:
        request, is_given = self.request, trial.family == AS_GIVEN
        # What the cost model has chosen ends in good time, if it is parallel at all.
        is_users = self.search.families[-1].may_hang
        may_hang = is_users or not kernel.tags
        return Job(
            kernel=kernel,
            trial=trial,
            sizes=request.sizes,
            inputs=request.inputs,
            device=request.device,
            fastest={d: min(times.values()) for d, times in self.search.times.items() if times},
            verify_below=self._winning_times(share) if share else None,
            timeout=self._timeout,
            seconds=self._left(end),
            is_built_in=not is_users,
            built=built,
            run_limit=self._given_timeout if is_given else self._timeout if may_hang else None,
            glance=self._given_timeout / 10 if is_given else math.inf,
        )

    def _launch(
        self, choice: Choice, kernel: Kernel, share: float, end: float, built: Built | None = None
    ) -> None:
        request, job = self.request, self._job(self._blank(choice), kernel, share, end, built)
        job = replace(job, is_sound=built is not None and choice in self.sound)
        if request.executor is None:
            began = self.elapsed
            trial = attempt(job)
            self.verifying += [self.elapsed - began] if trial.verified and not job.is_sound else []
            # A trial that the end of the budget cut short says nothing about its schedule.
            if trial.outcome != "timed out" or self.elapsed < began + job.seconds:
                self._finish(choice, kernel, trial)
            return
        try:
            self.pending[request.executor.submit(attempt, job)] = choice, job
        except RuntimeError as error:
            if not self.winners:
                raise WorkerError(f"The executor takes no more work: {error}") from error
            notify(f"The executor takes no more work: {error}")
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
