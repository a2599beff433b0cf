"""loopy's counts of operations, accesses and barriers, taken from the lowered program."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import Any

from xfbench import backends
from xfbench.errors import ArgumentError
from xfbench.ir.affine import is_affine
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ONE, Access, Call, Const, Expr, Unary, Var, as_written, operation
from xfbench.ir.kernel import Kernel
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import LOCAL_AXES
from xfbench.ir.traverse import children, free_variables, substitute
from xfbench.ir.types import INDEX
from xfbench.loopy.diagnostic import not_supported
from xfbench.loopy.tallies import (
    Count,
    CountGranularity,
    MemAccess,
    Op,
    Sync,
    ToCountMap,
    stride,
)
from xfbench.loopy.unit import as_unit
from xfbench.lowering.program import Barrier, Launch, Loop, statements_of
from xfbench.poly.accesses import access_relation, references
from xfbench.poly.relations import Points
from xfbench.poly.sets import from_isl, make_set, split_domain, to_isl, united
from xfbench.transforms.query import select

__all__ = [
    "CountGranularity",
    "MemAccess",
    "Op",
    "Sync",
    "ToCountMap",
    "count",
    "gather_access_footprint_bytes",
    "gather_access_footprints",
    "get_mem_access_map",
    "get_op_map",
    "get_synchronization_map",
]

_GUESSED_SUBGROUP = 32
_NAMES = {
    **{"+": "add", "-": "add", "*": "mul", "**": "pow", "<<": "shift", ">>": "shift"},
    **dict.fromkeys(("/", "//", "%"), "div"),
    **dict.fromkeys("&|^~", "bw"),
}


def _iterations(kernel: Kernel, statements: Iterable[Assignment], loops: Sequence[str]) -> Count:
    """The values of `loops` for which any of the statements runs. A test of data may hold."""
    parts = (
        make_set(loops, split_domain(s.domain, kernel)[0], kernel.sizes, s.nest) for s in statements
    )
    if not (points := united(parts)).bounded:
        raise not_supported(f"Counting the loops {', '.join(loops)}, whose bounds are data,")
    return Count(((ONE, points),))


@dataclass(frozen=True)
class _Work:
    """A statement in its launch."""

    kernel: Kernel
    launch: Launch
    statement: Assignment
    redundant: bool
    subgroup: int

    def count(self, granularity: CountGranularity) -> Count:
        """How often it runs, in work items or in sub-groups."""
        tags, grid, nest = self.kernel.tags, self.launch.grid, self.statement.nest
        each = granularity is CountGranularity.WORKITEM
        loops = [loop for loop in nest if each or tags.get(loop) not in LOCAL_AXES]
        unused = [axis for axis in grid if self.redundant and axis not in map(tags.get, nest)]
        factors = [grid[axis] for axis in unused if each or axis.is_group]
        items = reduce(mul, (length for axis, length in grid.items() if not axis.is_group), ONE)
        factors += [] if each else [(items + self.subgroup - 1) // self.subgroup]
        return _iterations(self.kernel, [self.statement], loops) * reduce(mul, factors, ONE)

    def strides(self, access: Access, of_groups: bool) -> dict[int, Any]:
        """By axis, how far apart the elements of neighbours lie. None if that is not constant."""
        offset, found = self.kernel.arrays[access.name].offset(access.indices), {}
        for axis in (axis for axis in self.launch.grid if axis.is_group == of_groups):
            for loop in (n for n in free_variables(offset) if self.kernel.tags.get(n) == axis):
                step = stride(substitute(offset, {loop: Var(loop) + 1}) - offset)
                varies = isinstance(step, Expr) and free_variables(step) & {*self.kernel.loops}
                found[axis.number] = None if varies else step
        return found


def _work(program: Kernel, redundant: bool, subgroup: Any, within: Any) -> Iterator[_Work]:
    subgroup = _GUESSED_SUBGROUP if subgroup in (None, "guess") else subgroup
    if not isinstance(subgroup, int) or subgroup < 1:
        raise ArgumentError(
            f'subgroup_size is a positive integer or "guess", not {subgroup!r:.80}.'
        )
    lowered = backends.lower(program)
    chosen = {statement.id for statement in select(lowered.kernel, within)}
    for launch in lowered.launches():
        for statement in statements_of(launch.body):
            if statement.id in chosen:
                yield _Work(lowered.kernel, launch, statement, redundant, subgroup)


def _operations(expr: Expr, in_subscripts: bool) -> Iterator[tuple[str, str]]:
    """The type and the name of each operation. Both sides of a choice count."""
    expr = as_written(expr)
    name = f"func:{expr.function}" if isinstance(expr, Call) else _NAMES.get(operation(expr) or "")
    if name and not (isinstance(expr, Unary) and expr.op == "-"):
        yield "int32" if expr.dtype is INDEX else str(expr.dtype), name
    for part in children(expr) if in_subscripts or not isinstance(expr, Access) else ():
        yield from () if isinstance(part, Const) else _operations(part, in_subscripts)


def get_op_map(
    program: Kernel,
    count_redundant_work: bool = False,
    count_within_subscripts: bool = True,
    subgroup_size: Any = None,
    entrypoint: str | None = None,
    within: Any = None,
) -> ToCountMap[Op]:
    """How often each kind of operation is done, counted once for a sub-group."""
    unit, level = as_unit(program).entrypoint(entrypoint), CountGranularity.SUBGROUP
    return ToCountMap(
        (Op(dtype, name, level, unit.name), work.count(level))
        for work in _work(unit, count_redundant_work, subgroup_size, within)
        for part in (work.statement.target, work.statement.value)
        for dtype, name in _operations(part, count_within_subscripts)
    )


def get_mem_access_map(
    program: Kernel,
    count_redundant_work: bool = False,
    subgroup_size: Any = None,
    entrypoint: str | None = None,
    within: Any = None,
) -> ToCountMap[MemAccess]:
    """How often each kind of access is made.

    One to global memory that moves with `l.0` counts for each work item, and any other once for a
    sub-group.
    """
    unit, pairs = as_unit(program).entrypoint(entrypoint), []
    for work in _work(unit, count_redundant_work, subgroup_size, within):
        for number, access in enumerate(work.statement.accesses):
            space = work.kernel.arrays[access.name].space
            items, groups = work.strides(access, False), work.strides(access, True)
            is_spread = space != Space.LOCAL and items.get(0, 0) != 0
            level = CountGranularity.WORKITEM if is_spread else CountGranularity.SUBGROUP
            memory, way = (
                "local" if space == Space.LOCAL else "global",
                "load" if number else "store",
            )
            key = MemAccess(
                memory, access.dtype, items, groups, way, access.name, None, level, unit.name
            )
            pairs += [] if space == Space.PRIVATE else [(key, work.count(level))]
    return ToCountMap(pairs)


def get_synchronization_map(
    program: Kernel, subgroup_size: Any = None, entrypoint: str | None = None
) -> ToCountMap[Sync]:
    """The launches, and the barriers that one work item comes to."""
    unit = as_unit(program).entrypoint(entrypoint)
    lowered, pairs = backends.lower(unit), list[tuple[str, Count]]()

    def barriers(body: tuple[Loop | Assignment | Barrier, ...], loops: tuple[str, ...]) -> None:
        for node in body:
            if isinstance(node, Barrier):
                pairs.append(
                    ("barrier_local", _iterations(lowered.kernel, statements_of(body), loops))
                )
            elif isinstance(node, Loop):
                barriers(node.body, (*loops, node.name))

    for launch in lowered.launches():
        times = _iterations(lowered.kernel, statements_of(launch.body), launch.host_loops)
        pairs.append(("kernel_launch", times))
        barriers(launch.body, launch.host_loops)
    launches = [times for kind, times in pairs if kind == "kernel_launch"]
    if len(launches) > 1 or any(launch.host_loops for launch in lowered.launches()):
        pairs += [("barrier_global", times) for times in launches]
        pairs.append(("barrier_global", Count(((-ONE, make_set((), (), ())),))))
    return ToCountMap((Sync(kind, unit.name), times) for kind, times in pairs)


def gather_access_footprints(
    program: Kernel, ignore_uncountable: bool = False, entrypoint: str | None = None
) -> dict[tuple[str, str], Any]:
    """For each array, and "read" or "write", the elements as a set of isl's."""
    kernel = without_rules(as_unit(program).entrypoint(entrypoint))
    found: dict[tuple[str, str], list[Points]] = {}
    for use in (use for statement in kernel.assignments for use in references(statement)):
        indices, at = use.access.indices, use.iterations
        if all(is_affine(index, kernel.integers) for index in indices):
            touched = access_relation((), indices, at.conditions, kernel.sizes, at.loops).range
            found.setdefault((use.array, "write" if use.writes else "read"), []).append(touched)
        elif not ignore_uncountable:
            raise ArgumentError(f"The footprint of `{use.access}` is not affine.")
    return {key: to_isl(united(parts), ()) for key, parts in found.items()}


def count(kernel: Kernel, set: Any) -> Count:
    """The number of points in a set of isl's."""
    return Count(((ONE, from_isl(set)),))


def gather_access_footprint_bytes(
    program: Kernel, ignore_uncountable: bool = False
) -> dict[tuple[str, str], Count]:
    """As `gather_access_footprints`, in bytes."""
    found = gather_access_footprints(program, ignore_uncountable).items()
    return {key: count(program, part) * program.types[key[0]].itemsize for key, part in found}
