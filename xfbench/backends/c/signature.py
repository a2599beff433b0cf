"""How the function for a kernel is called."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from xfbench.backends.c.names import function_name
from xfbench.backends.layout import is_dense
from xfbench.errors import CodegenError, ParseError, notify
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.types import DType

if TYPE_CHECKING:
    from xfbench.frontend.c.prototype import Prototype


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


def signature_of(kernel: Kernel) -> Signature:
    """That of the C function from which `kernel` came, or else one of its own."""
    first, plain = kernel.history[0], Signature(function_name(kernel.name))
    if first.name != "from_c":
        return plain
    from xfbench.frontend.c.prototype import prototype_of

    try:
        prototype = prototype_of(first.arguments)
        return plain if prototype is None else _fitted(prototype, kernel)
    except (ParseError, CodegenError) as error:
        notify(f"The function cannot keep its signature. {error}")
        return plain


def _fitted(prototype: Prototype, kernel: Kernel) -> Signature:
    original = kernel.states[0]
    known = {variable.argument: variable for variable in prototype.variables}
    names = {argument: variable.name for argument, variable in known.items()}
    nested = {argument for argument, variable in known.items() if len(variable.ctype.axes) != 1}
    if len(set(names.values())) < len(names):
        raise CodegenError("A parameter hides a variable of the file.")
    if prototype.result:
        names[prototype.result[1]] = fresh_name("result", set(names.values()))
        nested.add(prototype.result[1])
    arrays = {name: array for name, array in kernel.arrays.items() if not array.temporary}
    for name in (*kernel.sizes, *kernel.scalars, *arrays):
        if name not in names:
            raise CodegenError(f"The kernel takes {name!r}, which the function does not.")
    for name, array in arrays.items():
        if array.dtype is DType.BFLOAT16:
            raise CodegenError(f"{name!r} is passed as bits, as few compilers have `__bf16`.")
        before = original.arrays.get(name, array)
        if not is_dense(array) or (len(array.shape), array.dtype) != (
            len(before.shape),
            before.dtype,
        ):
            raise CodegenError(f"A step has changed how {name!r} lies in memory.")
    used = {*kernel.sizes, *kernel.scalars, *arrays}
    return Signature(
        prototype.name,
        {v.name: v.text for v in known.values() if not v.is_global},
        {v.name: v.text for v in known.values() if v.is_global and v.argument in used},
        names,
        frozenset(nested),
        {name: known[name].ctype.dtype for name in kernel.sizes},
        prototype.result,
    )
