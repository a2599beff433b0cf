"""The editor, the start page, and the room that the panes have."""

import os

import pytest
from playwright.sync_api import expect

from tests.browser.test_workbench import STENCIL, button, click, history, tab, verdict
from xfbench.widgets import assets

pytestmark = pytest.mark.browser

TILED = """import xfbench as xb
k = xb.make_einsum("ik,kj->ij", dtypes="float32")
k = xb.split_iname(xb.tile(k, "i,j", 16, outer_tags="g.1,g.0", inner_tags="l.1,l.0"), "k", 16)
for name, loops in (("a", "i_inner,k_inner"), ("b", "k_inner,j_inner")):
    k = xb.add_prefetch(k, name, loops)
wb = xb.Workbench(k)
wb"""


@pytest.mark.skipif(
    not assets.library("editor") and not os.environ.get("CI"), reason="It needs Node.js to build."
)
def test_code_is_typed_underlined_linked_and_applied(lab):
    path = lab.open("import xfbench as xb\nwb = xb.Workbench()\nwb", "a[0] = 1", run=False)
    lab.command("notebook:run-cell")
    wb, keys = lab.page.locator(".xfbench-workbench"), lab.page.keyboard
    nest, lines = wb.get_by_role("region", name="Loop nest"), wb.locator(".cm-line")
    wb.get_by_role("textbox", name="Source").click()
    for text, word in (
        ("__kernel void f(__global float *a) { a[0] = 1; }", "__kernel"),
        ("for (int i = 0; i < n; i++) a[i] = 1;", "for"),
        ("def f(a):\n    a[0] = 1", "def"),
        ("{[i,j]: 1<=i,j<n}\ns[i] = sum(j, u[i,j])\no[i] = u[i-1,0]", "sum"),
    ):
        keys.press("Control+a")
        keys.insert_text(text)
        expect(lines.locator(".xf-keyword").first).to_have_text(word)
    expect(nest).to_contain_text("u[i - 1, 0]")
    keys.type(" + u[i+1] + s[i]")
    expect(wb.locator(".cm-lintRange-error")).to_have_text("u[i+1]")
    expect(wb).to_contain_text("Line 3: 'u' has 2 axes, but 1 here.")
    for _ in "] + s[i]":
        keys.press("ArrowLeft")
    keys.type(",1")
    keys.press("Shift+Enter")
    expect(lab.workbench().locator(".xf-status .xf-badge")).to_have_text("proved")
    expect(wb.locator(".cm-lintRange-error")).to_have_count(0)

    lines.nth(2).hover()
    expect(nest.locator(".xf-linked")).to_contain_text("u[i + 1, 1]")
    expect(wb.locator(".xf-line.xf-linked")).to_contain_text("o[i] =")
    wb.get_by_label("Language", exact=True).select_option("c")
    wb.locator("[data-spans] .xf-line", has_text="s[i] =").hover()
    expect(wb.locator(".xf-lit")).to_have_text("s[i] = sum(j, u[i,j])")

    # Ctrl+Z is the text's own, and a click applies what was typed just before it.
    lab.python("wb.apply(xb.reverse, 'j')")
    lines.nth(2).click()
    keys.type(" + 5")
    keys.press("Control+z")
    keys.type(" + 7")
    click(wb, "loop i")
    expect(wb.get_by_role("region", name="Transformation")).to_be_visible()
    assert lab.python("print(wb.kernel.statements[-1])").endswith("s[i] + 7")
    expect(history(wb)).to_have_count(1)

    lab.command("docmanager:save")
    assert "cm-scroller{" not in path.read_text() and not lab.errors
    assert lab.python("print('a' in globals())") == "False"


def test_without_codemirror_a_file_is_uploaded_and_edited(lab):
    lab.page.evaluate("globalThis[Symbol.for('xfbench libraries')]?.delete('editor')")
    unbundled = "from xfbench.widgets import assets\nassets.library = lambda name: []"
    lab.open(f"{unbundled}\nimport xfbench as xb\nxb.Workbench()")
    wb = lab.page.locator(".xfbench-workbench")
    text = "for (int i = 0; i < n; i++)\r\n  b[i] = a[i] @ 2;\r\n"
    file = {"name": "twice.c", "mimeType": "text/plain", "buffer": text.encode("utf-8-sig")}
    wb.locator("[type=file]").set_input_files(file)
    expect(wb).to_contain_text("Line 2:")
    area = wb.locator("textarea")
    area.fill(area.input_value().replace("@", "*"))
    click(wb, "Start")
    expect(verdict(wb)).to_have_text("proved")
    assert not lab.errors


def test_panes_are_resized_filled_and_folded_at_1280_pixels(lab):
    lab.page.set_viewport_size({"width": 1280, "height": 800})
    try:
        lab.open(TILED, "xb.make_kernel('{[i]: 0<=i<n}', 'b[i] = a[i')")
        wb, mouse = lab.workbench(), lab.page.mouse
        error = lab.page.locator("[data-mime-type$=stderr]")
        expect(error).to_contain_text("ParseError")
        assert len(error.inner_text().strip().splitlines()) == 6

        row = wb.get_by_role("tablist")
        assert row.evaluate("row => row.scrollWidth <= row.clientWidth && row.clientHeight < 40")
        nest = wb.get_by_role("region", name="Loop nest")
        click(wb, "Fold")
        expect(nest.locator(".xf-fetch")).to_contain_text(["a_fetch from a", "b_fetch from b"])
        expect(nest.locator(".xf-bounds:visible", has_text="< Ni")).to_have_count(0)
        click(wb, "Unfold")
        expect(nest.locator(".xf-bounds:visible", has_text="< Ni").first).to_be_visible()

        grip, width = wb.get_by_role("separator", name="Width of the nest"), nest.bounding_box()
        grip.hover(position={"x": 3, "y": 50})
        mouse.down()
        mouse.move(grip.bounding_box()["x"] + 103, 400)
        mouse.up()
        assert nest.bounding_box()["width"] == pytest.approx(width["width"] + 100, abs=3)

        click(wb, "Fill the workbench with the nest")
        expect(row).to_be_hidden()
        assert nest.bounding_box()["width"] == pytest.approx(wb.bounding_box()["width"], abs=3)
        click(wb, "Fill the window")
        assert nest.bounding_box()["width"] == 1280
        assert nest.bounding_box()["height"] > 650
        click(wb, "loop k_outer")
        expect(wb.get_by_role("region", name="Transformation")).to_be_in_viewport(ratio=1)
        lab.page.keyboard.press("Escape")
        expect(wb.get_by_role("region", name="Transformation")).to_be_hidden()
        lab.page.keyboard.press("Escape")
        expect(tab(wb, "Share")).to_contain_text("make_einsum")
        lab.page.keyboard.press("Escape")
        expect(button(wb, "Fill the window")).to_have_attribute("aria-pressed", "false")
        assert wb.bounding_box()["width"] < 1200 and not lab.errors
    finally:
        lab.page.set_viewport_size({"width": 1500, "height": 1000})


def test_a_stencil_is_skewed_and_tiled_by_dragging_on_its_domain(lab):
    lab.open(STENCIL)
    wb, mouse = lab.workbench(), lab.page.mouse
    plot, red = tab(wb, "Domain").locator("[data-plot]"), wb.locator(".xf-sketch .xf-bad")

    def drag(tool, across, down):
        expect(plot.locator(".trace").first.locator(".point")).to_have_count(7 * 8)
        click(wb, f"{tool} by dragging")
        box = plot.bounding_box()
        mouse.move(box["x"] + 120, box["y"] + 60)
        mouse.down()
        mouse.move(box["x"] + 120 + across, box["y"] + 60 + down)

    drag("Tile", 120, 150)
    expect(red.first).to_be_attached()
    lab.page.keyboard.press("Escape")
    mouse.up()
    drag("Skew", 60, 0)
    expect(plot).to_contain_text("Skew i by 1·t")
    expect(red).to_have_count(0)
    lab.page.evaluate("""() => {
        window.glided = 0;
        SVGPathElement.prototype.animate = () => { window.glided += 1; };
    }""")
    mouse.up()
    lab.page.wait_for_function("window.glided > 40 && delete SVGPathElement.prototype.animate")
    drag("Tile", 120, 150)
    expect(plot).to_contain_text("Tile t, i by")
    expect(red).to_have_count(0)
    mouse.up()
    expect(history(wb)).to_have_count(2)
    expect(verdict(wb)).to_have_text("proved")
    assert lab.python("print(*(s.name for s in wb.kernel.history[1:]))") == "skew tile"
    assert not lab.errors
