"""All that a workbench knows, as a plain object: the history, what is open, and what is known."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from xfbench import proof, runtime
from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel
from xfbench.runtime.device import Device
from xfbench.sharing.session import Measurement, Node, Session
from xfbench.teaching import Goal
from xfbench.tuning.results import Tuning
from xfbench.views import boxes
from xfbench.views import sizes as sizing
from xfbench.views.boxes import Drawing
from xfbench.views.points import Choice, Cloud
from xfbench.widgets import work
from xfbench.widgets.jobs import Failure, Job, Jobs
from xfbench.widgets.suggestions import Subject

T = TypeVar("T")

TABS = ("OpenCL", "Domain", "Dependences", "Findings", "Timing", "Memory", "Compare", "Share")


@dataclass(frozen=True)
class Form:
    """An open form: for a new step, or for the step of the state `editing`.

    `first` is what its fields held at the start, and `texts` what they hold now. It is `applying`
    if it was submitted before its preview was there.
    """

    serial: int
    name: str
    first: Mapping[str, str]
    texts: Mapping[str, str]
    editing: int | None = None
    applying: bool = False


@dataclass(frozen=True)
class Problem:
    """Why a request changed nothing, and perhaps a button's label and request that get past it."""

    message: str
    way_out: tuple[str, str] | None = None


@dataclass
class View:
    """What the user has open. None of it changes a kernel.

    Attributes:
        cloud: The domain last drawn for the current state, which stays up until the next is ready.
        compared: The ids of two states; None stands for the current one and the one before it.
    """

    tab: str = TABS[0]
    subject: Subject | None = None
    form: Form | None = None
    forms_opened: int = 0
    problem: Problem | None = None
    diff: bool = True
    build_log: bool = False
    domain: Choice = field(default_factory=Choice)
    cloud: tuple[Cloud, dict[str, Any]] | None = None
    explained: str | None = None
    compared: tuple[int | None, int | None] = (None, None)
    budget: int = 60


class State:
    """A workbench without its page. Whoever reads or changes it holds `lock`.

    The methods that give a result never wait: they give None, and have it worked out. `changed` is
    called, from another thread, when one has come.

    Attributes:
        device_choice: As `device=` takes it. Devices are looked for only once the page is `shown`.
        options: `reference=` and `inputs=` for checks.
        offer: A session from before a restart, which may be restored.
        search: The id of the state that was last tuned, and how far that has come.
        written: The files that this workbench wrote or came from, which it may replace.
    """

    def __init__(
        self,
        session: Session,
        device: Any = None,
        goal: Goal | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.session, self.device_choice, self.goal = session, device, goal
        self.options = dict(options or {})
        self.view = View()
        self.lock = threading.RLock()
        self.changed: Callable[[], None] = lambda: None
        self.jobs = Jobs(lambda: self.changed())
        self.shown = False
        self.offer: Session | None = None
        self.search: tuple[int, Tuning | None] | None = None
        self.path: Path | None = None
        self.written: set[Path] = set()
        self.wanted: list[Job[Any]] = []
        self.complete_sizes()

    @property
    def node(self) -> Node:
        """The current state."""
        return self.session.current

    def complete_sizes(self) -> None:
        """Give a value to each size along the line that has none yet."""
        for node in reversed(self.session.line()):
            if not self.session.sizes.keys() >= set(node.kernel.sizes):
                try:
                    self.session.sizes = sizing.completed(node.kernel, self.session.sizes)
                except ArgumentError:  # Those of another kernel do not meet its assumptions.
                    self.session.sizes |= sizing.completed(node.kernel, {})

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

    def verdict(self, node: Node) -> proof.Verdict | Failure | None:
        """The verdict on one state."""
        run = partial(proof.prove_state, node.kernel)
        return self.need(
            Job(("verdict", node.id), "proof", f"Proving step {node.number}", run, True)
        )

    def doubt(self) -> proof.Verdict | None:
        """The verdict on the current state, once it is there, unless it is a proof."""
        verdict = self.verdict(self.node)
        return (
            verdict if isinstance(verdict, proof.Verdict) and verdict.status != "proved" else None
        )

    def blame(self) -> proof.Verdict | Failure | None:
        """The verdict on the current state, with the step at fault if there is one."""
        verdict = self.verdict(self.node)
        if not isinstance(verdict, proof.Verdict) or verdict.status == "proved":
            return verdict
        run = partial(proof.prove, self.node.kernel)
        job = Job(("blame", self.node.id), "proof", "Finding the first bad step", run)
        return self.need(job)

    def devices(self) -> tuple[Device, tuple[Device, ...]] | Failure | None:
        """The chosen device, and all that work."""
        if not self.shown:
            return None
        key, run = ("devices", repr(self.device_choice)), partial(_devices, self.device_choice)
        return self.need(Job(key, "device", "Looking for devices", run, True))

    def device(self) -> Device | None:
        """The chosen device, once it has been found."""
        found = self.devices()
        return found[0] if isinstance(found, tuple) else None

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


def fixed_sizes(kernel: Kernel) -> dict[str, int]:
    """The sizes of the original that a step has replaced by numbers."""
    original = kernel.states[0].sizes
    return {name: int(value.real) for name, value in kernel.fixed.items() if name in original}


def _devices(choice: Any) -> tuple[Device, tuple[Device, ...]]:
    return runtime.find_device(choice), tuple(d for d in runtime.devices() if d.works)
