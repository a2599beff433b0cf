"""The controls and placeholders that the panes are made of."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from markupsafe import Markup

from xfbench.verify import Verdict
from xfbench.views.markup import badge, button, join, note, request, tag
from xfbench.views.witnesses import verdict_badge
from xfbench.widgets.jobs import Failure

T = TypeVar("T")

#: Outlines on a grid of 16.
_ICONS = {
    "undo": "M6 3 3 6l3 3M3 6h6.5a3.5 3.5 0 0 1 0 7H6",
    "redo": "m10 3 3 3-3 3m3-3H6.5a3.5 3.5 0 0 0 0 7H10",
    "edit": "m3 13 .7-3L11 2.7 13.3 5 6 12.3zM9.5 4.2l2.3 2.3",
    "delete": "M3 4.5h10M6.5 4.5v-2h3v2M4.5 4.5l.5 9h6l.5-9",
    "compare": "M2.5 3h4.5v10H2.5zM9 3h4.5v10H9z",
    "close": "m4 4 8 8m0-8-8 8",
    "back": "M10 3 5 8l5 5",
    "unfold": "m6.5 4.5 3.5 3.5-3.5 3.5",
    "beside": "M2 3h12v10H2zM9 3v10",
    "reset": "M3.5 3v10M13 3.5 6.5 8l6.5 4.5z",
    "branch": "M4.5 2v12M11.5 3c0 6-7 3-7 8",
}


def icon(name: str) -> Markup:
    """A small picture in the colour of the text."""
    return tag(
        "svg", tag("path", d=_ICONS[name]), viewBox="0 0 16 16", cls="xf-icon", aria_hidden=True
    )


def icon_button(name: str, label: str, send: str, **attributes: Any) -> Markup:
    """A button that shows an icon, and has `label` for its name."""
    return button(icon(name), send, cls="xf-tool", aria_label=label, title=label, **attributes)


def action(
    label: str, name: str, /, cls: str = "", title: str | None = None, **arguments: Any
) -> Markup:
    """A button that asks for the action `name`."""
    return button(label, request(name, **arguments), cls=f"xf-button {cls}".strip(), title=title)


def copy_button(label: str, text: str) -> Markup:
    """A button that puts `text` on the clipboard."""
    return button(label, None, cls="xf-button", data_copy=text)


def select(options: Iterable[tuple[Any, str]], value: Any, **attributes: Any) -> Markup:
    """A list of values, each with its label, to choose one from."""
    items = (tag("option", label, value=str(key), selected=key == value) for key, label in options)
    return tag("select", items, **attributes)


def labelled(label: str, control: Markup) -> Markup:
    """A control with its label before it."""
    return tag("label", tag("span", label), control)


def chooser(label: str, options: Iterable[tuple[Any, str]], value: Any, change: str) -> Markup:
    """A labelled list that sends the request `change` with what is chosen."""
    return labelled(label, select(options, value, data_change=change, aria_label=label))


def checkbox(label: str, checked: bool, change: str) -> Markup:
    """A box that sends the request `change` when it is ticked or cleared."""
    return tag("label", tag("input", type="checkbox", checked=checked, data_change=change), label)


def bar(*children: Any) -> Markup:
    """A row of controls."""
    return tag("div", children, cls="xf-controls")


def failed(failure: Failure, retry: bool = True) -> Markup:
    """Why there is no result."""
    again = action("Try again", "retry") if failure.passing and retry else None
    return join(note(failure.message, "warn" if failure.cancelled else "bad"), again)


def awaited(result: T | Failure | None, show: Callable[[T], Any]) -> Markup:
    """`show(result)`, or else why it is not there."""
    if result is None:
        return tag("p", "Working…", cls="xf-note xf-quiet xf-late")
    return failed(result) if isinstance(result, Failure) else join(show(result))


def verdict_mark(verdict: Verdict | Failure | None) -> Markup:
    """A verdict in a word, or what there is in its place."""
    if isinstance(verdict, Failure):
        return badge("no verdict", "quiet", verdict.message)
    return badge("proving…") if verdict is None else verdict_badge(verdict)
