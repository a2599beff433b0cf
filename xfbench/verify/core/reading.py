"""Looking through reads, copies and conditions, down to what a value is made of."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import cached_property

from xfbench.ir.affine import is_affine, is_affine_condition
from xfbench.ir.expr import (
    ONE,
    ZERO,
    Access,
    Binary,
    Call,
    Const,
    Expr,
    Reduce,
    Select,
    Unary,
    Var,
    all_of,
    compare,
)
from xfbench.ir.forwarding import in_loops
from xfbench.ir.traverse import accesses, children, walk
from xfbench.ir.types import BOOL, INDEX, DType
from xfbench.poly import relations
from xfbench.poly.relations import Relation
from xfbench.verify.core.conditions import negation
from xfbench.verify.core.cycles import all_returns, returns
from xfbench.verify.core.flow import Flow, Flows, updates_since
from xfbench.verify.core.model import Scope, Side
from xfbench.verify.core.safety import Unwritten, unguarded_reads, unwritten_reads
from xfbench.verify.core.values import WRITTEN, Frame, Initial, Value, Written
from xfbench.verify.core.writers import FEW

Cases = list[tuple[Frame, Value]]

#: How often one statement is looked through on the way to one value.
REVISITS = 3
#: The functions that are finite everywhere.
_TOTAL = ("min", "max", "abs", "fma", "sin", "cos", "tanh", "real", "imag", "conj", "sign")


def origin_label(array: str) -> str:
    """The label of terms that stand for the original's own updates of `array`."""
    return f"#{array}"


class Reader:
    """Reads values on both sides.

    A statement of the present kernel that claims an original one is a cut point: it is compared
    with that one on its own, and not looked through. The updates of helpers, and the `loose`
    updates of the original with those that claim them, are folded: a read of their cell stands for
    the last other write, combined with all their terms since then in any order.
    """

    def __init__(
        self,
        new: Side,
        old: Side,
        flows: Flows,
        loose: Collection[str],
        entails: Callable[[Frame, Value], bool],
    ) -> None:
        self.new, self.old, self.flows, self.loose = new, old, flows, loose
        self.entails = entails
        self._claimed = {s.statement.origin.statement for s in new.scopes if s.statement.origin}
        self._folded: dict[tuple[Side, int, str, str | None], tuple[Scope, ...]] = {}

    def is_transparent(self, scope: Scope) -> bool:
        """Whether the statement has no counterpart on the other side."""
        if scope.side is self.old:
            return scope.statement.id not in self._claimed
        return scope.statement.origin is None

    def folds(self, scope: Scope) -> bool:
        """Whether the statement is an update whose order is left open."""
        if scope.side is self.old:
            return scope.statement.id in self.loose and scope.update is not None
        origin = scope.statement.origin
        return (origin is None or origin.statement in self.loose) and scope.update is not None

    def labels_of(self, scope: Scope) -> dict[str, Expr]:
        """What the term of a folded update claims to be."""
        origin = scope.statement.origin
        if origin is None:
            return dict(scope.statement.labels)
        return {origin_label(self.old.kernel.assignment(origin.statement).target.name): WRITTEN}

    @cached_property
    def _carried(self) -> dict[str, set[str]]:
        """For each array of the present kernel, the labels of the terms that it may hold."""
        carried: dict[str, set[str]] = {name: set() for name in self.new.arrays}
        copies: list[tuple[str, str]] = []
        for scope in self.new.scopes:
            if self.folds(scope):
                carried[scope.target.name].update(self.labels_of(scope))
            if self.is_transparent(scope):
                carried[scope.target.name].update(_term_labels(scope, scope.value))
                copies += [(read.name, scope.target.name) for read in accesses(scope.value)]
        while not all(carried[source] <= carried[target] for source, target in copies):
            for source, target in copies:
                carried[target] |= carried[source]
        return carried

    @cached_property
    def unwritten(self) -> list[Unwritten]:
        """The reads of the present kernel that only data can keep from unwritten memory."""
        found: list[Unwritten] = []
        for name in (name for name, array in self.new.arrays.items() if array.temporary):
            found += unwritten_reads(self.new, self.flows, name, certain=False)
            found += unguarded_reads(self.new, self.flows, name)
        return found

    def is_finite(self, value: Value) -> bool:
        """Whether a value is finite on finite data, overflow aside."""
        expr = stored(value.scope) if isinstance(value.expr, Written) else value.expr
        return isinstance(expr, Initial) or self._is_finite(value.scope.side, expr, set())

    def _is_finite(self, side: Side, expr: Expr, given: set[str]) -> bool:
        if isinstance(expr, Access):
            writers = () if expr.name in given else side.writers.get(expr.name, ())
            given.add(expr.name)
            return all(self._is_finite(side, writer.value, given) for writer in writers)
        if isinstance(expr, Const):
            return cmath.isfinite(expr.value)
        if isinstance(expr, Binary) and expr.op in ("/", "//", "%", "**"):
            number = expr.right.value if isinstance(expr.right, Const) else 0
            is_total = number in range(1, 65) if expr.op == "**" else number != 0
            return is_total and self._is_finite(side, expr.left, given)
        is_total = expr.function in _TOTAL if isinstance(expr, Call) else type(expr) is not Reduce
        return is_total and all(self._is_finite(side, part, given) for part in children(expr))

    def labels_in(self, value: Value) -> set[str]:
        """The labels of the terms that a value of the present kernel may hold."""
        reads = [value.scope.target] if isinstance(value.expr, Written) else accesses(value.expr)
        carried = {label for read in reads for label in self._carried[read.name]}
        return carried | _term_labels(value.scope, value.expr)

    def folded(self, scope: Scope, array: str, op: str | None = None) -> tuple[Scope, ...]:
        """The folded updates with `op` (by default, the first one's) that a read may see."""
        key = scope.side, scope.place.launch, array, op
        if key not in self._folded:
            writers = [w for w in scope.side.writers_for(scope, array) if self.folds(w)]
            ops = [writer.update.op for writer in writers if writer.update]
            pairs = zip(writers, ops, strict=True)
            self._folded[key] = tuple(writer for writer, own in pairs if own == (op or ops[0]))
        return self._folded[key]

    def chain(
        self, read: Value, op: str | None = None
    ) -> tuple[Flow, list[tuple[Scope, Relation]]]:
        """The flow to a read past the folded updates, and those of them that come in between."""
        assert isinstance(read.expr, Access)
        updates = self.folded(read.scope, read.expr.name, op)
        flow = self.flows.of(read.scope, read.expr, updates)
        return flow, updates_since(read.scope, read.expr, flow, updates)

    def unfold(self, value: Value, frame: Frame, likely: str = "") -> Cases | None:
        """One step towards what `value` is made of, by cases. None if there is no such step.

        A read is first tried against the writers that claim the statement `likely`.
        """
        expr, scope = value.expr, value.scope
        if isinstance(expr, Access):
            return self._unfold_read(value, expr, frame, likely)
        if isinstance(expr, Written):
            return self.look_through(value, frame) if self.is_transparent(scope) else None
        if not isinstance(expr, Select):
            return None
        if isinstance(expr.condition, Unary) and expr.condition.op == "not":
            return [(frame, value.part(Select(expr.condition.operand, expr.otherwise, expr.then)))]
        branches = (expr.condition, expr.then), (negation(expr.condition), expr.otherwise)
        if (known := self.integer(value.part(expr.condition), frame)) is not None:
            return _by_condition(known, value.part(expr.then), value.part(expr.otherwise))
        for condition, branch in branches:
            if self.entails(frame, value.part(condition)):
                return [(frame, value.part(branch))]
        return None

    def _unfold_read(self, value: Value, access: Access, frame: Frame, likely: str) -> Cases | None:
        if not value.scope.side.writers_for(value.scope, access.name):
            return [(frame, Value(value.scope, Initial(access), value.at, value))]
        if not value.scope.is_direct(access):
            return None
        flow, updates = self.chain(value)
        if value.scope.side is self.old and self.folded(value.scope, access.name):
            # A temporary may serve as an accumulator at one time, and for other values at another.
            is_reused = self.old.arrays[access.name].temporary
            if not is_reused or any(not pairs.empty for _, pairs in updates):
                return None
        if any(not value.at.on(frame.where).then(pairs).empty for _, pairs in updates):
            return None
        for source in flow.claiming.get(likely, ()) if len(flow.sources) > FEW else ():
            at = value.at.then(source.pairs)
            if frame.where <= at.on(frame.where).domain:
                return [(frame, Value(source.writer, WRITTEN, at, value))]
        return list(sources(value, flow, frame))

    def look_through(self, value: Value, frame: Frame) -> Cases | None:
        """What a `Written` value is by the text of its statement."""
        scope = value.scope
        if frame.trail.count(scope) >= REVISITS:
            return None
        step = returns(self, scope, None) if scope in frame.trail else None
        if step and (rounds := all_returns(step, scope)):
            first = rounds.reverse.outside(step.domain).reverse
            value = replace(value, at=value.at.then(first))
        return [(replace(frame, trail=(*frame.trail, scope)), value.part(stored(scope)))]

    def integer(self, value: Value, frame: Frame) -> list[tuple[Frame, Relation]] | None:
        """The value as affine functions, by cases, if copies are all that hides them.

        A truth value counts as 0 or 1.
        """
        scope = value.scope
        if isinstance(value.expr, Initial):
            return None
        if isinstance(value.expr, Access | Written):
            return self._integer_cases(self.unfold(value, frame))
        reads = {access: f"#r{n}" for n, access in enumerate(dict.fromkeys(accesses(value.expr)))}
        if not all(self._may_be_integer(scope, access.name) for access in reads):
            return None
        known: dict[Expr, Expr] = {
            read: compare(Var(name), "==", 1) if read.dtype is BOOL else Var(name)
            for read, name in reads.items()
        }
        names = (*scope.dims, *reads.values())
        if (expr := in_loops(value.expr, known, (), (), scope.fits)) is None:
            return None
        if is_affine_condition(expr, {*names, *scope.params}):
            expr = Select(expr, ONE, ZERO)
        if not is_affine(expr, {*names, *scope.params}):
            return None
        cases = [(frame, value.at)]
        for access in reads:
            found = [(at, self.integer(value.part(access), case)) for case, at in cases]
            if any(inner is None for _, inner in found):
                return None
            cases = [
                (case, at.on(case.where).beside(own.on(case.where)))
                for at, inner in found
                for case, own in inner or ()
            ]
        result = relations.function(names, (expr,), scope.params)
        return [(case, at.then(result)) for case, at in cases]

    def is_true(self, condition: Value, frame: Frame) -> bool:
        """Whether a condition that only looks like data, as `int64(j) <= i`, holds throughout."""
        known, otherwise = self.integer(condition, frame), condition.part(ZERO)
        cases = _by_condition(known or [], condition, otherwise)
        return known is not None and all(branch is condition for _, branch in cases)

    def _may_be_integer(self, scope: Scope, array: str) -> bool:
        writers = scope.side.writers.get(array, [])
        whole = scope.side.types[array] in (BOOL, DType.INT32, DType.INT64)
        return whole and bool(writers) and all(map(self.is_transparent, writers))

    def _integer_cases(self, cases: Cases | None) -> list[tuple[Frame, Relation]] | None:
        if cases is None:
            return None
        found = [self.integer(value.bare(INDEX), frame) for frame, value in cases]
        return None if None in found else [case for inner in found for case in inner or ()]


def _term_labels(scope: Scope, expr: Expr) -> set[str]:
    parts = walk(expr) if scope.terms else ()
    return {name for part in parts for name, _ in scope.terms.get(part, ())}


def _by_condition(known: list[tuple[Frame, Relation]], then: Value, otherwise: Value) -> Cases:
    cases = []
    for frame, truth in known:
        for op, branch in (("!=", then), ("==", otherwise)):
            chosen = relations.points(("#",), (compare(Var("#"), op, 0),), branch.scope.params)
            taken = truth.on(frame.where).into(chosen)
            if not taken.empty:
                cases.append((frame.within(taken.domain), branch))
    return cases


def stored(scope: Scope) -> Expr:
    """What the cell holds after an instance of the statement."""
    return Select(all_of(scope.guards), scope.value, scope.target) if scope.guards else scope.value


def sources(read: Value, flow: Flow, frame: Frame) -> Iterator[tuple[Frame, Value]]:
    """The writes, or initial values, that a read sees by `flow`, each with its part of `frame`."""
    assert isinstance(read.expr, Access)
    initial = Value(read.scope, Initial(read.expr), read.at, read)
    found = [Value(s.writer, WRITTEN, read.at.then(s.pairs), read) for s in flow.sources]
    if not flow.unwritten.empty:
        found.append(replace(initial, at=read.at.into(flow.unwritten)))
    for value in found:
        if len(found) == 1:
            yield frame, value
        elif not value.at.on(frame.where).empty:
            yield frame.within(value.at.on(frame.where).domain), value
