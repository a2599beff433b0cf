"""`auto_test_vs_ref`: run a kernel and its reference on the same random data, and time them."""

import importlib
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from xfbench import backends, runtime
from xfbench.backends.layout import joined, logical_shape
from xfbench.errors import ArgumentError
from xfbench.ir.kernel import Kernel
from xfbench.ir.retyping import with_types
from xfbench.ir.types import DType, kind_of
from xfbench.loopy.diagnostic import AutomaticTestFailure, refuse_others
from xfbench.loopy.judging import require_sound_at
from xfbench.loopy.packing import components, vectors
from xfbench.loopy.targets import PyOpenCLTarget
from xfbench.loopy.unit import TranslationUnit, as_unit

_HINTS = (
    *("fills_entire_output", "max_test_kernel_count", "blacklist_ref_vendors"),
    *("ref_entrypoint", "test_entrypoint", "dump_binary"),
)
_TIMING_SECONDS = 0.1
_TIMING_ROUNDS = 64

Comparison = Callable[[NDArray[Any], NDArray[Any]], tuple[bool, str | None]]


def auto_test_vs_ref(
    ref_prog: Kernel,
    ctx: Any,
    test_prog: Kernel | None = None,
    op_count: Sequence[float] | float = (),
    op_label: Sequence[str] | str = (),
    parameters: Mapping[str, Any] | None = None,
    print_ref_code: bool = False,
    print_code: bool = True,
    warmup_rounds: int = 2,
    *,
    do_check: bool = True,
    check_result: Comparison | None = None,
    quiet: bool = False,
    unsafe: bool = False,
    **others: Any,
) -> dict[str, Any]:
    """Raise `AutomaticTestFailure` unless both kernels give the same outputs; return the times.

    Outputs start with the same noise in both, so an element that only one writes shows.
    """
    refuse_others("auto_test_vs_ref", others, _HINTS)
    reference = as_unit(ref_prog).entrypoint(others.get("ref_entrypoint"))
    tested = as_unit(ref_prog if test_prog is None else test_prog)
    tested = tested.entrypoint(others.get("test_entrypoint"))
    cl = runtime.load_opencl()
    queue = cl.CommandQueue(ctx, properties=cl.command_queue_properties.PROFILING_ENABLE)
    given = {name: components(value) for name, value in (parameters or {}).items()}
    values = {**reference.fixed, **tested.fixed, **given}
    data, sizes = _random_arguments(reference, tested, values)
    for unit, shown in ((reference, print_ref_code), (tested, print_code)):
        if not unsafe:
            require_sound_at(
                unit, {name: sizes[name] for name in unit.sizes if name in sizes}, "opencl"
            )
        if shown and not quiet:
            print(backends.generate_opencl(unit))
    found, times = _Run(tested, queue, data, {**values, **sizes}), {}
    if do_check and test_prog is not None:
        expected = _Run(reference, queue, data, {**values, **sizes})
        times = {"ref_elapsed_event": expected.elapsed_event, "ref_elapsed_wall": expected.elapsed}
        for name, wanted in expected.outputs.items():
            if name not in found.outputs:
                raise AutomaticTestFailure(f"The kernel does not write {name!r}.")
            pair = found.outputs[name], wanted
            if check_result and tested.lanes(name):
                pair = vectors(pair[0]), vectors(wanted)
            agrees, message = (check_result or _close)(*pair)
            if not agrees:
                raise AutomaticTestFailure(f"{name!r} differs from the reference: {message}")
    times |= found.timed(warmup_rounds)
    if not quiet:
        print(_report(times["elapsed_event"], op_count, op_label))
    return times


def _random_arguments(
    reference: Kernel, tested: Kernel, values: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, int]]:
    declared = {
        n: t for n in tested.arrays if n in reference.arrays and (t := tested.stated_type(n))
    }
    kernel = with_types(reference, declared)
    given = {name: value for name, value in values.items() if name in kernel.arrays}
    known = {name: value for name, value in values.items() if name in kernel.sizes}
    sizes = runtime.solve_sizes(kernel, {n: np.shape(v) for n, v in given.items()}, known)
    if missing := [name for name in kernel.scalars if name not in values]:
        raise ArgumentError(f"parameters= lacks a value for {', '.join(map(repr, missing))}.")
    data, types = dict(runtime.make_inputs(kernel, sizes)), kernel.types
    noise = np.random.default_rng(0)
    for name, array in kernel.arrays.items():
        if not array.temporary and name not in data:
            data[name] = noise.uniform(1, 100, logical_shape(array.shape, sizes)).astype(
                types[name]
            )
    return {name: value for name, value in (data | given).items() if name in kernel.arrays}, sizes


class _Run:
    """A kernel that has run once, on its own copy of the data."""

    def __init__(
        self, unit: TranslationUnit, queue: Any, data: Mapping[str, Any], values: Mapping[str, Any]
    ) -> None:
        plain = unit.with_options(return_dict=True).with_notes(separate={}, target=PyOpenCLTarget())
        self.queue, self.executor = queue, plain.executor(queue)
        self.arguments = {n: v for n, v in values.items() if n in (*unit.sizes, *unit.scalars)}
        arrays = {
            n: unit.arrays[n] for n in data if n in unit.arrays and not unit.arrays[n].temporary
        }
        copies = {n: np.array(data[n], array.dtype) for n, array in arrays.items()}
        sizes = runtime.solve_sizes(
            unit,
            {n: copy.shape for n, copy in copies.items()},
            {n: v for n, v in values.items() if n in unit.sizes},
        )
        results = self._once(copies)
        self.outputs = {n: joined(unit.arrays[n], components(r), sizes) for n, r in results.items()}
        to_device = importlib.import_module("pyopencl.array").to_device
        self.resident = {name: to_device(queue, copy) for name, copy in copies.items()}

    def _once(self, arrays: Mapping[str, Any]) -> Any:
        start = time.perf_counter()
        event, results = self.executor(self.queue, unsafe=True, **self.arguments, **arrays)
        event.wait()
        self.elapsed = time.perf_counter() - start
        events = self.executor.events
        self.elapsed_event = (
            (events[-1].profile.end - events[0].profile.start) / 1e9 if events else 0.0
        )
        return results

    def timed(self, warmup_rounds: int) -> dict[str, Any]:
        """The median times of some more runs, under loopy's keys."""
        for _ in range(warmup_rounds - 1):
            self._once(self.resident)
        samples: list[tuple[float, float]] = []
        while len(samples) < _TIMING_ROUNDS and sum(wall for _, wall in samples) < _TIMING_SECONDS:
            self._once(self.resident)
            samples.append((self.elapsed_event, self.elapsed))
        event, wall = map(float, np.median(samples, axis=0))
        found = {"elapsed_event": event, "elapsed_event_marker": event, "elapsed_wall": wall}
        return {**found, "timing_rounds": len(samples)}


def _close(found: NDArray[Any], wanted: NDArray[Any]) -> tuple[bool, str | None]:
    """Integers must be equal. Floats may differ as much as another order of summing makes them."""
    if found.shape != wanted.shape:
        return False, f"its shape is {found.shape}, not {wanted.shape}."
    types = [DType(a.dtype.name) for a in (found, wanted) if kind_of(a.dtype) in "fc"]
    wrong = found != wanted
    if types:
        # A sum of 16-bit floats is formed in float32, and rounded once.
        tolerance = max((4 if t.is_half else 1000) * float(t.limits.eps) for t in types)
        found, wanted = (a.astype(np.promote_types(a.dtype, np.float32)) for a in (found, wanted))
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        wrong = ~np.isclose(found, wanted, tolerance, tolerance * scale, equal_nan=True)
    if not wrong.any():
        return True, None
    at = tuple(int(index) for index in np.argwhere(wrong)[0])
    count = f"{wrong.sum()} of {wrong.size} elements"
    return False, f"{count} are wrong. At {list(at)} it is {found[at]}, not {wanted[at]}."


def _report(seconds: float, counts: Sequence[float] | float, labels: Sequence[str] | str) -> str:
    pairs = zip(
        np.atleast_1d(counts), [labels] if isinstance(labels, str) else labels, strict=False
    )
    rates = [f", {count / seconds:g} {label}/s" for count, label in pairs if seconds]
    return f"elapsed: {seconds:g} s on the device{''.join(rates)}"
