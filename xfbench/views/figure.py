"""A plotly figure that also shows where plotly does not run, as on GitHub."""

import json
from typing import Any

from plotly import graph_objects

from xfbench.views.markup import still_image
from xfbench.views.plots import Plot


class Figure(graph_objects.Figure):  # type: ignore[misc]
    """A figure that leaves a still picture in the notebook, beside itself."""

    _still: str | None = None

    def _ipython_display_(self) -> None:
        from IPython.display import display

        bundle: dict[str, Any] = {"application/vnd.plotly.v1+json": json.loads(self.to_json())}
        if self._still:
            bundle |= {"image/svg+xml": self._still, "text/html": str(still_image(self._still))}
        display({**bundle, "text/plain": "<plotly figure>"}, raw=True)  # type: ignore[no-untyped-call]


def figure(data: Plot, still: str | None) -> Figure:
    """`data` as a figure, with an SVG that stands in for it."""
    made = Figure({**data, "layout": {**data["layout"], "template": "none"}})
    made._still = still
    return made
