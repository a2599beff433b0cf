"""Right code that one of the drivers miscompiles unless it is helped."""

import subprocess
import sys

import pytest

import xfbench as xb
from xfbench.backends.opencl.loader import driver_environment
from xfbench.runtime.device.discovery import find_device

pytestmark = [pytest.mark.device, pytest.mark.both_drivers]


def test_a_store_after_a_loop_with_barriers_when_the_first_work_item_is_idle():
    k = xb.make_kernel(
        "{[i,p,q]: 2<=i<n and 0<=p<n and 0<=q<8}",
        "o[i] = sum(p, sum(q, e[p,q]*b[i,q]))",
        dtypes={"e,b": "int32"},
    )
    k = xb.split_iname(xb.split_iname(k, "i", 3, outer_tag="g.0", inner_tag="l.0"), "q", 3)
    k = xb.add_prefetch(k, "b", "i_inner,q_inner", default_tag="l.auto")
    assert xb.check(k, sizes={"n": 3}).ok


def test_a_tree_inside_a_ragged_loop():
    k = xb.make_kernel(
        "{[i,k]: 0<=i<n and 0<=k<5}",
        "o[i] = min(k, e[i,k]*b[i,k])*(i % 3)",
        dtypes={"e,b": "int32"},
    )
    k = xb.split_iname(k, "i", 4, inner_tag="l.0")
    k = xb.tag_inames(xb.add_prefetch(k, "b", "i_inner", default_tag=None), "k:l.1")
    assert xb.check(k, sizes={"n": 2}).ok


def test_a_group_whose_first_dimension_is_one():
    k = xb.make_kernel(
        "{[i,j,p,k]: 0<=i,j,p<n and 0<=k<5}",
        "o[i,j] = a[i,j]\nt[i,j] = o[i,j+1]\ns[p] = sum(k, e[p,k])",
        dtypes={"a,e,o": "int32"},
    )
    assert xb.check(xb.split_iname(k, "k", 3, inner_tag="l.1"), sizes={"n": 3}).ok


@pytest.mark.parametrize(
    "value",
    [
        "a[p + 1, 1] - 3*a[p, 1]",
        "a[p, 2] - 3*a[p + 2, 2]",
        "a[2*p + 1, 2] - 3*a[p + 1, 1]",
        "a[2*p + 2, j] - 3*a[2*p + 1, j + 1]",
        "a[p + 1, j + 1] - 3*a[p + 1, j] + 5*a[p, j]",
    ],
)
@pytest.mark.parametrize("unrolled", [False, True])
def test_neighbouring_rows_in_a_loop_down_a_column(value, unrolled):
    k = xb.make_kernel(
        "{[j,p]: 0<=j<n-2 and 0<=p<m}",
        f"o[j] = sum(p, {value})",
        dtypes={"a": "int32"},
        shapes={"a": ("2*m + 2", "n")},
    )
    k = xb.tag_inames(k, "j:g.0")
    if unrolled:
        k = xb.split_iname(k, "p", 4, inner_tag="unr")
    assert xb.check(k, sizes={"n": 5, "m": 15}).ok


def test_a_choice_between_a_written_array_and_a_constant_one():
    k = xb.make_kernel(
        "{[i]: 0<=i<n}",
        "o[i + 1] = 2*(o[i] if c[i] > 0 else a[i]) + 1",
        dtypes={"a,c,o": "int32"},
    )
    assert "restrict" not in xb.generate_opencl(k)
    assert xb.check(k, sizes={"n": 15}).ok


def test_a_tree_in_a_loop_that_follows_another_loop_with_barriers():
    k = xb.make_kernel(
        ["{[i,j]: 0<=i<n and 0<=j<3}", "{[p,k]: 0<=p<9 and p mod 3 = 1 and 0<=k<=m}"],
        """
        <int64> t[i,j] = (b[i] - b[j*2]) + (a[i] + a[i])
        o[i,j] = t[i,j]*o[i,j]
        u[p] = 2*u[p] + min(k, e[p*2,k])
        """,
        dtypes={"b,e": "uint8", "a,u": "int64", "o": "int8"},
        assumptions="n >= 1",
    )
    k = xb.extract_subst(k, "rule", "a[x]", parameters=["x"])
    k = xb.split_iname(xb.split_iname(k, "i", 2), "j", 2)
    k = xb.precompute(k, "rule", "i_inner,j_inner", default_tag=None)
    k = xb.split_iname(xb.parallelize_reduction(k, "k", group_size=3, groups=1), "i_outer", 5)
    k = xb.add_prefetch(
        k, "a", "i_outer_inner", default_tag="l.auto", temporary_address_space="local"
    )
    assert xb.check(k, sizes={"n": 1, "m": 0}).ok


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ("exp(-x[k])*y[p,k]", "float32"),
        ("y[p,k] - x[k]*y[p,k+1]", "float64"),
        ("y[p,k]/(-1*x[k])", "float32"),
        ("y[p,k]*x[k]", "complex64"),
    ],
)
def test_a_negation_that_is_hoisted_out_of_a_loop_with_barriers(value, dtype):
    k = xb.make_kernel(
        "{[p,k]: 0<=p<n and 0<=k<5}", f"o[p] = sum(k, {value})", dtypes={"x,y": dtype}
    )
    assert xb.check(xb.tag_inames(k, "k:l.0"), sizes={"n": 3}).ok


def test_a_negated_temporary_that_outlives_a_barrier():
    k = xb.make_kernel(
        "{[i,k]: 0<=i<5 and 0<=k<20}",
        "<> t = -x[i]\no[i] = sum(k, t*y[k])",
        dtypes={"x,y": "float32"},
    )
    k = xb.split_iname(xb.tag_inames(k, "i:l.0"), "k", 5)
    assert xb.check(xb.add_prefetch(k, "y", "k_inner", default_tag="l.auto")).ok


@pytest.mark.parametrize("value", ["max(max(a[i,0], -a[i,1]), a[i,2])", "min(k, -a[i,k])"])
def test_a_negated_operand_among_three_of_an_extremum(value):
    k = xb.make_kernel("{[i,k]: 0<=i<n and 0<=k<4}", f"o[i] = {value}", dtypes={"a": "int32"})
    assert xb.check(k, sizes={"n": 40}).ok


@pytest.mark.parametrize(("domain", "n"), [("1<=i<=n", 5), ("1<=i<=n", 10), ("2<=i<n+2", 4)])
def test_a_group_whose_first_work_item_is_at_the_bound(domain, n):
    k = xb.make_kernel(f"{{[i]: {domain}}}", "o[i] = o[i] + 1", dtypes={"o": "int32"})
    k = xb.split_iname(k, "i", 5, outer_tag="g.0", inner_tag="l.0")
    assert xb.check(k, sizes={"n": n}).ok


@pytest.mark.parametrize(
    "text",
    [
        "for i; x[i] += 1; o[0] = a[i, 0]; end",
        "<> t = 0; for i; x[i] += 1; t = a[i, 0] + 1; end; o[0] = t",
        "for i; o[0] -= a[i, 0]; end",
        "for i; o[0] += -a[i, 0]*a[i, 1]; end",
        "for i; o[0] += -1*a[i, 0]; end",
        "o[0] = sum(i, -a[i, 0])",
        "for i; o[(i + 1) % 2] += b[i] + a[0, 0]; end",
        "for i; o[i] = o[i % 4] + b[i] + a[0, 0]; end",
        "for i; o[i + 4] = o[i] + b[i] + a[0, 0]; end",
        "for i; o[i] = b[i]; x[i] = o[i + 4] + a[0, 0]; end",
        "for i; o[i] = b[i]; o[i + 4] = a[0, 0]; end",
        "for i; o[i % 4] = a[0, 0]; o[i] = b[i]; end",
        "for j in range(4); for i; x[2*i + 1] -= o[i] + a[j, 0]; o[i + j] += o[i]; end; end",
    ],
)
def test_a_loop_whose_iterations_share_a_cell(text):
    k = xb.make_kernel("{[i]: 0<=i<n}", text.replace(";", "\n"), shapes={"a": "n, max(n, 5)"})
    k = xb.add_dtypes(k, dict.fromkeys(k.arrays, "int32"))
    assert xb.check(k, sizes={"n": 7}).ok


def test_a_first_work_item_that_acts_alone_on_both_sides_of_a_barrier():
    k = xb.make_kernel(
        ["{[i,j]: 0<=i<n and 0<=j<m}", "{[p,k]: 0<=p<n and 0<=k<m}", "{[x,y]: 0<=x<n and 0<=y<m}"],
        """
        join(p, q, r, s) := (p + r, q + s + p*r)
        <> t[i,j] = a[i,j] + (a[i+1,j] if i + 1 < n else 0)
        u[p], v[p] = reduce(join, k, (t[p,k], a[p,k]), (0, 0))
        o[x,y] = t[x,y] + v[x] + 1
        """,
        dtypes={"a": "int32"},
        shapes={"a": "n, m"},
    )
    k = xb.add_barrier(k, insn_before="writes:u", synchronization_kind="local")
    k = xb.parallelize_reduction(xb.compute_at(k, "t", "k"), "k", group_size=3, groups=1)
    assert xb.check(k, sizes={"n": 4, "m": 3}).ok


@pytest.mark.parametrize("term", ["-= a[i]", "+= -a[i]", "+= -1*a[i]", "-= a[i]*b[i]"])
def test_a_sum_of_floats_that_subtracts(term):
    k = xb.make_kernel("{[i]: 0<=i<n}", f"for i\n o[0] {term}\nend")
    assert xb.check(xb.add_dtypes(k, dict.fromkeys(k.arrays, "float32")), sizes={"n": 37}).ok


@pytest.mark.parametrize("backend", ["c", "opencl"])
@pytest.mark.parametrize("value", ["a[2*i + 1]", "a[i + 8] + a[i]"])
def test_two_loops_that_store_to_one_element(backend, value):
    text = f"for j, i\n o[i + j] = {value}\nend"
    k = xb.make_kernel("{[j,i]: 0<=j<m and 0<=i<n}", text, dtypes={"o,a": "int64"})
    for m, n in ((5, 7), (37, 5)):
        assert xb.check(k, sizes={"m": m, "n": n}, backend=backend).ok


def test_a_group_of_two_work_items_in_loops_with_barriers():
    k = xb.make_kernel(
        ["{[p,q]: 0<=p<n and 0<=q<m}", "{[i,j]: 0<=i<n and 0<=j<m}"],
        """
        for p
            <> t[p] = 0*c
            for q
                <> d = a[p,q]
                t[p] += d
            end
        end
        o[i,j] = a[i,j]*t[i] + 1
        """,
        dtypes={"a,c": "float64"},
    )
    k = xb.split_iname(xb.extract_subst(k, "total", "t[x]", parameters=["x"]), "j", 2)
    k = xb.compute_at(xb.precompute(k, "total", "j_inner", default_tag=None), "t", "total_j_inner")
    k = xb.fuse_rows(k, "i", items=3, rows_per_group=2, vector=4, max_length=9)
    assert xb.check(xb.compute_at(k, "t", "i_row"), sizes={"n": 5, "m": 7}).ok


def test_a_group_of_one_work_item_with_a_tree_in_a_loop(tmp_path, monkeypatch):
    k = xb.make_kernel(
        "{[i,j,p,q]: 1<=i<m and 1<=j<4 and 1<=p<4 and 0<=2*q<n}",
        """
        for i
            <float64> total = c[i]
            for j
                u[i,j] = 2*u[i,j+1] + (b[i,j] + sum(p, e[i,p-1]*b[i,p]))
                total += sum(q, e[i-1,j]*a[q])
            end
            o[i] = total
        end
        """,
        dtypes={"a,b,c,e,u": "float64"},
    )
    k = xb.parallelize_reduction(k, "q", group_size=1, groups=1)
    assert xb.check(k, sizes={"n": 5, "m": 7}).ok
    xb.export(k, tmp_path / "k.cl", launcher=True)
    for name, value in driver_environment().items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("POCL_FULL_REPLICATION_THRESHOLD")
    monkeypatch.setenv("PYOPENCL_CTX", find_device().platform)
    program = """
import numpy as np, k_launcher
given = {name: np.ones((3, 4)) for name in "be"} | {"a": np.ones(3), "c": np.ones(3)}
print(k_launcher.run(given | {"u": np.ones((3, 5)), "n": 5, "m": 3})["o"][1:].tolist())
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"[10.0, 10.0]\n"
    )
