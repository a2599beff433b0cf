"""The ways in which a call to a worker ends without an answer."""

from xfbench.errors import WorkerError


class TimedOut(WorkerError):
    """The work did not end within its time limit, and was stopped."""


class Cancelled(WorkerError):
    """The work was cancelled."""


class Crashed(WorkerError):
    """The worker process died. `signal` is the number of the signal that killed it, if one did."""

    def __init__(self, message: str, signal: int | None = None) -> None:
        super().__init__(message)
        self.signal = signal
