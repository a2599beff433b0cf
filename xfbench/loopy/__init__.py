"""loopy's interface on xfbench's engine: `import xfbench.loopy as lp`. See docs/loopy.md."""

import os
import sys
from types import ModuleType as _Module
from typing import Any

from xfbench.ir.steps import REGISTRY as _REGISTRY
from xfbench.loopy import diagnostic, match, symbolic, version
from xfbench.loopy import steps as _steps
from xfbench.loopy.auto_test import auto_test_vs_ref
from xfbench.loopy.code import generate_code, generate_code_v2
from xfbench.loopy.composites import (
    affine_map_inames,
    find_one_rule_matching,
    find_rules_matching,
    get_iname_duplication_options,
    has_schedulable_iname_nesting,
    rename_inames,
)
from xfbench.loopy.creation import make_einsum, make_kernel
from xfbench.loopy.declarations import (
    AddressSpace,
    ArrayArg,
    ConstantArg,
    GlobalArg,
    OpenCLTarget,
    PyOpenCLTarget,
    TemporaryVariable,
    ValueArg,
    auto,
)
from xfbench.loopy.declarations import NumpyType as _NumpyType
from xfbench.loopy.diagnostic import LoopyError, LoopyWarning
from xfbench.loopy.instructions import (
    Assignment,
    BarrierInstruction,
    NoOpInstruction,
    Optional,
    SubstitutionRule,
)
from xfbench.loopy.options import Options
from xfbench.loopy.steps import (
    add_and_infer_dtypes,
    add_dependency,
    add_dtypes,
    find_instructions,
    fix_parameters,
    fuse_kernels,
    prioritize_loops,
    set_options,
)
from xfbench.loopy.tags import CLASSES as _TAG_CLASSES
from xfbench.loopy.unit import TranslationUnit
from xfbench.loopy.version import MOST_RECENT_LANGUAGE_VERSION, VERSION
from xfbench.runtime.device.drivers import driver_environment as _driver_environment
from xfbench.transforms.memory.layout import find_padding_multiple

# Scripts make their own contexts, and should find the bundled driver too.
os.environ.update(_driver_environment())

LoopKernel = TranslationUnit

__all__ = [
    "MOST_RECENT_LANGUAGE_VERSION",
    "VERSION",
    "AddressSpace",
    "ArrayArg",
    "Assignment",
    "BarrierInstruction",
    "ConstantArg",
    "GlobalArg",
    "LoopKernel",
    "LoopyError",
    "LoopyWarning",
    "NoOpInstruction",
    "OpenCLTarget",
    "Optional",
    "Options",
    "PyOpenCLTarget",
    "SubstitutionRule",
    "TemporaryVariable",
    "TranslationUnit",
    "ValueArg",
    "add_and_infer_dtypes",
    "add_dependency",
    "add_dtypes",
    "affine_map_inames",
    "auto",
    "auto_test_vs_ref",
    "diagnostic",
    "find_instructions",
    "find_one_rule_matching",
    "find_padding_multiple",
    "find_rules_matching",
    "fix_parameters",
    "fuse_kernels",
    "generate_code",
    "generate_code_v2",
    "get_iname_duplication_options",
    "has_schedulable_iname_nesting",
    "make_einsum",
    "make_kernel",
    "match",
    "prioritize_loops",
    "rename_inames",
    "set_options",
    "symbolic",
    "version",
]

_OLDER_NAMES = {
    "set_temporary_scope": "set_temporary_address_space",
    "tag_data_axes": "tag_array_axes",
    "split_arg_axis": "split_array_dim",
}
#: Steps of loopy's whose work happens by itself here, or that only steer its checks.
_AUTOMATIC = """preprocess_kernel preprocess_program infer_unknown_types linearize add_nosync
    get_one_linearized_kernel get_one_scheduled_kernel save_and_reload_temporaries simplify_indices
    allocate_temporaries_for_base_storage set_instruction_priority fold_constants
    alias_temporaries remove_unused_arguments"""
#: The rest of loopy's functions and classes.
_MISSING = """CTarget CudaTarget ISPCTarget ExecutableCTarget CFamilyTarget CWithGNULibcTarget
    ExecutableCWithGNULibcTarget ImageArg change_arg_to_image CInstruction CallInstruction Reduction
    TaggedVariable LinearSubscript TypeCast UniqueName CallableKernel ScalarCallable
    InKernelCallable make_function make_program merge register_callable inline_callable_kernel
    rename_callable for_each_kernel pack_and_unpack_args_for_call parse_fortran
    parse_transformed_fortran c_preprocess register_preamble_generators register_reduction_parser
    register_symbol_manglers collect_common_factors_on_increment concatenate_arrays to_batched
    make_copy_kernel map_instructions remove_instructions replace_instruction_ids tag_instructions
    remove_inames_from_insn remove_predicates_from_insn rename_argument rename_inames_in_batch
    set_argument_order set_array_axis_names set_array_dim_names unprivatize_temporaries_with_inames
    find_unused_axis_tag get_op_map get_mem_access_map get_synchronization_map
    gather_access_footprints gather_access_footprint_bytes Op MemAccess generate_body
    generate_header generate_loop_schedules get_dot_dependency_graph show_dependency_graph
    t_unit_to_python to_loopy_type"""
#: The modules under `loopy.transform`, from which scripts import single steps.
_TRANSFORM_MODULES = """add_barrier arithmetic buffer data fusion iname instruction padding
    parameter precompute privatize realize_reduction reduction subst batch concatenate loop_fusion
    save"""

_ADDED: dict[str, Any] = {
    **{name: _steps.wrapped(name) for name, entry in _REGISTRY.items() if not entry.creates},
    **{old: _steps.wrapped(new) for old, new in _OLDER_NAMES.items()},
    "set_loop_priority": prioritize_loops,
    **dict.fromkeys(_AUTOMATIC.split(), _steps.unchanged),
    **dict.fromkeys(("set_caching_enabled", "clear_in_mem_caches"), lambda *_: None),
}
_ADDED = {name: function for name, function in _ADDED.items() if name not in __all__}
globals().update(_ADDED)
__all__ += list(_ADDED)


def __getattr__(name: str) -> Any:
    if name in _MISSING.split():
        return diagnostic.stand_in(name)
    raise diagnostic.no_attribute("loopy", name)


def _alias(path: str, *submodules: str, **extra: Any) -> _Module:
    """A module of loopy's, in which every name means what it means in this one."""
    module = _Module(f"{__name__}.{path}")
    vars(module).update({name: globals()[name] for name in __all__}, __getattr__=__getattr__)
    vars(module).update({name: _alias(f"{path}.{name}", **extra) for name in submodules}, **extra)
    module.__path__ = []
    return sys.modules.setdefault(module.__name__, module)


transform = _alias("transform", *_TRANSFORM_MODULES.split())
target = _alias("target", "opencl", "pyopencl")
kernel = _alias("kernel", "data", "instruction", "creation", "array", **_TAG_CLASSES)
translation_unit = _alias("translation_unit")
types = _alias("types", NumpyType=_NumpyType)
