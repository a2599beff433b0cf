"""Marking a class: each file against the teacher's own original and goal. None of it is run."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from xfbench import verify, workers
from xfbench.errors import ArgumentError, Error, quietly
from xfbench.ir.kernel import Kernel
from xfbench.sharing import page
from xfbench.teaching import Goal, Marks, Part
from xfbench.views import film, tables, witnesses
from xfbench.views.markup import note, printable, tag

#: The answers in a file, given the teacher's original.
Reader = Callable[[Path, Kernel], Sequence[Kernel]]


@dataclass(frozen=True)
class Grade:
    """One row of the table. A file that has a `problem` has no parts."""

    file: str
    feedback: str
    parts: tuple[Part, ...] = ()
    problem: str = ""

    @property
    def status(self) -> str:
        """One of "met", "not met" and "not marked"."""
        return "not marked" if self.problem else "met" if Marks("", self.parts) else "not met"


def set_goal(kernel: Kernel, goal: Goal | None, sizes: dict[str, int]) -> dict[str, Any]:
    """The goal as it is marked: against the teacher's original, and without Python's parts."""
    own = Goal(against=(goal and goal.original) or kernel, sizes=sizes).to_data()
    return own | {name: v for name, v in (goal.to_data() if goal else {}).items() if name != "also"}


def grade(path: Path, name: str, goal: dict[str, Any], read: Reader, timeout: float) -> Grade:
    """Mark one file in a worker, so that whatever it does costs only its own row."""
    try:
        return workers.call(_grade, path, name, goal, read, pool="grading", timeout=timeout)
    except workers.Cancelled:
        raise
    except workers.TimedOut:
        problem = f"It was not marked within {timeout:g} s."
    except Error as error:
        problem = str(error).replace(str(path), name)
    return Grade(name, page.document(name, tag("main", note(problem, "bad"))), problem=problem)


@quietly()
def _grade(path: Path, name: str, data: dict[str, Any], read: Reader) -> Grade:
    goal = Goal.from_data(data)
    assert goal.original is not None
    if not (answers := read(path, goal.original)):
        raise ArgumentError("It holds no saved workbench. Run its cells, and save it again.")
    # A notebook may hold other exercises too.
    set_by = goal.original.states[0].fingerprint
    answers = [k for k in answers if k.states[0].fingerprint == set_by] or answers
    marked = ((goal.mark(kernel), kernel) for kernel in answers)
    marks, kernel = max(marked, key=lambda pair: sum(part.met for part in pair[0].parts))
    against = None if kernel.states[0].fingerprint == set_by else goal.original
    return Grade(name, _feedback(name, marks, kernel, against), marks.parts)


def _feedback(name: str, marks: Marks, kernel: Kernel, against: Kernel | None) -> str:
    def proof() -> Any:
        verdict = verify.prove(kernel, against=against)
        fault = verdict.findings[0] if verdict.status == "refuted" else None
        played = fault and page.drawn(lambda: film.player([kernel], {}, fault))
        return tag("div", witnesses.verdict_html(verdict), played)

    panels = (
        page.panel("Proof", page.drawn(proof)),
        page.panel("Your kernel", tables.kernel_html(kernel)),
    )
    return page.document(name, tag("main", tables.marks_html(marks), panels))


def table_csv(grades: Sequence[Grade], parts: Sequence[str]) -> str:
    """A row for each file, and a column of 1 or 0 for each part. Excel needs the leading mark."""
    text = io.StringIO()
    rows: list[list[Any]] = [["file", "status", "parts met", *parts, "remarks"]]
    for each in grades:
        met = [int(part.met) for part in each.parts]
        unmet = (f"{part.text}: {part.detail}" for part in each.parts if not part.met)
        remarks = each.problem or "; ".join(unmet)
        blanks = [""] * (len(parts) - len(met))
        rows.append([each.file, each.status, sum(met) if met else "", *met, *blanks, remarks])
    csv.writer(text).writerows([_cell(value) for value in row] for row in rows)
    return "\ufeff" + text.getvalue()


def _cell(value: object) -> str:
    """A spreadsheet takes what starts with one of these signs for a formula."""
    text = printable(value)
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text


def table_json(grades: Sequence[Grade], title: str) -> str:
    """The same, with what was found for each part."""
    rows = [
        {"file": g.file, "status": g.status, "problem": g.problem, "parts": [*map(asdict, g.parts)]}
        for g in grades
    ]
    return json.dumps({"exercise": title, "submissions": rows}, indent=2) + "\n"
