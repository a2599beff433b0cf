"""Work items, work-groups, vector lanes and their memories."""

import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups, proved, refuted, remedy, tampered, unknown


def test_a_shared_temporary_races_until_it_is_privatized():
    text = "for i\n<> s = 0\nfor j\ns += a[i,j]\nend\no[i] = s\nend"
    k = xb.tag_inames(kernel("{[i,j]: 0<=i<6 and 0<=j<4}", text), "i:l.0")
    k = xb.set_temporary_address_space(k, "s", "local")
    found = refuted(k, "race")
    assert (found.array, found.loop) == ("s", "i")
    assert [each.hardware for each in found.iterations] == [{"l.0": 0}, {"l.0": 1}]
    assert "Privatize `s` over `i`" in remedy(k)
    proved(xb.privatize_temporaries_with_inames(k, "i"))


@pytest.mark.parametrize("tag", ["g.0", "l.0", "vec"])
def test_a_recurrence_races_on_every_kind_of_parallel_loop(tag):
    k = kernel("{[i]: 0<=i<4}", "a[i+1] = a[i] + 1")
    assert refuted(xb.tag_inames(k, f"i:{tag}"), "race").element == (1,)


def test_lanes_may_read_what_later_lanes_overwrite_but_work_items_may_not():
    k = kernel("{[i]: 0<=i<4}", "a[i] = a[i+1] + 1")
    proved(xb.tag_inames(k, "i:vec"))
    refuted(xb.tag_inames(k, "i:l.0"), "race")


def test_a_race_that_only_two_groups_show():
    k = on_groups(kernel("{[i]: 0<=i<n}", "a[i+8] = a[i]"), "i", 8)
    found = refuted(k, "race")
    assert found.sizes == {"n": 9}
    assert "another work-group" in found.message


def test_a_read_in_a_condition_races():
    k = kernel("{[i]: 0<=i<n}", "if a[i+1] > 0\na[i] = 0\nend")
    assert {each.role for each in refuted(on_groups(k, "i"), "race").iterations} == {
        "reads",
        "writes",
    }


def test_a_race_under_a_condition_that_never_holds_is_not_refuted():
    k = kernel("{[i]: 0<=i<n}", "if a[i] != a[i]\no[0] = i\nend")
    assert "depends on the data" in unknown(on_groups(k, "i"))


@pytest.mark.parametrize(("space", "tag"), [("private", "l.0"), ("local", "g.0")])
def test_another_ones_memory_is_uninitialised(space, tag):
    k = kernel(["{[i]: 0<=i<4}", "{[j]: 0<=j<4}"], "<> t[i] = a[i]\no[j] = t[3-j]")
    k = xb.tag_inames(k, {"i": tag, "j": tag})
    proved(k)
    found = refuted(xb.set_temporary_address_space(k, "t", space), "uninitialised")
    assert found.element == (3,)
    assert space in found.message


def test_atomic_updates_do_not_race():
    k = on_groups(kernel("{[i]: 0<=i<n}", "o[0] += a[i]"), "i")
    refuted(k, "race")
    assert "atomic" in remedy(k)
    proved(xb.make_atomic(k, "writes:o"), reassociated=True)


@pytest.mark.parametrize(
    "text",
    [
        "o[0] = 2*o[0] + a[i] {atomic}",
        "o[0] += o[0]*o[0] + a[i] {atomic}",
        "for i\nif o[0] < 5\no[0] += a[i] {atomic}\nend\nend",
    ],
)
def test_atomic_statements_that_do_not_commute_are_not_proved(text):
    assert "any order" in unknown(on_groups(kernel("{[i]: 0<=i<n}", text), "i"))


def test_an_atomic_update_that_two_work_items_make_counts_twice():
    k = kernel("{[i]: 0<=i<2}", "o[0] += a[0] {id=add, atomic}\nb[i] = 0 {id=other}")
    k = xb.tag_inames(k, "i:l.0")
    refuted(tampered(k, "add", nest=("i",), domain=k.statement("other").domain), "duplicate")


def test_a_plain_read_races_with_an_atomic_update():
    k = kernel("{[i]: 0<=i<n}", "for i\no[0] += a[i] {atomic}\nb[i] = o[0]\nend")
    refuted(on_groups(k, "i"), "race")


@pytest.mark.parametrize("copied", ["j", "i,j"])
def test_a_race_on_an_accumulator_names_the_loops_that_were_duplicated(copied):
    k = kernel("{[i,j,k]: 0<=i,k<4 and 2<=j<6}", "o[i,j] = sum(k, a[i,j,k]) {id=s}")
    k = xb.duplicate_inames(xb.realize_reduction(k), copied, "id:s")
    k = xb.set_temporary_address_space(xb.tag_inames(k, "i:l.0"), "acc_k", "local")
    found = refuted(k, "race")
    assert [each.original for each in found.iterations] == [{"i": 0, "j": 2}, {"i": 1, "j": 2}]


def test_atomic_steps_of_two_reductions_race():
    k = kernel("{[i]: 0<=i<n}", "h[0] += a[i]\nh[0] *= a[i]")
    refuted(xb.make_atomic(on_groups(k, "i"), "writes:h"), "race")
