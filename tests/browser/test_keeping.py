"""Work stays in the notebook, and the page stays in touch with the kernel."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.test_workbench import MATMUL, button, click, history, step, tab, verdict

pytestmark = pytest.mark.browser

EXERCISE = """import xfbench as xb
k = xb.make_kernel("{[i]: 0<=i<n}", "o[i] = 2*a[i]", dtypes={"a": "float32"})
xb.Workbench(k, sizes={"n": 64}, goal=xb.Goal("Spread it", start=k, parallel="i"))"""
CACHE = """import os, tempfile
os.environ["XFBENCH_CACHE"] = tempfile.mkdtemp(dir=".")"""
#: Keeps the page busy for longer than anywidget waits for a widget's module.
BUSY_PAGE = """() => {
    const real = URL.createObjectURL;
    URL.createObjectURL = (blob) => {
        URL.createObjectURL = real;
        for (const end = performance.now() + 2100; performance.now() < end; );
        return real(blob);
    };
}"""
#: A front end that shows only what is sent in answer to it.
DEAF = """import threading
send = xb.Workbench._send
xb.Workbench._send = lambda *args, **kwargs: (
    threading.current_thread().name.startswith("xfbench") or send(*args, **kwargs)
)"""


@pytest.mark.device
def test_a_solved_notebook_comes_back_whole_on_a_machine_with_an_empty_cache(lab):
    path = lab.open(CACHE, EXERCISE)
    wb = lab.workbench()
    step(wb, "loop i", "reverse")
    click(wb, "Undo")
    step(wb, "loop i", "tag_inames")
    size = wb.get_by_label("size n")
    size.fill("-5")
    click(wb, "Time")
    expect(wb.get_by_role("alert")).to_contain_text("assumptions")
    assert 0 < wb.get_by_role("alert").bounding_box()["y"] - size.bounding_box()["y"] < 40
    size.fill("96")
    click(wb, "Time")
    expect(wb.locator(".xf-current .xf-gain")).to_contain_text("× step 0")
    time = wb.locator(".xf-current .xf-time").inner_text()
    lab.command("notebook:clear-all-cell-outputs")
    lab.command("docmanager:save")
    lab.reset()

    moved = lab.folder / "elsewhere" / "mailed.ipynb"
    moved.parent.mkdir()
    path.rename(moved)
    lab.open_file(moved)
    wb = lab.workbench()
    expect(history(wb)).to_have_text(['tag_inames("i:g.0")'])
    expect(wb).to_contain_text("goal met")
    expect(wb.get_by_label("size n")).to_have_value("96")
    expect(wb.locator(".xf-current .xf-time")).to_have_text(time)
    expect(wb.get_by_role("combobox", name="Branch").locator("option")).to_have_count(2)
    expect(button(wb, "Restore")).to_be_hidden()

    cell = "jupyterapp.shell.currentWidget.content.widgets[1].model.sharedModel"
    lab.page.evaluate(f"(code) => {cell}.setSource(code)", EXERCISE.replace("32", "64"))
    lab.command("notebook:run-all-cells")
    expect(lab.workbench()).to_contain_text("2 steps were replayed")
    expect(history(lab.workbench())).to_have_text(['tag_inames("i:g.0")'])
    assert not lab.errors


def test_a_workbench_works_after_a_slow_start_and_without_updates_from_threads(lab):
    lab.open(f"import xfbench as xb\n{DEAF}", MATMUL, run=False)
    lab.page.evaluate(BUSY_PAGE)
    lab.command("notebook:run-all-cells")
    wb = lab.workbench()
    expect(verdict(wb)).to_have_text("proved")

    click(wb, "loop i", "split_iname")
    wb.get_by_label("inner_length").fill("37")
    expect(tab(wb, "Share")).to_be_visible()
    lab.python('wb.apply(xb.reverse, "j")')
    expect(history(wb)).to_have_count(1)
    expect(wb.get_by_label("inner_length")).to_have_value("37")
    step(wb)
    expect(history(wb).last).to_have_text('split_iname("i", 37)')
    expect(verdict(wb)).to_have_text("proved")
    expect(wb).not_to_have_class(re.compile("xf-gone|xf-silent"))

    # A message whose place is out of view comes into view.
    lab.page.set_viewport_size({"width": 1500, "height": 400})
    try:
        wb.evaluate("root => root.scrollIntoView({block: 'end'})")
        lab.python("wb.kernel = xb.reverse(xb.make_kernel('{[i]: 0<i<n}', 'a[i] = a[i-1]'), 'i')")
        expect(wb.locator(".xf-banner")).to_be_in_viewport()
    finally:
        lab.page.set_viewport_size({"width": 1500, "height": 1000})
