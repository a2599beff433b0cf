"""A lesson is opened afresh and run. Its workbenches are drawn, and its exercises solved."""

import nbformat
import pytest
from playwright.sync_api import expect

from tests.course.test_course import IN_BROWSER, with_solutions

pytestmark = [pytest.mark.browser, pytest.mark.device]

NOTEBOOK = "jupyterapp.shell.currentWidget.content"
WIDGET = "application/vnd.jupyter.widget-view+json"


@pytest.mark.parametrize("lesson", IN_BROWSER, ids=lambda path: path.stem)
def test_a_lesson_runs_and_every_workbench_has_content(lab, lesson):
    notebook = nbformat.read(lesson, 4)
    notebook.cells = list(with_solutions(notebook.cells, lesson.stem))
    path = lab.folder / lesson.stem / lesson.name
    path.parent.mkdir()
    nbformat.write(notebook, path)
    lab.open_file(path)

    cells = lab.page.evaluate(f"{NOTEBOOK}.model.toJSON().cells")
    outputs = [(n, output) for n, cell in enumerate(cells) for output in cell.get("outputs", ())]
    assert [o for _, o in outputs if "ename" in o or o.get("name") == "stderr"] == []
    assert cells[-1]["execution_count"]
    showing = [number for number, output in outputs if WIDGET in output.get("data", ())]
    assert len(showing) >= sum("xb.Workbench(" in c["source"] for c in cells if "outputs" in c)
    for number in showing:
        # A long notebook takes the cells that are out of view off the page.
        lab.page.evaluate(f"{NOTEBOOK}.scrollToItem({number})")
        lab.page.evaluate(f"{NOTEBOOK}.widgets[{number}].node.dataset.number = {number}")
        wb = lab.page.locator(f"[data-number='{number}'] .xfbench-workbench").first
        expect(wb.locator("[data-pane=nest] [data-subject]").first).to_be_attached()
        expect(wb.locator(".xf-status .xf-badge")).not_to_have_text("proving…")
    assert not lab.errors
