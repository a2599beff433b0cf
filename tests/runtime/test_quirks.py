"""Right code that PoCL 3.1 miscompiles unless it is helped."""

import pytest

import xfbench as xb

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]


def test_a_store_after_a_loop_with_barriers_when_the_first_work_item_is_idle():
    k = xb.make_kernel(
        "{[i,p,q]: 2<=i<n and 0<=p<n and 0<=q<8}",
        "o[i] = sum(p, sum(q, e[p,q]*b[i,q]))",
        dtypes={"e,b": "int32"},
    )
    k = xb.split_iname(xb.split_iname(k, "i", 3, outer_tag="g.0", inner_tag="l.0"), "q", 3)
    k = xb.add_prefetch(k, "b", "i_inner,q_inner", default_tag="l.auto")
    assert xb.check(k, sizes={"n": 3}).ok


def test_a_tree_inside_a_ragged_loop():
    k = xb.make_kernel(
        "{[i,k]: 0<=i<n and 0<=k<5}",
        "o[i] = min(k, e[i,k]*b[i,k])*(i % 3)",
        dtypes={"e,b": "int32"},
    )
    k = xb.split_iname(k, "i", 4, inner_tag="l.0")
    k = xb.tag_inames(xb.add_prefetch(k, "b", "i_inner", default_tag=None), "k:l.1")
    assert xb.check(k, sizes={"n": 2}).ok


def test_a_group_whose_first_dimension_is_one():
    k = xb.make_kernel(
        "{[i,j,p,k]: 0<=i,j,p<n and 0<=k<5}",
        "o[i,j] = a[i,j]\nt[i,j] = o[i,j+1]\ns[p] = sum(k, e[p,k])",
        dtypes={"a,e,o": "int32"},
    )
    assert xb.check(xb.split_iname(k, "k", 3, inner_tag="l.1"), sizes={"n": 3}).ok
