"""Keeping clicked steps across a restart of the Jupyter kernel."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from xfbench import runtime
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.sharing import recipe
from xfbench.sharing.session import Session
from xfbench.widgets.runs import snapshot


def place(cell: str, kernel: Kernel) -> Path:
    """The file for the clicks in a workbench that this cell makes from this original."""
    digest = hashlib.sha256(f"{cell} {kernel.states[0].fingerprint}".encode(errors="replace"))
    return Path(runtime.cache_folder()) / "workbench" / f"{digest.hexdigest()[:32]}.xf.json"


def keep(path: Path, session: Session, offer: Session | None) -> None:
    """Save the clicks, with those of an `offer` that is still open. To fail at it is no fault."""
    if offer is not None:
        session = snapshot(session)
        merge(session, offer)
    with contextlib.suppress(Error, OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        recipe.save(session, path)


def find(path: Path) -> Session | None:
    """The clicks that were saved, if they can be read."""
    try:
        return recipe.load_session(path)
    except Error:
        return None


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
