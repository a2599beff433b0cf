import json

import pytest

import xfbench as xb
from tests.transforms.verdicts import assert_refuted, assert_right, kernel

pytestmark = pytest.mark.device

LINE = "{[i]: 0<=i<n}"
CUBE = "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}"
hoist = xb.hoist_invariant_multiplicative_terms_in_sum_reduction
extract = xb.extract_multiplicative_terms_in_sum_reduction_as_subst


def value(k):
    return str(k.statements[-1].value)


@pytest.mark.parametrize(
    ("text", "template", "parameters", "expected"),
    [
        ("a[i]*a[i] + a[i+1]*a[i+1]", "a[p]*a[p]", "p", "f(i) + f(i + 1)"),
        ("b[i]*3*a[i]", "a[p]*b[p]", "p", "f(i)*3"),
        ("a[i+3] - a[2*i+1]", "a[p+1]", "p", "f(i + 2) - f(2*i)"),
        ("5*b[i]**2 + 7*b[i]**2", "alpha*b[i]**2", "alpha", "f(5) + f(7)"),
    ],
)
def test_extract_subst(text, template, parameters, expected):
    k = xb.extract_subst(kernel(LINE, f"o[i] = {text}"), "f", template, parameters)
    assert value(k) == expected
    assert_right(k)
    assert not xb.expand_subst(k).rules


def test_a_rule_can_hold_a_reduction():
    k = xb.extract_subst(kernel(CUBE, "o[i,j] = j*sum(k, a[i,k])"), "f", "sum(k, a[p,k])", "p")
    assert value(k) == "j*f(i)"
    assert_right(xb.precompute(k, "f"))


def test_expand_subst_keeps_a_rule_that_is_still_used():
    k = kernel(LINE, "f(p) := 2*a[p]\n o[i] = f(i)\n q[i] = f(i+1)")
    k = xb.expand_subst(k, within="writes:q")
    assert (value(k), list(k.rules)) == ("2*a[i + 1]", ["f"])


def test_assignment_to_subst():
    k = kernel("{[i,j]: 0<=i<=n and 0<=j<n}", "<>t[i] = 2*a[i]\n o[j] = t[j] + t[j+1]")
    k = xb.assignment_to_subst(k, "t")
    assert str(k.rules["t_subst"]) == "t_subst(i_0) := 2*a[i_0]"
    assert "t" not in k.arrays
    assert_right(k)
    k = xb.assignment_to_subst(kernel(LINE, "<>s = a[i] + i\n o[i] = s*s"), "s", "i")
    assert value(k) == "s_subst(i)*s_subst(i)"
    assert_right(k)


@pytest.mark.parametrize("bound", ["0<=i+3<n", "0<=i<n and (i+3) mod 2 = 0", "0<=i+i<n and 1+1<=n"])
def test_the_first_rule_is_used_however_the_bounds_are_written(bound):
    k = kernel(f"{{[i]: {bound}}}", "<>t[i+3] = 2*a[i+3]\n o[i+3] = t[i+3] + 1")
    k = xb.assignment_to_subst(k, "t")
    assert "t" not in k.arrays
    assert_right(k)


def test_recomputing_from_what_has_changed_is_refuted():
    k = kernel(LINE, "<>t = a[i]\n a[i] = 0 {id=clear}\n o[i] = t {dep=clear}")
    assert_refuted(xb.assignment_to_subst(k, "t"))


@pytest.mark.parametrize("op", ["sum", "max"])
def test_splitting_a_reduction(op):
    k = kernel("{[j,k]: 0<=k<=j<n}", f"o[0] = {op}([j,k], a[j,k])")
    inward = xb.split_reduction_inward(k, "j")
    assert value(inward) == f"{op}(k, {op}(j, a[j, k]))"
    assert_right(inward)
    assert_right(xb.split_reduction_outward(xb.split_iname(k, "k", 3), "k_outer"))


def test_two_stages_by_hand():
    k = xb.split_iname(kernel(LINE, "o[0] = sum(i, a[i])"), "i", 4)
    k = xb.reduction_arg_to_subst_rule(xb.split_reduction_outward(k, "i_inner"), "i_inner")
    assert value(k) == "sum(i_inner, red_i_inner_arg(i_inner))"
    k = xb.precompute(
        k, "red_i_inner_arg", "i_inner", temporary_address_space="global", default_tag="g.0"
    )
    assert_right(k)


def test_hoisting_and_naming_factors():
    k = hoist(kernel(CUBE, "o[i] = sum([j,k], a[i,j]*b[j,k]*w[j]*x[k])"), "k")
    assert value(k) == "sum(j, a[i, j]*w[j]*sum(k, b[j, k]*x[k]))"
    named = extract(k, None, "f", "j", lambda factor: "a[" not in str(factor))
    assert value(named) == "sum(j, a[i, j]*f(j))"
    recorded = json.loads(json.dumps(named.history[-1].arguments))
    assert recorded["terms_filter"] == ["w[j]", "sum(k, b[j, k]*x[k])"]
    assert extract(k, **recorded).fingerprint == named.fingerprint
    assert extract(k, None, "f", "j").fingerprint == named.fingerprint
    assert_right(xb.precompute(named, "f", "j"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("o[i] += a[i,j]", "o[i] + sum(j, a[i, j])"),
        ("o[i] = 0\n o[i] += a[i,j]", "sum(j, a[i, j])"),
        ("o[i] = max(o[i], a[i,j])", "max(o[i], max(j, a[i, j]))"),
    ],
)
def test_update_to_reduction(text, expected):
    k = xb.update_to_reduction(kernel("{[i,j]: 0<=i<n and 0<=j<m}", text), "j")
    assert value(k) == expected
    assert_right(k)


def test_a_running_total_that_is_read_is_no_reduction():
    k = kernel("{[i,j]: 0<=i,j<n}", "s[i] += a[i,j]\n o[i,j] = s[i]")
    assert_refuted(xb.update_to_reduction(k, "j", within="writes:s"))


@pytest.mark.both_drivers
@pytest.mark.parametrize(
    ("domain", "text", "size", "groups"),
    [
        (LINE, "o[0] = sum(i, a[i]*b[i])", 5, 3),
        ("{[i]: -3<=i<n}", "o[0] = 1 + min(i, a[i+3])", 2, 7),
        ("{[r,i]: 0<=r<m and 0<=i<n}", "o[r] = sum(i, a[r,i])", 4, 2),
        ("{[r,i]: 0<=r<m and 0<=i<n}", "o[0] = sum([r,i], a[r,i])", 4, 1),
    ],
)
def test_parallelize_reduction(domain, text, size, groups):
    k = xb.parallelize_reduction(kernel(domain, text), "i", size, groups)
    assert xb.generate_opencl(k).count("__kernel") == 2
    assert_right(k)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda k: xb.extract_subst(k, "a", "x[p]", "p"), "already in use"),
        (lambda k: xb.extract_subst(k, "f", "x[p] + 1", "p"), "Nothing"),
        (lambda k: xb.extract_subst(k, "f", "x[k]", "p"), "does not mention 'p'"),
        (lambda k: xb.extract_subst(k, "f", "x[", "p"), r"\^"),
        (lambda k: xb.precompute(k, "f"), "no rule named 'f'"),
        (lambda k: xb.split_reduction_inward(k, "i"), "No reduction runs over 'i'"),
        (lambda k: xb.split_reduction_outward(k, []), "at least one"),
        (lambda k: hoist(k, "j"), "is a max, not a sum"),
        (lambda k: extract(k, None, "f", "k", ["y[k]"]), "no factor named"),
        (lambda k: extract(k, None, "f", "k", lambda factor: False), "None of the factors"),
        (lambda k: xb.assignment_to_subst(k, "x"), "No assignment to 'x'"),
        (lambda k: xb.update_to_reduction(k, "i"), "not an update"),
        (lambda k: xb.parallelize_reduction(k, "k", 0), "at least 1"),
        (lambda k: xb.parallelize_reduction(k, "i"), "No reduction"),
    ],
)
def test_refusals(step, message):
    with pytest.raises(xb.Error, match=message):
        step(kernel(CUBE, "o[i] = sum(k, a[i,k]*x[k]) + max(j, b[j])"))


def test_a_rule_keeps_the_type_of_its_temporary():
    k = kernel(LINE, "<int8> t = 100*a[i]\n o[i] = t*a[i]")
    assert_right(xb.assignment_to_subst(k, "t"))


def test_a_running_total_cannot_become_a_rule():
    k = xb.realize_reduction(kernel(CUBE, "o[i] = sum(k, a[i,k])"))
    with pytest.raises(xb.TransformError, match="several assignments or iterations"):
        xb.assignment_to_subst(k, "acc_k")


def test_a_factor_that_is_fetched_anew_stays_in_the_sum():
    k = xb.add_prefetch(kernel(CUBE, "o[i] = sum(k, w[i]*a[i,k]*b[k])"), "a")
    k = hoist(k, "k")
    assert value(k) == "w[i]*sum(k, a_fetch*b[k])"
    assert_right(k)


def test_an_update_keeps_its_wide_accumulator_as_a_reduction():
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[0] += a[i]", dtypes={"a": "int8", "o": "int32"})
    k = xb.parallelize_reduction(xb.update_to_reduction(k, "i"), "i", group_size=4, groups=3)
    assert xb.prove(k).status == "proved"


def test_a_loop_bound_cannot_be_double_buffered():
    k = xb.make_kernel(["{[r]: 0<=r<n}", "{[e]: 0<=e<m}"], "<> m = c[r]\no[r] = sum(e, g[e])")
    with pytest.raises(xb.TransformError, match="condition or bound"):
        xb.double_buffer(k, "m", ahead=False)


@pytest.mark.parametrize(
    ("term", "types", "hoisted"),
    [
        ("c[i]*a[k]", ("int32", "int64"), "c[i]*sum(k, int64(a[k]))"),
        ("c[i]*a[k]", ("float32", "complex64"), "c[i]*sum(k, a[k])"),
        ("a[i]*a[k]*c[i]", ("int8", "float32"), "c[i]*sum(k, float32(a[i]*a[k]))"),
    ],
)
def test_hoisting_keeps_the_type_that_a_sum_is_done_in(term, types, hoisted):
    dtypes = dict(zip("ac", types, strict=True))
    k = kernel("{[i,k]: 0<=i,k<n}", f"o[i] = sum(k, {term})", dtypes=dtypes)
    k = xb.hoist_invariant_multiplicative_terms_in_sum_reduction(k, "k")
    assert str(k.statements[0].value) == hoisted
    assert xb.prove(k).status == "proved"


def test_an_update_is_regrouped_in_its_own_type():
    k = kernel("{[i]: 0<=i<n}", "s[0] = s[0] + a[i] - b[i]", dtypes={"a": "int8", "b": "uint8"})
    total = xb.update_to_reduction(k, "i").statements[0].value
    assert str(total).count("int32(") == 2


@pytest.mark.parametrize("term", ["a[i] - b[i]", "sum(k, a[k]) - 2*i + 1"])
def test_a_bracket_in_an_update_keeps_its_narrower_type(term):
    k = kernel("{[i,k]: 0<=i,k<n}", f"s[0] += {term}", dtypes={"a": "int8", "s": "int64"})
    assert xb.prove(xb.update_to_reduction(k, "i")).status == "proved"


@pytest.mark.parametrize(("value", "template"), [("g[f(i)]", "g[e]"), ("f(i) // 2", "e // 2")])
def test_an_integer_that_is_stored_as_a_float_is_an_integer_argument(value, template):
    options = {"dtypes": {"ix": "int32"}, "shapes": {"g": "8"} if "g" in value else {}}
    k = xb.make_kernel(LINE, f"f(p) := ix[p]\no[i] = {value}", **options)
    k = xb.extract_subst(xb.precompute(k, "f", dtype="float64"), "h", template, ["e"])
    assert k.rules["h"].parameter_types == ("int32",)
    assert xb.check(xb.precompute(k, "h")).ok
