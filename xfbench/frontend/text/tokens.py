"""Text as people type it, cut into tokens that know where they stood."""

from __future__ import annotations

import re
from collections.abc import Sequence

from xfbench import limits
from xfbench.errors import ParseError
from xfbench.ir.names import canonical
from xfbench.ir.places import SourceText, Token

_ARITHMETIC = {
    **dict.fromkeys("−–—‐‑‒", "-"),
    **dict.fromkeys("×·⋅∗∙⨯✕", "*"),
    **dict.fromkeys("÷∕⁄", "/"),
}
#: What a sign stands for: one token, or several with spaces between.
_SPELLINGS = {
    **_ARITHMETIC,
    **{f"{sign}=": f"{op}=" for sign, op in _ARITHMETIC.items()},
    **dict.fromkeys("≤⩽≦", "<="),
    **dict.fromkeys("≥⩾≧", ">="),
    **dict.fromkeys(("&&", "∧", "/\\"), "and"),
    **dict.fromkeys(("||", "∨", "\\/"), "or"),
    **dict.fromkeys("!¬", "not"),
    **{"≠": "!=", "→": "->", "←": "=", "≔": ":=", "…": "...", "∶": ":", "∣": "|"},
    **{"⌊": "floor (", "⌋": ")", "⌈": "ceil (", "⌉": ")"},
    **{"∃": "exists", "∑": "sum", "∏": "product", "√": "sqrt", "∞": "inf"},
}
_OPERATORS = ("and", "or", "not")
_SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻"
_INVISIBLE = re.compile(
    "[\x1a\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufe00-\ufe0f\ufeff]"
)
_LINE_END = re.compile("\r\n|[\r\u2028\u2029\x85]")
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_LETTER = rf"[^\W0-9{_SUPERSCRIPTS}]"
# `\w` lacks the vowel signs and accents of many scripts, so `_name` has the last word.
_SIGNS = "".join(sign for sign in _SPELLINGS if len(sign) == 1)
_IN_NAME = rf"[0-9A-Za-z_]|[^\0-\x7f\s{_SUPERSCRIPTS}{_SIGNS}]"
_FENCE = r"(?m:^[^\S\n]*(?:```|~~~)[`~]*[^\S\n]?[\w+-]*[^\S\n]*$)|`"
_NUMBER = r"0[xX][0-9a-fA-F]+|(?:[0-9][0-9_]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+−]?[0-9]+)?[jJ]?[fF]?"


def _pattern(number: str, options: str) -> re.Pattern[str]:
    return re.compile(
        rf"(?P<skip>{_FENCE}|[^\S\n]+|\#[^\n]*|/\*(?s:.*?)(?:\*/|\Z)"
        r"|\\[^\S\n]*(?:\#[^\n]*)?(?:\n|\Z))"
        rf"|(?P<newline>\n)|(?P<number>{number})|(?P<power>[{_SUPERSCRIPTS}]+){options}"
        rf"|(?P<name>{_LETTER}(?:{_IN_NAME})*)"
        rf"|(?P<symbol>\.\.\.|(?:\*\*|//|<<|>>)=?|[-+*/%&|^<>=!:{''.join(_ARITHMETIC)}]="
        r"|&&|\|\||->|/\\|\\/|.)"
    )


# In a set, `2e+1` and `2j` are products with the variables e and j.
_IN_SETS = _pattern(r"[0-9]+(?:\.[0-9]+)?", "")
_IN_STATEMENTS = _pattern(_NUMBER, r"|(?P<options>\{[^{}]*\})")


#: A width with tab stops at every 4 columns, and at every 8.
Indent = tuple[int, int]


class Source(SourceText):
    """A text in the kernel language."""

    @staticmethod
    def of(text: object, title: str) -> Source:
        """`text` with one kind of line end and nothing invisible."""
        if not isinstance(text, str):
            raise ParseError(f"Expected text for the {title}, not {text!r:.80}.")
        limits.enforce(f"The length of the {title}", len(text), limits.TEXT_CHARACTERS)
        if not text.isascii():
            text = _INVISIBLE.sub("", text).replace("=\u0338", "≠").translate(_FULL_WIDTH)
        return Source(_LINE_END.sub("\n", text), title)

    def indent(self, offset: int) -> Indent:
        """How far the line that holds `offset` is indented."""
        line = self.line(offset)
        space = line[: len(line) - len(line.lstrip())]
        return len(space.expandtabs(4)), len(space.expandtabs(8))

    def tokens(self, in_set: bool = False) -> list[Token]:
        """The tokens, without comments. Those of a set have no newlines among them."""
        pattern = _IN_SETS if in_set else _IN_STATEMENTS
        found: list[Token] = []
        position = 0
        while match := pattern.match(self.text, position):
            kind, text, start, position = match.lastgroup or "", match[0], *match.span()
            if text == "//" and not _follows_value(found):
                position = (self.text.find("\n", start) + 1 or len(self.text) + 1) - 1
            elif text.startswith("/*") and not text[2:].endswith("*/"):
                raise self.error("This comment is never closed.", start)
            elif kind == "power":
                parts = re.findall("[0-9]+|.", canonical(text))
                exponent = parts if len(parts) == 1 else ["(", *parts, ")"]
                found += _spelled(["**", *exponent], start)
            elif kind == "name":
                found.append(Token(kind, self._name(text, start), start))
            elif text in _SPELLINGS:
                found += _spelled(_SPELLINGS[text].split(), start)
            elif kind != "skip" and not (in_set and kind == "newline"):
                found.append(Token(kind, text, start))
        return found

    def _name(self, text: str, start: int) -> str:
        # Normalising takes quadratic time over a long run of accents.
        name = canonical(text) if len(text) <= 4 * limits.NAME_CHARACTERS else text
        if not name.isidentifier():
            raise self.error(f"{text!r:.80} is not a valid name.", start)
        limits.enforce("The length of a name", len(name), limits.NAME_CHARACTERS)
        return name


def _spelled(words: Sequence[str], start: int) -> list[Token]:
    """The tokens that a sign stands for. As a symbol, `not` binds as tightly as C's `!`."""

    def kind(word: str) -> str:
        is_name = word.isalpha() and word not in _OPERATORS
        return "number" if word.isdigit() else "name" if is_name else "symbol"

    return [Token(kind(word), _ARITHMETIC.get(word, word), start) for word in words]


def _follows_value(before: Sequence[Token]) -> bool:
    """Whether a `//` after these tokens divides. Where it cannot, it starts a comment of C's."""
    if not before or not _ends_value(before[-1]):
        return False
    # Names alone before it may be the head or the end of a block, unless the line goes on.
    first = len(before)
    while first and (before[first - 1].kind == "name" or before[first - 1].text == ","):
        first -= 1
    if first == len(before) or before[first].text not in ("for", "end"):
        return True
    earlier = next((before[n] for n in reversed(range(first)) if before[n].text != "\n"), None)
    if earlier is None or earlier.text == ";":
        return False
    ended = earlier.kind == "options" or earlier.text == ":" or _ends_value(earlier)
    return not (ended and before[first - 1].kind == "newline")


def _ends_value(token: Token) -> bool:
    is_word = token.kind in ("name", "number") and token.text not in (*_OPERATORS, "if", "else")
    return is_word or token.text in (")", "]")
