"""Keeping a row in registers or in local memory, for the passes that use it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from xfbench.errors import TransformError
from xfbench.ir.affine import is_affine, is_affine_condition, simplify
from xfbench.ir.arrays import Space
from xfbench.ir.expr import ZERO, Access, Const, Expr, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment
from xfbench.ir.traverse import accesses, free_variables, rewrite, substitute
from xfbench.poly.bounds import constant_range
from xfbench.poly.relations import variables
from xfbench.poly.sets import domain_set, image, make_set
from xfbench.transforms import placement
from xfbench.transforms.memory.storage import with_arrays
from xfbench.transforms.rules.substitution import assignment_to_subst
from xfbench.transforms.rules.uses import Occurrence, find_uses, write_out
from xfbench.transforms.stages.alignment import Rows, row_axes
from xfbench.transforms.stages.columns import Spread, column_loops
from xfbench.transforms.stages.stage import uses_of

#: The bytes that all kept rows may take: of a work item among others, of one alone, of a group.
_REGISTERS, _STACK, _LOCAL = 512, 1 << 18, 1 << 15
#: So few elements are private wherever rows are kept.
_SCALARS = 2


def greatest_length(kernel: Kernel, extent: Expr) -> int | None:
    """The constant that bounds `extent` at all the sizes that are allowed."""
    if not is_affine(extent, kernel.sizes):
        return None
    high = constant_range(image(domain_set(kernel, [], ()), [], extent))[1]
    return None if high is None else max(high, 1)


def cells_of(rows: Rows, name: str) -> list[tuple[Assignment, Access]]:
    """The accesses of the members to an array."""
    return [(s, access) for s in rows.members for access in s.accesses if access.name == name]


@dataclass(frozen=True)
class Home:
    """Where a row is kept: the `lengths` of its axes, and that which the work items divide."""

    space: Space
    lengths: Mapping[int, int]
    column: int | None = None


@dataclass
class Keeper:
    """Decides where each row lives. `spaces` are those to try, in order."""

    spaces: Sequence[Space]
    items: int
    width: int
    rows_per_group: int
    row_lanes: int

    def __post_init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.homes: dict[str, Home] = {}
        is_alone = self.items * self.rows_per_group == 1
        self.room = {Space.PRIVATE: _STACK if is_alone else _REGISTERS, Space.LOCAL: _LOCAL}

    def home(self, rows: Rows, name: str) -> Home | None:
        """Room for a row of `name`, if its length is bounded and some space has room left."""
        kernel, cells, columns = rows.kernel, cells_of(rows, name), column_loops(rows)
        if len({row_axes(access, rows.loops) for _, access in cells}) > 1:
            return None
        axes, shape = rows.inner_axes(cells[0][1]), kernel.arrays[name].shape
        lengths = {axis: n for axis in axes if (n := greatest_length(kernel, shape[axis]))}
        if len(lengths) < len(axes):
            return None
        if kernel.arrays[name].space == Space.LOCAL:
            return Home(Space.LOCAL, lengths)
        count = math.prod(lengths.values())
        # A work item must use only what it has written itself.
        divided = [
            a for a in axes if all(c.indices[a] in variables(columns[s.id]) for s, c in cells)
        ]
        writers = [s for s, _ in cells if s.assigns(name) and {*columns[s.id]} & {*s.loops}]
        is_whole = all(free_variables(s.target).isdisjoint(columns[s.id]) for s in writers)
        options = {Space.LOCAL: (Home(Space.LOCAL, lengths), count * self.rows_per_group)}
        if self.items == 1 or (is_whole and (writers or not divided)):
            options[Space.PRIVATE] = Home(Space.PRIVATE, lengths), count
        if divided and self.width > 1 and not (is_whole and writers):
            length = lengths[divided[-1]]
            share = count // length * -(-length // self.width) * self.width // self.items
            options[Space.PRIVATE] = Home(Space.PRIVATE, lengths, divided[-1]), share
        if count <= _SCALARS and Space.PRIVATE in options:
            return options[Space.PRIVATE][0]
        for space in (space for space in self.spaces if space in options):
            home, elements = options[space]
            size = elements * self.row_lanes * kernel.itemsize(name)
            if size <= self.room[space] or len(self.spaces) == 1:
                self.room[space] -= size
                return home
        return None

    def plan(self, rows: Rows) -> Rows:
        """Find homes for the temporaries, and for copies of what else is used more than once."""
        names = dict.fromkeys(access.name for s in rows.members for access in s.accesses)
        for name in [name for name in names if rows.is_local(name)]:
            if rows.kernel.arrays[name].shape and (home := self.home(rows, name)):
                self.homes[name] = home
            elif rows.kernel.arrays[name].shape and (fewer := _recomputed(rows, name)) is not rows:
                # Its readers have changed, and with them the columns that were planned for.
                self._clear()
                return self.plan(fewer)
        for name in [n for n in names if n in rows.kernel.arrays and not rows.is_local(n)]:
            # With a row to itself, a work item finds an input in its cache.
            is_worth = name in rows.kernel.written or self.items > 1 or len(self.spaces) == 1
            copy = _Copy.of(rows, name) if is_worth else None
            if copy and (home := self.home(rows, name)):
                rows, new = copy.made()
                self.homes[new] = home
        return rows


def _recomputed(rows: Rows, name: str) -> Rows:
    """Compute each element where it is read, if that is no more than once in each pass."""
    kernel, writers = rows.kernel, rows.kernel.writers(name)
    uses = uses_of(kernel, name, rows.members)
    if len(writers) != 1 or len(uses) != len(find_uses(kernel, name, [s.id for s in rows.members])):
        return rows
    (writer,) = writers
    if writer.reductions or any(len(use.loops) > len(writer.loops) for use in uses):
        return rows
    last = placement.index_of(kernel, uses[-1].statement)
    later = kernel.statements[placement.index_of(kernel, writer.id) : last + 1]
    scalars = [read.name for read in writer.reads if not free_variables(read) - {*rows.outer}]
    feeders = [s for p in rows.passes() if writer in p for s in p if s.target.name in scalars]
    if feeders or any(s.assigns(read.name) for s in later for read in writer.reads):
        return rows
    try:
        kernel = assignment_to_subst(kernel, name)
    except TransformError:
        return rows
    return rows.of(write_out(kernel, [s.id for s in kernel.statements], list(kernel.rules)))


def _implies(
    kernel: Kernel, loops: Sequence[str], given: Sequence[Expr], wanted: Sequence[Expr]
) -> bool:
    """Whether `wanted` holds where `given` does. A test of data must be among those as it is."""
    known = {*loops, *kernel.sizes}
    others = [condition for condition in wanted if condition not in given]
    affine = [
        c for c in (*given, *(a.expr for a in kernel.assumptions)) if is_affine_condition(c, known)
    ]
    if not all(is_affine_condition(condition, known) for condition in others):
        return False
    return not others or make_set(loops, affine, kernel.sizes) <= make_set(
        loops, others, kernel.sizes
    )


@dataclass(frozen=True)
class _Copy:
    """A row of an array that lasts, which all its `uses` touch under the same `conditions`."""

    rows: Rows
    name: str
    uses: Sequence[Occurrence]
    loops: tuple[str, ...]
    conditions: tuple[Expr, ...]

    @staticmethod
    def of(rows: Rows, name: str) -> "_Copy | None":
        kernel = rows.kernel
        uses = uses_of(kernel, name, rows.members)
        passes = [p for p in rows.passes() if any(u.statement == s.id for u in uses for s in p)]
        first = uses[0]
        loops = tuple(i.name for i in first.args if isinstance(i, Var) and i.name not in rows.outer)
        array = kernel.arrays[name]
        if len(passes) < 2 or not row_axes(array.at(*first.args), rows.loops):
            return None
        if not (loops or name in kernel.written) or len({*loops}.intersection(first.loops)) < len(
            loops
        ):
            return None
        known = {*rows.outer, *loops, *kernel.sizes, *kernel.scalars}
        conditions = tuple(c for c in first.conditions if free_variables(c) <= known)
        changing = {s.target.name for s in rows.members}
        if any(read.name in changing for c in conditions for read in accesses(c)):
            return None
        for use in uses:
            pairs = zip(first.args, use.args, strict=True)
            values = {a.name: b for a, b in pairs if isinstance(a, Var) and a.name in loops}
            own = [substitute(condition, values) for condition in conditions]
            is_same = use.args == tuple(substitute(index, values) for index in first.args)
            is_plain = all(isinstance(value, Var) for value in values.values())
            if not (is_same and is_plain and _implies(kernel, use.loops, use.conditions, own)):
                return None
        if first.is_write and not _implies(kernel, first.loops, conditions, first.conditions):
            return None
        if not all(free_variables(index) <= known and not accesses(index) for index in first.args):
            return None
        return _Copy(rows, name, uses, loops, conditions)

    def _is_whole(self, use: Occurrence) -> bool:
        pairs = zip(self.uses[0].args, use.args, strict=True)
        values = {a.name: b for a, b in pairs if isinstance(a, Var) and a.name in self.loops}
        own = [substitute(condition, values) for condition in self.conditions]
        return _implies(self.rows.kernel, use.loops, own, use.conditions)

    def made(self) -> tuple[Rows, str]:
        """The rows with a temporary in place of the array, and its name."""
        rows, kernel, first, last = self.rows, self.rows.kernel, self.uses[0], self.uses[-1]
        taken, array = kernel.names(), kernel.arrays[self.name]
        name = fresh_name(f"{self.name}_row", taken)
        copy = replace(
            array, name=name, temporary=True, is_input=False, is_output=False, layout=None
        )

        def in_copy(node: Expr) -> Expr:
            is_own = isinstance(node, Access) and node.name == self.name
            return copy.at(*node.indices) if isinstance(node, Access) and is_own else node

        def transfer(role: str) -> Assignment:
            loops = {n: Var(fresh_name(f"{self.name}_{role}_{n}", taken)) for n in self.loops}
            indices = [substitute(index, loops) for index in first.args]
            domain = kernel.new_constraints(substitute(c, loops) for c in self.conditions)
            to, source = (copy, array) if role == "fetch" else (array, copy)
            nest = (*rows.outer, *(loop.name for loop in loops.values()))
            key, place = placement.fresh_id(kernel, f"{self.name}_{role}"), rows.members[0].place
            return Assignment(
                key, nest, domain, to.at(*indices), source.at(*indices), role=role, place=place
            )

        changed = {s.id: s.map_exprs(lambda e: rewrite(e, in_copy)) for s in rows.members}
        final = kernel.assignment(last.statement)
        # A last write of the whole row needs no copy.
        is_direct = last.is_write and self._is_whole(last)
        if is_direct:
            changed[final.id] = replace(changed[final.id], target=final.target)
        result = with_arrays(kernel.with_statements(changed.values()), copy)
        if any(use.is_write for use in self.uses) and not is_direct:
            end = placement.index_of(result, rows.members[-1].id) + 1
            result = placement.insert(result, end, transfer("store"))
        if not first.is_write:
            start = next(p[0] for p in rows.passes() if any(s.id == first.statement for s in p))
            result = placement.insert(
                result, placement.index_of(result, start.id), transfer("fetch")
            )
        return rows.of(result), name


def at_home(
    kernel: Kernel, name: str, home: Home, spread: Spread, row: tuple[str, int] | None
) -> Kernel:
    """The kernel with room for just one row of `name`, or in local memory for those of a group.

    The columns have been shared out. `row` is the loop over a group's rows, with its length.
    """
    turns = {spread.column(turn): Var(turn) for turn in spread.turns.values()}
    lanes = [spread.lane] * (spread.lane in spread.counts)
    shape = [row[1]] if row and home.space == Space.LOCAL else []
    first = [Var(row[0])] if row and shape else []
    for axis, length in home.lengths.items():
        if axis == home.column:
            shape += [-(-length // spread.width), *(spread.lanes for _ in lanes)]
        elif length > 1:
            shape.append(length)
    array = replace(
        kernel.arrays[name], shape=tuple(map(Const, shape)), space=home.space, layout=None
    )

    def moved(node: Expr) -> Expr:
        if not (isinstance(node, Access) and node.name == name):
            return node
        indices: list[Expr] = list(first)
        for axis, length in home.lengths.items():
            index = node.indices[axis]
            if axis == home.column:
                turn = next(t for column, t in turns.items() if simplify(index - column) == ZERO)
                indices += [turn, *map(Var, lanes)]
            elif length > 1:
                indices.append(index)
        return array.at(*indices)

    return with_arrays(kernel.map_exprs(lambda expr: rewrite(expr, moved)), array)
