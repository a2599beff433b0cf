"""One worker process, as its parent sees it."""

from __future__ import annotations

import contextlib
import math
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from xfbench import limits
from xfbench.errors import WorkerError
from xfbench.workers.cancel import raise_if_cancelled
from xfbench.workers.channel import Channel, decode, encode
from xfbench.workers.failures import Cancelled, Crashed, TimedOut

POLL_SECONDS = 0.05
START_SECONDS = 120.0
_ROOT = str(Path(__file__).absolute().parents[2])

# Unlike multiprocessing, this imports nothing of the parent's `__main__`. It loads xfbench from
# where the parent found it, whatever stands first on the path.
_BOOT = """
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
channel, lifeline, root, *sys.path[:] = sys.argv[1:]
spec = PathFinder.find_spec("xfbench", [root])
sys.modules["xfbench"] = module_from_spec(spec)
spec.loader.exec_module(sys.modules["xfbench"])
from xfbench.workers.child import serve
serve(int(channel), int(lifeline))
"""


@dataclass(frozen=True)
class Setup:
    """How a pool runs: its greatest `size`, a command to run Python under, and extra variables.

    A worker is replaced once it has grown by more than `growth` bytes.
    """

    size: int = 2
    prefix: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    growth: int = limits.WORKER_GROWTH_BYTES


def _search_path() -> list[str]:
    found = []
    for entry in sys.path:
        # A notebook's folder may have been deleted, and with it the meaning of "".
        with contextlib.suppress(FileNotFoundError):
            found += [os.path.abspath(entry)] if isinstance(entry, str) else []
    return found


def _log_file() -> IO[bytes]:
    """A nameless file for what the worker prints. It is in memory where that can be done."""
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("xfbench-worker"), "a+b", buffering=0)
    return tempfile.TemporaryFile("a+b", buffering=0)


class Worker:
    """A fresh Python process that serves one call at a time."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.retired = False
        self.cancelled = False
        self.started = False
        self.calls = 0
        self._deadline = math.inf
        self._timeout = 0.0
        try:
            self._start()
        except OSError as error:
            raise WorkerError(f"A worker process could not be started: {error}") from None
        self.pid = self._process.pid

    def _start(self) -> None:
        with contextlib.ExitStack() as kept, contextlib.ExitStack() as handed_over:

            def connection() -> tuple[socket.socket, int]:
                ours, theirs = socket.socketpair()
                return kept.enter_context(ours), handed_over.enter_context(theirs).fileno()

            (end, their_end), (self._lifeline, their_lifeline) = connection(), connection()
            self._log = kept.enter_context(_log_file())
            end.settimeout(POLL_SECONDS)
            self._channel = Channel(end, self._waiting)
            ends = their_end, their_lifeline
            command = [sys.executable, "-P", "-c", _BOOT, *map(str, ends), _ROOT, *_search_path()]
            # In a session of its own, an interrupt meant for a cell spares idle workers.
            self._process = subprocess.Popen(
                [*self.setup.prefix, *command],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=ends,
                env={**os.environ, **self.setup.environment},
                start_new_session=True,
            )
            kept.pop_all()

    def alive(self) -> bool:
        """Whether the process still runs."""
        return self._process.poll() is None

    def ask(self, request: list[memoryview], timeout: float | None) -> Any:
        """Send a call and wait for its outcome. Starting and importing are not timed."""
        self.started = False
        self.calls += 1
        if self.calls > 1:
            self._log.truncate(0)
            self._log.seek(0)
        try:
            self._allow(START_SECONDS)
            self._channel.send(encode((_search_path(), sys.getrecursionlimit())))
            self._channel.send(request)
            self._channel.receive()
            self.started = True
            self._allow(math.inf if timeout is None else timeout)
            outcome = self._channel.receive()
            self._allow(START_SECONDS)
            self.retired |= decode(self._channel.receive()) > self.setup.growth
        except EOFError:
            raise self._death() from None
        return decode(outcome)

    def _allow(self, seconds: float) -> None:
        self._timeout, self._deadline = seconds, time.monotonic() + seconds

    def _waiting(self) -> None:
        raise_if_cancelled()
        if self.cancelled:
            raise Cancelled("Cancelled: the workers were shut down.")
        if time.monotonic() >= self._deadline:
            what = "The work" if self.started else "Starting a worker"
            raise TimedOut(f"{what} took more than {self._timeout:g} s and was stopped.")

    def _death(self) -> Crashed:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        code = self._process.returncode or 0
        how = f"exit status {code}" if code >= 0 else f"{signal.strsignal(-code)}, signal {-code}"
        hint = " It may have run out of memory." if code == -signal.SIGKILL else ""
        message = f"The worker process died ({how}).{hint} The next call starts a new one."
        error = Crashed(message, -code if code < 0 else None)
        self._log.seek(max(0, os.fstat(self._log.fileno()).st_size - 2000))
        if printed := self._log.read().decode(errors="replace").strip():
            error.add_note(f"Its last output:\n{printed}")
        return error

    def stop(self) -> None:
        """Kill the process, with any compiler or linker that it started."""
        if self.alive():
            with contextlib.suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        self.close()
        # A process inside a GPU driver may take a while to go.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)

    def close(self) -> None:
        """Close this process's ends of the connections."""
        for end in (self._channel.end, self._lifeline, self._log):
            end.close()
