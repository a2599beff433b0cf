"""Whether a layout gives each element an address of its own, as all other checks take it to."""

from itertools import accumulate
from operator import mul

from xfbench.ir.arrays import Array, StorageAxis


def keeps_elements_apart(array: Array) -> bool:
    """Each index is cut into digits, each digit has a stride, and a swizzle is a permutation."""
    axes, order = array.storage.axes, array.storage.order
    numbers = range(len(array.shape))
    return (
        sorted(order) == list(range(len(axes)))
        and {axis.axis for axis in axes} == {*numbers}
        and all(_are_digits([axis for axis in axes if axis.axis == n]) for n in numbers)
        and all(axis.pad >= 0 and axis.align >= 1 for axis in axes)
        and all(
            min(own.length, own.chunks, own.period) >= 1 and own.chunks.bit_count() == 1
            for own in filter(None, (axis.swizzle for axis in axes))
        )
    )


def _are_digits(axes: list[StorageAxis]) -> bool:
    *low, top = sorted(axes, key=lambda axis: (axis.divisor, axis.modulus != 1))
    radices = [axis.modulus or 0 for axis in low]
    weights = list(accumulate(radices, mul, initial=1))
    return top.modulus is None and min(weights) > 0 and weights == [a.divisor for a in (*low, top)]
