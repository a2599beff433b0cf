from dataclasses import replace

import pytest

import xfbench as xb
from tests.views.kernels import matmul, stencil, tiled_matmul, without_code
from xfbench.gallery.dg import dg_divergence, dg_schedule
from xfbench.ir.steps import REGISTRY
from xfbench.views import wording
from xfbench.widgets import fields, inserting, notebook, plans, work


def test_every_transformation_has_a_form(use):
    user = use(tiled_matmul())
    user.press("All steps…")
    names = [item["aria-label"] for item in user.pane("inspector").select(".xf-item")]
    steps = {name for name, entry in REGISTRY.items() if not entry.creates}
    assert sorted(names) == sorted({*steps, "isl_schedule", "schedule", "tile_contraction"})
    for name in names:
        user.send(action="open", name=name)
        assert user.pane("inspector").select_one("form p").text, name


@pytest.mark.parametrize(
    ("subject", "name", "step"),
    [
        ("loop i", "split_iname", 'split_iname("i", 16)'),
        ("loop j", "tile", 'tile("i,j", sizes=16)'),
        ("loop i", "tag_inames", 'tag_inames("i:g.0")'),
        ("loop k", "prioritize_loops", 'prioritize_loops("k,j")'),
        ("loop j", "skew", 'skew("j", "i")'),
        ("statement insn", "isl_schedule", 'reschedule(["insn: i, j"])'),
        ("statement insn", "realize_reduction", 'realize_reduction(insn_id_filter="insn")'),
        ("array b", "tag_array_axes", 'tag_array_axes("b", "f,f")'),
        ("All steps…", "fix_parameters", "fix_parameters(n=512, m=512, l=512)"),
    ],
)
def test_forms_come_filled_in(use, subject, name, step):
    user = use(matmul())
    user.press(subject, name)
    user.submit()
    assert user.steps() == [step] and not user.pane("inspector").text


def test_a_prefetch_sweeps_the_tile(use):
    user = use(tiled_matmul())
    user.press("array b", "add_prefetch")
    user.submit()
    assert [str(length) for length in user.wb.kernel.arrays["b_fetch"].shape] == ["4", "4"]
    assert "proved" in user.text("status")


@pytest.mark.device
def test_a_schedule_is_chosen_from_a_form(use):
    user = use(matmul())
    user.press("statement insn", "schedule")
    user.submit()
    assert "g.0" in user.wb.kernel.tags.values()


def test_a_composite_joins_the_history_as_ordinary_steps(use):
    user = use(matmul())
    user.press("statement insn", "tile_contraction")
    user.submit(target="cpu", rows="2", vectors="1")
    assert len(user.steps()) > 3 and "vec" in user.wb.kernel.tags.values()


def test_what_does_not_apply_is_listed_last_with_the_reason(use):
    user = use(matmul())
    user.press("loop i")
    user.wb.wait()
    unfit = {item["aria-label"]: item["title"] for item in user.pane().select(".xf-unfit")}
    assert "No reduction" in unfit["parallelize_reduction"] and "split_iname" not in unfit


def test_the_preview_has_its_verdict_and_changes_nothing(use):
    user = use(stencil())
    user.press("loop t", "interchange")
    assert "refuted" in user.text("inspector") and "u[1,1]" in user.text("inspector")
    assert user.steps() == [] and len(user.wb.session.nodes) == 1


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({"inner_length": "0"}, "at least 1"),
        ({"inner_length": ""}, "Fill in"),
        ({"inner_length": "2**3"}, "whole number"),
        ({"slabs": "(" * 500}, "takes a number"),
        ({"within": "id:nothing"}, "no statement"),
    ],
)
def test_an_error_appears_in_place_and_changes_nothing(use, typed, message):
    user = use(matmul())
    user.press("loop i", "split_iname")
    user.submit(**typed)
    assert message in user.error() and user.steps() == []
    user.submit()
    assert user.error() == "" and len(user.steps()) == 1


def test_values_are_never_evaluated(use, tmp_path):
    user = use(matmul())
    user.press("loop i", "tile")
    user.submit(sizes=f"open({str(tmp_path / 'made')!r}, 'w')")
    assert user.error() and not (tmp_path / "made").exists()


def test_a_second_click_on_apply_does_not_double_the_step(use):
    user = use(matmul())
    user.press("loop i", "reverse")
    request = user.pane().select_one("form")["data-submit"]
    for _ in range(2):
        user.send(request, texts={"iname": "i"})
        user.wb.wait()
    assert user.steps() == ['reverse("i")']


@pytest.mark.filterwarnings("ignore::xfbench.Notice")
def test_every_step_survives_its_form_unchanged():
    kernels = [dg_schedule(dg_divergence()), xb.tile_contraction(matmul(), target="gpu")]
    for state in (state for kernel in kernels for state in kernel.states):
        name = state.step.name
        arguments = fields.arguments_of(name, fields.texts_of(name, state.step.arguments))
        again = work.quietly(plans.carry_out, (None, *state.earlier)[-1], name, arguments)
        assert again.fingerprint == state.fingerprint


def test_a_state_without_code_can_be_mended_with_the_mouse(use):
    user = use(without_code())
    assert "has no OpenCL" in user.text("nest")
    user.press("loop j", "untag_inames")
    user.submit()
    assert "launch matmul" in user.text("nest")


def test_a_users_own_step_has_a_form(use, monkeypatch):
    monkeypatch.setitem(REGISTRY, "thirds", replace(REGISTRY["tile"], built_in=False))

    @xb.transform
    def thirds(k, loop: "Undefined", size=3):  # noqa: F821
        return xb.split_iname(k, loop, size // (size > 0))

    user = use(matmul())
    user.press("loop j")
    user.send(action="open", name="thirds")
    assert user.pane("inspector").find(attrs={"name": "loop"}).find(selected=True).text == "j"
    user.submit(loop="i", size="0")
    assert "thirds raised ZeroDivisionError" in user.error()
    user.submit(loop="i", size="5")
    assert user.steps() == ['thirds(loop="i", size=5)'] and "i_inner" in user.wb.kernel.loops
    monkeypatch.setattr(notebook, "variable_of", {thirds: "thirds"}.get)
    _, cell = inserting.cell_for(user.wb._state, matmul(), "wb")
    assert 'clicked = thirds(clicked, loop="i", size=5)' in cell


def test_every_step_has_words_of_its_own():
    assert set(fields.transformations()) <= wording._WORDS.keys()


@pytest.mark.parametrize("subject", ["loop h", "loop j"])
def test_the_form_for_tensor_cores_finds_the_product_and_free_axes(use, subject):
    k = xb.make_einsum("hjd,hid->hij", ("x", "y"), dtypes={"x,y": "float64"})
    user = use(xb.tag_inames(k, "h:g.0"))
    user.press(subject, "tensorize")
    user.submit()
    assert user.steps()[-1] == 'tensorize("i,j,d", outer_tags="g.2,g.1")'
