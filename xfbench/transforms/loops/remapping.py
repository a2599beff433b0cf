"""Affine changes of loop variables: shifting, reversing, skewing, and any bijection."""

from collections.abc import Sequence
from dataclasses import replace

from xfbench.errors import TransformError
from xfbench.frontend import parse_expression, parse_map
from xfbench.ir.affine import is_affine, linear
from xfbench.ir.expr import ZERO, Const, Expr, Var, compare
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Statement
from xfbench.ir.steps import transform
from xfbench.ir.traverse import substitute
from xfbench.poly.relations import Relation
from xfbench.poly.sets import from_function, from_set, make_set
from xfbench.transforms.arguments import (
    LoopName,
    Query,
    known_loop,
    known_loops,
    new_name,
    whole_number,
)
from xfbench.transforms.loops.reindex import reindex
from xfbench.transforms.loops.scopes import (
    checked_scopes,
    loop_ends,
    statements_over,
    values_of,
)
from xfbench.transforms.loops.tagging import checked_axes


def _moved(kernel: Kernel, loop: str, old_value: Expr, statements: Sequence[Statement]) -> Kernel:
    ids = {statement.id for statement in statements}
    return checked_scopes(reindex(kernel, {loop: old_value}, [loop], (), ids))


@transform
def shift(kernel: Kernel, iname: LoopName, offset: int | str, within: Query = None) -> Kernel:
    """Renumber a loop's iterations, so that each runs `offset` iterations later.

    Args:
        iname: The loop.
        offset: A whole number, or an affine expression in the sizes such as `"n - 1"`.
        within: Only the statements that this query matches; they move against the others.

    Example:
        `shift(k, "j", 1)` turns

            for j            # from 0
              o[j] = t[j + 1]

        into

            for j            # from 1
              o[j - 1] = t[j]
    """
    loop = known_loop(kernel, iname)
    if isinstance(offset, str):
        amount = parse_expression(offset, kernel)
        if not is_affine(amount, kernel.sizes):
            raise TransformError(f"The offset {offset!r} is not affine in the sizes.")
    else:
        amount = Const(whole_number(offset, "The offset"))
    return _moved(kernel, loop, Var(loop) - amount, statements_over(kernel, [loop], within))


@transform
def reverse(kernel: Kernel, iname: LoopName, within: Query = None) -> Kernel:
    """Run a loop's iterations in the opposite order.

    Args:
        iname: The loop.
        within: Only the statements that this query matches.

    Example:
        With `0 <= i < n`, `reverse(k, "i")` turns

            for i
              o[i] = a[i]

        into

            for i
              o[n - i - 1] = a[n - i - 1]
    """
    loop = known_loop(kernel, iname)
    statements = statements_over(kernel, [loop], within)
    # Any mirror reverses the loop; this one also keeps its range.
    low, high = loop_ends(kernel, loop, statements)
    return _moved(kernel, loop, (low or ZERO) + (high or ZERO) - Var(loop), statements)


@transform
def skew(
    kernel: Kernel, iname: LoopName, by: LoopName, factor: int = 1, within: Query = None
) -> Kernel:
    """Shift a loop by a multiple of another: the new `i` is the old `i + factor*t`.

    Args:
        iname: The loop that is renumbered.
        by: The other loop, or a multiple such as `"2*t"`. Statements without it stay put.
        factor: The multiple, which may be negative.
        within: Only the statements that this query matches.

    Example:
        `skew(k, "i", "t")` turns

            for t
              for i          # from 0
                u[t, i] = u[t - 1, i + 1]

        into

            for t
              for i          # from t
                u[t, i - t] = u[t - 1, i - t + 1]
    """
    factor = whole_number(factor, "The factor")
    if isinstance(by, str) and not by.strip().isidentifier():
        form = linear(parse_expression(by, kernel))
        if form.constant or len(form.terms) != 1:
            raise TransformError(f"Expected a loop or a multiple of one to skew by, not {by!r}.")
        ((atom, multiple),) = form.terms.items()
        by, factor = str(atom), factor * multiple
    loop, other = known_loops(kernel, [known_loop(kernel, iname), known_loop(kernel, by)])
    amount = factor * Var(other)
    return _moved(kernel, loop, Var(loop) - amount, statements_over(kernel, [loop, other], within))


@transform
def map_domain(kernel: Kernel, transform_map: str, within: Query = None) -> Kernel:
    """Replace loops by new ones, through any affine bijection.

    Args:
        transform_map: A map in isl's notation, from present loops to new ones. The new loops nest
            in the order written. One that takes an old loop's name keeps its tag.
        within: Only the statements that this query matches.

    Example:
        `map_domain(k, "{[t, i] -> [w, p]: w = t + i and p = t}")` turns

            for t
              for i
                u[t, i] = u[t - 1, i] + u[t, i - 1]

        into

            for w
              for p
                u[p, w - p] = u[p - 1, w - p] + u[p, w - p - 1]
    """
    old, new, pairs = _read_map(kernel, transform_map)
    statements = statements_over(kernel, old, within)
    if not (pairs.single_valued and pairs.reverse.single_valued):
        pairs = pairs.on(values_of(kernel, old, statements))
    if not (pairs.single_valued and pairs.reverse.single_valued):
        fault = "two iterations to one" if pairs.single_valued else "an iteration to several"
        raise TransformError(f"The map is not a bijection: it sends {fault}.")
    values = dict(zip(old, from_function(pairs.reverse, new), strict=True))
    ids = {statement.id for statement in statements}
    kernel = _with_partial_nests_mapped(kernel, values, new, ids, within)
    mapped = reindex(kernel, values, new, from_set(pairs.range, new), ids)
    return checked_axes(checked_scopes(mapped))


def _read_map(kernel: Kernel, text: object) -> tuple[list[str], list[str], Relation]:
    """The old loops, the new ones, and the map between them."""
    parsed = parse_map(text, (*kernel.sizes, *kernel.fixed))
    old = known_loops(kernel, parsed.inputs)
    if not old or not parsed.outputs:
        raise TransformError("The map needs at least one loop on each side.")
    taken = kernel.names().difference(old)
    named = {name: new_name(name, taken) for name in parsed.outputs if not name.startswith("#")}
    # An output without a name takes that of the input in its place.
    spare = [*old, *old[-1:] * len(parsed.outputs)]
    new = [named.get(name) or fresh_name(spare[n], taken) for n, name in enumerate(parsed.outputs)]
    outputs = [f"#new{number}" for number in range(len(new))]
    pairs = list(zip(parsed.outputs, outputs, strict=True))
    values: dict[str, Expr] = {name: Var(output) for name, output in pairs if name not in old}
    values |= {name: Const(value) for name, value in kernel.fixed.items()}
    conditions = [substitute(condition, values) for condition in parsed.conditions]
    conditions += [compare(Var(output), "==", Var(name)) for name, output in pairs if name in old]
    return old, new, make_set([*old, *outputs], conditions, kernel.sizes).as_pairs(len(old))


def _with_partial_nests_mapped(
    kernel: Kernel, values: dict[str, Expr], new: Sequence[str], ids: set[str], within: object
) -> Kernel:
    """Carry along statements that have only some of the loops, where the map just renames those."""
    for loop, value in values.items():
        if isinstance(value, Var) and value.name in new and value.name not in values:
            others = {s.id for s in statements_over(kernel, [loop], within)} - ids
            kernel = replace(
                reindex(kernel, {loop: value}, [value.name], (), others), tags=kernel.tags
            )
    return kernel
