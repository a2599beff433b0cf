from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from xfbench import backends
from xfbench.ir.operators import ARITHMETIC, BITWISE, COMPARISONS, FUNCTIONS, LOGICAL
from xfbench.lowering.emitted import For, Function, If
from xfbench.runtime import check_code
from xfbench.runtime.checking import blame, trials
from xfbench.runtime.results import Trial

pytestmark = [pytest.mark.device, pytest.mark.filterwarnings("ignore::xfbench.Notice")]

ROWS = "{[i,k]: 0<=i<n and 0<=k<m}"
SINGLE = {"a": "float32"}


def parallel(kernel, width=4):
    return xb.split_iname(kernel, "i", width, outer_tag="g.0", inner_tag="l.0")


def with_bound_moved(kernel, loop, amount):
    """The kernel's code, with the upper bound of one loop off."""

    def planted(node):
        if isinstance(node, Function | For | If):
            node = replace(node, body=tuple(map(planted, node.body)))
        moved = isinstance(node, For) and node.loop == loop
        return replace(node, upper=node.upper + amount) if moved else node

    code = backends.build(kernel)
    return backends.print_code(code.program, tuple(map(planted, code.body)))


@pytest.mark.both_drivers
def test_it_picks_sizes_around_wide_tiles():
    kernel = xb.make_einsum("ik,kj->ij", "a,b", dtypes={"a,b": "float32"})
    kernel = xb.tile(kernel, "i,j,k", 128)
    result = xb.check(kernel)
    assert result.ok and result and "matches" in str(result) and result.first_bad_step is None
    for name in kernel.sizes:
        assert {0, 1, 127, 128, 256} <= {sizes[name] for sizes in result.sizes}
    assert any(all(n > 256 and n % 128 for n in sizes.values()) for sizes in result.sizes)


def test_sizes_meet_the_assumptions_and_the_request():
    kernel = xb.make_kernel(ROWS, "o[i] = sum(k, a[i,k])", assumptions="n mod 8 = 0 and m > n")
    assert all(s["n"] % 8 == 0 and s["m"] > s["n"] for s in xb.check(kernel).sizes)
    assert {s["m"] for s in xb.check(kernel, sizes={"m": 20}).sizes} == {20}
    asked = [{"n": 8, "m": 9}, {"n": 0, "m": 1}]
    assert sorted(xb.check(kernel, sizes=asked).sizes, key=str) == sorted(asked, key=str)


@pytest.mark.parametrize(
    ("value", "m"),
    [
        ("sum(k, a[i,k]*a[i,k])", 2_000_000),
        ("sum(k, exp(a[i,k]))", 300),
        ("product(k, a[i,k])", 40),
        ("max(k, a[i,k])", 5000),
    ],
)
def test_one_dropped_term_fails(value, m):
    kernel = xb.make_kernel(ROWS, f"o[i] = {value}", dtypes=SINGLE)
    assert xb.check(kernel, sizes={"n": 2, "m": m}).ok
    result = check_code(kernel, with_bound_moved(kernel, "k", -1), sizes={"n": 2, "m": m})
    assert not result.ok and "matches" not in str(result)
    assert result.mismatches[0].wrong.any() and not result.mismatches[0].unwritten.any()


@pytest.mark.both_drivers
@pytest.mark.parametrize("dtype", ["float32", "int16", "bool", "complex128"])
def test_unwritten_elements_and_overruns_are_told_apart(dtype):
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i]\np[i] = 1", dtypes={"a": dtype})
    short = check_code(kernel, with_bound_moved(kernel, "i", -1), sizes={"n": 5})
    assert short.mismatches[0].unwritten.tolist() == [False] * 4 + [True]
    assert "1 of 5 elements was never written: o[4]" in str(short)
    long = check_code(kernel, with_bound_moved(kernel, "i", 2), sizes={"n": 5})
    assert "p: 2 written out of bounds" in str(long)


def test_an_input_is_called_unwritten_only_if_all_data_says_so():
    kernel = xb.make_kernel("{[i]: 1<=i<200}", "a[i] = a[i-1] + a[i]", dtypes={"a": "float64"})
    short = check_code(kernel, with_bound_moved(kernel, "i", -1))
    assert "1 of 200 elements was left unchanged" in str(short)
    kernel = xb.make_kernel("{[i]: 1<=i<199}", "a[i] = a[i-1] - a[i+1] + a[i]")
    backwards = xb.check(xb.reverse(kernel, "i"))
    assert not backwards.ok and not backwards.mismatches[0].unwritten.any()


NO_FALSE_ALARM = [
    "o[i] = sum(k, sin(30*a[i,k]) / (1 + a[i,k]**2) + erf(a[i,k]))",
    "o[i] = sum(k, log(a[i,k]) * sqrt(a[i,k]) + acosh(1 + a[i,k]))",
    "o[i] = sum(k, floor(a[i,k] / 3 * 30) + (k*0.1) % 0.3)",
    "o[i] = sum(k, 1 if a[i,k]*0.1 + 0.2 > 0.3 else 0)",
    "o[i] = sum(k, a[i,k] * 1e30 * 1e-38 * 1e-32)",
    "o[i] = product(k, 3*a[i,k])",
    "o[i] = sum(k, (a[i,k] + 1e4) - 1e4)",
    "for i\n <> x = 0.3*abs(a[i,0])\n for k\n  x = 3.9*x*(1 - x)\n end\n o[i] = x\nend",
    "for i\n <> x = a[i,0]*0\n for k\n  x = 0.9*x + a[i,k]\n  o[i,k] = x\n end\nend",
]


@pytest.mark.both_drivers
@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64", "float32", "float64"])
def test_the_interpreter_and_the_device_agree_on_every_operation(dtype):
    operators = [*ARITHMETIC, *COMPARISONS, *LOGICAL, *BITWISE * ("int" in dtype)]
    values = [f"a[i] {op} b[i]" for op in operators]
    values += [f"{name}({', '.join(['a[i]', 'b[i]', '2'][:n])})" for name, n in FUNCTIONS.items()]
    lines = [f"o{number}[i] = {value}" for number, value in enumerate(values)]
    result = xb.check(xb.make_kernel("{[i]: 0<=i<200}", lines, dtypes={"a,b": dtype}))
    assert result.ok, str(result)


@pytest.mark.both_drivers
@pytest.mark.parametrize("text", NO_FALSE_ALARM)
def test_rounding_gives_no_false_alarm(text):
    kernel = parallel(xb.make_kernel(ROWS, text, dtypes=SINGLE, assumptions="m >= 1"))
    result = xb.check(kernel, sizes=[{"n": 300, "m": 7}, {"n": 50, "m": 200}])
    assert result.ok, str(result)


def test_a_wrong_choice_among_rounded_values_fails():
    text = """
    for i
        <> top = max(k, sqrt(abs(a[i,k])))
        o[i] = sum(p, p*(sqrt(abs(a[i,p])) == top))
    end
    """
    kernel = xb.make_kernel("{[i,k,p]: 0<=i<n and 0<=k,p<m}", text, dtypes=SINGLE)
    assert xb.check(kernel, sizes={"n": 30, "m": 9}).ok
    assert not check_code(kernel, with_bound_moved(kernel, "p", -1), sizes={"n": 30, "m": 9}).ok


@pytest.mark.parametrize(
    ("domains", "text"),
    [
        (
            ["{[i]: 0<=i<n}", "{[k]: start<=k<stop}"],
            "for i\n<> start = ptr[i]\n<> stop = ptr[i+1]\ny[i] = sum(k, v[k]*x[col[k]])\nend",
        ),
        ("{[i]: 0<=i<n}", "y[i] = x[p[q[i]] - 1]"),
        ("{[i,k]: 0<=i<n and 0<=k<3}", "y[i] = sum(k, x[p[i] + k])"),
        ("{[i]: 0<=i<n}", "h[p[i]] += w[i] {atomic}"),
    ],
)
def test_indices_and_bounds_get_valid_data(domains, text):
    kernel = parallel(xb.make_kernel(domains, text))
    result = xb.check(kernel)
    assert result.ok, str(result)
    assert any(min(sizes.values()) > 4 for sizes in result.sizes)
    assert xb.benchmark(kernel, dict.fromkeys(kernel.sizes, 500), repeats=1, duration=0).median > 0


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_the_modulus_of_a_complex_number_may_round(dtype):
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = abs(z[i])", dtypes={"z": dtype})
    assert xb.check(k, sizes={"n": 200}).ok


def test_given_inputs_with_nan_and_infinity():
    kernel = xb.make_kernel(ROWS, "o[i] = sum(k, 2*a[i,k])", dtypes=SINGLE)
    a = [[np.nan, 1], [np.inf, 1], [np.inf, -np.inf], [1, -np.inf], [1, 2]]
    result = xb.check(kernel, inputs={"a": a})
    assert result.ok and [trial.data for trial in result.trials] == ["given"]
    wrong = xb.check(kernel, inputs={"a": a}, reference=lambda a: 2 * a[:, 0])
    assert wrong.mismatches[0].wrong.tolist() == [False, False, True, True, True]


def test_the_forms_of_a_reference():
    kernel = xb.make_kernel(ROWS, "o[i] = sum(k, a[i,k]*x[k])", dtypes={"a,x": "float32"})

    def in_place(a, x, o):
        o[:] = a @ x

    for reference in (
        lambda a, x: a @ x,
        lambda x, a, n: {"o": (a @ x)[:n]},
        lambda arrays: {"o": arrays["a"].astype(float) @ arrays["x"]},
        lambda **arrays: arrays["a"] @ arrays["x"],
        np.matmul,
        in_place,
        kernel,
    ):
        assert xb.check(kernel, reference=reference).ok
    result = xb.check(kernel, reference=lambda a, x: a[:, 1:] @ x[1:])
    assert not result.ok and result.first_bad_step == 0 and "your reference" in str(result)
    with pytest.raises(xb.ArgumentError, match="ZeroDivisionError"):
        xb.check(kernel, reference=lambda a, x: 1 // 0)


def test_sizes_too_large_for_the_interpreter():
    kernel = xb.make_kernel("{[i]: 1<=i<n}", "u[i] = u[i-1] + u[i]", dtypes={"u": "int32"})
    result = xb.check(kernel, sizes={"n": 5_000_000})
    assert result.ok and "smaller sizes were tried" in str(result)
    result = xb.check(kernel, sizes={"n": 5_000_000}, reference=lambda u: np.cumsum(u))
    assert result.ok and result.sizes == ({"n": 5_000_000},)
    assert not xb.check(kernel, sizes={"n": 5_000_000}, reference=lambda u: u, bisect=False).ok


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("o[i] = a[i+1]", "out of range"),
        ("for i\nif i>2\n<> t = a[i]\nend\no[i] = t\nend", "uninit"),
    ],
)
def test_an_original_with_no_meaning_does_not_match(text, words):
    result = xb.check(xb.make_kernel("{[i]: 0<=i<n}", text, shapes={"a": "n"}))
    assert not result.ok and result.first_bad_step == 0 and words in str(result)


def test_the_history_is_bisected_on_the_device():
    k = xb.make_kernel("{[t,i]: 1<=t<m and 0<=i<n}", "u[t,i] = u[t-1,i+1] + 1")
    k = xb.interchange(xb.interchange(k, "t", "i"), "t", "i")
    k = xb.fix_parameters(xb.interchange(k, "t", "i"), m=5)
    result = xb.check(xb.split_iname(k, "i", 4))
    assert not result.ok and result.first_bad_step == 3
    assert "step 3, `interchange" in str(result)
    assert all(dict(f.sizes) in result.sizes for f in result.verdict.findings)


@pytest.mark.parametrize(
    ("states", "expected"),
    [("+-+--", 3), ("--", 0), ("+?-?-", 2), ("+-+?-", 4), ("+" * 9 + "-?" * 30 + "-", 9)],
)
def test_the_first_bad_step_starts_the_last_run(states, expected):
    meaning = {"+": True, "-": False, "?": None}
    assert blame.first_bad_step(len(states) - 1, lambda s: meaning[states[s]], None) == expected


def shared_temporary():
    text = "for i\n <> s = 0\n for j\n  s += a[i,j]\n end\n o[i] = s\nend"
    kernel = xb.make_kernel("{[i,j]: 0<=i<6 and 0<=j<4}", text, dtypes={"a": "int32"})
    return xb.set_temporary_address_space(xb.tag_inames(kernel, "i:l.0"), "s", "local")


def test_a_race_that_the_device_hides_is_named():
    result = xb.check(shared_temporary())
    assert result.verdict.status == "refuted"
    assert not result.ok or "race that this device hides" in result.disagreement


def test_oclgrind_sees_the_race(oclgrind):
    result = xb.check(shared_temporary(), sanitize=True)
    assert not result.ok and result.first_bad_step == 2
    assert any("data race" in report for trial in result.trials for report in trial.reports)
    mended = xb.check(xb.privatize_temporaries_with_inames(shared_temporary(), "i"), sanitize=True)
    assert mended.ok and mended.sanitized, str(mended)


def test_a_lucky_run_does_not_shift_the_blame_for_a_race(monkeypatch):
    racy = parallel(xb.make_kernel("{[i]: 0<=i<n}", "a[i+1] = a[i] + 1"))
    outcomes = iter(["wrong"])

    def lucky_but_once(code, case, *_):
        return Trial(case.sizes, case.data, error=next(outcomes, ""))

    monkeypatch.setattr(trials, "on_hardware", lucky_but_once)
    assert xb.check(xb.assume(racy, "n >= 1"), sizes={"n": 9}).first_bad_step == 1
