"""Which accesses may be assumed to be in bounds, and the words for those that are unsafe."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache

from xfbench.ir.arrays import Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import Expr
from xfbench.poly.relations import Points
from xfbench.poly.sets import for_some
from xfbench.verify.core.conditions import BOUND
from xfbench.verify.core.model import Use
from xfbench.verify.core.proof import Proof
from xfbench.verify.core.safety import OutOfBounds, Unwritten, out_of_bounds
from xfbench.verify.counterexamples.samples import inputs_of
from xfbench.verify.counterexamples.strays import stray_instance
from xfbench.verify.counterexamples.witness import (
    Doubt,
    Instance,
    Witness,
    element_text,
    finding,
    named,
)
from xfbench.verify.verdict import Finding


def judge_bounds(proof: Proof) -> Iterator[Finding | Doubt]:
    """The faults. Where data decides, as it does in the original, the proof assumes the best."""

    @cache
    def trusted(array: str) -> list[OutOfBounds]:
        gaps = out_of_bounds(proof.old, array)
        return [gap for gap in gaps if not (gap.is_sure or _is_never_inside(gap))]

    for gap in proof.attempt("bounds"):
        assert isinstance(gap, OutOfBounds)
        use, beyond = gap.use, gap.points
        originals = trusted(use.access.name)
        if gap.is_sure:
            yield _out_of_bounds(use, _first(use, beyond))
        elif instance := stray_instance(gap):
            yield _out_of_bounds(use, instance)
        elif not beyond.empty and all(old.points.empty for old in originals):
            what = _out_of_bounds(use, _first(use, beyond)).event
            yield Doubt(f"Only the data can keep `{use.access}` in bounds. {what}")
        elif isinstance(how := _assumption(use, [old.use for old in originals]), Doubt):
            yield how
        else:
            proof.assume(gap, how)


def _is_never_inside(gap: OutOfBounds) -> bool:
    """Then only data that never makes the access could keep it in range."""
    return not gap.points.empty and gap.use.points <= gap.points


def judge_initialisation(proof: Proof) -> Iterator[Finding | Doubt]:
    """Reads of temporaries that no write comes before, if data makes its loops short."""
    for gap in proof.attempt("written"):
        assert isinstance(gap, Unwritten)
        use, points = gap.use, gap.points
        guards = (g for writer in proof.new.writers.get(use.access.name, ()) for g in writer.guards)
        # A bound such as `n*m` is taken for data too, but is not short at will.
        if fixed := [g for g in guards if inputs_of(g, proof.new) == {""}]:
            points -= for_some(use.points - points, [BOUND])
        if points.empty:
            yield Doubt(
                f"`{fixed[0]}` is not affine, so `{use.access}` may be read before it is written."
            )
        else:
            yield _uninitialised(use, points)


def _assumption(use: Use, originals: Sequence[Use]) -> Doubt | str:
    """How much more must be taken for granted, if the original tested the data first."""
    name, side = use.access.name, use.scope.side
    tested = {n for guard in use.guards for n in inputs_of(guard, side)}
    lost: list[list[tuple[Expr, set[str]]]] = []
    for old in originals:
        guards = ((guard, inputs_of(guard, old.scope.side)) for guard in old.tests)
        lost.append([(guard, inputs) for guard, inputs in guards if not inputs <= tested])
        if not lost[-1]:
            break
    if not (lost and lost[-1]):
        return ""
    indices = (index for index in use.access.indices if not use.scope.is_affine(index))
    index_inputs = {n for index in indices for n in inputs_of(index, side)}
    for guard, inputs in lost[0]:
        if inputs & index_inputs:
            return Doubt(
                f"The original touches `{name}` only where `{guard}`, but `{use.access}` in "
                f"`{use.scope.statement.id}` lacks that test, and may be out of bounds."
            )
    return f" even where `{lost[0][0][0]}` is false"


def _first(use: Use, points: Points) -> Instance:
    return Witness.of(points, use.scope.params).instance(use.scope)


def _out_of_bounds(use: Use, instance: Instance) -> Finding:
    scope, name = use.scope, use.access.name
    iteration, element = (
        instance.iteration("writes" if use.writes else "reads"),
        instance.element(use.written),
    )
    shape = [evaluate(n, instance.sizes) for n in scope.side.kernel.arrays[name].shape]
    what = (
        f"{named(iteration)} {iteration.role} {element_text(name, element)}, "
        f"but `{name}` has the shape ({', '.join(map(str, shape))})"
    )
    return finding("out of bounds", instance.sizes, what, [iteration], array=name, element=element)


def _uninitialised(use: Use, unwritten: Points) -> Finding:
    scope, name = use.scope, use.access.name
    instance = _first(use, unwritten)
    iteration, element = instance.iteration("reads"), instance.element(use.access)
    space = scope.side.arrays[name].space
    whose = {Space.PRIVATE: "its work item", Space.LOCAL: "its work-group"}.get(space)
    what = f"{named(iteration)} reads {element_text(name, element)}, which nothing has written yet"
    if whose and scope.place.ids:
        what = f"{what[:-4]} in the {space} memory of {whose}"
    return finding("uninitialised", instance.sizes, what, [iteration], array=name, element=element)
