"""HTML and SVG in which users' text stays text, and the way numbers are written."""

import base64
import html
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

from markupsafe import Markup

STYLE = resources.files(__package__).joinpath("style.css").read_text(encoding="utf-8")
MONOSPACE = "Menlo, Consolas, 'DejaVu Sans Mono', monospace"

_VOID = ("br", "img", "input")
# XML allows none of these, and a lone surrogate cannot be sent or saved.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def printable(text: object) -> str:
    """`text` without the characters that a page or a figure cannot hold."""
    return _UNPRINTABLE.sub("\ufffd", str(text))


def _escaped(value: object) -> str:
    text = str(value)
    return html.escape(text if text.isprintable() else printable(text))


def _joined(children: Iterable[Any]) -> str:
    parts: list[str] = []
    for child in children:
        if isinstance(child, str):
            parts.append(child if isinstance(child, Markup) else _escaped(child))
        elif child is not None and child is not False:
            parts.append(_joined(child) if isinstance(child, Iterable) else _escaped(child))
    return "".join(parts)


def join(*children: Any) -> Markup:
    """The children one after another. Lists are flattened, and None and False left out."""
    return Markup(_joined(children))


def tag(element: str, /, *children: Any, **attributes: Any) -> Markup:
    """An element. `cls` is its class, `data_x` is `data-x`, and None or False omit an attribute."""
    opening = [element]
    for key, value in attributes.items():
        name = "class" if key == "cls" else key.replace("_", "-")
        if isinstance(value, bool) and name.startswith("aria-"):
            value = str(value).lower()
        if value is not None and value is not False:
            opening.append(f'{name}="{"" if value is True else _escaped(value)}"')
    closing = "" if element in _VOID else f"{_joined(children)}</{element}>"
    return Markup(f"<{' '.join(opening)}>{closing}")


def classes(*names: str, **flags: object) -> str:
    """`names`, and `xf-flag` for each flag that holds."""
    return " ".join([*names, *(f"xf-{flag}" for flag, holds in flags.items() if holds)])


def request(action: str, /, **arguments: Any) -> str:
    """The `data-send` of an element: what a workbench is asked when the element is used."""
    return json.dumps({"action": action, **arguments})


def button(label: Any, send: str | None, /, **attributes: Any) -> Markup:
    """A button that sends a `request`."""
    return tag("button", label, **{"type": "button", "data_send": send, **attributes})


def prose(text: str) -> Markup:
    """A message, with what stands in backticks set as code. So is a line with a caret under it."""
    if excerpt := re.search(r"\n( {4}.*\n +\^)$", text):
        return join(prose(text[: excerpt.start()]), "\n", tag("code", excerpt[1], cls="xf-excerpt"))
    parts = re.split(r"`([^`\n]+)`", text)
    return join(tag("code", part) if number % 2 else part for number, part in enumerate(parts))


def note(text: str, tone: str = "quiet") -> Markup:
    """A message of its own. `tone` is "quiet", "good", "warn" or "bad"."""
    # The breaks are for pages that drop the style sheet, which hides them.
    lines = prose(text).replace("\n", Markup("<br>\n"))
    return tag("p", lines, cls=f"xf-note xf-{tone}")


def badge(text: Any, tone: str = "quiet", title: str | None = None) -> Markup:
    """A word or two in a coloured outline."""
    return tag("em", text, cls=f"xf-badge xf-{tone}", title=title)


def table(head: Sequence[Any], rows: Iterable[Iterable[Any]]) -> Markup:
    """A table that scrolls sideways where it does not fit."""

    def line(kind: str, cells: Iterable[Any]) -> Markup:
        return tag("tr", (tag(kind, cell, style="text-align:left") for cell in cells))

    header = tag("thead", line("th", head)) if head else None
    body = tag("tbody", (line("td", row) for row in rows))
    return tag("div", tag("table", header, body), cls="xf-table")


def standing_alone(content: Markup) -> Markup:
    """`content` with its style sheet, and out of the reach of MathJax."""
    content = Markup(re.sub(r"<svg .*?</svg>", _with_still, content, flags=re.S))
    return join(tag("style", Markup(STYLE)), tag("div", content, cls="xf mathjax_ignore"))


def _with_still(drawing: re.Match[str]) -> str:
    """A page that sanitizes its HTML, as JupyterLab does for a notebook from someone else, drops
    an SVG element and keeps its words. So those are hidden, and an image takes its place."""
    return str(tag("div", Markup(drawing[0]), still_image(drawing[0]), style="font-size:0"))


def still_image(svg: str) -> Markup:
    """An SVG element as an image."""
    if "xmlns=" not in svg.partition(">")[0]:
        head = '<svg xmlns="http://www.w3.org/2000/svg" color="#888" font-family="sans-serif"'
        svg = head + svg.removeprefix("<svg")
    file = base64.b64encode(svg.encode()).decode()
    return tag("img", src=f"data:image/svg+xml;base64,{file}", alt="", cls="xf-still")


@dataclass(frozen=True, repr=False)
class Html:
    """A view that shows as HTML in a notebook and as text in a terminal."""

    content: Markup
    text: str

    def _repr_html_(self) -> str:
        return str(standing_alone(self.content))

    def __repr__(self) -> str:
        return self.text


def plot_text(text: object) -> str:
    """`text` for plotly, which reads tags, entities and LaTeX in its labels."""
    marks = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "$": "&#36;", "%": "&#37;"}
    return re.sub("[&<>$%]", lambda match: marks[match[0]], printable(text))


def shortened(text: str, length: int) -> str:
    """At most `length` characters of `text`."""
    return text if len(text) <= length else text[: length - 1] + "…"


def figure_text(value: float) -> str:
    """A number to three digits, without an exponent where it is large."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{3 if value >= 0.1 else 2}g}"


def bytes_text(amount: float) -> str:
    """An amount of memory in the unit that suits it."""
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if amount >= scale:
            return f"{figure_text(amount / scale)} {unit}"
    return f"{amount:.0f} B"
