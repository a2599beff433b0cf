"""Named pools of reused workers."""

from __future__ import annotations

import atexit
import importlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from xfbench.errors import WorkerError, notify
from xfbench.workers.cancel import raise_if_cancelled
from xfbench.workers.channel import encode
from xfbench.workers.failures import Crashed
from xfbench.workers.process import POLL_SECONDS, Setup, Worker

T = TypeVar("T")


@dataclass
class _Pool:
    setup: Setup = field(default_factory=Setup)
    idle: list[Worker] = field(default_factory=list)
    busy: list[Worker] = field(default_factory=list)


_pools: dict[str, _Pool] = {}
_changed = threading.Condition()


def configure(pool: str, setup: Setup) -> None:
    """Say how the workers of `pool` start. Those that started otherwise are replaced."""
    with _changed:
        _pools.setdefault(pool, _Pool()).setup = setup


def call(
    function: Callable[..., T],
    /,
    *args: Any,
    pool: str = "proof",
    timeout: float | None = None,
    **kwargs: Any,
) -> T:
    """`function(*args, **kwargs)` in a worker of `pool`. The function must be importable.

    Errors and notices of xfbench come through, and any other exception becomes a `WorkerError`.
    `timeout` is in seconds, and leaves out the wait for a free worker and its start.

    Raises:
        TimedOut, Cancelled, Crashed: The worker is gone, and the next call starts another.
    """
    try:
        request = encode((function, args, kwargs))
    except Exception as error:
        raise WorkerError(f"The work cannot be sent to a worker process: {error}") from error
    result, failure, notices = _ask(pool, request, timeout)
    if failure is not None:
        raise failure
    for message in notices:
        notify(message)
    return result  # type: ignore[no-any-return]


def _ask(name: str, request: list[memoryview], timeout: float | None) -> Any:
    while True:
        worker = _take(name)
        answered = False
        try:
            outcome = worker.ask(request, timeout)
            answered = True
            return outcome
        except Crashed:
            # One that died while idle has nothing to do with this call.
            if worker.started or worker.calls == 1:
                raise
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("xfbench stopped its worker. Kernels and their histories are kept.")
            raise
        finally:
            _give_back(name, worker, answered)


def _take(name: str) -> Worker:
    with _changed:
        pool = _pools.setdefault(name, _Pool())
        while True:
            raise_if_cancelled()
            if pool.idle:
                # The one used last has the warmest caches.
                worker = pool.idle.pop()
                if worker.setup != pool.setup or not worker.alive():
                    worker.stop()
                    continue
            elif len(pool.busy) < pool.setup.size:
                worker = Worker(pool.setup)
            else:
                _changed.wait(POLL_SECONDS)
                continue
            pool.busy.append(worker)
            return worker


def _give_back(name: str, worker: Worker, reusable: bool) -> None:
    try:
        if worker.retired or not reusable:
            worker.stop()
    finally:
        with _changed:
            _pools[name].busy.remove(worker)
            if reusable and worker.retired:
                worker.stop()
            elif reusable:
                _pools[name].idle.append(worker)
            _changed.notify_all()


def _load(modules: tuple[str, ...]) -> None:
    for module in modules:
        importlib.import_module(module)


def warm(pool: str = "proof", *modules: str) -> None:
    """Start a worker of `pool` if it has none, and have it import `modules`. Does not wait."""
    request = encode((_load, (modules,), {}))
    with _changed, suppress(WorkerError):
        if pids(pool):
            return
        worker = _take(pool)

        def load() -> None:
            answered = False
            with suppress(WorkerError):
                answered = bool(worker.ask(request, None))
            _give_back(pool, worker, answered)

        threading.Thread(target=load, daemon=True).start()


def shutdown(*pools: str, force: bool = False) -> None:
    """Stop the workers of `pools`, or of all. A later call starts new ones.

    A busy worker stops after its call. With `force` that call is cancelled, and waited for.
    """
    with _changed:
        chosen = [pool for name, pool in _pools.items() if name in pools or not pools]
        leaving = [worker for pool in chosen for worker in pool.busy]
        for worker in leaving:
            worker.retired = True
            worker.cancelled |= force
        for pool in chosen:
            while pool.idle:
                pool.idle.pop().stop()
        if force:
            _changed.wait_for(lambda: not any(w in p.busy for w in leaving for p in chosen), 10)


def pids(*pools: str) -> list[int]:
    """The process ids of the workers of `pools`, or of all."""
    with _changed:
        chosen = [pool for name, pool in _pools.items() if name in pools or not pools]
        return [worker.pid for pool in chosen for worker in (*pool.idle, *pool.busy)]


def _forget() -> None:
    """After a fork: the workers belong to the parent, and must not be kept alive from here."""
    global _changed
    _changed = threading.Condition()
    for pool in _pools.values():
        for worker in (*pool.idle, *pool.busy):
            worker.close()
        pool.idle, pool.busy = [], []


os.register_at_fork(after_in_child=_forget)
atexit.register(shutdown)
