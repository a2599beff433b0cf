"""Calling a kernel as loopy does: on the caller's queue, with NumPy or pyopencl arrays."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from xfbench import backends, runtime
from xfbench.backends.c.launcher import Launcher as CLauncher
from xfbench.backends.layout import logical_shape
from xfbench.backends.opencl.loader import opencl
from xfbench.caching import Cache
from xfbench.errors import ArgumentError
from xfbench.ir.arrays import Array
from xfbench.ir.kernel import Kernel
from xfbench.ir.retyping import with_types
from xfbench.ir.types import parse_dtype
from xfbench.loopy.buffers import DeviceOperand, Operand
from xfbench.loopy.declarations import type_name, vector_parts
from xfbench.loopy.diagnostic import not_supported
from xfbench.loopy.judging import require_sound_at
from xfbench.loopy.notes import Notes, argument_order, declarations, notes_of, vector_lanes
from xfbench.loopy.options import Options
from xfbench.loopy.packing import components, is_resident, stacked, unstacked, vectors
from xfbench.loopy.rereading import reread, with_signed_sizes
from xfbench.lowering.emitted import Code
from xfbench.runtime.calls.arguments import convert_arguments, sort_arguments

_CONTROLS = ("allocator", "wait_for", "out_host", "entrypoint", "unsafe")
_KEPT = 16


class Executor:
    """Runs one kernel, and keeps what it has proved and built."""

    def __init__(self, kernel: Kernel, options: Options, notes: Notes | None = None) -> None:
        self.kernel, self.options, self.notes = kernel, options, notes or notes_of(kernel)
        self.backend, self._variants = self.notes.target.backend, Cache[Executor](_KEPT)
        self.declared = declarations(kernel)
        self._codes, self._launchers = Cache[Code](_KEPT), Cache[Any](_KEPT)
        self._judged = Cache[bool](_KEPT)
        self.events: list[Any] = []

    @property
    def outputs(self) -> list[str]:
        """The names of the arrays that a call returns."""
        arrays = self.kernel.arrays
        return [
            name
            for name in dict.fromkeys([*self.notes.order, *argument_order(self.kernel)])
            if name in arrays
            and self.declared.get(name, {}).get("is_output", arrays[name].is_output)
        ]

    def __call__(self, queue: Any = None, *positional: Any, **given: Any) -> tuple[Any, Any]:
        if self.backend == "cuda":
            raise not_supported("Calling a kernel for CUDA", 'Use xb.compile(k, backend="cuda").')
        if self.backend == "c" and (positional or queue is not None):
            raise ArgumentError(
                "A kernel for C is called with its arguments by name, and no queue."
            )
        if self.backend != "c" and (positional or not isinstance(queue, opencl().CommandQueue)):
            raise ArgumentError("A kernel is called with a queue, and then its arguments by name.")
        axes = self.notes.separate
        lists = {name: given[name] for name in axes if given.get(name) is not None}
        plain = {n: stacked(v, axes[n]) if n in lists else components(v) for n, v in given.items()}
        resident = any(map(is_resident, chain(given.values(), *lists.values())))
        if lists and resident and given.get("out_host") is None:
            plain["out_host"] = False
        executor = self._suited(given)
        event, results = executor._run(queue, plain)
        found = dict[str, Any]()
        for name, result in results.items():
            if name in axes:
                whole = result.get() if is_resident(result) else result
                to = queue if is_resident(result) else None
                parts = unstacked(whole, axes[name], lists.get(name), to)
                found |= {f"{name}_s{number}": part for number, part in enumerate(parts)}
            elif vector_lanes(executor.kernel, name):
                found[name] = given[name] if result is plain.get(name) else vectors(result)
            else:
                found[name] = result
        return event, found if self.options.return_dict else tuple(found.values())

    def _suited(self, given: Mapping[str, Any]) -> "Executor":
        """For vectors and negative sizes, the text is read anew."""
        kernel = self.kernel
        negative = [n for n in kernel.sizes if isinstance(given.get(n), Integral) and given[n] < 0]
        types = {
            name: type_name(value.dtype)
            for name, value in given.items()
            if vector_parts(getattr(value, "dtype", None)) and not vector_lanes(kernel, name)
        }
        if not (negative or types):
            return self

        def make() -> Executor:
            typed = reread(kernel, dtypes=types) if types else kernel
            return Executor(with_signed_sizes(typed, negative), self.options, self.notes)

        return self._variants.fetch((*negative, *types.items()), make)

    def _run(self, queue: Any, given: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        names = {*self.kernel.names()}
        controls = {key: given.pop(key, None) for key in _CONTROLS if key not in names}
        given = {
            name: value
            for name, value in given.items()
            if value is not None and (name in names or name not in self.declared)
        }
        data, known = sort_arguments(self.kernel, given, None)
        resident = {n: v for n, v in data.items() if is_resident(v)}
        kernel, values = self._typed(data, resident)
        sizes = self._sizes(kernel, values, known)
        if not (controls.get("unsafe") or self._judged.get(_variant(kernel, sizes))):
            require_sound_at(kernel, sizes, self.backend)
            self._judged.put(_variant(kernel, sizes), True)
        scalars = {name: values[name] for name in kernel.scalars}
        _check_indices(kernel, values, sizes, scalars)
        place = partial(DeviceOperand, queue=queue, allocator=controls.get("allocator"))
        operands = {
            name: (place if queue else Operand)(array, values.get(name), sizes)
            for name, array in kernel.arrays.items()
            if not array.temporary
        }
        event = self._launch(queue, kernel, operands, sizes, scalars, controls.get("wait_for"))
        to_host = controls.get("out_host")
        if to_host is None:
            to_host = not resident and any(name in kernel.arrays for name in data)
        results = {
            name: operand.result(event, data.get(name), to_host)
            for name, operand in operands.items()
            if operand.array.is_output or name in self.outputs
        }
        return event, {name: results[name] for name in self.outputs}

    def _typed(
        self, data: Mapping[str, Any], resident: Mapping[str, Any]
    ) -> tuple[Kernel, dict[str, Any]]:
        """The kernel with every type filled in, and the arguments in those types."""
        arrays = self.kernel.arrays
        needed = [n for n, a in arrays.items() if self._must_be_given(a)] + [*self.kernel.scalars]
        if missing := [name for name in needed if name not in data]:
            raise ArgumentError(f"The kernel reads {', '.join(map(repr, missing))}: give a value.")
        # What is used in place cannot be converted.
        exact = {
            name: value.dtype
            for name, value in data.items()
            if name in resident
            or (name in arrays and arrays[name].is_output and isinstance(value, np.ndarray))
        }
        kernel = with_types(self.kernel, {name: parse_dtype(t) for name, t in exact.items()})
        hosted = {name: value for name, value in data.items() if name not in resident}
        kernel, values = convert_arguments(kernel, hosted)
        types = kernel.types
        for name, dtype in exact.items():
            if dtype != types[name]:
                raise ArgumentError(f"{name!r} is {dtype}, but the kernel takes {types[name]}.")
        for name in resident.keys() & kernel.scalars.keys():
            raise ArgumentError(f"{name!r} is a scalar: pass a number, not an array on the device.")
        return kernel, {**values, **resident}

    def _must_be_given(self, array: Array) -> bool:
        stated = self.declared.get(array.name, {}).get("is_input", True)
        return array.is_input and (stated or not array.is_output)

    def _sizes(
        self, kernel: Kernel, values: dict[str, Any], known: Mapping[str, int]
    ) -> dict[str, int]:
        """The sizes. An array that was declared with no shape may be longer than is needed."""
        shapes = {name: value.shape for name, value in values.items() if name in kernel.arrays}
        loose = [
            name
            for name in shapes
            if self.declared.get(name, {}).get("any_shape") and len(kernel.arrays[name].shape) == 1
        ]
        shapes |= {name: (int(np.prod(shapes[name])),) for name in loose}
        try:
            return runtime.solve_sizes(kernel, shapes, known)
        except ArgumentError:
            spare = [name for name in loose if _named_elsewhere(kernel, name)]
            if not spare:
                raise
        return runtime.solve_sizes(kernel, {n: shapes[n] for n in shapes if n not in spare}, known)

    def _launcher(self, queue: Any, kernel: Kernel, sizes: Mapping[str, int]) -> Any:
        if (code := self._codes.get(key := _variant(kernel, sizes))) is None:
            code = self._codes.put(key, backends.build(kernel, sizes, self.backend))

        def build() -> Any:
            _show_code(code.source, self.options)
            flags = self.options.build_options
            flags = flags.split() if isinstance(flags, str) else flags
            if queue is None:
                return CLauncher(code, flags)
            return runtime.Launcher(code, queue.context, queue.device, flags)

        return self._launchers.fetch((queue and (queue.context, queue.device), code.source), build)

    def _launch(
        self,
        queue: Any,
        kernel: Kernel,
        operands: Mapping[str, Operand],
        sizes: Mapping[str, int],
        scalars: Mapping[str, Any],
        wait_for: Sequence[Any] | None,
    ) -> Any:
        launcher = self._launcher(queue, kernel, sizes)
        waits = [*(wait_for or ()), *(e for operand in operands.values() for e in operand.events)]
        buffers = {name: operand.buffer for name, operand in operands.items()}
        if queue is None:
            launcher(None, buffers, {**sizes, **scalars})
            return None
        self.events = launcher(queue, buffers, {**sizes, **scalars}, waits)
        if self.events:
            return self.events[-1]
        return opencl().enqueue_marker(queue, wait_for=waits)


def _variant(kernel: Kernel, sizes: Mapping[str, int]) -> tuple[object, ...]:
    """What tells one call of an executor from the others."""
    return *(kernel.typing.types if kernel.typing else {}).values(), *sizes.items()


def _check_indices(
    kernel: Kernel, values: Mapping[str, Any], sizes: dict[str, int], scalars: dict[str, Any]
) -> None:
    """An index from data that is out of range could end this process. Host data can be checked."""
    arrays = {name: value for name, value in values.items() if name in kernel.arrays}
    plain = all(
        isinstance(value, np.ndarray)
        and value.shape == logical_shape(kernel.arrays[name].shape, sizes)
        for name, value in arrays.items()
    )
    if plain and all(name in arrays for name, array in kernel.arrays.items() if array.is_input):
        runtime.require_valid_indices(runtime.Call(kernel, sizes, scalars, arrays))


def _named_elsewhere(kernel: Kernel, name: str) -> bool:
    """Whether the length of an array is more than a size that was made up for it."""
    return not str(kernel.arrays[name].shape[0]).startswith(f"{name}_len")


def _show_code(source: str, options: Options) -> None:
    """Print the code, or write it to a file, if the option `write_code` says so."""
    if options.write_code is True:
        print(source)
    elif options.write_code:
        Path(options.write_code).write_text(source, encoding="utf-8")
