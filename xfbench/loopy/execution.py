"""Calling a kernel as loopy does: on the caller's queue, with NumPy or pyopencl arrays."""

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from xfbench import backends, runtime
from xfbench.backends.layout import logical_shape
from xfbench.backends.opencl.loader import opencl
from xfbench.caching import Cache
from xfbench.errors import ArgumentError
from xfbench.ir.arrays import Array
from xfbench.ir.kernel import Kernel
from xfbench.ir.retyping import with_types
from xfbench.ir.types import parse_dtype
from xfbench.loopy.buffers import Operand
from xfbench.loopy.judging import require_sound_at, warn_of_narrow_arithmetic
from xfbench.loopy.options import Options
from xfbench.lowering.emitted import Code
from xfbench.runtime.calls.arguments import convert_arguments, sort_arguments

_CONTROLS = ("allocator", "wait_for", "out_host", "entrypoint", "unsafe")
_KEPT = 16


def declarations(kernel: Kernel) -> dict[str, Mapping[str, Any]]:
    """What the script declared, by name."""
    return _declared(kernel.states[0].step.arguments)


def _declared(arguments: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    own = (arguments.get("loopy") or {}).get("declarations", ())
    found = {entry["name"]: entry for entry in own}
    for fused in arguments.get("kernels", ()):
        found |= _declared(fused["steps"][0][1])
    return found


def argument_order(kernel: Kernel) -> list[str]:
    """The declared arguments as they were listed, and then the others by name."""
    declared = [n for n, entry in declarations(kernel).items() if entry["kind"] != "temporary"]
    arrays = [name for name, array in kernel.arrays.items() if not array.temporary]
    names = dict.fromkeys([*declared, *sorted([*arrays, *kernel.sizes, *kernel.scalars])])
    return [n for n in names if n not in kernel.arrays or not kernel.arrays[n].temporary]


class Executor:
    """Runs one kernel, and keeps what it has proved and built."""

    def __init__(self, kernel: Kernel, options: Options) -> None:
        self.kernel, self.options = kernel, options
        self.declared = declarations(kernel)
        self._codes, self._launchers = Cache[Code](_KEPT), Cache[runtime.Launcher](_KEPT)
        self._judged = Cache[bool](_KEPT)
        self.events: list[Any] = []

    @property
    def outputs(self) -> list[str]:
        """The names of the arrays that a call returns."""
        arrays = self.kernel.arrays
        return [
            name
            for name in argument_order(self.kernel)
            if name in arrays
            and self.declared.get(name, {}).get("is_output", arrays[name].is_output)
        ]

    def __call__(self, queue: Any, *positional: Any, **given: Any) -> tuple[Any, Any]:
        cl, device_arrays = opencl(), importlib.import_module("pyopencl.array")
        if positional or not isinstance(queue, cl.CommandQueue):
            raise ArgumentError("A kernel is called with a queue, and then its arguments by name.")
        names = {*self.kernel.names()}
        controls = {key: given.pop(key, None) for key in _CONTROLS if key not in names}
        given = {
            name: value
            for name, value in given.items()
            if value is not None and (name in names or name not in self.declared)
        }
        data, known = sort_arguments(self.kernel, given, None)
        resident = {n: v for n, v in data.items() if isinstance(v, device_arrays.Array)}
        kernel, values = self._typed(data, resident)
        sizes = self._sizes(kernel, values, known)
        if not (controls.get("unsafe") or self._judged.get(_variant(kernel, sizes))):
            require_sound_at(kernel, sizes)
            self._judged.put(_variant(kernel, sizes), True)
        scalars = {name: values[name] for name in kernel.scalars}
        _check_indices(kernel, values, sizes, scalars)
        operands = {
            name: Operand(queue, array, values.get(name), sizes, controls.get("allocator"))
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
        results = {name: results[name] for name in self.outputs}
        return event, results if self.options.return_dict else tuple(results.values())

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

    def _launcher(self, queue: Any, kernel: Kernel, sizes: Mapping[str, int]) -> runtime.Launcher:
        if (code := self._codes.get(key := _variant(kernel, sizes))) is None:
            warn_of_narrow_arithmetic(kernel)
            code = self._codes.put(key, backends.build(kernel, sizes))

        def build() -> runtime.Launcher:
            _show_code(code.source, self.options)
            flags = self.options.build_options
            flags = flags.split() if isinstance(flags, str) else flags
            return runtime.Launcher(code, queue.context, queue.device, flags)

        return self._launchers.fetch((queue.context, queue.device, code.source), build)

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
