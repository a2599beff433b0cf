"""Reductions whose terms lie in different work-groups, for which there is no program to judge."""

from __future__ import annotations

from collections.abc import Iterator

from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Expr, Reduce, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.tags import GROUP_AXES
from xfbench.ir.traverse import reductions
from xfbench.poly.relations import unequal, variables
from xfbench.verify.core.conditions import BOUND, evaluated
from xfbench.verify.core.model import Scope, View
from xfbench.verify.core.sides import Original
from xfbench.verify.counterexamples.witness import Instance, Witness, element_text, finding, named
from xfbench.verify.verdict import Finding, Iteration


def spread_reductions(kernel: Kernel) -> Iterator[Finding]:
    """A race for each reduction that surely takes terms from two work-groups of one launch."""
    for scope in Original(kernel, (*kernel.sizes, BOUND), View()).scopes:
        yield from _spread(scope, scope.value, ())


def _spread(outer: Scope, value: Expr, taken: tuple[Expr, ...]) -> Iterator[Finding]:
    for node, under in evaluated(value, taken):
        if not isinstance(node, Reduce) or not all(map(outer.is_affine_condition, under)):
            continue
        inner = outer.inside(node)
        if inner.guards:
            continue
        terms = inner.points & inner.where(*under)
        result = inner.function(variables(outer.dims)).on(terms)
        for loop in (n for n in node.loops if outer.side.kernel.tags.get(n) in GROUP_AXES):
            group = inner.function([Var(loop)])
            pairs = result.then(result.reverse) & group.then(unequal(1)).then(group.reverse)
            if not pairs.empty:
                yield _race(node, loop, *Witness.of(pairs.flat, inner.params).pair(inner, inner))
        yield from _spread(inner, node.body, under)


def _iteration(term: Instance) -> Iteration:
    statement, values = term.scope.statement, term.values
    origin = statement.origin
    claims = [*(origin.loops if origin else ())]
    claims += (label for node in reductions(statement.value) for label in node.labels)
    original = {name: evaluate(e, values) for name, e in claims if term.scope.is_affine(e)}
    current = {loop: values[loop] for loop in term.scope.dims}
    owner = origin.statement if origin else None
    return Iteration(statement.id, original, current, {}, "updates", owner)


def _race(reduction: Reduce, loop: str, first: Instance, second: Instance) -> Finding:
    scope, both = first.scope, [_iteration(first), _iteration(second)]
    array, element = scope.statement.target.name, first.element(scope.statement.target)
    what = (
        f"{named(both[0])} and {named(both[1], '')} both go into the {reduction.op} for "
        f"{element_text(array, element)}, but `{loop}` is tagged {scope.side.kernel.tags[loop]}, "
        "and work-groups cannot combine their results within one launch"
    )
    return finding("race", first.sizes, what, both, array=array, element=element, loop=loop)
