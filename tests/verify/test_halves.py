"""No step adds, drops or moves a rounding to 16 bits and is still proved."""

import numpy as np
import pytest

import xfbench as xb
from tests.judging import assert_proved, assert_right, kernel
from tests.verify.support import proved, tampered
from xfbench.ir.expr import Var, convert
from xfbench.verify import prove_in_process

LINE, PLANE = "{[i]: 0<=i<n}", "{[i,k]: 0<=i<n and 0<=k<m}"


def half(domain, text, **dtypes):
    return kernel(domain, text, "float16", dtypes=dtypes)


def status(k, **options):
    return xb.prove(k, **options).status


def test_a_precomputed_value_keeps_its_precision():
    k = half(LINE, "f(x) := a[x]*b[x]\ng(x) := a[x]\no[i] = f(i) + g(i)")
    wide, narrow = (xb.precompute(k, rule, temporary_name="t") for rule in "fg")
    assert (wide.types["t"], narrow.types["t"]) == ("float32", "float16")
    assert_proved(wide)
    assert_proved(narrow)
    assert_proved(xb.precompute(k, "g", dtype="float32"))
    assert status(xb.precompute(k, "f", dtype="float16")) == "refuted"
    assert status(xb.precompute(k, "g", dtype="bfloat16")) == "refuted"


def test_an_inlined_temporary_is_still_rounded():
    k = half(LINE, "<float16> t = a[i]*b[i]\no[i] = t*a[i]")
    inlined = xb.expand_subst(xb.assignment_to_subst(k, "t"))
    assert_proved(inlined)
    assert "float16(a[i]*b[i])" in str(inlined)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("float16(a[i]*b[i])*a[i]", "a[i]*b[i]*a[i]"),
        ("float16(a[i]*b[i])*c[i]", "a[i]*float16(b[i]*c[i])"),
        ("bfloat16(a[i] + b[i]) + c[i]", "float16(a[i] + b[i]) + c[i]"),
        ("sum(k, float16(a[k]*b[k]))", "sum(k, a[k]*b[k])"),
        ("c[i]*float16(sum(k, a[k]))", "sum(k, c[i]*a[k])"),
    ],
)
def test_other_roundings_are_not_the_same(ours, theirs):
    first, second = (half(PLANE, f"o[i] = {text}", o="float16") for text in (ours, theirs))
    assert "proved" not in (status(first, against=second), status(second, against=first))


def test_updates_of_16_bits_keep_their_order_and_their_roundings():
    stepwise = half(PLANE, "o[i] = 0\no[i] = o[i] + a[i,k]")
    summed = half(PLANE, "o[i] = sum(k, a[i,k])")
    assert "proved" not in (status(stepwise, against=summed), status(summed, against=stepwise))
    assert status(xb.reverse(stepwise, "k")) != "proved"
    buffered = xb.buffer_array(half(PLANE, "o[i] += a[i,k]"), "o", [])
    assert set(buffered.types.values()) == {"float16"}
    assert_proved(buffered)
    atomic = half(PLANE, "o[i] += a[i,k] {atomic}")
    assert status(xb.tag_inames(atomic, "k:g.0")) != "proved"


@pytest.mark.parametrize("output", ["float32", "int8"])
def test_the_start_of_a_maximum_in_16_bits_stays_rounded(output):
    text = "t[i] = x[i]\no[i] = t[i] {id=copy}\nt[i] = max(t[i], y[i,k])"
    k = xb.reverse(kernel(PLANE, text, "float32", dtypes={"t": "float16", "o": output}), "k")
    proved(k)
    unrounded = convert(k.arrays["x"].at(Var("i")), k.types["o"])
    assert prove_in_process(tampered(k, "copy", value=unrounded)).status != "proved"


@pytest.mark.device
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_partial_sums_are_float32(dtype):
    k = kernel(LINE, "o[0] = sum(i, a[i]*a[i])", dtype)
    k = xb.parallelize_reduction(k, "i", group_size=4, groups=2)
    assert {a.dtype for a in k.arrays.values() if a.temporary} == {"float32"}
    assert_right(k)
    assert xb.run(k, {"a": np.ones(40960, dtype)})["o"][0] == 40960


def attention(weight):
    return half(
        ["{[i,j]: 0<=i<n and 0<=j<m}", "{[k]: 0<=k<m}"],
        f"<> top = max(j, x[i,j])\no[i] = sum(k, {weight}*v[k])",
    )


def test_a_repaired_sum_says_that_it_rounds_at_another_scale():
    verdict = xb.prove(xb.fuse_reductions(attention("float16(exp(x[i,k] - top))"), "j"))
    assert verdict.status == "proved"
    assert "rounded to float16 before they get their final scale" in str(verdict)
    with pytest.raises(xb.TransformError):
        xb.fuse_reductions(attention("exp(float16(x[i,k] - top))"), "j")


@pytest.mark.device
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_check_tells_a_rounding_too_many(dtype):
    k = kernel(LINE, "f(x) := a[x]*b[x]\no[i] = f(i) - float32(a[i])*b[i]*(1 - 2**-12)", dtype)
    assert xb.check(k).ok
    assert not xb.check(xb.precompute(k, "f", dtype=dtype), bisect=False).ok
