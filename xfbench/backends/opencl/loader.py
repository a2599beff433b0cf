"""Loading OpenCL drivers, the one from the `cpu` extra among them, and describing their devices."""

import importlib
import os
import site
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

from xfbench.backends.device import Device, Kind
from xfbench.caching import cached
from xfbench.errors import DeviceError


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
    """The environment variables that decide which devices a process sees."""
    prefixes = ("OCL_ICD_", "OPENCL_", "POCL_", "CUDA_VISIBLE", "ROCR_VISIBLE", "CL_CONFIG_")
    found = {name: value for name, value in os.environ.items() if name.startswith(prefixes)}
    listed = [path for path in found.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if path]
    bundled = bundled_driver()
    if bundled and not any(Path(path).name == Path(bundled).name for path in listed):
        found["OCL_ICD_FILENAMES"] = os.pathsep.join([*listed, bundled])
    return found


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
        local_memory=handle.local_mem_size,
        constant_memory=handle.max_constant_buffer_size,
        max_constant_args=handle.max_constant_args,
        global_memory=handle.global_mem_size,
        max_buffer=handle.max_mem_alloc_size,
        cache_bytes=handle.global_mem_cache_size,
        extensions=tuple(sorted(set(handle.extensions.split()))),
    )
