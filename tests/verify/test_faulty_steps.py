"""The proof trusts no transformation: here steps lie about what they did."""

from dataclasses import replace

import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups, proved, refuted, tampered, unknown
from xfbench.ir.expr import Access, Binary, Const, Constraint, Reduce, Var, compare, literal
from xfbench.ir.statement import Origin
from xfbench.ir.traverse import rewrite, substitute
from xfbench.ir.types import DType
from xfbench.verify import prove_in_process

I, K = Var("i"), Var("k")  # noqa: E741


def copy():
    return kernel("{[i]: 0<=i<n}", "o[i] = 2*a[i] + b[i] {id=s}", shapes={"a,b,o": "n+1"})


def total(text="o[i] = sum(k, w[i]*a[k])"):
    return kernel("{[i,k]: 0<=i,k<n}", text + " {id=s}", shapes={"a": "2*n+1"})


def narrowed(*conditions):
    return lambda domain: (*domain, *map(Constraint, conditions))


def swapping(old, new):
    return lambda value: rewrite(value, lambda node: new if node == old else node)


def in_reduction(**changes):
    def change(node):
        if not isinstance(node, Reduce):
            return node
        return replace(node, **{name: f(getattr(node, name)) for name, f in changes.items()})

    return lambda value: rewrite(value, change)


def test_a_lost_instance():
    found = refuted(tampered(copy(), "s", domain=narrowed(compare(I, "!=", 5))), "missing")
    assert (found.sizes, found.element) == ({"n": 6}, (5,))


def test_an_added_instance():
    wider = (Constraint(compare(0, "<=", I)), Constraint(compare(I, "<=", Var("n"))))
    assert refuted(tampered(copy(), "s", domain=wider), "extra").sizes == {"n": 0}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (literal(2, DType.INT32), literal(3, DType.INT32)),
        (Access("a", (I,), DType.INT32), Access("a", (I + 1,), DType.INT32)),
        (Access("b", (I,), DType.INT32), Access("a", (I,), DType.INT32)),
        (Access("b", (I,), DType.INT32), -Access("b", (I,), DType.INT32)),
    ],
)
def test_another_value(old, new):
    assert prove_in_process(tampered(copy(), "s", value=swapping(old, new))).status == "refuted"


def test_a_false_origin_proves_nothing_and_refutes_nothing():
    lie = Origin("s", (("i", I + 1),))
    proved(tampered(copy(), "s", origin=lie))
    moved = tampered(copy(), "s", origin=lie, value=lambda v: substitute(v, {"i": I + 1}))
    assert prove_in_process(moved).status == "refuted"


def test_a_lost_term():
    k = tampered(total(), "s", value=in_reduction(domain=narrowed(compare(K, "!=", 3))))
    found = refuted(k, "missing")
    assert (found.sizes, found.iterations[0].original) == ({"n": 4}, {"i": 0, "k": 3})


def test_labels_that_hide_a_repeated_term():
    body = swapping(Access("a", (K,), DType.INT32), Access("a", (K // 2,), DType.INT32))
    assert (
        prove_in_process(tampered(total(), "s", value=in_reduction(body=body))).status == "refuted"
    )
    both = in_reduction(body=body, labels=lambda _: (("k", K // 2),))
    assert prove_in_process(tampered(total(), "s", value=both)).status == "refuted"


def test_false_labels_on_a_right_sum_are_not_refuted():
    unknown(tampered(total(), "s", value=in_reduction(labels=lambda _: (("k", K + 1),))))


def test_a_factor_that_is_hoisted_and_also_kept():
    refuted(tampered(total(), "s", value=lambda v: Access("w", (I,), DType.INT32) * v), "value")


def test_a_factor_hoisted_out_of_a_maximum():
    bare = in_reduction(body=lambda body: body.right)
    k = tampered(
        total("o[i] = max(k, w[i]*a[k])"),
        "s",
        value=lambda v: Access("w", (I,), DType.INT32) * bare(v),
    )
    refuted(k, "value")


@pytest.mark.parametrize("stage", range(4))
def test_a_tree_with_a_stage_too_narrow(stage):
    k = kernel("{[k]: 0<=k<12}", "o[0] = sum(k, a[k])")
    k = xb.realize_reduction(xb.tag_inames(k, "k:l.0"))
    victim = [s for s in k.statements if s.role.startswith("tree stage")][stage]
    first_idle = narrowed(compare(Var(victim.nest[-1]), ">", 0))
    refuted(tampered(k, victim.id, domain=first_idle), "missing")


def test_an_accumulator_that_starts_at_one():
    k = xb.realize_reduction(total())
    refuted(tampered(k, k.statements[0].id, value=literal(1, DType.INT32)), "value")


def test_a_fetch_of_the_wrong_tile():
    k = xb.add_prefetch(on_groups(copy(), "i"), "a", "i_inner", default_tag="l.auto")
    proved(k)
    first_tile = tampered(
        k, k.statements[0].id, value=lambda v: substitute(v, {"i_outer": Const(0)})
    )
    assert refuted(first_tile, "dependence").sizes == {"n": 5}


@pytest.mark.parametrize(
    ("wide", "narrow"), [("float64", "float32"), ("float32", "int32"), ("int32", "int8")]
)
def test_a_copy_in_a_narrower_type_is_not_proved(wide, narrow):
    k = xb.add_prefetch(kernel("{[i]: 0<=i<4}", "o[i] = 2*a[i]", wide), "a", "i")
    name = k.statements[0].target.name
    assert prove_in_process(xb.add_dtypes(k, {name: narrow})).status != "proved"


def test_a_dropped_condition_on_data():
    k = kernel("{[i]: 0<=i<n}", "if a[i] > 0\no[i] = 1 {id=s}\nend")
    affine = tuple(c for c in k.statement("s").domain if "a" not in str(c.expr))
    refuted(tampered(k, "s", domain=affine), "value")


def test_another_operator():
    refuted(tampered(copy(), "s", value=lambda v: Binary("-", v.left, v.right)), "value")


def test_an_output_that_became_a_temporary():
    k = copy()
    arrays = {**k.arrays, "o": replace(k.arrays["o"], temporary=True, is_output=False)}
    refuted(replace(k, arrays=arrays, earlier=k.states), "missing")
