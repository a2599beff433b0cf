"""What a check hands back beside its success. It is all data: the words are found elsewhere."""

from dataclasses import dataclass


class Gap:
    """Something that could not be shown. It may be a fault, or harmless."""


@dataclass(frozen=True)
class Caveat:
    """A limit to what has been shown, which the verdict must state."""

    text: str


@dataclass(frozen=True)
class Rounding(Caveat):
    """Some values keep only so many bits."""

    precision: int


REASSOCIATED = Caveat("the laws of real numbers hold")

Note = Gap | Caveat
