"""Values that are copied round and round, as when a buffer is loaded and stored in a loop."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from xfbench.ir.expr import Access
from xfbench.poly.relations import Relation, union
from xfbench.verify.core.model import Scope
from xfbench.verify.core.values import Value

if TYPE_CHECKING:
    from xfbench.verify.core.reading import Reader


def returns(reader: Reader, start: Scope, op: str | None) -> Relation | None:
    """From instances of a copy to the earlier one whose value comes back to them.

    On its way the value may take in updates by `op`, and must meet no others.
    """

    def follow(scope: Scope, at: Relation, seen: tuple[Scope, ...]) -> Iterator[Relation]:
        read = scope.value
        is_copy = isinstance(read, Access) and scope.is_direct(read) and not scope.guards
        if not (is_copy and reader.is_transparent(scope) and read.dtype == scope.dtype):
            return
        flow, updates = reader.chain(Value(scope, read, at), op)
        for source in flow.sources:
            step = source.pairs
            for _, pairs in () if op else updates:
                step = step.outside(pairs.domain)
            if source.writer is start:
                yield at.then(step)
            elif source.writer not in seen:
                yield from follow(source.writer, at.then(step), (*seen, source.writer))

    return union(follow(start, start.points.selecting(0, start.points.dims), ()))


def all_returns(step: Relation, scope: Scope) -> Relation | None:
    """`step` taken any number of times, or not at all. None if isl cannot say that exactly."""
    closure = step.closure
    return closure | scope.points.selecting(0, scope.points.dims) if closure else None
