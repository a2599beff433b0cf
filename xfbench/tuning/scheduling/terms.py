"""What a statement computes and touches at given sizes: the facts that the cost model uses."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from xfbench.analysis.work import Counter
from xfbench.ir.affine import integer_value, is_affine, linear
from xfbench.ir.expr import (
    Access,
    Call,
    Cast,
    Expr,
    Reduce,
    Var,
    is_operation,
    operation,
)
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import children, contains, free_variables
from xfbench.ir.types import DType
from xfbench.poly.accesses import Iterations
from xfbench.poly.bounds import constant_bounds
from xfbench.poly.sets import make_set, split_domain

#: What an operation costs, in additions. Another function costs `_FUNCTION`.
_PRICES = {"/": 5, "//": 10, "%": 10, "sqrt": 6, "rsqrt": 6, "**": 4, "fma": 1}
_PRICES |= dict.fromkeys(("min", "max", "abs", "floor", "ceil", "sign", "real", "imag"), 1)
_PRICES |= dict.fromkeys(("isnan", "isinf", "conj", "trunc", "rint", "copysign"), 1)
_FUNCTION, _ATOMIC = 20, 200


@dataclass(frozen=True)
class Stream:
    """An access, as the loops move it through memory.

    Attributes:
        strides: In elements, for each loop that it varies with. None where it is not linear.
        elements: How many it touches in all.
    """

    array: str
    writes: bool
    itemsize: int
    strides: Mapping[str, int | None]
    elements: int

    def is_contiguous(self, loop: str | None) -> bool:
        """Whether successive iterations of `loop` touch neighbouring elements."""
        return self.strides.get(loop or "") in (1, -1)

    def jumps(self, loop: str | None) -> bool:
        """Whether they touch elements that lie apart."""
        return self.strides.get(loop or "", 0) not in (0, 1, -1)


@dataclass(frozen=True)
class Term:
    """A statement without its reductions, or the body of one of those.

    Attributes:
        count: How often it is evaluated.
        operations: Its arithmetic, in additions. What is written twice counts once.
        reduced: The loops over which its values are combined.
        branching: The loops along which a condition varies, so that vectors go lane by lane.
    """

    statement: str
    loops: tuple[str, ...]
    count: int
    operations: float
    streams: tuple[Stream, ...]
    reduced: tuple[str, ...]
    branching: frozenset[str]

    @property
    def work(self) -> float:
        """Its operations and accesses in all."""
        return self.count * (self.operations + len(self.streams))

    @property
    def itemsize(self) -> int:
        """The bytes of its widest element."""
        return max((stream.itemsize for stream in self.streams), default=4)


def price(node: Expr) -> int:
    """What the operation at the top of `node` costs, in additions."""
    if isinstance(node, Cast) or not contains(node, Access, Var, Reduce):
        return 0
    return _PRICES.get(operation(node) or "", _FUNCTION if isinstance(node, Call) else 1)


class Survey:
    """Finds the terms of a kernel's statements, and the lengths of their loops."""

    def __init__(self, kernel: Kernel, sizes: Mapping[str, int]) -> None:
        self.counter = Counter(kernel, sizes)
        self.kernel = self.counter.kernel
        self._measured: dict[object, tuple[int, dict[str, int]]] = {}
        self.terms: dict[str, list[Term]] = {}
        #: For each statement, the length of each loop that data does not bound.
        self.extents: dict[str, dict[str, int]] = {}
        for statement in self.kernel.assignments:
            self.extents[statement.id] = {}
            own = Iterations.of(statement)
            self.terms[statement.id] = list(self._terms(statement, statement.value, own, ()))

    def _measure(self, at: Iterations, statement: Assignment) -> tuple[int, dict[str, int]]:
        key = at.loops, at.domain
        if key not in self._measured:
            points = make_set(at.loops, split_domain(at.domain, self.kernel)[0], ())
            ends = {
                loop: (0, 0) if points.empty else constant_bounds(points, number)
                for number, loop in enumerate(at.loops)
            }
            lengths = {loop: pair[1] - pair[0] + 1 for loop, pair in ends.items() if pair}
            self._measured[key] = self.counter.iterations(at, statement), lengths
        return self._measured[key]

    def _terms(
        self, statement: Assignment, value: Expr, at: Iterations, reduced: tuple[str, ...]
    ) -> Iterator[Term]:
        count, lengths = self._measure(at, statement)
        self.extents[statement.id] |= lengths
        nodes: dict[Expr, None] = {}
        stack = [value]
        while stack:
            if (node := stack.pop()) not in nodes and not is_affine(node, self.kernel.integers):
                nodes[node] = None
                stack += () if isinstance(node, Reduce) else children(node)
        uses = [(node, False) for node in nodes if isinstance(node, Access)]
        uses += [] if reduced else [(statement.target, True)]
        streams = (self._stream(node, writes, lengths) for node, writes in uses if node.indices)
        arithmetic = (node for node in nodes if children(node) and not isinstance(node, Access))
        tests = [node for node in nodes if children(node) and node.dtype is DType.BOOL]
        tests += [
            condition
            for condition in at.conditions
            if not is_operation(condition, "<", "<=", ">", ">=", "==")
        ]
        varying = (at.loops if contains(test, Access) else free_variables(test) for test in tests)
        is_atomic = statement.atomic and not reduced
        yield Term(
            statement.id,
            at.loops,
            count,
            bool(reduced) + sum(map(price, arithmetic)) + _ATOMIC * is_atomic,
            tuple(streams),
            reduced,
            frozenset(at.loops if is_atomic else (loop for loops in varying for loop in loops)),
        )
        for node in nodes:
            if isinstance(node, Reduce):
                yield from self._terms(statement, node.body, at.inside(node, statement), node.loops)

    def _stream(self, access: Access, writes: bool, lengths: Mapping[str, int]) -> Stream:
        array = self.kernel.arrays[access.name]
        strides: dict[str, int | None] = {}
        for atom, factor in linear(array.offset(access.indices)).terms.items():
            for loop in free_variables(atom):
                strides[loop] = factor if isinstance(atom, Var) and loop not in strides else None
        elements = math.prod(lengths.get(loop, 16) for loop in strides)
        whole = integer_value(array.strides()[1]) or elements
        return Stream(access.name, writes, array.dtype.itemsize, strides, min(elements, whole))
