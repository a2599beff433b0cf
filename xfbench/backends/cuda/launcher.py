"""Building and launching emitted code in this process, on streams of the caller's."""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

from xfbench.backends.cuda.driver import (
    CudaError,
    Memory,
    attribute,
    checked,
    current,
    driver,
    list_devices,
    primary_context,
)
from xfbench.backends.cuda.nvrtc import compile_cuda
from xfbench.backends.cuda.resources import GRID_LIMITS, dynamic_memory, long_axes
from xfbench.backends.fit import DoesNotFit, buffers_of, require_fit
from xfbench.backends.plan import Launch, Plan
from xfbench.caching import Cache
from xfbench.lowering.emitted import Code, Function

#: The bytes that each parameter has to itself.
_SLOT = 16
#: `CU_STREAM_PER_THREAD`, which is another stream in each thread.
_PER_THREAD = 2


class Module:
    """CUDA text, built and loaded for the GPU with this number."""

    handle: Any = None

    def __init__(self, number: int, source: str, options: Sequence[str] = ()) -> None:
        major, minor = (attribute(number, f"COMPUTE_CAPABILITY_{p}") for p in ("MAJOR", "MINOR"))
        self.number, (image, self.log) = number, compile_cuda(source, 10 * major + minor, options)
        with current(number) as cu:
            self.handle = checked(cu.cuModuleLoadData(image))

    def function(self, symbol: str, shared: int = 0) -> Any:
        """The kernel, allowed so many bytes of dynamic shared memory."""
        with current(self.number) as cu:
            function = checked(cu.cuModuleGetFunction(self.handle, symbol.encode()))
            if shared:
                which = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
                checked(cu.cuFuncSetAttribute(function, which, shared))
        return function

    def __del__(self) -> None:
        if self.handle is not None:
            with suppress(Exception), current(self.number) as cu:
                # Its last launches may not have run yet.
                cu.cuCtxSynchronize()
                cu.cuModuleUnload(self.handle)


class _Entry(NamedTuple):
    """A function on the GPU. `pointers` is the array that tells the driver where its values are."""

    handle: Any
    shared: int
    parts: Sequence[str]
    pointers: ctypes.Array[ctypes.c_void_p]


#: The arguments of `cuLaunchKernel` up to the stream, the one after it, and slots to fill first.
_Step = tuple[tuple[Any, ...], int, list[tuple[int, int]]]


class Launcher:
    """Built code, ready to be launched on streams of the GPU with this number, by any thread.

    The values of all parameters stand in one block, which the driver copies from at each launch.
    """

    def __init__(self, code: Code, number: int, options: Sequence[str] = ()) -> None:
        self.code, self.number, self.device = code, number, list_devices()[number]
        require_fit(code, self.device)
        self._cu, self._context = driver(), int(primary_context(number))
        kernel, functions = code.program.kernel, code.functions()
        self._index = struct.Struct("=i" if code.index_type == "int32" else "=q")
        self._scalars, self._names = list(kernel.scalars), [*kernel.sizes, *buffers_of(code)]
        formats = [self._index.format[1:] if n in kernel.sizes else "Q" for n in self._names]
        padded = (f"{f}{_SLOT - struct.calcsize(f)}x" for f in formats)
        self._layout = struct.Struct(f"={''.join(padded)}")
        parameters = (name for function in functions for name in function.parameters)
        every = dict.fromkeys([*self._names, *self._scalars, *parameters, "g.1", "g.2"])
        self._offsets = {name: _SLOT * place for place, name in enumerate(every)}
        self._block = ctypes.create_string_buffer(_SLOT * len(every))
        self._bytes = memoryview(self._block).cast("B")
        self._lock, self._plans = threading.Lock(), Cache[Plan[_Step]](8)
        self._temporaries = Cache[dict[str, Memory]](16)
        self.build_log, self._entries = "", {}
        if functions:
            self._module = Module(number, code.source, options)
            self.build_log = self._module.log
            self._entries = {function.name: self._entry(function) for function in functions}

    def _entry(self, function: Function) -> _Entry:
        kernel, start = self.code.program.kernel, ctypes.addressof(self._block)
        shared, parts = dynamic_memory(kernel, function).length, long_axes(kernel, function)
        if shared > self.device.local_memory:
            raise DoesNotFit(
                f"The kernel needs {shared} bytes of local memory, with each array aligned, but "
                f"{self.device.name} has {self.device.local_memory}."
            )
        places = [start + self._offsets[name] for name in (*function.parameters, *parts)]
        handle = self._module.function(self.code.symbols[function.name], shared)
        return _Entry(handle, shared, parts, (ctypes.c_void_p * (len(places) + 1))(*places))

    def plan(self, sizes: Mapping[str, int]) -> Plan[_Step]:
        """The launches at these sizes, if the device can hold the arrays."""

        def make() -> Plan[_Step]:
            require_fit(self.code, self.device, sizes)
            return Plan(self.code, sizes, self._steps)

        return self._plans.fetch(tuple(sizes.items()), make)

    def _steps(self, launch: Launch) -> Iterator[_Step]:
        entry = self._entries[launch.function.name]
        x, y, z = (*launch.groups, 1, 1)[:3]
        block, (most_x, most_y, most_z) = (*launch.items, 1, 1)[:3], GRID_LIMITS
        if x > most_x:
            raise DoesNotFit(f"The kernel needs {x:,} groups along g.0, but CUDA has {most_x:,}.")
        for first_z, first_y in product(range(0, z, most_z), range(0, y, most_y)):
            grid = x, min(y - first_y, most_y), min(z - first_z, most_z)
            firsts = {"g.1": first_y, "g.2": first_z}
            values = launch.counters | {axis: firsts[axis] for axis in entry.parts}
            slots = [(self._offsets[name], value) for name, value in values.items()]
            yield (
                (entry.handle, *grid, *block, entry.shared),
                ctypes.addressof(entry.pointers),
                slots,
            )

    def __call__(
        self, queue: int, buffers: Mapping[str, Any], values: Mapping[str, Any]
    ) -> list[Any]:
        """Enqueue every launch on the stream `queue`. A buffer is an address or a `Memory`."""
        self.enqueue(*self.prepare(buffers, values), queue)
        return []

    def prepare(
        self, buffers: Mapping[str, Any], values: Mapping[str, Any]
    ) -> tuple[Plan[_Step], dict[str, Any]]:
        """The first two arguments of `enqueue`."""
        kernel = self.code.program.kernel
        sizes = {name: int(values[name]) for name in kernel.sizes}
        scalars = {name: dtype.passed(values[name]) for name, dtype in kernel.scalars.items()}
        return self.plan(sizes), sizes | scalars | {n: int(b) for n, b in buffers.items()}

    def enqueue(
        self,
        plan: Plan[_Step],
        arguments: dict[str, Any],
        stream: int,
        start: Callable[[], None] | None = None,
    ) -> int:
        """Make the launches of `plan`, unchecked, and give their number.

        `arguments` has the sizes, the scalars as NumPy's and the addresses; temporaries are added
        to it. `start` is called just before the first launch.
        """
        cu, count = self._cu, 0
        if int(cu.cuCtxGetCurrent()[1] or 0) != self._context:
            with current(self.number):
                return self.enqueue(plan, arguments, stream, start)
        # The launches of two calls on one stream must not mingle, since they share temporaries.
        with self._lock:
            if plan.scratch:
                self._add_temporaries(plan, arguments, stream)
            block = self._bytes
            self._layout.pack_into(block, 0, *map(arguments.__getitem__, self._names))
            for name in self._scalars:
                data, offset = arguments[name].data.tobytes(), self._offsets[name]
                block[offset : offset + len(data)] = data
            if start:
                start()
            for head, pointers, slots in plan:
                for offset, value in slots:
                    self._index.pack_into(block, offset, value)
                if status := cu.cuLaunchKernel(*head, stream, pointers, 0)[0]:
                    raise CudaError(status.name)
                count += 1
        return count

    def _add_temporaries(self, plan: Plan[_Step], arguments: dict[str, Any], stream: int) -> None:
        key = (stream, threading.get_ident()) if stream == _PER_THREAD else stream
        held = self._temporaries.fetch(key, dict)
        for name, length in plan.scratch.items():
            if name not in arguments:
                if length and (name not in held or held[name].size < length):
                    held.pop(name, None)
                    held[name] = Memory(self.number, length)
                arguments[name] = held[name].address if length else 0

    def release(self) -> None:
        """Free the global temporaries. A later call makes new ones."""
        self._temporaries.cache_clear()
