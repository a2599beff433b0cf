"""What the generated code looks like. No device is needed."""

import os
import subprocess
import sys

import pytest

import xfbench as xb
from tests.fuzz.simulator import simulate
from tests.judging import assert_proved
from xfbench.backends import build
from xfbench.gallery.dg import dg_divergence, dg_schedule
from xfbench.ir.traverse import free_variables
from xfbench.lowering.emitted import Assign, For, If, walk
from xfbench.lowering.program import Barrier


def tiled_matmul(assumptions=None):
    k = xb.make_kernel(
        "{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}",
        "c[i,j] = sum(k, a[i,k]*b[k,j])",
        dtypes={"a,b": "float32"},
        assumptions=assumptions,
    )
    k = xb.split_iname(k, "i", 8, outer_tag="g.1", inner_tag="l.1")
    k = xb.split_iname(k, "j", 8, outer_tag="g.0", inner_tag="l.0")
    k = xb.split_iname(k, "k", 8, inner_tag="unr")
    k = xb.add_prefetch(k, "a", "i_inner,k_inner", default_tag="l.auto")
    return xb.add_prefetch(k, "b", "j_inner,k_inner", default_tag="l.auto")


def nodes(kernel, kind):
    return [node for node in walk(build(kernel).rolled().body) if isinstance(node, kind)]


def two_nests(read="t[j+1]", size="n"):
    domain = f"{{[i,j]: 0<=i<={size} and 0<=j<{size}}}"
    return xb.make_kernel(domain, f"t[i] = a[i] + 1\no[j] = {read}")


def test_a_tile_needs_two_barriers():
    assert [b.arrays for b in nodes(tiled_matmul(), Barrier)] == [("a_fetch", "b_fetch")] * 2


def test_tiles_that_divide_the_sizes_need_no_guard():
    assert nodes(tiled_matmul(), If)
    assert not nodes(tiled_matmul("n mod 8 = 0 and m mod 8 = 0 and l mod 8 = 0"), If)


@pytest.mark.parametrize("make", [tiled_matmul, lambda: dg_schedule(dg_divergence(), 7, 12, 5, 3)])
def test_no_barrier_depends_on_a_work_item(make):
    kernel = make()
    local = {loop for loop, tag in build(kernel).program.kernel.tags.items() if tag[:2] == "l."}
    holders = [n for n in nodes(kernel, For | If) if any(isinstance(m, Barrier) for m in walk([n]))]
    assert holders
    for node in holders:
        assert isinstance(node, For)
        assert not (free_variables(node.lower) | free_variables(node.upper)) & {
            *local,
            "l.0",
            "l.1",
        }


def test_nests_get_a_second_launch_only_if_they_depend_across_groups():
    assert len(build(xb.tag_inames(two_nests(), "i:g.0,j:g.0")).functions()) == 2
    assert len(build(xb.tag_inames(two_nests("t[j]"), "i:g.0,j:g.0")).functions()) == 1


def test_within_one_group_a_barrier_with_a_global_fence_will_do():
    k = xb.tag_inames(two_nests(size=7), "i:l.0,j:l.0")
    assert [barrier.fences for barrier in nodes(k, Barrier)] == [("global",)]


def test_a_sequential_loop_goes_to_the_host_only_if_groups_conflict():
    def outer_mode(statement):
        k = xb.make_kernel("{[t,i]: 1<=t<m and 0<=i<n}", statement)
        return nodes(xb.tag_inames(k, "i:g.0"), For)[0].mode

    assert outer_mode("u[t,i] = u[t-1,i+1]") == "host"
    assert outer_mode("u[t,i] = u[t-1,i]") == "plain"


def test_a_scalar_that_outlives_its_launch_moves_to_global_memory():
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "<> s = a[0]\nt[i] = a[i]*s\no[j] = t[n-1-j]*s")
    assert build(xb.tag_inames(k, "i:g.0,j:g.0")).program.kernel.arrays["s"].space == "global"


def test_an_accumulator_is_initialised_in_the_launch_that_uses_it():
    k = xb.make_kernel("{[k]: 0<=k<n}", "s = sum(k, a[k])")
    first, second = build(xb.parallelize_reduction(k, "k", group_size=3, groups=2)).functions()
    assert not set(first.temporaries) & set(second.temporaries)


def test_of_two_vector_loops_the_outer_one_is_unrolled():
    k = xb.make_kernel("{[i,j]: 0<=i<4 and 0<=j<8}", "o[i,j] = a[i,j]")
    assert [f.mode for f in nodes(xb.tag_inames(k, "i:vec,j:vec"), For)] == ["unrolled", "vector"]


def test_a_stride_becomes_the_step():
    k = xb.make_kernel("{[i]: 2<=i<n and i mod 3 = 1}", "o[i] = 1")
    assert "i = 4; " in xb.generate_opencl(k)
    assert [loop.step for loop in nodes(k, For)] == [3]
    assert not nodes(k, If)


def test_indices_are_wide_unless_32_bits_are_sure_to_hold():
    k = xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[i,j] = 1", dtypes={"b": "int8"})
    assert build(k).index_type == build(k, {"n": 50000}).index_type == "int64"
    assert build(xb.fix_parameters(k, n=50000)).index_type == "int64"
    assert build(k, {"n": 5000}).index_type == "int32"
    assert build(tiled_matmul(), dict.fromkeys("nml", 4096)).index_type == "int32"
    assert build(xb.fix_parameters(k, n=5000)).index_type == "int32"


def test_a_last_slab_frees_the_main_loop_of_its_minimum():
    k = xb.split_iname(xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 1"), "i", 4, slabs=(0, 1))
    assert [str(f.upper) for f in nodes(k, For) if f.loop == "i_inner"][0] == "3"  # noqa: RUF015


def test_the_source_map_points_at_each_node():
    code = build(tiled_matmul())
    lines = code.source.splitlines()
    for node, (first, last) in zip(walk(code.body), code.spans, strict=True):
        assert first <= last <= len(lines)
        if isinstance(node, Assign):
            assert lines[first - 1].strip().startswith(node.target.name)
        if isinstance(node, Barrier):
            assert "barrier(" in lines[first - 1]


@pytest.mark.parametrize(
    ("steps", "message"),
    [
        (lambda k: xb.tag_inames(k, "i:unr"), "not bounded by a constant"),
        (lambda k: xb.split_iname(k, "i", 32, inner_tag="vec"), "at most 16"),
        (lambda k: xb.split_iname(k, "i", 10**6, inner_tag="unr"), "the limit is 65,536"),
        (lambda k: xb.set_temporary_address_space(k, "t", "local"), "must be a constant"),
    ],
)
def test_what_opencl_cannot_hold_is_refused(steps, message):
    k = xb.make_kernel("{[i]: 0<=i<n}", "<> t[i] = a[i]\no[i] = t[i]")
    with pytest.raises(xb.Error, match=message):
        xb.generate_opencl(steps(k))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64"])
def test_a_loop_outside_the_one_that_reads_its_bounds_is_refused(dtype):
    rows = "{[i,k]: 0<=i<n and p[i]<=k<p[i+1]}"
    k = xb.make_kernel(rows, "o[i] = sum(k, g[k])", dtypes={"p": dtype}, shapes={"g": "m"})
    k = xb.prioritize_loops(k, "k,i")
    with pytest.raises(xb.CodegenError, match="read from data"):
        xb.generate_opencl(k)
    assert xb.prove(k).status == "unknown"


def test_a_bound_is_not_read_out_of_range_where_its_loop_is_empty():
    k = xb.make_kernel("{[i,j]: 0<=i<n and 0<=j<n and j<d[i]}", "o[j] += i", dtypes={"d": "int32"})
    last = xb.peel(k, "i", first=0, last=1)
    assert xb.prove(last).status == "proved"
    spread = xb.make_kernel(
        "{[i,j,k]: m-2<=i+3<m and i+3>=0 and 0<=j<4 and j<d[i+3] and 0<=k<i+3}",
        "o[i+3, j] = sum(k, a[k])",
        dtypes={"d": "int32"},
    )
    spread = xb.split_iname(spread, "i", 2, outer_tag="g.0", inner_tag="l.0")
    assert xb.prove(spread).status == "proved"


def test_the_text_is_the_same_under_any_hash_seed():
    script = (
        "import xfbench as xb; from xfbench.gallery.dg import *;"
        "print(xb.generate_opencl(dg_schedule(dg_divergence(), 10, 12, 4, 4)))"
    )
    root = os.path.dirname(os.path.dirname(xb.__file__))
    texts = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}, cwd=root
        )
        for seed in ("1", "2", "3")
    }
    assert len(texts) == 1


@pytest.mark.parametrize(
    ("second", "restrict"),
    [
        ("p[i] = o[i] + b[i]", True),
        ("p[i] = o[i] if i % 2 == 0 else b[i]", False),
        ("if a[i] > 0\np[i] = o[i]\nelse\np[i] = b[i]\nend", False),
    ],
)
def test_no_restrict_where_a_load_may_come_from_a_written_array_or_another(second, restrict):
    k = xb.make_kernel("{[i]: 0<=i<n}", f"o[i] = a[i]\n{second}")
    assert ("restrict" in xb.generate_opencl(k)) == restrict


@pytest.mark.parametrize(
    ("domain", "text", "index_type"),
    [
        ("{[i]: 0<=i<n}", "o[i] = int64(0) + (a[i] > 0)*i*i", "int64"),
        ("{[i]: 0<=i<n}", "o[i] = int64(0) + (i if a[i] > 0 else 0)*i", "int64"),
        ("{[i]: 0<=i<n}", "o[i] = i if a[i] > 0 else 2147483647", "int32"),
        ("{[i,j]: 0<=i<n and a[i]<=j<a[i+1]}", "o[i] = sum(j, 1.0*(j*30000))", "int64"),
        ("{[i,j]: 0<=i<n and a[i]<=j<a[i+1]}", "o[i] = sum(j, a[2*j])", "int32"),
    ],
)
def test_index_arithmetic_that_depends_on_data_gets_enough_bits(domain, text, index_type):
    k = xb.make_kernel(domain, text, dtypes={"a": "int32"}, shapes={"a": "n + 1"})
    assert build(k, {"n": 70000}).index_type == index_type


@pytest.mark.parametrize("tag", ["unr", "ilp", "vec"])
def test_an_assumption_can_bound_a_loop_that_needs_a_constant_length(tag):
    k = xb.make_kernel("{[i]: 0<=i<m}", "<> t[i] = a[i]\no[i] = t[i]", dtypes={"a": "int32"})
    assert_proved(xb.tag_inames(xb.assume(k, "m <= 4"), {"i": tag}))


def test_a_temporary_is_not_tested_ahead_of_an_empty_loop():
    text = "o[i,j], f[i,j] = reduce(segmented(sum), k, a[k], d[k] > 1)"
    k = xb.make_kernel("{[i,j,k]: 1<=i<m and 0<=j<m and 0<=k<=j}", text, dtypes={"a,d": "int32"})
    k = xb.split_iname(xb.extract_subst(k, "g", "a[p]", "p"), "i", 2)
    k = xb.precompute(k, "g", "i_inner")
    assert not simulate(k, build(k), {"m": 1})
