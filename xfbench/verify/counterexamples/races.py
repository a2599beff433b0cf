"""What a conflict between work items amounts to, and whether the code alone is at fault."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import starmap

from xfbench.ir.arrays import Space
from xfbench.ir.expr import Var, compare
from xfbench.ir.tags import GROUP_AXES
from xfbench.poly import relations
from xfbench.poly.relations import Points, variables
from xfbench.verify.core.emitted.barriers import Gate, Gates
from xfbench.verify.core.model import Scope
from xfbench.verify.core.proof import Proof
from xfbench.verify.core.races import Conflict, Sharing
from xfbench.verify.core.sides import Fence, Lowered
from xfbench.verify.core.timestamps import levels
from xfbench.verify.counterexamples.confirmation import Trials
from xfbench.verify.counterexamples.witness import (
    Doubt,
    Instance,
    Witness,
    element_text,
    finding,
    named,
)
from xfbench.verify.verdict import Blame, Finding, values_text


def judge_conflict(conflict: Conflict, trials: Trials) -> Finding | Doubt:
    """A race, if both accesses are sure to be made or are seen to be."""
    later, earlier = uses = conflict.later, conflict.earlier
    if all(use.scope.statement.atomic and use.access == use.scope.target for use in uses):
        ops = {use.scope.update and use.scope.update.op for use in uses}
        if None in ops or len(ops) == 1:
            return Doubt(
                f"The atomic writes to `{later.access.name}` may come in any order, and "
                "are not all steps of one reduction."
            )
    for access in (use.written for use in uses if not use.scope.is_direct(use.written)):
        is_plain = later.writes and later.scope.update and not later.scope.statement.atomic
        plain = " Its update is not atomic." if is_plain else ""
        return Doubt(
            f"The index of `{access}` depends on data or is not affine, so parallel "
            f"iterations may touch one element.{plain}"
        )
    # Where data keeps the accesses in bounds, a pair outside them is no possible witness.
    ours, theirs = (use.scope.where(*use.scope.in_bounds(use.access)) for use in uses)
    inside = conflict.pairs.on(ours).into(theirs)
    pairs = (conflict.pairs if inside.empty else inside).flat
    first = Witness.of(pairs, later.scope.params).pair(later.scope, earlier.scope)
    if pair := first if later.certain and earlier.certain else trials.happening(conflict, pairs):
        return _race(conflict, pair)
    return Doubt(f"It depends on the data whether this happens. {_race(conflict, first).event}")


def _race(conflict: Conflict, pair: tuple[Instance, Instance]) -> Finding:
    uses, array = (conflict.later, conflict.earlier), conflict.later.access.name
    first, second = (
        instance.iteration("writes" if use.writes else "reads")
        for instance, use in zip(pair, uses, strict=True)
    )
    element = pair[0].element(uses[0].access) or pair[1].element(uses[1].access)
    apart = [axis for axis in first.hardware if first.hardware[axis] != second.hardware[axis]]
    tags = pair[0].scope.side.kernel.tags
    loops = [loop for instance in pair for loop in instance.scope.statement.nest]
    loop = conflict.lanes or next((n for axis in apart for n in loops if tags.get(n) == axis), None)
    ids = [values_text({axis: each.hardware[axis] for axis in apart}) for each in (first, second)]
    if conflict.lanes:
        how = f"in another lane of the vector loop `{loop}`"
    elif apart[0] in GROUP_AXES:
        how = f"in another work-group of the same launch: {ids[0]} and {ids[1]}"
    else:
        how = f"in another work item, with no barrier in between: {ids[0]} and {ids[1]}"
    what = (
        f"{named(first)} {first.role} {element_text(array, element)}, "
        f"which {named(second, '')} {second.role} {how}"
    )
    line = None if array in pair[0].scope.side.kernel.hand_fenced else conflict.line
    kind = "missing barrier" if line else "race"
    blame: Blame = "code generator" if line else "script"
    found = finding(kind, pair[0].sizes, what, [first, second], blame=blame, line=line)
    return replace(found, array=array, element=element, loop=loop)


def unfenced_in_program(proof: Proof) -> Iterator[Conflict]:
    """The conflicts within a group that the program, and not just the code, has no barrier for."""
    everywhere = _program_gates(proof.new)
    fencing = {space: Gates(everywhere, space) for space in (Space.LOCAL, Space.GLOBAL)}
    for sample, *kinds in (each for array in proof.new.writers for each in proof.sharings(array)):
        if sample.commutes or not sample.in_groups:
            continue
        gates, timed = fencing[sample.space], ([(u, u.scope.time) for u in us] for us in kinds)
        for pair in starmap(Sharing, gates.open_pairs(*timed)):
            later, earlier = pair.later.scope, pair.earlier.scope
            for level in levels(earlier.time, later.time):
                is_inside = level.depth > len(later.place.host_loops)
                if is_inside and not gates.always_between(earlier.time, later.time, level):
                    pairs = gates.unordered(pair.within_groups(level), later, earlier, level)
                    if not pairs.empty:
                        yield Conflict(pair.later, pair.earlier, pairs)


def _program_gates(side: Lowered) -> list[Gate]:
    """The barriers of the program."""
    gates = []
    for fence in side.fences:
        scopes = [side.plain[name] for name in fence.neighbours if name in side.plain]
        if scopes:
            place = scopes[0].place
            groups = [axis for axis, _ in place.ids if axis.is_group]
            dims = (*filter(None, fence.time.loops), *groups)
            group = relations.function(dims, variables((*place.host_loops, *groups)), side.params)
            passed = partial(_iterations, fence, scopes)
            gates.append(Gate(fence.barrier.fences, fence.time, dims, side.params, group, passed))
    return gates


def _iterations(fence: Fence, scopes: list[Scope]) -> Points:
    """Where a barrier is passed: from the first iteration with any of `scopes` to the last."""
    loops = variables(filter(None, fence.time.loops))
    found = (
        scope.function([*loops, *(value for axis, value in scope.place.ids if axis.is_group)])
        .on(scope.points)
        .range
        for scope in scopes
    )
    busy = reduce(Points.__or__, found)
    if fence.time.loops[-1] is None:
        return busy
    left, right = (tuple(f"#{side}{n}" for n in range(busy.dims)) for side in "ab")
    ops = ("<=" if number == len(loops) - 1 else "==" for number in range(busy.dims))
    steps = (compare(Var(a), op, Var(b)) for a, op, b in zip(left, ops, right, strict=True))
    onwards = relations.relation(left, right, tuple(steps), scopes[0].params)
    return onwards.on(busy).range & onwards.into(busy).domain
