"""A device, as plain data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from xfbench.display import Displayed

Kind = Literal["gpu", "accelerator", "cpu", "other"]


@dataclass(frozen=True, repr=False)
class Device(Displayed):
    """A device and its limits. Amounts of memory are in bytes.

    Attributes:
        ordinal: Tells apart devices of one name and platform, from 0.
        vector_width: The number of float32 lanes in a native vector.
        max_buffer: The size of the largest single buffer.
        problem: Why the device does not work; empty if it does.
        backend: "opencl", "cuda" or "c".
        watchdog: The seconds after which the system may reset it in the middle of a launch.
        capability: The compute capability of an NVIDIA GPU, such as 90; else 0.
    """

    name: str
    platform: str
    kind: Kind = "cpu"
    driver: str = ""
    ordinal: int = 0
    compute_units: int = 1
    vector_width: int = 1
    max_work_group_size: int = 1
    max_work_item_sizes: tuple[int, ...] = (1, 1, 1)
    local_memory: int = 0
    constant_memory: int = 0
    max_constant_args: int = 8
    global_memory: int = 0
    max_buffer: int = 0
    cache_bytes: int = 0
    extensions: tuple[str, ...] = field(default=(), compare=False)
    problem: str = field(default="", compare=False)
    backend: str = "opencl"
    watchdog: float | None = field(default=None, compare=False)
    capability: int = 0

    @property
    def works(self) -> bool:
        """Whether it built and ran a small kernel."""
        return not self.problem

    @property
    def fp64(self) -> bool:
        """Whether it has float64."""
        return self.backend != "opencl" or "cl_khr_fp64" in self.extensions

    @property
    def title(self) -> str:
        """Its name, and the language if that is not OpenCL."""
        return self.name if self.backend == "opencl" else f"{self.name} in {self.backend.upper()}"

    @property
    def identity(self) -> str:
        """The same for devices whose times may be compared, on this machine or another."""
        return f"{self.name} / {self.platform} {self.driver} / {self.compute_units} compute units"

    def __str__(self) -> str:
        title = f"{self.name} ({self.platform})"
        if self.problem:
            return f"{title}: does not work: {self.problem}"
        return (
            f"{title}: {self.kind}, {self.compute_units} compute units, "
            f"{self.max_work_group_size} work items and {self.local_memory // 1024} KiB of local "
            f"memory a group, {self.global_memory / 2**30:.1f} GiB, "
            f"{'' if self.fp64 else 'no '}fp64"
        )


class Devices(Displayed, tuple[Device, ...]):
    """The devices of this machine, by back end and best first."""

    def __str__(self) -> str:
        lines = [f"{number}  {device}" for number, device in enumerate(self)]
        has_opencl = any(device.backend == "opencl" for device in self)
        return "\n".join([*lines, *[NO_DEVICE] * (not has_opencl)])


NO_DEVICE = (
    'No working OpenCL device was found. On x86-64 Linux, `pip install "xfbench[cpu]"` brings a '
    "CPU driver. Elsewhere install PoCL (`apt install pocl-opencl-icd`, or `conda install -c "
    "conda-forge pocl pyopencl`: on macOS, pip's pyopencl sees only Apple's driver), or your GPU "
    "vendor's driver. With a C compiler, kernels run without one."
)
