"""What a worker process runs."""

import faulthandler
import fcntl
import math
import os
import resource
import signal
import socket
import sys
import threading
import traceback
import warnings
from typing import Any

from xfbench import limits
from xfbench.errors import Error, Notice, WorkerError
from xfbench.workers.channel import Channel, decode, encode

_kept_bytes = 0


def keeping(nbytes: int) -> None:
    """Inside a worker: say how much memory it holds on purpose, so that it counts as no leak."""
    global _kept_bytes
    _kept_bytes = nbytes


def serve(channel_fd: int, lifeline_fd: int) -> None:
    """Answer calls until the parent hangs up."""
    os.set_inheritable(channel_fd, False)
    _die_with_parent(lifeline_fd)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Python's own C stack would push the driver's last words out of a crash report.
    brief: dict[str, Any] = {"c_stack": False} if sys.version_info >= (3, 14) else {}
    faulthandler.enable(all_threads=False, **brief)
    # The caller sets the time limit here, and kills the process at it.
    limits.SECONDS = math.inf
    channel = Channel(socket.socket(fileno=channel_fd))
    channel.end.setblocking(True)
    baseline = None
    try:
        while True:
            channel.send(_answer(channel))
            baseline = baseline or _resident_bytes()
            grown = _resident_bytes() - baseline - _kept_bytes
            channel.send(encode(grown))
    except EOFError:
        # Drivers have been seen to hang in their exit handlers.
        os._exit(0)


def _die_with_parent(lifeline: int) -> None:
    """The parent never writes to `lifeline`, so the only event on it is the parent's end."""
    if hasattr(fcntl, "F_SETSIG"):
        # The system sends the signal, so this works while isl holds the GIL. PR_SET_PDEATHSIG
        # would fire when the thread that started us ends.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        return

    def watch() -> None:
        os.read(lifeline, 1)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def _answer(channel: Channel) -> list[memoryview]:
    """Take one call, say that it has started, and give its outcome and notices."""
    sys.path[:], recursion_limit = decode(channel.receive())
    sys.setrecursionlimit(max(recursion_limit, sys.getrecursionlimit()))
    frames = channel.receive()
    try:
        try:
            function, args, kwargs = decode(frames)
        finally:
            channel.send(encode("started"))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", Notice)
            result = function(*args, **kwargs)
        notices = [str(w.message) for w in caught if issubclass(w.category, Notice)]
        return encode((result, None, notices))
    except Exception as error:
        return encode((None, _portable(error), []))


def _portable(error: Any) -> Error:
    """`error` as one of ours that survives pickling."""
    if isinstance(error, MemoryError):
        return WorkerError(f"The worker ran out of memory. {error}".strip())
    if not isinstance(error, Error):
        failure = WorkerError(f"The worker failed with {type(error).__name__}: {error}")
        failure.add_note("".join(traceback.format_exception(error)))
        return failure
    try:
        decode([bytearray(frame) for frame in encode(error)])
    except Exception:
        base = next(c for c in type(error).__mro__ if c.__module__ == Error.__module__)
        return base(str(error))  # type: ignore[no-any-return]
    return error


def _resident_bytes() -> int:
    try:
        with open("/proc/self/statm", encoding="ascii") as file:
            return int(file.read().split()[1]) * resource.getpagesize()
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Bytes, on macOS.
