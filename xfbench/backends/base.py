"""What a back end consists of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from xfbench.backends.device import Device
from xfbench.errors import CodegenError, DeviceError
from xfbench.ir.evaluate import evaluate
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code, For, Function, IndexType, Node, map_bodies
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


class DeviceLost(DeviceError):
    """The device has gone, or its driver has failed and cannot be trusted with more work."""


class Session(Protocol):
    """A device that is open, with its queue. Offsets and lengths are in bytes.

    Attributes:
        alignment: A `part` of a buffer must start on a multiple of this.
    """

    alignment: int

    def guard(self) -> AbstractContextManager[None]:
        """Surrounds each use of the session. The driver's errors in it become `DeviceLost`."""

    def probe(self) -> None:
        """Build and run a small kernel, or raise `DeviceError`."""

    def allocate(self, length: int) -> Any:
        """A new buffer."""

    def part(self, buffer: Any, offset: int, length: int) -> Any:
        """A buffer that lies in `buffer`, which the caller keeps."""

    def write(self, buffer: Any, data: NDArray[Any], offset: int) -> None:
        """Copy the flat array `data` into the buffer."""

    def read(self, buffer: Any, data: NDArray[Any], offset: int) -> None:
        """Fill the flat array `data` from the buffer."""

    def copy(self, target: Any, source: Any, length: int) -> None:
        """Copy the start of one buffer to another."""

    def build(self, code: Code, options: Sequence[str]) -> Launcher:
        """Compile `code`."""

    def run(
        self, launcher: Any, buffers: Mapping[str, Any], values: Mapping[str, Any]
    ) -> tuple[float, int]:
        """Launch and wait. Gives the seconds from the first start to the last end, and the count
        of launches.
        """


@dataclass(frozen=True, eq=False)
class Backend:
    """A target language. The limits of one of its devices are in `Device`.

    Attributes:
        name: What `backend=` takes, and `title` what messages say.
        vector_widths: The lengths of its vector types. Other `vec` loops are unrolled.
        passes: Its own passes, which run last before the audit.
        printer: From the audited tree, the index type and known factors of the sizes to text.
        devices: Lists its devices. With none, it raises a `DeviceError` that says what to install.
        open: Opens one of them.
        unoptimised: The compiler's options for code that crashes its optimiser.
    """

    name: str
    title: str
    vector_widths: tuple[int, ...]
    passes: tuple[Pass, ...]
    printer: Callable[[Program, tuple[Node, ...], IndexType, Mapping[str, int]], Code]
    devices: Callable[[], list[Device]]
    open: Callable[[Device], Session]
    unoptimised: tuple[str, ...]


def launches(
    body: Sequence[Node], values: Mapping[str, Any]
) -> Iterator[tuple[Function, Mapping[str, Any]]]:
    """Each launch in order, with the values of the sizes and of the host loops around it."""
    for node in body:
        if isinstance(node, Function):
            yield node, values
        elif isinstance(node, For):
            first, last = evaluate(node.lower, values), evaluate(node.upper, values)
            for value in range(first, last + 1, node.step):
                yield from launches(node.body, {**values, node.loop: value})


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
