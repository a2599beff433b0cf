"""loopy's interface on xfbench's engine: `import xfbench.loopy as lp`. See docs/loopy.md."""

import os
import sys
from contextlib import nullcontext
from types import ModuleType as _Module
from typing import TYPE_CHECKING, Any

import xfbench as _xb
from xfbench.backends.opencl.loader import driver_environment as _driver_environment
from xfbench.loopy import diagnostic, match, statistics, symbolic, version
from xfbench.loopy.auto_test import auto_test_vs_ref
from xfbench.loopy.callables import ScalarCallable, register_callable
from xfbench.loopy.code import generate_code, generate_code_v2
from xfbench.loopy.composites import (
    affine_map_inames,
    alias_temporaries,
    find_one_rule_matching,
    find_rules_matching,
    get_iname_duplication_options,
    get_kennedy_unweighted_fusion_candidates,
    has_schedulable_iname_nesting,
    rename_inames,
    save_and_reload_temporaries,
)
from xfbench.loopy.creation import make_einsum, make_function, make_kernel
from xfbench.loopy.declarations import (
    AddressSpace,
    ArrayArg,
    ConstantArg,
    GlobalArg,
    KernelArgument,
    NumpyType,
    TemporaryVariable,
    ValueArg,
    auto,
)
from xfbench.loopy.diagnostic import LoopyError, LoopyWarning
from xfbench.loopy.edits import (
    make_copy_kernel,
    map_instructions,
    remove_instructions,
    remove_predicates_from_insn,
    rename_argument,
    rename_inames_in_batch,
    set_argument_order,
    tag_instructions,
    to_batched,
)
from xfbench.loopy.expressions import Reduction, TypeCast
from xfbench.loopy.instructions import (
    Assignment,
    AtomicInit,
    AtomicUpdate,
    BarrierInstruction,
    CallInstruction,
    NoOpInstruction,
    Optional,
    SubstitutionRule,
)
from xfbench.loopy.linking import inline_callable_kernel, merge
from xfbench.loopy.options import Options
from xfbench.loopy.questions import Instruction as MultiAssignmentBase
from xfbench.loopy.statistics import (
    CountGranularity,
    MemAccess,
    Op,
    Sync,
    ToCountMap,
    gather_access_footprint_bytes,
    gather_access_footprints,
    get_mem_access_map,
    get_op_map,
    get_synchronization_map,
)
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
from xfbench.loopy.steps import unchanged as _unchanged
from xfbench.loopy.steps import wrapped as _wrapped
from xfbench.loopy.tags import CLASSES as _TAG_CLASSES
from xfbench.loopy.targets import (
    CFamilyTarget,
    CTarget,
    CudaTarget,
    ExecutableCTarget,
    OpenCLTarget,
    PyOpenCLTarget,
    TargetBase,
)
from xfbench.loopy.unit import TranslationUnit
from xfbench.loopy.version import MOST_RECENT_LANGUAGE_VERSION, VERSION
from xfbench.transforms.memory.layout import find_padding_multiple

# Scripts make their own contexts, and should find the bundled driver too.
os.environ.update(_driver_environment())

# fmt: off
__all__ = [  # noqa: RUF022
    # Kernels, their parts, and questions
    "MOST_RECENT_LANGUAGE_VERSION", "VERSION", "AddressSpace", "ArrayArg", "Assignment",
    "BarrierInstruction", "ConstantArg", "GlobalArg", "LoopKernel", "LoopyError", "LoopyWarning",
    "NoOpInstruction", "OpenCLTarget", "Optional", "Options", "PyOpenCLTarget", "SubstitutionRule",
    "TemporaryVariable", "TranslationUnit", "ValueArg", "auto", "auto_test_vs_ref", "diagnostic",
    "find_instructions", "find_one_rule_matching", "find_padding_multiple", "find_rules_matching",
    "generate_code", "generate_code_v2", "get_iname_duplication_options",
    "has_schedulable_iname_nesting", "make_einsum", "make_kernel", "match", "set_options",
    "symbolic", "version", "CallInstruction", "KernelArgument", "MultiAssignmentBase", "NumpyType",
    "Reduction", "TypeCast", "get_kennedy_unweighted_fusion_candidates", "to_loopy_type",
    "AtomicInit", "AtomicUpdate",
    # Targets
    "CFamilyTarget", "CTarget", "CudaTarget", "ExecutableCTarget", "TargetBase",
    # Calls
    "ScalarCallable", "inline_callable_kernel", "make_function", "merge", "register_callable",
    # Counts
    "CountGranularity", "MemAccess", "Op", "Sync", "ToCountMap", "gather_access_footprint_bytes",
    "gather_access_footprints", "get_mem_access_map", "get_op_map", "get_synchronization_map",
    "statistics",
    # Edits
    "make_copy_kernel", "map_instructions", "remove_instructions", "remove_predicates_from_insn",
    "rename_argument", "set_argument_order", "tag_instructions", "to_batched",
    # Steps
    "add_and_infer_dtypes", "add_barrier", "add_dependency", "add_dtypes",
    "add_inames_for_unused_hw_axes", "add_inames_to_insn", "add_padding", "add_prefetch",
    "affine_map_inames", "assignment_to_subst", "assume", "buffer_array", "chunk_iname",
    "distribute", "double_buffer", "duplicate_inames", "expand_subst",
    "extract_multiplicative_terms_in_sum_reduction_as_subst", "extract_subst", "fetch_ahead",
    "fix_parameters", "fuse_kernels", "fuse_loops",
    "hoist_invariant_multiplicative_terms_in_sum_reduction", "interchange", "join_inames",
    "make_atomic", "make_reduction_inames_unique", "map_domain", "pad_array",
    "parallelize_reduction", "peel", "precompute", "prioritize_loops",
    "privatize_temporaries_with_inames", "realize_reduction", "reduction_arg_to_subst_rule",
    "remove_unused_inames", "rename_iname", "rename_inames", "reverse", "round_up_tiles",
    "set_loop_priority", "set_temporary_address_space", "set_temporary_scope", "shift",
    "shrink_temporary", "skew", "split_arg_axis", "split_array_axis", "split_array_dim",
    "split_iname", "split_reduction_inward", "split_reduction_outward", "tag_array_axes",
    "tag_data_axes", "tag_inames", "tile", "unroll_and_jam", "untag_inames", "update_to_reduction",
    "swizzle_array", "use_constant_memory", "use_sub_groups",
    "collect_common_factors_on_increment", "concatenate_arrays", "rename_inames_in_batch",
    "save_and_reload_temporaries", "unprivatize_temporaries_with_inames",
    "compute_at",
    "fuse_reductions", "fuse_rows",
    "cut_loop", "reschedule", "tensorize", "tile_time",
    # Accepted, with nothing to do
    "CACHING_ENABLED", "CacheMode", "for_each_kernel",
    "pack_and_unpack_args_for_call", "set_array_axis_names",
    "set_array_dim_names",
    "add_nosync", "alias_temporaries", "allocate_temporaries_for_base_storage",
    "clear_in_mem_caches", "fold_constants", "get_one_linearized_kernel",
    "get_one_scheduled_kernel", "infer_unknown_types", "linearize", "preprocess_kernel",
    "preprocess_program", "remove_unused_arguments",
    "set_caching_enabled", "set_instruction_priority", "simplify_indices",
]
# fmt: on

LoopKernel = TranslationUnit
to_loopy_type = NumpyType

add_barrier = _wrapped(_xb.add_barrier)
add_inames_for_unused_hw_axes = _wrapped(_xb.add_inames_for_unused_hw_axes)
add_inames_to_insn = _wrapped(_xb.add_inames_to_insn)
add_padding = _wrapped(_xb.add_padding)
add_prefetch = _wrapped(_xb.add_prefetch)
assignment_to_subst = _wrapped(_xb.assignment_to_subst)
assume = _wrapped(_xb.assume)
buffer_array = _wrapped(_xb.buffer_array)
chunk_iname = _wrapped(_xb.chunk_iname)
collect_common_factors_on_increment = _wrapped(_xb.collect_common_factors_on_increment)
concatenate_arrays = _wrapped(_xb.concatenate_arrays)
cut_loop = _wrapped(_xb.cut_loop)
distribute = _wrapped(_xb.distribute)
double_buffer = _wrapped(_xb.double_buffer)
duplicate_inames = _wrapped(_xb.duplicate_inames)
expand_subst = _wrapped(_xb.expand_subst)
extract_multiplicative_terms_in_sum_reduction_as_subst = _wrapped(
    _xb.extract_multiplicative_terms_in_sum_reduction_as_subst
)
extract_subst = _wrapped(_xb.extract_subst)
fetch_ahead = _wrapped(_xb.fetch_ahead)
fuse_loops = _wrapped(_xb.fuse_loops)
hoist_invariant_multiplicative_terms_in_sum_reduction = _wrapped(
    _xb.hoist_invariant_multiplicative_terms_in_sum_reduction
)
interchange = _wrapped(_xb.interchange)
join_inames = _wrapped(_xb.join_inames)
make_atomic = _wrapped(_xb.make_atomic)
make_reduction_inames_unique = _wrapped(_xb.make_reduction_inames_unique)
map_domain = _wrapped(_xb.map_domain)
pad_array = _wrapped(_xb.pad_array)
parallelize_reduction = _wrapped(_xb.parallelize_reduction)
peel = _wrapped(_xb.peel)
precompute = _wrapped(_xb.precompute)
privatize_temporaries_with_inames = _wrapped(_xb.privatize_temporaries_with_inames)
realize_reduction = _wrapped(_xb.realize_reduction)
reduction_arg_to_subst_rule = _wrapped(_xb.reduction_arg_to_subst_rule)
remove_unused_inames = _wrapped(_xb.remove_unused_inames)
rename_iname = _wrapped(_xb.rename_iname)
reschedule = _wrapped(_xb.reschedule)
reverse = _wrapped(_xb.reverse)
round_up_tiles = _wrapped(_xb.round_up_tiles)
set_temporary_address_space = _wrapped(_xb.set_temporary_address_space)
shift = _wrapped(_xb.shift)
shrink_temporary = _wrapped(_xb.shrink_temporary)
skew = _wrapped(_xb.skew)
split_array_axis = _wrapped(_xb.split_array_axis)
split_array_dim = _wrapped(_xb.split_array_dim)
swizzle_array = _wrapped(_xb.swizzle_array)
use_sub_groups = _wrapped(_xb.use_sub_groups)
split_iname = _wrapped(_xb.split_iname)
split_reduction_inward = _wrapped(_xb.split_reduction_inward)
split_reduction_outward = _wrapped(_xb.split_reduction_outward)
tag_array_axes = _wrapped(_xb.tag_array_axes)
tag_inames = _wrapped(_xb.tag_inames)
tile = _wrapped(_xb.tile)
tensorize = _wrapped(_xb.tensorize)
tile_time = _wrapped(_xb.tile_time)
unprivatize_temporaries_with_inames = _wrapped(_xb.unprivatize_temporaries_with_inames)
unroll_and_jam = _wrapped(_xb.unroll_and_jam)
untag_inames = _wrapped(_xb.untag_inames)
update_to_reduction = _wrapped(_xb.update_to_reduction)
use_constant_memory = _wrapped(_xb.use_constant_memory)
compute_at = _wrapped(_xb.compute_at)
fuse_reductions = _wrapped(_xb.fuse_reductions)
fuse_rows = _wrapped(_xb.fuse_rows)

# loopy's older names.
set_loop_priority = prioritize_loops
set_temporary_scope = set_temporary_address_space
tag_data_axes = tag_array_axes
split_arg_axis = split_array_dim

# Steps of loopy's whose work happens by itself here, or that only steer its checks.
preprocess_kernel = preprocess_program = infer_unknown_types = linearize = _unchanged
get_one_linearized_kernel = get_one_scheduled_kernel = _unchanged
allocate_temporaries_for_base_storage = remove_unused_arguments = _unchanged
add_nosync = set_instruction_priority = simplify_indices = fold_constants = _unchanged
set_array_axis_names = set_array_dim_names = pack_and_unpack_args_for_call = _unchanged


def set_caching_enabled(flag: bool) -> None:
    """Nothing: no cache of xfbench's changes a result."""


def clear_in_mem_caches() -> None:
    """Nothing: every cache of xfbench's is bounded."""


def for_each_kernel(transform: Any) -> Any:
    """`transform` itself: a translation unit is one kernel, into which the others are inlined."""
    return transform


class CacheMode(nullcontext[None]):
    """Nothing, as `set_caching_enabled`."""

    def __init__(self, new_flag: bool) -> None:
        super().__init__(None)


CACHING_ENABLED = False

#: The rest of loopy's functions and classes.
_MISSING = """ISPCTarget CWithGNULibcTarget ExecutableCWithGNULibcTarget CCompiler ImageArg
    change_arg_to_image CInstruction TaggedVariable LinearSubscript UniqueName CallableKernel
    InKernelCallable make_program rename_callable parse_fortran parse_transformed_fortran
    c_preprocess register_preamble_generators register_reduction_parser register_symbol_manglers
    replace_instruction_ids remove_inames_from_insn find_unused_axis_tag generate_body
    generate_header generate_loop_schedules get_dot_dependency_graph show_dependency_graph
    t_unit_to_python"""
#: The modules under `loopy.transform`, from which scripts import single steps.
_TRANSFORM_MODULES = """add_barrier arithmetic buffer data fusion iname instruction padding
    parameter precompute privatize realize_reduction reduction subst batch concatenate loop_fusion
    save callable pack_and_unpack_args"""


def _missing(name: str) -> Any:
    if name in _MISSING.split():
        return diagnostic.stand_in(name)
    raise diagnostic.no_attribute("loopy", name)


if not TYPE_CHECKING:
    __getattr__ = _missing


def _alias(path: str, *submodules: str, **extra: Any) -> _Module:
    """A module of loopy's, in which every name means what it means in this one."""
    module = _Module(f"{__name__}.{path}")
    vars(module).update({name: globals()[name] for name in __all__}, __getattr__=_missing)
    vars(module).update({name: _alias(f"{path}.{name}", **extra) for name in submodules}, **extra)
    module.__path__ = []
    return sys.modules.setdefault(module.__name__, module)


transform = _alias("transform", *_TRANSFORM_MODULES.split())
target = _alias("target", "opencl", "pyopencl", "c", "cuda")
kernel = _alias(
    "kernel", "data", "instruction", "creation", "array", "function_interface", **_TAG_CLASSES
)
translation_unit = _alias("translation_unit")
types = _alias("types")
preprocess = _alias("preprocess")
schedule = _alias("schedule")
codegen = _alias("codegen")
