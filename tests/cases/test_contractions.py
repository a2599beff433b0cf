"""Contractions with permuted axes, and strides through joins and splits."""

import numpy as np
import pytest

import xfbench as xb
from tests.judging import computed, iota, kernel

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]

DIRECT = "z[i,b,j,a] = sum(q, x[q,a,i] * y[b,q,j])"
COPIED = "<> t[i,b,j,q] = y[b,q,j]\nz[i,b,j,a] = sum(q, x[q,a,i] * t[i,b,j,q])"


@pytest.mark.parametrize(
    ("text", "dtype", "tiles"),
    [
        (DIRECT, "float64", {"target": "cpu", "lanes": 2, "vectors": 2, "rows": 2}),
        (COPIED, "int32", {"target": "gpu", "columns": 2, "rows": 2, "depth": 4}),
    ],
    ids=["direct", "copied"],
)
def test_a_contraction_with_permuted_axes(text, dtype, tiles):
    k = kernel("{[i,b,j,a,q]: 0<=i,a<n and 0<=b,j<m and 0<=q<l}", text, dtype)
    varies = xb.variance(k)
    assert (varies["x"], varies["y"]) == ({"q", "a", "i"}, {"b", "q", "j"})
    assert ("spurious" in str(varies)) == (text == COPIED)
    x, y = iota(6, 9, 9, dtype=dtype), iota(5, 6, 5, dtype=dtype)
    result = xb.run(xb.tile_contraction(k, **tiles), {"x": x, "y": y})
    np.testing.assert_array_equal(result["z"], np.einsum("qai,bqj->ibja", x, y))


@pytest.mark.parametrize(
    ("rows", "columns", "length", "stride"), [(4, 6, 3, 4), (4, 6, 4, None), (5, 8, 4, 5)]
)
def test_strides_through_a_join_and_a_split(rows, columns, length, stride):
    k = kernel(f"{{[i,j]: 0<=i<{rows} and 0<=j<{columns}}}", "o[i,j] = a[i,j] + b[j,i]")
    k = xb.split_iname(xb.join_inames(k, "i,j", "f"), "f", length, inner_tag="l.0")
    assert [xb.stride(k, name, "f_inner") for name in "ab"] == [1, stride]
    a, b = iota(rows, columns), iota(columns, rows)
    assert (computed(k, a=a, b=b)["o"] == a + b.T).all()
