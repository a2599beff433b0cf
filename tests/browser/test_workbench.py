import json
import re

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.browser

MATMUL = """import xfbench as xb
k = xb.make_kernel("{[i,j,k]: 0<=i<n and 0<=j<m and 0<=k<l}", "c[i,j] = sum(k, a[i,k]*b[k,j])",
                   dtypes={"a,b": "float32"}, name="matmul")
wb = xb.Workbench(k, sizes={"n": 64, "m": 64, "l": 64})
wb"""
STENCIL = """import xfbench as xb
k = xb.make_kernel("{[t,i]: 1<=t<T and 0<=i<n}", "u[t,i] = u[t-1,i+1]+1", dtypes={"u": "int32"})
wb = xb.Workbench(k)
wb"""


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True).first


def click(wb, *names):
    for name in names:
        button(wb, name).click()


def step(wb, *names):
    click(wb, *names, "Apply")
    expect(wb.get_by_role("region", name="Transformation")).to_be_hidden()


def history(wb):
    """The calls up to the current step."""
    return wb.locator(".xf-step:not(.xf-later, .xf-first) code")


def verdict(wb):
    return wb.locator(".xf-status .xf-badge")


def tab(wb, name):
    wb.get_by_role("tab", name=name).click()
    return wb.get_by_role("tabpanel", name=name)


def test_the_compare_tab_shows_where_a_kernel_differs_from_a_second_one(lab):
    lab.open("""import xfbench as xb
reference = xb.make_kernel("{[i,j]: 0<=i,j<n}", "b[i,j] = a[j,i]")
xb.Workbench(xb.make_kernel("{[p,q]: 0<=p,q<n}", "b[p,q] = a[p,q]"), against=reference)""")
    panel = tab(lab.workbench(), "Compare")
    expect(panel).to_contain_text("differs from the reference")
    expect(panel.locator(".xf-older")).to_contain_text("__kernel")


@pytest.mark.device
def test_a_matmul_is_tiled_proved_and_timed_with_the_mouse_alone(lab):
    lab.open(MATMUL)
    wb = lab.workbench()
    step(wb, "loop i", "tile", "g.1,g.0", "l.1,l.0")
    step(wb, "loop k", "split_iname")
    step(wb, "array a", "add_prefetch")
    step(wb, "array b", "add_prefetch")
    expect(verdict(wb)).to_have_text("proved")
    expect(wb.get_by_role("tabpanel")).to_contain_text("__local float b_fetch[16][16]")

    wb.locator(".xf-barrier").last.hover()
    expect(wb.locator(".xf-line.xf-linked")).to_contain_text("barrier(")
    wb.locator(".xf-line", has_text="k_outer = 0").hover()
    expect(wb.locator(".xf-row.xf-linked")).to_contain_text("0 ≤ k_outer")
    click(wb, "Copy")
    assert "void matmul" in lab.page.evaluate("navigator.clipboard.readText()")

    wb.get_by_role("button", name="Check").click()
    expect(wb.get_by_text("matches")).to_be_visible()
    wb.get_by_role("button", name="Time").click()
    expect(wb.locator(".xf-current .xf-time")).to_have_text(re.compile(r"[\d.]+ .?s"))
    expect(tab(wb, "Timing").locator(".xf-bar")).to_have_count(2)

    # Edit and replay: both prefetches follow the new tile.
    tab(wb, "OpenCL")
    step(wb, "Edit step 2", "8")
    expect(wb.get_by_role("tabpanel")).to_contain_text("b_fetch[8][16]")
    expect(history(wb)).to_have_count(4)
    click(wb, "Branch 2 of 2 at step 2: go to the next")
    expect(history(wb).nth(1)).to_have_text('split_iname("k", 16)')
    assert not lab.errors


def test_an_illegal_interchange_is_refuted_drawn_undone_and_mended(lab):
    lab.open(STENCIL)
    wb = lab.workbench()
    button(wb, "loop i").drag_to(button(wb, "loop t"))
    expect(verdict(wb)).to_have_text("refuted")
    expect(tab(wb, "Dependences").locator(".violated")).to_have_count(1)
    node = button(wb, "statement insn in the graph")
    width = node.bounding_box()["width"]
    click(wb, "Zoom in")
    assert node.bounding_box()["width"] == pytest.approx(1.25 * width, rel=0.05)
    button(wb, "array u in the graph").hover()
    expect(wb.locator(".xf-faded")).to_have_class(re.compile("violated"))
    node.click()
    expect(button(wb, "statement insn")).to_have_class(re.compile("xf-selected"))
    expect(tab(wb, "Findings")).to_contain_text("reads u[1,1]")
    click(wb, "Show in the domain")
    red = wb.locator("[data-plot] .trace").last
    expect(red.locator(".textpoint")).to_have_text(["(t=2, i=0) reads", "(t=1, i=1) writes"])
    expect(red.locator(".point").first).to_have_css("fill", "rgb(229, 57, 53)")

    click(wb, "Fix")
    expect(wb.locator(".xf-form .xf-badge").first).to_have_text("proved")
    step(wb)
    expect(verdict(wb)).to_have_text("proved")
    click(wb, "Undo", "Undo")
    expect(history(wb)).to_have_count(0)
    step(wb, "loop i", "skew")
    click(wb, "loop t", "interchange")
    expect(wb.locator(".xf-form .xf-badge")).to_have_text("proved")
    step(wb)
    expect(history(wb)).to_have_text(['skew("i", "t")', 'interchange("t", "i")'])
    expect(verdict(wb)).to_have_text("proved")

    points = wb.locator("[data-plot] .trace").first.locator(".point")
    wb.get_by_role("slider", name="n", exact=True).fill("3")
    expect(points).to_have_count(7 * 3)
    click(wb, "Play")
    expect(button(wb, "Play")).to_have_attribute("aria-pressed", "true")
    expect(points.last).to_have_attribute("d", re.compile("^M1,0"))
    assert not lab.errors


def test_insert_as_cell_then_restart_and_run_all(lab):
    lab.open(MATMUL, 'wb.apply(xb.split_iname, "j", 4);')
    wb = lab.workbench()
    expect(history(wb)).to_have_count(1)
    step(wb, "loop i", "split_iname")
    click(wb, "Insert as cell")
    expect(lab.page.locator(".jp-CodeCell")).to_have_count(3)
    step(wb, "loop k", "reverse")
    lab.restart()
    wb = lab.workbench()
    expect(wb).not_to_have_class(re.compile("xf-gone"))
    # Nothing was saved to disk, and the step that was clicked after the cell is there too.
    steps = ['split_iname("j", 4)', 'split_iname("i", 16)', 'reverse("k")']
    expect(history(wb)).to_have_text(steps)
    expect(wb.locator(".xf-banner")).to_have_count(0)

    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    expect(wb).to_have_class(re.compile("xf-gone"))


def test_a_notebook_is_closed_while_work_is_under_way(lab):
    lab.open(MATMUL)
    expect(verdict(lab.workbench())).to_be_visible()
    lab.idle()
    lab.python("wb._busy = True; wb._serial += 1")
    lab.page.evaluate("jupyterapp.shell.currentWidget.dispose()")
    lab.page.wait_for_timeout(2000)
    assert not lab.errors


@pytest.mark.device
def test_a_hanging_kernel_is_cancelled(lab):
    lab.open("""import numpy as np, xfbench as xb
k = xb.make_kernel("{[r,e,f]: 0<=r<1 and 0<=e<m and 0<=f<m}",
                   "for r\\n <> m = count[r]\\n o[r] = sum([e,f], sin(x[r]*e + f))\\nend",
                   dtypes={"count": "int32", "x": "float32"})
xb.run(k, {"count": np.int32([1]), "x": np.float32([1])})
xb.Workbench(k, inputs={"count": np.int32([2**30]), "x": np.float32([1])})""")
    wb = lab.workbench()
    expect(verdict(wb)).to_have_text(re.compile("proved|unknown"))
    # Else the timing may still be waiting its turn when it is cancelled.
    expect(wb.get_by_role("combobox", name="Device")).to_be_visible()
    expect(wb.get_by_role("progressbar")).to_be_hidden()
    click(wb, "Time")
    expect(wb).to_contain_text("Timing step 0")
    lab.python("import psutil; workers = psutil.Process().children()")
    expect(tab(wb, "Share")).to_contain_text("xb.make_kernel")
    click(wb, "Cancel")
    expect(wb).to_contain_text("The timing was cancelled.")
    assert lab.python("print(sum(not worker.is_running() for worker in workers))") == "1"
    step(wb, "loop r", "rename_iname")
    expect(history(wb)).to_have_count(1)


def test_names_and_comments_are_shown_as_text(lab):
    markup = "<script>window.ran=1</script><img src=x onerror='window.ran=1'>"
    arguments = {"domains": "{[i]: 0<=i<n}", "instructions": f"o[i] = a[i]  # {markup}"}
    recipe = {
        "format": "xfbench recipe",
        "version": 1,
        "steps": [{"call": "make_kernel", "arguments": arguments}],
        "measurements": [{"branch": 0, "step": 0, "device": markup, "sizes": {}, "median": 1}],
    }
    (lab.folder / "stranger.xf.json").write_text(json.dumps(recipe))
    lab.open(f'import xfbench as xb\nxb.Workbench("stranger.xf.json", goal=xb.Goal({markup!r}))')
    wb = lab.workbench()
    for name in ("Share", "Timing"):
        expect(tab(wb, name)).to_contain_text(markup)
    expect(wb.get_by_role("region", name="History")).to_contain_text(markup)
    click(wb, "loop i", "rename_iname")
    wb.get_by_label("new_iname").fill(markup)
    click(wb, "Apply")
    expect(wb.get_by_role("alert")).to_contain_text(markup)
    expect(lab.page.locator(".jp-OutputArea").locator("script, img")).to_have_count(0)
    assert lab.page.evaluate("window.ran") is None


def test_without_the_extension_the_script_can_be_copied(lab):
    extension = lab.page.evaluate("window.xfbenchLab")
    lab.page.evaluate("delete window.xfbenchLab")
    try:
        lab.open(STENCIL)
        wb = lab.workbench()
    finally:
        lab.page.evaluate("(extension) => { window.xfbenchLab = extension; }", extension)
    expect(button(wb, "Insert as cell")).to_be_hidden()
    step(wb, "loop i", "reverse")
    click(wb, "Copy script")
    assert lab.page.evaluate("navigator.clipboard.readText()").endswith('xb.reverse(k, "i")\n')


def test_a_loop_keeps_the_focus_when_its_nest_is_drawn_anew(lab):
    lab.open(STENCIL)
    wb = lab.workbench()
    lab.idle()
    button(wb, "loop i").focus()
    lab.python("wb.kernel = xb.split_iname(wb.kernel, 't', 2)")
    expect(button(wb, "loop t_inner")).to_be_visible()
    expect(button(wb, "loop i")).to_be_focused(timeout=3000)


def test_keyboard_two_workbenches_reload_and_saved_picture(lab):
    path = lab.open(STENCIL, "other = xb.Workbench(k)\nother")
    lab.workbench(1)  # Until the last cell is drawn, JupyterLab may take the focus there.
    wb, keys = lab.workbench(), lab.page.keyboard
    button(wb, "loop t").press("ArrowDown")
    expect(button(wb, "loop i")).to_be_focused()
    keys.type("dd")
    keys.press("Enter")
    expect(button(wb, "split_iname")).to_be_focused()
    keys.press("Enter")
    expect(wb.get_by_role("combobox", name="split_iname")).to_be_focused()
    keys.press("Tab")
    keys.type("4\n")
    expect(history(wb)).to_have_text(['split_iname("i", 4)'])
    keys.press("Control+z")
    expect(history(wb)).to_have_count(0)
    keys.press("Control+Shift+z")
    wb.get_by_role("tab", name="OpenCL").press("End")
    expect(wb.get_by_role("tabpanel", name="Share")).to_be_visible()
    assert len(lab.sources()) == 2

    lab.reload()
    wb, other = lab.workbench(), lab.workbench(1)
    button(wb, "loop i_outer").press("Alt+ArrowUp")
    expect(history(wb)).to_have_text(['split_iname("i", 4)', 'prioritize_loops("i_outer,t")'])
    expect(history(other)).to_have_count(0)
    expect(wb).not_to_have_class(re.compile("xf-gone"))

    picture = lab.page.locator(".xfbench-picture").first
    expect(picture).to_contain_text("refuted since step 2")
    expect(picture).to_be_hidden()
    lab.command("docmanager:save")
    assert "refuted since step 2" in path.read_text()

    lab.page.set_viewport_size({"width": 800, "height": 1000})
    try:
        assert wb.evaluate("root => root.scrollWidth <= root.clientWidth")
    finally:
        lab.page.set_viewport_size({"width": 1500, "height": 1000})
    lab.python("wb.close(); other.close()")
    expect(picture).to_be_visible()
    assert lab.python("import psutil; print(psutil.Process().children())") == "[]"


def test_an_instructions_tag_leads_to_its_fragments_and_a_lane_lights_its_elements(lab):
    tensorized = 'xb.tensorize(k, "i,j,k", outer_tags="g.1,g.0"), sizes'
    lab.open(MATMUL.replace("float32", "float64").replace("k, sizes", tensorized))
    wb = lab.workbench()
    click(wb, "mma.m8n8k4.f64")
    button(wb, "Lane 13").hover()
    lit = "cells => cells.filter(c => getComputedStyle(c).color === 'rgb(255, 255, 255)')"
    titles = wb.locator("td[data-lane]").evaluate_all(f"{lit}.map(c => c.title.slice(0, 7))")
    assert titles == ["B[1, 3]", "A[3, 1]", "C[3, 2]", "C[3, 3]"]
