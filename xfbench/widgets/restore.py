"""A copy of a workbench's work in the cache, in case its notebook is not saved."""

import contextlib
import os
from pathlib import Path

from xfbench import limits, runtime
from xfbench.errors import Error
from xfbench.ir.kernel import Kernel
from xfbench.sharing import files, recipe, work
from xfbench.sharing.work import Work
from xfbench.widgets import notebook


def file_for(place: str) -> Path:
    """The copy for the workbench at this place in this notebook."""
    name = notebook.digest(f"{notebook.file_name() or os.getcwd()} {place}")
    return runtime.cache_folder() / "workbench" / f"{name}.xf.json"


def keep(path: Path, text: str) -> None:
    """Write the copy. To fail at it is no fault."""
    with contextlib.suppress(Error, OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write(path, text)


def find(path: Path, kernel: Kernel, known: str | None) -> Work | None:
    """The work in the copy, unless its text is `known`. Without a copy, the clicks of 0.1.0."""
    if not os.path.exists(path):
        return _released(path.parent, kernel)
    with contextlib.suppress(Error):
        content = files.read(path, limits.RECIPE_BYTES)
        if content.decode(errors="replace") != known:
            return work.loads(content, path.name)
    return None


def _released(folder: Path, kernel: Kernel) -> Work | None:
    """A file of 0.1.0 does not say which cell it is from, so each with the same step 0 counts."""
    found, first = None, kernel.states[0].step
    for file in _newest(folder):
        with contextlib.suppress(Error):
            if (first.name, first.arguments) in recipe.first_steps(file):
                saved = recipe.load_session(file)
                found = found or saved
                found.absorb(saved, list(saved.nodes))
    return Work(found, found.merge(kernel)) if found else None


def _newest(folder: Path) -> list[Path]:
    try:
        return sorted(folder.glob("[0-9a-f]" * 32 + ".xf.json"), key=os.path.getmtime)[::-1]
    except OSError:
        return []
