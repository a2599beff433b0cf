"""Values that are copied round and round, as when a buffer is loaded and stored in a loop."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from xfbench.ir.expr import Access, is_operation
from xfbench.ir.operators import UPDATES
from xfbench.ir.traverse import children
from xfbench.poly.relations import Relation, union
from xfbench.verify.core.model import Scope
from xfbench.verify.core.values import Value

if TYPE_CHECKING:
    from xfbench.verify.core.reading import Reader


def returns(reader: Reader, start: Scope, op: str | None) -> Relation | None:
    """From instances of a copy to the earlier one whose value comes back to them.

    On its way the value may pass affine choices and be joined with others by `op`, in an update
    or not. It must meet nothing else.
    """

    def follow(scope: Scope, at: Relation, seen: tuple[Scope, ...]) -> Iterator[Relation]:
        is_plain = reader.is_transparent(scope) and not scope.guards
        for read in _reads(Value(scope, scope.value, at), op) if is_plain else ():
            flow, updates = reader.chain(read, op)
            for source in flow.sources:
                step = source.pairs
                for _, pairs in () if op else updates:
                    step = step.outside(pairs.domain)
                if source.writer is start:
                    yield read.at.then(step)
                elif source.writer not in seen:
                    yield from follow(source.writer, read.at.then(step), (*seen, source.writer))

    found = union(follow(start, start.points.selecting(0, start.points.dims), ()))
    return found if found and found.single_valued else None


def _reads(value: Value, op: str | None) -> Iterator[Value]:
    """The reads that a statement stores, alone or joined by `op`."""
    expr, scope = value.expr, value.scope
    if expr.dtype != scope.dtype:
        return
    if isinstance(expr, Access) and scope.is_direct(expr):
        yield value
    joins = op in UPDATES and is_operation(expr, UPDATES[op])
    for part in map(value.part, children(expr)) if joins else value.branches:
        yield from _reads(part, op)


def all_returns(step: Relation, scope: Scope) -> Relation | None:
    """`step` taken any number of times, or not at all. None if isl cannot say that exactly."""
    closure = step.closure
    return closure | scope.points.selecting(0, scope.points.dims) if closure else None
