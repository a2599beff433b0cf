"""The page of a workbench: each pane as HTML, from the state alone."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from xfbench.views.markup import note
from xfbench.widgets.jobs import Failure
from xfbench.widgets.panes import frame, history, inspector, messages, nest, source, start, tabs
from xfbench.widgets.state import State

#: In the order in which what they wait for is worked out.
_PANES: dict[str, Callable[[State], Markup]] = {
    "nest": nest.nest,
    "source": source.source,
    "inspector": inspector.inspector,
    "toolbar": frame.toolbar,
    "tabs": tabs.tabs,
    "notices": messages.notices,
    "outcomes": messages.outcomes,
    "history": history.history,
}
_START_PAGE = {
    **dict.fromkeys([*_PANES, "status"], lambda _: Markup()),
    "nest": nest.nest,
    "source": source.source,
    "toolbar": start.title,
    "notices": messages.notices,
    "tabs": start.start,
}


def render(state: State) -> dict[str, Any]:
    """Every pane, the "editor" and the "plot". Whatever they lack is set going."""
    with state.lock:
        state.wanted = []
        panes = _START_PAGE if state.blank else _PANES
        page: dict[str, Any] = {name: _drawn(pane, state) for name, pane in panes.items()}
        page["editor"] = source.contents(state)
        # All else is about the state that a move is about to leave.
        state.jobs.want([state.move.job] if state.move else state.wanted)
        plotted = state.view.cloud if state.view.tab == "Domain" else None
        page["plot"] = plotted[1] if plotted else {}
        return page if state.blank else page | {"status": _drawn(frame.status, state)}


def _drawn(pane: Callable[[State], Markup], state: State) -> str:
    try:
        return str(pane(state))
    except Exception as error:
        # One pane that cannot be drawn must not take the history with it.
        return str(note(Failure.of(error).message, "bad"))
