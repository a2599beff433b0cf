"""The loop nest as boxes: plain data that the HTML, SVG and text forms all draw."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from xfbench import backends
from xfbench.errors import Error
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import Binary, Const, Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Statement
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Axis, Mode, is_hardware, is_local
from xfbench.ir.text import conditions_text
from xfbench.ir.traverse import accesses, free_variables
from xfbench.ir.tree import Nest, loop_tree, statements_in
from xfbench.lowering import emitted
from xfbench.lowering.bounds import shifted
from xfbench.lowering.program import Barrier, Commit, Wait

Kind = Literal["launch", "axis", "loop", "if", "else", "statement", "barrier", "array", "rule"]


@dataclass(frozen=True)
class Box:
    """One row of the nest, and what it holds.

    Attributes:
        names: The loops (several may share a hardware axis), or the statement, array or rule.
        text: The bounds, condition, assignment or type.
        tag: A loop's tag, or an array's address space.
        remark: A few words on what it is for.
        source: For a statement, the id of the user's statement that it was made from.
        guard: Whether it is an `if` on loops and sizes alone, with no `else`.
        lines: Its first and last line in the OpenCL.
    """

    kind: Kind
    names: tuple[str, ...] = ()
    text: str = ""
    tag: str = ""
    remark: str = ""
    source: str | None = None
    lines: tuple[int, int] | None = None
    children: tuple[Box, ...] = ()
    guard: bool = False

    @property
    def level(self) -> str:
        """The name under which the style sheet has the colours of the tag."""
        if is_hardware(self.tag):
            return "l" if is_local(self.tag) else "g"
        return Mode.ILP if self.tag == Mode.ILP_SEQ else self.tag


@dataclass(frozen=True)
class Drawing:
    """A kernel's boxes and OpenCL. With no `source`, the boxes are the loops as written."""

    boxes: tuple[Box, ...]
    source: str | None = None
    refusal: str = ""
    arguments: tuple[Box, ...] = ()


def draw(kernel: Kernel, sizes: Mapping[str, int] | None = None) -> Drawing:
    """The nest that is emitted, or the one that is written if the code generator refuses."""
    try:
        code = backends.build(kernel, _complete(kernel, sizes)).rolled()
    except Error as error:
        return replace(sketch(kernel), refusal=str(error))
    typed = (code.program.kernel.arrays.get(name, array) for name, array in kernel.arrays.items())
    drawn = tuple(_Emitted(kernel, code).boxes(code.body))
    return Drawing(drawn, code.source, arguments=_outside(typed))


def _outside(arrays: Iterable[Array]) -> tuple[Box, ...]:
    """The arrays that no launch declares."""
    return tuple(array_box(a) for a in arrays if not a.temporary or a.space == Space.GLOBAL)


def _complete(kernel: Kernel, sizes: Mapping[str, int] | None) -> dict[str, int] | None:
    if not sizes or any(name not in sizes for name in kernel.sizes):
        return None
    return {name: sizes[name] for name in kernel.sizes}


def sketch(kernel: Kernel) -> Drawing:
    """The loops as they are written. It asks nothing of isl, so it is there at once."""
    temporaries = [
        array_box(array)
        for array in kernel.arrays.values()
        if array.temporary and array.space != Space.GLOBAL
    ]
    drawn = (*temporaries, *_written(kernel, loop_tree(kernel.statements)))
    return Drawing(drawn, arguments=_outside(kernel.arrays.values()))


def walk(boxes: Iterable[Box]) -> Iterator[Box]:
    """Every box, parents first."""
    for box in boxes:
        yield box
        yield from walk(box.children)


def array_box(array: Array) -> Box:
    """The declaration of an array."""
    shape = f"[{', '.join(map(str, array.shape))}]" if array.shape else ""
    space = array.space if array.temporary or array.space != Space.GLOBAL else ""
    return Box("array", (array.name,), f"{array.dtype or ''}{shape}", space)


def _assignment(target: Expr, value: Expr) -> str:
    if isinstance(value, Binary) and value.op == "+" and value.left == target:
        return f"{target} += {value.right}"
    return f"{target} = {value}"


def _written(kernel: Kernel, body: Iterable[Nest | Statement]) -> Iterator[Box]:
    for node in body:
        if isinstance(node, Nest):
            first = statements_in(node)[0]
            inner = first.nest[first.nest.index(node.loop) + 1 :]
            mentioned = ((c.expr, free_variables(c.expr)) for c in first.constraints)
            bounds = [e for e, names in mentioned if node.loop in names and names.isdisjoint(inner)]
            yield Box(
                "loop",
                (node.loop,),
                conditions_text(bounds),
                kernel.tags.get(node.loop, ""),
                "reduction" if node.loop in first.reduction_loops else "",
                children=tuple(_written(kernel, node.body)),
            )
        elif node.kind == "assign":
            text = _assignment(node.target, node.value)
            yield Box("statement", (node.id,), text, remark=node.role, source=node.id)
        elif node.kind != "nop":
            yield Box("barrier", text="local" if node.kind == "lbarrier" else "global")


class _Emitted:
    """Turns the emitted tree into boxes, visiting nodes in the order of `Code.spans`."""

    def __init__(self, kernel: Kernel, code: emitted.Code) -> None:
        self.lowered = code.program.kernel
        self.lines = code.source.splitlines()
        self.spans = iter(code.spans)
        self.known = {statement.id for statement in kernel.statements}
        self.roles = {statement.id: statement.role for statement in self.lowered.statements}

    def boxes(self, body: Iterable[emitted.Node]) -> Iterator[Box]:
        for node in body:
            span = next(self.spans)
            if isinstance(node, emitted.Function):
                yield self.launch(node, span)
            elif isinstance(node, emitted.For):
                yield self.loop(node, span)
            elif isinstance(node, emitted.If):
                inner = tuple(self.boxes(node.body))
                guard = not (node.otherwise or accesses(node.condition))
                yield Box("if", (), str(node.condition), "", node.note, None, span, inner, guard)
                if other := tuple(self.boxes(node.otherwise)):
                    remark = "the other tiles" if "tile" in node.note else ""
                    yield Box("else", remark=remark, children=other)
            elif isinstance(node, Commit):
                yield Box("barrier", ("commit",), remark="ends a batch of copies", lines=span)
            elif isinstance(node, Wait):
                remark = f"for all batches but {node.pending}" if node.pending else "for all copies"
                yield Box("barrier", ("wait",), remark=remark, lines=span)
            elif isinstance(node, Barrier):
                remark = f"for {', '.join(node.arrays)}" if node.arrays else ""
                yield Box("barrier", text=" and ".join(node.fences), remark=remark, lines=span)
            elif isinstance(node, emitted.Assign):
                name, text = node.statement, _assignment(node.target, node.value)
                tag = "atomic" if node.atomic else "async" * node.asynchronous
                role = self.roles.get(name, "")
                yield Box("statement", (name,), text, tag, role, source_of(name, self.known), span)

    def loop(self, node: emitted.For, span: tuple[int, int]) -> Box:
        bounds = f"{node.lower} ≤ {node.loop} < {shifted(node.upper, 1)}"
        bounds += f", step {node.step}" if node.step != 1 else ""
        remark = "on the host: a launch each time" if node.mode == "host" else ""
        tag = self.lowered.tags.get(node.loop, "")
        children = tuple(self.boxes(node.body))
        return Box("loop", (node.loop,), bounds, tag, remark, None, span, children)

    def launch(self, node: emitted.Function, span: tuple[int, int]) -> Box:
        children = tuple(self.boxes(node.body))
        for axes, space in ((LOCAL_AXES, Space.PRIVATE), (GROUP_AXES, Space.LOCAL)):
            arrays = (self.lowered.arrays[name] for name in node.temporaries)
            children = (*(self.declared(a, span) for a in arrays if a.space == space), *children)
            for axis in (axis for axis in axes if axis in node.grid):
                children = (self.axis(node, axis, span, children),)
        alone = "" if node.grid else "one work item"
        return Box("launch", (node.name,), remark=alone, lines=span, children=children)

    def declared(self, array: Array, span: tuple[int, int]) -> Box:
        return replace(array_box(array), lines=self.find(rf"\b{re.escape(array.name)}\b", span))

    def axis(
        self, node: emitted.Function, axis: Axis, span: tuple[int, int], children: tuple[Box, ...]
    ) -> Box:
        loops = tuple(name for name in node.definitions if self.lowered.tags.get(name) == axis)
        kind, unit = ("group", "work-group") if axis.is_group else ("local", "work item")
        lines = self.find(rf"get_{kind}_id\({axis.number}\)", span)
        return Box("axis", loops, _count(node.grid[axis], unit), axis, "", None, lines, children)

    def find(self, pattern: str, span: tuple[int, int]) -> tuple[int, int] | None:
        numbers = range(span[0], min(span[1], len(self.lines)) + 1)
        return next(((n, n) for n in numbers if re.search(pattern, self.lines[n - 1])), None)


def _count(amount: Expr, unit: str) -> str:
    return f"{amount} {unit}{'' if amount == Const(1) else 's'}"


def source_of(lowered: str, known: Container[str]) -> str | None:
    """The user's statement that lowering made this one from. It is named after that."""
    parts = lowered.split("_")
    prefixes = ("_".join(parts[:length]) for length in range(len(parts), 0, -1))
    return next((prefix for prefix in prefixes if prefix in known), None)


def changes(kernel: Kernel) -> set[tuple[str, str]]:
    """The loops, statements, arrays and rules that the last step made or altered."""
    if not kernel.earlier:
        return set()
    before = kernel.earlier[-1]
    statements = {statement.id: statement for statement in before.statements}
    old = set(before.loops)
    loops = {
        loop
        for loop in kernel.loops
        if loop not in old
        or kernel.tags.get(loop) != before.tags.get(loop)
        or kernel.slabs.get(loop) != before.slabs.get(loop)
    }
    found = set()
    for statement in kernel.statements:
        was = statements.get(statement.id)
        if was is None or str(was) != str(statement):
            found.add(("statement", statement.id))
        if was is not None:
            loops.update(_moved(was, statement))
    found |= {("array", n) for n, array in kernel.arrays.items() if before.arrays.get(n) != array}
    found |= {("rule", n) for n, rule in kernel.rules.items() if before.rules.get(n) != rule}
    return found | {("loop", loop) for loop in loops}


def _moved(was: Statement, now: Statement) -> Iterator[str]:
    """The loops that came to a statement, changed places, or got other bounds."""
    kept = [loop for loop in now.nest if loop in was.nest]
    yield from (loop for loop in now.nest if loop not in kept)
    order = [loop for loop in was.nest if loop in kept]
    yield from (loop for loop, old in zip(kept, order, strict=True) if loop != old)
    known = {constraint.expr for constraint in was.constraints}
    for constraint in now.constraints:
        if constraint.expr not in known and was.nest == now.nest:
            names = free_variables(constraint.expr)
            yield from [loop for loop in now.nest if loop in names][-1:]


def heading(box: Box) -> str:
    """A box's row as plain text, without its tag and remark."""
    names = ", ".join(box.names)
    return {
        "launch": f"launch {names}",
        "axis": f"{names}: {box.text}" if names else box.text,
        "loop": f"for {box.text or names}",
        "if": f"if {box.text}",
        "else": "else",
        "statement": box.text,
        "barrier": names or f"barrier ({box.text})",
        "array": f"{names}: {box.text}",
        "rule": box.text,
    }[box.kind]


def as_text(boxes: Iterable[Box], indent: str = "") -> str:
    """The boxes as indented lines."""
    lines = []
    for box in boxes:
        tag, remark = f"  [{box.tag}]" * bool(box.tag), f"  # {box.remark}" * bool(box.remark)
        lines.append(indent + heading(box) + tag + remark)
        if box.children:
            lines.append(as_text(box.children, indent + "  "))
    return "\n".join(lines)
