"""Finding the terms of a reduction of the reference, in accumulators, partial sums and trees."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from xfbench.ir.expr import Const, Reduce, Var
from xfbench.ir.operators import UPDATES
from xfbench.poly.functions import coordinate
from xfbench.poly.relations import Points, Relation
from xfbench.verify.claims.dataflow import Node, Step, itself, terms_of
from xfbench.verify.claims.evidence import determines, likeliest, settled

if TYPE_CHECKING:
    from xfbench.verify.claims.matching import Matching


@dataclass
class _Terms:
    """One kind of term: the body of a reduction, or the term of one update.

    Attributes:
        spread: From the instances of the whole to those of its terms.
        labels: The loops that tell its terms apart, each with the name of its label.
        left: The terms that have not been found yet.
    """

    body: Node
    spread: Relation
    labels: dict[str, str]
    left: Points


@dataclass
class Reduction:
    """`whole` is a reduction, or a read of a cell that holds one of `starts` and then updates.

    Or it is a mixture: a sum times `scale`, plus all of `starts`.
    """

    matching: Matching
    whole: Node
    op: str
    kinds: list[_Terms]
    starts: Sequence[Step] = ()
    scale: Sequence[Step] = ()

    @staticmethod
    def of(matching: Matching, old: Node, pairs: Relation) -> Reduction | None:
        """The value as a reduction, if it is one. A reduction of the like counts as one."""
        flow = matching.flow
        if found := matching.mixture(old):
            (body, spread), labels = found.total, dict[str, str]()
            own = body.operator
            while isinstance(body.expr, Reduce) and body.operator == own:
                named = {e.name: name for name, e in body.expr.labels if isinstance(e, Var)}
                labels |= {loop: named.get(loop, loop) for loop in body.expr.loops}
                body, step = terms_of(body)
                spread = spread.then(step)
            kinds = [_Terms(body, spread, labels, pairs.then(spread).range)]
            return Reduction(matching, old, own, kinds, found.summands, found.scale)
        for last, _ in (flow.cases(old) or ()) if old.is_read else ():
            if (update := last.scope.update) and (op := UPDATES.get(update.op)):
                terms, starts = flow.accumulation(old, op)
                kinds = [_Terms(t, at, _varying(t, at), pairs.then(at).range) for t, at in terms]
                if any(kind.labels for kind in kinds):
                    return Reduction(matching, old, op, kinds, starts)
        return None

    def find_terms(
        self, new: Node, pairs: Relation, is_term: bool = False, scaled: bool = False
    ) -> set[str]:
        """Label the terms in a value that goes into the whole, and give the loops labelled.

        `pairs` lead to the instances of the whole. `is_term` says that an update takes `new` in,
        and `scaled` that factors stand outside the sum that it is part of.
        """
        flow = self.matching.flow
        if pairs.empty or (isinstance(new.expr, Const) and not (is_term or flow.recurs(new.scope))):
            return set()
        if (wider := self.matching.guesses.meet(new, self.whole, pairs)) is None:
            return set()
        pairs, kinds = wider, sorted(self.kinds, key=lambda kind: kind.left.empty)
        is_like_start = any(flow.names(new) <= flow.names(start) for start, _ in self.starts)
        if is_like_start and not is_term and kinds[0].left.empty:
            return self._start(new, pairs)
        kind = kinds[likeliest(flow, [(new, k.body, pairs.then(k.spread)) for k in kinds])]
        terms, parts = pairs.then(kind.spread), self._parts(new)
        if not parts or self._is_one_term(new, kind, terms, is_term):
            factors = (flow.names(factor) for factor, _ in self.scale)
            fits = flow.names(new) <= flow.names(kind.body).union(*factors)
            found = self._take(new, kind, terms, is_term, scaled) if fits else None
            if found is not None or not (is_term and flow.accumulates(new, self.op)):
                return self._start(new, pairs) if found is None else found
        below, scales = set[str](), new.scales(self.op) and new.expr is not None
        for (part, at), taken in parts:
            own = set[str]()
            if flow.accumulates(part, self.op) or not scales:
                own = self.find_terms(part, at.reverse.then(pairs), taken, scaled or scales)
            if scales and not own and flow.is_computed(part):
                self.matching.match(part, kind.body, terms)
            below |= own
        if is_term and below and below != kind.labels.keys():
            below |= self._label(new, kind, terms, below)[0]
        return below

    def _start(self, new: Node, pairs: Relation) -> set[str]:
        for start, step in self.starts:
            self.matching.match(new, start, pairs.then(step))
        return set()

    def _parts(self, new: Node) -> list[tuple[Step, bool]]:
        """The parts of a value that may hold terms, each with whether an update takes it in."""
        flow = self.matching.flow
        if new.is_read:
            terms, starts = flow.accumulation(new, self.op)
            return [*((term, True) for term in terms), *((start, False) for start in starts)]
        if new.expr is None:
            parts = [new.value]
        elif new.operator == self.op or (new.scales(self.op) and flow.accumulates(new, self.op)):
            parts = new.children
        else:
            return [(case, False) for case in flow.cases(new) or ()]
        return [(itself(part), False) for part in parts]

    def _is_one_term(self, new: Node, kind: _Terms, terms: Relation, is_term: bool) -> bool:
        flow = self.matching.flow
        ours, theirs = flow.weight(new), flow.weight(kind.body)
        # In a recurrence the body reads earlier sums, which are no partial sums of this one.
        holds_sums = is_term and (theirs.depth or flow.accumulates(kind.body, self.op))
        if new.expr is None or (flow.accumulates(new, self.op) and not holds_sums):
            return False
        reads = theirs.reads + sum(flow.weight(factor).reads for factor, _ in self.scale)
        if ours.depth <= theirs.depth and ours.reads <= reads:
            return True
        # The body holds a reduction of its own, and ours may have partial sums of that one.
        if not (theirs.depth and ours.depth and flow.operator(new) == flow.operator(kind.body)):
            return False
        own = settled(flow, new, kind.body, terms, kind.labels)
        told = all(determines(own, kind.body.scope, loop) for loop in kind.labels)
        return told and terms.range <= own.range

    def _take(
        self, new: Node, kind: _Terms, terms: Relation, is_term: bool, scaled: bool
    ) -> set[str] | None:
        """Take a value for a term of this kind, unless nothing tells which term it is."""
        matching, flow = self.matching, self.matching.flow
        labelled, terms = self._label(new, kind, terms, set())
        if kind.labels and not labelled:
            return None
        kind.left -= terms.range
        # An update that goes through a copy of its cell can only be matched in order.
        is_step = is_term if new.scope.update else flow.recurs(new.scope)
        if self.whole.is_read and is_step and not scaled:
            matching.guesses.add_origin(new.scope, kind.body.scope, terms)
        matching.pair_off(new.guards, kind.body.guards, terms)
        matching.match(new, kind.body, terms)
        return labelled

    def _label(
        self, new: Node, kind: _Terms, terms: Relation, skipped: set[str]
    ) -> tuple[set[str], Relation]:
        """Note the labels that can be told of `new`. Gives their loops, and the pairs left."""
        loops, labelled = [loop for loop in kind.labels if loop not in skipped], set()
        terms = settled(self.matching.flow, new, kind.body, terms, loops)
        for loop in loops:
            values = coordinate(terms, kind.body.scope.dims.index(loop))
            if self.matching.guesses.add_label(new, kind.labels[loop], values):
                labelled.add(loop)
        return labelled, terms


def _varying(term: Node, spread: Relation) -> dict[str, str]:
    """The loops in which an update comes back to its cell."""
    return {n: n for n in term.scope.statement.loops if not determines(spread, term.scope, n)}
