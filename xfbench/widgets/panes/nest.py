"""The nest pane: that of the current state, or that of the text in the editor."""

from dataclasses import replace

from markupsafe import Markup

from xfbench.views import boxes
from xfbench.views.boxes import Drawing
from xfbench.views.loop_nest import drawing_html, folds
from xfbench.views.markup import badge, note, tag
from xfbench.widgets import editing
from xfbench.widgets.jobs import Failure
from xfbench.widgets.panes.parts import action
from xfbench.widgets.state import State


def _drawing(state: State) -> Drawing:
    """The emitted nest; until the code is there, the loops as they are written."""
    drawing = state.drawing(state.node.kernel)
    if isinstance(drawing, Drawing):
        return drawing
    return replace(boxes.sketch(state.node.kernel), refusal=drawing.message if drawing else "")


def drawn_nest(state: State, clickable: bool) -> Markup:
    """The nest of the current state."""
    kernel, loops = state.node.kernel, state.loop_statuses()
    return drawing_html(kernel, _drawing(state), loops, clickable, state.view.folded)


def nest(state: State) -> Markup:
    """The nest, whose loops, statements and arrays open menus."""
    kernel, typed = state.node.kernel, editing.preview(state)
    if typed and typed.drawing:
        body = drawing_html(typed.kernel, typed.drawing, None, True, state.view.folded)
        stale = isinstance(editing.reading(state), editing.Mistake)
        mark = badge("as last read" if stale else "preview", "warn", "Of the text in the editor")
        return _pane(mark, tag("div", body, cls="xf-scroll", data_roving=True, data_stale=stale))
    if state.blank:
        words = "The loops of your code appear here as you type."
        return _pane(None, tag("div", note(words), cls="xf-scroll"))
    hint = (
        tag("span", " changed by the last step", cls="xf-remark xf-changed-key")
        if kernel.earlier
        else tag("span", "Click a loop, statement or array. Drag a loop.", cls="xf-remark")
    )
    drawing = state.drawing(kernel)
    again = isinstance(drawing, Failure) and drawing.passing and action("Try again", "retry")
    body = tag(
        "div",
        (note(text, "warn") for text in kernel.step.notices),
        drawn_nest(state, clickable=True),
        again,
        cls="xf-scroll",
        data_roving=True,
        data_step=state.node.number,
        aria_busy=drawing is None,
    )
    return _pane([hint, _folding(state), action("All steps…", "select", "xf-small")], body)


def _folding(state: State) -> Markup | None:
    folded = folds(_drawing(state), state.view.folded)
    if folded is None:
        return None
    label, title = ("Unfold", "Show") if folded else ("Fold", "Fold away")
    return action(label, "fold", "xf-small", f"{title} the guards and fetches", folded=not folded)


def _pane(controls: object, body: Markup) -> Markup:
    head = tag("header", tag("h3", "Loop nest"), controls)
    return tag("section", head, body, aria_label="Loop nest")
