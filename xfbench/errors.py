"""The exceptions and warnings of xfbench. Every exception derives from `Error`."""

import difflib
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import takewhile
from traceback import walk_stack

from xfbench.tracebacks import short_traceback


class Error(Exception):
    """Base class of every error that xfbench raises."""

    def _render_traceback_(self) -> list[str]:
        return short_traceback(self)


class ParseError(Error):
    """Kernel text, a domain or a query is malformed or has no meaning."""

    #: What the text is called, the text, and the offset of the mistake in it.
    place: tuple[str, str, int] | None = None


class TransformError(Error):
    """A transformation was asked for something malformed. (An illegal step is no error.)"""


class CodegenError(Error):
    """The kernel cannot be expressed in OpenCL, CUDA or C as it stands."""


class ArgumentError(Error):
    """An array, size or option does not fit the kernel."""


class DeviceError(Error):
    """There is no such device, or it cannot build or hold the kernel."""


class WorkerError(Error):
    """A worker process crashed, was cancelled or ran out of time."""


class RefutedError(Error):
    """The kernel is refuted, and `unsafe=True` was not given."""


class LimitError(Error):
    """An input is past one of the limits in `xfbench.limits`."""


class RecipeError(Error):
    """A recipe or export cannot be read or written."""


class Notice(UserWarning):
    """Something worth knowing about a request that was carried out all the same."""


_quiet: ContextVar[bool] = ContextVar("quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Drop the block's notices. Unlike `warnings.catch_warnings`, it spares other threads'."""
    token = _quiet.set(True)
    try:
        yield
    finally:
        _quiet.reset(token)


def notify(message: str) -> None:
    """Warn with a `Notice` at the user's line, unless this happens `quietly`."""
    if not _quiet.get():
        modules = (str(frame.f_globals.get("__name__")) for frame, _ in walk_stack(sys._getframe()))
        ours = takewhile(lambda name: name.split(".")[0] in ("xfbench", "contextlib"), modules)
        warnings.warn(message, Notice, stacklevel=len([*ours]) + 1)


def unknown_name(kind: str, name: object, known: Iterable[str], *, listed: bool = True) -> str:
    """The message for a name that does not exist, with the nearest one that does.

    It goes on to list the `known` names, unless `listed` is false.
    """
    names = sorted(set(known))
    message = f"There is no {kind} named {name!r}."
    if near := difflib.get_close_matches(str(name), names, n=1, cutoff=0.5):
        message += f" Did you mean {near[0]!r}?"
    if names and listed:
        message += f" Known: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
    return message
