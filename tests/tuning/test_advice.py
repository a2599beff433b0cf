import json

import pytest

import xfbench as xb
from xfbench.gallery.dg import dg_divergence

pytestmark = pytest.mark.device


def square(text):
    return xb.make_kernel("{[i,j]: 0<=i,j<n}", text, dtypes={"a": "float32"})


def matmul():
    text = "c[i,j] = sum(k, a[i,k]*b[k,j])"
    return xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text, dtypes={"a,b": "float32"})


def advice(kernel, kind):
    return next(piece for piece in xb.advise(kernel) if piece.kind == kind)


def test_following_the_advice_takes_a_transpose_to_a_padded_tile():
    kernel = xb.tile(square("b[i,j] = a[j,i]"), "i,j", 32, "g.1,g.0", "l.1,l.0")
    for kind in ("coalesce", "bank conflict"):
        (piece,) = xb.advise(kernel)
        assert piece.kind == kind
        json.dumps([step.arguments for step in piece.steps])
        kernel = piece.apply(kernel)
    assert str(xb.advise(kernel)) == "No advice."
    assert [step.name for step in kernel.history[2:]] == ["add_prefetch", "pad_array"]


def test_a_strided_store_is_turned_into_a_read_through_a_tile():
    kernel = xb.tile(square("b[j,i] = a[i,j]"), "i,j", 16, "g.1,g.0", "l.1,l.0")
    better = advice(kernel, "coalesce").apply(kernel)
    found = xb.memory_accesses(better)
    assert {access.pattern for access in found if access.space == "global"} == {"coalesced"}


def test_work_items_on_the_wrong_axis_are_swapped():
    kernel = xb.tile(square("b[i,j] = a[i,j]"), "i,j", 16, "g.0,g.1", "l.0,l.1")
    better = advice(kernel, "coalesce").apply(kernel)
    assert {access.pattern for access in xb.memory_accesses(better)} == {"coalesced"}


def test_a_plain_matmul_can_be_tiled_or_reordered():
    found = {piece.kind: piece for piece in xb.advise(matmul())}
    assert {"tile", "parallelize", "loop order"} <= set(found)
    assert found["loop order"].apply(matmul()).statements[0].nest[-1] == "j"


def test_reuse_between_work_items_is_won_by_a_prefetch():
    kernel = xb.tile(matmul(), "i,j", 16, "g.1,g.0", "l.1,l.0")
    for _ in "ab":
        kernel = advice(kernel, "reuse").apply(kernel)
    assert xb.counts(kernel, {"n": 256}).loaded_bytes["global"] == 8 * 256**3 // 16


def test_a_factor_is_hoisted_and_a_spurious_axis_removed():
    hoisted = advice(dg_divergence(), "hoist").apply(dg_divergence())
    costs = xb.counts(hoisted, {"Nel": 10})
    assert costs.executed_flops < costs.flops
    kernel = xb.make_kernel("{[i,j]: 0<=i,j<8}", "<> t[i,j] = a[j]\no[i,j] = t[i,j]")
    assert "t" not in advice(kernel, "spurious axis").apply(kernel).arrays


def test_an_illegal_step_is_never_advised():
    kernel = xb.make_kernel("{[i,j]: 1<=i,j<n}", "a[j,i] = a[j+1,i-1] + a[j-1,i]")
    assert not xb.advise(kernel)


def test_the_roofline_has_a_point_for_each_step_and_caches_its_ceilings(cache, device):
    kernel = xb.tile(matmul(), "i,j", 16, "g.1,g.0", "l.1,l.0")
    kernel = xb.add_prefetch(
        xb.split_iname(kernel, "k", 16), "a", "i_inner,k_inner", default_tag="l.auto"
    )
    found = xb.roofline(kernel, {"n": 64})
    assert [point.step for point in found.points] == [0, 1, 2, 3]
    assert all(point.seconds > 0 for point in found.points)
    assert found.points[3].intensity > 1.5 * found.points[2].intensity
    assert (found.usage[1].needed, found.usage[1].available) == (1024, device.local_memory)
    again = xb.roofline(kernel, {"n": 0}, times={3: 0.0})
    assert again.ceilings == found.ceilings
    assert "GFLOP/s" in str(again)


def test_a_nest_that_takes_no_time_gets_no_advice():
    k = xb.make_kernel(
        ["{[p]: 0<=p<6}", "{[i,j]: 0<=i,j<n}"],
        "w[p] = p\n o[i] = sum(j, a[i,j])",
        dtypes={"a": "int32"},
    )
    titles = [advice.title for advice in xb.advise(xb.tag_inames(k, "i:g.0"), {"n": 4096})]
    assert "Run p in parallel" not in titles
