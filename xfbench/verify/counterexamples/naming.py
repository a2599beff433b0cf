"""Which original loops an instance stands for. This serves messages, and no proof."""

from __future__ import annotations

from itertools import islice, permutations

from xfbench.ir.affine import tidy
from xfbench.ir.expr import Expr, Var
from xfbench.ir.traverse import free_variables, substitute
from xfbench.verify.core.model import Scope

#: How many ways of pairing off the loops of two statements are tried.
PAIRINGS = 720


def original_loops(scope: Scope) -> tuple[str | None, dict[str, Expr]]:
    """The original statement that `scope` works for, and its loops in terms of the dimensions.

    A helper borrows what the statement that it works for says of the loops that both have.
    """
    consumer = scope if scope.statement.origin else _consumer(scope)
    origin = consumer.statement.origin if consumer else None
    twins = _twins(scope, consumer) if consumer else {}
    claims = [*((n, substitute(e, twins)) for n, e in origin.loops)] if origin else []
    known = {n: e for n, e in (*claims, *scope.statement.labels) if scope.is_affine(e)}
    if consumer is not scope:
        known = {n: e for n, e in known.items() if not free_variables(e).isdisjoint(scope.dims)}
    return origin.statement if origin else None, known


def _consumer(helper: Scope) -> Scope | None:
    """The first statement with an origin that the helper's value reaches, or else that follows."""
    later = [s for s in helper.side.scopes if s.time.positions >= helper.time.positions]
    reached = {helper.target.name}
    for scope in later:
        if any(read.name in reached for read in scope.statement.reads):
            if scope.statement.origin:
                return scope
            reached.add(scope.target.name)
    return next((scope for scope in later if scope.statement.origin), None)


def _twins(helper: Scope, consumer: Scope) -> dict[str, Expr]:
    """For a part of a reduction, its own copies of the loops of `consumer` that it lacks.

    Copies, as `duplicate_inames` makes them, are known by having the same constraints.
    """
    ours, theirs = helper.statement, consumer.statement
    lacking = [loop for loop in theirs.nest if loop not in ours.nest]
    if not lacking or not (ours.labels or ours.role == "init"):
        return {}
    summed = {name for _, value in ours.labels for name in free_variables(value)}
    spare = [loop for loop in ours.nest if loop not in theirs.nest and loop not in summed]
    own, tags = {tidy(c, helper.names) for c in helper.conditions}, helper.side.kernel.tags

    def likeness(pairing: dict[str, str]) -> tuple[int, int]:
        tagged = sum(tags.get(a) == tags.get(b) for a, b in pairing.items())
        return sum(a.startswith(b) or b.startswith(a) for a, b in pairing.items()), tagged

    orders = islice(permutations(spare, len(lacking)), PAIRINGS)
    pairings = (dict(zip(lacking, order, strict=True)) for order in orders)
    for pairing in sorted(pairings, key=likeness, reverse=True):
        twins: dict[str, Expr] = {name: Var(twin) for name, twin in pairing.items()}
        about = (c for c in consumer.conditions if not free_variables(c).isdisjoint(twins))
        if all(tidy(substitute(c, twins), helper.names) in own for c in about):
            return twins
    return {}
