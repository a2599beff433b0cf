import numpy as np
import pytest

import xfbench as xb
from tests.transforms.verdicts import assert_refuted, assert_right, kernel, shape

pytestmark = pytest.mark.device


def matmul(parallel=True):
    k = kernel("{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}", "c[i,j] = sum(k, a[i,k]*b[k,j])")
    k = xb.split_iname(xb.split_iname(xb.split_iname(k, "i", 4), "j", 3), "k", 5)
    return xb.tag_inames(k, "i_outer:g.1,i_inner:l.1,j_outer:g.0,j_inner:l.0") if parallel else k


def line(text, domain="{[i]: 0<=i<n}", **options):
    return xb.split_iname(kernel(domain, text, **options), "i", 4)


@pytest.mark.both_drivers
def test_matmul_through_local_memory():
    k = xb.add_prefetch(matmul(), "a", "i_inner,k_inner", default_tag="l.auto")
    k = xb.add_prefetch(k, "b", ["j_inner", "k_inner"], default_tag="l.auto")
    fetch = k.statement("a_fetch_rule")
    assert str(fetch) == "a_fetch[a_dim_0, a_dim_1] = a[4*i_outer + a_dim_0, 5*k_outer + a_dim_1]"
    assert (shape(k, "a_fetch"), shape(k, "b_fetch")) == (["4", "5"], ["5", "3"])
    assert_right(k)


@pytest.mark.parametrize("order", ["ab", "ba"])
def test_sequential_fetches_share_their_loops_in_either_order(order):
    k = matmul(parallel=False)
    for name in order:
        k = xb.add_prefetch(k, name, "i_inner,k_inner" if name == "a" else "j_inner,k_inner")
    assert {s.nest[:3] for s in k.statements} == {("i_outer", "j_outer", "k_outer")}
    assert_right(k)


def test_outer_loops_of_the_users_leave_out_a_group_loop():
    k = matmul()
    for name, free in ("ai", "bj"):
        sweep, outer = f"{free}_inner,k_inner", f"{free}_outer,k_outer"
        k = xb.add_prefetch(k, name, sweep, fetch_outer_inames=outer, default_tag="l.auto")
    assert_right(k)


def test_an_axis_of_length_one_is_dropped_and_no_sweep_gives_a_scalar():
    assert shape(xb.add_prefetch(matmul(), "a", "k_inner"), "a_fetch") == ["5"]
    k = xb.add_prefetch(matmul(), "a")
    assert shape(k, "a_fetch") == []
    assert_right(k)


def test_names_are_loopys():
    k = xb.extract_subst(matmul(), "f", "a[p,q]", "p,q")
    done = xb.precompute(k, "f", "k_inner,i_inner")
    assert str(done.statement("f").target) == "f_0[p, q]"
    done = xb.precompute(k, "f", "k_inner", precompute_inames="u,v")
    assert str(done.statement("f").target) == "f_0[v]"
    done = xb.precompute(k, "f", "k_inner,i_inner", storage_axes="q,p")
    assert shape(done, "f_0") == ["5", "4"]
    k = xb.extract_subst(matmul(), "f", "a[4*i_outer + i_inner, 5*k_outer + k_inner]")
    done = xb.precompute(k, "f", "k_inner,i_inner", default_tag="l.auto")
    assert str(done.statement("f").target) == "f_0[f_k_inner, f_i_inner]"
    assert_right(done)


@pytest.mark.parametrize(
    ("text", "length"),
    [
        ("o[i] = a[i] + a[i+2]", "6"),
        ("o[i] = a[n-1-i]", "4"),
        ("o[i] = a[3*i+1]", "4"),
        ("o[i] = a[i//2]", "2"),
        ("o[i] = a[i] + a[i+9]", "13"),
        ("o[i] = (a[i-1] if i > 0 else 0) + a[i]", "5"),
        ("if i % 3 == 0\n o[i] = a[i]\n end", "4"),
        ("o[i] = a[i] + a[0]", "4"),
        ("f(i) := a[i] + a[i+1]\n o[i] = f(i) * f(i+1)", "6"),
        ("<>t = a[i]\n o[i] = t + a[i+1]", "5"),
    ],
)
def test_footprints_on_a_line(text, length):
    k = xb.add_prefetch(line(text), "a", "i_inner")
    assert shape(k, "a_fetch") == [length]
    assert_right(k)


def test_a_gather_is_kept_by_iteration():
    k = xb.add_prefetch(line("o[i] = a[ix[i]]", shapes={"a": "m"}), "a", "i_inner")
    assert shape(k, "a_fetch") == ["4"]
    assert_right(k)


def test_a_stencil_fetches_its_halo():
    k = kernel("{[i,j]: 1<=i,j<n-1}", "o[i,j] = a[i-1,j] + a[i+1,j] + a[i,j-1] + a[i,j+1]")
    k = xb.tile(k, "i,j", 4, outer_tags="g.1,g.0", inner_tags="l.1,l.0")
    k = xb.add_prefetch(k, "a", "i_inner,j_inner", default_tag="l.auto", fetch_bounding_box=True)
    assert shape(k, "a_fetch") == ["6", "6"]
    assert_right(k)


def test_a_window_follows_its_loop():
    k = kernel("{[i,k]: 0<=i<n and i<=k<i+3}", "o[i] = sum(k, a[k])")
    k = xb.add_prefetch(k, "a", "k", fetch_outer_inames="i")
    assert shape(k, "a_fetch") == ["3"]
    assert_right(k)


def test_a_triangle():
    k = kernel("{[i,k]: 0<=k<=i<n}", "o[i] = sum(k, a[i,k]*x[k])")
    k = xb.split_iname(xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0"), "k", 3)
    k = xb.add_prefetch(k, "a", "i_inner,k_inner", default_tag="l.auto")
    assert_right(xb.add_prefetch(k, "x", "k_inner,i_inner", default_tag="l.auto"))


def test_a_footprint_as_long_as_a_size_is_global_and_has_a_row_for_each_group():
    k = kernel("{[i,j]: 0<=i<n and 0<=j<m}", "o[i] = sum(j, a[i,j]*a[i,m-1-j])")
    k = xb.add_prefetch(xb.tag_inames(k, "i:g.0"), "a", "j")
    assert shape(k, "a_fetch") == ["n", "m"]
    assert_right(k)


def test_a_whole_array_is_computed_in_a_launch_of_its_own():
    k = kernel("{[i,j]: 0<=i,j<n}", "f(p) := a[p]*a[p]\n o[i] = sum(j, f(j)*b[i,j])")
    k = xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0")
    k = xb.precompute(k, "f", "j", temporary_address_space="global")
    assert_right(xb.split_iname(k, "p", 8, outer_tag="g.0", inner_tag="l.0"))


def test_indices_pick_one_of_two_uses_by_their_original_loops():
    k = kernel("{[i,j,d]: 0<=i,j<n and 0<=d<3}", "o[i] = sum([j,d], x[i,d]*x[j,d])")
    k = xb.split_iname(xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0"), "j", 4)
    k = xb.add_prefetch(k, "x[j,d]", "j_inner,d", ["xj", "xd"], fetch_outer_inames="j_outer")
    k = xb.add_prefetch(xb.tag_inames(k, "xj:l.0"), "x[i,:]")
    assert (shape(k, "x_fetch"), shape(k, "x_fetch_0")) == (["4", "3"], ["3"])
    assert_right(k)


def test_each_reduction_gets_a_fetch_and_they_share_the_temporary():
    k = kernel("{[i,k]: 0<=i<4 and 0<=k<n}", "o[i] = sum(k, i*x[k])\n p[i] = max(k, x[k] - i)")
    k = xb.split_iname(xb.tag_inames(k, "i:l.0"), "k", 4)
    k = xb.add_prefetch(k, "x", "k_inner", default_tag="l.auto")
    assert [s.target.name for s in k.statements] == ["x_fetch", "o", "x_fetch", "p"]
    assert_right(k)


def test_a_fetch_stays_in_the_loop_that_changes_what_it_reads():
    text = "for t\n v[i] = u[i] + u[i+1]\n u[j] = v[j]\n end"
    k = line(text, "{[t,i,j]: 0<=t<3 and 0<=i,j<n}")
    good = xb.add_prefetch(k, "u", "i_inner")
    assert good.statement("u_fetch_rule").nest[:2] == ("t", "i_outer")
    assert_right(good)
    assert_refuted(xb.add_prefetch(k, "u", "i_inner,t"))


def test_a_copy_that_goes_stale_is_refuted():
    assert_refuted(xb.add_prefetch(line("a[i+1] = a[i] + 1"), "a", "i_inner"))


def test_a_local_tile_that_forgets_to_sweep_a_work_item_loop_is_refuted():
    assert_refuted(xb.add_prefetch(matmul(), "a", "k_inner", temporary_address_space="local"))


def test_a_loop_inside_a_rule_can_hold_the_fetch():
    k = kernel("{[i,k]: 0<=i,k<n}", "dot(p) := sum(k, a[p,k]*x[k])\n o[i] = dot(i)")
    assert_right(xb.add_prefetch(xb.split_iname(k, "k", 4), "x", "k_inner"))


def test_a_rule_used_elsewhere_is_left_as_it_was():
    k = kernel("{[i,j]: 0<=i,j<n}", "f(p) := 2*a[p]\n o[i] = f(i)\n q[j] = f(j)")
    k = xb.add_prefetch(xb.split_iname(k, "i", 4), "a", "i_inner", within="writes:o")
    assert str(k.rules["f"]) == "f(p) := 2*a[p]"
    assert_right(k)


def test_a_fetch_may_reuse_the_consumers_loop_name():
    k = line("f(p) := 2*a[p]\n o[i] = f(i) + f(i+1)")
    assert_right(xb.precompute(k, "f", "i_inner", precompute_inames="i_inner"))


def test_bounds_read_from_data():
    k = kernel(
        ["{[r]: 0<=r<n}", "{[e]: first<=e<last}"],
        "for r\n <>first = ptr[r]\n <>last = ptr[r+1]\n o[r] = sum(e, v[e])\n end",
        shapes={"v": "m"},
    )
    k = xb.add_prefetch(xb.split_iname(k, "e", 2), "v", "e_outer,e_inner")
    data = {"ptr": np.array([0, 3, 3, 8], "int32"), "v": np.arange(8, dtype="int32")}
    assert xb.run(k, data, unsafe=True)["o"].tolist() == [3, 0, 25]
    assert xb.prove(k).status != "refuted"


@pytest.mark.parametrize("ahead", [True, False])
def test_double_buffering(ahead):
    k = xb.add_prefetch(matmul(), "a", "i_inner,k_inner", default_tag="l.auto")
    k = xb.add_prefetch(k, "b", "j_inner,k_inner", default_tag="l.auto")
    k = xb.double_buffer(k, "a_fetch,b_fetch", ahead=ahead)
    assert shape(k, "a_fetch") == ["2", "4", "5"]
    assert_right(k)


def test_fetching_ahead():
    k = kernel("{[i]: 2<=i<n}", "<>t = a[i]\n <>s = 2*t\n o[i] = s + 1")
    assert_right(xb.fetch_ahead(k, "t"))
    k = kernel("{[i]: 0<=i<n}", "<>t = a[i]\n <>s = 2*t\n a[i+1] = s + 1")
    assert_refuted(xb.fetch_ahead(k, "t"))
    assert_refuted(xb.double_buffer(k, "t"))


def test_an_outer_loop_that_does_not_exist_yet_gets_a_notice():
    with pytest.warns(xb.Notice, match="i_later"):
        xb.add_prefetch(
            matmul(), "a", "k_inner", fetch_outer_inames="i_outer,i_inner,k_outer,i_later"
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"var_name": "aa"}, "Did you mean 'a'"),
        ({"var_name": "c"}, "No use of 'c'"),
        ({"var_name": "a[i]"}, "takes 2 arguments"),
        ({"var_name": "a[i,"}, "not a use"),
        ({"var_name": "a[0,0]"}, "within that footprint"),
        ({"var_name": 3}, "array names"),
        ({"sweep_inames": "k_iner"}, "Did you mean 'k_inner'"),
        ({"sweep_inames": "k_inner", "fetch_outer_inames": "k_inner"}, "both swept"),
        ({"temporary_name": "b"}, "already in use"),
        ({"temporary_name": "x;y"}, "not a valid name"),
        ({"dim_arg_names": "p,q,r"}, "has 2 axes"),
        ({"default_tag": "l.7"}, "no tag"),
        ({"temporary_address_space": "shared"}, "no address space"),
        ({"within": "id:none"}, "matches no statement"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(xb.Error, match=message):
        xb.add_prefetch(matmul(), **{"var_name": "a", **arguments})


def test_refusals_of_pipelining():
    k = xb.add_prefetch(matmul(), "a", "i_inner,k_inner")
    with pytest.raises(xb.TransformError, match="realize_reduction first"):
        xb.fetch_ahead(k, "a_fetch")
    with pytest.raises(xb.TransformError, match="within a sequential loop 'i_outer'"):
        xb.double_buffer(k, "a_fetch", "i_outer")
    with pytest.raises(xb.TransformError, match="no temporary"):
        xb.double_buffer(k, "a")


def test_an_earlier_fetch_is_repeated_in_a_loop_that_moves_outside_its_own():
    k = kernel("{[i,j,k]: 0<=i<3 and 0<=j<n and 0<=k<4}", "o[i,j] = sum(k, a[i,k]*b[j,k])")
    k = xb.add_prefetch(k, "a", "k", fetch_outer_inames="i")
    k = xb.add_prefetch(k, "b", "i,k", fetch_outer_inames="j")
    assert k.statement("a_fetch_rule").nest[:2] == ("j", "i")
    assert_right(k)


def test_rounding_up_leaves_only_the_store_guarded():
    k = xb.add_prefetch(matmul(parallel=False), "b", "j_inner,k_inner")
    rounded = xb.round_up_tiles(k, "j_inner")
    guarded = [
        s.id for s in rounded.statements if "j_inner < m" in " ".join(str(c.expr) for c in s.domain)
    ]
    assert guarded == ["insn"]
    assert_right(rounded)
    assert_refuted(xb.round_up_tiles(k, "i_inner"))
    with pytest.raises(xb.TransformError, match="no constant length"):
        xb.round_up_tiles(k, "j_outer")


def test_a_bounding_box_stays_within_a_global_temporary():
    k = kernel("{[i,j]: 1<=i<n and 0<=j<=i}", "u[j] += b[i,j]")
    k = xb.peel(xb.split_iname(k, "j", 4, inner_tag="l.0"), "j_inner", first=0, last=1)
    assert_right(xb.add_prefetch(k, "u", "j_outer", fetch_bounding_box=True))


def test_precomputing_from_what_is_yet_to_be_written_is_refuted():
    assert_refuted(
        xb.precompute(kernel("{[i]: 0<=i<8}", "f(x) := 2*a[x]\na[i+1] = f(i)"), "f", "i")
    )


def test_a_second_wider_prefetch_sweeps_the_loops_of_the_first():
    k = kernel("{[i,j,k]: 0<=i,j<n and 0<=k<5}", "c[i,j] = sum(k, a[i,k]*b[k,j])")
    k = xb.add_prefetch(xb.add_prefetch(xb.split_iname(k, "j", 4), "b", "j_inner"), "b", "k")
    assert shape(k, "b_fetch_0") == ["5", "4"]
    assert_right(k)


def test_a_second_fetch_keeps_what_it_would_part_from_its_readers():
    first = xb.add_prefetch(matmul(parallel=False), "a", "k_inner")
    with pytest.warns(xb.Notice, match="'a_fetch' no longer shares 'i_inner'"):
        k = xb.add_prefetch(first, "a_fetch", "i_inner,k_inner")
    assert shape(k, "a_fetch") == ["5", "4"]
    assert_right(k)
    k = kernel("{[i,j]: 0<=i<n and 0<=j<m}", "<>t = 2*a[i]\n o[i,j] = t*b[j,i]")
    with pytest.warns(xb.Notice, match="'t' no longer shares"):
        k = xb.add_prefetch(xb.split_iname(k, "i", 4), "b", "i_inner")
    assert xb.prove(k).status == "proved"


@pytest.mark.parametrize("order", [1, -1])
def test_a_rule_and_the_array_under_it_are_fetched_in_either_order(order):
    k = kernel("{[i,j]: 0<=i,j<n}", "f(p,q) := a[p,q] + a[p+1,q]\n o[i,j] = f(i,j)*f(i,j+1)")
    k = xb.tile(k, "i,j", 4, outer_tags="g.1,g.0", inner_tags="l.1,l.0")
    for step, name in [(xb.precompute, "f"), (xb.add_prefetch, "a")][::order]:
        k = step(k, name, "i_inner,j_inner", default_tag="l.auto")
    assert (shape(k, "a_fetch"), shape(k, "f_0")) == (["5", "5"], ["4", "5"])
    assert_right(k)


def test_a_private_fetch_leaves_the_loop_of_a_local_one_whole():
    k = xb.split_iname(matmul(), "k_inner", 2)
    k = xb.add_prefetch(k, "b", "j_inner,k_inner_inner", default_tag="l.auto")
    k = xb.add_prefetch(k, "a", "k_inner_outer,k_inner_inner")
    assert shape(k, "b_fetch") == ["2", "3"]
    assert_right(k)


def test_a_global_copy_in_one_group_loop_stands_in_all():
    k = xb.add_prefetch(matmul(), "a", "i_inner,k_outer,k_inner")
    assert {"i_outer", "j_outer"} <= set(k.statement("a_fetch_rule").loops)
    assert xb.prove(k).status == "proved"


def test_a_tile_whose_start_is_a_quotient_has_a_constant_length():
    k = xb.add_prefetch(line("o[i] = a[i//3]"), "a", "i_inner")
    assert shape(k, "a_fetch") == ["2"]
    assert xb.prove(k).status == "proved"


def test_what_is_read_outside_a_sum_is_not_fetched_in_its_loop():
    k = line("o[i] = w[i]*sum(k, a[i,k])", "{[i,k]: 0<=i<n and 0<=k<m}")
    with pytest.warns(xb.Notice, match="'w_fetch' no longer shares"):
        k = xb.add_prefetch(xb.add_prefetch(k, "w"), "a", "i_inner")
    assert "k" not in k.statement("w_fetch_rule").nest
    assert xb.prove(k).status == "proved"


def test_a_bounding_box_reads_nothing_that_an_earlier_fetch_left_out():
    k = xb.add_prefetch(line("o[i] = a[i]"), "a", "i_inner")
    k = xb.add_prefetch(k, "a_fetch", "i_inner", fetch_bounding_box=True)
    assert xb.prove(k).status == "proved"


@pytest.mark.filterwarnings("ignore::xfbench.Notice")
def test_a_tile_that_two_fetches_take_turns_with_is_widened_for_both():
    k = kernel("{[i,k]: 0<=i<4 and 0<=k<n}", "o[i] = sum(k, a[i,k])\n p[i] = max(k, a[i,k])")
    k = xb.add_prefetch(xb.split_iname(k, "k", 3), "a", "i")
    assert xb.prove(xb.add_prefetch(k, "a_fetch", "k_inner")).status == "proved"


def test_a_rounded_tile_may_read_the_result_of_an_earlier_reduction():
    text = "least[x], where[x] = argmin(k, e[x, k], k)"
    k = xb.make_kernel("{[x,k]: 0<=x<n and 0<=k<4}", text, dtypes={"e": "int32"})
    with pytest.warns(xb.Notice):
        k = xb.add_prefetch(xb.split_iname(k, "x", 2), "e", "x_inner")
    assert_right(xb.round_up_tiles(k, "x_inner"))


def test_a_tile_is_cleared_where_a_rounded_loop_around_its_fetch_skips_it():
    k = kernel("{[i,k]: 2<=i<6 and 0<=k<n}", "o[i] = sum(k, e[k, i])")
    k = xb.add_prefetch(xb.split_iname(k, "i", 2), "e", "i_inner")
    k = xb.round_up_tiles(xb.split_iname(k, "i_outer", 2), "i_outer_inner")
    assert_right(k)


def test_a_tile_is_cleared_where_data_may_skip_its_fetch():
    text = "for i, j\n if j < len[i]\n o[i, j] = sum(k, e[j, k])\n end\n end"
    k = xb.make_kernel("{[i,j,k]: 0<=i,k<n and 0<=j<4}", text, dtypes={"len": "uint64"})
    k = xb.add_prefetch(xb.split_iname(k, "j", 2), "e", "j_inner")
    k = xb.round_up_tiles(k, "j_inner")
    assert "clear_e_fetch" in [statement.id for statement in k.statements]
    assert xb.prove(k).status == "proved"


def test_a_window_that_starts_where_data_says():
    k = kernel("{[i,j]: 0<=i<n and at[i]<=j<at[i]+2}", "o[i] = sum(j, v[j])", shapes={"v": "m"})
    k = xb.add_prefetch(k, "v", "j")
    data = {"at": np.array([3, 0], "int32"), "v": np.arange(5, dtype="int32")}
    assert shape(k, "v_fetch") == ["2"]
    assert xb.run(k, data, unsafe=True)["o"].tolist() == [7, 1]
