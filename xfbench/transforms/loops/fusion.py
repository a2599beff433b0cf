"""Fusing, distributing, peeling and cutting loops."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from xfbench.errors import TransformError
from xfbench.frontend import parse_expression
from xfbench.ir.affine import is_affine, simplify
from xfbench.ir.expr import Const, Expr, Var, compare
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Statement, assignments
from xfbench.ir.steps import notice, transform
from xfbench.ir.tags import Mode, is_hardware
from xfbench.ir.tree import positions
from xfbench.poly.bounds import greatest, least, stride
from xfbench.transforms.arguments import (
    LoopName,
    LoopNames,
    Query,
    known_loop,
    known_loops,
    name_list,
    whole_number,
)
from xfbench.transforms.loops.nesting import renested
from xfbench.transforms.loops.ordering import as_query
from xfbench.transforms.loops.reindex import rules_of
from xfbench.transforms.loops.renaming import merged, outer_loops, parted, renamed, runs_of, united
from xfbench.transforms.loops.scopes import statements_over, values_of
from xfbench.transforms.reductions.realize import realize_reduction


def _realized(kernel: Kernel, loops: Sequence[str]) -> Kernel:
    """The kernel with the reductions over `loops` written as statements, which can be moved."""
    for _ in kernel.loops:
        ids = [
            statement.id
            for loop in loops
            for statement in statements_over(kernel, [loop], None)
            if loop not in statement.loops
        ]
        if not ids:
            break
        notice(f"The reductions over {', '.join(loops)} were realized first.")
        for statement_id in dict.fromkeys(ids):
            kernel = realize_reduction(kernel, insn_id_filter=statement_id)
    return kernel


@transform
def fuse_loops(kernel: Kernel, first: LoopNames, second: LoopNames | None = None) -> Kernel:
    """Run two loops as one, which takes the first one's name.

    Each statement keeps its own bounds. A statement between the loops moves before or after them.

    Args:
        first: A loop; or the loops of a nest, outermost first, such as `"i,j"`.
        second: The loop, or as many loops, to fuse into it. If left out, all of `first` become
            one loop, and so do separate loops of one name.

    Example:
        `fuse_loops(k, "i", "j")` turns

            for i
              t[i] = a[i]
            for j
              o[j] = t[j]

        into

            for i
              t[i] = a[i]
              o[i] = t[i]
    """
    kept = [known_loop(kernel, name) for name in name_list(first)]
    others = known_loops(kernel, second)
    if second is None and kept:
        others = kept[1:] or kept
        kept = kept[:1] * len(others)
    if not kept or len(kept) != len(others):
        raise TransformError(f"Cannot pair the loops {first!r} with {second!r}.")
    kernel = _realized(kernel, list(dict.fromkeys([*kept, *others])))
    for new, old in zip(kept, others, strict=True):
        if old != new:
            kernel = merged(kernel, old, new, statements_over(kernel, [old], None), keep_tag=True)
        kernel = _fused(kernel, new, old)
    return kernel


def _fused(kernel: Kernel, loop: str, former: str) -> Kernel:
    sharers = [statement for statement in kernel.statements if loop in statement.nest]
    if not is_hardware(kernel.tags.get(loop)):
        around = list(dict.fromkeys(outer_loops(kernel, s, loop) for s in sharers))
        if len(around) > 1:
            places = " and ".join(f"in {', '.join(a)}" if a else "outermost" for a in around[:2])
            raise TransformError(
                f"{loop!r} and {former!r} lie {places}. Fuse the outer loops or interchange first."
            )
    # Parallel loops that only one side has must not stand in the way.
    unshared = [n for s in sharers for n in s.nest if any(n not in other.nest for other in sharers)]
    parallel = [(loop, name) for name in unshared if is_hardware(kernel.tags.get(name))]
    kernel = renested(kernel, sharers, parallel)
    return united(kernel, loop, {statement.id for statement in sharers}, force=True)


@transform
def distribute(kernel: Kernel, iname: LoopName, within: Query = None) -> Kernel:
    """Cut a loop's body apart, and give each part a loop of its own (loop fission).

    The first part keeps the name; the others get `i_0`, `i_1` and so on, with the same tag.

    Args:
        iname: The loop. Each statement or inner loop in its body becomes a part.
        within: Make only one new loop, for the statements of this query, or with these ids.

    Example:
        `distribute(k, "i")` turns

            for i
              t[i] = a[i]
              o[i] = t[i]

        into

            for i
              t[i] = a[i]
            for i_0
              o[i_0] = t[i_0]
    """
    loop = known_loop(kernel, iname)
    chosen = {statement.id for statement in statements_over(kernel, [loop], as_query(within))}
    taken = kernel.names()
    if len(chosen) < len(statements_over(kernel, [loop], None)):
        return parted(kernel, {loop: fresh_name(loop, taken)}, chosen, keep_tags=True)
    places = positions(kernel.statements)
    parts = [part for run in runs_of(kernel, loop) for part in _parts(places, run, loop)]
    if len(parts) < 2:
        notice(f"The loop {loop!r} holds a single statement, so there is nothing to distribute.")
    return _renamed_each(kernel, loop, {fresh_name(loop, taken): part for part in parts[1:]})


def _renamed_each(kernel: Kernel, loop: str, parts: Mapping[str, Sequence[Statement]]) -> Kernel:
    """Give each part its own name for `loop`."""
    done: list[Statement] = []
    tags, slabs = dict(kernel.tags), dict(kernel.slabs)
    for name, part in parts.items():
        ids = {statement.id for statement in part}
        if rules_of(part, kernel):
            kernel = renamed(kernel, loop, name, ids, keep_tag=False)
        else:
            # Apart from the rest, so that many parts do not take quadratic time.
            alone = renamed(
                replace(kernel, statements=tuple(part)), loop, name, ids, keep_tag=False
            )
            done += alone.statements
        tags |= {name: tags[loop]} if loop in tags else {}
        slabs |= {name: slabs[loop]} if loop in slabs else {}
    return replace(kernel.with_statements(done), tags=tags, slabs=slabs)


def _parts(
    places: Mapping[str, tuple[int, ...]], run: Sequence[Statement], loop: str
) -> list[list[Statement]]:
    """The statements of one loop, grouped by the outermost place at which its body branches."""
    work = assignments(run)
    depth = run[0].nest.index(loop) + 2
    while len(work) > 1 and len({places[s.id][:depth] for s in work}) == 1:
        depth += 1
    parts: list[list[Statement]] = [[]]
    for _, group in groupby(run, lambda statement: places[statement.id][:depth]):
        members = list(group)
        # A barrier or `nop` stays with what precedes it.
        if assignments(members) and assignments(parts[-1]):
            parts.append([])
        parts[-1] += members
    return parts


@transform
def peel(
    kernel: Kernel, iname: LoopName, first: int | None = None, last: int | None = None
) -> Kernel:
    """Move a loop's first or last iterations into loops of their own, `i_first` and `i_last`.

    Args:
        iname: The loop.
        first: How many iterations to take from the start: one, if neither number is given.
        last: How many to take from the end.

    Example:
        With `0 <= i < n`, `peel(k, "i", first=1)` turns

            for i
              o[i] = a[i]

        into

            for i_first      # only 0
              o[i_first] = a[i_first]
            for i            # from 1
              o[i] = a[i]
    """
    loop = known_loop(kernel, iname)
    head = whole_number(int(last is None) if first is None else first, "first", 0)
    tail = whole_number(0 if last is None else last, "last", 0)
    kernel = _realized(kernel, [loop])
    return _in_pieces(kernel, loop, lambda run: _pieces(kernel, run, loop, head, tail))


@transform
def cut_loop(kernel: Kernel, iname: LoopName, at: int | str) -> Kernel:
    """Cut a loop's range in two (index-set splitting). The second loop is named `i_rest`.

    Args:
        iname: The loop.
        at: The first value of the second loop: a whole number, or an affine expression in the
            sizes and the loops around it, such as `"32*k_outer + 32"`.

    Example:
        `cut_loop(k, "j", "i")` turns

            for i
              for j
                o[i, j] = a[i, j]

        into

            for i
              for j          # below i
                o[i, j] = a[i, j]
              for j_rest     # from i
                o[i, j_rest] = a[i, j_rest]
    """
    loop = known_loop(kernel, iname)
    bound = parse_expression(at, kernel) if isinstance(at, str) else Const(whole_number(at, "at"))
    kernel = _realized(kernel, [loop])

    def pieces(run: Sequence[Statement]) -> dict[str, list[Expr]]:
        if not is_affine(bound, {*_around(run, loop), *kernel.sizes}):
            raise TransformError(
                f"`{bound}` is not affine in the sizes and the loops around {loop!r}."
            )
        return {"": [compare(Var(loop), "<", bound)], "rest": [compare(bound, "<=", Var(loop))]}

    return _in_pieces(kernel, loop, pieces)


def _in_pieces(
    kernel: Kernel, loop: str, pieces_of: Callable[[Sequence[Statement]], dict[str, list[Expr]]]
) -> Kernel:
    """Each loop of this name as several, each with an ending for its name and its conditions."""
    taken, ids = kernel.names(), {statement.id for statement in kernel.statements}
    copies: dict[str, set[str]] = {}
    statements = list(kernel.statements)
    for run in runs_of(kernel, loop):
        pieces = []
        for side, conditions in pieces_of(run).items():
            added = kernel.new_constraints(conditions)
            for statement in run:
                name = fresh_name(f"{statement.id}_{side}", ids) if side else statement.id
                pieces.append(replace(statement, id=name, domain=(*added, *statement.domain)))
                copies.setdefault(side, set()).add(name)
        start = statements.index(run[0])
        statements[start : start + len(run)] = pieces
    kernel = replace(kernel, statements=tuple(statements))
    for side in filter(None, copies):
        name = fresh_name(f"{loop}_{side}", taken)
        kernel = renamed(kernel, loop, name, copies[side], kernel.tags.get(loop) != Mode.VECTOR)
    return kernel


def _around(run: Sequence[Statement], loop: str) -> list[str]:
    """The loops around `loop` that all its statements have for their own."""
    around = run[0].nest[: run[0].nest.index(loop)]
    return [name for name in around if all(name in statement.loops for statement in run)]


def _pieces(
    kernel: Kernel, run: Sequence[Statement], loop: str, head: int, tail: int
) -> dict[str, list[Expr]]:
    """The conditions for the "first" iterations, the middle ones ("") and the "last" ones."""
    outer = _around(run, loop)
    values = values_of(kernel, [*outer, loop], run)
    low, high = least(values, outer), greatest(values, outer)
    if (head and low is None) or (tail and high is None):
        raise TransformError(f"That end of {loop!r} is read from data, so it cannot be peeled.")
    step = stride(values)
    pieces: dict[str, list[Expr]] = {}
    rest: list[Expr] = []
    if head and low is not None:
        pieces["first"] = [compare(Var(loop), "<", simplify(low + head * step))]
        rest = [compare(simplify(low + head * step), "<=", Var(loop))]
    pieces[""] = rest
    if tail and high is not None:
        pieces[""] = [*rest, compare(Var(loop), "<=", simplify(high - tail * step))]
        pieces["last"] = [*rest, compare(simplify(high - tail * step), "<", Var(loop))]
    return pieces
