"""What Python's expressions stand for while a function is read."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from xfbench.frontend.typing.literals import exact
from xfbench.frontend.typing.promotion import LITERALS, WEAK, Kind, stored
from xfbench.ir.expr import Const, Expr
from xfbench.ir.types import INDEX, DType, Number

Shape = tuple[Expr, ...]
Element = Callable[[Sequence[Expr]], Expr]
#: A `Value`, a `Library`, a helper, or a tuple, slice, string, type or None that stands for itself.
Thing = Any


class Refusal(Exception):
    """What cannot be read. Whoever knows the place turns it into a `ParseError`."""


@dataclass(frozen=True)
class Value:
    """A number or an array, as a formula for its elements. It reads memory where it is used.

    Attributes:
        shape: A length below zero stands for zero.
        kind: Its type in Python, where a weak one is Python's own. In the kernel a weak number
            that was stored has a type of NumPy's.
        base: The array that it is a view of.
        whole: Whether it is that array itself.
        costly: Whether an element holds a reduction, and so is not to be computed twice.
        mask: For `a[mask]`, which is held in the shape of `a`, the elements that it has.
        sources: The parameters that it comes from.
        python_bool: Whether a truth value is Python's, which adds as a number, and not NumPy's.
        blank: Whether it is a new array from `np.empty`, which has nothing to store.
        is_global: Whether it is an array of the module, or a view of one. Those are constants.
    """

    shape: Shape
    kind: Kind
    at: Element
    base: str | None = None
    whole: bool = False
    costly: bool = False
    mask: Value | None = None
    sources: frozenset[str] = frozenset()
    python_bool: bool = False
    blank: bool = False
    is_global: bool = False

    @property
    def rank(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def weak(self) -> bool:
        """Whether it is a number of Python's, which takes the type of what it meets."""
        return self.kind in WEAK or self.python_bool

    @property
    def dtype(self) -> DType:
        """The type of an array that holds it."""
        return storage(self.kind)

    @property
    def expr(self) -> Expr:
        """The value of a scalar."""
        return self.at(())

    @property
    def number(self) -> Number | None:
        """Its value, if it is a constant of Python's."""
        return exact(self.expr) if self.weak and not self.costly else None


@dataclass(frozen=True)
class Library:
    """A module or a member of one, such as `numpy.sum` or `builtins.range`."""

    path: str


class Lengths(tuple[Value, ...]):
    """The shape of an array that comes from the parameters `sources`."""

    sources: frozenset[str] = frozenset()


def storage(kind: Kind) -> DType:
    """The type that holds a value. Python's integers get 64 bits."""
    return DType.INT64 if kind is INDEX else stored(kind)


def scalar(expr: Expr, kind: Kind = INDEX, **more: Any) -> Value:
    """A value without axes."""
    return Value((), kind, lambda _: expr, **more)


def constant(number: Number) -> Value:
    """A number of Python's."""
    return scalar(Const(number), LITERALS[type(number)], python_bool=type(number) is bool)


def derived(shape: Shape, kind: Kind, at: Element, *parts: Value) -> Value:
    """A value that is computed from `parts`."""
    sources = frozenset[str]().union(*(part.sources for part in parts))
    return Value(shape, kind, at, costly=any(part.costly for part in parts), sources=sources)


def values_in(things: Iterable[Thing]) -> Iterator[Value]:
    """The values among `things`, and in the tuples among them."""
    for thing in things:
        if isinstance(thing, tuple):
            yield from values_in(thing)
        elif isinstance(thing, Value):
            yield thing


def describe(thing: Thing) -> str:
    """What to call `thing` in a message."""
    if isinstance(thing, Value):
        return "an array" if thing.rank else "a number"
    if isinstance(thing, Library):
        return f"`{thing.path.removeprefix('builtins.')}`"
    names: dict[type, str] = {
        tuple: "a tuple or list",
        str: "a string",
        type(None): "None",
        DType: "a type",
    }
    found = (name for kind, name in names.items() if isinstance(thing, kind))
    return next(found, f"a {type(thing).__name__.lower()}")


def numeric(thing: Thing, masked: bool = False) -> Value:
    """`thing`, which must be a number or an array."""
    if not isinstance(thing, Value):
        raise Refusal(f"A number or an array is needed here, not {describe(thing)}.")
    if thing.mask and not masked:
        raise Refusal(
            "The length of `a[mask]` depends on data. It can be summed, or assigned under the same "
            "mask; elsewhere use `np.where`."
        )
    return thing
