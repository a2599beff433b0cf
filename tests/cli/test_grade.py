import csv
import json
import os

import nbformat
import pytest

import xfbench as xb
from xfbench.cli import main
from xfbench.sharing import recipe
from xfbench.sharing.session import Session

PYTHON = """
import pathlib
pathlib.Path({ran!r}).touch()
def shift(n, a, o):
    for p in range(n):
        o[p] = a[p + {by}]
"""


def shift(text="o[i] = a[i+1]"):
    return xb.make_kernel("{[i]: 0<=i<n}", text, dtypes={"a": "float32"}, name="shift")


def spread(kernel):
    return xb.split_iname(kernel, "i", 32, outer_tag="g.0", inner_tag="l.0")


def with_goal(kernel, goal):
    session = Session(kernel)
    session.goal = goal
    return recipe.dumps(session)


def notebook(text):
    cell = nbformat.v4.new_code_cell("raise SystemExit")
    cell.metadata["xfbench"] = {"1": {"revision": 1, "recipe": text.split("\n")}}
    return nbformat.writes(nbformat.v4.new_notebook(cells=[cell]))


def graded(folder, files, exercise, *options):
    for name, text in files.items():
        (folder / "class" / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / "class" / name).write_text(text)
    arguments = [folder / "class", "--exercise", exercise, "--out", folder / "out", *options]
    assert main(["grade", *map(str, arguments)]) == 0
    rows = json.loads((folder / "out/grades.json").read_text())["submissions"]
    return {row["file"]: row for row in rows}


def test_a_class_is_marked_against_the_teachers_own_original_and_goal(tmp_path, capsys):
    exercise = tmp_path / "exercise.ipynb"
    goal = xb.Goal("Spread", against=shift(), parallel="i", also={"is nice": bool})
    exercise.write_text(notebook(with_goal(shift(), goal)))
    easier = shift("o[i] = a[i]")
    files = {
        "ann/right.xf.json": "\ufeff" + recipe.dumps(spread(shift())),
        "bob/right.ipynb": notebook(recipe.dumps(spread(shift()))),
        "own goal.xf.json": with_goal(shift(), xb.Goal("Nothing")),
        "own original.xf.json": with_goal(spread(easier), xb.Goal(start=easier)),
        "serial.py": PYTHON.format(ran=str(tmp_path / "ran"), by=1),
        "=1+1 <b>.xf.json": "{",
        "essay.docx": "",
        ".ipynb_checkpoints/old.ipynb": "",
    }
    rows = graded(tmp_path, files, exercise)
    assert {name: [p["met"] for p in row["parts"]] for name, row in rows.items()} == {
        "ann/right.xf.json": [True, True],
        "bob/right.ipynb": [True, True],
        "own goal.xf.json": [True, False],
        "own original.xf.json": [False, True],
        "serial.py": [True, False],
        "=1+1 <b>.xf.json": [],
        "essay.docx": [],
    }
    assert not (tmp_path / "ran").exists()
    printed = capsys.readouterr()
    assert "7/7" in printed.out and "`is nice` is left out" in printed.err
    with (tmp_path / "out/grades.csv").open(encoding="utf-8-sig") as table:
        first = next(csv.DictReader(table))
    assert (first["file"], first["status"]) == ("'=1+1 <b>.xf.json", "not marked")
    assert "not valid JSON" in first["remarks"]
    pages = tmp_path / "out/feedback"
    assert "&lt;b&gt;" in (pages / "=1+1 <b>.xf.json.html").read_text()
    assert "With n = 1" in (pages / "own original.xf.json.html").read_text()


def test_a_messy_folder_has_a_row_for_every_file(tmp_path):
    xb.save(shift(), exercise := tmp_path / "exercise.xf.json")
    (tmp_path / "class").mkdir()
    (tmp_path / "class/circle.json").symlink_to("circle.json")
    right, too_long_for_a_page = exercise.read_text(), "a" * 250 + ".json"
    files = {too_long_for_a_page: right, "__jo__/a.json": right, "__MACOSX/a.json": ""}
    rows = graded(tmp_path, files | {"steps.py": "import xfbench as xb\nk = 1"}, exercise)
    assert [row["status"] for row in rows.values()] == ["met", "met", "not marked", "not marked"]
    assert "a script of steps" in rows["steps.py"]["problem"]


def test_an_endless_submission_costs_only_its_own_row(tmp_path):
    xb.save(shift(), exercise := tmp_path / "exercise.xf.json")
    (tmp_path / "class").mkdir()
    os.mkfifo(tmp_path / "class/a.xf.json")
    rows = graded(tmp_path, {"b.xf.json": "{"}, exercise, "--timeout", "3")
    assert "within 3 s" in rows["a.xf.json"]["problem"] and "b.xf.json" in rows


@pytest.mark.parametrize(("folder", "error"), [("none", "not a folder"), (".", "no submissions")])
def test_a_folder_without_submissions_is_an_error(tmp_path, capsys, folder, error):
    xb.save(shift(), exercise := tmp_path / "exercise.xf.json")
    assert main(["grade", str(tmp_path / folder), "--exercise", str(exercise)]) == 2
    assert error in capsys.readouterr().err
