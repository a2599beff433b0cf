"""How kernels and results show in a notebook."""

import time
from collections.abc import Callable
from typing import Any

from markupsafe import Markup

from xfbench.analysis import results as analysed
from xfbench.analysis.graph import Dependences
from xfbench.backends.device import Devices
from xfbench.ir.kernel import History, Kernel
from xfbench.runtime import results as ran
from xfbench.runtime.tracing import Locality
from xfbench.teaching import Goal, Marks
from xfbench.tuning import results as tuned
from xfbench.verify import Finding, Verdict
from xfbench.views import charts, locality, tables, traffic, witnesses
from xfbench.views.markup import Html, standing_alone, tag

_VIEWS: dict[type, Callable[[Any], Markup]] = {
    Kernel: tables.kernel_html,
    History: tables.history_html,
    Dependences: tables.dependences_html,
    Goal: tables.goal_html,
    Marks: tables.marks_html,
    Devices: tables.devices_html,
    Verdict: witnesses.verdict_html,
    Finding: witnesses.finding_html,
    ran.Check: witnesses.check_html,
    ran.Mismatch: witnesses.mismatch_html,
    Locality: locality.locality_html,
    ran.Timing: charts.timing_html,
    analysed.Explanation: tables.explanation_html,
    analysed.Variance: traffic.variance_html,
    analysed.MemoryAccesses: traffic.accesses_html,
    analysed.Costs: traffic.costs_html,
    tuned.Advice: traffic.advice_html,
    tuned.Advices: traffic.advices_html,
    tuned.Roofline: charts.roofline_html,
    tuned.Tuning: charts.tuning_html,
}
_REDRAW_SECONDS = 0.5


def fragment(obj: object) -> Markup:
    """`obj` as HTML without the style sheet. What has no view of its own shows as its text."""
    view = next((_VIEWS[kind] for kind in type(obj).__mro__ if kind in _VIEWS), None)
    return view(obj) if view else tag("pre", str(obj))


def as_html(obj: object) -> str:
    """`obj` as HTML that stands alone."""
    return str(standing_alone(fragment(obj)))


def live_tuning() -> Callable[[tuned.Tuning], None] | None:
    """A `progress` for `tune` that keeps a plot up to date in the cell. None outside a notebook."""
    import IPython

    if not hasattr(IPython.get_ipython(), "kernel"):  # type: ignore[attr-defined,no-untyped-call]
        return None
    handle: Any = IPython.display.DisplayHandle()  # type: ignore[no-untyped-call]
    drawn: float | None = None

    def progress(tuning: tuned.Tuning) -> None:
        nonlocal drawn
        view = Html(charts.tuning_html(tuning), str(tuning))
        if drawn is None:
            handle.display(view)
        elif tuning.state != "running" or time.monotonic() - drawn > _REDRAW_SECONDS:
            handle.update(view)
        else:
            return
        drawn = time.monotonic()

    return progress
