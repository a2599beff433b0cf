"""Reductions with the user's own operator on tuples."""

from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from tests.verify.support import proved
from xfbench.verify import prove_in_process

WELFORD = """welford(n1, a, s1, n2, b, s2) := (
    n1 + n2, a + (b - a)*n2/{0}, s1 + s2 + (b - a)**2*n1*n2/{0})
<> count, mean[i], <> squares = reduce(welford, k, (1.0f, x[i,k], 0.0f), (0, 0, 0))
variance[i] = squares/count"""


def moments(divisor="max(n1 + n2, 1)"):
    domain = "{[k,i]: 0<=i<m and 0<=k<n}"
    return xb.make_kernel(domain, WELFORD.format(divisor), dtypes={"x": "float32"})


def pairs(operator, start="(0, 0)"):
    body = f"f(a, b, c, d) := {operator}\np, q = reduce(f, k, (x[k], y[k]), {start})"
    return xb.make_kernel("{[k]: 0<=k<n}", body, dtypes={"x,y": "int32"})


@pytest.mark.device
def test_welford_on_a_group_to_a_row():
    k = xb.parallelize_reduction(xb.tag_inames(moments(), "i:g.0"), "k", 16, groups=1)
    assert "associative and commutative" in xb.prove(k).assumptions[0]
    x = np.random.default_rng(0).normal(1000, 1, (3, 37)).astype("float32")
    out = xb.run(k, {"x": x})
    assert out["variance"].dtype == np.float32
    np.testing.assert_allclose(out["variance"], x.var(axis=1, dtype="float64"), rtol=1e-3)


@pytest.mark.device
def test_a_fold_takes_its_terms_in_order():
    out = xb.run(pairs("(a*c, b*c + d)", "(1, 0)"), {"x": [10, 10, 10], "y": [1, 2, 3]})
    assert (out["p"], out["q"]) == (1000, 123)


@pytest.mark.parametrize(
    ("k", "why"),
    [
        (lambda: pairs("(a*c, b*c + d)", "(1, 0)"), "combining b with a gives"),
        (lambda: pairs("(a + c, b + d)", "(0, 1)"), "two starts"),
        (lambda: pairs("(a + c, b + d + a*a*c*c)"), "first gives"),
        (lambda: moments("(n1 + n2)"), "combine to (0, nan, nan)"),
    ],
)
def test_an_operator_that_is_seen_to_break_a_law_is_refuted(k, why):
    verdict = prove_in_process(xb.parallelize_reduction(k(), "k", 3, 2))
    assert verdict.status == "refuted"
    assert why in str(verdict)


@pytest.mark.parametrize(
    ("operator", "term", "is_lawful"),
    [
        ("a*0.99999f + b", "x[k]", False),
        ("a*0.5f + b", "x[k]*1e-5f", False),
        ("sqrt(a*a + b*b)", "x[k]*1e-5f", True),
    ],
)
def test_a_slight_fault_of_an_operator_is_not_taken_for_rounding(operator, term, is_lawful):
    body = f"f(a, b) := {operator}\ns = reduce(f, k, {term}, 0)"
    k = xb.make_kernel("{[k]: 0<=k<n}", body, dtypes={"x": "float32"})
    verdict = prove_in_process(xb.parallelize_reduction(k, "k", 2, 1))
    assert (verdict.status == "proved") == is_lawful


def test_a_fold_may_start_from_a_negative_single():
    body = "f(a, b) := max(a, b)\ns = reduce(f, k, x[k], -1e30f)"
    k = xb.make_kernel("{[k]: 0<=k<n}", body, dtypes={"x": "float32"})
    proved(xb.parallelize_reduction(k, "k", 2, 1))


def test_each_term_and_each_component_is_accounted_for():
    k = xb.parallelize_reduction(pairs("(a + c, b + d + a*c)"), "k", 3, 2)
    proved(k, reassociated=True)

    def planted(change):
        lemma = replace(k.lemma, kernel=k.lemma.kernel.with_statements(change(k.lemma.kernel)))
        return prove_in_process(replace(k.with_statements(change(k)), lemma=lemma)).status

    def first_only(kernel, names):
        copies = (s for s in kernel.assignments if getattr(s.value, "name", "") in names)
        return [replace(s, value=replace(s.value, indices=s.target.indices)) for s in copies]

    assert planted(lambda kernel: first_only(kernel, ["p_f_share", "q_f_share"])) == "refuted"
    assert planted(lambda kernel: first_only(kernel, ["q_f_share"])) == "refuted"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("f(a, b, c) := (a, b)\np, q = reduce(f, k, (1, 2), (0, 0))", "must take 4"),
        ("f(a, b) := a + b\np = reduce(f, k, x[k])", "A fold is written"),
        ("f(a, b) := a + b\np, q = reduce(f, k, x[k], 0)", "there are 2 targets"),
        ("f(a, b) := a + b\np = 1 + reduce(f, k, x[k], 0)", "the whole right-hand side"),
        ("f(a, b) := a + b\np[k] = reduce(f, k, x[k], 0)", "already runs here"),
        ("f(a, b) := a + k\np = reduce(f, k, x[k], 0)", "Only the terms"),
    ],
)
def test_mistakes(body, message):
    with pytest.raises(xb.ParseError, match=message):
        xb.make_kernel("{[k]: 0<=k<n}", body)


def test_a_kernel_that_is_right_only_with_its_tags_is_not_refuted_after_a_fold():
    body = """f(a, b, c, d) := (a + c, b + d + a*c)
    <> s[i] = sum(j, x[i,j])
    y[i,q] = x[i,q]*s[i]
    u, v = reduce(f, k, (z[k], z[k]), (0, 0))"""
    domains = ["{[i,j,q]: 0<=i<n and 0<=j,q<8}", "{[k]: 0<=k<n}"]
    k = xb.fuse_rows(xb.make_kernel(domains, body, dtypes={"x,z": "int32"}), "i", items=4)
    proved(k)
    assert prove_in_process(xb.parallelize_reduction(k, "k", 3, groups=1)).status == "unknown"
