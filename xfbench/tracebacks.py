"""How an error of xfbench shows in IPython: the user's own lines, and then the message."""

import sys
import traceback

_LIBRARIES = ("xfbench", "IPython", "contextlib")
_MOST_FRAMES = 6


def short_traceback(error: BaseException) -> list[str]:
    """Its lines. `%debug` still has every frame."""
    compiler = sys.modules["IPython"].get_ipython().compile
    own = traceback.StackSummary.extract(
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
    )
    lines = []
    for frame in own[-_MOST_FRAMES:]:
        # A magic is turned into one call that holds the whole cell.
        if not (frame.line or "").startswith("get_ipython()"):
            place = " ".join(compiler.format_code_name(frame.filename) or [frame.filename])
            lines += [f"{place}, line {frame.lineno}", f"    {frame.line}"]
    message = f"\x1b[1;31m{type(error).__name__}\x1b[0m: {error}"
    return [*lines, message, *getattr(error, "__notes__", ())]
