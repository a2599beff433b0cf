"""The ways off the start page, besides typing: a file, or an entry of the gallery."""

import base64
import codecs
import re
from pathlib import Path

from xfbench import limits
from xfbench.errors import ArgumentError
from xfbench.frontend import languages
from xfbench.sharing import files, recipe
from xfbench.sharing.session import Session
from xfbench.widgets import editing, sources, work
from xfbench.widgets.state import State

ENDINGS = (".xf.json", *languages.SUFFIXES)
#: A message that is much larger makes the Jupyter server drop the connection.
UPLOAD_BYTES = 4_000_000
_MOST_LISTED = 24


def nearby() -> list[str]:
    """The files in the notebook's folder that may hold a kernel."""
    found = (p.name for p in Path().glob("[!.]*") if p.name.endswith(ENDINGS) and p.suffix != ".h")
    return sorted(found)[:_MOST_LISTED]


def pick(state: State, name: str) -> None:
    """Start on an entry of the gallery."""
    from xfbench import gallery

    entry = gallery.get(name)
    _begin(state, Session(entry.kernel, entry.sizes))


def open_path(state: State, texts: dict[str, str]) -> None:
    """Start on a file that the Jupyter kernel can reach."""
    from xfbench.frontend.c.preprocessor import gather

    if not texts["path"].strip():
        raise ArgumentError("Give the path of a file, from the notebook's folder.")
    path = files.as_path(texts["path"].strip())
    headers: dict[str, str] = {}
    content = files.read(path, limits.RECIPE_BYTES)
    if languages.SUFFIXES.get(path.suffix) in ("c", "opencl"):
        headers = work.call(gather, path.absolute(), None, None, None, None)[2]
    _open(state, path.name, content, headers)
    if path.suffix == ".json":
        state.path = path
        state.written[path.resolve()] = "recipe"


def upload(state: State, name: str, size: int, content: str) -> None:
    """Start on a file that the browser has read, and sends in base 64 unless it is too large."""
    limits.enforce(f"The size of {name} in bytes", size, UPLOAD_BYTES)
    _open(state, name, base64.b64decode(content), {})


def _open(state: State, name: str, content: bytes, headers: dict[str, str]) -> None:
    if name.endswith(".json"):
        _begin(state, work.quietly(recipe.loads, content, name))
        return
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = re.sub(r"\r\n?", "\n", content.decode("utf-16" if wide else "utf-8-sig", "replace"))
    if "\0" in text or not text.strip():
        raise ArgumentError(f"{name} holds no text.")
    limits.enforce(f"The length of {name}", len(text), limits.TEXT_CHARACTERS)
    given = {"file": name, "headers": headers or None}
    language = languages.SUFFIXES.get(Path(name).suffix, "")
    editing.editor(state).load(sources.Draft(text, language, {}, given))
    editing.apply(state)


def _begin(state: State, session: Session) -> None:
    # A second click may come after the first has started the workbench.
    if state.blank:
        editing.revert(state)
        state.begin(session)
