"""A statement's domain as a plotly figure."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from xfbench.analysis.results import values_text
from xfbench.views import plots, points
from xfbench.views.markup import plot_text
from xfbench.views.plots import BLUE, GREY, PALETTE, RED, Plot
from xfbench.views.points import Arrow, Cloud

_HEIGHT, _FRAMES, _CROWD = 360, 32, 200
#: The first loop runs across the page, where there is most room for its arrows.
_STRETCH = {"x": 2.1, "y": 1.25, "z": 1.25}
_EARLY, _LATE = (0xF2, 0xC9, 0x4C), (0x2F, 0x6F, 0xD0)


def colours(cloud: Cloud) -> list[str]:
    """The colour of each point. Neighbouring groups never share one."""
    if cloud.choice.colour == "order":
        last = max((point.time for point in cloud.points), default=0) or 1
        return [_between(point.time / last) for point in cloud.points]
    weights = list(zip(cloud.groups, (1, 3, 7, 9, 2, 4) * len(cloud.groups), strict=False))
    keys = (sum(p.instance[loop] * weight for loop, weight in weights) for p in cloud.points)
    return [PALETTE[key % len(PALETTE)] for key in keys]


def _between(share: float) -> str:
    parts = (round(a + (b - a) * share) for a, b in zip(_EARLY, _LATE, strict=True))
    return "#" + "".join(f"{part:02x}" for part in parts)


def legend(cloud: Cloud) -> str:
    """What the colours mean."""
    if cloud.choice.colour == "order" and len(cloud.points) > 1:
        at_once = not any(point.time for point in cloud.points)
        return "All these run at once." if at_once else "From yellow, first, to blue, last."
    return f"A colour for each value of {', '.join(cloud.groups)}." if cloud.groups else ""


def _trace(cloud: Cloud, places: Iterable[Sequence[float] | None], **style: Any) -> dict[str, Any]:
    """The first loop runs down the page and the second across it, as in a matrix."""
    count = len(cloud.window)
    rows = [(None,) * 3 if place is None else (*place, 0, 0, 0) for place in places]
    order = {2: {"y": 0, "x": 1}, 3: {"x": 0, "y": 1, "z": 2}}.get(count, {"x": 0, "y": 1})
    values = {name: [row[number] for row in rows] for name, number in order.items()}
    return {
        "type": "scatter3d" if count == 3 else "scatter",
        "hoverinfo": "skip",
        **values,
        **style,
    }


def domain_plot(cloud: Cloud) -> Plot:
    """The figure. The `meta` of its first trace holds the time at which each point runs."""
    largest = 4 if len(cloud.window) == 3 else 14
    size = round(min(max(points.spacing(cloud, _HEIGHT - 70) * 0.62, 3), largest), 1)
    dots = _trace(
        cloud,
        (point.place for point in cloud.points),
        mode="markers",
        marker={"color": colours(cloud), "size": size, "line": {"width": 0}, "opacity": 1},
        hoverinfo="text",
        hovertext=[plot_text(values_text(point.instance)) for point in cloud.points],
        meta=[point.time for point in cloud.points],
        customdata=[" ".join(map(str, point.original)) for point in cloud.points],
        name="iterations",
    )
    traces = [dots]
    for violated in (False, True):
        if arrows := [arrow for arrow in cloud.arrows if arrow.violated == violated]:
            traces.append(_arrow_trace(cloud, arrows, size))
            traces += [_cones(cloud, arrows)] if len(cloud.window) == 3 else []
    if cloud.outlines:
        corners = (corner for outline in cloud.outlines for corner in (*outline, None))
        line = {"color": GREY, "dash": "dot", "width": 1.5}
        traces.append(_trace(cloud, corners, mode="lines", line=line, name="outline"))
    layout = _axes(cloud)
    if cloud.outlines and len(cloud.window) == 2:
        traces += _overview(cloud, traces[-1], layout)
    if cloud.marks:
        traces.append(_mark_trace(cloud, size))
    return plots.plot(traces, _HEIGHT, **layout)


def _overview(cloud: Cloud, outline: Plot, layout: dict[str, Any]) -> list[Plot]:
    """The whole in small, with the window's place in it. `layout` gets its axes."""
    layout["xaxis"]["domain"] = [0, 0.78]
    layout["xaxis2"] = {"domain": [0.81, 1], "anchor": "y2", "visible": False}
    layout["yaxis2"] = {"domain": [0.68, 1], "anchor": "x2", "visible": False}
    layout["yaxis2"]["autorange"] = "reversed"
    axes = {"xaxis": "x2", "yaxis": "y2"}
    marker = {"color": BLUE, "size": 8, "symbol": "square"}
    return [
        outline | axes | {"line": {"color": GREY, "width": 1}, "name": "the whole"},
        _trace(cloud, [cloud.centre], mode="markers", marker=marker, name="window", **axes),
    ]


def _arrow_trace(cloud: Cloud, arrows: Sequence[Arrow], size: float) -> dict[str, Any]:
    colour = RED if arrows[0].violated else GREY
    heads: dict[str, Any] = {"color": colour, "size": [0, min(size, 9), 0] * len(arrows)}
    solid = len(cloud.window) == 3
    if not solid:
        heads |= {"symbol": "arrow", "angleref": "previous", "standoff": size / 2}
    return _trace(
        cloud,
        (place for arrow in arrows for place in (arrow.source, arrow.sink, None)),
        mode="lines" if solid else "lines+markers",
        line={"color": colour, "width": 3 if solid else 1.5 if arrows[0].violated else 1},
        marker={**heads, "line": {"width": 0}},
        # A crowd of arrows would hide the colours of the points.
        opacity=0.35 if len(arrows) > _CROWD and not arrows[0].violated else 1,
        name="violated dependences" if arrows[0].violated else "dependences",
    )


def _cones(cloud: Cloud, arrows: Sequence[Arrow]) -> dict[str, Any]:
    """The heads of arrows in space. Each ends just short of its point."""
    colour = RED if arrows[0].violated else GREY
    units = []
    for arrow in arrows:
        length = math.dist(arrow.source, arrow.sink)
        units.append([(b - a) / length for a, b in zip(arrow.source, arrow.sink, strict=True)])
    tips = (
        [round(value - 0.06 * part, 3) for value, part in zip(arrow.sink, unit, strict=True)]
        for arrow, unit in zip(arrows, units, strict=True)
    )
    heads = {name: [round(unit[n], 3) for unit in units] for n, name in enumerate("uvw")}
    looks = {"anchor": "tip", "sizemode": "raw", "sizeref": 0.17, "showscale": False}
    scale = [[0, colour], [1, colour]]
    return _trace(cloud, tips, type="cone", colorscale=scale, name="heads", **heads, **looks)


def _mark_trace(cloud: Cloud, size: float) -> dict[str, Any]:
    # The labels stand away from the arrow between the two.
    upward = len(cloud.window) == 2 and cloud.marks[0][0][0] < cloud.marks[-1][0][0]
    return _trace(
        cloud,
        (place for place, _ in cloud.marks),
        mode="markers+text",
        marker={"color": RED, "size": 7 if len(cloud.window) == 3 else max(size + 4, 11)},
        text=[plot_text(label) for _, label in cloud.marks],
        textposition=["bottom center", "top center"][:: -1 if upward else 1][: len(cloud.marks)],
        **({} if len(cloud.window) == 3 else {"cliponaxis": False}),
        textfont={"color": RED},
        name="witness",
    )


def _axes(cloud: Cloud) -> dict[str, Any]:
    axes = []
    for number, (name, ends) in enumerate(cloud.window.items()):
        reach = [*ends, *(place[number] for place, _ in cloud.marks)]
        low, high = min(reach), max(reach)
        margin = 0.6 + (high - low) / 50
        ticks = {"dtick": 1} if high - low < 12 else {}
        axes.append(plots.axis(name, range=[low - margin, high + margin], tickformat="d", **ticks))
    if len(axes) == 3:
        return {"scene": _scene(axes), "margin": dict.fromkeys("lrtb", 0)}
    if cloud.rows:
        names = {
            "tickvals": list(range(len(cloud.rows))),
            "ticktext": [*map(plot_text, cloud.rows)],
        }
        axes[0] |= {"title": {"text": ""}, **names}
    if len(axes) == 2:
        axes[0]["range"].reverse()
        return {"yaxis": axes[0], "xaxis": axes[1]}
    return {"xaxis": axes[0] if axes else {"visible": False}, "yaxis": {"visible": False}}


def _scene(axes: list[dict[str, Any]]) -> dict[str, Any]:
    """A box with ruled walls, seen so that no two points of a small grid cover each other."""
    # WebGL loses lines that are thinner, or that are translucent.
    walls = {"showbackground": False, "gridcolor": "#a8a8a8", "gridwidth": 2.5, "showspikes": False}
    lengths = [axis["range"][1] - axis["range"][0] for axis in axes]
    scene: dict[str, Any] = {"aspectmode": "manual", "aspectratio": {}}
    for name, axis, length in zip("xyz", axes, lengths, strict=True):
        title = {"text": axis["title"]["text"], "font": {"size": 14}}
        scene[f"{name}axis"] = {k: v for k, v in axis.items() if k != "automargin"} | walls
        scene[f"{name}axis"] |= {"title": title, "tickangle": 0}
        scene["aspectratio"][name] = round(_STRETCH[name] * max(length / max(lengths), 0.4), 3)
    eye = {"x": 0.62, "y": -1.9, "z": 0.6}
    return scene | {
        "camera": {"eye": eye, "center": {"z": -0.08}, "projection": {"type": "orthographic"}}
    }


def playable(cloud: Cloud) -> Plot:
    """The figure with a caption, and with a button that plays the order of execution."""
    data = domain_plot(cloud)
    size, times = data["data"][0]["marker"]["size"], data["data"][0]["meta"]
    count = max(times, default=0) + 1
    frames = min(count, _FRAMES)
    data["frames"] = [
        {"data": [{"type": data["data"][0]["type"], "marker": {"size": shown}}], "traces": [0]}
        for stop in range(1, frames + 1)
        for shown in [[size if time * frames < stop * count else 2 for time in times]]
    ]
    pace = {"frame": {"duration": 200, "redraw": True}, "transition": {"duration": 0}}
    play = {"label": "Play", "method": "animate", "args": [None, pace]}
    lines = caption(cloud)
    data["layout"] |= {
        "title": {"text": "<br>".join(map(plot_text, lines)), "font": {"size": 12}, "x": 0.01},
        "margin": {"l": 10, "r": 10, "t": 24 + 24 * len(lines), "b": 10},
        "height": _HEIGHT + 24 * len(lines),
        "updatemenus": [{"type": "buttons", "buttons": [play], "x": 1.01, "xanchor": "left"}],
    }
    return data


def caption(cloud: Cloud) -> list[str]:
    """The lines that say what a figure on its own shows."""
    values = values_text({**cloud.choice.sizes, **cloud.choice.at})
    head = f"{cloud.choice.statement}{' at ' * bool(values)}{values}. {legend(cloud)}"
    return [head.strip(), *(text.replace("`", "") for text in cloud.notes)]
