"""Whether the emitted code keeps the program's order, and its barriers do their work."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise

from xfbench.ir.arrays import Space
from xfbench.ir.evaluate import evaluate
from xfbench.ir.expr import FALSE, Var, compare
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import Assign, Code
from xfbench.lowering.program import Barrier
from xfbench.poly.relations import Relation
from xfbench.verify.core.emitted.audit import Copy, audit_statement
from xfbench.verify.core.emitted.barriers import Gate, Gates
from xfbench.verify.core.emitted.sites import ProgramPoint, sites
from xfbench.verify.core.emitted.unrolled import check_unrolled
from xfbench.verify.core.model import Scope
from xfbench.verify.core.races import Conflict, Sharing, sharings
from xfbench.verify.core.sides import Lowered
from xfbench.verify.core.timestamps import Level, Time, earlier_at, keep_earlier, levels
from xfbench.verify.counterexamples.witness import Doubt, Witness, finding, named
from xfbench.verify.verdict import Finding, values_text


def audit(code: Code, side: Lowered) -> Iterator[Finding | Doubt]:
    """The faults of the code generator: all in which `code` differs from its program."""
    leaves = sites(code.rolled(), side)
    barriers = [site for site in leaves if isinstance(site.node, Barrier)]
    copies = [
        Copy(site, site.node, side.plain[site.node.statement])
        for site in leaves
        if isinstance(site.node, Assign)
    ]
    by_statement: dict[str, list[Copy]] = {name: [] for name in side.plain}
    for copy in copies:
        by_statement[copy.node.statement].append(copy)
    found: list[Finding | Doubt] = list(check_unrolled(code, side))
    for name, scope in side.plain.items():
        # What stays in a launch's own memory is not missed when nothing is launched.
        stays = side.arrays[scope.target.name].space.on_chip
        counts = side.launches[scope.place.launch].grid.values() if stays else ()
        found += audit_statement(scope, by_statement[name], [compare(n, ">", 0) for n in counts])
    pairs = {(copy.scope.place.launch, id(copy.site.function)) for copy in copies}
    if not len(pairs) == len(dict(pairs)) == len({function for _, function in pairs}):
        found.append(Doubt("The emitted functions are not the launches of the program."))
    found += (fault for site in barriers for fault in _divergence(site))
    yield from found
    if not found:
        yield from _stale_conditions(copies)
        yield from _order(copies, barriers)
        yield from _unordered(side, by_statement, barriers)


def _divergence(site: ProgramPoint) -> Iterator[Finding | Doubt]:
    """All work items of a group must come to a barrier in the same iterations."""
    local = {axis for axis in site.axes if not axis.is_group}
    for limit in site.on_data:
        read = {access.name for access in accesses(limit.condition)}
        if local & free_variables(limit.condition) or not read.isdisjoint(site.side.writers):
            yield Doubt(f"Data decides which work items reach the barrier on line {site.line}.")
    launched = site.where(limit.condition for limit in site.limits if limit.owner in site.axes)
    fellows = site.map(None if name in local else Var(name) for name in site.dims)
    absent = fellows.on(site.points).into(launched).range - site.points
    if not absent.empty:
        witness = Witness.of(absent, site.params)
        values = dict(zip(site.dims, witness.point, strict=True))
        known = {**witness.sizes, **values}
        limit = next(
            x for x in site.limits if x not in site.on_data and not evaluate(x.condition, known)
        )
        what = (
            f"the barrier on line {site.line} is not reached at {values_text(values)}, since "
            f"{limit.text}, but other work items of that group wait at it"
        )
        yield finding(
            "divergent barrier",
            witness.sizes,
            what,
            [],
            blame="code generator",
            loop=limit.owner,
            line=site.line,
        )


def _stale_conditions(copies: Sequence[Copy]) -> Iterator[Doubt]:
    """A condition that is asked once for several instances must not change between them."""
    writers: dict[str, list[Copy]] = {}
    for copy in copies:
        writers.setdefault(copy.node.target.name, []).append(copy)
    for copy in copies:
        for limit in copy.site.on_data:
            read = dict.fromkeys(access.name for access in accesses(limit.condition))
            for writer in (other for name in read for other in writers.get(name, ())):
                ways = levels(writer.site.time, copy.site.time)
                # The two branches of an `if` have neighbouring positions, the first one even.
                branch = Level(limit.depth, False, copy.site.time.positions[limit.depth] // 2 * 2)
                if any(way.depth + way.carried > limit.depth or way == branch for way in ways):
                    yield Doubt(
                        f"Line {writer.site.line} may change the condition on line {limit.line}."
                    )


def _shared_loops(first: Time, second: Time) -> int:
    return sum(loop is not None for loop in first.loops[: first.shared(second)])


def _keeps_order(first: Copy, second: Copy) -> bool:
    """Whether two copies, in the order written, stand as their statements do in the program."""
    ours, theirs = (first.site.time, second.site.time), (first.scope.time, second.scope.time)
    in_order = first is second or theirs[0].positions < theirs[1].positions
    one_launch = first.scope.place.launch == second.scope.place.launch
    return (
        in_order
        and first.is_regular
        and second.is_regular
        and _shared_loops(*ours) == _shared_loops(*theirs)
        and one_launch == (first.site.function is second.site.function)
    )


def _ends_of_runs(copies: Sequence[Copy], stops: Sequence[tuple[int, ...]]) -> list[Copy]:
    """The copies without those that stand between two like ones, here as in the program.

    Whatever changes places with such a copy does so with the one before it or the one after it.
    """

    def kind(copy: Copy) -> object:
        bodies = [(time.positions[:-1], time.loops) for time in (copy.site.time, copy.scope.time)]
        return bodies, copy.scope.dims, copy.instances, bisect(stops, copy.site.time.positions)

    def is_inner(*three: Copy) -> bool:
        before, own, after = (copy.scope.time.positions for copy in three)
        return before < own < after and kind(three[0]) == kind(three[1]) == kind(three[2])

    inner = {
        c for b, c, a in zip(copies, copies[1:], copies[2:], strict=False) if is_inner(b, c, a)
    }
    return [copy for copy in copies if copy not in inner]


def _order(copies: Sequence[Copy], barriers: Sequence[ProgramPoint]) -> Iterator[Finding]:
    """No two instances may change places if one work item runs both, or something orders them."""
    if all(c.is_regular for c in copies) and all(_keeps_order(*two) for two in pairwise(copies)):
        return
    stops = [barrier.time.positions for barrier in barriers]
    for first, second in combinations_with_replacement(_ends_of_runs(copies, stops), 2):
        if _keeps_order(first, second):
            continue
        early, late = first.site, second.site
        fenced = bisect(stops, early.time.positions) < bisect(stops, late.time.positions)
        regular = first.is_regular and second.is_regular
        for (a, b), way in _ways(first, second, regular):
            pairs = way
            if early.function is late.function:
                space = Space.LOCAL if fenced else Space.PRIVATE
                pairs &= b.site.owner(space).then(a.site.owner(space).reverse)
            if not (pairs := pairs.on(b.site.points).into(a.site.points)).empty:
                pairs = b.instances.reverse.then(pairs).then(a.instances)
                if swapped := keep_earlier(pairs.reverse, a.scope, b.scope):
                    ahead, behind = Witness.of(swapped.flat, a.scope.params).pair(a.scope, b.scope)
                    what = f"runs before {named(behind.iteration(''), '')}, which should come first"
                    yield a.fault("order", ahead, what)


def _ways(first: Copy, second: Copy, regular: bool) -> Iterator[tuple[tuple[Copy, Copy], Relation]]:
    """For each way in which one can run before the other: the two, and from later to earlier."""
    for a, b in dict.fromkeys([(first, second), (second, first)]):
        for level in levels(a.site.time, b.site.time):
            # A loop that both have in the program too orders them just as it does there.
            depth = sum(loop is not None for loop in a.site.time.loops[: level.depth + 1])
            if not (
                level.carried and regular and depth <= _shared_loops(a.scope.time, b.scope.time)
            ):
                yield (a, b), earlier_at(b.site, a.site, level)


def _unordered(
    side: Lowered, copies: dict[str, list[Copy]], barriers: Sequence[ProgramPoint]
) -> Iterator[Finding | Doubt]:
    """Conflicts within a group that no emitted barrier separates."""
    everywhere = [_gate(site) for site in barriers]
    gates = {space: Gates(everywhere, space) for space in (Space.LOCAL, Space.GLOBAL)}
    for sample, *kinds in sharings(side):
        if sample.commutes or not any(
            not axis.is_group for axis, _ in sample.later.scope.place.ids
        ):
            continue
        laters, earliers = (
            [
                ((use, copy), copy.site.time)
                for use in uses
                for copy in copies[use.scope.statement.id]
            ]
            for uses in kinds
        )
        for (ours, later), (theirs, earlier) in gates[sample.space].open_pairs(laters, earliers):
            for conflict in _conflicts(Sharing(ours, theirs), later, earlier, gates[sample.space]):
                found = conflict.finding(conflict.instances(), "code generator")
                found = replace(found, line=later.site.line)
                yield found if ours.certain and theirs.certain else Doubt(found.message)


def _gate(site: ProgramPoint) -> Gate:
    assert isinstance(site.node, Barrier)
    # Under a condition on data, it only counts for the neighbours under the same condition.
    passed = site.where([FALSE]) if site.on_data else site.points
    return Gate(
        site.node.fences, site.time, site.dims, site.params, site.owner(Space.LOCAL), lambda: passed
    )


def _conflicts(pair: Sharing, later: Copy, earlier: Copy, gates: Gates) -> Iterator[Conflict]:
    inside = len(later.site.host_loops)
    for level in levels(earlier.site.time, later.site.time):
        if level.depth <= inside or gates.always_between(earlier.site.time, later.site.time, level):
            continue
        ours, theirs = _instances(later, pair.later.scope), _instances(earlier, pair.earlier.scope)
        meeting = pair.within_groups()
        if meeting.empty:
            return
        in_order = earlier_at(later.site, earlier.site, level)
        unordered = gates.unordered(in_order, later.site, earlier.site, level)
        if not (pairs := ours.reverse.then(unordered).then(theirs) & meeting).empty:
            yield Conflict(pair.later, pair.earlier, pairs)


def _instances(copy: Copy, scope: Scope) -> Relation:
    """As `Copy.instances`, into a scope that may have the dimensions of a scatter too."""
    return copy.site.map(copy.bindings.get(name) for name in scope.dims).on(copy.site.points)
