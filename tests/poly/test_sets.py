"""What the bridge to isl makes up for."""

import pytest

from tests.poly.support import points_of
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Select, Var, compare, in_range
from xfbench.poly.bounds import symbolic_range
from xfbench.poly.counting import all_points
from xfbench.poly.sets import convex_cover, make_set
from xfbench.poly.solver import SolverError


def awkward():
    """A set on which `lexmin` raises, though it is bounded."""
    return points_of("{[n,x,y]: n >= 0 and 0 <= x <= n and 0 <= y <= n + 3 and n + 3y = 2}")


@pytest.mark.parametrize("op", ["<", "<=", ">", ">=", "=="])
@pytest.mark.parametrize("divisor", [3, -3])
def test_a_bound_that_is_a_quotient(op, divisor):
    i, j = Var("i"), Var("j")
    bound = compare(2 * i, op, (5 * j - i + 1) // divisor + j)
    found = make_set(["i", "j"], [*in_range(i, -6, 7), *in_range(j, -6, 7), bound], [])
    every = ((a, b) for a in range(-6, 7) for b in range(-6, 7))
    inside = (f"[{a}, {b}]" for a, b in every if evaluate(bound, {"i": a, "j": b}))
    assert found.equals(points_of(f"{{{'; '.join(inside)}}}"))


def test_the_first_point():
    assert awkward().first() == (2, 0, 0)
    assert points_of(f"{{[i]: i > {2**70} and i mod 3 = 0}}").first() == (2**70 + 2,)
    assert points_of("{[i]: i < 0}").first()[0] < 0
    assert points_of("{[i]: 0 < 2i < 2}").first() is None
    assert points_of("{[]}").first() == ()


@pytest.mark.parametrize(("last", "point"), [(False, "2, 0, 0"), (True, "2, 2, 0")])
def test_an_extreme_partner_is_found_where_the_optimiser_gives_up(last, point):
    pairs = awkward().as_pairs(0)
    assert (pairs.last if last else pairs.first).flat.equals(points_of(f"{{[{point}]}}"))


def test_an_open_end_has_no_extreme_partner():
    with pytest.raises(SolverError):
        _ = points_of("{[i, j]: j > i}").as_pairs(1).last


def test_bounds_with_many_cases_give_way_to_simple_ones_that_enclose_them():
    values = points_of(
        "[m] -> {[x]: (exists e: m >= 5 and 0 <= x <= 15 and 0 < x + 16e < m) or"
        " (m <= 4 and 0 <= x <= 2m - 3 and 6*floor(x/2) <= m + 2x - 2) or"
        " (exists e: x mod 2 = 0 and m >= 5 and x - 30 <= 16e <= x and 2 <= x + 16e <= 2m - 2)}"
    )
    assert values.set.dim_max(0).coalesce().n_piece() > 4
    low, high = symbolic_range(values)
    assert len(str(high)) < 80
    for m in range(2, 40):
        first, last = evaluate(low, {"m": m}), evaluate(high, {"m": m})
        assert values.at({"m": m}) <= points_of(f"{{[x]: {first} <= x <= {last}}}")


def test_conditional_expressions_that_repeat_each_other_do_not_multiply():
    value = Var("x")
    for step in range(12):
        value = Select(compare(value, "<", Var("n") + step), value + 1, value)
    found = make_set(["x"], [*in_range(Var("x"), -20, 20), compare(value, ">=", 9)], ["n"])
    assert found.pieces < 20
    for n in (-5, 0, 3):
        expected = [(x,) for x in range(-20, 20) if min(x + 12, max(x, n + 11)) >= 9]
        assert all_points(found.at({"n": n})) == expected


def test_a_cover_has_no_empty_piece_which_would_leave_a_loop_without_bounds():
    i, n = Var("i"), Var("n")
    assert convex_cover(make_set(["i"], [*in_range(i, 0, n), compare(n, "<=", 0)], ["n"])) == ()
