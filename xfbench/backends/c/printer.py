"""The whole kernel as one C function: host loops, loops over groups and loops over work items."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields, replace
from functools import reduce
from operator import mul

from xfbench.backends.c.cutting import is_plain
from xfbench.backends.c.dialect import C11, includes
from xfbench.backends.c.names import function_name
from xfbench.backends.c.scalars import CScalars
from xfbench.backends.c.signature import Signature
from xfbench.backends.c.vectors import in_pieces
from xfbench.backends.cfamily.printer import Printer, wrapped
from xfbench.backends.cfamily.syntax import PRECEDENCE, UNARY
from xfbench.backends.fit import buffers_of
from xfbench.errors import CodegenError
from xfbench.ir.affine import Interval, integer_value, interval
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, ZERO, Expr, Var, compare, extremum
from xfbench.ir.kernel import fresh_name
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, Axis
from xfbench.ir.traverse import free_variables
from xfbench.ir.types import DType
from xfbench.lowering.emitted import (
    Assign,
    Code,
    For,
    Function,
    IndexType,
    Items,
    Node,
    expressions_in,
    walk,
)
from xfbench.lowering.memory import packable
from xfbench.lowering.program import Barrier, Program


def print_code(
    program: Program,
    body: tuple[Node, ...],
    index_type: IndexType = "int64",
    factors: Mapping[str, int] | None = None,
) -> Code:
    """The C text of `body`, which is the emitted tree of `program`. It counts on no alignment."""
    return CPrinter(program, body, index_type).code()


def parameters_of(code: Code) -> list[str]:
    """What the function takes: sizes, scalars, arguments, and then its temporaries."""
    kernel, buffers = code.program.kernel, buffers_of(code)
    return [*kernel.sizes, *kernel.scalars, *sorted(buffers, key=lambda n: buffers[n].temporary)]


class CPrinter(Printer):
    """With a `signature`, it prints the function for a user's program.

    Attributes:
        prototype: After `code`, the lines that declare the function.
    """

    def __init__(
        self,
        program: Program,
        body: tuple[Node, ...],
        index_type: IndexType,
        signature: Signature | None = None,
    ) -> None:
        super().__init__(C11, program, body, index_type, {})
        self.exported = signature is not None
        self.signature = given = signature or Signature(function_name(self.kernel.name))
        fixed = {*given.parameters, *given.externs}
        taken = {*self.names.values(), *fixed}
        for name, text in self.names.items():
            self.names[name] = given.names.get(name) or (
                fresh_name(text, taken) if text in fixed else text
            )
        base = {field.name: getattr(self.scalars, field.name) for field in fields(self.scalars)}
        #: What stands for each variable at the present place.
        self.places = self.names | {str(axis): "0" for axis in HARDWARE_AXES}
        base |= {"names": self.places, "nested": given.nested, "types": given.types}
        self.scalars = CScalars(**base)
        for name, dtype in given.types.items():
            low, high = self.scalars.ranges[name]
            self.scalars.ranges[name] = max(low, dtype.range[0]), min(high, dtype.range[1])
        self.prototype: list[str] = []
        self._function = Function("", {}, {}, (), (), ())
        self._in_items = False

    def code(self) -> Code:
        given, buffers = self.signature, buffers_of(self.blank)
        scratch = [name for name in buffers if self.exported and buffers[name].temporary]
        kind, result = given.result or ("void", "")
        known = {*given.names, *scratch, result}
        others = [name for name in parameters_of(self.blank) if name not in known]
        self.lines, self.depth = ["{"], 1
        for name in filter(None, [result]):
            self.line(f"{kind} {self.names[name]} = 0;")
        self._assert_assumptions()
        self._allocate(scratch)
        self.nodes(self.blank.body)
        for name in scratch:
            self.line(f"free({self.names[name]});")
        for name in filter(None, [result]):
            self.line(f"return {self.names[name]};")

        def opening(restrict: str) -> list[str]:
            declared = [text.format(restrict) for text in given.parameters.values()]
            declared += [self.parameter(name, bool(restrict)) for name in others]
            return wrapped(f"{kind} {given.name}(", declared or ["void"])

        words = set(re.findall(r"\w+", re.sub("//.*", "", "\n".join(self.lines))))
        taken = (*given.parameters, *map(self.names.get, others))
        unused = "".join(f" (void) {name};" for name in taken if name not in words)
        self.prototype = opening("")
        self.put([f" {unused}"] * bool(unused), 1, 0)
        self.put(opening("restrict "), 0, 0)
        self.insert(list(given.externs.values()), 0, 0)
        self.insert(list(self.helpers.definitions.values()), 0, 0)
        self.insert(includes("\n".join(self.lines)), 0, 0)
        source = "\n".join([*self.lines, "}", ""])
        return replace(self.blank, source=source, spans=tuple(self.spans))

    def _assert_assumptions(self) -> None:
        """That a size is not negative goes without saying."""
        for fact in (c.expr for c in self.kernel.assumptions if self.exported):
            names = sorted(free_variables(fact))
            if names and fact != compare(Var(names[0]), ">=", 0):
                # The ranges come from the assumptions, and would make them vanish.
                types = (self.signature.types.get(name, self.scalars.index) for name in names)
                ranges = dict[str, Interval](zip(names, (t.range for t in types), strict=True))
                self.line(f"assert({replace(self.scalars, ranges=ranges).value(fact).code});")
        for name, value in self.kernel.fixed.items():
            if name in self.signature.parameters and type(value) is int:
                self.line(f"assert({name} == {value});")

    def _wide(self) -> CScalars:
        """Prints in 64 bits, for the products of sizes that the audited tree does not have."""
        assert isinstance(self.scalars, CScalars)
        own = dict.fromkeys((*self.kernel.sizes, *self.kernel.loops), self.scalars.index)
        return replace(self.scalars, index=DType.INT64, types=own | {**self.signature.types})

    def _allocate(self, scratch: Sequence[str]) -> None:
        wide = self._wide()
        for name in scratch:
            array, own = self.kernel.arrays[name], self.names[name]
            c_type = self.helpers.c_type(array.dtype)
            length = wide.value(extremum("max", [array.strides()[1], ONE]))
            size = f"sizeof({c_type}) * {length.within(UNARY)}"
            self.line(f"{c_type} *restrict {own} = malloc({size});")
            self.line(f"if (!{own}) abort();")

    def put(self, lines: Iterable[str], place: int, first_span: int) -> None:
        """As `insert`, with no empty line after."""
        self.lines[place:place] = lines = list(lines)
        moved = self.spans[first_span:]
        self.spans[first_span:] = [(first + len(lines), last + len(lines)) for first, last in moved]

    def line(self, text: str) -> None:
        for each in text.split("\n"):
            super().line(each)

    def barrier(self, node: Barrier) -> None:
        note = ", ".join(self.names[array] for array in node.arrays)
        self.line("// barrier" + (f" for {note}" if note else ""))

    def assign(self, node: Assign) -> None:
        if self._function.item_axes() and not self._in_items:
            raise CodegenError("A statement is in no loop over work items. Please report this.")
        is_alone = all(self._function.grid.get(axis, ONE) == ONE for axis in GROUP_AXES)
        super().assign(replace(node, atomic=False) if is_alone else node)

    def host_loop(self, node: For) -> None:
        self.plain_loop(node)

    def plain_loop(self, node: For) -> None:
        if node.mode == "unrolled":
            self.line(f"#pragma GCC unroll {max(len(node.values()), 1)}")
        super().plain_loop(replace(node, mode="plain"))

    def function(self, node: Function) -> None:
        scalars, self._function = self.scalars, node
        scalars.packed = packable(self.kernel, node) - in_pieces(node)
        for axis, count in node.grid.items():
            scalars.ranges[axis] = 0, interval(count, scalars.ranges)[1] - 1
        scalars.ranges |= {n: interval(e, scalars.ranges) for n, e in node.definitions.items()}
        groups = [a for a in reversed(GROUP_AXES) if node.grid.get(a, ONE) != ONE]
        lengths = (node.grid[axis] for axis in node.item_axes())
        unsure = [compare(n, ">", ZERO) for n in lengths if (integer_value(n) or 0) <= 0]
        inside = {
            n for each in walk(node.body) if isinstance(each, Items) for n in each.temporaries
        }
        own = [name for name in node.temporaries if name not in inside]
        shared = [name for name in node.definitions if name not in node.item_loops()]
        with ExitStack() as stack:
            if unsure:
                tests = " && ".join(scalars.value(test).code for test in unsure)
                stack.enter_context(self.block(f"if ({tests}) {{"))
            elif not groups and (own or shared) and self.blank.body != (node,):
                stack.enter_context(self.block("{"))
            if groups:
                self.line(f"#pragma omp parallel for{self._clauses(node, groups)}")
            with self._over(groups, node.body, shared, map(self._lasting, own)):
                self.nodes(node.body)

    def _clauses(self, node: Function, groups: Sequence[Axis]) -> str:
        """Groups are dealt out as threads come free, if a loop is longer in some than in others."""
        collapse = f" collapse({len(groups)})" * (len(groups) > 1)
        varying, ranges = {*groups, *node.definitions}, self.scalars.ranges

        def is_uneven(loop: For) -> bool:
            length = loop.upper - loop.lower
            is_tile = loop.loop in self.kernel.tags or interval(length, ranges)[1] < math.inf
            return not is_tile and not varying.isdisjoint(free_variables(length))

        if not any(isinstance(each, For) and is_uneven(each) for each in walk(node.body)):
            return collapse
        # Some hundreds of chunks even the load out, and cost little if the groups are small.
        chunk = extremum("max", [reduce(mul, map(node.grid.__getitem__, groups)) // 512, ONE])
        return f"{collapse} schedule(dynamic, {self._wide().bound(chunk).code})"

    def _lasting(self, name: str) -> str:
        """Declares a temporary of the group. A private one gets a copy for each work item."""
        text, own = self.temporary(name, {}), self.names[name]
        if self.kernel.arrays[name].space != Space.PRIVATE:
            return text.replace("aligned(16)", "aligned(64)")
        counts = (self._function.grid[axis] for axis in self._function.item_axes())
        copies = "".join(f"[{self.scalars.value(count).code}]" for count in counts)
        return re.sub(rf" {own}(?=[\[;])", f" {own}{copies}", text)

    def items(self, node: Items) -> None:
        function = self._function
        arrays = any(self.kernel.arrays[name].shape for name in node.temporaries)
        declared = [self.temporary(name, {}) for name in node.temporaries]
        simd = is_plain(node) and not arrays
        self._in_items = True
        with self._over(function.item_axes(), node.body, function.item_loops(), declared, simd):
            self._name_copies(node.temporaries)
            self.nodes(node.body)
        self._in_items = False
        self._name_copies()

    def _name_copies(self, own: Sequence[str] = ()) -> None:
        """Between the stretches the ids are 0: a value that is read there is the same for all."""
        function = self._function
        item = "".join(f"[{self.places[axis]}]" for axis in function.item_axes())
        for name in function.temporaries:
            is_copied = self.kernel.arrays[name].space == Space.PRIVATE and name not in own
            self.places[name] = self.names[name] + item * is_copied

    @contextmanager
    def _over(
        self,
        axes: Sequence[Axis],
        body: Sequence[Node],
        loops: Sequence[str],
        declared: Iterable[str],
        simd: bool = False,
    ) -> Iterator[None]:
        """A nest over `axes`, in which those `loops` that `body` uses are defined."""
        function = self._function
        scalars, counters = self.scalars, self._counters(axes, body, loops)
        with ExitStack() as stack:
            for axis in axes:
                name = self.names.get(counters.get(axis, ""), f"xb_{axis[0]}{axis.number}")
                stop = scalars.bound(function.grid[axis], True).within(PRECEDENCE["<<"])
                if simd and axis == axes[-1]:
                    self.line("#pragma omp simd")
                opening = f"for ({self.index} {name} = 0; {name} < {stop}; ++{name}) {{"
                stack.enter_context(self.block(opening))
                self.places[axis] = name
            self._name_copies()
            start, first_span, before = len(self.lines), len(self.spans), set(scalars.used)
            scalars.used.clear()
            yield
            wanted = (n for n in loops if n in scalars.used and n not in counters.values())
            values = {self.names[n]: scalars.loose(function.definitions[n]) for n in list(wanted)}
            defined = [f"{self.index} const {n} = {value.code};" for n, value in values.items()]
            self.put(
                ("  " * self.depth + text for text in (*defined, *declared)), start, first_span
            )
            scalars.used |= before
        self.places |= dict.fromkeys(axes, "0")

    def _counters(
        self, axes: Sequence[Axis], body: Sequence[Node], loops: Sequence[str]
    ) -> dict[Axis, str]:
        """For each axis, a loop that is just its id, and so lends the counter its name."""
        function = self._function
        used = {name for expr in expressions_in(body) for name in free_variables(expr)}
        used -= {each.loop for each in walk(function.body) if isinstance(each, For)}
        same: dict[Expr, str] = {function.definitions[n]: n for n in reversed(loops) if n in used}
        return {axis: same[Var(axis)] for axis in axes if Var(axis) in same}
