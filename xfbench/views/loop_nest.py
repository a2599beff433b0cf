"""The loop nest as HTML: nested lists, so that it still reads where a page drops the style."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from copy import copy

from markupsafe import Markup

from xfbench import analysis
from xfbench.analysis.graph import LoopStatus
from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.ir.kernel import Kernel
from xfbench.views import boxes
from xfbench.views.boxes import Box, Drawing
from xfbench.views.markup import badge, button, classes, join, note, request, shortened, tag

Statuses = Mapping[str, LoopStatus]

_LONGEST_ROW = 2_000
#: A nest with more rows than this is large.
_MOST_ROWS = 24
#: A row gets this many characters a line, even if the nest must then be scrolled sideways.
_LEAST_WIDTH = 40
_NAME = r"((?<![\w.])[^\W\d]\w*)"
_TAG_MEANINGS = {
    "g": "across work-groups",
    "l": "across work items",
    "unr": "unrolled",
    "ilp": "jammed innermost",
    "vec": "vector lanes",
    "mma": "summed by the tensor cores",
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


def folds(drawing: Drawing, wish: bool | None = None) -> bool | None:
    """Whether guards and fetches are folded: by default, if it is large. None if it has none."""
    drawn = list(boxes.walk(drawing.boxes))
    if not any(box.guard or _fetches(box) for box in drawn):
        return None
    return len(drawn) > _MOST_ROWS if wish is None else wish


def _fetches(box: Box) -> list[Box]:
    """The statements in a loop or guard, if all that it does is fetch, or clear the padding."""
    if box.kind not in ("loop", "if") or not box.children or box.remark:
        return []
    leaves = [inner for inner in boxes.walk(box.children) if not inner.children]
    return leaves if all(leaf.remark in ("fetch", "clear") for leaf in leaves) else []


def drawing_html(
    kernel: Kernel,
    drawing: Drawing,
    loops: Statuses | None = None,
    clickable: bool = False,
    folded: bool | None = None,
) -> Markup:
    """`drawing`, with what the last step changed and which of the `loops` could run in parallel."""
    painter = _Painter(kernel, loops or {}, clickable, bool(folds(drawing, folded)))
    rules = [Box("rule", (name,), str(rule)) for name, rule in kernel.rules.items()]
    refusal = drawing.refusal and note(
        f"This state has no OpenCL, so its loops are shown as written. {drawing.refusal}", "warn"
    )
    return tag(
        "div",
        refusal,
        tag("ul", map(painter.box, drawing.arguments), cls="xf-arrays"),
        painter.boxes([*rules, *drawing.boxes]),
        painter.left_out(drawing) if clickable else None,
        cls="xf-nest",
    )


class _Painter:
    def __init__(self, kernel: Kernel, loops: Statuses, clickable: bool, folded: bool) -> None:
        self.kernel, self.loops, self.clickable, self.folded = kernel, loops, clickable, folded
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
        if self.folded and (fetches := _fetches(box)):
            return self.folded_fetch(box, fetches)
        if self.folded and box.guard:
            return self.folded_guard(box)
        status = self.loops.get(box.names[0]) if box.kind == "loop" else None
        parts = [
            *self.row(box),
            box.tag and self.label(box.tag),
            status and status.status not in ("sequential", box.remark) and status_badge(status),
            box.remark and tag("span", box.remark, cls="xf-remark"),
        ]
        row = tag(
            "summary" if box.kind == "else" else "div",
            Markup(" ").join(part for part in parts if part),
            cls=classes("xf-row", changed=self.changed(box)),
            data_lines=_lines(box),
            data_statements=box.source,
            style=f"min-width:{min(len(boxes.heading(box)), _LEAST_WIDTH)}ch",
        )
        content = join(row, self.boxes(box.children) if box.children else None)
        if box.kind == "else":
            content = tag("details", content, open=not box.remark)
        level = box.level
        return tag("li", content, cls=f"xf-box xf-{box.kind}", data_level=level or None)

    def folded_fetch(self, box: Box, fetches: list[Box]) -> Markup:
        """One row that says what is fetched from where, and opens on the loops that do it."""
        names = dict.fromkeys(n for fetch in fetches for n in re.findall(_NAME, fetch.text))
        target, *others = [n for n in names if n in self.known["array"]] or [""]
        word = "fetch" if any(fetch.remark == "fetch" for fetch in fetches) else "clear"
        summary = tag(
            "summary",
            _keyword(word),
            " ",
            self.name("array", target),
            (
                join(" from " if n == 0 else ", ", self.name("array", a))
                for n, a in enumerate(others)
            ),
            cls=classes("xf-row", changed=any(map(self.changed, boxes.walk([box])))),
            data_lines=_lines(box),
            data_statements=" ".join(dict.fromkeys(f.source or "" for f in fetches)),
        )
        opened = copy(self)
        opened.folded = False
        content = tag("details", summary, opened.boxes([box]))
        return tag("li", content, cls="xf-box xf-fetch", data_key=f"{word} {target}")

    def folded_guard(self, box: Box) -> Markup:
        """What it guards, with a small `if` beside it that opens on the condition."""
        text = box.text
        while len(box.children) == 1 and box.children[0].guard:
            box = box.children[0]
            text += f", and if {box.text}"
        summary = tag("summary", _keyword("if"), title=shortened(text, _LONGEST_ROW))
        condition = tag("details", summary, " ", tag("span", text, cls="xf-bounds"))
        return tag("li", condition, self.boxes(box.children), cls="xf-box xf-guard", data_key="if")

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
        return [_keyword(box.names[0] if box.names else box.kind), text]

    def label(self, name: str) -> Markup:
        """A tag. That of an instruction leads to its fragments."""
        if self.clickable and name in INSTRUCTIONS:
            show = request("tab", name="Memory")
            return button(name, show, cls="xf-tag", title="Show which lane holds which element")
        return tag("span", name, cls="xf-tag", title=tag_meaning(name))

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
        """An expression, which wraps between its terms and not inside a subscript."""
        terms = ((self.term(term), gap) for term, gap in _terms(shortened(text, _LONGEST_ROW)))
        return tag("span", terms, cls="xf-text")

    def term(self, text: str) -> Markup:
        parts: list[str] = re.split(_NAME, text)
        for number in range(1, len(parts), 2):
            if kind := next((k for k in ("array", "rule") if parts[number] in self.known[k]), None):
                parts[number] = self.name(kind, parts[number])
        return tag("span", parts, cls="xf-whole") if len(parts) > 1 else join(parts)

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


def _lines(box: Box) -> str | None:
    return "{} {}".format(*box.lines) if box.lines else None


def _terms(text: str) -> Iterator[tuple[str, str]]:
    """The pieces between which `text` may wrap, each with what follows it.

    It is cut outside subscripts, at blanks and between factors, and inside only if they are long.
    """
    depth, start = 0, 0
    for number, character in enumerate(text):
        depth += (character == "[") - (character == "]")
        longest = _LEAST_WIDTH - 10 if text[number - 1] == "," else _LEAST_WIDTH
        if character == " " and (not depth or number - start > longest):
            yield text[start:number], " "
            start = number + 1
        elif not depth and re.match(r"\][*/][\w(]", text[max(number - 1, 0) : number + 2]):
            yield text[start : number + 1], Markup("<wbr>")
            start = number + 1
    yield text[start:], ""


def _keyword(word: str) -> Markup:
    return tag("span", word, cls="xf-keyword")
