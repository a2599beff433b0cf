"""Python's variables, which may be rebound, as the kernel's, which are places in memory.

Each assignment makes a new value. Only a variable that outlives an iteration or a branch gets a
`Cell`, which all its assignments there write. A first reading finds those: it leaves them `Unset`.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from xfbench.frontend.python.arithmetic import Arithmetic, fits
from xfbench.frontend.python.facts import Learned
from xfbench.frontend.python.inlining import RESULT
from xfbench.frontend.python.values import Refusal, Thing, Value, describe, numeric, values_in
from xfbench.frontend.typing.promotion import WEAK, Kind, promote
from xfbench.ir.expr import ZERO, Access
from xfbench.ir.places import Place
from xfbench.ir.types import BOOL, INDEX, DType


@dataclass(frozen=True)
class Unset:
    """A variable whose value depends on the path taken, or is lost for the `reason` given."""

    key: Hashable = None
    reason: str = ""


@dataclass
class Cell:
    """The place of a variable throughout a loop or an `if`. Its first value gives its shape."""

    key: Hashable
    name: str
    value: Value | None = None
    array: str = ""


@dataclass
class Frame:
    """One call of a function.

    Attributes:
        key: The calls that led here, by which a later reading knows it again.
        result: What to call an array that holds the result.
        own: The names that are local.
        places: Where each of `names` was last bound.
    """

    key: Hashable
    result: str
    own: Collection[str]
    outer: Frame | None = None
    function: object = None
    names: dict[str, Thing] = field(default_factory=dict)
    cells: dict[str, Cell] = field(default_factory=dict)
    places: dict[str, Place | None] = field(default_factory=dict)


class Variables:
    """Reads and binds the variables of the innermost of `frames`."""

    def __init__(self, arithmetic: Arithmetic) -> None:
        self.arithmetic, self.program = arithmetic, arithmetic.program
        self.facts = self.program.facts
        self.frames: list[Frame] = []
        #: The arrays that were there when the innermost loop or `if` began.
        self._older: set[str] = set()

    @property
    def frame(self) -> Frame:
        """That of the function that is being read."""
        return self.frames[-1]

    def read(self, name: str, frame: Frame) -> Thing:
        """The value of a local variable."""
        if (cell := frame.cells.get(name)) and not cell.value:
            # Only an earlier iteration can have set it.
            self._allocate(cell, Value((), self.facts.kinds.get(cell.key, BOOL), lambda _: ZERO))
            frame.names[name] = cell.value
        if name not in frame.names:
            raise Refusal(f"{name!r} is read before it is set.")
        if isinstance(found := frame.names[name], Unset):
            if found.reason:
                raise Refusal(found.reason)
            self.facts.keep(found.key)
        return found

    def settled(self, thing: Thing, name: str | None) -> Thing:
        """`thing` as a variable holds it."""
        if isinstance(thing, tuple):
            return tuple(self.settled(part, name) for part in thing)
        if not isinstance(thing, Value):
            return thing
        return self.program.settled(numeric(thing), self.frame.result if name == RESULT else name)

    def bind(self, things: Mapping[str, Thing]) -> None:
        """Give each name its value. Several at once must be `settled`."""
        frame = self.frame
        frame.places |= dict.fromkeys(things, self.program.place)
        moved = {name: t for name, t in things.items() if name in frame.cells and _array_of(t)}
        for name, thing in moved.items():
            self._check_move(name, thing, moved)
        things = dict(things)
        # In a swap, an array must be read before its cell is written.
        for number, (name, thing) in enumerate(moved.items()):
            if any(_array_of(thing) == frame.cells[n].array for n in list(moved)[:number]):
                things[name] = self.program.stored(thing)
        for name, thing in things.items():
            if name not in frame.cells:
                frame.names[name] = self.settled(thing, name)
        for name, thing in things.items():
            if cell := frame.cells.get(name):
                self._write(cell, thing)
                self.program.shared.discard(cell.array)
                self._lose_views(cell.array)
                frame.names[name] = cell.value
        for name, thing in moved.items():
            if _array_of(thing) not in {frame.cells[other].array for other in moved}:
                self._share(frame.cells[name].array, thing)

    def _check_move(self, name: str, thing: Value, moved: Mapping[str, Value]) -> None:
        """An array that changes hands is copied, which shows unless nothing else refers to it."""
        leaving = {self.frame.cells[other].array for other in moved}
        kept = {cell.array for frame in self.frames for cell in frame.cells.values()}
        twice = sum(other.base == thing.base for other in moved.values()) > 1
        if twice or thing.base in kept - leaving or thing.base in self.program.shared & leaving:
            raise Refusal(
                f"This makes {name!r} a second name for an array, from one iteration or branch to "
                f"the next. Write `{name}[:] = ...`, or take a `.copy()`."
            )

    def _share(self, array: str, source: Value) -> None:
        """Note that `array` is a copy of what in Python is the same array as `source`."""
        assert source.base
        is_new = source.base not in self._older and source.base not in self.program.shared
        if is_new:
            self._lose_views(source.base)
        elif source.base in self.facts.mutated:
            raise Refusal(
                f"This makes a second name for {source.base!r}, which is also changed in place. "
                "Assign with `[:] =`, or take a `.copy()`."
            )
        else:
            self.program.shared |= {array, source.base}

    def _viewers(self, array: str) -> list[tuple[Frame, str]]:
        return [
            (frame, name)
            for frame in self.frames
            for name, thing in frame.names.items()
            if any(value.base == array for value in values_in([thing]))
        ]

    def _lose_views(self, array: str) -> None:
        for frame, name in self._viewers(array):
            if name not in frame.cells:
                frame.names[name] = Unset(
                    reason=f"{name!r} is a second name for {array!r}, which a loop or a branch "
                    "rebinds. Give it a `.copy()`."
                )

    def _allocate(self, cell: Cell, like: Value) -> None:
        kind = self.facts.kinds.setdefault(cell.key, like.kind)
        cell.array = self.program.claim(cell.name)
        cell.value = self.program.allocate(cell.array, replace(like, kind=kind))
        self.facts.mutated.add(cell.array)

    def _write(self, cell: Cell, thing: Thing) -> None:
        if not isinstance(thing, Value):
            raise Refusal(
                f"{cell.name!r} depends on a loop or a branch, so it must be a number or an array "
                f"on every path. Here it is {describe(thing)}."
            )
        if not cell.value:
            self._allocate(cell, numeric(thing))
        assert cell.value
        if thing.rank != cell.value.rank:
            self.arithmetic.parameters.need_axes(cell.value, thing.rank)
            raise Refusal(f"{cell.name!r} must keep its number of axes through a loop or a branch.")
        for ours, theirs in zip(cell.value.shape, numeric(thing).shape, strict=True):
            self.program.sizes.agree(ours, theirs)
        if (kind := _merged(cell.name, cell.value, thing)) is not cell.value.kind:
            self.facts.kinds[cell.key] = kind
            raise Learned
        cell.value = replace(cell.value, sources=cell.value.sources | thing.sources)
        if not (thing.whole and _storage_of(thing) == cell.array):
            self.program.fill(cell.value, thing)

    def _start(self, cell: Cell, earlier: Thing) -> None:
        """Give a cell the value from before, in the place where that is if nothing else uses it."""
        program = self.program
        if isinstance(earlier, Value) and earlier.whole:
            array = _storage_of(earlier)
            holders = [
                value
                for frame in self.frames
                for value in values_in(frame.names.values())
                if value.base == array or (not value.rank and value.whole and _is(value, array))
            ]
            kind = self.facts.kinds.setdefault(cell.key, earlier.kind)
            is_own = program.declared[array].temporary and array not in self._older
            is_alone = len(holders) == 1 and array not in program.iterated
            if is_own and is_alone and kind is earlier.kind:
                cell.array, cell.value = array, earlier
                self.facts.mutated.add(array)
                return
        self._write(cell, earlier)
        if isinstance(earlier, Value) and earlier.base:
            program.shared |= {cell.array, earlier.base}

    @contextmanager
    def changing(
        self, key: Hashable, names: Collection[str], anew: Collection[str] = ()
    ) -> Iterator[dict[str, Unset]]:
        """A loop or an `if` that rebinds `names`, and those `anew` on every path.

        It gives what those that get no cell are after a path that may have bound them.
        """
        frame, opened, unset = self.frame, [], {}
        for name in names:
            own = frame.key, key, name
            if name in frame.cells:
                self._lose_views(frame.cells[name].array)
            elif own in self.facts.kept:
                cell = Cell(own, frame.result if name == RESULT else name)
                if name in frame.names and name not in anew:
                    earlier, head = self.read(name, frame), self.program.place
                    # The value is stored only now, but it stands where it was assigned.
                    self.program.place = frame.places.get(name, head)
                    self._start(cell, earlier)
                    self.program.place = head
                frame.cells[name], frame.names[name] = cell, cell.value
                opened.append(name)
            else:
                unset[name] = Unset(own)
        older, shared = self._older, set(self.program.shared)
        self._older = set(self.program.arrays)
        arrays = {frame.cells[name].array for name in opened}
        self.program.rebound |= arrays
        yield unset
        self.program.rebound -= arrays
        self._older = older
        self.program.shared |= shared
        frame.names.update(unset)
        for name in opened:
            if (value := frame.cells.pop(name).value) is None:
                del frame.names[name]
            else:
                frame.names[name] = value


def _array_of(thing: Thing) -> str | None:
    return thing.base if isinstance(thing, Value) else None


def _storage_of(whole: Value) -> str:
    access = whole.at([ZERO] * whole.rank)
    assert isinstance(access, Access)
    return access.name


def _is(whole: Value, array: str) -> bool:
    return _storage_of(whole) == array


def _merged(name: str, held: Value, new: Value) -> Kind:
    """The type of a variable that holds both. No arithmetic may wrap round otherwise for that."""
    if held.rank and held.kind is not new.kind:
        raise Refusal(
            f"The array {name!r} is {held.dtype} on one path and {new.dtype} on another. Give it "
            "one type, as with `dtype=` or `.astype`."
        )
    kind = promote(held.kind, new.kind)
    if new.kind is INDEX and held.dtype.is_integer and not fits(new, held.dtype):
        kind = DType.INT64
    for value in (held, new):
        is_narrow = value.dtype.is_integer and not (
            value.dtype.is_signed and value.dtype.itemsize >= 4
        )
        if value.kind not in (kind, *WEAK) and is_narrow:
            raise Refusal(
                f"{name!r} is {value.dtype} on one path and {kind.value} on another. Convert it, "
                "as with `int()` or `float()`."
            )
    return kind
