"""Shapes, sizes, assumptions, and which arrays are inputs."""

from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from xfbench.frontend import parse_conditions, parse_expression, parse_map, with_flow

BOX = "{[i,j]: 0<=i<n and 0<=j<m}"


@pytest.mark.parametrize(
    ("domain", "text", "shape"),
    [
        (BOX, "o[i,j] = a[j,i]", "m, n"),
        (BOX, "o[i] = a[i] + a[i+2] + a[0]", "n + 2"),
        (BOX, "o[i] = a[n-1-i]", "n"),
        (BOX, "o[i,j] = a[2*i + j]", "2*n + m - 2"),
        (BOX, "o[i,j] = a[i] + a[j]", "max(n, m)"),
        (BOX, "o[i] = a[i // 2]", "(n + 1) // 2"),
        (BOX, "o[i] = a[(i + 1) % n]", "n"),
        (BOX, "o[i] = a[i] + a[(i - 1 + n) % n]", "n"),
        (BOX, "o[i,j] = a[i*m + j]", "m*n"),
        (BOX, "o[i,j] = a[(n - 1 - i)*m + j]", "m*n"),
        (BOX, "o[i] = a[min(i + 1, n - 1)]", "n"),
        (BOX, "o[i] = a[i+1] if i < n-1 else 0", "n"),
        (BOX, "o[i] = i < n-1 and a[i+1] > 0", "n"),
        (BOX, "if i < n-1: o[i] = a[i+1]", "n"),
        (BOX, "o[i] = a[i] if i < 3 else 0", "n"),
        (BOX, "if i % 2 == 0: a[i] = 0", "n"),
        (BOX, "<> next = i + 1; o[i] = a[next]", "n + 1"),
        (BOX, "f(x) := a[x + 1]; o[i] = f(i + 1)", "n + 2"),
        (BOX, "o[i] = a[ix[i]] + a[0]", "a_len"),
        (BOX, "o[i,j] = a[ix[i], j]", "a_len0, m"),
        (BOX, "o[i] = a[ix[i] & 7] + a[3 & i]", "8"),
        (BOX, "o[i] = a[ix[i] & -8]", "a_len"),
        (BOX, "o[i] = a[ix[i] % 16]", "16"),
        (BOX, "a[j] = 0; a[ix[i]] += 1", "m"),
        (BOX, "<float32> a[n, 4]; a[i,0] = 1", "n, 4"),
        ("{[i]: 0<=i<n+m}", "o[i] = a[i] if i < n else b[i-n]", "n"),
        ("{[i,j]: 0<=j<=i<n}", "a[i,j] = 1", "n, n"),
        ("{[i]: 0<=i<n and i mod 3 = 0}", "a[i] = 1", "n"),
        ("{[i]: -5<=i<3}", "a[i+5] = 1", "8"),
    ],
)
def test_shapes(domain, text, shape):
    assert ", ".join(map(str, xb.make_kernel(domain, text).arrays["a"].shape)) == shape


@pytest.mark.parametrize("given", ["n+1, 4", "(n+1, 4)", ("n + 1", 4), ["n+1,4"]])
def test_declared_shapes(given):
    kernel = xb.make_kernel(BOX, "o[i] = a[i,0] + b[i,1]", shapes={("a", "b"): given})
    assert [str(length) for length in kernel.arrays["b"].shape] == ["n + 1", "4"]


@pytest.mark.parametrize(
    ("text", "is_input"),
    [
        ("a[i] = 1", False),
        ("a[i] += 1", True),
        ("a[i] = 0; a[i] += b[i,j]", False),
        ("a[i] = 0; o[i] = a[i+1]", True),
        ("a[0] = 1; if i > 0: a[i] = a[i-1]", False),
        ("if i > 0: a[i] = a[i-1]", True),
        ("a[i] = 1; o[j] = a[j]", True),
        ("a[i] = 1; o[j] = a[j] if j < n else 0", False),
        ("if b[i] > 0: a[i] = 1\no[i] = a[i]", True),
        ("if b[i] > 0: a[i] = 1; o[i] = a[i]", False),
        (
            "if b[i] > 0: a[i] = 1\nelif b[i] < 0 and i > 1: a[i] = 2\nelse: a[i] = 3\no[i] = a[i]",
            False,
        ),
        ("if b[i] > 0: a[i] = 1\nb[i] = -b[i]\nif not b[i] > 0: a[i] = 2\no[i] = a[i]", True),
        ("a[i*m + j] = 1; o[i,j] = a[i*m + j]", False),
        ("a[j] = 1; o[j] = sum(i, a[j])", False),
    ],
)
def test_inputs(text, is_input):
    kernel = xb.make_kernel(BOX, text)
    assert (kernel.arrays["a"].is_input, kernel.arrays["a"].is_output) == (is_input, True)
    blank = {n: replace(a, is_input=False, is_output=False) for n, a in kernel.arrays.items()}
    assert with_flow(replace(kernel, arrays=blank)).arrays == kernel.arrays


def test_sizes_and_scalars():
    text = "o[i] = alpha*a[i + shift] if i < cut and beta > 0 else 0"
    kernel = xb.make_kernel(BOX, text, dtypes={"alpha": "float32", "n": "int32"})
    assert kernel.sizes == ("n", "m", "shift", "cut")
    assert {name: kernel.stated_type(name) for name in kernel.scalars} == {
        "beta": None,
        "alpha": "float32",
    }
    assert [str(c.expr) for c in kernel.assumptions] == ["n >= 0", "m >= 0", "shift >= 0"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("n >= 1, m mod 4 = 0", "n >= 1; m % 4 == 0; m >= 0"),
        ("[n] -> { : n >= -3 }", "n >= -3; m >= 0"),
        (["n > m", "m ≥ 2"], "n > m; m >= 2"),
        ("n, m <= 9", "n <= 9; m <= 9; n >= 0; m >= 0"),
    ],
)
def test_assumptions(given, expected):
    kernel = xb.make_kernel(BOX, "o[i,j] = 1", assumptions=given)
    assert "; ".join(str(c.expr) for c in kernel.assumptions) == expected


def test_fragments():
    kernel = xb.make_kernel(BOX, "<> t = a[i]; o[i] = t")
    assert str(parse_expression("t*a[x+1] + min(i, n)", kernel, ["x"])) == "t*a[x + 1] + min(i, n)"
    assert [str(c) for c in parse_conditions("0 < n <= 2m", ["n", "m"])] == ["0 < n", "n <= 2*m"]
    found = parse_map("[n] -> {[i,j] -> [p, i+j]: p = n - i}", ["n"])
    assert (found.inputs, found.outputs) == (("i", "j"), ("p", "#1"))
    assert [str(c) for c in found.conditions] == ["#1 == i + j", "p == n - i"]
    with pytest.raises(xb.ParseError, match="no array named 'aa'"):
        parse_expression("aa[i]", kernel)


@pytest.mark.device
def test_an_open_array_beside_uint64_may_be_uint64():
    text = "o[i] = (u[i] + sum(k, f[k])) << 2"
    k = xb.make_kernel("{[i,k]: 0<=i,k<n}", text, dtypes={"u": "uint64"})
    assert xb.run(k, {"u": np.uint64([1, 2]), "f": np.uint64([1, 2])})["o"].tolist() == [16, 20]
    with pytest.raises(xb.ParseError, match=r"takes whole numbers, but .* is float64\.\n"):
        xb.make_kernel("{[i,k]: 0<=i,k<n}", text, dtypes={"u": "uint64", "f": "int32"})
