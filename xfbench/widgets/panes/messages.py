"""What the workbench has to say: errors, offers, the goal, and the results of runs."""

from functools import partial
from typing import Any

from markupsafe import Markup

from xfbench.runtime.results import Check, Timing
from xfbench.verify import Verdict
from xfbench.views import tables
from xfbench.views.boxes import Drawing
from xfbench.views.markup import button, join, prose, request, tag
from xfbench.widgets import restore
from xfbench.widgets.jobs import Failure, Job
from xfbench.widgets.panes import parts
from xfbench.widgets.panes.parts import action, icon_button
from xfbench.widgets.state import State


def _banner(key: str, tone: str, text: Any, *controls: Any, **attributes: Any) -> Markup:
    words = tag("div", prose(text) if type(text) is str else text, cls="xf-words")
    return tag("div", words, controls, cls=f"xf-banner xf-{tone}", data_key=key, **attributes)


def problem(state: State) -> Markup | None:
    """Why the last request changed nothing."""
    found = state.view.problem
    if found is None:
        return None
    way_out = found.way_out and button(*found.way_out, cls="xf-button")
    close = icon_button("close", "Dismiss", request("acknowledge"))
    return _banner("problem", "bad xf-error", found.message, way_out, close, role="alert")


def notices(state: State) -> Markup:
    """An error, the offer to restore, and the goal."""
    offer = None
    if state.offer and (count := restore.missing(state.session, state.offer)):
        text = f"{count} step{'s' * (count != 1)} that you clicked here earlier can be restored."
        controls = action("Restore", "restore", "xf-main"), action("Discard", "decline")
        offer = _banner("offer", "warn", text, controls)
    return join(None if state.view.form else problem(state), offer, goal(state))


def goal(state: State) -> Markup | None:
    """Which parts of the teacher's goal the current state meets."""
    if state.goal is None:
        return None
    sizes = state.session.kernel_sizes()
    run = partial(state.goal.mark, state.node.kernel, sizes)
    job = Job(("goal", state.node.id, *sizes.items()), "proof", "Marking the goal", run)
    # Marking generates code in this process, so it waits until a worker has got through that.
    drawing = state.drawing(state.node.kernel)
    marks = state.need(job) if isinstance(drawing, Drawing) else drawing
    if marks is None or isinstance(marks, Failure):
        return join(tables.goal_html(state.goal), marks and parts.failed(marks))
    return tables.marks_html(marks)


def outcomes(state: State) -> Markup:
    """What proof and device have said of the current state."""
    findings = action("See why", "tab", name="Findings")
    verdict, check = state.blame(), state.jobs.result(state.key("check"))
    timing = state.jobs.result(state.key("time"))
    banners = []
    if isinstance(verdict, Verdict) and verdict.status == "refuted":
        words = verdict.findings[0].message if verdict.findings else str(verdict)
        draw = action("Draw it", "witness", node=state.node.id, number=0)
        banners.append(_banner("verdict", "bad", words, draw if verdict.findings else None))
    elif isinstance(verdict, Verdict) and verdict.status == "unknown":
        banners.append(_banner("verdict", "warn", str(verdict)))
    if isinstance(check, Check):
        tone = "bad" if not check.ok else "warn" if check.disagreement else "good"
        # The witness, on the lines after the first, stands just above.
        words = f"{check.summary} {check.disagreement}".partition("\n")[0].strip()
        banners.append(_banner("check", tone, words, None if tone == "good" else findings))
    if isinstance(timing, Timing):
        banners.append(_banner("time", "quiet", str(timing)))
    for key, result in (("check", check), ("time", timing)):
        if isinstance(result, Failure):
            what = "The check" if key == "check" else "The timing"
            words = f"{what} was cancelled." if result.cancelled else result.message
            banners.append(_banner(key, "warn" if result.cancelled else "bad", words))
    return tag("div", banners, role="status")
