import numpy as np
import pytest

import xfbench as xb
from xfbench.runtime import interpret, make_inputs
from xfbench.runtime.interpreter import Budget, OutOfRange, OverBudget, execute, state


def outputs(domain, text, arrays=None, sizes=None, **options):
    kernel = xb.make_kernel(domain, text, **options)
    return {name: data.tolist() for name, data in interpret(kernel, arrays, sizes).items()}


@pytest.mark.parametrize(
    ("domain", "text", "arrays", "expected"),
    [
        ("{[i,k]: 0<=i<4 and 0<=k<i}", "o[i] = sum(k, k+1)", {}, [0, 1, 3, 6]),
        ("{[i]: -5<=i<3}", "o[i+5] = i//3", {}, [i // 3 for i in range(-5, 3)]),
        ("{[i]: -5<=i<3}", "o[i+5] = i%3", {}, [i % 3 for i in range(-5, 3)]),
        ("{[i]: 0<=i<7 and i mod 3 = 0}", "o[i] = i+1", {}, [1, 0, 0, 4, 0, 0, 7]),
        ("{[i]: 0<=i<2 or 4<=i<6}", "o[i] = 1", {}, [1, 1, 0, 0, 1, 1]),
        ("{[i]: 0<=i<4}", "o[0] = a[i]", {"a": [4, 5, 6, 7]}, [7]),
        ("{[i]: 1<=i<4}", "o[i] = o[i-1] + o[i]", {"o": [1, 2, 3, 4]}, [1, 3, 6, 10]),
        ("{[i]: 0<=i<3}", "o[i] = a[i-1] if i > 0 else -1", {"a": [4, 5]}, [-1, 4, 5]),
        ("{[i]: 0<=i<3}", "o[0] = max(i, a[i]) + product(i, a[i])", {"a": [2, 5, 3]}, [35]),
        ("{[i]: 0<=i<3}", "o[0] = any(i, a[i] > 4) + 2*all(i, a[i] > 4)", {"a": [2, 5, 3]}, [1]),
        ("{[i]: 0<=i<4}", "o[a[i]] += 1", {"a": [1, 1, 0, 1], "o": [0, 0]}, [1, 3]),
        (
            "{[i,p,r]: 0<=i<2 and 0<=p,r<4}",
            "o[i] = -1 if sum(p,a[p])==0 else sum(r,a[r]*a[r])",
            {"a": [0, 1, 2, 3]},
            [14, 14],
        ),
        (
            ["{[r]: 0<=r<4}", "{[e]: 0<=e<m}"],
            "for r\n <> m = a[r]\n o[r] = sum(e, e+1)\nend",
            {"a": [1, 3, 0, 2]},
            [1, 6, 0, 3],
        ),
        (
            "{[i]: 0<=i<5}",
            "<> s = 9\nfor i\n if a[i] > 0\n  s = a[i]\n end\n o[i] = s\nend",
            {"a": [0, 2, 0, 0, 3]},
            [9, 2, 2, 2, 3],
        ),
    ],
)
def test_small_programs(domain, text, arrays, expected):
    assert outputs(domain, text, arrays)["o"] == expected


def test_types_promote_as_in_numpy():
    a = np.array([100, -100], np.int8)
    x = np.array([0.1, 0.7], np.float32)
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "p[i] = a[i]*2\nq[i] = x[i]*0.3 + i\nr[i] = a[i]/3")
    got = interpret(kernel, {"a": a, "x": x})
    wanted = {"p": a * 2, "q": x * 0.3 + np.arange(2, dtype=np.float32), "r": a / 3}
    for name, values in wanted.items():
        assert got[name].dtype == values.dtype
        assert np.array_equal(got[name], values)


def test_an_access_out_of_range_names_the_element():
    with pytest.raises(OutOfRange, match=r"x\[-1\] is out of range"):
        outputs("{[i]: 0<=i<n}", "o[i] = x[a[i]]", {"a": [0, -1], "x": [1.0, 2.0]})


def test_an_operator_that_the_type_lacks_is_refused():
    with pytest.raises(xb.Error, match=r"<<.*float64"):
        outputs("{[i]: 0<=i<n}", "o[i] = a[i] << a[i]", {"a": [1.0]})


def test_a_large_contraction_stays_within_a_small_budget(rng):
    kernel = xb.make_einsum("abcq,defq->afbecd", "x,y")
    x, y = rng.random((9, 8, 7, 70)), rng.random((6, 9, 8, 70))
    sizes = xb.runtime.bind(kernel, {"x": x, "y": y}).sizes
    outcome = execute(kernel, {"x": x, "y": y}, sizes, Budget(work=2e7), track=True)
    assert np.allclose(outcome.values["out"], np.einsum("abcq,defq->afbecd", x, y))


def test_a_hopeless_recurrence_is_given_up_at_once():
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "o[0] = o[0]*0.5 + i")
    with pytest.raises(OverBudget):
        execute(kernel, {"o": np.ones(1)}, {"n": 10**12}, Budget(work=1e9))


@pytest.mark.parametrize("name", xb.gallery.names())
def test_side_by_side_equals_one_at_a_time(name, monkeypatch):
    entry = xb.gallery.get(name)
    inputs = entry.inputs({size: 3 if size == "steps" else 4 for size in entry.sizes})
    expected = entry.expected(inputs)
    for lanes in (state.LANES, 6, 1):
        monkeypatch.setattr(state, "LANES", lanes)
        for output, values in interpret(entry.kernel, inputs).items():
            np.testing.assert_allclose(values, expected[output], atol=1e-12)


def test_statements_before_a_reduction_share_its_loops():
    k = xb.make_kernel("{[i,k]: 0<=i<n and 0<=k<m}", "o[i] = sum(k, a[i,k]*x[k]) + x[0]")
    k = xb.split_iname(xb.split_iname(k, "k", 3), "i", 2)
    inputs = make_inputs(k, {"n": 5, "m": 7})
    expected = inputs["a"] @ inputs["x"] + inputs["x"][0]
    for order in ("i_outer,k_outer,i_inner,k_inner", "k_outer,i_outer,i_inner,k_inner"):
        fetched = xb.add_prefetch(xb.prioritize_loops(k, order), "a", "i_inner,k_inner")
        assert np.allclose(interpret(fetched, inputs)["o"], expected)


def test_a_term_sees_what_precedes_a_shared_loop_in_which_nothing_else_runs():
    k = xb.make_kernel("{[i,j]: 0<=i<3 and 0<=j<=i}", "o[0] = sum([i,j], a[i,j])")
    k = xb.add_prefetch(xb.split_iname(k, "j", 3), "a", "j_inner")
    k = xb.double_buffer(k, "a_fetch")
    assert interpret(k, {"a": np.arange(1, 10).reshape(3, 3)})["o"] == [1 + 4 + 5 + 7 + 8 + 9]


def test_bounds_from_the_extremes_of_64_bit_data_do_not_overflow():
    k = xb.make_kernel("{[i,k]: 0<=i<3 and 0<=k<9 and e[i]<k<f[i]}", "o[i] += k")
    data = {"e": [-(2**63), 2**63 - 1, 3], "f": [2**63 - 1, -(2**63), 7], "o": [0, 0, 0]}
    for moved in (xb.split_iname(k, "k", 4), xb.reverse(k, "k")):
        assert interpret(moved, data)["o"].tolist() == [36, 0, 15]


def test_a_test_for_equality_with_data_keeps_the_loop_in_its_bounds():
    k = xb.make_kernel(
        "{[i,j]: 0<=i<2 and 0<=j<3}",
        "for i, j\n if j == d[i]\n o[j] += 1\n end\n o[j] += 2\n end",
        dtypes={"d,o": "int32"},
    )
    data = {"d": np.int32([2**31 - 1, 1])}
    assert execute(k, data, {}, Budget(terms=100)).values["o"].tolist() == [4, 5, 4]


@pytest.mark.parametrize(
    "value",
    ["sum(k, a[i,k]*a[k,i])", "sum(k, sqrt(abs(a[i,k]))) / a[i,0]", "product(k, 1 + a[i,k]/9)"],
)
def test_error_bounds_hold_and_are_tight(value, rng):
    a = rng.standard_normal((150, 150)).astype(np.float32)
    single, double = (
        xb.make_kernel("{[i,k]: 0<=i,k<n}", f"o[i] = {value}", dtypes={"a": dtype})
        for dtype in ("float32", "float64")
    )
    outcome = execute(single, {"a": a}, {"n": 150}, track=True)
    truth = interpret(double, {"a": a})["o"]
    assert (abs(outcome.values["o"] - truth) <= outcome.errors["o"]).all()
    assert np.median(outcome.errors["o"] / abs(truth)) < 1e-3


def test_a_shared_loop_may_start_elsewhere_in_each_outer_iteration():
    k = xb.make_kernel("{[i,j]: 0<=i<4 and i<=j<i+2}", "o[i] = sum(j, a[i,j])")
    k = xb.add_prefetch(k, "a", fetch_outer_inames="i,j")
    a = np.arange(20).reshape(4, 5)
    assert interpret(k, {"a": a})["o"].tolist() == [1, 13, 25, 37]


def test_an_update_outside_a_shared_reduction_sees_its_own_earlier_writes():
    text = "for i\n o[0] = 0\n for j\n p[j] = 1\n o[0] += a[i,j]\n end\n end"
    k = xb.make_kernel("{[i,j]: 0<=i<1 and 0<=j<3}", text)
    k = xb.update_to_reduction(k, "i", within="id:insn_1")
    assert interpret(k, {"a": [[1, 2, 4]]})["o"] == [7]
