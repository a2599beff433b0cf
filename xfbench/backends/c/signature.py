"""How the function for a kernel is called."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from xfbench.ir.types import DType


@dataclass(frozen=True)
class Signature:
    """What is fixed of an exported function. The kernel's other arguments follow `parameters`.

    Such a function allocates its temporaries, and asserts its assumptions.

    Attributes:
        parameters: Each identifier with its declaration, where `{}` stands for `restrict `.
        externs: The declaration of each variable of the file that the function uses.
        names: The identifiers of the kernel's arguments among those.
        nested: The arrays that take one subscript for each axis, and not one offset.
        types: The types of the sizes.
        result: The C type and the array of the value that is returned, if there is one.
    """

    name: str
    parameters: Mapping[str, str] = field(default_factory=dict)
    externs: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    nested: frozenset[str] = frozenset()
    types: Mapping[str, DType] = field(default_factory=dict)
    result: tuple[str, str] | None = None
