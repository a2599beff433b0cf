"""Odd arguments give an `xb.Error`, and odd names work."""

import numpy as np
import pytest

import xfbench as xb


def plain():
    return xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<4}", "<>s = a[i,j]\n o[i,j] = s")


@pytest.mark.parametrize("value", [10**5000, [np.arange(2)], np.generic, np.array(2)], ids=range(4))
def test_odd_values_are_refused(value):
    with pytest.raises(xb.Error):
        xb.tag_inames(plain(), value)


@pytest.mark.parametrize("text", ["a", "a[0]", "s[0]"])
def test_an_expression_must_index_arrays_fully(text):
    with pytest.raises(xb.TransformError, match="indices"):
        xb.buffer_array(plain(), "o", "j", init_expression=text)


def test_reserved_and_pasted_names_are_taken():
    k = xb.make_kernel("{[lambda]: 0<=lambda<kernel}", "ϵ[lambda] = in[lambda]")
    k = xb.add_prefetch(k, "in[lambda]", within="writes:ϵ", temporary_name="pass")
    k = xb.fix_parameters(xb.rename_iname(k, "lambda", "class"), kernel=3)
    assert (k.loops, k.sizes) == (("class",), ())
    with pytest.raises(xb.TransformError, match="not a valid name"):
        xb.rename_iname(k, "class", "and")
