"""Kernels that call kernels, and vector types."""

import numpy as np
import pytest

import xfbench as xb
from tests.interpreting import computed
from xfbench.sharing import recipe

LINE = "{[i]: 0<=i<n}"
MATVEC = xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<m}", "y[i] = sum(j, a[i,j]*x[j])")
ENDS = xb.make_kernel(LINE, "low = min(i, x[i])\nhigh = max(i, x[i])")
DOUBLE = xb.make_kernel(LINE, "x[i] = 2*x[i] + c")
X = np.arange(12.0).reshape(3, 4) ** 2


def test_rows_are_passed_as_slices_and_the_sizes_follow():
    k = xb.make_kernel(
        "{[r]: 0<=r<rows}",
        "Y[r, ::-1] = matvec(A, X[r, :])\nlow[r], high[r] = ends(Y[r, 1:])",
        shapes={"A": "p, q", "X": "rows, q", "Y": "rows, p"},
        functions={"matvec": MATVEC, "low, high = ends(x)": ENDS},
    )
    found, expected = computed(k, A=X, X=X[:2]), (X[:2] @ X.T)[:, ::-1]
    assert found["Y"] == expected.tolist()
    assert (found["low"], found["high"]) == (expected[:, 2].tolist(), expected[:, 1].tolist())
    parallel = xb.tag_inames(k, "r:g.0")
    assert xb.prove(parallel).status == "proved"
    assert recipe.loads(recipe.dumps(parallel)).kernel.fingerprint == parallel.fingerprint


def test_a_value_and_a_condition_are_taken_once_before_the_call():
    text = "if v[0] < 5\nv[:] = double(v[0], v[:])\nend"
    k = xb.make_kernel("{:}", text, shapes={"v": 3}, functions={"double": DOUBLE})
    assert computed(k, v=[4.0, 1.0, 2.0])["v"] == [12, 6, 8]


def test_a_part_of_another_rank_is_taken_in_the_order_of_memory():
    text = "[p, q]: o[q, p] = count()"
    count = xb.make_kernel("{[i]: 0<=i<6}", "y[i] = i")
    k = xb.make_kernel("{[p,q]: 0<=p<2 and 0<=q<3}", text, functions={"count": count})
    assert computed(k)["o"] == [[0, 3], [1, 4], [2, 5]]


def test_a_function_of_scalars_may_stand_anywhere():
    f = xb.from_c("double f(double x, int n) { if (n > 1) return x/n; x += 1; return x*x; }")
    k = xb.make_kernel(LINE, "g(p) := f(a[p], p)\no = sum(i, g(i))", functions={"f(x, n)": f})
    assert computed(k, a=[1.0, 2.0, 3.0])["o"] == 4 + 9 + 1.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y[:] = matvec(A)", r"does not fit `y = matvec\(a, x\)`"),
        ("y[0] = 1 + matvec(A, x)", "in a line of its own"),
        ("y[:] = 2*x[:]", "no slices, but in the call"),
        ("y[:] = double(1, x[:])", "one array on both sides"),
        ("y[0:2] = matvec(A, x)", "1 more of 'y'"),
        ("y[::0] = matvec(A, x)", "other than 0"),
        ("y[:] = matvek(A, x)", "Did you mean 'matvec'"),
    ],
)
def test_calls_that_do_not_fit(text, cause):
    functions = {"matvec": MATVEC, "double": DOUBLE}
    with pytest.raises(xb.ParseError, match=cause):
        xb.make_kernel("{:}", text, shapes={"A": "3, 4", "x": 4, "y": 4}, functions=functions)


def test_vectors_are_read_whole_before_they_are_written():
    text = """
        unit(p) := v[p]/length(v[p])
        v[i] = unit(i) + make_double3(0, 0, s.y)
        v[i].x += dot(s, s)
    """
    k = xb.make_kernel(LINE, text, dtypes={"v,s": "float64x3"})
    assert computed(k, v=[[0.0, 3.0, 4.0]], s=[1.0, 2.0, 0.0])["v"] == [[5, 0.6, 2.8]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("o[i] = v[i] + u[i]", "differ in length"),
        ("o[i] = v[i].z + u[i].x", "A vector of 2 has no `.z`"),
        ("o[i] = u[i].x if v[i] < 0 else 1", "cannot be compared"),
        ("o[i] = a[v[i]] + u[i].x", "is a vector, not a number"),
    ],
)
def test_mistakes_with_vectors(text, cause):
    with pytest.raises(xb.ParseError, match=cause):
        xb.make_kernel(LINE, text, dtypes={"v": "int32x2", "u": "int32x4"})
