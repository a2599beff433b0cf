"""Keeping a workbench's work in its notebook, and bringing it back when the cell is run."""

from __future__ import annotations

import contextlib
import time
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from xfbench.errors import Error
from xfbench.sharing import work
from xfbench.sharing.session import Node
from xfbench.sharing.work import Carried, Change, Replay, Work
from xfbench.views import sizes as sizing
from xfbench.views.markup import request, shortened
from xfbench.views.wording import counted, line
from xfbench.widgets import notebook, restore
from xfbench.widgets.notebook import Cell
from xfbench.widgets.state import Problem, State

_NAME = "The saved work"
_MOST_CHANGES, _MOST_UNREAD, _MOST_LISTED = 200, 4, 4
_keepers: weakref.WeakValueDictionary[str, Keeper] = weakref.WeakValueDictionary()


@dataclass(frozen=True)
class _Rewound:
    """Where the user was, while a cell makes a change again from where it made it before."""

    change: Change
    node: Node
    sizes: dict[str, int]


class Keeper:
    """The link between a workbench and the cell that made it. Its caller holds the state's lock.

    Until something has been clicked, cells make all of it again and nothing is brought back. Only
    an exercise is saved even then, so that it can be graded. Later cells that changed the workbench
    find, when they are next run, the state that they found before. So Run All doubles no step, and
    ends where the user was.

    Attributes:
        entry: What the notebook should hold for this workbench. Of two, the higher revision counts.
    """

    def __init__(self, state: State, cell: Cell, given: Mapping[str, int], fixed: bool) -> None:
        self._fixed = fixed
        self.state, self.cell, self.given = state, cell, dict(given)
        self.number = next(cell.numbers)
        self.entry: dict[str, Any] = {}
        self._changes: list[Change] = []
        self._awaited: list[Change] = []
        self._rewound: _Rewound | None = None
        self._changing: tuple[Cell, Node] | None = None
        self._unread: list[str] = []
        self._clicked, self._replaced, self._copy_is_old = False, False, False
        place = f"{cell.id} {self.number}"
        self._copy = None if cell.unattended else restore.file_for(place)
        entries = cell.saved(self.number)
        if earlier := _keepers.get(place):
            entries.append(earlier.entry)
            earlier._retire()
        _keepers[place] = self
        self._load([entry for entry in entries if entry])
        self._seen: tuple[object, object] | None = self._signature()
        self._due = False
        self._save_exercise()
        self.before_cell(cell)

    def _load(self, entries: list[Any]) -> None:
        state, text, saved = self.state, None, []
        if entries:
            entry = max(entries, key=notebook.revision)
            texts = _texts(entry)
            self._clicked = not (isinstance(entry, dict) and entry.get("clicked") is False)
            text = texts[-1]
            for each in texts if self._clicked else ():
                try:
                    saved.append(work.loads(each, _NAME, goal=state.blank))
                    self.bring_back(saved[-1])
                except Error as error:
                    self._unread.append(each)
                    words = f"{error}\nIt stays in the notebook, and is tried when the cell is run."
                    state.notices["unread"] = Problem(words)
            self.entry = _entry(notebook.revision(entry), texts, self._clicked)
        self._awaited = list(self._changes)
        found = self._copy and restore.find(self._copy, state.start.kernel, text)
        if found and (
            count := work.missing(found.session, state.session, *(s.session for s in saved))
        ):
            state.offer = found, count

    def bring_back(self, saved: Work) -> None:
        """Add saved work to the workbench. A size that the cell has changed since is the cell's."""
        state, session = self.state, self.state.session
        if state.blank:
            state.begin(saved.session.copy())
            session, state.editor.open = state.session, False
            state.start = session.node(saved.start.id)
        carried = work.carry_over(saved, session, state.start)
        self._changes = carried.changes
        self._tell(carried, "The cell's kernel has changed")
        typed = {n for n, value in self.given.items() if self._fixed or saved.given.get(n) != value}
        other = carried.replay and not carried.replay.same_original
        ignored = typed | set(saved.guessed if other else ())
        sizes = {n: value for n, value in saved.session.sizes.items() if n not in ignored}
        state.complete_sizes()
        with contextlib.suppress(Error):  # They may not meet the new kernel's assumptions.
            own = {name: sizes[name] for name in state.node.kernel.sizes if name in sizes}
            sizing.checked(state.node.kernel, state.sizes_of(state.node.kernel) | own)
            session.sizes |= sizes
            state.guessed = {n: v for n, v in state.guessed.items() if n not in sizes}
            state.guessed |= {n: sizes[n] for n in saved.guessed if n in sizes}

    def _tell(self, carried: Carried, cause: str) -> None:
        replay, left = carried.replay, carried.left
        if replay is None or not (
            replay.taken or replay.failed or (left and not replay.same_original)
        ):
            return
        taken = len(replay.taken)
        words = [f"{cause}, and {counted(taken, 'step was', 'steps were')} replayed on it."]
        words = words if taken else [f"{cause}."]
        if replay.failed:
            lost = counted(len(replay.failed), "step no longer applies", "steps no longer apply")
            words[0] += f" {lost}; the old branch is kept."
            listed = list(replay.failed.items())[:_MOST_LISTED]
            words += [f"{line(n.step)}: {shortened(why.splitlines()[0], 160)}" for n, why in listed]
        elif left:
            words[0] += " The old one is kept as a branch."
        way = ("Show the old branch", request("goto", node=left.id)) if left else None
        self.state.notices["replay"] = Problem("\n".join(words), way)

    def _retire(self) -> None:
        self._replaced, self._awaited, self.entry = True, [], {}
        words = "The cell has made a new workbench since. What you do in this one is not saved."
        self.state.notices["replaced"] = Problem(words)
        self.state.changed()

    # Cells that change the workbench

    def awaits(self, cell: Cell) -> Change | None:
        """The change in the saved work that this cell made, if it has not been run since."""
        matches = (c for c in self._awaited if c.cell == cell.id or c.source == cell.source)
        return max(matches, key=lambda c: c.cell == cell.id, default=None)

    @property
    def in_cell(self) -> bool:
        """Whether `after_cell` has something to do."""
        return bool(self._rewound or self._changing)

    def before_cell(self, cell: Cell) -> None:
        """Go back to where the cell made its change."""
        if change := self.awaits(cell):
            self._awaited.remove(change)
            self._rewound = _Rewound(change, self.state.node, dict(self.state.session.sizes))
            self.state.session.goto(change.before.id)
            self.state.complete_sizes()

    def changing(self, cell: Cell | None) -> None:
        """Note that a cell is about to change the workbench."""
        if cell and self._changing is None:
            self._changing = cell, self.state.node
        self._seen = self._seen if self._clicked else None

    def after_cell(self) -> None:
        """Record what the cell changed, and go on to where the user was."""
        state, rewound, changing = self.state, self._rewound, self._changing
        self._rewound = self._changing = None
        made = changing and Change(changing[0].id, changing[0].source, changing[1], state.node)
        if rewound:
            old, node = rewound.change, rewound.node
            if made and made.after is not old.after:
                replay = Replay(state.session, old.after, state.session, made.after)
                node = replay.image(node)
                self._changes, self._awaited = (
                    [self._moved(c, replay) if c in self._awaited else c for c in changes]
                    for changes in (self._changes, self._awaited)
                )
                left = None if node is rewound.node else rewound.node
                self._tell(Carried([], replay, left), "A cell has changed the kernel")
            state.session.goto(node.id)
            if made is None or made.source == old.source:
                state.session.sizes = rewound.sizes
            self._changes = [c for c in self._changes if c != old]
        if made:
            self._record(made)

    @staticmethod
    def _moved(change: Change, replay: Replay) -> Change:
        return replace(change, before=replay.image(change.before), after=replay.image(change.after))

    def inserted(self, code: str) -> None:
        """Note a new cell that leads to the current state, so that it hides no later click."""
        source = notebook.digest(code)
        self._record(Change(source, source, self.state.node, self.state.node))

    def _record(self, change: Change) -> None:
        others = (c for c in self._changes if c.cell not in (change.cell, change.source))
        self._changes = [*others, change][-_MOST_CHANGES:]

    # Saving

    def answer(self, accepted: bool) -> None:
        """Take or refuse the work that was found in the cache."""
        offer, self.state.offer = self.state.offer, None
        if offer and accepted:
            self.bring_back(offer[0])
        self._copy_is_old = True

    def clicked(self, moved: bool, read: bool = False) -> None:
        """Note that the user has `moved`, so that cells act on that state; or `read` of a replay.

        Until then the notebook keeps the work as it was, and taking back a change to the cell
        brings all of it back.
        """
        self._awaited = [] if moved else self._awaited
        self._due |= read

    def update(self) -> None:
        """Bring `entry` up to date."""
        if self._replaced or self._rewound or self.state.blank:
            return
        seen, now = self._seen, self._signature()
        due, self._seen, self._due = self._due, now, False
        if due or (seen and (seen != now if self._clicked else seen[0] != now[0])):
            self._clicked = self._copy_is_old = True
            self._save()
        elif seen != now:
            self._save_exercise()

    def _save_exercise(self) -> None:
        if self.state.goal and not self.state.blank:
            self._save()

    def _save(self) -> None:
        try:
            texts = [*self._unread[-_MOST_UNREAD:], work.dumps(self._work())]
        except Error as error:
            self.state.notices["unsaved"] = Problem(f"The work cannot be saved. {error}")
            return
        revision = notebook.revision(self.entry)
        if _entry(revision, texts, self._clicked) != self.entry:
            self.entry = _entry(max(revision + 1, time.time_ns() // 10**6), texts, self._clicked)

    def write_copy(self) -> None:
        """Bring the cache up to date. An offer that is still open stays in it."""
        if not (self._copy and self._copy_is_old) or self._replaced:
            return
        self._copy_is_old, now = False, self._work()
        if offer := self.state.offer:
            now = replace(now, session=now.session.copy())
            now.session.absorb(offer[0].session, offer[0].session.nodes)
        with contextlib.suppress(Error):
            restore.keep(self._copy, work.dumps(now))

    def _work(self) -> Work:
        state = self.state
        return Work(state.session, state.start, self.given, state.guessed, self._changes)

    def _signature(self) -> tuple[object, object]:
        session = self.state.session
        own = id(session), session.edits, session.current.id, dict(session.sizes)
        return own, set(self._changes)


def _entry(revision: int, texts: list[str], clicked: bool) -> dict[str, Any]:
    """Lines of text, since a page would turn 1.0 into 1, and a notebook's file sorts keys."""
    *unread, lines = (text.split("\n") for text in texts)
    entry = {"revision": revision, "clicked": clicked, "recipe": lines}
    return entry | ({"unread": unread} if unread else {})


def _texts(entry: Any) -> list[str]:
    entry = entry if isinstance(entry, dict) else {}
    unread = entry["unread"][-_MOST_UNREAD:] if isinstance(entry.get("unread"), list) else []
    return [notebook.joined(lines) for lines in (*unread, entry.get("recipe"))]
