import pytest

import xfbench as xb
from xfbench.ir.evaluate import evaluate


def tiled():
    kernel = xb.make_kernel("{[e,i]: 0<=e<n and 0<=i<35}", "o[e,i] = a[e,i]")
    kernel = xb.split_iname(kernel, "e", 10, outer_tag="g.0", inner_tag="l.1")
    kernel = xb.split_iname(kernel, "i", 9, outer_iname="i_tile")
    return xb.split_iname(kernel, "i_inner", 12, inner_tag="l.0")


def test_a_bound_names_only_the_hardware_id_that_it_depends_on():
    explanation = xb.explain(tiled(), "i_tile")
    (bounds,) = explanation.bounds
    assert explanation.step == 2
    assert bounds.hardware_ids == {"i_inner_inner": "l.0"}
    assert not bounds.sizes
    assert str(bounds.upper) == "(34 - i_inner_inner) // 9"
    for item in range(9):
        assert evaluate(bounds.lower, {"i_inner_inner": item}) == 0
        assert evaluate(bounds.upper, {"i_inner_inner": item}) == (34 - item) // 9
    assert "e_inner" not in str(explanation)


def test_each_constraint_has_the_step_that_brought_it_in():
    (bounds,) = xb.explain(tiled(), "e_inner").bounds
    steps = {str(reason.constraint): reason.step for reason in bounds.reasons}
    assert steps == {"10*e_outer + e_inner < n": 0, "0 <= e_inner": 1, "e_inner < 10": 1}
    assert bounds.hardware_ids == {"e_outer": "g.0"}
    assert 'split_iname("e", 10' in str(xb.explain(tiled(), "e_inner"))


def test_a_reduction_loop_and_a_strided_loop():
    kernel = xb.make_kernel("{[i,k]: 0<=i<n and 0<=k<i}", "o[i] = sum(k, a[k])")
    (bounds,) = xb.explain(kernel, "k").bounds
    assert (bounds.range_text("k"), bounds.loops) == ("0 <= k <= i - 1", ("i",))
    strided = xb.make_kernel("{[i]: 0<=i<20 and i mod 3 = 0}", "o[i] = 1")
    assert xb.explain(strided, "i").bounds[0].range_text("i") == "0 <= i <= 18, in steps of 3"


def test_a_bound_read_from_data():
    kernel = xb.make_kernel(
        ["{[r]: 0<=r<n}", "{[e]: 0<=e<m}"], "for r\n<> m = cnt[r]\no[r] = sum(e, e+1)\nend"
    )
    assert xb.explain(kernel, "e").bounds[0].range_text("e") == "0 <= e <= m - 1"
    assert "depends on m (data)" in str(xb.explain(kernel, "e"))


def test_statements_with_different_ranges_are_listed_apart():
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "a[i] = 0\nb[i] = 0\nif i >= 2\nc[i] = 1\nend")
    assert [(len(b.statements), str(b.lower)) for b in xb.explain(kernel, "i").bounds] == [
        (2, "0"),
        (1, "2"),
    ]


def test_a_mistyped_loop_gets_a_suggestion():
    with pytest.raises(xb.Error, match="Did you mean 'i_tile'"):
        xb.explain(tiled(), "i_tiel")
