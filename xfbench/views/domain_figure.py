"""A statement's domain as an SVG figure, which needs no script."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from markupsafe import Markup

from xfbench import verify
from xfbench.ir.kernel import Kernel
from xfbench.views import points
from xfbench.views.domain_plot import caption, colours
from xfbench.views.markup import tag
from xfbench.views.nest_figure import svg
from xfbench.views.plots import BLUE, GREY, RED
from xfbench.views.points import Choice, Cloud

_OVERVIEW, _COLUMNS = 80, 76


def domain_svg(
    kernel: Kernel, statement: str | None = None, sizes: Mapping[str, int] | None = None
) -> Markup:
    """The domain of a statement on one or two of its loops."""
    choice = Choice(statement, sizes=sizes or {})
    return cloud_svg(points.cloud(kernel, choice, verify.prove_state(kernel)))


def cloud_svg(cloud: Cloud) -> Markup:
    """A `cloud` on at most two axes."""
    if len(cloud.window) < 2:
        cloud = _as_row(cloud)
    (down, (top, bottom)), (across, (left, right)) = cloud.window.items()
    gap = min(points.spacing(cloud, 480), 36)

    def at(place: Sequence[float]) -> tuple[float, float]:
        return round(70 + (place[1] - left) * gap, 1), round(60 + (place[0] - top) * gap, 1)

    def dot(place: Sequence[float], colour: str, radius: float) -> Markup:
        return tag("circle", cx=at(place)[0], cy=at(place)[1], r=round(radius, 1), fill=colour)

    width, height = at((bottom, right))
    shapes = [_arrow_svg(at(a.source), at(a.sink), a.violated, gap * 0.25) for a in cloud.arrows]
    shapes += [
        dot(p.place, c, gap * 0.25) for p, c in zip(cloud.points, colours(cloud), strict=True)
    ]
    shapes += [dot(place, RED, gap * 0.33) for place, _ in cloud.marks]
    shapes.append(tag("text", f"{across} →" * bool(across), x=66, y=18))
    for column in range(left, right + 1, (right - left) // 9 + 1):
        shapes.append(tag("text", column, x=at((top, column))[0], y=40, text_anchor="middle"))
    if down:
        if not cloud.rows:
            shapes.append(tag("text", f"{down} →", transform="translate(8 56) rotate(90)"))
        for row in range(top, bottom + 1, (bottom - top) // 9 + 1):
            name = cloud.rows[row][-7:] if cloud.rows else row
            shapes.append(tag("text", name, x=56, y=at((row, left))[1] + 4, text_anchor="end"))
    if cloud.outlines and down:
        shapes += _overview(cloud, width + 24, 60)
        width += 24 + _OVERVIEW
    # Below the points, the overview, and the name of the axis that runs down.
    foot = max(height, 60 + _OVERVIEW * bool(cloud.outlines), 56 + 8 * len(down)) + 36
    lines = [(row, None) for line in caption(cloud) for row in textwrap.wrap(line, _COLUMNS)]
    rows = [*((label, RED) for _, label in cloud.marks), *lines]
    for number, (text, colour) in enumerate(rows):
        shapes.append(tag("text", text, x=8, y=foot + 16 * number, font_size=11, fill=colour))
    widest = max(width + 30, 90 + 8 * len(across), *(16 + 6.7 * len(row) for row, _ in rows))
    return svg(widest, foot + 16 * len(rows) - 6, shapes)


def _overview(cloud: Cloud, x: float, y: float) -> Iterator[Markup]:
    """The outline of the whole in small, with a square where the window is."""
    corners = [corner for outline in cloud.outlines for corner in outline]
    ends = [(min(values), max(values)) for values in zip(*corners, cloud.centre, strict=True)]

    def at(place: Sequence[float]) -> tuple[float, float]:
        pairs = zip(place, ends, strict=True)
        down, across = (_OVERVIEW * (v - low) / (high - low or 1) for v, (low, high) in pairs)
        return round(x + across, 1), round(y + down, 1)

    for outline in cloud.outlines:
        path = " ".join("{},{}".format(*at(corner)) for corner in outline)
        yield tag("polygon", points=path, stroke=GREY, fill="none")
    across, down = at(cloud.centre)
    yield tag("rect", x=across - 4, y=down - 4, width=8, height=8, fill=BLUE)


def _as_row(cloud: Cloud) -> Cloud:
    def row(place: tuple[int, ...]) -> tuple[int, ...]:
        return (0, *place, 0)[:2]

    return replace(
        cloud,
        window={"": (0, 0), **(cloud.window or {" ": (0, 0)})},
        points=tuple(replace(point, place=row(point.place)) for point in cloud.points),
        arrows=tuple(replace(a, source=row(a.source), sink=row(a.sink)) for a in cloud.arrows),
        marks=tuple((row(place), label) for place, label in cloud.marks),
    )


def _arrow_svg(
    start: tuple[float, float], end: tuple[float, float], violated: bool, radius: float
) -> Markup:
    tail, head = complex(*start), complex(*end)
    unit = (head - tail) / abs(head - tail)
    tip = head - unit * radius
    barbs = (tip - unit * radius * turn for turn in (0.8 + 0.45j, 0.8 - 0.45j))
    path = "".join(
        f"M{p.real:.1f} {p.imag:.1f}L{tip.real:.1f} {tip.imag:.1f}" for p in (tail, *barbs)
    )
    return tag("path", d=path, stroke=RED if violated else GREY, fill="none")
