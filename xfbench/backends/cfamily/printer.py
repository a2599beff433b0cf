"""The text of the emitted tree, with the lines of each node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace

from xfbench.backends.cfamily.copies import FIRST_CAPABILITY, copy_lines, fence_line
from xfbench.backends.cfamily.dialect import Dialect
from xfbench.backends.cfamily.helpers import Helpers
from xfbench.backends.cfamily.ptx import has_capability, match_lines
from xfbench.backends.cfamily.scalars import Scalars
from xfbench.backends.cfamily.shuffles import Registers
from xfbench.backends.cfamily.steady import is_shared, steady_state
from xfbench.backends.cfamily.syntax import PRECEDENCE, Extrema
from xfbench.ir.affine import integer_value, interval
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, Expr, Var
from xfbench.ir.instructions import INSTRUCTIONS
from xfbench.ir.tags import GROUP_AXES, Axis
from xfbench.ir.traverse import free_variables, substitute
from xfbench.ir.types import DType
from xfbench.lowering.bounds import shifted
from xfbench.lowering.emitted import (
    Assign,
    Code,
    Exchange,
    For,
    Function,
    If,
    IndexType,
    Items,
    Match,
    Node,
    Unrolled,
    walk,
)
from xfbench.lowering.memory import c_dimensions, local_alignments, packable, vector_widths
from xfbench.lowering.program import Barrier, Commit, Program, Wait
from xfbench.lowering.ranges import size_factors, size_ranges

_SIDE_EFFECT = '__asm__ volatile("");'


class Printer:
    """Prints `body`, which is the emitted tree of `program`.

    With `factors`, the text holds only where each of those sizes is a multiple of its factor.
    """

    def __init__(
        self,
        dialect: Dialect,
        program: Program,
        body: tuple[Node, ...],
        index_type: IndexType,
        factors: Mapping[str, int],
    ) -> None:
        kernel = self.kernel = program.kernel
        functions = [node.name for node in walk(body) if isinstance(node, Function)]
        self.names = dialect.identifiers(
            [*kernel.sizes, *kernel.scalars, *kernel.arrays, *kernel.loops, *functions]
        )
        self.dialect, self.helpers = dialect, Helpers(dialect)
        index, known = DType(index_type), {**size_factors(kernel), **factors}
        self.scalars = Scalars(kernel, self.names, index, self.helpers, known, size_ranges(kernel))
        self.index = self.helpers.c_type(index)
        self.written = kernel.written
        self.blank = Code(program, body, "", (), index_type, factors, self.names, ())
        self.lines: list[str] = []
        self.spans: list[tuple[int, int]] = []
        self.depth = 0
        self.registers: Registers | None = None
        #: The variables in scope that are the same for all work items of a group.
        self.shared: set[str] = set()
        self.alignments: dict[str, int] = {}

    def code(self) -> Code:
        """The text, after the extensions and helpers that it needs."""
        self.nodes(self.blank.body)
        extensions = tuple(self.helpers.extensions)
        head = [*map(self.dialect.enable.format, extensions), *self.helpers.definitions.values()]
        self.insert([*self.dialect.head(self.helpers), *head], 0, 0)
        source = "\n".join(self.lines or ["// There is nothing to run.", ""])
        return replace(self.blank, source=source, spans=tuple(self.spans), extensions=extensions)

    def insert(self, lines: list[str], place: int, first_span: int) -> None:
        """Put a paragraph at `place`, ahead of the nodes from number `first_span` on."""
        lines = [*lines, ""] if lines else []
        self.lines[place:place] = lines
        moved = self.spans[first_span:]
        self.spans[first_span:] = [(first + len(lines), last + len(lines)) for first, last in moved]

    def line(self, text: str) -> None:
        self.lines.append("  " * self.depth + text if text else "")

    @contextmanager
    def block(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.line(opening)
        self.depth += 1
        yield
        self.depth -= 1
        if closing:
            self.line(closing)

    @contextmanager
    def spanning(self) -> Iterator[None]:
        """Record the lines printed inside as those of the next node."""
        number, first = len(self.spans), len(self.lines) + 1
        self.spans.append((first, first))
        yield
        last = len(self.lines) - (self.lines[-1] == "")
        self.spans[number] = min(first, last), last

    def nodes(self, body: Iterable[Node]) -> None:
        for node in body:
            with self.spanning():
                if isinstance(node, Function):
                    self.function(node)
                elif isinstance(node, For):
                    self.loop(node)
                elif isinstance(node, Unrolled):
                    self.nodes(node.body)
                elif isinstance(node, If):
                    self.branch(node)
                elif isinstance(node, Commit | Wait):
                    self.fence(node)
                elif isinstance(node, Barrier):
                    self.barrier(node)
                elif isinstance(node, Items):
                    self.items(node)
                elif isinstance(node, Exchange):
                    for line in self.registers.lines(self.scalars, node) if self.registers else ():
                        self.line(line)
                    self.nodes(node.body)
                else:
                    with self.unless_copied(node):
                        self.assign(node)

    @contextmanager
    def unless_copied(self, node: Assign | For) -> Iterator[None]:
        """The lines printed inside are for devices that cannot make `node` in the background."""
        lines = copy_lines(self.scalars, node)
        for line in lines and [has_capability(self.helpers, FIRST_CAPABILITY), *lines, "#else"]:
            self.line(line)
        yield
        if lines:
            self.line("#endif")

    def fence(self, node: Commit | Wait) -> None:
        if self.dialect.capability:
            for line in (
                has_capability(self.helpers, FIRST_CAPABILITY),
                fence_line(node),
                "#endif",
            ):
                self.line(line)

    def items(self, node: Items) -> None:
        """Work items that run at once need no loop."""
        self.nodes(node.body)

    def barrier(self, node: Barrier) -> None:
        if self.registers and self.registers.held.spares(node):
            return
        note = ", ".join(self.names[array] for array in node.arrays)
        self.line(self.dialect.barrier(node.fences) + (f"  // for {note}" if note else ""))

    def assign(self, node: Assign) -> None:
        scalars, target, value = self.scalars, node.target, node.value
        if node.atomic and self.kernel.arrays[target.name].space != Space.PRIVATE:
            for line in self.dialect.atomic(scalars, target, value):
                self.line(line)
            return
        self.line(scalars.assignment(target, value))

    def branch(self, node: If, opening: str = "if") -> None:
        note = f"  // {node.note}" if node.note else ""
        opening += f" ({self.scalars.value(node.condition).code}) {{{note}"
        with self.block(opening, "" if node.otherwise else "}"):
            self.nodes(node.body)
        if len(node.otherwise) == 1 and isinstance(node.otherwise[0], If):
            with self.spanning():
                self.branch(node.otherwise[0], "} else if")
        elif node.otherwise:
            with self.block("} else {"):
                self.nodes(node.otherwise)

    def loop(self, node: For) -> None:
        ranges = self.scalars.ranges
        ranges[node.loop] = interval(node.lower, ranges)[0], interval(node.upper, ranges)[1]
        if node.mode == "host":
            self.host_loop(node)
        elif node.mode == "vector":
            with self.unless_copied(node):
                self.line(self.dialect.vector(self.scalars, node))
            self.spans.append((len(self.lines), len(self.lines)))
        elif node.match:
            for line in self.instruction(node.match):
                self.line(line)
            self.line("#else")
            self.plain_loop(node)
            self.line("#endif")
        else:
            self.plain_loop(node)

    def instruction(self, match: Match) -> list[str]:
        """The test for the devices that have it, and its lines."""
        test = has_capability(self.helpers, INSTRUCTIONS[match.instruction].capability)
        return [test, *match_lines(self.scalars, match)]

    def host_loop(self, node: For) -> None:
        name, first, last = map(self.comment, (Var(node.loop), node.lower, node.upper))
        step = f" in steps of {node.step}" * (node.step != 1)
        self.line(f"// The host launches what follows for {name} = {first} .. {last}{step}.")
        self.nodes(node.body)
        self.line(f"// End of the host's loop over {name}.")
        self.line("")

    def plain_loop(self, node: For) -> None:
        name = self.names[node.loop]
        start, positive = (
            self.scalars.bound(node.lower).code,
            self.scalars.ranges[node.loop][0] >= 0,
        )
        stop = self.scalars.bound(shifted(node.upper, 1), positive).within(PRECEDENCE["<<"])
        advance = f"++{name}" if node.step == 1 else f"{name} += {node.step}"
        if node.mode == "unrolled":
            self.line("#pragma unroll")
        outer = self.shared
        if all(is_shared(end, outer) for end in (node.lower, node.upper)):
            self.shared = outer | {node.loop}
            if steady := self.dialect.capability and steady_state(self.kernel, node, self.shared):
                spans, reached = len(self.spans), f"xb_reached{len(self.lines)}"
                test = f"{name} < {stop} && {self.scalars.value(steady.condition).code}"
                self.line(f"{self.index} {reached} = {start};")
                self.line(has_capability(self.helpers, FIRST_CAPABILITY))
                self.repeated(node, f"{start}; {test}; {advance}, {reached} = {name}", steady.body)
                self.line("#endif")
                del self.spans[spans:]
                start = reached
        self.repeated(node, f"{start}; {name} < {stop}; {advance}", node.body)
        self.shared = outer

    def repeated(self, node: For, head: str, body: Iterable[Node]) -> None:
        name = self.names[node.loop]
        opening = f"for ({self.index} {name} = {head}) {{"
        if node.scalar:
            opening = f'_Pragma("clang loop vectorize(disable)") {opening}'
        if node.in_order:
            opening += f" {_SIDE_EFFECT}"
        outer, copy = self.scalars.counters, f"xb_opaque_{name}"
        if node.opaque_in:
            register = "r" if self.scalars.index == "int32" else "l"
            opening += f' {self.index} {copy} = {name}; asm("" : "+{register}"({copy}));'
            own = {array: {**outer.get(array, {}), node.loop: copy} for array in node.opaque_in}
            self.scalars.counters = {**outer, **own}
        with self.block(opening):
            self.nodes(body)
        self.scalars.counters = outer

    def comment(self, expr: Expr) -> str:
        """`expr` in the kernel language, with the names of the code."""
        return str(substitute(expr, {name: Var(self.names[name]) for name in free_variables(expr)}))

    def parameter(self, name: str, alone: bool) -> str:
        array = self.kernel.arrays.get(name)
        dtype = self.kernel.types.get(name, self.scalars.index)
        if array is None:
            return f"{self.helpers.c_type(dtype.arithmetic)} const {self.names[name]}"
        c_type = self.helpers.c_type(dtype)
        const = "" if name in self.written or array.space == Space.CONSTANT else " const"
        restrict = f"{self.dialect.restrict} " if alone else ""
        return f"{self.dialect.spaces[array.space]}{c_type}{const} *{restrict}{self.names[name]}"

    def temporary(self, name: str, lanes: Mapping[str, int]) -> str:
        array = self.kernel.arrays[name]
        dimensions, c_type = c_dimensions(array), self.helpers.c_type(array.dtype)
        if dimensions is None:
            dimensions = [max(integer_value(array.strides()[1]) or 1, 1)]
        if name in self.scalars.packed:
            c_type = self.helpers.vector_type(array.dtype, dimensions.pop())
        text = f"{c_type} {self.names[name]}" + "".join(f"[{length}]" for length in dimensions)
        alignment = max(lanes.get(name, 0) * array.dtype.itemsize, self.alignments.get(name, 0))
        if dimensions and alignment and name not in self.scalars.packed:
            text += f" __attribute__((aligned({alignment})))"
        return f"{self.dialect.spaces[array.space]}{text};"

    def function(self, node: Function) -> None:
        groups, items = (", ".join(map(self.comment, part)) for part in node.shape())
        self.line(f"// Launched as [{groups}] work-groups of [{items}] work items.")
        if not node.sub_groups or node.hints.local_axes[0] != Axis.L0:
            self.definition(node)
        elif opening := self.dialect.with_shuffles(self.helpers, node.sub_groups.size):
            # Each node gets the lines of the form that every device can run.
            spans = len(self.spans)
            self.lines += opening
            self.in_registers(Registers(self.kernel, node, node.sub_groups))
            del self.spans[spans:]
            self.line("#else")
            self.definition(node)
            self.line("#endif")
        else:
            self.in_registers(Registers(self.kernel, node, node.sub_groups))
        self.line("")

    def in_registers(self, registers: Registers) -> None:
        """The definition of a function whose sub-groups hold some of its arrays."""
        plain, copies, node = (
            (self.kernel, self.names, self.scalars),
            registers.copies,
            registers.function,
        )
        self.kernel = replace(self.kernel, arrays={**self.kernel.arrays, **registers.arrays})
        self.names = self.names | {
            n: f"xb_got{k}_{self.names[of]}" for n, (of, k) in copies.items()
        }
        self.scalars = replace(self.scalars, kernel=self.kernel, names=self.names)
        self.registers, body = registers, tuple(map(registers.rewritten, node.body))
        self.definition(replace(node, body=body, temporaries=(*node.temporaries, *copies)))
        self.registers, (self.kernel, self.names, self.scalars) = None, plain

    def definition(self, node: Function) -> None:
        hints, held = node.hints, self.registers.arrays if self.registers else {}
        shape = [integer_value(node.grid.get(axis, ONE)) for axis in hints.local_axes]
        constants = [length for length in shape if length is not None]
        self.line(self.dialect.entry(constants if constants == shape else None))
        parameters = [self.parameter(name, name in hints.restrict) for name in node.parameters]
        for line in wrapped(f"void {self.names[node.name]}(", parameters or ["void"]):
            self.line(line)
        scalars = self.scalars
        self.alignments = local_alignments(self.kernel, node)
        self.shared = {*node.parameters, *GROUP_AXES, *node.definitions} - node.local_loops()
        scalars.used, scalars.packed = set(), packable(self.kernel, node).difference(held)
        scalars.extrema, scalars.local_axes = Extrema(hints.opaque_extrema), hints.local_axes
        for axis, count in node.grid.items():
            scalars.ranges[axis] = 0, interval(count, scalars.ranges)[1] - 1
        scalars.ranges |= {
            n: interval(value, scalars.ranges) for n, value in node.definitions.items()
        }
        with self.block("{" if hints.contraction else f"{{ {self.dialect.uncontracted}"):
            start, first_span = len(self.lines), len(self.spans)
            scalars.volatile_ids = bool(hints.volatile)
            self.nodes(node.body)
            scalars.volatile_ids = False
            self.insert([f"  {line}" for line in self.declarations(node)], start, first_span)
        if not hints.early_exit:
            self.lines[start - 1] += f" {_SIDE_EFFECT}"
        if scalars.extrema.needs_zero:
            self.lines[start - 1] += f" int const xb_zero = {self.dialect.opaque_zero};"

    def declarations(self, node: Function) -> Iterator[str]:
        """The temporaries, and those loops on hardware axes that the body has turned out to use."""
        lanes, hints = vector_widths(node), node.hints
        texts = {name: self.temporary(name, lanes) for name in node.temporaries}
        # A shuffle also moves what nobody reads, and nobody may have written.
        for name in self.registers.held.owners if self.registers else ():
            texts[name] = texts[name].removesuffix(";") + " = {0};"
        for loop, value in node.definitions.items():
            if loop in self.scalars.used:
                kind = " volatile" if loop in hints.volatile else " const"
                start = f"{self.index}{'' if loop in hints.escaping else kind} {self.names[loop]}"
                texts[loop] = f"{start} = {self.scalars.loose(value).code};"
        for name, text in texts.items():
            if name in hints.escaping:
                own, array = self.names[name], self.kernel.arrays.get(name)
                space = self.dialect.spaces[array.space if array else Space.PRIVATE]
                text += f" {space}void *volatile xb_address_{own} = &{own};"
            yield text


def wrapped(opening: str, parameters: list[str]) -> list[str]:
    """The lines of a function's head."""
    whole = f"{opening}{', '.join(parameters)})"
    if len(whole) <= 96:
        return [whole]
    lines = [opening]
    for parameter in parameters:
        if len(lines) == 1 or len(lines[-1]) + len(parameter) > 90:
            lines.append("   ")
        lines[-1] += f" {parameter},"
    return [*lines[:-1], f"{lines[-1][:-1]})"]
