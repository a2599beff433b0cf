"""Times, rooflines and searches, as HTML and SVG that need no script."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from markupsafe import Markup

from xfbench.analysis.results import values_text
from xfbench.runtime.results import Timing, seconds_text, sizes_text
from xfbench.tuning.results import Roofline, Tuning
from xfbench.views.markup import figure_text, join, note, shortened, table, tag
from xfbench.views.plots import BLUE, GREEN, GREY, PALETTE

_WIDTH, _HEIGHT, _LEFT, _BELOW = 520, 230, 70, 38
XY = tuple[float, float]


class Measured(Protocol):
    """A time with its spread, in seconds, and the rates that are known."""

    @property
    def median(self) -> float: ...
    @property
    def spread(self) -> float: ...
    @property
    def gflops(self) -> float | None: ...


def speedup_text(base: Measured | None, time: Measured) -> str:
    """How many times as fast as `base` it is."""
    return f"{figure_text(base.median / time.median)}×" if base and time.median else ""


def setting_text(device: str, sizes: Mapping[str, int]) -> str:
    """Where and at which sizes a time was measured."""
    return f"on {device}" + f" with {sizes_text(sizes)}" * bool(sizes)


def times_html(rows: Sequence[tuple[str, Measured | None]], function: Any = None) -> Markup:
    """A bar for each step's time, with its spread. Speed-ups are over the first that has one.

    `function` is the time of the user's own function, which stands above them with no bar.
    """
    times = [time for _, time in rows if time]
    longest = max((time.median + time.spread / 2 for time in times), default=0) or 1

    def cells(name: str, time: Measured | None) -> list[Any]:
        label = tag("div", name, cls="xf-label", title=name)
        if time is None:
            return [label, "", "", ""]
        start, length = max(time.median - time.spread / 2, 0), time.spread
        bar = tag("span", style=f"width:{time.median / longest:.1%}")
        whisker = tag("i", style=f"left:{start / longest:.1%};width:{length / longest:.1%}")
        gbytes = time.gbytes if isinstance(time, Timing) else getattr(time, "gbps", None)
        rates = zip((time.gflops, gbytes), ("GFLOP/s", "GB/s"), strict=True)
        over = function and f"{'> ' * function.stopped}{speedup_text(function, time)} yours"
        return [
            join(label, tag("div", bar, whisker, cls="xf-bar")),
            _stacked(seconds_text(time.median), f"± {seconds_text(time.spread / 2)}"),
            _stacked(speedup_text(times[0], time), over),
            join(_stacked("", f"{figure_text(r)} {unit}") for r, unit in rates if r is not None),
        ]

    own = function and [
        "your function",
        "> " * function.stopped + seconds_text(function.median),
        "",
        "",
    ]
    body = [*([own] if own else []), *(cells(*row) for row in rows)]
    return tag("div", table(["step", "median", "speed‑up", "rates"], body), cls="xf-times")


def _stacked(figure: str, remark: str | None) -> Markup:
    return tag("div", figure, remark and tag("div", remark, cls="xf-remark"), cls="xf-whole")


def timing_html(timing: Timing) -> Markup:
    """One measurement."""
    return note(str(timing), "good")


@dataclass(frozen=True)
class _Scale:
    """An axis from `low` to `high`, in powers of ten if it is logarithmic."""

    low: float
    high: float
    logarithmic: bool
    title: str
    label: Callable[[float], str] = figure_text

    def share(self, value: float) -> float:
        value = math.log10(value) if self.logarithmic else value
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[float]:
        span = self.high - self.low
        if self.logarithmic:
            powers = range(math.floor(self.low), math.ceil(self.high) + 1, int(span // 7) + 1)
            factors = (1, 2, 5) if span < 2.5 else (1,)
            values = [factor * 10.0**power for power in powers for factor in factors]
        else:
            unit = 10 ** math.floor(math.log10(span / 5))
            step = next(unit * factor for factor in (1, 2, 5, 10) if span / (unit * factor) <= 8)
            values = [step * number for number in range(9)]
        return [value for value in values if 0 <= self.share(value) <= 1]


def _logarithmic(values: Iterable[float], title: str, **options: Any) -> _Scale:
    powers = [math.log10(value) for value in values]
    return _Scale(min(powers) - 0.25, max(powers) + 0.25, True, title, **options)


@dataclass(frozen=True)
class _Chart:
    across: _Scale
    up: _Scale

    def at(self, point: XY) -> XY:
        x = _LEFT + self.across.share(point[0]) * (_WIDTH - _LEFT - 16)
        return round(x, 1), round(8 + (1 - self.up.share(point[1])) * (_HEIGHT - _BELOW - 8), 1)

    def line(self, points: Iterable[XY], colour: str, width: float = 2) -> Markup:
        path = " ".join("{},{}".format(*self.at(point)) for point in points)
        return tag("polyline", points=path, fill="none", stroke=colour, stroke_width=width)

    def dot(self, point: XY, colour: str, title: str, label: str = "", radius: int = 4) -> Markup:
        x, y = self.at(point)
        circle = tag("circle", tag("title", title), cx=x, cy=y, r=radius, fill=colour)
        return join(circle, tag("text", label, x=x + 7, y=y + 4) if label else None)

    def grid(self) -> Iterator[Markup]:
        floor, across, up = _HEIGHT - _BELOW, self.across, self.up
        for value in across.ticks():
            x = self.at((value, 1))[0]
            yield tag("path", d=f"M{x} 8V{floor}", stroke="#88888833")
            yield tag("text", across.label(value), x=x, y=floor + 14, text_anchor="middle")
        for value in up.ticks():
            y = self.at((1, value))[1]
            yield tag("path", d=f"M{_LEFT} {y}H{_WIDTH - 16}", stroke="#88888833")
            yield tag("text", up.label(value), x=_LEFT - 5, y=y + 4, text_anchor="end")
        yield tag("text", across.title, x=(_WIDTH + _LEFT) / 2, y=floor + 32, text_anchor="middle")
        turned = f"translate(11 {floor / 2}) rotate(-90)"
        yield tag("text", up.title, transform=turned, text_anchor="middle")

    def html(self, label: str, *shapes: Any) -> Markup:
        size = {"width": _WIDTH, "height": _HEIGHT, "viewBox": f"0 0 {_WIDTH} {_HEIGHT}"}
        looks = {"font_size": 11, "fill": "currentColor", "role": "img", "aria_label": label}
        return tag("div", tag("svg", self.grid(), shapes, **size, **looks), cls="xf-figure")


def roofline_chart(roofline: Roofline) -> Markup:
    """The device's ceilings, and each step that has a time as a numbered point under them."""
    top = roofline.ceilings
    ridge = top.flops / top.bandwidth
    placed = [
        (point, (point.intensity, point.flops_per_second / 1e9))
        for point in roofline.points
        if point.intensity and point.flops_per_second
    ]
    if not placed:
        return _no_roofline(roofline)
    across = _logarithmic([ridge / 8, ridge * 4, *(x for _, (x, _) in placed)], "FLOP per byte")
    roof = [(x, top.attainable(x) / 1e9) for x in (10**across.low, ridge, 10**across.high)]
    heights = [y for _, y in (*roof, *(place for _, place in placed))]
    chart = _Chart(across, _logarithmic(heights, "GFLOP/s"))
    last = roofline.points[-1] if roofline.points else None
    dots = (
        chart.dot(xy, GREEN if p is last else BLUE, f"{p.label}: {xy[1]:.3g} GFLOP/s", str(p.step))
        for p, xy in placed
    )
    caption = (
        f"Measured on {top.device}: {top.flops / 1e9:,.0f} GFLOP/s in {top.dtype}, "
        f"{top.bandwidth / 1e9:,.0f} GB/s. Bytes are those asked of global memory, before caches."
    )
    return join(
        chart.html("Roofline", chart.line(roof, GREY), dots), tag("p", caption, cls="xf-remark")
    )


def _no_roofline(roofline: Roofline) -> Markup:
    """Why no step has a place under the roof, and how near the last one is to the bandwidth."""
    timed = [(p.step, p.costs, p.seconds) for p in roofline.points if p.costs and p.seconds]
    if not timed:
        return note("No step has both a time and a count of its operations.")
    (step, costs, seconds), top = timed[-1], roofline.ceilings
    if costs.executed_flops:
        return note("This kernel asks nothing of global memory, so it has no place on a roofline.")
    rate = costs.moved_bytes["global"] / seconds
    return note(
        "This kernel does no floating-point arithmetic, so it has no place on a roofline. "
        f"Step {step} moves {figure_text(rate / 1e9)} GB/s; {top.device} was measured at "
        f"{figure_text(top.bandwidth / 1e9)} GB/s."
    )


def roofline_html(roofline: Roofline) -> Markup:
    """The chart, with its figures."""
    rows = (
        [
            tag("code", f"{point.step} {shortened(point.label, 60)}"),
            seconds_text(point.seconds) if point.seconds else point.note,
            figure_text(point.intensity) if point.intensity else "",
            figure_text(point.flops_per_second / 1e9) if point.flops_per_second else "",
        ]
        for point in roofline.points
    )
    usage = (tag("p", str(usage)) for usage in roofline.usage)
    return join(
        roofline_chart(roofline), table(["step", "time", "FLOP/byte", "GFLOP/s"], rows), usage
    )


def tuning_html(tuning: Tuning, old: bool = False) -> Markup:
    """Each trial's time as the search goes on, and for each kind of device the best so far."""
    timed = [(t, (t.elapsed, t.seconds)) for t in tuning.trials if t.seconds]
    tone = "good" if tuning.winners else "warn"
    words = note(str(tuning), "quiet" if old or tuning.state == "running" else tone)
    if not timed:
        return words
    end = max(tuning.elapsed, *(x for _, (x, _) in timed), 1)
    end = max(end, tuning.budget) if tuning.state == "running" and tuning.budget < 1e6 else end
    up = _logarithmic((y for _, (_, y) in timed), "time", label=seconds_text)
    chart = _Chart(_Scale(0, end, False, "seconds of search"), up)
    shapes = []
    for number, device in enumerate(dict.fromkeys(trial.device for trial, _ in timed)):
        colour, steps = PALETTE[number % len(PALETTE)], list[XY]()
        own = [(trial, place) for trial, place in timed if trial.device == device]
        for _, (x, y) in own:
            if not steps or y < steps[-1][1]:
                steps += [(x, steps[-1][1] if steps else y), (x, y)]
        shapes.append(chart.line([*steps, (tuning.elapsed, steps[-1][1])], colour, 1.5))
        for trial, place in own[:: len(own) // 1000 + 1]:
            title = f"{trial.family}({values_text(trial.parameters)}): {seconds_text(place[1])}"
            shapes.append(chart.dot(place, GREEN if trial.verified else colour, title, radius=3))
    return join(chart.html("Times of the trials", shapes), words)
