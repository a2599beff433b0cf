"""Getting the OpenCL of a kernel."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from xfbench import backends, runtime
from xfbench.ir.kernel import Kernel
from xfbench.loopy.diagnostic import no_attribute, not_supported
from xfbench.loopy.judging import warn_of_narrow_arithmetic
from xfbench.loopy.unit import as_unit


@dataclass(frozen=True)
class CodeGenerationResult:
    """The code of a kernel."""

    source: str

    def device_code(self) -> str:
        """The OpenCL C."""
        return self.source

    def all_code(self) -> str:
        """The same, since there is no host code."""
        return self.source

    def host_code(self) -> str:
        """There is none: kernels are launched without generated Python."""
        raise not_supported("host_code", "xb.export(kernel, 'name.cl') can write a launcher.")

    def __str__(self) -> str:
        return self.source

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            raise no_attribute("CodeGenerationResult", name)


def generate_code_v2(t_unit: Kernel, *, unsafe: bool = False) -> CodeGenerationResult:
    """The code of a kernel. A refuted one is refused unless `unsafe`."""
    runtime.require_sound(as_unit(t_unit), unsafe)
    warn_of_narrow_arithmetic(t_unit)
    return CodeGenerationResult(backends.generate_opencl(t_unit))


def generate_code(kernel: Kernel, device: Any = None, *, unsafe: bool = False) -> tuple[str, None]:
    """The older form of `generate_code_v2`."""
    return generate_code_v2(kernel, unsafe=unsafe).device_code(), None
