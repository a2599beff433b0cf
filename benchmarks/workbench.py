"""From a click in a real JupyterLab to the redrawn nest, on the DG kernel."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.rows import Options, Result, Row

CELL = """import xfbench as xb
from xfbench.gallery.dg import dg_divergence, dg_schedule
wb = xb.Workbench(dg_schedule(dg_divergence()), sizes={"Nel": 40000})
wb"""

#: Clicks a button. Gives the milliseconds to the first frame with the nest of the state `step`,
#: and to the first in which that is the emitted one.
CLICK = """async (button, step) => {
    const root = button.closest(".xfbench-workbench");
    const start = performance.now();
    const drawn = async (selector) => {
        do await new Promise(requestAnimationFrame);
        while (!root.querySelector(selector));
        await new Promise((resolve) => setTimeout(resolve));
        return performance.now() - start;
    };
    button.click();
    const nest = `[data-pane=nest] [data-step="${step}"]`;
    return Promise.all([drawn(nest), drawn(`${nest}[aria-busy=false]`)]);
}"""


def _clicks(lab: Any) -> Iterator[list[float]]:
    """Go to each state of the schedule for the first time, so that its code is yet to be made."""
    lab.open(CELL)
    calls = lab.workbench().locator(".xf-call")
    lab.python("wb.wait()")
    # The state before the current one is generated for the diff, so the diff is turned off.
    lab.workbench().get_by_label("Changes from the step before").uncheck()
    for step in range(calls.count() - 2):
        yield calls.nth(step).evaluate(CLICK, step)
        lab.python("wb.wait()")


def click_to_nest(_: Options) -> Iterator[Result]:
    """The median over the states of the DG schedule."""
    from playwright.sync_api import sync_playwright

    from tests.browser.lab import Lab, launch, serve

    with (
        tempfile.TemporaryDirectory() as home,
        sync_playwright() as playwright,
        serve(Path(home)) as (address, folder),
    ):
        first, emitted = zip(*_clicks(Lab(launch(playwright), address, folder)), strict=True)
    note = f"{len(first)} clicks; the emitted nest after {statistics.median(emitted):.0f} ms"
    median = statistics.median(first) / 1e3
    yield Result("DG workbench, click to redrawn nest", median, "the limit", 0.2, 1, note=note)


ROWS = [Row("workbench", "", click_to_nest)]
