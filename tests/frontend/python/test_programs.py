"""Kernels from Python compute what the functions do."""

from collections import Counter

import numpy as np
import pytest

import xfbench as xb
from tests.frontend.python import fuzz
from tests.frontend.python.agreement import agrees, assert_agrees
from tests.frontend.python.programs import PROGRAMS, floats
from xfbench.runtime import interpret

A, B, M = floats(6), floats(6), floats(4, 6)
BYTES = np.uint8([200, 100, 255, 3])
NANS = np.array([1.0, np.nan, 3.0, -2.0])


def function(parameters, body):
    return f"def f({parameters}):\n" + "".join(f"    {line}\n" for line in body.split("\n"))


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_agrees_with_python_and_is_proved(name):
    program, args = PROGRAMS[name]
    kernel = xb.from_python(program, *args)
    assert_agrees(kernel, program, args)
    assert xb.prove(kernel).status == "proved"


def test_random_functions_agree_with_python():
    assert Counter(map(fuzz.trial, range(60)))["agrees"] > 25


@pytest.mark.parametrize(
    ("a", "body"),
    [
        (A, "for i in range(len(a)):\n    a[i] = a[i - 1] + a[-i]"),
        (A, "for i in range(0, len(a), 4):\n    a[i] = 1\nreturn i"),
        (A, "i = 7\nfor i in range(len(a) - 9):\n    a[i] = 1\nreturn i"),
        (A, "for i in range(3):\n    i = i + 1\n    a[i] = i"),
        (A, "n = 3\nfor i in range(n):\n    n += 1\n    a[i] = n"),
        (A, "v = a[1:]\nw = v\nv += 1\nv = v + 1\nw[0] = 5\nreturn v"),
        (A, "x = a[0]\na[0] = 9\nreturn x"),
        (A, "a[1:] = a[:-1]\na[:] = a[::-1]\na -= a[0]\na /= a.sum()"),
        (A, "a[a[::-1] > 0] = -1\nreturn a[a < 0].sum(), a[a < 0].mean()"),
        (A, "if a[0] < 9:\n    a[0] = 10\n    a[1] = 10\nelse:\n    a[2] = 10"),
        (A, "u = a + 1\nfor x in u:\n    u = u + x\nreturn u"),
        (A, "g = lambda x, y=2: x*y + a[0]\nreturn g(a) + g(1, y=3)"),
        (A, "return a[-9:9], a[4:2], a[9:-9:-2], a[-1:] * a"),
        (A, "return np.linspace(0, 1, len(a)) + np.clip(a, -0.5, 0.5), np.full(2, 7)"),
        (M, "k = 0\nk += int(a[0, 0] > 9)\nrow = a[k]\nk += 1\nrow[:] = a[k]"),
        (M, "return a.cumsum(axis=1), np.diff(a), np.cumsum(a[0] > 0), np.diff(a > 0, axis=0)"),
        (M, "if a.shape[0] + 2 != a.shape[1]:\n    raise ValueError\nassert len(a) > 1\na[1] = 0"),
        (M, "a[0], a[1] = a[1], a[0]"),
        (M, "return a[np.arange(2), None, np.arange(2)], np.triu(a, 1), a.T.reshape(-1, 1, 4)"),
        (M, "np.multiply(a, a[0], out=a)\nreturn np.einsum('...j,kj', a, a), np.trace(a @ a.T)"),
        (NANS, "return a.max(), a.argmin(), np.maximum(a, 2), np.minimum(a[::-1], a)"),
        (NANS, "return max(a[0], a[1]), max(a[1], a[0]), min(0, a[1]), np.fmax(a, 0)"),
        (BYTES, "return a.sum(), sum(a), a @ a, a.mean(), a + a, int(a[0]) + 100, a / 2"),
        (BYTES, "return (a > 5) + (a > 150), (a > 5) * 2, (len(a) > 1) + (len(a) > 2)"),
        (np.int32([-7, 7]), "return a // 2, a % -3, int(a[0] / 2), np.fmod(a, 4), 2**-len(a)"),
        (np.int32([5, 7]), "x = a[0]\nx = x / 2\na[1] = x\nreturn x"),
        (np.int32([5, 7]), "m = 10**18\nfor x in a:\n    m = min(m, x)\nreturn m"),
        (np.float32([1, 2]), "return a * math.sqrt(a[1]), a / np.sqrt(2.0), a * len(a)"),
        (np.array([1 + 2j, -3j]), "return a.real * a.imag, abs(a), a.conj(), a.var()"),
    ],
)
def test_it_has_the_meaning_of_python_and_numpy(a, body):
    agrees(function("a", body), a)


def test_a_float_of_pythons_is_rounded_only_where_it_meets_float32():
    x = np.float32([1, 2])
    k = agrees(function("x, h, g", "return x * g + int(h * 100)"), x, 0.29, 0.5)
    assert (k.scalars["h"], k.scalars["g"]) == ("float64", "float32")


@pytest.mark.parametrize(
    ("body", "temporaries"),
    [
        ("a[:-1] = a[1:]", 0),
        ("a[1:] = a[:-1]", 1),
        ("a[::2] = a[::2] * 2", 0),
        ("a[a > 0] += 1", 0),
        ("for i in range(1, len(a)):\n    a[i] = a[:i] @ a[:i]", 0),
    ],
)
def test_a_temporary_is_made_only_where_a_dependence_needs_it(body, temporaries):
    k = agrees(function("a", body), A)
    assert sum(array.temporary for array in k.arrays.values()) == temporaries


def test_types_follow_the_data_through_steps():
    text = function("a, s", "return (a * s).sum(axis=1)")
    k = xb.split_iname(xb.from_python(text, shapes={"a": "n, m"}), "i", 2)
    for a, s in [(M, 2), (M.astype("f"), 0.5), (BYTES.reshape(2, 2), 2), (BYTES[None], 0.5)]:
        found, expected = interpret(k, {"a": a, "s": s})["out"], (a * s).sum(axis=1)
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, 1e-5)


def test_ranks_and_integers_are_inferred_from_use():
    body = "for i in range(n):\n    for j in range(a.shape[1]):\n        y[p[i]] += s * a[i][j]"
    k = xb.from_python(function("n, a, p, s, y, spare", body))
    assert {name: len(array.shape) for name, array in k.arrays.items()} == {"a": 2, "p": 1, "y": 1}
    data = {"n": 4, "a": M, "p": [0, 1, -1, 0], "s": 2, "y": np.zeros(2), "spare": 1}
    np.testing.assert_allclose(interpret(k, data)["y"], 2 * (M[:2].sum(1) + M[:1:-1].sum(1)))


def test_a_call_outside_what_was_assumed_is_refused():
    k = xb.from_python(function("a, b, axis=0", "return a[len(a) - 2] + (a + b).sum(axis)"), A, B)
    assert interpret(k, {"a": A, "b": B, "axis": 0})["out"] == pytest.approx(A[4] + sum(A + B))
    for data in ({"a": A[:1], "b": B[:1]}, {"a": A, "b": B[:1]}, {"a": A, "b": B, "axis": 1}):
        with pytest.raises(xb.ArgumentError):
            interpret(k, data)


def test_an_index_that_never_fits_is_refuted_and_not_assumed_away():
    k = xb.from_python(function("a", "for i in range(len(a)):\n    a[i] = a[i + 1]"))
    assert [finding.kind for finding in xb.prove(k).findings] == ["out of bounds"]


def test_a_variable_that_both_branches_set_is_proved_to_be_set():
    body = "for i in range(len(a)):\n    if a[i] == 3: t = 1\n    else: t = 2\n    a[i] = t"
    assert xb.prove(xb.from_python(function("a", body))).status == "proved"


def test_names_survive_and_a_clash_gets_a_suffix():
    body = "n = len(a)\ny = a + 1\nfor r in range(n):\n    a[r] = 0\n"
    k = xb.from_python(
        function("a", body + "for r in range(n):\n    a[r] += r\ny = y * 2\nreturn y")
    )
    assert k.sizes == ("n",) and {"r", "r_0"} <= set(k.loops)
    assert [name for name, array in k.arrays.items() if array.is_output] == ["a", "y"]
