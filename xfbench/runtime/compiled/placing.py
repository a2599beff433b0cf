"""Where a compiled call runs, and the code that has been proved and built for there."""

from collections.abc import Callable, Hashable, Mapping
from functools import cache, partial
from itertools import chain
from typing import Any

from xfbench import backends
from xfbench.backends.base import DeviceLost
from xfbench.backends.cuda import driver as cuda
from xfbench.backends.cuda import launcher as cuda_launcher
from xfbench.backends.device import Device
from xfbench.backends.opencl import launcher as opencl_launcher
from xfbench.backends.opencl.loader import describe, load_opencl, opencl
from xfbench.errors import ArgumentError, DeviceError
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Code
from xfbench.runtime.compiled import targets
from xfbench.runtime.compiled.libraries import Form
from xfbench.runtime.compiled.signature import Signature
from xfbench.runtime.device.discovery import Choice, find_device, likely_backend, working_devices
from xfbench.runtime.device.dispatch import device_for, require_sound


@cache
def _session(device: Device) -> Any:
    if device.backend == "opencl":
        load_opencl()
    return backends.BACKENDS[device.backend].open(device)


@cache
def _queue(device: Device) -> Any:
    """One without the profiling of the session's own, which slows each launch."""
    return opencl().CommandQueue(_session(device).context)


class Placer:
    """Makes the `Target` for a signature. It proves each kernel once, and builds each text once."""

    def __init__(self, queue: Any, device: Choice, backend: str | None, unsafe: bool) -> None:
        self.backend = None if backend is None else backends.backend_named(backend).name
        self.queue, self.device, self.unsafe = queue, device, unsafe
        self._known: dict[Hashable, Any] = {}
        self._staging = targets.Staging()
        if queue is not None:
            if not isinstance(queue, opencl().CommandQueue):
                raise ArgumentError(
                    f"queue= takes a pyopencl.CommandQueue, not {type(queue).__name__}. With "
                    "PyTorch or CuPy, a call runs on the current stream."
                )
            # With some drivers a queue does not keep its context alive.
            self._context = queue.context
            self._require("opencl", "The queue is", describe(queue.device))

    def _once(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def prove(self, kernel: Kernel, backend: str | None = None) -> None:
        """Refuse `kernel` if it is refuted."""
        chosen = "opencl" if self.queue else likely_backend(self.device, self.backend)
        name = backend or chosen
        self._once((kernel.fingerprint, name), lambda: require_sound(kernel, self.unsafe, name))

    def require_device(self) -> None:
        """Refuse a device or a back end that this machine lacks."""
        find_device(self.device, self.backend)

    def _require(self, backend: str, subject: str, found: Device | None = None) -> None:
        """Refuse what `compile` was told, if the queue or the arrays are somewhere else."""
        title = backends.BACKENDS[backend].title
        named = self.device.backend if isinstance(self.device, Device) else self.backend
        if (chosen := named or ("opencl" if self.queue else backend)) != backend:
            raise ArgumentError(
                f"{subject} on a device of {title}, but the kernel was compiled for "
                f"backend={chosen!r}."
            )
        if found and self.device is not None:
            wanted = find_device(self.device, backend)
            if wanted.identity != found.identity or (backend == "cuda" and wanted != found):
                raise ArgumentError(
                    f"{subject} on {found.name} ({found.platform}), but device= names another: "
                    f"{wanted.name} ({wanted.platform})."
                )

    def _built(
        self, call: Signature, backend: str, place: Hashable, build: Callable[[Code], Any]
    ) -> Any:
        self.prove(call.kernel, backend)
        code = backends.build(call.widened, call.sizes, backend)
        # Subscripts are logical, so the audit of a tree holds whatever the arrays' strides.
        if (
            call.widened is not call.kernel
            and code.body != backends.build(call.kernel, None, backend).body
        ):
            raise ArgumentError(
                "An array is larger than the part that the kernel uses, and that changes its code. "
                "Declare the whole array, with shapes=."
            )
        key = call.widened.fingerprint, backend, place, code.index_type, code.source
        return self._once(key, lambda: build(code))

    def _on_queue(self, call: Signature, queue: Any) -> Any:
        place = queue.context, queue.device
        return self._built(call, "opencl", place, lambda c: opencl_launcher.Launcher(c, *place))

    def _on_gpu(self, call: Signature, number: int) -> Any:
        try:
            return self._built(call, "cuda", number, lambda c: cuda_launcher.Launcher(c, number))
        except cuda.CudaError as error:
            raise DeviceError(f"GPU {number} cannot load the kernel: {error}.") from None

    def _own_device(self, kernel: Kernel) -> Device:
        """The device for host arrays. A process that has loaded drivers already may see fewer."""
        best = device_for(kernel, self.device, self.backend)
        for device in chain([best], working_devices(self.device, self.backend)):
            try:
                _session(device)
            except DeviceLost:
                continue
            return device
        raise DeviceError(
            f"This process does not see {best.name} ({best.platform}), since it loaded OpenCL's "
            "drivers before xfbench could add that one. Pass a queue."
        )

    def for_host(self, call: Signature) -> Callable[[], targets.Target]:
        """Build for arrays on the host, and give what plans the call."""
        queue, kernel = self.queue, call.kernel
        if queue is None:
            device = self._once(kernel.fingerprint, lambda: self._own_device(kernel))
            session = _session(device)
            if device.backend == "cuda":
                launcher = self._on_gpu(call, session.number)
                return partial(targets.ThroughGpu, call, launcher, session, self._staging)
            if device.backend != "opencl":
                launcher = self._built(
                    call, device.backend, device, lambda code: session.build(code, ())
                )
                return partial(targets.OnHost, call, launcher)
            queue = _queue(device)
        launcher = self._on_queue(call, queue)
        return partial(targets.ThroughQueue, call, launcher, queue)

    def target(self, signature: Signature, given: Mapping[str, Any]) -> targets.Target:
        """What launches calls of this signature, of which `given` is the first."""
        forms = {name: o.form for name, o in signature.operands.items() if o.form}
        where, place = _common_place(forms)
        if where == "host":
            return self.for_host(signature)()
        if where == "cuda":
            self._require("cuda", "The arrays are", cuda.list_devices()[place or 0])
            return targets.OnStream(signature, self._on_gpu(signature, place or 0))
        queues = (queue for name in forms if (queue := given[name].queue) is not None)
        if (queue := self.queue or next(queues, None)) is None:
            raise ArgumentError("The arrays have no queue. Give one: compile(k, queue).")
        if queue.context != place:
            raise ArgumentError("The arrays belong to another OpenCL context than the queue does.")
        self._require("opencl", "The arrays are", describe(queue.device))
        # A context of several devices needs the build of one, and so its queue.
        fixed = self.queue or (queue if len(place.devices) > 1 else None)
        return targets.OnQueue(signature, self._on_queue(signature, queue), fixed)


def _common_place(forms: Mapping[str, Form]) -> tuple[str, Any]:
    """Where all the arrays are. An empty one may not say on which GPU."""
    first, place = next(iter(forms), ""), None
    for name, form in forms.items():
        ours, theirs = form.library, forms[first].library
        if ours.where != theirs.where:
            raise ArgumentError(
                f"{first!r} is {_kind(forms[first])} and {name!r} is {_kind(form)}. A compiled "
                "call takes all its arrays in one place, and moves none."
            )
        place = form.place if place is None else place
        if form.place is not None and form.place != place:
            what = "on another GPU" if ours.where == "cuda" else "in another OpenCL context"
            raise ArgumentError(f"{name!r} is {what} than {first!r}.")
    return forms[first].library.where if forms else "host", place


def _kind(form: Form) -> str:
    where = {"host": "on the host", "opencl": "on an OpenCL device", "cuda": "on a CUDA device"}
    return f"an array of {form.library.title} {where[form.library.where]}"
