"""Text as people type it, cut into tokens that remember where they stood."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xfbench import limits
from xfbench.errors import ParseError

_SPELLINGS = {
    **dict.fromkeys("≤⩽≦", "<="),
    **dict.fromkeys("≥⩾≧", ">="),
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("×·⋅∗∙", "*"),
    **dict.fromkeys("÷∕", "/"),
    **dict.fromkeys(("&&", "∧", "/\\"), "and"),
    **dict.fromkeys(("||", "∨", "\\/"), "or"),
    **dict.fromkeys("!¬", "not"),
    **{"≠": "!=", "→": "->", "←": "=", "≔": ":=", "…": "...", "∃": "exists"},
}
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"
_INVISIBLE = re.compile("[\ufeff\u200b-\u200f\u2060\u00ad]")
_LINE_END = re.compile("\r\n|[\r\u2028\u2029\x85]")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_LETTER = rf"[^\W0-9{_SUPERSCRIPTS}·]"
_NUMBER = r"0[xX][0-9a-fA-F]+|(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?[fFjJ]?"


def _pattern(number: str, options: str) -> re.Pattern[str]:
    return re.compile(
        r"(?P<skip>[^\S\n]+|\#[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|\\[^\S\n]*(?:\#[^\n]*)?(?:\n|\Z))"
        rf"|(?P<newline>\n)|(?P<number>{number})|(?P<power>[{_SUPERSCRIPTS}]+){options}"
        rf"|(?P<name>{_LETTER}(?:{_LETTER}|[0-9\u0300-\u036f])*)"
        r"|(?P<symbol>\.\.\.|(?:\*\*|//|<<|>>)=?|[-+*/%&|^<>=!:]=|&&|\|\||->|/\\|\\/|.)"
    )


# In a set, `2e+1` and `2j` are products with the variables e and j.
_IN_SETS = _pattern(r"[0-9]+(?:\.[0-9]+)?", "")
_IN_STATEMENTS = _pattern(_NUMBER, r"|(?P<options>\{[^{}]*\})")


class Token(NamedTuple):
    """A name, number, symbol, `{options}` or newline, and its offset in the text."""

    kind: str
    text: str
    start: int


@dataclass(frozen=True)
class Source:
    """A text, and what to call it in a message."""

    text: str
    title: str

    @staticmethod
    def of(text: object, title: str) -> Source:
        """`text` with one kind of line end and nothing invisible."""
        if not isinstance(text, str):
            raise ParseError(f"Expected text for the {title}, not {text!r:.80}.")
        limits.enforce(f"The length of the {title}", len(text), limits.TEXT_CHARACTERS)
        if not text.isascii():
            text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).translate(_FULL_WIDTH)
        return Source(_LINE_END.sub("\n", text), title)

    def column(self, offset: int) -> int:
        """How many characters stand before `offset` in its line."""
        return offset - self.text.rfind("\n", 0, offset) - 1

    def error(self, message: str, offset: int) -> ParseError:
        """An error that shows the line, with a caret under `offset`."""
        column = self.column(offset)
        line = self.text[offset - column :].partition("\n")[0]
        cut = max(column - 70, min(column, len(line) - len(line.lstrip())))
        shown = "".join(c if c.isprintable() else " " for c in line[cut : column + 70])
        number = self.text.count("\n", 0, offset) + 1
        place = f"In line {number} of the {self.title}:"
        return ParseError(
            f"{message}\n  {place}\n    {shown.rstrip()}\n    {' ' * (column - cut)}^"
        )

    def tokens(self, in_set: bool = False) -> list[Token]:
        """The tokens, without comments. Those of a set have no newlines among them."""
        pattern = _IN_SETS if in_set else _IN_STATEMENTS
        found: list[Token] = []
        position = 0
        while match := pattern.match(self.text, position):
            kind, text, start, position = match.lastgroup or "", match[0], *match.span()
            if text == "//" and (not found or found[-1].text in ("\n", ";")):
                # No operand comes before it, so it starts a comment of C's.
                position = (self.text.find("\n", start) + 1 or len(self.text) + 1) - 1
            elif text.startswith("/*") and not text[2:].endswith("*/"):
                raise self.error("This comment is never closed.", start)
            elif kind == "power":
                digits = unicodedata.normalize("NFKC", text)
                found += [Token("symbol", "**", start), Token("number", digits, start)]
            elif kind == "name":
                found.append(Token(kind, self._name(text, start), start))
            elif kind != "skip" and not (in_set and kind == "newline"):
                text = _SPELLINGS.get(text, text)
                found.append(Token("name" if text == "exists" else kind, text, start))
        return found

    def _name(self, text: str, start: int) -> str:
        name = unicodedata.normalize("NFKC", text)
        if not name.isidentifier():
            raise self.error(f"{text!r:.80} is not a valid name.", start)
        limits.enforce("The length of a name", len(name), limits.NAME_CHARACTERS)
        return name


@dataclass(frozen=True)
class Place:
    """The tokens of one statement or domain, kept so that later errors can point at them."""

    source: Source
    tokens: Sequence[Token]

    def error(self, message: str, word: str = "") -> ParseError:
        """An error that points at the last token that is `word`, or else at the first token."""
        for token in reversed(self.tokens if word else ()):
            if token.text == word:
                return self.source.error(message, token.start)
            if token.kind == "options" and word in token.text:
                return self.source.error(message, token.start + token.text.index(word))
        return self.source.error(message, self.tokens[0].start if self.tokens else 0)
