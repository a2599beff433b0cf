"""What a script says of a kernel that is no part of the program, and so not in its history."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from xfbench.ir.affine import integer_value
from xfbench.ir.kernel import Kernel
from xfbench.loopy.targets import PyOpenCLTarget, TargetBase


@dataclass(frozen=True)
class Notes:
    """How a kernel is called and printed, and what it was merged with.

    Attributes:
        order: The arguments as `set_argument_order` listed them.
        separate: For an array with a `sep` axis, that axis.
        loop_tags: The user's own tags, by loop.
        idle: The loops that no statement runs in, and the parts that steps made of them.
        library: The other kernels of the translation unit, by name.
        inherited: How many steps, after step 0, are those of the kernels that this one calls.
        preambles: C text, in which the user's scalar functions are looked for.
    """

    target: TargetBase = field(default_factory=PyOpenCLTarget)
    index_dtype: str = "int32"
    order: tuple[str, ...] = ()
    separate: Mapping[str, int] = field(default_factory=dict)
    loop_tags: Mapping[str, frozenset[Any]] = field(default_factory=dict)
    idle: frozenset[str] = frozenset()
    is_entrypoint: bool = True
    library: Mapping[str, Any] = field(default_factory=dict)
    inherited: int = 0
    preambles: tuple[str, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """A worker has no use for a script's own objects, and could not import their classes."""
        return {**vars(self), "loop_tags": {}, "library": {}}


def notes_of(kernel: object) -> Notes:
    """The notes of a kernel. One that only xfbench has handled has the defaults."""
    found: Notes = getattr(kernel, "notes", None) or Notes()
    return found


def text_arguments(arguments: Mapping[str, Any]) -> Mapping[str, Any]:
    """The arguments of `make_kernel` under those of a step 0, which may have edited a kernel."""
    inner = arguments.get("kernel")
    return text_arguments(inner["steps"][0][1]) if inner else arguments


def dialect_of(kernel: Kernel) -> Mapping[str, Any] | None:
    """The `loopy=` with which the kernel's text was read, if any."""
    found: Mapping[str, Any] | None = text_arguments(kernel.history[0].arguments).get("loopy")
    return found


def declarations(kernel: Kernel) -> dict[str, Mapping[str, Any]]:
    """What the script declared, by name."""
    return _declared(kernel.history[0].arguments)


def _declared(arguments: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    own = (arguments.get("loopy") or {}).get("declarations", ())
    found = {entry["name"]: entry for entry in own}
    for part in filter(None, [*arguments.get("kernels", ()), arguments.get("kernel")]):
        for name, entry in _declared(part["steps"][0][1]).items():
            name = arguments["new_name"] if name == arguments.get("old_name") else name
            found[name] = {**found.get(name, {}), **entry}
    return found


def argument_order(kernel: Kernel) -> list[str]:
    """The declared arguments as they were listed, and then the others by name."""
    declared = [n for n, entry in declarations(kernel).items() if entry["kind"] != "temporary"]
    arrays = [name for name, array in kernel.arrays.items() if not array.temporary]
    others = sorted([*arrays, *kernel.sizes, *kernel.scalars])
    names = dict.fromkeys([*notes_of(kernel).order, *declared, *others])
    made_up = {f"{name}_len{axis}" for name in arrays for axis in ("", *range(8))} - {*declared}
    gone = {*kernel.fixed, *made_up, *(n for n, array in kernel.arrays.items() if array.temporary)}
    return [name for name in names if name not in gone]


def vector_lanes(kernel: Kernel, name: str) -> int:
    """The length of the vectors that an array of a type such as float4 holds; else 0."""
    array, text = kernel.states[0].arrays.get(name), text_arguments(kernel.history[0].arguments)
    if not (array and array.shape and array.storage.axes[-1].vector):
        return 0
    # In a kernel made of others, a step may have tagged the axis.
    has_vectors = re.search(r"\dx\d|make_", f"{text.get('dtypes')} {text.get('instructions')}")
    return (has_vectors and integer_value(array.shape[-1])) or 0
