"""Building and launching emitted code in this process, on a context and queue of the caller's.

What launching relies on, here and in the runtime, by section of the OpenCL API specification:

- Creating Buffer Objects. No buffer is empty, so an empty array gets a small one. A sub-buffer
  starts at a multiple of the device's base alignment, which suits every vector type, so guard zones
  are rounded up.
- Executing Kernels. The global size is a multiple of the group's, so whole groups are launched and
  an empty range is skipped. A kernel's own limit on a group may be below the device's, and is named
  if the driver refuses a launch.
- The table of device queries. What does not fit the limits on groups, memory and buffers is
  refused, as is float64 where it is missing. The bytes of a kernel's parameters are left to the
  driver, since PoCL takes more than it declares.
- Out-of-order Execution. Only an in-order queue finishes one launch before the next. On others,
  events chain the launches. A global temporary is shared only between calls on one queue.
- Flush and Finish. Another queue may wait for an event only after a flush, so each call flushes.
- Profiling Operations. Events give their times once they are complete, so they are read after the
  queue has finished. Their unit is measured by the host's clock, since Apple's is not 1 ns.
"""

import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import mul
from typing import Any

import numpy as np

from xfbench.backends.cfamily.ptx import CAPABILITY
from xfbench.backends.fit import DoesNotFit, buffers_of, require_fit
from xfbench.backends.opencl.drivers import for_driver
from xfbench.backends.opencl.loader import describe, opencl
from xfbench.backends.plan import Launch, Plan
from xfbench.caching import Cache
from xfbench.errors import ArgumentError, DeviceError
from xfbench.ir.tags import LOCAL_AXES
from xfbench.lowering.emitted import Code, Function

#: The host waits after this many launches, since drivers keep every command that is pending.
_BACKLOG = 2048


def build_program(context: Any, device: Any, source: str, options: Sequence[str] = ()) -> Any:
    """The built `pyopencl.Program`. A failure carries the driver's log."""
    cl = opencl()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            return cl.Program(context, source).build(list(options), devices=[device])
    except cl.Error as error:
        raise DeviceError(f"{device.name.strip()} cannot build the kernel:\n{error}") from None


#: A function's name, its global and local size, and the values of the host loops.
_Step = tuple[str, tuple[int, ...], tuple[int, ...], dict[str, int]]


def _steps(launch: Launch) -> list[_Step]:
    total = tuple(map(mul, launch.groups, launch.items))
    return [(launch.function.name, total, tuple(launch.items), launch.counters)]


@dataclass
class _Scratch:
    """The temporaries of one queue, and the last launch that used them."""

    buffers: dict[str, Any] = field(default_factory=dict)
    events: list[Any] = field(default_factory=list)


class Launcher:
    """Built code, ready to be launched on queues of `context`, by any thread."""

    def __init__(
        self, code: Code, context: Any, device: Any = None, options: Sequence[str] = ()
    ) -> None:
        cl = self._cl = opencl()
        self.context = context
        self._handle = device or context.devices[0]
        self.device = describe(self._handle)
        self.code = code = for_driver(code, self.device.platform)
        require_fit(code, self.device)
        self._buffers = buffers_of(code)
        self._functions = {function.name: function for function in code.functions()}
        self._kernels: dict[str, Any] = {}
        self._unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._lock, self._plans = threading.Lock(), Cache[Plan[_Step]](8)
        self._temporaries = Cache[_Scratch](16)
        self._last: tuple[Any, bool, list[Any]] = None, False, []
        self.build_log = ""
        if self._functions:
            if self.device.capability:
                options = [*options, f"-D{CAPABILITY}={self.device.capability}"]
            program = build_program(context, self._handle, code.source, options)
            log = program.get_build_info(self._handle, cl.program_build_info.LOG)
            self.build_log = log.strip("\0 \n")
            self._kernels = {n: self._kernel(program, f) for n, f in self._functions.items()}

    def _kernel(self, program: Any, function: Function) -> Any:
        """Told the types, pyopencl sets a number ten times as fast. A scalar is just its bytes."""
        kernel, built = self.code.program.kernel, self.code.symbols[function.name]
        types = dict.fromkeys(kernel.arrays) | dict.fromkeys(kernel.scalars, np.void)
        made = self._cl.Kernel(program, built)
        made.set_scalar_arg_dtypes(
            [types.get(n, self.code.index_type) for n in function.parameters]
        )
        return made

    def plan(self, sizes: Mapping[str, int]) -> Plan[_Step]:
        """The launches at these sizes, if the device can hold the arrays."""

        def make() -> Plan[_Step]:
            require_fit(self.code, self.device, sizes)
            return Plan(self.code, sizes, _steps)

        return self._plans.fetch(tuple(sizes.items()), make)

    def __call__(
        self,
        queue: Any,
        buffers: Mapping[str, Any],
        values: Mapping[str, Any],
        wait_for: Sequence[Any] | None = None,
    ) -> list[Any]:
        """Enqueue every launch, and give their events; none if there is nothing to do.

        `buffers` holds a packed `pyopencl.Buffer` for each argument, or None for an empty one.
        `values` holds the sizes and scalars. Global temporaries are made here unless given.
        An input that shares the buffer of an output is read from a copy.
        """
        kernel = self.code.program.kernel
        plan = self.plan({name: int(values[name]) for name in kernel.sizes})
        arguments = {name: buffers[name] for name in self._buffers if buffers.get(name) is not None}
        for name, needed in plan.lengths.items():
            if name not in arguments and name not in plan.scratch:
                raise ArgumentError(f"There is no buffer for {name!r}.")
            if name in arguments and (size := arguments[name].size) < needed:
                raise ArgumentError(f"{name!r} needs {needed} bytes; its buffer has {size}.")
        for name in self._shared_inputs(arguments):
            # The code and its proof take the arrays to lie apart.
            copy = _buffer_like(arguments[name], queue)
            wait_for = [self._cl.enqueue_copy(queue, copy, arguments[name], wait_for=wait_for)]
            arguments[name] = copy
        arguments |= {n: t.passed(values[n]) for n, t in kernel.scalars.items()}
        return self.enqueue(plan, arguments | plan.sizes, queue, wait_for)

    def enqueue(
        self,
        plan: Plan[_Step],
        arguments: dict[str, Any],
        queue: Any,
        wait_for: Sequence[Any] | None = None,
    ) -> list[Any]:
        """Make the launches of `plan`, unchecked, and give their events.

        `arguments` has the sizes, the scalars as NumPy's and the buffers; temporaries and host
        loops are added to it.
        """
        events: list[Any] = []
        value_of = arguments.__getitem__
        # A kernel holds its arguments, and two calls on one queue share their temporaries.
        with self._lock:
            last_queue, unordered, last_events = self._last
            if queue is not last_queue:
                unordered = bool(queue.properties & self._unordered)
            elif wait_for == last_events and not unordered:
                wait_for = None  # The queue sees to that, and a driver charges for being told.
            scratch = self._add_temporaries(plan, arguments, queue) if plan.scratch else None
            if scratch and unordered:
                wait_for = [*(wait_for or ()), *scratch.events]
            for name, total, local, counters in plan:
                arguments.update(counters)
                function = self._functions[name]
                try:
                    event = self._kernels[name](
                        queue, total, local, *map(value_of, function.parameters), wait_for=wait_for
                    )
                except self._cl.Error as error:
                    raise self._refusal(function, error) from None
                events.append(event)
                wait_for = [event] if unordered else None
                if len(events) % _BACKLOG == 0:
                    event.wait()
            self._last = queue, unordered, events[-1:]
            if scratch and events:
                scratch.events = events[-1:]
        queue.flush()  # Or another queue could wait for these events for ever.
        return events

    def _add_temporaries(
        self, plan: Plan[_Step], arguments: dict[str, Any], queue: Any
    ) -> _Scratch:
        cl, scratch = self._cl, self._temporaries.fetch(queue, _Scratch)
        held = scratch.buffers
        for name, length in plan.scratch.items():
            if name not in arguments:
                if name not in held or held[name].size < length:
                    # OpenCL has no empty buffers. It frees the old one once that is out of use.
                    held[name] = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, length or 16)
                arguments[name] = held[name]
        return scratch

    def release(self) -> None:
        """Free the global temporaries. A later call makes new ones."""
        self._temporaries.cache_clear()

    def _shared_inputs(self, buffers: Mapping[str, Any]) -> list[str]:
        """The arrays that are only read, and were given the buffer of one that is written."""
        written: dict[int, str] = {}
        for name, buffer in buffers.items():
            if self._buffers[name].is_output:
                first = written.setdefault(id(buffer), name)
                if first != name:
                    raise ArgumentError(
                        f"The kernel writes {first!r} and {name!r}, which share their memory."
                    )
        return [name for name, buffer in buffers.items() if written.get(id(buffer), name) != name]

    def _refusal(self, function: Function, error: Any) -> DeviceError:
        cl = opencl()
        codes = cl.status_code
        message = f"{self.device.name} cannot launch {function.name!r}: {error}."
        if error.code not in (codes.INVALID_WORK_GROUP_SIZE, codes.OUT_OF_RESOURCES):
            return DeviceError(message)
        query = self._kernels[function.name].get_work_group_info
        most = query(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._handle)
        shape = " x ".join(str(function.grid[a]) for a in LOCAL_AXES if a in function.grid) or "1"
        return DoesNotFit(
            f"{message} It needs work-groups of {shape}; with the registers and local memory that "
            f"it uses, the device has room for {most} work items."
        )


def _buffer_like(buffer: Any, queue: Any) -> Any:
    cl = opencl()
    if isinstance(buffer, cl.MemoryObjectHolder):
        return cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, buffer.size)
    # Shared virtual memory is freed in order on its queue, after the kernel has read it.
    return cl.SVMAllocation(queue.context, buffer.size, 0, cl.svm_mem_flags.READ_WRITE, queue)
