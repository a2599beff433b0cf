"""Launching on checked arrays: pyopencl's, those on a CUDA device, and those on the host."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.cuda import driver as cuda
from xfbench.backends.cuda.resources import ALIGNMENT
from xfbench.backends.layout import alignments, buffer_length, pack, unpack
from xfbench.backends.opencl.loader import opencl
from xfbench.errors import ArgumentError, DeviceError
from xfbench.ir.names import ByName
from xfbench.runtime.compiled.libraries import NUMPY, Blank, Cuda, Host, opencl_arrays
from xfbench.runtime.compiled.signature import Operand, Signature


class Target:
    """The launches of one signature.

    It is called with the arguments by name; the addresses and handles of the given arrays, in
    their order; and the sizes and scalars, to which it may add.

    Attributes:
        alignments: What the address of each array must be a multiple of.
    """

    alignments: Mapping[str, int]

    def __init__(self, signature: Signature, launcher: Any) -> None:
        self.signature, self.launcher = signature, launcher
        self.plan = launcher.plan(signature.sizes)
        self.given = [name for name, operand in signature.operands.items() if operand.form]

    def __call__(
        self,
        given: Mapping[str, Any],
        addresses: Sequence[int],
        handles: Sequence[Any],
        arguments: dict[str, Any],
    ) -> dict[str, Any]:
        raise NotImplementedError


class OnQueue(Target):
    """pyopencl's arrays. The launches wait for their events, and add one to them."""

    def __init__(self, signature: Signature, launcher: Any, queue: Any) -> None:
        super().__init__(signature, launcher)
        self.queue, self.alignments = queue, alignments(launcher.code)
        self._cl, self._arrays = opencl(), opencl_arrays()
        operands = signature.operands
        self.filled = [n for n, name in enumerate(self.given) if operands[name].blank.length]
        self.results = [
            (name, None if operands[name].form else self._maker(operands[name].blank))
            for name in signature.outputs
        ]

    def _maker(self, blank: Blank) -> Callable[[Any, Any, list[Any]], Any]:
        cl, arrays, context = self._cl, self._arrays, self.launcher.context
        shape, strides, dtype, length, zeroed = blank

        def around(length: int) -> Any:
            data = cl.Buffer(context, cl.mem_flags.READ_WRITE, max(length, 1))
            return arrays.Array(context, shape, dtype, data=data, strides=strides)

        # The constructor costs several launches, and `empty_like` next to nothing.
        model, has_gaps = around(0), blank.has_gaps

        def make(queue: Any, allocator: Any, events: list[Any]) -> Any:
            if has_gaps:
                array = around(length).with_queue(queue)
            else:
                array = arrays.empty_like(model, queue, allocator)
            if zeroed and length:
                zero, data = np.uint8(0), array.base_data
                if isinstance(data, cl.SVMPointer):
                    events.append(cl.enqueue_svm_memfill(queue, data, zero, length))
                else:
                    events.append(cl.enqueue_fill_buffer(queue, data, zero, 0, length))
            return array

        return make

    def __call__(
        self,
        given: Mapping[str, Any],
        addresses: Sequence[int],
        handles: Sequence[Any],
        arguments: dict[str, Any],
    ) -> dict[str, Any]:
        names, queue = self.given, self.queue
        results: dict[str, Any] = ByName()
        waits: list[Any] = []
        for name in names:
            waits += given[name].events
            queue = queue or given[name].queue
        if queue is None:
            raise ArgumentError("The arrays have no queue. Give one: compile(k, queue).")
        for place in self.filled:
            arguments[names[place]] = handles[place]
        for name, make in self.results:
            if make is None:
                results[name] = given[name]
                continue
            results[name] = array = make(queue, given[names[0]].allocator, waits)
            if array.size:
                arguments[name] = array.base_data
        events = self.launcher.enqueue(self.plan, arguments, queue, waits)
        # These come after all earlier events. `add_event` would wait, once there are a dozen.
        for array in results.values():
            array.events[:] = events[-1:] or waits
        return results


class OnStream(Target):
    """Arrays on a CUDA device. The stream is that of the first of PyTorch's or CuPy's, if any."""

    def __init__(self, signature: Signature, launcher: Any) -> None:
        super().__init__(signature, launcher)
        self.alignments = alignments(launcher.code, ALIGNMENT)
        operands = signature.operands
        libraries = [operand.form.library for operand in operands.values() if operand.form]
        self.leader = next((n for n, own in enumerate(libraries) if type(own) is not Cuda), 0)
        library = libraries[self.leader]
        assert isinstance(library, Cuda)
        self.results: list[tuple[str, Callable[[], tuple[Any, int]] | None]] = []
        for name in signature.outputs:
            operand = operands[name]
            make = None if operand.form else library.maker(operand.blank, launcher.number)
            if not (make or operand.form):
                raise ArgumentError(
                    f"Pass an array for the result {name!r} too. On a GPU, new ones are made only "
                    "for PyTorch and CuPy."
                )
            self.results.append((name, make))

    def __call__(
        self,
        given: Mapping[str, Any],
        addresses: Sequence[int],
        handles: Sequence[Any],
        arguments: dict[str, Any],
    ) -> dict[str, Any]:
        results: dict[str, Any] = ByName()
        stream = handles[self.leader]
        arguments.update(zip(self.given, addresses))  # noqa: B905  (The keyword costs 0.2 µs.)
        for name, make in self.results:
            if make is None:
                results[name] = given[name]
            else:
                results[name], arguments[name] = make()
        try:
            if handles.count(stream) == len(handles):
                self.launcher.enqueue(self.plan, arguments, stream)
            else:
                with self._joining(stream, {*handles} - {stream}):
                    self.launcher.enqueue(self.plan, arguments, stream)
        except cuda.CudaError as error:
            raise DeviceError(f"{self.launcher.device.name} failed: {error}.") from None
        return results

    @contextmanager
    def _joining(self, stream: int, others: set[int]) -> Iterator[None]:
        """What `stream` gets inside comes after the work of `others`, and before their next."""
        with cuda.current(self.launcher.number) as cu:
            event = cuda.checked(cu.cuEventCreate(cu.CUevent_flags.CU_EVENT_DISABLE_TIMING))

            def order(first: int, then: int) -> None:
                cuda.checked(cu.cuEventRecord(event, first))
                cuda.checked(cu.cuStreamWaitEvent(then, event, 0))

            try:
                for other in others:
                    order(other, stream)
                yield
                for other in others:
                    order(stream, other)
            finally:
                cu.cuEventDestroy(event)


Flat = dict[str, NDArray[Any]]


class OnHost(Target):
    """Arrays that NumPy can view, and a launcher that works on them where they are."""

    def __init__(self, signature: Signature, launcher: Any) -> None:
        super().__init__(signature, launcher)
        operands = signature.operands
        self.alignments = {name: o.blank.dtype.alignment for name, o in operands.items()}
        libraries = (o.form.library for o in operands.values() if o.form)
        library = next((own for own in libraries if own is not NUMPY), NUMPY)
        assert isinstance(library, Host)
        self.wrap, self.outputs = library.wrap, signature.outputs
        #: The arrays whose buffer is not just their own memory.
        self.copied = {n for n, o in operands.items() if not o.in_place or o.blank.has_gaps}
        self.copied |= {n for n, o in operands.items() if o.shape != o.blank.shape}
        self.uploaded = {n for n, o in operands.items() if o.array.is_input or o.blank.zeroed}

    def launch(self, buffers: Flat, arguments: dict[str, Any]) -> None:
        """Run on these flat arrays, and leave the outputs in them."""
        for name, flat in buffers.items():
            arguments[name] = flat.__array_interface__["data"][0]
        self.launcher.enqueue(self.plan, arguments)

    def _used(self, operand: Operand, array: NDArray[Any]) -> NDArray[Any]:
        if array.shape == operand.shape:
            return array
        whole = array if array.ndim == len(operand.shape) else array.reshape(-1, *operand.shape[1:])
        return whole[tuple(map(slice, operand.shape))]

    def _new(self, name: str, operand: Operand) -> NDArray[Any]:
        shape, strides, dtype, length, zeroed = operand.blank
        if name in self.copied:
            return np.zeros(operand.shape, dtype)
        flat = (np.zeros if zeroed else np.empty)(length // dtype.itemsize, dtype)
        return np.ndarray(shape, dtype, flat, 0, strides) if length else flat.reshape(shape)

    def __call__(
        self,
        given: Mapping[str, Any],
        addresses: Sequence[int],
        handles: Sequence[Any],
        arguments: dict[str, Any],
    ) -> dict[str, Any]:
        operands, sizes = self.signature.operands, self.signature.sizes
        arrays = {n: self._used(operands[n], a) for n, a in zip(self.given, handles, strict=True)}
        arrays |= {n: self._new(n, operands[n]) for n in self.outputs if n not in arrays}
        buffers = {
            name: self._packed(name, array) if name in self.copied else array.ravel("K")
            for name, array in arrays.items()
        }
        self.launch(buffers, arguments)
        results: dict[str, Any] = ByName()
        for name in self.outputs:
            array, declared = arrays[name], operands[name].array
            if name in self.copied and array.ndim == len(declared.shape):
                array[...] = unpack(declared, buffers[name], sizes)
            elif name in self.copied:
                array[...] = self._laid_out(name, buffers[name])
            results[name] = given[name] if name in given else (self.wrap or np.asarray)(array)
        return results

    def _laid_out(self, name: str, flat: NDArray[Any]) -> NDArray[Any]:
        blank = self.signature.operands[name].blank
        return np.ndarray(blank.shape, blank.dtype, flat, 0, blank.strides)

    def _packed(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        declared, sizes = self.signature.operands[name].array, self.signature.sizes
        if array.ndim == len(declared.shape):
            return pack(declared, array, sizes)
        flat = np.zeros(buffer_length(declared, sizes), array.dtype)
        if flat.size:
            self._laid_out(name, flat)[...] = array
        return flat


class ThroughQueue(OnHost):
    """Host arrays on an OpenCL device. A CPU works on them where they are, if they are aligned."""

    def __init__(self, signature: Signature, launcher: Any, queue: Any) -> None:
        super().__init__(signature, launcher)
        self.queue, self._cl = queue, opencl()
        self.shares, wanted = launcher.device.kind == "cpu", alignments(launcher.code)
        self.wider = {n: wanted[n] for n, least in self.alignments.items() if wanted[n] > least}

    def launch(self, buffers: Flat, arguments: dict[str, Any]) -> None:
        cl, flags = self._cl, self._cl.mem_flags
        for name, flat in buffers.items():
            if not flat.size:
                continue
            mode = flags.READ_WRITE if name in self.outputs else flags.READ_ONLY
            content: NDArray[Any] | None = flat
            if self.shares and (name not in self.wider or not flat.ctypes.data % self.wider[name]):
                mode |= flags.USE_HOST_PTR
            elif name in self.uploaded:
                mode |= flags.COPY_HOST_PTR
            else:
                content = None
            arguments[name] = cl.Buffer(self.launcher.context, mode, flat.nbytes, content)
        events = self.launcher.enqueue(self.plan, arguments, self.queue)[-1:]
        read = [name for name in self.outputs if buffers[name].size]
        for name in read:
            cl.enqueue_copy(self.queue, buffers[name], arguments[name], wait_for=events)
        if events and not read:
            events[0].wait()


class Staging:
    """The copies on a GPU of one function's host arrays. They only grow."""

    def __init__(self) -> None:
        self.lock, self.buffers = threading.Lock(), dict[str, cuda.Memory]()


class ThroughGpu(OnHost):
    """Host arrays on a CUDA device, which are copied there and back."""

    def __init__(self, signature: Signature, launcher: Any, session: Any, staging: Staging) -> None:
        super().__init__(signature, launcher)
        self.session, self.staging = session, staging

    def launch(self, buffers: Flat, arguments: dict[str, Any]) -> None:
        session, held = self.session, self.staging.buffers
        try:
            with self.staging.lock, cuda.current(session.number):
                filled = {name: flat for name, flat in buffers.items() if flat.size}
                for name, flat in filled.items():
                    if name not in held or held[name].size < flat.nbytes:
                        held.pop(name, None)
                        held[name] = session.allocate(flat.nbytes)
                    if name in self.uploaded:
                        session.write(held[name], flat, 0)
                    arguments[name] = held[name].address
                self.launcher.enqueue(self.plan, arguments, 0)
                for name in filled.keys() & self.outputs:
                    session.read(held[name], filled[name], 0)
        except cuda.CudaError as error:
            raise DeviceError(f"{session.device.name} failed: {error}.") from None
