"""The JupyterLab extension: launcher, commands, highlighting, the side view and recipes."""

import os
from pathlib import Path

import nbformat
import pytest
from jupyter_core.paths import jupyter_path
from playwright.sync_api import expect

import xfbench as xb
from tests.sharing import kernels

INSTALLED = any(Path(folder, "xfbench-lab").is_dir() for folder in jupyter_path("labextensions"))
pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(
        not INSTALLED and not os.environ.get("CI"), reason="The extension needs Node.js to build."
    ),
]

MAKE = """
import xfbench as xb
k = xb.make_kernel("{[i]: 0<=i<n}", "b[i] = 2*a[i]", dtypes={"a": "float32"})
k = xb.split_iname(k, "i", 4)
"""


def test_the_launcher_card_starts_a_notebook_on_the_start_page(lab):
    lab.command("launcher:create")
    lab.page.locator(".jp-LauncherCard:visible", has_text="xfbench Workbench").click()
    lab.page.get_by_role("button", name="gemm", exact=True).click()
    expect(lab.workbench()).to_contain_text("launch gemm")
    plugins = lab.page.evaluate("jupyterapp.listPlugins().filter((id) => id.includes('xfbench'))")
    assert len(plugins) == 4
    assert lab.errors == []


def test_commands_reach_the_workbench_nearest_to_the_active_cell(lab):
    lab.open(MAKE, "one = xb.Workbench(k)\none", "two = xb.Workbench(k)\ntwo", "# below")
    lab.workbench(1)
    steps = "print(len(one.kernel.history), len(two.kernel.history))"

    lab.command("apputils:activate-command-palette")
    lab.page.locator(".lm-CommandPalette-input:visible").fill("Workbench: Undo")
    lab.page.locator(".lm-CommandPalette-item:visible", has_text="Undo Step").click()
    expect(lab.workbench(1).get_by_role("button", name="Redo")).to_be_enabled()
    assert lab.python(steps) == "2 1"

    lab.workbench(0).get_by_role("tab", name="OpenCL").click()
    lab.page.keyboard.press("Alt+x")
    lab.page.keyboard.press("z")
    expect(lab.workbench(0).get_by_role("button", name="Redo")).to_be_enabled()
    assert lab.python(steps) == "1 1"

    lab.command("xfbench:check")
    expect(lab.workbench(0)).to_contain_text("matches")


def test_a_workbench_beside_its_notebook_can_still_insert_a_cell(lab):
    lab.open(MAKE, "wb = xb.Workbench(k)\nwb", "# below")
    lab.workbench()
    lab.command("xfbench:open-beside")
    view = lab.page.locator(".jp-LinkedOutputView")
    beside = view.locator(".xfbench-workbench")
    expect(beside.get_by_role("tablist")).to_be_visible()
    notebook = lab.page.locator(".jp-NotebookPanel:visible")
    left = notebook.bounding_box()
    assert view.bounding_box()["x"] >= left["x"] + left["width"]

    beside.get_by_role("button", name="Undo").click()
    expect(lab.workbench(0).get_by_role("button", name="Redo")).to_be_enabled()
    beside.get_by_role("button", name="Insert as cell").click()
    expect(notebook.locator(".jp-Cell")).to_have_count(4)
    expect(notebook.locator(".jp-Cell").nth(2)).to_contain_text("wb.kernel")
    lab.command("xfbench:open-beside")
    expect(view).to_have_count(1)


def test_only_kernel_cells_are_highlighted_as_kernels(lab):
    text = "%%kernel k\n{[i,j]: 0<=i,j<n}\nfor i\n  <float32> t = sum(j, a[j])  {id=x}  # <b>\nend"
    lab.open(text, "end = sum([1])", run=False)
    kernel, python = (lab.page.locator(".jp-Cell:visible").nth(n) for n in range(2))
    for kind, words in {
        "keyword": ["for", "end"],
        "reduction": ["sum"],
        "type": ["<float32>"],
        "options": ["{id=x}"],
        "comment": ["# <b>"],
    }.items():
        tokens = kernel.locator(f".xfbench-token-{kind}")
        expect(tokens.first).to_be_visible()
        assert "".join(tokens.all_inner_texts()) == "".join(words)
    colour = "(element) => getComputedStyle(element).color"
    end, name = kernel.locator(".xfbench-token-keyword").last, kernel.locator(".xfbench-token-name")
    assert end.evaluate(colour) != name.last.evaluate(colour)
    expect(python.locator(".xfbench-token")).to_have_count(0)


def double_click(lab, name):
    lab.command("filebrowser:go-to-path", path=name)
    lab.page.locator(".jp-DirListing-item", has_text=name).dblclick()


def test_a_double_click_opens_a_recipe_and_runs_nothing_else(lab):
    name = 'a "b".xf'
    xb.save(kernels.busy_session(), lab.folder / f"{name}.json")
    try:
        double_click(lab, f"{name}.json")
        expect(lab.workbench()).to_contain_text('split_iname("j", 8')
        assert lab.python("print(len(wb.session.nodes), wb.sizes['n'])") == "9 32"
        lab.reset()

        planted = nbformat.v4.new_code_cell("planted = True")
        nbformat.write(nbformat.v4.new_notebook(cells=[planted]), lab.folder / f"{name}.ipynb")
        double_click(lab, f"{name}.json")
        lab.workbench()
        assert lab.python("print('planted' in globals())") == "False"
        assert lab.sources()[1:] == ["planted = True"]
    finally:
        lab.command("application:toggle-left-area")


def test_notebook_7_opens_a_recipe_on_a_double_click(lab):
    xb.save(kernels.refuted(), lab.folder / "seven up.xf.json")
    with lab.page.context.new_page() as tree:
        tree.goto(lab.page.url.partition("/lab")[0] + "/tree")
        with tree.expect_popup() as opened:
            tree.locator(".jp-DirListing-item", has_text="seven up.xf.json").dblclick()
        with opened.value as page:
            wb = page.locator(".xfbench-workbench")
            expect(wb.locator(".xf-status .xf-badge")).to_have_text("refuted")
            wb.get_by_role("button", name="Insert as cell").click()
            expect(page.locator(".jp-Cell").nth(1)).to_contain_text("wb.kernel")
