"""`tile_time`, overlapped and skewed."""

import numpy as np
import pytest

import xfbench as xb
from tests.transforms.verdicts import kernel, shape

LINE = "{[t,i,p]: 0<=t<T and 2<=i,p<n-2}"
STENCILS = {
    "an axis for time": (LINE, "u[t+2,i] = u[t+1,i-2] + u[t,i+1] + t"),
    "two levels in turn": (LINE, "u[(t+1)%2,i] = u[t%2,i-1] - u[t%2,i+1]"),
    "a temporary between": (LINE, "for t\n<> b[i] = a[i-1] + a[i+2]\na[p] = b[p]*w[p]\nend"),
    "a rule": (LINE, "f(x) := a[x-1] + a[x+1]\nfor t\nb[i] = f(i)\na[p] = b[p]\nend"),
    "a mask": (LINE, "for t\nif w[i] > 0\nb[i] = a[i-1] + a[i+1]\nend\na[p] = b[p-1] - b[p]\nend"),
    "a scalar and a boundary statement": (
        LINE,
        "for t\nfor i\n<> d = a[i-1] - a[i+1]\nb[i] = d*d\nend\nb[1] = b[2]\na[p] = b[p-1]\nend",
    ),
}


@pytest.mark.parametrize("name", STENCILS)
def test_stencils_of_each_kind_overlap_and_skew(name):
    k = kernel(*STENCILS[name], assumptions="n >= 5")
    for how in ({"method": "skewed", "lanes": 2}, {"group": 4}):
        assert xb.prove(xb.tile_time(k, "t", 3, 5, **how)).status == "proved"


@pytest.mark.device
@pytest.mark.parametrize(("name", "method"), [("jacobi-2d", "overlapped"), ("seidel-2d", "skewed")])
def test_the_gallery_keeps_its_results_and_boundaries(name, method):
    entry = xb.gallery.get(name)
    k = xb.tile_time(entry.kernel, "t", 2, (5, 8), method)
    assert xb.prove(k).status == "proved"
    rng = np.random.default_rng(0)
    data = {array: rng.random((21, 21)) for array in entry.kernel.arrays}
    for steps in (0, 1, 7):
        expected, found = entry.reference(**data, steps=steps), xb.run(k, {**data, "steps": steps})
        for array, values in expected.items():
            np.testing.assert_allclose(found[array], values)


def test_the_halo_follows_the_radius_on_each_side():
    k = kernel(LINE, "for t\nb[i] = a[i-2] + a[i]\na[p] = b[p+1]\nend")
    tiled = xb.tile_time(k, "t", 3, 10)
    # A step reaches one point down and one up; within it, the first sweep reaches one further.
    assert shape(tiled, "a_tile") == shape(tiled, "b_tile") == ["17"]
    assert "a_next" in tiled.arrays and "b_next" not in tiled.arrays


def test_three_axes_and_the_default_tile():
    k = xb.tile_time(xb.add_dtypes(xb.gallery.get("heat-3d").kernel, {"A,B": "float32"}), "t", 1)
    assert shape(k, "A_tile") == ["11", "11", "32"]
    assert xb.prove(k).status == "proved"


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("a[i] = a[i-1] + a[i+1] {inames=t:i}", {}, "same sweep. Try the skewed"),
        ("for t\nb[i] = a[n-1-i]\na[p] = b[p]\nend", {"method": "skewed"}, "not near"),
        ("for t\nb[i] = a[i]\nr[t] = sum(p, b[p])\nend", {}, "lacks an axis"),
        ("a[i] = a[i-1] {inames=t:i}", {"method": "skewed", "lanes": 4}, "cannot run in lanes"),
        ("u[t+1,i] = u[t,i+2]", {"steps": 5000}, "Take fewer steps"),
        ("u[t+1,i] = u[t,i+2]", {"tile": (4, 4)}, "which has 1"),
        ("u[t+1,i] = u[t,i+2]", {"time": "i"}, "outside all others"),
    ],
)
def test_what_is_no_stencil_is_refused_with_the_reason(text, options, words):
    with pytest.raises(xb.TransformError, match=words):
        xb.tile_time(kernel(LINE, text), **{"time": "t", "steps": 2, **options})
