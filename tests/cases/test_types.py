"""An expression means the same wherever a step puts it."""

from contextlib import suppress

import numpy as np
import pytest

import xfbench as xb
from xfbench.runtime import interpret

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]

LINE, SHEET = "{[i]: 0<=i<n}", "{[i,j]: 0<=i<n and 0<=j<m}"


def gives(kernel, data, expected, dtype=None):
    assert xb.prove(kernel).status == "proved"
    for result in (xb.run(kernel, data)["o"], interpret(kernel, data)["o"]):
        assert result.tolist() == expected
        assert dtype in (None, result.dtype.name)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
@pytest.mark.parametrize("test", ["j < c[i]", "j > c[i]", "j <= c[i]", "c[i] <= j"])
def test_a_loop_is_compared_with_data_by_value(test, dtype):
    info = np.iinfo(dtype)
    c = np.array([info.min, info.max, info.max // 2 + 1, min(2**32, info.max), 1], dtype)
    expected = [
        [int(eval(test, {"c": c.tolist(), "i": i, "j": j})) for j in range(3)] for i in range(5)
    ]
    gives(xb.make_kernel(SHEET, f"if {test}: o[i,j] = 1"), {"c": c, "m": 3}, expected)


def test_a_bound_does_not_wrap_wherever_its_loop_stands():
    domains = [LINE, "{[j]: 0<=j<m and j<len[i]-1}"]
    k = xb.make_kernel(domains, "o[i] = sum(j, a[i,j+1] - a[i,j])")
    for state in (k, xb.interchange(k, "i", "j")):
        gives(state, {"len": np.uint32([0, 3]), "a": [[1, 2, 4, 8]] * 2}, [0, 3])


def test_a_test_wraps_though_it_bounds_a_loop():
    k = xb.make_kernel(SHEET, "if j < len[i] - 1: o[i,j] = 1")
    gives(k, {"len": np.uint8([0, 2]), "m": 3}, [[1, 1, 1], [1, 0, 0]])


BYTES = {"a": np.uint8([2, 0]), "b": np.uint8([1, 200])}


@pytest.mark.parametrize(
    ("text", "data", "expected", "dtype"),
    [
        ("f(x) := x*2654435761\no[i] = f(i) % 1000", {"n": 4}, [0, 761, 522, 283], "int32"),
        (
            "f(p) := 256*a[p] + b[p]\no[i] = x[f(i)]",
            {**BYTES, "x": np.arange(600)},
            [513, 200],
            "int64",
        ),
        (
            "f(x) := -x\no[i] = b[i] if c[i] else f(i)",
            {"b": np.uint8([7, 7]), "c": [True, False]},
            [7, 255],
            "uint8",
        ),
        ("f(p) := 1/(p + 1)\no[i] = f(i)*a[i]", {"a": np.float32([4, 4])}, [4, 2], "float32"),
        (
            "f(p) := b[p] + b[p]\no[i] = x[f(i)] + f(i) + a[i]",
            {**BYTES, "x": np.arange(401)},
            [6, 400 + 144],
            "int64",
        ),
        (
            "f(p) := g(b[p] + b[p])\ng(q) := x[q] + q\no[i] = f(i) + a[i]",
            {**BYTES, "x": np.arange(401)},
            [6, 400 + 144],
            "int64",
        ),
    ],
)
def test_a_precomputed_rule_keeps_its_value_and_type(text, data, expected, dtype):
    k = xb.make_kernel(LINE, text)
    for state in (k, xb.precompute(k, "f", "i"), xb.expand_subst(k)):
        gives(state, data, expected, dtype)


def test_a_hash_is_the_same_when_its_loop_is_unrolled():
    k = xb.make_kernel("{[i]: 0<=i<4}", "o[i] = x[(h[i]*2654435761 + i) % 7]")
    h = np.uint32([2**32 - 1, 2**31 + 5, 3_000_000_000, 17])
    expected = ((h.astype("int64") * 2654435761 + np.arange(4)) % 7).tolist()
    for state in (k, xb.tag_inames(k, "i:unr")):
        gives(state, {"h": h, "x": np.arange(7)}, expected)


@pytest.mark.parametrize("typed_later", [False, True])
def test_a_step_cannot_retype_the_reference(typed_later):
    k = xb.assignment_to_subst(xb.make_kernel(LINE, "<> t = a[i]*1.5\no[i] = t*a[i]"), "t")
    k = xb.precompute(k, "t_subst", temporary_name="t", dtype=None if typed_later else "int32")
    k = xb.add_dtypes(k, {"t": "int32"}) if typed_later else k
    assert xb.prove(k).status == "refuted"
    assert not xb.check(k).ok


def test_a_parameter_captures_no_loop():
    text = "d(j) := x[i] - x[j]\nsq(i) := d(i)**2\no[i] = sum(j, sq(j))"
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", text)
    split = xb.split_iname(k, "i", 2)
    for state in (k, split, xb.precompute(split, "d", "j"), xb.precompute(k, "sq", "j")):
        gives(state, {"x": [1, 2, 3, 4]}, [14, 6, 6, 14])


@pytest.mark.parametrize(
    ("value", "a", "c", "expected", "dtype"),
    [
        ("a[i]/(2*c*c)", np.uint8([200]), 20, 0.25, "float64"),
        ("a[i]/(c*c)", np.int32([10**9]), 10**5, 0.1, "float64"),
        ("a[i]*c", np.uint8([2]), 300, 600, "int64"),
        ("a[i]*c", np.uint8([2]), 200, 144, "uint8"),
        ("a[i]*c", np.uint8([2]), -1, -2, "int64"),
        ("a[i]*c", np.float32([2]), 0.25, 0.5, "float32"),
        ("a[i]*c", np.int8([3]), 0.5, 1.5, "float64"),
        ("sqrt(a[i]) - c", np.uint8([4]), 0.5, 1.5, "float64"),
    ],
)
def test_a_python_number_means_the_same_passed_or_fixed(value, a, c, expected, dtype):
    k = xb.make_kernel(LINE, f"o[i] = {value}")
    gives(k, {"a": a, "c": c}, [expected], dtype)
    gives(xb.fix_parameters(k, c=c), {"a": a}, [expected], dtype)


def test_the_greatest_of_truth_values():
    k = xb.make_kernel(SHEET, "o[i] = max(j, a[i,j] > 0)")
    gives(k, {"a": [[1, -1], [-1, -1]]}, [1, 0], "int32")


def test_later_types_keep_the_plan_of_earlier_steps():
    k = xb.tile_contraction(xb.make_einsum("ik,kj->ij"), target="cpu")
    typed = xb.add_dtypes(k, {"a,b": "float32"})
    assert (typed.loops, typed.tags) == (k.loops, k.tags)
    assert {array.shape for array in typed.arrays.values()} == {a.shape for a in k.arrays.values()}
    assert set(typed.types.values()) == {"float32"}


def test_fused_kernels_get_their_types_together():
    first = xb.split_iname(xb.make_kernel(LINE, "<> s = a[i]*c\nt[i] = s + s"), "i", 2)
    second = xb.make_kernel("{[j]: 0<=j<n}", "<> s = t[j]\no[j] = s/2")
    with pytest.warns(xb.Notice):
        fused = xb.fuse_kernels([first, second])
    gives(fused, {"a": np.uint8([100, 1]), "c": 2}, [72, 2], "float64")


@pytest.mark.parametrize(("test", "dtype"), [("a[i] > 0", "float64"), ("a[i] > i", "int32")])
def test_an_input_is_taken_as_whole_only_where_it_is_compared_with_a_loop(test, dtype):
    k = xb.make_kernel(LINE, f"if {test} or i == 0: o[i] = a[i]")
    assert xb.prove(k).types == {"a": dtype}


def test_a_python_number_meets_the_arrays_of_a_test():
    k = xb.make_kernel(LINE, "o[i] = c + (2 if a[i] > 0 else 3)")
    assert xb.run(k, {"a": np.ones(2, "float32"), "c": 0.1})["o"].dtype == np.float32


def test_a_python_number_does_not_meet_an_index():
    k = xb.make_kernel(LINE, "o[i] = a[ix[i]]*c")
    gives(k, {"a": np.float32([1, 3]), "ix": np.uint64([1]), "c": 0.5}, [1.5], "float32")


@pytest.mark.parametrize(
    "value", ["a[i] % (i - 3)", "a[i] // (i - 3)", "(i - 3) % a[i]", "(i - 3) // a[i]"]
)
def test_a_negative_loop_counts_by_its_value_beside_uint64(value):
    a = [2**64 - 2, 7, 2**63 + 1, 0, 5]

    def exact(i):
        with suppress(ZeroDivisionError):
            return eval(value, {"a": a, "i": i}) % 2**64
        return 0

    gives(xb.make_kernel(LINE, f"o[i] = {value}"), {"a": np.uint64(a)}, [*map(exact, range(5))])


def test_a_hash_by_a_size_stays_as_it_is_written():
    assert "= h[i] % n " in str(xb.make_kernel(LINE, "o[i] = h[i] % n", dtypes={"h": "uint64"}))


def test_a_template_matches_a_product_of_mixed_widths():
    k = xb.make_kernel(LINE, "o[i] = a[i]*(b[i]*b[i]) {if=a[min(i, 1)] > 0}")
    k = xb.extract_subst(k, "f", "a[p]*(b[p]*b[p])", "p")
    gives(k, {"a": np.int64([3]), "b": np.uint8([17])}, [3 * 33])


def test_an_index_may_mix_uint64_and_signed_data():
    k = xb.make_kernel(LINE, "o[i] = x[2*a[i] - b[i]]", dtypes={"a": "uint64", "b": "int8"})
    gives(k, {"a": [1, 0], "b": [-1, -2], "x": [5, 6, 7, 8]}, [8, 7])


def test_an_index_that_turns_out_to_be_a_fraction_is_refused():
    k = xb.add_dtypes(xb.make_kernel(LINE, "o[i] = x[2*a[i] + i]"), {"a": "float32"})
    assert xb.prove(k).status == "unknown"
    with pytest.raises(xb.CodegenError, match="used as an index"):
        xb.generate_opencl(k)


def test_a_bound_that_no_statement_needs_may_have_a_type():
    k = xb.make_kernel("{[i,j]: 0<=i<n and e[i]<j<n}", "o[i] = i", dtypes={"e": "uint8"})
    gives(k, {"n": 2}, [0, 1])


@pytest.mark.parametrize(("dtype", "number"), [("uint64", 3), ("int8", 3), ("float32", 0.5)])
def test_a_python_number_is_not_widened_by_what_is_computed_from_it(dtype, number):
    k = xb.make_kernel("{[i]: 0<=i<n}", "<> t = a[i]*c\no[i] = t*c")
    found = interpret(k, {"a": np.array([4], dtype), "c": number})["o"]
    assert (found.dtype, found.tolist()) == (dtype, [4 * number * number])


def test_a_python_integer_stays_whole_between_uint64_and_a_signed_type():
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = (a[i]*c)*w[i]")
    assert interpret(k, {"a": np.uint64([2**63 + 1]), "w": np.int64([-1]), "c": 2})["o"] == [-2]


def test_a_template_matches_a_quotient_that_typing_spells_out():
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = c // b[i] + 1", dtypes={"b": "uint64"})
    k = xb.precompute(xb.extract_subst(k, "f", "c // b[i]", "i"), "f")
    assert interpret(k, {"b": np.uint64([7]), "c": 300})["o"] == [43]
