"""Dynamic programs whose operands and branches are written otherwise than the reference's."""

import pytest

import xfbench as xb
from tests.fuzz import tables

NAMES = {"X": "L[{i},{j}]", "U": "L[{i}-1,{j}]", "W": "L[{i},{j}-1]", "D": "L[{i}-1,{j}-1]"}
NAMES |= {"A": "a[{i}]", "B": "b[{j}]"}
LCS = "X = D + 1 if A == B else max(U, W)"
EDIT = "X = min(min(U + 1, W + 1), D + (A != B))"
BEST = "X = D + A if D > U else U + B if U > W else W"


def verdict(reference, mine, dtype="int32"):
    """`mine` runs along the diagonals."""

    def kernel(text, loops, **place):
        text = "".join(NAMES.get(letter, letter) for letter in text).replace(";", "\n")
        return xb.make_kernel(
            f"{{[{loops}]: 1<={place['i']}<=n and 1<={place['j']}<=m}}",
            f"for {loops}\n{text.format(**place)}\nend",
            dtypes={"L,a,b": dtype},
        )

    theirs = kernel(reference, "i,j", i="i", j="j")
    return xb.prove(kernel(mine, "d,r", i="r", j="d-r"), against=theirs)


EQUAL = [
    (LCS, "X = D + 1 if B == A else max(W, U)"),
    (LCS, "if A == B; X = D + 1; else; X = max(U, W); end"),
    (LCS, "if A != B; X = max(W, U); else; X = D + 1; end"),
    (LCS, "X = max(U, W); if A == B; X = D + 1; end"),
    (LCS, "<> t = D + 1; if A != B; t = max(U, W); end; X = t"),
    (EDIT, "X = min(D + (B != A), min(W + 1, U + 1))"),
    (BEST, "if D > U; X = D + A; elif U > W; X = U + B; else; X = W; end"),
    (BEST, "if U >= D; if U <= W; X = W; else; X = U + B; end; else; X = D + A; end"),
    ("X = (U ^ A) ^ (W ^ B)", "X = (W ^ U) ^ (B ^ A)"),
    ("X = A if U == W else B", "X = A if W == U else B"),
]
UNEQUAL = [
    (LCS, "if A != B; X = D + 1; else; X = max(U, W); end"),
    (LCS, "if A == B; X = D + 1; end; X = max(U, W)"),
    (LCS, "if A == B; X = D + 1; elif A < B; X = max(U, W); end"),
    (EDIT, "X = min(D + (B != A), max(W + 1, U + 1))"),
    (BEST, "if D > U; X = D + A; elif U >= W; X = U + B; else; X = W; end"),
    (BEST, "if D > U; X = D + A; end; if U > W; X = U + B; else; X = W; end"),
    ("X = (U ^ A) ^ (W ^ B)", "X = (W ^ U) ^ (B | A)"),
]


@pytest.mark.parametrize(("one", "other"), [*EQUAL, *(pair[::-1] for pair in EQUAL)])
def test_another_spelling_is_proved_with_no_rounding(one, other):
    found = verdict(one, other)
    assert (found.status, found.reassociated) == ("proved", False)


@pytest.mark.parametrize(("one", "other"), [*UNEQUAL, *(pair[::-1] for pair in UNEQUAL)])
def test_a_slip_is_refuted(one, other):
    assert verdict(one, other).status == "refuted"


@pytest.mark.parametrize(
    ("reference", "mine"),
    [
        ("X = A if U > W else B", "X = B if U <= W else A"),
        ("X = A if U > W else B", "if U <= W; X = B; else; X = A; end"),
    ],
)
def test_an_ordering_has_an_opposite_only_where_there_is_no_nan(reference, mine):
    assert verdict(reference, mine).status == "proved"
    assert verdict(reference, mine, "float32").status != "proved"


@pytest.mark.parametrize(
    ("part", "whole"), [("int8", "int32"), ("uint32", "int32"), ("float32", "float64")]
)
def test_a_maximum_is_not_regrouped_across_a_conversion(part, whole):
    text = "<{}> t = max(B, U); X = max(A, t)"
    assert verdict("X = max(max(A, B), U)", text.format(whole), whole).status == "proved"
    assert verdict("X = max(max(A, B), U)", text.format(part), whole).status != "proved"


@pytest.mark.parametrize("seed", range(12))
def test_random_spellings(seed):
    assert tables.outcome(seed) == (("equal", "proved"), ("different", "refuted"))[seed % 2]


@pytest.mark.parametrize(
    ("reference", "mine"),
    [
        ("max(b[i], max(j, a[i,j]))", "max(t, b[i])"),
        ("max(a[i,0] + b[i], max(3, i))", "max(max(p, 3), a[i,0] + b[i])"),
    ],
)
def test_an_exchanged_operand_may_be_a_chain_on_one_side_alone(reference, mine):
    start = "<int64> p = i\n<> t = max(max(a[i,0], a[i,1]), a[i,2])"
    theirs, ours = (
        xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<3}", f"{start}\ny[i] = {value}")
        for value in (reference, mine)
    )
    ours = xb.add_dtypes(ours, {"a,b": "int64"})
    assert xb.prove(ours, against=theirs).status == "proved"
