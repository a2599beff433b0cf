"""The compiled function. A call looks up its signature, and checks only addresses and scalars."""

import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from itertools import combinations
from typing import Any, NamedTuple

from xfbench.analysis.arguments import a_kernel, some_sizes
from xfbench.errors import ArgumentError, DeviceError
from xfbench.ir.kernel import Kernel
from xfbench.ir.names import canonical
from xfbench.runtime.calls.sizes import named as by_name
from xfbench.runtime.compiled.libraries import Readers
from xfbench.runtime.compiled.placing import Placer
from xfbench.runtime.compiled.signature import Signature, converter, signature_of
from xfbench.runtime.compiled.targets import Target
from xfbench.runtime.device.discovery import Choice

_SIGNATURES_KEPT = 256
#: What a library raises when it cannot show an array.
_UNREADABLE = (TypeError, ValueError, RuntimeError, BufferError, DeviceError)
_readers = Readers()


class _Prepared(NamedTuple):
    """What is left to do in each call of one signature. An array is known by its place in the call.

    Attributes:
        apart: Two arrays of which one is written, and the bytes of each.
        aligned: An array, and what its address must be a multiple of.
    """

    apart: list[tuple[int, int, int, int]]
    aligned: list[tuple[int, int]]
    scalars: list[tuple[str, Callable[[Any], Any]]]
    sizes: dict[str, int]
    target: Target


class Compiled:
    """A kernel as a function, from `compile`. Any thread may call it.

    `f(a=a, y=y)` and `f({"a": a, "y": y})` take the arrays, the scalars, and the sizes that the
    shapes do not tell, and give the outputs by name. An output that is passed in is written in
    place, and is the result.

    Attributes:
        kernel: What was compiled.
    """

    def __init__(self, kernel: Kernel, placer: Placer) -> None:
        self.kernel, self._placer, self._lock = kernel, placer, threading.Lock()
        self._arrays = {name for name, array in kernel.arrays.items() if not array.temporary}
        self._scalars = set(kernel.scalars)
        self._takes_sizes = "sizes" not in {*self._arrays, *kernel.scalars, *kernel.sizes}
        self._prepared: dict[Hashable, _Prepared] = {}

    def __repr__(self) -> str:
        kernel = self.kernel
        inputs = [*(n for n, a in kernel.arrays.items() if a.is_input), *kernel.scalars]
        outputs = [name for name, array in kernel.arrays.items() if array.is_output]
        return f"<compiled {kernel.name}({', '.join(inputs)}) -> {', '.join(outputs)}>"

    def __call__(
        self,
        arrays: Mapping[str, Any] | None = None,
        sizes: Mapping[str, int] | None = None,
        /,
        **given: Any,
    ) -> dict[str, Any]:
        if arrays is not None or sizes is not None or "sizes" in given:
            given = self._together(arrays, sizes, given)
        key: list[Hashable] = [*given]
        addresses, handles = [], []
        for name, value in given.items():
            if name in self._arrays:
                try:
                    fields, address, handle = _readers[type(value)](value)
                except _UNREADABLE as error:
                    if value is None:
                        return self({n: v for n, v in given.items() if n != name})
                    raise _unusable(name, error) from None
                key.append(fields)
                addresses.append(address)
                handles.append(handle)
            elif name in self._scalars:
                # Where its type is open, the width of an integer may decide it.
                key.append(value.bit_length() >> 5 if type(value) is int else _type_of(value))
            else:
                key.append(value if type(value) is int else _as_key(value))
        prepared = self._prepared.get(signature := tuple(key))
        if prepared is None:
            if any(canonical(name) != name for name in given):
                return self(given)
            prepared = self._prepare(signature, given)
        apart, aligned, scalars, known, target = prepared
        for first, second, length, other_length in apart:
            if -length < addresses[first] - addresses[second] < other_length:
                raise ArgumentError(
                    f"{target.given[first]!r} and {target.given[second]!r} share memory, and the "
                    "kernel writes one of them. Its proof takes them to lie apart: pass a copy."
                )
        for place, alignment in aligned:
            if addresses[place] % alignment:
                raise ArgumentError(
                    f"{target.given[place]!r} must start on a multiple of {alignment} bytes for "
                    "the kernel's loads and stores. Pass a copy."
                )
        arguments: dict[str, Any] = known.copy()
        for name, convert in scalars:
            arguments[name] = convert(given[name])
        return target(given, addresses, handles, arguments)

    def _together(self, arrays: object, sizes: object, given: dict[str, Any]) -> dict[str, Any]:
        if arrays is not None and not isinstance(arrays, Mapping):
            raise ArgumentError(f"Arguments go by name, as in {self!r}: f(name=value).")
        keyword = given.pop("sizes", None) if self._takes_sizes else None
        parts = [
            by_name(part, "sizes") for part in (arrays, given, sizes, keyword) if part is not None
        ]
        merged: dict[str, Any] = {}
        for part in parts:
            for name in merged.keys() & part.keys():
                raise ArgumentError(f"{name!r} is given twice.")
            merged |= part
        return merged

    def _prepare(self, key: Hashable, given: Mapping[str, Any]) -> _Prepared:
        forms = {}
        for name in (name for name in given if name in self._arrays):
            with _reading(name):
                fields = _readers[type(given[name])](given[name])[0]
                forms[name] = fields[0].form(fields)
        with self._lock:
            signature = signature_of(self.kernel, given, forms)
            kernel, target = signature.kernel, self._placer.target(signature, given)
            operands = [signature.operands[name] for name in forms]
            filled = [(place, o) for place, o in enumerate(operands) if o.extent]
            apart = [
                (first, second, ours.extent, theirs.extent)
                for (first, ours), (second, theirs) in combinations(filled, 2)
                if ours.array.is_output or theirs.array.is_output
            ]
            aligned = [(place, target.alignments[o.array.name]) for place, o in filled]
            scalars = [(name, converter(kernel, name)) for name in kernel.scalars]
            if len(self._prepared) >= _SIGNATURES_KEPT:
                del self._prepared[next(iter(self._prepared))]
            prepared = _Prepared(apart, aligned, scalars, signature.sizes, target)
            return self._prepared.setdefault(key, prepared)


def _unusable(name: str, error: Exception) -> ArgumentError:
    return ArgumentError(f"The array {name!r} cannot be used: {error}")


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _UNREADABLE as error:
        raise _unusable(name, error) from None


def _type_of(value: Any) -> Any:
    kind = type(value)
    return kind if kind is float else (kind, getattr(value, "dtype", None))


def _as_key(value: Any) -> Any:
    """What tells apart the values of a size. Whatever is no number is refused or unused."""
    value = value.item() if getattr(value, "shape", None) == () else value
    return (type(value), value) if isinstance(value, int | float | complex) else type(value)


def compile(
    kernel: Kernel,
    queue: Any = None,
    device: Choice = None,
    backend: str | None = None,
    *,
    unsafe: bool = False,
) -> Compiled:
    """Prove the kernel, and give a function that runs it in this process on the caller's arrays.

    Arrays of pyopencl run on their queue, and those of PyTorch or CuPy on the current CUDA stream,
    with no copy and no waiting. Arrays on the host run where the arguments here say, or else on
    the device that `run` would take. Code is built once for each set of types and each device:
    here if both are known, and else by the first call.

    Args:
        queue: A `pyopencl.CommandQueue` to run on.
        device: As for `run`.
        backend: "opencl", "cuda" or "c".
        unsafe: Compile without asking the proof, and so even if the kernel is refuted.
    """
    a_kernel(kernel, "compile")
    placer = Placer(queue, device, backend, unsafe)
    placer.prove(kernel)
    inputs = [*(name for name, array in kernel.arrays.items() if array.is_input), *kernel.scalars]
    if any(choice is not None for choice in (queue, device, backend)):
        if all(map(kernel.stated_type, inputs)):
            placer.for_host(Signature(kernel, kernel, some_sizes(kernel, None, 64), {}))
        elif queue is None:
            placer.require_device()
    return Compiled(kernel, placer)
