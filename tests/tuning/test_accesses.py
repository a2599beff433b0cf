import pytest

import xfbench as xb
from xfbench.gallery.dg import dg_divergence, dg_schedule


def transpose(dtype="float32"):
    kernel = xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[i,j] = a[j,i]", dtypes={"a": dtype})
    return xb.tile(kernel, "i,j", 32, "g.1,g.0", "l.1,l.0")


def matmul():
    text = "c[i,j] = sum(k, a[i,k]*b[k,j])"
    kernel = xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text, dtypes={"a,b": "float32"})
    return xb.split_iname(xb.tile(kernel, "i,j", 16, "g.1,g.0", "l.1,l.0"), "k", 16)


def table(kernel, sizes=None):
    return {(a.array, a.writes): a for a in xb.memory_accesses(kernel, sizes)}


def test_a_naive_transpose_wastes_its_reads():
    found = table(transpose(), {"n": 100})
    read, write = found["a", False], found["b", True]
    assert (read.pattern, str(read.stride), read.efficiency) == ("strided", "n", 1 / 8)
    assert (write.pattern, write.stride) == ("coalesced", 1)
    assert {t.item: t.element for t in read.touches} == {
        (x, y): (x, y) for x in range(32) for y in range(32)
    }


@pytest.mark.parametrize(("dtype", "ways"), [("float32", 32), ("float64", 16)])
def test_a_local_tile_has_bank_conflicts_until_it_is_padded(dtype, ways):
    kernel = xb.add_prefetch(transpose(dtype), "a", "i_inner,j_inner", default_tag="l.auto")
    found = table(kernel)
    assert (found["a", False].pattern, found["a", False].efficiency) == ("coalesced", 1)
    assert (found["a_fetch", True].bank_conflicts, found["a_fetch", False].bank_conflicts) == (
        1,
        ways,
    )
    assert f"{ways}-way bank conflict" in str(xb.memory_accesses(kernel))
    assert table(xb.pad_array(kernel, "a_fetch"))["a_fetch", False].bank_conflicts == 1


def test_a_broadcast_and_the_later_iterations_of_a_tile():
    read = table(matmul())["a", False]
    assert read.pattern == "broadcast"
    assert {touch.element for touch in read.touches} == {(i, 0) for i in range(16)}
    assert (0, 15) in {touch.element for touch in read.later}


def test_vector_loads():
    kernel = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i] + b[2*i] + c[0]")
    kernel = xb.split_iname(xb.split_iname(kernel, "i", 4, inner_tag="vec"), "i_outer", 32)
    found = table(xb.tag_inames(kernel, "i_outer_outer:g.0, i_outer_inner:l.0"))
    assert [found[name, False].vector for name in "abc"] == ["whole", "gather", "broadcast"]
    assert found["a", False].pattern == "coalesced"


def test_an_untagged_kernel_and_size_zero():
    plain = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[ix[i]]", shapes={"a": "m"})
    assert {access.pattern for access in xb.memory_accesses(plain)} == {"serial"}
    gather = xb.split_iname(plain, "i", 32, outer_tag="g.0", inner_tag="l.0")
    assert table(gather)["a", False].pattern == "irregular"
    assert not table(transpose(), {"n": 0})["a", False].touches


def test_tiling_moves_traffic_from_global_to_local_memory():
    n, tiled = 4096, matmul()
    for name, sweep in (("a", "i_inner,k_inner"), ("b", "k_inner,j_inner")):
        tiled = xb.add_prefetch(tiled, name, sweep, default_tag="l.auto")
    before, after = (xb.counts(kernel, {"n": n}) for kernel in (matmul(), tiled))
    assert (before.flops, before.footprint_bytes) == (after.flops, after.footprint_bytes)
    assert before.loaded_bytes["global"] == after.loaded_bytes["local"] == 8 * n**3
    assert after.loaded_bytes["global"] == after.stored_bytes["local"] == 8 * n**3 // 16
    assert (after.local_bytes, after.private_bytes, after.work_group_size) == (2048, 4, 256)
    assert set(xb.counts(tiled, {"n": 0}).moved_bytes.values()) == {0}


def test_hoisting_lowers_what_is_executed_and_not_what_rates_are_made_from():
    plain, scheduled = dg_divergence(), dg_schedule(dg_divergence())
    before, after = (xb.counts(kernel, {"Nel": 1000}) for kernel in (plain, scheduled))
    assert before.executed_flops == before.flops == after.flops == 1000 * 35 * 35 * 9 * 3
    assert after.executed_flops == 1000 * (35 * 3 * 3 * 2 + 35 * 35 * 3 * 2)
    assert not xb.dependences(scheduled).violated


def test_a_register_tile_loads_what_its_iterations_share_once():
    text = "c[i,j] = sum(k, a[i,k]*b[k,j])"
    kernel = xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text, dtypes={"a,b": "float32"})
    tiled = xb.tile(kernel, "i,j", 4, "g.1,g.0", "ilp,ilp")
    assert xb.counts(tiled, {"n": 10}).loaded_bytes["global"] == 2 * 4 * (10 * 10 * 3)
