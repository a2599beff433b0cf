"""Vector types such as `float32x4`. An array of them gets a last axis, and a statement a loop."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from xfbench.frontend.text.declarations import Declarations
from xfbench.frontend.text.program import Assignment, Block, Program, Temporary, assignments
from xfbench.frontend.text.sets import Domain
from xfbench.frontend.text.syntax import within_limits
from xfbench.ir.expr import (
    Access,
    Const,
    Expr,
    RuleCall,
    Select,
    Var,
    compare,
    in_range,
    is_operation,
)
from xfbench.ir.kernel import fresh_name
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.places import Place
from xfbench.ir.traverse import children, map_children, rewrite, substitute, walk

_ELEMENTS = {
    **{"char": "int8", "short": "int16", "int": "int32", "long": "int64"},
    **{"uchar": "uint8", "ushort": "uint16", "uint": "uint32", "ulong": "uint64"},
    **{"half": "float16", "float": "float32", "double": "float64"},
}
_MAKE = re.compile(rf"make_({'|'.join(_ELEMENTS)})(2|3|4|8|16)")
_COMPONENTS = {f".{name}": n for n, name in enumerate("xyzw")} | {f".s{n:x}": n for n in range(16)}
_FOLDS = {"dot": 2, "length": 1}


def write_out_vectors(program: Program, declared: Declarations, taken: set[str]) -> None:
    """Change `program` and `declared` so that they hold only scalars."""
    typed = any(entry.lanes for entry in declared.names.values())
    if program.body and (typed or any(map(_MAKE.fullmatch, program.names))):
        _Vectors(program, declared, {*taken, *program.names}).write_out()


class _Vectors:
    def __init__(self, program: Program, declared: Declarations, taken: set[str]) -> None:
        self.program, self.declared, self.taken = program, declared, taken
        self.place: Place = program.body[0].place

    def write_out(self) -> None:
        statements = list(assignments(self.program.body))
        while [statement for statement in statements if self._passes_on(statement)]:
            pass
        self._body(self.program.body)
        rules = self.program.rules
        for name in [n for n, r in rules.items() if self._has_vectors(self._expanded(r.body))]:
            del rules[name]
        for name, entry in self.declared.names.items():
            if entry.lanes and entry.shape is not None:
                entry.shape = (*entry.shape, Const(entry.lanes))
            if (
                entry.lanes
                and (own := self.program.temporaries.get(name))
                and own.shape is not None
            ):
                own.shape = (*own.shape, Const(entry.lanes))

    def _passes_on(self, statement: Assignment) -> bool:
        """Make a target a vector if it has no type, and a vector is stored in it."""
        self.place = statement.place
        if statement.value is None or not (lanes := self._lanes(self._expanded(statement.value))):
            return False
        entry = self.declared.declare(name := statement.targets[0].name)
        if entry.lanes == lanes and statement.component is None:
            return False
        if entry.lanes or entry.dtype or len(statement.targets) > 1:
            raise self.place.error(f"A vector of {lanes} does not fit here in {name!r}.", name)
        entry.lanes = lanes
        return True

    def _has_vectors(self, expr: Expr) -> bool:
        names = (node.name for node in walk(expr) if isinstance(node, Var | Access | RuleCall))
        return any(self.declared[name].lanes or _MAKE.fullmatch(name) for name in names)

    def _expanded(self, expr: Expr) -> Expr:
        """`expr` with those rules written out that have to do with vectors."""

        def written_out(node: Expr) -> Expr:
            if not (rule := self.program.rules.get(getattr(node, "name", ""))):
                return node
            values = dict(zip(rule.parameters, children(node), strict=False))
            body = within_limits(self._expanded(substitute(rule.body, values)))
            return body if self._has_vectors(body) else node

        return rewrite(expr, written_out)

    def _lanes(self, expr: Expr) -> int:
        """The length of a vector, or 0 for a scalar."""
        if isinstance(expr, Var | Access):
            return self.declared[expr.name].lanes
        if isinstance(expr, RuleCall) and (made := _MAKE.fullmatch(expr.name)):
            return int(made[2])
        if isinstance(expr, RuleCall) and expr.name in (*_COMPONENTS, *_FOLDS):
            return 0
        lengths = set(map(self._lanes, children(expr))) - {0}
        if len(lengths) > 1:
            word = getattr(expr, "name", "")
            raise self.place.error(
                f"`{word or expr!s:.60}` has vectors that differ in length.", word
            )
        if lengths and is_operation(expr, *COMPARISONS):
            raise self.place.error("Vectors cannot be compared. Compare their components.")
        return max(lengths, default=0)

    def _at(self, expr: Expr, lane: Expr | None) -> Expr:
        """One component of `expr`. A scalar is the same in each."""
        if isinstance(expr, Var | Access):
            indices = tuple(self._at(index, None) for index in children(expr))
            if not self.declared[expr.name].lanes:
                return Access(expr.name, indices) if indices else expr
            if lane is None:
                raise self.place.error(f"{expr.name!r} is a vector, not a number.", expr.name)
            return Access(expr.name, (*indices, lane))
        name = expr.name if isinstance(expr, RuleCall) else ""
        args, lanes = children(expr), max(map(self._lanes, children(expr)), default=0)
        if name in _COMPONENTS and lanes:
            if _COMPONENTS[name] >= lanes:
                raise self.place.error(f"A vector of {lanes} has no `{name}`.", name[1:])
            return self._at(args[0], Const(_COMPONENTS[name]))
        if lanes and _FOLDS.get(name) == len(args):
            terms = (self._at(args[0] * args[-1], Const(n)) for n in range(lanes))
            total = reduce(lambda a, b: a + b, terms)
            return total if name == "dot" else RuleCall("sqrt", (total,))
        if (made := _MAKE.fullmatch(name)) and lane is not None and len(args) == int(made[2]):
            parts = [RuleCall(_ELEMENTS[made[1]], (self._at(arg, None),)) for arg in args]
            return _chosen(parts, lane)
        return map_children(expr, lambda child: self._at(child, lane))

    def _body(self, body: list[Block | Assignment]) -> None:
        nodes, body[:] = body[:], []
        for node in nodes:
            self.place = node.place
            body += self._statement(node) if isinstance(node, Assignment) else [node]
            block = node if isinstance(node, Block) else None
            while block:
                block.condition = block.condition and self._at(
                    self._expanded(block.condition), None
                )
                self._body(block.body)
                block = block.otherwise

    def _statement(self, node: Assignment) -> list[Assignment]:
        if node.value is None:
            return [node]
        value, target = self._expanded(node.value), node.targets[0]
        lanes = self.declared[target.name].lanes
        if not lanes or node.component:
            lane = _COMPONENTS.get(node.component or "", lanes)
            return [self._stored(node, value, Const(lane) if lane < lanes else None)]
        stored = self._stored(node, value, self._loop(lanes))
        assert stored.value is not None
        own = (n for n in walk(stored.value) if isinstance(n, Access) and n.name == target.name)
        if not any(isinstance(read.indices[-1], Const) for read in own):
            return [stored]
        # All components are read before any is written.
        name = fresh_name(f"{target.name}_new", self.taken)
        self.program.temporaries[name] = Temporary(node.place, None)
        self.program.written[name], self.declared.declare(name).lanes = node.place, lanes
        options = {key: item for key, item in node.options.items() if key != "id"}
        first = replace(node, targets=[Access(name)], options=options)
        return [
            self._stored(first, value, self._loop(lanes)),
            self._stored(node, Access(name), self._loop(lanes)),
        ]

    def _stored(self, node: Assignment, value: Expr, lane: Expr | None) -> Assignment:
        targets = [self._at(target, lane) for target in node.targets]
        return replace(
            node,
            targets=[target for target in targets if isinstance(target, Access)],
            value=within_limits(self._at(value, lane)),
            component=node.component if lane is None else None,
        )

    def _loop(self, lanes: int) -> Var:
        loop = Var(fresh_name("lane", self.taken))
        self.program.ranges.append(Domain((loop.name,), in_range(loop, 0, lanes), self.place))
        return loop


def _chosen(parts: Sequence[Expr], lane: Expr) -> Expr:
    if isinstance(lane, Const):
        return parts[int(lane.value.real)]
    found = parts[-1]
    for number in reversed(range(len(parts) - 1)):
        found = Select(compare(lane, "==", number), parts[number], found)
    return found
