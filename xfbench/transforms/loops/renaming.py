"""Giving statements loops of their own, and renaming loops."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, product

from xfbench.errors import TransformError
from xfbench.ir.expr import Expr, Reduce, Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Statement, assignments
from xfbench.ir.steps import notice, transform
from xfbench.ir.tags import is_hardware
from xfbench.ir.traverse import free_variables, map_children, rename_reduction_loops
from xfbench.ir.tree import positions, shared_depth
from xfbench.transforms.arguments import (
    LoopName,
    LoopNames,
    Query,
    identifier,
    known_loop,
    known_loops,
    new_name,
)
from xfbench.transforms.loops.moving import gathered
from xfbench.transforms.loops.nesting import renested
from xfbench.transforms.loops.reindex import prune_tags, reindex, rules_of
from xfbench.transforms.loops.scopes import runs_over, statements_over, values_of
from xfbench.transforms.loops.tagging import TagRequest, checked_axes, tag_pairs, with_tags
from xfbench.transforms.query import select
from xfbench.transforms.rules.uses import mentions


def renamed(kernel: Kernel, old: str, new: str, ids: Collection[str], keep_tag: bool) -> Kernel:
    """The kernel with the loop `old` called `new` in the statements `ids`."""
    if keep_tag and old in kernel.tags:
        kernel = replace(kernel, tags={**kernel.tags, new: kernel.tags.get(new, kernel.tags[old])})
    if old in kernel.slabs:
        kernel = replace(kernel, slabs={new: kernel.slabs[old], **kernel.slabs})
    kernel = reindex(kernel, {old: Var(new)}, [new], (), ids)
    # Two reductions that stand side by side may have come to share a name.
    statements = (replace(s, nest=tuple(dict.fromkeys(s.nest))) for s in kernel.statements)
    return replace(kernel, statements=tuple(statements))


def runs_of(kernel: Kernel, loop: str) -> list[list[Statement]]:
    """The statements of each separate loop of this name."""
    places = positions(kernel.statements)
    inside = [s for s in kernel.statements if loop in s.nest]
    return [
        list(run) for _, run in groupby(inside, lambda s: places[s.id][: s.nest.index(loop) + 1])
    ]


def outer_loops(kernel: Kernel, statement: Statement, loop: str) -> tuple[str, ...]:
    """The sequential loops around `loop` in a statement."""
    around = statement.nest[: statement.nest.index(loop)]
    return tuple(name for name in around if not is_hardware(kernel.tags.get(name)))


def parted(kernel: Kernel, names: Mapping[str, str], ids: set[str], keep_tags: bool) -> Kernel:
    """Give the statements `ids` loops of their own. Those left behind go on sharing theirs."""
    for old, new in names.items():
        runs = [{statement.id for statement in run} for run in runs_of(kernel, old)]
        kernel = renamed(kernel, old, new, ids, keep_tags)
        for run in runs:
            kernel = gathered(gathered(kernel, run - ids), run & ids)
    return kernel


@transform
def duplicate_inames(
    kernel: Kernel,
    inames: LoopNames,
    within: Query,
    new_inames: str | Iterable[str | None] | None = None,
    suffix: str | None = None,
    tags: TagRequest | None = None,
) -> Kernel:
    """Give some statements their own copies of loops.

    Args:
        inames: The loops.
        within: The statements that get the copies.
        new_inames: The names of the copies; by default `i_0` for `i`.
        suffix: What to add to the old names instead.
        tags: Tags for the copies, by their old names. A copy does not inherit a tag.

    Example:
        `duplicate_inames(k, "i", within="writes:t")` turns

            for i
              t[i] = a[i]
              o[i] = t[i]

        into

            for i_0
              t[i_0] = a[i_0]
            for i
              o[i] = t[i]
    """
    loops = known_loops(kernel, inames)
    names = _copy_names(kernel, loops, new_inames, suffix)
    chosen = select(kernel, within)
    present = {o: n for o, n in names.items() if any(runs_over(kernel, s, [o]) for s in chosen)}
    for loop in loops:
        if loop not in present:
            notice(f"No statement that {within!r} matches runs over {loop!r}.")
    ids = {statement.id for statement in chosen}
    kernel = parted(_with_bonds_outside(kernel, loops, ids), present, ids, keep_tags=False)
    wanted = {names.get(loop, loop): tag for loop, tag in tag_pairs(tags or {})}
    if strangers := [loop for loop in wanted if loop not in names.values()]:
        raise TransformError(f"{strangers[0]!r} has a tag, but is not being duplicated.")
    return prune_tags(with_tags(kernel, wanted))


def _copy_names(kernel: Kernel, loops: list[str], given: object, suffix: object) -> dict[str, str]:
    if suffix is not None and not isinstance(suffix, str):
        raise TransformError(f"The suffix must be a string, not {suffix!r}.")
    names = given.split(",") if isinstance(given, str) else given or [None] * len(loops)
    if not isinstance(names, list | tuple) or len(names) != len(loops):
        raise TransformError(f"Expected a new name for each of {len(loops)} loops, not {given!r}.")
    taken = kernel.names()
    return {
        old: new_name(new, taken) if new else fresh_name(identifier(old + (suffix or "")), taken)
        for old, new in zip(loops, names, strict=True)
    }


def _with_bonds_outside(kernel: Kernel, loops: Sequence[str], ids: set[str]) -> Kernel:
    """Move inner loops that the two sides cannot do without sharing outside of `loops`.

    These are the loops in each iteration of which one side overwrites a temporary of the other.
    """
    for loop in loops:
        for run in runs_of(kernel, loop):
            expanded = [expand_statement(statement, kernel) for statement in run]
            bonds = [
                inner
                for writer, reader in product(assignments(expanded), expanded)
                if (writer.id in ids) != (reader.id in ids)
                and any(access.name == writer.target.name for access in reader.reads)
                and kernel.arrays[writer.target.name].temporary
                and loop in free_variables(writer.target)
                for inner in writer.nest[writer.nest.index(loop) : shared_depth(writer, reader)]
                if inner not in loops and inner not in free_variables(writer.target)
            ]
            if bonds:
                kernel = renested(kernel, run, [(inner, loop) for inner in bonds])
    return kernel


@transform
def rename_iname(
    kernel: Kernel,
    old_iname: LoopName,
    new_iname: str,
    existing_ok: bool = False,
    within: Query = None,
    preserve_tags: bool = True,
    raise_on_domain_mismatch: bool | None = None,
) -> Kernel:
    """Rename a loop. To take the name of another loop is to share that loop.

    Args:
        old_iname: The loop.
        new_iname: Its new name.
        existing_ok: Allow the name of another loop. Each statement keeps its own bounds.
        within: Only the statements that this query matches.
        preserve_tags: Carry the loop's tag over to the new name.
        raise_on_domain_mismatch: Refuse the name of a loop that has other bounds.

    Example:
        `rename_iname(k, "j", "i", existing_ok=True)` turns

            for i
              t[i] = a[i]
            for j
              o[j] = t[j]

        into

            for i
              t[i] = a[i]
              o[i] = t[i]
    """
    old, new = known_loop(kernel, old_iname), identifier(new_iname)
    statements = statements_over(kernel, [old], within)
    ids = {statement.id for statement in statements}
    if new not in kernel.loops:
        return parted(kernel, {old: new_name(new, kernel.names())}, ids, preserve_tags)
    if not existing_ok:
        raise TransformError(
            f"There is already a loop {new!r}. To share it, pass existing_ok=True."
        )
    if old == new:
        return kernel
    if raise_on_domain_mismatch and not values_of(kernel, [old], statements).equals(
        values_of(kernel, [new], kernel.statements)
    ):
        raise TransformError(f"The loops {old!r} and {new!r} have different bounds.")
    kernel = merged(kernel, old, new, statements, preserve_tags)
    sharers = [s for s in kernel.statements if new in s.loops]
    if is_hardware(kernel.tags.get(new)) or len({outer_loops(kernel, s, new) for s in sharers}) > 1:
        return kernel
    return united(kernel, new, {statement.id for statement in sharers}, force=False)


def merged(
    kernel: Kernel, old: str, new: str, statements: Sequence[Statement], keep_tag: bool
) -> Kernel:
    """Rename `old` to `new`, which is the name of another loop."""
    for statement in statements:
        both = old in statement.loops and new in statement.nest
        if both or runs_over(kernel, statement, [old, new]):
            raise TransformError(f"Statement {statement.id!r} runs over both {old!r} and {new!r}.")
    if keep_tag and kernel.tags.get(old, kernel.tags.get(new)) != kernel.tags.get(new) is not None:
        notice(f"The loop keeps the tag {kernel.tags[new]} of {new!r}, not {kernel.tags[old]}.")
    return checked_axes(renamed(kernel, old, new, {s.id for s in statements}, keep_tag))


def united(kernel: Kernel, loop: str, ids: set[str], force: bool) -> Kernel:
    """Put the statements `ids`, which all have `loop`, into one and the same loop."""
    numbers = [number for number, s in enumerate(kernel.statements) if s.id in ids]
    statements = (
        statement
        for number, statement in enumerate(kernel.statements)
        if not (numbers and numbers[0] < number < numbers[-1])
        or statement.kind != "nop"
        or loop in statement.nest
        or statement.role  # It keeps the stages of a tree apart.
    )
    return gathered(replace(kernel, statements=tuple(statements)), ids, force)


@transform
def make_reduction_inames_unique(
    kernel: Kernel, inames: LoopNames | None = None, within: Query = None
) -> Kernel:
    """Give each reduction its own loop names, so that each can be transformed alone.

    Args:
        inames: Only these loops.
        within: Only the statements that this query matches.

    Example:
        `make_reduction_inames_unique(k)` turns

            s[0] = sum(j, a[j])
            p[0] = product(j, a[j])

        into

            s[0] = sum(j, a[j])
            p[0] = product(j_0, a[j_0])
    """
    loops = set(kernel.loops if inames is None else known_loops(kernel, inames))
    chosen = {statement.id for statement in select(kernel, within)}
    taken, tags = kernel.names(), dict(kernel.tags)
    seen: set[str] = set()

    def unique(expr: Expr, free: set[str], copies: dict[str, list[str]]) -> Expr:
        if isinstance(expr, Reduce):
            names = {n: fresh_name(n, taken) for n in expr.loops if n in seen and n in free}
            for loop in expr.loops:
                copies.setdefault(loop, []).append(names.get(loop, loop))
            seen.update(expr.loops)
            tags.update({new: tags[old] for old, new in names.items() if old in tags})
            expr = rename_reduction_loops(expr, names)
        return map_children(expr, lambda child: unique(child, free, copies))

    statements: list[Statement] = []
    for statement in kernel.statements:
        # A loop that holds a fetch for the reduction is that reduction's already.
        shared = statement.nest[: shared_depth(statements[-1], statement)] if statements else ()
        copies: dict[str, list[str]] = {}
        free = loops.difference(shared) if statement.id in chosen else set()
        if statement.kind == "assign":
            own = Counter(chain(seen, *(reduction.loops for reduction in statement.reductions)))
            renamed = {loop for loop in statement.reduction_loops if own[loop] > 1} & free
            # A rule that names such a loop would go on naming the old one.
            if tied := [n for n in rules_of([statement], kernel) if mentions(kernel, n, renamed)]:
                statement = expand_statement(statement, kernel, tied)
            value = unique(statement.value, free, copies)
            nest = dict.fromkeys(n for loop in statement.nest for n in copies.get(loop, [loop]))
            statement = replace(statement, value=value, nest=tuple(nest))
        statements.append(statement)
    return prune_tags(replace(kernel, statements=tuple(statements), tags=tags))
