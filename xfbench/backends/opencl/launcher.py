"""Building and launching emitted code in this process, on a context and queue of the caller's."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from xfbench.backends.base import launches
from xfbench.backends.fit import DoesNotFit, buffer_bytes, buffers_of, require_fit
from xfbench.backends.opencl.drivers import for_driver
from xfbench.backends.opencl.loader import describe, opencl
from xfbench.errors import ArgumentError, DeviceError
from xfbench.ir.evaluate import evaluate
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


class Launcher:
    """Built code, ready to be launched on queues of `context`. Not for two threads."""

    def __init__(
        self, code: Code, context: Any, device: Any = None, options: Sequence[str] = ()
    ) -> None:
        cl = opencl()
        self.context = context
        self._handle = device or context.devices[0]
        self.device = describe(self._handle)
        self.code = code = for_driver(code, self.device.platform)
        require_fit(code, self.device)
        self._buffers = buffers_of(code)
        self._kernels: dict[str, Any] = {}
        self._temporaries: dict[str, Any] = {}
        self._fitted: dict[str, int] | None = None
        self._queue: Any = None
        self.build_log = ""
        if code.functions():
            program = build_program(context, self._handle, code.source, options)
            log = program.get_build_info(self._handle, cl.program_build_info.LOG)
            self.build_log = log.strip("\0 \n")
            self._kernels = {n: cl.Kernel(program, symbol) for n, symbol in code.symbols.items()}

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
        cl = opencl()
        kernel = self.code.program.kernel
        sizes = {name: int(values[name]) for name in kernel.sizes}
        if sizes != self._fitted:
            require_fit(self.code, self.device, sizes)
            self._fitted = sizes
        if queue != self._queue or _out_of_order(queue):
            # The last call may still be using them. OpenCL frees a buffer only after that.
            self.release()
            self._queue = queue
        arguments = {name: self._buffer(name, buffers, sizes) for name in self._buffers}
        for name in self._shared_inputs(arguments):
            # The code and its proof take the arrays to lie apart.
            copy = _buffer_like(arguments[name], queue)
            wait_for = [cl.enqueue_copy(queue, copy, arguments[name], wait_for=wait_for)]
            arguments[name] = copy
        arguments |= {n: np.array(values[n], t)[()] for n, t in kernel.scalars.items()}
        events: list[Any] = []
        for function, integers in launches(self.code.body, sizes):
            waits = events[-1:] if _out_of_order(queue) and events else None
            try:
                event = self._launch(queue, function, integers, arguments, waits or wait_for)
            except cl.Error as error:
                raise self._refusal(function, error) from None
            if event is not None:
                events.append(event)
                wait_for = None
                if len(events) % _BACKLOG == 0:
                    event.wait()
        queue.flush()  # Or another queue could wait for these events for ever.
        return events

    def release(self) -> None:
        """Free the global temporaries. A later call makes new ones."""
        self._temporaries.clear()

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

    def _buffer(self, name: str, buffers: Mapping[str, Any], sizes: Mapping[str, int]) -> Any:
        cl = opencl()
        array = self._buffers[name]
        needed = buffer_bytes(array, sizes)
        if (given := buffers.get(name)) is not None:
            if given.size < needed:
                raise ArgumentError(f"{name!r} needs {needed} bytes; its buffer has {given.size}.")
            return given
        if needed and not array.temporary:
            raise ArgumentError(f"There is no buffer for {name!r}.")
        if name not in self._temporaries or self._temporaries[name].size < needed:
            # OpenCL has no empty buffers.
            self._temporaries[name] = cl.Buffer(self.context, cl.mem_flags.READ_WRITE, needed or 16)
        return self._temporaries[name]

    def _launch(
        self,
        queue: Any,
        function: Function,
        integers: Mapping[str, int],
        arguments: Mapping[str, Any],
        wait_for: Sequence[Any] | None,
    ) -> Any:
        groups, local = ([evaluate(n, integers) for n in part] for part in function.shape())
        if min(*groups, *local) <= 0:
            return None
        total = [count * length for count, length in zip(groups, local, strict=True)]
        index = np.dtype(self.code.index_type).type
        kernel = self._kernels[function.name]
        for number, name in enumerate(function.parameters):
            kernel.set_arg(number, index(integers[name]) if name in integers else arguments[name])
        return opencl().enqueue_nd_range_kernel(queue, kernel, total, local, wait_for=wait_for)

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


def _out_of_order(queue: Any) -> bool:
    flag = opencl().command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    return bool(queue.properties & flag)
