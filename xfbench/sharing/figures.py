"""Figures as SVG files."""

from markupsafe import Markup

from xfbench.errors import ArgumentError, unknown_name
from xfbench.runtime.results import seconds_text, sizes_text
from xfbench.sharing import times
from xfbench.sharing.session import Measurement, Node, Session
from xfbench.views import domain_figure, graph, nest_figure
from xfbench.views.markup import MONOSPACE, shortened, tag

_ROW, _LABELS, _BARS, _FIGURES = 22, 400, 260, 190


def figure_text(session: Session, name: str) -> str:
    """The content of a file with one figure of the current state."""
    kernel = session.kernel
    figures = {
        "nest": lambda: nest_figure.nest_svg(kernel, session.kernel_sizes()),
        "domain": lambda: domain_figure.domain_svg(kernel),
        "graph": lambda: graph.graph_svg(kernel),
        "timing": lambda: timing_svg(times.comparable(session)),
    }
    if not isinstance(name, str) or name not in figures:
        raise ArgumentError(unknown_name("figure", name, figures))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{figures[name]()}\n'


def timing_svg(timed: list[tuple[Node, Measurement]]) -> Markup:
    """A bar for each step, with its spread as a line across its end."""
    if not timed:
        raise ArgumentError("No step has been timed. Use a workbench's Time button, or time=True.")
    first, last = timed[0][1], timed[-1][1]
    scale = _BARS / (max(m.median + m.spread / 2 for _, m in timed) or 1)
    caption = ", ".join(filter(None, [sizes_text(last.sizes), last.device]))
    shapes = [_text(8, 0, shortened(caption, 115))]
    for row, (node, m) in enumerate(timed, 1):
        top, end = row * _ROW, _LABELS + m.median * scale
        reach = min(m.spread / 2, m.median) * scale
        speed = f", {first.median / m.median:.3g}x" if row > 1 and m.median else ""
        call = str(node.step) if node.number else "the original"
        shapes += [
            _text(8, top, shortened(f"{node.number:2} {call}", 52)),
            tag(
                "rect",
                x=_LABELS,
                y=top + 6,
                width=f"{end - _LABELS:.1f}",
                height=14,
                fill="#42a5f5",
            ),
            tag("path", d=f"M{end - reach:.1f} {top + 13}h{2 * reach:.1f}", stroke="#212121"),
            _text(end + reach + 6, top, seconds_text(m.median) + speed),
        ]
    return nest_figure.svg(_LABELS + _BARS + _FIGURES, (len(timed) + 1) * _ROW + 6, shapes)


def _text(x: float, top: int, text: str) -> Markup:
    place = {"x": f"{x:.1f}", "y": top + 17}
    return tag("text", text, **place, font_family=MONOSPACE, font_size=12, fill="#212121")
