"""The lessons as they are committed. tests/browser/test_lessons.py runs them."""

import re
from pathlib import Path

import nbformat
import pytest

from tests.course.solutions import SOLUTIONS, WRONG

ROOT = Path(__file__).parents[2]
LESSONS = pytest.mark.parametrize(
    "lesson", sorted(ROOT.glob("examples/[0-9][0-9]_*.ipynb")), ids=lambda path: path.stem
)

MARKING = """
assert not goal.mark(k), "The exercise is solved from the start."
assert not any(map(goal.mark, [{}])), "A wrong answer is accepted."
{}
assert goal.mark(k), goal.mark(k)
"""


def with_solutions(cells, lesson):
    exercises = [cell for cell in cells if "exercise" in cell.metadata.get("tags", ())]
    assert cells[-1] is exercises[-1]
    answers = zip(exercises, WRONG[lesson], SOLUTIONS[lesson], strict=True)
    marking = {cell.id: MARKING.format(", ".join(wrong), right) for cell, wrong, right in answers}
    for cell in cells:
        # A short search goes through the same code as a long one.
        cell.source = re.sub(r"budget=\d+", "budget=20", cell.source)
        yield cell
        if cell.id in marking:
            yield nbformat.v4.new_code_cell(marking[cell.id])


@LESSONS
def test_a_lesson_is_committed_without_outputs(lesson):
    notebook = nbformat.read(lesson, 4)
    nbformat.validate(notebook)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
