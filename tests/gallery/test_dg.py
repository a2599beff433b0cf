"""The DG divergence under its hand-written schedule, against NumPy."""

import numpy as np
import pytest

import xfbench as xb
from xfbench.gallery.dg import dg_divergence, dg_schedule

pytestmark = pytest.mark.device

NOTED = [(10, 12, 4, 4), (7, 12, 5, 3), (1, 1, 35, 35)]
OTHERS = [
    (E, W, TI, TJ)
    for E, W in [(1, 35), (2, 5), (3, 1), (4, 16), (8, 7), (16, 3), (5, 40)]
    for TI, TJ in [(1, 2), (3, 1), (2 + E % 3, 7), (6, 2 + W % 4)]
]
CHOICES = [*(pytest.param(c, marks=pytest.mark.both_drivers) for c in NOTED), *OTHERS]


@pytest.mark.parametrize("choice", CHOICES, ids=str)
def test_the_schedule_is_proved_and_matches_einsum(choice, rng):
    k = dg_schedule(dg_divergence(rules=sum(choice) % 2 == 0), *choice)
    assert xb.prove(k).status == "proved"
    for elements in (0, 1, 7, 10, 23):
        shapes = {"J": (3, 3, elements), "D": (3, 35, 35), "u": (3, elements, 35)}
        data = {name: rng.integers(1, 9, shape).astype(float) for name, shape in shapes.items()}
        expected = np.einsum("xre,rij,xej->ei", *data.values())
        np.testing.assert_array_equal(xb.run(k, data)["out"], expected)


@pytest.mark.parametrize("rules", [False, True])
def test_the_tiles_have_the_sizes_asked_for(rules):
    k = dg_schedule(dg_divergence(rules), 10, 12, 4, 4)
    shapes = {name: str([*map(str, a.shape)]) for name, a in k.arrays.items() if a.temporary}
    assert shapes == {
        "J_private": "['3', '3']",
        "D_tile": "['3', '9', '9']",
        "flux_tile": "['10', '9', '3']",
        "acc_r_j_tile_j_inner": "['4', '1']",
    }
    assert xb.check(k).ok


def test_the_schedule_with_prefetches_and_generated_names():
    k = xb.split_reduction_inward(dg_divergence(), "x")
    k = xb.hoist_invariant_multiplicative_terms_in_sum_reduction(k, reduction_inames="x")
    k = xb.extract_multiplicative_terms_in_sum_reduction_as_subst(
        k, None, "subst", ["r", "e", "j"], lambda factor: "D[" not in str(factor)
    )
    k = xb.split_iname(k, "j", 12, outer_iname="j_tile")
    k = xb.split_iname(k, "e", 7, outer_tag="g.0", inner_tag="l.1")
    with pytest.warns(xb.Notice, match="i_inner_inner"):
        k = xb.add_prefetch(k, "J", "x,r", fetch_outer_inames="e_outer,e_inner,i_inner_inner")
    k = xb.split_iname(k, "i", 7, outer_iname="i_tile")
    k = xb.add_prefetch(k, "D", "i_inner,r,j_inner", fetch_outer_inames="e_outer,i_tile,j_tile")
    k = xb.split_iname(k, "D_dim_1", 7, inner_tag="l.1")
    k = xb.split_iname(k, "D_dim_2", 5, inner_tag="l.0")
    k = xb.precompute(k, "subst", "r,j_inner,e_inner", precompute_outer_inames="e_outer,j_tile")
    k = xb.split_iname(xb.tag_inames(k, "e:l.1"), "j", 5, inner_tag="l.0")
    k = xb.split_iname(k, "i_inner", 5, inner_tag="l.0")
    assert xb.prove(k).status == "proved"
    assert xb.check(k, sizes={"Nel": 10}).ok
