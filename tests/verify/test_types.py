"""Types and magnitudes, which the sets of instances do not show."""

from dataclasses import replace

import pytest

import xfbench as xb
from tests.verify.support import kernel, proved, refuted, tampered
from xfbench.ir.expr import Access, Cast, Unary, Var
from xfbench.ir.traverse import rewrite
from xfbench.ir.types import DType
from xfbench.verify import prove_in_process

LINE = "{[i]: 0<=i<n}"
INT32 = DType.INT32


def reads(*dtypes):
    return (Access(name, (Var("i"),), DType(t)) for name, t in zip("ab", dtypes, strict=True))


def summed_as(text, dtypes, term):
    """The update `text`, after a step that makes a sum of `term` of it."""
    template = kernel(LINE, "s[0] += a[i] + b[i] {id=s}", dtypes=dtypes)
    k = xb.update_to_reduction(template, "i")
    total = k.statement("s").value.right
    value = rewrite(k.statement("s").value, lambda node: term if node == total.body else node)
    return tampered(
        kernel(LINE, f"{text} {{id=s}}", dtypes=dtypes),
        "s",
        **{
            **{name: getattr(k.statement("s"), name) for name in ("nest", "domain", "origin")},
            "value": value,
        },
    )


def test_operands_that_were_widened_may_not_be_added_in_their_own_type():
    text, dtypes = "s[0] = s[0] + a[i] + b[i]", {"s": "int32", "a": "int8", "b": "int8"}
    A, B = reads("int8", "int8")
    refuted(summed_as(text, dtypes, Cast(INT32, A + B)), "value")
    proved(summed_as(text, dtypes, Cast(INT32, A) + Cast(INT32, B)))


def test_an_unsigned_operand_is_widened_before_it_is_negated():
    text, dtypes = "s[0] = s[0] + b[i] - a[i]", {"s": "int32", "a": "uint8", "b": "int32"}
    A, B = reads("uint8", "int32")
    refuted(summed_as(text, dtypes, B + Cast(INT32, Unary("-", A))), "value")
    proved(summed_as(text, dtypes, B + Unary("-", Cast(INT32, A))))


@pytest.mark.parametrize("typed_later", [False, True])
def test_a_fixed_scalar_keeps_its_type(typed_later):
    dtypes = {"a": "int8"} if typed_later else {"a": "int8", "w": "int32"}
    k = xb.make_kernel(LINE, "o[i] = w*a[i]", dtypes=dtypes)
    k = xb.fix_parameters(xb.add_dtypes(k, {"w": "int32"}) if typed_later else k, w=100)
    proved(k)
    assert k.types["o"] == k.reference.types["o"] == "int32"


def test_a_fixed_scalar_is_a_plain_number_where_its_type_makes_no_difference():
    k = xb.make_kernel(
        LINE, "o[i] = w*a[i] if m > 0 else 0", dtypes={"a,w": "float32", "m": "int8"}
    )
    assert "0.5*a[i] if 1 > 0" in str(xb.fix_parameters(k, w=0.5, m=1))


@pytest.mark.parametrize(("wide", "narrow"), [("int32", "int8"), ("int64", "int32")])
def test_a_narrow_copy_is_run_on_numbers_that_it_cannot_hold(wide, narrow):
    k = kernel(LINE, "f(j) := a[j]\no[i] = f(i)", dtypes={"a": wide})
    refuted(xb.precompute(k, "f", "i", dtype=narrow), "value")


@pytest.mark.parametrize("value", ["1e-9*o[i] + a[i]", "1e-30*(o[i] + a[i])"])
def test_a_small_difference_is_told_from_rounding(value):
    refuted(xb.reverse(kernel(LINE, f"o[i+1] = {value}", "float64"), "i"), "dependence")


@pytest.mark.parametrize(("cell", "term"), [("uint8", "int16"), ("uint32", "int32")])
def test_a_sum_may_be_formed_in_a_wider_type_than_it_is_stored_in(cell, term):
    k = kernel(LINE, "s[0] += a[i]", dtypes={"s": cell, "a": term})
    proved(xb.update_to_reduction(k, "i"))


def test_a_wider_buffer_does_not_wrap_as_its_array_did():
    text = "<{}> s = 0\nfor i\ns += a[i]\nend\no[0] = s + 1000*b[0]"
    k, wide = (kernel(LINE, text.format(t), dtypes={"a,b": "int16"}) for t in ("uint8", "int16"))
    assert prove_in_process(replace(wide, typing=k.typing, earlier=k.states)).status == "refuted"


def test_a_power_that_is_a_fraction_does_not_survive_an_integer_copy():
    k = kernel(LINE, "f(j) := 2**(j - 3)\no[i] = (f(i) + 1)*a[i]", dtypes={"a": "float64"})
    refuted(xb.precompute(k, "f", "i", dtype="int32"), "value")


@pytest.mark.parametrize("index", ["f(i)", "f(i) + 1"])
def test_an_index_may_be_simplified_on_one_side_alone(index):
    k = kernel(LINE, f"f(p) := b[p] + b[p]\no[i] = x[{index}]", dtypes={"b": "int32"})
    proved(xb.precompute(k, "f", "i"))


@pytest.mark.parametrize(("slope", "is_proved"), [(2, True), (40503, False)])
def test_a_function_of_the_loops_in_32_bits_must_fit_them(slope, is_proved):
    k = kernel(LINE, f"f(p) := {slope}*p\no[2*i+1] = f(i) % 1000")
    verdict = prove_in_process(xb.precompute(k, "f", "i", dtype="int32"))
    assert (verdict.status == "proved") == is_proved


def test_a_sum_in_a_wider_type_does_not_wrap_as_the_original_does():
    mine = kernel(LINE, "s[0] = sum(i, int32(a[i]))", dtypes={"a": "int8", "s": "int32"})
    text = "<int8> t = 0\nt += a[i]\ns[0] = t"
    reference = kernel(LINE, text, dtypes={"a": "int8", "s": "int32"})
    assert xb.prove(mine, against=reference).status != "proved"


def test_a_sum_in_more_precision_rounds_otherwise():
    k = kernel(LINE, "<float64> t = 0\nt += a[i]\ns[0] = t", dtypes={"a,s": "float32"})
    verdict = xb.prove(k, against=kernel(LINE, "s[0] = sum(i, a[i])", dtypes={"a,s": "float32"}))
    assert verdict.summary == "proved up to reassociation"


def test_an_ill_typed_kernel_is_never_proved():
    k = kernel(LINE, "o[i] = a[i] + b[i] {id=s}", dtypes={"a,b": "int8"})
    lying = tampered(
        k, "s", value=Access("a", (Var("i"),), DType.INT32) + Access("b", (Var("i"),), DType.INT8)
    )
    assert "ill-formed" in prove_in_process(lying).reason
