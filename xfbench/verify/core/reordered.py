"""Last writes by the original's clock, where that is shown to order an array's accesses alike.

In skewed tiles the last write may lie in any neighbouring tile, and the search for it has a case
for each. Showing that two orders agree needs no search. It is sound for any claims.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement

from xfbench.ir.expr import ZERO, Access, Expr
from xfbench.ir.traverse import substitute
from xfbench.poly.dependences import runs_later
from xfbench.poly.relations import Relation, function, unequal, union, variables
from xfbench.verify.core.model import Scope
from xfbench.verify.core.timestamps import END

#: With fewer loops than this beyond the original's, the plain search is as quick.
_TILE_LOOPS = 2


def _functions(scopes: Sequence[Scope], stamps: Sequence[Sequence[Expr]]) -> list[Relation]:
    length = max(map(len, stamps))
    padded = ([*stamp, *[ZERO] * (length - len(stamp))] for stamp in stamps)
    return list(map(Scope.function, scopes, padded))


class Reordered:
    """The `writers` of one array. `originals` are the original's scopes, by id."""

    def __init__(self, writers: Sequence[Scope], originals: Mapping[str, Scope]) -> None:
        self.writers, self._originals = writers, originals

    def _claimed(self, scope: Scope) -> list[Expr] | None:
        """When the original runs what the instances claim to be."""
        origin = scope.statement.origin
        if origin is None or origin.statement not in self._originals:
            return END.coordinates() if scope.time == END else None
        time, loops = self._originals[origin.statement].time, dict(origin.loops)
        stamp = [substitute(part, loops) for part in time.coordinates()]
        return stamp if all(map(scope.is_affine, stamp)) else None

    def _later(self, first: Scope, second: Scope, claimed: bool, or_at_once: bool) -> Relation:
        """From instances of `first` to those of `second` that come earlier by one of the clocks."""
        stamps = [self._claimed(s) if claimed else s.time.coordinates() for s in (first, second)]
        ours, theirs = _functions((first, second), [stamp or () for stamp in stamps])
        return runs_later(ours, theirs, or_at_once)

    @cached_property
    def applies(self) -> bool:
        """Whether both clocks put all the writes of each cell in one strict order."""
        origins = [w.statement.origin for w in self.writers if not w.scatters and self._claimed(w)]
        surplus = (
            len(writer.dims) - len(origin.loops)
            for writer, origin in zip(self.writers, filter(None, origins), strict=False)
            if len(set(filter(None, writer.time.loops))) > len(origin.loops)
        )
        if len(origins) < len(self.writers) or max(surplus, default=0) < _TILE_LOOPS:
            return False
        for one, other in combinations_with_replacement(self.writers, 2):
            pairs = one.meeting(one.target, other)
            pairs = pairs & unequal(len(one.dims)) if one is other else pairs
            for claimed in (True,) if one is other else (True, False):
                later = pairs & self._later(one, other, claimed, True)
                if not (later & self._later(other, one, not claimed, True).reverse).empty:
                    return False
        return True

    def last_writes(self, reader: Scope, access: Access) -> list[tuple[Scope, Relation]] | None:
        """For each writer, the reads that see it. None unless the clocks agree on the read too."""
        if not (self._claimed(reader) and self.applies):
            return None
        candidates = []
        for writer in self.writers:
            pairs = reader.meeting(access, writer)
            for claimed in (False, True):
                earlier = pairs & self._later(reader, writer, claimed, False)
                if not (earlier & self._later(writer, reader, not claimed, True).reverse).empty:
                    return None
            candidates.append(pairs)
        scopes = reader, *self.writers
        now, *clocks = _functions(scopes, [self._claimed(scope) or () for scope in scopes])
        # Each read goes by its time and cell alone, so that no tile's loop enters the search.
        key = now.beside(reader.cells(access)).on(reader.points)
        keys, length = key.range, now.outputs
        when, cell = keys.selecting(0, length), keys.selecting(length, keys.dims)
        stamps = (
            w.cells(w.target).on(w.points).reverse.then(clock)
            for w, clock in zip(self.writers, clocks, strict=True)
        )
        axes = tuple(f"#{number}" for number in range(length))
        before = runs_later(when, function(axes, variables(axes), reader.params), False)
        written = union(cell.then(stamp) for stamp in stamps)
        if written is None:
            return []
        last = key.then((written & before).last)
        found = zip(self.writers, candidates, clocks, strict=True)
        return [(writer, pairs & last.then(clock.reverse)) for writer, pairs, clock in found]
