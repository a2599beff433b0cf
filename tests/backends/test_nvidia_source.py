"""Which subscripts are hidden from NVIDIA's compiler. No device is needed."""

import re

import pytest

import xfbench as xb
from xfbench.backends import build
from xfbench.backends.opencl.drivers import for_driver

NVIDIA = "NVIDIA CUDA"


def texts(domain, text, sizes=None):
    code = build(xb.make_kernel(domain, text, dtypes={"a": "int32"}), sizes)
    return code.source, for_driver(code, NVIDIA).source


@pytest.mark.parametrize(("sizes", "register"), [({"n": 9, "m": 9}, "r"), (None, "l")])
def test_only_the_subscripts_of_the_array_at_risk_change(sizes, register):
    before, after = texts(
        "{[p,j]: 0<=p<m and 0<=j<n}", "o[p] = sum(j, a[p+1,j] - a[p,j]) + p", sizes
    )
    assert f'xb_opaque_p = p; asm("" : "+{register}"(xb_opaque_p));' in after
    assert "a[(xb_opaque_p + 1) * n + j] - a[xb_opaque_p * n + j]" in after
    assert "o[p] =" in after
    assert "xb_opaque_j" not in after
    assert re.sub(r" \w+ xb_opaque_p = .*|xb_opaque_", "", after) == before


def test_reserved_names_and_subscripts_in_subscripts():
    _, after = texts(
        "{[local,j]: 0<=local<m and 0<=j<n}", "o[local,j] = a[local+1,j] - a[local, a[local,j] % n]"
    )
    assert after.count("xb_opaque_local_ * n") == 3


@pytest.mark.parametrize("text", ["o[p] = a[p+1] - a[p]", "o[p] = a[p+1,1] - a[p,1]"])
def test_constant_strides_are_left_alone(text):
    before, after = texts("{[p]: 0<=p<m}", text)
    assert after == before


@pytest.mark.parametrize(
    ("domain", "text", "joins"),
    [
        ("{[p]: 0<=p<m}", "o = max(p, -a[p])", 1),
        ("{[p,j]: 0<=p<m and max(-p, p-n, 2p-m)<=j<9}", "o[p] = sum(j, a[p]*j)", 2),
        ("{[p,j]: 0<=p<m and max(0, p-n)<=j<min(9, n)}", "o[p] = sum(j, a[j])", 0),
        ("{[p]: 0<=p<m}", "o = max(p, -int8(a[p]))", 0),
    ],
)
def test_minima_and_maxima_that_may_nest_are_kept_apart(domain, text, joins):
    before, after = texts(domain, text, {"n": 9, "m": 9})
    assert after.count(" ^ xb_zero)") == joins
    assert ("int const xb_zero" in after) == (after != before) == bool(joins)
