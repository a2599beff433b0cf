"""Narrowing down which instances of two values can be the same, by what they have in common."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import product

from xfbench.ir.affine import linear, simplify
from xfbench.ir.expr import Binary, Expr, Var
from xfbench.ir.traverse import free_variables
from xfbench.poly.functions import affine_hull, coordinate
from xfbench.poly.relations import Relation
from xfbench.verify.claims.dataflow import Dataflow, Node, itself, joined, own_inputs
from xfbench.verify.core.model import Scope


def determines(pairs: Relation, scope: Scope, loop: str) -> bool:
    """Whether all partners of an instance, which are instances of `scope`, agree on `loop`."""
    return coordinate(pairs, scope.dims.index(loop)).single_valued


def likeliest(flow: Dataflow, options: Sequence[tuple[Node, Node, Relation]]) -> int:
    """Of pairs of values, the number of the first that have most in common."""
    names = ((flow.names(new), flow.names(old)) for new, old, _ in options)
    shares = [(len(ours & theirs) + 1) / (len(ours | theirs) + 1) for ours, theirs in names]
    best = [number for number, share in enumerate(shares) if share == max(shares)]
    if len(best) == 1:
        return best[0]
    return max(best, key=lambda n: (_same_element(*options[n]), _by_inputs(flow, *options[n])[1]))


def _same_element(new: Node, old: Node, pairs: Relation) -> bool:
    ours, theirs = own_inputs(new), own_inputs(old)
    shared = ours.keys() & theirs.keys()
    return any((pairs - ours[name][0].then(theirs[name][0].reverse)).empty for name in shared)


def settled(
    flow: Dataflow, new: Node, old: Node, pairs: Relation, loops: Iterable[str]
) -> Relation:
    """Fewer pairs, so that if possible each of our instances has one value for each of `loops`."""
    pairs, _ = _by_inputs(flow, new, old, pairs)
    for loop in loops:
        if not determines(pairs, old.scope, loop):
            pairs = _by_bounds(pairs, new.scope, old.scope, loop)
    return pairs


def _by_inputs(flow: Dataflow, new: Node, old: Node, pairs: Relation) -> tuple[Relation, int]:
    """The pairs that read the same elements, and how many of the reads could be paired off.

    Two reads are paired if no instance then loses its last partner. Failing that, it may be so on
    one side: a remainder loop has few of the terms, and a padded tile has too many. Reads that
    an inner reduction makes say least, and come last.
    """
    left, right, count = _reads(flow, new), _reads(flow, old), 0
    for is_plain, enough in ((True, all), (True, any), (False, any)):
        for one, other in product(list(left), list(right)):
            if one[0] != other[0] or one not in left or other not in right:
                continue
            if is_plain and not (left[one].single_valued and right[other].single_valued):
                continue
            same = pairs & left[one].then(right[other].reverse)
            if same.empty or not pairs.domain & left[one].domain <= same.domain:
                continue
            # A read under a condition, or in a sum that may be empty, speaks for the rest too.
            if enough(_keeps(pairs, same)) or enough(
                _keeps(pairs, same := pairs & affine_hull(same))
            ):
                pairs, count = same, count + 1
                del left[one], right[other]
    return pairs, count


def _by_bounds(pairs: Relation, new: Scope, old: Scope, loop: str) -> Relation:
    """The pairs that are equally far from a bound of `loop`, if that settles its value.

    This is for a loop that no index shows, such as the time of a stencil that works in place.
    """
    theirs = [slack for slack in _slacks(old) if loop in free_variables(slack)]
    guesses = product(_slacks(new), theirs)
    for one, other in sorted(guesses, key=lambda g: _rises(g[0], new) != _rises(g[1], old)):
        same = pairs & new.function([one]).then(old.function([other]).reverse)
        if all(_keeps(pairs, same)) and determines(same, old, loop):
            return same
    return pairs


def _reads(flow: Dataflow, node: Node) -> dict[tuple[str, int], Relation]:
    inputs = joined(flow.inputs(part) for part, _ in (itself(node), *node.guards))
    return {(name, n): cells for name, each in inputs.items() for n, cells in enumerate(each)}


def _keeps(pairs: Relation, fewer: Relation) -> Iterator[bool]:
    yield pairs.domain <= fewer.domain
    yield pairs.range <= fewer.range


def _slacks(scope: Scope) -> list[Expr]:
    """For each inequality on the loops, how far an instance is from breaking it."""
    found = []
    for bound in scope.conditions:
        if isinstance(bound, Binary) and bound.op in ("<", "<=", ">", ">="):
            low, high = (bound.left, bound.right)[:: 1 if bound.op[0] == "<" else -1]
            found.append(simplify(high - low - int(len(bound.op) == 1)))
    return [s for s in dict.fromkeys(found) if not free_variables(s).isdisjoint(scope.dims)]


def _rises(slack: Expr, scope: Scope) -> bool:
    """Whether it grows with its innermost loop."""
    terms = linear(slack).terms
    return next((terms[Var(n)] > 0 for n in reversed(scope.dims) if Var(n) in terms), True)
