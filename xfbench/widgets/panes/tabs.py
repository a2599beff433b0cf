"""The tabs. Only the one that is open is worked out."""

from collections.abc import Callable
from functools import partial
from typing import Any

from markupsafe import Markup

from xfbench import analysis, tuning
from xfbench.ir.tags import has_mark
from xfbench.runtime.results import Check
from xfbench.tuning.results import Advices
from xfbench.verify import Verdict
from xfbench.views import charts, lanes, traffic, witnesses
from xfbench.views.markup import button, join, note, request, tag
from xfbench.widgets import work
from xfbench.widgets.jobs import Failure, Job
from xfbench.widgets.panes import parts
from xfbench.widgets.panes.code import code, tab_label
from xfbench.widgets.panes.compare import compare
from xfbench.widgets.panes.domain import domain
from xfbench.widgets.panes.parts import action, awaited
from xfbench.widgets.panes.share import share
from xfbench.widgets.panes.timing import timing
from xfbench.widgets.panes.watch import watch
from xfbench.widgets.state import TABS, State

_GRAPH_KEY = (
    "Flow is blue, anti dashed, output dotted, and violated red; grey lines are reads and writes. "
    "In a distance, < is a later iteration and * any. Point at a node to see its edges alone."
)


def tabs(state: State) -> Markup:
    """The row of tabs, and the open one."""
    chosen = state.view.tab
    verdict, check = state.verdict(state.node), state.jobs.result(state.key("check"))
    faulty = (isinstance(verdict, Verdict) and verdict.findings) or (
        isinstance(check, Check) and not check.ok
    )
    row = (
        button(
            tab_label(state) if name == "OpenCL" else name,
            request("tab", name=name),
            role="tab",
            aria_selected=name == chosen,
            cls="xf-flagged" if name == "Findings" and faulty else None,
        )
        for name in TABS
    )
    panel = tag(
        "div",
        _TABS[chosen](state),
        role="tabpanel",
        aria_label=chosen,
        cls="xf-scroll",
        data_key=chosen,
    )
    return join(tag("div", row, role="tablist", aria_label="Views", data_roving=True), panel)


def _dependences(state: State) -> Markup:
    def show(found: tuple[Markup, Markup]) -> Markup:
        zooms = (("+", "Zoom in", 1.25), ("−", "Zoom out", 0.8), ("Fit", "Fit the graph", "fit"))
        controls = (
            button(t, None, cls="xf-button", aria_label=name, data_zoom=z) for t, name, z in zooms
        )
        viewport = tag(
            "div",
            tag("div", found[0], data_roving=True),
            parts.bar(controls),
            cls="xf-viewport xf-graph",
            tabindex=0,
            role="group",
            aria_label="Dependence graph: drag or use the arrow keys to pan",
            data_keep=True,
            data_key=f"graph {state.node.id} {state.doubt() is None}",
        )
        return join(viewport, tag("p", _GRAPH_KEY, cls="xf-remark"), found[1])

    return awaited(state.analysed("Laying out the graph", work.graph, state.doubt()), show)


def _findings(state: State) -> Markup:
    def proof(verdict: Verdict) -> Markup:
        def controls(number: int) -> Markup:
            this: dict[str, Any] = {"node": state.node.id, "number": number}
            fix = verdict.findings[number].fix and action("Apply the fix", "fix", "xf-main", **this)
            return parts.bar(action("Show in the domain", "witness", **this), fix)

        return witnesses.verdict_html(verdict, controls, unfolded=True)

    check = state.jobs.result(state.key("check"))
    return join(
        tag("h4", "Proof"),
        awaited(state.blame(), proof),
        tag("h4", "On the device"),
        witnesses.check_html(check) if isinstance(check, Check) else None,
        parts.failed(check, retry=False) if isinstance(check, Failure) else None,
        note("This state has not been run against the reference.") if check is None else None,
    )


def _memory(state: State) -> Markup:
    sizes, device = state.sizes_of(state.node.kernel), state.device()
    variance = state.analysed("Finding the variance", analysis.variance)
    accesses = state.analysed("Following the accesses", tuning.memory_accesses, sizes)
    costs = state.analysed("Counting", tuning.counts, sizes)
    return join(
        _fragments(state) if has_mark(state.node.kernel.tags) else None,
        tag("h4", "Advice"),
        tag("div", awaited(_advice(state), partial(_advice_buttons, state))),
        tag("h4", "Variance"),
        tag("div", awaited(variance, traffic.variance_html)),
        tag("h4", "Accesses along l.0"),
        tag("div", awaited(accesses, traffic.accesses_html)),
        tag("h4", "Traffic"),
        tag("div", awaited(costs, lambda found: traffic.costs_html(found, device))),
        tag("h4", "Roofline"),
        tag("div", _roofline(state)),
    )


def _fragments(state: State) -> Markup:
    found = state.analysed("Finding the fragments", lanes.uses, state.sizes_of(state.node.kernel))
    drawn = awaited(found, lambda uses: map(lanes.fragments_html, uses))
    return join(tag("h4", "Fragments"), tag("div", drawn, data_key="fragments"))


def _advice(state: State) -> Advices | Failure | None:
    if state.shown and state.devices() is None:
        return None
    sizes = state.sizes_of(state.node.kernel)
    return state.analysed("Looking for advice", work.advice, sizes, state.device())


def _advice_buttons(state: State, advices: Advices) -> Markup:
    def control(number: int) -> Markup:
        steps = [(step.name, step.arguments) for step in advices[number].steps]
        return action(advices[number].title, "advise", node=state.node.id, steps=steps)

    return traffic.advices_html(advices, control)


def _roofline(state: State) -> Markup:
    kernel, measured = state.node.kernel, ((n, state.time(n)) for n in state.session.path())
    times = {node.number: time.median for node, time in measured if time}
    measure = action("Measure all steps", "time_all")
    if not times:
        return join(note("A step appears here once it has been measured."), measure)
    options: dict[str, Any] = {"device": state.device_choice, "times": times, "steps": times}
    run = partial(tuning.roofline, kernel, state.sizes_of(kernel), **options)
    job = Job((state.key("roofline"), repr(times)), "device", "Measuring the ceilings", run)
    return join(
        awaited(state.need(job), charts.roofline_chart),
        measure if len(times) <= len(kernel.earlier) else None,
    )


_TABS: dict[str, Callable[[State], Markup]] = dict(
    zip(
        TABS,
        (code, domain, watch, _dependences, _findings, timing, _memory, compare, share),
        strict=True,
    )
)
