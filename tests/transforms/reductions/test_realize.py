import numpy as np
import pytest

import xfbench as xb

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]


def rows(op="sum", dtype="int32", domain="0<=i<n and 0<=k<m"):
    return xb.make_kernel(f"{{[i,k]: {domain}}}", f"o[i] = {op}(k, a[i,k])", dtypes={"a": dtype})


def result(kernel, name="o", **arrays):
    verdict = xb.prove(kernel)
    assert verdict.status == "proved", str(verdict)
    return xb.run(kernel, arrays)[name]


def data(rng, *shape, dtype="int32"):
    return rng.integers(-9, 10, shape).astype(dtype)


def test_a_sequential_reduction_becomes_three_statements(rng):
    k = xb.realize_reduction(rows())
    assert [str(s) for s in k.statements] == [
        "acc_k = 0",
        "acc_k = acc_k + a[i, k]",
        "o[i] = acc_k",
    ]
    a = data(rng, 3, 5)
    assert (result(k, a=a) == a.sum(1)).all()
    assert (result(k, a=a[:, :0]) == 0).all()


def test_a_filter_realizes_only_the_outer_reduction_of_one_statement(rng):
    k = xb.make_kernel(
        "{[i,j,k]: 0<=i,j,k<n}",
        "o[i] = max(j, sum(k, a[i,j,k])) {id=first}\np[i] = min(j, a[i,j,0])",
        dtypes={"a": "int32"},
    )
    k = xb.realize_reduction(k, insn_id_filter="first")
    assert [s.reduction_loops for s in k.statements] == [(), ("k",), (), ("j",)]
    a = data(rng, 3, 3, 3)
    assert (result(k, a=a) == a.sum(2).max(1)).all()


def test_an_accumulator_grows_over_the_loops_inside_its_reduction(rng):
    k = xb.prioritize_loops(xb.split_iname(rows(), "i", 4), "i_outer,k,i_inner")
    assert [str(n) for n in xb.realize_reduction(k).arrays["acc_k"].shape] == ["4"]
    a = data(rng, 7, 5)
    assert (result(k, a=a) == a.sum(1)).all()
    assert (result(xb.prioritize_loops(rows(), "k,i"), a=a) == a.sum(1)).all()


@pytest.mark.parametrize(("width", "op"), [(1, "sum"), (5, "min"), (12, "max"), (33, "sum")])
def test_a_tree_of_any_width_beside_another_local_axis(rng, width, op):
    k = xb.split_iname(rows(op), "i", 3, outer_tag="g.0", inner_tag="l.1")
    k = xb.split_iname(k, "k", width, inner_tag="l.0")
    for m in (1, width + 2, 70):
        a = data(rng, 4, m) + (20 if op == "min" else -20)  # an idle item's 0 would win
        assert (result(k, a=a) == getattr(a, op)(1)).all()


def test_a_reduction_over_two_local_axes_is_two_trees(rng):
    k = xb.make_kernel(
        "{[j,k]: 0<=j<3 and 0<=k<5}", "o[0] = sum([j,k], a[j,k])", dtypes={"a": "int32"}
    )
    a = data(rng, 3, 5)
    assert result(xb.tag_inames(k, "j:l.1,k:l.0"), a=a)[0] == a.sum()


def test_vector_lanes_get_an_accumulator_each(rng):
    k = xb.split_iname(rows(dtype="float32"), "k", 4, inner_tag="vec")
    assert "float4 acc" in xb.generate_opencl(k)
    a = data(rng, 3, 11, dtype="float32")
    assert (result(k, a=a) == a.sum(1)).all()


def test_a_reduction_in_a_branch_that_is_not_taken_does_not_run(rng):
    k = xb.make_kernel(
        "{[i,k]: 0<=i<n and 0<=k<2}", "o[i] = sum(k, a[i-k]) if i > 0 else 7", dtypes={"a": "int32"}
    )
    a = data(rng, 4)
    assert list(result(xb.assume(k, "n >= 2"), a=a)) == [7, *(a[1:] + a[:-1])]


@pytest.mark.parametrize(
    ("tags", "remedy"), [("k:g.0", "parallelize_reduction"), ("k:l.0", "split_iname")]
)
def test_what_cannot_be_a_tree_is_refused_with_the_step_that_mends_it(tags, remedy):
    with pytest.raises(xb.CodegenError, match=remedy):
        xb.generate_opencl(xb.tag_inames(rows(), tags))


def prefix(bound, op="sum", upto="<="):
    domain = f"{{[r,i,j]: 0<=r<m and 0<=i<{bound} and 0<=j{upto}i}}"
    return xb.make_kernel(
        domain, f"o[r,i] = {op}(j, a[r,j])", dtypes={"a": "int32"}, shapes={"a": f"m,{bound}"}
    )


def test_a_sequential_scan_adds_each_term_once(rng):
    a = data(rng, 2, 9)
    k = xb.realize_reduction(prefix("n"), force_scan=True)
    assert (result(k, a=a) == a.cumsum(1)).all()
    assert xb.counts(k, {"n": 1000, "m": 1}) != xb.counts(prefix("n"), {"n": 1000, "m": 1})
    exclusive = xb.realize_reduction(prefix("n", upto="<"), force_scan=True)
    assert (result(exclusive, a=a) == a.cumsum(1) - a).all()


@pytest.mark.parametrize(("width", "op"), [(1, "sum"), (5, "max"), (33, "sum")])
def test_a_work_group_scans_together(rng, width, op):
    k = xb.realize_reduction(xb.tag_inames(prefix(width, op), "r:g.0,i:l.0"), force_scan=True)
    a = data(rng, 2, width)
    assert (result(k, a=a) == (np.add if op == "sum" else np.maximum).accumulate(a, 1)).all()


def test_a_scan_goes_on_under_a_test_of_data_unless_that_may_guard_an_index():
    def scan(term):
        k = xb.make_kernel("{[i,k]: 0<=k<=i<n}", f"o[i] = sum(k, {term}) if p[i] >= 0 else 0")
        return xb.realize_reduction(k, force_scan=True)

    assert result(scan("a[k]"), a=np.int32([1, 2, 4]), p=np.int32([0, -1, 0])).tolist() == [1, 0, 7]
    with pytest.raises(xb.TransformError, match="not a prefix sum"):
        scan("a[p[k]]")


def test_only_a_prefix_sum_can_be_forced_to_scan():
    with pytest.raises(xb.TransformError, match="not a prefix sum"):
        xb.realize_reduction(rows(), force_scan=True)


def test_privatizing_mends_a_distributed_scalar_and_is_idempotent(rng):
    k = xb.make_kernel("{[i]: 2<=i<8}", "<> s = a[i] + 1 {id=w}\no[i] = s*s", dtypes={"a": "int32"})
    assert xb.prove(xb.duplicate_inames(k, "i", "id:w")).status == "refuted"
    k = xb.privatize_temporaries_with_inames(k, "i")
    assert xb.privatize_temporaries_with_inames(k, "i").fingerprint == k.fingerprint
    a = data(rng, 8)
    assert (result(xb.duplicate_inames(k, "i", "id:w"), a=a)[2:] == (a[2:] + 1) ** 2).all()


def test_privatizing_what_is_used_outside_the_loop_is_refused():
    k = xb.realize_reduction(rows())
    with pytest.raises(xb.TransformError, match="outside that loop"):
        xb.privatize_temporaries_with_inames(k, "k")


@pytest.mark.parametrize("tag", [None, "l.0"])
def test_a_segmented_prefix_sum_can_be_forced_to_scan(tag):
    text = "out[i], <>seen = reduce(segmented(sum), j, a[j], first[j])"
    k = xb.make_kernel("{[i,j]: 0<=i<8 and 0<=j<=i}", text, dtypes={"a,first": "int32"})
    with pytest.warns(xb.Notice, match="starts anew"):
        k = xb.realize_reduction(xb.tag_inames(k, {"i": tag}), force_scan=True)
    assert xb.prove(k).status == "proved"


def test_two_nested_sums_of_one_statement_share_a_fetch_in_their_inner_loop(rng):
    text = "o[i] = sum(k, a[i,k]*b[k]) * sum(k, 1 + b[k]**2)"
    k = xb.make_kernel("{[i,k]: 0<=i<n and 0<=k<m}", text, dtypes={"a,b": "int32"})
    k = xb.add_prefetch(xb.split_reduction_outward(xb.split_iname(k, "k", 3), "k_outer"), "b", [])
    a, b = data(rng, 2, 7), data(rng, 7)
    assert (result(k, a=a, b=b) == a @ b * (1 + b**2).sum()).all()


@pytest.mark.parametrize(
    "value", ["sum(k, x[ix[i],k]) if ix[i] >= 0 else 0", "ix[i] >= 0 and any(k, x[ix[i],k] > 0)"]
)
def test_a_reduction_runs_only_where_a_test_of_data_reaches_it(value):
    k = xb.realize_reduction(xb.make_kernel("{[i,k]: 0<=i<n and 0<=k<8}", f"o[i] = {value}"))
    start, update, _ = ([str(c.expr) for c in s.domain] for s in k.statements)
    assert "ix[i] >= 0" in set(update) - set(start)
    assert xb.prove(k).status == "proved"


@pytest.mark.parametrize(
    "value", ["any(k, a[k] > 0)", "all(k, a[k] > 0)", "sum(k, a[k]) if sum(p, a[p]) > 0 else 0"]
)
def test_truth_values_and_tested_sums_are_reduced_in_a_tree(value):
    k = xb.make_kernel("{[p,k]: 0<=p,k<n}", f"o = {value}", dtypes={"a": "int32"})
    assert xb.prove(xb.split_iname(k, "k", 4, inner_tag="l.0")).status == "proved"


@pytest.mark.parametrize("rows", ["3", "m"])
@pytest.mark.parametrize("order", ["k_outer,i,k_inner", "k_inner,k_outer,i"])
def test_a_tree_whose_sequential_part_is_outermost(rows, order):
    k = xb.make_kernel(f"{{[i,k]: 0<=i<{rows} and 0<=k<n}}", "o[i] = sum(k, a[k,i])")
    k = xb.prioritize_loops(xb.split_iname(k, "k", 3, inner_tag="l.0"), order)
    assert xb.prove(k).status == xb.prove(xb.realize_reduction(k, "insn")).status == "proved"


def test_two_outermost_reductions_are_spread_over_groups():
    k = xb.make_kernel("{[i,k]: 0<=i<3 and 0<=k<n}", "o[i] = sum(k, a[k,i]) - min(k, a[k,i])")
    k = xb.parallelize_reduction(xb.prioritize_loops(k, "k,i"), "k", 2, 2)
    assert xb.prove(k).status == "proved"
