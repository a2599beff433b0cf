"""A workbench's work as a notebook keeps it, and its replay when the notebook is run again.

It is a recipe that also says what the notebook's cells contributed. When they contribute something
else the next time, the clicked steps are taken again from there.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from xfbench import limits
from xfbench.errors import Error, RecipeError, quietly
from xfbench.ir.kernel import Step
from xfbench.ir.steps import retake
from xfbench.sharing import document, recipe
from xfbench.sharing.document import expect, member
from xfbench.sharing.session import Node, Session


@dataclass(frozen=True)
class Change:
    """A cell that took the workbench from one state to another. `source` is a digest."""

    cell: str
    source: str
    before: Node
    after: Node


@dataclass
class Work:
    """A session, and the part of it that came from cells.

    Attributes:
        start: The kernel that the workbench was made with.
        given: The sizes that it was made with.
        guessed: The sizes that nobody chose.
    """

    session: Session
    start: Node
    given: Mapping[str, int] = field(default_factory=dict)
    guessed: Iterable[str] = ()
    changes: list[Change] = field(default_factory=list)


def dumps(work: Work) -> str:
    """The text of a recipe, with the cells' part under "notebook"."""
    data, addresses = recipe.to_data(work.session)
    changes = [
        {"cell": c.cell, "source": c.source}
        | {"before": addresses[c.before.id], "after": addresses[c.after.id]}
        for c in work.changes
        if c.before.id in addresses and c.after.id in addresses
    ]
    start = addresses[work.start.id]
    notebook = {"start": start, "given": dict(work.given), "guessed": sorted(work.guessed)}
    return recipe.text_of(data | {"notebook": notebook | {"changes": changes}})


def loads(text: str | bytes, name: str, goal: bool = True) -> Work:
    """The inverse of `dumps`. A plain recipe counts as clicked from its step 0."""
    session, nodes, data = recipe.read(text, name, goal)
    if "notebook" not in data:
        return Work(session, session.path()[0])

    def node(holder: dict[str, Any], key: str) -> Node:
        address = member(holder, key, dict, name)
        branch, step = (document.whole(address.get(k), f"{name}: {k}") for k in ("branch", "step"))
        if (branch, step) not in nodes:
            raise RecipeError(f'{name}: "{key}" names no state.')
        return nodes[branch, step]

    notebook = member(data, "notebook", dict, name)
    changes = [
        Change(
            member(expect(item, dict, f"{name}: each change"), "cell", str, name),
            member(item, "source", str, name),
            node(item, "before"),
            node(item, "after"),
        )
        for item in member(notebook, "changes", list, name)
    ]
    given = recipe.sizes_in(notebook.get("given"), f'{name}: "given"')
    guessed = list(map(str, member(notebook, "guessed", list, name)))
    return Work(session, node(notebook, "start"), given, guessed, changes)


def call_of(step: Step) -> str:
    """What tells a step from others. As JSON, since 1, 1.0 and True are equal in Python."""
    return json.dumps(step.call)


class Replay:
    """Takes the steps that followed `old` in the session `source` again, after `new` in `target`.

    Attributes:
        failed: Each state whose step no longer applies and is left out, with the reason.
        taken: The states whose step now gives another kernel.
        same: The states that are what they were, and have kept their times.
    """

    def __init__(self, source: Session, old: Node, target: Session, new: Node) -> None:
        self.source, self.target = source, target
        self.failed: dict[Node, str] = {}
        self.taken: list[Node] = []
        self.same: set[Node] = set()
        was, now = source.path(old.id), target.path(new.id)
        self._images = dict(zip(was, now + [new] * len(was), strict=False)) | {old: new}
        self._roots = was[0], now[0]
        # Steps that were clicked, and have since been written into the cell, are not taken twice.
        self._written = [call_of(node.step) for node in now[1:]]
        for node in was[1:]:
            if (call := call_of(node.step)) in self._written:
                self._written.remove(call)
        for node, image in self._images.items():
            self._carry_times(node, image)

    @property
    def same_original(self) -> bool:
        """Whether `old` and `new` come from one program."""
        return self._roots[0].kernel.fingerprint == self._roots[1].kernel.fingerprint

    def image(self, node: Node) -> Node:
        """The state of `target` that stands for `node`. Another original's stays as it is."""
        path = self.source.path(node.id)
        if path[0] is not self._roots[0]:
            return self.target.absorb(self.source, [node])[node]
        written = list(self._written)
        with quietly():
            for parent, child in pairwise(path):
                if child not in self._images:
                    self._images[child] = self._taken(child, self._images[parent], written)
        return self._images[node]

    def _taken(self, node: Node, parent: Node, written: list[str]) -> Node:
        if (call := call_of(node.step)) in written:
            written.remove(call)
            return parent
        try:
            image = self.target.attach(parent, retake(parent.kernel, node.step))
        except Error as error:
            self.failed[node] = str(error)
            return parent
        if not self._carry_times(node, image):
            self.taken.append(node)
        return image

    def _carry_times(self, node: Node, image: Node) -> bool:
        same = node.kernel.fingerprint == image.kernel.fingerprint
        if same:
            self.same.add(node)
            self.target.take_times(node, image)
        return same


@dataclass(frozen=True)
class Carried:
    """What became of saved work. `left` is where the user was, if that is now another branch."""

    changes: list[Change]
    replay: Replay | None = None
    left: Node | None = None


def carry_over(saved: Work, session: Session, start: Node) -> Carried:
    """Add `saved` to a session that a cell has made with `start`, and go where the user was."""
    old = saved.session
    kept = session.absorb(old, old.nodes) if _same_steps(saved.start, start) else None
    if kept and kept[saved.start] is start:
        session.goto(kept[old.current].id)
        return Carried(
            [replace(c, before=kept[c.before], after=kept[c.after]) for c in saved.changes]
        )
    with limits.timed("Replaying the saved steps"):
        replay = Replay(old, saved.start, session, start)
        current = replay.image(old.current)
        changes = [
            replace(c, before=replay.image(c.before), after=replay.image(c.after))
            for c in saved.changes
        ]
        if _same_steps(old.path(saved.start.id)[0], session.path(start.id)[0]):
            # The other branches are schedules of this very kernel, and stay as they are.
            stay = [tip for tip in old.tips if tip is not old.current]
        else:
            stay = []
            for node in old.nodes:
                replay.image(node)
        stay += [tip for tip in old.tips if replay.failed.keys() & set(old.path(tip.id))]
        stay += [
            n for n in old.nodes if (n.measurements or n.function_times) and n not in replay.same
        ]
    left = session.absorb(old, stay).get(old.current)
    edited = old.path()[0] is not old.path(saved.start.id)[0]
    if edited and not replay.same_original:
        # The kernel was edited in the workbench and in the cell. The cell is the later word.
        current, left = start, current
    session.goto(current.id)
    return Carried(changes, replay, None if left is current else left)


def _same_steps(one: Node, other: Node) -> bool:
    histories = ([call_of(step) for step in node.kernel.history] for node in (one, other))
    return next(histories) == next(histories) and one.kernel.fingerprint == other.kernel.fingerprint


def missing(saved: Session, *sessions: Session) -> int:
    """How many states of `saved` are in none of `sessions`."""
    return len(_routes(saved).difference(*map(_routes, sessions)))


def _routes(session: Session) -> set[int]:
    routes: dict[int | None, int] = {}
    for node in session.nodes:
        own = node.kernel.fingerprint if node.parent is None else call_of(node.step)
        routes[node.id] = hash((routes.get(node.parent), own))
    return set(routes.values())
