"""A layout is a step's work, so the proof does not trust it to keep elements apart."""

from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from tests.verify.support import kernel, proved, unknown
from xfbench.ir.arrays import Layout, StorageAxis, Swizzle
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Const

ROWS, COLUMNS = StorageAxis(0), StorageAxis(1)


def staged():
    domains = ["{[i,j]: 0<=i<4 and 0<=j<24}", "{[p,q]: 0<=p<4 and 0<=q<24}"]
    return kernel(domains, "<> t[i,j] = a[i,j]\no[p,q] = t[3-p,23-q]")


def is_one_to_one(array):
    offsets = {evaluate(array.offset(tuple(map(Const, at))), {}) for at in np.ndindex(4, 24)}
    return len(offsets) == 96 and max(offsets) < evaluate(array.strides()[1], {})


@pytest.mark.parametrize(
    "axes",
    [
        (ROWS,),
        (ROWS, StorageAxis(1, modulus=8)),
        (ROWS, StorageAxis(1, divisor=2)),
        (ROWS, StorageAxis(1, divisor=8), StorageAxis(1, modulus=4)),
        (StorageAxis(0, pad=-1), COLUMNS),
        (ROWS, StorageAxis(1, swizzle=Swizzle(8, 3, 1))),
    ],
)
def test_a_layout_in_which_elements_meet_is_not_proved(axes):
    k = staged()
    array = replace(k.arrays["t"], layout=Layout(axes, tuple(range(len(axes)))))
    assert not is_one_to_one(array)
    assert "layout of `t`" in unknown(replace(k, arrays={**k.arrays, "t": array}, earlier=k.states))


def test_the_steps_make_layouts_that_are_proved():
    k = xb.pad_array(xb.swizzle_array(staged(), "t"), "t", 3)
    for axis, count, order in (1, 12, "F"), (1, 1, "C"), (0, 3, "C"), (2, 4, "C"), (0, 1, "F"):
        k = xb.split_array_axis(k, "t", axis, count, order)
        assert is_one_to_one(k.arrays["t"])
        proved(k)
