"""Integers at the ends of their ranges, on the device and in the interpreter."""

import numpy as np
import pytest

import xfbench as xb
from xfbench.runtime.calls.running import interpret

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]


def assert_gives(wanted, tag=None, **arrays):
    """Each formula gives its values, in the type that they have."""
    text = "\n".join(f"o{n}[i] = {formula}" for n, formula in enumerate(wanted))
    k = xb.make_kernel("{[i]: 0<=i<n}", text)
    split = xb.split_iname(k, "i", 4, inner_tag=tag)
    for out in (xb.run(split, arrays, unsafe=True), interpret(k, arrays)):
        for n, (formula, want) in enumerate(wanted.items()):
            np.testing.assert_array_equal(out[f"o{n}"], want, formula, strict=True)


@pytest.mark.parametrize(
    ("dtype", "tag"), [("int32", None), ("int32", "vec"), ("int64", None), ("uint16", None)]
)
def test_overflow_wraps_round(dtype, tag):
    info = np.iinfo(dtype)
    a = np.array([1, 46341, info.max, info.min, info.max // 3, info.max // 2 + 1], dtype)
    wanted = {
        "a[i]*a[i] % 1000": a * a % 1000,
        "a[i] + 1 > a[i]": a + 1 > a,
        "max(a[i]*a[i], 0)": np.maximum(a * a, 0),
        "a[i]**2 >> 9": a**2 >> 9,
        "a[i]**5 // 7": a**5 // 7,
        "abs(a[i]) < 0": abs(a) < 0,
        "-a[i] - 3*(a[i] - 1)": -a - 3 * (a - 1),
    }
    assert_gives(wanted, tag, a=a)


def test_a_string_hash():
    text = "<int32> h = 5381\nh = 33*h + (a[j] & 255)\no = h % 1000"
    a = np.int32([1, 5, 255, 0, 21, 251, 77, 9])
    h = np.int32([5381])
    for byte in a:
        h = 33 * h + byte
    assert xb.run(xb.make_kernel("{[j]: 0<=j<8}", text), {"a": a})["o"] == h[0] % 1000


@pytest.mark.parametrize("tag", [None, "vec"])
def test_a_number_that_the_type_cannot_hold_counts_by_its_value(tag):
    a = np.uint8([3, 200, 255] * 100)
    i, wide = np.arange(300), a.astype(int)
    wanted = {
        "a[i] % 256": a,
        "a[i] % 300": a,
        "a[i] // n": 0 * a,
        "a[i] >> 256": 0 * a,
        "min(a[i], 300)": a,
        "min(a[i], i)": np.minimum(wide, i).astype("uint8"),
        "max(a[i], 5 - i)": np.maximum(wide, 5 - i).astype("uint8"),
        "a[i] < 2**64": wide > 0,
    }
    assert_gives(wanted, tag, a=a)


def test_random_number_generators():
    a, b = np.int32([1, 46341, -5]), np.uint64([1, 2**63 + 5, 77])
    step = 6364136223846793005
    wanted = {
        "(1103515245*a[i] + 12345) % 2**31": np.int32(
            [(1103515245 * x + 12345) % 2**31 for x in a.tolist()]
        ),
        f"({step}*b[i] + 1) % 2**64": np.uint64([(step * x + 1) % 2**64 for x in b.tolist()]),
        "b[i]/2**64": b / 2.0**64,
    }
    assert_gives(wanted, a=a, b=b)


def test_literals_are_not_computed_in_32_bits():
    a = np.int64([1, -1])
    wanted = {
        "a[i] + 100000*100000": a + 10**10,
        "a[i] + (100000 if a[i] > 0 else 1)*100000": a + np.where(a > 0, 10**10, 10**5),
        "max(a[i], imag(a[i]))": np.maximum(a, 0),
        "1.0*a[i]*10**20": a * 1e20,
    }
    assert_gives(wanted, a=a)


@pytest.mark.parametrize("formula", ["a[i] % 10**30", "i // 2**64", "a[i]/9**9**9"])
def test_a_number_past_every_type_is_refused(formula):
    k = xb.make_kernel("{[i]: 0<=i<n}", f"o[i] = {formula}", dtypes={"o": "int64"})
    with pytest.raises(xb.CodegenError, match=r"64 bits|too large"):
        xb.run(k, {"a": [1]} if "a" in formula else {"n": 1}, unsafe=True)


def test_signed_and_unsigned_compare_by_value():
    a, b = np.uint64([3, 2**62 + 1, 2**64 - 1]), np.int64([-1, 2**62, -1])
    wanted = {"a[i] > b[i]": a > b, "b[i] == a[i]": b == a, "a[i] < 2**64 - 1": a < 2**64 - 1}
    assert_gives(wanted, a=a, b=b)


def test_a_negative_power_of_a_whole_number_is_cut_off():
    a, b = np.int32([-1, -1, 1, 2, -2, 2]), np.int32([-3, -2, -5, -1, -2, 3])
    assert_gives({"a[i]**b[i]": np.int32([-1, 1, 1, 0, 0, 8])}, a=a, b=b)


@pytest.mark.parametrize("tag", [None, "unr"])
def test_a_power_of_a_loop_that_meets_a_float_has_no_bound(tag):
    k = xb.make_kernel(
        "{[i]: 0<=i<100}",
        "o[i] = a[i]/2**i\np[i] = a[i]*(3**(i - 3) - 1)\nq[i] = a[i]*(i + 1)**12*(-1)**i",
    )
    wanted = [(1 / 2**i, 3 ** (i - 3) - 1.0, (i + 1) ** 12 * (-1.0) ** i) for i in range(100)]
    arrays = {"a": np.ones(100)}
    for out in (xb.run(xb.split_iname(k, "i", 4, inner_tag=tag), arrays), interpret(k, arrays)):
        np.testing.assert_allclose(np.transpose([out[n] for n in "opq"]), wanted, rtol=1e-14)


def test_a_difference_of_polynomials_is_exact_before_it_meets_a_float():
    i = np.arange(2000)
    wanted = {"a[i]*((i + 1)**3 - i**3)": np.float32((i + 1) ** 3 - i**3)}
    assert_gives(wanted, a=np.ones(2000, "float32"))


def test_the_complement_of_a_truth_value_is_its_negation():
    p = np.array([True, False])
    assert_gives({"~p[i]": ~p, "5 if ~p[i] & (i >= 0) else 0": np.int32([0, 5])}, p=p)


def test_a_key_is_brought_into_range_before_it_is_an_index():
    t = np.arange(65521.0)
    u, w = np.uint32([2**32 - 1, 2**31, 9]), np.int64([2**40 + 3, -(2**50), 9])
    h, b = np.uint64([2**64 - 1, 2**63, 9]), np.uint8([255, 0, 9])
    wanted = {
        "t[u[i] % m]": t[u % 65521],
        "t[u[i]*2654435761 % m]": t[u * 2654435761 % 65521],
        "t[w[i] % m]": t[w % 65521],
        "t[h[i] % m]": t[h % 65521],
        "t[min(h[i], 70)]": t[np.minimum(h, 70)],
        "t[255*b[i] + 1]": t[255 * b.astype(int) + 1],
    }
    text = "\n".join(f"o{n}[i] = {formula}" for n, formula in enumerate(wanted))
    k = xb.make_kernel("{[i]: 0<=i<n}", text, shapes={"t": "m"})
    arrays = {"t": t, "u": u, "w": w, "h": h, "b": b}
    for out in (xb.run(k, arrays, unsafe=True), interpret(k, arrays)):
        assert [o.tolist() for o in out.values()] == [o.tolist() for o in wanted.values()]


def test_indices_of_unlike_types():
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = t[r[i], c[i]]")
    t, r, c = np.arange(6).reshape(2, 3), np.uint64([1, 0]), np.int32([2, 1])
    assert xb.run(k, {"t": t, "r": r, "c": c})["o"].tolist() == [5, 1]


@pytest.mark.parametrize("dtype", ["uint8", "uint32", "uint64", "int64"])
def test_a_negative_function_of_loops_is_shifted_by_its_value(dtype):
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = (20 - 9*i) >> a[i]")
    counts = [1, 0, 70, 1, 3, 0, 64, 2]
    wanted = [(20 - 9 * i >> count) % 2**64 for i, count in enumerate(counts)]
    found = xb.run(k, {"a": np.array(counts, dtype)})["o"]
    assert list(found) == list(np.array(wanted, "uint64").astype(dtype))
