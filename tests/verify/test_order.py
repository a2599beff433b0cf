"""Steps that reorder instances: dependences, last writes and what is harmless."""

import pytest

import xfbench as xb
from tests.fuzz.simulator import simulate
from tests.verify.support import kernel, on_groups, proved, refuted, remedy, unknown
from xfbench.backends import build
from xfbench.verify import prove_state


def wave():
    return kernel("{[t,i]: 1<=t<=n and 0<=i<n}", "u[t,i] = u[t-1,i+1] + 1")


def test_an_interchange_is_refuted_at_the_smallest_size():
    found = refuted(xb.prioritize_loops(wave(), "i,t"), "dependence")
    assert found.sizes == {"n": 2}
    assert [each.original for each in found.iterations] == [{"t": 2, "i": 0}, {"t": 1, "i": 1}]
    assert (found.array, found.element, found.blame) == ("u", (1, 1), "script")
    assert remedy(xb.prioritize_loops(wave(), "i,t")) == "Skew `i` by `t` first."


def test_a_witness_is_in_the_original_loops_and_in_the_present_ones():
    k = xb.prioritize_loops(xb.split_iname(wave(), "i", 4), "i_outer,t,i_inner")
    found = refuted(k, "dependence")
    reader = found.iterations[0]
    assert found.sizes == {"n": 5}
    assert reader.original == {"t": 2, "i": 3}
    assert reader.current == {"i_outer": 0, "t": 2, "i_inner": 3}
    assert "u[" in xb.generate_opencl(k).splitlines()[found.line - 1]


def test_a_skew_mends_the_interchange():
    proved(xb.prioritize_loops(xb.skew(wave(), "i", "t"), "i,t"), reassociated=False)


def test_a_fault_that_needs_a_large_size_is_found():
    k = kernel("{[i]: 0<=i<n}", "a[i+100000] = a[i] + 1")
    assert refuted(xb.reverse(k, "i"), "dependence").sizes == {"n": 100001}
    proved(xb.assume(xb.reverse(k, "i"), "n <= 100000"))


def test_a_read_that_is_overtaken_by_a_write():
    found = refuted(xb.reverse(kernel("{[i]: 0<=i<n}", "a[i] = a[i+1]"), "i"), "dependence")
    assert [each.role for each in found.iterations] == ["reads", "overwrites"]


def test_the_last_write_must_stay_last():
    found = refuted(xb.reverse(kernel("{[i]: 0<=i<n}", "last[0] = a[i]"), "i"), "last write")
    assert [each.original["i"] for each in found.iterations] == [0, 1]


def test_a_fusion_is_refuted_and_the_remedy_mends_it():
    k = kernel(["{[i]: 0<=i<6}", "{[j]: 0<=j<6}"], "t[i] = a[i] + 1\no[j] = t[j+2]")
    refuted(xb.fuse_loops(k, "i", "j"), "dependence")
    assert remedy(xb.fuse_loops(k, "i", "j")) == "Shift `j` by 2 first."
    proved(xb.fuse_loops(xb.shift(k, "j", 2), "i", "j"))


@pytest.mark.parametrize(
    "text",
    [
        "o[0] = 7 + 0*a[0] {inames=i}",
        "for i\n<> t = t0[i]\nend\no[0] = a[0]",
        "for i\no[0] = a[i]\nend\no[0] = 1",
    ],
    ids=["one value", "a dead temporary", "overwritten"],
)
def test_a_change_of_order_that_nothing_sees_is_proved(text):
    proved(xb.reverse(kernel("{[i]: 0<=i<n}", text), "i"))


def test_a_dependence_that_is_broken_only_for_dead_instances_is_proved():
    text = "for i\nt[i+1] = t[i] + 1\nend\nfor j\nt[j+2] = 0\nend"
    proved(xb.reverse(kernel(["{[i]: 0<=i<n}", "{[j]: 0<=j<n}"], text), "i"))


def test_a_broken_dependence_that_cancels_is_not_refuted():
    k = kernel("{[i]: 0<=i<n}", "a[i+1] = a[i] - a[i] + b[i]")
    assert "reads `a[1]`" in unknown(xb.reverse(k, "i"))


def test_an_access_outside_an_array_is_refuted_unless_a_condition_prevents_it():
    def shifted(value):
        return kernel("{[i]: 0<=i<n}", f"o[i] = {value}", shapes={"a": "n"})

    found = refuted(shifted("a[i+1]"), "out of bounds")
    assert (found.sizes, found.element) == ({"n": 1}, (1,))
    proved(on_groups(shifted("a[i+1] if i + 1 < n else 0"), "i"))
    proved(shifted("1 if i + 1 < n and a[i+1] > 0 else 0"))
    refuted(shifted("1 if a[i+1] > 0 and i + 1 < n else 0"), "out of bounds")


def test_a_read_before_any_write_is_refuted():
    k = kernel("{[i]: 0<=i<8}", "<> t[i] = a[i]\no[i] = t[7-i]")
    assert refuted(k, "uninitialised").element == (7,)


def test_a_carried_value_is_not_to_be_privatized():
    k = kernel("{[i]: 0<=i<n}", "<> s = 0\nfor i\ns += a[i]\no[i] = s\nend")
    k = xb.prioritize_loops(xb.split_iname(k, "i", 4), "i_inner,i_outer")
    refuted(k, "dependence")
    assert remedy(k) == "No fix was found: `i` carries a dependence on `s`, so its order matters."


def test_a_factorisation_is_run_on_a_matrix_that_it_can_factor():
    domains = ["{[k]: 0<=k<n}", "{[i]: k<i<n}", "{[p,q]: k<p<n and k<q<=p}"]
    text = """
        for k
          A[k,k] = sqrt(A[k,k])
          A[i,k] = A[i,k]/A[k,k]
          A[p,q] = A[p,q] - A[p,k]*A[q,k] {id=update}
        end"""
    k = xb.distribute(kernel(domains, text, "float64"), "k", "id:update")
    assert refuted(k, "last write").sizes == {"n": 2}
    refuted(xb.assume(k, "n >= 12"), "last write")


def test_two_levels_of_wavefronts_with_an_atomic_maximum():
    text = """
        for i, j
          H[i,j] = max(H[i-1,j-1] + (2 if a[i] == b[j] else -1), max(H[i-1,j], H[i,j-1]) - 1)
          best[0] = max(best[0], H[i,j]) {id=best}
        end"""
    k = xb.tile(kernel("{[i,j]: 1<=i<=n and 1<=j<=m}", text), "i,j", 16)
    for i, j in (("i_outer", "j_outer"), ("i_inner", "j_inner")):
        k = xb.prioritize_loops(xb.skew(k, j, i), f"{j},{i}")
    proved(xb.make_atomic(xb.tag_inames(k, "i_outer:g.0,i_inner:l.0"), "id:best"))


def test_relations_of_many_pieces_do_not_crash_isl():
    text = """
    for i, j
        o[i,j] = b[j,i+1]*(b[i,j] - b[i,j-1])
        o[j,h] += o[2*i,h+1] if h + i < 4 else a[2*i,h+1]
    end
    """
    k = xb.make_kernel("{[i,j,h]: 1<=i<m and 1<=j<7 and 1<=h<n}", text)
    k = xb.split_iname(xb.split_iname(k, "j", 2), "i", 2)
    k = xb.add_prefetch(k, "b", ["j_inner", "i_inner"], default_tag=None)
    assert prove_state(k).status == "refuted"


def test_a_witness_in_skewed_tiles_is_run_before_it_is_believed():
    """At n = 5 a read sees the wrong write, but both writes have the same value."""
    text = "for t\nfor i, j\nu[i,j] = u[i+2,j+2] + w[i,j]\nend\nend"
    k = kernel(["{[t]: 1<=t<m}", "{[i,j]: 2<=i,j<n+2}"], text)
    k = xb.tile_time(k, "t", steps=2, tile=2, method="skewed", lanes=4)
    k = xb.map_domain(k, "{[j_inner,i] -> [p,q]: p = j_inner + i and q = j_inner}")
    k = xb.split_iname(xb.prioritize_loops(k, "p,i_outer,q"), "q", 4)
    k = xb.add_prefetch(
        xb.split_iname(k, "j_outer", 2), "u", "q_inner,j_outer_inner", default_tag=None
    )
    assert "value" in simulate(k, build(k), refuted(k, "dependence").sizes)
