"""Loops over `range`, tables, `clamp` and `round`."""

import numpy as np
import pytest

import xfbench as xb
from xfbench.runtime import interpret

RANGES = ["n", "2, n", "1, n, 3", "n - 1, -1, -1", "n - 2, 0, -2", "min(n, 4)", "n // 2, n"]


@pytest.mark.parametrize("outer", RANGES)
@pytest.mark.parametrize("inner", ["i", "i, n, 2", "i, 0, -3"])
def test_ranges_mean_what_they_do_in_python(outer: str, inner: str) -> None:
    text = f"""
for i in range({outer}):
    for j in range({inner}):
        o[j] = 3*o[j] + o[i] + i
    o[0] += i
for i in range(1, n):
    o[i] -= o[i - 1]
"""
    expected = np.arange(9)
    exec(text, {"n": 9, "o": expected})
    kernel = xb.make_kernel(text, shapes={"o": "n"})
    assert kernel.loops == ("i", "j", "i_0")
    assert interpret(kernel, {"o": np.arange(9)})["o"].tolist() == expected.tolist()


def test_a_table_is_a_temporary_whose_bounds_are_proved() -> None:
    text = "w = [[1, 2], [3, 4], [5, 6]]\nfor i in range({}):\n  o[i] = w[i, 1] + 10*w[i, 0]"
    assert interpret(xb.make_kernel(text.format(3)), {})["o"].tolist() == [12, 34, 56]
    spread = xb.tag_inames(xb.make_kernel(text.format(3)), {"i": "g.0"})
    assert xb.prove(spread).status == "proved"
    assert xb.prove(xb.make_kernel(text.format(4))).status == "refuted"


def test_clamp_and_round() -> None:
    kernel = xb.make_kernel("for i in range(n): o[i] = clamp(round(a[i]), -1, 3)")
    assert interpret(kernel, {"a": [-7, 0.5, 1.5, 2.5, 9]})["o"].tolist() == [-1, 0, 2, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("for i in range(n*n): o[i] = 1", "not affine"),
        ("for i in range(2.5): o[i] = 1", "not affine"),
        ("for i in range(0, n, m): o[i] = 1", "step of a range"),
        ("for i in a: o[i] = 1", "runs over `range"),
        ("for i in range(n): o[i] = 1\np = i", "has ended"),
        ("<> m = 3\nfor i in range(m): m = 1", "bound of this loop"),
        ("f := i\nfor i in range(n, 0, -1): o[i] = f", "as a parameter"),
        ("w = [[1, 2], [3]]", "equally long"),
        ("{[i]: 0<=i<n}", "instructions after the domains"),
    ],
)
def test_what_would_be_misread_is_refused(text: str, cause: str) -> None:
    with pytest.raises(xb.ParseError, match=cause):
        xb.make_kernel(text)
