"""Finding the stages that work row by row, and putting them into one loop over the rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from xfbench.errors import TransformError
from xfbench.ir.expr import Access, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment, Statement, assignments
from xfbench.ir.tags import is_hardware
from xfbench.ir.traverse import free_variables
from xfbench.transforms import placement
from xfbench.transforms.loops.moving import gathered
from xfbench.transforms.loops.reindex import prune_tags
from xfbench.transforms.stages.stage import renamed_loops, shared, without_idle_nops

#: By id, the loops of each statement that stand for the rows.
_Members = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Rows:
    """Statements that stand together in the `loops` over rows, within the loops `around`."""

    kernel: Kernel
    around: tuple[str, ...]
    loops: tuple[str, ...]

    @property
    def outer(self) -> tuple[str, ...]:
        """The loops that all of them start with."""
        return *self.around, *self.loops

    @property
    def members(self) -> list[Assignment]:
        """The statements. No other has these loops."""
        return [s for s in self.kernel.assignments if {*self.loops} <= {*s.nest}]

    def of(self, kernel: Kernel) -> "Rows":
        """The same rows in a later state of the kernel."""
        return replace(self, kernel=kernel)

    def passes(self) -> list[list[Assignment]]:
        """The statements, in runs that share some loop within a row."""
        return runs(self.kernel, self.members, self.outer)

    def inner_axes(self, access: Access) -> list[int]:
        """The axes of an access other than those that pick the row."""
        axes = row_axes(access, self.loops) or ()
        return [axis for axis in range(len(access.indices)) if axis not in axes]

    def is_local(self, name: str) -> bool:
        """Whether `name` is a temporary that only these statements use."""
        users = (s for s in self.kernel.assignments if any(a.name == name for a in s.accesses))
        return self.kernel.arrays[name].temporary and all({*self.loops} <= {*s.nest} for s in users)


def runs(
    kernel: Kernel, statements: Sequence[Assignment], outer: Sequence[str]
) -> list[list[Assignment]]:
    """The statements, in runs that share some loop other than `outer`."""
    found: list[list[Assignment]] = []
    for statement in statements:
        if found and {*shared(kernel, found[-1][-1], statement)} - {*outer}:
            found[-1].append(statement)
        else:
            found.append([statement])
    return found


def row_axes(access: Access, loops: Sequence[str]) -> tuple[int, ...] | None:
    """The axis that each of `loops` indexes, if each is an index by itself."""
    if not all(Var(loop) in access.indices for loop in loops):
        return None
    return tuple(access.indices.index(Var(loop)) for loop in loops)


def _unit(kernel: Kernel, statement: Statement, loops: tuple[str, ...]) -> _Members:
    """The statements that share `loops` with this one."""
    mates = (s for s in kernel.statements if {*loops} <= {*s.loops} and s.kind != "gbarrier")
    return {s.id: loops for s in mates if {*loops} <= {*shared(kernel, s, statement)}}


def _candidates(kernel: Kernel, members: _Members) -> Iterator[_Members]:
    """Other statements that walk the same rows of some array: first, of those that are written."""
    known = {
        (access.name, axes): None
        for statement in kernel.assignments
        for access in (statement.accesses if statement.id in members else ())
        if (axes := row_axes(access, members[statement.id]))
    }
    for name, axes in sorted(known, key=lambda pair: pair[0] not in kernel.written):
        for statement in (s for s in kernel.assignments if s.id not in members):
            for access in (access for access in statement.accesses if access.name == name):
                loops = tuple(getattr(access.indices[axis], "name", "") for axis in axes)
                is_plain = all(isinstance(access.indices[axis], Var) for axis in axes)
                if is_plain and len({*loops}.intersection(statement.loops)) == len(loops):
                    yield _unit(kernel, statement, loops)


def _keeps_rows_apart(kernel: Kernel, members: _Members, unit: _Members) -> bool:
    """Whether `unit` and the `members` hand on values only within a row."""
    every = members | unit
    statements = [s for s in kernel.assignments if s.id in every]
    for name in {s.target.name for s in statements}:
        uses = [(s, a) for s in statements for a in s.accesses if a.name == name]
        axes = {row_axes(access, every[s.id]) for s, access in uses}
        if len({s.id in unit for s, _ in uses}) > 1 and (len(axes) > 1 or None in axes):
            first = next(s for s, _ in uses if s.id in unit)
            is_scratch = (
                axes == {None} and kernel.arrays[name].temporary and not first.target.indices
            )
            if not (is_scratch and first.assigns(name) and first.target not in first.reads):
                return False
        # What all rows add to is a reduction across rows.
        updated = (s for s, a in uses if s.id in unit and a is s.target and a in s.reads)
        starts = (s for s, a in uses if s.id in unit and a is s.target and a not in s.reads)
        if None in axes and any(updated) and not any(starts):
            return False
    return True


def _around(kernel: Kernel, members: _Members) -> tuple[str, ...]:
    """The loops that hold all the statements and their rows."""
    own = [s for s in kernel.statements if s.id in members]
    start = min(own[0].nest.index(loop) for loop in members[own[0].id])
    loops = [loop for loop in shared(kernel, own[0], own[-1]) if loop in own[0].nest[:start]]
    if len(own) > 1:
        return tuple(loops)
    place = placement.index_of(kernel, own[0].id)
    beside = (s for s in kernel.statements[max(place - 1, 0) : place + 2] if s is not own[0])
    held = {loop for other in beside for loop in shared(kernel, own[0], other)}
    return tuple(loop for loop in loops if loop in held)


def _together(kernel: Kernel, members: _Members) -> Kernel | None:
    """The kernel with nothing between the statements, if that cuts no loop apart."""
    around = _around(kernel, members)
    for first, second in pairwise(kernel.statements):
        is_border = (first.id in members) != (second.id in members)
        if is_border and {*shared(kernel, first, second)} - {*around}:
            return None
    moved = gathered(kernel, members)
    places = [n for n, s in enumerate(moved.statements) if s.id in members]
    between = moved.statements[places[0] : places[-1]]
    return moved if all(s.id in members or s.kind == "nop" for s in between) else None


def _grown(kernel: Kernel, seed: Statement, loops: tuple[str, ...]) -> tuple[Kernel, _Members]:
    members = _unit(kernel, seed, loops)
    while True:
        for unit in _candidates(kernel, members):
            if _keeps_rows_apart(kernel, members, unit) and (
                moved := _together(kernel, members | unit)
            ):
                kernel, members = moved, members | unit
                break
        else:
            return kernel, members


def aligned(kernel: Kernel, seed: Assignment, named: Sequence[str]) -> Rows:
    """Fuse the loops `named` of `seed` with those of the stages that work on the same rows.

    Another loop of `seed` counts among the rows too if it is one for all those stages. The kernel
    must have no rules.
    """
    loops = tuple(loop for loop in seed.loops if loop in named)
    moved, members = _grown(kernel, seed, loops)
    for loop in seed.loops[: seed.loops.index(loops[-1])]:
        if loop not in loops and loop in free_variables(seed.target) and len(members) > 1:
            wider = tuple(name for name in seed.loops if name in (*loops, loop))
            if (found := _grown(kernel, seed, wider))[1].keys() == members.keys():
                (moved, members), loops = found, wider
    kernel, around, taken = moved, _around(moved, members), kernel.names()
    own = [s for s in kernel.statements if s.id in members]
    for loop in (loop for s in own for loop in s.nest if is_hardware(kernel.tags.get(loop))):
        if loop not in around:
            raise TransformError(f"{loop!r} is tagged {kernel.tags[loop]}. Fuse before you tag.")
    spare = {loop: fresh_name(loop, taken) for loop in loops}
    statements: list[Statement] = []
    for statement in kernel.statements:
        if statement.id not in members:
            statements.append(renamed_loops(statement, spare))
            continue
        renamed = renamed_loops(
            statement, spare | dict(zip(members[statement.id], loops, strict=True))
        )
        inner = (loop for loop in renamed.nest if loop not in (*around, *loops))
        statements.append(replace(renamed, nest=(*around, *loops, *inner)))
    places = [n for n, s in enumerate(statements) if s.id in members]
    between = statements[places[0] : places[-1] + 1]
    if other := next((s for s in assignments(between) if s.id not in members), None):
        raise TransformError(f"{other.id!r} stands between the stages, but works on no such rows.")
    inside = [s for s in between if s.id in members]
    tags = {spare.get(loop, loop): tag for loop, tag in kernel.tags.items()}
    fused = replace(
        kernel,
        statements=(*statements[: places[0]], *inside, *statements[places[-1] + 1 :]),
        tags=tags,
    )
    # Passes over a row stay apart, even if their loops have one name.
    work = assignments(own)
    for before, statement in pairwise(work):
        kept = [spare.get(n, n) for n in shared(kernel, before, statement)]
        place = placement.index_of(fused, statement.id)
        fused = placement.keep_apart(fused, place, [*around, *loops, *kept])
    return Rows(prune_tags(without_idle_nops(fused)), around, loops)
