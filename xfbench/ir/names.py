"""Names as they are typed, and as a kernel holds them."""

import unicodedata
from typing import TypeVar

T = TypeVar("T")


def canonical(name: T) -> T:
    """The one spelling of a name: as for Python, `ϕ` is `φ` and `x₁` is `x1`. Others pass."""
    return unicodedata.normalize("NFKC", name) if isinstance(name, str) else name  # type: ignore[return-value]


class ByName(dict[str, T]):
    """A dictionary with canonical keys, which finds them under any spelling."""

    def __missing__(self, name: str) -> T:
        if canonical(name) == name:
            raise KeyError(name)
        return self[canonical(name)]
