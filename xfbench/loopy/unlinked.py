"""A kernel that calls a function which it has not been given yet."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from xfbench.errors import ParseError
from xfbench.loopy.notes import Notes

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False, repr=False)
class Unlinked:
    """It takes steps, which wait in `later` until `merge` or `register_callable` completes it.

    Attributes:
        arguments: Those of `xb.make_kernel`.
        missing: The message that names the function.
    """

    arguments: Mapping[str, Any]
    notes: Notes
    later: tuple[Callable[[Any], Any], ...] = ()
    missing: str = ""

    @property
    def name(self) -> str:
        """The kernel's name."""
        return str(self.arguments.get("name", "xf_kernel"))

    @property
    def default_entrypoint(self) -> Unlinked:
        """The kernel itself."""
        return self

    def __getitem__(self, name: str) -> Any:
        return self if name == self.name else self.notes.library[name]

    def with_kernel(self, kernel: Any) -> Any:
        """`kernel` if it takes the place of this one; else this one, with it in the library."""
        library = {**self.notes.library, kernel.name: kernel}
        own = replace(self, notes=replace(self.notes, library=library))
        return kernel if kernel.name == self.name else own

    def copy(self, **changes: Any) -> Unlinked:
        """As `TranslationUnit.copy`, once that is possible."""
        return self.then(lambda unit: unit.copy(**changes))

    def then(self, step: Callable[[Any], Any]) -> Unlinked:
        """The kernel with one more step to take."""
        return replace(self, later=(*self.later, step))

    def error(self) -> ParseError:
        """What any use but a step raises."""
        return ParseError(f"{self.missing}\nGive a function with merge or register_callable.")

    def __call__(self, *_: Any, **__: Any) -> Any:
        raise self.error()

    def __repr__(self) -> str:
        return f"kernel {self.name}, not yet complete: {self.missing}"

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise AttributeError(name) if name.startswith("_") else self.error()


if TYPE_CHECKING:

    def deferring(step: F) -> F:
        """`step`, which waits if its kernel is `Unlinked`."""
        return step

else:

    def deferring(step: Any) -> Any:
        @functools.wraps(step)
        def deferred(*args: Any, **kwargs: Any) -> Any:
            if args and isinstance(args[0], Unlinked):
                return args[0].then(lambda unit: step(unit, *args[1:], **kwargs))
            return step(*args, **kwargs)

        return deferred
