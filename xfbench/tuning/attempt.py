"""One trial of a search. It runs here, or wherever an executor puts it."""

from __future__ import annotations

import contextvars
import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from xfbench import runtime, verify, workers
from xfbench.errors import Error, WorkerError, quietly
from xfbench.ir.kernel import Kernel
from xfbench.runtime.checking.check import check_briefly
from xfbench.runtime.device.discovery import bench, pool_of
from xfbench.runtime.device.dispatch import code_for
from xfbench.runtime.timing.benchmark import time_code
from xfbench.runtime.timing.stopwatch import Schedule
from xfbench.tuning.building import Built
from xfbench.tuning.results import Outcome, Trial

T = TypeVar("T")

#: How long a schedule is timed for: at first, and when it may win.
_GLANCE, _CLOSE_LOOK = 0.05, 0.25
#: A longer run is timed once: its repeats would leave no time to prove and check a winner.
_LONG_RUN = 0.2


@dataclass(frozen=True)
class Job:
    """A schedule to time, and to prove and check if it is fast enough.

    Attributes:
        trial: Says which choice this is.
        fastest: The least time so far on each kind of device.
        verify_below: On each kind, the time that is worth a proof and a check. None if none is.
        timeout: The seconds that each of building and proving may take.
        seconds: The seconds that everything may take.
        is_built_in: Whether the schedule is not a user's, and so gets a shorter check.
        is_sound: Whether it has been proved and checked already.
        built: Its code, if a worker has that ready.
        run_limit: The seconds for its runs, if it may take so long that smaller runs must tell.
        glance: The seconds after which a first run is taken for its time.
    """

    kernel: Kernel
    trial: Trial
    sizes: Mapping[str, int]
    inputs: Mapping[str, Any] | None
    device: Any
    fastest: Mapping[str, float]
    verify_below: Mapping[str, float] | None
    timeout: float
    seconds: float
    is_built_in: bool = False
    is_sound: bool = False
    built: Built | None = None
    run_limit: float | None = None
    glance: float = math.inf


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Work in workers that outlasts the block's `seconds` raises `TimedOut`."""
    token = workers.Token()
    timer = threading.Timer(min(max(seconds, 0), threading.TIMEOUT_MAX), token.cancel)
    timer.daemon = True
    timer.start()
    try:
        with workers.cancellable(token):
            yield
    except workers.Cancelled:
        if not token.cancelled:
            raise
        raise workers.TimedOut(f"It was stopped after {seconds:.3g} s.") from None
    finally:
        timer.cancel()


def within_time(function: Callable[[], T], seconds: float) -> T:
    """`function()`, or `TimedOut` if it takes longer.

    A user's function may not pickle, so it gets a thread and not a worker. One that is left
    behind is told to exit, which it does at its next line of Python.
    """
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True)
    end = time.monotonic() + seconds
    thread.start()
    try:
        while not wait([future], 0.1).done:
            workers.raise_if_cancelled()
            if time.monotonic() > end:
                raise workers.TimedOut(f"The schedule was stopped after {seconds:.3g} s.")
        return future.result()
    finally:
        if not future.done():
            identity = ctypes.c_ulong(thread.ident or 0)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(identity, ctypes.py_object(SystemExit))


def attempt(job: Job) -> Trial:
    """Carry out `job`. Whatever goes wrong with the schedule is in the trial's outcome."""
    device = runtime.find_device(job.device)
    trial = replace(job.trial, device=device.identity)
    end = time.monotonic() + job.seconds
    try:
        with quietly(), bench(job.built.bench if job.built else 0):
            with time_limit(job.seconds):
                trial = replace(trial, seconds=_time(job, device, _GLANCE))
            bars = job.verify_below
            if bars is None or (trial.seconds or 0) >= bars.get(device.identity, math.inf):
                return trial
            try:
                with time_limit(end - time.monotonic()):
                    return _verified(job, trial, device)
            except workers.TimedOut:
                return replace(trial, message="There was no time left to prove and check it.")
    except workers.Cancelled:
        raise
    except Error as error:
        return failed(trial, error)


def failed(trial: Trial, error: Error) -> Trial:
    """`trial`, with the outcome that `error` stands for."""
    outcome: Outcome = "crashed" if isinstance(error, WorkerError) else "skipped"
    outcome = "timed out" if isinstance(error, workers.TimedOut) else outcome
    return replace(trial, outcome=outcome, seconds=None, message=str(error))


def _time(job: Job, device: runtime.Device, duration: float) -> float:
    slower = min(3 * job.fastest.get(device.identity, math.inf) + 1e-3, job.glance, _LONG_RUN)
    sizes = {name: job.sizes[name] for name in job.sizes if name not in job.kernel.fixed}
    # Only what may win is proved. A wrong schedule can do no more than crash its worker.
    if job.built is None or job.built.code is None:
        return runtime.benchmark(
            job.kernel,
            sizes,
            inputs=job.inputs,
            device=device,
            unsafe=True,
            timeout=job.run_limit,
            duration=duration,
            slower_than=slower,
        ).median
    call = runtime.bind(job.kernel, job.inputs, sizes, partial=True)
    schedule = Schedule(job.run_limit or math.inf, duration, None, slower)
    return time_code(call, job.built.code, device, schedule).median


@contextmanager
def _meanwhile(function: Callable[[], T]) -> Iterator[Callable[[], T]]:
    """Run `function`, whose work is done in a worker, during the block. Gives a wait for it."""
    token = workers.Token()
    with ThreadPoolExecutor(1) as thread:
        with workers.cancellable(token):
            future = thread.submit(contextvars.copy_context().run, function)
        try:
            yield future.result
        finally:
            token.cancel()


def objection(job: Job, device: runtime.Device) -> Trial | None:
    """Prove and check a schedule. Gives the trial that says what is wrong, if anything is."""
    trial, check = replace(job.trial, device=device.identity), None
    # A user's schedule may stall the prover. The proof of a built-in one is worth the wait.
    timeout = max(job.timeout, job.seconds) if job.is_built_in else job.timeout
    # The builder has generated the code already, and a GPU's kernels cannot touch its memory.
    pool = pool_of(device) if job.built and device.kind == "gpu" else "proof"
    with _meanwhile(
        partial(verify.prove_state, job.kernel, timeout, device.backend, pool)
    ) as proof:
        if job.is_built_in:
            code = (job.built and job.built.code) or code_for(job.kernel, job.sizes, device)
            check = check_briefly(job.kernel, code, device, proof)
        verdict = proof()
    if verdict.status != "proved":
        outcome: Outcome = "refuted" if verdict.status == "refuted" else "unproved"
        return replace(trial, outcome=outcome, message=str(verdict))
    if check is None:
        check = runtime.check(job.kernel, device=device, bisect=False)
    workers.raise_if_cancelled()
    return None if check.ok else replace(trial, outcome="wrong", message=str(check))


def _verified(job: Job, trial: Trial, device: runtime.Device) -> Trial:
    if not job.is_sound and (fault := objection(job, device)):
        return fault
    # The least of many short timings is likely to be a lucky one.
    return replace(trial, seconds=_time(job, device, _CLOSE_LOOK), verified=True)
