"""The names that OpenCL C keeps for itself."""

import re
from collections.abc import Iterable

from xfbench.backends.cfamily.names import allowed_names
from xfbench.ir.operators import FUNCTIONS

_KEYWORDS = """
    auto break case const continue default do else enum extern for goto if inline register restrict
    return signed sizeof static struct switch typedef union unsigned void volatile while asm typeof
    true false global local constant private generic kernel uniform pipe complex imaginary main
    read_only write_only read_write vec_step defined
"""
_BUILTINS = """
    barrier fabs fmin fmax pow pown powr rootn clamp mix step smoothstep mad select any all dot
    cross length distance normalize degrees radians round fract frexp ldexp modf nan
    remainder remquo rotate shuffle shuffle2 upsample clz ctz popcount hadd rhadd printf prefetch
    sincos exp10 logb ilogb fdim maxmag minmag nextafter bitselect signbit abs_diff add_sat
    sub_sat mad_sat mad_hi mul_hi mad24 mul24 lgamma_r mem_fence read_mem_fence write_mem_fence
    wait_group_events NAN INFINITY MAXFLOAT NULL linux unix kernel_exec bit_reverse
    enqueue_kernel enqueue_marker retain_event release_event create_user_event is_valid_event
    set_user_event_status capture_event_profiling_info is_valid_reserve_id read_pipe write_pipe
"""
_WORDS = frozenset([*_KEYWORDS.split(), *_BUILTINS.split(), *FUNCTIONS])
_PATTERN = re.compile(
    r"(u?(char|short|int|long)|float|double|half|bool|quad)(\d+(x\d+)?)?$|.*_t$|v(load|store)"
    r"|is(equal|notequal|greater|less|finite|normal|ordered|unordered)\w*$|a?(sin|cos|tan)2?pi$"
    r"|(_|cl_|xb_|XB_|get_|as_|convert_|atomic_|atom_|native_|half_|fast_|async_|memory_)"
    r"|(work_group_|sub_group_|read_image|write_image|to_(global|local|private)$)"
    r"|(CL_|CLK_|POCL_|LLVM_|CLANG_|M_[A-Z0-9]|FLT_|DBL_|HALF_|FP_|HUGE_|ATOMIC_|IMG_)"
    r"|(cles_|clk_|amd_|arm_|intel_|bitfield_|dot_acc_|dot_4x8|ndrange_\dD$)"
    r"|(SPIR_|MAX_KERNEL_|MAX_WORK_DIM$|INTTYPE$)"
    r"|U?(S?CHAR|SHRT|INT|LONG)_(MAX|MIN|BIT)$"
)


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A distinct identifier for each name: the name itself wherever OpenCL allows it."""
    return allowed_names(names, _WORDS, _PATTERN)
