"""What runs on the device or writes a file when a button is pressed."""

import statistics
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from xfbench import runtime, sharing, tuning, verify
from xfbench.analysis.arguments import fixed_sizes
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.runtime.checking.oracle import definition
from xfbench.runtime.results import Timing
from xfbench.runtime.timing.function import time_function
from xfbench.sharing.session import Measurement, Node
from xfbench.tuning.results import Tuning
from xfbench.views.boxes import Drawing
from xfbench.views.markup import request
from xfbench.widgets import plans, work
from xfbench.widgets.jobs import Job
from xfbench.widgets.state import Problem, Search, State

#: Step 0 and the user's function are timed unasked, so they get no longer than this.
_BASELINE_SECONDS = 10.0


def _order(
    state: State,
    kernel: Kernel,
    key: Hashable,
    label: str,
    run: Callable[[], Any],
    lane: str = "device",
) -> None:
    """Have `run` done on the device. It generates code in this process, where Cancel cannot stop
    it, so a worker first shows that that comes to an end."""
    drawing = state.drawing_job(kernel)

    def guarded() -> Any:
        if not isinstance(state.jobs.result(drawing.key), Drawing):
            state.jobs.put(drawing.key, drawing.run())
        return run()

    state.jobs.order(Job(key, lane, label, guarded, lasting=True))


def check(state: State) -> None:
    """Compare the current kernel with the reference."""
    node = state.node
    run = partial(runtime.check, node.kernel, device=state.device_choice, **state.options)
    # It need not wait for the end of a search, but it must not disturb a timing.
    lane = "check" if state.jobs.ordered("tune") else "device"
    _order(state, node.kernel, state.key("check"), f"Checking step {node.number}", run, lane)
    look_away(state)


def look_away(state: State) -> None:
    """The user awaits another result, which a move to the winner of a search would hide."""
    if state.search:
        state.search = replace(state.search, awaited=False)


def _require_not_refuted(kernel: Kernel, done: str) -> None:
    if verify.prove_state(kernel).status == "refuted":
        raise Error(f"A refuted state is not {done}, since it computes something else.")


def time(state: State, node: Node, timeout: float = 60.0) -> None:
    """Time a state. The result goes to that state, wherever the user has gone meanwhile."""
    kernel, sizes, device = node.kernel, state.sizes_of(node.kernel), state.device_choice
    inputs = {name: value for name, value in state.options.items() if name == "inputs"}

    def run() -> Timing:
        _require_not_refuted(kernel, "timed")
        # The page shows an unknown verdict, so the warning is spared.
        timing = runtime.benchmark(
            kernel, sizes, device=device, unsafe=True, timeout=timeout, **inputs
        )
        figures = timing.median, timing.spread, timing.gflops, timing.gbytes
        at = {**timing.sizes, **fixed_sizes(kernel)}
        with state.lock:
            state.session.record(node.id, Measurement(timing.device.identity, at, *figures))
        return timing

    _order(state, kernel, state.key("time", node), f"Timing step {node.number}", run)


def time_baselines(state: State, node: Node) -> None:
    """Time the step 0 of a state, and the function that it was made from, unless that was tried."""
    root = state.session.path(node.id)[0]
    sizes, device = state.sizes_of(root.kernel), state.device_choice

    def untried(kind: str) -> bool:
        return state.jobs.result(state.key(kind, root)) is None

    def run() -> Measurement:
        times = time_function(root.kernel, sizes, state.options.get("inputs"), _BASELINE_SECONDS)
        median = statistics.median(times or [_BASELINE_SECONDS])
        # The device stands for the machine, on whose processor the function ran.
        machine = work.quietly(runtime.device_for, root.kernel, device).identity
        found = Measurement(machine, sizes, median, stopped=times is None)
        with state.lock:
            state.session.record_function(root.id, found)
        return found

    if root is not node and state.time(root) is None and untried("time"):
        time(state, root, _BASELINE_SECONDS)
    if state.function_time(root) is None and untried("function") and definition(root.kernel):
        state.jobs.order(
            Job(state.key("function", root), "device", "Timing your function", run, True)
        )


def tune(state: State, arrive: Callable[[], None]) -> None:
    """Search from the current state. The winner becomes current only if the user waits for it."""
    node, device, budget = state.node, state.device_choice, state.view.budget
    kernel, sizes, chosen = node.kernel, state.sizes_of(node.kernel), state.device()
    if state.jobs.ordered("tune"):
        return
    state.search = Search(node, sizes, chosen.identity if chosen else None)
    state.notices.pop("tuned", None)

    def note(**changes: Any) -> Search:
        with state.lock:
            assert state.search is not None
            state.search = replace(state.search, **changes)
            return state.search

    def progress(snapshot: Tuning) -> None:
        note(progress=snapshot)
        state.changed()

    def run() -> Tuning:
        _require_not_refuted(kernel, "tuned")
        result = tuning.tune(kernel, sizes=sizes, budget=budget, device=device, progress=progress)
        with state.lock:
            note(progress=result)
            if result.winners:
                winner = state.session.merge(plans.as_entry(result.best, kernel, "Tune"))
                _conclude(state, note(winner=winner), winner, arrive)
        return result

    _order(state, kernel, "tune", "Tuning", run)


def _conclude(state: State, search: Search, winner: Node, arrive: Callable[[], None]) -> None:
    same_sizes = state.sizes_of(search.node.kernel) == search.sizes
    if same_sizes:
        time(state, winner)
        time_baselines(state, winner)
    busy = state.move or state.editor.changed or state.view.inspected != (None, None, None)
    if state.node is search.node and search.awaited and same_sizes and not busy:
        state.session.switch(winner.kernel)
        arrive()
    elif winner is not state.node:
        way = "Go to the winner", request("goto", node=winner.id)
        state.notices["tuned"] = Problem("The search has ended.", way)


def export(state: State, path: Path, kind: str, **options: Any) -> None:
    """Write the current state to a file."""
    session = state.session.copy()

    def run() -> list[Path]:
        plain = path.suffix in (".json", ".py", ".ipynb")
        written = sharing.export(session, path) if plain else work.export(session, path, options)
        with state.lock:
            state.written.update({file.resolve(): kind for file in written})
        return written

    state.jobs.order(Job("export", "file", f"Writing {path.name}", run))
