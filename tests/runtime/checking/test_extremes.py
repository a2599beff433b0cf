"""`check` on the extreme values of each type, and wild indices that a step comes to read."""

from contextlib import suppress

import numpy as np
import pytest

import xfbench as xb
from xfbench.backends import build
from xfbench.runtime import check_code

pytestmark = [pytest.mark.device, pytest.mark.filterwarnings("ignore::xfbench.Notice")]
ROWS = "{[i,j]: 0<=i<n and 0<=j<m}"


def kernel(text, dtypes):
    domain = ROWS if "j" in text else "{[i]: 0<=i<n}"
    return xb.make_kernel(domain, text, dtypes=dtypes, shapes={"x": "7"} if "x[" in text else None)


@pytest.mark.parametrize(
    ("right", "wrong", "dtypes"),
    [
        ("o[i] = (int32(a[i]) + b[i])//2", "o[i] = (a[i] + b[i])//2", {"a,b,o": "uint8"}),
        ("o[i] = a[i] + 1 > b[i]", "o[i] = a[i] >= b[i]", {"a,b": "int64"}),
        ("o[i] = a[i]", "o[i] = int32(a[i])", {"a,o": "int64"}),
        ("o[i] = max(a[i], b[i])", "o[i] = a[i] if a[i] > b[i] else b[i]", {"a,b": "float32"}),
        ("o[i] = 0*a[i]", "o[i] = 0 if a[i] else a[i]", {"a": "float64"}),
        ("o[i] = a[i]", "o[i] = float32(a[i]) if abs(a[i]) > 1e9 else a[i]", {"a": "float64"}),
        ("o[i] = copysign(1, a[i])", "o[i] = -1 if a[i] < 0 else 1", {"a,o": "float32"}),
        ("o[i] = x[h[i] % 7]", "o[i] = x[uint16(h[i]) % 7]", {"h": "uint32", "x": "int8"}),
        ("if j < c[i]: o[i,j] = 1", "if j < int32(c[i]): o[i,j] = 1", {"c": "int64"}),
    ],
)
def test_code_that_is_wrong_only_at_the_extremes_fails(right, wrong, dtypes, monkeypatch):
    k = kernel(right, dtypes)
    monkeypatch.setattr("xfbench.verify.prove_code", lambda kernel, code: xb.prove(kernel))
    result = check_code(k, build(kernel(wrong, dtypes)))
    assert {trial.data for trial in result.failures} == {"extreme values"}
    assert "on extreme values" in str(result)


@pytest.mark.both_drivers
@pytest.mark.parametrize(
    ("text", "dtypes"),
    [
        ("o[i] = sum(j, a[i,j]*b[j]) + c[i]*c[i] - c[i]", {"a,b,c": "float32"}),
        ("o[i] += a[i,j]", {"a,o": "float64"}),
        ("o[i] = 1/min(a[i], b[i]) + int32(a[i])", {"a,b": "float32"}),
        ("o[i] = sum(j, a[i,j]//b[j] + (a[i,j] << b[j]))", {"a,b": "int32"}),
    ],
)
def test_a_right_kernel_passes_at_the_extremes(text, dtypes):
    result = xb.check(kernel(text, dtypes))
    assert result.ok, result
    assert any(trial.data == "extreme values" for trial in result.trials)


def test_a_loop_that_only_data_bounds_stays_short():
    k = xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<c[i]}", "o[i] = sum(j, a[i]*j)")
    assert xb.check(k, timeout=20).ok


def test_a_regrouped_kernel_gets_no_infinities():
    k = kernel("o[i] = sum(j, c[i]*a[i,j])", {"a,c": "float32"})
    assert xb.check(xb.hoist_invariant_multiplicative_terms_in_sum_reduction(k, "j")).ok


@pytest.mark.parametrize("use", ["if ok[i]: o[i] = f(i)", "o[i] = f(i) if o[i] > 0 else 0"])
@pytest.mark.parametrize("sweep", [[], ["i_inner"]])
def test_a_wild_index_that_the_original_skips_is_never_followed(use, sweep):
    k = xb.make_kernel("{[i]: 0<=i<n}", f"f(p) := x[ix[p]]\n{use}", dtypes={"x,o": "float64"})
    k = xb.precompute(xb.split_iname(k, "i", 4), "f", sweep)
    data = {"x": [5.0, 6.0], "ix": np.int32([1, 2**31 - 1, 0]), "o": [1.0, 0.0, 1.0]}
    data |= {"ok": [True, False, True]} if "ok" in use else {}
    with suppress(xb.ArgumentError):
        assert xb.run(k, data)["o"].tolist() == [6, 0, 5]
    with suppress(xb.ArgumentError):
        assert xb.check(k, inputs=data).ok
    with suppress(xb.ArgumentError):
        assert xb.benchmark(k, inputs=data, repeats=1).times
