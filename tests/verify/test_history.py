"""`xb.prove`: blame on a step, time limits, and what is not proved twice."""

import pickle

import pytest

import xfbench as xb
from tests.verify.support import kernel, on_groups
from xfbench import caching, workers
from xfbench.gallery.dg import dg_divergence, dg_schedule
from xfbench.poly import solver
from xfbench.verify import prove_in_process, prove_state


def interchanged():
    k = kernel("{[t,i]: 1<=t<=n and 0<=i<n}", "u[t,i] = u[t-1,i+1] + 1 {id=s}")
    return xb.prioritize_loops(xb.assume(k, "n >= 1"), "i,t")


def test_the_message_names_the_step_the_iterations_and_the_remedy():
    verdict = xb.prove(xb.split_iname(interchanged(), "i", 4))
    assert (verdict.status, verdict.first_bad_step) == ("refuted", 2)
    assert verdict.findings[0].message == (
        'Step 2, `prioritize_loops("i,t")`, breaks a dependence. With n = 2, iteration (t=2, i=0) '
        "of `s` reads `u[1,1]`, which (t=1, i=1) of `s` writes, and now runs before it. "
        "Skew `i` by `t` first."
    )
    assert verdict.findings[0].message in repr(verdict)
    assert pickle.loads(pickle.dumps(verdict)) == verdict


def test_a_fault_that_was_mended_is_not_blamed():
    mended = xb.prioritize_loops(interchanged(), "t,i")
    assert xb.prove(mended).first_bad_step is None
    assert xb.prove(xb.tag_inames(mended, "t:g.0")).first_bad_step == 4


def test_a_fault_of_the_original_is_at_step_0():
    k = kernel("{[i]: 0<=i<n}", "o[i] = a[i+1]", shapes={"a": "n"})
    verdict = xb.prove(on_groups(k, "i"))
    assert verdict.first_bad_step == 0
    assert verdict.findings[0].message.startswith("The original kernel goes out of bounds.")


def test_what_cannot_be_generated_is_unknown_with_the_reason():
    k = xb.tag_inames(kernel("{[k]: 0<=k<n}", "o[k] = a[k]"), "k:unr")
    verdict = xb.prove(k)
    assert (verdict.status, verdict.first_bad_step) == ("unknown", 1)
    assert verdict.reason.startswith("The steps keep the result, but no OpenCL")
    assert "Split it first" in verdict.reason
    assert [(f.kind, f.message) for f in verdict.findings] == [("unknown", verdict.reason)]


def test_a_sum_across_work_groups_is_refuted_with_two_of_its_terms():
    k = kernel("{[i,k]: 0<=i<3 and 0<=k<n}", "o[i] = 2*sum(k, a[i,k]) if i > 0 else 0")
    verdict = xb.prove(on_groups(k, "k"))
    (found,) = verdict.findings
    assert (verdict.status, verdict.first_bad_step, found.kind) == ("refuted", 1, "race")
    assert (found.sizes, found.element, found.loop) == ({"n": 5}, (1,), "k_outer")
    assert [each.original for each in found.iterations] == [{"i": 1, "k": 0}, {"i": 1, "k": 4}]
    assert "parallelize_reduction" in found.remedy
    one_group = xb.prove(on_groups(xb.assume(k, "n <= 4"), "k"))
    assert one_group.status == "unknown" and "parallelize_reduction" in one_group.reason


def test_running_out_of_time_is_unknown_and_is_not_remembered():
    k = dg_schedule(dg_divergence(), E=3, W=5, TI=2, TJ=6)
    verdict = xb.prove(k, timeout=0.001)
    assert (verdict.status, verdict.first_bad_step) == ("unknown", None)
    assert "ran out of time" in verdict.reason
    assert xb.prove(k).status == "proved"


def test_a_state_is_judged_once_however_it_was_reached(monkeypatch):
    k = interchanged()
    first = prove_state(k)
    monkeypatch.setattr(workers, "call", None)
    assert prove_state(xb.prioritize_loops(k, "i,t")) == first


def test_equal_programs_with_different_originals_get_their_own_verdicts():
    as_written = kernel("{[i,t]: 1<=t<=n and 0<=i<n}", "u[t,i] = u[t-1,i+1] + 1 {id=s}")
    assert xb.prove(xb.assume(as_written, "n >= 1")).status == "proved"
    assert xb.prove(interchanged()).status == "refuted"


def operations(k):
    before = solver._call.cache_info().misses
    assert prove_in_process(k).status == "proved"
    return solver._call.cache_info().misses - before


def test_unchanged_parts_are_not_proved_again():
    domains = ["{[i,j,k]: 0<=i,j,k<n}", "{[p]: 0<=p<n}"]
    k = kernel(domains, "c[i,j] = sum(k, a[i,k]*b[k,j])\no[p] = a[p,p]")
    k = xb.add_prefetch(xb.split_iname(k, "k", 7), "a", "k_inner", within="writes:c")
    caching.reset()
    whole = operations(k)
    assert operations(xb.split_iname(k, "p", 3)) < whole / 2


def test_the_work_grows_no_faster_than_the_statements():
    def chain(length):
        middle = "\n".join(f"o[i] = o[i]*a[i+{n}] + b[i]" for n in range(1, length))
        caching.reset()
        return operations(xb.split_iname(kernel("{[i]: 0<=i<n}", f"for i\n{middle}\nend"), "i", 4))

    assert chain(40) < 6 * chain(10)


@pytest.mark.parametrize(
    "arguments", [("text",), (None,), (interchanged(), -1), (interchanged(), "1")]
)
def test_bad_arguments(arguments):
    with pytest.raises(xb.ArgumentError):
        xb.prove(*arguments)


def test_the_verdict_says_what_the_steps_have_narrowed():
    k = kernel("{[i,j]: 0<=i<n and 0<=j<m}", "o[i,j] = 1", assumptions="n >= 1")
    assert str(xb.prove(k)).endswith("for all sizes.")
    verdict = xb.prove(xb.assume(xb.fix_parameters(k, n=7), "m >= 4"))
    assert str(verdict).endswith("for all sizes with n = 7 and m >= 4.")
