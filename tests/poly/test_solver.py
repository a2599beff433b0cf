"""isl's errors and its quota of work."""

import islpy as isl
import pytest

import xfbench as xb
from tests.poly.support import points_of
from xfbench import caching, limits
from xfbench.poly.bounds import greatest
from xfbench.poly.solver import CONTEXT, SolverError
from xfbench.verify import prove_in_process


@pytest.fixture
def quota():
    """Sets the quota, and empties the caches."""
    yield lambda count: (caching.reset(), CONTEXT.set_max_operations(count))
    CONTEXT.set_max_operations(limits.SOLVER_OPERATIONS)
    CONTEXT.reset_operations()
    caching.reset()


def tiled():
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "u[i+1,j] = u[i,j] + a[j,i]", dtypes={"a,u": "int32"})
    return xb.split_iname(k, "i", 4)


CALLS = {
    "step": lambda k: xb.add_prefetch(k, "a", "i_inner"),
    "code": xb.generate_opencl,
    "dependences": xb.dependences,
    "explain": lambda k: xb.explain(k, "i_inner"),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_call_past_the_quota_says_so_and_leaves_nothing_behind(call, quota):
    k = tiled()
    expected = str(CALLS[call](k))
    quota(60)
    with pytest.raises(xb.LimitError, match="gave up after 60 operations"):
        CALLS[call](k)
    CONTEXT.set_max_operations(limits.SOLVER_OPERATIONS)
    assert str(CALLS[call](k)) == expected


def test_no_quota_makes_a_wrong_kernel_proved(quota):
    k = xb.reverse(tiled(), "i_inner")
    seen = set()
    for count in (30, 100, 200, 400, 800, 1600, 3200, 10**6):
        quota(count)
        seen.add(prove_in_process(k).status)
    assert seen == {"unknown", "refuted"}


def test_a_spent_quota_is_not_taken_for_a_missing_bound(quota):
    text = "[n] -> {[x]: 0 <= x < n and x mod 3 = 1}"
    expected, results = greatest(points_of(text)), set()
    for count, values in [(count, points_of(text)) for count in range(20, 4000, 40)]:
        quota(count)
        try:
            results.add(greatest(values))
        except SolverError:
            results.add("refused")
    assert results == {"refused", expected}


def test_other_users_of_islpy_have_no_quota():
    assert isl.DEFAULT_CONTEXT.get_max_operations() == 0
