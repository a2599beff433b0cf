"""Steps that break a dependence, and the steps that mend them."""

import numpy as np
import pytest

import xfbench as xb
from tests.judging import assert_refuted, assert_right, computed, iota, kernel

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]

SWEEPS = """
<> tmp[n-1-k] = 1
if p == 0
    out[n-1-p] = tmp[n-1-p] + tmp[n-1-p-BACK]
else
    out[n-1-p] = out[n-p]
end
"""


@pytest.mark.parametrize(("back", "dtype"), [(1, "int32"), (3, "float64")])
def test_sweeps_that_must_not_be_fused(back, dtype):
    text = SWEEPS.replace("BACK", str(back))
    k = xb.make_kernel("{[k,p]: 0<=k,p<n}", text, dtypes={"out": dtype}, assumptions=f"n > {back}")
    assert xb.run(k, {}, sizes={"n": 7})["out"].tolist() == [2] * 7
    for fused in (xb.fuse_loops(k, "k", "p"), xb.rename_iname(k, "p", "k", existing_ok=True)):
        verdict = assert_refuted(fused)
        assert (verdict.findings[0].array, verdict.findings[0].sizes) == ("tmp", {"n": back + 1})
    assert_right(xb.fuse_loops(xb.shift(k, "p", back), "k", "p"))


def test_sweeps_over_one_loop_name():
    text = """
    for k:
        <> tmp[7-k] = 1
    for k:
        out[7-k] = tmp[7-k] + tmp[6-k] if k == 0 else out[8-k]
    """
    k = kernel("{[k]: 0<=k<8}", text)
    assert computed(k)["out"].tolist() == [2] * 8
    assert assert_refuted(xb.fuse_loops(k, "k")).findings[0].array == "tmp"


@pytest.mark.parametrize(("size", "offset"), [("6", 1), ("n", 1), ("n", 3)])
def test_fusion_needs_the_consumer_shifted(size, offset):
    k = kernel(f"{{[i,j]: 0<=i,j<{size}}}", f"t[i] = a[i] + 1\no[j] = t[j+{offset}]")
    fused = xb.fuse_loops(k, "i", "j")
    assert assert_refuted(fused, "dependence").first_bad_step == 1
    assert_refuted(xb.shift(fused, "i", offset - 1, within="writes:o"), "dependence")
    before = xb.fuse_loops(xb.shift(k, "j", offset), "i", "j")
    for mended in (before, xb.shift(fused, "i", offset, within="writes:o")):
        result = computed(mended, a=iota(6), t=np.full(6 + offset, -1, "int32"))
        assert result["o"].tolist() == [*range(1 + offset, 7), *[-1] * offset]


def test_fusion_must_not_overwrite_what_is_still_to_be_read():
    k = kernel("{[i,j]: 0<=i,j<n}", "o[i] = a[i]\na[j+1] = b[j]")
    assert_refuted(xb.fuse_loops(k, "i", "j"), "dependence")
    assert_right(xb.fuse_loops(xb.shift(k, "j", 1), "i", "j"))


@pytest.mark.parametrize(("reach", "dtype"), [(1, "int32"), (2, "float32")])
@pytest.mark.parametrize("swap", [xb.interchange, lambda k, a, b: xb.prioritize_loops(k, [b, a])])
def test_interchange_needs_a_skew(reach, dtype, swap):
    k = kernel("{[t,i]: 1<=t<m and 0<=i<n}", f"u[t,i] = u[t-1,i+{reach}] + 1", dtype)
    finding = assert_refuted(swap(k, "t", "i"), "dependence").findings[0]
    reader, writer = (iteration.original for iteration in finding.iterations)
    assert (reader["t"] - writer["t"], writer["i"] - reader["i"]) == (1, reach)
    assert_refuted(swap(xb.skew(k, "i", "t", reach - 1), "t", "i"))
    assert_right(swap(xb.skew(k, "i", "t", reach), "t", "i"))
    assert_right(xb.skew(swap(k, "t", "i"), "i", "t", reach))


@pytest.mark.parametrize(("sizes", "start"), [((4, 3), 1), ((2, 5), 3)])
@pytest.mark.parametrize("wavefront", [False, True])
def test_bounds_of_three_or_more_terms(sizes, start, wavefront):
    domain = f"{{[t,i]: {start}<=t<m and {start}<=i<n}}"
    k = kernel(domain, "u[t,i] = u[t-1,i+1] + u[t,i-1] + 1")
    assert_refuted(xb.tile(k, "t,i", sizes))
    k = xb.tile(xb.skew(k, "i", "t"), "t,i", sizes)
    if wavefront:
        k = xb.tag_inames(xb.skew(k, "t_outer", "i_outer"), "i_outer:g.0")
    u = iota(11, 15)
    result = computed(k, u=u)["u"]
    for t in range(start, 11):
        for i in range(start, 14):
            u[t, i] = u[t - 1, i + 1] + u[t, i - 1] + 1
    assert (result == u).all()
