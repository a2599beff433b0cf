"""The lowered program: what must run where, and in which order, before any bounds exist.

Its meaning: launches run one after another. Within a launch every work item walks `body`, and
runs the instances of each statement that `Launch.ids` gives to it. A barrier is passed whenever
the walk comes to it, in each iteration from the first to the last in which its work-group runs any
statement of that loop.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from xfbench.ir.affine import tidy
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Const, Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import Axis
from xfbench.ir.traverse import substitute


@dataclass(frozen=True)
class Barrier:
    """A work-group barrier that orders accesses to the address spaces `fences`.

    `arrays` are those whose dependences call for it; a barrier that the user wrote has none.
    One of a hand-written kernel is passed just where the affine conditions `reached` hold.
    """

    fences: tuple[Space, ...]
    arrays: tuple[str, ...] = ()
    reached: tuple[Expr, ...] | None = None


@dataclass(frozen=True)
class Commit(Barrier):
    """Makes one batch of the asynchronous copies that a work item has begun since the last.

    Like a `Wait` it fences nothing, and is a barrier only in that a whole group must come to it.
    """

    fences: tuple[Space, ...] = field(default=(), init=False)


@dataclass(frozen=True)
class Wait(Barrier):
    """Each work item waits for all of its batches of copies but the last `pending`."""

    fences: tuple[Space, ...] = field(default=(), init=False)
    pending: int = 0


@dataclass(frozen=True)
class Loop:
    """A loop that each work item runs in order. `Program.kernel.tags` may say `unr` or `vec`."""

    name: str
    body: tuple[Loop | Assignment | Barrier, ...]


@dataclass(frozen=True)
class Launch:
    """One launch. Loops on hardware axes stay in statements' nests, but are not in `body`.

    Attributes:
        grid: For each axis in use ("g.0", "l.0", ...), the number of groups or work items, in
            terms of sizes and host loops. If one is not positive, nothing is launched.
        ids: For each statement id and axis, the id that runs an instance, in terms of the
            statement's loops. A constant pins it. On an axis left out, every id runs it.
        host_loops: The host loops around the launch, outermost first.
    """

    name: str
    body: tuple[Loop | Assignment | Barrier, ...]
    grid: Mapping[Axis, Expr]
    ids: Mapping[str, Mapping[Axis, Expr]]
    host_loops: tuple[str, ...] = ()


@dataclass(frozen=True)
class HostLoop:
    """A sequential loop around launches."""

    name: str
    body: tuple[HostLoop | Launch, ...]


@dataclass(frozen=True)
class Program:
    """`kernel` has no rules, reductions, `l.auto` tags or `auto` address spaces.

    It holds only assignments, each of which stands exactly once in `body`; `body` alone says
    which loops they share. Private memory lasts for one work item of one launch, and local memory
    for one work-group of one launch.
    """

    kernel: Kernel
    body: tuple[HostLoop | Launch, ...]

    def launches(self) -> list[Launch]:
        """Every launch, in the order written."""
        return list(_launches(self.body))

    def with_fixed(self, sizes: Mapping[str, int]) -> Program:
        """The same launches, loops and barriers, with these sizes replaced by numbers."""
        kernel = self.kernel.with_fixed(sizes)
        numbers = {name: Const(size) for name, size in sizes.items()}

        def fix(exprs: Mapping[Axis, Expr]) -> dict[Axis, Expr]:
            return {a: tidy(substitute(x, numbers), kernel.integers) for a, x in exprs.items()}

        def visit(node: Any) -> Any:
            if isinstance(node, Assignment):
                return kernel.assignment(node.id)
            if isinstance(node, Launch):
                ids = {key: fix(axes) for key, axes in node.ids.items()}
                node = replace(node, grid=fix(node.grid), ids=ids)
            if isinstance(node, Barrier):
                reached = node.reached and tuple(substitute(c, numbers) for c in node.reached)
                return replace(node, reached=reached)
            return replace(node, body=tuple(map(visit, node.body)))

        return Program(kernel, tuple(map(visit, self.body)))


def _launches(body: tuple[HostLoop | Launch, ...]) -> Iterator[Launch]:
    for node in body:
        yield from _launches(node.body) if isinstance(node, HostLoop) else [node]


def statements_of(body: tuple[Loop | Assignment | Barrier, ...]) -> Iterator[Assignment]:
    """The statements in `body`, in order."""
    for node in body:
        if isinstance(node, Loop):
            yield from statements_of(node.body)
        elif isinstance(node, Assignment):
            yield node
