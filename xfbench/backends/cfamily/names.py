"""Identifiers for users' names. Nothing else of a user's text reaches the code."""

import re
import unicodedata
from collections.abc import Container, Iterable

from xfbench.ir.kernel import fresh_name

#: PoCL names a file after each kernel, and aborts if that name is too long.
_LONGEST = 200


def _ascii(name: str) -> str:
    """`name` in ASCII letters, digits and underscores. A Greek letter is spelled out."""

    def spell(match: re.Match[str]) -> str:
        words = unicodedata.name(match[0], "").split()
        if words[:1] == ["GREEK"] and words[-1].isalpha():
            return words[-1].capitalize() if "CAPITAL" in words else words[-1].lower()
        return f"u{ord(match[0]):x}"

    text = re.sub(r"[^A-Za-z0-9_]", spell, name)[:_LONGEST]
    return text if text and not text[0].isdigit() else f"v{text}"


def allowed_names(
    names: Iterable[str], words: Container[str], pattern: re.Pattern[str]
) -> dict[str, str]:
    """A distinct identifier for each name: itself, unless `words` or `pattern` reserves it."""
    wanted = {}
    for name in names:
        text = _ascii(name)
        if text in words or pattern.match(text):
            text = f"my_{text}_" if pattern.match(f"{text}_") else f"{text}_"
        wanted[name] = text
    taken = {name for name, text in wanted.items() if name == text}
    return {
        name: name if name == text else fresh_name(text, taken) for name, text in wanted.items()
    }
