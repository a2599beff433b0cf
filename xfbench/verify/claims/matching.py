"""Walking two programs backwards from their outputs, side by side, to guess the claims."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from xfbench.ir.expr import Access, Reduce
from xfbench.ir.operators import UPDATES
from xfbench.poly.relations import Relation, variables
from xfbench.poly.solver import SolverError
from xfbench.verify.claims.dataflow import Dataflow, Mixture, Node, Step, gathered, itself
from xfbench.verify.claims.evidence import likeliest
from xfbench.verify.claims.guesses import Guesses
from xfbench.verify.claims.reductions import Reduction
from xfbench.verify.core.lattices import covering
from xfbench.verify.core.model import Claims, Side
from xfbench.verify.core.sides import final_read


def guessed_claims(new: Side, old: Side) -> Iterator[dict[str, Claims]]:
    """Claims for the statements of `new`, the likeliest first.

    Origins cut a proof into small parts. But two statements that look alike may share their work
    otherwise with their neighbours, so the second guess has only those that recurrences need, and
    takes updates term by term. The third is for one accumulator that holds both a sum and what the
    reference adds to it. The fourth takes each step of a recurrence whole, whatever its branches.
    """
    matching = Matching(flow := Dataflow())
    matching.match_outputs(new, old)
    yield (first := {s.statement.id: matching.guesses.claims(s, False) for s in new.scopes})
    if (second := matching.sparing_claims(new)) != first:
        yield second
    others = [Matching(flow, mixes=True)] if matching.met_mixture else []
    others += [Matching(flow, whole=True)] if matching.met_recurrence else []
    for other in others:
        other.match_outputs(new, old)
        yield other.sparing_claims(new)


class Matching:
    """Follows values that should be equal. Where two statements meet, one stands for the other."""

    def __init__(self, flow: Dataflow, mixes: bool = False, whole: bool = False) -> None:
        self.flow, self.guesses = flow, Guesses()
        self.mixes, self.met_mixture = mixes, False
        self.whole, self.met_recurrence = whole, False

    def match_outputs(self, new: Side, old: Side) -> None:
        """Follow what the two programs leave in each argument."""
        for array in (array for array in old.arrays.values() if not array.temporary):
            writers = (*old.writers.get(array.name, ()), *new.writers.get(array.name, ()))
            for lattice in covering(writer.target for writer in writers):
                ends = (final_read(side, array, lattice) for side in (new, old))
                ours, theirs = (Node(end, end.target) for end in ends)
                with suppress(SolverError):  # The core may not need what isl cannot follow.
                    self.match(ours, theirs, itself(theirs)[1])

    def sparing_claims(self, new: Side) -> dict[str, Claims]:
        """The claims with only those origins that recurrences need."""
        recurs = self.flow.recurs
        found = {s: self.guesses.claims(s, bool(s.update) or not recurs(s)) for s in new.scopes}
        marked = partial(replace, mixed=self.mixes, whole=self.whole)
        return {s.statement.id: marked(own) for s, own in found.items()}

    def mixture(self, old: Node) -> Mixture | None:
        """A reduction as it stands, or with what is around it if this matching mixes."""
        if isinstance(old.expr, Reduce):
            return Mixture(itself(old), [], [])
        found = self.flow.mixture(itself(old)) if old.expr and not old.is_read else None
        self.met_mixture |= found is not None
        return found if self.mixes else None

    def match(self, new: Node, old: Node, pairs: Relation) -> None:
        """Follow two values, which should be equal at these pairs of instances."""
        if not self.flow.is_computed(old) or pairs.empty:
            return
        if reduction := Reduction.of(self, old, pairs):
            reduction.find_terms(new, pairs)
        elif (cases := self.flow.cases(old)) is not None:
            for case, step in cases:
                self.match(new, case, pairs.then(step))
        elif (cases := self.flow.cases(new)) is not None and not self._holds(new, old):
            for case, step in cases:
                self.match(case, old, step.reverse.then(pairs))
        elif new.expr is None or old.expr is None:
            if wider := self.guesses.meet(new, old, pairs):
                self._statements(new, old, wider)
        elif isinstance(new.expr, Access) and isinstance(old.expr, Access):
            self._gathers(new, old, pairs)
        else:
            self._operations(new, old, pairs)

    def _statements(self, new: Node, old: Node, pairs: Relation) -> None:
        """At least one of the values is what a statement writes."""
        if old.is_copy:
            return self.match(new, old.value, pairs)
        if new.is_copy and not self._holds(new.value, old):
            return self.match(new.value, old, pairs)
        if new.expr is None and old.expr is None and not self._is_partial(new, old):
            ours, theirs = self.flow.names(new), self.flow.names(old)
            is_tree = isinstance(old.value.expr, Reduce) and self.flow.is_level(new)
            alike = new.operator == old.operator and ours and ours == theirs and not is_tree
            # The core sees an update only as a part of a reduction, unless it has an origin.
            updates = new.scope.update and ours <= theirs
            recur = self.flow.recurs(new.scope) and self.flow.recurs(old.scope)
            if alike or recur or new.is_copy or updates:
                self.guesses.add_origin(new.scope, old.scope, pairs)
            self.met_recurrence |= recur
            if recur and self.whole:
                return self.pair_off(self.flow.inflow(new), self.flow.inflow(old), pairs)
            if new.scope.guards and old.scope.guards:
                self.pair_off(new.guards, old.guards, pairs)
                cells = [Node(each.scope, each.scope.target) for each in (new, old)]
                self.match(cells[0], cells[1], pairs)
        return self.match(new.value, old.value, pairs)

    def _holds(self, read: Node, old: Node) -> bool:
        """Whether `old` stores a reduction, and `read` is of an accumulator for one like it."""
        op = self._stored(old)
        return bool(op and read.is_read and self.flow.accumulation(read, op)[0])

    def _is_partial(self, new: Node, old: Node) -> bool:
        """Whether `old` stores a reduction, and `new` a part of one that is taken up again."""
        op = self._stored(old)
        return bool(op) and self.flow.is_spill(new, op)

    def _stored(self, old: Node) -> str:
        """The operator of the reduction that the statement `old` stores, if it stores one."""
        found = self.mixture(old.value) if old.expr is None else None
        return found.total[0].operator if found else ""

    def _gathers(self, new: Node, old: Node, pairs: Relation) -> None:
        """The indices should be equal, and then any element that they may pick."""
        self._operations(new, old, pairs)
        (ours, into_ours), (theirs, into_theirs) = gathered(new), gathered(old)
        one, other = (
            wide.scope.function(variables(wide.scope.dims[len(read.scope.dims) :]))
            for wide, read in ((ours, new), (theirs, old))
        )
        if one.outputs == other.outputs:
            pairs = into_ours.reverse.then(pairs).then(into_theirs)
            self.match(ours, theirs, pairs & one.then(other.reverse))

    def _operations(self, new: Node, old: Node, pairs: Relation) -> None:
        op = old.operator
        if op == new.operator and op not in UPDATES.values():
            for ours, theirs in zip(new.children, old.children, strict=False):
                self.match(ours, theirs, pairs)
            return
        for deep in (False, True):
            left, right = (list(self._operands(itself(node), op, deep)) for node in (new, old))
            if len(left) == len(right):
                break
        self.pair_off(left, right, pairs)

    def _operands(self, step: Step, op: str, deep: bool) -> Iterator[Step]:
        """With `deep`, the chain goes on through temporaries."""
        node, at = step
        sources = (self.flow.cases(node) or []) if deep and node.is_read else []
        if node.operator == op and not (node.is_read or isinstance(node.expr, Reduce)):
            for child in node.children:
                yield from self._operands((child, at), op, deep)
        elif len(sources) == 1 and not self.flow.recurs(sources[0][0].scope):
            source, inner = sources[0]
            yield from self._operands((source.value, at.then(inner)), op, deep)
        else:
            yield step

    def pair_off(self, left: Sequence[Step], right: Sequence[Step], pairs: Relation) -> None:
        """Follow each computed value of the reference with the likeliest of ours."""
        order = [step for step in left if self.flow.is_computed(step[0])] or list(left)
        for old, theirs in (step for step in right if order and self.flow.is_computed(step[0])):
            options = [(new, old, ours.reverse.then(pairs).then(theirs)) for new, ours in order]
            best = likeliest(self.flow, options)
            names = [self.flow.names(node) for node in options[best][:2]]
            if names[0] & names[1] or not all(names):
                order.append(order.pop(best))
                self.match(*options[best])
