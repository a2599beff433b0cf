"""Keeping clicked steps across a restart of the Jupyter kernel."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from xfbench import runtime
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import apply_step
from xfbench.sharing import recipe
from xfbench.sharing.session import Session
from xfbench.widgets import work
from xfbench.widgets.runs import snapshot

#: So many files are looked at for a workbench that has none of its own.
_CANDIDATES = 16


def place(cell: str, kernel: Kernel) -> Path:
    """The file for the clicks in a workbench that this cell makes from this original.

    It is named after step 0 as data, which stays the same from one release to the next.
    """
    step = kernel.states[0].step
    name = f"{_digest(cell)}-{_digest([step.name, step.arguments])}.xf.json"
    return runtime.cache_folder() / "workbench" / name


def _digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:16]


def keep(path: Path, session: Session, offer: Session | None) -> None:
    """Save the clicks, with those of an `offer` that is still open. To fail at it is no fault."""
    if offer is not None:
        session = snapshot(session)
        merge(session, offer)
    with contextlib.suppress(Error, OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        recipe.save(session, path)


def find(path: Path, kernel: Kernel) -> Session | None:
    """The clicks that were saved for the original of `kernel`, if they can be read."""
    found = None
    for file in [path] if os.path.exists(path) else _relatives(path, kernel.states[0]):
        with contextlib.suppress(Error):
            saved = recipe.load_session(file)
            if found is None:
                found = saved
            else:
                merge(found, saved)
    return found


def _relatives(path: Path, original: Kernel) -> Iterator[Path]:
    """Other files with clicks on `original`, the newest first.

    The cell may have written the same kernel in other words, and then its last file counts. A file
    of 0.1.0 does not say which cell it is from, so each that has the same step 0 counts.
    """
    for file in _newest(path.parent, path.name.partition("-")[0] + "-*")[:_CANDIDATES]:
        with contextlib.suppress(Error):
            roots = (work.quietly(apply_step, None, *call) for call in recipe.first_steps(file))
            if any(root.fingerprint == original.fingerprint for root in roots):
                yield file
                return
    for file in _newest(path.parent, "[0-9a-f]" * 32):
        with contextlib.suppress(Error):
            if (original.step.name, original.step.arguments) in recipe.first_steps(file):
                yield file


def _newest(folder: Path, stem: str) -> list[Path]:
    try:
        return sorted(folder.glob(f"{stem}.xf.json"), key=os.path.getmtime, reverse=True)
    except OSError:
        return []


def merge(session: Session, saved: Session) -> None:
    """Add the states and times of `saved` that `session` lacks."""
    for old in saved.nodes:
        node = session.merge(old.kernel)
        for time in old.measurements:
            if session.measurement(node.id, time.device, time.sizes) is None:
                session.record(node.id, time)


def missing(session: Session, saved: Session) -> int:
    """How many states of `saved` are not in `session`."""
    return len(set(_routes(saved)).difference(_routes(session)))


def _routes(session: Session) -> Iterator[int]:
    routes: dict[int | None, int] = {None: 0}
    for node in session.nodes:
        routes[node.id] = hash(
            (routes[node.parent], node.step.name, json.dumps(node.step.arguments))
        )
        yield routes[node.id]
