import json
import re

import pytest

import xfbench as xb
from tests.views.kernels import matmul, stencil, tiled_matmul
from xfbench import workers
from xfbench.ir.kernel import Step
from xfbench.ir.steps import REGISTRY, phase
from xfbench.sharing import recipe
from xfbench.views import wording
from xfbench.widgets import fields, inserting, notebook, work
from xfbench.widgets.state import TABS


def test_cells_and_clicks_stay_in_step(use):
    user = use(matmul())
    user.wb.apply(xb.split_iname, "i", 8)
    user.press("loop j", "split_iname")
    user.submit()
    user.wb.kernel = xb.tag_inames(user.wb.kernel, "i_outer:g.0")
    assert [row.b.text for row in user.pane("history").select("li")][1:] == [
        *("split_iname", "split_iname", "tag_inames")
    ]
    made = {}
    exec(user.wb.script(), made)
    assert made["k"].fingerprint == user.wb.kernel.fingerprint


def test_going_on_from_an_earlier_step_makes_a_branch(use):
    user = use(xb.split_iname(matmul(), "i", 8))
    user.press("Undo")
    assert user.steps() == [] and len(user.pane("history").select(".xf-later")) == 1
    user.wb.apply("reverse", iname="j")
    user.press("Branch 2 of 2 at step 1: go to the next")
    assert user.steps() == ['split_iname("i", 8)']


def test_editing_replays_and_can_be_undone(use):
    user = use(tiled_matmul())
    before = user.wb.kernel
    user.press("Edit step 2")
    user.submit(inner_length="8")
    assert str(user.wb.kernel.arrays["a_fetch"].shape[1]) == "8"
    user.press("Undo")
    assert user.wb.kernel is before


def test_deleting_what_later_steps_need_asks_first(use):
    user = use(tiled_matmul())
    user.press("Delete step 2")
    assert "Step 3" in user.error() and len(user.steps()) == 3
    user.press("Delete the steps that need it too")
    assert [step.name for step in user.wb.kernel.history[1:]] == ["tile"]


@pytest.mark.parametrize(
    ("loop", "onto", "nest"), [("k", "i", "kij"), ("i", "k", "jki"), ("j", "i", "jik")]
)
def test_a_dragged_loop_takes_the_place_of_the_other(use, loop, onto, nest):
    user = use(matmul())
    user.send(action="reorder", loop=loop, onto=onto)
    assert user.wb.kernel.statements[0].nest == tuple(nest)


def test_each_step_has_its_own_verdict(use):
    user = use(xb.skew(xb.interchange(stencil(), "t", "i"), "i", "t"))
    user.wb.wait()
    badges = user.pane("history").select(".xf-badge")
    assert [badge.text for badge in badges] == ["proved", "refuted", "proved"]


def test_a_witness_is_drawn_for_its_own_state_only(use):
    user = use(xb.interchange(stencil(), "t", "i"))
    user.wb.wait()
    user.press("Draw it")
    user.wb.wait()
    assert user.wb._plot["data"][-1]["name"] == "witness"
    user.change("n in the plot", 1000)
    user.wb.wait()
    assert user.wb._plot["data"][-1]["name"] == "witness"
    assert "n in the plot" in user.text("tabs") and "width:9ch" in user.wb._tabs
    user.press("Undo")
    user.wb.wait()
    assert [trace["name"] for trace in user.wb._plot["data"]] == ["iterations", "dependences"]


def test_the_domain_follows_its_controls(use):
    user = use(tiled_matmul())
    user.press("Domain")
    for label, value in [("n", 3), ("m", 5), ("j_outer", 1), ("Axis 3", "original k"), ("l", 2)]:
        user.wb.wait()
        user.change(label, value)
    user.wb.wait()
    assert len(user.wb._plot["data"][0]["z"]) == 3 * 1 * 2
    user.change("Axis 3", "")
    user.wb.wait()
    first, _, third = user.pane("tabs").select("[aria-label^=Axis]")
    assert first.select_one("[selected]").text not in [option.text for option in third("option")]
    user.change("n", -1)
    assert "assumptions" in user.error()


def test_every_tab_draws(use):
    user = use(tiled_matmul())
    words = ("__kernel", "Constraints", "simulated", "flow", "proved", "Budget", "coalesced")
    words += ("launch", "import")
    for tab, word in zip(TABS, words, strict=True):
        user.press(tab)
        assert word in user.text("tabs") and not user.pane("tabs").select(".xf-bad")


def test_advice_is_applied_by_its_button_once(use):
    user = use(xb.tile(matmul(), "i,j", 16, "g.1,g.0", "l.0,l.1"))
    user.press("Memory")
    user.wb.wait()
    card = user.pane("tabs").select_one(".xf-card")
    user.press("OpenCL")
    for _ in range(2):
        user.send(card.button["data-send"])
    assert user.steps()[1:] == card.pre.text.splitlines()


def test_the_goal_is_marked_for_each_state(use):
    user = use(matmul(), goal=xb.Goal("Spread it", parallel="i"))
    assert "1 of 2 parts met" in user.text("notices")
    user.wb.apply(xb.tag_inames, "i:g.0")
    assert "goal met" in user.text("notices")


def test_sizes_are_checked(use):
    user = use(xb.assume(matmul(), "m mod 100 = 0"), {"n": 7})
    assert user.wb.sizes == {"n": 7, "m": 600, "l": 512}
    for value in ("150", "1.5", ""):
        user.change("size m", value)
        assert user.error() and user.wb.sizes["m"] == 600
    user.change("size m", 200)
    user.wb.sizes = {"l": 3}
    assert user.wb.sizes == {"n": 7, "m": 200, "l": 3}


def test_a_kernel_that_the_sizes_do_not_suit_gets_its_own(use):
    user = use(stencil(), {"n": 7})
    user.wb.kernel = xb.assume(matmul(), "n mod 2 = 0")
    assert user.wb.sizes == {"n": 512, "m": 512, "l": 512}


def test_another_original_keeps_only_the_sizes_that_were_chosen(use):
    wb = use(xb.make_kernel("{[i]: 0<=i<n+m}", "o[i] = i"), {"m": 9}).wb
    first = wb.sizes
    wb.kernel = matmul()
    assert wb.sizes == {"n": 512, "m": 9, "l": 512} and first["n"] > 512
    wb.undo()
    assert wb.sizes == first


def test_the_status_says_which_sizes_the_proof_is_for(use):
    user = use(xb.fix_parameters(xb.assume(matmul(), "m mod 4 = 0"), n=7))
    assert "all sizes with n = 7 and m % 4 == 0" in user.text("status")


@pytest.mark.parametrize(
    "arguments",
    [
        *({"kernel": 3}, {"goal": "x"}, {"reference": 3}, {"inputs": {"z": [1]}}),
        *({"sizes": {"nn": 1}}, {"sizes": 4}, {"sizes": {"n": -1}}),
    ],
)
def test_bad_arguments(arguments):
    with pytest.raises(xb.ArgumentError):
        xb.Workbench(**{"kernel": matmul(), **arguments})


def test_a_step_that_fails_in_a_cell_changes_nothing(use):
    user = use(matmul())
    with pytest.raises(xb.TransformError):
        user.wb.apply(xb.split_iname, "ii", 4)
    with pytest.raises(xb.ArgumentError):
        user.wb.kernel = None
    assert user.steps() == []


def test_saving_keeps_branches_and_replaces_no_stranger_unasked(use, tmp_path):
    user = use(xb.split_iname(matmul(), "i", 8), {"n": 24})
    user.wb.kernel = xb.reverse(matmul(), "j")
    path = tmp_path / "mm.xf.json"
    path.write_text("mine")
    user.press("Share")
    user.submit(file=str(path))
    assert "exists" in user.error() and path.read_text() == "mine"
    user.press("Replace it")
    assert "Wrote" in user.text("tabs")
    again = xb.Workbench.open(path)
    assert (len(again.session.nodes), again.sizes["n"]) == (3, 24)
    assert again.script() == user.wb.script()
    again.close()
    user.submit(file=str(tmp_path / "mm"), kind="launcher")
    assert "void matmul" in (tmp_path / "mm.cl").read_text()
    assert (tmp_path / "mm_launcher.py").exists() and not workers.pids("export")


@pytest.mark.parametrize("name", ["wb", None])
def test_the_inserted_cell_gives_the_same_whatever_ran_before(use, name, monkeypatch):
    given, goal = xb.split_iname(xb.split_iname(matmul(), "i", 8), "j", 8), xb.Goal()
    monkeypatch.setattr(notebook, "variable_of", {goal: "goal"}.get)
    wb = use(given, {"n": 5}, goal=goal).wb
    wb.kernel = clicked = xb.reverse(given.states[1], "j")
    _, code = inserting.cell_for(wb._state, given, name)
    cells = {"wb": use(given).wb, "k": given, "goal": goal}
    for before in (given, clicked, xb.reverse(matmul(), "i")):
        cells["wb"].kernel = before
        exec(code.replace("xb.Workbench(", "made = dict(kernel="), cells)
        made = cells.get("made") or {"kernel": cells["wb"].kernel, "sizes": cells["wb"].sizes}
        assert made["kernel"].history == clicked.history and made["sizes"]["n"] == 5
    assert cells["k"] is given and (name or made["goal"] is goal)


def test_a_recipe_an_inserted_cell_and_an_exported_notebook_keep_the_goal(use, tmp_path):
    goal = xb.Goal("Spread it", start=matmul(), parallel="i")
    wb = use(xb.tag_inames(matmul(), "i:g.0"), goal=goal).wb
    xb.save(wb, tmp_path / "a.xf.json")
    assert "goal met" in use(tmp_path / "a.xf.json").text("notices")
    xb.export(wb, tmp_path / "a.ipynb")
    last = "".join(json.loads((tmp_path / "a.ipynb").read_text())["cells"][-1]["source"])
    for code in (inserting.cell_for(wb._state, wb.start, None)[1], last.removesuffix("wb")):
        cells = {"xb": xb, "k": wb.kernel}
        exec(code.replace("xb.Workbench(", "made = dict(kernel="), cells)
        assert cells["made"]["goal"].to_data() == goal.to_data()


def lines(user):
    return [call.get_text(" ") for call in user.pane("history").select(".xf-call")]


def test_a_step_is_one_short_line_and_its_arguments_unfold(use):
    user = use(xb.split_iname(xb.tile(matmul(), "i,j", 16), "k", 4, inner_tag="unr"))
    assert lines(user) == ["0 matmul", "1 tile i, j by 16", "2 split k by 4 → unr"]
    user.press("Arguments of step 1")
    (unfolded,) = user.pane("history").select(".xf-details:not([hidden])")
    assert unfolded.text == 'tile("i,j", sizes=16)'


def test_each_argument_in_the_table_of_words_is_one_of_its_step():
    for name, (_, template) in wording._WORDS.items():
        known = {"*", *(field.name for field in fields.fields_of(name))}
        assert set("|".join(re.findall(r"\{(.+?)\}", template)).split("|")) - {""} <= known, name
    assert wording.line(Step("new_step", {"a": "i", "b": [2, 4], "c": 1}, 2)) == "new step i, 2×4"


def test_a_composite_is_one_entry_that_unfolds_into_phases(use, tmp_path):
    with phase("Block"):
        with phase("Cut"):
            k = xb.split_iname(xb.split_iname(matmul(), "i", 8), "j", 8)
        k = xb.reverse(k, "i_inner")
    xb.save(k, tmp_path / "a.xf.json")
    user = use(tmp_path / "a.xf.json")
    assert lines(user) == ["0 matmul", "Block 3 steps"]
    user.press("Steps of Block")
    assert lines(user)[2:] == ["Cut 2 steps", "3 reverse i_inner"]
    user.press("Undo", "Undo")
    assert lines(user)[3:5] == ["1 split i by 8", "2 split j by 8"]


def test_a_users_transformation_unfolds_into_its_steps(use, monkeypatch):
    monkeypatch.setitem(REGISTRY, "twice", None)
    del REGISTRY["twice"]

    @xb.transform
    def twice(k, loop):
        return xb.split_iname(xb.split_iname(k, loop, 8), f"{loop}_inner", 2)

    user = use(twice(matmul(), "i"))
    user.press("Arguments of step 1")
    assert lines(user)[1] == "1 twice i"
    parts = [item.text for item in user.pane().select(".xf-parts li")]
    assert parts == ["split i by 8", "split i_inner by 2"]


def test_branches_are_told_apart_and_can_be_deleted(use):
    user = use(matmul())
    for size, tags in ((8, None), (16, None), (16, "g.1,g.0")):
        user.wb.kernel = xb.reverse(xb.tile(matmul(), "i,j", size, tags), "k")
    names = [option.text for option in user.pane().find(attrs={"aria-label": "Branch"})]
    assert names == [
        "tile i, j by 8",
        "tile i, j by 16 (outer_tags=default)",
        "tile i, j by 16 (outer_tags=g.1, g.0)",
    ]
    user.press("Compare")
    labels = [option.text for option in user.pane().find(attrs={"aria-label": "Left state"})]
    assert len(set(labels)) == len(labels) == 8
    user.press("Delete this branch")
    assert "2 steps" in user.error() and len(user.steps()) == 2
    user.press("Delete the branch")
    assert user.steps() == [] and len(recipe.loads(recipe.dumps(user.wb)).tips) == 2
    user.press("Start over", "Delete the steps")
    assert len(user.wb.session.nodes) == 1 and not user.wb.session.can_redo


def test_a_fix_is_previewed_and_then_applied(use):
    broken = xb.interchange(stencil(), "t", "i")
    user = use(broken)
    user.wb.wait()
    user.press("Fix")
    assert "skew" in user.text("inspector") and "proved" in user.text("inspector")
    assert user.wb.kernel is broken
    user.press("Apply")
    assert "proved" in user.text("status") and not user.text("inspector")


def test_figures_under_one_name_replace_no_other_unasked(use, tmp_path, monkeypatch):
    monkeypatch.setattr(work, "export", lambda _, path, options: [path.touch() or path])
    user = use(matmul())
    user.press("Share")
    for kind in ("nest", "graph", "nest"):
        user.submit(file=str(tmp_path / "a"), kind=kind)
    assert sorted(f.name for f in tmp_path.glob("*.svg")) == ["a-graph.svg", "a-nest.svg"]
    for kind in ("nest", "graph"):
        user.submit(file=str(tmp_path / "b.svg"), kind=kind)
    assert "exists" in user.error()


def test_the_findings_tab_lists_the_obligations(use):
    user = use(xb.split_iname(matmul(), "k", 4))
    user.press("Findings")
    obligations = xb.prove(user.wb.kernel).obligations
    assert f"Obligations: {len(obligations)} discharged" in user.text("tabs")
    rows = [[cell.text for cell in row] for row in user.pane("tabs").select("details[open] tr")]
    assert {kind for _, kind, _ in rows} == {obligation.kind for obligation in obligations}
    assert ["discharged", "order", "each read for c sees the same write"] in rows


def test_a_fix_is_applied_with_a_click_and_undone_with_another(use):
    broken = xb.split_iname(xb.interchange(stencil(), "t", "i"), "t", 4)
    user = use(broken)
    user.press("Findings")
    assert "failed" in user.text("tabs")
    user.press("Apply the fix")
    assert user.wb.kernel.history == xb.prove(broken).findings[0].fix.apply(broken).history
    assert "proved" in user.text("status")
    user.press("Undo")
    assert user.wb.kernel.history == broken.history


def test_the_watch_tab_takes_sizes_and_a_cache(use):
    user = use(xb.interchange(xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[i,j] = a[i,j]"), "i", "j"))
    user.press("Watch")
    for label, value in (("n for the cache", 16), ("Cache", 256), ("Beside", "0")):
        user.change(label, value)
    assert "512 of 512 accesses miss, simulated at n = 16" in user.text("tabs")
    assert user.pane("tabs").find("xf-player")
    assert str(user.pane("tabs").find("xf-player")) in user.wb._repr_mimebundle_()[0]["text/html"]
    user.change("n for the film", -1)
    assert "assumptions" in user.error()


def test_the_code_tab_switches_its_language(use):
    user = use(xb.tile(matmul(), "i,j", 16, "g.1,g.0", "l.0,l.1"))
    assert "get_group_id" in user.text("tabs")
    for language, title, words in (("cuda", "CUDA", "blockIdx"), ("c", "C", "omp parallel")):
        user.change("Language", language)
        assert (
            words in user.text("tabs")
            and "insn" in user.pane("tabs").select_one("[data-spans]")["data-spans"]
        )
        assert user.pane("tabs").select_one("[aria-selected=true]").text == title
    assert "omp parallel" in str(xb.views.code(user.wb.kernel, backend="c"))
