"""What a back end consists of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from xfbench.errors import CodegenError
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code, Function, IndexType, Node, map_bodies
from xfbench.lowering.program import Program

#: Rewrites one function of the emitted tree, given the lowered kernel.
Pass = Callable[[Kernel, Function], Function]


class Launcher(Protocol):
    """Built code. What a queue, a buffer and an event are is up to the back end."""

    build_log: str

    def __call__(
        self, queue: Any, buffers: Mapping[str, Any], values: Mapping[str, Any]
    ) -> list[Any]:
        """Enqueue every launch at these sizes and scalars, and give their events."""

    def release(self) -> None:
        """Free the memory that calls have taken for temporaries."""


@dataclass(frozen=True)
class Backend:
    """A target language. The limits of one of its devices are in `Device`.

    Attributes:
        vector_widths: The lengths of its vector types. Other `vec` loops are unrolled.
        passes: Its own passes, which run last before the audit.
        printer: From the audited tree, the index type and known factors of the sizes to text.
        launcher: Builds code, given a context, a device and the compiler's options.
    """

    vector_widths: tuple[int, ...]
    passes: tuple[Pass, ...]
    printer: Callable[[Program, tuple[Node, ...], IndexType, Mapping[str, int]], Code]
    launcher: Callable[[Code, Any, Any, Sequence[str]], Launcher]


def run_passes(passes: Sequence[Pass], kernel: Kernel, body: Iterable[Node]) -> tuple[Node, ...]:
    """`body` with each function put through `passes`."""

    def visit(node: Node) -> Node:
        if not isinstance(node, Function):
            return map_bodies(node, lambda inner: map(visit, inner))
        for rewrite in passes:
            node = rewrite(kernel, node)
        return node

    return tuple(map(visit, body))


def with_hints(passes: Sequence[Pass], code: Code) -> tuple[Node, ...]:
    """The tree of `code` after `passes`, which may only add hints, so that its audit holds."""
    body = run_passes(passes, code.program.kernel, code.body)
    if body != code.body:
        raise CodegenError("A workaround changed the audited code. Please report this.")
    return body
