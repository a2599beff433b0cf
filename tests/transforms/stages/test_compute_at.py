"""Producers and consumers move into each other's loops, and the storage between them shrinks."""

import pytest

import xfbench as xb
from tests.transforms.verdicts import assert_right, kernel, shape
from xfbench.analysis.work import Counter

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")
IMAGE = "{[y,x]: 0<=y<n and 0<=x<m}"


def blur():
    return kernel(
        ["{[i,j]: 0<=i<n+2 and 0<=j<m}", IMAGE],
        "<> t[i,j] = a[i,j] + a[i,j+1] + a[i,j+2]\no[y,x] = t[y,x] + t[y+1,x] + t[y+2,x]",
    )


def pipeline():
    return kernel(
        ["{[i,j]: 0<=i<n+4 and 0<=j<m+2}", "{[p,q]: 0<=p<n+2 and 0<=q<m}", IMAGE],
        """<> g[i,j] = 2*a[i,j]
        <> t[p,q] = g[p,q] + g[p+1,q+1] + g[p+2,q+2]
        o[y,x] = t[y,x] + t[y+1,x] + t[y+2,x] + g[y+1,x]""",
    )


def product():
    return kernel(
        ["{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}", IMAGE],
        "<> t[i,j] = sum(k, a[i,k]*b[k,j])\nfor y, x\n<> z = t[y,x] + c[x]\no[y,x] = z*z\nend",
    )


def on_grid(k, y="y", x="x", rows="l.1"):
    k = xb.split_iname(k, y, 4, outer_tag="g.1", inner_tag=rows)
    k = xb.split_iname(k, x, 8, outer_tag="g.0", inner_tag="l.0")
    return xb.prioritize_loops(k, f"{y}_outer,{x}_outer,{x}_inner,{y}_inner")


def assert_fused(k, expected):
    assert shape(k, "t") == expected
    assert xb.prove(k).status == "proved"
    assert xb.generate_opencl(k).count("__kernel") == 1


@pytest.mark.parametrize(
    ("make", "stage", "loop", "expected"),
    [
        (blur, "t", "y", ["3", "m"]),
        (blur, "writes:t", "x", ["3"]),
        (lambda: xb.reverse(blur(), "y"), "t", "y", ["3", "m"]),
        (lambda: xb.split_iname(blur(), "i", 4), "t", "y", ["3", "m"]),
        (lambda: on_grid(blur()), "t", "x_outer", ["6", "8"]),
        (lambda: on_grid(blur(), rows="unr"), "t", "x_inner", ["6"]),
        (lambda: xb.realize_reduction(product()), "t", "x", []),
        (blur, "o", "i", ["3", "m"]),
        (product, "o", "i", ["m"]),
        (lambda: on_grid(product(), "i", "j"), "o", "j_inner", []),
        (lambda: on_grid(product(), "i", "j"), "o", "j_outer", ["4", "8"]),
    ],
)
def test_the_temporary_holds_what_one_iteration_needs(make, stage, loop, expected):
    assert_fused(xb.compute_at(make(), stage, loop), expected)


@pytest.mark.device
def test_windows_slide_through_a_pipeline_in_registers():
    k = xb.compute_at(
        xb.compute_at(on_grid(pipeline(), rows="unr"), "t", "y_inner"), "g", "y_inner"
    )
    assert (shape(k, "t"), shape(k, "g")) == (["3"], ["4", "3"])
    assert "__local" not in xb.generate_opencl(k)
    assert_right(k)


def test_a_window_computes_each_element_once_and_keeps_its_loop_sequential():
    def additions(k):
        counter = Counter(k, {"n": 10, "m": 7})
        return sum(map(counter.operations, counter.kernel.assignments))

    with pytest.warns(xb.Notice, match="must now stay sequential"):
        sliding = xb.compute_at(blur(), "t", "y")
    apart = xb.compute_at(blur(), "t", "y", slide=False)
    assert additions(blur()) == additions(sliding) < additions(apart)
    assert xb.prove(xb.tag_inames(sliding, "y:g.0")).status == "refuted"


def test_a_consumer_brings_the_stages_between_along():
    k = xb.compute_at(pipeline(), "o", "i")
    assert shape(k, "g")[1:] == ["m + 2"]
    assert_fused(k, ["3", "m"])


def test_a_rule_becomes_a_stage():
    k = kernel(IMAGE, "t(i, j) := a[i,j] + a[i,j+1]\no[y,x] = t(y, x) + t(y + 1, x)")
    k = xb.compute_at(on_grid(k, rows="unr"), "t", "y_inner")
    assert (shape(k, "t_0"), xb.prove(k).status) == (["2"], "proved")


def test_a_stage_that_is_needed_elsewhere_stays():
    k = kernel(["{[i]: 0<=i<n}", "{[j]: 0<=j<n}"], "t[i] = 2*a[i]\nif t[j] > 0: o[j] = t[j]")
    with pytest.warns(xb.Notice, match="once more as 't_tile'"):
        k = xb.compute_at(k, "t", "j")
    assert (shape(k, "t"), shape(k, "t_tile"), xb.prove(k).status) == (["n"], [], "proved")


def test_stages_of_c_with_updates_move_whole():
    k = xb.from_c(
        """void f(int n, float a[n][n], float o[n]) {
          float t[n];
          for (int i = 0; i < n; i++) { t[i] = 0; for (int k = 0; k < n; k++) t[i] += a[i][k]; }
          for (int y = 0; y < n; y++) o[y] = t[y] * t[y];
          for (int u = 0; u < n; u++) o[u] = fmaxf(o[u], 1);
        }"""
    )
    k = xb.compute_at(xb.compute_at(k, "o", "y"), "t", "y")
    assert_fused(k, [])
    assert k.loops == ("y", "k")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("a", "y"), "Use add_prefetch"),
        (("tt", "y"), "Did you mean 't'"),
        (("o", "y"), "No other stage in the loop 'y' reads 'o'"),
        (("t", "i"), "No other stage in the loop 'i' reads 't'"),
        (("t", "x", True), "No window of 't' slides along 'x'"),
        (("t", "y", "yes"), "slide is True, False or None"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(xb.TransformError, match=message):
        xb.compute_at(blur(), *arguments)
