"""A domain with a counterexample in it: both of its iterations, and the arrow between them."""

from dataclasses import replace

from xfbench import analysis, limits
from xfbench.analysis.results import values_text
from xfbench.ir.affine import is_affine
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Const, compare
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import substitute
from xfbench.poly import sets
from xfbench.poly.counting import first_points
from xfbench.verify import Iteration, Verdict
from xfbench.views import points
from xfbench.views.boxes import source_of
from xfbench.views.coordinates import ORIGINAL
from xfbench.views.points import Arrow, Choice, Cloud

_ROWS = "statement"


def cloud(kernel: Kernel, choice: Choice, verdict: Verdict | None = None) -> Cloud:
    """As `points.cloud`. Unless loops are chosen, the marks of two statements get a row each."""
    if not choice.marks:
        return points.cloud(kernel, choice, verdict)
    choice = replace(choice, marks=(*choice.marks, *_late_writer(kernel, choice)))
    known = [statement.id for statement in kernel.assignments]
    owners = [source_of(mark.statement, known) or "" for mark in choice.marks if mark.current]
    if len({*owners} - {""}) == 2 and not choice.loops:
        drawn = _in_rows(kernel, choice, owners)
    else:
        drawn = points.cloud(kernel, choice, verdict)
    if any(drawn.choice.sizes.get(name, n) != n for name, n in choice.marked_at.items()):
        words = f"The marks are those of the counterexample at {values_text(choice.marked_at)}."
        drawn = replace(drawn, notes=(*drawn.notes, words))
    return _with_arrow(drawn) if choice.arrows else drawn


def _late_writer(kernel: Kernel, choice: Choice) -> list[Iteration]:
    """For a read that comes too early, an iteration that writes its element."""
    if choice.unwritten is None or len(choice.marks) != 1:
        return []
    (array, element), sizes = choice.unwritten, choice.marked_at
    values = {name: Const(value) for name, value in sizes.items()}
    for writer in kernel.writers(array):
        affine, _ = sets.split_domain(writer.domain, kernel)
        indices = writer.target.indices
        if element and len(indices) == len(element):
            if not all(is_affine(index, {*writer.loops, *sizes}) for index in indices):
                continue
            same = (compare(index, "==", n) for index, n in zip(indices, element, strict=True))
            conditions = [substitute(condition, values) for condition in (*affine, *same)]
            for found in first_points(sets.make_set(writer.loops, conditions, ()), 1):
                at = dict(zip(writer.loops, found, strict=True))
                original = {name: evaluate(e, {**sizes, **at}) for name, e in writer.claims}
                return [Iteration(writer.id, original, at, role="writes")]
    return []


def _with_arrow(drawn: Cloud) -> Cloud:
    """The first mark should have come after the second."""
    if len(drawn.marks) != 2 or drawn.marks[0][0] == drawn.marks[1][0]:
        return drawn
    (sink, _), (source, _) = drawn.marks
    joining = [a for a in drawn.arrows if {a.source, a.sink} == {source, sink}]
    if not joining and not any(mark.role == "writes" for mark in drawn.choice.marks):
        return drawn
    arrow = replace(joining[0], violated=True) if joining else Arrow(source, sink, "flow", True)
    return replace(drawn, arrows=(arrow, *(a for a in drawn.arrows if a not in joining)))


def _in_rows(kernel: Kernel, choice: Choice, owners: list[str]) -> Cloud:
    """Each statement along the first common loop that parts the marks, or else along its own."""
    one, other = (mark.current for mark in choice.marks)
    rows = tuple(s.id for s in kernel.assignments if s.id in owners)
    nests = {name: kernel.statement(name).nest for name in rows}
    common = [loop for loop in nests[rows[0]] if loop in nests[rows[1]]]
    common = [loop for loop in common if loop in one and loop in other]
    shared = next((loop for loop in common if one[loop] != other[loop]), next(iter(common), None))
    marks = dict(zip(owners, choice.marks, strict=True))
    along = {name: shared or next(iter(marks[name].current)) for name in rows}
    if any(along[name] not in nests[name] for name in rows):
        return points.cloud(kernel, choice)
    plain = replace(choice, at={}, start={}, colour="order", arrows=False)
    parts = [
        points.cloud(kernel, replace(plain, statement=n, loops=(along[n],), marks=(marks[n],)))
        for n in rows
    ]
    dots = [replace(p, place=(row, *p.place)) for row, c in enumerate(parts) for p in c.points]
    in_turn = any(dot.time for dot in dots)
    turns = [(d.place[1] * in_turn, d.place[0]) if shared else (d.place[0], d.time) for d in dots]
    ranks = {turn: rank for rank, turn in enumerate(sorted(set(turns)))}
    ends = [end for part in parts for span in part.window.values() for end in span]
    own = parts[rows.index(owners[0])]
    places = {dot.place for dot in dots}
    arrows = _between(kernel, own.choice, rows, along) if choice.arrows else []
    return replace(
        own,
        choice=replace(own.choice, marks=choice.marks, arrows=choice.arrows),
        ranges={},
        window={_ROWS: (0, 1), " | ".join(dict.fromkeys(along.values())): (min(ends), max(ends))},
        rows=rows,
        points=tuple(replace(d, time=ranks[t]) for d, t in zip(dots, turns, strict=True)),
        arrows=tuple(a for a in arrows if a.source in places and a.sink in places),
        marks=tuple(
            ((rows.index(name), mark.current[along[name]]), f"{mark} {mark.role}")
            for name, mark in marks.items()
        ),
        outlines=(),
        constraints=tuple(c for c in own.constraints if not c.startswith(ORIGINAL)),
    )


def _between(
    kernel: Kernel, choice: Choice, rows: tuple[str, ...], along: dict[str, str]
) -> list[Arrow]:
    """The dependences from one row to the other."""
    found, arrows = analysis.dependences(kernel), {}
    for edge in (edge for edge in found if {edge.source, edge.sink} == set(rows)):
        for pair in found.pairs(edge, choice.sizes, limits.PLOTTED_ARROWS // 4):
            start, end = pair.source.get(along[edge.source]), pair.sink.get(along[edge.sink])
            if start is not None and end is not None:
                ends = (rows.index(edge.source), start), (rows.index(edge.sink), end)
                arrows[ends] = Arrow(*ends, edge.kind, edge.violated)
    return list(arrows.values())
