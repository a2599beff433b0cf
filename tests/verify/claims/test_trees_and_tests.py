"""Trees that are no updates, and tests that are staged or written as a choice."""

from itertools import permutations

import pytest

import xfbench as xb
from tests.verify.claims.pairs import LINE

LEVELS = "for st in range(6):\n for l in range(32):\n  if l < (32 >> st):\n   "
#: The shape, where `a[l]` goes, the loops and the target, the operands, and the root.
TREES = {
    "neighbours": ("64", "l", f"{LEVELS}w[l]", "w[2*l]", "w[2*l + {}]", "0"),
    "rows": ("7,64", "0,l", f"{LEVELS}w[st+1,l]", "w[st,l]", "w[st,l + {}*(32 >> st)]", "6,0"),
    "buffers": ("2,64", "0,l", f"{LEVELS}w[(st+1)%2,l]", "w[st%2,2*l]", "w[st%2,2*l + {}]", "0,0"),
    "heap": ("128", "64 + l", "for q in range(63, 0, -1):\n w[q]", "w[2*q]", "w[2*q + {}]", "1"),
}


@pytest.mark.parametrize(("offset", "status"), [(1, "proved"), (0, "refuted")])
@pytest.mark.parametrize(("op", "join"), [("sum", "{} + {}"), ("max", "max({}, {})")])
@pytest.mark.parametrize("name", TREES)
def test_a_tree_is_judged(name, op, join, offset, status):
    shape, leaf, target, left, right, root = TREES[name]
    text = f"<int32> w[{shape}]\nfor l in range(64):\n w[{leaf}] = a[l]\n"
    text += f"{target} = {join.format(left, right.format(offset))}\ns[0] = w[{root}]"
    reference = xb.make_kernel("{[i]: 0<=i<64}", f"s[0] = {op}(i, a[i])", dtypes={"a": "int32"})
    assert xb.prove(xb.make_kernel(text), against=reference).status == status


def test_a_recurrence_that_is_summed_is_no_tree():
    numbers = "<> u[0] = a[0]\nu[1] = a[1]\nfor i in range(n):\n u[i+2] = u[i] + u[i+1]\n"
    mine, reference = (
        xb.make_kernel("{[j]: 0<=j<n}", numbers + total)
        for total in ("<float64> t = 0\nt += u[j]\ns[0] = t", "s[0] = sum(j, u[j])")
    )
    assert xb.prove(mine, against=reference).status == "proved"


def forms(test):
    branches = "if {}\n o[i] = a[i]\nelse\n o[i] = 2*b[i]\nend"
    staged, choice = f"<> t = {test}\n" + branches.format("t"), f"o[i] = a[i] if {test} else 2*b[i]"
    return [xb.make_kernel(LINE, text) for text in (staged, branches.format(test), choice)]


@pytest.mark.parametrize(
    ("test", "slip"),
    [
        ("a[i] > 0", "a[i] >= 0"),
        ("a[i] == b[i]", "a[i] != b[i]"),
        ("a[i] > 0 and b[i] < 1", "a[i] > 0 or b[i] < 1"),
        ("not a[i] < b[i]", "a[i] >= b[i]"),
    ],
)
def test_a_test_may_be_staged_or_choose_a_value(test, slip):
    for mine, reference in permutations(forms(test), 2):
        assert xb.prove(mine, against=reference).status == "proved"
    for mine, reference in zip(forms(slip), forms(test)[::-1], strict=True):
        assert xb.prove(mine, against=reference).status == "refuted"


def test_a_staged_test_is_of_the_data_as_it_was():
    mine = xb.make_kernel(LINE, "<> t = a[i] > 0\na[i] = b[i]\nif t: o[i] = 1")
    reference = xb.make_kernel(LINE, "a[i] = b[i]\nif a[i] > 0: o[i] = 1")
    assert xb.prove(mine, against=reference).status == "refuted"
