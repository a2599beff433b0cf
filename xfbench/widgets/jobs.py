"""Background work. A result is filed under a key that names all its inputs, and is looked up by
that key alone, so a late one can never be taken for that of a newer state."""

from __future__ import annotations

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from xfbench import workers
from xfbench.errors import Error

T = TypeVar("T")

_KEPT_RESULTS = 48
#: Killing a worker costs its start, so work that is no longer wanted gets this long to end.
_GRACE_SECONDS = 0.7


@dataclass(frozen=True)
class Job(Generic[T]):
    """Work that waits its turn in a `lane`. A `lasting` result is never dropped."""

    key: Hashable
    lane: str
    label: str
    run: Callable[[], T]
    lasting: bool = False


@dataclass(frozen=True)
class Failure:
    """Why a job has no result. `passing` if it might have one another time."""

    message: str
    passing: bool = False
    cancelled: bool = False

    @staticmethod
    def of(error: Exception) -> Failure:
        """The failure that `error` stands for."""
        if isinstance(error, workers.Cancelled):
            return _CANCELLED
        text = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
        return Failure(text, isinstance(error, workers.Crashed | workers.TimedOut))


_CANCELLED = Failure("Cancelled.", passing=True, cancelled=True)


@dataclass
class _Running:
    job: Job[Any]
    token: workers.Token = field(default_factory=workers.Token)
    dropped: bool = False
    watched: bool = False


class Jobs:
    """Runs what the page is waiting for (`want`) and what the user has asked for (`order`).

    A lane has a thread only while it has work. `changed` is called from it after each job.
    """

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._condition = threading.Condition()
        self._recent: OrderedDict[Hashable, Any] = OrderedDict()
        self._lasting: dict[Hashable, Any] = {}
        self._wanted: dict[Hashable, Job[Any]] = {}
        self._ordered: dict[Hashable, Job[Any]] = {}
        self._running: dict[str, _Running] = {}
        self._threads: dict[str, threading.Thread] = {}
        self._closed = False

    def result(self, key: Hashable) -> Any:
        """What the job gave, a `Failure`, or None."""
        with self._condition:
            if key in self._recent:
                self._recent.move_to_end(key)
            return self._recent.get(key, self._lasting.get(key))

    def put(self, key: Hashable, result: object) -> None:
        """File a result that came by another way."""
        with self._condition:
            self._recent[key] = result
            spare = [old for old in self._recent if old not in self._wanted]
            for old in spare[:-_KEPT_RESULTS]:
                del self._recent[old]

    def want(self, jobs: Iterable[Job[Any]]) -> None:
        """Run these, in this order, unless they have results. Others are no longer wanted."""
        with self._condition:
            self._wanted = {job.key: job for job in jobs}
            for running in self._running.values():
                if not (self._needed(running.job) or running.watched):
                    running.watched = True
                    timer = threading.Timer(_GRACE_SECONDS, self._drop, [running])
                    timer.daemon = True
                    timer.start()
            self._start()

    def order(self, job: Job[Any]) -> None:
        """Run this afresh, whatever is shown meanwhile."""
        with self._condition:
            if job.key not in self._ordered:
                self._recent.pop(job.key, None)
                self._lasting.pop(job.key, None)
                self._ordered[job.key] = job
                self._start()

    def pending(self) -> list[Job[Any]]:
        """What was ordered and has not ended; or if there is none, what is wanted."""
        with self._condition:
            return list(self._ordered.values()) or self._unfinished()

    def ordered(self, key: Hashable) -> bool:
        """Whether this job was ordered and has not ended."""
        with self._condition:
            return key in self._ordered

    def cancel(self) -> None:
        """Stop what is `pending`."""
        with self._condition:
            running = {entry.job.key: entry for entry in self._running.values()}
            for job in self.pending():
                if job.key in running:
                    running[job.key].token.cancel()
                else:
                    self._file(job, _CANCELLED)

    def retry(self, only: Hashable = None) -> None:
        """Forget the failures that may pass, or `only` that under one key."""
        with self._condition:
            for results in (self._recent, self._lasting):
                for key, result in list(results.items()):
                    if isinstance(result, Failure) and result.passing and only in (None, key):
                        del results[key]

    def wait(self, timeout: float | None, key: Hashable = None) -> bool:
        """Wait for the result under `key`, or until every lane is idle. False on a time-out."""
        with self._condition:
            return self._condition.wait_for(
                lambda: not self._threads or self.result(key) is not None, timeout
            )

    def close(self) -> None:
        """Stop everything, for good."""
        with self._condition:
            self._closed = True
            threads = [t for t in self._threads.values() if t is not threading.current_thread()]
            for running in self._running.values():
                running.token.cancel()
        for thread in threads:
            thread.join(5)
        with self._condition:
            for held in (self._recent, self._lasting, self._wanted, self._ordered):
                held.clear()

    def _needed(self, job: Job[Any]) -> bool:
        return job.key in self._wanted or job.key in self._ordered

    def _unfinished(self) -> list[Job[Any]]:
        jobs = self._wanted.items()
        return [job for key, job in jobs if key not in self._recent and key not in self._lasting]

    def _drop(self, running: _Running) -> None:
        with self._condition:
            running.watched = False
            if not self._needed(running.job):
                running.dropped = True
                running.token.cancel()

    def _file(self, job: Job[Any], result: object) -> None:
        self._ordered.pop(job.key, None)
        if job.lasting:
            self._lasting[job.key] = result
        else:
            self.put(job.key, result)
        self._condition.notify_all()

    def _start(self) -> None:
        for job in () if self._closed else (*self._ordered.values(), *self._unfinished()):
            if job.lane not in self._threads:
                name = f"xfbench {job.lane}"
                thread = threading.Thread(
                    target=self._serve, args=[job.lane], name=name, daemon=True
                )
                self._threads[job.lane] = thread
                thread.start()

    def _next(self, lane: str) -> _Running | None:
        with self._condition:
            waiting = () if self._closed else (*self._ordered.values(), *self._unfinished())
            job = next((job for job in waiting if job.lane == lane), None)
            if job is None:
                del self._threads[lane]
                self._condition.notify_all()
                return None
            self._running[lane] = _Running(job)
            return self._running[lane]

    def _serve(self, lane: str) -> None:
        while running := self._next(lane):
            try:
                with workers.cancellable(running.token):
                    result = running.job.run()
            except Exception as error:
                result = Failure.of(error)
            with self._condition:
                del self._running[lane]
                if not (running.dropped and result is _CANCELLED):
                    self._file(running.job, result)
            try:
                self._changed()
            except Exception:
                # The lane must go on, or all later work would wait for ever.
                logging.getLogger(__name__).debug("A result was not shown.", exc_info=True)
