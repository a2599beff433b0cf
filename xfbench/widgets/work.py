"""What the workbench has a worker do, since isl can take long and cannot be interrupted."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from markupsafe import Markup

from xfbench import analysis, tuning, workers
from xfbench.errors import Error, Notice, TransformError
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import apply_step
from xfbench.proof import Verdict
from xfbench.tuning.results import Advices
from xfbench.views import boxes, domain_plot, points, tables
from xfbench.views.boxes import Drawing
from xfbench.views.plots import Plot
from xfbench.views.violations import judged
from xfbench.widgets import fields, suggestions
from xfbench.widgets.suggestions import Context, Subject

T = TypeVar("T")
#: The name and the arguments of a step or composite.
Call = tuple[str, Mapping[str, Any]]

_SECONDS = 60


def call(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)` in a worker. Its notices are in the history, and need not be printed."""
    result: T = workers.call(quietly, function, *args, pool="views", timeout=_SECONDS)
    return result


def quietly(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """`function(*args, **kwargs)` without its notices."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", Notice)
        return function(*args, **kwargs)


def carry_out(kernel: Kernel | None, name: str, arguments: Mapping[str, Any]) -> Kernel:
    """The kernel after a step or composite."""
    if name in fields.COMPOSITES:
        return fields.function_of(name)(kernel, **arguments)
    return apply_step(kernel, name, arguments)


def preview(
    start: Kernel | None, calls: Sequence[Call], sizes: Mapping[str, int]
) -> tuple[Kernel, Drawing]:
    """The kernel after `calls`, all but the first of which are replayed, and its drawing."""
    kernel = carry_out(start, *calls[0])
    for name, arguments in calls[1:]:
        try:
            kernel = carry_out(kernel, name, arguments)
        except Error as error:
            message = f"Step {kernel.next_step}, {name}, no longer applies. {error}"
            raise TransformError(message) from None
    return kernel, boxes.draw(kernel, sizes)


def obstacles(kernel: Kernel, subject: Subject) -> dict[str, str]:
    """Why steps in the subject's menu do nothing as their forms are filled in."""
    reasons = {}
    for name in suggestions.offered(kernel, subject):
        if name in fields.COMPOSITES:
            continue
        try:
            arguments = fields.arguments_of(
                name, suggestions.filled(Context(kernel, subject, name))
            )
            if apply_step(kernel, name, arguments).fingerprint == kernel.fingerprint:
                reasons[name] = "It changes nothing here."
        except Error as error:
            reasons[name] = str(error)
    return reasons


def parallel_loops(kernel: Kernel) -> tuple[str, ...]:
    """The loops that carry no dependence."""
    return analysis.dependences(kernel).parallel_loops


def advice(kernel: Kernel, sizes: Mapping[str, int], device: object) -> Advices:
    """The advice. Its proofs start workers of this worker's own, which do not stay."""
    try:
        return tuning.advise(kernel, sizes, device=device)
    finally:
        workers.shutdown()


def graph(kernel: Kernel, verdict: Verdict | None) -> tuple[Markup, Markup]:
    """The dependences as a graph and as a table."""
    from xfbench.views.graph import laid_out

    found = judged(analysis.dependences(kernel), verdict)
    return laid_out(found, clickable=True, in_worker=True), tables.dependences_html(found)


def domain(
    kernel: Kernel, choice: points.Choice, verdict: Verdict | None
) -> tuple[points.Cloud, Plot]:
    """The points of a domain, and their plot."""
    cloud = points.cloud(kernel, choice, verdict)
    return cloud, domain_plot.domain_plot(cloud)
