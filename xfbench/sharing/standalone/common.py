"""Launches a kernel that xfbench exported. It needs only NumPy and the bindings imported below.

`f = compile()` builds it once. `f(a=a, y=y)` takes arrays, scalars and any sizes that the shapes do
not give, and returns the outputs by name; one that is passed in is filled. Arrays on the device are
used where they are, with no waiting, and the results are of their kind.

`run({"a": a, "y": y})` does the same in one step, and leaves NumPy arrays unchanged. As a program,
this file runs the kernel on made-up data: give sizes as `n=512`. The kernel stands at the end.
"""

import threading
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Values = dict[str, Any]
Shape = tuple[int, ...]


def converted(name: str, value: Any, dtype: str) -> Any:
    """`value` as an array of `dtype`. Floats are rounded to fit, and nothing else may change."""
    given = np.asarray(value)
    if dtype == "bfloat16" and given.dtype.kind != "c":
        return given.astype(dtype)
    if np.dtype(dtype).kind in "fc" or dtype == "bfloat16":
        return given.astype(dtype, casting="same_kind")
    with np.errstate(invalid="ignore"):
        result = given.astype(dtype)
    if (result != given).any():
        raise ValueError(f"{name} holds {given[result != given].item(0)}, which is no {dtype}.")
    return result


class Launch(NamedTuple):
    """A call of a function with so many groups, and work items in each, on each axis.

    CUDA also needs the bytes of dynamic shared memory, and the axes whose first group is passed.
    """

    function: str
    parameters: list[str]
    groups: list[int]
    items: list[int]
    shared: int = 0
    parts: Sequence[int] = ()


class View(NamedTuple):
    """An array on the device. Strides are in bytes, and None in C order."""

    shape: Shape
    strides: Shape | None
    dtype: Any
    address: int
    buffer: Any


@dataclass
class Array:
    """A buffer of `length` elements, in C order unless `offset` says where each element lies.

    `axes` then has the length and stride of each axis in memory. `gives` holds sizes that are the
    length of an axis less a constant: `[axis, constant]`.
    """

    dtype: str
    shape: Callable[[Values], list[int]]
    length: Callable[[Values], int]
    offset: Callable[[Values, Any], Any] | None = None
    axes: Callable[[Values], list[list[int]]] | None = None
    is_input: bool = False
    is_output: bool = False
    alignment: int = 1
    gives: Mapping[str, list[int]] = field(default_factory=dict)

    def extents(self, values: Values) -> Shape:
        """The shape at these sizes."""
        return tuple(max(0, extent) for extent in self.shape(values))

    def stored(self, values: Values) -> tuple[Shape, Shape]:
        """The shape and strides that it has on the device."""
        size, shape = np.dtype(self.dtype).itemsize, self.extents(values)
        if self.axes is None:
            return shape, _c_strides(shape, size)
        axes = self.axes(values)
        return tuple(max(0, n) for n, _ in axes), tuple(max(0, step) * size for _, step in axes)

    def nbytes(self, values: Values) -> int:
        """The bytes of the buffer."""
        empty = 0 in self.extents(values)
        return 0 if empty else self.length(values) * np.dtype(self.dtype).itemsize

    def places(self, values: Values) -> Any:
        """Where the elements lie in the buffer, in C order."""
        if self.offset is None:
            return slice(int(np.prod(self.extents(values))))
        offsets = self.offset(values, np.indices(self.extents(values), sparse=True))
        return np.broadcast_to(offsets, self.extents(values)).ravel()

    def packed(self, name: str, values: Values) -> Any:
        """The content of the buffer. A device has no empty ones."""
        flat = np.zeros(max(1, self.length(values)), self.dtype)
        if name in values:
            data = np.asarray(values[name])
            if data.shape != self.extents(values):
                raise ValueError(f"{name} has the shape {data.shape}, not {self.extents(values)}.")
            flat[self.places(values)] = converted(name, data, self.dtype).ravel()
        return flat

    def require(self, name: str, view: View, values: Values) -> None:
        """Refuse an array on the device that does not lie as this one does."""
        shape, strides = self.stored(values)
        if view.dtype != self.dtype or view.shape != shape:
            raise ValueError(f"{name} is {view.dtype}{view.shape}, not {self.dtype}{shape}.")
        given = view.strides or _c_strides(shape, view.dtype.itemsize)
        axes = zip(shape, given, strides, strict=True)
        if 0 not in shape and any(n > 1 and ours != theirs for n, ours, theirs in axes):
            raise ValueError(f"{name} has the strides {given}, not {strides}.")


def _c_strides(shape: Shape, size: int) -> Shape:
    return tuple(size * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))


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
    function: Callable[["Kernel", Any], "Function"]
    _built: dict[Any, "Function"] = field(default_factory=dict)

    def compile(self, queue: Any = None) -> "Function":
        """The kernel as a function, for an in-order queue of pyopencl or the number of a GPU.

        Without one it takes that of its first arrays.
        """
        if queue not in self._built:
            self._built[queue] = self.function(self, queue)
        return self._built[queue]

    def run(self, arguments: Mapping[str, Any], queue: Any = None) -> Values:
        """Run the kernel, and return its outputs. Those on the host are new arrays."""
        return self.compile(queue).call(arguments, fill=False)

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

    def values(self, given: Values, shapes: Mapping[str, Shape]) -> Values:
        """The sizes and scalars, from those `given` and from the `shapes` of arrays."""
        values = {name: given[name] for name in self.numbers if name in given}
        for name, shape in shapes.items():
            for size, (axis, constant) in self.arrays[name].gives.items():
                if axis < len(shape):
                    values.setdefault(size, shape[axis] - constant)
        if missing := [name for name in self.numbers if name not in values]:
            raise ValueError(f"Give a value for {', '.join(missing)}.")
        for name in (n for n, array in self.arrays.items() if array.is_input and n not in given):
            raise ValueError(f"The input {name} is missing.")
        for name in self.example_sizes:
            values[name] = int(converted(name, values[name], self.index_type))
        if not self.allows(values):
            raise ValueError("The sizes break an assumption of the kernel.")
        return values


class Plan(NamedTuple):
    """What calls with the same shapes share: sizes, bytes, and pairs that must not overlap."""

    sizes: Values
    lengths: dict[str, int]
    apart: list[tuple[str, str]]


class Function:
    """The built kernel. Any thread may call it."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self._lock = kernel, threading.Lock()
        self._scalars = [name for name in kernel.numbers if name not in kernel.example_sizes]
        self._plans: dict[Any, Plan] = {}
        self._scratch: dict[tuple[Any, str], tuple[int, Any]] = {}

    def view(self, name: str, value: Any) -> View | None:
        """`value`, unless it is on the host."""
        raise NotImplementedError

    def queue(self, arrays: list[Any]) -> Any:
        """Where work on these arrays goes. The code is built, if it is not yet."""
        raise NotImplementedError

    def allocate(self, length: int, data: Any = None) -> Any:
        """A buffer of so many bytes, perhaps with a content."""
        raise NotImplementedError

    def download(self, queue: Any, buffer: Any, data: Any) -> None:
        """Wait for the queue, and fill `data`."""
        raise NotImplementedError

    def zeros(self, like: Any, array: Array, values: Values, queue: Any) -> Any:
        """A new array of the same library."""
        raise NotImplementedError

    def launch(self, queue: Any, values: Values, arrays: Values) -> None:
        """Make the launches. `values` has the numbers and buffers; `arrays` those on the device."""
        raise NotImplementedError

    def __call__(self, arguments: Mapping[str, Any] | None = None, /, **named: Any) -> Values:
        return self.call({**(arguments or {}), **named}, fill=True)

    def call(self, arguments: Mapping[str, Any], fill: bool) -> Values:
        """Run. Unless `fill`, outputs that are given on the host stay as they are."""
        given = {unicodedata.normalize("NFKC", name): value for name, value in arguments.items()}
        arrays = {name: given[name] for name in self.kernel.arrays if name in given}
        views = {n: view for n, value in arrays.items() if (view := self.view(n, value))}
        if views and len(views) < len(arrays):
            raise ValueError(
                f"{min(arrays.keys() - views)} is not on the device, as the others are."
            )
        with self._lock:
            if views:
                return self._on_device(given, arrays, views)
            results = self._on_host(given, arrays)
        for name in results.keys() & arrays.keys() if fill else ():
            np.copyto(arrays[name], results[name], casting="no")
            results[name] = arrays[name]
        return results

    def _numbers(self, given: Values) -> Values:
        """The scalars as the code takes them: a float of 16 bits as a float32."""
        own = {n: converted(n, given[n], self.kernel.numbers[n])[()] for n in self._scalars}
        return {n: np.float32(x) if "float16" in x.dtype.name else x for n, x in own.items()}

    def _on_host(self, given: Values, arrays: Values) -> Values:
        kernel, queue = self.kernel, self.queue([])
        values = kernel.values(given, {name: np.shape(value) for name, value in arrays.items()})
        hosts = {name: array.packed(name, values | arrays) for name, array in kernel.arrays.items()}
        buffers = {name: self.allocate(flat.nbytes, flat) for name, flat in hosts.items()}
        self.launch(queue, values | self._numbers(given) | buffers, {})
        outputs = {}
        for name, array in kernel.arrays.items():
            if array.is_output:
                self.download(queue, buffers[name], hosts[name])
                outputs[name] = hosts[name][array.places(values)].reshape(array.extents(values))
        return outputs

    def _plan(self, given: Values, views: Mapping[str, View]) -> Plan:
        arrays = self.kernel.arrays
        ranks = {name: len(arrays[name].shape(dict(self.kernel.example_sizes))) for name in views}
        whole = {name: view.shape for name, view in views.items() if len(view.shape) <= ranks[name]}
        values = self.kernel.values(given, whole)
        for name, view in views.items():
            arrays[name].require(name, view, values)
        lengths = {name: array.nbytes(values) for name, array in arrays.items()}
        pairs = combinations((name for name in views if lengths[name]), 2)
        apart = [(a, b) for a, b in pairs if arrays[a].is_output or arrays[b].is_output]
        return Plan({name: values[name] for name in self.kernel.example_sizes}, lengths, apart)

    def _on_device(self, given: Values, arrays: Values, views: dict[str, View]) -> Values:
        kernel = self.kernel
        key = *given, *map(given.get, kernel.example_sizes), *(view[:3] for view in views.values())
        if key not in self._plans:
            self._plans = dict(list(self._plans.items())[-255:]) | {key: self._plan(given, views)}
        sizes, lengths, apart = self._plans[key]
        for a, b in apart:
            if -lengths[a] < views[a].address - views[b].address < lengths[b]:
                raise ValueError(f"{a} and {b} share memory, and one of them is written.")
        first, queue = next(iter(arrays.values())), self.queue(list(arrays.values()))
        values = sizes | self._numbers(given)
        for name, array in kernel.arrays.items():
            view = views.get(name)
            if array.is_output and not view:
                arrays[name] = self.zeros(first, array, sizes, queue)
                view = self.view(name, arrays[name])
            if view and lengths[name] and view.address % array.alignment:
                raise ValueError(f"{name} must start on a multiple of {array.alignment} bytes.")
            if view and lengths[name]:
                values[name] = view.buffer
                continue
            if self._scratch.get((queue, name), (-1,))[0] < lengths[name]:
                self._scratch[queue, name] = lengths[name], self.allocate(max(lengths[name], 1))
            values[name] = self._scratch[queue, name][1]
        self.launch(queue, values, arrays)
        return {name: arrays[name] for name, array in kernel.arrays.items() if array.is_output}
