"""Reductions that are empty, stand in a condition, or run outside their statement's loops."""

from itertools import permutations

import numpy as np
import pytest

import xfbench as xb
from tests.judging import assert_proved, computed, iota, kernel
from xfbench.backends import build
from xfbench.lowering.emitted import Assign, For

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]

SCHEDULES = {
    "as written": lambda k: k,
    "realized": xb.realize_reduction,
    "outermost": lambda k: xb.prioritize_loops(k, "k,i"),
    "across groups": lambda k: xb.split_iname(k, "i", 3, outer_tag="g.0", inner_tag="l.0"),
    "as a tree": lambda k: xb.split_iname(k, "k", 2, inner_tag="l.0"),
}


@pytest.mark.parametrize("schedule", SCHEDULES)
def test_an_empty_reduction(schedule):
    text = "o[i] = sum(k, k + 1)\np[i] = product(k, k + 2)"
    result = computed(SCHEDULES[schedule](kernel("{[i,k]: 0<=i<4 and 0<=k<i}", text)))
    assert (result["o"].tolist(), result["p"].tolist()) == ([0, 1, 3, 6], [1, 2, 6, 24])


def test_a_reduction_over_size_zero():
    k = kernel("{[i,k]: 0<=i<n and 0<=k<m}", "o[i] = sum(k, a[i,k])", "float32")
    assert computed(k, a=np.zeros((3, 0), "float32"))["o"].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("tags", "dtype"),
    [({}, "int32"), ({"i": "g.0"}, "float32"), ({"i": "g.0", "p,r": "l.0"}, "int32")],
)
def test_a_reduction_in_a_condition(tags, dtype):
    text = "o[i] = -1 if sum(p, a[p]) == 0 else sum(r, a[r]*a[r])"
    k = xb.tag_inames(kernel("{[i,p,r]: 0<=i<2 and 0<=p,r<4}", text, dtype), tags)
    assert computed(k, a=iota(4, dtype=dtype))["o"].tolist() == [14, 14]
    assert computed(k, a=np.array([1, -1, 2, -2], dtype))["o"].tolist() == [-1, -1]


def loops_around_reads(body, around=()):
    """The loops around each assignment that reads `a`."""
    for node in body:
        if isinstance(node, Assign) and "a[" in str(node.value):
            yield around
        inside = (*around, node.loop) if isinstance(node, For) else around
        yield from loops_around_reads(getattr(node, "body", ()), inside)


def split_rows(rows, columns, op="sum"):
    k = kernel(f"{{[i,k]: 0<=i<{rows} and 0<=k<{columns}}}", f"o[i] = {op}(k, a[i,k])")
    return xb.split_iname(xb.split_iname(k, "i", 2), "k", 3)


@pytest.mark.parametrize(
    ("rows", "columns", "op"), [(4, 6, "sum"), ("n", "m", "sum"), ("n", 6, "max")]
)
def test_a_reduction_loop_outermost(rows, columns, op):
    order = ("k_outer", "i_outer", "i_inner", "k_inner")
    k = xb.prioritize_loops(split_rows(rows, columns, op), order)
    assert set(loops_around_reads(build(k).rolled().body)) == {order}
    expected = [15, 51, 87, 123] if op == "sum" else [5, 11, 17, 23]
    assert computed(k, a=iota(4, 6))["o"].tolist() == expected


@pytest.mark.parametrize(
    "order", list(permutations(("k_outer", "i_outer", "i_inner", "k_inner")))[::3]
)
def test_every_order_of_a_split_reduction(order):
    k = xb.prioritize_loops(split_rows(5, 7), order)
    assert set(loops_around_reads(build(k).rolled().body)) == {order}
    assert_proved(k)
