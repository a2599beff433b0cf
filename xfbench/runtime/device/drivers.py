"""Loading OpenCL drivers, the one from the `cpu` extra among them."""

import importlib
import os
import site
import sys
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from xfbench.errors import DeviceError


@cache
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
