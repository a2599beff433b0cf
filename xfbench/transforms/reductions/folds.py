"""Spreading a fold with a user's own operator over work items and work-groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xfbench.errors import TransformError
from xfbench.ir.arrays import Array, Space
from xfbench.ir.expr import ONE, ZERO, Access, Const, Expr, Var, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.laws import Fold, is_constant
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, Axis, is_local
from xfbench.ir.traverse import free_variables
from xfbench.transforms import placement
from xfbench.transforms.loops.reindex import prune_tags, reindex
from xfbench.transforms.loops.tagging import with_tags


@dataclass(frozen=True)
class FoundFold:
    """The statements that start a fold, and those that apply its operator and store the result."""

    starts: Sequence[Assignment]
    operator: Sequence[Assignment]

    @property
    def state(self) -> tuple[str, ...]:
        """The arrays that hold the operands."""
        return tuple(statement.target.name for statement in self.starts)


def find_fold(kernel: Kernel, loop: str, ids: Sequence[str]) -> FoundFold | None:
    """The first fold over `loop`, in the form in which the front end writes it out."""

    def is_store(statement: Statement) -> bool:
        if statement.kind != "assign" or loop not in statement.loops:
            return False
        array, value = kernel.arrays[statement.target.name], statement.value
        is_state = array.temporary and array.shape == (Const(2),)
        is_scalar = isinstance(value, Access) and not value.indices
        return is_state and is_scalar and statement.target.indices == (ZERO,)

    statements = kernel.statements
    for first in (
        n for n, s in enumerate(statements) if is_store(s) and not is_store(statements[n - 1])
    ):
        last = next(
            (n for n in range(first, len(statements)) if not is_store(statements[n])),
            len(statements),
        )
        operator = [s for s in statements[max(2 * first - last, 0) : last] if s.kind == "assign"]
        results, stores = operator[: last - first], operator[last - first :]
        starts = [kernel.writers(store.target.name)[0] for store in stores]
        is_fold = [s.target for s in results] == [s.value for s in stores]
        state = {store.target.name for store in stores}
        users = {s.id for s in kernel.assignments if any(a.name in state for a in s.accesses)}
        if is_fold and not any(loop in s.loops for s in starts) and users.intersection(ids):
            return FoundFold(starts, operator)
    return None


class _Levels:
    """Writes the further folds, which combine the partial results of the first."""

    def __init__(self, kernel: Kernel, fold: FoundFold) -> None:
        self.kernel, self.fold = kernel, fold
        self.names, self.ids = kernel.names(), {s.id for s in kernel.statements}
        self.arrays = dict(kernel.arrays)
        self.arrays |= {
            s.target.name: replace(kernel.arrays[s.target.name], space=Space.PRIVATE)
            for s in fold.operator
        }
        self.stores: list[tuple[str, ...]] = []
        self.statements: list[Statement] = []

    def store(self, ending: str, length: int, space: Space) -> tuple[str, ...]:
        """New arrays for `length` tuples."""
        names = tuple(fresh_name(f"{name}_{ending}", self.names) for name in self.fold.state)
        for name, like in zip(names, self.fold.state, strict=True):
            dtype = self.arrays[like].dtype
            self.arrays[name] = Array(name, (Const(length),), dtype, temporary=True, space=space)
        self.stores.append(names)
        return names

    def add(
        self, role: str, pairs: Sequence[tuple[Access, Expr]], loops: dict[str, int], *tests: Expr
    ) -> None:
        """Assignments in these further loops, each of which runs from 0 to its length."""
        like = self.fold.starts[0]
        bounds = (c for loop, count in loops.items() for c in in_range(Var(loop), 0, count))
        domain = like.domain + self.kernel.new_constraints([*bounds, *tests])
        for cell, value in pairs:
            key, nest = fresh_name(f"{cell.name}_{role}", self.ids), (*like.loops, *loops)
            made = Assignment(key, nest, domain, cell, value, role=role, place=like.place)
            self.statements.append(made.with_value(value))

    def start(self, loops: dict[str, int]) -> None:
        self.add("init", [(s.target, s.value) for s in self.fold.starts], loops)

    def copy(
        self,
        to: Sequence[str],
        at: Expr,
        source: Sequence[str],
        of: Expr,
        loops: dict[str, int],
        *tests: Expr,
    ) -> None:
        pairs = zip(to, source, strict=True)
        cells = [(self.arrays[a].at(at), self.arrays[b].at(of)) for a, b in pairs]
        self.add("copy", cells, loops, *tests)

    def combine(
        self, source: Sequence[str], count: int, loops: dict[str, int], item: str | None
    ) -> None:
        """Fold `count` tuples: all of them, or for each `item` every so manyth."""
        step, turn = loops[item] if item else 1, fresh_name(f"{source[0]}_turn", self.names)
        index = step * Var(turn) + Var(item) if item else Var(turn)
        inside = {**loops, turn: -(-count // step)}
        tests = [in_range(index, 0, count)[1]] if count % step else []
        self.start(loops)
        self.copy(self.fold.state, ONE, source, index, inside, *tests)
        self.add("update", [(s.target, s.value) for s in self.fold.operator], inside, *tests)

    def reduce(
        self, source: Sequence[str], count: int, loops: dict[str, int], width: int
    ) -> list[str]:
        """Leave the fold of `count` tuples in the state, in two rounds. Gives any loop of items."""
        items = []
        if (width := min(width, math.isqrt(count))) > 2:
            items.append(item := fresh_name(f"{source[0]}_item", self.names))
            self.combine(source, count, {**loops, item: width}, item)
            source, count = self.store("round", width, Space.LOCAL), width
            self.copy(source, Var(item), self.fold.state, ZERO, {**loops, item: width})
        self.combine(source, count, loops, None)
        return items


def parallelize_fold(kernel: Kernel, fold: FoundFold, loop: str, size: int, groups: int) -> Kernel:
    """Each work item folds its terms, each group those results, and a second launch the groups'."""
    first, last = fold.starts[0], fold.operator[-1]
    if not all(is_constant(statement.value) for statement in fold.starts):
        raise TransformError(
            f"The fold over {loop!r} must start from constants, to start anew in each work item."
        )
    plain = without_rules(kernel)
    if any(loop in free_variables(plain.assignment(s.id).value) for s in fold.operator):
        raise TransformError(
            f"The operator of the fold mentions {loop!r}, so it cannot combine partial results."
        )
    outer = first.loops
    tags = [kernel.tags.get(name) for name in last.loops]
    if (
        any(map(is_local, tags))
        or kernel.tags.get(loop)
        or (groups > 1 and {*tags} & {*GROUP_AXES})
    ):
        raise TransformError(
            f"The fold over {loop!r} lies in tagged loops. It can use the work items of a group "
            "that it has to itself: tag only the loops around it, as g.N, and pass groups=1."
        )
    end = placement.index_of(kernel, last.id)
    run = placement.run_inside(kernel, end, outer)
    body = kernel.statements[run.start : run.stop]
    if any(loop not in statement.loops for statement in body) or any(
        s in body for s in fold.starts
    ):
        raise TransformError(f"The fold lies in other loops than {loop!r} too. Name its outermost.")
    levels = _Levels(kernel, fold)
    group, item, turn = (
        fresh_name(f"{loop}_{part}", levels.names) for part in ("group", "item", "outer")
    )
    spread = {group: groups} if groups > 1 else {}
    own = {**spread, item: size}
    value = groups * size * Var(turn) + (size * Var(group) if spread else ZERO) + Var(item)
    bounds = (c for name, count in own.items() for c in in_range(Var(name), 0, count))
    split = reindex(kernel, {loop: value}, (*own, turn), bounds, [s.id for s in body])
    levels.start(own)
    for statement in split.statements[run.start : run.stop]:
        inner = (name for name in statement.nest if name not in (*outer, *own))
        levels.statements.append(replace(statement, nest=(*outer, *own, *inner)))
    shares = levels.store("share", size, Space.LOCAL)
    levels.copy(shares, Var(item), fold.state, ZERO, own)
    items = [item, *levels.reduce(shares, size, spread, size)]
    if spread:
        partials = levels.store("partial", groups, Space.GLOBAL)
        levels.copy(partials, Var(group), fold.state, ZERO, spread)
        items += levels.reduce(partials, groups, {}, size)
    kept = [s for s in split.statements[: run.start] if s not in fold.starts]
    statements = (*kept, *levels.statements, *split.statements[run.stop :])
    result = replace(split, statements=statements, arrays=levels.arrays)
    result = prune_tags(with_tags(result, {group: Axis.G0, **dict.fromkeys(items, LOCAL_AXES[0])}))
    results = tuple(s.target.name for s in fold.operator[: len(fold.state)])
    return result.by_laws(Fold(fold.state, results, tuple(levels.stores)))
