"""The times of the steps of a history: taking them, and choosing those that may be compared."""

import warnings

from xfbench import runtime
from xfbench.analysis.arguments import fixed_sizes
from xfbench.errors import ArgumentError, Error, Notice
from xfbench.sharing.session import Measurement, Node, Session
from xfbench.workers import Cancelled

_SECONDS_FOR_A_STEP = 20.0


def measure(session: Session) -> None:
    """Time each state up to the current one. One that is refuted or too slow gets a notice."""
    device = runtime.device_for(session.kernel)
    for node in session.path():
        sizes = session.kernel_sizes(node.id)
        if missing := [name for name in node.kernel.sizes if name not in sizes]:
            raise ArgumentError(f"Timing needs sizes: give a value for {', '.join(missing)}.")
        try:
            t = runtime.benchmark(node.kernel, sizes, device=device, timeout=_SECONDS_FOR_A_STEP)
        except Cancelled:
            raise
        except Error as error:
            reason = str(error).partition("\n")[0]
            warnings.warn(f"Step {node.number} is not timed. {reason}", Notice, stacklevel=3)
            continue
        found = Measurement(device.identity, sizes, t.median, t.spread, t.gflops, t.gbytes)
        session.record(node.id, found)


def comparable(session: Session) -> list[tuple[Node, Measurement]]:
    """The timed states up to the current one, on one device and at one choice of sizes.

    Those are the ones of the last state that has a time, and the session's sizes if it has both.
    """
    nodes = session.path()
    for wanted in (session.sizes, None):
        for node in reversed(nodes):
            if latest := session.measurement(node.id, sizes=wanted):
                sizes = {**fixed_sizes(node.kernel), **latest.sizes}
                found = [(n, session.measurement(n.id, latest.device, sizes)) for n in nodes]
                return [(n, measurement) for n, measurement in found if measurement]
    return []
