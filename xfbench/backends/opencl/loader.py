"""Loading OpenCL drivers, the one from the `cpu` extra among them, and describing their devices."""

import importlib
import os
import site
import sys
import tempfile
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from xfbench.backends.device import Device, Kind
from xfbench.caching import cached, scratch_folder
from xfbench.errors import DeviceError

#: Windows' default, which is the shortest and which WSL2 inherits.
_WATCHDOG_SECONDS = 2.0
#: NVIDIA's driver reports 48 KiB for every card, but gives a kernel what CUDA would. These are the
#: bytes for the compute capabilities on which that is tested, less 1 KiB for the driver's own use.
_NVIDIA_LOCAL_MEMORY = {90: 226 * 1024}
#: For a group of one or two work items, PoCL 3.1 copies the code where it otherwise makes a loop.
#: With barriers in loops, that can give a wrong result or abort.
_DRIVER_DEFAULTS = {"POCL_FULL_REPLICATION_THRESHOLD": "0"}


@cached(1)
def bundled_driver() -> str | None:
    """The library of Intel's CPU runtime. Its own `.icd` file holds a wrong path."""
    roots = [Path(sys.prefix), Path(site.getuserbase())]
    try:
        packages = Path(str(metadata.distribution("intel-opencl-rt").locate_file("")))
        roots = [*packages.parents[2:3], packages, *roots]
    except metadata.PackageNotFoundError:
        pass
    libraries = (root / "lib" / "libintelocl.so" for root in roots)
    return next((str(library) for library in libraries if library.is_file()), None)


def driver_environment() -> dict[str, str]:
    """The environment variables that decide which devices a process sees, and how they compile."""
    prefixes = ("OCL_ICD_", "OPENCL_", "POCL_", "CUDA_VISIBLE", "ROCR_VISIBLE", "CL_CONFIG_")
    found = _DRIVER_DEFAULTS | {n: v for n, v in os.environ.items() if n.startswith(prefixes)}
    listed = [path for path in found.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if path]
    bundled = bundled_driver()
    if bundled and not any(Path(path).name == Path(bundled).name for path in listed):
        found["OCL_ICD_FILENAMES"] = os.pathsep.join([*listed, bundled])
    # Most loaders ignore that variable, and each looks into one folder only.
    given = found.get("OCL_ICD_VENDORS") or found.get("OPENCL_VENDOR_PATH")
    roots = (given,) if given else ("/", sys.prefix, os.environ.get("CONDA_PREFIX", "/"))
    with suppress(OSError):
        folders = [Path(root) if given else Path(root, "etc/OpenCL/vendors") for root in roots]
        drivers = {line for folder in folders for line in _listed_in(folder)}
        if not given or (bundled and bundled not in drivers):
            found["OCL_ICD_VENDORS"] = _vendors(frozenset(filter(None, {*drivers, bundled})))
    return found


def _listed_in(place: Path) -> list[str]:
    """The libraries that a folder of `.icd` files names, or one such file, or a library itself."""
    if place.suffix not in ("", ".icd") and not place.is_dir():
        return [str(place)]
    entries = [place] if place.is_file() else place.glob("*.icd")
    return [os.fsdecode(entry.read_bytes().strip()) for entry in entries if entry.is_file()]


@cache
def _vendors(drivers: frozenset[str]) -> str:
    folder = tempfile.mkdtemp(dir=scratch_folder())
    for number, library in enumerate(sorted(drivers)):
        Path(folder, f"{number}.icd").write_bytes(os.fsencode(library) + b"\n")
    return folder


def load_opencl() -> Any:
    """The `pyopencl` module. It sees the bundled driver unless it has listed platforms before."""
    os.environ.update(driver_environment())
    return opencl()


def opencl() -> Any:
    """The `pyopencl` module, which is slow to import and which most processes never need."""
    try:
        return importlib.import_module("pyopencl")
    except ImportError as error:
        raise DeviceError(f"pyopencl cannot be loaded ({error}): pip install pyopencl") from None


def describe(handle: Any, ordinal: int = 0) -> Device:
    """The `Device` for a `pyopencl.Device`."""
    kinds: dict[int, Kind] = {4: "gpu", 2: "cpu", 8: "accelerator"}  # CL_DEVICE_TYPE_*
    extensions = set(handle.extensions.split())
    is_nvidia = "cl_nv_device_attribute_query" in extensions
    capability = is_nvidia and (
        10 * handle.compute_capability_major_nv + handle.compute_capability_minor_nv
    )
    # A GPU that draws the screen is reset by the system if a launch holds it for long.
    on_screen = handle.type & 4 and (
        handle.kernel_exec_timeout_nv if is_nvidia else handle.host_unified_memory
    )
    return Device(
        name=" ".join(handle.name.split()),
        platform=handle.platform.name.strip(),
        kind=next((kind for bit, kind in kinds.items() if handle.type & bit), "other"),
        driver=handle.driver_version.strip(),
        ordinal=ordinal,
        compute_units=handle.max_compute_units,
        vector_width=max(1, handle.native_vector_width_float),
        max_work_group_size=handle.max_work_group_size,
        max_work_item_sizes=tuple(handle.max_work_item_sizes),
        local_memory=_NVIDIA_LOCAL_MEMORY.get(capability, handle.local_mem_size),
        constant_memory=handle.max_constant_buffer_size,
        max_constant_args=handle.max_constant_args,
        global_memory=handle.global_mem_size,
        max_buffer=handle.max_mem_alloc_size,
        cache_bytes=handle.global_mem_cache_size,
        extensions=tuple(sorted(extensions)),
        watchdog=_WATCHDOG_SECONDS if on_screen else None,
        capability=int(capability),
    )
