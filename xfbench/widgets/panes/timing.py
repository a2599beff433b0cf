"""The Timing tab: the time of each step, and the search."""

from markupsafe import Markup

from xfbench.views import charts
from xfbench.views.markup import join, note, request, tag
from xfbench.widgets.jobs import Failure
from xfbench.widgets.panes import history, parts
from xfbench.widgets.panes.parts import action
from xfbench.widgets.state import State

_BUDGETS = (10, 30, 60, 120, 300)


def timing(state: State) -> Markup:
    """The tab."""
    line = state.session.line()
    rows = [(node.step, state.time(node)) for node in line]
    results = ((node, state.jobs.result(state.key("time", node))) for node in line)
    failures = ((n, r) for n, r in results if isinstance(r, Failure) and not r.cancelled)
    budgets = ((seconds, f"{seconds} s") for seconds in sorted({*_BUDGETS, state.view.budget}))
    return join(
        parts.bar(
            action("Measure all steps", "time_all"),
            parts.chooser("Budget for tuning", budgets, state.view.budget, request("budget")),
        ),
        _search(state),
        charts.times_html(rows)
        if any(time for _, time in rows)
        else note("Nothing is measured at these sizes yet."),
        (note(f"Step {node.number}: {failure.message}", "warn") for node, failure in failures),
        _other_times(state),
    )


def _other_times(state: State) -> Markup:
    """What a recipe brought from other devices and sizes. It is never ranked with the rest."""
    others = (time for time in state.node.measurements if time is not state.time(state.node))
    texts = (f"{history.time_text(t, t)} {charts.setting_text(t.device, t.sizes)}" for t in others)
    return join(tag("p", f"Also {text}", cls="xf-remark") for text in texts)


def _search(state: State) -> Markup | None:
    result = state.jobs.result("tune")
    if isinstance(result, Failure):
        return parts.failed(result, retry=False)
    if state.search is None:
        return None
    start, found = state.search
    head = tag("h4", f"Tuning from step {state.session.node(start).number}")
    if found is None:
        return join(head, note("Starting the search…"))
    winner = state.session.merge(found.best) if result is found and found.winners else state.node
    away = None if winner is state.node else action("Go to the winner", "goto", node=winner.id)
    return tag("div", head, charts.tuning_html(found), away, data_key="search")
