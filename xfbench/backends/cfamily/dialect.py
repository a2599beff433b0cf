"""What sets one language of C's family apart from the others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Expr
from xfbench.ir.types import DType
from xfbench.lowering.emitted import For

if TYPE_CHECKING:
    from xfbench.backends.cfamily.helpers import Helpers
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
        compose: A complex number or a vector, given its type and the texts of its parts.
        part: The part "x" or "y" of a complex number, given its text as an atom and its real type.
        lane: One lane of a vector variable.
        vector_type: The type of a vector, given that of its lanes and their number.
        builtin: The name of what OpenCL calls `sqrt`, `min`, `any` or `add_sat`, for a type.
        float16: By the type of its argument `a`, the body of a function that widens the bits of a
            float16, or rounds to them. It is empty where a cast or PTX always does that.
        inline: What stands before a helper function.
        head: The first lines. They are asked for last, and may depend on what has been printed.
        capability: The lines that define `ptx.CAPABILITY`.
        shared_address: The address of an element of local memory, as PTX takes it.
        shuffle: Another lane's value, given its type, the texts of both, and the number of lanes.
        with_shuffles: Unless all devices have them, an `#if` and whatever else starts a function
            with sub-groups of this size.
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
    compose: Callable[[str, Sequence[str]], str] = lambda name, xs: f"({name}) ({', '.join(xs)})"
    part: Callable[[str, str, DType], str] = lambda number, part, real: f"{number}.{part}"
    lane: Callable[[str, int], str] = "{}.s{:x}".format
    vector_type: Callable[[Helpers, DType, int], str] = lambda h, t, n: f"{h.c_type(t)}{n}"
    builtin: Callable[[Helpers, str, DType], str] = lambda helpers, name, dtype: name
    float16: Mapping[DType, str] = field(default_factory=dict)
    inline: str = ""
    head: Callable[[Helpers], Sequence[str]] = lambda helpers: ()
    capability: Sequence[str] = ()
    shared_address: str = ""
    shuffle: Callable[[Helpers, DType, str, str, int], str] = lambda *given: ""
    with_shuffles: Callable[[Helpers, int], Sequence[str]] = lambda helpers, size: ()
