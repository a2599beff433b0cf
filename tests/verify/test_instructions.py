"""The audit of hardware instructions: no match that is wrong may be proved."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import xfbench as xb
from tests.backends.instructions.kernels import direct, product, rounded, staged
from tests.fuzz.planting import wrong_matches
from tests.fuzz.warps import wrong_instruction
from xfbench.backends import build
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Access, Const, Var, compare
from xfbench.ir.tags import Axis
from xfbench.ir.traverse import rewrite, substitute
from xfbench.lowering.emitted import (
    Assign,
    For,
    Function,
    If,
    map_bodies,
    map_expressions,
    matches_in,
    walk,
)
from xfbench.runtime.checking.suite import Request, Suite
from xfbench.verify import prove_code
from xfbench.verify.core.emitted.audit import Unaudited
from xfbench.verify.core.emitted.instructions import check_instructions

HALF, DOUBLE = "mma.m16n8k16.f16", "mma.m16n8k8.f64"
LANE = Var("lane")


@cache
def tiled():
    return rounded(xb.pad_array(staged(HALF, extents=("n", "m", 32)), "a_fetch,b_fetch", 8))


@cache
def ragged():
    return direct(DOUBLE, extents=(16, 16, "l"), tiles=(1, 2))


def changed(kernel, change, kind=For):
    """The code with `change` applied to each matched loop, or to each node of another kind."""

    def visit(node):
        node = map_bodies(node, lambda body: map(visit, body))
        return change(node) if isinstance(node, kind) and getattr(node, "match", True) else node

    code = build(kernel)
    body = tuple(map(visit, code.body))
    return replace(code, body=body, spans=((1, 1),) * sum(1 for _ in walk(body)))


def objections(code):
    return " ".join(n.where[1] for n in check_instructions(code) if isinstance(n, Unaudited))


def everywhere(change):
    """One change to the expressions of a nest and of its match, so that the two still agree."""

    def inner(node):
        return map_bodies(map_expressions(node, change), lambda body: map(inner, body))

    def apply(loop):
        fills = (replace(f, values=tuple(map(change, f.values))) for f in loop.match.fills)
        issues = (replace(i, sums=tuple(map(change, i.sums))) for i in loop.match.issues)
        match = replace(loop.match, fills=tuple(fills), issues=tuple(issues))
        return replace(inner(loop), match=match)

    return apply


def indexing(name, change):
    def access(node):
        is_meant = isinstance(node, Access) and node.name.startswith(name)
        return change(node) if is_meant else node

    return everywhere(lambda expr: rewrite(expr, access))


@pytest.mark.parametrize("make", [tiled, ragged])
def test_planted_faults_are_found_if_they_change_a_sum(make):
    code, found = build(kernel := make()), 0
    assert not objections(code)
    assert wrong_instruction(code, ran := []) is None
    assert ran
    last = matches_in(code.body)[-1]
    for _, match in wrong_matches(last):
        faulty = changed(kernel, lambda n, m=match: replace(n, match=m) if n.match == last else n)
        found += bool(objected := objections(faulty))
        assert objected or not wrong_instruction(faulty), match
    assert found > 20


def test_a_wrong_match_leaves_the_kernel_unproved():
    assert xb.prove(ragged()).summary == "proved up to reassociation"
    faulty = changed(ragged(), lambda n: replace(n, match=replace(n.match, swapped=True)))
    verdict = prove_code(ragged(), faulty)
    assert verdict.status == "unknown"
    assert "may not do what its nest does: a factor is another" in verdict.reason


@pytest.mark.parametrize(
    "around",
    [
        lambda loop: If(compare(LANE, "<", 31), (loop,)),
        lambda loop: If(compare(Var("l.0") + Var("n"), "<", 99), (), (loop,)),
        lambda loop: For("again", Const(0), LANE // 16, (loop,)),
        lambda loop: If(compare(Access("a_fetch", (Const(0), Const(0))), ">", 0), (loop,)),
        lambda loop: If(compare(Access("c", (Const(0), Const(0))), ">", 0), (loop,)),
        lambda loop: If(compare(Access("a", (Const(0), LANE)), ">", 0), (loop,)),
    ],
)
def test_lanes_that_may_part(around):
    assert "may not come to it together" in objections(changed(tiled(), around))


def test_whole_warps_may_stay_away():
    assert not objections(changed(tiled(), lambda n: If(compare(Var("l.2"), "<", Var("n")), (n,))))


@pytest.mark.parametrize(
    ("grid", "reason"),
    [
        ({Axis.L0: Const(33)}, "constant multiple of 32"),
        ({Axis.L0: Var("l")}, "constant multiple of 32"),
        # Each warp then has two rows of 16 work items, which are no lanes of one tile.
        ({Axis.L0: Const(16), Axis.L1: Const(2)}, "holds another element"),
        ({Axis.L0: Const(48), Axis.L1: Const(2)}, "holds another element"),
    ],
)
def test_groups_whose_warps_are_other_sets(grid, reason):
    code = changed(ragged(), lambda f: replace(f, grid={**f.grid, **grid}), Function)
    assert reason in objections(code)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (everywhere(lambda e: substitute(e, {"lane": (LANE + 1) % 32})), "holds another element"),
        (indexing("acc", lambda a: replace(a, name="a")), "writes `a`, which it reads"),
        (indexing("acc", lambda a: replace(a, indices=(*a.indices[:-1], Const(0)))), "an element"),
        (
            indexing("acc", lambda a: replace(a, indices=((Var("l") + sum(a.indices)) % 2,))),
            "an element",
        ),
        (lambda n: replace(n, upper=Const(8)), "its length must be 8"),
        (lambda n: replace(n, upper=Const(6)), "another condition"),
        (lambda n: replace(n, body=n.body * 2), "holds several"),
        (lambda n: replace(n, body=(If(compare(Var(n.loop), ">", 0), n.body),)), "leaves out"),
        (lambda n: replace(n, match=replace(n.match, instruction="mma.m16n8k8.tf32")), "float32"),
    ],
)
def test_nests_that_are_not_the_instruction(change, reason):
    found = objections(changed(ragged(), change))
    assert reason in found


def test_an_atomic_update_is_no_instruction():
    assert "atomic" in objections(changed(ragged(), lambda n: replace(n, atomic=True), Assign))


@pytest.mark.parametrize("shift", [Const(4), Var("n"), 4 * Var("n"), (Var("n") + LANE // 32) % 8])
def test_rows_that_may_start_anywhere(shift):
    moved = indexing("a_f", lambda a: replace(a, indices=(a.indices[0], a.indices[1] + shift)))
    assert "not one aligned piece" in objections(changed(tiled(), moved))


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        (lambda: {"layout": xb.pad_array(tiled(), "a_fetch", 4).arrays["a_fetch"].layout}, "piece"),
        (
            lambda: {
                "layout": xb.tag_array_axes(tiled(), "a_fetch", "f,f").arrays["a_fetch"].layout
            },
            "piece",
        ),
        (lambda: {"space": Space.GLOBAL}, "not local"),
        (lambda: {"space": Space.PRIVATE}, "is private"),
    ],
)
def test_tiles_that_ldmatrix_cannot_read(fields, reason):
    code = build(tiled())
    kernel = code.program.kernel
    arrays = {**kernel.arrays, "a_fetch": replace(kernel.arrays["a_fetch"], **fields())}
    program = replace(code.program, kernel=replace(kernel, arrays=arrays))
    assert reason in objections(replace(code, program=program))


def test_lanes_that_race_are_refuted():
    text = "for k\nfor i, j\na[i,j] -= a[i,k]*a[k,j]\nend\nend"
    k = xb.tensorize(xb.make_kernel("{[i,j,k]: 0 <= i,j,k < n}", text), "i,j,k")
    assert xb.prove(k).findings[0].kind == "race"


def test_the_verdict_says_that_tf32_loses_precision():
    k = xb.tensorize(product("float32", extents=(16, 8, 8)), "i,j,k", "mma.m16n8k8.tf32")
    verdict = xb.prove(k)
    assert (verdict.summary, verdict.precision) == ("proved, with less precision", 11)
    assert "from 24 bits to 11" in str(verdict)
    assert xb.prove(k, backend="c").precision is None


def test_check_allows_for_tf32_only_where_it_rounds():
    text = "c[i,j] = sum(k, a[i,k]*b[k,j])\nd[i,j] = a[i,0]*b[0,j]"
    k = xb.tensorize(product("float32", text, (16, 8, 8)), "i,j,k", "mma.m16n8k8.tf32")
    suite = Suite(k, None, 0)
    suite.add(Request({}, {}), ())
    whole, fractions = (case.expected for case in suite.cases)
    assert not np.any(whole["c"].tolerance)
    assert 1e-3 < fractions["c"].tolerance.mean() / fractions["c"].scale < 5e-2
    assert fractions["d"].tolerance.mean() / fractions["d"].scale < 1e-6
