"""One JupyterLab and one page serve the whole run. Each test opens notebooks of its own."""

import os

import pytest
from playwright.sync_api import Error, sync_playwright

from tests.browser.lab import Lab, launch, serve


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        try:
            found = launch(playwright)
        except Error as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(f"There is no Chromium: {error.message.splitlines()[0]}")
        yield found
        found.close()


@pytest.fixture(scope="package")
def running_lab(browser, tmp_path_factory):
    with serve(tmp_path_factory.mktemp("lab")) as (address, folder):
        yield Lab(browser, address, folder)


@pytest.fixture
def lab(running_lab):
    """A `Lab` with nothing open. The test fails if the page asks for anything off this machine."""
    yield running_lab
    outside = list(running_lab.outside)
    running_lab.reset()
    assert not outside
