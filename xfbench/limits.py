"""Limits on input, set well above real use. docs/limits.md lists them for users."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from xfbench.errors import LimitError

#: The processor time that one step, load, analysis or generation of code may take.
SECONDS: float = 60
TEXT_CHARACTERS = 500_000
#: The tokens that macros make, counted again at each level of nesting.
MACRO_TOKENS = 300_000
NAME_CHARACTERS = 200
EXPRESSION_DEPTH = 200
CONDITIONS = 200
CASES = 512
BRANCH_CASES = 16_384
DIVISIONS = 16
EXPRESSION_NODES = 50_000
STATEMENTS = 2_000
LOOP_DEPTH = 48
AXES = 64
INDEX_BITS = 128
STEPS = 2_000
ARGUMENT_BITS = 4_096
#: Times a step's argument, this stays below the 4,300 digits that Python will print.
NUMBER_BITS = 8_192
ARGUMENT_ITEMS = 100_000
RECIPE_BYTES = 20_000_000
RECIPE_DEPTH = 32
RECIPE_STATES = 10_000
MEASUREMENTS_OF_A_STATE = 64
CHUNKS = 128
SCHEDULED_STATEMENTS = 100
UNROLLED_STATEMENTS = 65_536
#: isl's count of allocations and pivots, for one operation on sets.
SOLVER_OPERATIONS = 100_000_000
TRACED_ACCESSES = 4_000_000
#: Where data decides the accesses, loops are followed one iteration at a time.
TRACED_STEPS = 50_000
#: Past these a view draws a part, and says so.
PLOTTED_POINTS = 4_096
FILM_FRAMES = 3_000
PLOTTED_ARROWS = 1_000
GRAPH_EDGES = 400
GRAPH_STATEMENTS = 400
#: A worker that has grown by this much since its first call is replaced. islpy 2026.2 leaks 32
#: bytes for each argument that isl consumes, which comes to about 100 kB for a proof.
WORKER_GROWTH_BYTES = 2**27
#: The same for a worker that holds a driver, whose compiler alone takes more than that.
DRIVER_GROWTH_BYTES = 2**29


def enforce(what: str, amount: int, limit: int) -> None:
    """Refuse `amount` if it is past `limit`."""
    if amount > limit:
        raise LimitError(f"{what} is {amount:,}; the limit is {limit:,}.")


class _OutOfTime(BaseException):
    """No `Exception`, so that code which falls back on an error neither swallows nor caches it."""


@dataclass
class _Deadline:
    """When the thread's processor time is up, and the earliest that the cheaper clock allows it."""

    thread_time: float
    monotonic: float


_deadline: ContextVar[_Deadline | None] = ContextVar("deadline", default=None)


@contextmanager
def timed(what: str) -> Iterator[None]:
    """Give a block or function `SECONDS`, after which `check_time` ends it with a `LimitError`.

    Only the outermost counts. Waiting, for a worker or on a busy machine, takes none of the time.
    The block gets a `deep_stack` too.
    """
    if _deadline.get() is not None:
        yield
        return
    token = _deadline.set(_Deadline(time.thread_time() + SECONDS, time.monotonic() + SECONDS))
    try:
        with deep_stack():
            yield
    except _OutOfTime:
        raise _too_slow(what) from None
    finally:
        _deadline.reset(token)


@contextmanager
def deep_stack() -> Iterator[None]:
    """Make room for work that takes several frames for each level of an expression."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, 20 * EXPRESSION_DEPTH))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def check_time() -> None:
    """End the surrounding `timed` block if its time is up. Cheap enough for an inner loop."""
    deadline = _deadline.get()
    if deadline is not None and time.monotonic() > deadline.monotonic:
        if (left := deadline.thread_time - time.thread_time()) <= 0:
            raise _OutOfTime
        deadline.monotonic = time.monotonic() + left


def time_left() -> float:
    """The seconds that the surrounding `timed` block has left; outside one, `SECONDS`."""
    deadline = _deadline.get()
    return SECONDS if deadline is None else max(deadline.thread_time - time.thread_time(), 0)


def out_of_time() -> BaseException:
    """What to raise when one problem has taken all of `time_left`."""
    return _too_slow("One problem for isl") if _deadline.get() is None else _OutOfTime()


def _too_slow(what: str) -> LimitError:
    return LimitError(
        f"{what} took more than the time limit of {SECONDS:g} s, and was stopped. Many "
        "divisions, remainders or cases in a domain or an index are the usual cause."
    )
