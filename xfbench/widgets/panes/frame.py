"""What is always in view: the toolbar and the status line."""

from typing import Any

from markupsafe import Markup

from xfbench.verify import Verdict
from xfbench.views.markup import badge, button, join, prose, request, shortened, tag
from xfbench.widgets.jobs import Failure
from xfbench.widgets.panes import parts
from xfbench.widgets.panes.parts import action, icon_button
from xfbench.widgets.state import State


def toolbar(state: State) -> Markup:
    """The kernel's name, undo and redo, the device, the sizes, and the buttons that run."""
    session, kernel = state.session, state.node.kernel
    bad = state.view.bad_sizes
    sizes = (
        parts.labelled(
            name,
            tag(
                "input",
                type="number",
                value=bad[name][0] if name in bad else value,
                aria_invalid=name in bad or None,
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


def status(state: State) -> Markup:
    """The verdict on the current state, and what is being worked on, with a way to stop it."""
    pending = state.jobs.pending()
    lanes = {job.lane: job.label for job in reversed(pending)}
    line: Any = None
    if pending:
        search = state.search.progress if state.search and pending[0].key == "tune" else None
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
