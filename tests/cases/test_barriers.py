"""Work items that share memory: barriers that must be there, and races that no barrier mends."""

import numpy as np
import pytest

import xfbench as xb
from tests.judging import assert_refuted, assert_right, computed, iota, kernel
from xfbench.backends import build
from xfbench.lowering.emitted import walk
from xfbench.lowering.program import Barrier

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]


def barriers(k):
    return sum(isinstance(node, Barrier) for node in walk(build(k).body))


def fetched(k, loop, axis):
    return xb.add_prefetch(k, "x", loop, default_tag=axis, temporary_address_space="local")


@pytest.mark.parametrize(
    ("items", "terms", "tile", "axis", "dtype"),
    [(8, 24, 8, "l.0", "int32"), (64, 640, 64, "l.0", "float32"), (5, 23, 3, "l.1", "int64")],
)
def test_a_barrier_on_the_back_edge(items, terms, tile, axis, dtype):
    k = kernel(f"{{[i,k]: 0<=i<{items} and 0<=k<{terms}}}", "o[i] = sum(k, (i+1)*x[k])", dtype)
    k = fetched(xb.split_iname(xb.tag_inames(k, {"i": axis}), "k", tile), "k_inner", axis)
    assert barriers(k) == 2
    x = iota(terms, dtype=dtype)
    assert computed(k, x=x)["o"].tolist() == [int(x.sum()) * (i + 1) for i in range(items)]


@pytest.mark.parametrize(("group", "tile", "axis"), [(4, 4, 0), (3, 5, 1), (64, 32, 0)])
@pytest.mark.parametrize("reduction_first", [False, True])
def test_a_barrier_in_a_partial_tile(group, tile, axis, reduction_first):
    k = kernel("{[i,k]: 0<=i,k<n}", "o[i] = sum(k, x[k] + i)")
    steps = [
        lambda k: xb.split_iname(k, "i", group, outer_tag=f"g.{axis}", inner_tag=f"l.{axis}"),
        lambda k: xb.split_iname(k, "k", tile),
    ]
    first, second = reversed(steps) if reduction_first else steps
    k = fetched(second(first(k)), "k_inner", f"l.{axis}")
    for n in (6, 1, 2 * group + 1):
        assert computed(k, x=iota(n))["o"].tolist() == [n * (n - 1) // 2 + n * i for i in range(n)]


@pytest.mark.parametrize(
    ("rows", "axis", "space"), [(6, "l.0", "local"), (33, "l.1", "local"), (6, "g.0", "global")]
)
def test_a_shared_temporary(rows, axis, space):
    text = "for i\n<> s = 0\nfor j\ns += a[i,j]\nend\no[i] = s\nend"
    k = xb.tag_inames(kernel(f"{{[i,j]: 0<=i<{rows} and 0<=j<4}}", text), {"i": axis})
    k = xb.set_temporary_address_space(k, "s", space)
    assert assert_refuted(k, "race").first_bad_step == 2
    with pytest.raises(xb.RefutedError):
        xb.run(k, {"a": iota(rows, 4)})
    mended = xb.privatize_temporaries_with_inames(k, "i")
    assert (computed(mended, a=iota(rows, 4))["o"] == iota(rows, 4).sum(axis=1)).all()


@pytest.mark.parametrize("text", ["last[0] = a[i]", "last[i // 2] = a[i]", "last[0] += a[i]"])
@pytest.mark.parametrize("tag", ["g.0", "g.2", "l.0"])
def test_the_last_writer(text, tag):
    k = kernel("{[i]: 0<=i<n and i<64}", text)
    assert_refuted(xb.tag_inames(k, {"i": tag}), "race")
    assert_refuted(xb.reverse(kernel("{[i]: 0<=i<n}", "last[0] = a[i]"), "i"))


def neighbours(size, offset):
    domain = f"{{[k,p]: 0<=k<{size} and 0<=p<{size}-{offset}}}"
    return kernel(domain, f"<> tmp[k] = a[k] + 1\nout[p] = tmp[p] + tmp[p+{offset}]")


@pytest.mark.parametrize(
    ("size", "offset", "axis"), [(8, 1, "l.0"), (200, 37, "l.0"), (9, 2, "l.1")]
)
def test_parallel_sweeps_in_one_group_need_a_barrier(size, offset, axis):
    k = xb.tag_inames(neighbours(size, offset), {"k,p": axis})
    assert (barriers(k), len(build(k).functions())) == (1, 1)
    a = iota(size)
    assert (computed(k, a=a)["out"] == a[:-offset] + a[offset:] + 2).all()
    assert_refuted(xb.fuse_loops(k, "k", "p"))


@pytest.mark.parametrize(("group", "offset"), [(1, 1), (64, 3)])
def test_parallel_sweeps_across_groups_need_a_second_launch(group, offset):
    def spread(k, loop):
        return xb.split_iname(k, loop, group, outer_tag="g.0", inner_tag="l.0")

    original = neighbours("n", offset)
    k = spread(spread(original, "k"), "p")
    assert len(build(k).functions()) == 2
    a = iota(5000)
    assert (computed(k, a=a)["out"] == a[:-offset] + a[offset:] + 2).all()
    assert_refuted(spread(xb.fuse_loops(original, "k", "p"), "k"))


@pytest.mark.parametrize(("tags", "dtype"), [(("g.0", "l.0"), "int32"), ((None, "l.0"), "float32")])
def test_a_scatter(tags, dtype):
    def parallel(text):
        types = {"ix": "int32", "h": dtype}
        k = xb.make_kernel("{[i]: 0<=i<n}", text, dtypes=types, shapes={"h": "5"})
        return xb.split_iname(k, "i", 32, outer_tag=tags[0], inner_tag=tags[1])

    verdict = xb.prove(parallel("h[ix[i]] += 1"))
    assert verdict.status == "unknown"
    assert "h" in verdict.reason
    k, ix = parallel("h[ix[i]] += 1 {atomic}"), iota(1000) ** 2 % 5
    result = xb.run(k, {"ix": ix, "h": np.zeros(5, dtype)})
    assert (result["h"] == np.bincount(ix, minlength=5)).all()
    assert_right(k)


@pytest.mark.parametrize(
    ("second", "count", "wanted"),
    [("h[3-j] *= 2", 1, 12), ("h[3-j] = max(h[3-j], 7)", 1, 7), ("h[3-j] -= 2", 0, 4)],
)
def test_two_atomic_statements_need_a_barrier_unless_they_are_one_reduction(second, count, wanted):
    k = kernel("{[i,j]: 0<=i,j<4}", f"h[i] += 1 {{id=first}}\n{second} {{id=second}}")
    k = xb.tag_inames(k, "i:l.0,j:l.0")
    k = xb.make_atomic(xb.make_atomic(k, "id:first"), "id:second")
    assert barriers(k) == count
    assert xb.prove(k).status == "proved"
    assert xb.run(k, {"h": np.full(4, 5, "int32")})["h"].tolist() == [wanted] * 4
