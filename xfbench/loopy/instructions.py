"""Statements and rules given as objects. Each prints as the text that it stands for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

from xfbench.loopy.declarations import type_name
from xfbench.loopy.diagnostic import not_supported
from xfbench.loopy.expressions import text_of


class Optional:
    """A value or none. For `temp_var_type`, `Optional(None)` is `<>` and `Optional()` nothing."""

    def __init__(self, *value: Any) -> None:
        self.has_value, self.value = bool(value), value[0] if value else None


@dataclass(frozen=True)
class AtomicUpdate:
    """Says in `atomicity=` that an assignment to this variable is atomic."""

    var_name: str


class AtomicInit(AtomicUpdate):
    """The same, for one that does not read the variable."""


def _listed(names: Iterable[str] | None) -> str:
    return names.replace(",", ":") if isinstance(names, str) else ":".join(sorted(names or ()))


@dataclass(frozen=True)
class Written:
    """The base of all that `make_kernel` takes in place of a line."""

    def __new__(cls, *_: Any, **given: Any) -> Self:
        for name in sorted(given.keys() - {part.name for part in fields(cls)}):
            raise not_supported(f"The argument {name}= of {cls.__name__}", "Write it as text.")
        return super().__new__(cls)

    def copy(self, **changes: Any) -> Self:
        """The object with some fields changed."""
        return replace(self, **changes)


@dataclass(frozen=True)
class SubstitutionRule(Written):
    """`name(arguments) := expression`."""

    name: str
    arguments: Iterable[str]
    expression: Any

    @property
    def parameters(self) -> tuple[str, ...]:
        """The `arguments`, under xfbench's name for them."""
        return tuple(map(str, self.arguments))

    @property
    def body(self) -> Any:
        """The `expression`, likewise."""
        return self.expression

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self.parameters)}) := {text_of(self.expression)}"


@dataclass(frozen=True)
class _Options(Written):
    id: str | None = None
    depends_on: Iterable[str] | None = None
    depends_on_is_final: bool = False
    within_inames: Iterable[str] | None = None
    within_inames_is_final: bool = False
    predicates: Iterable[Any] = ()
    tags: Iterable[str] = ()
    priority: int | None = None
    no_sync_with: Any = None

    def _with_options(self, text: str, atomic: bool = False) -> str:
        loops = _listed(self.within_inames)
        options = {
            "id": self.id,
            "dep": "*" * self.depends_on_is_final + _listed(self.depends_on),
            "inames": loops and "+" * (not self.within_inames_is_final) + loops,
            "tags": _listed(self.tags),
            "if": ":".join(map(text_of, self.predicates or ())),
        }
        stated = [f"{key}={value}" for key, value in options.items() if value]
        return f"{text} {{{', '.join(stated + ['atomic'] * atomic)}}}"


@dataclass(frozen=True)
class _Sides:
    assignee: Any
    expression: Any


@dataclass(frozen=True)
class Assignment(_Options, _Sides):
    """A statement. Its two sides are text or expressions."""

    temp_var_type: Any = None
    atomicity: Iterable[Any] = ()

    def __str__(self) -> str:
        given = self.temp_var_type
        if not isinstance(given, Optional):
            given = Optional() if given is None else Optional(given)
        declared = f"<{type_name(given.value) or ''}> " if given.has_value else ""
        text = f"{declared}{text_of(self.assignee)} = {text_of(self.expression)}"
        return self._with_options(text, bool(self.atomicity))

    def __post_init__(self) -> None:
        if not all(isinstance(each, AtomicUpdate) for each in self.atomicity):
            raise not_supported("An atomicity other than AtomicUpdate and AtomicInit")


@dataclass(frozen=True)
class _Call:
    assignees: Any
    expression: Any


@dataclass(frozen=True)
class CallInstruction(_Options, _Call):
    """A call with several results."""

    def __str__(self) -> str:
        targets = ", ".join(map(text_of, self.assignees))
        return self._with_options(f"{targets} = {text_of(self.expression)}")


@dataclass(frozen=True)
class NoOpInstruction(_Options):
    """`... nop`."""

    def __str__(self) -> str:
        return self._with_options("... nop")


@dataclass(frozen=True)
class BarrierInstruction(_Options):
    """`... gbarrier`, or `... lbarrier`, which fences both kinds of memory."""

    synchronization_kind: str = "global"
    mem_kind: str = "local"

    def __str__(self) -> str:
        if self.synchronization_kind not in ("global", "local"):
            raise not_supported(f"The kind of barrier {self.synchronization_kind!r}")
        return self._with_options(f"... {self.synchronization_kind[0]}barrier")
