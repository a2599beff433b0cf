"""The part of a program that one element depends on, which is run where the whole is too large."""

from __future__ import annotations

from xfbench.ir.expr import Const, Var, compare
from xfbench.poly.relations import Points, Sizes
from xfbench.verify.core.flow import Flows, updates_since
from xfbench.verify.core.model import Scope, Side, Use
from xfbench.verify.counterexamples.samples import Cell
from xfbench.verify.counterexamples.traces import Trace

#: How often the program is gone through before a recurrence is taken to reach everything.
PASSES = 12


class Slice(Trace):
    """The instances that write `cell`, those whose values they read, and so on."""

    def __init__(self, side: Side, sizes: Sizes, cell: Cell) -> None:
        super().__init__(side, sizes)
        self._flows, self._needed = Flows(), dict[str, Points]()
        fixed = [compare(Var(name), "==", value) for name, value in self.sizes.items()]
        for scope in side.writers.get(cell[0], ()):
            pairs = zip(scope.target.indices, cell[2], strict=True)
            self._need(scope, scope.where(*fixed, *(compare(i, "==", n) for i, n in pairs)))
        for _ in range(PASSES):
            before = dict(self._needed)
            for use in (use for scope in reversed(side.scopes) for use in scope.uses):
                self._follow(use)
            if self._needed == before:
                return
        self._needed = {scope.statement.id: scope.points for scope in side.scopes}

    def _need(self, scope: Scope, instances: Points) -> None:
        if not instances <= (known := self._of(scope)):
            self._needed[scope.statement.id] = known | instances

    def _of(self, scope: Scope) -> Points:
        """What is needed of a statement, or of a reduction in it."""
        needed = self._needed.get(scope.statement.id) or scope.where(Const(False))
        return needed.widened(len(scope.dims) - needed.dims)

    def _follow(self, use: Use) -> None:
        """A read needs the last write that is sure to replace its cell, and all others since."""
        if use.writes or use.scope.statement.id not in self._needed:
            return
        scope, access = use.scope.gathering(use.access)
        others = tuple(w for w in self.side.writers_for(scope, access.name) if w.update or w.guards)
        flow = self._flows.of(scope, access, others)
        sources = [(source.writer, source.pairs) for source in flow.sources]
        for writer, pairs in (*sources, *updates_since(scope, access, flow, others)):
            self._need(writer, self._of(scope).apply(pairs))

    def _points(self, scope: Scope) -> Points:
        return (scope.points & self._of(scope)).at(self.sizes)
