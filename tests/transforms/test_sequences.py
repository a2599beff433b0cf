"""Steps that meet the odd nests which other steps leave."""

import numpy as np
import pytest

import xfbench as xb
from tests.fuzz.simulator import simulate
from tests.judging import assert_proved, assert_refuted, computed, iota, kernel, nests
from xfbench import limits
from xfbench.backends import build

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")

PLANE = "{[i,k]: 0<=i<n and 0<=k<m}"


def test_a_fetch_stays_out_of_the_groups_of_a_reduction_that_does_not_use_it():
    k = kernel(PLANE, "o[i] = max(k, e[i,k]) + a[i]")
    k = xb.tile(k, "i,k", [4, 4], outer_tags="g.1,g.0")
    k = xb.add_prefetch(k, "a", "i_inner", fetch_outer_inames="i_outer,k_outer")
    assert nests(k)[0] == "i_outer,a_dim_0"


@pytest.mark.parametrize("items", [1, 2])
def test_rows_may_lie_inside_a_loop_of_their_reduction(items):
    k = xb.split_iname(kernel("{[i,k]: 0<=i<4 and 0<=k<m}", "o[i] = sum(k, x[k]*a[i,k])"), "k", 4)
    k = xb.add_prefetch(xb.prioritize_loops(k, "k_outer,i"), "x", "k_inner")
    assert_proved(xb.fuse_rows(k, "i", items=items))


def test_a_recurrence_in_a_row_may_lie_inside_a_reduction():
    k = kernel("{[i,j,k]: 0<=i<n and 0<=j<3 and 0<=k<m}", "o[i,2*j] = sum(k, a[i,j,k])")
    assert_proved(xb.fuse_rows(xb.prioritize_loops(k, "i,k,j"), "i", items=2))


def test_an_accumulator_is_no_producer_for_the_readers_of_its_result():
    k = kernel(PLANE, "<> t[i] = max(k, a[i,k])\no[i] = t[i]")
    k = xb.add_prefetch(xb.split_iname(k, "i", 3), "t", "i_inner")
    with pytest.raises(xb.TransformError, match="No other stage in the loop 'k'"):
        xb.compute_at(xb.realize_reduction(k), "t_fetch", "k")


def test_the_result_of_a_reduction_gets_no_axis_for_the_loop_of_that_reduction():
    k = xb.tag_inames(kernel(PLANE, "o[i] = argmax(k, a[i,k])"), {"k": "g.0"})
    assert [str(n) for n in xb.interchange(k, "i", "k").arrays["max_value"].shape] == ["n"]


def test_what_reads_a_total_cannot_move_into_the_loop_that_forms_it():
    text = "for i\n<> s = 0\nfor k\nt[i,k] = a[i,k]\ns += t[i,k]\nend\no[i] = s\nend"
    with pytest.raises(xb.TransformError, match="what all iterations of 'k' leave behind"):
        xb.compute_at(kernel(PLANE, text), "o", "k")


def test_a_fetch_in_many_loops_with_a_gap_does_not_wait_for_their_convex_hull(monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 10)
    bounds = "0<=i<m and i<=j<n and 0<=k<n and (k<2 or k>3) and 0<=l<5"
    k = kernel(f"{{[i,j,k,l]: {bounds}}}", "o[i,j] = sum(k, e[i,k]*sum(l, e[i,l]))")
    k = xb.reverse(xb.split_iname(xb.split_iname(k, "k", 3), "l", 3), "i")
    assert_proved(xb.add_prefetch(xb.split_iname(k, "i", 4), "e", "i_inner"))


@pytest.mark.parametrize("order", [1, -1])
def test_a_serial_nest_that_sums_its_own_results_joins_no_launch_of_many_groups(order):
    parts = ["y[j] = x[j]", "for i\nt[i] = a[i,0]\no[i] = sum(k, a[i,k]*t[i])\nend"]
    k = kernel(["{[j]: 0<=j<n}", PLANE], "\n".join(parts[::order]))
    assert_proved(xb.tag_inames(k, "j:g.0"))


def test_a_bound_from_data_is_not_read_for_a_reduction_that_has_no_terms():
    domain = "{[i,k,l]: 0<=i<1 and 0<=k<n and k<=e[i] and 0<=l<i}"
    assert_proved(kernel(domain, "o[i] = sum([k,l], a[i,l])"))


def test_a_witness_at_fixed_sizes_is_one_of_the_code_that_runs():
    """With its join, the kernel gets a barrier that it would not get at any one size."""
    text = "u[i,j] = 1\no[i,j] = u[i+1,j]"
    k = kernel("{[i,j]: 0<=i<n and 0<=j<3}", text, dtypes={"u": "int32"})
    k = xb.join_inames(xb.split_iname(k, "i", 2, inner_tag="l.0"), ["j", "i_outer"])
    for finding in assert_refuted(k).findings:
        assert finding.kind != "race" or "race" in simulate(k, build(k), finding.sizes)


def test_a_fetch_in_skewed_tiles_does_not_crash_isl():
    text = "for t\nfor i\nu[i] = u[i-1] + u[i+1] + w[i-1]\nend\nend"
    k = kernel("{[t,i]: 0<=t<m and 1<=i<=n}", text, shapes={"u": "n + 4", "w": "n + 4"})
    k = xb.split_iname(xb.tile_time(k, "t", steps=1, tile=5, method="skewed", lanes=1), "i", 4)
    assert_refuted(xb.add_prefetch(k, "u", "i_inner", default_tag="l.auto"))


def test_data_of_types_to_which_the_steps_do_not_apply_is_named():
    k = xb.make_kernel("{[i,j,k]: 0<=i,j,k<16}", "c[i,j] = sum(k, a[i,k]*a[k,j])")
    k = xb.tensorize(k, "i,j,k")
    with pytest.raises(xb.TransformError, match="other types, and do not apply to int32 a"):
        xb.run(k, {"a": np.ones((16, 16), "int32")})


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
@pytest.mark.parametrize("template", [("e[p]*30000", "p"), ("p*30000", "p"), ("e[i]*30000",)])
def test_a_rule_from_an_index_keeps_its_64_bits(dtype, template):
    k = kernel("{[i]: 0<=i<n}", "o[i] = a[e[i]*30000 % 7]", dtypes={"e": dtype})
    named = xb.extract_subst(k, "f", *template)
    data = {"a": iota(7), "e": np.array([5, 100], dtype)}
    assert list(computed(named, **data)["o"]) == [5 * 30000 % 7, 100 * 30000 % 7]


def test_a_fold_whose_operator_has_come_to_mention_its_loop_is_not_spread():
    text = "op(p, q, r, s) := (1, p*s)\nu[0], t[0] = reduce(op, j, (a[j], a[j]), (1, 0))"
    k = xb.assignment_to_subst(kernel("{[j]: 0<=j<n}", text), "u_op")
    with pytest.raises(xb.TransformError, match="operator of the fold mentions 'j'"):
        xb.parallelize_reduction(k, "j", group_size=1, groups=2)


def test_a_fetch_between_two_stages_is_not_dropped_when_they_are_fused():
    domain = "{[i,j,h]: 0<=i+3<n and i+3<m and 0<=j<n+2 and 0<=h<(n+1)//2}"
    k = kernel(domain, "for i, j, h; o[i+3,j,h] = 1; <int32> s = o[1,j,h]; end")
    k = xb.add_prefetch(k, "o", "i", default_tag=None, fetch_bounding_box=True)
    k = xb.tag_inames(xb.split_iname(k, "i", 5), "i_inner:ilp.seq")
    with pytest.raises(xb.TransformError, match="'o_fetch_rule' stands between the stages"):
        xb.fuse_rows(k, "i_inner", items=4)


def test_a_scan_across_work_items_may_have_a_loop_inside():
    k = kernel("{[i,j,k]: 0<=i<n and 0<=j<2 and 0<=k<=i}", "o[i,j] = sum(k, a[k,j])")
    k = xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0")
    assert_proved(xb.realize_reduction(k, automagic_scans_ok=True))
