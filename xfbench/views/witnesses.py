"""Verdicts, findings and checks as HTML."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from xfbench import limits
from xfbench.analysis.results import values_text
from xfbench.runtime.results import Check, Mismatch, element_text
from xfbench.verify import Finding, Iteration, Obligation, Verdict
from xfbench.views.markup import badge, join, note, prose, shortened, table, tag
from xfbench.views.plots import PALETTE, RED

TONES = {"proved": "good", "refuted": "bad", "unknown": "warn"}
_OBLIGATION_TONES = {"failed": "bad", "open": "quiet", "assumed": "warn", "discharged": "good"}
_STATES = (("right", "#88888833"), ("wrong", RED), ("never written", PALETTE[1]))


def verdict_badge(verdict: Verdict) -> Markup:
    """The verdict in a word."""
    return badge(verdict.status, TONES[verdict.status], str(verdict))


def verdict_html(
    verdict: Verdict, extra: Callable[[int], Any] = lambda _: None, unfolded: bool = False
) -> Markup:
    """The verdict, its findings, and its obligations, which open on a click unless `unfolded`.

    `extra` gives what stands under the finding of that number.
    """
    obligations = _obligations_html(verdict.obligations, unfolded)
    if verdict.status != "refuted":
        return join(note(str(verdict), TONES[verdict.status]), obligations)
    head = tag("p", badge(verdict.summary, "bad"), " ", tag("code", verdict.step))
    findings = (finding_html(f, extra(n)) for n, f in enumerate(verdict.findings))
    return join(head, findings, obligations)


def _obligations_html(obligations: Sequence[Obligation], unfolded: bool) -> Markup | None:
    """A row for each kind and status, with all the arrays that it is about. The worst go first."""
    if not obligations:
        return None
    groups: dict[tuple[str, str, bool], list[Obligation]] = {}
    for each in sorted(obligations, key=lambda each: [*_OBLIGATION_TONES].index(each.status)):
        groups.setdefault((each.status, each.kind, not each.subject), []).append(each)
    rows = []
    for (status, kind, _), group in groups.items():
        subjects = shortened(", ".join(each.subject for each in group), 200)
        claim = replace(group[0], subject=subjects).claim
        rows.append([badge(status, _OBLIGATION_TONES[status]), kind, prose(claim)])
    tally = Counter(each.status for each in obligations)
    head = "Obligations: " + ", ".join(f"{count} {status}" for status, count in tally.items())
    return tag("details", tag("summary", head), table([], rows), open=unfolded)


def finding_html(finding: Finding, extra: Any = None) -> Markup:
    """A counterexample in words, and as a table of its iterations."""
    facts = [
        finding.sizes and values_text(finding.sizes),
        finding.array and element_text(finding.array, finding.element or ()),
        finding.loop and f"loop {finding.loop}",
        finding.place,
        finding.line and f"OpenCL line {finding.line}",
        f"the fault of the {finding.blame}",
    ]
    rows = [_iteration_row(iteration) for iteration in finding.iterations]
    head = ["statement", "", "original loops", "present loops", "runs on"]
    used = [number for number in range(len(head)) if any(row[number] for row in rows)]
    cells = ([tag("code", row[number]) for number in used] for row in rows)
    return tag(
        "div",
        badge(finding.kind, "bad"),
        " ",
        tag("span", " · ".join(str(fact) for fact in facts if fact), cls="xf-remark"),
        tag("p", prose(finding.message)),
        tag("p", prose(finding.remedy)) if finding.remedy not in finding.message else None,
        table([head[number] for number in used], cells) if rows else None,
        extra,
        cls="xf-card xf-bad",
    )


def _iteration_row(iteration: Iteration) -> list[str]:
    current = {} if iteration.current == iteration.original else iteration.current
    values = map(values_text, (iteration.original, current, iteration.hardware))
    return [iteration.statement, iteration.role, *values]


def check_html(check: Check) -> Markup:
    """The outcome of a check, with a map of each array that differs."""
    tone = "bad" if not check.ok else "warn" if check.disagreement else "good"
    tried = "; ".join(values_text(sizes) for sizes in check.sizes if sizes)
    return join(
        note(str(check), tone),
        tag("p", f"Sizes tried: {tried}", cls="xf-remark") if tried else None,
        map(mismatch_map, check.mismatches),
    )


def mismatch_html(mismatch: Mismatch) -> Markup:
    """How an array differs, in words and as a map."""
    return join(note(str(mismatch), "bad"), mismatch_map(mismatch))


def mismatch_map(mismatch: Mismatch) -> Markup:
    """A cell for each element: the last axis runs across, and the others down."""
    states = np.where(mismatch.unwritten, 2, np.where(mismatch.wrong, 1, 0)).astype(np.int8)
    if not states.size:
        return Markup()
    shape, side = states.shape, math.isqrt(limits.PLOTTED_POINTS)
    grid = states.reshape(-1, shape[-1] if shape else 1)
    layout = "rows down, the last axis across" if len(shape) > 1 else "from left to right"
    if len(grid) == 1 and grid.size > side:
        grid = np.pad(grid[0], (0, -grid.size % side), constant_values=-1).reshape(-1, side)
        layout = f"in rows of {side}"
    blocks = [-(-length // side) for length in grid.shape]
    for axis, block in enumerate(blocks):
        grid = np.maximum.reduceat(grid, np.arange(0, grid.shape[axis], block), axis=axis)
    if blocks != [1, 1]:
        layout += f"; a cell shows the worst of {blocks[0]} × {blocks[1]} elements"
    cell = min(18, 448 // max(grid.shape))
    picture = tag(
        "svg",
        _cells(grid, cell),
        width=grid.shape[1] * cell,
        height=grid.shape[0] * cell,
        role="img",
        aria_label=f"Map of the wrong and unwritten elements of {mismatch.array}",
    )
    key = (
        (tag("span", "■ ", style=f"color:{colour}"), f"{word}\u2003") for word, colour in _STATES
    )
    extents = " × ".join(map(str, shape)) or "1"
    return join(
        tag("p", tag("code", mismatch.array), f" ({extents}), {layout}"),
        picture,
        tag("p", key, cls="xf-remark"),
    )


def _cells(grid: NDArray[np.int8], cell: int) -> Iterator[Markup]:
    side = cell - 1
    for state, (word, colour) in enumerate(_STATES):
        squares = (
            f"M{x * cell} {y * cell}h{side}v{side}h-{side}z" for y, x in np.argwhere(grid == state)
        )
        yield tag("path", tag("title", word), d="".join(squares), fill=colour)
