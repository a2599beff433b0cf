"""Accesses outside arrays, and reads of memory that nothing has written."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import islice

from xfbench.ir.arrays import Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Expr
from xfbench.ir.traverse import accesses, free_variables
from xfbench.poly.relations import Points
from xfbench.verify.core.flow import Flows
from xfbench.verify.core.model import Scope, Side, Use
from xfbench.verify.counterexamples.witness import (
    Doubt,
    Witness,
    element_text,
    event,
    finding,
    named,
)
from xfbench.verify.verdict import Finding


def outside(use: Use) -> Points:
    """The instances whose affine indices are out of bounds."""
    return use.points - use.scope.where(*use.scope.in_bounds(use.access))


def _is_open(use: Use) -> bool:
    """Whether a bound cannot even be stated without data."""
    scope, access = use.scope, use.access
    picked = scope.scatters and access == scope.target
    return picked or len(scope.in_bounds(access)) < 2 * len(access.indices)


def check_bounds(new: Side, old: Side) -> Iterator[Finding | Doubt | str]:
    """Faults, and the assumptions that have to be made where data decides."""
    trusted = cache(partial(_trusted, old))
    for use in (use for scope in new.scopes for use in scope.uses):
        name, beyond = use.access.name, outside(use)
        if not beyond.empty and use.certain:
            yield _out_of_bounds(use, beyond)
        elif not beyond.empty and name not in trusted():
            what = event(_out_of_bounds(use, beyond))
            yield Doubt(f"Only the data can keep `{use.access}` in bounds. {what}")
        elif not beyond.empty or _is_open(use):
            yield _assumption(use, trusted().get(name, []))


def _trusted(old: Side) -> dict[str, list[Use]]:
    """For each array, the uses of the original that only the data keeps in bounds."""
    found: dict[str, list[Use]] = {}
    for use in (use for scope in old.scopes for use in scope.uses):
        if not use.certain and (_is_open(use) or not outside(use).empty):
            found.setdefault(use.access.name, []).append(use)
    return found


def _inputs(expr: Expr, side: Side) -> set[str]:
    """The arguments that `expr` is computed from, or "" alone if there are none."""
    seen: set[str] = set()
    pending = [expr]
    while pending:
        part = pending.pop()
        names = {access.name for access in accesses(part)} - seen
        seen |= names | (free_variables(part) & side.kernel.scalars.keys())
        pending += (
            w.value for n in names if side.arrays[n].temporary for w in side.writers.get(n, ())
        )
    return {n for n in seen if n not in side.arrays or not side.arrays[n].temporary} or {""}


def _assumption(use: Use, originals: Sequence[Use]) -> Doubt | str:
    """What must be taken for granted. It is more if the original tested the data first."""
    name, side = use.access.name, use.scope.side
    tested = {n for guard in use.guards for n in _inputs(guard, side)}
    lost: list[list[tuple[Expr, set[str]]]] = []
    for old in originals:
        # The equation that ties a scatter's extra dimension to its index is no test.
        tests = (g for g in old.guards if not any(n.startswith("#c") for n in free_variables(g)))
        guards = ((guard, _inputs(guard, old.scope.side)) for guard in tests)
        lost.append([(guard, inputs) for guard, inputs in guards if not inputs <= tested])
        if not lost[-1]:
            break
    if not (lost and lost[-1]):
        return f"the indices into `{name}` are in range"
    indices = (index for index in use.access.indices if not use.scope.is_affine(index))
    index_inputs = {n for index in indices for n in _inputs(index, side)}
    for guard, inputs in lost[0]:
        if inputs & index_inputs:
            return Doubt(
                f"The original touches `{name}` only where `{guard}`, but `{use.access}` in "
                f"`{use.scope.statement.id}` lacks that test, and may be out of bounds."
            )
    return f"the indices into `{name}` are in range even where `{lost[0][0][0]}` is false"


def _out_of_bounds(use: Use, beyond: Points) -> Finding:
    scope, name = use.scope, use.access.name
    instance = Witness.of(beyond, scope.params).instance(scope)
    iteration, element = (
        instance.iteration("writes" if use.writes else "reads"),
        instance.element(use.access),
    )
    shape = [evaluate(n, instance.sizes) for n in scope.side.kernel.arrays[name].shape]
    what = (
        f"{named(iteration)} {iteration.role} {element_text(name, element)}, "
        f"but `{name}` has the shape ({', '.join(map(str, shape))})"
    )
    return finding("out of bounds", instance.sizes, what, [iteration], array=name, element=element)


def check_initialised(new: Side, flows: Flows) -> Iterator[Finding]:
    """Reads of temporaries that no write comes before, whatever the data."""
    return _unwritten_reads(new, flows, certain=True)


def doubts_of_hoisting(new: Side, flows: Flows) -> list[Doubt]:
    """Such reads that data may prevent.

    The comparison of values meets those that matter, but for a factor in front of an empty sum:
    it has no term to compare, yet what it reads may be NaN.
    """
    return [
        Doubt(f"Only the data can keep a hoisted factor from unwritten memory. {event(found)}")
        for found in islice(_unwritten_reads(new, flows, certain=False), 1)
    ]


def _unwritten_reads(new: Side, flows: Flows, certain: bool) -> Iterator[Finding]:
    helpers: dict[tuple[int, str], tuple[Scope, ...]] = {}
    for use in (use for scope in new.scopes for use in scope.uses):
        scope, access = use.scope, use.access
        if use.writes or use.certain != certain or not new.arrays[access.name].temporary:
            continue
        # The first access to a cell is no update, or else that update is at fault itself.
        key = scope.place.launch, access.name
        if key not in helpers:
            helpers[key] = tuple(filter(_is_helper_update, new.writers_for(scope, access.name)))
        if (flows.of(scope, access, helpers[key]).unwritten & use.points).empty:
            continue
        if not (unwritten := flows.of(scope, access).unwritten & use.points).empty:
            yield _uninitialised(use, unwritten)


def _is_helper_update(scope: Scope) -> bool:
    return scope.statement.origin is None and scope.update is not None and not scope.guards


def _uninitialised(use: Use, unwritten: Points) -> Finding:
    scope, name = use.scope, use.access.name
    instance = Witness.of(unwritten, scope.params).instance(scope)
    iteration, element = instance.iteration("reads"), instance.element(use.access)
    space, remedy = scope.side.arrays[name].space, ""
    whose = {Space.PRIVATE: "its work item", Space.LOCAL: "its work-group"}.get(space)
    what = f"{named(iteration)} reads {element_text(name, element)}, which nothing has written yet"
    if whose and scope.place.ids:
        what = f"{what[:-4]} in the {space} memory of {whose}"
        wider = "local or global" if space == Space.PRIVATE else Space.GLOBAL
        remedy = f"If another one writes it, make `{name}` {wider} (set_temporary_address_space)."
    sizes = instance.sizes
    return finding(
        "uninitialised", sizes, what, [iteration], remedy=remedy, array=name, element=element
    )
