"""The part of an exported launcher for OpenCL."""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np

from xfbench.sharing.standalone.common import Array, Function, Kernel, Values, View

# Intel's CPU driver, when pip has installed it, is not found unless its path is given.
_DRIVER = Path(sys.prefix, "lib", "libintelocl.so")
if _DRIVER.exists():
    os.environ.setdefault("OCL_ICD_FILENAMES", str(_DRIVER))
# PoCL 3.1 miscompiles some groups of one or two work items unless it makes loops of them too.
os.environ.setdefault("POCL_FULL_REPLICATION_THRESHOLD", "0")

import pyopencl  # noqa: E402
import pyopencl.array  # noqa: E402

cl: Any = pyopencl


def _capability(device: Any) -> int:
    """The compute capability of an NVIDIA GPU, which says what instructions it has; else 0."""
    if "cl_nv_device_attribute_query" not in device.extensions:
        return 0
    return int(10 * device.compute_capability_major_nv + device.compute_capability_minor_nv)


class Built(Function):
    """On pyopencl's arrays. Without them or a queue, PYOPENCL_CTX chooses the device."""

    def __init__(self, kernel: Kernel, queue: Any) -> None:
        super().__init__(kernel)
        self._queue, self._own = queue, None
        # The contexts are held, since with some drivers a queue does not keep its own alive.
        self._programs: dict[Any, tuple[Any, Values]] = {}
        if queue:
            self.queue([])

    def view(self, name: str, value: Any) -> View | None:
        if not isinstance(value, cl.array.Array):
            return None
        data = value.base_data
        if value.offset and value.size:
            raise ValueError(f"{name} does not start where its buffer does. Pass a copy.")
        if data is None or isinstance(data, cl.SVMPointer):
            address = data.svm_ptr if data else 0
        else:
            address = ((data.associated_memobject or data).int_ptr << 64) + data.offset
        return View(value.shape, value.strides, value.dtype, address, data)

    def queue(self, arrays: list[Any]) -> Any:
        queue = self._queue or next((array.queue for array in arrays if array.queue), self._own)
        self._context = queue.context if queue else cl.create_some_context(interactive=False)
        if not queue:
            queue = self._own = cl.CommandQueue(self._context)
        if any(array.context != self._context for array in arrays):
            raise ValueError("The arrays belong to another context than the queue does.")
        if self._context not in self._programs:
            text = self.kernel.source.read_text(encoding="utf-8")
            options = [f"-DXB_CAPABILITY={min(map(_capability, self._context.devices))}"]
            self._programs[self._context] = cl.Program(self._context, text).build(options), {}
        return queue

    def allocate(self, length: int, data: Any = None) -> Any:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR * (data is not None)
        return cl.Buffer(self._context, flags, length, data)

    def download(self, queue: Any, buffer: Any, data: Any) -> None:
        cl.enqueue_copy(queue, data, buffer)

    def zeros(self, like: Any, array: Array, values: Values, queue: Any) -> Any:
        (shape, strides), length = array.stored(values), max(array.nbytes(values), 1)
        data = self.allocate(length)
        result = cl.array.Array(queue, shape, array.dtype, data=data, strides=strides)
        result.add_event(cl.enqueue_fill_buffer(queue, data, np.uint8(0), 0, length))
        return result

    def launch(self, queue: Any, values: Values, arrays: Values) -> None:
        kernel, (program, functions) = self.kernel, self._programs[self._context]
        events = [event for array in arrays.values() for event in array.events]
        for name, parameters, groups, items, *_ in kernel.launches(values):
            if name not in functions:
                types = dict.fromkeys(kernel.arrays) | dict.fromkeys(self._scalars, np.void)
                functions[name] = cl.Kernel(program, name)
                functions[name].set_scalar_arg_dtypes(
                    [types.get(each, kernel.index_type) for each in parameters]
                )
            if min(*groups, *items) > 0:
                total = tuple(g * i for g, i in zip(groups, items, strict=True))
                given = map(values.get, parameters)
                events = [functions[name](queue, total, tuple(items), *given, wait_for=events)]
        for name, array in arrays.items():
            if kernel.arrays[name].is_output:
                array.events[:] = events
        queue.flush()
