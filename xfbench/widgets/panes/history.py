"""The history pane: the steps of the current branch, with their verdicts and times."""

from weakref import WeakKeyDictionary

from markupsafe import Markup

from xfbench.runtime.results import seconds_text
from xfbench.sharing.session import Measurement, Node
from xfbench.views.charts import speedup_text
from xfbench.views.markup import button, classes, join, request, tag
from xfbench.views.tables import call_html
from xfbench.widgets.panes import parts
from xfbench.widgets.panes.parts import action, icon_button
from xfbench.widgets.state import State

_kept: WeakKeyDictionary[Node, tuple[Markup, Markup]] = WeakKeyDictionary()


def history(state: State) -> Markup:
    """Each step leads back to its state. Steps after the current one stay, greyed."""
    line = state.session.line()
    for node in sorted(line, key=lambda node: abs(node.number - state.node.number)):
        state.verdict(node)
    base = first_time(state)
    head = tag(
        "header",
        tag("h3", "History"),
        action(
            "Insert as cell",
            "insert-cell",
            "xf-small xf-lab-only",
            "Write the steps into the notebook",
        ),
        action(
            "Open beside", "open-beside", "xf-small xf-lab-only", "Show this next to the notebook"
        ),
        join(
            tag("span", parts.copy_button("Copy script", state.session.script()), cls="xf-no-lab")
        ),
    )
    rows = tag("ol", (_row(state, node, base) for node in line))
    return tag(
        "section", head, tag("div", rows, cls="xf-scroll", data_roving=True), aria_label="History"
    )


def first_time(state: State) -> Measurement | None:
    """The time that speed-ups are over: that of the first step that has one."""
    return next(filter(None, map(state.time, state.session.line())), None)


def time_text(time: Measurement | None, base: Measurement | None) -> str:
    """Such as "3.2 ms · 12×"."""
    if time is None:
        return ""
    speedup = "" if time is base else speedup_text(base, time)
    return seconds_text(time.median) + f" · {speedup}" * bool(speedup)


def _fixed_parts(node: Node) -> tuple[Markup, Markup]:
    """A step's call and tools. They are kept, since each verdict redraws the whole history."""
    if node not in _kept:
        number = node.number
        tools = [
            icon_button("edit", f"Edit step {number}", request("edit", node=node.id)),
            icon_button(
                "compare", f"Compare with step {number}", request("compare", value=node.id)
            ),
            icon_button("delete", f"Delete step {number}", request("delete", node=node.id)),
        ]
        call = join(tag("span", number, cls="xf-ordinal"), " ", call_html(node.step))
        _kept[node] = call, tag("span", tools if number else tools[:2], cls="xf-tools")
    return _kept[node]


def _row(state: State, node: Node, base: Measurement | None) -> Markup:
    current, number = node is state.node, node.number
    label, tools = _fixed_parts(node)
    here = "step" if current else None
    call = button(label, request("goto", node=node.id), cls="xf-call", aria_current=here)
    facts = tag(
        "div",
        parts.verdict_mark(state.verdict(node)),
        tag("span", time_text(state.time(node), base), cls="xf-time"),
        _branches(state, node),
        tools,
        cls="xf-facts",
    )
    cls = classes("xf-step", current=current, later=number > state.node.number, first=not number)
    return tag("li", call, facts, cls=cls, data_key=node.id)


def _branches(state: State, node: Node) -> Markup | None:
    """Where the history forks, a button that goes to the end of the next branch."""
    session = state.session
    if node.parent is None:
        siblings = [root.id for root in session.roots]
    else:
        siblings = session.node(node.parent).children
    if len(siblings) < 2:
        return None
    place = siblings.index(node.id) + 1
    following = session.line(siblings[place % len(siblings)])
    return button(
        join(parts.icon("branch"), f"{place}/{len(siblings)}"),
        request("goto", node=following[-1].id),
        cls="xf-tool xf-fork",
        aria_label=f"Branch {place} of {len(siblings)} at step {node.number}: go to the next",
        title=f"Go to the branch that has {following[node.number].step}"[:300],
    )
