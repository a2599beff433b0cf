"""Launches a kernel that xfbench exported. It needs only pyopencl and NumPy.

`run({"a": a, "b": b})` takes arrays, scalars and any sizes that the shapes do not give, and returns
the outputs by name. As a program, this file runs the kernel on made-up data: give sizes as `n=512`,
and choose a device with PYOPENCL_CTX. The kernel is described at the end.
"""

import os
import sys
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# Intel's CPU driver, when pip has installed it, is not found unless its path is given.
_DRIVER = Path(sys.prefix, "lib", "libintelocl.so")
if _DRIVER.exists():
    os.environ.setdefault("OCL_ICD_FILENAMES", str(_DRIVER))

import pyopencl as cl  # noqa: E402

Values = dict[str, Any]


def converted(name: str, value: Any, dtype: str) -> Any:
    """`value` as an array of `dtype`. Floats are rounded to fit, and nothing else may change."""
    given = np.asarray(value)
    if np.dtype(dtype).kind in "fc":
        return given.astype(dtype, casting="same_kind")
    with np.errstate(invalid="ignore"):
        result = given.astype(dtype)
    if (result != given).any():
        raise ValueError(f"{name} holds {given[result != given].item(0)}, which is no {dtype}.")
    return result


class Launch(NamedTuple):
    """A call of an OpenCL kernel with so many groups, and work items in each, on each axis."""

    function: str
    parameters: list[str]
    groups: list[int]
    items: list[int]


@dataclass
class Array:
    """A buffer of `length` elements, in C order unless `offset` says where each element lies.

    `gives` holds sizes that are the length of an axis less a constant: `[axis, constant]`.
    """

    dtype: str
    shape: Callable[[Values], list[int]]
    length: Callable[[Values], int]
    offset: Callable[[Values, Any], Any] | None = None
    is_input: bool = False
    is_output: bool = False
    gives: Mapping[str, list[int]] = field(default_factory=dict)

    def extents(self, values: Values) -> tuple[int, ...]:
        """The shape at these sizes."""
        return tuple(max(0, extent) for extent in self.shape(values))

    def places(self, values: Values) -> Any:
        """Where the elements lie in the buffer, in C order."""
        if self.offset is None:
            return slice(int(np.prod(self.extents(values))))
        offsets = self.offset(values, np.indices(self.extents(values), sparse=True))
        return np.broadcast_to(offsets, self.extents(values)).ravel()

    def packed(self, name: str, values: Values) -> Any:
        """The content of the buffer. OpenCL has no empty ones."""
        flat = np.zeros(max(1, self.length(values)), self.dtype)
        if name in values:
            data = np.asarray(values[name])
            if data.shape != self.extents(values):
                raise ValueError(f"{name} has the shape {data.shape}, not {self.extents(values)}.")
            flat[self.places(values)] = converted(name, data, self.dtype).ravel()
        elif self.is_input:
            raise ValueError(f"The input {name} is missing.")
        return flat


@dataclass
class Kernel:
    """What the host must know of a kernel. `numbers` has the types of its sizes and scalars."""

    source: Path
    index_type: str
    numbers: Mapping[str, str]
    example_sizes: Mapping[str, int]
    allows: Callable[[Values], bool]
    arrays: Mapping[str, Array]
    launches: Callable[[Values], Iterator[Launch]]

    def run(self, arguments: Mapping[str, Any], queue: Any = None) -> dict[str, Any]:
        """Build the kernel, run it on an in-order queue, and return its outputs."""
        values = self._values(arguments)
        hosts = {name: array.packed(name, values) for name, array in self.arrays.items()}
        # Held in a variable, since with some drivers a queue does not keep its context alive.
        context = queue.context if queue else cl.create_some_context(interactive=False)
        queue = queue or cl.CommandQueue(context)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffers = {name: cl.Buffer(context, flags, hostbuf=h) for name, h in hosts.items()}
        program = cl.Program(context, self.source.read_text(encoding="utf-8")).build()
        functions = {function.function_name: function for function in program.all_kernels()}
        for launch in self.launches(values):
            if min(*launch.groups, *launch.items) > 0:
                total = tuple(g * i for g, i in zip(launch.groups, launch.items, strict=True))
                given = [buffers.get(n) or self._number(n, values) for n in launch.parameters]
                functions[launch.function](queue, total, tuple(launch.items), *given)
        outputs = {}
        for name, array in self.arrays.items():
            if array.is_output:
                cl.enqueue_copy(queue, hosts[name], buffers[name])
                outputs[name] = hosts[name][array.places(values)].reshape(array.extents(values))
        return outputs

    def try_out(self, words: list[str]) -> None:
        """Run at the sizes in `words`. Integers are zero, since they may be used as indices."""
        values: Values = {**dict.fromkeys(self.numbers, 1), **self.example_sizes}
        values |= {name: int(value) for name, value in (word.split("=") for word in words)}
        random = np.random.default_rng(0).random
        for name, array in self.arrays.items():
            if array.is_input:
                values[name] = random(array.extents(values)).astype(array.dtype)
        for name, output in self.run(values).items():
            print(f"{name}: {output.dtype}{list(output.shape)}, sum {output.sum()}")

    def _values(self, arguments: Mapping[str, Any]) -> Values:
        values = {unicodedata.normalize("NFKC", name): value for name, value in arguments.items()}
        for name, array in self.arrays.items():
            for size, (axis, constant) in array.gives.items():
                if name in values and axis < np.ndim(values[name]):
                    values.setdefault(size, np.shape(values[name])[axis] - constant)
        if missing := [name for name in self.numbers if name not in values]:
            raise ValueError(f"Give a value for {', '.join(missing)}.")
        if not self.allows(values):
            raise ValueError("The sizes break an assumption of the kernel.")
        return values

    def _number(self, name: str, values: Values) -> Any:
        return converted(name, values[name], self.numbers.get(name, self.index_type))[()]
