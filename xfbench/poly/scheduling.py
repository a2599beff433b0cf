"""The nearest dependences among sets of instances, and isl's scheduler."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import islpy as isl

from xfbench.ir.expr import Expr
from xfbench.poly.decoding import from_aff
from xfbench.poly.relations import Names, Points, Relation
from xfbench.poly.solver import CONTEXT, IN, OUT, solving

#: Larger coefficients only come from joining loops of fixed length, and take long to search.
_LARGEST_COEFFICIENT = 16


@dataclass(frozen=True)
class Touch:
    """From instances to the elements of `array` that they touch: surely, if it is `certain`."""

    array: str
    elements: Relation
    writes: bool
    certain: bool


@dataclass(frozen=True)
class Task:
    """Instances, which are values of `loops`; when each runs now; and what it touches."""

    loops: Names
    points: Points
    time: Relation
    touches: tuple[Touch, ...]


@dataclass(frozen=True)
class Edge:
    """Instances of the task number `source`, each with those of `sink` that must follow it."""

    source: int
    sink: int
    pairs: Relation
    is_flow: bool


@dataclass(frozen=True)
class Band:
    """Loops that may be nested in any order, if it is `permutable`.

    Each of `members` gives one loop's value for each task, in that task's own loops.
    """

    members: tuple[Mapping[int, Expr], ...]
    parallel: tuple[bool, ...]
    permutable: bool
    body: tuple[Band | int, ...]


def _named(pairs: Relation, task: int, partner: str | None = None) -> isl.Map:
    found = pairs.map.set_tuple_name(IN, f"S{task}")
    return found.set_tuple_name(OUT, partner) if partner else found


def _union(maps: Iterable[isl.Map]) -> isl.UnionMap:
    empty = isl.UnionMap.empty(isl.Space.params_alloc(CONTEXT, 0))
    return reduce(isl.UnionMap.add_map, maps, empty)


def _number(name: str | None) -> int:
    return int(str(name)[1:])


@solving
def nearest_dependences(tasks: Sequence[Task]) -> list[Edge]:
    """The flow, anti and output dependences that no certain write stands between."""
    arrays = list(dict.fromkeys(t.array for task in tasks for t in task.touches if t.writes))

    def touched(writes: bool, certain: Iterable[bool] = (True, False)) -> isl.UnionMap:
        return _union(
            _named(t.elements.on(task.points), number, f"A{arrays.index(t.array)}")
            for number, task in enumerate(tasks)
            for t in task.touches
            if t.array in arrays and t.writes == writes and t.certain in certain
        ).coalesce()

    times = _union(_named(task.time, number) for number, task in enumerate(tasks))
    reads, writes, kills = touched(False), touched(True), touched(True, [True])
    edges = []
    for sinks, sources, is_flow in ((reads, writes, True), (writes, reads.union(writes), False)):
        problem = isl.UnionAccessInfo.from_sink(sinks).set_schedule_map(times)
        flow = problem.set_must_source(kills).set_may_source(sources).compute_flow()
        found = flow.get_may_dependence().coalesce().get_map_list()
        for pairs in map(found.get_at, range(len(found))):
            ends = (_number(pairs.get_tuple_name(side)) for side in (IN, OUT))
            plain = Relation(pairs.reset_tuple_id(IN).reset_tuple_id(OUT))
            edges.append(Edge(next(ends), next(ends), plain, is_flow))
    return sorted(edges, key=lambda edge: (edge.source, edge.sink, edge.is_flow))


@solving
def compute_schedule(
    tasks: Sequence[Task], edges: Sequence[Edge], fuse: str, outer_parallel: bool
) -> tuple[Band | int, ...]:
    """Bands and task numbers, in an order that keeps `edges` and makes them short."""
    CONTEXT.set_schedule_serialize_sccs(fuse == "min")
    CONTEXT.set_schedule_whole_component(fuse == "max")
    CONTEXT.set_schedule_maximize_band_depth(fuse != "max")
    CONTEXT.set_schedule_maximize_coincidence(fuse != "max")
    CONTEXT.set_schedule_outer_coincidence(outer_parallel)
    CONTEXT.set_schedule_max_coefficient(_LARGEST_COEFFICIENT)
    domain = _union(_named(t.time.on(t.points), n) for n, t in enumerate(tasks)).domain()
    kept = _union(_named(edge.pairs, edge.source, f"S{edge.sink}") for edge in edges).coalesce()
    problem = isl.ScheduleConstraints.on_domain(domain)
    problem = problem.set_validity(kept).set_coincidence(kept).set_proximity(kept)
    return _parts(problem.compute_schedule().get_root(), tasks)


def _parts(node: isl.ScheduleNode, tasks: Sequence[Task]) -> tuple[Band | int, ...]:
    kind = isl.schedule_node_type(node.get_type())
    if kind is isl.schedule_node_type.leaf:
        sets = node.get_domain().get_set_list()
        return tuple(sorted(_number(sets.get_at(n).get_tuple_name()) for n in range(len(sets))))
    children = [_parts(node.get_child(n), tasks) for n in range(node.n_children())]
    if kind is isl.schedule_node_type.set:
        children.sort(key=lambda child: min(tasks_in(child), default=0))
    body = tuple(part for child in children for part in child)
    if kind is not isl.schedule_node_type.band:
        return body
    numbers, whole = range(node.band_n_member()), node.band_get_partial_schedule()
    members = tuple(_values(whole.get_union_pw_aff(n), tasks) for n in numbers)
    parallel = tuple(bool(node.band_member_get_coincident(n)) for n in numbers)
    return (Band(members, parallel, bool(node.band_get_permutable()), body),)


def _values(member: isl.UnionPwAff, tasks: Sequence[Task]) -> dict[int, Expr]:
    functions = member.get_pw_aff_list()
    values = {}
    for function in map(functions.get_at, range(len(functions))):
        task = _number(function.get_domain_space().get_tuple_name(isl.dim_type.set))
        values[task] = from_aff(function.get_pieces()[0][1], tasks[task].loops)
    return dict(sorted(values.items()))


def tasks_in(parts: Iterable[Band | int]) -> list[int]:
    """The numbers of the tasks under these parts of a schedule, in order."""
    return [n for part in parts for n in ([part] if isinstance(part, int) else tasks_in(part.body))]
