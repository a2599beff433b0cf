"""The trace and the cache, against loops and a cache that are written out by hand."""

from collections import OrderedDict
from itertools import product

import pytest

import xfbench as xb
from tests.sharing import kernels
from xfbench.lowering.emitted import walk
from xfbench.runtime import make_inputs
from xfbench.runtime.tracing import trace
from xfbench.runtime.tracing.locality import reuse_distances


def touched(kernel, sizes):
    t = trace(kernel, sizes)
    rows = zip(t.array, t.element, t.writes, strict=True)
    return [(t.arrays[a], int(e), bool(w)) for a, e, w in rows if a >= 0]


def lru(accesses, line, capacity):
    cache, missed = OrderedDict(), {}
    for name, byte in accesses:
        key = name, byte // line
        missed[name] = missed.get(name, 0) + (key not in cache)
        cache[key] = cache.pop(key, None)
        if len(cache) > capacity // line:
            cache.popitem(last=False)
    return missed


def updating():
    text = "c[i,j] += a[i,k]*b[k,j]"
    return xb.make_kernel("{[i,j,k]: 0<=i,j,k<n}", text, dtypes={"a,b,c": "float32"})


def product_accesses(points, n):
    for i, j, k in points:
        cells = ("c", i * n + j), ("a", i * n + k), ("b", k * n + j), ("c", i * n + j)
        yield from ((name, 4 * cell) for name, cell in cells)


@pytest.mark.parametrize(("line", "capacity"), [(32, 512), (64, 2048), (4, 100)])
def test_misses_agree_with_a_plain_cache(line, capacity):
    n, whole = 19, range(19)
    tiles = [range(start, min(start + 4, n)) for start in range(0, n, 4)]
    orders = [
        (updating(), product(whole, repeat=3)),
        (xb.interchange(updating(), "j", "k"), ((i, j, k) for i, k, j in product(whole, repeat=3))),
        (
            xb.tile(updating(), "i,j,k", 4),
            (point for tile in product(tiles, repeat=3) for point in product(*tile)),
        ),
        (
            xb.tile(updating(), "i,j", 4, "g.1,g.0", "l.1,l.0"),
            (point for tile in product(tiles, repeat=2) for point in product(*tile, whole)),
        ),
    ]
    for kernel, points in orders:
        found = xb.simulate_cache(kernel, {"n": n}, line=line, capacity=capacity)
        expected = lru(product_accesses(points, n), line, capacity)
        assert {name: array.misses for name, array in found.arrays.items()} == expected
        assert found.accesses == 4 * n**3


def test_reuse_distances_count_other_lines(rng):
    lines, stack, expected = rng.integers(0, 40, 500), [], []
    for line in lines:
        expected.append(stack.index(line) if line in stack else -1)
        stack = [line, *(other for other in stack if other != line)]
    assert reuse_distances(lines).tolist() == expected


def test_interchange_and_tiling_cut_the_misses_of_a_product():
    steps = updating(), xb.interchange(updating(), "j", "k"), xb.tile(updating(), "i,j,k", 8)
    plain, swapped, tiled = (
        xb.simulate_cache(k, {"n": 32}, line=32, capacity=1024).misses for k in steps
    )
    assert plain > 4 * swapped > 8 * tiled


def test_transactions_show_coalescing():
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[j,i] = a[i,j]", dtypes={"a": "float32"})
    found = xb.simulate_cache(xb.tile(k, "i,j", 32, "g.1,g.0", "l.1,l.0"), {"n": 64}).arrays
    assert (found["a"].transactions, found["b"].transactions) == (64 * 64 // 8, 64 * 64)


def test_a_layout_moves_the_lines():
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[i,j] = a[j,i]", dtypes={"a": "float32"})
    misses = [
        xb.simulate_cache(state, {"n": 32}, capacity=512).arrays["a"].misses
        for state in xb.tag_array_axes(k, "a", "f,f").states
    ]
    assert misses == [32 * 32, 32 * 32 // 16]


def test_only_the_branch_that_is_taken_reads():
    k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = a[i-1] if i > 0 else b[0]")
    expected = [("b", 0, False), ("o", 0, True), ("a", 0, False), ("o", 1, True)]
    assert touched(k, {"n": 2}) == expected


def test_indices_and_bounds_follow_the_data():
    text = "<> lo = p[i]\n<> hi = p[i+1]\no[i] = sum(j, x[col[j]])"
    k = xb.make_kernel(
        ["{[i]: 0<=i<n}", "{[j]: lo<=j<hi}"],
        text,
        dtypes={"p,col": "int32"},
        shapes={"x": "n", "col": "m"},
    )
    sizes = {"n": 5, "m": 12}
    data = make_inputs(k, sizes)
    for state in (k, xb.split_iname(k, "i", 2, outer_tag="g.0")):
        read = [element for name, element, _ in touched(state, sizes) if name == "x"]
        assert read == data["col"][data["p"][0] : data["p"][-1]].tolist() != []
    assert "on random data" in str(xb.simulate_cache(k, sizes))


def test_work_items_move_together_and_barriers_show():
    t = trace(kernels.staged_matmul(), {"n": 4, "m": 8, "l": 8}, detailed=True)
    assert set(t.item[t.time == t.time[-1]]) == set(range(32))
    nodes = list(walk(t.code.body))
    assert {type(nodes[n]).__name__ for n in t.node[t.array == -1]} == {"Function", "Barrier"}


@pytest.mark.parametrize(
    ("sizes", "cache", "error"),
    [
        ({"n": 10**6}, {}, "too large"),
        ({"n": 4}, {"line": 48}, "power of two"),
        ({"n": 4}, {"capacity": 8}, "at least one line"),
        (None, {}, "sizes="),
    ],
)
def test_what_cannot_be_simulated_is_refused(sizes, cache, error):
    with pytest.raises(xb.Error, match=error):
        xb.simulate_cache(updating(), sizes, **cache)


def test_nothing_runs_at_size_zero():
    assert xb.simulate_cache(kernels.staged_matmul(), {"n": 0, "m": 0, "l": 0}).accesses == 0


def test_a_choice_on_computed_values_does_not_make_it_run_the_kernel():
    k = xb.make_kernel("{[i]: 0<=i<n}", "<> t = 2*a[i]\no[i] = b[i] if t > 0 else 0")
    found = xb.simulate_cache(k, {"n": 10**5})
    assert found.arrays["b"].accesses == 10**5 and not found.on_data


def test_a_test_that_decides_an_index_is_followed():
    text = "<> c = 0\nfor i\n<> t = a[i]\nif t > 0\no[c] = t\nc = c + 1\nend\nend"
    k = xb.make_kernel("{[i]: 0<=i<n}", text, shapes={"o": "n"})
    kept = int((make_inputs(k, {"n": 20})["a"] > 0).sum())
    assert [e for name, e, _ in touched(k, {"n": 20}) if name == "o"] == list(range(kept))
