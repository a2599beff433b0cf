"""Fixes: worked out, proved, and true to the step that the user wanted."""

import pickle

import numpy as np
import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups
from xfbench import workers
from xfbench.verify.fixes import search

pytestmark = pytest.mark.filterwarnings("ignore::xfbench.Notice")

I, J = "{[i]: 0<=i<n}", "{[j]: 0<=j<n}"  # noqa: E741
IJ, TI = "{[i,j]: 0<=i<n and 0<=j<m}", "{[t,i]: 2<=t<=T and 1<=i<n}"


def wave(value="u[t-1,i+2] + 1", domain=TI):
    return kernel(domain, f"u[t,i] = {value}")


def alignment():
    return kernel("{[i,j]: 1<=i<n and 1<=j<16}", "h[i,j] = h[i-1,j] + h[i,j-1] + h[i-1,j-1]")


def fused(text, domains=(I, J), loops=("i", "j")):
    return xb.fuse_loops(kernel(list(domains), text), *loops)


def in_space(k, space):
    return xb.set_temporary_address_space(k, "t", space)


MENDED = {
    "Skew `i` by 2·`t` first.": lambda: xb.interchange(wave(), "t", "i"),
    "Skew `i` by 4·`t` first.": lambda: xb.interchange(wave("u[t-2,i+7] + u[t-1,i+1]"), "t", "i"),
    "Skew `i` by 5·`t` first.": lambda: xb.tile(
        wave("sum(k, u[t-1,i+k])", [TI, "{[k]: 0<=k<6}"]), "t,i", [4, 8]
    ),
    'Skew `i` by 2·`t` before `split_iname("i", 4)`.': lambda: xb.prioritize_loops(
        xb.split_iname(wave(), "i", 4), "i_outer,t,i_inner"
    ),
    "Skew `i` by `j` first.": lambda: on_groups(alignment(), "j"),
    "First skew `j` by `i`, then interchange `i` and `j`.": lambda: xb.tag_inames(
        alignment(), "i:g.0"
    ),
    "Shift `j` by 2 first.": lambda: fused("t[i] = a[i] + 1\no[j] = t[j+2]"),
    "Shift `j` by 4 first.": lambda: fused("b[i] = a[i] + a[i+3]\na[j+4] = b[j]"),
    "Shift `j` by 1 first.": lambda: fused("t[i] = a[i] + 1\no[0] = sum(j, t[j+1])"),
    "First shift `j` by 2, then shift `k` by 3.": lambda: fused(
        "t[i] = a[i]\ns[j] = t[j+2]\no[k] = s[k+1]", [I, J, "{[k]: 0<=k<n}"], ["i,j,k"]
    ),
    "First shift `p` by 1, then shift `q` by 2.": lambda: fused(
        "t[i,j] = a[i,j]\no[p,q] = t[p+1,q+2] + t[p,q+5]",
        [IJ, "{[p,q]: 0<=p<n and 0<=q<m}"],
        ["i,j", "p,q"],
    ),
    "Shift the loop `i` of `q` by 2 first.": lambda: fused(
        "for i\nt[i] = a[i]\nend\nfor i\no[i] = t[i+2] {id=q}\nend", [I], ["i"]
    ),
    "Reverse `j` first.": lambda: fused("t[i] = a[i] + 1\no[j] = t[n-1-j]"),
    "Privatize `t` over `i` first.": lambda: xb.distribute(
        kernel(I, "<> t = 2*a[i]\no[i] = t + 1"), "i"
    ),
    "Privatize `t` and `s` over `j` first.": lambda: xb.distribute(
        kernel(IJ, "<> t = 2*a[i,j]\n<> s = t + 1\no[i,j] = t*s"), "j"
    ),
    "Privatize `s` over `i_inner`.": lambda: xb.tile(
        kernel(IJ, "for i\n<> s = 0\nfor j\ns += a[i,j]\nend\no[i] = s\nend"), "i,j", [4, 4]
    ),
    "Move `p` behind `q` (add_dependency) first.": lambda: xb.distribute(
        kernel(I, "for i\nx[i] = y[i] {id=p}\ny[i+1] = c[i] {id=q}\nend"), "i"
    ),
    "Make `t` global (set_temporary_address_space).": lambda: in_space(
        xb.tag_inames(
            xb.fix_parameters(kernel([I, J], "<> t[i] = a[i]\no[j] = t[n-1-j]"), n=4), "i:g.0,j:g.0"
        ),
        "local",
    ),
    "Make `a_fetch` local (set_temporary_address_space).": lambda: xb.add_prefetch(
        on_groups(kernel(I, "o[i] = a[i] + a[i+1]"), "i"),
        "a",
        "i_inner",
        default_tag="l.0",
        temporary_address_space="private",
    ),
    "Make the update of `o` atomic (make_atomic).": lambda: on_groups(
        kernel(I, "o[0] += a[i]"), "i"
    ),
    "Give the statements of `i_outer` loops of their own (distribute).": lambda: on_groups(
        kernel(I, "for i\nx[i+1] = a[i]\no[i] = x[i]\nend"), "i"
    ),
}


def fix_of(k):
    found = xb.prove(k).findings[0]
    assert found.message.endswith(found.remedy)
    assert found.remedy == str(found.fix)
    assert xb.prove(found.fix.apply(k)).status == "proved"
    return found.fix


def calls(k):
    return [str(step) for step in k.history[1:]]


@pytest.mark.parametrize("advice", MENDED)
def test_a_fix_is_worked_out_and_keeps_every_step(advice):
    k = MENDED[advice]()
    fix = fix_of(k)
    assert (fix.advice, fix.replaces) == (advice, 0)
    kept = [call for call in calls(fix.apply(k)) if call not in map(str, fix.steps)]
    assert kept == calls(k)


def test_a_fix_is_data_and_later_steps_are_replayed():
    k = xb.split_iname(xb.interchange(wave(), "t", "i"), "t", 4)
    fix = pickle.loads(pickle.dumps(fix_of(k)))
    assert (fix.at, [(step.name, step.arguments) for step in fix.steps]) == (
        1,
        [("skew", {"iname": "i", "by": "t", "factor": 2})],
    )
    assert calls(fix.apply(k))[1:] == calls(k)
    u = np.arange(6 * 7, dtype=np.int32).reshape(6, 7)
    mended, original = (xb.run(each, {"u": u.copy()})["u"] for each in (fix.apply(k), wave()))
    assert np.array_equal(mended, original)


def test_a_skew_that_falls_short_is_corrected():
    k = xb.interchange(xb.skew(wave(), "i", "t"), "t", "i")
    assert calls(fix_of(k).apply(k)) == ['skew("i", "t", factor=2)', 'interchange("t", "i")']


def test_a_reduction_across_groups_keeps_its_group_size_and_the_other_tags():
    k = xb.split_iname(kernel(IJ, "o[i] = sum(j, a[i,j])"), "j", 32)
    k = xb.tag_inames(k, "i:g.1, j_outer:g.0, j_inner:l.0")
    assert calls(fix_of(k).apply(k)) == [
        'tag_inames({"i": "g.1"})',
        'parallelize_reduction("j", group_size=32)',
    ]


def test_a_race_that_data_decides_on_gets_a_fix_too():
    k = on_groups(kernel(I, "h[ix[i]] += 1", shapes={"h": "m"}, dtypes={"h": "int32"}), "i")
    assert xb.prove(k).status == "unknown"
    assert list(map(str, fix_of(k).steps)) == ['make_atomic(within="writes:h")']


def test_a_sum_in_a_scalar_is_shared_and_made_atomic():
    k = on_groups(kernel(I, "<> s = 0\nfor i\ns += a[i]\nend\no[0] = s"), "i")
    mended = fix_of(k).apply(k)
    assert (mended.arrays["s"].space, mended.tags) == ("global", k.tags)
    assert xb.run(mended, {"a": np.arange(10, dtype=np.int32)})["o"].tolist() == [45]


def test_two_bad_steps_get_one_fix():
    k = xb.interchange(kernel(TI, "<> s = u[t-1,i+2]\nu[t,i] = s + 1\no[t,i] = s"), "t", "i")
    k = xb.distribute(k, "t", "writes:o")
    assert [step.name for step in fix_of(k).apply(k).history[1:]] == [
        "skew",
        "interchange",
        "privatize_temporaries_with_inames",
        "distribute",
    ]


UNMENDED = {
    "the updates would have to be atomic. An atomic update needs 4 or 8 bytes, but 'h' is uint8.": (
        lambda: xb.tag_inames(xb.make_kernel(I, "h[0] += a[i]", dtypes={"a,h": "uint8"}), "i:g.0")
    ),
    "`i` carries a dependence on `a`, so its order matters.": lambda: xb.reverse(
        kernel(I, "a[i+1] = a[i] + 1"), "i"
    ),
    # A skew by 7 would be proved, but it would put every iteration back where it was.
    "`t` carries a dependence on `u`, so its order matters.": lambda: xb.interchange(
        wave("u[t-1,7-i]", "{[t,i]: 1<=t<=T and 0<=i<8}"), "t", "i"
    ),
    "`i` carries a dependence on `y`, so its statements must stay in one loop.": lambda: (
        xb.distribute(kernel(I, "for i\nx[i] = y[i]\ny[i+1] = x[i] + 1\nend"), "i")
    ),
    "`q` depends on `p` through `s`.": lambda: fused(
        "<> s = sum(i, a[i]) {id=p}\no[j] = a[j]*s {id=q}"
    ),
}


@pytest.mark.parametrize("obstacle", UNMENDED)
def test_without_a_fix_the_finding_says_what_stands_in_the_way(obstacle):
    found = xb.prove(UNMENDED[obstacle]()).findings[0]
    assert (found.fix, found.remedy) == (None, f"No fix was found: {obstacle}")


def test_a_fix_for_one_step_is_not_offered_if_a_later_step_fails_too():
    k = xb.distribute(kernel(I, "<> t = 2*a[i]\no[i+1] = o[i] + t"), "i")
    found = xb.prove(xb.reverse(k, "i_0")).findings[0]
    assert found.fix is None
    assert found.remedy.startswith('A later step, `reverse("i_0")`, is wrong too')


def test_the_search_has_limits(monkeypatch):
    k = xb.interchange(wave(), "t", "i")
    verdict = xb.prove(k)
    monkeypatch.setattr(search, "_PROOFS", 1)
    assert search.search(k, verdict) == "No fix was found within the limits of the search."

    def timed_out(*args, **kwargs):
        raise workers.TimedOut

    monkeypatch.setattr(workers, "call", timed_out)
    found = search.with_fix(xb.interchange(wave(), "t", "i"), verdict, 2).findings[0]
    assert (found.fix, found.remedy) == (None, "No fix was found within 2 s.")


def test_a_fix_refuses_a_kernel_without_its_steps():
    k = on_groups(kernel(I, "o[0] += a[i]"), "i")
    with pytest.raises(xb.ArgumentError, match="at least 1 step"):
        fix_of(k).apply(k.states[0])
