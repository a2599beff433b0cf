"""Where statements and accesses stand in the user's source."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xfbench.errors import ParseError
from xfbench.ir.expr import Access


class Token(NamedTuple):
    """A name, number, symbol, `{options}` or newline, and its offset in the text."""

    kind: str
    text: str
    start: int


@dataclass(frozen=True)
class SourceText:
    """A text, and what to call it in a message."""

    text: str
    title: str

    def line_number(self, offset: int) -> int:
        """The line that holds `offset`, from 1."""
        return self.text.count("\n", 0, offset) + 1

    def column(self, offset: int) -> int:
        """How many characters stand before `offset` in its line."""
        return offset - self.text.rfind("\n", 0, offset) - 1

    def line(self, offset: int) -> str:
        """The line that holds `offset`."""
        end = self.text.find("\n", offset)
        return self.text[offset - self.column(offset) : end if end >= 0 else None]

    def error(self, message: str, offset: int) -> ParseError:
        """An error that shows the line, with a caret under `offset`."""
        column, line = self.column(offset), self.line(offset)
        cut = max(column - 70, min(column, len(line) - len(line.lstrip())))
        shown = "".join(c if c.isprintable() else " " for c in line[cut : column + 70])
        place = f"In line {self.line_number(offset)} of the {self.title}:"
        error = ParseError(
            f"{message}\n  {place}\n    {shown.rstrip()}\n    {' ' * (column - cut)}^"
        )
        error.place = self.title, self.text, offset
        return error


@dataclass(frozen=True)
class Location:
    """A place in the user's source, as plain data. `line` and `column` count from 1.

    Attributes:
        file: The file's name, or a word such as "source" for text that was given as it is.
        text: The whole line.
    """

    file: str
    line: int
    column: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Place:
    """The tokens of one statement, domain or access.

    `accesses` are those of a statement as it was written, in the order of `Statement.accesses`.
    """

    source: SourceText
    tokens: Sequence[Token]
    accesses: tuple[Access, ...] = ()

    @property
    def start(self) -> int:
        """The offset of the first token."""
        return self.tokens[0].start if self.tokens else 0

    @property
    def location(self) -> Location:
        """Where the first token is."""
        source, start = self.source, self.start
        file = source.title.removeprefix("file ")
        return Location(
            file, source.line_number(start), source.column(start) + 1, source.line(start)
        )

    def _spellings(self, name: str) -> Iterator[tuple[str, int]]:
        opened: list[int] = []
        for number, token in enumerate(self.tokens):
            if token.text == name:
                yield token.text, number
            if token.text == "[":
                opened.append(number - 1)
            elif token.text == "]" and opened:
                first = opened.pop()
                yield "".join(part.text for part in self.tokens[first : number + 1]), first

    def of_access(self, name: str, ordinal: int) -> Place:
        """The place of that access to an array, counting from 0; else of the whole statement."""
        own = [access for access in self.accesses if access.name == name]
        spelled = dict(reversed(list(self._spellings(name))))
        named = [number for number, token in enumerate(self.tokens) if token.text == name]
        # Where no spelling matches, count from the end: `x += y` names its target only once.
        if named and len(own) - len(named) in (0, 1):
            spelled[name] = named[max(min(ordinal, len(own) - 1) - len(own) + len(named), 0)]
        text = str(own[min(ordinal, len(own) - 1)]).replace(" ", "") if own else ""
        number = spelled.get(text, spelled.get(name)) if own else None
        return self if number is None else Place(self.source, self.tokens[number : number + 1])

    def error(self, message: str, word: str = "") -> ParseError:
        """An error that points at the last token that is `word`, or else at the first token."""
        for token in reversed(self.tokens if word else ()):
            if token.text == word:
                return self.source.error(message, token.start)
            if token.kind == "options" and word in token.text:
                return self.source.error(message, token.start + token.text.index(word))
        return self.source.error(message, self.start)


def error_at(place: Place | None, message: str, word: str = "") -> ParseError:
    """As `Place.error`, for what may not have come from a text."""
    return place.error(message, word) if place else ParseError(message)
