"""Indices, conditions and loop bounds that come from data."""

from dataclasses import replace

import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups, proved, refuted, tampered, unknown
from xfbench.verify import prove_in_process

LINE = "{[i]: 0<=i<n}"


def test_a_gather_is_proved_on_a_stated_assumption():
    k = on_groups(kernel(LINE, "o[i] = x[ix[i] + 1]", shapes={"x": "20"}), "i")
    assert proved(k).assumptions == ("the indices into `x` are in range",)
    assert "indices into `x`" in str(proved(xb.add_prefetch(k, "ix", "i_inner")))


def test_a_gather_from_a_written_array_must_come_after_all_its_writes():
    k = kernel([LINE, "{[j]: 0<=j<n}"], "x[i] = a[i]\no[j] = x[ix[j]]", dtypes={"ix": "int32"})
    proved(on_groups(on_groups(k, "i"), "j"))
    assert xb.prove(xb.fuse_loops(k, "i", "j")).status != "proved"


@pytest.mark.parametrize(("length", "dtype"), [("m", "int32"), ("256", "uint8")])
def test_a_parallel_scatter_is_unknown_unless_it_is_atomic(length, dtype):
    k = kernel(LINE, "h[ix[i]] += 1", shapes={"h": length}, dtypes={"ix": dtype})
    proved(k, reassociated=False)
    proved(xb.reverse(k, "i"), reassociated=True)
    reason = unknown(on_groups(k, "i"))
    assert "depends on data" in reason and "atomic" in reason
    proved(xb.make_atomic(on_groups(k, "i"), "writes:h"), reassociated=True)


def test_a_scatter_that_overwrites_keeps_its_order():
    refuted(xb.reverse(kernel(LINE, "h[ix[i]] = a[i]", shapes={"h": "m"}), "i"), "last write")


@pytest.mark.parametrize(
    "text", ["y[i] = sum(j, v[j]*x[c[j]])", "y[i] += v[j]*x[c[j]]", "y[i] = v[j]*x[c[j]]"]
)
def test_loop_bounds_from_data(text):
    k = xb.make_kernel(
        [LINE, "{[j]: s<=j<e}"],
        f"for i\n<> s = p[i]\n<> e = p[i+1]\n{text}\nend",
        shapes={"v,c": "nnz", "x": "m"},
        dtypes={"p,c": "int32", "v,x": "float32"},
    )
    proved(k, reassociated=False)
    proved(on_groups(k, "i"), reassociated=False)


def test_a_temporary_under_the_condition_of_its_readers():
    text = """
        for i
          <> f = 0.0
          for j
            <> d = x[i] - x[j]
            if d*d > 0
              <> r = 1/sqrt(d*d)
              f += r*r*d
            end
          end
          o[i] = f
        end"""
    k = on_groups(kernel("{[i,j]: 0<=i,j<n}", text, "float64"), "i")
    assert proved(k, reassociated=False).assumptions == ()
    proved(xb.reverse(k, "j"), reassociated=True)


def branches(last):
    inner = "if b[i] > 0\nt = 1\nelse\nt = 2\nend"
    return kernel(LINE, f"<> t = 0\nfor i\nif a[i] > 0\n{inner}\n{last}\nend\no[i] = t\nend")


def test_branches_that_all_write_need_no_earlier_value():
    assert proved(xb.reverse(branches("else\nt = 3"), "i")).assumptions == ()


def test_a_branch_that_does_not_write_carries_a_dependence():
    proved(xb.split_iname(branches(""), "i", 3))
    refuted(xb.reverse(branches(""), "i"), "dependence")


def test_a_condition_whose_data_changes_in_between_is_no_fact():
    text = (
        "<> t = 0\nfor i\nif a[i] > 0\nt = b[i]\nend\na[i] = c[i]\nif a[i] > 0\no[i] = t\nend\nend"
    )
    assert xb.prove(xb.reverse(kernel(LINE, text), "i")).status != "proved"


def test_argmax_in_a_tree():
    k = kernel("{[i,k]: 0<=i<n and 0<=k<m}", "v[i], w[i] = argmax(k, a[i,k], k)", "float32")
    proved(xb.split_iname(k, "k", 8, inner_tag="l.0"))


def test_an_index_that_was_a_temporary():
    k = kernel(
        LINE, "for i\n<> p = i + 1\no[i] = 2*p*a[p] if p > 2 else 0\nend", shapes={"a": "n+1"}
    )
    proved(on_groups(xb.assignment_to_subst(k, "p"), "i"))


def test_a_temporary_that_data_may_leave_unwritten_is_unknown():
    k = kernel(LINE, "for i\nif a[i] > 0\n<> t = 1\nend\no[i] = t\nend")
    assert "`t` is written before it is read" in unknown(k)


def test_the_same_condition_in_another_loop_is_a_fact():
    def two_loops(index):
        text = "for i\nif a[i] > 0\n<> t[i] = b[i]\nend\nend\n"
        text += f"for j\nif a[{index}] > 0\no[j] = t[j]\nend\nend"
        return kernel([LINE, "{[j]: 0<=j<n}"], text)

    proved(two_loops("j"))
    unknown(two_loops("j+1"))


def fetched(condition):
    """A precomputed gather whose fetch has lost the test, which is its last condition."""
    text = f"g(j) := x[ix[j]]\no[i] = g(i) if {condition} else 0"
    k = xb.precompute(xb.split_iname(kernel(LINE, text), "i", 4), "g", "i_inner")
    return tampered(k, "g", domain=lambda domain: domain[:-1])


def test_a_gather_may_not_lose_the_test_of_its_index():
    k = fetched("ix[i] >= 0")
    assert proved(k.states[1]).assumptions == ("the indices into `x` are in range",)
    assert "only where `ix[i] >= 0`" in unknown(k)


def test_a_gather_that_loses_another_test_assumes_more():
    (assumption,) = proved(fetched("mask[i] > 0")).assumptions
    assert assumption.endswith("in range even where `mask[i] > 0` is false")


@pytest.mark.parametrize("test", ["a[i] == 12345", "a[i] > 1000", "a[i] < -1000"])
def test_a_witness_is_run_on_data_that_meets_a_rare_condition(test):
    k = kernel(LINE, f"if {test}: o[0] = i")
    refuted(xb.reverse(k, "i"), "last write")
    refuted(on_groups(k, "i"), "race")


def test_a_fetch_of_a_gather_from_the_written_array_is_refuted():
    k = xb.split_iname(kernel(LINE, "x[i] = x[p[i]] + 1", dtypes={"p": "int32"}), "i", 4)
    assert refuted(xb.add_prefetch(k, "x", "i_inner"), "dependence").sizes == {"n": 2}


def test_a_race_with_bounds_from_data_gets_a_witness_that_can_happen():
    text = "for i\n<> s = p[i]\n<> e = p[i+1]\no[j] = i\nend"
    k = kernel([LINE, "{[j]: s<=j<e}"], text, shapes={"o": "nt"})
    found = refuted(xb.tag_inames(k, "i:g.0"), "race")
    assert 0 <= found.element[0] < found.sizes["nt"]
    # Neighbours share a bound, so their ranges never overlap.
    first, second = (each.original["i"] for each in found.iterations)
    assert abs(first - second) > 1


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("o[off[0] + a] = m[a]", "proved"),
        ("o[off[i] + 2*a] += m[a]", "proved"),
        ("<> first = off[i]\no[first - a] = m[a]", "proved"),
        ("o[off[a] + a] = m[a]", "unknown"),
        ("o[off[0] + a//2] = m[a]", "unknown"),
        ("o[off[0]*a] = m[a]", "unknown"),
        ("o[off[0] + a] = o[off[1] + a]", "unknown"),
        ("o[o[0] + a] = m[a]", "unknown"),
    ],
)
def test_equal_terms_from_data_cancel(text, status):
    k = kernel("{[i,a]: 0<=i<n and 0<=a<8}", f"for i, a\n{text}\nend", shapes={"o": "length"})
    assert prove_in_process(xb.tag_inames(k, "a:l.0")).status == status


def test_a_guard_on_converted_loops_must_hold_wherever_the_original_sums():
    text = "o[i,j] = sum(k, a[i,k]*a[j,k]) if int64(j) <= int64(i) else 0"
    k = xb.realize_reduction(kernel("{[i,j,k]: 0<=i,j,k<n}", text))
    proved(k)
    (update,) = (s for s in k.assignments if "k" in s.loops)
    (guard,) = (c for c in update.domain if "int64" in str(c.expr))
    strict = replace(guard, expr=replace(guard.expr, op="<"))
    domain = tuple(strict if c == guard else c for c in update.domain)
    assert prove_in_process(tampered(k, update.id, domain=domain)).status != "proved"


def test_a_finding_names_a_conversion_that_the_text_leaves_out():
    text, types = "f(j) := ix[j]\no[j] = g[f(j)]", {"ix,g": "int64"}
    k = xb.make_kernel("{[j]: 0<=j<8}", text, dtypes=types, shapes={"g": "330"})
    verdict = xb.prove(xb.precompute(k, "f", "j", dtype="uint8"))
    assert "`ix[j_0]` converted to uint8 where the original has `ix[j]`" in str(verdict)
