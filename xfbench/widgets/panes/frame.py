"""What is always in view: the toolbar, the notices, the nest and the status line."""

from dataclasses import replace
from functools import partial
from typing import Any

from markupsafe import Markup

from xfbench.runtime.results import Check, Timing
from xfbench.verify import Verdict
from xfbench.views import boxes, tables
from xfbench.views.boxes import Drawing
from xfbench.views.loop_nest import drawing_html
from xfbench.views.markup import badge, button, join, note, prose, request, shortened, tag
from xfbench.widgets import restore
from xfbench.widgets.jobs import Failure, Job
from xfbench.widgets.panes import parts
from xfbench.widgets.panes.parts import action, icon_button
from xfbench.widgets.state import State


def toolbar(state: State) -> Markup:
    """The kernel's name, undo and redo, the device, the sizes, and the buttons that run."""
    session, kernel = state.session, state.node.kernel
    sizes = (
        parts.labelled(
            name,
            tag(
                "input",
                type="number",
                value=value,
                aria_label=f"size {name}",
                data_change=request("size", name=name),
                style=f"width:{max(len(str(value)), 3) + 4}ch",
            ),
        )
        for name, value in state.sizes_of(kernel).items()
    )
    return join(
        parts.bar(
            tag("b", shortened(kernel.name, 40), cls="xf-title"),
            icon_button("undo", "Undo", request("undo"), aria_disabled=not session.can_undo),
            icon_button("redo", "Redo", request("redo"), aria_disabled=not session.can_redo),
        ),
        parts.bar(
            action("Check", "check", "xf-main", "Run on the device and compare with the reference"),
            action("Time", "time", "xf-main", "Measure on the device at these sizes"),
            action("Tune", "tune", "", "Search for a fast schedule from this state"),
        ),
        parts.bar(sizes),
        tag("div", _device(state), cls="xf-controls xf-device"),
    )


def _device(state: State) -> Markup:
    found = state.devices()
    if found is None:
        return tag("span", "Looking for a device…", cls="xf-remark")
    if isinstance(found, Failure) or not found.working:
        reason = found.message if isinstance(found, Failure) else found.problem
        return join(badge("no device", "warn", reason), action("Look again", "rescan", "xf-small"))
    options = [(n, f"{d.name} ({d.platform})") for n, d in enumerate(found.working)]
    number = found.working.index(found.chosen) if found.chosen in found.working else -1
    return parts.select(
        [(-1, "no device: choose one")] * (number < 0) + options,
        number,
        data_change=request("device"),
        aria_label="Device",
        title=found.problem or str(found.chosen),
    )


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
    run = partial(state.goal.mark, state.node.kernel)
    job = Job(("goal", state.node.id), "proof", "Marking the goal", run)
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


def drawn_nest(state: State, clickable: bool) -> Markup:
    """The emitted nest; until the code is there, the loops as they are written."""
    kernel = state.node.kernel
    drawing = state.drawing(kernel)
    if not isinstance(drawing, Drawing):
        drawing = replace(boxes.sketch(kernel), refusal=drawing.message if drawing else "")
    return drawing_html(kernel, drawing, state.loop_statuses(), clickable)


def nest(state: State) -> Markup:
    """The nest, whose loops, statements and arrays open menus."""
    kernel = state.node.kernel
    hint = (
        tag("span", " changed by the last step", cls="xf-remark xf-changed-key")
        if kernel.earlier
        else tag("span", "Click a loop, statement or array. Drag a loop.", cls="xf-remark")
    )
    drawing = state.drawing(kernel)
    return tag(
        "section",
        tag("header", tag("h3", "Loop nest"), hint, action("All steps…", "select", "xf-small")),
        tag(
            "div",
            (note(text, "warn") for text in kernel.step.notices),
            drawn_nest(state, clickable=True),
            action("Try again", "retry")
            if isinstance(drawing, Failure) and drawing.passing
            else None,
            cls="xf-scroll",
            data_roving=True,
            data_step=state.node.number,
            aria_busy=drawing is None,
        ),
        aria_label="Loop nest",
    )


def status(state: State) -> Markup:
    """The verdict on the current state, and what is being worked on, with a way to stop it."""
    pending = state.jobs.pending()
    lanes = {job.lane: job.label for job in reversed(pending)}
    line: Any = None
    if pending:
        search = state.search[1] if state.search and pending[0].key == "tune" else None
        amount = {"value": search.elapsed, "max": search.budget} if search else {}
        waiting = f", {len(pending) - len(lanes)} waiting" * (len(pending) > len(lanes))
        line = tag(
            "div",
            tag("progress", aria_label="Progress", **amount),
            tag("span", ", ".join(reversed(lanes.values())), waiting, "…"),
            button("Cancel", request("cancel"), cls="xf-button xf-small"),
            cls="xf-controls xf-working",
            data_key="working",
        )
    return tag("div", _verdict_line(state), line, cls="xf-status")


def _verdict_line(state: State) -> Markup:
    verdict = state.verdict(state.node)
    words = ""
    if isinstance(verdict, Verdict) and verdict.status == "proved":
        words = verdict.shown + ", up to reassociation" * verdict.reassociated
        words += f", if {' and '.join(verdict.assumptions)}" * bool(verdict.assumptions)
    results = (state.jobs.result(job.key) for job in state.wanted)
    stopped = any(isinstance(result, Failure) and result.passing for result in results)
    again = stopped and action("Try again", "retry", "xf-small", "Take up the work that stopped")
    step = tag("span", f"Step {state.node.number}")
    scope = tag("span", prose(words), cls="xf-remark", title=words or None)
    return parts.bar(step, parts.verdict_mark(verdict), scope, again)
