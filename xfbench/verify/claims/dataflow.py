"""What the values of one program are made of, as far as that helps to recognise them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import zip_longest
from typing import NamedTuple

from xfbench.ir.expr import Access, Binary, Call, Cast, Expr, Reduce, Select, Unary, Var
from xfbench.ir.operators import UPDATES
from xfbench.ir.traverse import children, free_variables
from xfbench.poly.functions import affine_hull, composed_hull
from xfbench.poly.relations import Relation
from xfbench.verify.core.conditions import negation
from xfbench.verify.core.flow import Flows, updates_since
from xfbench.verify.core.model import Scope

#: How many reads of one array are kept apart among the inputs of a value.
READS = 8
#: How many writes a read may see before their inputs are taken as one function.
SOURCES = 4


class Node(NamedTuple):
    """An expression at the instances of a scope. None stands for what the statement writes."""

    scope: Scope
    expr: Expr | None

    @staticmethod
    def at(scope: Scope, expr: Expr) -> Node:
        """The node without the conversions around it, which are left to the core."""
        return Node.at(scope, expr.operand) if isinstance(expr, Cast) else Node(scope, expr)

    @property
    def children(self) -> list[Node]:
        """The operands. A choice has those that it would have without a `not`."""
        expr = self.expr
        if isinstance(expr, Select) and isinstance(expr.condition, Unary):
            expr = Select(expr.condition.operand, expr.otherwise, expr.then)
        return [Node.at(self.scope, child) for child in children(expr)] if expr else []

    @property
    def guards(self) -> list[Step]:
        """The conditions on data under which it is computed."""
        return [itself(Node.at(self.scope, guard)) for guard in self.scope.guards]

    @property
    def value(self) -> Node:
        """The expression, or else that of the statement."""
        return Node.at(self.scope, self.expr or self.scope.value)

    @property
    def operator(self) -> str:
        """The operator or function at the top. A difference counts as a sum."""
        match self.value.expr:
            case Binary(name) | Unary(name) | Call(name):
                return "+" if name == "-" else name
            case Reduce(op):
                return UPDATES[op]
        return type(self.value.expr).__name__

    def scales(self, op: str) -> bool:
        """Whether it is a product or quotient, and `op` a sum that this distributes over."""
        return op == "+" and self.operator in ("*", "/")

    @property
    def is_read(self) -> bool:
        """Whether it is an access with affine indices."""
        return isinstance(self.expr, Access) and self.scope.is_direct(self.expr)

    @property
    def is_copy(self) -> bool:
        """Whether it is what a statement writes that does nothing but copy an element."""
        return self.expr is None and isinstance(self.value.expr, Access) and not self.scope.guards


#: A part of a value, and the relation from the value's instances to the part's.
Step = tuple[Node, Relation]
#: By argument, the relations from instances to the elements that their values are made from.
Inputs = dict[str, list[Relation]]
Follow = Callable[[Relation, Relation], Relation]


@dataclass(frozen=True)
class Weight:
    """How many reads of arguments go into a value, and how deep its reductions are nested."""

    reads: int = 0
    depth: int = 0


def itself(node: Node) -> Step:
    """The step that leads nowhere else."""
    points = node.scope.points
    return node, points.selecting(0, points.dims)


def terms_of(node: Node) -> Step:
    """The step from a reduction to its terms."""
    assert isinstance(node.expr, Reduce)
    inner = node.scope.inside(node.expr)
    body = Node.at(inner, node.expr.body)
    return body, inner.points.selecting(0, len(node.scope.dims)).reverse


def gathered(node: Node) -> Step:
    """The step from a read through indices from data to the read of any element."""
    assert isinstance(node.expr, Access)
    wider, access = node.scope.gathering(node.expr)
    inside = wider.points & wider.where(*wider.in_bounds(access))
    return Node(wider, access), inside.selecting(0, len(node.scope.dims)).reverse


class Mixture(NamedTuple):
    """A value that is the sum `total`, times `scale`, plus `summands`."""

    total: Step
    scale: list[Step]
    summands: list[Step]


class Dataflow:
    """Follows values backwards. A cycle is cut where it closes, so its results are rough."""

    def __init__(self) -> None:
        self._flows = Flows()
        self._reached: dict[Node, set[Node]] = {}
        self._weights: dict[Node, Weight] = {}
        self._inputs: dict[Node, Inputs] = {}

    def cases(self, node: Node) -> list[Step] | None:
        """The writes that a read sees, or the branches of an affine choice. Else None."""
        scope, expr = node
        if isinstance(expr, Access) and node.is_read:
            return [(Node(s.writer, None), s.pairs) for s in self._flows.of(scope, expr).sources]
        if not (isinstance(expr, Select) and scope.is_affine_condition(expr.condition)):
            return None
        branches = (expr.then, expr.condition), (expr.otherwise, negation(expr.condition))
        return [(Node.at(scope, e), itself(node)[1].on(scope.where(c))) for e, c in branches]

    def accumulation(self, read: Node, op: str) -> tuple[list[Step], list[Step]]:
        """The terms that updates by `op` have brought into a cell, and the writes before those."""
        scope, access = read
        assert isinstance(access, Access)
        writers = scope.side.writers_for(scope, access.name)
        terms = {w: w.update.term for w in writers if w.update and UPDATES.get(w.update.op) == op}
        flow = self._flows.of(scope, access, tuple(terms))
        taken = updates_since(scope, access, flow, terms)
        return (
            [(Node.at(update, terms[update]), pairs) for update, pairs in taken],
            [(Node(source.writer, None), source.pairs) for source in flow.sources],
        )

    def _parts(self, node: Node) -> Iterator[tuple[Node, Relation | None]]:
        """All that the value is directly made of. No relation means at the same instances."""
        scope, expr = node
        if expr is None:
            yield from ((Node.at(scope, e), None) for e in (scope.value, *scope.guards))
            yield from [(Node(scope, scope.target), None)] if scope.guards else ()
        elif isinstance(expr, Reduce):
            body, step = terms_of(node)
            tests = body.guards[len(scope.guards) :]
            yield from ((part, step) for part in (body, *(test for test, _ in tests)))
        elif (cases := self.cases(node)) is not None:
            yield from cases
        elif not scope.is_affine(expr):
            yield from ((child, None) for child in node.children)
            yield from [gathered(node)] if isinstance(expr, Access) else ()

    def reached(self, node: Node) -> set[Node]:
        """All that goes into a value, however indirectly."""
        if node not in self._reached:
            found, pending = set[Node](), [node]
            while pending:
                parts = {part for part, _ in self._parts(pending.pop())} - found
                pending += parts - self._reached.keys()
                found.update(parts, *(self._reached.get(part, ()) for part in parts))
            self._reached[node] = found
        return self._reached[node]

    def operator(self, node: Node) -> str:
        """The operator that makes a value, which may have been stored and copied since."""
        seen = set()
        while node.value.is_read and node not in seen and (cases := self.cases(node.value)):
            seen.add(node)
            node = cases[0][0]
        return node.operator

    def recurs(self, scope: Scope) -> bool:
        """Whether the statement's value goes into later instances of itself."""
        return Node(scope, None) in self.reached(Node(scope, None))

    def inflow(self, write: Node) -> list[Step]:
        """The reductions in a write, and its reads of what the same iteration has not written."""
        nodes, found = [write], []
        for node in nodes:
            if node.expr is None:
                kept = [Node(node.scope, node.scope.target)] if node.scope.guards else []
                parts = [node.value, *(test for test, _ in node.guards), *kept]
            elif node.is_read:
                same, cases = itself(node)[1], self.cases(node) or ()
                parts = [
                    w for w, at in cases if w.scope.dims == node.scope.dims and (at - same).empty
                ]
            else:
                parts = [] if isinstance(node.expr, Access | Reduce) else node.children
            nodes += [part for part in dict.fromkeys(parts) if part not in nodes]
            found += [] if parts else [itself(node)]
        return found

    def mixture(self, step: Step, adds: bool = True) -> Mixture | None:
        """The value as a mixture, if it is one. Without `adds` it may have no summands."""
        node, at = step
        if isinstance(node.expr, Reduce):
            return Mixture(step, [], []) if node.operator == "+" else None
        if node.is_read and len(sources := self.cases(node) or []) == 1:
            source, inner = sources[0]
            is_plain = not (self.recurs(source.scope) or source.guards)
            return self.mixture((source.value, at.then(inner)), adds) if is_plain else None
        op, parts = node.operator, [(child, at) for child in node.children]
        is_open = node.scales("+") or (op == "+" and (adds or not parts[1:]))
        for part in parts[: 1 if op == "/" else None] if is_open else ():
            if found := self.mixture(part, adds and op == "+"):
                others = (other for other in parts if other is not part)
                (found.summands if op == "+" else found.scale).extend(others)
                return found
        return None

    def is_spill(self, write: Node, op: str) -> bool:
        """Whether what is written comes back to the statement, with more terms of `op` in it."""
        seen, pending = set[Node](), [write]
        while pending:
            if (node := pending.pop()).is_read:
                parts = {start for start, _ in self.accumulation(node, op)[1]}
            elif node.expr is None:
                parts = set() if self.is_level(node) else {node.value}
            else:
                parts = set(node.children if node.operator in (op, "Select") else ())
            pending += parts - seen
            seen |= parts
        return write in seen

    def is_computed(self, node: Node) -> bool:
        """Whether a statement or a reduction goes into the value."""
        parts = (node, *self.reached(node))
        return any(part.expr is None or isinstance(part.expr, Reduce) for part in parts)

    def accumulates(self, node: Node, op: str) -> bool:
        """Whether a reduction by `op` goes into the value, through nothing but `op` and factors."""
        seen, pending = {node}, [node]
        while pending:
            part = pending.pop()
            is_update = part.expr is None and part.scope.update
            if part.operator == op and (
                is_update or isinstance(part.expr, Reduce) or self.is_level(part)
            ):
                return True
            if part.expr is None or part.scales(op) or part.operator in (op, "Access", "Select"):
                pending += (inner := {inner for inner, _ in self._parts(part)} - seen)
                seen |= inner
        return False

    def is_level(self, node: Node) -> bool:
        """Whether it is a level of a tree: a write that only joins its statement's results."""
        parts = node.value.children if node.expr is None else []
        is_join = node.operator in UPDATES.values() and all(part.is_read for part in parts)
        return bool(parts) and is_join and all(node in self.reached(part) for part in parts)

    def names(self, node: Node) -> set[str]:
        """The arguments whose initial values go into a value."""
        return {name for part in (node, *self.reached(node)) if (name := self._initial(part))}

    def _initial(self, node: Node) -> str | None:
        scope, expr = node
        if isinstance(expr, Var) and expr.name not in scope.names:
            return expr.name
        if isinstance(expr, Access) and node.is_read and not scope.side.arrays[expr.name].temporary:
            return None if self._flows.of(scope, expr).unwritten.empty else expr.name
        return None

    def weight(self, node: Node) -> Weight:
        """The weight of a value, counting one term for each reduction."""
        if node not in self._weights:
            self._weights[node] = Weight()
            parts = [self.weight(part) for part, _ in self._parts(node)]
            reads = [bool(self._initial(node)), *(part.reads for part in parts)]
            depth = max((part.depth for part in parts), default=0) + isinstance(node.expr, Reduce)
            if node.expr is None and (update := node.scope.update):
                # The stages of a tree are all one reduction.
                term = Node.at(node.scope, update.term)
                is_stage = (
                    isinstance(term.expr, Access) and term.expr.name == node.scope.target.name
                )
                depth = max(depth, self.weight(term).depth + (not is_stage), 1)
            depth = max(depth, self.is_level(node))
            self._weights[node] = Weight(max(reads) if node.is_read else sum(reads), depth)
        return self._weights[node]

    def inputs(self, node: Node) -> Inputs:
        """The elements of arguments that go into a value. Values of loops go by the name "#"."""
        if node not in self._inputs:
            self._inputs[node] = own = own_inputs(node)
            sources = list(self._parts(node))
            is_patchy = node.is_read and len(sources) > SOURCES
            follow = _smoothly if is_patchy else Relation.then
            parts = [self._inputs_through(part, step, follow) for part, step in sources]
            inputs = joined([own, _merged(parts)] if node.is_read else [own, *parts])
            if is_patchy:
                inputs = {name: list(map(_smoothed, each)) for name, each in inputs.items()}
            self._inputs[node] = inputs
        return self._inputs[node]

    def _inputs_through(
        self, part: Node, step: Relation | None, follow: Follow = Relation.then
    ) -> Inputs:
        scope, inputs = part.scope, self.inputs(part)
        if part.expr is None and (update := scope.update) and self.recurs(scope):
            # Any earlier term may be in it too, wherever the last one lies.
            terms, _ = self.accumulation(Node(scope, scope.target), UPDATES.get(update.op, ""))
            inputs = _merged([inputs, *(self._inputs_through(*term) for term in terms)])
        if step is None:
            return inputs
        return {name: [follow(step, cells) for cells in each] for name, each in inputs.items()}


def _smoothed(cells: Relation) -> Relation:
    """One affine function for many pieces, such as a tile has that is filled lane by lane."""
    whole = affine_hull(cells)
    return whole if whole.single_valued else cells


def _smoothly(step: Relation, cells: Relation) -> Relation:
    whole = composed_hull(step, cells)
    return whole if whole.single_valued else step.then(cells)


def own_inputs(node: Node) -> Inputs:
    """The element of an argument, or the function of the loops, that a value is."""
    scope, expr = node
    if isinstance(expr, Access) and node.is_read and not scope.side.arrays[expr.name].temporary:
        return {expr.name: [scope.function(expr.indices)]}
    if expr and scope.is_affine(expr) and not free_variables(expr).isdisjoint(scope.dims):
        return {"#": [scope.function([expr])]}
    return {}


def joined(parts: Iterable[Inputs]) -> Inputs:
    """The inputs of an operation on `parts`."""
    found: Inputs = {}
    for name, each in (item for part in parts for item in part.items()):
        found[name] = [*found.get(name, ()), *each][:READS]
    return found


def _merged(cases: list[Inputs]) -> Inputs:
    """The inputs of a value that is any of these: the first reads of all are one, and so on."""
    found: Inputs = {}
    for name in dict.fromkeys(name for case in cases for name in case):
        columns = zip_longest(*(case.get(name, ()) for case in cases))
        found[name] = [reduce(Relation.__or__, filter(None, column)) for column in columns]
    return found
