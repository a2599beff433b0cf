"""Stopping isl when the time is up.

isl holds the GIL, so neither a thread nor a signal handler of Python's can run meanwhile. A quota
of operations bounds no time either, since its numbers grow without limit. But isl gives up once a
flag in its context is set, and a POSIX timer can set that from a thread that needs no GIL.
"""

import ctypes
import math
import os
import sys
import threading
import time
from collections.abc import Callable
from functools import cached_property, partial

import islpy as isl

from xfbench import caching, limits

_SIGEV_THREAD = 2


class _Event(ctypes.Structure):
    """Linux's `struct sigevent`: have a new thread call `function(value)`."""

    _fields_ = (
        ("value", ctypes.c_void_p),
        ("signal", ctypes.c_int),
        ("notify", ctypes.c_int),
        ("function", ctypes.c_void_p),
        ("unused", ctypes.c_char * 40),
    )


#: `struct itimerspec`: the seconds and nanoseconds of the interval, and then of the first expiry.
_Times = ctypes.c_long * 4
_NEVER = _Times()


class Alarm:
    """Ends a block of calls to isl with a time limit's error, if they outlast the time left.

    Blocks may nest. Threads take turns, since they share the flag.
    """

    def __init__(self, context: isl.Context) -> None:
        self._context = context
        self._start()
        os.register_at_fork(after_in_child=self._start)

    def _start(self) -> None:
        self._lock, self._depth, self._armed = threading.RLock(), 0, False
        # A forked process has none of its parent's timers.
        vars(self).pop("_set_timer", None)

    def __enter__(self) -> None:
        seconds = limits.time_left()
        self._lock.acquire()
        self._depth += 1
        if self._depth == 1 and seconds < math.inf and self._set_timer:
            self._armed = True
            self._context.resume()
            self._set_timer(_Times(0, 0, int(seconds), int(seconds % 1 * 1e9) or 1), None)

    def __exit__(self, *_: object) -> None:
        try:
            self._depth -= 1
            if self._armed and not self._depth and self._set_timer:
                self._armed = False
                self._set_timer(_NEVER, None)
                if self._context.aborted():
                    self._context.resume()
                    # isl updates sets in place as it learns about them, and was cut short.
                    caching.reset()
                    raise limits.out_of_time() from None
        finally:
            self._lock.release()

    @cached_property
    def _set_timer(self) -> Callable[..., int] | None:
        """`timer_settime` for a timer that sets the flag. None where there can be none."""
        if sys.platform != "linux" or (address := _address(self._context)) is None:
            return None
        timer, system = ctypes.c_void_p(), ctypes.PyDLL(None)
        try:
            abort = ctypes.cast(ctypes.CDLL(isl._isl.__file__).isl_ctx_abort, ctypes.c_void_p)
            event = ctypes.byref(_Event(address, 0, _SIGEV_THREAD, abort))
            failed = system.timer_create(time.CLOCK_PROCESS_CPUTIME_ID, event, ctypes.byref(timer))
        except (AttributeError, OSError):
            return None
        return None if failed else partial(system.timer_settime, timer, 0)


def _address(context: isl.Context) -> int | None:
    """The `isl_ctx *`, which islpy does not tell: the one word in which two contexts differ."""
    words = ctypes.c_size_t * (type(context).__basicsize__ // ctypes.sizeof(ctypes.c_size_t))
    other = isl.Context()
    ours, theirs = (words.from_address(id(each))[2:] for each in (context, other))
    differing = [a for a, b in zip(ours, theirs, strict=True) if a != b]
    return differing[0] if len(differing) == 1 else None
