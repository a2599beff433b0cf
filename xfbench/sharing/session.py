"""The tree of kernel states behind a workbench, as plain data with no user interface."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from xfbench import limits
from xfbench.analysis.arguments import whole_numbers
from xfbench.errors import ArgumentError, Error, TransformError
from xfbench.ir.kernel import Kernel, Step
from xfbench.ir.steps import apply_step, phase, retake
from xfbench.sharing import script
from xfbench.teaching import Goal


@dataclass(frozen=True)
class Measurement:
    """A time on a device. Times are in seconds; a rate that is not known is None.

    A run that was `stopped` would have taken longer than `median`.
    """

    device: str
    sizes: Mapping[str, int]
    median: float
    spread: float = 0.0
    gflops: float | None = None
    gbps: float | None = None
    stopped: bool = False


@dataclass(eq=False)
class Node:
    """One state. Its id never changes, and a parent's id is smaller than its children's.

    Attributes:
        parent: None for an original.
        children: In the order they were made.
        onward: The child through which the user last came or went.
        measurements: The latest for each device and choice of sizes, oldest first.
        function_times: The same for the Python function that an original was made from.
    """

    id: int
    parent: int | None
    kernel: Kernel
    children: list[int] = field(default_factory=list)
    onward: int | None = None
    measurements: list[Measurement] = field(default_factory=list)
    function_times: list[Measurement] = field(default_factory=list)

    @property
    def step(self) -> Step:
        """The step that led here."""
        return self.kernel.step

    @property
    def number(self) -> int:
        """The place of `step` in the history: 0 for an original."""
        return len(self.kernel.earlier)


class Session:
    """Every state that a user has reached, and the current one.

    Only `prune` removes anything. A state that is reached twice is stored once, so going back and
    forth takes no memory. A method that raises has changed nothing.

    Attributes:
        nodes: In the order of their ids. There is a root for each original.
        sizes: The sizes at which to draw and time.
        goal: That of the exercise, if this is one.
        edits: Counts the changes to the tree and its times.
    """

    def __init__(self, kernel: Kernel, sizes: Mapping[str, int] | None = None) -> None:
        self.nodes: list[Node] = []
        self.goal: Goal | None = None
        self.edits = 0
        self._by_id: list[Node] = []
        self.sizes = whole_numbers(sizes)
        self._roots: list[int] = []
        self._by_call: dict[tuple[int | None, str], list[Node]] = {}
        self._undone: list[int] = []
        # Where undo leads from a state that an edit or another original brought, not a step.
        self._came_from: dict[int, int] = {}
        self.current: Node = self.merge(kernel)
        self._move(self.current)

    @property
    def kernel(self) -> Kernel:
        """The current kernel."""
        return self.current.kernel

    @property
    def roots(self) -> list[Node]:
        """The originals."""
        return [self._by_id[number] for number in self._roots]

    @property
    def tips(self) -> list[Node]:
        """The last state of each branch."""
        return [node for node in self.nodes if not node.children]

    def copy(self) -> Session:
        """A copy that later changes leave alone. Kernels never change, so the two share them."""
        shared = (self.goal, *(node.kernel for node in self._by_id))
        return copy.deepcopy(self, {id(thing): thing for thing in shared})

    def kernel_sizes(self, node_id: int | None = None) -> dict[str, int]:
        """Those of `sizes` that a state has, by default the current one."""
        kernel = self.kernel if node_id is None else self.node(node_id).kernel
        return {name: self.sizes[name] for name in kernel.sizes if name in self.sizes}

    def node(self, node_id: int) -> Node:
        """The state with this id."""
        if type(node_id) is not int or not 0 <= node_id < len(self._by_id):
            raise ArgumentError(f"There is no state {node_id!r} in this history.")
        return self._by_id[node_id]

    def path(self, node_id: int | None = None) -> list[Node]:
        """The states from the original to this one, by default the current one."""
        nodes = [self.current if node_id is None else self.node(node_id)]
        while (parent := nodes[-1].parent) is not None:
            nodes.append(self._by_id[parent])
        return nodes[::-1]

    def line(self, node_id: int | None = None) -> list[Node]:
        """`path`, continued to the end of the branch that was last visited."""
        nodes = self.path(node_id)
        while (onward := nodes[-1].onward) is not None:
            nodes.append(self._by_id[onward])
        return nodes

    def merge(self, kernel: Kernel) -> Node:
        """Add the states of `kernel` that the tree lacks, without going there."""
        if not isinstance(kernel, Kernel):
            raise ArgumentError(f"Expected a kernel, not {type(kernel).__name__}.")
        node = None
        for state in kernel.states:
            node = self.attach(node, state)
        assert node is not None
        return node

    def attach(self, parent: Node | None, state: Kernel) -> Node:
        """The child of `parent` that holds `state`, which is one step further. It may be new."""
        above = None if parent is None else parent.id
        # As JSON, since 1, 1.0 and True are equal in Python but are different arguments.
        call = json.dumps(state.step.call)
        alike = self._by_call.setdefault((above, call), [])
        for node in alike:
            if node.kernel is state or node.kernel.fingerprint == state.fingerprint:
                return node
        node = Node(len(self._by_id), above, state)
        self.nodes.append(node)
        self._by_id.append(node)
        self.edits += 1
        alike.append(node)
        (self._roots if parent is None else parent.children).append(node.id)
        if parent is not None and parent.onward is None:
            parent.onward = node.id
        return node

    def absorb(self, other: Session, nodes: Iterable[Node]) -> dict[Node, Node]:
        """Add states of `other`, those before them, and their times. Gives what each is here."""
        images: dict[Node, Node] = {}
        for node in sorted({n for end in nodes for n in other.path(end.id)}, key=lambda n: n.id):
            parent = None if node.parent is None else images[other.node(node.parent)]
            images[node] = self.attach(parent, node.kernel)
            self.take_times(node, images[node])
        return images

    def take_times(self, source: Node, node: Node) -> None:
        """Give a state those times of an equal one that it lacks."""
        for time in source.measurements:
            if self.measurement(node.id, time.device, time.sizes) is None:
                self.record(node.id, time)
        node.function_times = node.function_times or list(source.function_times)

    def prune(self, tips: Iterable[Node]) -> None:
        """Keep only the states that lead to these. The current one must be among them."""
        kept = {node.id for tip in tips for node in self.path(tip.id)}
        assert self.current.id in kept
        self.nodes = [node for node in self.nodes if node.id in kept]
        for node in self.nodes:
            node.children = [child for child in node.children if child in kept]
            node.onward = node.onward if node.onward in kept else next(iter(node.children), None)
        for alike in self._by_call.values():
            alike[:] = [node for node in alike if node.id in kept]
        self._roots = [root for root in self._roots if root in kept]
        self._undone = [number for number in self._undone if number in kept]
        self._came_from = {to: old for to, old in self._came_from.items() if old in kept}
        self.edits += 1

    def adopt(self, kernel: Kernel) -> Node:
        """Make `kernel` the current one. Its history joins the tree where the two part."""
        before, node = self.current, self.merge(kernel)
        node.kernel = _in_phases_of(node.kernel, kernel)
        return self._arrive(node, None if self.path(node.id)[0] is self.path()[0] else before)

    def switch(self, kernel: Kernel) -> Node:
        """Like `adopt`, for a kernel that an edit gave: undo leads back to the current state."""
        return self._arrive(self.merge(kernel), self.current)

    def apply(self, step: str | Callable[..., Kernel], /, *args: Any, **kwargs: Any) -> Node:
        """Apply a transformation: a function with its arguments, or a name with keywords."""
        if not isinstance(step, str):
            return self.adopt(step(self.kernel, *args, **kwargs))
        if args:
            raise ArgumentError("A step given by its name takes its arguments by name too.")
        return self.adopt(apply_step(self.kernel, step, kwargs))

    def goto(self, node_id: int) -> Node:
        """Make this state the current one. Going on from it makes a branch."""
        node = self.node(node_id)
        node = node if node in self.nodes else self.merge(node.kernel)
        self._undone.clear()
        return self._move(node)

    @property
    def can_undo(self) -> bool:
        """Whether `undo` would move."""
        return self._before() is not None

    @property
    def can_redo(self) -> bool:
        """Whether `redo` would move."""
        return bool(self._undone) or self.current.onward is not None

    def undo(self) -> Node:
        """Go back a step, or to the state before an edit. At the start, stay."""
        before = self._before()
        if before is None:
            return self.current
        self._undone.append(self.current.id)
        return self._move(self._by_id[before])

    def redo(self) -> Node:
        """Take back an `undo`, or else go on along `line`. At its end, stay."""
        after = self._undone.pop() if self._undone else self.current.onward
        return self.current if after is None else self._move(self._by_id[after])

    def edit(
        self,
        node_id: int,
        arguments: Mapping[str, Any],
        name: str | None = None,
        *,
        drop_failed: bool = False,
    ) -> Node:
        """Give a step other arguments, replay the later ones as a new branch, and go to its end.

        A later step that no longer applies is an error, or is left out with `drop_failed`.
        """
        node = self.node(node_id)
        start = None if node.parent is None else self._by_id[node.parent].kernel
        with phase(*node.step.phases):
            edited = apply_step(start, name or node.step.name, arguments)
        return self._branch(edited, self.line(node_id)[node.number + 1 :], drop_failed)

    def delete(self, node_id: int, *, drop_failed: bool = False) -> Node:
        """Like `edit`, but the new branch leaves the step out."""
        node = self.node(node_id)
        if node.parent is None:
            raise TransformError("Step 0 makes the kernel: it can be edited, but not deleted.")
        later = self.line(node_id)[node.number + 1 :]
        return self._branch(self._by_id[node.parent].kernel, later, drop_failed)

    def record(self, node_id: int, measurement: Measurement) -> None:
        """Keep a measurement of a state, in place of one on the same device and sizes."""
        node = self.node(node_id)
        old = self.measurement(node_id, measurement.device, measurement.sizes)
        kept = [*(m for m in node.measurements if m is not old), measurement]
        node.measurements = kept[-limits.MEASUREMENTS_OF_A_STATE :]
        self.edits += 1

    def record_function(self, node_id: int, measurement: Measurement) -> None:
        """Keep a time of the function that an original was made from."""
        node = self.node(node_id)
        setting = measurement.device, measurement.sizes
        kept = [*(m for m in node.function_times if (m.device, m.sizes) != setting), measurement]
        node.function_times = kept[-limits.MEASUREMENTS_OF_A_STATE :]
        self.edits += 1

    def measurement(
        self, node_id: int, device: str | None = None, sizes: Mapping[str, int] | None = None
    ) -> Measurement | None:
        """The latest measurement of a state; if they are given, on this device and these sizes."""
        for found in reversed(self.node(node_id).measurements):
            same_sizes = sizes is None or all(sizes.get(n) == v for n, v in found.sizes.items())
            if same_sizes and device in (None, found.device):
                return found
        return None

    def script(self, variable: str = "k") -> str:
        """Python that rebuilds the current kernel in `variable`."""
        return script.script(self.kernel.history, variable)

    def _before(self) -> int | None:
        return self._came_from.get(self.current.id, self.current.parent)

    def _move(self, node: Node) -> Node:
        for visited in self.path(node.id):
            if visited.parent is not None:
                self._by_id[visited.parent].onward = visited.id
        self.current = node
        return node

    def _arrive(self, node: Node, came_from: Node | None) -> Node:
        if node is not self.current:
            self._came_from.pop(node.id, None)
            # Undo leads only to older states, so that it cannot go round in a circle.
            if came_from is not None and came_from.id < node.id:
                self._came_from[node.id] = came_from.id
        return self.goto(node.id)

    def _branch(self, kernel: Kernel, later: Iterable[Node], drop_failed: bool) -> Node:
        for node in later:
            try:
                kernel = retake(kernel, node.step)
            except Error as error:
                if not drop_failed:
                    message = f"Step {node.number}, {node.step}, no longer applies. {error}"
                    raise TransformError(message) from None
        return self.switch(kernel)


def session_of(source: object) -> Session:
    """The session of a workbench, a session itself, or a new one for a kernel."""
    if isinstance(source, Kernel):
        return Session(source)
    session = getattr(source, "session", source)
    if not isinstance(session, Session):
        raise ArgumentError(f"Expected a kernel or a workbench, not {type(source).__name__}.")
    return session


def _in_phases_of(known: Kernel, kernel: Kernel) -> Kernel:
    """`kernel`, whose steps get the phases that they lost on their way through a script."""
    pairs = list(zip(kernel.states, known.history, strict=True))
    if all(state.step.phases or not step.phases for state, step in pairs):
        return kernel
    states: tuple[Kernel, ...] = ()
    for state, step in pairs:
        phased = replace(state.step, phases=state.step.phases or step.phases)
        states = (*states, replace(state, step=phased, earlier=states))
    return states[-1]
