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
    "arguments", [{"title": 3}, {"parallel": 3}, {"local_memory": "4k"}, {"also": {"x": 1}}]
)
def test_a_malformed_goal_is_refused(arguments):
    with pytest.raises(xb.Error):
        xb.Goal(**arguments)
