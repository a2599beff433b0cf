"""Each lesson is run once, with its exercises solved: here, or in tests/browser/test_lessons.py.

With XFBENCH_EVERY_MACHINE=1, each is run on every kind of machine, and in the browser too.
"""

import os
import re
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path

import nbformat
import pytest

from tests.course.machines import MACHINES, kernel_on
from tests.course.solutions import SOLUTIONS, WRONG

LESSONS = sorted(Path(__file__).parents[2].glob("examples/[0-9][0-9]_*.ipynb"))
EVERY = bool(os.environ.get("XFBENCH_EVERY_MACHINE"))
#: Between them these have a plot, a film, the magic, and two workbenches on one page.
IN_BROWSER = [lesson for lesson in LESSONS if EVERY or lesson.name[:2] in ("02", "14")]
#: Each of these has the lessons that it is hardest on, and this machine has the others.
HARDEST = {"no_fp64": ("01", "06", "07", "08", "16"), "no_opencl": ("00", "03", "09", "10", "15")}
#: This one takes another way where there is no OpenCL.
TWICE = "10"

MARKING = """
assert not goal.mark(k), "The exercise is solved from the start."
assert not any(map(goal.mark, [{}])), "A wrong answer is accepted."
{}
assert goal.mark(k), goal.mark(k)
"""
#: A search is interrupted at its first winner. A short budget would give a busy machine none.
ENOUGH = """
from xfbench.tuning.tuner import _reporter
def enough(tuning, plot=_reporter(True)):
    plot(tuning)
    if tuning.winners and tuning.state == "running":
        raise KeyboardInterrupt
"""
#: What a page would ask of each new workbench. They stay open, since they keep the workers warm.
SHOWING = """
from xfbench.widgets.workbench import _open
for wb in [wb for wb in _open if not wb._state.shown]:
    wb._receive(None, {"action": "hello"})
    assert wb.wait(120) and "data-subject" in wb._nest and "proving" not in wb._status
    assert "xf-note xf-bad" not in str(wb._page()), wb._page()
    print("shown")
"""


def with_solutions(cells, lesson):
    exercises = [cell for cell in cells if "exercise" in cell.metadata.get("tags", ())]
    assert cells[-1] is exercises[-1]
    answers = zip(exercises, WRONG[lesson], SOLUTIONS[lesson], strict=True)
    marking = {cell.id: MARKING.format(", ".join(wrong), right) for cell, wrong, right in answers}
    for cell in cells:
        if "budget=" in cell.source:
            cell.source = ENOUGH + re.sub(r"budget=\d+", "budget=100, progress=enough", cell.source)
        yield cell
        if cell.id in marking:
            yield nbformat.v4.new_code_cell(marking[cell.id])


def shared_out():
    """In the order of the machines, so that each is started once."""
    elsewhere = {number for numbers in HARDEST.values() for number in numbers} - {TWICE}
    rest = {lesson.name[:2] for lesson in LESSONS if lesson not in IN_BROWSER} - elsewhere
    for machine in MACHINES:
        for lesson in LESSONS:
            if EVERY or lesson.name[:2] in HARDEST.get(machine, rest):
                yield pytest.param(machine, lesson, id=f"{machine}-{lesson.stem}")
        if machine in HARDEST:
            yield pytest.param(machine, None, id=f"{machine}-demo")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    """Gives the kernel of a machine. It lives until that of another is asked for."""

    @lru_cache(1)
    def start(machine):
        running.close()
        return running.enter_context(kernel_on(machine, tmp_path_factory.mktemp(machine)))

    with ExitStack() as running:
        yield start


@pytest.mark.device
@pytest.mark.parametrize(("machine", "lesson"), list(shared_out()))
def test_a_lesson_or_the_demo_runs(kernel, machine, lesson):
    run = kernel(machine)
    run("%reset -f")
    if lesson is None:
        run('from xfbench.cli import main\nassert main(["demo", "--sizes", "Nel=100"]) == 0')
        return
    cells = with_solutions(nbformat.read(lesson, 4).cells, lesson.stem)
    sources = [cell.source for cell in cells if cell.cell_type == "code"]
    errors = [out["text"] for code in sources for out in run(code) if out.get("name") == "stderr"]
    assert [text for text in errors if "Notice: The kernel needs cl_khr_fp64" not in text] == []
    shown = "".join(out.get("text", "") for out in run(SHOWING)).count("shown")
    assert shown == sum("xb.Workbench(" in code for code in sources)


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_is_committed_without_outputs(lesson):
    notebook = nbformat.read(lesson, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


def test_a_typo_in_a_cell_shows_the_users_line_and_the_message(kernel):
    cell = 'xfbench.make_kernel("{[i]: 0<=i<n}", "o[i] = sqr(a[i])")'
    with pytest.raises(AssertionError) as shown:
        kernel("this_machine")(f"import xfbench\n{cell}")
    place, line, message, *_ = str(shown.value).splitlines()[2:]
    assert place.strip().startswith("Cell In") and line.strip() == cell
    assert "no function or rule named 'sqr'" in message
