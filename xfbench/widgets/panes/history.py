"""The history pane: the steps of the current branch, with their verdicts and times."""

from markupsafe import Markup

from xfbench.caching import cached
from xfbench.runtime.results import seconds_text
from xfbench.sharing.session import Measurement, Node
from xfbench.views.charts import speedup_text
from xfbench.views.markup import button, classes, join, request, tag
from xfbench.views.tables import call_html
from xfbench.widgets.panes import parts
from xfbench.widgets.panes.parts import action, icon_button
from xfbench.widgets.state import State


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
        tag("span", parts.copy_button("Copy script", state.session.script()), cls="xf-no-lab"),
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


@cached(4096)
def _tools(node: int, number: int) -> Markup:
    """A step's buttons. They are cached, since each verdict redraws the whole history."""
    edit = icon_button("edit", f"Edit step {number}", request("edit", node=node))
    compare = icon_button("compare", f"Compare with step {number}", request("compare", value=node))
    delete = icon_button("delete", f"Delete step {number}", request("delete", node=node))
    return tag("span", edit, compare, delete if number else None, cls="xf-tools")


def _row(state: State, node: Node, base: Measurement | None) -> Markup:
    current, number = node is state.node, node.number
    label = join(tag("span", number, cls="xf-ordinal"), " ", call_html(node.step))
    here = "step" if current else None
    call = button(label, request("goto", node=node.id), cls="xf-call", aria_current=here)
    facts = tag(
        "div",
        parts.verdict_mark(state.verdict(node)),
        tag("span", time_text(state.time(node), base), cls="xf-time"),
        _branches(state, node),
        _tools(node.id, number),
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
