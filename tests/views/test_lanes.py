"""The picture of an instruction's fragments."""

from collections import Counter

import pytest
from bs4 import BeautifulSoup

import xfbench as xb
from xfbench.ir.instructions import INSTRUCTIONS


def drawn(subject):
    page = BeautifulSoup(xb.views.fragments(subject)._repr_html_(), "html.parser")
    return {
        table["aria-label"][-1]: [[int(td.text) for td in tr("td")] for tr in table("tr")[1:]]
        for table in page("table")
    }


@pytest.mark.parametrize("name", INSTRUCTIONS)
def test_the_operands_have_the_shapes_in_the_name_and_are_shared_out_evenly(name):
    grids = drawn(name)
    (m, k), (depth, n), sums = ((len(grids[x]), len(grids[x][0])) for x in "ABC")
    assert f".m{m}n{n}k{k}." in name and (depth, sums) == (k, (m, n))
    for grid in grids.values():
        held = Counter(lane for row in grid for lane in row)
        assert sorted(held) == [*range(32)] and len({*held.values()}) == 1


def test_a_lane_holds_pairs_along_the_summed_axis():
    held = {
        letter: [(r, c) for r, row in enumerate(grid) for c, lane in enumerate(row) if lane == 13]
        for letter, grid in drawn("mma.m16n8k16.f16").items()
    }
    assert held["A"] == [(r, c) for r in (3, 11) for c in (2, 3, 10, 11)]
    assert held["B"] == [(r, 3) for r in (2, 3, 10, 11)]
    assert held["C"] == [(r, c) for r in (3, 11) for c in (2, 3)]


def test_the_operands_are_named_by_their_roles_and_not_by_their_order(tmp_path):
    text = "c[i,j] = sum(k, y[k,j]*x[i,k])"
    plain = xb.make_kernel("{[i,j,k]: 0<=i,k<16 and 0<=j<8}", text, dtypes={"x,y": "bfloat16"})
    k = xb.tensorize(plain, "i,j,k", outer_tags="g.1,g.0")
    words = repr(xb.views.fragments(k))
    assert "bf16" in words and "A from x:" in words and "B from y:" in words
    (page,) = xb.export(k, tmp_path / "page.html")
    assert page.read_text().count("The lanes of A") == 1
    for subject, message in ((plain, "tensorize"), ("mma.m16n8k16", "Did you mean"), (3, "kernel")):
        with pytest.raises(xb.ArgumentError, match=message):
            xb.views.fragments(subject)


def test_the_copy_for_a_ragged_end_gets_no_picture_of_its_own():
    text = "c[i,j] = sum(k, a[i,k]*b[k,j])"
    k = xb.make_kernel("{[i,j,k]: 0<=i,j<16 and 0<=k<n}", text, dtypes={"a,b": "float16"})
    k = xb.add_prefetch(xb.split_iname(k, "k", 16), "a", "i,k_inner", default_tag="l.auto")
    words = repr(xb.views.fragments(xb.tensorize(k, "i,j,k_inner")))
    assert words.count("The lanes of A") == 1 and "A from a_fetch by ldmatrix.x4:" in words
