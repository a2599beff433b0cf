"""Periodic and flat indices, which are not affine as they are written."""

import itertools

import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups, proved, refuted, unknown
from xfbench import backends
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Binary, Const, Var
from xfbench.ir.forwarding import in_loops
from xfbench.verify.core.proof import Proof
from xfbench.verify.counterexamples.confirmation import QUICK, Trials

GRID = "{[i,j]: 0<=i<n and 0<=j<m}"


@pytest.mark.parametrize("shift", ["+ 1", "- 1", "+ n - 1", "+ 3"])
def test_a_rotation_is_parallel_and_needs_no_assumption(shift):
    k = kernel("{[i]: 0<=i<n}", f"o[(i {shift}) % n] = a[i]", shapes={"o": "n"})
    assert proved(on_groups(k, "i")).assumptions == ()


def test_a_periodic_stencil_in_place_races():
    k = kernel("{[i]: 0<=i<n}", "u[i] = u[(i+1) % n]", shapes={"u": "n"})
    assert refuted(on_groups(k, "i"), "race").sizes == {"n": 2}


def test_an_index_that_wraps_without_end_stays_unknown():
    unknown(on_groups(kernel("{[i]: 0<=i<m}", "o[i % n] = a[i]", shapes={"o": "n"}), "i"))


def test_a_flat_transpose():
    k = kernel(GRID, "o[j*n + i] = a[i*m + j]", shapes={"a,o": "n*m"})
    assert proved(on_groups(xb.prioritize_loops(k, "j,i"), "i")).assumptions == ()


def test_three_flat_axes():
    domain = "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}"
    k = kernel(domain, "o[(i*m + j)*l + k] += a[i*l*m + j*l + k]", shapes={"a,o": "n*m*l"})
    assert proved(on_groups(k, "j"), reassociated=False).assumptions == ()


def test_a_witness_names_the_flat_element():
    k = kernel(GRID, "u[(i+1)*m + j] = u[i*m + j] + 1", shapes={"u": "(n+1)*m"})
    proved(on_groups(k, "j"))
    found = refuted(xb.assume(on_groups(k, "i"), "m >= 3"), "race")
    assert (found.sizes, found.element) == ({"n": 2, "m": 3}, (3,))


def test_a_flat_index_past_the_end():
    k = kernel(GRID, "o[i,j] = a[(i+1)*m + j]", shapes={"a": "n*m"})
    assert refuted(k, "out of bounds").element == (1,)


def test_rows_that_overlap_are_not_taken_for_axes():
    k = kernel(GRID, "o[i*n + j] = a[i,j]", shapes={"o": "n*n + m"})
    unknown(on_groups(k, "i"))


@pytest.mark.parametrize(
    ("text", "shape", "sizes", "element"),
    [
        ("o[i,j] = a[i*i]", "n", {"n": 3, "m": 1}, (4,)),
        ("a[i*n + j] = 1", "n*m", {"n": 2, "m": 1}, (2,)),
        ("o[i,j] = a[i*(n - i)]", "n", {"n": 4, "m": 1}, (4,)),
        ("o[i,j] = a[i*j]", "500*n", {"n": 1024, "m": 1024}, (1023**2,)),
        ("o[i,j] = a[2**i]", "n + 1", {"n": 3, "m": 1}, None),
        ("o[i,j] = a[i*j - 1]", "n*m", {"n": 1, "m": 1}, (-1,)),
        ("o[i,j] = a[n + uint8(p[i])]", "n", {"n": 1, "m": 1}, None),
    ],
)
def test_an_assumption_that_is_false_is_not_made(text, shape, sizes, element):
    k = kernel(GRID, text, shapes={"a": shape}, dtypes={"a": "int32"})
    found = refuted(k, "out of bounds")
    assert (found.sizes, found.element) == (sizes, element)


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("o[i,j] = a[i*i]", "n*n"),
        ("o[i,j] = a[i*i]", "length"),
        ("if i*i < n: o[i,j] = a[i*i]", "n"),
        ("o[i,j] = a[i*i] if p[i] > 0 else 0", "n"),
    ],
)
def test_an_assumption_that_may_hold_is_stated(text, shape):
    k = kernel(GRID, text, shapes={"a": shape}, dtypes={"p": "int32"} if "p[" in text else {})
    assert proved(k).assumptions == ("the indices into `a` are in range",)


@pytest.mark.parametrize(
    "text",
    [
        "<> p = 2*i + 1\n<> q = p - 1\no[q] = a[p]",
        "<> even = i % 2 == 0\nif even: o[i//2] = a[i]",
        "<> r = (i + 1) % n\no[r] = a[i]",
        "o[i << 1] = a[i >> 1]",
        "o[(i & 3) + 4*(i >> 2)] = a[i & 5]",
        "if i & 1 == 0: o[i ^ 1] = a[i | 1]",
    ],
)
def test_an_index_that_only_looks_like_data(text):
    k = kernel("{[i]: 0<=i<n}", text, shapes={"o,a": "2*n"})
    assert proved(xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0")).assumptions == ()
    proved(xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="ilp"))


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("<> p = i//2\no[p] = a[i]", "race"),
        ("o[i | 1] = a[i]", "race"),
        ("<> p = i + 1\no[i] = a[p]", "out of bounds"),
        ("o[i] = a[i << 1]", "out of bounds"),
    ],
)
def test_a_fault_behind_such_an_index(text, kind):
    k = kernel("{[i]: 0<=i<8}", text, shapes={"o,a": "8"})
    refuted(xb.tag_inames(k, "i:l.0"), kind)


def test_a_temporary_is_its_loops_only_where_it_is_read_in_the_same_iteration():
    k = kernel("{[i]: 0<=i<8}", "<> p = 7 - i\no[p] = a[i]", shapes={"o": "8"})
    assert xb.prove(xb.distribute(k, "i")).status == "refuted"
    refuted(xb.set_temporary_address_space(xb.tag_inames(k, "i:l.0"), "p", "local"), "race")


@pytest.mark.parametrize("op", ["<<", ">>", "&", "|", "^"])
def test_shifts_and_masks_as_arithmetic(op):
    for number, value in itertools.product(range(15), range(-20, 20)):
        exact = in_loops(Binary(op, Var("i"), Const(number)), {}, {"i"})
        assert evaluate(exact, {"i": value}) == eval(f"value {op} number")


def test_a_product_of_sizes_is_no_bound_that_data_can_make_short():
    k = xb.make_kernel(
        ["{[p,q]: 0<=p<n and 0<=q<m}", "{[i,j]: 0<=i<n and 0<=j<m}"],
        "<> t[p,q] = 2*a[p,q]\n<> top[i] = max(j, t[i,j])\no[i] = sum(j, exp(t[i,j] - top[i]))",
    )
    verdict = xb.prove(xb.fuse_reductions(xb.join_inames(k, "p,q"), "j"))
    assert (verdict.status, "is not affine" in verdict.reason) == ("unknown", True)


def test_a_witness_runs_all_of_a_loop_whose_bound_is_a_product_of_sizes():
    k = xb.make_kernel("{[p,q]: 0<=p<n and 0<=q<m}", "o[p,q] = a[p,q]")
    proof = Proof(k, backends.lower(xb.join_inames(k, "p,q")), None)
    assert Trials(proof.new, proof.old).differ({"n": 3, "m": 2}, QUICK) is False
