"""The limits that every recorded step keeps."""

import itertools

import pytest

import xfbench as xb

K = xb.make_kernel("{[i,j]: 0<=i,j<1000}", "o[i,j] = a[i,j]")


@pytest.mark.parametrize("size", [10**5000, range(10**12), itertools.repeat(2)], ids=range(3))
def test_an_endless_argument_is_refused(size):
    with pytest.raises(xb.LimitError):
        xb.tile(K, "i", size)


def test_expressions_may_not_grow_without_end(monkeypatch):
    monkeypatch.setattr(xb.limits, "EXPRESSION_NODES", 100)
    k = K
    with pytest.raises(xb.LimitError, match="size of an expression"):
        for width in range(3, 30):
            k = xb.join_inames(xb.split_iname(k, "i", width), ["i_inner", "i_outer"], "i")
