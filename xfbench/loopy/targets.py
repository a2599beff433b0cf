"""loopy's targets. Each names one of xfbench's back ends."""

from typing import Any, ClassVar

from xfbench.loopy.diagnostic import not_supported


class TargetBase:
    """The language of a kernel's code. Arguments that steer loopy's printer are passed over."""

    backend: ClassVar[str] = ""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other)

    def __hash__(self) -> int:
        return hash(type(self))


class CFamilyTarget(TargetBase):
    """The base of all the targets here."""


class PyOpenCLTarget(CFamilyTarget):
    """OpenCL, on the device of the queue in the call."""

    backend = "opencl"


class OpenCLTarget(PyOpenCLTarget):
    """OpenCL, for a host program of the user's: functions take the kernel's `args` in order."""


class CudaTarget(CFamilyTarget):
    """CUDA. `xb.compile(kernel, backend="cuda")` runs it."""

    backend = "cuda"


class CTarget(CFamilyTarget):
    """C11. Loops over work-groups are shared out by OpenMP."""

    backend = "c"


class ExecutableCTarget(CTarget):
    """C, called with NumPy arrays and no queue. The environment's `CC` names the compiler."""

    def __init__(self, compiler: Any = None, fortran_abi: bool = False) -> None:
        if compiler is not None or fortran_abi:
            raise not_supported("A compiler or fortran_abi for a target", "Set CC.")


def checked_target(target: object) -> TargetBase:
    """`target`, if there is a back end for it. None is OpenCL."""
    if target is None:
        return PyOpenCLTarget()
    if not (isinstance(target, TargetBase) and target.backend):
        raise not_supported(f"The target {type(target).__name__}")
    return target
