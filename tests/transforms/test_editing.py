"""The edits that make a new original, and the steps that narrow or join temporaries."""

import numpy as np
import pytest

import xfbench as xb
from tests.interpreting import computed

LINE = "{[i]: 0<=i<n}"


def test_a_batch_takes_its_types_from_the_data():
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "<> t[j] = c*x[j]\n... nop\ny[i] = sum(j, a[i,j]*t[j])")
    k = xb.to_batched(xb.rename_argument(xb.rename_argument(k, "n", "m"), "x", "v"), "b", "v,y,c")
    k = xb.tag_inames(k, "ibatch:g.0")
    assert k.sizes == ("b", "m") and xb.prove(k).status == "proved"
    data = {"a": np.int32([[1, 2], [3, 4]]), "v": np.int32([[1, 0], [0, 1]]), "c": np.int32([1, 9])}
    y = xb.run(k, data)["y"]
    assert (y.tolist(), y.dtype) == ([[1, 3], [18, 36]], np.int32)


def test_types_stay_open_through_an_edit_and_a_fusion():
    k = xb.rename_argument(xb.make_kernel(LINE, "t[i] = i*a[i]"), "a", "b")
    fused = xb.fuse_kernels([k, xb.make_kernel(LINE, "o[i] = t[i]")])
    assert set(xb.add_dtypes(fused, {"b": "float32"}).types.values()) == {"float32"}


def test_steps_before_an_edit_are_said_to_be_unproved():
    with pytest.warns(xb.Notice, match="now part of the original"):
        xb.rename_argument(xb.reverse(xb.make_kernel(LINE, "o[i] = a[i]"), "i"), "a", "b")


def test_loops_stay_apart_when_what_stood_between_them_goes():
    text = "t[i] = a[i] {id=w}\ns = t[0] {id=s, dep=w}\no[i] = t[n-1-i] {dep=s}"
    k = xb.remove_instructions(xb.make_kernel(LINE, text), "s")
    assert computed(k, a=[1, 2, 3]) == {"t": [1, 2, 3], "o": [3, 2, 1]}


def test_temporaries_are_joined_and_narrowed_where_that_is_right():
    k = xb.make_kernel(LINE, "<> s[i] = a[i]\n<> t[i] = 2*a[i]\no[i] = s[i]*t[i]")
    joined = xb.concatenate_arrays(k, "s,t", "u")
    narrowed = xb.unprivatize_temporaries_with_inames(k, "i")
    assert (str(joined.arrays["u"].shape[0]), narrowed.arrays["s"].shape) == ("2*n", ())
    apart = xb.make_kernel(LINE, "<> t[i] = a[i]\n... nop\no[i] = t[i]")
    apart = xb.unprivatize_temporaries_with_inames(apart, "i")
    assert [xb.prove(s).status for s in (joined, narrowed)] == ["proved", "proved"]
    assert xb.prove(apart).status == "refuted"


def test_a_factor_that_differs_by_element_is_collected_only_on_request():
    text = "<> s[i] = 0 {dup=i}\ns[i] += w[i]*a[i,j]*c\no[k] = s[k]"
    k = xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text)
    values = [xb.collect_common_factors_on_increment(k, "s", axes) for axes in ((), 0)]
    assert [str(each.statements[-1].value) for each in values] == ["c*s[k]", "w[k]*c*s[k]"]
    assert computed(values[1], w=[2, 3], a=[[1, 2], [3, 4]], c=10)["o"] == [60, 210]
