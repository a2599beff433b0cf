"""The Timing tab: the time of each step, and the search."""

from markupsafe import Markup

from xfbench.views import charts
from xfbench.views.markup import badge, join, note, request, tag
from xfbench.widgets import outline
from xfbench.widgets.jobs import Failure
from xfbench.widgets.panes import gains, parts
from xfbench.widgets.panes.parts import action
from xfbench.widgets.state import Search, State

_BUDGETS = (10, 30, 60, 120, 300)


def timing(state: State) -> Markup:
    """The tab. It has the rows that the history shows."""
    line, view = state.session.line(), state.view
    named = outline.rows(line, state.node, view.unfolded)
    rows = [(f"{node.number} {words}", state.time(node)) for node, words in named.items()]
    own = state.function_time(line[0])
    results = [(f"Step {n.number}", state.jobs.result(state.key("time", n))) for n in line]
    results += [("Your function", state.jobs.result(state.key("function", line[0])))]
    failures = ((name, r) for name, r in results if isinstance(r, Failure) and not r.cancelled)
    budgets = ((seconds, f"{seconds} s") for seconds in sorted({*_BUDGETS, view.budget}))
    return join(
        parts.bar(
            action("Measure all steps", "time_all"),
            parts.chooser("Budget for tuning", budgets, view.budget, request("budget")),
        ),
        state.search and _search(state, state.search),
        charts.times_html(rows, own)
        if any(time for _, time in rows)
        else note("Nothing is measured at these sizes yet."),
        (note(f"{name}: {failure.message}", "warn") for name, failure in failures),
        _other_times(state),
    )


def _other_times(state: State) -> Markup:
    """The times from other devices and sizes. They are never ranked with the rest."""
    others = (time for time in state.node.measurements if time is not state.time(state.node))
    texts = (f"{gains.duration(t)} {charts.setting_text(t.device, t.sizes)}" for t in others)
    return join(tag("p", f"Also {text}", cls="xf-remark") for text in texts)


def _search(state: State, search: Search) -> Markup | None:
    result, session = state.jobs.result("tune"), state.session
    if isinstance(result, Failure):
        return parts.failed(result, retry=False)
    old = gains.other_setting(state, search.device, search.sizes)
    if not outline.same_kernel(session, search.node, state.node):
        old = "another kernel"
    head = tag(
        "h4", f"Tuning from step {search.node.number} ", old and badge(f"old: {old}", "warn")
    )
    if search.progress is None:
        return join(head, note("Starting the search…"))
    winner = search.winner or state.node
    away = None if winner is state.node else action("Go to the winner", "goto", node=winner.id)
    return tag("div", head, charts.tuning_html(search.progress, bool(old)), away, data_key="search")
