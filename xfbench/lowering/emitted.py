"""The emitted code as a tree: exactly the bounds, guards and launch sizes that are printed.

Expressions keep the kernel language's meaning (`//` rounds down) and logical array indices. The
hardware ids are the variables "g.0" to "l.2". A statement may be emitted several times, as when
full tiles get code of their own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Access, Expr
from xfbench.ir.tags import Axis
from xfbench.lowering.program import Barrier, Program


@dataclass(frozen=True)
class Assign:
    """Runs the instance `bindings` (a value for each loop) of the statement with this id."""

    statement: str
    bindings: Mapping[str, Expr]
    target: Access
    value: Expr
    atomic: bool = False


@dataclass(frozen=True)
class For:
    """`loop` runs from `lower` to `upper` inclusive. A bound may read memory.

    A "vector" loop holds one `Assign`, and reads for all lanes before it writes for any. A loop
    of `Function` is a "host" loop.
    """

    loop: str
    lower: Expr
    upper: Expr
    body: tuple[Node, ...]
    step: int = 1
    mode: Literal["plain", "unrolled", "vector", "host"] = "plain"

    def values(self) -> range:
        """The values of an unrolled or vector loop, whose bounds are constants."""
        return range(evaluate(self.lower, {}), evaluate(self.upper, {}) + 1, self.step)


@dataclass(frozen=True)
class If:
    """A guard. `note` is printed as a comment, such as "full tiles"."""

    condition: Expr
    body: tuple[Node, ...]
    otherwise: tuple[Node, ...] = ()
    note: str = ""


@dataclass(frozen=True)
class Function:
    """One OpenCL kernel and its launch.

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


Node = Function | For | If | Assign | Barrier


def walk(body: Iterable[Node]) -> Iterator[Node]:
    """Every node, parents first."""
    for node in body:
        yield node
        if isinstance(node, Function | For | If):
            yield from walk(node.body)
        if isinstance(node, If):
            yield from walk(node.otherwise)


@dataclass(frozen=True)
class Code:
    """OpenCL text with all that is needed to launch it, audit it and point into it.

    Attributes:
        body: Functions, and host loops (`For`) around them.
        spans: The first and last line (from 1) of each node, in the order of `walk(body)`.
        index_type: The type of the sizes and host loops among a function's parameters.
        names: The OpenCL name of each size, scalar, array, loop and function.
        extensions: The OpenCL extensions that the text needs, such as "cl_khr_fp64".
    """

    program: Program
    body: tuple[Node, ...]
    source: str
    spans: tuple[tuple[int, int], ...]
    index_type: Literal["int32", "int64"]
    names: Mapping[str, str]
    extensions: tuple[str, ...]

    @property
    def symbols(self) -> dict[str, str]:
        """The OpenCL name of each function."""
        return {function.name: self.names[function.name] for function in self.functions()}

    def functions(self) -> list[Function]:
        """Every function, in the order written."""
        return [node for node in walk(self.body) if isinstance(node, Function)]

    def lines_of(self, statement_id: str) -> list[int]:
        """The lines on which a statement is emitted."""
        pairs = zip(walk(self.body), self.spans, strict=True)
        return [s[0] for n, s in pairs if isinstance(n, Assign) and n.statement == statement_id]
