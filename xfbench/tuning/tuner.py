"""`tune`: checking the request and setting the search up."""

from __future__ import annotations

import inspect
import math
import numbers
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future
from pathlib import Path
from typing import Any

from xfbench import display, runtime
from xfbench.analysis.arguments import a_flag, a_kernel, fixed_sizes, given_sizes
from xfbench.errors import ArgumentError, WorkerError
from xfbench.ir.kernel import Kernel
from xfbench.tuning.campaign import Request
from xfbench.tuning.examining import ExaminingCampaign
from xfbench.tuning.family import Family
from xfbench.tuning.journal import Journal
from xfbench.tuning.results import Tuning
from xfbench.tuning.scheduling.planning import families

_MOST_VALUES = 100_000


def tune(
    kernel: Kernel,
    schedule: Callable[..., Kernel | None] | None = None,
    space: Mapping[str, Iterable[Any]] | None = None,
    *,
    sizes: Mapping[str, int] | None = None,
    budget: float = 60,
    device: Any = None,
    inputs: Mapping[str, Any] | None = None,
    progress: Callable[[Tuning], object] | bool = True,
    cache: bool | str | os.PathLike[str] = True,
    executor: Executor | None = None,
    jobs: int | None = None,
    seed: int = 0,
    unsafe: bool = False,
    backend: str | None = None,
    tf32: bool = False,
) -> Tuning:
    """Search for the fastest schedule at `sizes`. The result's `.best` is proved and checked.

    An interrupt ends the search and gives the best so far.

    Args:
        schedule: `schedule(kernel, **parameters)` gives a transformed kernel, or None to skip a
            choice. Without it, the best few plans of `xb.schedule` are searched, and the
            kernel as given competes with them.
        space: The values of each of its parameters, such as `{"tile": [8, 16, 32]}`.
        budget: The seconds that the search may take.
        inputs: Arrays to time with, where their values matter. They may tell the sizes.
        progress: A function to call with the search so far after each trial. True shows a live
            plot in a notebook and a line in a terminal.
        cache: Whether to keep the times and resume from them, or the folder to keep them in.
        executor: Runs the trials, each on the device of the process that it lands in. A Dask
            client will do.
        jobs: How many trials the executor is given at once.
        unsafe: Start from a refuted kernel. Its schedules must still be proved to win.
        backend: As for `run`.
        tf32: As for `schedule`.
    """
    a_kernel(kernel, "tune")
    a_flag(tf32, "tf32")
    if inputs is not None:
        sizes = runtime.bind(kernel, inputs, sizes, partial=True).sizes
    values = fixed_sizes(kernel) | given_sizes(kernel, sizes)
    if isinstance(budget, bool) or not isinstance(budget, numbers.Real) or not budget > 0:
        raise ArgumentError(f"budget= takes a positive number of seconds, not {budget!r}.")
    if hasattr(executor, "get_executor"):
        # A Dask client has futures of its own, and an executor with the usual ones.
        client: Any = executor
        jobs, executor = jobs or sum(client.nthreads().values()) or 1, client.get_executor()
    if executor is not None and not hasattr(executor, "submit"):
        raise ArgumentError(f"executor= takes a concurrent.futures.Executor, not {executor!r}.")
    if jobs is not None and (type(jobs) is not int or jobs < 1):
        raise ArgumentError(f"jobs= takes a positive whole number, not {jobs!r}.")
    own = None if schedule is None and space is None else _users_family(schedule, space)
    if executor is None:
        device = runtime.sound_device(kernel, device, backend, unsafe)
    elif backend is not None:
        device = backend if device is None else runtime.find_device(device, backend)
    request = Request(
        kernel=kernel,
        sizes=values,
        budget=float(budget),
        device=device,
        inputs=inputs,
        executor=executor,
        jobs=1 if executor is None else jobs or getattr(executor, "_max_workers", 4),
        seed=seed,
    )
    subject = kernel.reference.fingerprint, sorted(values.items()), inputs is None, *[tf32] * tf32
    campaign = ExaminingCampaign(request, Journal(_folder(cache), *subject), _reporter(progress))
    if executor is not None:
        runtime.require_sound(kernel, unsafe, backend)
    target = _device(request)
    return campaign.run([own] if own else families(kernel, values, target, tf32), target)


def _device(request: Request) -> runtime.Device:
    if request.executor is None:
        return runtime.find_device(request.device)
    try:
        future = request.executor.submit(runtime.find_device, request.device)
        if not isinstance(future, Future):
            raise ArgumentError(
                "executor= takes a concurrent.futures.Executor. This one gives another kind of "
                f"future, {type(future).__name__}."
            )
        return future.result(min(request.budget + 30, 1e6))
    except TimeoutError:
        raise WorkerError("The executor ran nothing within the budget.") from None
    except RuntimeError as error:
        raise WorkerError(f"The executor takes no work: {error}") from error


def _users_family(schedule: object, space: object) -> Family:
    if not callable(schedule) or not isinstance(space, Mapping):
        raise ArgumentError(
            "Give both a function and the values of its parameters, as in "
            'tune(k, schedule, {"tile": [8, 16, 32]}, sizes=...).'
        )
    lists = {}
    for name, given in space.items():
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise ArgumentError(f"The parameter {name!r} needs a list of values, not {given!r}.")
        ordered = sorted(given, key=_set_order) if isinstance(given, set | frozenset) else given
        listed = [value for value, _ in zip(ordered, range(_MOST_VALUES + 1), strict=False)]
        if not 0 < len(listed) <= _MOST_VALUES:
            raise ArgumentError(f"The parameter {name!r} needs from 1 to {_MOST_VALUES:,} values.")
        lists[name] = list({repr(value): value for value in listed}.values())
    name = getattr(schedule, "__name__", "schedule").strip("<>")
    try:
        inspect.signature(schedule).bind(None, **lists)
    except TypeError as error:
        raise ArgumentError(
            f"{name} must take a kernel and then {', '.join(map(str, lists))}: {error}."
        ) from None
    return Family(name, schedule, lists, may_hang=True)


def _set_order(value: object) -> tuple[float, str]:
    return float(value) if isinstance(value, numbers.Real) else math.inf, repr(value)


def _folder(cache: object) -> Path | None:
    if isinstance(cache, str | os.PathLike):
        return Path(cache)
    return runtime.cache_folder() / "tuning" if cache else None


def _reporter(progress: object) -> Callable[[Tuning], object]:
    if callable(progress):
        return progress
    if progress is False:
        return lambda _: None
    if "IPython" in sys.modules and (live := display.renderer().live_tuning()):
        return live
    return _print_line if sys.stderr.isatty() else lambda _: None


def _print_line(tuning: Tuning) -> None:
    times = [f"{(w.trial.seconds or 0) * 1e3:.4g} ms" for w in tuning.winners.values()]
    line = f"{tuning.elapsed:.0f} of {tuning.budget:.0f} s, {len(tuning.trials)} trials"
    end = "" if tuning.state == "running" else "\n"
    print(f"\r{line}, best {' / '.join(times) or 'none yet'}\x1b[K", end=end, file=sys.stderr)
