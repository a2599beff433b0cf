"""What follows from the conditions on data that are known to hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import TYPE_CHECKING

from xfbench.ir.expr import ZERO, Access, Binary, Expr, Select, Unary, is_operation
from xfbench.ir.operators import LOGICAL
from xfbench.ir.traverse import accesses, children, map_children, reductions
from xfbench.ir.types import BOOL, DType
from xfbench.poly.relations import differing
from xfbench.verify.core.conditions import as_negation, plain_test
from xfbench.verify.core.model import Scope
from xfbench.verify.core.reading import sources, stored
from xfbench.verify.core.values import Frame, Initial, Mismatch, Value, Written

if TYPE_CHECKING:
    from xfbench.verify.core.compare import Comparison

Formula = Callable[[Sequence[bool]], bool]

#: Truth tables are written out for this many conditions at most.
ATOMS = 12


def entails(comparison: Comparison, frame: Frame, claim: Value) -> bool:
    """Whether `claim` follows from the facts of `frame` by the logic of propositions."""
    if frame.where.empty or not frame.facts:
        return frame.where.empty
    atoms: list[Value] = []

    def formula(test: Value, outer: Sequence[Scope] = ()) -> Formula:
        test = test.part(plain_test(test.expr))
        value = _unstaged(comparison, test, frame, outer)
        if value is not test and isinstance(value.expr, Select):
            # The test of an inner `if`, or of an `elif`. Where it was not made, it is anything.
            guard = formula(value.guard, (*outer, value.scope))
            made = formula(value.part(value.scope.value))
            other = atom(test)
            return lambda truths: made(truths) if guard(truths) else other(truths)
        value = value.part(expr := plain_test(value.expr))
        if is_operation(expr, "!=", "<=", ">="):
            expr = as_negation(expr)
        if isinstance(expr, Unary) and expr.op == "not":
            inner = formula(value.part(expr.operand), outer)
            return lambda truths: not inner(truths)
        if isinstance(expr, Binary) and expr.op in LOGICAL:
            parts = [formula(value.part(part), outer) for part in children(expr)]
            join = all if expr.op == "and" else any
            return lambda truths: join(part(truths) for part in parts)
        return atom(value)

    def atom(value: Value) -> Formula:
        alike = (n for n, other in enumerate(atoms) if _alike(comparison, value, other, frame))
        number = next(alike, len(atoms))
        atoms[number:] = atoms[number:] or [value]
        return lambda truths: truths[number]

    known = [formula(fact) for fact in frame.facts]
    wanted = formula(claim)
    rows = product((False, True), repeat=len(atoms))
    return len(atoms) <= ATOMS and all(wanted(r) for r in rows if all(fact(r) for fact in known))


def _unstaged(comparison: Comparison, test: Value, frame: Frame, outer: Sequence[Scope]) -> Value:
    """For a read of a truth value that one helper has stored, what it stored.

    The guards of the helpers `outer` have led here.
    """
    value, inner = test, frame
    while isinstance(value.expr, Access | Written) and value.dtype is BOOL:
        cases = comparison.reader.unfold(value, inner) or ()
        if len(cases) != 1 or cases[0][0].where is not frame.where:
            return test
        ((inner, value),) = cases
    made = value.scope.value if value.expr == stored(value.scope) else value.expr
    # A test that is stored in a loop may read its own earlier outcome.
    is_plain = value.scope not in outer and all(read.dtype is not BOOL for read in accesses(made))
    return value if is_plain and isinstance(made, Binary | Unary) else test


def _alike(comparison: Comparison, first: Value, second: Value, frame: Frame) -> bool:
    if first.scope.side is second.scope.side:
        return _unchanged(comparison, first, second, frame)
    new, old = (first, second) if first.scope.side is comparison.reader.new else (second, first)
    # Comparing them may ask for facts again; those of the original alone never compare anything.
    facts = tuple(fact for fact in frame.facts if fact.scope.side is old.scope.side)
    # Most pairs of tests differ, and detours through a recurrence take long to find that out.
    frame = replace(frame, facts=facts, detours=frame.detours + 1)
    return comparison.attempt(comparison.equal(new, old, frame, BOOL)) is None


def _outline(value: Value) -> tuple[Expr, list[Expr]]:
    """The expression without its affine parts, and those."""
    parts: list[Expr] = []

    def visit(node: Expr) -> Expr:
        if not value.scope.is_affine(node):
            return map_children(node, visit)
        parts.append(node)
        return ZERO

    return visit(value.expr), parts


def _unchanged(comparison: Comparison, first: Value, second: Value, frame: Frame) -> bool:
    """Whether two values of one program do the same with the same data."""
    (outline, ours), (other_outline, theirs) = _outline(first), _outline(second)
    if outline != other_outline or reductions(outline):
        return False
    if differing(first.function(ours), second.function(theirs), frame.where):
        return False
    for access, twin in zip(accesses(first.expr), accesses(second.expr), strict=True):
        if access.name not in first.scope.side.writers:
            continue
        if not first.scope.is_direct(access):
            return False
        flows = (
            comparison.reader.flows.of(first.scope, access),
            comparison.reader.flows.of(second.scope, twin),
        )
        for outer, one in sources(first.part(access), flows[0], frame):
            for inner, other in sources(second.part(twin), flows[1], outer):
                if isinstance(one.expr, Initial) and isinstance(other.expr, Initial):
                    continue
                same = one.expr == other.expr and one.scope is other.scope
                if not same or differing(one.at, other.at, inner.where):
                    return False
    return True


def equal_guards(
    comparison: Comparison, new: Sequence[Value], old: Sequence[Value], frame: Frame
) -> Iterator[Mismatch]:
    """Mismatches unless all guards `new` hold exactly where all guards `old` do."""
    frame = replace(frame, on_data=True)
    left = list(new)
    for guard in old:
        failure = take_match(comparison, left, guard, frame, BOOL)
        if failure and not entails(comparison, replace(frame, facts=(*frame.facts, *new)), guard):
            yield failure
            return
        frame = frame.given(guard)
    for guard in left:
        if not (entails(comparison, frame, guard) or comparison.reader.is_true(guard, frame)):
            yield Mismatch("form", frame, guard, guard)


def take_match(
    comparison: Comparison, candidates: list[Value], old: Value, frame: Frame, want: DType
) -> Mismatch | None:
    """Remove the first of `candidates` that equals `old`, or else say why none does."""
    failures = []
    for candidate in candidates:
        failure = comparison.attempt(comparison.equal(candidate, old, frame, want))
        if failure is None:
            candidates.remove(candidate)
            return None
        failures.append(failure)
    return telling(failures) or Mismatch("form", frame, old, old)


def telling(failures: Sequence[Mismatch]) -> Mismatch | None:
    """Of the failed attempts at a match, the one that is most likely about the right pair."""

    def is_close(failure: Mismatch) -> bool:
        values = failure.seen.expr, failure.expected.expr
        arrays = {expr.access.name for expr in values if isinstance(expr, Initial)}
        return failure.kind != "form" and len(arrays) < 2

    return next(filter(is_close, failures), failures[0] if failures else None)
