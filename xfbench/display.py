"""How results of any layer show in a notebook.

The views stand above the results that they draw, so this module only says what it needs of them.
The package's entry point, which stands above both, installs them.
"""

from collections.abc import Callable
from typing import Any, Protocol


class Renderer(Protocol):
    """What draws results."""

    def as_html(self, obj: object) -> str:
        """`obj` as HTML that stands alone."""

    def live_tuning(self) -> Callable[[Any], None] | None:
        """A function that keeps a running search up to date in the cell, if there is a cell."""


_load: Callable[[], Renderer]


def install(load: Callable[[], Renderer]) -> None:
    """Have `load()` draw results. It is first called when one is shown."""
    global _load
    _load = load


def renderer() -> Renderer:
    """The renderer that was installed."""
    return _load()


class Displayed:
    """Shows as `str(self)` in a terminal, and through the renderer in a notebook."""

    def __repr__(self) -> str:
        return str(self)

    def __str__(self) -> str:
        return f"<{type(self).__name__}>"

    def _repr_html_(self) -> str:
        return renderer().as_html(self)
