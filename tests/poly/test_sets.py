"""What the bridge to isl makes up for."""

import islpy as isl
import pytest

from xfbench.ir.evaluate import evaluate
from xfbench.poly.sets import PARAM, SET, extreme_partner, first_point, symbolic_range


def awkward():
    """A set on which `lexmin` raises, though it is bounded."""
    points = isl.Set("[n] -> {[x,y]: n >= 0 and 0 <= x <= n and 0 <= y <= n + 3 and n + 3y = 2}")
    return points.move_dims(SET, 0, PARAM, 0, 1)


def test_the_first_point():
    assert first_point(awkward()) == (2, 0, 0)
    assert first_point(isl.Set(f"{{[i]: i > {2**70} and i mod 3 = 0}}")) == (2**70 + 2,)
    assert first_point(isl.Set("{[i]: i < 0}"))[0] < 0
    assert first_point(isl.Set("{[i]: 0 < 2i < 2}")) is None
    assert first_point(isl.Set("{[]}")) == ()


@pytest.mark.parametrize(("last", "point"), [(False, "2, 0, 0"), (True, "2, 2, 0")])
def test_an_extreme_partner_is_found_where_the_optimiser_gives_up(last, point):
    found = extreme_partner(isl.Map.from_range(awkward()), last)
    assert found.is_equal(isl.Map(f"{{[] -> [{point}]}}"))


def test_an_open_end_has_no_extreme_partner():
    with pytest.raises(isl.Error):
        extreme_partner(isl.Map("{[i] -> [j]: j > i}"), last=True)


def test_bounds_with_many_cases_give_way_to_simple_ones_that_enclose_them():
    values = isl.Set(
        "[vm] -> {[x]: (exists e: vm >= 5 and 0 <= x <= 15 and 0 < x + 16e < vm) or"
        " (vm <= 4 and 0 <= x <= 2vm - 3 and 6*floor(x/2) <= vm + 2x - 2) or"
        " (exists e: x mod 2 = 0 and vm >= 5 and x - 30 <= 16e <= x and 2 <= x + 16e <= 2vm - 2)}"
    )
    assert values.dim_max(0).coalesce().n_piece() > 4
    low, high = symbolic_range(values)
    assert len(str(high)) < 80
    for m in range(2, 40):
        first, last = evaluate(low, {"m": m}), evaluate(high, {"m": m})
        assert values.fix_val(PARAM, 0, m).is_subset(isl.Set(f"{{[x]: {first} <= x <= {last}}}"))
