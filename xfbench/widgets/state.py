"""All that a workbench knows, as a plain object: the history, what is open, and what is known."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from xfbench import runtime, verify
from xfbench.analysis.arguments import fixed_sizes
from xfbench.analysis.graph import LoopStatus
from xfbench.backends.device import Device
from xfbench.errors import ArgumentError, DeviceError
from xfbench.ir.kernel import Kernel
from xfbench.runtime.tracing.locality import CAPACITY, LINE
from xfbench.sharing.session import Measurement, Node, Session
from xfbench.sharing.work import Work
from xfbench.teaching import Goal
from xfbench.tuning.results import Tuning
from xfbench.views import boxes
from xfbench.views import sizes as sizing
from xfbench.views.boxes import Drawing
from xfbench.views.points import Choice, Cloud
from xfbench.widgets import sources, work
from xfbench.widgets.jobs import Failure, Job, Jobs
from xfbench.widgets.plans import Call, Outcome, Plan
from xfbench.widgets.suggestions import Subject

T = TypeVar("T")

TABS = (
    "OpenCL",
    "Domain",
    "Watch",
    "Dependences",
    "Findings",
    "Timing",
    "Memory",
    "Compare",
    "Share",
)


@dataclass(frozen=True)
class Form:
    """An open form: for a new step, or for the step of the state `editing`.

    `first` is what its fields held at the start, and `texts` what they hold now.
    """

    serial: int
    name: str
    first: Mapping[str, str]
    texts: Mapping[str, str]
    editing: int | None = None


@dataclass(frozen=True)
class Proposal:
    """Steps that are previewed before they are taken, for the state `node`: a finding's fix."""

    node: int
    advice: str
    plan: Plan


@dataclass(frozen=True)
class Search:
    """A search from the state `node`, and how far it has come.

    It moves the user to its `winner` only while it is `awaited`: while nothing else was begun.
    """

    node: Node
    sizes: Mapping[str, int]
    device: str | None = None
    progress: Tuning | None = None
    winner: Node | None = None
    awaited: bool = True


@dataclass(frozen=True)
class Move:
    """A clicked step that a worker is taking, or an edit or deletion that `replaces` one.

    `way_out` is offered if later steps no longer apply; without it they are left out. `closes` is
    the menu, form and proposal that were open at the click. One that was opened since stays.
    """

    job: Job[Outcome]
    replaces: bool
    way_out: tuple[str, str] | None
    closes: object = None


@dataclass(frozen=True)
class Problem:
    """Why a request changed nothing, and perhaps a button's label and request that get past it."""

    message: str
    way_out: tuple[str, str] | None = None


@dataclass(frozen=True)
class Hardware:
    """The devices that work, and the `chosen` one or else why there is none."""

    working: tuple[Device, ...]
    chosen: Device | None
    problem: str = ""


@dataclass(frozen=True)
class Watching:
    """The settings of the Watch tab. `film` and `cache` are the small sizes that were typed."""

    beside: str = ""
    line: int = LINE
    capacity: int = CAPACITY
    film: dict[str, int] = field(default_factory=dict)
    cache: dict[str, int] = field(default_factory=dict)


@dataclass
class View:
    """What the user has open. None of it changes a kernel.

    Attributes:
        cloud: The domain last drawn for the current state, which stays up until the next is ready.
        folded: Whether the nest folds its guards and fetches; None leaves that to its size.
        compared: The ids of two states; None stands for the current one and the one before it.
        unfolded: The rows of the history that were unfolded or folded by a click.
        bad_sizes: What is typed for a size and cannot be used, with the reason.
        export: What is typed in the Share tab.
    """

    tab: str = TABS[0]
    subject: Subject | None = None
    form: Form | None = None
    forms_opened: int = 0
    problem: Problem | None = None
    folded: bool | None = None
    diff: bool = True
    build_log: bool = False
    language: str = "opencl"
    domain: Choice = field(default_factory=Choice)
    cloud: tuple[Cloud, dict[str, Any]] | None = None
    watching: Watching = field(default_factory=Watching)
    explained: str | None = None
    compared: tuple[int | None, int | None] = (None, None)
    budget: int = 60
    proposal: Proposal | None = None
    unfolded: dict[str, bool] = field(default_factory=dict)
    bad_sizes: dict[str, tuple[str, str]] = field(default_factory=dict)
    export: Mapping[str, str] = field(default_factory=dict)

    @property
    def inspected(self) -> object:
        """What tells one content of the inspector from another."""
        return self.subject, self.form and self.form.serial, self.proposal

    def close_inspector(self) -> None:
        """Close the menu, form or proposal."""
        self.subject = self.form = self.proposal = None


class State:
    """A workbench without its page. Whoever reads or changes it holds `lock`.

    The methods that give a result never wait: they give None, and have it worked out. `changed` is
    called, from another thread, when one has come.

    Attributes:
        device_choice: As `device=` takes it. Devices are looked for only once the page is `shown`.
        options: `reference=` and `inputs=` for checks.
        move: The click that is being carried out. Going to another state drops it.
        start: The state that the workbench was made with.
        offer: Work from the cache that the notebook lacks, and the number of its steps.
        notices: Messages that stay until they are dismissed.
        guessed: The sizes that the user has not chosen. Another original gets its own.
        written: The files that this workbench wrote or came from, with the kind of each.
            It may replace one by another of its kind.
    """

    def __init__(
        self,
        session: Session,
        device: Any = None,
        goal: Goal | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.session, self.device_choice, self.start = session, device, session.current
        session.goal = goal or session.goal
        self.options = dict(options or {})
        self.view, self.editor = View(), sources.Editor()
        self.lock = threading.RLock()
        self.changed: Callable[[], None] = lambda: None
        self.jobs = Jobs(lambda: self.changed())
        self.shown = False
        self.first_sizes: dict[str, int] = {}
        self.move: Move | None = None
        self.offer: tuple[Work, int] | None = None
        self.notices: dict[str, Problem] = {}
        self.search: Search | None = None
        self.path: Path | None = None
        self.written: dict[Path, str] = {}
        self.wanted: list[Job[Any]] = []
        self.guessed: dict[str, int] = {}
        self._guessed_for: Node | None = None
        self.complete_sizes()

    @property
    def node(self) -> Node:
        """The current state."""
        return self.session.current

    @property
    def blank(self) -> bool:
        """Whether there is no kernel yet, and the start page is shown."""
        return self.node.step == sources.placeholder().step

    def begin(self, session: Session) -> None:
        """Leave the start page, with the sizes that were given for it."""
        session.sizes |= self.first_sizes
        session.goal = self.goal or session.goal
        self.session, self.editor.open = session, True
        self.start = session.path()[0]

    @property
    def goal(self) -> Goal | None:
        """The goal of the exercise, if this is one."""
        return self.session.goal

    def replacing(self, node_id: int, *calls: Call) -> Plan:
        """The plan that puts `calls` in place of a state's step, and replays the later ones."""
        tip = self.session.line(node_id)[-1]
        return Plan(tip.kernel, calls, self.session.node(node_id).number)

    def complete_sizes(self) -> None:
        """Give a value to each size along the line that has none yet."""
        line, before = self.session.line(), self.session.sizes
        if line[0] is not self._guessed_for:
            # A length that suits one loop is far too much for a nest of three.
            before = {n: value for n, value in before.items() if self.guessed.get(n) != value}
            self._guessed_for, self.guessed = line[0], {}
        sizes = before
        for node in reversed(line):
            if not sizes.keys() >= set(node.kernel.sizes):
                try:
                    sizes = sizing.completed(node.kernel, sizes)
                except ArgumentError:  # Those of another kernel do not meet its assumptions.
                    sizes = sizes | sizing.completed(node.kernel, {})
        self.guessed |= {n: value for n, value in sizes.items() if before.get(n) != value}
        self.session.sizes = sizes

    def choose_sizes(self, given: object) -> None:
        """Take the user's values for some sizes, if they go with the others."""
        kernel = self.node.kernel
        chosen = sizing.known(given, kernel)
        self.session.sizes |= sizing.checked(kernel, self.sizes_of(kernel) | chosen)
        self.guessed = {n: value for n, value in self.guessed.items() if n not in chosen}
        self.view.bad_sizes = {n: bad for n, bad in self.view.bad_sizes.items() if n not in chosen}

    def all_sizes(self) -> dict[str, int]:
        """The chosen sizes, but for those that the current kernel has fixed."""
        return self.session.sizes | fixed_sizes(self.node.kernel)

    def sizes_of(self, kernel: Kernel) -> dict[str, int]:
        """The sizes at which to draw and time `kernel`."""
        chosen = self.all_sizes()
        return {name: chosen[name] for name in kernel.sizes if name in chosen}

    def need(self, job: Job[T]) -> T | Failure | None:
        """The result of `job`, which is wanted until the page is next drawn."""
        self.wanted.append(job)
        return self.jobs.result(job.key)  # type: ignore[no-any-return]

    def analysed(self, label: str, function: Callable[..., T], *args: Any) -> T | Failure | None:
        """`function(kernel, *args)` for the current kernel, from a worker."""
        run = partial(work.call, function, self.node.kernel, *args)
        return self.need(Job((function, self.node.id, repr(args)), "analysis", label, run))

    def drawing_job(self, kernel: Kernel) -> Job[Drawing]:
        """The job that generates the code of `kernel`."""
        sizes = self.sizes_of(kernel)
        key = ("drawing", kernel.fingerprint, *sizes.values())
        return Job(key, "code", "Generating code", partial(work.call, boxes.draw, kernel, sizes))

    def drawing(self, kernel: Kernel) -> Drawing | Failure | None:
        """The emitted nest and the OpenCL."""
        return self.need(self.drawing_job(kernel))

    def verdict(self, node: Node) -> verify.Verdict | Failure | None:
        """The verdict on one state."""
        run = partial(verify.prove_state, node.kernel)
        return self.need(
            Job(("verdict", node.id), "proof", f"Proving step {node.number}", run, True)
        )

    def doubt(self) -> verify.Verdict | None:
        """The verdict on the current state, once it is there, unless it is a proof."""
        verdict = self.verdict(self.node)
        return (
            verdict if isinstance(verdict, verify.Verdict) and verdict.status != "proved" else None
        )

    def blame(self) -> verify.Verdict | Failure | None:
        """The verdict on the current state, with the step at fault if there is one."""
        verdict = self.verdict(self.node)
        if not isinstance(verdict, verify.Verdict) or verdict.status == "proved":
            return verdict
        run = partial(verify.prove, self.node.kernel)
        job = Job(("blame", self.node.id), "proof", "Finding the first bad step", run)
        return self.need(job)

    def loop_statuses(self) -> Mapping[str, LoopStatus]:
        """Whether each loop could run in parallel, once that is known."""
        found = self.analysed("Finding parallel loops", work.loop_statuses)
        return found if isinstance(found, dict) else {}

    def devices_job(self, refresh: bool = False) -> Job[Hardware]:
        """The job that finds the devices; with `refresh`, by looking for drivers again."""
        key = ("devices", repr(self.device_choice))
        run = partial(_hardware, self.device_choice, refresh)
        return Job(key, "device", "Looking for devices", run, True)

    def devices(self) -> Hardware | Failure | None:
        """The chosen device, and all that work."""
        found = self.need(self.devices_job()) if self.shown else None
        if not (isinstance(found, Hardware) and found.chosen and not found.chosen.fp64):
            return found
        # A kernel that needs float64 runs on another, and its times are filed under that.
        kernel, choice = self.node.kernel.states[0], self.device_choice
        key = ("device for", kernel.fingerprint, repr(choice), found.working)
        run = partial(work.quietly, runtime.device_for, kernel, choice)
        able = self.need(Job(key, "device", "Looking for devices", run, True))
        return Hardware(found.working, able) if isinstance(able, Device) else found

    def device(self) -> Device | None:
        """The chosen device, once it has been found."""
        found = self.devices()
        return found.chosen if isinstance(found, Hardware) else None

    def key(self, kind: str, node: Node | None = None) -> Hashable:
        """What a run of this kind on the device is filed under."""
        sizes = () if kind == "check" else tuple(self.all_sizes().items())
        return (kind, (node or self.node).id, repr(self.device_choice), sizes)

    def time(self, node: Node) -> Measurement | None:
        """The time of a state at the present sizes, on the chosen device if there is one."""
        if not node.measurements:
            return None
        device = self.device()
        return self.session.measurement(
            node.id, device.identity if device else None, self.all_sizes()
        )

    def function_time(self, root: Node) -> Measurement | None:
        """Like `time`, for the Python function that an original was made from."""
        sizes, device = self.all_sizes().items(), self.device()
        times = (time for time in root.function_times if time.sizes.items() <= sizes)
        return next((t for t in times if not device or t.device == device.identity), None)


def _hardware(choice: Any, refresh: bool) -> Hardware:
    working = tuple(device for device in runtime.devices(refresh) if device.works)
    try:
        return Hardware(working, runtime.find_device(choice))
    except DeviceError as error:
        return Hardware(working, None, str(error))
