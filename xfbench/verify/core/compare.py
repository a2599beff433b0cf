"""Comparing a value of the present kernel with one of the original, at all points of a frame."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace

from xfbench.ir.affine import simplify
from xfbench.ir.expr import (
    Access,
    Binary,
    Call,
    Cast,
    Const,
    Expr,
    Reduce,
    Select,
    Unary,
    Var,
    is_operation,
    operation,
)
from xfbench.ir.operators import COMPARISONS, LOGICAL
from xfbench.ir.traverse import accesses, children
from xfbench.ir.types import BOOL, INDEX, DType
from xfbench.poly.relations import differing
from xfbench.verify.core import accumulations, facts, sums
from xfbench.verify.core.conditions import as_negation, canonical, negation
from xfbench.verify.core.flow import Flows
from xfbench.verify.core.model import Scope, Side, Use, claimed
from xfbench.verify.core.notes import Note
from xfbench.verify.core.operands import EXACT, Operands, chain_operator
from xfbench.verify.core.precision import regroups, same_arithmetic
from xfbench.verify.core.reading import Reader
from xfbench.verify.core.safety import Unwritten
from xfbench.verify.core.values import Frame, Initial, Mismatch, Need, Value, Written

#: How deep two different instances are compared by what they compute.
DETOURS = 2
#: How many conditional writes in a row are looked past with all that is known.
ALTERNATIVES = 8
#: With so many conditions known, no further one is split into its outcomes.
CASES = 4
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}


class Comparison:
    """Each method yields the mismatches that it finds. None means that the values are equal.

    That is so on the hypotheses that go into `log`. Each is about instances that ran earlier, so
    induction over the order of execution discharges them all.

    Attributes:
        log: Hypotheses, and notes for the verdict.
    """

    def __init__(self, new: Side, old: Side, flows: Flows, loose: Collection[str]) -> None:
        self.reader = Reader(new, old, flows, loose, self._entails)
        self.log: list[Need | Note] = []
        self.reassociated = False
        self._failures: dict[tuple[Value, Value, Frame], Mismatch] = {}
        self._entailed: dict[tuple[Frame, Value], tuple[bool, list[Need | Note]]] = {}

    def _entails(self, frame: Frame, claim: Value) -> bool:
        """Nested branches ask the same again and again, so the answer is kept with its log."""
        key, mark = (replace(frame, trail=()), claim), len(self.log)
        if key not in self._entailed:
            self._entailed[key] = facts.entails(self, frame, claim), self.log[mark:]
        follows, self.log[mark:] = self._entailed[key]
        return follows

    def attempt(self, mismatches: Iterator[Mismatch]) -> Mismatch | None:
        """The first mismatch. If there is one, the attempt leaves nothing in the log."""
        mark = len(self.log)
        failure = next(mismatches, None)
        if failure:
            del self.log[mark:]
        return failure

    def equal(self, new: Value, old: Value, frame: Frame, want: DType) -> Iterator[Mismatch]:
        """Compare two values as they are once converted to the type `want`."""
        if frame.where.empty:
            return
        new, old = new.bare(want), old.bare(want)
        if isinstance(new.expr, Const) and isinstance(old.expr, Const):
            if _number(new.expr, want) != _number(old.expr, want):
                yield Mismatch("number", frame, new, old)
            return
        if (found := self._integers(new, old, frame)) is not None:
            yield from found
        elif (cases := self.reader.unfold(old, frame)) is not None:
            for case, value in cases:
                yield from self.equal(new, value, case, want)
        elif isinstance(old.expr, Reduce):
            yield from self._in_its_type(self.equal_sum([new], old, frame), new, old, frame, want)
        elif isinstance(old.expr, Access) and old.scope.is_direct(old.expr):
            terms = accumulations.equal_accumulation(self, new, old, frame)
            yield from self._in_its_type(terms, new, old, frame, want)
        elif self.reader.new.mixes and (mixture := sums.Mixture.of(self, old, frame)):
            yield from self._in_its_type(mixture.equal(new), new, old, frame, want)
        elif (cases := self.reader.unfold(new, frame, old.scope.statement.id)) is not None:
            # A condition may be known on one side alone, as that of an empty `any` is.
            choices = isinstance(new.expr, Select) and isinstance(old.expr, Select)
            if choices and not self.attempt(self._same_operation(new, old, frame, want)):
                return
            for case, value in cases:
                yield from self.equal(value, old, case, want)
        elif isinstance(new.expr, Written) or isinstance(old.expr, Written):
            yield from self._writes(new, old, frame, want)
        elif isinstance(new.expr, Access | Initial) and isinstance(old.expr, Access | Initial):
            yield from self._elements(new, old, frame, want)
        else:
            yield from self._operations(new, old, frame, want)

    def _in_its_type(
        self, terms: Iterator[Mismatch], new: Value, old: Value, frame: Frame, want: DType
    ) -> Iterator[Mismatch]:
        """`terms` compares in the type of `old`. That must tell all that `want` can tell."""
        rounds = old.dtype.is_inexact and regroups(new.dtype, old.dtype)
        # An integer that has wrapped round to 0 is false, and a wider one is not.
        tells_all = old.dtype.holds(want) and want is not BOOL
        # No regrouping excuses a rounding to 16 bits. It is on both sides, or to be looked through.
        is_rounded = new.dtype is not old.dtype and (
            new.dtype.is_half or (old.dtype.is_half and want is not old.dtype)
        )
        if not is_rounded and (tells_all or same_arithmetic(new.dtype, old.dtype) or rounds):
            yield from terms
        elif (cases := self.reader.unfold(new, frame)) is not None:
            for case, value in cases:
                yield from self.equal(value, old, case, want)
        else:
            yield Mismatch("form", frame, new, old)

    def equal_sum(self, factors: list[Value], old: Value, frame: Frame) -> Iterator[Mismatch]:
        """Compare the product of `factors` with a reduction."""
        return sums.equal_reduction(self, factors, old, frame)

    def _integers(self, new: Value, old: Value, frame: Frame) -> list[Mismatch] | None:
        """The mismatches of two values that are affine, or None if they are not."""
        if not any(
            v.scope.is_affine(v.expr) or v.scope.is_affine_condition(v.expr) for v in (new, old)
        ):
            return None
        firsts = self.reader.integer(new, frame)
        if firsts is None:
            return None
        found = []
        for outer, first in firsts:
            seconds = self.reader.integer(old, outer)
            if seconds is None:
                return None
            for inner, second in seconds:
                if wrong := differing(first, second, inner.where):
                    found.append(Mismatch("number", inner.within(wrong), new, old))
        return found

    def _writes(self, new: Value, old: Value, frame: Frame, want: DType) -> Iterator[Mismatch]:
        """At least one of the values is what a cut point wrote."""
        both = isinstance(new.expr, Written) and isinstance(old.expr, Written)
        claim = claimed(new.scope, old.scope) if both else None
        if claim and new.scope.dtype == old.scope.dtype:
            wrong = differing(new.at.then(claim), old.at, frame.where)
            right = frame.within(frame.where - wrong) if wrong else frame
            if not (wrong and right.where.empty):
                self.log.append(Need("value", new.scope, old.scope, new.at, right.where))
                yield from self._old_values(new, old, right)
            if not wrong:
                return
            frame, claim = frame.within(wrong), None
        guarded = any(isinstance(v.expr, Written) and v.scope.guards for v in (new, old))
        frame = replace(frame, on_data=frame.on_data or guarded)
        if claim or not all(isinstance(v.expr, Written | Initial) for v in (new, old)):
            yield from self._by_text(new, old, frame, want)
            return
        further = replace(frame, detours=frame.detours + 1)
        # Two steps of one update hold different terms, and isl may take long to find that out.
        is_futile = frame.detours >= DETOURS or (both and old.scope.update is not None)
        if is_futile or self.attempt(self._by_text(new, old, further, want)):
            yield Mismatch("source", frame, new, old)

    def _by_text(self, new: Value, old: Value, frame: Frame, want: DType) -> Iterator[Mismatch]:
        values = []
        for value in (new, old):
            if isinstance(value.expr, Written):
                cases = self.reader.look_through(value, frame)
                if cases is None:
                    yield Mismatch("form", frame, new, old)
                    return
                ((frame, value),) = cases
            values.append(value)
        yield from self.equal(values[0], values[1], frame, want)

    def _old_values(self, new: Value, old: Value, frame: Frame) -> Iterator[Mismatch]:
        """Where a conditional write may not have happened, compare what was there before."""
        if not old.scope.guards or new.scope.claims.whole or facts.entails(self, frame, old.guard):
            return
        inline = old.scope not in frame.trail and len(frame.trail) < ALTERNATIVES
        if inline and _has_alternative(old.scope):
            yield from self.kept(new, old, replace(frame, trail=(*frame.trail, old.scope)))
        else:
            self.log.append(Need("old", new.scope, old.scope, new.at, frame.where))

    def kept(self, new: Value, old: Value, frame: Frame) -> Iterator[Mismatch]:
        """Compare what two conditional writes leave in their cells if their guards fail."""
        failed = frame.given(old.part(negation(old.guard.expr)))
        if not failed.where.empty:
            cells = new.part(new.scope.target), old.part(old.scope.target)
            yield from self.equal(*cells, failed, old.scope.dtype)

    def _elements(self, new: Value, old: Value, frame: Frame, want: DType) -> Iterator[Mismatch]:
        """Initial values, gathers, and accumulators that the original does not have."""
        ours, theirs = _access(new), _access(old)
        untouched = isinstance(new.expr, Initial) and isinstance(old.expr, Initial)
        if not untouched:
            yield from self._gathers(new, old, frame, want)
        elif any(v.scope.side.arrays[_access(v).name].temporary for v in (new, old)):
            if all(v.scope.side.arrays[_access(v).name].temporary for v in (new, old)):
                points = new.at.on(frame.where).range
                self.log.append(Unwritten(Use(new.scope, ours, False, points, False, ()), points))
            else:
                yield Mismatch("source", frame, new, old)
        elif (ours.name, new.dtype) != (theirs.name, old.dtype):
            yield Mismatch("source" if ours.name != theirs.name else "form", frame, new, old)
        elif new.scope.is_direct(ours) and old.scope.is_direct(theirs):
            cells = new.function(ours.indices), old.function(theirs.indices)
            if wrong := differing(*cells, frame.where):
                yield Mismatch("source", frame.within(wrong), new, old)
        else:
            for one, other in zip(ours.indices, theirs.indices, strict=True):
                yield from self._indices(new.part(one), old.part(other), frame)

    def _indices(self, new: Value, old: Value, frame: Frame) -> Iterator[Mismatch]:
        if self.attempt(self.equal(new, old, frame, INDEX)):
            new, old = (v.part(canonical(v.expr, v.scope.names)) for v in (new, old))
            yield from self.equal(new, old, frame, INDEX)

    def _gathers(self, new: Value, old: Value, frame: Frame, want: DType) -> Iterator[Mismatch]:
        """Two reads through indices from data match if the indices do, and any element would."""
        indices = [[i for i in _access(v).indices if not v.scope.is_affine(i)] for v in (new, old)]
        count = len(indices[0])
        if count != len(indices[1]) or not count:
            yield Mismatch("form", frame, new, old)
            return
        for one, other in zip(*indices, strict=True):
            yield from self._indices(new.part(one), old.part(other), frame)
        where = frame.where.widened(count)
        any_index = where.selecting(frame.where.dims, where.dims)
        reads = []
        for value in (new, old):
            scope, access = value.scope.gathering(_access(value))
            reads.append(Value(scope, access, value.at.on(where).beside(any_index)))
        inside = reads[1].holds(reads[1].scope.in_bounds(_access(reads[1])), where)
        yield from self.equal(reads[0], reads[1], replace(frame, where=inside, on_data=True), want)

    def _operations(self, new: Value, old: Value, frame: Frame, want: DType) -> Iterator[Mismatch]:
        """Operand by operand, or else for a chain of one operator in any order."""
        if new.dtype is old.dtype is INDEX:
            # Steps collect the like terms of an index, and may do so on one side alone.
            ours, theirs = (value.part(simplify(value.expr)) for value in (new, old))
            if (ours.expr, theirs.expr) != (new.expr, old.expr):
                if self.attempt(self._same_operation(new, old, frame, want)):
                    yield from self.equal(ours, theirs, frame, want)
                return
        if isinstance(old.expr, Select) and len(frame.facts) < CASES:
            failure = self.attempt(self._same_operation(new, old, frame, want))
            if failure and self.attempt(self._by_outcome(new, old, frame, want)):
                yield failure
            return
        op = chain_operator(old)
        if not (op and same_arithmetic(new.dtype, old.dtype)):
            yield from self._same_operation(new, old, frame, want)
            return
        operands = Operands(self, op, old.dtype)
        # Both attempts compare the operands, which would take time exponential in the depth.
        key = new, old, frame
        if key not in self._failures:
            in_order = self.attempt(self._same_operation(new, old, frame, want))
            any_order = in_order and self.attempt(operands.equal([new], [old], frame))
            if any_order and (turned := _turned(new.expr, *EXACT)):
                # One side may have a chain where the other has a reduction, which stays whole.
                failure = self.attempt(self._in_order(new.part(turned), old, frame, want))
                any_order = failure and any_order
            if not (in_order and any_order):
                return
            self._failures[key] = facts.telling([in_order, any_order]) or in_order
        yield self._failures[key]

    def _by_outcome(self, new: Value, old: Value, frame: Frame, want: DType) -> Iterator[Mismatch]:
        """Compare `new` with each branch of a choice, knowing the outcome of its test."""
        test, then, otherwise = children(old.expr)
        for outcome, branch in ((test, then), (negation(test), otherwise)):
            taken = frame.given(old.part(outcome), on_data=False)
            yield from self.equal(new, old.part(branch), taken, want)

    def _same_operation(
        self, new: Value, old: Value, frame: Frame, want: DType
    ) -> Iterator[Mismatch]:
        if is_operation(new.expr, "not") != is_operation(old.expr, "not"):
            new, old = (value.part(as_negation(value.expr)) for value in (new, old))
        turned = _turned(new.expr, *COMPARISONS)
        if not turned or self.attempt(self._in_order(new.part(turned), old, frame, want)):
            yield from self._in_order(new, old, frame, want)

    def _in_order(self, new: Value, old: Value, frame: Frame, want: DType) -> Iterator[Mismatch]:
        if _head(new.expr) != _head(old.expr) or _head(old.expr) is None:
            yield Mismatch("form", frame, new, old)
            return
        pairs = zip(children(new.expr), children(old.expr), strict=True)
        parts = [(new.part(one), old.part(other)) for one, other in pairs]
        if not parts:
            return
        if isinstance(old.expr, Select) or _head(old.expr) in LOGICAL:
            yield from self._choices(parts, old.expr, frame, want)
            return
        ours, theirs = parts[0][0].dtype, parts[0][1].dtype
        if isinstance(old.expr, Cast):
            ours = theirs = old.dtype
        if not same_arithmetic(ours, theirs):
            yield Mismatch("form", frame, new, old)
            return
        for one, other in parts:
            yield from self.equal(one, other, frame, theirs)

    def _choices(
        self, parts: list[tuple[Value, Value]], expr: Expr, frame: Frame, want: DType
    ) -> Iterator[Mismatch]:
        """The first pair of `parts` decides which of the others are evaluated."""
        (ours, condition), *branches = parts
        yield from self.equal(ours, condition, frame, BOOL)
        outcomes = [condition, condition.part(negation(condition.expr))]
        if isinstance(expr, Binary):
            outcomes, want = [outcomes[expr.op == "or"]], BOOL
        for outcome, (one, other) in zip(outcomes, branches, strict=True):
            taken = frame.given(outcome, on_data=False)
            if not taken.where.empty:
                yield from self.equal(one, other, taken, want)


def _has_alternative(scope: Scope) -> bool:
    """Whether another write to the array is under a related guard, as in an if and its else."""
    tested = (access for guard in scope.guards for access in accesses(guard))
    return any(scope.side.testers[scope.target.name, access] > 1 for access in tested)


def _access(value: Value) -> Access:
    access = value.expr.access if isinstance(value.expr, Initial) else value.expr
    assert isinstance(access, Access)
    return access


def _head(expr: Expr) -> object:
    """What two nodes must share to be compared part by part."""
    match expr:
        case Binary(op):
            return op
        case Unary(name) | Call(name) | Cast(name) | Var(name):
            return type(expr), name, expr.dtype if isinstance(expr, Var) else None
        case Select():
            return Select
    return None


def _turned(expr: Expr, *ops: str) -> Expr | None:
    """The same with its operands exchanged, if it has one of `ops` at the top."""
    if (op := operation(expr)) not in ops:
        return None
    parts = children(expr)[::-1]
    return Call(op, parts) if isinstance(expr, Call) else Binary(_MIRRORED.get(op, op), *parts)


def _number(constant: Const, dtype: DType) -> str:
    """The constant in a type, as text: NaN equals itself there, and -0.0 is not 0.0."""
    is_exact = dtype.is_inexact or not constant.dtype.is_inexact
    return repr(dtype.number(constant.value) if is_exact else constant.value)
