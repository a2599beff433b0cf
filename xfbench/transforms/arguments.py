"""The types of transformations' arguments, and the checks that turn them into names."""

from collections.abc import Collection, Iterable
from enum import IntEnum
from typing import Annotated

from xfbench import limits
from xfbench.errors import TransformError, unknown_name
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.names import canonical
from xfbench.ir.steps import Names

#: The words that cannot be names, since expressions are made of them.
_OPERATORS = ("and", "or", "not", "if", "else", "True", "False", "true", "false")

LoopName = Annotated[str, Names("loop")]
LoopNames = Annotated[str | Iterable[str], Names("loop", several=True)]
ArrayName = Annotated[str, Names("array")]
ArrayNames = Annotated[str | Iterable[str], Names("array", several=True)]
TemporaryNames = Annotated[str | Iterable[str], Names("temporary", several=True)]
RuleName = Annotated[str, Names("rule")]
Tag = Annotated[str | None, Names("tag")]
AddressSpace = Annotated[str | IntEnum | None, Names("space")]
Query = Annotated[str | None, Names("query")]


def name_list(value: object, what: str = "names") -> list[str]:
    """The names in a comma-separated string or a list. None gives none."""
    items = [] if value is None else [value] if isinstance(value, str) else value
    if not isinstance(items, Iterable) or isinstance(items, dict):
        raise TransformError(f"Expected {what} as a string or a list, not {value!r}.")
    names = []
    for item in items:
        if not isinstance(item, str):
            raise TransformError(f"Expected {what}, but {item!r} is not a name.")
        names += [canonical(part).strip() for part in item.split(",")]
    return [name for name in names if name]


def known_names(value: object, kind: str, known: Collection[str]) -> list[str]:
    """The names in `value`, each of which must be in `known`, and named once."""
    names = name_list(value, f"{kind} names")
    for name in names:
        if name not in known:
            raise TransformError(unknown_name(kind, name, known))
        if names.count(name) > 1:
            raise TransformError(f"The {kind} {name!r} is named twice.")
    return names


def known_name(value: object, kind: str, known: Collection[str]) -> str:
    """The one name in `value`, which must be in `known`."""
    names = known_names(value, kind, known)
    if len(names) != 1:
        raise TransformError(f"Expected the name of one {kind}, not {value!r}.")
    return names[0]


def known_loops(kernel: Kernel, value: object) -> list[str]:
    """The loops that `value` names."""
    return known_names(value, "loop", kernel.loops)


def known_loop(kernel: Kernel, value: object) -> str:
    """The one loop that `value` names."""
    return known_name(value, "loop", kernel.loops)


def identifier(value: object) -> str:
    """`value` as a name. Only what passes here may reach the OpenCL as a name."""
    name = canonical(value).strip() if isinstance(value, str) else ""
    if not name.isidentifier() or name in _OPERATORS or len(name) > limits.NAME_CHARACTERS:
        raise TransformError(f"{value!r} is not a valid name.")
    return name


def new_name(value: object, taken: set[str]) -> str:
    """`value` as a name that is not in use. It is added to `taken`."""
    name = identifier(value)
    if name in taken:
        raise TransformError(f"The name {name!r} is already in use.")
    taken.add(name)
    return name


def chosen_name(value: object, default: str, taken: set[str]) -> str:
    """As `new_name`; for None, a name like `default`."""
    return fresh_name(default, taken) if value is None else new_name(value, taken)


def whole_number(value: object, what: str, least: int | None = None) -> int:
    """`value` as an integer that is at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int) or abs(value) >= 2**62:
        raise TransformError(f"{what} must be a whole number, not {value!r}.")
    if least is not None and value < least:
        raise TransformError(f"{what} must be at least {least}, not {value}.")
    return value
