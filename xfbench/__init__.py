"""xfbench: a workbench for loop transformations.

The public interface is `__all__` here and in `xfbench.views`, `xfbench.loopy`, `xfbench.testing`
and `xfbench.gallery`. Every other module is private.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if sys.platform == "win32":
    raise ImportError(
        "xfbench does not run on Windows itself: its workers need POSIX, and islpy has no wheel "
        "for it. Install it under WSL2 (`wsl --install`), and open JupyterLab in your own browser."
    )

from xfbench import display as _display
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
from xfbench.frontend import make_einsum, make_kernel
from xfbench.frontend import register_magic as _register_magic
from xfbench.frontend.c.entry import from_c
from xfbench.frontend.c.opencl.entry import from_opencl
from xfbench.frontend.python import step as _python_step  # noqa: F401
from xfbench.ir.composites import F as _F
from xfbench.ir.composites import composite as _composite
from xfbench.ir.expr import Expr
from xfbench.ir.kernel import History, Kernel, Step
from xfbench.ir.places import Location
from xfbench.transforms.combining import fuse_kernels
from xfbench.transforms.editing import remove_instructions, rename_argument, to_batched
from xfbench.transforms.loops.fusion import cut_loop, distribute, fuse_loops, peel
from xfbench.transforms.loops.membership import (
    add_inames_for_unused_hw_axes,
    add_inames_to_insn,
    remove_unused_inames,
)
from xfbench.transforms.loops.nesting import interchange, prioritize_loops
from xfbench.transforms.loops.ordering import add_barrier, add_dependency
from xfbench.transforms.loops.remapping import map_domain, reverse, shift, skew
from xfbench.transforms.loops.renaming import (
    duplicate_inames,
    make_reduction_inames_unique,
    rename_iname,
)
from xfbench.transforms.loops.rescheduling import reschedule
from xfbench.transforms.loops.splitting import (
    chunk_iname,
    join_inames,
    split_iname,
    tile,
    unroll_and_jam,
)
from xfbench.transforms.loops.tagging import tag_inames, untag_inames, use_sub_groups
from xfbench.transforms.loops.tensorizing import tensorize
from xfbench.transforms.loops.time_tiling import tile_time
from xfbench.transforms.memory.buffering import buffer_array
from xfbench.transforms.memory.concatenating import concatenate_arrays
from xfbench.transforms.memory.layout import (
    add_padding,
    find_padding_multiple,
    pad_array,
    split_array_axis,
    split_array_dim,
    swizzle_array,
    tag_array_axes,
)
from xfbench.transforms.memory.pipelining import double_buffer, fetch_ahead
from xfbench.transforms.memory.precomputing import add_prefetch, precompute
from xfbench.transforms.memory.privatizing import (
    privatize_temporaries_with_inames,
    unprivatize_temporaries_with_inames,
)
from xfbench.transforms.memory.shrinking import shrink_temporary
from xfbench.transforms.memory.storage import (
    make_atomic,
    set_temporary_address_space,
    use_constant_memory,
)
from xfbench.transforms.parameters import add_dtypes, assume, fix_parameters
from xfbench.transforms.reductions.full_tiles import round_up_tiles
from xfbench.transforms.reductions.increments import collect_common_factors_on_increment
from xfbench.transforms.reductions.partials import parallelize_reduction
from xfbench.transforms.reductions.realize import realize_reduction
from xfbench.transforms.reductions.reshaping import (
    extract_multiplicative_terms_in_sum_reduction_as_subst,
    hoist_invariant_multiplicative_terms_in_sum_reduction,
    reduction_arg_to_subst_rule,
    split_reduction_inward,
    split_reduction_outward,
)
from xfbench.transforms.reductions.updates import update_to_reduction
from xfbench.transforms.rules.substitution import assignment_to_subst, expand_subst, extract_subst
from xfbench.transforms.stages.computing import compute_at
from xfbench.transforms.stages.online import fuse_reductions
from xfbench.transforms.stages.rows import fuse_rows
from xfbench.version import __version__ as __version__

# fmt: off
__all__ = [  # noqa: RUF022
    # Kernels
    "Expr", "History", "Kernel", "Step", "add_dtypes", "assume", "fix_parameters", "fuse_kernels",
    "from_c", "from_opencl", "from_python", "make_einsum", "make_kernel",
    "remove_instructions", "rename_argument", "to_batched",
    # Steps on loops
    "add_barrier", "add_dependency", "add_inames_for_unused_hw_axes", "add_inames_to_insn",
    "chunk_iname", "distribute", "duplicate_inames", "fuse_loops", "interchange", "join_inames",
    "make_reduction_inames_unique", "map_domain", "peel", "prioritize_loops",
    "remove_unused_inames", "rename_iname", "reverse", "shift", "skew", "split_iname", "tag_inames",
    "tensorize", "tile", "transform", "unroll_and_jam", "untag_inames", "use_sub_groups",
    "cut_loop", "isl_schedule", "reschedule", "tile_time",
    # Steps on memory
    "add_padding", "add_prefetch", "buffer_array", "double_buffer", "fetch_ahead",
    "find_padding_multiple", "make_atomic", "pad_array", "precompute",
    "privatize_temporaries_with_inames", "set_temporary_address_space", "shrink_temporary",
    "split_array_axis", "split_array_dim", "swizzle_array", "tag_array_axes",
    "use_constant_memory",
    "concatenate_arrays", "unprivatize_temporaries_with_inames",
    # Steps on reductions and rules
    "collect_common_factors_on_increment",
    "assignment_to_subst", "expand_subst", "extract_multiplicative_terms_in_sum_reduction_as_subst",
    "extract_subst", "hoist_invariant_multiplicative_terms_in_sum_reduction",
    "parallelize_reduction", "realize_reduction", "reduction_arg_to_subst_rule", "round_up_tiles",
    "split_reduction_inward", "split_reduction_outward", "update_to_reduction",
    # Steps that fuse stages
    "compute_at", "fuse_reductions", "fuse_rows",
    # Questions, runs and files
    "advise", "benchmark", "check", "counts", "dependences", "devices", "explain", "export",
    "generate_c", "generate_opencl", "load", "memory_accesses", "prove", "roofline", "run",
    "compile", "generate_cuda", "save", "simulate_cache", "stride",
    "schedule", "tile_contraction", "tune", "variance",
    # Results
    "Advice", "Advices", "Check", "Costs", "Dependence", "Dependences", "Device", "Devices",
    "Explanation", "Finding", "Fix", "Html", "Iteration", "Location", "Marks", "MemoryAccesses",
    "Mismatch", "Obligation", "ObligationKind", "Roofline", "Stride", "Timing", "Tuning",
    "Compiled", "Locality", "Variance", "Verdict",
    # Errors
    "ArgumentError", "CodegenError", "DeviceError", "Error", "LimitError", "Notice", "ParseError",
    "RecipeError", "RefutedError", "TransformError", "WorkerError",
    # Notebooks and tests
    "Goal", "Workbench", "gallery", "testing", "views",
]
# fmt: on

# The rest loads on first use, which keeps `import xfbench` quick and free of Jupyter and OpenCL.
# Type checkers and editors read the first branch, and Python runs the second.
if TYPE_CHECKING:
    from xfbench import gallery, testing, views
    from xfbench.analysis import dependences, explain, stride, variance
    from xfbench.analysis.graph import Dependence, Dependences
    from xfbench.analysis.results import Costs, Explanation, MemoryAccesses, Stride, Variance
    from xfbench.backends import generate_c, generate_cuda, generate_opencl
    from xfbench.frontend.python.functions import from_python
    from xfbench.runtime import (
        Check,
        Compiled,
        Device,
        Devices,
        Mismatch,
        Timing,
        benchmark,
        check,
        compile,
        devices,
        run,
    )
    from xfbench.runtime.tracing import Locality, simulate_cache
    from xfbench.sharing import export, load, save
    from xfbench.teaching import Goal, Marks
    from xfbench.tuning import (
        advise,
        counts,
        memory_accesses,
        roofline,
        schedule,
        tile_contraction,
        tune,
    )
    from xfbench.tuning.pluto import isl_schedule
    from xfbench.tuning.results import Advice, Advices, Roofline, Tuning
    from xfbench.verify import Finding, Iteration, Obligation, ObligationKind, Verdict, prove
    from xfbench.verify.fixes.fix import Fix
    from xfbench.views.markup import Html
    from xfbench.widgets.workbench import Workbench
else:
    _LAZY = {
        "analysis": "dependences explain stride variance",
        "analysis.graph": "Dependence Dependences",
        "analysis.results": "Costs Explanation MemoryAccesses Stride Variance",
        "backends": "generate_c generate_cuda generate_opencl",
        "frontend.python.functions": "from_python",
        "runtime": "Check Device Devices Mismatch Timing benchmark check devices run",
        "runtime.tracing": "Locality simulate_cache",
        "runtime.compiled.function": "Compiled compile",
        "sharing": "export load save",
        "teaching": "Goal Marks",
        "tuning": "advise counts memory_accesses roofline schedule tile_contraction tune",
        "tuning.pluto": "isl_schedule",
        "tuning.results": "Advice Advices Roofline Tuning",
        "verify": "Finding Iteration Obligation ObligationKind Verdict prove",
        "verify.fixes.fix": "Fix",
        "views.markup": "Html",
        "widgets.workbench": "Workbench",
    }

    def __getattr__(name: str) -> Any:
        if name in ("gallery", "testing", "views"):
            return importlib.import_module(f"xfbench.{name}")
        for module, names in _LAZY.items():
            if name in names.split():
                return getattr(importlib.import_module(f"xfbench.{module}"), name)
        raise AttributeError(f"module 'xfbench' has no attribute {name!r}")


def transform(function: _F) -> _F:
    """Make `function(kernel, ...)`, which applies other steps, one named step with a form.

    Recipes and exports hold the steps that it took, so they open where it does not exist.
    """
    return _composite(function, reserved=__all__)


def __dir__() -> list[str]:
    return sorted(__all__)


def _renderer() -> _display.Renderer:
    from xfbench.views import display

    return display


_display.install(_renderer)


def load_ipython_extension(shell: Any) -> None:
    """Register the `%%kernel` magic. Importing xfbench in IPython does so too."""
    _register_magic(shell)


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()) is not None:
    _register_magic(_shell)
