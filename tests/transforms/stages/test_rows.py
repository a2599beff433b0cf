"""Reductions along rows, and what uses them, in one launch."""

import numpy as np
import pytest

import xfbench as xb
from tests.transforms.verdicts import assert_right, shape

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")
BOX = "{[i,j]: 0<=i<n and 0<=j<m}"
SOFTMAX = """<> top[i] = max(j, x[i,j])
<> e[i,j] = exp(x[i,j] - top[i])
<> s[i] = sum(j, e[i,j])
y[i,j] = e[i,j]/s[i]"""


def text(domains=BOX, body=SOFTMAX):
    return xb.make_kernel(domains, body, dtypes={"x": "float32"})


def normalised(axis):
    source = f"""def f(x):
    d = x - x.mean(axis={axis}, keepdims=True)
    return d / np.sqrt((d * d).sum(axis={axis}, keepdims=True) + 1)"""
    return xb.from_python("import numpy as np\n" + source, np.ones((3, 4), "float32"))


def in_c():
    return xb.from_c(
        """void f(int n, int m, float x[n][m], float y[n][m], float mean[n]) {
          for (int i = 0; i < n; i++) {
            float s = 0, q = 0;
            for (int j = 0; j < m; j++) { float d = x[i][j]; s += d; q += d * d; y[i][j] = 2 * d; }
            mean[i] = s / m;
            for (int j = 0; j < m; j++) y[i][j] = (y[i][j] - mean[i]) / (q + 1);
          }
        }"""
    )


def global_accesses(k):
    """How many statements touch each array that is not on chip."""
    names = [a.name for s in k.assignments for a in dict.fromkeys(s.accesses)]
    return {n: names.count(n) for n, a in k.arrays.items() if a.shape and not a.space.on_chip}


@pytest.mark.device
def test_a_row_is_read_once_in_vectors_and_stays_in_registers():
    k = xb.fuse_rows(xb.fix_parameters(text(), m=100), "i", items=8, vector=4)
    assert global_accesses(k) == {"x": 1, "y": 1}
    assert shape(k, "e") == shape(k, "x_row") == ["4", "4"]
    assert "float4 e[4];" in xb.generate_opencl(k)
    assert_right(k)


@pytest.mark.parametrize(
    ("make", "rows", "options", "expected"),
    [
        (text, "i", {"items": 4, "rows_per_group": 2}, {"x": 3, "y": 1}),
        (text, "i", {"items": 4, "keep": "local", "max_length": 9}, {"x": 1, "y": 1}),
        (text, "i", {"vector": 4, "max_length": 9}, {"x": 2, "y": 1}),
        (lambda: text("{[i,j]: 0<=j<=i<n}"), "i", {"items": 2, "max_length": 9}, {"x": 1, "y": 1}),
        (lambda: normalised(1), "i", {"items": 2, "max_length": 9}, {"x": 1, "out": 1}),
        (in_c, "i", {"items": 2, "vector": 2, "max_length": 9}, {"x": 1, "y": 1, "mean": 1}),
    ],
)
def test_one_launch(make, rows, options, expected):
    k = xb.fuse_rows(make(), rows, **options)
    assert global_accesses(k) == expected
    assert xb.prove(k).status == "proved"
    assert xb.generate_opencl(k).count("__kernel") == 1


def test_rows_of_ragged_lengths():
    k = text(["{[i]: 0<=i<n}", "{[j]: 0<=j<m and j<length[i]}"])
    assert xb.prove(xb.fuse_rows(k, "i", items=2, vector=2, max_length=8)).status == "proved"


def test_the_blocks_of_an_online_softmax_are_shared_out():
    k = xb.fuse_rows(xb.fuse_reductions(text(), "j", block=8), "i", items=4)
    assert "col_item" in k.writers("running_max")[-1].nest
    assert xb.prove(k).status == "proved"


def test_a_fold_is_shared_out():
    body = """both(a, b, c, d) := (min(a, c), max(b, d))
    <> low, <> high = reduce(both, j, (x[i,j], x[i,j]), (inf, -inf))
    y[i,j] = (x[i,j] - low)/(high - low)"""
    k = xb.fuse_rows(text(body=body), "i", items=4, rows_per_group=2)
    assert (k.tags["j_item"], shape(k, "low_both_share")) == ("l.0", ["2", "4"])
    assert xb.prove(k).status == "proved"


def test_work_items_run_across_the_rows_where_memory_does():
    k = normalised(0)
    row = k.assignments[0].loops[0]
    k = xb.fuse_rows(k, row, items=2, rows_per_group=4, max_length=9)
    assert (k.tags[f"{row}_row"], k.tags["col_item"]) == ("l.0", "l.1")
    assert xb.prove(k).status == "proved"


def test_a_reduction_across_the_rows_is_left_to_another_launch():
    k = text(body="<> s[i] = sum(j, x[i,j])\n<> t[i,j] = x[i,j]*s[i]\nc[j] = sum(i, t[i,j])")
    k = xb.fuse_rows(k, "i", items=2)
    assert (shape(k, "s"), shape(k, "t"), xb.prove(k).status) == ([], ["n", "m"], "proved")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rows": "i", "items": 0}, "items must be at least 1"),
        ({"rows": "i", "vector": 3}, "vector is 1, 2, 4, 8 or 16"),
        ({"rows": "i", "keep": "lokal"}, "Did you mean 'local'"),
        ({"rows": "i", "keep": "private"}, "give max_length"),
        ({"rows": []}, "Name the loops over the rows"),
    ],
)
def test_bad_requests(arguments, message):
    with pytest.raises(xb.TransformError, match=message):
        xb.fuse_rows(text(), **arguments)


def test_a_row_is_planned_again_once_its_readers_are_recomputed():
    stages = (
        "t0[i,j] = x[i,j] + 1\nt1[p,q] = t0[p,q] + 1\n<> t2[r,s] = t1[r,s] + 1\ny[u,v] = t2[u,v]"
    )
    domains = [f"{{[{a},{b}]: 0<={a}<n and 0<={b}<m}}" for a, b in ("ij", "pq", "rs", "uv")]
    k = xb.compute_at(text(domains, stages), "t1", "r")
    k = xb.fuse_rows(k, "r", items=4, rows_per_group=2, vector=4, max_length=9)
    k = xb.fuse_rows(k, "col_lane", items=2, vector=2, keep="none")
    assert xb.prove(k).status == "proved"
