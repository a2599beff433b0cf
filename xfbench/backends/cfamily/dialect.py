"""What sets one language of C's family apart from the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Expr
from xfbench.ir.types import DType
from xfbench.lowering.emitted import For

if TYPE_CHECKING:
    from xfbench.backends.cfamily.scalars import Scalars


@dataclass(frozen=True)
class Dialect:
    """A text with `{}` in it is a template for `str.format`.

    Attributes:
        identifiers: Gives a distinct, allowed identifier for each of the user's names.
        extensions: The extension that a real type needs, and `enable` the line that asks for one.
        spaces: What stands before the type of a variable, or of what a pointer points to.
        entry: The line before a function, given the shape of its groups if that is constant.
        saturating: The functions for `+` and `-` that stop at the ends of a type's range.
        uncontracted: What, at the start of a function, keeps products and sums apart.
        opaque_zero: An expression that is zero, and that the compiler cannot see through.
        atomic: The lines that assign a value to a target in one indivisible step.
        vector: The line for a vector loop.
    """

    identifiers: Callable[[Iterable[str]], dict[str, str]]
    types: Mapping[DType, str]
    extensions: Mapping[DType, str]
    enable: str
    spaces: Mapping[Space, str]
    restrict: str
    entry: Callable[[Sequence[int] | None], str]
    group_id: str
    local_id: str
    barrier: Callable[[Sequence[Space]], str]
    saturating: Mapping[str, str]
    uncontracted: str
    opaque_zero: str
    atomic: Callable[[Scalars, Access, Expr], list[str]]
    vector: Callable[[Scalars, For], str]
