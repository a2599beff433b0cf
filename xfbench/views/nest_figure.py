"""The loop nest as an SVG figure, for slides."""

import textwrap
from collections.abc import Iterable, Mapping

from markupsafe import Markup

from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import is_hardware
from xfbench.views import boxes
from xfbench.views.boxes import Box
from xfbench.views.markup import MONOSPACE, shortened, tag

_CHARACTER, _LINE, _INDENT, _GAP, _COLUMNS = 7.9, 20, 12, 4, 100
#: The outline and the fill of each kind of box; hardware axes go by their level.
_COLOURS = {
    "launch": ("#9e9e9e", "#ffffff"),
    "g": ("#7e57c2", "#f5f1fb"),
    "l": ("#00897b", "#ebf7f6"),
    "loop": ("#1976d2", "#f1f7fd"),
    "if": ("#9e9e9e", "#fafafa"),
    "else": ("#9e9e9e", "#fafafa"),
    "barrier": ("#ef6c00", "#fff3e0"),
}


def svg(width: float, height: float, *children: object) -> Markup:
    """An SVG document on white."""
    return tag(
        "svg",
        tag("rect", width="100%", height="100%", fill="#ffffff"),
        children,
        xmlns="http://www.w3.org/2000/svg",
        width=round(width),
        height=round(height),
        viewBox=f"0 0 {round(width)} {round(height)}",
        font_family=MONOSPACE,
        font_size=13,
        fill="#212121",
    )


def nest_svg(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> Markup:
    """The emitted nest of `kernel`."""
    drawn = boxes.draw(kernel, sizes).boxes
    width = _width(drawn) + 2 * _GAP
    shapes, bottom = _stack(drawn, _GAP, _GAP, width - 2 * _GAP)
    return svg(width, bottom, shapes)


def _rows(box: Box) -> list[str]:
    text = boxes.heading(box) + f"  [{box.tag}]" * bool(box.tag)
    text += f"  ({box.remark})" * bool(box.remark)
    return textwrap.wrap(shortened(text, 20 * _COLUMNS), _COLUMNS) or [""]


def _width(children: Iterable[Box]) -> float:
    widths = (
        max(max(map(len, _rows(box))) * _CHARACTER, _width(box.children)) + _INDENT + _GAP
        for box in children
    )
    return max(widths, default=40)


def _stack(children: Iterable[Box], x: int, y: int, width: float) -> tuple[list[Markup], int]:
    shapes = []
    for box in children:
        rows = _rows(box)
        texts = [tag("text", t, x=x + 6, y=y + 15 + n * _LINE) for n, t in enumerate(rows)]
        top = y + len(rows) * _LINE
        inner, bottom = _stack(box.children, x + _INDENT, top, width - _INDENT - _GAP)
        if colours := _COLOURS.get(box.level if is_hardware(box.tag) else box.kind):
            place = {"x": x, "y": y, "width": round(width), "height": bottom - y}
            shapes.append(tag("rect", rx=3, stroke=colours[0], fill=colours[1], **place))
        shapes += [*texts, *inner]
        y = bottom + _GAP
    return shapes, y
