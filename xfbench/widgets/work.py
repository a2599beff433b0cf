"""What the workbench has a worker do, since Cancel cannot stop isl in this process."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from markupsafe import Markup

from xfbench import analysis, errors, sharing, tuning, workers
from xfbench.analysis.graph import LoopStatus
from xfbench.backends.device import Device
from xfbench.errors import DeviceError, Error
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import apply_step
from xfbench.runtime.device.dispatch import code_for
from xfbench.sharing.session import Session
from xfbench.tuning.results import Advices
from xfbench.verify import Verdict
from xfbench.views import domain_plot, marked, points, tables
from xfbench.views.plots import Plot
from xfbench.views.violations import judged
from xfbench.widgets import fields, suggestions
from xfbench.widgets.suggestions import Context, Subject

T = TypeVar("T")

_SECONDS = 60


def call(function: Callable[..., T], *args: Any) -> T:
    """`function(*args)` in a worker. Its notices are in the history, and need not be printed."""
    result: T = workers.call(quietly, function, *args, pool="views", timeout=_SECONDS)
    return result


def quietly(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """`function(*args, **kwargs)` without its notices."""
    with errors.quietly():
        return function(*args, **kwargs)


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


def misfit(kernel: Kernel, sizes: Mapping[str, int], device: Device) -> str:
    """Why the device cannot run the kernel, or nothing."""
    try:
        code_for(kernel, sizes, device)
    except DeviceError as error:
        return str(error)
    return ""


def loop_statuses(kernel: Kernel) -> dict[str, LoopStatus]:
    """Whether each loop could run in parallel."""
    return dict(analysis.dependences(kernel).loops)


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


def export(session: Session, path: Path, options: Mapping[str, Any]) -> list[Path]:
    """Write a file that takes proofs, code or plots. Nothing limits its time but Cancel."""
    try:
        return workers.call(quietly, sharing.export, session, path, pool="export", **options)
    finally:
        workers.shutdown("export")


def domain(
    kernel: Kernel, choice: points.Choice, verdict: Verdict | None
) -> tuple[points.Cloud, Plot]:
    """The points of a domain, and their plot."""
    cloud = marked.cloud(kernel, choice, verdict)
    return cloud, domain_plot.domain_plot(cloud)
