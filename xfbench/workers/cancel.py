"""Cancelling work from another thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from xfbench.workers.failures import Cancelled


class Token:
    """Cancels the `cancellable` blocks that were given it. Any thread may use it."""

    def __init__(self) -> None:
        self._event = threading.Event()

    def cancel(self) -> None:
        """Stop the call that is running, and refuse later ones."""
        self._event.set()

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has been called."""
        return self._event.is_set()


_tokens: ContextVar[tuple[Token, ...]] = ContextVar("tokens", default=())


@contextmanager
def cancellable(token: Token) -> Iterator[Token]:
    """Within the block, `call` raises `Cancelled` once `token` is cancelled. Blocks may nest."""
    previous = _tokens.set((*_tokens.get(), token))
    try:
        yield token
    finally:
        _tokens.reset(previous)


def raise_if_cancelled() -> None:
    """Raise `Cancelled` if a surrounding block was cancelled. For long work outside a worker."""
    if any(token.cancelled for token in _tokens.get()):
        raise Cancelled("Cancelled.")
