"""Building emitted C, and calling it in this process."""

import ctypes
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench.backends.c.names import function_name
from xfbench.backends.c.printer import parameters_of
from xfbench.backends.c.toolchain import compiler
from xfbench.backends.fit import DoesNotFit, buffer_bytes, buffers_of
from xfbench.backends.plan import Launch, Plan
from xfbench.caching import Cache
from xfbench.errors import ArgumentError
from xfbench.ir.arrays import Space
from xfbench.ir.types import DType
from xfbench.lowering.emitted import Code, Items, walk

#: A cache line, which also holds the longest vector.
ALIGNMENT = 64
#: What a group may keep on its thread's stack. Some systems give a thread only 2 MiB.
STACK_BYTES = 7 * 2**18


def allocate(length: int) -> NDArray[np.uint8]:
    """Bytes that start on a cache line."""
    raw = np.empty(length + ALIGNMENT, np.uint8)
    return raw[-raw.ctypes.data % ALIGNMENT :][:length]


def _passed_as(dtype: DType) -> Any:
    """The type for ctypes. A complex number is passed as a pair of reals is."""
    real = np.ctypeslib.as_ctypes_type(dtype.real.arithmetic.numpy)
    if not dtype.is_complex:
        return real
    pair: Any = type("Pair", (ctypes.Structure,), {"_fields_": [("x", real), ("y", real)]})
    pair.from_param = staticmethod(lambda number: pair(number.real, number.imag))
    return pair


class Launcher:
    """Built code, which any thread may call. A call returns when the kernel has ended."""

    def __init__(self, code: Code, options: Sequence[str] = ()) -> None:
        kernel, self.code = code.program.kernel, code
        self._parameters, self._buffers = parameters_of(code), buffers_of(code)
        library, self.build_log = compiler().load(code.source, options)
        self._function = library[function_name(kernel.name)]
        self._function.restype = None
        self._function.argtypes = [
            *[_passed_as(DType(code.index_type))] * len(kernel.sizes),
            *map(_passed_as, kernel.scalars.values()),
            *[ctypes.c_void_p] * len(self._buffers),
        ]
        self._plans, self._own = Cache[Plan[Launch]](8), threading.local()

    def plan(self, sizes: Mapping[str, int]) -> Plan[Launch]:
        """The launches at these sizes, if a thread's stack can hold a group."""

        def make() -> Plan[Launch]:
            plan = Plan(self.code, sizes, lambda launch: [launch])
            self._require_stack(plan)
            return plan

        return self._plans.fetch(tuple(sizes.items()), make)

    def _require_stack(self, plan: Plan[Launch]) -> None:
        arrays, held = self.code.program.kernel.arrays, {}
        for function in self.code.functions():
            stretches = [node for node in walk(function.body) if isinstance(node, Items)]
            brief = {name for node in stretches for name in node.temporaries}
            each = whole = 0
            for name in function.temporaries:
                is_copied = arrays[name].space == Space.PRIVATE and name not in brief
                each += buffer_bytes(arrays[name], plan.sizes) * is_copied
                whole += buffer_bytes(arrays[name], plan.sizes) * (not is_copied)
            if each or whole > STACK_BYTES:
                held[function.name] = each, whole
        for launch in plan if held else ():
            each, whole = held.get(launch.function.name, (0, 0))
            if (needed := each * int(np.prod(launch.items)) + whole) > STACK_BYTES:
                raise DoesNotFit(
                    f"The kernel needs {needed:,} bytes of local and private memory for a "
                    f"work-group, but in C there are {STACK_BYTES:,}."
                )

    def enqueue(self, plan: Plan[Launch], arguments: dict[str, Any], queue: Any = None) -> None:
        """Run, unchecked. `arguments` has the sizes, the scalars and the arrays' addresses."""
        self.bound(plan, arguments)()

    def bound(self, plan: Plan[Launch], arguments: dict[str, Any]) -> Callable[[], None]:
        """What `enqueue` does, for this thread. Temporaries are added to `arguments`."""
        held = vars(self._own)
        for name, length in plan.scratch.items():
            if name not in arguments:
                if name not in held or held[name][0].size < length:
                    held[name] = (memory := allocate(length)), memory.ctypes.data
                arguments[name] = held[name][1]
        return partial(self._function, *map(arguments.__getitem__, self._parameters))

    def prepared(
        self, buffers: Mapping[str, NDArray[Any]], values: Mapping[str, Any]
    ) -> tuple[Plan[Launch], Callable[[], None]]:
        """The launches, and the call that makes them, on contiguous arrays that lie apart."""
        kernel = self.code.program.kernel
        plan = self.plan({name: int(values[name]) for name in kernel.sizes})
        arguments = {n: np.array(values[n], t).item() for n, t in kernel.scalars.items()}
        for name, needed in plan.lengths.items():
            if (given := buffers.get(name)) is None:
                if name not in plan.scratch:
                    raise ArgumentError(f"There is no buffer for {name!r}.")
            elif given.nbytes < needed or not given.flags.c_contiguous:
                raise ArgumentError(f"{name!r} needs {needed} bytes in one piece.")
            else:
                arguments[name] = given.ctypes.data
        return plan, self.bound(plan, arguments | plan.sizes)

    def __call__(
        self, queue: Any, buffers: Mapping[str, Any], values: Mapping[str, Any]
    ) -> list[Any]:
        """Run the kernel. There is no queue, and there are no events."""
        self.prepared(buffers, values)[1]()
        return []

    def release(self) -> None:
        """Free the temporaries. A later call makes new ones."""
        self._own = threading.local()
