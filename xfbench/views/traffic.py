"""Variance, accesses, costs and advice as HTML: why a kernel is as slow as it is."""

from collections.abc import Callable, Iterator
from typing import Any

from markupsafe import Markup

from xfbench.analysis.results import Costs, MemoryAccess, MemoryAccesses, Touch, Variance
from xfbench.backends.device import Device
from xfbench.ir.arrays import Space
from xfbench.runtime.results import element_text
from xfbench.tuning.results import Advice, Advices
from xfbench.views.markup import badge, bytes_text, join, note, prose, table, tag
from xfbench.views.plots import PALETTE

_CELL, _MOST_ROWS, _MOST_COLUMNS = 17, 32, 32
#: About so many elements of global memory are fetched together.
_SECTOR = 8
#: Names of loops that are longer together than this stand on end above their columns.
_HEAD_CHARACTERS = 40


def variance_html(variance: Variance) -> Markup:
    """A dot where the value read from an array depends on a loop, and a ring where it is reused."""

    def mark(name: str, loop: str) -> str:
        return "●" if loop in variance.rows[name] else "○" if loop in variance.reuse[name] else ""

    rows = ([tag("code", n), *(mark(n, loop) for loop in variance.loops)] for n in variance.rows)
    turned = "xf-turned" if sum(map(len, variance.loops)) > _HEAD_CHARACTERS else None
    head = ["array", *(tag("code", loop, cls=turned) for loop in variance.loops)]
    key = "● varies with the loop\u2003○ is reused along it, which tiling can win"
    spurious = (note(str(axis), "warn") for axis in variance.spurious)
    return join(table(head, rows), tag("p", key, cls="xf-remark"), spurious)


def accesses_html(found: MemoryAccesses) -> Markup:
    """Each access with its pattern along l.0. It opens to show who touches which element."""
    if not found.accesses:
        return note("Nothing is read from or written to memory that work items share.")
    return join(_access_html(access) for access in found)


def _access_html(access: MemoryAccess) -> Markup:
    slow = (
        (access.bank_conflicts or 1) > 1
        or access.vector == "gather"
        or (access.space != Space.LOCAL and access.pattern in ("strided", "irregular"))
    )
    tone = "warn" if slow else "quiet" if access.pattern == "serial" else "good"
    what = f"{access.space} {'write' if access.writes else 'read'} in {access.statement}"
    row = join(
        badge(access.summary, tone),
        " ",
        tag("code", access.access),
        " ",
        tag("span", what, cls="xf-remark"),
    )
    if len(access.touches) < 2:
        return tag("div", row, cls="xf-access")
    return tag("details", tag("summary", row), touch_map(access), cls="xf-access")


def touch_map(access: MemoryAccess) -> Markup:
    """The elements that one work-group touches, each with the l.0 id of its work item."""
    touches = (*access.touches, *access.later)
    rows = sorted({touch.element[:-1] for touch in touches})[:_MOST_ROWS]
    lasts = sorted({touch.element[-1:] for touch in touches})
    # Elements that nobody touches are drawn too, where they fit: they are what a stride wastes.
    if lasts[0] and lasts[-1][0] - lasts[0][0] < 2 * _MOST_COLUMNS:
        least = 1 if access.space == Space.LOCAL else _SECTOR
        start = lasts[0][0]
        columns = [(index,) for index in range(start, max(lasts[-1][0] + 1, start + least))]
    else:
        columns = lasts[:_MOST_COLUMNS]  # type: ignore[assignment]
    first: dict[tuple[int, ...], list[Touch]] = {}
    for touch in access.touches:
        first.setdefault(touch.element, []).append(touch)
    later = {touch.element: [touch] for touch in reversed(access.later)}

    def cells() -> Iterator[Markup]:
        for y, row in enumerate(rows):
            for x, column in enumerate(columns):
                element = (*row, *column)
                sharing = first.get(element) or later.get(element, [])
                yield _touch_cell(access.array, x * _CELL, y * _CELL, sharing, element in first)

    width, height = len(columns) * _CELL, len(rows) * _CELL
    size = {"width": width, "height": height, "viewBox": f"0 0 {width} {height}"}
    label = f"Which work item touches which element of {access.array}"
    picture = tag(
        "svg", cells(), font_size=9, text_anchor="middle", role="img", aria_label=label, **size
    )
    caption = (
        f"From {element_text(access.array, (*rows[0], *columns[0]))}, the last axis across. A "
        "number is a work item's l.0 id, a colour its l.1 id, and * several work items."
    )
    caption += " Pale cells are touched in later iterations." * bool(later)
    return join(tag("div", picture, cls="xf-figure"), tag("p", caption, cls="xf-remark"))


def _touch_cell(array: str, x: int, y: int, sharing: list[Touch], now: bool) -> Markup:
    square = {"x": x, "y": y, "width": _CELL - 1, "height": _CELL - 1}
    if not sharing:
        return tag("rect", fill="#88888822", **square)
    touch, ids = sharing[0], {(*touch.item, 0)[0] for touch in sharing}
    bank = "" if touch.bank is None else f", bank {touch.bank}"
    others = f" and {len(sharing) - 1} more" if len(sharing) > 1 else ""
    return tag(
        "g",
        tag("title", f"{element_text(array, touch.element)}{bank}: work item {touch.item}{others}"),
        tag("rect", fill=PALETTE[sum(touch.item[1:]) % len(PALETTE)], **square),
        tag("text", min(ids) if len(ids) == 1 else "*", x=x + 8, y=y + 11, fill="#fff"),
        opacity=None if now else 0.35,
    )


def costs_html(costs: Costs, device: Device | None = None) -> Markup:
    """The operations, the bytes moved at each level, and what the kernel needs of `device`."""
    moved = (
        [level, bytes_text(loaded), bytes_text(costs.stored_bytes[level])]
        for level, loaded in costs.loaded_bytes.items()
    )
    local, group = bytes_text(costs.local_bytes), f"{costs.work_group_size:,}"
    if device:
        local += f" of {bytes_text(device.local_memory)}"
        group += f" of {device.max_work_group_size:,}"
    fits = not device or (
        costs.local_bytes <= device.local_memory
        and costs.work_group_size <= device.max_work_group_size
    )
    about = "" if costs.exact else "about "
    return join(
        tag(
            "p",
            f"The original asks for {about}{costs.flops:,} operations on "
            f"{bytes_text(costs.footprint_bytes)}. "
            f"This schedule executes {costs.executed_flops:,}.",
        ),
        table(["memory", "loaded", "stored"], moved),
        note(
            f"Work items in a group: {group}. Local memory: {local}. "
            f"Private memory of a work item: {bytes_text(costs.private_bytes)}.",
            "quiet" if fits else "bad",
        ),
    )


def advice_html(advice: Advice, control: Any = None) -> Markup:
    """What is slow, and the steps that mend it. `control` stands in place of the title."""
    steps = tag("pre", "\n".join(map(str, advice.steps)))
    head = control or tag("strong", advice.title)
    return tag("div", head, tag("p", prose(advice.message)), steps, cls="xf-card xf-quiet")


def advices_html(advices: Advices, control: Callable[[int], Any] = lambda _: None) -> Markup:
    """Each piece of advice. `control` gives the button for the one of that number."""
    cards = [advice_html(advice, control(number)) for number, advice in enumerate(advices)]
    return join(cards) if cards else note("No advice.")
