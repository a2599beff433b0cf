"""Steps that are asked for something legal build a kernel that is right."""

import numpy as np
import pytest

import xfbench as xb
from tests.transforms.verdicts import assert_right, kernel, shape
from tests.verify.support import tampered
from xfbench.runtime import interpret

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")

LINE, PLANE = "{[i]: 0<=i<n}", "{[i,k]: 0<=i<n and 0<=k<m}"


def on_groups(k):
    return xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.0")


def matvec():
    return kernel(PLANE, "o[i] = sum(k, a[i,k]*x[k])")


def matmul():
    k = kernel("{[i,j,k]: 0<=i,j,k<n}", "f(p,q) := 2*a[p,q]\nc[i,j] = sum(k, f(i,k)*b[k,j])")
    k = xb.split_iname(k, "i", 4, outer_tag="g.0", inner_tag="l.1")
    return xb.split_iname(xb.split_iname(k, "j", 4, outer_tag="g.1", inner_tag="l.0"), "k", 4)


@pytest.mark.parametrize(
    "text",
    ["v[i], w[i] = argmax(k, a[i,k], k)", "s[i], f[i] = reduce(segmented(sum), k, a[i,k], h[i,k])"],
)
def test_a_reduction_with_two_results_may_have_its_loop_outermost(text):
    assert_right(xb.prioritize_loops(kernel(PLANE, text), "k,i"))


def test_a_tiled_argmax_keeps_only_a_tile_of_its_maxima():
    k = xb.tile(kernel(PLANE, "o[i] = argmax(k, a[i,k])"), "i,k", [4, 8])
    assert shape(k, "max_value") == ["4"]
    assert_right(k)


@pytest.mark.parametrize("order", ["k_outer,l_outer,i", "k_inner,l_outer,i,k_outer"])
def test_the_result_of_a_tree_outlasts_a_second_reduction(order):
    k = kernel("{[i,k,l]: 0<=i<n and 0<=k,l<m}", "o[i] = sum(k, a[i,k])*sum(l, b[i,l])")
    k = xb.split_iname(xb.split_iname(k, "k", 4, inner_tag="l.0"), "l", 4)
    assert_right(xb.prioritize_loops(k, order))


def tiled(k, **options):
    return xb.add_prefetch(xb.split_iname(k, "k", 4), "x", "k_inner", **options)


@pytest.mark.parametrize(
    ("fetched", "loop"),
    [
        (lambda k: xb.add_prefetch(k, "x"), "k"),
        (lambda k: xb.add_prefetch(xb.prioritize_loops(k, "k,i"), "a"), "k"),
        (tiled, "k_outer"),
        (tiled, "k_inner"),
        (lambda k: tiled(on_groups(k), default_tag="l.0"), "k_outer"),
        (lambda k: tiled(on_groups(k), default_tag="l.0"), "k_inner"),
    ],
)
def test_a_reduction_is_parallelized_with_its_fetches(fetched, loop):
    k = xb.parallelize_reduction(fetched(matvec()), loop, 4, 2)
    tiles = [name for name in k.arrays if name.endswith("_fetch")]
    assert all(extent.isdigit() for name in tiles for extent in shape(k, name))
    assert_right(k)


def test_the_two_launches_stay_in_a_sequential_loop_that_they_share():
    text = "for i, l\n<> w = b[i,l]\no[i,l] = sum(k, w*a[i,k])\nend"
    k = xb.tag_inames(kernel("{[i,l,k]: 0<=i,l<n and 0<=k<m}", text), "i:g.0")
    assert_right(xb.parallelize_reduction(k, "k", 4, 2))


@pytest.mark.parametrize("loops", ["k_inner", "a_dim_1", "a_dim_0,a_dim_1,i_inner,k_inner"])
def test_a_fetched_tile_can_be_buffered(loops):
    k = xb.add_prefetch(matmul(), "a", "i_inner,k_inner", default_tag="l.auto")
    assert_right(xb.buffer_array(k, "a_fetch", loops))


def test_a_buffer_that_a_fetch_fills_is_not_loaded_first():
    k = xb.buffer_array(tiled(matvec()), "x_fetch", "k_inner,x_dim_0")
    assert shape(k, "x_fetch") == ["4"]
    assert_right(k)


def test_a_buffer_stays_in_the_loops_that_refill_its_tile():
    k = xb.add_prefetch(xb.split_iname(matvec(), "k", 4, inner_tag="l.0"), "x")
    assert_right(xb.buffer_array(k, "x_fetch", None))


@pytest.mark.parametrize(
    ("sweep", "tag"), [("k_inner", "l.auto"), ("i_inner,k_inner", None), ("j_inner", "l.auto")]
)
def test_a_precompute_reads_what_each_work_item_fetched(sweep, tag):
    k = xb.precompute(xb.add_prefetch(matmul(), "a", "k_inner"), "f", sweep, default_tag=tag)
    assert_right(k)


def test_a_precompute_across_groups_reads_each_tile_in_its_group():
    k = on_groups(kernel(LINE, "f(p) := a[p] + a[p+1]\no[i] = f(i)*f(i+1)"))
    k = xb.add_prefetch(k, "a", "i_inner", default_tag="l.auto")
    assert_right(xb.precompute(k, "f", "i_outer,i_inner"))


@pytest.mark.parametrize("spread", [lambda k: k, on_groups])
@pytest.mark.parametrize(
    ("index", "expected"), [("n-1-i", [5, 4, 3, 2, 1]), ("i", [1, 2, 3, 4, 5])]
)
def test_fused_kernels_keep_their_flow(spread, index, expected):
    first, second = kernel(LINE, "t[i] = a[i]"), kernel(LINE, f"o[i] = t[{index}]")
    k = xb.fuse_kernels([spread(second), spread(first)], data_flow=[("t", 1, 0)])
    assert k.loops == spread(first).loops
    assert (len(k.statements) == 2) == (index == "i")
    data = {"a": np.arange(1, 6, dtype=np.int32), "t": np.zeros(5, np.int32)}
    assert xb.run(k, data)["o"].tolist() == expected


def test_fused_kernels_share_the_outer_loops_that_they_can():
    first, second = kernel(PLANE, "t[i,k] = a[i,k]"), kernel(PLANE, "o[i,k] = t[i,m-1-k]")
    with pytest.warns(xb.Notice, match="The loops 'k' stay apart"):
        k = xb.fuse_kernels([first, second])
    assert [s.nest for s in k.statements] == [("i", "k"), ("i",), ("i", "k")]


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("f(p) := x[ix[p]]\nif ok[i]\no[i] = f(i)\nend", xb.precompute),
        ("o[i] = x[ix[i]] if ok[i] > 0 else 0", xb.add_prefetch),
    ],
)
def test_a_fetch_of_a_gather_keeps_the_test_of_its_use(text, step):
    k = xb.split_iname(kernel(LINE, text, shapes={"x": "m"}), "i", 4)
    k = step(k, "f" if k.rules else "x", "i_inner")
    assert not any("even where" in text for text in xb.prove(k).assumptions)
    given = {"x": [7, 8], "ix": [1, 2**30, 0], "ok": [1, 0, 1], "o": [0, 0, 0]}
    data = {name: np.array(values, np.int32) for name, values in given.items()}
    assert xb.run(k, data)["o"].tolist() == [8, 0, 7]


def test_a_fetch_says_when_it_cannot_keep_the_test():
    text = "f(p) := x[ix[p]]\n<> g = ok[i] > 0\nif g\no[i] = f(i)\nend"
    k = xb.split_iname(kernel(LINE, text, shapes={"x": "m"}), "i", 4)
    with pytest.warns(xb.Notice, match="every index must be in range"):
        xb.precompute(k, "f", "i_inner")


def test_a_tile_of_one_element_is_fetched_by_each_work_item():
    k = xb.split_iname(on_groups(matvec()), "k", 1)
    assert_right(xb.add_prefetch(k, "x", "k_inner", default_tag="l.auto"))


def test_a_use_beside_a_reduction_is_outside_its_loop():
    k = kernel(LINE, "for i\n<> t = a[i]\no[0] += b[i]\nend")
    k = xb.update_to_reduction(k, "i", "writes:o")
    beside = tampered(k, k.statements[-1].id, value=lambda value: value + k.arrays["t"].at())
    with pytest.raises(xb.TransformError, match="outside that loop"):
        xb.privatize_temporaries_with_inames(beside, "i")


def hoisted(domain, text, loop="j", **options):
    types = {name: "float32" for name in ("a", "w") if f"{name}[" in text}
    k = kernel(domain, text, dtypes=types, **options)
    return xb.hoist_invariant_multiplicative_terms_in_sum_reduction(k, loop)


@pytest.mark.parametrize(
    ("factor", "expected"),
    [("(1.0/i)", [0, 2, 3]), ("w[i-1]", [0, 2, 12]), ("log(1.0*i)", [0, 0, 4.1588])],
)
def test_a_factor_is_not_computed_where_the_sum_is_empty(factor, expected):
    k = hoisted("{[i,j]: 0<=j<i and 0<=i<n}", f"o[i] = sum(j, a[j]*{factor})", shapes={"a": "n"})
    assert xb.prove(k).status == "proved"
    assert "sum(j, a[j]) if" in str(k)
    data = {"a": np.float32([2, 4, 8]), "w": np.float32([1, 2])}
    result = xb.run(k, {name: data[name] for name in data if name in k.arrays})["o"]
    assert result.tolist() == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("domain", "factor"), [("0<=i<n and 0<=j<m", "w[i]"), ("0<=j<=i<n", "(1/w[i])")]
)
def test_a_factor_needs_no_guard_if_it_is_harmless_or_there_is_a_term(domain, factor):
    k = hoisted(f"{{[i,j]: {domain}}}", f"o[i] = sum(j, a[j]*{factor})")
    assert "*sum(j, a[j])  {" in str(k)
    assert xb.prove(k).status == "proved"


def test_only_harmless_factors_leave_a_sum_that_data_bounds():
    k = hoisted("{[i,j]: 0<=i<n and 0<=j<m and j<c[i]}", "o[i] = sum(j, a[j]*w[i]*(1/w[i+1]))")
    assert "= w[i]*sum(j, a[j]*(1/w[i + 1]))" in str(k)
    assert xb.prove(k).status == "proved"


@pytest.mark.parametrize("op", ["min", "max"])
@pytest.mark.parametrize("spread", [lambda k: k, lambda k: xb.parallelize_reduction(k, "i", 4, 2)])
def test_an_extreme_that_is_nan_stays_nan_as_a_reduction(op, spread):
    k = kernel(LINE, f"m[0] = {op}(m[0], a[i])", dtypes={"a": "float32", "m": "float32"})
    k = spread(xb.update_to_reduction(k, "i"))
    assert xb.prove(k).status == "proved"
    nan = np.float32([np.nan])
    assert np.isnan(xb.run(k, {"a": nan.repeat(3), "m": nan})["m"][0])
    assert xb.run(k, {"a": np.float32([np.nan, 2]), "m": nan})["m"][0] == 2


def test_a_reduction_whose_tile_is_filled_ahead_cannot_be_shared_out():
    k = xb.split_iname(xb.make_kernel("{[k]: 0<=k<n}", "o[0] = sum(k, a[k])"), "k", 4)
    k = xb.add_prefetch(k, "a", "k_inner", default_tag="l.auto", temporary_address_space="local")
    with pytest.raises(xb.TransformError, match="uses it outside that loop"):
        xb.parallelize_reduction(xb.double_buffer(k, "a_fetch"), "k_outer", 4, 2)


def test_sharing_a_loop_does_not_part_a_scalar_from_its_readers():
    text = """
        <> whole = 0
        for i
          <> row = a[i]
          for j
            row += j
          end
          o[i] = row
          whole += a[i]
        end
        t[0] = whole
    """
    first = xb.make_kernel("{[i,j]: 0<=i,j<3}", text, dtypes={"a": "int32"})
    second = xb.make_kernel("{[i,j]: 0<=i,j<3}", "p[i,j] = t[0]")
    found = interpret(xb.fuse_kernels([first, second]), {"a": np.int32([1, 2, 3])})
    assert (found["o"].tolist(), found["p"].tolist()) == ([4, 5, 6], [[6] * 3] * 3)
