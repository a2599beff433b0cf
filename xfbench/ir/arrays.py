"""Arrays, and how their elements lie in memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

from xfbench.ir.affine import integer_value, simplify
from xfbench.ir.expr import ONE, Access, Binary, Expr
from xfbench.ir.tags import Axis
from xfbench.ir.types import DType
from xfbench.ir.word import Word


class Space(Word):
    """An address space. Lowering chooses one for what is `AUTO`."""

    AUTO = "auto"
    GLOBAL = "global"
    LOCAL = "local"
    PRIVATE = "private"
    CONSTANT = "constant"

    @property
    def on_chip(self) -> bool:
        """Whether each work item, or each work-group, has a copy of its own."""
        return self in (Space.LOCAL, Space.PRIVATE)

    def is_copied_along(self, axis: Axis) -> bool:
        """Whether each id on `axis` has a copy of its own."""
        return self is Space.PRIVATE or (self is Space.LOCAL and axis.is_group)


@dataclass(frozen=True)
class Swizzle:
    """Each row has its chunks of `length` elements in another order.

    Chunk `c` of row `r` lies at `c ^ (r // period % chunks)`. `chunks` is a power of two, so that
    is a permutation of each run of that many chunks.
    """

    length: int
    chunks: int
    period: int

    def moved(self, row: Expr, column: Expr) -> Expr:
        """Where in its row an element lies."""
        chunk = Binary("^", column // self.length, row // self.period % self.chunks)
        return simplify(self.length * chunk + column % self.length)


@dataclass(frozen=True)
class StorageAxis:
    """One axis in memory: `(index[axis] // divisor) % modulus` of the logical index.

    Its stride is that of a dense array plus `pad` elements, rounded up to a multiple of `align`.
    The rows of its `swizzle` lie along the next slower axis.
    """

    axis: int
    divisor: int = 1
    modulus: int | None = None
    pad: int = 0
    align: int = 1
    vector: bool = False
    swizzle: Swizzle | None = None

    def index(self, indices: tuple[Expr, ...]) -> Expr:
        """The position on this axis of the element `indices`."""
        position = indices[self.axis] if self.divisor == 1 else indices[self.axis] // self.divisor
        return simplify(position if self.modulus is None else position % self.modulus)

    def extent(self, shape: tuple[Expr, ...]) -> Expr:
        """The length of this axis in an array of logical shape `shape`."""
        if self.modulus is not None:
            return simplify(ONE * self.modulus)
        return simplify((shape[self.axis] + (self.divisor - 1)) // self.divisor)


@dataclass(frozen=True)
class Layout:
    """Storage axes as the user numbers them, and their `order` from slowest to fastest.

    Statements always use logical indices, so a layout changes addresses and never meaning.
    """

    axes: tuple[StorageAxis, ...]
    order: tuple[int, ...]

    @staticmethod
    def row_major(rank: int) -> Layout:
        """C order, with no padding."""
        return Layout(tuple(StorageAxis(axis) for axis in range(rank)), tuple(range(rank)))


@dataclass(frozen=True)
class Array:
    """An argument or a temporary. A scalar that is written is an array of shape ().

    A shape that comes out negative at some sizes means an empty array. `is_input` holds if the
    kernel may read an element before writing it; a temporary is neither input nor output.
    `declared` are the axes whose lengths the source gives; the others were inferred.
    """

    name: str
    shape: tuple[Expr, ...]
    dtype: DType
    temporary: bool = False
    is_input: bool = False
    is_output: bool = False
    space: Space = Space.GLOBAL
    layout: Layout | None = None
    declared: frozenset[int] = field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        self.dtype.loaded()

    def at(self, *indices: Expr) -> Access:
        """The element with these indices."""
        return Access(self.name, indices, self.dtype)

    @cached_property
    def storage(self) -> Layout:
        """The layout, which is C order unless a step changed it."""
        return self.layout or Layout.row_major(len(self.shape))

    def strides(self) -> tuple[tuple[Expr, ...], Expr]:
        """The stride of each storage axis, and the length of the whole buffer, in elements."""
        return self._strides

    @cached_property
    def _strides(self) -> tuple[tuple[Expr, ...], Expr]:
        strides: dict[int, Expr] = {}
        span: Expr = ONE
        for number in reversed(self.storage.order):
            axis = self.storage.axes[number]
            stride = simplify((span + (axis.pad + axis.align - 1)) // axis.align * axis.align)
            strides[number] = stride
            span = simplify(stride * axis.extent(self.shape))
        return tuple(strides[number] for number in sorted(strides)), span

    def positions(self, indices: tuple[Expr, ...]) -> list[Expr]:
        """Where the element `indices` lies on each storage axis, slowest first."""
        axes = [self.storage.axes[number] for number in self.storage.order]
        places = [axis.index(indices) for axis in axes]
        for number, axis in enumerate(axes):
            if number and (swizzle := axis.swizzle):
                # A later step may have cut the rows, and no element may leave its row.
                extent = integer_value(axis.extent(self.shape))
                if extent and extent % (swizzle.length * swizzle.chunks) == 0:
                    places[number] = swizzle.moved(axes[number - 1].index(indices), places[number])
        return places

    def offset(self, indices: tuple[Expr, ...]) -> Expr:
        """Where the element `indices` lies in the buffer."""
        strides, _ = self.strides()
        total: Expr = ONE * 0
        for number, position in zip(self.storage.order, self.positions(indices), strict=True):
            total = total + position * strides[number]
        return simplify(total)
