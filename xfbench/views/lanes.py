"""The fragments of an instruction: which lane of a warp holds which element. It needs no script."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from markupsafe import Markup

from xfbench import backends
from xfbench.ir.instructions import INSTRUCTIONS, LANES, Fragment, Instruction
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses
from xfbench.lowering.emitted import Match, matches_in
from xfbench.views.markup import button, join, note, tag

#: So many neighbouring lanes hold parts of one row, and share a colour.
_QUAD = 4
_LIGHTS = Markup(
    ",".join(
        f'.xf-fragments:has([data-lane="{lane}"]:is(:hover, :focus)) [data-lane="{lane}"]'
        for lane in range(LANES)
    )
    + " { --xf-lit: 100%; --xf-ink: #fff; }"
)


@dataclass(frozen=True)
class Use:
    """An instruction, and in words where a kernel keeps each of its operands."""

    name: str
    places: tuple[str, str, str] = ("", "", "")

    @property
    def instruction(self) -> Instruction:
        """Its description."""
        return INSTRUCTIONS[self.name]

    def operands(self) -> Iterator[tuple[str, Fragment, str]]:
        """The letter, the fragment and the place of each."""
        fragments = self.instruction.a, self.instruction.b, self.instruction.c
        return zip("ABC", fragments, self.places, strict=True)


def uses(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> list[Use]:
    """The instructions that the emitted code issues, once for each accumulator.

    Full tiles come first, and stand for the copies at the edges.
    """
    found: dict[tuple[str, str], Use] = {}
    for use in map(_use, matches_in(backends.build(kernel, sizes).body)):
        found.setdefault((use.name, use.places[-1]), use)
    return list(found.values())


def _use(match: Match) -> Use:
    fills = [fill for fill in match.fills for _ in range(fill.registers)]

    def place(registers: tuple[int, ...]) -> str:
        own = [fills[register] for register in registers]
        arrays = {a.name: 0 for fill in own for value in fill.values for a in accesses(value)}
        loads = {fill.load: 0 for fill in own if fill.load}
        words = ("from", ", ".join(arrays)), ("by", ", ".join(loads))
        return " ".join(f"{word} {names}" for word, names in words if names)

    issue = match.issues[0]
    return Use(match.instruction, (place(issue.a), place(issue.b), f"in {issue.sums[0].name}"))


def _summary(use: Use) -> str:
    m, n, k = (use.instruction.extents[axis] for axis in "mnk")
    product = f"C[{m} × {n}] += A[{m} × {k}] · B[{k} × {n}]"
    return f"`{use.name}`: a warp does {product}."


def _cell(lane: int, **attributes: object) -> Markup:
    return tag("td", lane, data_lane=lane, style=f"--xf-quad:{lane // _QUAD}", **attributes)


def _operand(letter: str, fragment: Fragment, place: str) -> Markup:
    rows, columns = (range(last + 1) for last in max(fragment.holders))

    def cell(row: int, column: int) -> Markup:
        lane, slot = fragment.holders[row, column]
        return _cell(lane, title=f"{letter}[{row}, {column}] is element {slot} of lane {lane}")

    head = tag("tr", tag("th"), (tag("th", column) for column in columns))
    body = (tag("tr", tag("th", row), (cell(row, column) for column in columns)) for row in rows)
    remark = tag("span", f"{fragment.dtype}, {fragment.slots} to a lane", cls="xf-remark")
    caption = tag("div", tag("b", letter), " ", remark, tag("div", place, cls="xf-remark"))
    return tag("div", caption, tag("table", head, body, aria_label=f"The lanes of {letter}"))


def fragments_html(use: Use) -> Markup:
    """B stands above C and A to its left, so that a row and a column meet in their sum."""
    a, b, c = (_operand(*operand) for operand in use.operands())
    lanes = (
        button(n, None, data_lane=n, style=f"--xf-quad:{n // _QUAD}", aria_label=f"Lane {n}")
        for n in range(LANES)
    )
    key = tag(
        "div",
        note("Each element shows its lane. Point at a lane to light its elements."),
        tag("div", lanes, cls="xf-lanes", data_roving=True),
    )
    return join(
        tag("style", _LIGHTS),
        tag("div", note(_summary(use))),
        tag("div", tag("div", key, b, a, c, cls="xf-fragments"), cls="xf-table"),
    )


def fragments_text(use: Use) -> str:
    """The same for a terminal."""
    lines = [_summary(use).replace("`", "")]
    for letter, fragment, place in use.operands():
        rows, columns = (range(last + 1) for last in max(fragment.holders))
        lines.append(f"The lanes of {letter} {place}".rstrip() + ":")
        lines += ["".join(f"{fragment.holders[r, c][0]:3}" for c in columns) for r in rows]
    return "\n".join(lines)
