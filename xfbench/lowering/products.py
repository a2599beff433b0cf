"""A nest of the emitted tree as a sum of products, and expressions as the lanes of warps see them.

The core trusts this. A group's shape and such a nest's loops are constants, so whatever depends on
them alone is computed for each of their values.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.caching import cached
from xfbench.ir.affine import integer_value, is_affine, is_affine_condition, slack
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Select,
    Unary,
    Var,
    all_of,
    compare,
    convert,
    is_operation,
    operands,
    operator_of,
)
from xfbench.ir.instructions import LANES, Fragment, Instruction, Load, narrowest
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import LOCAL_AXES
from xfbench.ir.traverse import accesses, children, free_variables, map_children, substitute
from xfbench.ir.types import INDEX, DType
from xfbench.lowering.emitted import Assign, For, Function, If, Node, walk

Table = NDArray[Any]
#: In a template, a number from the table.
HOLE = Var("#")


class Mismatch(Exception):
    """Why a nest is not an instruction's, as the end of a sentence."""


def require(holds: object, reason: str) -> None:
    """Raise `Mismatch` unless it `holds`."""
    if not holds:
        raise Mismatch(reason)


def _computed(expr: Expr, values: Mapping[str, Table]) -> Any:
    """An expression in whole numbers, for arrays of values."""
    parts = [_computed(child, values) for child in children(expr)]
    match expr:
        case Var(name):
            return values[name]
        case Const(value):
            return value
        case Select():
            return np.where(*parts)
        case Binary() | Unary() | Call() if exact := operator_of(expr).exact:
            return np.asarray(np.frompyfunc(exact, len(parts), 1)(*parts), np.int64)
    raise Mismatch(f"`{expr}` is no whole number")


def _terms(expr: Expr, factor: int = 1) -> Iterator[tuple[int, Expr]]:
    """The terms of an index. Unlike `linear`, this leaves what is inside them as it is."""
    match expr:
        case Binary("+" | "-" as op, left, right):
            yield from _terms(left, factor)
            yield from _terms(right, factor if op == "+" else -factor)
        case Binary("*", Const(int(number)), other) | Binary("*", other, Const(int(number))):
            yield from _terms(other, factor * number)
        case Unary("-", operand):
            yield from _terms(operand, -factor)
        case _:
            yield factor, expr


def _template(expr: Expr, values: Mapping[str, Table], found: list[Any]) -> Expr:
    """`expr` with a `HOLE` at the end of each index. What fills them is added to `found`."""

    def inside(node: Expr, found: list[Any]) -> Expr:
        if isinstance(node, Cast) and node.operand.dtype.is_half:
            node = Cast(node.dtype, node.operand, True)
        return map_children(node, lambda child: _template(child, values, found))

    if expr.dtype is not INDEX:
        return inside(expr, found)
    number, others = 0, []
    for factor, term in _terms(expr):
        if is_affine(term, values):
            number = number + factor * _computed(term, values)
        else:
            own: list[Any] = []
            others.append((factor * inside(term, own), own))
    others.sort(key=lambda other: repr(other[0]))
    found += [*(each for _, own in others for each in own), number]
    return sum((term for term, _ in others), ZERO) + HOLE if others else HOLE


@dataclass(frozen=True)
class Spread:
    """An expression in many places. Where the rows of `table` are equal, so are its values.

    The axes of the table are the warp, the lane, two for loops, and the holes of `template`.
    """

    template: Expr
    table: Table

    def is_shared_by(self, items: int) -> bool:
        """Whether it is the same in each run of so many work items."""
        runs = self.table.reshape(len(self.table) * LANES // items, items, *self.table.shape[2:])
        return bool((runs == runs[:, :1]).all())


class Warps:
    """The work items of one group of `function`."""

    def __init__(self, kernel: Kernel, function: Function) -> None:
        self.kernel, self.function = kernel, function
        self.shape = [integer_value(function.grid.get(axis, ONE)) or 0 for axis in LOCAL_AXES]
        count = math.prod(self.shape)
        require(
            0 < count <= 1024 and count % LANES == 0,
            f"a work-group must have a constant multiple of {LANES} work items, at most 1024, and "
            f"it has {' x '.join(str(function.grid.get(axis, ONE)) for axis in LOCAL_AXES)}",
        )
        ids = np.unravel_index(np.arange(count).reshape(-1, LANES, 1, 1), self.shape, order="F")
        self.ids: dict[str, Table] = dict(zip(LOCAL_AXES, ids, strict=True))
        self._local = {name: function.definitions[name] for name in function.local_loops()}
        nodes = list(walk(function.body))
        self._written = {node.target.name for node in nodes if isinstance(node, Assign)}
        loops = {node.loop for node in nodes if isinstance(node, For)}
        require(loops.isdisjoint(self._local), "a loop has the name of one over work items")

    def spread(self, expr: Expr, loops: Mapping[str, Table] = {}) -> Spread:
        """`expr` in each lane, and at the values of `loops`. Private memory is not told apart."""
        values, found = {**self.ids, **loops}, list[Any]()
        template = _template(substitute(expr, self._local), values, found)
        shape = np.broadcast_shapes(*(each.shape for each in values.values()))
        table = np.empty((*shape, len(found)), np.int64)
        for number, column in enumerate(found):
            table[..., number] = column
        return Spread(template, table)

    def is_uniform(self, expr: Expr, loops: Mapping[str, Table] = {}, count: int = 1) -> bool:
        """Whether all lanes of `count` neighbouring warps get one value for a bound or a guard."""
        arrays = (self.kernel.arrays[access.name] for access in accesses(expr))
        if any(array.space.on_chip or array.name in self._written for array in arrays):
            return False
        for part in operands(substitute(expr, self._local), "and"):
            part = Select(part, ONE, ZERO) if is_affine_condition(part, self.ids) else part
            if not self.spread(part, loops).is_shared_by(count * LANES):
                return False
        return True

    def is_multiple(self, index: Expr, length: int) -> bool:
        """Whether `index` is a multiple of `length` in every lane."""
        found = self.spread(index)
        factors = [factor for factor, term in _terms(found.template) if term not in (ZERO, HOLE)]
        return not (found.table[..., -1] % length).any() and not math.gcd(*factors) % length

    def rows(self, load: Load, start: Access, axis: int) -> Spread:
        """What `load` puts into each slot, where a lane's address is that of `start`."""
        array = self.kernel.arrays[start.name]
        require(array.space is Space.LOCAL and not accesses(start)[1:], "a row is not local")
        require(array.dtype.itemsize == 4 // load.d.packing, "a row has another type")
        require(0 <= axis < len(start.indices), "a row lies along no axis")
        aligned = self.is_multiple(start.indices[axis], load.run)
        require(aligned and _has_runs(array, axis, load.run), "a row is not one aligned piece")
        indices = list(start.indices)
        indices[axis] += Var("#offset")
        whole = self.spread(array.at(*indices), {"#offset": np.arange(load.run).reshape(-1, 1)})
        source, offset = elements(load.d)
        return Spread(whole.template, whole.table[:, source, offset])


def offsets(array: Array) -> Table | None:
    """Where each element lies, if the shape is constant and small."""
    shape = [integer_value(length) or 0 for length in array.shape]
    names = [f"#{number}" for number in range(len(shape))]
    offset = array.offset(tuple(map(Var, names)))
    if min(shape) <= 0 or math.prod(shape) > 2**20 or not free_variables(offset) <= {*names}:
        return None
    values = dict(zip(names, np.indices(shape, sparse=True), strict=True))
    return np.broadcast_to(_computed(offset, values), shape)


@cached(64)
def _has_runs(array: Array, axis: int, run: int) -> bool:
    """Whether the layout keeps each aligned run along `axis` aligned, and in one piece."""
    if (found := offsets(array)) is None or found.shape[axis] < run:
        return False
    runs = np.moveaxis(found, axis, -1)[..., : found.shape[axis] // run * run].reshape(-1, run)
    return bool((runs == runs[:, :1] // run * run + np.arange(run)).all())


def elements(fragment: Fragment) -> Table:
    """The two indices of the element in each lane and slot."""
    found = np.empty((2, LANES, fragment.slots), int)
    for element, holder in fragment.holders.items():
        found[:, *holder] = element
    return found


@cached()
def sources(instruction: Instruction, factor: Fragment) -> tuple[Table, Table]:
    """For each lane, slot of `c` and `k`: the lane and the slot that hold that term's `factor`."""
    c, found = instruction.c, []
    for lane, slot, k in np.ndindex(LANES, c.slots, instruction.extents["k"]):
        at = dict(zip(c.axes, c.element(lane, slot), strict=True), k=k)
        found.append(factor.holders[at[factor.axes[0]], at[factor.axes[1]]])
    lanes, slots = np.transpose(found).reshape(2, LANES, c.slots, -1)
    readers = {(holder, number // lanes[0].size) for number, holder in enumerate(found)}
    require(min(Counter(holder for holder, _ in readers).values()) > 1, "its lanes share nothing")
    return lanes, slots


def _fits(expr: Expr, dtype: DType) -> bool:
    """Whether each value of `expr` is one of `dtype`."""
    if isinstance(expr, Select):
        return _fits(expr.then, dtype) and _fits(expr.otherwise, dtype)
    if is_operation(expr, "-") and isinstance(expr, Unary):
        return _fits(expr.operand, dtype)
    is_trivial = isinstance(expr, Const) and expr.value in (0, 1)
    return is_trivial or dtype in (expr.dtype, narrowest(expr).dtype)


def _factors(node: Assign) -> tuple[Expr, Expr]:
    match node.value:
        case Binary("+", cell, Binary("*", x, y)) | Call("fma", (x, y, cell)) if (
            cell == node.target
        ):
            return x, y
        case Binary("+", Binary("*", x, y), cell) if cell == node.target:
            return x, y
        case Binary("-", cell, Binary("*", x, y)) if cell == node.target:
            return -x, y
    raise Mismatch(f"statement {node.statement!r} does not add one product to `{node.target.name}`")


class Product:
    """The nest `loop` as `target += x*y` at each of `points`, for each `k` of the instruction.

    Where a guard ends the sum early, both `factors` are 0. Unless `reached` holds, no term is left.
    """

    def __init__(self, warps: Warps, loop: For, instruction: Instruction) -> None:
        self.warps, depth = warps, instruction.extents["k"]
        guards: list[Expr] = []
        loops: dict[str, range] = {}
        node: Node = loop
        while isinstance(node, For | If):
            alone = len(node.body) == 1 and not getattr(node, "otherwise", ())
            require(alone, "it must hold one statement, and holds several")
            if isinstance(node, If):
                guards += operands(node.condition, "and")
            else:
                ends = map(integer_value, (node.lower, node.upper))
                require(None not in ends and node.values(), f"{node.loop!r} has no fixed length")
                require(node.loop not in loops, f"{node.loop!r} stands in itself")
                loops[node.loop] = node.values()
            node = node.body[0]
        if not isinstance(node, Assign) or node.atomic:
            raise Mismatch("it must hold one statement, which is not atomic")
        k, steps = Var(loop.loop), loops.pop(loop.loop)
        require(steps.step == 1 and len(steps) <= depth, f"its length must be {depth}")
        guards += [compare(k, "<", steps.stop)] * (len(steps) < depth)
        require(math.prod(map(len, loops.values())) <= 512, "a lane has more than 512 sums")
        points = (each.reshape(-1, 1) for each in np.meshgrid(*loops.values(), indexing="ij"))
        #: The values of the inner loops at each point; and with them, those of `k`.
        self.points: dict[str, Table] = dict(zip(loops, points, strict=True))
        self.terms = {**self.points, loop.loop: steps.start + np.arange(depth)}
        for guard in guards:
            form = slack(guard) if is_affine_condition(guard, free_variables(guard)) else None
            ends_sum = form is not None and form.terms.pop(k, 0) <= 0
            require(
                form is not None
                and ends_sum
                and free_variables(form.expr()).isdisjoint(self.terms)
                and warps.is_uniform(guard, self.terms),
                f"`{guard}` leaves out part of a tile. Fetch the tiles, and use round_up_tiles",
            )
        self.reached = substitute(all_of(guards), {k.name: Const(steps.start)})
        self.target, factors = node.target, _factors(node)
        self._check(instruction, factors, k.name)
        zero = convert(ZERO, node.target.dtype)
        self.factors = [Select(all_of(guards), x, zero) if guards else x for x in factors]

    def _check(self, instruction: Instruction, factors: tuple[Expr, Expr], k: str) -> None:
        target, a, c = self.target, instruction.a.dtype, instruction.c.dtype
        require(
            all(x.dtype == c and _fits(x, a) for x in factors) and target.dtype == c,
            f"it multiplies {a} and sums in {c}, and the nest multiplies "
            f"{' by '.join(narrowest(x).dtype for x in factors)} and sums in {target.dtype}",
        )
        for read in (read for x in (*factors, *target.indices) for read in accesses(x)):
            require(read.name != target.name, f"the nest writes `{read.name}`, which it reads")
        for read in (read for x in factors for read in accesses(x)):
            require(
                self.warps.kernel.arrays[read.name].space is not Space.PRIVATE,
                f"`{read.name}` is private, and the lanes must share the factors: make it local",
            )
        # Two points have two cells if an index differs in its last hole alone.
        indices = (self.warps.spread(index, self.points).table for index in target.indices)
        telling = [x[..., -1] for x in indices if (x[..., :-1] == x[:, :, :1, :, :-1]).all()]
        cells = np.concatenate([np.zeros_like(self.cells.table[..., :1].sum(-1)), *telling], -1)
        items = cells.reshape(-1, *cells.shape[2:])
        distinct = all(len({*map(bytes, own)}) == len(own) for own in np.unique(items, axis=0))
        require(
            distinct and k not in free_variables(target),
            f"`{target.name}` needs an element for each iteration inside {k!r}, and cannot use it",
        )

    @cached_property
    def cells(self) -> Spread:
        """The target at each point."""
        return self.warps.spread(self.target, self.points)
