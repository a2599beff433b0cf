"""A trace as a film: frames of lit cells, which `player.js` shows in the browser."""

from __future__ import annotations

import base64
import gzip
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
from markupsafe import Markup

from xfbench import limits
from xfbench.backends.layout import logical_shape
from xfbench.errors import LimitError
from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment
from xfbench.lowering import emitted
from xfbench.lowering.program import Barrier, Commit, Wait
from xfbench.runtime.interpreter.expressions import Translator
from xfbench.runtime.interpreter.state import Budget, Lanes, Run
from xfbench.runtime.tracing.trace import NONE, Column, Trace, trace
from xfbench.verify import Finding, Iteration
from xfbench.views import boxes
from xfbench.views.coordinates import (
    ORIGINAL,
    find_statement,
    original_axes,
    sizes_near,
    tile_loops,
)
from xfbench.views.markup import note, printable, tag

PLAYER = resources.files(__package__).joinpath("player.js").read_text(encoding="utf-8")
SCRIPT = tag("script", Markup(PLAYER))
_PAUSES: Mapping[type, str] = {
    Barrier: "barrier: all work items wait",
    Commit: "the copies begun so far make one batch",
    Wait: "each work item waits for its earlier batches of copies",
}
_READ, _WRITE, _RUN = range(3)
_MOST_CELLS, _FEW_GROUPS = 2**14, 2


@dataclass(frozen=True)
class _Grid:
    """An array or the domain, with what happens to which cell at each row of the trace."""

    name: str
    kind: str
    shape: tuple[int, ...]
    rows: Column
    cells: Column
    events: Column


def player(
    kernels: Sequence[Kernel], sizes: Mapping[str, int], finding: Finding | None = None
) -> Markup:
    """An element that plays the kernels side by side; the first up to the fault of `finding`."""
    chosen = {**(finding.sizes if finding else {}), **sizes}
    try:
        traces, excerpt = _traces(kernels, chosen), False
    except LimitError:
        # No size makes a launch smaller whose number of groups is a constant.
        traces, excerpt = _traces(kernels, chosen, _FEW_GROUPS), True
    findings = [finding if finding and finding.sizes == traces[0].sizes else None, None]
    films = [_film(*each, excerpt) for each in zip(kernels, traces, findings, strict=False)]
    packed = gzip.compress(json.dumps(films, separators=(",", ":")).encode(), mtime=0)
    waiting = note("This film needs scripts. In a notebook: trust it, or run the cell again.")
    return tag("xf-player", waiting, data_films=base64.b64encode(packed).decode())


def _traces(
    kernels: Sequence[Kernel], given: Mapping[str, int], groups: int | None = None
) -> list[Trace]:
    """At sizes where two tiles show along each loop, or as near to that as can be watched."""
    tiles = (length for k in kernels for s in k.assignments for length in tile_loops(s).values())
    side = min(max(6, 2 * max(tiles, default=0)), 32)
    while True:
        try:
            shared = dict(given)
            for kernel in kernels:
                shared = sizes_near(kernel, side, shared) | shared
            traces = [trace(k, {n: shared[n] for n in k.sizes}, True, groups) for k in kernels]
            frames = max(len(np.unique(traced.time)) for traced in traces)
            if frames <= limits.FILM_FRAMES or side <= 2 or shared == given:
                return traces
            side = max(2, min(side - 1, int(side * (limits.FILM_FRAMES / frames) ** (1 / 3))))
        except LimitError:
            if side <= 2 or all(name in given for k in kernels for name in k.sizes):
                raise
            side //= 2


def _film(kernel: Kernel, traced: Trace, finding: Finding | None, excerpt: bool) -> dict[str, Any]:
    nodes = list(emitted.walk(traced.code.body))
    _, firsts, frame = np.unique(traced.time, return_index=True, return_inverse=True)
    last = _fault(traced, nodes, finding)
    count = min(len(firsts) if last is None else int(frame[last]) + 1, limits.FILM_FRAMES)
    grids = [*_domain(kernel, traced, nodes), *_arrays(traced)]
    lines, line_of = _lines(kernel, traced)
    ends = [*firsts[1:], len(frame)]
    remarks = [
        "The data is random." * traced.on_data,
        f"Only the first {_FEW_GROUPS} work-groups along each axis are shown." * excerpt,
        f"These are the first {count:,} of {len(firsts):,} moves." * (count == limits.FILM_FRAMES),
    ]
    ending = None
    if finding and (last is None or count < limits.FILM_FRAMES):
        ending = {"text": printable(finding.event or finding.message).replace("`", "")}
        ending |= _faulty_cell(grids, finding)
    sizes = (f"{name} = {value}" for name, value in traced.sizes.items())
    return {
        "title": ", ".join([kernel.name, f"step {len(kernel.earlier)}", *sizes]),
        "remark": " ".join(filter(None, remarks)),
        "lines": lines,
        "grids": [_grid_data(grid, frame, count) for grid in grids],
        "frames": [
            [line_of.get(int(traced.node[a]), -1), *_caption(traced, nodes, slice(a, b))]
            for a, b in zip(firsts[:count], ends, strict=False)
        ],
        "ending": ending,
    }


def _instances(traced: Trace, nodes: Sequence[emitted.Node], statement: str) -> Column:
    """One row for each instance of a statement: that of its write."""
    own = [isinstance(node, emitted.Assign) and node.statement == statement for node in nodes]
    return np.flatnonzero(np.array(own)[traced.node] & (traced.writes == 1))


def _fault(traced: Trace, nodes: Sequence[emitted.Node], finding: Finding | None) -> int | None:
    """The row at which it goes wrong. A race shows once both iterations have run."""

    def row_of(iteration: Iteration) -> Iterator[int]:
        rows = _instances(traced, nodes, iteration.statement)
        for loop in iteration.current.keys() & traced.loops.keys():
            rows = rows[traced.loops[loop][rows] == iteration.current[loop]]
        return map(int, rows[:1])

    if finding is None:
        return None
    involved = finding.iterations[: 2 if finding.kind in ("race", "last write") else 1]
    return max((row for each in involved if each.current for row in row_of(each)), default=None)


def _faulty_cell(grids: Sequence[_Grid], finding: Finding) -> dict[str, Any]:
    for number, grid in enumerate(grids):
        element = finding.element or ()
        named = (grid.name, len(grid.shape)) == (finding.array, len(element))
        if named and all(0 <= index < n for index, n in zip(element, grid.shape, strict=True)):
            cell = np.ravel_multi_index(element or (0,), grid.shape or (1,))
            return {"grid": number, "cell": int(cell)}
    return {}


def _arrays(traced: Trace) -> Iterator[_Grid]:
    for number, name in enumerate(traced.arrays):
        array = traced.code.program.kernel.arrays[name]
        shape, private = logical_shape(array.shape, traced.sizes), array.space == Space.PRIVATE
        touches = (traced.array == number) & (traced.element != NONE)
        rows = np.flatnonzero(touches & (traced.item == 0) if private else touches)
        if len(rows) and math.prod(shape) <= _MOST_CELLS and (shape or not private):
            kind = array.space if array.space.on_chip else "global"
            yield _Grid(name, kind, shape, rows, traced.element[rows], traced.writes[rows])


def _domain(kernel: Kernel, traced: Trace, nodes: Sequence[emitted.Node]) -> Iterator[_Grid]:
    """Two loops of the original's deepest statement, onto which all others are projected."""

    def originals(statement: Assignment) -> dict[str, Expr]:
        return {n.removeprefix(ORIGINAL): value for n, value in original_axes(statement).items()}

    main = dict(list(originals(find_statement(kernel, None)).items())[:2])
    parts = []
    for statement in traced.code.program.kernel.assignments if main else ():
        # The update of a reduction is labelled only with the loops that it sums over.
        axes = (main if statement.labels else {}) | originals(statement)
        known = {*statement.nest, *traced.sizes}
        if all(n in axes and is_affine(axes[n], known) for n in main):
            rows = _instances(traced, nodes, statement.id)
            values = {**traced.sizes, **{n: traced.loops[n][rows] for n in statement.nest}}
            lanes = Lanes(Run({}, Budget()), values)
            found = (Translator(frozenset()).value(axes[n])(lanes)[0] for n in main)
            parts.append(np.stack(np.broadcast_arrays(rows, *found)))
    if not sum(part.size for part in parts):
        return
    table = np.concatenate(parts, axis=1)
    rows, places = table[0], tuple(place - min(place.min(), 0) for place in table[1:])
    shape = tuple(int(place.max()) + 1 for place in places)
    if math.prod(shape) <= _MOST_CELLS:
        cells = np.ravel_multi_index(places, shape)
        yield _Grid(", ".join(main), "domain", shape, rows, cells, np.full(len(rows), _RUN))


def _grid_data(grid: _Grid, frame: Column, count: int) -> dict[str, Any]:
    """Each event is one number, sorted by frame. They are sent as differences, which compress."""
    size = max(1, math.prod(grid.shape))
    events = np.unique((frame[grid.rows] * 3 + grid.events) * size + grid.cells)
    # The domain has its shape from all its iterations.
    shown = events if grid.kind == "domain" else events[events < count * 3 * size]
    return {
        "name": grid.name,
        "kind": grid.kind,
        "shape": grid.shape,
        "events": np.diff(shown, prepend=0).tolist(),
    }


def _lines(kernel: Kernel, traced: Trace) -> tuple[list[list[Any]], dict[int, int]]:
    """The rows of the nest, each with its depth and tag, and the row of each emitted node."""

    def rows(children: Sequence[boxes.Box], depth: int) -> Iterator[tuple[boxes.Box, int]]:
        for box in children:
            yield box, depth
            yield from rows(box.children, depth + 1)

    every = rows(boxes.draw(kernel, traced.sizes).boxes, 0)
    drawn = [row for row in every if row[0].kind != "array"]
    # The other boxes stand for the nodes, in their order.
    numbers = (n for n, (box, _) in enumerate(drawn) if box.kind not in ("axis", "else", "rule"))
    lines = [[depth, printable(boxes.heading(box)), box.tag] for box, depth in drawn]
    return lines, dict(enumerate(numbers))


def _caption(traced: Trace, nodes: Sequence[emitted.Node], rows: slice) -> list[Any]:
    """What happens in a frame, and whether a work-group starts with it."""
    node, items = nodes[traced.node[rows.start]], len(np.unique(traced.item[rows]))
    if isinstance(node, emitted.Function):
        grouped = any(axis.is_group for axis in node.grid)
        what = f"work-group {traced.group[rows.start]}" if grouped else "the launch"
        return [f"{what} starts", 1]
    if not isinstance(node, emitted.Assign):
        return [_PAUSES.get(type(node), "a test reads memory"), 0]
    spans = ((loop, traced.loops[loop][rows]) for loop in node.bindings if loop in traced.loops)
    values = (f"{n} = {v.min()}" + f"…{v.max()}" * bool(np.ptp(v)) for n, v in spans)
    return [", ".join([*[f"{items} work items"] * (items > 1), *values]), 0]
