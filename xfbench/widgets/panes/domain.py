"""The Domain tab: the plot with its controls, the constraints, and a loop's explanation."""

import json
from collections.abc import Iterator
from typing import Any

from markupsafe import Markup

from xfbench import analysis
from xfbench.views import coordinates, domain_plot, points, tables
from xfbench.views.markup import button, join, note, request, tag
from xfbench.views.points import Cloud
from xfbench.widgets import work
from xfbench.widgets.jobs import Failure
from xfbench.widgets.panes import parts
from xfbench.widgets.state import State

_SLIDER_END = 64
_TOOLS = {
    "skew": "Then drag on the plot, along the loop to skew",
    "tile": "Then drag on the plot, as far as one tile reaches",
}


def domain(state: State) -> Markup:
    """While a new plot is worked out, the last one of this state stays, with its controls."""
    view = state.view
    result = state.analysed("Drawing the domain", work.domain, view.domain, state.doubt())
    if isinstance(result, tuple):
        view.cloud = result
    if view.cloud is None:
        return parts.awaited(result, str)
    cloud = view.cloud[0]
    marks = (tag("li", tag("code", label)) for _, label in cloud.marks)
    return join(
        _choices(state, cloud),
        parts.failed(result) if isinstance(result, Failure) else None,
        tag(
            "div", data_plot=True, data_keep=True, data_key="plot", role="img", aria_label="Domain"
        ),
        tag("div", tag("ul", marks), cls="xf-card xf-bad", data_key="marks")
        if cloud.marks
        else None,
        tag("div", map(note, cloud.notes), data_key="notes"),
        tag("p", domain_plot.legend(cloud), cls="xf-remark"),
        tag("div", _sliders(state, cloud), cls="xf-sliders", data_key="sliders"),
        tag("h4", "Constraints") if cloud.constraints else None,
        tag("ul", (tag("li", tag("code", text)) for text in cloud.constraints)),
        _explanation(state, cloud),
    )


def _change(setting: str, **arguments: Any) -> str:
    return request("domain", setting=setting, **arguments)


def _choices(state: State, cloud: Cloud) -> Markup:
    kernel, wish, drawn = state.node.kernel, state.view.domain, cloud.choice
    ids = [(s.id, s.id) for s in kernel.assignments]
    names = coordinates.axes_of(kernel, coordinates.find_statement(kernel, drawn.statement))
    loops = [*(wish.loops or drawn.loops), "", "", ""]

    def options(axis: int) -> list[tuple[str, str]]:
        """Choosing the loop of another axis swaps the two, which an empty axis cannot do."""
        return [*((n, n) for n in names if loops[axis] or n not in loops), ("", "(none)")]

    axes = (
        parts.select(
            options(n), loops[n], data_change=_change("axis", name=n), aria_label=f"Axis {n + 1}"
        )
        for n in range(3)
    )
    colours = ((colour, colour) for colour in points.COLOURS)
    return parts.bar(
        parts.chooser("Statement", ids, wish.statement or drawn.statement, _change("statement")),
        tag("span", "Axes", axes, cls="xf-controls"),
        parts.chooser("Colour", colours, wish.colour or drawn.colour, _change("colour")),
        parts.checkbox("Arrows", wish.arrows, _change("arrows")),
        button("Play", None, cls="xf-button", data_play=True, title="Play the order of execution"),
        _tools(state, cloud),
    )


def _tools(state: State, cloud: Cloud) -> Markup:
    """The buttons that make a drag on the plot a step. That needs two present loops as its axes."""
    nest, loops = state.node.kernel.statement(cloud.choice.statement or "").nest, [*cloud.window]
    plane = None
    if len(loops) == 2 and set(loops) <= set(nest) and not cloud.rows:
        order = sorted((0, 1), key=lambda axis: nest.index(loops[axis]))
        plane = json.dumps({"node": state.node.id, "loops": loops, "order": order})
    buttons = (
        button(
            tool.capitalize(),
            None,
            cls="xf-button",
            aria_label=f"{tool.capitalize()} by dragging",
            aria_disabled=not plane,
            title=how if plane else "Choose two present loops as the axes first",
            data_tool=tool,
            data_plane=plane,
        )
        for tool, how in _TOOLS.items()
    )
    return tag("span", "Drag to", buttons, cls="xf-controls")


def _slider(
    label: str, ends: tuple[int, int], value: int, shown: Any, change: str, remark: str = ""
) -> Markup:
    low, high = ends
    control = tag(
        "input", type="range", min=low, max=high, value=value, data_change=change, aria_label=label
    )
    return tag("div", tag("span", tag("code", label), remark), control, shown, data_key=label)


def _sliders(state: State, cloud: Cloud) -> Iterator[Markup]:
    wish, drawn = state.view.domain, cloud.choice
    for name, value in drawn.sizes.items():
        value, change = wish.sizes.get(name, value), _change("size", name=name)
        label = f"{name} in the plot"
        box = {"aria_label": label, "style": f"width:{max(len(str(value)), 2) + 5}ch"}
        number = tag("input", type="number", value=value, data_change=change, **box)
        ends, place = (min(value, 0), _SLIDER_END), min(value, _SLIDER_END)
        yield _slider(name, ends, place, number, change, " in the plot")
    for name, (low, high) in cloud.ranges.items():
        if name not in cloud.window:
            # One place before its first value, a slider stands for all of them.
            change, shown = _change("at", name=name, free=low - 1), wish.at.get(name, "all")
            yield _slider(name, (low - 1, high), wish.at.get(name, low - 1), shown, change)
        elif cloud.outlines:
            first, last = cloud.window[name]
            ends, value = (low, high - (last - first)), wish.start.get(name, first)
            yield _slider(f"{name} ≥", ends, value, value, _change("start", name=name))


def _explanation(state: State, cloud: Cloud) -> Markup | None:
    loops = state.node.kernel.loops
    wishes = (state.view.explained, *cloud.ranges, *loops)
    loop = next((name for name in wishes if name in loops), None)
    if loop is None:
        return None
    found = state.analysed(f"Explaining {loop}", analysis.explain, loop)
    return join(
        tag(
            "h4", parts.chooser("Explain", zip(loops, loops, strict=True), loop, request("explain"))
        ),
        parts.awaited(found, tables.explanation_html),
    )
