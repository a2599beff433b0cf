"""The notebook around a workbench: the cell that is running, and what was saved with it.

JupyterLab sends a cell's metadata along when it runs the cell, and there the page keeps the work.
Other front ends let a widget write only its outputs, so these are read from the notebook's file.
"""

import contextlib
import hashlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import IPython
import psutil

from xfbench.errors import Error
from xfbench.sharing import files

#: The key in the metadata of a cell, and of an output.
KEY = "xfbench"
_LARGEST_NOTEBOOK = 200_000_000


def shell() -> Any:
    """The shell of the Jupyter kernel that this runs in, or None."""
    found = IPython.get_ipython()  # type: ignore[attr-defined,no-untyped-call]
    return found if hasattr(found, "kernel") else None


def variable_of(value: object) -> str | None:
    """The notebook's name for `value`."""
    names = list(shell().user_ns.items()) if shell() else []
    return next((name for name, found in names if found is value and name[0] != "_"), None)


def digest(text: str) -> str:
    """A short name for a text."""
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:16]


@dataclass(eq=False)
class Cell:
    """One run of a cell.

    Attributes:
        metadata: What the front end sent with it.
        unattended: A program such as nbconvert runs it, and not a person.
        numbers: For the workbenches that it makes.
    """

    code: str
    metadata: Mapping[str, Any] = field(default_factory=dict)
    unattended: bool = False
    numbers: Iterator[int] = field(default_factory=lambda: itertools.count(1))

    @cached_property
    def source(self) -> str:
        """The digest of its code."""
        return digest(self.code)

    @property
    def id(self) -> str:
        """The front end's name for it, or else `source`."""
        named = self.metadata.get("cellId") or _at(self.metadata, "colab", "cell_id")
        return named if isinstance(named, str) else self.source

    def saved(self, number: int) -> list[Any]:
        """Whatever the notebook holds for the cell's workbench of this number."""
        holders = [self.metadata, *self._in_file]
        return [entry for holder in holders if (entry := _at(holder, KEY, str(number)))]

    @cached_property
    def _in_file(self) -> list[Any]:
        """The metadata in the notebook's file that is about this cell."""
        if not self.unattended:
            return self._holders(Path(name)) or [] if (name := file_name()) else []
        # A program does not say which notebook it runs, so those that have this cell must agree.
        beside = sorted(Path().glob("*.ipynb"))
        words = {Path(word).name for word in _command_line()}
        named = [file for file in beside if file.name in words] or beside
        found = [holders for file in named if (holders := self._holders(file)) is not None]
        return found[0] if found and found.count(found[0]) == len(found) else []

    def _holders(self, file: Path) -> list[Any] | None:
        """None unless `file` has this cell."""
        cells = _cells(file)
        from_lab = "deletedCells" in self.metadata
        if from_lab:
            own = [cell for cell in cells if cell.get("id") == self.id]
        else:
            own = [cell for cell in cells if digest(_text(cell.get("source"))) == self.source]
        if len(own) != 1:
            return None
        # What JupyterLab sent is newer than the file, which after Save As is even another one.
        holders = [] if from_lab else [own[0].get("metadata")]
        for cell in cells:
            for output in _outputs(cell):
                made_by = _at(output, "metadata", "xfbench_cell")
                if made_by == self.source or (made_by and cell is own[0]):
                    holders.append(output["metadata"])
        return [{KEY: found} for holder in holders if (found := _at(holder, KEY))]


_latest: dict[str, Cell] = {}


def running() -> Cell | None:
    """The cell that is running, if there is one."""
    request = shell().get_parent() if hasattr(shell(), "get_parent") else None
    run, code = _at(request, "header", "msg_id"), _at(request, "content", "code")
    if code is None:
        return None
    if run not in _latest:
        _latest.clear()
        unattended = _at(request, "content", "allow_stdin") is False
        _latest[run] = Cell(code, _at(request, "metadata") or {}, unattended)
    return _latest[run]


def file_name() -> str | None:
    """The notebook's file, as Visual Studio Code or a Jupyter server tells it."""
    named = shell().user_ns.get("__vsc_ipynb_file__") if shell() else None
    return named or os.environ.get("JPY_SESSION_NAME")


def recipes_in(content: bytes) -> list[str]:
    """The text of the latest recipe that a notebook holds for each of its workbenches."""
    found = []
    for cell in _cells_in(content):
        holders = [cell.get("metadata"), *(_at(output, "metadata") for output in _outputs(cell))]
        kept = (at for holder in holders if isinstance(at := _at(holder, KEY), dict))
        pairs = sorted((pair for at in kept for pair in at.items()), key=lambda p: revision(p[1]))
        found += [joined(_at(entry, "recipe")) for _, entry in sorted(dict(pairs).items())]
    return found


def revision(entry: Any) -> int:
    """Of two entries for one workbench, that with the higher revision is the later."""
    found = _at(entry, "revision")
    return found if type(found) is int and 0 <= found < 2**52 else 0


def joined(lines: Any) -> str:
    """The text of a recipe, which an entry holds line by line."""
    return "\n".join(map(str, lines)) if isinstance(lines, list) else str(lines)


def _command_line() -> list[str]:
    with contextlib.suppress(psutil.Error):
        return list(psutil.Process(os.getppid()).cmdline())
    return []


def _at(data: Any, *keys: str) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def _text(lines: Any) -> str:
    return "".join(map(str, lines)) if isinstance(lines, list) else str(lines)


def _outputs(cell: dict[str, Any]) -> list[Any]:
    return found if isinstance(found := cell.get("outputs"), list) else []


def _cells(file: Path) -> list[dict[str, Any]]:
    with contextlib.suppress(Error):
        return _cells_in(files.read(file, _LARGEST_NOTEBOOK)) if os.path.isfile(file) else []
    return []


def _cells_in(content: bytes) -> list[dict[str, Any]]:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(cells := _at(json.loads(content), "cells"), list):
            return [cell for cell in cells if isinstance(cell, dict)]
    return []
