"""Work in the notebook. `Book` stands in for a front end; tests/browser has a real one."""

import copy
import json
import shutil

import nbclient
import nbformat
import pytest

import xfbench as xb
from tests.released import observe
from tests.views.kernels import matmul, stencil
from xfbench.sharing import recipe
from xfbench.sharing.session import Measurement
from xfbench.widgets import keeping, notebook

SPLIT = 'split_iname("i", 16)'


class Book:
    def __init__(self, use, monkeypatch):
        self.use, self.monkeypatch, self.metadata, self.user = use, monkeypatch, {}, None

    def cell(self, name, code=""):
        metadata = {"cellId": name, "deletedCells": [], **copy.deepcopy(self.metadata)}
        cell = notebook.Cell(code or name, metadata)
        self.monkeypatch.setattr(notebook, "running", lambda: cell)

    def save(self):
        if entry := self.user.wb._work["entry"]:
            self.metadata = json.loads(json.dumps({"xfbench": {"1": entry}}))

    def start(self, *args, saved=True, file="a.ipynb", **kwargs):
        """Run the workbench's cell in a new process."""
        if self.user and saved:
            self.save()
        keeping._keepers.clear()
        self.monkeypatch.setenv("JPY_SESSION_NAME", file)
        self.cell("first")
        self.user = self.use(*args, **kwargs)
        return self.user

    def run(self, name, change, code=""):
        self.cell(name, code)
        self.user.wb._before_cell(None)
        change(self.user.wb)
        self.user.wb._after_cell(None)


@pytest.fixture
def book(use, cache, monkeypatch):
    return Book(use, monkeypatch)


def click(user, name="split_iname", **arguments):
    arguments = arguments or {"split_iname": "i", "inner_length": 16}
    user.send(action="advise", node=user.wb.session.current.id, steps=[[name, arguments]])


def kernel(loops="i,j", dtype="float32"):
    return xb.make_kernel(f"{{[{loops}]: 0<={loops}<n}}", f"o[{loops}] = a[0]", dtypes={"a": dtype})


def test_steps_branches_times_and_sizes_come_back_unasked(book):
    first = book.start(matmul(), {"n": 8, "m": 8})
    assert first.wb._work["entry"] == {}
    click(first, "reverse", iname="k")
    first.press("Undo")
    click(first)
    first.wb.session.record(first.wb.session.current.id, Measurement("x", {"n": 24}, 0.5))
    for name in "nm":
        first.change(f"size {name}", 24)
    user = book.start(matmul(), {"n": 8, "m": 9}, file="moved.ipynb")
    assert user.steps() == [SPLIT] and len(user.wb.session.tips) == 2
    assert user.wb.sizes == {"n": 24, "m": 9, "l": 512}
    assert "500 ms" in user.text("history") and not user.text("notices")


def test_what_was_begun_on_the_start_page_comes_back(book):
    first = book.start()
    first.send(action="pick", name="correlation")
    click(first)
    user = book.start()
    assert user.steps() == [SPLIT] and user.wb.sizes == first.wb.sizes
    assert not user.text("notices")


def test_an_exercise_is_saved_unclicked_but_then_follows_its_cell_alone(book):
    goal = xb.Goal("Spread it", parallel="i")
    for k in (xb.reverse(matmul(), "j"), matmul()):
        user = book.start(k, goal=goal)
        assert user.wb.kernel is k and len(user.wb.session.tips) == 1
        book.run("second", lambda wb: wb.apply(xb.tag_inames, "i:g.0"))
        saved = recipe.loads("\n".join(user.wb._work["entry"]["recipe"]))
        assert saved.kernel.history == user.wb.kernel.history and saved.goal.title == "Spread it"


def test_a_copy_is_independent(book):
    click(book.start(matmul()))
    book.save()
    original = copy.deepcopy(book.metadata)
    book.start(matmul(), file="copy.ipynb").press("Start over", "Delete the steps")
    assert book.start(matmul(), file="copy.ipynb").steps() == []
    book.metadata = original
    user = book.start(matmul(), saved=False)
    assert user.steps() == [SPLIT] and not user.text("notices")


def test_steps_are_replayed_on_a_changed_kernel_and_what_fails_is_kept(book):
    user = book.start(kernel())
    click(user, "reverse", iname="j")
    click(user)
    user = book.start(kernel(dtype="float64"))
    assert user.steps() == ['reverse("j")', SPLIT] and "2 steps were replayed" in user.text()
    assert user.wb.kernel.arrays["a"].dtype == "float64" and len(user.wb.session.roots) == 1
    user = book.start(kernel("i"))
    assert user.steps() == [SPLIT] and "1 step no longer applies" in user.text("notices")
    user.press("Show the old branch")
    assert user.steps() == ['reverse("j")', SPLIT]
    user.press("Compare")
    user.change("Left state", 0)
    assert "another kernel" in user.text("tabs")


def test_taking_back_a_change_to_the_cell_brings_all_back(book):
    click(book.start(kernel()), "reverse", iname="j")
    book.start(kernel("i"))
    user = book.start(kernel())
    assert user.steps() == ['reverse("j")'] and not user.text("notices")


def test_a_clicked_step_that_is_then_written_into_the_cell_is_not_taken_twice(book):
    user = book.start(matmul())
    click(user, "reverse", iname="j")
    click(user)
    assert book.start(xb.reverse(matmul(), "j")).steps() == ['reverse("j")', SPLIT]


def test_running_all_doubles_no_step_of_a_later_cell(book):
    def split(length):
        return lambda wb: setattr(wb, "kernel", xb.split_iname(wb.kernel, "j", length))

    book.start(matmul())
    book.run("second", split(4))
    assert book.user.wb._work["entry"] == {}
    click(book.user)
    for length in (4, 4, 8, 8):
        user = book.start(matmul())
        book.run("second", split(length), code=str(length))
        assert user.steps() == [f'split_iname("j", {length})', SPLIT]


@pytest.mark.parametrize(
    "entry",
    [
        7,
        {"revision": "x", "recipe": None},
        {"recipe": ['{"format": "xfbench recipe", "version": 99}']},
        {
            "recipe": [
                '{"format": "xfbench recipe", "version": 1,',
                '"steps": [{"call": "exec", "arguments": {}}]}',
            ]
        },
    ],
)
def test_work_that_cannot_be_read_is_reported_and_not_written_over(book, entry):
    book.metadata = {"xfbench": {"1": entry}}
    user = book.start(matmul())
    assert "The saved work" in user.text("notices") and user.steps() == []
    before = user.wb._work["entry"]["recipe"]
    click(user)
    assert user.wb._work["entry"]["unread"] == [before]
    assert book.start(matmul()).steps() == [SPLIT]


def test_work_that_was_not_saved_is_offered_from_the_cache(book):
    click(book.start(matmul()))
    second = book.start(matmul(), saved=False)
    assert "1 step that you clicked" in second.text("notices") and second.steps() == []
    click(second, "reverse", iname="j")
    third = book.start(matmul(), {"n": 5}, saved=False)
    assert "2 steps" in third.text("notices")
    third.press("Restore")
    assert third.steps() == second.steps() and not third.text("notices")
    assert third.wb.sizes["n"] == 5
    assert not book.start(matmul(), saved=False, file="other.ipynb").text("notices")


def test_clicks_that_0_1_0_cached_are_offered(book, cache):
    shutil.copytree(observe.HERE / "workbench", cache / "workbench")
    (cache / "workbench" / f"{'0' * 32}.xf.json").write_text("{")
    assert not book.start(stencil()).text("notices")
    user = book.start(matmul())
    assert "2 steps that you clicked" in user.text("notices")
    user.press("Restore")
    assert user.steps() == ['prioritize_loops("k,i,j")'] and user.wb.sizes["n"] == 48
    assert user.wb.session.measurement(0, "a device").median == 0.25
    book.start(matmul(), saved=False, file="b.ipynb").press("Discard")
    assert not book.start(matmul(), saved=False, file="b.ipynb").text("notices")


def test_a_program_that_runs_a_saved_notebook_gets_its_work(book, tmp_path, monkeypatch):
    click(book.start(matmul()))
    book.save()
    code = "import xfbench as xb, tests.views.kernels as t\nwb = xb.Workbench(t.matmul())\nwb"
    cells = [nbformat.v4.new_code_cell(text) for text in (code, "print(wb.kernel.history[-1])")]
    cells[0].metadata = book.metadata
    saved = nbformat.v4.new_notebook(cells=cells)
    nbformat.write(saved, tmp_path / "a.ipynb")
    monkeypatch.setenv("PYTHONPATH", xb.__path__[0].rpartition("/")[0])
    nbclient.execute(saved, cwd=str(tmp_path), store_widget_state=False)
    assert saved.cells[1].outputs[0].text == f"{SPLIT}\n"

    # Where a page cannot write to the cell, the output alone carries the work.
    saved.cells[0].metadata = {}
    nbformat.write(saved, tmp_path / "a.ipynb")
    (text,) = notebook.recipes_in((tmp_path / "a.ipynb").read_bytes())
    assert "split_iname" in text
    monkeypatch.setenv("JPY_SESSION_NAME", str(tmp_path / "a.ipynb"))
    assert notebook.Cell(code).saved(1) == [book.metadata["xfbench"]["1"]]
