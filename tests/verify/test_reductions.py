"""Sums in any order, trees, scans and hoisting."""

from dataclasses import replace

import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups, proved, refuted, remedy, tampered, unknown
from xfbench.gallery.dg import dg_divergence, dg_schedule
from xfbench.ir.expr import Reduce, Select
from xfbench.ir.traverse import rewrite
from xfbench.verify import prove_in_process

hoist = xb.hoist_invariant_multiplicative_terms_in_sum_reduction
SQUARE = "{[i,j,k]: 0<=i,j,k<n}"
FORMS = ["c[i,j] = sum(k, a[i,k]*b[k,j])", "c[i,j] += a[i,k]*b[k,j]", "c[i,j] -= a[i,k]*b[k,j]"]


@pytest.mark.parametrize("text", FORMS)
def test_reassociation_is_claimed_only_where_the_order_changes(text):
    k = kernel(SQUARE, text, "float32")
    proved(k, reassociated=False)
    k = xb.split_iname(k, "k", 4)
    proved(xb.prioritize_loops(k, "k_outer,i,j,k_inner"), reassociated=False)
    proved(xb.prioritize_loops(k, "k_inner,k_outer"), reassociated=True)
    assert "up to reassociation" in str(proved(xb.reverse(k, "k_inner")))


@pytest.mark.parametrize("op", ["sum", "product", "min", "max", "any", "all"])
@pytest.mark.parametrize("width", [1, 5, 256])
def test_trees(op, width):
    k = kernel("{[i,k]: 0<=i<m and 0<=k<n}", f"o[i] = {op}(k, a[i,k])")
    proved(xb.split_iname(k, "k", width, inner_tag="l.0"))


@pytest.mark.parametrize(("length", "tags"), [("n", {}), (5, {"i": "l.0"}), (256, {"i": "l.0"})])
def test_scans(length, tags):
    k = kernel(f"{{[i,k]: 0<=i<{length} and 0<=k<=i}}", "o[i] = sum(k, a[k])")
    k = xb.realize_reduction(xb.tag_inames(k, tags) if tags else k, force_scan=True)
    proved(k, reassociated=bool(tags))


def test_two_launches():
    proved(xb.parallelize_reduction(kernel("{[k]: 0<=k<n}", "o[0] = sum(k, a[k])"), "k"), True)


@pytest.mark.parametrize(
    "value",
    [
        "sum([j,k], w[i]*a[j,k]*v[j])",
        "sum([j,k], 2*a[j,k]*(i + 1))",
        "sum([j,k], -w[i]*a[j,k])",
        "sum([j,k], w[i])",
        "sum([j,k], v[j]*w[k])",
        "w[i]*sum(j, v[j]*sum(k, w[i]*v[j]*a[j,k]))",
    ],
)
def test_hoisting(value):
    k = hoist(kernel(SQUARE, f"o[i] = {value}", "float32"), "k")
    proved(k, reassociated=True)
    proved(on_groups(hoist(k, "j"), "i"), reassociated=True)


def test_a_hoisted_factor_must_still_see_its_write():
    k = kernel("{[i,k]: 0<=i,k<n}", "w[i+1] = sum(k, w[i]*a[k])")
    proved(hoist(k, "k"))
    refuted(xb.reverse(hoist(k, "k"), "i"), "dependence")


def test_a_term_with_an_affine_part_is_kept_whole():
    proved(xb.split_iname(kernel("{[i,k]: 0<=i,k<n}", "o[i] = sum(k, x[k] + i)"), "i", 64), False)


def test_operands_may_change_places():
    k = kernel("{[i]: 0<=i<n}", "o[i] = b[i]*3*a[i] + c[i] + d[i]")
    proved(xb.extract_subst(k, "f", "a[p]*b[p]", "p"), reassociated=True)
    proved(xb.extract_subst(k, "g", "d[p] + c[p]", "p"), reassociated=True)


def test_a_shared_accumulator_is_refuted_until_it_is_privatized():
    k = xb.realize_reduction(kernel("{[i,k]: 0<=i<n and 0<=k<m}", "o[i] = sum(k, a[i,k])"))
    k = xb.prioritize_loops(k, "k,i")
    found = refuted(k, "duplicate")
    assert found.sizes == {"n": 2, "m": 1}
    assert "Privatize `acc_k` over `i`" in remedy(k)
    proved(xb.privatize_temporaries_with_inames(k, "i"))


def test_updates_may_be_reordered_only_between_the_reads_of_their_cell():
    k = kernel("{[i,j]: 0<=j<i<n}", "x[i] -= L[i,j]*x[j]", "float64")
    proved(xb.reverse(k, "j"), reassociated=True)
    proved(xb.prioritize_loops(k, "j,i"), reassociated=False)
    assert refuted(xb.reverse(k, "i"), "dependence").sizes == {"n": 3}


def test_a_running_sum_may_not_be_reordered():
    k = kernel("{[i]: 0<=i<n}", "<> s = 0\nfor i\ns += a[i]\no[i] = s\nend")
    refuted(xb.reverse(k, "i"), "dependence")


def test_updates_that_round_to_integers_are_no_reduction():
    k = kernel("{[i]: 0<=i<n}", "o[0] += 5*a[i]", "float64", dtypes={"o": "int32"})
    assert xb.prove(xb.reverse(k, "i")).status != "proved"


@pytest.mark.parametrize(
    "text", ["o[i] += a[i,j]", "o[i] = 0\no[i] += a[i,j]", "o[i] = max(o[i], a[i,j])"]
)
def test_an_update_may_become_a_reduction(text):
    k = xb.update_to_reduction(kernel("{[i,j]: 0<=i<n and 0<=j<m}", text), "j")
    proved(xb.split_iname(k, "j", 8, inner_tag="l.0"), reassociated=True)


@pytest.mark.parametrize(
    "options", [{}, {"init_expression": "0", "store_expression": "base + buffer"}]
)
def test_a_buffer_that_is_loaded_and_stored_in_every_round(options):
    k = xb.split_iname(xb.reverse(kernel(SQUARE, FORMS[1]), "k"), "k", 4)
    k = xb.prioritize_loops(k, "k_outer,i,j,k_inner")
    proved(xb.buffer_array(k, "c", ["k_inner"], **options), reassociated=True)


@pytest.mark.parametrize("rules", [False, True])
def test_the_flagship(rules):
    proved(dg_schedule(dg_divergence(rules=rules), E=7, W=12, TI=5, TJ=3), reassociated=True)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_a_tiled_contraction(target):
    proved(xb.tile_contraction(kernel(SQUARE, FORMS[0], "float32"), target=target))


def test_a_reduction_in_a_branch_of_a_wider_type():
    text = "o[i] = max(k, a[i,k]) if i < 2 else b[i]"
    proved(kernel("{[i,k]: 0<=i,k<n}", text, "float32", dtypes={"b": "float64"}))


def test_a_condition_on_an_empty_reduction():
    k = kernel("{[i,k]: 0<=i<4 and 0<=k<n}", "o[i] = 2 if any(k, a[i,k] > 0) else 3")
    proved(xb.fix_parameters(k, n=0))


def test_a_scaling_before_the_updates():
    k = kernel(SQUARE, "c[i,j] = 2*c[i,j]\nc[i,j] += a[i,k]*b[k,j]")
    proved(xb.reverse(k, "k"), reassociated=True)
    proved(xb.update_to_reduction(k, "k"))


@pytest.mark.parametrize(
    "update",
    [
        "s[0] ^= a[i,j]",
        "s[0] |= a[i,j]",
        "s[0] &= a[i,j]",
        "s[0] = a[i,j] if s[0] < a[i,j] else s[0]",
    ],
)
def test_other_updates_in_any_order(update):
    k = kernel("{[i,j]: 0<=i,j<n}", update, dtypes={"s": "int32"})
    proved(xb.interchange(k, "i", "j"), reassociated=True)
    proved(xb.make_atomic(on_groups(k, "i")), reassociated=True)
    refuted(on_groups(k, "i"), "race")


def test_a_repeated_term_cancels_in_an_exclusive_or():
    def twice(op):
        k = kernel(
            ["{[i]: 0<=i<n}", "{[j]: 0<=j<2}"],
            f"s[0] {op}= a[i] {{id=u}}\no[j] = 1",
            dtypes={"s": "int32"},
        )
        return xb.add_inames_to_insn(k, "j", "id:u")

    proved(twice("|"))
    refuted(twice("^"), "duplicate")


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("s[0] = hypot(s[0], a[i,j])", "unknown"),
        ("<> t = s[0] + a[i,j]\ns[0] = t", "proved"),
        ("s[0] = s[0]/2 + a[i,j]", "refuted"),
        ("s[0] = hypot(s[0], a[i,j])\no[i,j] = s[0]", "refuted"),
    ],
)
def test_a_fold_that_is_too_large_to_run_is_refuted_only_if_its_order_matters(text, status):
    k = xb.interchange(kernel("{[i,j]: 0<=i,j<500}", text, "float64"), "i", "j")
    assert prove_in_process(k).status == status


@pytest.mark.parametrize(
    "text", ["if a[i,j] > s[0]: s[0] = a[i,j]", "s[0] = fma(a[i,j], a[j,i], s[0])"]
)
def test_updates_in_other_words(text):
    k = kernel("{[i,j]: 0<=i,j<n}", text, "float32")
    proved(xb.interchange(k, "i", "j"), reassociated=True)
    refuted(on_groups(k, "i"), "race")


def test_a_maximum_by_if_is_not_made_safe_by_an_atomic_write():
    k = kernel("{[i]: 0<=i<n}", "if a[i] > s[0]: s[0] = a[i] {atomic}")
    assert prove_in_process(on_groups(k, "i")).status != "proved"


def without_its_test(node):
    return node.then if isinstance(node, Select) else node


@pytest.mark.parametrize("factor", ["w[j]", "w[ix[j]]"])
@pytest.mark.parametrize("guard", ["", "if d[0] > 0: "])
@pytest.mark.parametrize(("least", "proved"), [(0, False), (1, True)])
def test_a_factor_hoisted_from_an_empty_sum_may_be_unwritten(factor, guard, least, proved):
    k = xb.make_kernel(
        "{[j,k,p]: 0<=j,p<4 and 0<=k<m}",
        f"if m > 0: <> w[p] = b[p]\n{guard}o = sum([j,k], a[j,k]*{factor})",
        dtypes={"a,b": "float32", "d": "int32"} if guard else {"a,b": "float32"},
        assumptions=f"m >= {least}",
    )
    assert xb.prove(k).status == "proved"
    k = xb.hoist_invariant_multiplicative_terms_in_sum_reduction(k, "k")
    assert xb.prove(k).status == "proved"
    k = tampered(k, k.statements[-1].id, value=lambda value: rewrite(value, without_its_test))
    assert (xb.prove(k).status == "proved") == proved


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("s[0] = s[0] + a[i,j] if a[i,j] > 0 else s[0]", "proved"),
        ("<> t = a[i,j]*s[0]\n<> u = t*a[j,i]\ns[0] = u", "proved"),
        ("<> t = max(s[0], a[i,j])\ns[0] = t", "proved"),
        ("<> t = s[0] + a[i,j]\ns[0] = t\no[i,j] = t", "refuted"),
        ("<> t = s[0] + a[i,j]\ns[0] = 2*s[0]\ns[0] = t + s[0]", "refuted"),
        ("<int8> t = s[0] + a[i,j]\ns[0] = t if t > 0 else 3", "refuted"),
    ],
)
def test_an_update_in_other_words(text, status):
    k = kernel("{[i,j]: 0<=i,j<n}", f"for i, j\n{text}\nend", dtypes={"s": "int32"})
    assert prove_in_process(xb.interchange(k, "i", "j")).status == status


def hoisted_blindly(domain, factor, before=""):
    """A step that takes a factor out of a sum, and does not ask whether that has terms."""
    text = f"for i\n{before}\no[i] = sum(j, a[j]*({factor})) {{id=s}}\nend"
    k = kernel(domain, text, "float64")
    total = k.statement("s").value
    return tampered(k, "s", value=total.body.right * replace(total, body=total.body.left))


@pytest.mark.parametrize(
    ("factor", "before"), [("1.0/i", ""), ("log(1.0*i)", ""), ("r", "<> r = a[0]/i")]
)
def test_a_factor_that_may_be_infinite_stays_inside_a_sum_that_may_be_empty(factor, before):
    found = refuted(hoisted_blindly("{[i,j]: 0<=i<n and 0<=j<i}", factor, before), "value")
    assert (found.sizes, found.element) == ({"n": 1}, (0,))
    proved(hoisted_blindly("{[i,j]: 0<=i<n and 0<=j<=i}", factor, before))


def test_a_factor_that_is_finite_may_leave_an_empty_sum():
    proved(hoisted_blindly("{[i,j]: 0<=i<n and 0<=j<i}", "b[i]/2 + r**2", "<> r = 3*a[i]"))


def test_data_may_empty_a_sum():
    unknown(
        hoisted_blindly("{[i,j]: 0<=i<n and 0<=j<last}", "1/(b[i] - 77)", "<int32> last = c[i]")
    )


@pytest.mark.parametrize(
    ("start", "dtype", "status"),
    [
        ("", "float32", "refuted"),
        ("m[0] = a[0]", "float32", "refuted"),
        ("m[0] = 0", "float32", "proved"),
        ("m[0] = -inf", "float32", "proved"),
        ("", "int32", "proved"),
    ],
)
def test_a_maximum_that_starts_at_minus_infinity_loses_a_nan(start, dtype, status):
    k = kernel("{[i]: 0<=i<n}", f"{start}\nm[0] = max(m[0], a[i]) {{id=s}}", dtypes={"a,m": dtype})
    k = xb.update_to_reduction(k, "i")
    k = tampered(k, "s", value=lambda value: rewrite(value, from_infinity))
    assert prove_in_process(k).status == status


def from_infinity(node):
    return replace(node, op="max") if isinstance(node, Reduce) else node


def test_a_maximum_from_its_first_element_keeps_a_nan():
    mine = kernel("{[i]: 1<=i<=n}", "<> m = a[0]\nm = max(m, a[i])\ns[0] = m", "float32")
    reference = kernel("{[i]: 0<=i<=n}", "s[0] = max(i, a[i])", "float32")
    assert xb.prove(mine, against=reference).status == "refuted"


def test_a_choice_keeps_a_nan_only_as_its_start():
    step = "{0} = {1} if {1} > {0} else {0}".format
    reference = kernel("{[i]: 0<=i<=n}", step("m[0]", "a[i]"), dtypes={"a,m": "float32"})
    text = "\n".join(["<> r = a[0]", step("r", "a[i]"), step("m[0]", "r")])
    mine = kernel("{[i]: 1<=i<=n}", text, dtypes={"a,m": "float32"})
    assert xb.prove(mine, against=reference).status != "proved"
