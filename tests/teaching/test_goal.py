import json

import pytest

import xfbench as xb
from tests.sharing import kernels


def met(goal, kernel):
    return [part.met for part in goal.mark(kernel).parts]


def transpose():
    return xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[j,i] = a[i,j]", dtypes={"a": "float32"})


def test_a_loop_stands_for_the_loops_that_it_was_split_into():
    goal = xb.Goal("Spread it", parallel="i,k")
    assert met(goal, kernels.matmul()) == [True, False, False]
    marks = goal.mark(kernels.tiled_matmul())
    assert [part.met for part in marks.parts] == [True, True, False]
    assert not marks
    assert str(marks).startswith("Spread it: 2 of 3 parts met\n  [x] is proved")
    assert "`i_outer` is on g.1" in marks.parts[1].detail


def test_a_parallel_tag_counts_only_if_it_is_right():
    goal = xb.Goal(proved=False, parallel="t")
    (part,) = goal.mark(xb.tag_inames(kernels.stencil(), "t:g.0")).parts
    assert not part.met
    assert "not proved" in part.detail
    assert not goal.mark(xb.split_iname(kernels.stencil(), "t", 1, inner_tag="l.0"))


def test_independence_is_judged_where_the_loop_stands():
    assert met(xb.Goal(independent="t,i"), kernels.stencil()) == [True, False, True]


def test_an_easier_kernel_does_not_count():
    goal = xb.Goal(start=kernels.matmul(), proved=False)
    assert goal.mark(kernels.tiled_matmul())
    assert not goal.mark(transpose())
    assert not goal.mark(xb.fix_parameters(kernels.matmul(), n=1))
    assert not goal.mark(xb.assume(kernels.matmul(), "n <= 1"))


def test_unit_stride_is_along_work_items_or_the_innermost_loop_or_a_named_one():
    goal = xb.Goal(proved=False, unit_stride="a,b")
    assert met(goal, transpose()) == [True, False]
    assert met(goal, xb.split_iname(transpose(), "i", 8, inner_tag="l.0")) == [False, True]
    named = xb.Goal(proved=False, unit_stride={"a,b": "i"})
    assert met(named, xb.split_iname(transpose(), "i", 8)) == [False, True]


def test_local_memory_is_marked_for_use_size_and_bank_conflicts():
    k = xb.split_iname(transpose(), "i", 32, outer_tag="g.0", inner_tag="l.0")
    k = xb.split_iname(k, "j", 32, outer_tag="g.1", inner_tag="l.1")
    goal = xb.Goal(proved=False, staged="a", conflict_free=True, local_memory=4096)
    assert met(goal, k) == [False, True, True]
    k = xb.add_prefetch(k, "a", "i_inner,j_inner", default_tag="l.auto")
    assert met(goal, k) == [True, False, True]
    assert met(goal, xb.pad_array(k, "a_fetch")) == [True, True, False]


def test_launches_and_a_teachers_own_parts():
    goal = xb.Goal(proved=False, launches=1, also={"is short": lambda k: len(k.history) < 3})
    assert goal.parts == ("is one launch", "is short")
    assert met(goal, kernels.tiled_matmul()) == [True, False]


def test_a_part_that_cannot_be_judged_says_why():
    (part,) = xb.Goal(proved=False, unit_stride="aa").mark(transpose()).parts
    assert not part.met
    assert "Did you mean 'a'" in part.detail
    marks = xb.Goal(also={"has `t` first": lambda k: k.loops.index("t") == 0}).mark(transpose())
    assert [part.met for part in marks.parts] == [True, False] and "ValueError" in str(marks)


@pytest.mark.parametrize(
    "arguments",
    [{"title": 3}, {"parallel": 3}, {"local_memory": "4k"}, {"also": {"x": 1}}, {"order": "i"}],
)
def test_a_malformed_goal_is_refused(arguments):
    with pytest.raises(xb.Error):
        xb.Goal(**arguments)


def row_sums():
    return xb.make_kernel("{[i]: 0<=i<n}", "s = sum(i, a[i])", dtypes={"a": "float32"})


def tiled(size, tags=("g.1,g.0", "l.1,l.0")):
    return xb.tile(transpose(), "i,j", size, *tags)


def test_one_group_is_not_several():
    goal = xb.Goal(proved=False, groups=True, sizes={"n": 4096})
    assert goal.mark(xb.parallelize_reduction(row_sums(), "i", group_size=64, groups=8))
    assert not goal.mark(xb.parallelize_reduction(row_sums(), "i", group_size=64, groups=1))
    assert goal.mark(xb.tag_inames(transpose(), "i:g.1"))
    (part,) = goal.mark(xb.split_iname(transpose(), "i", 10**9, outer_tag="g.0")).parts
    assert (part.met, part.detail) == (
        False,
        "`i_outer` is on g.0, but has only one iteration at n = 4096",
    )


def test_parallelism_is_judged_at_the_sizes_of_the_exercise():
    k = xb.split_iname(transpose(), "i", 64, outer_tag="g.0")
    goal = xb.Goal(proved=False, parallel="i")
    assert goal.mark(k) and not goal.mark(k, {"n": 64})
    assert not xb.Goal(parallel="i", sizes={"n": 64}).mark(k, {"n": 4096})
    single = xb.skew(xb.split_iname(transpose(), "i", 1), "i_inner", "i_outer")
    assert not goal.mark(xb.tag_inames(single, "i_inner:g.0"))


def test_a_few_parallel_iterations_do_not_count():
    k = xb.peel(transpose(), "i", first=2)
    first, rest = (loop for loop in k.loops if loop.startswith("i"))
    goal = xb.Goal(proved=False, parallel="i")
    assert "most iterations" in str(goal.mark(xb.tag_inames(k, f"{first}:g.0")))
    assert goal.mark(xb.tag_inames(k, f"{rest}:g.0"))


def test_a_second_group_with_a_crumb_of_the_work_does_not_count():
    for goal in (xb.Goal(proved=False, parallel="i"), xb.Goal(proved=False, groups=True)):
        assert goal.mark(xb.split_iname(transpose(), "i", 512, outer_tag="g.0"))
        k = xb.split_iname(transpose(), "i", 1023)
        for cut in (k, xb.reverse(k, "i_outer")):
            assert "nearly all of the work" in str(goal.mark(xb.tag_inames(cut, "i_outer:g.0")))


def test_a_group_must_fit_a_device():
    goal = xb.Goal(proved=False, parallel="i")
    assert goal.mark(tiled(32))
    assert "16384 work items in a work-group" in str(goal.mark(tiled(128)))
    assert not goal.mark(tiled(128))


def test_order_is_that_of_the_original_loops():
    goal = xb.Goal(start=transpose(), order="j,i")
    assert goal.parts[-1] == "runs `i` inside `j`"
    assert goal.mark(xb.interchange(transpose(), "i", "j"))
    assert goal.mark(xb.interchange(xb.skew(transpose(), "j", "i"), "i", "j"))
    renamed = xb.rename_iname(xb.rename_iname(transpose(), "i", "x"), "j", "i")
    assert "the order is `i`, `j`" in str(goal.mark(xb.rename_iname(renamed, "x", "j")))
    assert not goal.mark(xb.skew(transpose(), "j", "i"))
    once = xb.prioritize_loops(xb.split_iname(transpose(), "i", 1), "i_outer,j,i_inner")
    assert not goal.mark(once)


def test_a_loop_of_one_iteration_gives_no_stride():
    k = xb.split_iname(transpose(), "i", 1, inner_tag="l.0")
    assert met(xb.Goal(proved=False, unit_stride="a,b"), k) == [True, False]


def test_loops_are_counted_in_the_tree():
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "t[i] = a[i]\no[j] = t[j]")
    goal = xb.Goal(loops=1)
    assert not goal.mark(k) and goal.mark(xb.fuse_loops(k, "i", "j"))


def test_staging_needs_a_tile_that_is_reused_or_rearranged():
    goal = xb.Goal(proved=False, staged="a")
    k = xb.tag_inames(kernels.matmul(), "i:g.0,j:g.1")
    scalar = xb.add_prefetch(k, "a", "", temporary_address_space="local")
    assert "a single element" in str(goal.mark(scalar))
    k = xb.split_iname(k, "k", 16)
    once = xb.add_prefetch(k, "a", "k_inner", temporary_address_space="local", default_tag=None)
    assert "read once" in str(goal.mark(once))
    assert goal.mark(kernels.staged_matmul())


def test_misses_are_simulated():
    goal = xb.Goal(start=transpose(), sizes={"n": 64}, misses=600, capacity=2048)
    assert "it has 4,352, simulated at n = 64" in str(goal.mark(transpose()))
    assert goal.mark(xb.tile(transpose(), "i,j", 16))
    whole = xb.interchange(xb.tile(transpose(), "i,j", 64), "i_inner", "j_inner")
    private = {"temporary_address_space": "private", "default_tag": None}
    assert not goal.mark(xb.add_prefetch(whole, "a", "i_inner,j_inner", **private))
    with pytest.raises(xb.ArgumentError, match="sizes="):
        xb.Goal(start=transpose(), misses=1)


HAND = """
__kernel void turn(__global const float *a, __global float *b, int n) {
  int x = get_global_id(0), y = get_global_id(1);
  if (x < n && y < n) b[x*n + y] = a[%s];
}
"""


def by_hand(index):
    shapes = {"a,b": "n,n"}
    sizes = {"global_size": ["(n + 7)//8*8"] * 2, "local_size": [8, 8]}
    return xb.from_opencl(HAND % index, shapes=shapes, **sizes)


def test_an_answer_may_be_written_by_hand():
    goal = xb.Goal(against=transpose(), parallel="i,j", unit_stride="a")
    assert met(goal, by_hand("y*n + x")) == [True] * 4
    assert met(goal, by_hand("x*n + y"))[0] is False
    assert met(goal, transpose()) == [True, False, False, True]
    for easier in (xb.assume(transpose(), "n <= 1"), xb.fix_parameters(transpose(), n=1)):
        assert "only" in goal.mark(easier).parts[0].detail


def test_a_goal_is_data():
    goal = xb.Goal(
        "All",
        start=transpose(),
        sizes={"n": 32},
        parallel="i",
        unit_stride={"a,b": "j"},
        local_memory=0,
        misses=200,
        also={"is short": bool},
    )
    back = xb.Goal.from_data(json.loads(json.dumps(goal.to_data())))
    assert back.to_data() == goal.to_data() and back.parts == goal.parts
    assert met(back, tiled(8)) == [*met(goal, tiled(8))[:-1], False]
    for data in (3, {"start": {}}, {"paralel": "i"}, {"start": {"steps": [["system", {}]]}}):
        with pytest.raises(xb.RecipeError, match="goal"):
            xb.Goal.from_data(data)


@pytest.mark.parametrize(
    ("n", "tiles", "share"), [(64, 1, 100), (40, 1, 80), (24, (1, 2), 44), (64, (8, 1), 0)]
)
def test_tensor_cores_count_by_the_tiles_that_are_full(n, tiles, share):
    text = "c[i,j] = sum(k, a[i,k]*b[k,j])"
    k = xb.make_kernel("{[i,j,k]: 0<=i,j<n and 0<=k<32}", text, dtypes={"a,b": "float16"})
    goal = xb.Goal(proved=False, tensor_cores=True, sizes={"n": n})
    assert not goal.mark(k)
    (part,) = goal.mark(xb.tensorize(k, "i,j,k", tiles=tiles, outer_tags="g.1,g.0")).parts
    assert (part.met, part.detail) == (share > 50, f"they form {share}% of the products at n = {n}")
