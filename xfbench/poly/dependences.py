"""Pairs of iterations that touch one element, and the order in which they run."""

from collections.abc import Iterable, Mapping, Sequence

import islpy as isl

from xfbench.ir.expr import ZERO, Const, Expr, Var
from xfbench.ir.statement import Statement
from xfbench.poly.accesses import ArrayReference
from xfbench.poly.relations import Points, Relation
from xfbench.poly.sets import make_map
from xfbench.poly.solver import IN, OUT, SolverError, operation, solving

#: What `ir.tree.positions` gives.
Places = Mapping[str, tuple[int, ...]]
#: For each loop that two accesses share, its place among the loops of the one and of the other.
Common = tuple[tuple[int, int], ...]


def shared_nest(first: ArrayReference, second: ArrayReference, places: Places) -> tuple[str, ...]:
    """The loops of the tree that run both accesses."""
    ours, theirs = places[first.statement.id], places[second.statement.id]
    shared = []
    for loop, here, there in zip(first.statement.nest, ours, theirs, strict=False):
        inside = loop in first.loops
        if here != there or inside != (loop in second.loops):
            break
        if inside:
            shared.append(loop)
    return tuple(shared)


def common_loops(first: ArrayReference, second: ArrayReference, places: Places) -> Common:
    """The `shared_nest`, by position."""
    shared = shared_nest(first, second, places)
    return tuple((first.loops.index(loop), second.loops.index(loop)) for loop in shared)


def alike(positions: Iterable[int]) -> Common:
    """The loops that are at these positions on both sides."""
    return tuple((position, position) for position in positions)


@operation
def conflicts(first: Relation, second: Relation) -> Relation:
    """For two access relations, from each iteration to those of `second` with the same element."""
    return Relation(first.map.apply_range(second.reverse.map))


@operation
def ordered(pairs: Relation, common: Common, level: int) -> Relation:
    """The pairs whose first is earlier in the `common` loop number `level`, and in no outer one.

    With `level == len(common)` they are those within one iteration of all these loops.
    """
    found = pairs.map
    for ours, theirs in common[:level]:
        found = found.equate(IN, ours, OUT, theirs)
    if level < len(common):
        found = found.order_lt(IN, common[level][0], OUT, common[level][1])
    return Relation(found)


def together(pairs: Relation, common: Common) -> Relation:
    """The pairs within one iteration of the `common` loops."""
    return ordered(pairs, common, len(common))


@operation
def apart(pairs: Relation, common: Common) -> bool:
    """Whether some pair is not within one iteration of the `common` loops."""
    everything = Relation(isl.Map.universe(pairs.map.get_space()))
    return not pairs.map.is_subset(together(everything, common).map)


@operation
def runs_later(first: Relation, second: Relation, or_at_once: bool) -> Relation:
    """For two schedules, from each iteration to those of `second` that have an earlier time."""
    order = first.map.lex_ge_map if or_at_once else first.map.lex_gt_map
    return Relation(order(second.map))


@solving
def distances(pairs: Relation, common: Common) -> Points:
    """How far the second of a pair is ahead of the first in each of the `common` loops."""
    ours, theirs = (
        make_map([f"@{n}" for n in range(depth)], [Var(f"@{c[side]}") for c in common], ()).map
        for side, depth in enumerate((pairs.inputs, pairs.outputs))
    )
    return Points(pairs.map.apply_domain(ours).apply_range(theirs).deltas())


def schedule(statement: Statement, loops: Sequence[str], places: Places, length: int) -> Relation:
    """From the statement's iterations of `loops` to times of `length` that sort as they run."""
    values = [*(Var(loop) if loop in loops else ZERO for loop in statement.nest), ZERO]
    steps = zip(places[statement.id], values, strict=True)
    time: list[Expr] = [part for position, value in steps for part in (Const(position), value)]
    return make_map(loops, [*time, *[ZERO] * length][:length], ())


@solving
def live_distances(writes: Relation, reads: Relation) -> Points | None:
    """From each element to those that are written while its value is still to be read.

    Both relations lead from times to elements. None if some read has no last write.
    """
    later = isl.Map.lex_gt(writes.domain.set.get_space())
    # A read may touch several elements, so each has its own last write.
    element = reads.map.range_map()
    earlier = reads.map.domain_map().apply_range(later).intersect_range(writes.map.domain())
    try:
        source = Relation(element.apply_range(writes.map.reverse()).intersect(earlier)).last
    except SolverError:
        return None
    between = source.map.apply_range(later.reverse()).intersect(earlier)
    return Points(element.reverse().apply_range(between).apply_range(writes.map).deltas())
