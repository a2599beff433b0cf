"""Step 0 as the editor has it: a text in some language, and a few options beside it."""

from __future__ import annotations

import bisect
import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from xfbench import limits
from xfbench.caching import cached
from xfbench.errors import ArgumentError, ParseError
from xfbench.frontend import languages, make_kernel
from xfbench.frontend.text.magic import parts_of_cell
from xfbench.ir.kernel import Kernel, Step
from xfbench.ir.text import python_literal
from xfbench.widgets import fields
from xfbench.widgets.plans import Call, Outcome


@dataclass(frozen=True)
class Language:
    """Its `constructor` takes the text as the arguments `holds`. `options` are always shown."""

    title: str
    constructor: str
    holds: tuple[str, ...]
    options: tuple[str, ...]


_USUAL = ("dtypes", "shapes", "assumptions")
_LAUNCH = ("global_size", "local_size")
LANGUAGES = {
    "native": Language("Native", "make_kernel", ("domains", "instructions"), (*_USUAL, "name")),
    "python": Language("Python", "from_python", ("source",), (*_USUAL, "function")),
    "c": Language("C", "from_c", ("source",), (*_USUAL, "function", "defines")),
    "opencl": Language(
        "OpenCL", "from_opencl", ("source",), (*_LAUNCH, *_USUAL[1:], "name", "defines")
    ),
    "einsum": Language("einsum", "make_einsum", ("spec",), ("arg_names", "dtypes", "name")),
}
#: An example for each option that is always shown.
HINTS = {
    "dtypes": "a, b = float32; x = int32",
    "shapes": "a = n, m; x = m",
    "assumptions": "n >= 1",
    "defines": "N = 8; TILE = 16",
    "global_size": "(n + 31)//32*32",
    "local_size": "32",
    "arg_names": "a, b",
}
#: What the front ends call the text or a piece of it, and not an option.
_TITLES = ("instructions", "domain", "einsum", "source", "text", "file")
_BY_NAME = ("dtypes", "shapes", "defines", "sizes")
#: Arguments that come with a file or a function, and that nobody would type.
_UNSEEN = ("file", "headers", "lines")


@dataclass(frozen=True)
class Draft:
    """What the editor holds.

    Attributes:
        chosen: The language, or "" for whichever the text seems to be in.
        options: The text of each option that is not empty.
        given: The arguments that it was made from. They stay while their options do.
    """

    text: str = ""
    chosen: str = ""
    options: Mapping[str, str] = field(default_factory=dict)
    given: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    @property
    def language(self) -> str:
        """A key of `LANGUAGES`."""
        return self.chosen or _guessed(self.text)

    @property
    def shown(self) -> list[str]:
        """The options to show."""
        takes = _parameters(LANGUAGES[self.language].constructor)
        filled = [name for name in self.options if name in takes]
        return list(dict.fromkeys([*LANGUAGES[self.language].options, *filled]))

    def call(self) -> Call:
        """The step 0 that it stands for."""
        language = LANGUAGES[self.language]
        if not self.text.strip():
            raise ParseError("There is no text yet.")
        if self.language == "native":
            parts = parts_of_cell(self.text, "text")
        else:
            parts = (textwrap.dedent(self.text) if self.language == "python" else self.text,)
        arguments: dict[str, Any] = dict(zip(language.holds, parts, strict=False))
        takes = _parameters(language.constructor)
        arguments |= {
            n: self.given[n] for n in ("file", "headers") if n in self.given.keys() & takes
        }
        for name, text in self.options.items():
            if name in takes:
                same = name in self.given and _shown(name, self.given[name]) == text
                arguments[name] = self.given[name] if same else _value(name, text, self.language)
        return language.constructor, arguments


@dataclass
class Editor:
    """A workbench's editor.

    Attributes:
        draft, applied: What it holds, and what the step 0 `root` was made from.
        author: The view in which the text was typed. Any other must take it over.
        loads: How often the text was replaced by other means than typing.
        preview: What the last text that could be read gives.
        applying: If the draft is to be applied once it is read, the request to go on with, or {}.
    """

    open: bool = False
    draft: Draft | None = None
    applied: Draft | None = None
    root: Step | None = None
    author: float | None = None
    loads: int = 0
    preview: Outcome | None = None
    applying: Mapping[str, Any] | None = None

    @property
    def changed(self) -> bool:
        """Whether it holds something that is not applied."""
        return self.draft != self.applied

    def load(self, draft: Draft | None) -> None:
        """Replace all that it holds."""
        self.draft, self.author, self.preview, self.applying = draft, None, None, None
        self.loads += 1


@cached()
def placeholder() -> Kernel:
    """What the history of a workbench holds while it shows the start page."""
    return make_kernel("{[i]: 0<=i<1}", "nothing[i] = 0", name="start_page")


@cached(8)
def _guessed(text: str) -> str:
    is_einsum = re.fullmatch(r"[a-zA-Z, ]+->[a-zA-Z ]*", text.strip())
    return "einsum" if is_einsum else languages.language_of(text)


@cached()
def _parameters(constructor: str) -> set[str]:
    return {found.name for found in fields.fields_of(constructor)}


def draft_of(step: Step) -> Draft | None:
    """A step 0 for the editor; None if it is made of something else than text."""
    for name, language in LANGUAGES.items():
        if language.constructor == step.name:
            given = step.arguments
            text = "\n".join(filter(None, (_lines(given.get(part)) for part in language.holds)))
            shown = {k: _shown(k, v) for k, v in given.items() if k not in language.holds + _UNSEEN}
            return Draft(text, "" if _guessed(text) == name else name, shown, given)
    return None


def _lines(value: Any) -> str:
    text = "\n".join(value) if isinstance(value, list) else value or ""
    return textwrap.dedent(re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))).strip("\n")


def _shown(name: str, value: Any) -> str:
    def flat(item: Any) -> str:
        return ", ".join(map(str, item)) if isinstance(item, list) else str(item)

    if name in _BY_NAME and isinstance(value, dict):
        items = (i for v in value.values() for i in (v if isinstance(v, list) and v else [v]))
        if all(type(item) in (str, int) for item in items):
            return "; ".join(f"{key} = {flat(item)}" for key, item in value.items())
    if name in _LAUNCH or (isinstance(value, str) and "\n" not in value):
        return flat(value)
    return python_literal(value)


def _value(name: str, text: str, language: str) -> Any:
    """Names with their values, a Python literal, or else the text itself."""
    limits.enforce(f"The length of {name}", len(text), limits.TEXT_CHARACTERS)
    if (data := fields.data_in(text)) is not None and not isinstance(data, int | float):
        return data
    one_for_all = name == "dtypes" and language in ("python", "einsum")
    if name not in _BY_NAME or (one_for_all and text.strip().isidentifier()):
        return text.strip()
    found = {}
    for entry in filter(str.strip, text.split(";")):
        key, _, value = map(str.strip, entry.partition("="))
        if not key or "=" in value or not (value or name == "defines"):
            raise ArgumentError(f"Write {name} like this: `{HINTS.get(name, 'i = 8; j = n')}`.")
        found[key] = int(value) if re.fullmatch(r"\d{1,18}", value) else value or 1
    return found


class Positions:
    """Finds, in the editor's text, the places of a piece of it that a front end was given.

    A piece may have been cut out and indented otherwise, so blanks are not counted.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.solid = [found.start() for found in re.finditer(r"\S", text)]
        self.squeezed = _squeezed(text)
        self._pieces: dict[tuple[str, str], tuple[int, list[int]]] = {}

    def offset(self, title: str, piece: str, offset: int) -> int | None:
        """Where `offset` in the piece is in the text. A blank clings to what is before it."""
        if (title, piece) not in self._pieces:
            own = title.startswith(_TITLES)
            find = self.squeezed.find if title.startswith("domain") else self.squeezed.rfind
            solid = [found.start() for found in re.finditer(r"\S", piece)]
            self._pieces[title, piece] = find(_squeezed(piece)) if own and solid else -1, solid
        start, solid = self._pieces[title, piece]
        if start < 0:
            return None
        count = start + bisect.bisect_left(solid, offset)
        if piece[offset : offset + 1].strip() or not count:
            return self.solid[count]
        return self.solid[count - 1] + 1

    def line(self, offset: int) -> int:
        """The line that holds `offset`, from 1."""
        return self.text.count("\n", 0, offset) + 1


def _squeezed(text: str) -> str:
    """Without blanks, and with a `?` for each character that a front end may spell otherwise."""
    return "".join(text.split()).encode("ascii", "replace").decode()


def mistake(text: str, error: ParseError) -> dict[str, Any] | None:
    """The stretch of `text` to underline for an error: a name with its subscript, or a symbol."""
    if error.place is None:
        return None
    positions = Positions(text)
    offset = positions.offset(*error.place)
    if offset is None:
        return None
    start = offset - text.rfind("\n", 0, offset) - 1
    word = re.compile(r"[\w.]+(\[([^\[\]\n]|\[[^\[\]\n]*\])*\])?|\S").match(text, offset)
    # What is missing at the end of a line is marked on the character before.
    ends = (start, start + len(word[0])) if word else (max(start - 1, 0), start)
    message = str(error).partition("\n  In line ")[0]
    return {"line": positions.line(offset), "start": ends[0], "stop": ends[1], "message": message}


@cached(8)
def statement_lines(kernel: Kernel, text: str) -> dict[str, list[int]]:
    """The first and last line in `text` of each statement of `kernel` that comes from there."""
    positions, found = Positions(text), {}
    originals = {statement.id: statement.place for statement in kernel.states[0].statements}
    for statement in kernel.statements:
        place = statement.place or originals.get(
            statement.origin.statement if statement.origin else ""
        )
        tokens = [token for token in place.tokens if token.text.strip()] if place else []
        if place and tokens:
            source = place.source
            ends = [positions.offset(source.title, source.text, tokens[n].start) for n in (0, -1)]
            if None not in ends:
                found[statement.id] = sorted(positions.line(end or 0) for end in ends)
    return found
