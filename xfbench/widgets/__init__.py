"""The workbench: a plain state object, and a thin widget over it."""

from typing import Any

__all__ = ["Workbench"]


def __getattr__(name: str) -> Any:
    # Workers import this room too, and have no use for Jupyter.
    if name == "Workbench":
        from xfbench.widgets.workbench import Workbench

        return Workbench
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
