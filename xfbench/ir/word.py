"""The base of the IR's enumerations."""

from enum import StrEnum


class Word(StrEnum):
    """A value that users spell as a word. It equals that word, and prints as it."""

    __repr__ = str.__repr__
