"""The loop nest as HTML: nested lists, so that it still reads where a page drops the style."""

import re
from collections.abc import Collection, Iterable, Mapping

from markupsafe import Markup

from xfbench import analysis
from xfbench.analysis.graph import LoopStatus
from xfbench.ir.kernel import Kernel
from xfbench.views import boxes
from xfbench.views.boxes import Box, Drawing
from xfbench.views.markup import badge, button, classes, join, note, request, shortened, tag

Statuses = Mapping[str, LoopStatus]

_LONGEST_ROW = 2_000
_TAG_MEANINGS = {
    "g": "across work-groups",
    "l": "across work items",
    "unr": "unrolled",
    "ilp": "jammed innermost",
    "vec": "vector lanes",
    "for": "in order",
    "local": "shared by a work-group",
    "private": "one for each work item",
}


def tag_meaning(name: str) -> str | None:
    """A loop's tag or an address space in a few words."""
    return _TAG_MEANINGS.get(name.partition(".")[0])


def status_text(status: LoopStatus) -> str:
    """Whether a loop's iterations may run at once, and why."""
    return f"Loop {status.loop} is {status.reason}{': it carries no dependence' * status.parallel}."


def status_badge(status: LoopStatus) -> Markup:
    """The same in a word or two."""
    word = "data decides" if status.status == "unknown" else status.status
    return badge(word, "good" if status.parallel else "quiet", status_text(status))


def nest_html(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> Markup:
    """The emitted nest of `kernel`, with its parallel loops."""
    return drawing_html(kernel, boxes.draw(kernel, sizes), analysis.dependences(kernel).loops)


def drawing_html(
    kernel: Kernel, drawing: Drawing, loops: Statuses | None = None, clickable: bool = False
) -> Markup:
    """`drawing`, with what the last step changed and which of the `loops` could run in parallel."""
    painter = _Painter(kernel, loops or {}, clickable)
    rules = [Box("rule", (name,), str(rule)) for name, rule in kernel.rules.items()]
    refusal = drawing.refusal and note(
        f"This state has no OpenCL, so its loops are shown as written. {drawing.refusal}", "warn"
    )
    return tag(
        "div",
        refusal,
        tag("ul", map(painter.box, drawing.arguments), cls="xf-arguments"),
        painter.boxes([*rules, *drawing.boxes]),
        painter.left_out(drawing) if clickable else None,
        cls="xf-nest",
    )


class _Painter:
    def __init__(self, kernel: Kernel, loops: Statuses, clickable: bool) -> None:
        self.kernel, self.loops, self.clickable = kernel, loops, clickable
        self.changes = boxes.changes(kernel)
        self.known: dict[str, Collection[str]] = {
            "loop": set(kernel.loops),
            "array": kernel.arrays,
            "rule": kernel.rules,
            "statement": {statement.id for statement in kernel.statements},
        }

    def boxes(self, children: Iterable[Box]) -> Markup:
        return tag("ul", map(self.box, children))

    def box(self, box: Box) -> Markup:
        status = self.loops.get(box.names[0]) if box.kind == "loop" else None
        parts = [
            *self.row(box),
            box.tag and tag("span", box.tag, cls="xf-tag", title=tag_meaning(box.tag)),
            status and status.status not in ("sequential", box.remark) and status_badge(status),
            box.remark and tag("span", box.remark, cls="xf-remark"),
        ]
        row = tag(
            "summary" if box.kind == "else" else "div",
            Markup(" ").join(part for part in parts if part),
            cls=classes("xf-row", changed=self.changed(box)),
            data_lines=box.lines and "{} {}".format(*box.lines),
        )
        content = join(row, self.boxes(box.children) if box.children else None)
        if box.kind == "else":
            content = tag("details", content, open=not box.remark)
        level = box.level
        return tag("li", content, cls=f"xf-box xf-{box.kind}", data_level=level or None)

    def changed(self, box: Box) -> bool:
        kind = "loop" if box.kind == "axis" else box.kind
        return any((kind, name) in self.changes for name in (*box.names, box.source))

    def row(self, box: Box) -> list[Markup]:
        text = tag("span", box.text, cls="xf-bounds")
        if box.kind in ("loop", "axis"):
            word = [_keyword("for")] if box.kind == "loop" else []
            return [*word, *(self.name("loop", name) for name in box.names), text]
        if box.kind == "array":
            return [self.name("array", box.names[0]), text]
        if box.kind == "statement":
            return [self.name("statement", box.source or box.names[0]), self.code(box.text)]
        if box.kind == "rule":
            return [self.code(box.text)]
        if box.kind == "launch":
            return [_keyword("launch"), tag("span", box.names[0])]
        return [_keyword(box.kind), text]

    def name(self, kind: str, name: str) -> Markup:
        """A name, which is a button where a step could name it."""
        cls = f"xf-name xf-name-{kind}"
        if not self.clickable or name not in self.known[kind]:
            return tag("i" if kind == "statement" else "b", name, cls=cls)
        return button(
            name,
            request("select", kind=kind, name=name),
            cls=cls,
            aria_label=f"{kind} {name}",
            data_subject=f"{kind} {name}",
            # A redraw must not turn the button that is being pressed into that of another name.
            data_key=f"{kind} {name}",
            data_loop=name if kind == "loop" else None,
            draggable="true" if kind == "loop" else None,
        )

    def code(self, text: str) -> Markup:
        parts: list[str] = re.split(r"((?<![\w.])[^\W\d]\w*)", shortened(text, _LONGEST_ROW))
        for number in range(1, len(parts), 2):
            kind = next((k for k in ("array", "rule") if parts[number] in self.known[k]), None)
            if kind:
                # A line may break after a button, but should not between a name and its bracket.
                bracket = re.match(r"[\[(]?", parts[number + 1])[0]  # type: ignore[index]
                parts[number] = tag("span", self.name(kind, parts[number]), bracket, cls="xf-whole")
                parts[number + 1] = parts[number + 1].removeprefix(bracket)
        return tag("span", parts, cls="xf-text")

    def left_out(self, drawing: Drawing) -> Markup | None:
        """What the kernel has and the code does not need, so that it can be clicked too."""
        drawn = list(boxes.walk((*drawing.arguments, *drawing.boxes)))
        loops = {name for box in drawn if box.kind in ("loop", "axis") for name in box.names}
        arrays = {box.names[0] for box in drawn if box.kind == "array"}
        statements = {box.source for box in drawn}
        kernel = self.kernel
        missing = [
            *(("loop", loop) for loop in kernel.loops if loop not in loops),
            *(("array", n) for n, a in kernel.arrays.items() if a.temporary and n not in arrays),
            *(("statement", s.id) for s in kernel.statements if s.id not in statements),
        ]
        if not missing:
            return None
        label = tag("span", "With no box of their own:", cls="xf-remark")
        return tag("div", label, ((" ", self.name(*item)) for item in missing), cls="xf-row")


def _keyword(word: str) -> Markup:
    return tag("span", word, cls="xf-keyword")
