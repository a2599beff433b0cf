"""Sharing out each pass over a row among work items and vector lanes."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from xfbench.analysis.updates import Update, plain_update
from xfbench.ir.affine import simplify, tidy
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import (
    ZERO,
    Const,
    Constraint,
    Expr,
    Reduce,
    Select,
    Var,
    combine,
    convert,
    in_range,
    neutral,
)
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.operators import COMBINERS
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.tags import is_local
from xfbench.ir.traverse import accesses, free_variables, map_children, reductions, substitute
from xfbench.transforms import placement
from xfbench.transforms.memory.storage import with_arrays
from xfbench.transforms.stages.alignment import Rows, runs

_EXTREMA = {"greater": "max", "less": "min"}


def as_reduction_step(kernel: Kernel, statement: Assignment) -> tuple[Update, Assignment] | None:
    """The statement as a step of a reduction, and without any test that is part of that step."""
    cell = statement.target
    for test in (c for c in statement.domain if cell in accesses(c.expr)):
        value = Select(test.expr, statement.value, cell)
        statement = replace(
            statement, value=value, domain=tuple(c for c in statement.domain if c != test)
        )
    update = plain_update(statement)
    if update and update.op in _EXTREMA:
        # `if x > m: m = x` keeps an `m` that is NaN, and `max` does not.
        values = [s.value for s in kernel.writers(cell.name) if s.id != statement.id]
        is_number = all(isinstance(v, Const) and v.value == v.value for v in values)
        if cell.dtype.is_integer or (is_number and kernel.arrays[cell.name].temporary):
            return Update(_EXTREMA[update.op], update.term), statement
    return (update, statement) if update and update.op in COMBINERS else None


def _is_parallel(
    rows: Rows, statements: Sequence[Assignment], outer: Sequence[str], loop: str
) -> bool:
    """Whether the iterations of `loop` hand nothing on, but for the terms of reductions."""
    for name in {s.target.name for s in statements if loop in s.loops}:
        users = [s for s in statements if any(access.name == name for access in s.accesses)]
        first, cells = users[0], {a for s in users for a in s.accesses if a.name == name}
        columns = {tuple(i for i in cell.indices if loop in free_variables(i)) for cell in cells}
        if columns == {(Var(loop),)}:
            continue
        if columns != {()}:
            return False
        is_set = first.assigns(name) and all(read.name != name for read in first.reads)
        is_scratch = is_set and (len(cells) == 1 or free_variables(first.target) - {*outer})
        is_total = len(users) == 1 and free_variables(first.target) <= {*outer}
        if not (
            (is_scratch and rows.is_local(name))
            or (is_total and as_reduction_step(rows.kernel, first))
        ):
            return False
    return True


def _most_contiguous(rows: Rows, loops: Sequence[str], exprs: Iterable[Expr]) -> list[str]:
    """Of `loops`, the one that walks the last axis within a row most often; else the innermost."""
    cells = (access for expr in exprs for access in accesses(expr))
    last = (cell.indices[axis] for cell in cells for axis in rows.inner_axes(cell)[-1:])
    counts = Counter(name for index in last for name in free_variables(index))
    return sorted(loops, key=lambda loop: counts[loop])[-1:]


@dataclass(frozen=True)
class Pass:
    """Statements that share a loop within `outer`, and the `columns` to share out.

    That is one of their own loops, or else one loop of each reduction.
    """

    outer: tuple[str, ...]
    statements: Sequence[Assignment]
    columns: list[str]


def _passes(rows: Rows, members: Sequence[Assignment], outer: tuple[str, ...]) -> Iterator[Pass]:
    for statements in runs(rows.kernel, members, outer):
        first, chosen = statements[0], list[str]()
        own = [loop for loop in first.loops if loop not in outer]
        if any(is_local(rows.kernel.tags.get(loop)) for loop in own):
            yield Pass(outer, statements, [])
            continue
        if own:
            common = [n for n in own if all(n in statement.nest for statement in statements)]
            loops = [loop for loop in common if _is_parallel(rows, statements, outer, loop)]
            chosen = _most_contiguous(rows, loops, (e for s in statements for e in s.expressions))
            # The loops within a recurrence, such as one over blocks, may still be parallel.
            wider = (*outer, own[0])
            if not chosen and all(
                s.nest[: len(wider)] == wider and own[0] in s.loops for s in statements
            ):
                yield from _passes(rows, statements, wider)
                continue
        else:
            inner = {r for whole in first.reductions for r in reductions(whole.body)}
            for whole in (whole for whole in first.reductions if whole not in inner):
                loops = [loop for loop in _merged(whole).loops if loop not in outer]
                chosen += _most_contiguous(rows, loops, [whole])
        yield Pass(outer, statements, list(dict.fromkeys(chosen)))


def passes_of(rows: Rows) -> list[Pass]:
    """The passes over a row, in order."""
    return list(_passes(rows, rows.members, rows.outer))


def column_loops(rows: Rows) -> dict[str, list[str]]:
    """By id, the loops of each statement to share out."""
    return {s.id: each.columns for each in passes_of(rows) for s in each.statements}


def _merged(reduction: Reduce) -> Reduce:
    """A reduction of a reduction of the same kind, as one."""
    if not (isinstance(inner := reduction.body, Reduce) and inner.op == reduction.op):
        return reduction
    loops, domain = reduction.loops + inner.loops, reduction.domain + inner.domain
    return _merged(Reduce(inner.op, loops, domain, inner.body, reduction.labels + inner.labels))


@dataclass
class Spread:
    """Column `items*lanes*turn + lanes*item + lane` goes to that lane of that work item.

    Attributes:
        counts: The loop over the items and that over the lanes, each with its length.
        turns: For each loop that was shared out, what is left of it.
    """

    item: str
    lane: str
    counts: dict[str, int]
    turns: dict[str, str]

    @staticmethod
    def of(columns: Sequence[str], items: int, lanes: int, taken: set[str]) -> "Spread":
        """Names for the parts of `columns`. Where there is only one of each, they stay whole."""
        item, lane = (fresh_name(f"col_{part}", taken) for part in ("item", "lane"))
        counts = {loop: count for loop, count in ((item, items), (lane, lanes)) if count > 1}
        turns = {n: fresh_name(f"{n}_turn", taken) if counts else n for n in columns}
        return Spread(item, lane, counts, turns)

    @property
    def lanes(self) -> int:
        """How many neighbouring columns a work item takes at once."""
        return self.counts.get(self.lane, 1)

    @property
    def width(self) -> int:
        """How many columns one turn takes."""
        return self.counts.get(self.item, 1) * self.lanes

    def column(self, turn: str) -> Expr:
        """The column in terms of the new loops."""
        item, lane = (Var(n) if n in self.counts else ZERO for n in (self.item, self.lane))
        return simplify(self.width * Var(turn) + self.lanes * item + lane)

    def ranges(self, kernel: Kernel, loops: Iterable[str]) -> tuple[Constraint, ...]:
        """The bounds of the item and the lane, as far as they are among `loops`."""
        known = (loop for loop in loops if loop in self.counts)
        return kernel.new_constraints(c for n in known for c in in_range(Var(n), 0, self.counts[n]))

    def apply(self, kernel: Kernel, passes: Sequence[Pass]) -> Kernel:
        """The kernel with the columns of these passes shared out."""
        for each in passes if self.counts else ():
            statements = each.statements
            for loop in each.columns:
                statements = [
                    self._shared_out(kernel, s, loop, len(each.outer)) for s in statements
                ]
            kernel = kernel.with_statements(statements)
            kernel = self._with_partial_results(kernel, each.outer, [s.id for s in statements])
        return kernel

    def _shared_out(
        self, kernel: Kernel, statement: Assignment, loop: str, depth: int
    ) -> Assignment:
        """The statement with `loop`, its own or of a reduction, split. The items go outermost."""
        turn, names = self.turns[loop], kernel.integers.union(self.counts, self.turns.values())
        values = {loop: self.column(turn)}

        def moved(expr: Expr) -> Expr:
            return tidy(substitute(expr, values), names)

        def in_reductions(node: Expr) -> Expr:
            if not (isinstance(node, Reduce) and loop in (whole := _merged(node)).loops):
                return map_children(node, in_reductions)
            inner = map_children(whole, moved)
            assert isinstance(inner, Reduce)
            loops = tuple(turn if name == loop else name for name in inner.loops)
            return self.combined(kernel, inner.op, replace(inner, loops=loops))

        if loop in statement.loops:
            statement = statement.map_exprs(moved)
            statement = replace(
                statement, domain=statement.domain + self.ranges(kernel, self.counts)
            )
        else:
            statement = replace(statement, value=in_reductions(statement.value))
        inner = (turn if n == loop else n for n in statement.nest[depth:] if n not in self.counts)
        item, lane = ([n] * (n in self.counts) for n in (self.item, self.lane))
        return replace(statement, nest=(*statement.nest[:depth], *item, *inner, *lane))

    def combined(self, kernel: Kernel, op: str, part: Expr) -> Expr:
        """The reduction of `part` over the lanes, and then over the items."""
        for loop in reversed(self.counts):
            part = Reduce(op, (loop,), self.ranges(kernel, [loop]), part)
        return part

    def _with_partial_results(
        self, kernel: Kernel, outer: Sequence[str], ids: Sequence[str]
    ) -> Kernel:
        """Let each lane of each item update a cell of its own, and combine those after the pass."""
        before, after = list[Statement](), list[Statement]()
        names, taken = kernel.names(), {statement.id for statement in kernel.statements}
        statements = [kernel.assignment(key) for key in ids]
        for statement in statements:
            cell = statement.target
            is_total = {*self.counts} <= {*statement.loops} and free_variables(cell) <= {*outer}
            first = next(s for s in statements if any(a.name == cell.name for a in s.accesses))
            if not (
                is_total and cell in first.reads and (found := as_reduction_step(kernel, statement))
            ):
                continue
            (update, statement), dtype = found, found[0].term.dtype
            lanes = [self.lane] * (self.lane in self.counts)
            shape = (Const(self.lanes),) * len(lanes)
            name = fresh_name(f"{cell.name}_part", names)
            array = Array(name, shape, dtype, temporary=True, space=Space.PRIVATE)
            part = array.at(*map(Var, lanes))
            # An infinite start would replace a cell that is NaN, where no term does.
            skips_nan = update.op in ("min", "max") and dtype.is_inexact
            op = f"nan{update.op}" if skips_nan else update.op
            known = {*outer, *kernel.sizes, *kernel.scalars}
            outside = tuple(
                c
                for c in statement.domain
                if free_variables(c.expr) <= known and not accesses(c.expr)
            )
            total = self.combined(kernel, op, part)
            nest, place = (*outer, *self.counts), statement.place
            start = Assignment(
                fresh_name(f"{statement.id}_start", taken),
                nest,
                outside + self.ranges(kernel, nest),
                part,
                neutral(op, dtype),
                role="init",
                place=place,
            )
            value = convert(combine(update.op, convert(cell, dtype), total), cell.dtype)
            key = fresh_name(f"{statement.id}_total", taken)
            before.append(start)
            after.append(Assignment(key, nest, outside, cell, value, role="update", place=place))
            own = replace(statement, target=part, value=combine(update.op, part, update.term))
            kernel = with_arrays(kernel.with_statements([replace(own, atomic=False)]), array)
        first_place, last = (placement.index_of(kernel, key) for key in (ids[0], ids[-1]))
        old = kernel.statements
        new = (*old[:first_place], *before, *old[first_place : last + 1], *after, *old[last + 1 :])
        return replace(kernel, statements=new)
