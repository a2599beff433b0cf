"""xfbench: a workbench for loop transformations.

The public interface is `__all__` here and in `xfbench.views`, `xfbench.loopy`, `xfbench.testing`
and `xfbench.gallery`. Every other module is private.
"""

import importlib
import sys
from typing import Any

from xfbench import transforms as _transforms  # noqa: F401
from xfbench.errors import (
    ArgumentError,
    CodegenError,
    DeviceError,
    Error,
    LimitError,
    Notice,
    ParseError,
    RecipeError,
    RefutedError,
    TransformError,
    WorkerError,
)
from xfbench.frontend import register_magic as _register_magic
from xfbench.ir.kernel import Kernel
from xfbench.ir.steps import REGISTRY as _REGISTRY
from xfbench.transforms.memory.layout import find_padding_multiple

__version__ = "0.1.0"

globals().update({name: entry.function for name, entry in _REGISTRY.items()})

#: Names that load on first use, by the room that exports them.
_ROOMS = {
    "analysis": "dependences explain variance stride",
    "backends": "generate_opencl",
    "verify": "prove",
    "runtime": "run check benchmark devices",
    "tuning": "tile_contraction tune advise roofline counts memory_accesses",
    "sharing": "save load export",
    "teaching": "Goal",
    "widgets": "Workbench",
}
_LAZY = {name: room for room, names in _ROOMS.items() for name in names.split()}
_MODULES = ("views", "testing", "gallery")

__all__ = [
    "ArgumentError",
    "CodegenError",
    "DeviceError",
    "Error",
    "Kernel",
    "LimitError",
    "Notice",
    "ParseError",
    "RecipeError",
    "RefutedError",
    "TransformError",
    "WorkerError",
    "find_padding_multiple",
]
__all__ += [*_REGISTRY, *_LAZY, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"xfbench.{name}")
    if name in _LAZY:
        return getattr(importlib.import_module(f"xfbench.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'xfbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)


def load_ipython_extension(shell: Any) -> None:
    """Register the `%%kernel` magic. Importing xfbench in IPython does so too."""
    _register_magic(shell)


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()) is not None:
    _register_magic(_shell)
