"""What the workbench has to say: errors, offers, the goal, and the results of runs."""

from functools import partial
from typing import Any

from markupsafe import Markup

from xfbench.runtime.results import Check, Timing
from xfbench.verify import Verdict
from xfbench.views import tables
from xfbench.views.boxes import Drawing
from xfbench.views.markup import button, join, prose, request, tag
from xfbench.views.wording import counted
from xfbench.widgets.jobs import Failure, Job
from xfbench.widgets.panes import gains, parts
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
    """An error, what became of saved work, the offer to restore, and the goal."""
    banners = [None if state.view.form else problem(state)]
    for key, notice in state.notices.items():
        way = notice.way_out and button(*notice.way_out, cls="xf-button")
        close = icon_button("close", "Dismiss", request("acknowledge", notice=key))
        banners.append(
            _banner(key, "good" if key == "tuned" else "warn", notice.message, way, close)
        )
    if state.offer:
        text = f"{counted(state.offer[1], 'step')} that you clicked here earlier can be restored."
        controls = action("Restore", "restore", "xf-main"), action("Discard", "decline")
        banners.append(_banner("offer", "warn", text, controls))
    return join(banners, goal(state))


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
        this: dict[str, Any] = {"node": state.node.id, "number": 0}
        fix = verdict.findings and verdict.findings[0].fix
        controls = (
            action("Fix", "propose", "xf-main", "Preview the steps that mend it", **this)
            if fix
            else None,
            action("Draw it", "witness", **this) if verdict.findings else None,
        )
        banners.append(_banner("verdict", "bad", words, controls))
    elif isinstance(verdict, Verdict) and verdict.status == "unknown":
        banners.append(_banner("verdict", "warn", str(verdict)))
    if isinstance(check, Check):
        tone = "bad" if not check.ok else "warn" if check.disagreement else "good"
        # The witness, on the lines after the first, stands just above.
        words = f"{check.summary} {check.disagreement}".partition("\n")[0].strip()
        banners.append(_banner("check", tone, words, None if tone == "good" else findings))
    if isinstance(timing, Timing):
        gained = " and ".join(gains.ratios(state, state.node)).replace("×", "× as fast as")
        banners.append(
            _banner("time", "quiet", f"{timing}" + f". That is {gained}." * bool(gained))
        )
    failures = {
        f"The {what} was cancelled." if result.cancelled else result.message: result
        for what, result in (("check", check), ("timing", timing))
        if isinstance(result, Failure)
    }
    for words, failure in failures.items():
        banners.append(_banner(words[:40], "warn" if failure.cancelled else "bad", words))
    return tag("div", banners, role="status")
