"""Fixes for iterations that run in the wrong order, worked out from dependence distances."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

from xfbench.analysis.dependence import dependences
from xfbench.analysis.graph import Dependence
from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value
from xfbench.ir.kernel import Kernel, Step
from xfbench.ir.tree import positions
from xfbench.transforms.memory.privatizing import loop_extent, users_of
from xfbench.transforms.query import by_ids
from xfbench.verify.fixes.fault import Fault, Move
from xfbench.verify.fixes.fix import Fix


def _least(kernel: Kernel, edge: Dependence, depth: int, turned: bool = False) -> int | None:
    """The least distance in a loop; None if it can reach back across the whole loop.

    With constant bounds a large enough skew or shift covers even that, but it restores the old
    order, and so undoes the step.
    """
    low, high = edge.extents[depth]
    if turned:
        low = high and -high
    if low is None or low >= 0 or low == edge.distance[depth]:
        return low
    length = loop_extent(kernel, [kernel.statement(edge.sink)], edge.loops[depth])[1]
    return None if -low + 1 >= (integer_value(length) or 2 - low) else low


def _skew(loop: str, by: str, factor: int = 1) -> Move:
    words = f"skew `{loop}` by {f'{factor}·' if factor > 1 else ''}`{by}`"
    return Step("skew", {"iname": loop, "by": by, "factor": factor}), words


def _skews(fault: Fault, state: Kernel, loops: Sequence[str], least: int = 0) -> list[Move]:
    """The smallest skews after which no distance in `loops` is below `least` (Wolf and Lam)."""
    edges = [e for e in dependences(state) if e.carrier and not e.reduction]
    vectors = [
        (e.carrier, {n: _least(state, e, depth) for depth, n in enumerate(e.loops)}) for e in edges
    ]
    moves = []
    for loop in loops:
        # Skewing a loop changes the distances in it, on which later skews build.
        known = [(carrier, v) for carrier, v in vectors if v.get(loop) is not None]
        for by in dict.fromkeys(n for _, v in known for n in v if n not in fault.kept):
            carried = [(v[loop] or 0, v[by] or 1) for carrier, v in known if carrier == by != loop]
            factor = max((-((low - least) // step) for low, step in carried), default=0)
            if factor > 0:
                moves.append(_skew(loop, by, factor))
                for _, vector in known:
                    vector[loop] = (vector[loop] or 0) + factor * (vector.get(by) or 0)
    return moves


def _skewings(fault: Fault, state: Kernel) -> Iterator[list[Move]]:
    """Skews of the nest that holds the fault: of one loop, of all, or into a wavefront."""
    nest = max((e.loops for e in dependences(state) if e.array == fault.array), key=len, default=())
    if fault.finding.kind != "race":
        yield from (_skews(fault, state, loops) for loops in (*zip(nest), nest))
        return
    parallel = [n for n in nest if n in fault.kernel.tags or n not in fault.kernel.loops]
    for outer, inner in pairwise(nest):
        if inner in parallel and outer not in parallel:
            yield [*_skews(fault, state, [inner]), _skew(outer, inner)]
        elif outer in parallel and inner not in parallel:
            words = f"interchange `{outer}` and `{inner}`"
            swap = Step("interchange", {"outer": outer, "inner": inner}), words
            yield [*_skews(fault, state, [inner], least=1), swap]


def skewing(fault: Fault) -> Iterator[Fix]:
    """The skews that leave no dependence on the array violated. This is quicker than a proof."""
    for fix in _placed_skews(fault):
        with suppress(TransformError):
            if all(e.array != fault.array for e in dependences(fix.apply(fault.kernel)).violated):
                yield fix


def _placed_skews(fault: Fault) -> Iterator[Fix]:
    """Skews before the step, or better before the loops were split."""
    states = fault.kernel.states
    splits = (
        at
        for at in range(1, fault.blamed)
        for user in users_of(states[at - 1], fault.array)
        if not states[at].integers.issuperset(user.nest)
    )
    for at in dict.fromkeys([next(splits, fault.blamed), fault.blamed]):
        # A skew that fell short is corrected, where another could be added to it.
        last = states[at - 1].step
        for moves in _skewings(fault, states[at - 2]) if last.name == "skew" else ():
            if len(moves) == 1 and moves[0][0].arguments.get("iname") == last.arguments["iname"]:
                yield fault.fix(moves, at - 1, replaces=1)
        yield from (fault.fix(moves, at) for moves in _skewings(fault, states[at - 1]) if moves)


def shifting(fault: Fault) -> Iterator[Fix]:
    """The smallest shifts after which no fused loop overtakes one that it came after."""
    if fault.gained <= 0:
        return
    kernel, before = fault.kernel, fault.before
    places, ids = positions(before.statements), [s.id for s in kernel.statements]
    # A helper that the step made, to realize a reduction, belongs to the statement after it.
    owners = {n: next((m for m in ids[k:] if m in places), n) for k, n in enumerate(ids)}
    edges = [e for e in dependences(kernel) if {owners[e.source], owners[e.sink]} <= places.keys()]
    moves: list[Move] = []
    for depth in range(len(fault.loops_around(fault.array)[1])):
        loops = {
            name: places[owner][: depth + 1] for name, owner in owners.items() if owner in places
        }
        gaps = []
        for edge in (edge for edge in edges if len(edge.loops) > depth):
            first, second = loops[edge.source], loops[edge.sink]
            low = _least(kernel, edge, depth, turned=first > second)
            gaps.append((max(first, second), min(first, second), low, edge))
        offsets = dict.fromkeys(loops.values(), 0)
        for late, early, low, _ in sorted(gaps, key=lambda gap: gap[0]):
            if late != early and low is not None:
                offsets[late] = max(offsets[late], offsets[early] - low)
        # What this loop now carries is safe, whatever the inner loops do.
        edges = [e for late, early, low, e in gaps if (low or 0) + offsets[late] <= offsets[early]]
        for place, offset in offsets.items():
            members = [name for name in places if places[name][: depth + 1] == place]
            if offset and len(before.statement(members[0]).nest) > depth:
                moves.append(_shift(before, members, depth, offset))
    if moves:
        yield fault.fix(moves, fault.blamed)


def _shift(kernel: Kernel, ids: Sequence[str], depth: int, offset: int) -> Move:
    loop = kernel.statement(ids[0]).nest[depth]
    if all(s.id in ids for s in kernel.statements if loop in s.nest):
        return Step("shift", {"iname": loop, "offset": offset}), f"shift `{loop}` by {offset}"
    within = by_ids(ids)
    step = Step("shift", {"iname": loop, "offset": offset, "within": within})
    return step, f"shift the loop `{loop}` of `{ids[0]}` by {offset}"


def rearranging(fault: Fault) -> Iterator[Fix]:
    """Before a fission, a statement moved behind its source. Else a parallel loop reversed."""
    before, found = fault.before, dependences(fault.before)
    old, new = fault.loops_around(fault.array)
    order = [statement.id for statement in before.statements]
    if fault.gained < 0:
        for edge in found:
            if edge.array == fault.array and order.index(edge.source) > order.index(edge.sink):
                step = Step("add_dependency", {"insn_match": edge.sink, "depends_on": edge.source})
                words = f"move `{edge.sink}` behind `{edge.source}` (add_dependency)"
                yield fault.fix([(step, words)], fault.blamed)
    elif old != new and fault.finding.kind != "race":
        for user in users_of(before, fault.array)[-1:]:
            for loop in (n for n in user.loops if n in found.parallel_loops):
                yield fault.fix(
                    [(Step("reverse", {"iname": loop}), f"reverse `{loop}`")], fault.blamed
                )
