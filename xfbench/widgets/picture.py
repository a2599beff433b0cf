"""The picture of a workbench that a saved notebook keeps, for readers who have no kernel."""

from markupsafe import Markup

from xfbench.runtime.results import Check
from xfbench.verify import Verdict
from xfbench.views import boxes, charts, tables, witnesses
from xfbench.views.listing import listing_html
from xfbench.views.markup import join, note, standing_alone, tag
from xfbench.widgets.panes import history, messages, nest
from xfbench.widgets.state import State

_CAPTION = "as it was last saved. Run the cell to go on."
#: Without a kernel, JupyterLab shows an error where the widget was.
_HIDE_MISSING_WIDGET = Markup(
    ".jp-OutputArea-child:has(+ * .xfbench-picture):not(:has(.xfbench-workbench)) {display: none}"
)


def picture(state: State, identity: str) -> dict[str, str]:
    """The current state as HTML and as text. It shows what is known, and waits for nothing."""
    with state.lock:
        if state.blank:
            words = "Workbench, with no kernel yet. Run the cell to start."
            return {"text/html": _marked(note(words), identity), "text/plain": words}
        kernel, path = state.node.kernel, state.session.path()
        base, drawing = history.first_time(state), state.drawing(kernel)
        verdicts = [v if isinstance(v, Verdict) else None for v in map(state.verdict, path)]
        times = [history.time_text(state.time(node), base) for node in path]
        cells = [
            [v and witnesses.verdict_badge(v), t] for v, t in zip(verdicts, times, strict=True)
        ]
        verdict, check = state.blame(), state.jobs.result(state.key("check"))
        time = state.time(state.node)
        source = drawing.source if isinstance(drawing, boxes.Drawing) else None
        content = join(
            tag(
                "p",
                tag("b", f"Workbench: {kernel.name}"),
                " ",
                tag("span", _CAPTION, cls="xf-remark"),
            ),
            messages.goal(state),
            tables.history_html(kernel.history, cells),
            witnesses.verdict_html(verdict) if isinstance(verdict, Verdict) else None,
            witnesses.check_html(check) if isinstance(check, Check) else None,
            note(f"Measured {charts.setting_text(time.device, time.sizes)}.") if time else None,
            nest.drawn_nest(state, clickable=False),
            source
            and tag("details", tag("summary", "OpenCL"), listing_html(source), cls="xf-table"),
        )
        lines = [
            f"{line}  {verdict.status if verdict else ''}  {time}".rstrip()
            for line, verdict, time in zip(
                str(kernel.history).splitlines(), verdicts, times, strict=False
            )
        ]
        drawn = drawing if isinstance(drawing, boxes.Drawing) else boxes.sketch(kernel)
        text = "\n".join([f"Workbench: {kernel.name}", *lines, "", boxes.as_text(drawn.boxes)])
        return {"text/html": _marked(content, identity), "text/plain": text}


def _marked(content: Markup, identity: str) -> str:
    content = standing_alone(join(tag("style", _HIDE_MISSING_WIDGET), content))
    return str(tag("div", content, cls=f"xfbench-picture xfbench-picture-{identity}"))
