"""Generated arithmetic against NumPy itself, value for value and type for type."""

import re

import numpy as np
import pytest

import xfbench as xb

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]

COMMON = ["a + b*3", "-a - (b - a)", "a/b", "a**2", "abs(a)", "sign(a)", "a == b", "a*0.5", "a + i"]
ORDERED = ["a // b", "a % b", "min(a, b) + max(a, 2)", "a if a < b else 1", "(a > 0) + b"]
INTEGER = ["a & b | 1", "a ^ ~b", "a << 2", "a >> 1", "a**3", "a < 300", "(a*100) // 7"]
REAL = ["sqrt(abs(a))", "exp(a/9)*sin(b)", "abs(a)**b", "floor(a/4)", "hypot(a, 2)", "a + i/4"]
COMPLEX = ["a*b + 1j", "conj(a)", "real(a) - imag(b)", "exp(a/9)", "sqrt(a)", "log(b)", "cos(a/9)"]
NUMPY = {**vars(np), "min": np.fmin, "max": np.fmax}


def expected(formula, a, b):
    # Loops are weak integers, as Python's are, so each element is computed on its own.
    with np.errstate(all="ignore"):
        return [eval(formula, NUMPY, {"a": a[i], "b": b[i], "i": i}) for i in range(len(a))]


def compare(formulas, a, b, tag=None):
    text = "\n".join(
        f"o{n}[i] = " + "".join(f"{w}[i]" if w in ("a", "b") else w for w in words(formula))
        for n, formula in enumerate(formulas)
    )
    k = xb.make_kernel("{[i]: 0<=i<n}", text, dtypes={"a": a.dtype, "b": b.dtype})
    out = xb.run(xb.split_iname(k, "i", 4, inner_tag=tag), {"a": a, "b": b})
    for n, formula in enumerate(formulas):
        want = expected(formula, a, b)
        np.testing.assert_allclose(out[f"o{n}"], np.array(want), rtol=2e-5, err_msg=formula)
        kinds = {value.dtype for value in want if isinstance(value, np.generic)}
        assert out[f"o{n}"].dtype in kinds, formula


def words(formula):
    return re.split(r"(\w+)", formula)


def operands(first, second):
    a = np.array([-7, -6, -1, 0, 1, 5, 6, 9, 3, 2, -3])
    b = np.array([3, -4, 2, 5, -3, 5, -2, 4, 1, 7, -1])
    if first.startswith("complex"):
        a, b = a + 0.5j * b, b - 1j * a
    if first.startswith("uint"):
        a, b = abs(a), abs(b)
    return a.astype(first), b.astype(second)


@pytest.mark.parametrize("tag", [None, "vec"])
@pytest.mark.parametrize(
    "types", ["int8 int8", "uint8 int16", "int32 int32", "uint32 uint32", "int64 int32"]
)
def test_integers(types, tag):
    compare(COMMON + ORDERED + INTEGER, *operands(*types.split()), tag)


@pytest.mark.parametrize("tag", [None, "vec"])
@pytest.mark.parametrize("types", ["float32 float32", "float32 int32", "float64 float32"])
def test_floats(types, tag):
    compare(COMMON + ORDERED + REAL, *operands(*types.split()), tag)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_complex(dtype):
    compare(COMMON + COMPLEX, *operands(dtype, dtype))


def test_an_integer_division_by_zero_gives_zero_as_in_numpy():
    compare(["a // b", "a % b"], np.int32([4, -4]), np.int32([0, 0]))


def test_the_corners_where_c_and_numpy_differ():
    a, b = np.int32([-(2**31), 5, -5, 5]), np.int32([-1, 33, 40, 2])
    compare(["a // b", "a % b", "a << b", "a >> b"], a, b)
    compare(["-1 <= a", "a < i - 2", "b == -1"], *[np.uint64([0, 2**64 - 1, 3, 0])] * 2)
    compare(["a*b"], *[np.uint16([65535, 3])] * 2)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floor_division_at_infinities_and_zeros(dtype):
    ends = [0.0, -0.0, 1, -6, 2.5, np.inf, -np.inf, np.nan]
    a, b = (side.ravel().astype(dtype) for side in np.meshgrid(ends, ends))
    compare(["a // b", "a % b", "1/(a // b)", "1/(a % b)"], a, b)


def test_complex_functions_neither_overflow_early_nor_blur_exact_results():
    a, b = np.complex64([-4, 100, 100j, 3 + 4j]), np.complex64([2j, 1e30, -1, 1e-30])
    compare(["tanh(a)", "tan(a)", "a/b", "a**-2", "real(sqrt(a))", "imag(a**3)"], a, b)


def test_a_large_lane_leaves_the_others_alone():
    a = np.float32([1e-3, 0.5, 1e8, -1e-9])
    compare(["sin(a) + b", "cos(a)", "tan(a)"], a, 0 * a, "vec")


def test_arithmetic_on_literals_has_double_precision():
    a = np.float32([1, 3])
    compare(["(1 - 0.9999999)*a", "1.05e-34**2/(2*9.1e-31)*1e30*b", "(0.5 - 1j/3)*a"], a, a)


@pytest.mark.parametrize(("formula", "hint"), [("a[i]^2", r"`\*\*`"), ("~a[i]", "integer")])
@pytest.mark.parametrize("tag", [None, "vec"])
def test_bitwise_operators_refuse_float_data(formula, hint, tag):
    k = xb.make_kernel("{[i]: 0<=i<4}", f"o[i] = {formula}")
    with pytest.raises(xb.CodegenError, match=hint):
        xb.run(xb.split_iname(k, "i", 4, inner_tag=tag), {"a": np.ones(4)}, unsafe=True)


def test_a_float32_kernel_needs_no_double():
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 0.1*i*a[i] + sqrt(2)/3", dtypes={"a": "float32"})
    assert "double" not in xb.generate_opencl(k)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32", "float64"])
def test_atomic_updates(dtype, rng):
    k = xb.make_kernel(
        "{[i]: 0<=i<n}",
        "s[i % 3] += a[i] {atomic}\nm[0] = max(m[0], a[i]) {atomic}",
        dtypes={"a,s,m": dtype},
        shapes={"s": "3"},
    )
    a = rng.integers(0, 99, 3000).astype(dtype)
    k = xb.split_iname(k, "i", 32, outer_tag="g.0", inner_tag="l.0")
    out = xb.run(k, {"a": a, "s": np.zeros(3, dtype), "m": np.zeros(1, dtype)})
    assert (out["s"] == a.reshape(-1, 3).sum(0)).all()
    assert out["m"][0] == a.max()


def test_names_that_opencl_reserves_just_work():
    names = [
        "local",
        "half",
        "float4",
        "θ",
        "theta",
        "barrier",
        "M_PI",
        "get_local_id",
        "size_t",
        "_x",
    ]
    text = "kernel[int2] = " + " + ".join(f"{name}[int2]" for name in names)
    k = xb.make_kernel("{[int2]: 0<=int2<global_}", text, name="dot")
    arrays = {name: np.full(3, 2.0**number) for number, name in enumerate(names)}
    assert (xb.run(xb.tag_inames(k, "int2:g.0"), arrays)["kernel"] == 2 ** len(names) - 1).all()


@pytest.mark.parametrize("name", ["kernel_exec", "矩" * 100])
def test_names_of_kernels_that_a_driver_would_refuse(name):
    assert xb.run(xb.make_kernel("{[i]: 0<=i<2}", "o[i] = i", name=name))["o"].tolist() == [0, 1]


@pytest.mark.parametrize(("tag", "dtype"), [(None, "uint32"), ("unr", "int8"), ("l.0", "int64")])
def test_a_loop_with_bounds_in_data_can_be_split(tag, dtype):
    domains = ["{[i]: 0<=i<n}", "{[j]: p[i]<=j<p[i+1]}"]
    k = xb.make_kernel(domains, "y[i] = sum(j, j)", dtypes={"p": dtype})
    k = xb.split_iname(xb.tag_inames(k, "i:g.0"), "j", 4, inner_tag=tag)
    assert xb.prove(k).status == "proved"
    y = xb.run(k, {"p": np.array([0, 0, 7, 9, 127], dtype)})["y"]
    assert xb.check(k, sizes={"n": 3}).ok
    assert list(y) == [0, 21, 15, sum(range(9, 127))]
