"""`xfbench grade`: mark a folder of submissions."""

import argparse
import os
import re
import sys
from collections import Counter
from functools import partial
from pathlib import Path

from xfbench import limits
from xfbench.cli import options as common
from xfbench.errors import ArgumentError, Error, RecipeError
from xfbench.frontend import languages
from xfbench.ir.kernel import Kernel
from xfbench.sharing import files, grading, recipe
from xfbench.sharing.session import Session
from xfbench.teaching import Goal
from xfbench.views.markup import printable

_KINDS = (".json", ".ipynb", *languages.SUFFIXES)
#: It imports xfbench, and defines no function that could be the answer.
_SCRIPT = re.compile(rb"\A(?!.*^def ).*^(import|from) xfbench\b", re.DOTALL | re.MULTILINE)
_LITTER = (".", "__MACOSX", "__pycache__")


def declare(parser: argparse.ArgumentParser) -> None:
    """The arguments of `run`."""
    parser.epilog = "No Python of a submission is run. The exit code is 0 once all are marked."
    parser.add_argument("folder", metavar="FOLDER", help="recipes, notebooks and source files")
    parser.add_argument(
        "--exercise",
        required=True,
        metavar="FILE",
        help="a recipe or a saved notebook with the goal; any other kernel is only to be equalled",
    )
    parser.add_argument("--title", help="the goal to mark, where a notebook has several")
    parser.add_argument("--out", default="grades", help="the folder to write (default: grades)")
    common.add_timeout(parser)
    common.add_source(parser)


def run(options: argparse.Namespace) -> int:
    """Mark each submission against the teacher's own original and goal."""
    folder, out = files.as_path(options.folder), files.as_path(options.out)
    exercise = _exercise(files.as_path(options.exercise), options)
    data = grading.set_goal(exercise.kernel, exercise.goal, exercise.kernel_sizes())
    goal = Goal.from_data(data)
    for text in exercise.goal.to_data().get("also", ()) if exercise.goal else ():
        print(f"note: `{text}` is left out, since a Python function judges it.", file=sys.stderr)
    paths = _submissions(folder, {_real(out), _real(files.as_path(options.exercise))})
    source = {name: getattr(options, name) for name in (*languages.OPTIONS, "timeout")}
    read = partial(_answers, argparse.Namespace(**source))
    grades = []
    _make(out / "feedback")
    for number, path in enumerate(paths, 1):
        name = path.relative_to(folder).as_posix()
        grades.append(grading.grade(path, name, data, read, options.timeout))
        print(f"{number}/{len(paths)}  {name!r}: {grades[-1].status}", flush=True)
        try:
            _make((page := out / "feedback" / f"{name}.html").parent)
            files.write(page, grades[-1].feedback)
        except Error as error:
            print(f"note: {name!r} gets no page. {printable(error)}", file=sys.stderr)
    files.write(out / "grades.csv", grading.table_csv(grades, goal.parts))
    files.write(out / "grades.json", grading.table_json(grades, goal.title))
    counts = Counter(each.status for each in grades)
    print(", ".join(f"{count} {status}" for status, count in counts.items()) + f". Wrote {out}")
    return common.OK


def _make(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ArgumentError(f"Cannot make {folder}: {error.strerror}.") from None


def _real(path: Path) -> Path:
    """Unlike `Path.resolve`, this takes a link that leads in a circle."""
    return Path(os.path.realpath(path))


def _exercise(path: Path, options: argparse.Namespace) -> Session:
    if path.suffix.lower() != ".ipynb":
        return common.open_file(str(path), options)
    goals = {s.goal.title: s for s in _saved(path) if s.goal is not None}
    chosen = [session for title, session in goals.items() if options.title in (None, title)]
    if len(chosen) == 1:
        return chosen[0]
    if not goals:
        raise ArgumentError(f"{path} holds no saved workbench with a goal. Run it, and save it.")
    raise ArgumentError(f"Choose a goal of {path} with --title: {', '.join(map(repr, goals))}.")


def _submissions(folder: Path, spared: set[Path]) -> list[Path]:
    """Every file, so that none is passed over in silence, but for hidden ones and headers."""
    if not folder.is_dir():
        raise ArgumentError(f"{folder} is not a folder.")
    found = [
        path
        for path in sorted(folder.rglob("*"))
        if not (path.is_dir() or path.suffix == ".h")
        and not any(part.startswith(_LITTER) for part in path.relative_to(folder).parts)
        and spared.isdisjoint([_real(path), *_real(path).parents])
    ]
    if not found:
        raise ArgumentError(f"{folder} holds no submissions.")
    return found


def _saved(notebook: Path) -> list[Session]:
    from xfbench.widgets.notebook import recipes_in

    content = files.read(notebook, limits.RECIPE_BYTES * 5)
    return [recipe.loads(text, str(notebook)) for text in recipes_in(content)]


def _answers(options: argparse.Namespace, path: Path, original: Kernel) -> list[Kernel]:
    if path.suffix.lower() not in _KINDS:
        raise RecipeError("It is no recipe, notebook or source file.")
    if path.suffix.lower() == ".ipynb":
        return [session.kernel for session in _saved(path)]
    if path.suffix.lower() == ".json":
        return [recipe.load(path)]
    if path.suffix.lower() == ".py" and _SCRIPT.search(files.read(path, limits.RECIPE_BYTES)):
        raise RecipeError(
            "It is a script of steps, and no Python is run. Hand in the recipe that "
            '`xb.save(k, "answer.xf.json")` writes, or the saved notebook.'
        )
    return [common.open_file(str(path), options, original).kernel]
