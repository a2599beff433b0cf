"""The emitted code as a tree: exactly the bounds, guards and launch sizes that are printed.

Expressions keep the kernel language's meaning (`//` rounds down) and logical array indices. The
hardware ids are the variables "g.0" to "l.2". A statement may be emitted several times, as when
full tiles get code of their own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal

from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import ONE, Access, Expr
from xfbench.ir.instructions import LOADS
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Axis
from xfbench.ir.traverse import free_variables
from xfbench.lowering.program import Barrier, Program

#: The type in which loops, sizes and offsets are printed.
IndexType = Literal["int32", "int64"]


@dataclass(frozen=True)
class Hints:
    """What a function tells its compiler, or keeps from it. No hint changes what the tree means,
    so trees that differ only in hints are equal, and one audit serves them all.

    Attributes:
        restrict: The buffers that are declared not to overlap any other. None does.
        local_axes: The axis of work items that each dimension of the launch carries. Those
            of more than one work item keep their order, and so warps stay the same.
        volatile: The loops of `definitions` that are loaded anew at each use. If there are any,
            so is a work item's id where the body names it.
        escaping: The loops of `definitions` and the temporaries whose address is stored.
        contraction: Whether a product and a sum may be rounded once.
        early_exit: Whether the compiler may see that a work item which fails a guard does nothing.
        opaque_extrema: Which integer minima and maxima go through an exclusive or with zero.
    """

    restrict: frozenset[str] = frozenset()
    local_axes: tuple[Axis, ...] = LOCAL_AXES
    volatile: frozenset[str] = frozenset()
    escaping: frozenset[str] = frozenset()
    contraction: bool = True
    early_exit: bool = True
    opaque_extrema: Literal["none", "nested", "all"] = "none"


@dataclass(frozen=True)
class Assign:
    """Runs the instance `bindings` (a value for each loop) of the statement with this id.

    An `asynchronous` one may take effect at any time up to a `Wait` for it.
    """

    statement: str
    bindings: Mapping[str, Expr]
    target: Access
    value: Expr
    atomic: bool = False
    asynchronous: bool = False


@dataclass(frozen=True)
class Fill:
    """The next registers of a `Match`: one that holds `values`, or those of one of `LOADS`.

    For that, the one value is the first element of a lane's run along `axis`.
    """

    values: tuple[Expr, ...]
    load: str = ""
    axis: int = 0

    @property
    def registers(self) -> int:
        """How many it fills."""
        return LOADS[self.load].d.slots // LOADS[self.load].d.packing if self.load else 1


@dataclass(frozen=True)
class Issue:
    """One use of an instruction: the cells that it adds to, and the registers of its factors."""

    sums: tuple[Access, ...]
    a: tuple[int, ...]
    b: tuple[int, ...]


@dataclass(frozen=True)
class Panel:
    """The second factor of a `Match`, as part of a tile in local memory from `origin` on.

    Its rows follow each other on the axis `across`, and lie `along` another. They are the columns
    of the result, or if it is `transposed` the terms of the sum.
    """

    origin: Access
    across: int
    along: int
    transposed: bool


@dataclass(frozen=True)
class Match:
    """What runs in place of a nest, if `reached` holds, on devices that have the instruction.

    That it does what the nest does is a claim, which the audit checks. If it is `swapped`, the
    nest's second factor is the instruction's `a`. With a `panel`, it has the wide spelling too.
    """

    instruction: str
    swapped: bool
    reached: Expr
    fills: tuple[Fill, ...]
    issues: tuple[Issue, ...]
    panel: Panel | None = None


@dataclass(frozen=True)
class For:
    """`loop` runs from `lower` to `upper` inclusive. A bound may read memory.

    A "vector" loop holds one `Assign`, and reads for all lanes before it writes for any. A loop
    of `Function` is a "host" loop. There are three hints. In the subscripts of the arrays
    `opaque_in` the counter is a copy that the compiler cannot trace. It may not vectorize a
    `scalar` loop, and it sees a side effect in each iteration of one that is `in_order`.
    """

    loop: str
    lower: Expr
    upper: Expr
    body: tuple[Node, ...]
    step: int = 1
    mode: Literal["plain", "unrolled", "vector", "host"] = "plain"
    opaque_in: frozenset[str] = field(default=frozenset(), compare=False)
    match: Match | None = None
    scalar: bool = field(default=False, compare=False)
    in_order: bool = field(default=False, compare=False)

    def values(self) -> range:
        """The values of an unrolled or vector loop, whose bounds are constants."""
        return range(evaluate(self.lower, {}), evaluate(self.upper, {}) + 1, self.step)


@dataclass(frozen=True)
class Unrolled:
    """A loop written out. `body` is printed and runs. That it does what `loop` does is a claim,
    which the audit checks, so that the rest of the audit can read one loop for many copies.
    """

    loop: For
    body: tuple[Node, ...]


@dataclass(frozen=True)
class If:
    """A guard. `note` is printed as a comment, such as "full tiles"."""

    condition: Expr
    body: tuple[Node, ...]
    otherwise: tuple[Node, ...] = ()
    note: str = ""


@dataclass(frozen=True)
class Items:
    """`body` for each work item of a group in turn, where one thread runs the whole group.

    Its `temporaries` are made anew each time. Other private arrays have a copy for each work item.
    """

    body: tuple[Node, ...]
    temporaries: tuple[str, ...] = ()


@dataclass(frozen=True)
class SubGroups:
    """The local arrays that a device with sub-groups holds in the registers of its work items.

    That a function then does what it does with local memory is a claim, which the audit checks.

    Attributes:
        size: A sub-group is a run of this many work items along `l.0`.
        owners: For each array and axis, which index of an element is the id of its work item.
    """

    SIZES: ClassVar = (2, 4, 8, 16, 32)
    size: int
    owners: Mapping[str, Mapping[Axis, int]]

    def spares(self, barrier: Barrier) -> bool:
        """Whether the barrier is then left out."""
        return bool(barrier.arrays) and all(array in self.owners for array in barrier.arrays)


@dataclass(frozen=True)
class Shuffle:
    """Fetches from one work item of the sub-group the elements with these indices. None is any."""

    array: str
    indices: tuple[Expr | None, ...]


@dataclass(frozen=True)
class Exchange:
    """`body`. With `SubGroups`, all work items first make the `shuffles`, and a read in `body`
    gets what one of them has fetched, if one is `serving` it. Any other is of its own registers.
    """

    body: tuple[Node, ...]
    shuffles: tuple[Shuffle, ...]

    def serving(self, read: Access) -> Shuffle | None:
        """The first shuffle whose indices are written as those of `read`."""
        for shuffle in (each for each in self.shuffles if each.array == read.name):
            pairs = zip(shuffle.indices, read.indices, strict=True)
            if all(ours is None or ours == theirs for ours, theirs in pairs):
                return shuffle
        return None


@dataclass(frozen=True)
class Function:
    """One function for the device, and its launch.

    Attributes:
        grid: The number of groups or work items on each axis in use, as `Launch.grid`.
        definitions: Each loop on a hardware axis, in terms of its id, sizes and host loops.
        parameters: The names of the sizes, host loops, scalars and buffers that it takes.
        temporaries: The local and private arrays that it declares.
    """

    name: str
    grid: Mapping[Axis, Expr]
    definitions: Mapping[str, Expr]
    parameters: tuple[str, ...]
    temporaries: tuple[str, ...]
    body: tuple[Node, ...]
    hints: Hints = field(default=Hints(), compare=False)
    sub_groups: SubGroups | None = None

    def hinted(self, **hints: Any) -> Function:
        """The function with these fields of its `hints` changed."""
        return replace(self, hints=replace(self.hints, **hints))

    def shape(self) -> tuple[list[Expr], list[Expr]]:
        """The number of groups, and of work items in a group, in each dimension of the launch."""
        rank = 1 + max((axis.number for axis in self.grid), default=0)
        groups = [self.grid.get(axis, ONE) for axis in GROUP_AXES[:rank]]
        return groups, [self.grid.get(axis, ONE) for axis in self.hints.local_axes[:rank]]

    def item_axes(self) -> list[Axis]:
        """The axes along which a group may have several work items, slowest first."""
        return [axis for axis in reversed(LOCAL_AXES) if self.grid.get(axis, ONE) != ONE]

    def item_loops(self) -> list[str]:
        """The loops of `definitions` that vary along those."""
        axes = set(self.item_axes())
        return [name for name, value in self.definitions.items() if axes & free_variables(value)]

    def local_loops(self) -> frozenset[str]:
        """The loops of `definitions` that differ between the work items of a group."""
        own = self.definitions.items()
        return frozenset(n for n, value in own if not free_variables(value).isdisjoint(LOCAL_AXES))


Node = Function | For | Unrolled | Items | Exchange | If | Assign | Barrier


def walk(body: Iterable[Node]) -> Iterator[Node]:
    """Every node, parents first."""
    for node in body:
        yield node
        if isinstance(node, Function | For | Unrolled | Items | Exchange | If):
            yield from walk(node.body)
        if isinstance(node, If):
            yield from walk(node.otherwise)


def has_barrier(body: Iterable[Node]) -> bool:
    """Whether there is a barrier anywhere in `body`."""
    return any(isinstance(node, Barrier) for node in walk(body))


def matches_in(body: Iterable[Node]) -> list[Match]:
    """The hardware instructions in `body`."""
    return [node.match for node in walk(body) if isinstance(node, For) and node.match]


def expressions_of(node: Node) -> tuple[Expr, ...]:
    """The expressions of `node` itself, without those of the nodes in it."""
    match node:
        case Assign():
            return node.target, node.value
        case For():
            return node.lower, node.upper
        case If():
            return (node.condition,)
    return ()


def expressions_in(body: Iterable[Node]) -> Iterator[Expr]:
    """Every expression in `body`."""
    return (expr for node in walk(body) for expr in expressions_of(node))


def map_expressions(node: Node, change: Callable[[Expr], Expr]) -> Node:
    """`node` with `change` applied to its own expressions."""
    match node:
        case Assign():
            target = change(node.target)
            assert isinstance(target, Access)
            bindings = {loop: change(value) for loop, value in node.bindings.items()}
            return replace(node, bindings=bindings, target=target, value=change(node.value))
        case For():
            return replace(node, lower=change(node.lower), upper=change(node.upper))
        case If():
            return replace(node, condition=change(node.condition))
    return node


def map_bodies(node: Node, change: Callable[[tuple[Node, ...]], Iterable[Node]]) -> Node:
    """`node` with `change` applied to its body, and to its other branch."""
    if isinstance(node, If):
        return replace(node, body=tuple(change(node.body)), otherwise=tuple(change(node.otherwise)))
    if isinstance(node, Function | For | Unrolled | Items | Exchange):
        return replace(node, body=tuple(change(node.body)))
    return node


def map_plain_loops(function: Function, change: Callable[[For], For]) -> Function:
    """`function` with `change` applied to each plain loop, outer ones first."""

    def visit(node: Node) -> Node:
        if isinstance(node, For) and node.mode == "plain":
            node = change(node)
        return map_bodies(node, lambda body: map(visit, body))

    return replace(function, body=tuple(map(visit, function.body)))


@dataclass(frozen=True)
class Code:
    """Text with all that is needed to launch it, audit it and point into it.

    Attributes:
        body: Functions, and host loops (`For`) around them.
        spans: The first and last line (from 1) of each node, in the order of `walk(body)`.
        index_type: The type of the sizes and host loops among a function's parameters.
        factors: The text holds only where each of these sizes is a multiple of its factor.
        names: The identifier of each size, scalar, array, loop and function.
        extensions: The extensions of the language that the text needs, such as "cl_khr_fp64".
    """

    program: Program
    body: tuple[Node, ...]
    source: str
    spans: tuple[tuple[int, int], ...]
    index_type: IndexType
    factors: Mapping[str, int]
    names: Mapping[str, str]
    extensions: tuple[str, ...]

    @property
    def symbols(self) -> dict[str, str]:
        """The identifier of each function."""
        return {function.name: self.names[function.name] for function in self.functions()}

    def functions(self) -> list[Function]:
        """Every function, in the order written."""
        return [node for node in walk(self.body) if isinstance(node, Function)]

    def lines_of(self, statement_id: str) -> list[int]:
        """The lines on which a statement is emitted."""
        pairs = zip(walk(self.body), self.spans, strict=True)
        return [s[0] for n, s in pairs if isinstance(n, Assign) and n.statement == statement_id]

    def uncut(self) -> Code:
        """With its body in the place of each `Items` and `Exchange`."""

        def visit(body: Iterable[Node]) -> Iterator[Node]:
            for node in body:
                if isinstance(node, Items | Exchange):
                    yield from visit(node.body)
                else:
                    yield map_bodies(node, visit)

        pairs = zip(walk(self.body), self.spans, strict=True)
        spans = tuple(span for node, span in pairs if not isinstance(node, Items | Exchange))
        return replace(self, body=tuple(visit(self.body)), spans=spans)

    def rolled(self) -> Code:
        """As `uncut`, with the loop for each `Unrolled`, in the lines of its first copy."""
        whole = self.uncut()
        given, spans = iter(whole.spans), []

        def visit(body: Iterable[Node]) -> Iterator[Node]:
            for node in body:
                spans.append(span := next(given))
                if not isinstance(node, Unrolled):
                    yield map_bodies(node, visit)
                    continue
                copies = [(_kind(copy), next(given)) for copy in walk(node.body)]
                first = dict(reversed(copies))
                spans.extend(first.get(_kind(inner), span) for inner in walk(node.loop.body))
                yield node.loop

        body = tuple(visit(whole.body))
        return replace(self, body=body, spans=tuple(spans))


def _kind(node: Node) -> object:
    """What the copies of a node have in common."""
    node = node.loop if isinstance(node, Unrolled) else node
    return type(node), getattr(node, "statement", None), getattr(node, "loop", None)
