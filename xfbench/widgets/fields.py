"""A transformation's form, read from its signature and docstring. Values are data, never code."""

from __future__ import annotations

import ast
import inspect
import re
import types
import typing
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from xfbench import limits, tuning
from xfbench.caching import cached
from xfbench.errors import ArgumentError, TransformError, unknown_name
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import REGISTRY, Names, plain
from xfbench.ir.text import python_literal as literal

#: Functions that are no steps themselves, but apply ordinary ones.
COMPOSITES = (
    "tile_contraction",
    "isl_schedule",
    "schedule",
)
#: A composite gets these from the workbench, and not from its form.
SETTINGS = ("device", "sizes")
#: A user's own step says what it takes by the names of its parameters.
_NAMED = {
    **dict.fromkeys(("loop", "iname"), Names("loop")),
    **dict.fromkeys(("loops", "inames"), Names("loop", several=True)),
    "array": Names("array"),
}


@dataclass(frozen=True)
class Field:
    """One parameter. A "text" is taken as typed, "data" is a Python literal, and "either" is a
    literal if it reads as one. "values" is a `**` parameter, which takes numbers."""

    name: str
    form: Literal["flag", "whole", "text", "either", "data", "values"]
    names: Names | None
    required: bool
    default: Any
    help: str

    @property
    def keywords(self) -> list[str]:
        """The names that a `**` parameter's help lists. One that lists none takes sizes."""
        return re.findall(r"`(\w+)`", self.help)


def function_of(name: str) -> Callable[..., Kernel]:
    """The transformation, composite or constructor of this name."""
    if name in COMPOSITES:
        return getattr(tuning, name)  # type: ignore[no-any-return]
    if name not in REGISTRY:
        raise TransformError(unknown_name("transformation", name, REGISTRY))
    return REGISTRY[name].function


def transformations() -> list[str]:
    """The name of everything that takes a kernel and gives one."""
    return [name for name, entry in REGISTRY.items() if not entry.creates] + [*COMPOSITES]


def summary(name: str) -> str:
    """What it does, in a line."""
    return (inspect.getdoc(function_of(name)) or "").partition("\n")[0]


def fields_of(name: str) -> tuple[Field, ...]:
    """The parameters after the kernel."""
    return _fields_of(name, inspect.unwrap(function_of(name)))


@cached()
def _fields_of(name: str, function: Callable[..., Kernel]) -> tuple[Field, ...]:
    parameters = list(inspect.signature(function).parameters.values())
    if name in COMPOSITES:
        parameters = [
            parameter for parameter in parameters if parameter.name not in (*SETTINGS, "backend")
        ]
    hints: dict[str, Any] = {}
    helps = _helps(function)
    with suppress(NameError):  # A user's annotations need not name anything.
        hints = typing.get_type_hints(function, include_extras=True)
    if is_users(name):
        hints |= {word: typing.Annotated[str, names] for word, names in _NAMED.items()}
    creates = name in REGISTRY and REGISTRY[name].creates
    return tuple(
        _field(parameter, hints.get(parameter.name, Any), helps.get(parameter.name, ""))
        for parameter in parameters[0 if creates else 1 :]
    )


def is_users(name: str) -> bool:
    """Whether it is a function under `xb.transform`."""
    return name in REGISTRY and not REGISTRY[name].built_in


def takes_settings(name: str) -> bool:
    """Whether it is a composite that plans for the workbench's device and sizes."""
    return name in COMPOSITES and {*SETTINGS} <= {*inspect.signature(function_of(name)).parameters}


def takes_sizes(name: str) -> bool:
    """Whether it takes sizes and scalars as keywords."""
    return any(field.form == "values" and not field.keywords for field in fields_of(name))


def _field(parameter: inspect.Parameter, hint: Any, help_text: str) -> Field:
    parts = list(_alternatives(hint))
    names = next((part for part in parts if isinstance(part, Names)), None)
    # Only scripts pass an enumeration, which is loopy's.
    kinds = {part for part in parts if not isinstance(part, Names)} - {types.NoneType, IntEnum}
    form: Any = "either" if kinds & {str, Any, object} else "data"
    for only, word in ((bool, "flag"), (int, "whole"), (str, "text")):
        form = word if kinds == {only} else form
    # A box to tick cannot tell False from None.
    form = "data" if form == "flag" and parameter.default is None else form
    if parameter.kind is parameter.VAR_KEYWORD:
        return Field(parameter.name, "values", None, False, None, help_text)
    required = parameter.default is parameter.empty
    default = None if required else plain(parameter.default)
    return Field(parameter.name, form, names, required, default, help_text)


def _alternatives(hint: Any) -> Iterator[Any]:
    """The members of a union, and the `Names` that annotate any of them."""
    origin, args = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        yield from (mark for mark in args[1:] if isinstance(mark, Names))
        yield from _alternatives(args[0])
    elif origin in (typing.Union, types.UnionType):
        for member in args:
            yield from _alternatives(member)
    elif origin is Literal:
        yield from map(type, args)
    else:
        yield origin or hint


def _helps(function: Callable[..., Any]) -> dict[str, str]:
    section = re.search(r"^Args:\n((?:    .*\n?)+)", inspect.getdoc(function) or "", re.M)
    entries = re.findall(
        r"^    \**(\w[\w, ]*): (.*(?:\n     +.*)*)", section[1] if section else "", re.M
    )
    return {
        name.strip(): " ".join(text.split()) for names, text in entries for name in names.split(",")
    }


def shown(field: Field, value: Any) -> str:
    """The text in the form that stands for `value`."""
    if field.form == "flag":
        return "true" if value else ""
    if value is None:
        return ""
    as_typed = isinstance(value, str) and (field.form == "text" or data_in(value) is None)
    return value if as_typed else literal(value)


def texts_of(name: str, arguments: Mapping[str, Any]) -> dict[str, str]:
    """The form of a step that has these arguments."""
    fields = {field.name: field for field in fields_of(name)}
    return {k: shown(fields[k], v) if k in fields else literal(v) for k, v in arguments.items()}


def arguments_of(name: str, texts: Mapping[str, str]) -> dict[str, Any]:
    """The arguments that a filled-in form stands for. What is left empty keeps its default."""
    fields = {field.name: field for field in fields_of(name) if field.form != "values"}
    arguments: dict[str, Any] = {}
    for key, text in texts.items():
        limits.enforce(f"The length of {key}", len(text), limits.TEXT_CHARACTERS)
        field = fields.get(key)
        if field and field.form == "flag":
            if bool(text) != bool(field.default):
                arguments[key] = bool(text)
        elif text.strip():
            arguments[key] = _value(key, field.form if field else "data", text)
    for key, field in fields.items():
        if field.required and key not in arguments:
            if not (field.names and field.names.kind == "query"):
                raise ArgumentError(f"Fill in `{key}`.")
            arguments[key] = None
    return arguments


def _value(key: str, form: str, text: str) -> Any:
    value = None if form == "text" else data_in(text)
    if value is None and form in ("text", "either"):
        return text
    if form == "whole" and type(value) is not int:
        raise ArgumentError(f"`{key}` takes a whole number, not {text[:80]!r}.")
    if value is None:
        raise ArgumentError(f"`{key}` takes a number, a list or a dict, not {text[:80]!r}.")
    return value


def data_in(text: str) -> Any:
    """The Python literal that `text` is, or None."""
    try:
        return plain(ast.literal_eval(text.strip()))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, TransformError):
        return None
