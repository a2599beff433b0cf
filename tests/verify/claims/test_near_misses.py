"""Kernels that differ from their reference only for some types or values, and some that do not."""

import pytest

import xfbench as xb
from tests.verify.claims.pairs import IJ, LINE

BELOW = "{[i,j]: 0<=i<n and 0<=j<i}"
WIDE_SUM = "for i; <int32> s = 0; s += a[i,j]; o[i] = {}; end"
EXTREME = "for i; {0} = {1}; for j; if a[i,j] > {2}; {2} = a[i,j]; end; end; o[i] = {2}; end"

#: The domain, the reference, the kernel, and the types of both.
UNEQUAL = {
    "a sum of bytes wraps round before it is scaled": (
        IJ,
        "o[i] = w[i]*sum(j, a[i,j])",
        WIDE_SUM.format("w[i]*s"),
        {"a": "uint8", "w,o": "int32"},
    ),
    "a sum of bytes wraps round before it meets a float": (
        IJ,
        "o[i] = w[i]*sum(j, a[i,j])",
        WIDE_SUM.format("w[i]*s"),
        {"a": "uint8", "w,o": "float64"},
    ),
    "a sum of bytes that wraps round to 0 is false": (
        IJ,
        "o[i] = 1 if sum(j, a[i,j]) else 2",
        WIDE_SUM.format("1 if s else 2"),
        {"a": "uint8", "o": "int32"},
    ),
    "no factor leaves a sum that is truncated": (
        IJ,
        "o[i] = w[i]*int32(sum(j, c[i]*a[i,j]))",
        "o[i] = w[i]*int32(c[i])*int32(sum(j, a[i,j]))",
        {"a,c": "float64", "w,o": "int32"},
    ),
    "an infinite factor meets a zero beside an empty sum": (
        BELOW,
        "o[i] = sum(j, a[j]*(1.0/i))",
        "for i; <float64> z = 0; <float64> s = 0; s += a[j]; o[i] = (1.0/i)*(z + s); end",
        {"a": "float64"},
    ),
    "an infinite factor is an output too": (
        IJ,
        "r[i] = 1/d[i]; o[i] = c[i]*sum(j, r[i]*a[i,j])",
        "r[i] = 1/d[i]; o[i] = c[i]*r[i]*sum(j, a[i,j])",
        {},
    ),
    "a hash of a loop wraps round in int64": (
        LINE,
        "o[i] = 1 if i >= 0 else 2",
        "o[i] = 1 if int64(i)*6364136223846793005 >= 0 else 2",
        {},
    ),
    "so does one of a temporary": (
        LINE,
        "o[i] = 1 if i >= 0 else 2",
        "<int64> p = i; o[i] = 1 if (p << 62) >= 0 else 2",
        {},
    ),
    "a comparison is not its mirror image": (LINE, "o[i] = a[i] > b[i]", "o[i] = a[i] < b[i]", {}),
    "a choice keeps a NaN that the output starts with": (
        IJ,
        "for i; o[i] = max(o[i], a[i,j]); end",
        "for i, j; if a[i,j] > o[i]; o[i] = a[i,j]; end; end",
        {"a,o": "float32"},
    ),
    "a choice keeps a NaN that a temporary starts with": (
        IJ,
        "for i; o[i] = b[i]; o[i] = max(o[i], a[i,j]); end",
        EXTREME.format("<> s", "b[i]", "s"),
        {"a,b": "float32"},
    ),
}
EQUAL = {
    "a maximum of floats by an if": (
        IJ,
        "o[i] = max(j, a[i,j])",
        EXTREME.format("<float32> s", "-inf", "s"),
        {"a": "float32"},
    ),
    "a maximum of bytes by an if": (
        IJ,
        "o[i] = max(j, a[i,j])",
        EXTREME.format("<uint8> s", "0", "s"),
        {"a": "uint8"},
    ),
    "a minimum of bytes by a choice that names the cell first": (
        IJ,
        "for i; o[i] = 255; o[i] = min(o[i], a[i,j]); end",
        "for i; <uint8> s = 255; s = s if s < a[i,j] else a[i,j]; o[i] = s; end",
        {"a,o": "uint8"},
    ),
    "a count by an if": (
        IJ,
        "o[i] = sum(j, a[i,j] > 127)",
        "for i; <int32> s = 0; for j; if a[i,j] > 127; s += 1; end; end; o[i] = s; end",
        {"a": "uint8"},
    ),
    "operands the other way round": (
        LINE,
        "o[i] = max(a[i], 9) & c[i]",
        "o[i] = c[i] & max(9, a[i])",
        {"a,c": "uint8"},
    ),
    "a comparison the other way round": (
        LINE,
        "o[i] = a[i] if a[i] > b[i] else 0",
        "o[i] = a[i] if b[i] < a[i] else 0",
        {},
    ),
}


def verdict(domain, reference, kernel, dtypes, **options):
    reference, kernel = (
        xb.make_kernel(domain, text.replace(";", "\n"), dtypes=dtypes, **options)
        for text in (reference, kernel)
    )
    return xb.prove(kernel, against=reference)


def status(*pair, **options):
    return verdict(*pair, **options).status


@pytest.mark.parametrize("name", UNEQUAL)
def test_a_near_miss_is_refuted(name):
    assert status(*UNEQUAL[name]) == "refuted"


@pytest.mark.parametrize("name", EQUAL)
def test_the_same_in_other_words_is_proved(name):
    assert status(*EQUAL[name]) == "proved"


def test_a_flat_array_keeps_its_type():
    reference = "o[i*m + j] = a[i*m + j] + b[i*m + j]"
    kernel = "o[i*m + j] = int64(a[i*m + j]) + int64(b[i*m + j])"
    dtypes = {"a,b": "uint8", "o": "int64"}
    assert status(IJ, reference, kernel, dtypes, shapes={"a,b,o": "n*m"}) == "refuted"


def test_part_of_a_product_may_be_more_precise_but_not_less():
    double, single = "o[i] = float64(a[i])*b[i]*c[i]", "o[i] = a[i]*b[i]*c[i]"
    dtypes = {"a,b": "float32", "c": "float64"}
    assert status(LINE, single, double, dtypes) == "proved"
    assert status(LINE, single, "o[i] = c[i]*(b[i]*a[i])", dtypes) == "proved"
    assert status(LINE, double, single, dtypes) != "proved"


def test_int32_arithmetic_in_a_condition_wraps_round():
    reference = "o[i] = 1 if i*60000 >= 0 else 2"
    kernel = "<int32> t = i; o[i] = 1 if t*60000 >= 0 else 2"
    assert status("{[i]: 0<=i<30000}", reference, kernel, {}) == "proved"
    assert status(LINE, reference, kernel, {}) != "proved"


def test_a_value_that_nothing_uses_may_not_read_unwritten_memory():
    domains = "{[i,j]: 0<=i<4 and 0<=j<%d}"
    text = "<> t[j] = a[j]; <> unused[i] = c[i] or t[i] > 0; o[i] = c[i] or a[i] > 0"
    options = {"dtypes": {"c": "bool"}, "shapes": {"a,t": "4"}}
    whole, part = (xb.make_kernel(domains % n, text.replace(";", "\n"), **options) for n in (4, 3))
    assert xb.prove(whole).status == "proved"
    assert xb.prove(part).status == "unknown"


@pytest.mark.parametrize(
    "use", ["<> unused = t + c[i]", "<> unused = c[i]; unused = unused or t > 0"]
)
def test_nor_may_it_read_what_only_some_data_has_written(use):
    text = f"for i; if a[i] > 0; <> t = a[i]; end; {use}; o[i] = a[i]; end".replace(";", "\n")
    assert xb.prove(xb.make_kernel(LINE, text, dtypes={"c": "bool"})).status == "unknown"


def test_nor_what_several_statements_write_under_one_condition():
    text = "for i; if a[i] > 0; <> t = 0; t += a[i]; o[i] = t; end; <> unused = t; end"
    assert xb.prove(xb.make_kernel(LINE, text.replace(";", "\n"))).status == "unknown"


def test_nor_what_an_update_would_keep_where_that_condition_fails():
    text = "for i; if a[i] > 0; o[i] = sum(k, e[i, k]); end; end".replace(";", "\n")
    k = xb.make_kernel("{[i, k]: 0 <= i < n and 1 <= k < m}", text)
    k = xb.realize_reduction(xb.split_iname(k, "k", 2, inner_tag="l.0"), insn_id_filter="insn")
    assert xb.prove(xb.add_prefetch(k, "acc_k_inner", "k_inner_tree")).status == "unknown"


@pytest.mark.parametrize("dtype", ["uint16", "int32"])
def test_an_index_that_is_out_of_range_in_the_original_refutes_nothing(dtype):
    def narrowed(length):
        text, dtypes = "f(p) := ix[p]\n o[i] = g[f(i)]", {"g,ix": dtype}
        kernel = xb.make_kernel(LINE, text, dtypes=dtypes, shapes={"g": length})
        return xb.prove(xb.precompute(kernel, "f", dtype="uint8")).status

    assert narrowed("5") != "refuted"
    assert narrowed("1000") == "refuted"


def test_part_of_a_sum_in_double_precision_stays_so():
    reference = "o[i] = d[i] + float32(a[i] + b[i])"
    dtypes = {"a,b": "float64", "d": "float32"}
    assert status(LINE, reference, "o[i] = float32(b[i] + a[i]) + d[i]", dtypes) == "proved"
    single = "o[i] = d[i] + (float32(a[i]) + float32(b[i]))"
    assert status(LINE, reference, single, dtypes) != "proved"


def test_the_real_part_of_a_factor_is_not_the_factor():
    reference = "o[i] = w[i]*sum(j, float64(c[i])*a[j])"
    dtypes = {"w,c": "complex128", "a": "float64"}
    assert status(IJ, reference, "o[i] = w[i]*float64(c[i])*sum(j, a[j])", dtypes) == "proved"
    assert status(IJ, reference, "o[i] = w[i]*c[i]*sum(j, a[j])", dtypes) != "proved"


@pytest.mark.parametrize(
    ("term", "update", "b", "reassociated"),
    [
        ("a[j] + b[j]", "s + (a[j] + b[j])", "float32", False),
        ("a[j] + b[j]", "s + a[j] + b[j]", "float32", True),
        ("a[j]*b[j]", "fma(a[j], b[j], s)", "float32", True),
        ("float32(a[j]*b[j])", "s + a[j]*b[j]", "float64", True),
    ],
)
def test_an_update_that_rounds_otherwise_is_reassociated(term, update, b, reassociated):
    kernel = f"for i; <float32> s = 0; s = {update}; o[i] = s; end"
    found = verdict(IJ, f"o[i] = sum(j, {term})", kernel, {"a": "float32", "b": b})
    assert (found.status, found.reassociated) == ("proved", reassociated)


def test_a_sum_does_not_start_from_minus_zero():
    kernel = "for i; <float64> s = -0.0; s += a[j]; o[i] = s; end"
    assert status(IJ, "o[i] = sum(j, a[j])", kernel, {}) != "proved"


def test_a_product_that_is_taken_to_fit_is_an_assumption():
    reference, kernel = "o[i*m + j] = a[i,j]", "<> p = i*m + j; o[p] = a[i,j]"
    found = verdict(IJ, reference, kernel, {}, shapes={"o": "n*m"})
    assert "Assumes that int32 values of loops and sizes, such as `i*m + j`, do not" in str(found)


def test_a_verdict_names_the_types_that_were_open():
    kernel = xb.make_kernel(LINE, "o[i] = s*x[ix[i]] + y[i]", dtypes={"y": "float64"})
    assert xb.prove(kernel).types == {"x": "float64", "ix": "int32", "s": "float64"}
    assert "taking x, s as float64 and ix as int32, for all sizes" in str(xb.prove(kernel))
    typed = xb.add_dtypes(kernel, {"x,s": "float32", "ix": "uint8"})
    assert xb.prove(typed).types == xb.prove(kernel, against=typed).types == {}


@pytest.mark.parametrize(("length", "refuted"), [("5", False), ("1000", True)])
def test_nor_does_that_of_a_scatter(length, refuted):
    text, dtypes = "f(p) := ix[p]\n h[f(i)] += 1", {"h,ix": "uint16"}
    kernel = xb.make_kernel(LINE, text, dtypes=dtypes, shapes={"h": length})
    assert (xb.prove(xb.precompute(kernel, "f", dtype="uint8")).status == "refuted") == refuted
