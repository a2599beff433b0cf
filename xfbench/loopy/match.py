"""loopy's match objects. Here each is just the text of its query."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from xfbench.loopy.diagnostic import no_attribute

__all__ = ["And", "Id", "Iname", "Not", "Or", "Reads", "Tagged", "Writes", "parse_match"]


def parse_match(query: str | None) -> str | None:
    """The query itself: every step takes text."""
    return query


def Id(glob: str) -> str:
    """The statements with this id."""
    return f"id:{glob}"


def Iname(glob: str) -> str:
    """The statements in this loop."""
    return f"iname:{glob}"


def Reads(glob: str) -> str:
    """The statements that read this."""
    return f"reads:{glob}"


def Writes(glob: str) -> str:
    """The statements that write this."""
    return f"writes:{glob}"


def Tagged(glob: str) -> str:
    """The statements with this tag."""
    return f"tag:{glob}"


def And(children: Iterable[str]) -> str:
    """The statements that match all of these."""
    return " and ".join(f"({child})" for child in children)


def Or(children: Iterable[str]) -> str:
    """The statements that match any of these."""
    return " or ".join(f"({child})" for child in children)


def Not(child: str) -> str:
    """The other statements."""
    return f"not ({child})"


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        raise no_attribute("loopy.match", name)
