"""Kernels, histories, dependences, explanations and devices as HTML."""

from collections.abc import Iterable, Sequence
from typing import Any

from markupsafe import Markup

from xfbench.analysis.graph import Dependence, Dependences
from xfbench.analysis.results import Bounds, Explanation
from xfbench.backends.device import NO_DEVICE, Device
from xfbench.ir.kernel import Kernel, Step
from xfbench.teaching import Goal, Marks
from xfbench.views import boxes
from xfbench.views.boxes import Drawing
from xfbench.views.listing import listing_html
from xfbench.views.loop_nest import drawing_html, status_badge
from xfbench.views.markup import badge, bytes_text, join, note, prose, shortened, table, tag

_MOST_ROWS = 200


def call_html(step: Step) -> Markup:
    """A step as its Python call."""
    arguments = shortened(", ".join(step.argument_texts()), 400)
    return tag("code", tag("b", step.name), f"({arguments})")


def history_html(steps: Iterable[Step], extras: Sequence[Sequence[Any]] = ()) -> Markup:
    """The steps with their notices. `extras` holds further cells for each."""
    rows = (
        [
            number,
            join(call_html(step), (note(text, "warn") for text in step.notices)),
            *(extras[number] if extras else ()),
        ]
        for number, step in enumerate(steps)
    )
    return table([], rows)


def kernel_html(kernel: Kernel) -> Markup:
    """The loops as written, and the history. It generates no code, so that it is always quick."""
    count = len(kernel.earlier)
    steps = tag("summary", f"{count} step{'s' * (count != 1)}")
    arguments = ", ".join((*kernel.sizes, *kernel.scalars))
    return join(
        tag("p", tag("code", "kernel ", tag("b", kernel.name), f"({arguments})")),
        drawing_html(kernel, boxes.sketch(kernel)),
        tag("details", steps, history_html(kernel.history)) if count else None,
    )


def comparison_html(
    kernels: tuple[Kernel, Kernel],
    drawings: tuple[Drawing, Drawing],
    heads: Sequence[Any] = ("", ""),
) -> Markup:
    """Two states side by side: the steps in which they differ, their nests and their OpenCL."""
    histories = [kernel.history for kernel in kernels]
    pairs = zip(*histories, strict=False)
    shared = next((n for n, (a, b) in enumerate(pairs) if a != b), min(map(len, histories)))
    steps = (
        tag(
            "div",
            head,
            (tag("p", f"{n} ", call_html(s)) for n, s in enumerate(history) if n >= shared),
        )
        for head, history in zip(heads, histories, strict=True)
    )
    nests = (tag("div", drawing_html(*both)) for both in zip(kernels, drawings, strict=True))
    left, right = (drawing.source or "" for drawing in drawings)
    listings = (
        tag("div", listing_html(left, right), cls="xf-older"),
        tag("div", listing_html(right, left)),
    )
    return tag("div", steps, nests, listings, cls="xf-columns")


def loops_html(found: Dependences) -> Markup:
    """Which loops are parallel, and why the others are not."""
    rows = (
        [tag("code", loop), status_badge(s), prose(s.reason.removeprefix(s.status).lstrip(": "))]
        for loop, s in found.loops.items()
    )
    return table([], rows)


def _edge_cells(edge: Dependence) -> list[Markup]:
    kind = badge(edge.kind + "?" * (not edge.certain), "bad" if edge.violated else "quiet")
    ends = f"{edge.source}: {edge.source_access} → {edge.sink}: {edge.sink_access}"
    facts = [
        edge.loops and f"distance {edge.vector} in ({', '.join(edge.loops)})",
        edge.carrier and f"carried by {edge.carrier}",
        edge.reduction and "a reduction",
    ]
    remark = tag("div", ", ".join(str(fact) for fact in facts if fact), cls="xf-remark")
    how = "Violated" if edge.certain else "Violated if the elements are the same"
    violation = edge.violation and note(f"{how}: {edge.violation}", "bad")
    return [kind, join(tag("code", ends), remark, violation)]


def dependences_html(found: Dependences) -> Markup:
    """The dependences, violated ones first, and what they mean for each loop."""
    edges = sorted(found, key=lambda edge: not edge.violated)[:_MOST_ROWS]
    return join(
        table([], map(_edge_cells, edges)) if edges else note("No dependences."),
        note(f"And {len(found) - _MOST_ROWS:,} more.") if len(found) > _MOST_ROWS else None,
        loops_html(found),
    )


def explanation_html(explanation: Explanation) -> Markup:
    """A loop's bounds, each with the constraints that give it and the step they come from."""
    loop, tagged = explanation.loop, f" [{explanation.tag}]" * bool(explanation.tag)
    origin = tag("code", shortened(explanation.step_text, 100))
    return join(
        tag(
            "p",
            "Loop ",
            tag("code", loop, tagged),
            f" comes from step {explanation.step}, ",
            origin,
        ),
        (_bounds_html(loop, bounds) for bounds in explanation.bounds),
    )


def _bounds_html(loop: str, bounds: Bounds) -> Markup:
    rows = (
        [tag("code", r.constraint), f"step {r.step}", tag("code", shortened(r.step_text, 60))]
        for r in bounds.reasons
    )
    return tag(
        "div",
        tag("code", tag("b", bounds.range_text(loop))),
        tag(
            "p",
            f"In {', '.join(bounds.statements)}. Depends on {bounds.needs_text}.",
            cls="xf-remark",
        ),
        table([], rows),
        cls="xf-card xf-quiet",
    )


def devices_html(devices: Sequence[Device]) -> Markup:
    """The devices and their limits."""
    if not devices:
        return note(NO_DEVICE, "warn")
    rows = (
        [
            number,
            join(d.name, note(d.problem, "bad") if d.problem else None),
            d.platform,
            d.kind,
            d.compute_units,
            d.max_work_group_size,
            bytes_text(d.local_memory),
            "yes" if d.fp64 else "no",
        ]
        for number, d in enumerate(devices)
    )
    return table(["", "device", "platform", "kind", "units", "work items", "local", "fp64"], rows)


def goal_html(goal: Goal) -> Markup:
    """What a goal asks for, before any kernel is marked."""
    parts = (tag("li", badge("open"), " ", prose(text)) for text in goal.parts)
    return tag("div", tag("b", goal.title or "Goal"), tag("ul", parts), cls="xf-card xf-quiet")


def marks_html(marks: Marks) -> Markup:
    """Which parts of a goal are met, and what was found."""
    tone = "good" if marks.met else "warn"
    parts = (
        tag(
            "li",
            badge("met", "good") if part.met else badge("not met", "warn"),
            " ",
            prose(part.text),
            part.detail and tag("span", " · ", prose(shortened(part.detail, 160)), cls="xf-remark"),
        )
        for part in marks.parts
    )
    head = tag("b", f"{marks.title or 'Goal'}: {marks.summary}")
    return tag("div", head, tag("ul", parts), cls=f"xf-card xf-{tone}")
