"""Shuffles in OpenCL: inline PTX on NVIDIA's GPUs, and else an extension if the device has one.

It must let a kernel choose the size of its sub-groups, which `cl_khr_subgroups` alone does not.
"""

from xfbench.backends.cfamily.helpers import Helpers
from xfbench.backends.cfamily.ptx import has_capability
from xfbench.ir.types import DType

#: Whether the device has shuffles. Build with `-DXB_SHUFFLES=0` to do without them.
SHUFFLES = "XB_SHUFFLES"

# Of the sizes that a kernel may ask for, only 16 and 32 are on all devices. A smaller sub-group
# is a part of one of those.
_DEFINITIONS = r"""
#define XB_SHUFFLES 1
#define XB_SUB_GROUPS(size)
uint xb_shuffle(uint a, int lane, int size) {
  uint b;
  int const form = (32 - size) << 8 | 31;
  asm volatile("shfl.sync.idx.b32 %0, %1, %2, %3, -1;" : "=r"(b) : "r"(a), "r"(lane), "r"(form));
  return b;
}
#elif defined(cl_intel_required_subgroup_size) && defined(cl_intel_subgroups)
#define XB_SHUFFLES 1
#define XB_SUB_GROUPS(size) __attribute__((intel_reqd_sub_group_size(size < 16 ? 16 : size)))
#define xb_shuffle(a, lane, size) \
  intel_sub_group_shuffle(a, (get_sub_group_local_id() & -(size)) | ((lane) & ((size) - 1)))
#else
#define XB_SHUFFLES 0
#endif
#endif"""


def with_shuffles(helpers: Helpers, size: int) -> list[str]:
    """The lines before the form of a function that needs sub-groups of this size."""
    test = has_capability(helpers, 30)
    helpers.define(SHUFFLES, [f"#ifndef {SHUFFLES}", *f"{test}{_DEFINITIONS}".split("\n")])
    return [f"#if {SHUFFLES}", f"XB_SUB_GROUPS({size})"]


def shuffle(helpers: Helpers, dtype: DType, value: str, lane: str, size: int) -> str:
    """The `value` of the work item `lane` of a sub-group, moved in words of 32 bits."""
    words = (
        [f"as_uint({value})"] if dtype.itemsize == 4 else [f"as_uint2({value}).{x}" for x in "xy"]
    )
    moved = ", ".join(f"xb_shuffle({word}, {lane}, {size})" for word in words)
    return f"as_{helpers.c_type(dtype)}({moved if len(words) == 1 else f'(uint2) ({moved})'})"
