"""The code for one driver, and code that is right on all of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from xfbench.backends.base import Pass, with_hints
from xfbench.backends.opencl.dialect import print_code
from xfbench.backends.opencl.workarounds import intel, intel_loops, nvidia, pocl
from xfbench.lowering.emitted import Code


@dataclass(frozen=True)
class Driver:
    """A driver with known faults. Only its compiler defines `macro`."""

    macro: str
    workarounds: tuple[Pass, ...]


#: By the name of the platform.
DRIVERS = {
    "NVIDIA CUDA": Driver("__NV_CL_C_VERSION", (nvidia.hide_counters, nvidia.part_extrema)),
    "Portable Computing Language": Driver(
        "POCL_DEVICE_ADDRESS_BITS", (pocl.longest_axes_first, pocl.volatile_ids)
    ),
    "Intel(R) OpenCL": Driver(
        "__INTEL_LLVM_COMPILER",
        (intel.reload_after_barriers, intel.run_every_item, intel_loops.keep_scalar),
    ),
}


def _printed(passes: Sequence[Pass], code: Code) -> Code:
    return print_code(code.program, with_hints(passes, code), code.index_type, code.factors)


def for_driver(code: Code, platform: str) -> Code:
    """`code` with this platform's workarounds. Each node keeps its lines."""
    return _printed(DRIVERS[platform].workarounds, code) if platform in DRIVERS else code


def for_all_drivers(code: Code) -> Code:
    """`code` with every driver's workarounds, each under a test of the preprocessor."""
    # The host must know how to launch it, so all get the one workaround that changes a launch.
    code = _printed([pocl.longest_axes_first], code)
    texts = {d.macro: for_driver(code, name).source.split("\n") for name, d in DRIVERS.items()}
    return replace(code, source="\n".join(_guarded(code.source.split("\n"), texts)), spans=())


def _guarded(plain: Sequence[str], texts: Mapping[str, Sequence[str]]) -> Iterator[str]:
    def differing(number: int) -> list[str]:
        return [macro for macro, lines in texts.items() if lines[number] != plain[number]]

    for macros, run in groupby(range(len(plain)), differing):
        numbers = list(run)
        for place, macro in enumerate(macros):
            yield f"#{'elif' if place else 'if'} defined({macro})"
            yield from (texts[macro][number] for number in numbers)
        yield from ["#else"] * bool(macros)
        yield from (plain[number] for number in numbers)
        yield from ["#endif"] * bool(macros)
