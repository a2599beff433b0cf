"""The picture of a workbench that a saved notebook keeps, for readers who have no kernel."""

from markupsafe import Markup

from xfbench.runtime.results import Check
from xfbench.sharing.session import Node
from xfbench.verify import Verdict
from xfbench.views import boxes, charts, film, tables, witnesses
from xfbench.views.listing import listing_html
from xfbench.views.markup import join, note, standing_alone, table, tag
from xfbench.widgets import outline
from xfbench.widgets.panes import gains, messages, nest, watch
from xfbench.widgets.state import State

_CAPTION = "as it was last saved. Run the cell to go on."
#: Without a kernel, JupyterLab shows an error where the widget was.
_HIDE_MISSING_WIDGET = Markup(
    ".jp-OutputArea-child:has(+ * .xfbench-picture):not(:has(.xfbench-workbench)) {display: none}"
)


def _verdict(state: State, node: Node) -> Verdict | None:
    found = state.verdict(node)
    return found if isinstance(found, Verdict) else None


def picture(state: State, identity: str) -> dict[str, str]:
    """The current state as HTML and as text. It shows what is known, and waits for nothing."""
    with state.lock:
        if state.blank:
            words = "Workbench, with no kernel yet. Run the cell to start."
            return {"text/html": _marked(note(words), identity), "text/plain": words}
        kernel, path = state.node.kernel, state.session.path()
        drawing = state.drawing(kernel)
        rows = [
            (node.number, words, _verdict(state, node), gains.text(state, node))
            for node, words in outline.rows(path, state.node, state.view.unfolded).items()
        ]
        cells = ([n, words, v and witnesses.verdict_badge(v), time] for n, words, v, time in rows)
        verdict, check = state.blame(), state.jobs.result(state.key("check"))
        time = state.time(state.node)
        source = drawing.source if isinstance(drawing, boxes.Drawing) else None
        played = watch.current_film(state) if state.view.tab == "Watch" else None
        content = join(
            tag(
                "p",
                tag("b", f"Workbench: {kernel.name}"),
                " ",
                tag("span", _CAPTION, cls="xf-remark"),
            ),
            messages.goal(state),
            table([], cells),
            tag("details", tag("summary", "Arguments"), tables.history_html(kernel.history)),
            witnesses.verdict_html(verdict) if isinstance(verdict, Verdict) else None,
            witnesses.check_html(check) if isinstance(check, Check) else None,
            note(f"Measured {charts.setting_text(time.device, time.sizes)}.") if time else None,
            join(played, film.SCRIPT) if isinstance(played, Markup) else None,
            nest.drawn_nest(state, clickable=False),
            source
            and tag("details", tag("summary", "OpenCL"), listing_html(source), cls="xf-table"),
        )
        lines = [
            f"{number:2}  {words}  {verdict.status if verdict else ''}  {time}".rstrip()
            for number, words, verdict, time in rows
        ]
        drawn = drawing if isinstance(drawing, boxes.Drawing) else boxes.sketch(kernel)
        text = "\n".join([f"Workbench: {kernel.name}", *lines, "", boxes.as_text(drawn.boxes)])
        return {"text/html": _marked(content, identity), "text/plain": text}


def _marked(content: Markup, identity: str) -> str:
    content = standing_alone(join(tag("style", _HIDE_MISSING_WIDGET), content))
    return str(tag("div", content, cls=f"xfbench-picture xfbench-picture-{identity}"))
