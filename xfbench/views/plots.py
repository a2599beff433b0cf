"""What the plotly figures share. They are built as plain data, which is quick to make and send."""

from typing import Any

from xfbench.views.markup import plot_text

Plot = dict[str, Any]

#: No red among them: that is kept for faults.
PALETTE = (
    *("#4c8fd6", "#f0a030", "#4caf6e", "#9a72d8", "#35b8c4"),
    *("#b5a23a", "#8d9aa8", "#d98cc6", "#2f5fa8", "#a9744f"),
)
BLUE, GREEN, RED, GREY = PALETTE[0], PALETTE[2], "#e53935", "#888888"
_GRID = "rgba(128,128,128,0.2)"


def axis(title: str, **options: Any) -> dict[str, Any]:
    """An axis that reads on a light page and on a dark one."""
    return {
        "title": {"text": plot_text(title), "standoff": 6},
        "gridcolor": _GRID,
        "zeroline": False,
        "automargin": True,
        **options,
    }


def plot(traces: list[dict[str, Any]], height: int = 320, **layout: Any) -> Plot:
    """A figure with no background of its own."""
    base = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 28, "b": 10},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "font": {"color": GREY, "size": 12},
        "hovermode": "closest",
        "showlegend": False,
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
    }
    return {"data": traces, "layout": base | layout}
