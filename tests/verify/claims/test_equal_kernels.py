"""Kernels with no common history are proved equal."""

import pytest

import xfbench as xb
from tests.fuzz.test_quick_run import events_of
from tests.fuzz.trial import Options
from tests.verify.claims import pairs
from tests.verify.claims.erasing import erased
from tests.verify.claims.pairs import EQUAL, make
from xfbench import gallery


@pytest.mark.parametrize("name", EQUAL)
def test_a_hand_written_kernel_is_proved(name):
    kernel, reference = (make(*each) for each in EQUAL[name])
    verdict = xb.prove(kernel, against=reference)
    assert verdict.status == "proved", verdict
    assert "equal to the reference for all sizes" in str(verdict)


@pytest.mark.parametrize("name", gallery.names())
def test_a_gallery_schedule_is_proved_without_its_history(name):
    entry = gallery.get(name)
    assert xb.prove(erased(entry.scheduled), against=entry.kernel).status == "proved"


def test_the_fuzzers_kernels_keep_their_verdicts_without_their_history():
    events = events_of(range(300, 320), Options(erase=True))
    kept = events["proved, and proved without its history"]
    assert kept >= 0.85 * events["proved"] > 5
    assert events["refuted, and refuted without its history"] > 0


def test_terms_in_the_same_order_are_not_called_reassociated():
    kernel, reference = make(*pairs.MATVEC_UPDATES), make(*pairs.MATVEC)
    assert not xb.prove(kernel, against=reference).reassociated
    assert xb.prove(make(*pairs.HALVING), against=reference).reassociated


def test_both_kernels_may_have_steps():
    kernel = xb.split_iname(make(*pairs.ACCUMULATOR), "r", 8, inner_tag="l.0", outer_tag="g.0")
    reference = xb.split_iname(make(*pairs.MATVEC), "j", 4)
    assert xb.prove(kernel, against=reference).status == "proved"


def test_the_reference_stands_for_its_original():
    broken = xb.tag_inames(make(*pairs.WAVE), "i:g.0")
    assert xb.prove(broken).status == "refuted"
    assert xb.prove(make(*pairs.SKEWED), against=broken).status == "proved"
    assert xb.prove(broken, against=make(*pairs.SKEWED)).status == "refuted"


def test_a_less_precise_sum_is_not_proved_by_swapping_the_kernels():
    text = "for i\n <{}> acc = 0\n acc += a[i,j]\n y[i] = acc\n end"
    single, double = (make(pairs.IJ, text.format(dtype)) for dtype in ("float32", "float64"))
    single, double = (xb.add_dtypes(k, {"y": "float32"}) for k in (single, double))
    assert xb.prove(single, against=double).status != "proved"
