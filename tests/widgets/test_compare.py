import pytest

import xfbench as xb
from tests.verify.claims import pairs
from tests.verify.claims.pairs import make


def test_the_tab_holds_each_state_against_a_second_kernel(use):
    user = use(make(*pairs.SKEWED[:2]), against=make(*pairs.WAVE))
    user.press("Compare")
    assert "proved: equal to the reference" in user.text("tabs")
    assert "u[i - 1, j]" in user.text("tabs") and "u[p - 1, d - p]" in user.text("tabs")

    user.wb.apply(xb.interchange, "d", "p")
    user.wb.apply(xb.tag_inames, "p:g.0")
    assert "race" in user.text("tabs")

    user.change("Left state", user.wb.session.line()[0].id)
    assert "u[i - 1, j]" not in user.text("tabs")


def test_a_second_kernel_with_other_arguments_is_refused_at_once():
    with pytest.raises(xb.ArgumentError, match="does not match the reference"):
        xb.Workbench(make(*pairs.TOTAL), against=make(*pairs.WAVE))
