"""What has been seen to correspond, and the claims that it amounts to."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping

from xfbench.ir.expr import Labels
from xfbench.ir.statement import Origin
from xfbench.ir.traverse import walk
from xfbench.poly.functions import affine_hull, coordinate, formula
from xfbench.poly.relations import Relation
from xfbench.verify.claims.dataflow import Node
from xfbench.verify.core.model import Claims, Scope

#: How often the pairs of two values may grow.
ROUNDS = 10


class Guesses:
    """Relations from our instances to the reference's. What contradicts an earlier one is lost."""

    def __init__(self) -> None:
        self._met: dict[Hashable, Relation] = {}
        self._rounds: Counter[Hashable] = Counter()
        self._origins: dict[Scope, tuple[Scope, Relation]] = {}
        self._labels: dict[Scope, dict[Node, dict[str, Relation]]] = {}

    def meet(self, new: Node, old: Node, pairs: Relation) -> Relation | None:
        """The pairs at which to follow two values further. None if that has been done.

        A cycle brings a few more in each round, so they are extended to their affine hull.
        """
        key = new, old
        if known := self._met.get(key):
            if self._rounds[key] == ROUNDS or (pairs - known).empty:
                return None
            wider = affine_hull(pairs | known).on(new.scope.points).into(old.scope.points)
            pairs = wider if wider.single_valued or not known.single_valued else pairs
        self._met[key] = pairs | known if known else pairs
        self._rounds[key] += 1
        return pairs

    def add_origin(self, new: Scope, old: Scope, pairs: Relation) -> None:
        """Note that instances of one statement stand for those of another."""
        other, known = self._origins.get(new, (old, pairs))
        if other is old and (known | pairs).single_valued:
            self._origins[new] = old, known | pairs

    def add_label(self, term: Node, name: str, values: Relation) -> bool:
        """Note which term of a reduction a value is. False if `values` do not say."""
        terms = self._labels.setdefault(term.scope, {})
        if (values := terms.get(term, {}).get(name, values) | values).single_valued:
            terms.setdefault(term, {})[name] = values
        return values.single_valued

    def claims(self, scope: Scope, sparing: bool) -> Claims:
        """The claims of one statement. With `sparing`, no origin that the core can do without."""
        found = {n: _formulas(own, scope) for n, own in self._labels.get(scope, {}).items()}
        own = found.pop(Node.at(scope, scope.update.term), ()) if scope.update else ()
        # The core meets a term with or without its conversions.
        terms = {e: found[node] for e in walk(scope.value) if (node := Node.at(scope, e)) in found}
        if scope not in self._origins or (sparing and (own or terms or not scope.update)):
            return Claims(None, own, terms)
        old, pairs = self._origins[scope]
        loops = {loop: coordinate(pairs, old.dims.index(loop)) for loop in old.statement.loops}
        return Claims(Origin(old.statement.id, _formulas(loops, scope)), (), terms)


def _formulas(functions: Mapping[str, Relation], scope: Scope) -> Labels:
    return tuple((name, formula(values, scope.dims)) for name, values in functions.items())
