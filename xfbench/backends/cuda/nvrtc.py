"""Compiling with NVRTC, which needs neither a GPU nor its driver."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xfbench.backends.cuda.driver import INSTALL, bindings
from xfbench.errors import DeviceError


class Binary(NamedTuple):
    """What the driver loads, and what the compiler said."""

    image: bytes
    log: str


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise DeviceError(f"NVRTC failed: {result[0].name}.")
    return result[-1]


def _fetched(nvrtc: Any, program: Any, what: str) -> bytes:
    data = bytearray(_checked(getattr(nvrtc, f"nvrtcGet{what}Size")(program)))
    _checked(getattr(nvrtc, f"nvrtcGet{what}")(program, data))
    return bytes(data)


def compile_cuda(source: str, architecture: int, options: Sequence[str] = ()) -> Binary:
    """Machine code for a GPU of this compute capability, such as 90; PTX for a newer one."""
    nvrtc = bindings("nvrtc")
    try:
        known = _checked(nvrtc.nvrtcGetSupportedArchs())
    except RuntimeError:
        raise DeviceError(f"NVRTC's library was not found: {INSTALL}") from None
    if architecture < min(known):
        raise DeviceError(
            f"This NVRTC compiles for compute capability {min(known) / 10} or later, and the GPU "
            f'has {architecture / 10}. Use backend="opencl".'
        )
    nearest = max(each for each in known if each <= architecture)
    target, form = ("sm", "CUBIN") if nearest == architecture else ("compute", "PTX")
    # Hopper's own instructions need a target that no later GPU runs.
    target += f"_{nearest}" + "a" * (nearest == architecture == 90)
    flags = [flag.encode() for flag in (f"--gpu-architecture={target}", *options)]
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], []))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
        log = _fetched(nvrtc, program, "ProgramLog").decode(errors="replace").strip("\0 \n")
        if status:
            raise DeviceError(f"NVRTC cannot build the kernel ({status.name}):\n{log}")
        return Binary(_fetched(nvrtc, program, form), log)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
