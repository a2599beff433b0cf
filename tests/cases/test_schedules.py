"""Schedules that must come out as an expert would write them."""

import numpy as np
import pytest

import xfbench as xb
from tests.transforms.verdicts import assert_right, kernel, shape
from xfbench import backends
from xfbench.verify.judge import judge

hoist = xb.hoist_invariant_multiplicative_terms_in_sum_reduction


def test_a_pair_force_is_computed_once_and_cubed_by_multiplying():
    text = """
    <> r2 = (x[j,0] - x[i,0])**2 + (x[j,1] - x[i,1])**2 + 1
    <> w = rsqrt(r2)**3
    f[i,c] = sum(j, w*(x[j,c] - x[i,c]))
    """
    k = xb.make_kernel("{[i,j,c]: 0<=i,j<n and 0<=c<3}", text, dtypes={"x": "float32"})
    code = xb.generate_opencl(k)
    assert code.count("rsqrt") == 1 and "pow" not in code
    assert k.statements[-1].nest == ("i", "j", "c")
    x = np.random.default_rng(0).random((9, 3), np.float32)
    gaps = x[None] - x[:, None]
    forces = (gaps * (1 + (gaps[..., :2] ** 2).sum(-1, keepdims=True)) ** -1.5).sum(1)
    k = xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0")
    np.testing.assert_allclose(xb.run(k, {"x": x})["f"], forces, atol=1e-5)
    assert xb.prove(k).status == "proved"


def test_all_work_items_fetch_a_narrow_tile():
    k = kernel("{[i,j,c]: 0<=i,j<n and 0<=c<3}", "f[i] = sum([j,c], x[j,c]*y[i,c])")
    k = xb.split_iname(xb.split_iname(k, "i", 64, outer_tag="g.0", inner_tag="l.0"), "j", 64)
    k = xb.add_prefetch(k, "x", "j_inner,c", default_tag="l.auto")
    (fetch,) = backends.lower(k).kernel.writers("x_fetch")
    assert "0 <= x_dim_0_and_x_dim_1_0 and x_dim_0_and_x_dim_1_0 < 64" in " and ".join(
        map(str, fetch.conditions)
    )
    assert xb.prove(k).status == "proved"


@pytest.mark.parametrize("tags", [("g.0", "l.0"), ("g.0", None)])
def test_a_scan_across_groups_does_linear_work(tags):
    k = kernel("{[b,i,j]: 0<=b<2 and 0<=i<n and 0<=j<=i}", "o[b,i] = sum(j, a[b,j])")
    k = xb.split_iname(k, "i", 4, outer_tag=tags[0], inner_tag=tags[1])
    k = xb.realize_reduction(k, force_scan=True)
    assert_right(k, {"n": 23})
    small, large = (xb.counts(k, {"n": n}).executed_flops for n in (400, 4000))
    assert large < 11 * small


def test_a_private_array_holds_only_its_work_items_part():
    text = "for e,j,i\n<> w[k,j,i] = 2*a[e,k,j,i]\no[e,q,j,i] = w[7-q,j,i]\nend"
    k = kernel("{[e,i,j,k,q]: 0<=e<n and 0<=i,j,k,q<8}", text)
    k = xb.set_temporary_address_space(xb.tag_inames(k, "e:g.0,i:l.0,j:l.1"), "w", "private")
    assert "int w[8];" in xb.generate_opencl(k)
    assert xb.prove(k).status == "proved"


@pytest.mark.parametrize(
    ("term", "hoisted"),
    [
        ("p[i,j]*v[j]/l[i]", "sum(j, p[i, j]*v[j])/l[i]"),
        ("v[i]/(l[i]*p[i,j])", "v[i]*sum(j, 1/p[i, j])/l[i]"),
    ],
)
def test_a_divisor_leaves_the_sum(term, hoisted):
    k = hoist(xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<=m}", f"o[i] = sum(j, {term})"), "j")
    assert str(k.statements[0].value) == hoisted
    assert xb.prove(k).status == "proved"


def test_a_divisor_waits_for_terms_and_nothing_to_hoist_is_said():
    k = hoist(xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<i}", "o[i] = sum(j, p[j]/l[i])"), "j")
    assert xb.prove(k).status == "proved"
    assert xb.run(k, {"p": np.ones(2), "l": np.arange(3.0)})["o"].tolist() == [0, 1, 1]
    with pytest.warns(xb.Notice, match="nothing moves"):
        hoist(xb.make_kernel("{[j]: 0<=j<n}", "o[0] = sum(j, p[j]/l[j])"), "j")


def test_a_histogram_has_a_local_cell_for_each_bin():
    k = xb.make_kernel(
        "{[i]: 0<=i<n}", "h[a[i]] += 1", dtypes={"a": "uint8", "h": "int32"}, shapes={"h": "256"}
    )
    k = xb.split_iname(
        xb.split_iname(k, "i", 1024, outer_tag="g.0"), "i_inner", 64, inner_tag="l.0"
    )
    k = xb.buffer_array(k, "h", "i_inner_outer,i_inner_inner", "0", "base + buffer")
    assert shape(k, "h_buf") == ["256"]
    k = xb.make_atomic(k)
    assert "__local int h_buf[256]" in xb.generate_opencl(k) and xb.prove(k).status == "proved"
    a = np.random.default_rng(0).integers(0, 256, 3000, np.uint8)
    found = xb.run(k, {"a": a, "h": np.ones(256, np.int32)})["h"]
    assert found.tolist() == (1 + np.bincount(a, minlength=256)).tolist()


def test_a_sparse_row_is_staged_in_local_memory():
    domains = ["{[i,c]: 0<=i<n and 0<=c<m}", "{[j]: ptr[i]<=j<ptr[i+1]}"]
    k = kernel(domains, "o[i,c] = sum(j, v[j]*x[col[j],c])", shapes={"v,col": "z", "x": "r,m"})
    k = xb.split_iname(xb.tag_inames(k, "i:g.0"), "c", 4, outer_tag="g.1", inner_tag="l.0")
    k = xb.add_prefetch(xb.split_iname(k, "j", 4), "v", "j_inner", default_tag="l.auto")
    assert xb.generate_opencl(k).partition("for (long j_outer")[2].count("barrier(") == 2
    assert xb.prove(k).status == "proved"


def test_a_cut_at_the_blocks_edge_gives_blocked_lu():
    text = "for k\na[r,k] = a[r,k]/a[k,k] {id=scale}\na[i,j] -= a[i,k]*a[k,j] {id=update}\nend"
    k = xb.split_iname(xb.make_kernel("{[k,r,j,i]: 0<=k<n and k<r,i,j<n}", text), "k", 4)
    k = xb.cut_loop(k, "j", "4*k_outer + 4")
    assert [s.nest[2:] for s in k.statements] == [("r",), ("j", "i"), ("j_rest", "i")]
    # The panel is factored first, and the rest of the matrix then takes all its updates.
    assert xb.prove(xb.distribute(k, "k_inner", "id:update_rest")).status == "proved"
    with pytest.raises(xb.TransformError, match="loops around 'j'"):
        xb.cut_loop(k, "j", "i")


GRID = "{[i,j,h]: 0<=i<n and 1<=j<m and 0<=h<l}"


@pytest.mark.parametrize("loops", ["i,j", "i,j,h"])
def test_loops_of_symbolic_length_join_and_spread(loops):
    k = xb.join_inames(kernel(GRID, "o[i,j,h] = a[j-1,i,h] + j"), loops, "f")
    assert xb.prove(k).status == "proved"
    k = xb.split_iname(k, "f", 4, outer_tag="g.0", inner_tag="l.0")
    assert_right(k, {"n": 3, "m": 6, "l": 2})


def test_a_join_of_symbolic_loops_keeps_their_order_and_is_judged_by_it():
    k = kernel("{[i,j]: 1<=i<n and 0<=j<m}", "u[i,j] = u[i-1,j+1] + 1")
    assert xb.prove(xb.split_iname(xb.join_inames(k, "i,j", "f"), "f", 4)).status == "proved"
    assert judge(xb.join_inames(k, "j,i")).status == "refuted"
    assert judge(xb.join_inames(k, "i,j", tag="g.0")).status == "refuted"
    tiles = xb.split_iname(xb.join_inames(k, "i,j", "f"), "f", 4)
    assert judge(xb.interchange(tiles, "f_outer", "f_inner")).status == "refuted"
