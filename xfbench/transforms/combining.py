"""Making one kernel of several."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise, takewhile
from typing import TypeVar

from xfbench.analysis.dependence import dependences
from xfbench.analysis.graph import Dependence
from xfbench.errors import TransformError
from xfbench.frontend import with_flow
from xfbench.frontend.typing.program import Untyped, with_values
from xfbench.ir.affine import simplify
from xfbench.ir.arrays import Array
from xfbench.ir.expr import Access, Constraint, Expr, Reduce, RuleCall, Var, extremum
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.retyping import with_types
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Origin, Statement
from xfbench.ir.steps import constructor, has_schedule, notice, recorded_kernel
from xfbench.ir.traverse import rewrite
from xfbench.ir.types import DType
from xfbench.poly.sets import domain_set
from xfbench.transforms import placement
from xfbench.transforms.arguments import identifier
from xfbench.transforms.loops.renaming import outer_loops, united
from xfbench.transforms.loops.tagging import checked_axes

T = TypeVar("T")


@constructor
def fuse_kernels(
    kernels: Sequence[Kernel],
    suffixes: Sequence[str] | None = None,
    data_flow: Sequence[tuple[str, int, int]] | None = None,
) -> Kernel:
    """Make one kernel of several. Arguments and loops of one name are shared.

    A loop is not shared, with a notice, where the result would then differ from that of running
    the kernels one after the other. The result is a new original, and so the reference for the
    steps that follow.

    Args:
        kernels: The kernels, in the order that their statements are to run.
        suffixes: For each kernel, what to add to the names of its temporaries.
        data_flow: Triples `(array, from, to)` with the numbers of two kernels, of which `from`
            must come first.

    Example:
        `fuse_kernels([k1, k2])` turns

            for i
              t[i] = a[i]

        and

            for i
              o[i] = 2*t[i]

        into

            for i
              t[i] = a[i]
              o[i] = 2*t[i]
    """
    if not isinstance(kernels, list | tuple) or not kernels:
        raise TransformError("fuse_kernels takes a list of one or more kernels.")
    parts = [part_of(item) for item in kernels]
    endings = [""] * len(parts) if suffixes is None else suffixes
    if not isinstance(endings, list | tuple) or len(endings) != len(parts):
        raise TransformError(
            f"Expected a suffix for each of {len(parts)} kernels, not {suffixes!r}."
        )
    taken = {name for part in parts for name in part.names().difference(_own_names(part))}
    order = _order(parts, data_flow)
    members = [(parts[n], _own_names_apart(parts[n], endings[n], taken)) for n in order]
    name = "_and_".join(dict.fromkeys(part.name for part in parts))[:200]
    program, stated = Kernel(name, (), {}), dict[str, DType]()
    for number, (part, names) in enumerate(members):
        written = as_first_written(part)
        own = {n: names.get(n, f"{n}#{number}") for n in _own_names(written)}
        written = _renamed(written, own)
        given = {n: part.stated_type(n) for n in part.types if part.is_original(n)}
        stated = _agreed(stated, {own.get(n, n): t for n, t in given.items() if t}, "types")
        program = replace(
            program,
            statements=(*program.statements, *written.statements),
            arrays={**written.arrays, **program.arrays},
            scalars={**written.scalars, **program.scalars},
        )
    sources = (part.typing and part.typing.source for part in parts)
    like_loopy = any(getattr(source, "like_loopy", False) for source in sources)
    return _Fusion(program, like_loopy=like_loopy, members=members).kernel(stated)


@dataclass(frozen=True, eq=False)
class _Fusion(Untyped):
    """Kernels whose types are inferred together. Each comes with the new names of its own."""

    members: Sequence[tuple[Kernel, Mapping[str, str]]] = ()

    def typed(self, types: Mapping[str, DType]) -> Kernel:
        """The kernels with these types, as one."""
        parts = []
        for part, names in self.members:
            own = (name for name in part.types if part.is_original(name))
            given = {n: types[names.get(n, n)] for n in own if names.get(n, n) in types}
            parts.append(_renamed(with_types(part, given), names))
        return _fused(self.program.name, parts)


def as_first_written(kernel: Kernel) -> Kernel:
    """What the types of `kernel` are inferred from: its original as it was written."""
    program = getattr(kernel.typing and kernel.typing.source, "program", None)
    return with_values(program, kernel) if program else without_rules(kernel)


def _fused(name: str, parts: Sequence[Kernel]) -> Kernel:
    fused, owners = Kernel(name, (), {}), dict[str, int]()
    for number, part in enumerate(parts):
        fused = _appended(fused, part)
        owners = {s.id: owners.get(s.id, number) for s in fused.statements}
    if domain_set(fused, (), ()).empty:
        raise TransformError("The assumptions of the kernels contradict each other.")
    apart: set[str] = set()
    while True:
        shared = _sharing(checked_axes(fused), owners, apart)
        edge = next((e for e in _broken(fused, shared, owners) if e.carrier not in apart), None)
        if edge is None:
            return with_flow(shared)
        notice(f"The loops {edge.carrier!r} stay apart, to keep the flow of {edge.array!r}.")
        apart.add(edge.carrier or "")


def _sharing(kernel: Kernel, owners: Mapping[str, int], apart: set[str]) -> Kernel:
    """The kernel with the loops of one name shared, except those `apart` and those inside them."""
    for loop in kernel.loops:
        sharers = [statement for statement in kernel.statements if loop in statement.loops]
        holders = {owners[s.id] for s in kernel.statements if loop in s.nest}
        around = {outer_loops(kernel, statement, loop) for statement in sharers}
        inside = (n for s in sharers for n in s.nest[: s.nest.index(loop) + 1])
        if len(holders) > 1 and len(around) == 1 and apart.isdisjoint(inside):
            kernel = united(kernel, loop, {statement.id for statement in sharers}, force=False)
    for place, (first, second) in reversed(list(enumerate(pairwise(kernel.statements), 1))):
        if owners[first.id] != owners[second.id] and not apart.isdisjoint(second.nest):
            outer = list(takewhile(lambda loop: loop not in apart, second.nest))
            kernel = placement.keep_apart(kernel, place, outer)
    return kernel


def _broken(before: Kernel, shared: Kernel, owners: Mapping[str, int]) -> Iterator[Dependence]:
    """The dependences in which `shared` differs from running the kernels one after the other."""
    places = {statement.id: place for place, statement in enumerate(before.statements)}
    for edge in dependences(shared):
        source, sink = places[edge.source], places[edge.sink]
        if edge.carrier and (edge.violated or (source > sink and not edge.reduction)):
            one = owners[edge.source] == owners[edge.sink]
            if not (one and edge.carrier in placement.shared_between(before, source, sink)):
                yield edge
    # To share a loop, a kernel's own may have been cut in two, between the ends of a dependence.
    moved = {statement.id: place for place, statement in enumerate(shared.statements)}
    for edge in dependences(before):
        source, sink = moved[edge.source], moved[edge.sink]
        is_reversed = edge.carrier and source > sink
        if is_reversed and edge.carrier not in placement.shared_between(shared, sink, source):
            yield edge


def part_of(item: object) -> Kernel:
    """A kernel from its recorded steps, to become part of a new original."""
    kernel = recorded_kernel(item)
    if has_schedule(kernel):
        notice(f"The steps of {kernel.name!r} are now part of the original, and are not proved.")
    return kernel


def as_original(kernel: Kernel) -> Kernel:
    """The present state of `kernel` as a step 0, with final types."""
    made = _appended(Kernel(kernel.name, (), {}), _renamed(kernel, {}))
    return replace(made, fixed=kernel.fixed, hand_fenced=kernel.hand_fenced, unused=kernel.unused)


def _order(parts: Sequence[Kernel], data_flow: object) -> list[int]:
    """The numbers of the kernels, with each writer before its readers and otherwise as given."""
    earlier: dict[int, list[int]] = {number: [] for number in range(len(parts))}
    if not isinstance(data_flow, list | tuple | None):
        raise TransformError(f"data_flow must be a list of triples, not {data_flow!r}.")
    for flow in data_flow or ():
        shaped = isinstance(flow, list | tuple) and list(map(type, flow)) == [str, int, int]
        if not shaped or not all(n in earlier and flow[0] in parts[n].arrays for n in flow[1:]):
            raise TransformError(f"{flow!r} is not an array and two kernels that both have it.")
        earlier[flow[2]].append(flow[1])
    try:
        TopologicalSorter(earlier).prepare()
    except CycleError:
        raise TransformError("The data flow between the kernels has a cycle.") from None
    order: list[int] = []
    while len(order) < len(parts):
        order.append(next(n for n in earlier if n not in order and set(earlier[n]) <= set(order)))
    return order


def _own_names(kernel: Kernel) -> list[str]:
    return [*(name for name, array in kernel.arrays.items() if array.temporary), *kernel.rules]


def _own_names_apart(kernel: Kernel, suffix: object, taken: set[str]) -> dict[str, str]:
    """For the temporaries and rules of `kernel`, names that no other has."""
    if not isinstance(suffix, str):
        raise TransformError(f"A suffix must be a string, not {suffix!r}.")
    return {name: fresh_name(identifier(name + suffix), taken) for name in _own_names(kernel)}


def _renamed(kernel: Kernel, names: Mapping[str, str]) -> Kernel:
    """`kernel` as an original, with these names for its temporaries and rules."""

    def restarted(node: Expr) -> Expr:
        if isinstance(node, Access | RuleCall):
            return replace(node, name=names.get(node.name, node.name))
        if isinstance(node, Reduce):
            labels = tuple((loop, Var(loop)) for loop in node.loops)
            return replace(node, domain=_from_the_start(node.domain), labels=labels)
        return node

    kernel = kernel.map_exprs(lambda expr: rewrite(expr, restarted))
    arrays = (replace(array, name=names.get(name, name)) for name, array in kernel.arrays.items())
    rules = {names.get(n, n): replace(r, name=names.get(n, n)) for n, r in kernel.rules.items()}
    return replace(kernel, arrays={array.name: array for array in arrays}, rules=rules)


def _from_the_start(domain: Sequence[Constraint]) -> tuple[Constraint, ...]:
    return tuple(Constraint(constraint.expr) for constraint in domain)


def _appended(fused: Kernel, part: Kernel) -> Kernel:
    _agreed(_kinds(fused), _kinds(part), "meanings")
    ids = {statement.id for statement in fused.statements}

    def original(statement: Statement) -> Statement:
        name = fresh_name(statement.id, ids)
        origin = Origin(name, tuple((loop, Var(loop)) for loop in statement.loops))
        domain = _from_the_start(statement.domain)
        cleared = replace(statement, id=name, origin=origin, role="", domain=domain)
        return replace(cleared, labels=()) if cleared.kind == "assign" else cleared

    arrays = {n: _shared(fused.arrays.get(n, array), array) for n, array in part.arrays.items()}
    return replace(
        fused,
        statements=(*fused.statements, *map(original, part.statements)),
        arrays={**fused.arrays, **arrays},
        sizes=tuple(dict.fromkeys((*fused.sizes, *part.sizes))),
        scalars=_agreed(fused.scalars, part.scalars, "types"),
        assumptions=tuple(dict.fromkeys((*fused.assumptions, *_from_the_start(part.assumptions)))),
        rules={**fused.rules, **part.rules},
        tags=_agreed(fused.tags, part.tags, "tags"),
        slabs={**fused.slabs, **part.slabs},
    )


def _kinds(kernel: Kernel) -> dict[str, str]:
    groups = {"loop": kernel.loops, "size": kernel.sizes, "scalar": kernel.scalars}
    arrays = {name: f"array of rank {len(array.shape)}" for name, array in kernel.arrays.items()}
    return arrays | {name: kind for kind, names in groups.items() for name in names}


def _agreed(ours: Mapping[str, T], theirs: Mapping[str, T], what: str) -> dict[str, T]:
    """The union of two tables, which must not differ where both say something."""
    for name, value in theirs.items():
        if ours.get(name, value) != value:
            raise TransformError(f"The kernels give {name!r} two {what}: {ours[name]} and {value}.")
    return {**ours, **theirs}


def _shared(ours: Array, theirs: Array) -> Array:
    """An argument that is large enough for both kernels."""
    if ours.storage != theirs.storage:
        raise TransformError(f"The kernels give {ours.name!r} two layouts.")
    pairs = zip(ours.shape, theirs.shape, strict=True)
    return replace(ours, shape=tuple(simplify(extremum("max", p)) for p in pairs))
