import random

import pytest

import xfbench as xb
from tests.poly.support import points_of
from xfbench.analysis import counts
from xfbench.poly.counting import count_points, first_points

HUGE = 10**7 + 19


@pytest.mark.parametrize("seed", range(80))
def test_counting_agrees_with_isl_s_enumeration(seed):
    rng = random.Random(seed)

    def form():
        return " + ".join(f"{rng.randint(-3, 3)}*{name}" for name in "xyz").replace("+ -", "- ")

    kinds = ["{} <= 7", "{} >= -9", "({}) mod 3 = 1", "floor(({})/4) <= x", "({} = 2 or y > 3)"]
    extra = [rng.choice(kinds).format(form()) for _ in range(rng.randint(1, 3))]
    points = points_of(f"{{[x,y,z]: -4<=x<9 and 0<=y<11 and -6<=z<7 and {' and '.join(extra)}}}")
    assert count_points(points) == points.set.count_val().to_python()


@pytest.mark.parametrize("n", [0, 1, 5, 4096, HUGE])
def test_a_matmul(n):
    text = "c[i,j] = sum(k, a[i,k]*b[k,j])"
    kernel = xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text, dtypes={"a,b": "float32"})
    found = counts(kernel, {"n": n})
    assert (found.flops, found.footprint_bytes, found.exact) == (2 * n**3, 12 * n**2, True)


def test_a_tetrahedron_under_tiles_of_unlike_sizes_at_a_huge_size():
    kernel = xb.make_kernel("{[i,j,k]: 0<=k<=j<=i<n}", "o[i,j] += a[k]")
    found = xb.counts(xb.tile(kernel, "i,j,k", (7, 4, 3)), {"n": HUGE})
    assert found.flops == found.executed_flops == HUGE * (HUGE + 1) * (HUGE + 2) // 6


def test_a_stencil_s_footprint_has_its_halo_but_no_corners():
    text = "o[i,j] = u[i-1,j] + u[i+1,j] + u[i,j-1] + u[i,j+1] - 4*u[i,j]"
    found = counts(xb.make_kernel("{[i,j]: 1<=i,j<=n}", text), {"n": HUGE})
    assert (found.flops, found.footprint_bytes) == (5 * HUGE**2, 8 * (2 * HUGE**2 + 4 * HUGE))


def test_branches_count_where_they_are_taken_and_indices_not_at_all():
    kernel = xb.make_kernel("{[i]: 0<=i<10}", "o[i] = a[2*i+1]*2 if i < 3 else 0")
    assert (counts(kernel).flops, counts(kernel).footprint_bytes) == (3, 8 * 13)


def test_a_sparse_product_is_an_estimate():
    kernel = xb.make_kernel(
        ["{[i]: 0<=i<n}", "{[k]: lo<=k<hi}"],
        "for i\n<> lo = row[i]\n<> hi = row[i+1]\ny[i] = sum(k, v[k]*x[col[k]])\nend",
        shapes={"v,col": "nnz", "x": "n"},
    )
    found = xb.counts(kernel, {"n": 100, "nnz": 700})
    assert (found.flops, found.exact) == (1400, False)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [({}, "no value"), ({"n": -1}, "assumption"), ({"n": 1.5}, "whole"), ({"m": 1}, "no size")],
)
def test_bad_sizes(sizes, message):
    with pytest.raises(xb.Error, match=message):
        counts(xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 1"), sizes)


def test_the_first_points_of_a_sparse_set():
    points = points_of(
        "{[x,y]: 0 <= y < 1000000000 and 0 <= x - 262145y <= 8 and x mod 3 = y mod 2}"
    )
    every = [(x, y) for y in range(4) for x in range(262145 * y, 262145 * y + 9) if x % 3 == y % 2]
    assert first_points(points, 7) == every[:7]
