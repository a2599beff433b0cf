"""The text of the emitted tree, with the lines of each node."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from xfbench.backends.opencl.atomics import atomic_update
from xfbench.backends.opencl.names import identifiers
from xfbench.backends.opencl.scalars import Scalars
from xfbench.backends.opencl.syntax import PRECEDENCE, Extrema
from xfbench.backends.opencl.vectors import Vectors
from xfbench.ir.affine import integer_value, interval
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Const, Expr, Var
from xfbench.ir.traverse import free_variables, substitute
from xfbench.ir.types import DType
from xfbench.lowering.bounds import shifted
from xfbench.lowering.emitted import (
    Assign,
    Code,
    For,
    Function,
    If,
    IndexType,
    Node,
    Unrolled,
    walk,
)
from xfbench.lowering.memory import c_dimensions, packable, vector_widths
from xfbench.lowering.program import Barrier, Program
from xfbench.lowering.ranges import size_factors, size_ranges


class _Printer:
    def __init__(
        self, program: Program, body: tuple[Node, ...], index: str, factors: Mapping[str, int]
    ) -> None:
        kernel = self.kernel = program.kernel
        functions = [node.name for node in walk(body) if isinstance(node, Function)]
        self.names = identifiers(
            [*kernel.sizes, *kernel.scalars, *kernel.arrays, *kernel.loops, *functions]
        )
        self.scalars = Scalars(kernel, self.names, DType(index))
        self.scalars.ranges.update(size_ranges(kernel))
        self.factors = {**size_factors(kernel), **factors}
        self.index = self.scalars.helpers.c_type(self.scalars.index)
        self.written = {statement.target.name for statement in kernel.statements}
        self.lines: list[str] = []
        self.spans: list[tuple[int, int]] = []
        self.depth = 0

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
                elif isinstance(node, Barrier):
                    self.barrier(node)
                else:
                    self.assign(node)

    def barrier(self, node: Barrier) -> None:
        fences = " | ".join(f"CLK_{space.upper()}_MEM_FENCE" for space in node.fences)
        note = ", ".join(self.names[array] for array in node.arrays)
        self.line(f"barrier({fences});" + (f"  // for {note}" if note else ""))

    def assign(self, node: Assign) -> None:
        scalars, target, value = self.scalars, node.target, node.value
        if node.atomic and self.kernel.arrays[target.name].space != Space.PRIVATE:
            for line in atomic_update(scalars, target, value):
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
            (statement,) = node.body
            assert isinstance(statement, Assign)
            vectors = Vectors(self.scalars, node.loop, node.values(), self.factors)
            self.line(vectors.assign(statement.target, statement.value))
            self.spans.append((len(self.lines), len(self.lines)))
        else:
            self.plain_loop(node)

    def host_loop(self, node: For) -> None:
        name, first, last = (
            self.names[node.loop],
            self.comment(node.lower),
            self.comment(node.upper),
        )
        self.line(f"// The host launches what follows for {name} = {first} .. {last}.")
        self.nodes(node.body)
        self.line(f"// End of the host's loop over {name}.")
        self.line("")

    def plain_loop(self, node: For) -> None:
        name = self.names[node.loop]
        start = self.scalars.value(node.lower).code
        bound = self.scalars.limit if self.scalars.ranges[node.loop][0] >= 0 else self.scalars.value
        stop = bound(shifted(node.upper, 1)).within(PRECEDENCE["<<"])
        advance = f"++{name}" if node.step == 1 else f"{name} += {node.step}"
        if node.mode == "unrolled":
            self.line("#pragma unroll")
        opening = f"for ({self.index} {name} = {start}; {name} < {stop}; {advance}) {{"
        outer, copy = self.scalars.counters, f"xb_opaque_{name}"
        if node.opaque_in:
            register = "r" if self.scalars.index == "int32" else "l"
            opening += f' {self.index} {copy} = {name}; asm("" : "+{register}"({copy}));'
            own = {array: {**outer.get(array, {}), node.loop: copy} for array in node.opaque_in}
            self.scalars.counters = {**outer, **own}
        with self.block(opening):
            self.nodes(node.body)
        self.scalars.counters = outer

    def comment(self, expr: Expr) -> str:
        """`expr` in the kernel language, with OpenCL's names."""
        return str(substitute(expr, {name: Var(self.names[name]) for name in free_variables(expr)}))

    def parameter(self, name: str, alone: bool) -> str:
        scalars, array = self.scalars, self.kernel.arrays.get(name)
        c_type = scalars.helpers.c_type(self.kernel.types.get(name, scalars.index))
        if array is None:
            return f"{c_type} const {self.names[name]}"
        const = "" if name in self.written or array.space == Space.CONSTANT else " const"
        return f"__{array.space} {c_type}{const} *{'restrict ' * alone}{self.names[name]}"

    def temporary(self, name: str, lanes: Mapping[str, int]) -> str:
        array, dtype = self.kernel.arrays[name], self.kernel.types[name]
        dimensions, c_type = c_dimensions(array), self.scalars.helpers.c_type(dtype)
        if dimensions is None:
            dimensions = [max(integer_value(array.strides()[1]) or 1, 1)]
        if name in self.scalars.packed:
            c_type += str(dimensions.pop())
        text = f"{c_type} {self.names[name]}" + "".join(f"[{length}]" for length in dimensions)
        # Knowing a local tile's alignment lets a compiler merge the loads of neighbours.
        alignment = max(
            lanes.get(name, 0) * np.dtype(dtype).itemsize, 16 * (array.space == Space.LOCAL)
        )
        if dimensions and alignment and name not in self.scalars.packed:
            text += f" __attribute__((aligned({alignment})))"
        return f"__local {text};" if array.space == Space.LOCAL else f"{text};"

    def function(self, node: Function) -> None:
        hints = node.hints
        groups, items = (", ".join(map(self.comment, part)) for part in node.shape())
        self.line(f"// Launched as [{groups}] work-groups of [{items}] work items.")
        shape = [integer_value(node.grid.get(axis, Const(1))) for axis in hints.local_axes]
        required = f" __attribute__((reqd_work_group_size({', '.join(map(str, shape))})))"
        self.line("__kernel" + ("" if None in shape else required))
        parameters = [self.parameter(name, name in hints.restrict) for name in node.parameters]
        for line in _wrapped(f"void {self.names[node.name]}(", parameters or ["void"]):
            self.line(line)
        first, self.scalars.extrema = len(self.lines), Extrema(hints.opaque_extrema)
        self.scalars.local_axes = hints.local_axes
        with self.block("{" if hints.contraction else '{ _Pragma("OPENCL FP_CONTRACT OFF")'):
            self.declarations(node)
            self.nodes(node.body)
        if self.scalars.extrema.needs_zero:
            self.lines[first] += " int const xb_zero = get_global_offset(0);"
        self.line("")

    def declare(self, text: str, name: str, function: Function) -> None:
        if name in function.hints.escaping:
            own, array = self.names[name], self.kernel.arrays.get(name)
            space = array.space if array else Space.PRIVATE
            text += f" __{space} void *volatile xb_address_{own} = &{own};"
        self.line(text)

    def declarations(self, node: Function) -> None:
        scalars, start = self.scalars, len(self.lines)
        lanes = vector_widths(node)
        scalars.packed = packable(self.kernel, node)
        for name in node.temporaries:
            self.declare(self.temporary(name, lanes), name, node)
        for axis, count in node.grid.items():
            scalars.ranges[axis] = 0, interval(count, scalars.ranges)[1] - 1
        for loop, value in node.definitions.items():
            text = scalars.value(value).code
            text = text.removeprefix(f"({self.index}) ") if isinstance(value, Var) else text
            kind = " volatile" if loop in node.hints.volatile else " const"
            kind *= loop not in node.hints.escaping
            self.declare(f"{self.index}{kind} {self.names[loop]} = {text};", loop, node)
            scalars.ranges[loop] = interval(value, scalars.ranges)
        if len(self.lines) > start:
            self.line("")


def _wrapped(opening: str, parameters: list[str]) -> list[str]:
    whole = f"{opening}{', '.join(parameters)})"
    if len(whole) <= 96:
        return [whole]
    lines = [opening]
    for parameter in parameters:
        if len(lines) == 1 or len(lines[-1]) + len(parameter) > 90:
            lines.append("   ")
        lines[-1] += f" {parameter},"
    return [*lines[:-1], f"{lines[-1][:-1]})"]


def print_code(
    program: Program,
    body: tuple[Node, ...],
    index_type: IndexType = "int64",
    factors: Mapping[str, int] | None = None,
) -> Code:
    """The OpenCL text of `body`, which is the emitted tree of `program`.

    With `factors`, the text holds only where each of those sizes is a multiple of its factor.
    """
    printer = _Printer(program, body, index_type, factors or {})
    printer.nodes(body)
    helpers = printer.scalars.helpers
    head = [f"#pragma OPENCL EXTENSION {extension} : enable" for extension in helpers.extensions]
    head += helpers.definitions.values()
    head += [""] * bool(head)
    spans = tuple((first + len(head), last + len(head)) for first, last in printer.spans)
    source = "\n".join([*head, *printer.lines] if body else ["// There is nothing to run.", ""])
    extensions = tuple(helpers.extensions)
    return Code(program, body, source, spans, index_type, factors or {}, printer.names, extensions)
