"""The data on which a witness is run."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from xfbench.ir.expr import Binary, Cast, Const, Expr, as_written, is_operation
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.traverse import accesses, children, free_variables, walk
from xfbench.ir.types import BOOL, DType
from xfbench.verify.core.model import Scope, Side

#: The ranges of the data in successive trials. Only the last serves for loop bounds in data.
_RANGES = ((1, 99), (-9, 9), (0, 2))
_DIAGONAL = 32

#: An array, whose copy of it, and an element.
Cell = tuple[str, tuple[int, ...], tuple[int, ...]]


@dataclass(frozen=True)
class Data:
    """A number for every cell: one in the range, or more often one of `edges` if there are any.

    With `definite`, matrices are symmetric with a heavy diagonal, so factorisations stay finite.
    With `has_nan`, nearly all floating-point numbers are NaN. With `is_wide`, integers are any of
    their type, and in the first trial near the greatest. Those of the arrays `indices` are taken
    modulo `length`, and counted from `first`.
    """

    trial: int
    low: int
    high: int
    edges: tuple[float, ...] = ()
    definite: bool = False
    has_nan: bool = False
    is_wide: bool = False
    indices: frozenset[str] = frozenset()
    length: int = 1
    first: int = 0

    def draw(self, cell: Cell, dtype: DType) -> complex:
        """The number for this cell, which is the same each time."""
        name, owner, index = cell
        if name in self.indices and dtype.is_integer:
            number = replace(self, indices=frozenset()).draw(cell, dtype).real
            return self.first + number % self.length
        if self.definite and len(index) > 1 and dtype.is_inexact:
            mirrored = name, owner, (*index[:-2], *sorted(index[-2:]))
            plain = replace(self, definite=False).draw(mirrored, dtype)
            return plain + _DIAGONAL * (index[-1] == index[-2])
        draw = random.Random(f"{self.trial}{cell}")
        if dtype is BOOL:
            return draw.random() < 0.5
        if self.has_nan and dtype.is_inexact and draw.random() < 0.9:
            return math.nan
        if self.is_wide and dtype.is_integer:
            least, greatest = dtype.range
            return draw.randint(least if self.trial else greatest - greatest // 8, greatest)
        if self.edges and draw.random() < 0.85:
            # Each trial favours one edge, since a race needs two cells that pass the same test.
            favourite = self.edges[self.trial % len(self.edges)]
            edge = favourite if draw.random() < 0.7 else draw.choice(self.edges)
            return edge if dtype.is_inexact else math.floor(edge)
        if dtype.is_inexact and self.high > 2:
            real, imaginary = (draw.uniform(self.low, self.high) / self.high * 2 for _ in "ri")
            return complex(real, imaginary) if dtype.is_complex else real
        return draw.randint(self.low, self.high)


def samples(scopes: Sequence[Scope], trials: int) -> Iterator[Data]:
    """Data for `trials` runs, and for as many again where small numbers would miss a case."""
    if any(s.guards and not s.where(*s.conditions).bounded for s in scopes):
        yield from (Data(trial, *_RANGES[-1]) for trial in range(trials))
        return
    yield from (Data(trial, *_RANGES[trial % len(_RANGES)]) for trial in range(trials))
    if edges := tuple(sorted({edge for scope in scopes for edge in _edges(scope)})):
        yield from (Data(trial, *_RANGES[0], edges) for trial in range(trials))
    floats = [scope for scope in scopes if scope.dtype.is_inexact]
    if any(len(scope.target.indices) > 1 for scope in floats):
        yield Data(0, *_RANGES[0], definite=True)
    # Only `min` and `max` drop a NaN, so only there can one tell two kernels apart.
    if any(is_operation(node, "min", "max") for scope in floats for node in walk(scope.value)):
        yield from (Data(trial, *_RANGES[0], has_nan=True) for trial in range(min(trials, 2)))


def extremes(scopes: Sequence[Scope]) -> Iterator[Data]:
    """Data that shows up a change of type or of a test: any integers, and NaN."""
    if any(s.guards and not s.where(*s.conditions).bounded for s in scopes):
        return
    outputs = [s.dtype for s in scopes if not s.side.arrays[s.target.name].temporary]
    # Beside such numbers, rounding alone would make floating-point results differ.
    if not any(dtype.is_inexact for dtype in outputs):
        yield from (Data(trial, *_RANGES[0], is_wide=True) for trial in range(3))
    tests = (node for s in scopes for part in (*s.guards, s.value) for node in walk(part))
    if any(is_operation(t, *COMPARISONS) and children(t)[0].dtype.is_inexact for t in tests):
        yield Data(0, *_RANGES[0], has_nan=True)


def narrowed(data: Data, side: Side, length: int) -> Iterator[Data]:
    """`data`, and then with the side's indices from data below `length`, half of it, and so on."""
    yield data
    names = index_inputs(side)
    for halvings in range(length.bit_length() if names else 0):
        yield replace(data, indices=names, length=length >> halvings)


def index_inputs(side: Side) -> frozenset[str]:
    """The arguments that indices are computed from."""
    indices = (i for uses in side.uses.values() for use in uses for i in use.written.indices)
    return frozenset(n for i in indices if accesses(i) for n in inputs_of(i, side) if n)


def inputs_of(expr: Expr, side: Side) -> set[str]:
    """The arguments that `expr` is computed from, or "" alone if there are none."""
    seen: set[str] = set()
    pending = [expr]
    while pending:
        part = pending.pop()
        names = {access.name for access in accesses(part)} - seen
        seen |= names | (free_variables(part) & side.kernel.scalars.keys())
        pending += (
            w.value for n in names if side.arrays[n].temporary for w in side.writers.get(n, ())
        )
    return {n for n in seen if n not in side.arrays or not side.arrays[n].temporary} or {""}


def _edges(scope: Scope) -> Iterator[float]:
    """Numbers around those that data is compared with, and just past what a narrow copy holds."""
    for node in (node for part in (*scope.guards, scope.value) for node in walk(part)):
        if isinstance(node, Binary) and node.op in COMPARISONS:
            numbers = () if scope.is_affine_condition(node) else map(_large, children(node))
            yield from (n + step for n in numbers if n for step in (-1, 0, 1))
    narrow, wide = scope.dtype, as_written(scope.value).dtype
    if narrow.is_integer and wide.is_integer and narrow.range[1] < wide.range[1]:
        yield narrow.range[1] + 2


def _large(expr: Expr) -> float | None:
    """The value of a literal that the usual data does not come near."""
    expr = expr.operand if isinstance(expr, Cast) else expr
    if not isinstance(expr, Const) or isinstance(expr.value, complex):
        return None
    return expr.value if 2 <= abs(expr.value) < 2**62 else None
