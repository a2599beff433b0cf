import numpy as np
import pytest

import xfbench as xb

pytestmark = pytest.mark.device


@pytest.mark.parametrize("length", [19, 20, 21])
def test_a_strided_domain_takes_the_whole_last_stride(length):
    kernel = xb.make_kernel("{[i]: 0<=i<20 and i mod 3 = 0}", "o[i] += 1")
    given = np.full(length, 7)
    expected = given + (np.arange(length) % 3 == 0)
    np.testing.assert_array_equal(xb.run(kernel, {"o": given})["o"], expected)
    assert (given == 7).all()


def test_sizes_are_read_from_an_array_with_a_margin():
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[2*i]")
    assert xb.run(kernel, {"a": np.arange(6)})["o"].tolist() == [0, 2, 4]


def test_the_border_of_a_stencil_keeps_its_values():
    kernel = xb.make_kernel("{[i,j]: 1<=i,j<n-1}", "o[i,j] = a[i+1,j] + a[i,j+1]")
    found = xb.run(kernel, {"a": np.ones((3, 3)), "o": np.full((3, 3), 9.0)})["o"]
    assert found.tolist() == [[9, 9, 9], [9, 2, 9], [9, 9, 9]]


@pytest.mark.parametrize(
    ("domain", "shapes", "lengths"),
    [
        ("0<=i<n", None, (4, 5)),
        ("0<=i<4", None, (5, 5)),
        ("0<=i<n-1", None, (4, 5)),
        ("0<=i<20 and i mod 3 = 0", None, (22, 22)),
        ("0<=i<20 and i mod 3 = 0", {"a,b": 19}, (20, 20)),
    ],
)
def test_other_lengths_are_refused(domain, shapes, lengths):
    kernel = xb.make_kernel(f"{{[i]: {domain}}}", "o[i] = a[i] + b[i]", shapes=shapes)
    with pytest.raises(xb.ArgumentError, match="has the shape"):
        xb.run(kernel, dict(zip("ab", map(np.ones, lengths), strict=True)))
