"""Sums that depend on a maximum are formed in its pass, and the core checks their repair."""

from dataclasses import replace

import numpy as np
import pytest

import xfbench as xb
from tests.verify.support import proved
from xfbench.ir.expr import Binary, Call, Const, Select
from xfbench.ir.traverse import rewrite
from xfbench.runtime import interpret
from xfbench.verify import prove_in_process

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")
ROW = "{[j]: 0<=j<n}"
ATTENTION = """import numpy as np
def attention(q, k, v):
    s = q @ k.T * 0.5
    p = np.exp(s - s.max(axis=1, keepdims=True))
    return p / p.sum(axis=1, keepdims=True) @ v"""
IN_C = """void attention(int n, float q[n][4], float k[n][4], float v[n][4], float o[n][4]) {
  for (int i = 0; i < n; i++) {
    float s[n], top = -INFINITY, total = 0;
    for (int j = 0; j < n; j++) {
      s[j] = 0;
      for (int d = 0; d < 4; d++) s[j] += q[i][d] * k[j][d];
      s[j] *= 0.5f;
      top = fmaxf(top, s[j]);
    }
    for (int j = 0; j < n; j++) { s[j] = expf(s[j] - top); total += s[j]; }
    for (int e = 0; e < 4; e++) {
      float sum = 0;
      for (int j = 0; j < n; j++) sum += s[j] * v[j][e];
      o[i][e] = sum / total;
    }
  }
}"""


def text(body, domain=ROW):
    plain = xb.make_kernel(domain, body)
    inputs = [name for name, array in plain.arrays.items() if array.is_input]
    return xb.add_dtypes(plain, dict.fromkeys([*inputs, *plain.scalars], "float32"))


def total(term="exp(x[j] - m)", top="max(j, x[j])"):
    return text(f"<> m = {top}\ns = sum(j, {term})")


def largest_temporary(k):
    shapes = (array.shape for array in k.arrays.values() if array.temporary)
    return max(np.prod([extent.value for extent in shape]) for shape in shapes)


def test_attention_from_numpy_needs_no_scores_and_can_be_scheduled():
    k = xb.from_python(ATTENTION, *[np.ones((3, 4), "float32")] * 3)
    top = next(s for s in k.assignments if "max" in str(s))
    k = xb.fix_parameters(xb.fuse_reductions(k, top.nest[-1], block=8), v_len1=4)
    k = xb.split_iname(k, top.nest[0], 4, outer_tag="g.0", inner_tag="l.0")
    verdict = proved(k, reassociated=True)
    assert largest_temporary(k) == 8
    assert verdict.assumptions == (
        "the running value `base` stays finite, and no term overflows against it",
    )
    assert [o.status for o in verdict.obligations if o.kind == "repair"] == ["assumed"] * 2


def test_attention_from_c():
    k = xb.fuse_reductions(xb.from_c(IN_C), "j", block=8)
    assert largest_temporary(k) == 8
    proved(k)


@pytest.mark.parametrize(
    ("term", "top"),
    [
        ("exp2(beta*(x[j] - m))*w[j]", "max(j, x[j])"),
        ("exp(m - x[j])", "min(j, x[j])"),
        ("(x[j]/m)**2", "max(j, abs(x[j]))"),
        ("exp(x[j] - m) if w[j] > 0 else 0", "max(j, x[j] if w[j] > 0 else -inf)"),
    ],
)
def test_other_repairs_are_derived(term, top):
    proved(xb.fuse_reductions(total(term, top), "j", block=1))


@pytest.mark.device
def test_masks_infinities_and_empty_rows_give_what_the_original_does():
    k = xb.fuse_reductions(total(), "j", block=2)
    inf, nan, lowest = np.inf, np.nan, np.finfo("float32").min
    rows = [
        [-inf, -inf, -inf, 500, 500],
        [lowest] * 3,
        [lowest, lowest, -900],
        [],
        [-inf],
        [1, nan],
    ]
    sums = [xb.run(k, {"x": np.float32(row)})["s"] for row in rows]
    np.testing.assert_allclose(sums, [2, 3, 1, 0, nan, nan])


@pytest.mark.parametrize(
    ("body", "row"),
    [
        ("s = sum(j, (x[j]/m)**2)", [-1, -5, 3]),
        ("s = sum(j, x[j]*m)", [-1, -20, -8]),
        ("s = sum(j, exp(x[j]/0.5 - m/0.5))", [-np.inf, 2, 3]),
        ("s = sum(j, exp(x[j] - m))\nq = sum(j, x[j]/m)", [-1000, -1002]),
    ],
)
def test_terms_do_not_overflow_against_an_early_maximum(body, row):
    k = xb.fuse_reductions(text(f"<> m = max(j, x[j])\n{body}"), "j", block=1)
    proved(k)
    ours, theirs = (interpret(each, {"x": np.float32(row)})["s"] for each in (k, k.states[0]))
    np.testing.assert_allclose(ours, theirs, rtol=1e-5)


def planted(k, statement_id, change):
    """`k`, had the step made a slip in a statement: in its lemma and in its result alike."""

    def slipped(kernel):
        statement = kernel.statement(statement_id)
        value = rewrite(statement.value, change)
        assert value != statement.value
        return kernel.with_statements([replace(statement, value=value)])

    return replace(slipped(k), lemma=replace(k.lemma, kernel=slipped(k.lemma.kernel)))


def turned(node):
    return Binary("-", node.right, node.left) if getattr(node, "op", "") == "-" else node


def one(node):
    return Const(1.0, node.dtype) if isinstance(node, Call) else node


@pytest.mark.parametrize(
    ("statement", "change", "why"),
    [
        ("running_sum_rescale", turned, "is not `exp"),
        ("running_sum_rescale", one, "is not `exp"),
        ("row_sum_value", turned, "is not `exp"),
        ("row_sum_value", lambda x: x.then if isinstance(x, Select) else x, "has no terms"),
        ("base_init", lambda x: Const(-np.inf, x.dtype), "starts from a finite number"),
        ("running_sum_init", lambda x: Const(1.0, x.dtype), "form of a repaired sum"),
        ("running_max_init", lambda x: Const(0.0, x.dtype), "plain form"),
    ],
)
def test_a_wrong_repair_is_not_proved(statement, change, why):
    verdict = prove_in_process(planted(xb.fuse_reductions(total(), "j", 2), statement, change))
    assert verdict.status != "proved"
    assert why in str(verdict)


def test_a_lemma_may_not_assume_more_than_its_kernel():
    k = xb.fuse_reductions(xb.assume(total(), "n >= 1"), "j", 2)
    proved(xb.fix_parameters(k, n=5))
    wider = replace(k, assumptions=total().assumptions)
    assert prove_in_process(wider).status != "proved"


def test_a_later_step_is_judged_against_the_repaired_kernel():
    k = xb.tag_inames(xb.fuse_reductions(total(), "j", 2), "j_outer:g.0")
    assert prove_in_process(k).status != "proved"


@pytest.mark.parametrize(
    ("k", "message"),
    [
        (lambda: total("(x[j] - m)**2"), "No sum over 'j' can be repaired"),
        (lambda: total("exp(m - y[j])"), "No sum over"),
        (lambda: total("y[j]/m", "max(j, abs(x[j]))"), "No sum over"),
        (lambda: total("exp(x[j] - m)*w[j]", "max(j, x[j] if w[j] > 0 else -inf)"), "No sum over"),
        (lambda: total(top="sum(j, x[j])"), "No maximum or minimum runs along 'j'"),
        (lambda: text("m = max(j, x[j])"), "No sum depends on"),
    ],
)
def test_bad_requests(k, message):
    with pytest.raises(xb.TransformError, match=message):
        xb.fuse_reductions(k(), "j")


def test_a_stage_that_reads_the_last_value_of_a_loop_is_refused():
    lines = """
    <> m = max(j, x[j])
    <> s = sum(j, exp(x[j] - m))
    <> t = 1.0
    for p
        <> d = x[p] + s
        t += d {id=add}
    end
    o[q] = x[q]*t
    """
    k = xb.distribute(xb.make_kernel("{[j,p,q]: 0<=j,p,q<n}", lines), "p", "id:add")
    with pytest.raises(xb.TransformError, match="the last iteration of 'p'"):
        xb.fuse_reductions(k, "j")
