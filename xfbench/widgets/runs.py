"""What runs on the device or writes a file when a button is pressed."""

import copy
from collections.abc import Callable, Hashable
from functools import partial
from pathlib import Path
from typing import Any

from xfbench import runtime, sharing, tuning, verify
from xfbench.analysis.arguments import fixed_sizes
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.runtime.results import Timing
from xfbench.sharing.session import Measurement, Node, Session
from xfbench.tuning.results import Tuning
from xfbench.views.boxes import Drawing
from xfbench.widgets import work
from xfbench.widgets.jobs import Job
from xfbench.widgets.state import State


def _order(state: State, kernel: Kernel, key: Hashable, label: str, run: Callable[[], Any]) -> None:
    """Have `run` done on the device. It generates code in this process, where Cancel cannot stop
    it, so a worker first shows that that comes to an end."""
    drawing = state.drawing_job(kernel)

    def guarded() -> Any:
        if not isinstance(state.jobs.result(drawing.key), Drawing):
            state.jobs.put(drawing.key, drawing.run())
        return run()

    state.jobs.order(Job(key, "device", label, guarded))


def check(state: State) -> None:
    """Compare the current kernel with the reference."""
    node = state.node
    run = partial(runtime.check, node.kernel, device=state.device_choice, **state.options)
    _order(state, node.kernel, state.key("check"), f"Checking step {node.number}", run)


def _require_not_refuted(kernel: Kernel, done: str) -> None:
    if verify.prove_state(kernel).status == "refuted":
        raise Error(f"A refuted state is not {done}, since it computes something else.")


def time(state: State, node: Node) -> None:
    """Time a state. The result goes to that state, wherever the user has gone meanwhile."""
    kernel, sizes, device = node.kernel, state.sizes_of(node.kernel), state.device_choice
    inputs = {name: value for name, value in state.options.items() if name == "inputs"}

    def run() -> Timing:
        _require_not_refuted(kernel, "timed")
        # The page shows an unknown verdict, so the warning is spared.
        timing = runtime.benchmark(kernel, sizes, device=device, unsafe=True, **inputs)
        figures = timing.median, timing.spread, timing.gflops, timing.gbytes
        at = {**timing.sizes, **fixed_sizes(kernel)}
        with state.lock:
            state.session.record(node.id, Measurement(timing.device.identity, at, *figures))
        return timing

    _order(state, kernel, state.key("time", node), f"Timing step {node.number}", run)


def tune(state: State, arrive: Callable[[], None]) -> None:
    """Search from the current state. The winner becomes current only if the user is still there."""
    node, device, budget = state.node, state.device_choice, state.view.budget
    kernel, sizes = node.kernel, state.sizes_of(node.kernel)

    def progress(snapshot: Tuning) -> None:
        state.search = (node.id, snapshot)
        state.changed()

    def run() -> Tuning:
        _require_not_refuted(kernel, "tuned")
        state.search = (node.id, None)
        result = tuning.tune(kernel, sizes=sizes, budget=budget, device=device, progress=progress)
        state.search = (node.id, result)
        if result.winners:
            with state.lock:
                winner = state.session.merge(result.best)
                time(state, winner)
                if state.node is node:
                    state.session.switch(winner.kernel)
                    arrive()
        return result

    _order(state, kernel, "tune", "Tuning", run)


def snapshot(session: Session) -> Session:
    """A copy that later clicks leave alone. Kernels never change, so the two share them."""
    return copy.deepcopy(session, {id(node.kernel): node.kernel for node in session.nodes})


def export(state: State, path: Path, **options: Any) -> None:
    """Write the current state to a file."""
    session = snapshot(state.session)

    def run() -> list[Path]:
        plain = path.suffix in (".json", ".py", ".ipynb")
        written = sharing.export(session, path) if plain else work.export(session, path, options)
        with state.lock:
            state.written.update(file.resolve() for file in written)
        return written

    state.jobs.order(Job("export", "file", f"Writing {path.name}", run))
