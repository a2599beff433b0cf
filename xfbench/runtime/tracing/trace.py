"""Every access that the emitted code makes at some sizes, in order.

The tree is walked once for a whole table of iterations, and times are counted afterwards. Only a
loop that writes what an index or a condition reads has to go one iteration at a time.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench import backends, limits
from xfbench.backends.layout import logical_shape
from xfbench.caching import cached
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Expr, all_of, operands
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Axis
from xfbench.ir.traverse import accesses, free_variables, map_guarded
from xfbench.ir.types import INDEX
from xfbench.lowering import emitted
from xfbench.lowering.emitted import Assign, Code, For, Function, If, Node
from xfbench.runtime.checking.cases import make_inputs
from xfbench.runtime.interpreter.expressions import Translator
from xfbench.runtime.interpreter.memory import Store
from xfbench.runtime.interpreter.state import Budget, Lanes, Run

Column = NDArray[np.int64]
#: In `Trace.array`, a barrier or the start of a work-group; in `Trace.element`, out of bounds.
NONE = -1
#: A detailed trace takes so many times the room.
_DETAIL = 8
#: A larger private array fits the registers of no device, and so lies in memory.
_REGISTER_BYTES = 2048


@dataclass(frozen=True)
class Trace:
    """One row for each access. Groups run one after another, and their work items in lockstep.

    Attributes:
        code: With its loops rolled. `node` counts in `walk(code.body)`.
        arrays: The names that `array` counts in.
        time: The same for all that work items and vector lanes do together.
        site: Tells apart the accesses of one node.
        element: In the logical array, in C order. `offset` is the place in its buffer.
        loops: The value of each loop of the statement, if they were asked for.
        on_data: Whether indices or conditions read data, which was then random.
    """

    code: Code
    sizes: Mapping[str, int]
    arrays: tuple[str, ...]
    time: Column
    node: Column
    site: Column
    group: Column
    item: Column
    array: Column
    element: Column
    offset: Column
    writes: Column
    loops: Mapping[str, Column]
    on_data: bool


@limits.timed("Tracing")
def trace(
    kernel: Kernel, sizes: Mapping[str, int], detailed: bool = False, groups: int | None = None
) -> Trace:
    """Follow the kernel at `sizes`. Registers and the loops are kept only if `detailed`.

    With `groups`, only so many work-groups run along each axis of a launch.
    """
    code = backends.build(kernel, sizes).rolled()
    tracer = _Tracer(code, sizes, detailed, groups)
    values: dict[str, Any] = dict(sizes)
    if tracer.steering:
        inputs = make_inputs(kernel, sizes)
        tracer.inputs = {name: data for name, data in inputs.items() if name in kernel.arrays}
        values |= {name: inputs[name] for name in kernel.scalars}
    with np.errstate(all="ignore"):
        tracer.body(tracer.tree, _Rows(1, values))
    return tracer.result()


@dataclass(eq=False)
class _Place:
    """A node in its place in the tree. Each of its `turns` takes `period`, from `start` on."""

    node: Node
    number: int
    branches: list[list[_Place]]
    turns: int = 1
    start: int = 0
    period: int = 0


def _places(body: Iterable[Node], numbers: Iterator[int]) -> list[_Place]:
    def place(node: Node) -> _Place:
        number = next(numbers)
        bodies = [getattr(node, name) for name in ("body", "otherwise") if hasattr(node, name)]
        return _Place(node, number, [_places(inner, numbers) for inner in bodies])

    return list(map(place, body))


def _schedule(places: Iterable[_Place], start: int) -> int:
    """Give each node a tick of its own and room for its longest run, and say when all end."""
    for place in places:
        place.start = start
        inner = (child for branch in place.branches for child in branch)
        place.period = _schedule(inner, start + 1) - start
        start += place.period * place.turns
    return start


@dataclass(frozen=True)
class _Rows:
    """A table of iterations. A column that is the same in all rows may be a number."""

    length: int
    values: dict[str, Any]
    turns: dict[_Place, Any] = field(default_factory=dict)
    group: Any = 0
    item: Any = 0
    #: Which copy of local and of private memory a row has.
    copies: dict[Space, Any] = field(default_factory=dict)

    def take(self, chosen: Column) -> _Rows:
        def pick(column: Any) -> Any:
            return column[chosen] if np.ndim(column) else column

        def each(columns: Mapping[Any, Any]) -> dict[Any, Any]:
            return {key: pick(column) for key, column in columns.items()}

        parts = each(self.values), each(self.turns), pick(self.group), pick(self.item)
        return _Rows(len(chosen), *parts, each(self.copies))

    def where(self, mask: Any) -> _Rows:
        return self if np.all(mask) else self.take(np.flatnonzero(self.column(mask)))

    def column(self, value: Any) -> NDArray[Any]:
        return np.broadcast_to(value, self.length)

    def repeated(self, counts: Any) -> tuple[_Rows, Column]:
        """Each row so many times, and the number of each repetition."""
        counts = self.column(counts)
        _enforce(int(counts.sum(dtype=float)))
        origin = np.repeat(np.arange(self.length), counts)
        return self.take(origin), np.arange(len(origin)) - (np.cumsum(counts) - counts)[origin]

    def bound(self, **values: Any) -> _Rows:
        return replace(self, values=self.values | values)

    def turning(self, place: _Place, turn: Any) -> _Rows:
        place.turns = max(place.turns, int(np.max(turn, initial=0)) + 1)
        return replace(self, turns=self.turns | {place: turn})


def _enforce(count: int, share: int = 1) -> None:
    what = "These sizes are too large to simulate. The number of accesses"
    limits.enforce(what, count, limits.TRACED_ACCESSES // share)


def _guarded(expr: Expr, kernel: Kernel) -> list[tuple[Expr, tuple[Expr, ...]]]:
    """The children that read memory, each with what must hold for it to be evaluated.

    To follow a choice on computed values would be to run the kernel, so both its sides count.
    """
    found: list[tuple[Expr, tuple[Expr, ...]]] = []

    def note(child: Expr, guards: tuple[Expr, ...]) -> Expr:
        found.append((child, tuple(g for g in guards if not _reads(g) & kernel.written)))
        return child

    map_guarded(expr, note)
    return [(child, guards) for child, guards in found if accesses(child)]


def _deciding(expr: Expr, kernel: Kernel) -> Iterator[Expr]:
    """The parts of `expr` that decide which elements it touches."""
    yield from expr.indices if isinstance(expr, Access) else ()
    for child, guards in _guarded(expr, kernel):
        yield from (*guards, *_deciding(child, kernel))


def _steering(code: Code) -> set[str]:
    """The arrays and scalars on whose values the accesses depend.

    A test of computed values is followed only if it decides some of those.
    """
    kernel, nodes = code.program.kernel, list(emitted.walk(code.body))
    parts = [e for n in nodes if isinstance(n, For) for e in emitted.expressions_of(n)]
    tests = (part for n in nodes if isinstance(n, If) for part in operands(n.condition, "and"))
    parts += [test for test in tests if not _reads(test) & kernel.written]
    parts += [part for e in emitted.expressions_in(code.body) for part in _deciding(e, kernel)]
    found: set[str] = set()
    for part in parts:
        found |= free_variables(part) & kernel.scalars.keys()
        for name in _reads(part) - found:
            found.add(name)
            deciding = (n for n in nodes if isinstance(n, Assign | If) and name in _targets([n]))
            parts += [emitted.expressions_of(node)[-1] for node in deciding]
    return found


def _reads(expr: Expr) -> set[str]:
    return {access.name for access in accesses(expr)}


def _targets(body: Iterable[Node]) -> set[str]:
    return {node.target.name for node in emitted.walk(body) if isinstance(node, Assign)}


class _Tracer:
    def __init__(
        self, code: Code, sizes: Mapping[str, int], detailed: bool, groups: int | None
    ) -> None:
        self.code, self.sizes, self.detailed, self.groups = code, sizes, detailed, groups
        self.arrays = code.program.kernel.arrays
        self.numbers = {name: number for number, name in enumerate(self.arrays)}
        self.shapes = {name: logical_shape(a.shape, sizes) for name, a in self.arrays.items()}
        self.tree = _places(code.body, iter(range(2**62)))
        self.steering = _steering(code)
        self.inputs: dict[str, Any] = {}
        self.memory: dict[str, NDArray[Any]] = {}
        self.translate = cached(4096)(Translator(frozenset()).value)
        self.records: list[tuple[_Place, _Rows, dict[str, Any]]] = []
        self.count = self.visits = self.site = 0

    def value(self, expr: Expr, rows: _Rows) -> Any:
        memory = {access.name: self.store(access.name, rows) for access in accesses(expr)}
        return self.translate(expr)(Lanes(Run(memory, Budget()), rows.values))[0]

    def store(self, name: str, rows: _Rows) -> Store:
        array, shape = self.arrays[name], self.shapes[name]
        size = max(1, math.prod(shape))
        copy = rows.copies.get(array.space, 0)
        data = self.memory.get(name, np.ravel(self.inputs.get(name, ())).astype(array.dtype))
        if (missing := (int(np.max(copy)) + 1) * size - len(data)) > 0:
            _enforce(missing)
            data = np.pad(data, (0, missing))
        self.memory[name] = data
        return Store(name, shape, data, base=copy * size)

    def body(self, places: list[_Place], rows: _Rows) -> None:
        for place in places if rows.length else ():
            self.visits += 1
            what = "These sizes are too large to follow the data. The number of steps"
            limits.enforce(what, self.visits, limits.TRACED_STEPS)
            node, self.site = place.node, 0
            if isinstance(node, Assign):
                self.assign(place, node, rows)
                continue
            for expr in emitted.expressions_of(node):
                self.reads(place, expr, rows)
            if isinstance(node, Function):
                self.launch(place, node, rows)
            elif isinstance(node, For):
                self.loop(place, node, rows)
            elif isinstance(node, If):
                self.branch(place, node, rows)
            else:
                self.record(place, rows.where(rows.item == 0))

    def launch(self, place: _Place, node: Function, rows: _Rows) -> None:
        def spread(rows: _Rows, axes: Iterable[Axis]) -> tuple[_Rows, Any]:
            def extents(rows: _Rows) -> dict[Axis, Any]:
                used = (axis for axis in axes if axis in node.grid)
                most = self.groups if axes == GROUP_AXES else None
                return {axis: np.clip(self.value(node.grid[axis], rows), 0, most) for axis in used}

            _enforce(int(np.max(math.prod(map(np.float64, extents(rows).values())), initial=0)))
            rows, number = rows.repeated(math.prod(extents(rows).values()))
            rest = number
            for axis, extent in extents(rows).items():
                rest, own = np.divmod(rest, extent)
                rows = rows.bound(**{axis: own})
            return rows, number

        rows, group = spread(rows.bound(**dict.fromkeys(GROUP_AXES + LOCAL_AXES, 0)), GROUP_AXES)
        rows = replace(rows.turning(place, group), group=group)
        self.record(place, rows)
        rows, item = spread(replace(rows, copies={Space.LOCAL: np.arange(rows.length)}), LOCAL_AXES)
        rows = replace(rows, item=item, copies=rows.copies | {Space.PRIVATE: np.arange(len(item))})
        for loop, value in node.definitions.items():
            rows = rows.bound(**{loop: self.value(value, rows)})
        self.body(place.branches[0], rows)

    def branch(self, place: _Place, node: If, rows: _Rows) -> None:
        tests = operands(node.condition, "and")
        known = {*self.steering, *rows.values}
        followed = [t for t in tests if _reads(t) <= self.steering and free_variables(t) <= known]
        holds = self.value(all_of(followed), rows)
        self.body(place.branches[0], rows.where(holds))
        self.body(place.branches[1], rows.where(~holds) if followed == tests else rows)

    def loop(self, place: _Place, node: For, rows: _Rows) -> None:
        lower, upper = self.value(node.lower, rows), self.value(node.upper, rows)
        counts = np.maximum((upper - lower) // node.step + 1, 0)
        rows = rows.bound(**{node.loop: lower})
        batches: Iterable[tuple[_Rows, Any]]
        if self.steering.isdisjoint(_targets(node.body)):
            batches = [rows.repeated(counts)]
        else:
            batches = ((rows.where(counts > turn), turn) for turn in range(int(np.max(counts))))
        for batch, turn in batches:
            batch = batch.bound(**{node.loop: batch.values[node.loop] + turn * node.step})
            together = node.mode == "vector"
            self.body(place.branches[0], batch if together else batch.turning(place, turn))

    def assign(self, place: _Place, node: Assign, rows: _Rows) -> None:
        for part in (node.value, *node.target.indices):
            self.reads(place, part, rows)
        self.access(place, node.target, rows, writes=True)
        if node.target.name in self.steering:
            value, store = self.value(node.value, rows), self.store(node.target.name, rows)
            offset = store.locate([self.value(index, rows) for index in node.target.indices], True)
            store.data[rows.column(offset)] = value

    def reads(self, place: _Place, expr: Expr, rows: _Rows) -> None:
        for child, guards in _guarded(expr, self.code.program.kernel):
            reached = rows.where(self.value(guards[0], rows)) if guards else rows
            if reached.length:
                self.reads(place, child, reached)
        if isinstance(expr, Access):
            self.access(place, expr, rows, writes=False)

    def access(self, place: _Place, access: Access, rows: _Rows, writes: bool) -> None:
        array = self.arrays[access.name]
        size = math.prod(self.shapes[access.name]) * array.dtype.itemsize
        if array.space == Space.PRIVATE and size <= _REGISTER_BYTES and not self.detailed:
            return
        element, inside = 0, True
        for index, extent in zip(access.indices, self.shapes[access.name], strict=True):
            position = self.value(index, rows)
            element = element * extent + position
            inside = inside & (position >= 0) & (position < extent)
        offset = self.value(array.offset(access.indices), rows) if array.layout else element
        self.site += 1
        own = {"element": np.where(inside, element, NONE), "offset": offset, "writes": writes}
        self.record(place, rows, array=self.numbers[access.name], site=self.site, **own)

    def record(self, place: _Place, rows: _Rows, **columns: Any) -> None:
        self.count += rows.length
        _enforce(self.count, _DETAIL if self.detailed else 1)
        if self.detailed:
            node = place.node
            own = node.bindings.items() if isinstance(node, Assign) else ()
            loops = {loop: self.value(value, rows) for loop, value in own if value.dtype is INDEX}
            columns["loops"] = loops
        self.records.append((place, replace(rows, values={}, copies={}), columns))

    def result(self) -> Trace:
        limits.enforce("The length of the trace", _schedule(self.tree, 0), 2**62)
        defaults = {"site": 0, "array": NONE, "element": NONE, "offset": 0, "writes": False}
        tables: list[tuple[_Rows, dict[str, Any]]] = []
        for place, rows, columns in self.records:
            time = place.start + sum(turn * outer.period for outer, turn in rows.turns.items())
            shared = {"time": time, "node": place.number, "group": rows.group, "item": rows.item}
            tables.append((rows, defaults | shared | columns))

        def joined(parts: Iterable[tuple[_Rows, Any]]) -> Column:
            columns = [np.zeros(0, np.int64), *(rows.column(part) for rows, part in parts)]
            return np.concatenate(columns, dtype=np.int64)

        names = ("time", "node", "site", "group", "item", "array", "element", "offset", "writes")
        found = {name: joined((rows, own[name]) for rows, own in tables) for name in names}
        # The sort is stable, so the accesses of a node stay in the order in which it makes them.
        order = np.argsort(found["time"], kind="stable")
        loops = {
            loop: joined((rows, own["loops"].get(loop, 0)) for rows, own in tables)[order]
            for loop in (self.code.program.kernel.loops if self.detailed else ())
        }
        found = {name: column[order] for name, column in found.items()}
        arrays, on_data = tuple(self.arrays), bool(self.steering)
        return Trace(self.code, self.sizes, arrays, loops=loops, on_data=on_data, **found)
