"""The manual is run, and its generated page and its links are current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PYTHON = re.compile(r"^```python\n(.*?)^```", re.M | re.S)


def program_of(text):
    """The Python blocks, each on the lines where it stands, so that a traceback points there."""
    program = ""
    for block in PYTHON.finditer(text):
        program += "\n" * (text.count("\n", 0, block.start(1)) - program.count("\n")) + block[1]
    return program


@pytest.mark.device
@pytest.mark.parametrize(
    "page", [p for p in PAGES if PYTHON.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_code_on_a_page_runs(page, tmp_path):
    # In a process of its own, since a page may register a transformation or set a variable.
    script = tmp_path / f"{page.stem}_page.py"
    script.write_text(program_of(page.read_text("utf-8")), "utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.M | re.S)


def anchors_of(page):
    """The anchors that GitHub gives to the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings_that_exist(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"


def test_the_page_of_transformations_is_current():
    generator = runpy.run_path(str(ROOT / "scripts/transformations_page.py"))
    assert generator["PAGE"].read_text("utf-8") == generator["page"](), "Run `make docs`."
