"""What one reading of a function learns for the next. It is read until nothing is new."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NoReturn

from xfbench.frontend.typing.promotion import Kind
from xfbench.ir.expr import Expr


class Learned(Exception):
    """The reading so far rests on a guess that was wrong, and starts again."""


@dataclass
class Guesses:
    """What their use tells of the parameters that were not described.

    Attributes:
        integers: Those that end up in an index or a bound.
        doubles: Floats of Python's that float32 would not do for, though the arrays are float32.
        constants: Those that must be known, such as an axis, and have a default or an example.
    """

    ranks: dict[str, int] = field(default_factory=dict)
    integers: set[str] = field(default_factory=set)
    doubles: set[str] = field(default_factory=set)
    constants: set[str] = field(default_factory=set)


@dataclass
class Facts:
    """What holds of the function under one set of `Guesses`.

    Attributes:
        lengths: For the size that stood for an axis, what that has turned out to equal.
        named: The sizes that have the name of a variable, as in `n = len(a)`.
        measured: The sizes of axes that the function uses. Other axes are left to inference.
        mutated: The arrays and scalars that change after they are made.
        kept: The variables that outlive an iteration or a branch, and the tests that their own
            branch changes. Both need a place in memory.
        kinds: The type of each such variable.
        returned: For a name that is returned, which of its arrays is to have it without a suffix.
    """

    lengths: dict[str, Expr] = field(default_factory=dict)
    named: set[str] = field(default_factory=set)
    measured: set[str] = field(default_factory=set)
    mutated: set[str] = field(default_factory=set)
    kept: set[Hashable] = field(default_factory=set)
    kinds: dict[Hashable, Kind] = field(default_factory=dict)
    returned: dict[str, int] = field(default_factory=dict)

    @property
    def count(self) -> int:
        """How many there are."""
        return sum(map(len, vars(self).values()))

    def keep(self, key: Hashable) -> NoReturn:
        """Start again, with a place in memory for what `key` names."""
        assert key not in self.kept
        self.kept.add(key)
        raise Learned
