"""What a function needs of a launch in CUDA. The printer and the launchers agree through this."""

from typing import NamedTuple

from xfbench.backends.fit import buffer_bytes
from xfbench.ir.affine import interval
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import GROUP_AXES, Axis
from xfbench.lowering.emitted import Function
from xfbench.lowering.memory import local_alignments
from xfbench.lowering.ranges import size_ranges

#: The most blocks of a grid along x, y and z.
GRID_LIMITS = (2**31 - 1, 65535, 65535)
MOST_THREADS = 1024
#: The widest load, and so the most alignment that the code counts on.
ALIGNMENT = 16
_STATIC_BYTES = 48 * 1024


class Dynamic(NamedTuple):
    """Where each local array lies in dynamic shared memory, and the bytes of all."""

    offsets: dict[str, int]
    length: int


def dynamic_memory(kernel: Kernel, function: Function) -> Dynamic:
    """Arrays that are declared `__shared__` may take 48 KiB. Past that, all are dynamic."""
    offsets, length = {}, 0
    for name, alignment in local_alignments(kernel, function).items():
        offsets[name] = length + -length % alignment
        length = offsets[name] + max(buffer_bytes(kernel.arrays[name], {}), 1)
    return Dynamic(offsets, length) if length > _STATIC_BYTES else Dynamic({}, 0)


def long_axes(kernel: Kernel, function: Function) -> list[Axis]:
    """Of `g.1` and `g.2`, those that may have more groups than a grid has blocks.

    Such a launch is made in parts. For each of these axes the function takes one more parameter,
    which is the part's first group.
    """
    ranges = size_ranges(kernel)
    return [
        axis
        for axis, most in zip(GROUP_AXES[1:], GRID_LIMITS[1:], strict=True)
        if axis in function.grid and interval(function.grid[axis], ranges)[1] > most
    ]
