"""One offline page on which a reader steps through a history.

The steps are radio buttons and the rest is CSS. So all but the films works where scripts are off,
as in JupyterLab's viewer. The page forbids every request, and every script but their player.
"""

import base64
import hashlib
from collections.abc import Callable
from importlib import resources

from markupsafe import Markup

from xfbench import verify
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import has_mark
from xfbench.runtime.results import seconds_text
from xfbench.sharing import figures, script, times
from xfbench.sharing.session import Measurement, Node, Session
from xfbench.version import __version__
from xfbench.views import domain_figure, film, graph, lanes, listing, loop_nest, marked, points
from xfbench.views.markup import STYLE, badge, join, note, shortened, tag
from xfbench.views.witnesses import TONES, verdict_html
from xfbench.workers import Cancelled

_DIGEST = base64.b64encode(hashlib.sha256(film.PLAYER.encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{_DIGEST}'"
_OWN_STYLE = resources.files("xfbench.sharing").joinpath("page.css").read_text(encoding="utf-8")


def page_text(session: Session) -> str:
    """The page for the steps that lead to the current state, which it shows first."""
    nodes = session.path()
    verdicts = [verify.prove(node.kernel) for node in nodes]
    timed = times.comparable(session)
    found = {node.number: measurement for node, measurement in timed}
    history = [_entry(n, verdicts[n.number], found.get(n.number), len(nodes)) for n in nodes]
    states = [_state(session, node, verdicts[node.number], len(nodes)) for node in nodes]
    timing = figures.timing_svg(timed) if timed else note("No step was timed.")
    rules = (
        f"body:has(#step-{n}:checked) #state-{n} {{ display: block; }}\n" for n in range(len(nodes))
    )
    return document(
        session.kernel.name,
        tag("nav", tag("h2", "History"), tag("ol", history), aria_label="History"),
        tag("main", states, panel("Timing", timing)),
        style="".join(rules),
    )


def document(title: str, *content: Markup, style: str = "") -> str:
    """A whole page, which asks for nothing."""
    body = tag(
        "body",
        tag("h1", title),
        content,
        tag("footer", f"The verdicts are those of xfbench {__version__}, which wrote this page."),
        film.SCRIPT,
        cls="xf xf-export",
    )
    head = tag(
        "head",
        Markup('<meta charset="utf-8">'),
        Markup('<meta http-equiv="Content-Security-Policy" content="{}">').format(_POLICY),
        Markup('<meta name="viewport" content="width=device-width, initial-scale=1">'),
        tag("title", title),
        tag("style", Markup(STYLE + _OWN_STYLE + style)),
    )
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}\n"


def _entry(node: Node, verdict: verify.Verdict, time: Measurement | None, count: int) -> Markup:
    number = node.number
    choice = tag(
        "input", type="radio", name="step", id=f"step-{number}", checked=number == count - 1
    )
    call = tag("code", f"{number}  {shortened(str(node.step), 160)}")
    marks = [
        badge(verdict.status, TONES[verdict.status]),
        time and badge(seconds_text(time.median)),
    ]
    return tag("li", tag("label", choice, tag("span", call, tag("span", marks, cls="xf-marks"))))


def _state(session: Session, node: Node, verdict: verify.Verdict, count: int) -> Markup:
    kernel, number, sizes = node.kernel, node.number, session.kernel_sizes(node.id)
    moves = [
        tag("label", text, **{"for": f"step-{to}" if 0 <= to < count else None})
        for text, to in (("← Previous", number - 1), ("Next →", number + 1))
    ]
    fault = verdict.findings[0] if verdict.status == "refuted" else None
    code = "OpenCL, against the step before" if number else "OpenCL"
    return tag(
        "section",
        tag("header", tag("h2", f"Step {number} of {count - 1}"), moves),
        tag("pre", script.statement(node.step), cls="xf-call"),
        (note(text, "warn") for text in node.step.notices),
        verdict_html(verdict),
        tag(
            "div",
            panel("Loop nest", drawn(lambda: loop_nest.nest_html(kernel, sizes))),
            panel(code, drawn(lambda: listing.code_html(kernel, sizes))),
            panel("Domain", drawn(lambda: _domain(kernel, verdict))),
            panel("Dependences", drawn(lambda: graph.graph_svg(kernel))),
            cls="xf-panels",
        ),
        has_mark(kernel.tags)
        and panel("Fragments", drawn(lambda: join(map(lanes.fragments_html, lanes.uses(kernel))))),
        panel("Watch it run", drawn(lambda: film.player([kernel], {}, fault))),
        id=f"state-{number}",
    )


def _domain(kernel: Kernel, verdict: verify.Verdict) -> Markup:
    """The domain; of a refuted state, with the iterations of its first finding in red."""
    if verdict.status != "refuted":
        return domain_figure.domain_svg(kernel)
    choice = points.of_finding(kernel, verdict.findings[0])
    return domain_figure.cloud_svg(marked.cloud(kernel, choice, verdict))


def panel(title: str, content: Markup) -> Markup:
    """A part of a page under its heading."""
    return tag("div", tag("h3", title), join(content), cls="xf-export-panel")


def drawn(draw: Callable[[], Markup]) -> Markup:
    """A view that one state refuses should not cost the reader the whole page."""
    try:
        return draw()
    except Cancelled:
        raise
    except Error as error:
        return note(str(error), "warn")
