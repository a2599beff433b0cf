"""The judge must itself see each kind of fault, and no fault where there is none."""

from dataclasses import replace

import pytest

import xfbench as xb
from tests.fuzz.simulator import simulate
from tests.judging import kernel
from xfbench.backends import build, print_code
from xfbench.ir.expr import Var, compare
from xfbench.lowering.emitted import For, If
from xfbench.lowering.program import Barrier

EXCHANGE = kernel("{[i,j]: 0<=i<5 and 0<=j<4}", "<> t[i] = a[i]\no[j] = t[j+1]")
SHARED = xb.tag_inames(EXCHANGE, "i:l.0, j:l.0")


def kinds(k, change=lambda node: [node], **sizes):
    def changed(body):
        for node in body:
            inner = replace(node, body=tuple(changed(node.body))) if hasattr(node, "body") else node
            yield from change(inner)

    code = build(k)
    return set(simulate(k, print_code(code.program, tuple(changed(code.body))), sizes))


def test_right_code_has_no_fault():
    assert kinds(EXCHANGE) == kinds(SHARED) == set()


@pytest.mark.parametrize("op", ["sum", "product", "min", "max"])
def test_a_reduction_may_be_regrouped_but_not_shortened(op):
    k = kernel("{[k]: 0<=k<7}", f"o[0] = {op}(k, a[k])")
    assert kinds(xb.split_iname(k, "k", 3, inner_tag="l.0")) == set()
    shorter = kinds(k, lambda n: [replace(n, upper=n.upper - 1) if isinstance(n, For) else n])
    assert "value" in shorter


def test_a_dropped_barrier_is_a_race():
    assert "race" in kinds(SHARED, lambda node: [] if isinstance(node, Barrier) else [node])


def test_a_barrier_on_the_wrong_memory_is_a_race():
    found = kinds(SHARED, lambda n: [Barrier(("global",)) if isinstance(n, Barrier) else n])
    assert "race" in found


def test_a_barrier_under_a_condition_diverges():
    first = compare(Var("l.0"), "<", 2)
    assert "barrier" in kinds(SHARED, lambda n: [If(first, (n,)) if isinstance(n, Barrier) else n])


def test_a_longer_loop_is_out_of_bounds():
    found = kinds(EXCHANGE, lambda n: [replace(n, upper=n.upper + 1) if isinstance(n, For) else n])
    assert "bounds" in found


def test_another_work_items_register_is_uninitialised():
    assert "uninitialised" in kinds(xb.set_temporary_address_space(SHARED, "t", "private"))


def test_groups_race_even_if_they_happen_to_run_in_order():
    k = xb.tag_inames(kernel("{[i]: 0<=i<n}", "u[i+1] = u[i]"), "i:g.0")
    assert (kinds(k, n=1), kinds(k, n=2)) == (set(), {"race"})


def test_atomic_updates_do_not_race():
    assert kinds(xb.tag_inames(kernel("{[i]: 0<=i<4}", "s[0] += a[i] {atomic}"), "i:g.0")) == set()


def test_a_plain_read_races_with_an_atomic_update():
    k = xb.tag_inames(kernel("{[i]: 0<=i<2}", "s[0] += s[i] {atomic}"), "i:g.0")
    assert "race" in kinds(k)
