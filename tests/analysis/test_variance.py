import pytest

import xfbench as xb
from xfbench.gallery.dg import dg_divergence, dg_schedule

FIVE = "{[i,b,j,a,q]: 0<=i,b,j,a,q<n}"


def matmul():
    return xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", "c[i,j] = sum(k, a[i,k]*b[k,j])")


def test_a_permuted_contraction():
    table = xb.variance(xb.make_kernel(FIVE, "z[i,b,j,a] = sum(q, x[q,a,i]*y[b,q,j])"))
    assert dict(table) == {"z": set("ibja"), "x": set("qai"), "y": set("bqj")}
    assert (table.reuse["x"], table.reuse["y"]) == (("b", "j"), ("i", "a"))
    assert not table.spurious


@pytest.mark.parametrize("declared", ["<> ", ""])
def test_a_copy_with_a_spurious_axis(declared):
    kernel = xb.make_kernel(
        [FIVE, "{[i2,b2,j2,q2]: 0<=i2,b2,j2,q2<n}"],
        f"{declared}t[i2,b2,j2,q2] = y[b2,q2,j2]\nz[i,b,j,a] = sum(q, x[q,a,i]*t[i,b,j,q])",
    )
    table = xb.variance(kernel)
    assert table["t"] == table["y"] == set("bjq")
    assert [(s.array, s.axis, s.loops) for s in table.spurious] == [("t", 0, ("i",))]
    assert "spurious" in str(table)


def test_a_copy_in_the_loops_of_its_reader():
    text = "<> t[i,b,j,q] = y[b,q,j]\nz[i,b,j,a] = sum(q, x[q,a,i]*t[i,b,j,q])"
    table = xb.variance(xb.make_kernel(FIVE, text))
    assert table["t"] == set("bjq")
    assert [(s.array, s.axis) for s in table.spurious] == [("t", 0)]


def test_rules_are_seen_through_and_have_rows():
    text = "f(p, r) := a[p]*2\ng(p, r) := f(r, p) + 1\no[i,j] = g(i, j)"
    table = xb.variance(xb.make_kernel("{[i,j]: 0<=i,j<n}", text))
    assert table["a"] == table["f"] == table["g"] == {"j"}


def test_splits_and_prefetches_are_seen_through():
    kernel = xb.tile(matmul(), "i,j,k", 8, "g.1,g.0,for", "l.1,l.0,for")
    wanted = {"i_outer", "i_inner", "k_outer", "k_inner"}
    assert xb.variance(kernel)["a"] == wanted
    fetched = xb.add_prefetch(kernel, "a", "i_inner,k_inner")
    for state in (fetched, xb.split_iname(xb.join_inames(fetched, "a_dim_0,a_dim_1", "f"), "f", 5)):
        table = xb.variance(state)
        assert table["a"] == table["a_fetch"] == wanted
        assert not table.spurious


def test_indirect_and_computed_values():
    text = "for i, j\n<> s = 2*a[ix[j]]\no[i,j] = s\nend"
    table = xb.variance(xb.make_kernel("{[i,j]: 0<=i,j<n}", text, shapes={"a": "m"}))
    assert table["a"] == table["s"] == table["ix"] == {"j"}


def test_an_axis_is_not_spurious_if_the_value_changes_along_it():
    domains = ["{[i,j]: 0<=i,j<4}", "{[p,q]: 0<=p,q<4}"]
    sheared = xb.make_kernel(domains, "<> t[i+j,j] = y[i]\no[p,q] = t[p+q,q]")
    assert not xb.variance(sheared).spurious
    assert xb.variance(sheared)["t"] == {"p"}
    text = "for i, j\n<> t[i,j] = u[j]\nu[j] = 2*t[i,j]\nend"
    assert not xb.variance(xb.make_kernel(domains[0], text)).spurious


def test_an_unknown_row():
    table = xb.variance(matmul())
    assert "d" not in table
    with pytest.raises(xb.Error, match="no array or rule named 'd'"):
        table["d"]


def test_a_private_copy_is_read_by_the_same_work_item_under_another_loop():
    table = xb.variance(dg_schedule(dg_divergence()))
    assert table["J"] == {"e_outer", "e_flux", "r_flux", "x"}
    assert not table.spurious


def test_names_may_be_given_as_they_were_typed():
    k = xb.make_kernel("{[\u03d5]: 0<=\u03d5<\u2113}", "o[\u03d5] = \u00b5[2*\u03d5]")
    assert xb.variance(k)["\u00b5"] == {xb.explain(k, "\u03d5").loop}
    assert xb.stride(k, "\u00b5", "\u03d5") == 2
    assert xb.counts(k, {"\u2113": 3}).footprint_bytes == 48


def test_a_quotient_that_a_split_makes_constant():
    k = xb.split_iname(xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i//4] + b[i%4]"), "i", 4)
    assert (xb.variance(k)["a"], xb.variance(k)["b"]) == ({"i_outer"}, {"i_inner"})
