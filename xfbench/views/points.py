"""A statement's domain as points on a few axes: plain data that the plot and the SVG draw."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from xfbench import analysis, limits
from xfbench.analysis.arguments import whole_numbers
from xfbench.caching import cached
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Const, Expr, Var, compare, in_range
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Statement
from xfbench.ir.tags import GROUP_AXES, JAMMED, is_hardware, is_local
from xfbench.ir.text import conditions_text
from xfbench.ir.traverse import substitute
from xfbench.poly import sets
from xfbench.poly.bounds import constant_bounds, with_open_ends_cut
from xfbench.poly.counting import all_points
from xfbench.poly.relations import Points, Relation
from xfbench.verify import Finding, Iteration, Verdict
from xfbench.views import coordinates
from xfbench.views.boxes import source_of
from xfbench.views.coordinates import ORIGINAL, position
from xfbench.views.violations import judged

COLOURS = ("tile", "work-group", "work item", "order")
#: How many iterations are drawn of a loop whose bounds are read from data.
_OPEN_LOOP = 8
#: The most dependences whose arrows are looked for.
_EDGES = 24

Place = tuple[int, ...]
Range = tuple[int, int]


@dataclass(frozen=True)
class Choice:
    """What to draw. Whatever is left out gets a default.

    Attributes:
        at: A value for some of the other loops. The rest are projected out.
        start: Where the window begins on each axis, if the domain is too large to draw whole.
        marks: The iterations of a witness, which has the sizes `marked_at`.
        unwritten: The array and the element that the witness reads before anything has written it.
    """

    statement: str | None = None
    loops: tuple[str, ...] = ()
    sizes: Mapping[str, int] = field(default_factory=dict)
    at: Mapping[str, int] = field(default_factory=dict)
    start: Mapping[str, int] = field(default_factory=dict)
    colour: str | None = None
    arrows: bool = True
    marks: tuple[Iteration, ...] = ()
    marked_at: Mapping[str, int] = field(default_factory=dict)
    unwritten: tuple[str, Place] | None = None


@dataclass(frozen=True)
class Point:
    """The first instance that falls on `place`. Instances that run at once share a `time`.

    `original` has its values of the original loops, by which it is known after another step.
    """

    place: Place
    instance: Mapping[str, int]
    time: int
    original: Place = ()


@dataclass(frozen=True)
class Arrow:
    """From an iteration to one that depends on it."""

    source: Place
    sink: Place
    kind: str
    violated: bool


@dataclass(frozen=True)
class Cloud:
    """The points of a `choice`, in which every default is filled in.

    Attributes:
        ranges: The least and greatest value on every axis that could be chosen.
        window: The part of each drawn axis that has its points drawn.
        outlines: If that is not all, the polygons around the whole projection.
        groups: The loops whose values give a point its colour.
        rows: If the first axis is no loop, the statement at each of its values.
    """

    choice: Choice
    ranges: Mapping[str, Range]
    window: Mapping[str, Range]
    points: tuple[Point, ...]
    groups: tuple[str, ...]
    arrows: tuple[Arrow, ...]
    marks: tuple[tuple[Place, str], ...]
    outlines: tuple[tuple[tuple[float, ...], ...], ...]
    constraints: tuple[str, ...]
    notes: tuple[str, ...]
    rows: tuple[str, ...] = ()

    @property
    def centre(self) -> tuple[float, ...]:
        """The middle of the window."""
        return tuple((low + high) / 2 for low, high in self.window.values())


def of_finding(kernel: Kernel, finding: Finding) -> Choice:
    """The choice that shows a witness: its sizes, and the statement of its first iteration."""
    statements = {s.id: s.origin for s in kernel.assignments}
    first = finding.iterations[0] if finding.iterations else Iteration(finding.statement or "")
    heirs = (
        n
        for n, origin in statements.items()
        if origin and origin.statement == first.original_statement
    )
    statement = source_of(first.statement, statements) or next(heirs, None)
    choice = Choice(statement, sizes=finding.sizes, marks=finding.iterations)
    early = finding.kind == "uninitialised" and finding.array
    unwritten = (early, finding.element or ()) if early else None
    return replace(choice, marked_at=finding.sizes, unwritten=unwritten)


@limits.timed("Drawing the domain")
def cloud(kernel: Kernel, choice: Choice, verdict: Verdict | None = None) -> Cloud:
    """The domain of a statement of `kernel`, projected as `choice` says.

    Arrows can be violated only under a `verdict` that is no proof.
    """
    statement = coordinates.find_statement(kernel, choice.statement)
    axes = coordinates.axes_of(kernel, statement)
    choice = _completed(kernel, statement, axes, choice)
    domain = _Domain(kernel, statement, axes, choice.sizes)
    ranges = {name: ends for name in axes if (ends := domain.range_of(name))}
    domain.restrict([compare(domain.axes[name], "==", v) for name, v in choice.at.items()])
    marks = _marks(choice)
    whole = {name: domain.range_of(name) or (0, 0) for name in choice.loops}
    window = _window(whole, choice.start, marks[0][0] if marks else None)
    notes = list(domain.notes)
    outlines = domain.outlines(choice.loops, whole) if window != whole else ()
    if window != whole:
        notes.append(
            f"The domain spans {_extents(whole)} points. Only a window of {_extents(window)} is "
            "drawn, with the outline of the whole."
        )
    points = domain.points(window)
    places = {point.place for point in points}
    arrows, complete = (
        _arrows(kernel, choice, window, places, verdict) if choice.arrows else ([], True)
    )
    if not complete:
        notes.append("Only some dependence arrows are drawn. Smaller sizes show them all.")
    groups = _groups(kernel, statement, choice.colour)
    if not points:
        notes.append("No iteration runs at these values.")
    elif not axes:
        notes.append("This statement stands in no loop, and runs once.")
    elif not groups and choice.colour != "order":
        notes.append(f"All the iterations of this statement are in one {choice.colour}.")
    return Cloud(
        choice,
        ranges,
        window,
        tuple(points),
        groups,
        tuple(arrows),
        marks,
        outlines,
        _constraints(statement, axes),
        tuple(notes),
    )


def _completed(
    kernel: Kernel, statement: Statement, axes: Mapping[str, Expr], choice: Choice
) -> Choice:
    loops = tuple(dict.fromkeys(coordinates.axis_named(name, axes) for name in choice.loops))
    if len(loops) > 3:
        raise ArgumentError(f"A domain is drawn on at most three loops, not {len(loops)}.")
    if choice.colour not in (None, *COLOURS):
        raise ArgumentError(unknown_name("colouring", choice.colour, COLOURS))
    sizes, at = whole_numbers(choice.sizes, "sizes"), whole_numbers(choice.at, "at")
    tiles = coordinates.tile_loops(statement)
    least, most = (5, 12) if len(loops) == 3 else (8, 64)
    target = min(max(least, max(tiles.values(), default=0) * 5 // 2), most)
    return Choice(
        statement.id,
        loops or coordinates.default_axes(statement, axes, choice.marks),
        coordinates.sizes_near(kernel, target, sizes),
        {coordinates.axis_named(name, axes): value for name, value in at.items()},
        {coordinates.axis_named(name, axes): value for name, value in choice.start.items()},
        choice.colour or ("tile" if tiles else "order"),
        choice.arrows,
        choice.marks,
        choice.marked_at,
    )


class _Domain:
    """A statement's instances at fixed sizes, with its loops in the order that time goes by."""

    def __init__(
        self,
        kernel: Kernel,
        statement: Statement,
        axes: Mapping[str, Expr],
        sizes: Mapping[str, int],
    ) -> None:
        tags, values = kernel.tags, {name: Const(value) for name, value in sizes.items()}
        self.loops = sorted(
            statement.nest, key=lambda n: (is_hardware(tags.get(n)), tags.get(n) in JAMMED)
        )
        self.sequential = sum(not is_hardware(tags.get(loop)) for loop in self.loops)
        self.axes = {name: substitute(value, values) for name, value in axes.items()}
        self.originals = [self.axes[n] for n in coordinates.original_axes(statement) if n in axes]
        affine, dynamic = sets.split_domain(statement.constraints, kernel)
        whole = sets.make_set(self.loops, [substitute(c, values) for c in affine], ())
        self.instances, cut = with_open_ends_cut(whole, _OPEN_LOOP)
        self.notes = [f"Data decides whether `{conditions_text(dynamic)}`."] if dynamic else []
        self.notes += [f"{_OPEN_LOOP} iterations of `{self.loops[n]}` are drawn." for n in cut]

    def restrict(self, conditions: Sequence[Expr]) -> None:
        self.instances &= sets.make_set(self.loops, conditions, ())

    def onto(self, axes: Sequence[str]) -> Relation:
        values = [self.axes[name] for name in axes]
        return sets.make_map(self.loops, values, ()).on(self.instances)

    def range_of(self, axis: str) -> Range | None:
        return constant_bounds(self.onto([axis]).range)

    def points(self, window: Mapping[str, Range]) -> list[Point]:
        for name, (low, high) in window.items():
            self.restrict(in_range(self.axes[name], low, high + 1))
        rows, axes = all_points(self.onto(list(window)).reverse.first.flat), len(window)
        stamp = slice(axes, axes + self.sequential)
        times = {when: rank for rank, when in enumerate(sorted({row[stamp] for row in rows}))}
        instances = (dict(zip(self.loops, row[axes:], strict=True)) for row in rows)
        return [
            Point(row[:axes], at, times[row[stamp]], tuple(evaluate(e, at) for e in self.originals))
            for row, at in zip(rows, instances, strict=True)
        ]

    def outlines(
        self, axes: Sequence[str], whole: Mapping[str, Range]
    ) -> tuple[tuple[tuple[float, ...], ...], ...]:
        """Polygons for two axes, and else the edges of the bounding box."""
        if len(axes) == 2:
            pieces = sets.convex_cover(self.onto(axes).range)
            return tuple(_polygon(piece, whole) for piece in pieces[:16])
        pairs = itertools.combinations(itertools.product(*whole.values()), 2)
        return tuple((a, b) for a, b in pairs if sum(map(int.__ne__, a, b)) == 1)


def _polygon(piece: Points, whole: Mapping[str, Range]) -> tuple[tuple[float, ...], ...]:
    """The bounding box, cut down by each constraint of `piece` in turn."""
    (left, right), (bottom, top) = whole.values()
    corners: list[tuple[float, float]] = [
        (left, bottom),
        (right, bottom),
        (right, top),
        (left, top),
    ]
    for side in sets.inequalities(piece, ["x", "y"]):
        a, b = side.terms.get(Var("x"), 0), side.terms.get(Var("y"), 0)
        cut = []
        for (x, y), (u, v) in zip(corners, corners[1:] + corners[:1], strict=True):
            here, there = a * x + b * y + side.constant, a * u + b * v + side.constant
            cut += [(x, y)] if here >= 0 else []
            if here * there < 0:
                share = here / (here - there)
                cut.append((x + share * (u - x), y + share * (v - y)))
        corners = cut
    return (*corners, *corners[:1])


def _window(
    whole: Mapping[str, Range], start: Mapping[str, int], centre: Place | None
) -> dict[str, Range]:
    """As much of `whole` as may be plotted. Short axes leave their share to the long ones."""
    window, budget = {}, limits.PLOTTED_POINTS
    for done, name in enumerate(sorted(whole, key=lambda n: whole[n][1] - whole[n][0])):
        low, high = whole[name]
        length = min(high - low + 1, int(budget ** (1 / (len(whole) - done)) + 1e-6), 256)
        budget //= length
        wish = centre[list(whole).index(name)] - length // 2 if centre else low
        first = min(max(start.get(name, wish), low), high - length + 1)
        window[name] = (first, first + length - 1)
    return {name: window[name] for name in whole}


def _extents(ranges: Mapping[str, Range]) -> str:
    return " × ".join(f"{high - low + 1:,}" for low, high in ranges.values())


def _groups(kernel: Kernel, statement: Statement, colour: str | None) -> tuple[str, ...]:
    chosen = {
        "tile": list(coordinates.tile_loops(statement)),
        "work-group": [n for n in statement.nest if kernel.tags.get(n) in GROUP_AXES],
        "work item": [n for n in statement.nest if is_local(kernel.tags.get(n))],
    }
    return tuple(chosen.get(colour or "", ()))


def _marks(choice: Choice) -> tuple[tuple[Place, str], ...]:
    marks = []
    for mark in choice.marks:
        # An iteration of another statement has other loops: it lies where its own put it.
        own = (*(mark.original or mark.current).values(), 0, 0, 0)[: len(choice.loops)]
        place = position(mark.current, mark.original, choice.loops) or own
        marks.append((place, f"{mark} {mark.role}".strip()))
    return tuple(marks)


def _arrows(
    kernel: Kernel,
    choice: Choice,
    window: Mapping[str, Range],
    places: set[Place],
    verdict: Verdict | None,
) -> tuple[list[Arrow], bool]:
    """The dependences between `places`, violated ones first, and whether that is all of them."""
    found = analysis.dependences(kernel)
    # An edge that only a finding adds has no iterations to list.
    listed = judged(found, verdict).edges[: len(found)]
    wanted = {**window, **{name: (value, value) for name, value in choice.at.items()}}
    # A name that is both an original and a present loop would be taken for the present one.
    within = {
        name.removeprefix(ORIGINAL): ends
        for name, ends in wanted.items()
        if name.removeprefix(ORIGINAL) not in kernel.loops or not name.startswith(ORIGINAL)
    }
    arrows: dict[tuple[Place, Place], Arrow] = {}

    @cached()
    def fits(name: str) -> bool:
        axes = coordinates.axes_of(kernel, coordinates.find_statement(kernel, name))
        return axes.keys() >= wanted.keys()

    own = (edge for edge in listed if choice.statement in (edge.source, edge.sink))
    edges = [edge for edge in own if fits(edge.source) and fits(edge.sink)]
    complete, most = len(edges) <= _EDGES, limits.PLOTTED_ARROWS
    for edge in sorted(edges, key=lambda edge: not edge.violated)[:_EDGES]:
        pairs = found.pairs(edge, choice.sizes, most + 1, within)
        complete &= len(pairs) <= most
        for pair in pairs:
            source = position(pair.source, pair.original_source, choice.loops)
            sink = position(pair.sink, pair.original_sink, choice.loops)
            here = position(pair.source, pair.original_source, choice.at)
            drawn = source in places and sink in places and here == tuple(choice.at.values())
            if drawn and source and sink and source != sink:
                arrows.setdefault((source, sink), Arrow(source, sink, edge.kind, edge.violated))
    return list(arrows.values())[:most], complete and len(arrows) <= most


def _constraints(statement: Statement, axes: Mapping[str, Expr]) -> tuple[str, ...]:
    rows: list[list[Expr]] = []
    for condition in (constraint.expr for constraint in statement.constraints):
        if rows and " and " not in conditions_text([*rows[-1], condition]):
            rows[-1].append(condition)
        else:
            rows.append([condition])
    origins = [f"{name} = {value}" for name, value in axes.items() if name.startswith(ORIGINAL)]
    return (*(conditions_text(row).replace("<=", "≤").replace(">=", "≥") for row in rows), *origins)


def spacing(drawn: Cloud, pixels: float) -> float:
    """About how far apart neighbouring points are in a plot of this many pixels a side."""
    longest = max((high - low + 1 for low, high in drawn.window.values()), default=1)
    return pixels / (longest + 1) / (2.5 if len(drawn.window) == 3 else 1)
