"""A reduction across work-groups, as partial results and a second launch."""

from collections.abc import Sequence
from dataclasses import replace

from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Reduce, RuleCall, Var, in_range
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment, Rule, Statement
from xfbench.ir.steps import transform
from xfbench.ir.tags import GROUP_AXES, LOCAL_AXES, is_local
from xfbench.ir.traverse import accesses, free_variables, rewrite
from xfbench.transforms import placement
from xfbench.transforms.arguments import LoopName, Query, known_loop, whole_number
from xfbench.transforms.loops.reindex import prune_tags, reindex, reorder
from xfbench.transforms.loops.tagging import with_tags
from xfbench.transforms.memory.fetch_tile import Request
from xfbench.transforms.memory.fetching import fetch
from xfbench.transforms.memory.privatizing import widen
from xfbench.transforms.query import select
from xfbench.transforms.reductions.folds import find_fold, parallelize_fold
from xfbench.transforms.reductions.reshaping import holders
from xfbench.transforms.rules.uses import find_uses, write_out


def _free_axis(kernel: Kernel, loop: str, axes: Sequence[str]) -> str:
    used = {kernel.tags.get(n) for s in kernel.statements if loop in s.nest for n in s.nest}
    free = [axis for axis in axes if axis not in used]
    if not free:
        raise TransformError(f"The reduction needs one of {', '.join(axes)}, and all are in use.")
    return free[0]


def _feeders(kernel: Kernel, statement_id: str, loop: str) -> list[Statement]:
    """The statements that stand in a loop of this statement's reduction, ahead of it."""
    place = placement.index_of(kernel, statement_id)
    earlier = enumerate(kernel.statements[:place])
    return [
        s
        for n, s in earlier
        if loop in s.loops and loop in placement.shared_between(kernel, n, place)
    ]


class _Splitter:
    """Rewrites the reductions over `outer`, `group` and `item` as partial results."""

    def __init__(self, kernel: Kernel, loop: str, group_size: int, groups: int) -> None:
        self.taken = kernel.names()
        parts = ("outer", "group", "item", "final")
        self.outer, self.group, self.item, self.final = (
            fresh_name(f"{loop}_{part}", self.taken) for part in parts
        )
        self.loop, self.group_size, self.groups = loop, group_size, groups

    def split(self, kernel: Kernel, ids: Sequence[str]) -> Kernel:
        # Neighbouring work items take neighbouring terms, so that their reads coalesce.
        stride = self.groups * self.group_size
        value = stride * Var(self.outer) + self.group_size * Var(self.group) + Var(self.item)
        loops = (self.group, self.item, self.outer)
        # What is fetched inside the loop is fetched by the work item that takes the term.
        feeders = [s.id for name in ids for s in _feeders(kernel, name, self.loop)]
        kernel = reindex(kernel, {self.loop: value}, loops, ids=ids)
        ranges = {self.group: self.groups, self.item: self.group_size}
        counts = [c for loop, count in ranges.items() for c in in_range(Var(loop), 0, count)]
        return reindex(kernel, {self.loop: value}, loops, counts, feeders)

    def with_own_tiles(self, kernel: Kernel) -> Kernel:
        """Give each work item its own part of the shared tiles that are filled in its loop."""
        fetches = (s for s in kernel.assignments if self.item in s.loops)
        for name, target in {s.target.name: s.target for s in fetches}.items():
            array, tags = kernel.arrays[name], map(kernel.tags.get, free_variables(target))
            if array.space == Space.GLOBAL or None in map(integer_value, array.shape):
                kernel = widen(kernel, name, [self.group, self.item]) if array.temporary else kernel
            elif array.space == Space.LOCAL or any(map(is_local, tags)):
                kernel = widen(kernel, name, [self.item])
        return kernel

    def extract(self, kernel: Kernel, statement_id: str, whole: Reduce) -> Kernel:
        """Compute each group's share of `whole` in a statement of its own."""
        own = replace(
            whole, loops=tuple(n for n in whole.loops if n not in (self.group, self.item))
        )
        items = kernel.new_constraints(in_range(Var(self.item), 0, self.group_size))
        groups = kernel.new_constraints(in_range(Var(self.final), 0, self.groups))
        share = Reduce(whole.op, (self.item,), items, own)
        name = fresh_name(f"{self.loop}_share", self.taken)
        call = RuleCall(name, (Var(self.final),), whole.dtype)
        total = Reduce(whole.op, (self.final,), groups, call)

        place, statement = placement.index_of(kernel, statement_id), kernel.assignment(statement_id)
        outer = placement.loops_that_change(kernel, place, {a.name for a in accesses(share)})
        is_fed = bool(outer.intersection(whole.loops))
        value = rewrite(statement.value, lambda node: total if node == whole else node)
        rules = {**kernel.rules, name: Rule(name, (self.group,), share)}
        shared = placement.shared_between(kernel, max(place - 1, 0), place)
        kernel = replace(kernel.with_statements([statement.with_value(value)]), rules=rules)
        # Without the reduction's loops, the statement may seem to share others with the last.
        kernel = placement.keep_apart(kernel, place, shared)
        place = placement.index_of(kernel, statement_id)
        scope = find_uses(kernel, name, [statement_id])[0].loops
        swept = [loop for loop in scope if loop not in outer and loop != self.final]
        request = Request(
            name,
            (self.group,),
            statements=[statement_id],
            sweep=[*swept, self.final],
            temporary=fresh_name(f"{self.loop}_partial", self.taken),
            statement_id=f"{statement_id}_partial",
            outer=[loop for loop in scope if loop in outer],
            loop_names=[*swept, self.group],
            space=Space.GLOBAL,
        )
        before, kernel = {s.id for s in kernel.statements}, fetch(kernel, request)
        made = next(s for s in kernel.assignments if s.id not in before)
        kernel = self._among_fetches(kernel, made, statement.nest, outer) if is_fed else kernel
        # The second launch starts only where the two share no parallel loop.
        place = placement.index_of(kernel, made.id)
        host = [n for n in placement.sequential(kernel, made.loops) if n in outer]
        host = [n for n in host if n in placement.shared_between(kernel, place, place + 1)]
        return placement.keep_apart(placement.put_outermost(kernel, place, host), place + 1, host)

    def _among_fetches(
        self, kernel: Kernel, partial: Assignment, nest: Sequence[str], outer: set[str]
    ) -> Kernel:
        """Put `partial` into the loops `nest`, which the reduction shared with its fetches."""
        place = placement.index_of(kernel, partial.id)
        ahead = list(kernel.statements[:place])
        while ahead[-1].kind == "nop":
            ahead.pop()
        statements = (*ahead, reorder(partial, nest), *kernel.statements[place + 1 :])
        inside = placement.sequential(kernel, nest[nest.index(self.group) + 1 :])
        parted = [loop for loop in inside if loop in outer and loop in partial.loops]
        return widen(replace(kernel, statements=statements), partial.target.name, parted)


@transform
def parallelize_reduction(
    kernel: Kernel, iname: LoopName, group_size: int = 256, groups: int = 256, within: Query = None
) -> Kernel:
    """Spread a reduction over work-groups, and combine their results in a second launch.

    Each work item runs through its terms, and each group combines those in a tree. A user's
    own operator must be commutative as well as associative; with `groups=1` it takes one launch.

    Args:
        iname: A loop of the reduction.
        group_size: The number of work items in a group.
        groups: The number of groups.
        within: Only the statements that this query matches.

    Example:
        `parallelize_reduction(k, "i", 4, 2)` turns

            o[0] = sum(i, a[i])

        into

            for i_group  [g.0]
              i_partial[i_group] = sum(i_item, sum(i_outer, a[8*i_outer + 4*i_group + i_item]))
            o[0] = sum(i_final, i_partial[i_final])
    """
    loop = known_loop(kernel, iname)
    size, count = whole_number(group_size, "The group size", 1), whole_number(groups, "groups", 1)
    if fold := find_fold(kernel, loop, [statement.id for statement in select(kernel, within)]):
        return parallelize_fold(kernel, fold, loop, size, count)
    _, ids = holders(kernel, within, loop)
    kernel = write_out(kernel, ids, list(kernel.rules))
    splitter = _Splitter(kernel, loop, size, count)
    kernel = splitter.split(kernel, ids)
    group_axis, local_axis = (
        _free_axis(kernel, splitter.item, axes) for axes in (GROUP_AXES, LOCAL_AXES)
    )
    for statement_id in ids:
        while found := [
            reduction
            for reduction in kernel.statement(statement_id).reductions
            if splitter.group in reduction.loops
        ]:
            kernel = splitter.extract(kernel, statement_id, found[-1])
    kernel = splitter.with_own_tiles(kernel)
    tags = {splitter.group: group_axis, splitter.item: local_axis, splitter.final: local_axis}
    if count > size:
        turn, item = (
            fresh_name(f"{splitter.final}_{part}", splitter.taken) for part in ("outer", "inner")
        )
        value = size * Var(turn) + Var(item)
        kernel = reindex(
            kernel, {splitter.final: value}, (item, turn), in_range(Var(item), 0, size)
        )
        tags[item] = tags.pop(splitter.final)
    return prune_tags(with_tags(kernel, tags))
