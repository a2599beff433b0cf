"""Cutting a loop in two, and joining loops into one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from operator import mul

from xfbench import limits
from xfbench.errors import TransformError
from xfbench.ir.affine import integer_value, simplify, slack
from xfbench.ir.expr import ZERO, Constraint, Expr, Reduce, Select, Var, compare, in_range
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Statement
from xfbench.ir.steps import notice, transform
from xfbench.ir.traverse import rewrite
from xfbench.ir.tree import shared_depth
from xfbench.transforms.arguments import (
    LoopName,
    LoopNames,
    Query,
    Tag,
    chosen_name,
    known_loop,
    known_loops,
    whole_number,
)
from xfbench.transforms.loops.nesting import renested
from xfbench.transforms.loops.reindex import reindex
from xfbench.transforms.loops.scopes import checked_scopes, loop_ends, statements_over
from xfbench.transforms.loops.tagging import parse_tag, with_tags
from xfbench.transforms.query import by_ids, select

#: The first and last value of each loop, as far as the sizes tell.
Spans = Mapping[str, tuple[Expr | None, Expr | None]]


def _part_names(kernel: Kernel, loop: str, outer: object, inner: object) -> tuple[str, str]:
    taken = kernel.names()
    return chosen_name(outer, f"{loop}_outer", taken), chosen_name(inner, f"{loop}_inner", taken)


def check_untagged(kernel: Kernel, loop: str, strict: bool) -> None:
    """Refuse to cut a loop that has a tag, or else say that the tag is lost."""
    if loop in kernel.tags and strict:
        raise TransformError(
            f"The loop {loop!r} is already tagged {kernel.tags[loop]}. Untag it first."
        )
    if loop in kernel.tags:
        notice(f"The new loops do not inherit the tag {kernel.tags[loop]} of {loop!r}.")


def _finished(
    kernel: Kernel, parts: tuple[str, str], tags: tuple[object, object], slabs: object
) -> Kernel:
    if not isinstance(slabs, list | tuple) or len(slabs) != 2:
        raise TransformError(f"slabs must be two numbers, such as (0, 1), not {slabs!r}.")
    first, last = (whole_number(count, "Each of slabs", 0) for count in slabs)
    if first or last:
        kernel = replace(kernel, slabs={**kernel.slabs, parts[0]: (first, last)})
    return with_tags(kernel, dict(zip(parts, map(parse_tag, tags), strict=True)))


@transform
def split_iname(
    kernel: Kernel,
    split_iname: LoopName,
    inner_length: int,
    *,
    outer_iname: str | None = None,
    inner_iname: str | None = None,
    outer_tag: Tag = None,
    inner_tag: Tag = None,
    slabs: tuple[int, int] = (0, 0),
    do_tagged_check: bool = True,
    within: Query = None,
) -> Kernel:
    """Cut a loop into tiles: an outer loop over tiles and an inner loop within one.

    Args:
        split_iname: The loop. It may be that of a reduction.
        inner_length: The length of a tile. It need not divide the loop's length.
        outer_iname: The name of the outer loop; by default, the loop's name and `_outer`.
        inner_iname: The name of the inner loop; by default, the loop's name and `_inner`.
        outer_tag: A tag for the outer loop, such as `"g.0"`.
        inner_tag: A tag for the inner loop, such as `"l.0"`.
        slabs: How many first and last tiles get code of their own.
        do_tagged_check: Refuse to split a loop that has a tag.
        within: Only the statements that this query matches.

    Example:
        `split_iname(k, "i", 16)` turns

            for i
              o[i] = a[i]

        into

            for i_outer
              for i_inner
                o[16*i_outer + i_inner] = a[16*i_outer + i_inner]
    """
    loop = known_loop(kernel, split_iname)
    length = whole_number(inner_length, f"The length to split {loop!r} by", 1)
    check_untagged(kernel, loop, do_tagged_check)
    outer, inner = parts = _part_names(kernel, loop, outer_iname, inner_iname)
    ids = {statement.id for statement in statements_over(kernel, [loop], within)}
    values = {loop: length * Var(outer) + Var(inner)}
    kernel = reindex(kernel, values, parts, in_range(Var(inner), 0, length), ids)
    return _finished(kernel, parts, (outer_tag, inner_tag), slabs)


@transform
def chunk_iname(
    kernel: Kernel,
    split_iname: LoopName,
    num_chunks: int,
    outer_iname: str | None = None,
    inner_iname: str | None = None,
    outer_tag: Tag = None,
    inner_tag: Tag = None,
    slabs: tuple[int, int] = (0, 0),
    do_tagged_check: bool = True,
    within: Query = None,
) -> Kernel:
    """Cut a loop into a given number of contiguous chunks.

    Args:
        split_iname: The loop.
        num_chunks: How many chunks. Their length is rounded up, so the last may be short or empty.
        outer_iname: The name of the loop over chunks; by default, the loop's name and `_outer`.
        inner_iname: The name of the loop within one; by default, the loop's name and `_inner`.
        outer_tag: A tag for the outer loop.
        inner_tag: A tag for the inner loop.
        slabs: How many first and last chunks get code of their own.
        do_tagged_check: Refuse to cut a loop that has a tag.
        within: Only the statements that this query matches.

    Example:
        With `0 <= i < 100`, `chunk_iname(k, "i", 4)` turns

            for i
              o[i] = a[i]

        into

            for i_outer
              for i_inner
                o[25*i_outer + i_inner] = a[25*i_outer + i_inner]
    """
    loop = known_loop(kernel, split_iname)
    count = whole_number(num_chunks, "The number of chunks", 1)
    check_untagged(kernel, loop, do_tagged_check)
    outer, inner = parts = _part_names(kernel, loop, outer_iname, inner_iname)
    statements = statements_over(kernel, [loop], within)
    low, high = loop_ends(kernel, loop, statements)
    if low is None or high is None:
        raise TransformError(f"The length of {loop!r} is read from data. Use split_iname.")
    length = simplify((high - low + count) // count)
    values = {loop: low + _multiple(Var(outer), length, count) + Var(inner)}
    conditions = *in_range(Var(outer), 0, count), *in_range(Var(inner), 0, length)
    kernel = reindex(kernel, values, parts, conditions, {s.id for s in statements})
    return _finished(kernel, parts, (outer_tag, inner_tag), slabs)


def _multiple(number: Var, length: Expr, count: int) -> Expr:
    """`number * length` for `0 <= number < count`, by cases where the product is not affine."""
    if integer_value(length) is not None:
        return length * number
    limits.enforce("The number of chunks of a loop of unknown length", count, limits.CHUNKS)

    def among(start: int, stop: int) -> Expr:
        if stop - start == 1:
            return simplify(start * length)
        middle = (start + stop) // 2
        return Select(compare(number, "<", middle), among(start, middle), among(middle, stop))

    return among(0, count)


@transform
def tile(
    kernel: Kernel,
    inames: LoopNames,
    sizes: int | Sequence[int] | None = None,
    outer_tags: str | Sequence[str | None] | None = None,
    inner_tags: str | Sequence[str | None] | None = None,
    within: Query = None,
) -> Kernel:
    """Split several loops, and put the loops over tiles outside those within a tile.

    Args:
        inames: The loops, such as `"i,j"`; or a dict from each loop to its tile size.
        sizes: The tile size of each loop, or one for all.
        outer_tags: A tag for each loop over tiles, such as `"g.1,g.0"`.
        inner_tags: A tag for each loop within a tile, such as `"l.1,l.0"`.
        within: Only the statements that this query matches.

    Example:
        `tile(k, "i,j", (4, 3))` turns

            for i
              for j
                o[i, j] = 0

        into

            for i_outer
              for j_outer
                for i_inner
                  for j_inner
                    o[4*i_outer + i_inner, 3*j_outer + j_inner] = 0
    """
    lengths = _tile_sizes(kernel, inames, sizes)
    tags = [one_each(given, lengths, "tag") for given in (outer_tags, inner_tags)]
    chosen = select(kernel, within)
    query = within and by_ids(statement.id for statement in chosen)
    tiled, parts = kernel, []
    for (loop, length), outer_tag, inner_tag in zip(lengths.items(), *tags, strict=True):
        parts.append(_part_names(tiled, loop, None, None))
        options = {"outer_tag": outer_tag, "inner_tag": inner_tag, "within": query}
        tiled = split_iname(tiled, loop, length, **options)  # type: ignore[arg-type]
    outers, inners = zip(*parts, strict=True)
    return renested(tiled, chosen, list(product(outers, inners)))


def one_each(given: object, loops: Mapping[str, object] | Sequence[str], what: str) -> list[object]:
    """An item for each loop, from a dict, a list, text with commas, or one item for all."""
    if isinstance(given, dict):
        strangers = [name for name in given if name not in loops]
        if strangers:
            raise TransformError(f"{strangers[0]!r} has a {what}, but is not being tiled.")
        return [given.get(loop) for loop in loops]
    items = given.split(",") if isinstance(given, str) else given
    if not isinstance(items, list | tuple):
        return [items] * len(loops)
    if len(items) != len(loops):
        raise TransformError(f"Expected one {what} for each of {len(loops)} loops, not {given!r}.")
    return list(items)


def _tile_sizes(kernel: Kernel, inames: object, sizes: object) -> dict[str, int]:
    if isinstance(inames, dict) and sizes is None:
        sizes, inames = list(inames.values()), list(inames)
    loops = known_loops(kernel, inames)
    if not loops or sizes is None:
        raise TransformError('tile needs loops and their sizes, as in tile(k, "i,j", (16, 16)).')
    if isinstance(sizes, str) and all(part.strip().isdecimal() for part in sizes.split(",")):
        numbers = [int(part[:30]) for part in sizes.split(",")]
        sizes = numbers if len(numbers) > 1 else numbers[0]
    return {
        loop: whole_number(size, f"The tile size of {loop!r}", 1)
        for loop, size in zip(loops, one_each(sizes, loops, "size"), strict=True)
    }


@transform
def unroll_and_jam(kernel: Kernel, iname: LoopName, factor: int, within: Query = None) -> Kernel:
    """Unroll an outer loop, and jam the copies together inside the inner loops.

    This is a split whose inner loop is tagged `ilp`. Each copy gets its own private temporaries.

    Args:
        iname: The loop.
        factor: The number of copies.
        within: Only the statements that this query matches.

    Example:
        `unroll_and_jam(k, "i", 2)` turns

            for i
              for j
                o[i] += a[i, j]

        into code that runs as

            for i_outer
              for j
                o[2*i_outer] += a[2*i_outer, j]
                o[2*i_outer + 1] += a[2*i_outer + 1, j]
    """
    return split_iname(kernel, iname, factor, inner_tag="ilp", within=within)


@transform
def join_inames(
    kernel: Kernel,
    inames: LoopNames,
    new_iname: str | None = None,
    tag: Tag = None,
    within: Query = None,
) -> Kernel:
    """Join several loops into one, which counts from 0.

    A statement that stands between the loops runs in the first or last of its iterations.

    Args:
        inames: The loops, fastest last. If the length of an inner one is a size, the new loop
            may be split and tagged, but work items cannot share local memory along it.
        new_iname: The name of the new loop; by default, the names joined by `_and_`.
        tag: A tag for the new loop.
        within: Only the statements that this query matches.

    Example:
        With `0 <= j < 6`, `join_inames(k, "i,j", "f")` turns

            for i
              for j
                o[i, j] = 0

        into

            for f
              o[f // 6, f % 6] = 0
    """
    loops = known_loops(kernel, inames)
    if len(loops) < 2:
        raise TransformError(f"join_inames needs two or more loops, not {inames!r}.")
    for loop in loops:
        check_untagged(kernel, loop, strict=False)
    name = chosen_name(new_iname, "_and_".join(loops), kernel.names())
    statements = statements_over(kernel, loops, within)
    spans = {loop: loop_ends(kernel, loop, statements) for loop in loops}
    values, bounds = _digits(Var(name), spans)
    kernel, ids = _sunk(kernel, statements, select(kernel, within), spans)
    if bounds:
        kernel = kernel.with_statements(_without_ends(kernel.statement(n), spans) for n in ids)
    joined = reindex(kernel, {loop: values[loop] for loop in loops}, [name], bounds, ids)
    if bounds:
        joined = joined.with_statements(_bounded_first(joined.statement(n), bounds) for n in ids)
    return with_tags(checked_scopes(joined), {name: parse_tag(tag)})


def _digits(flat: Expr, spans: Spans) -> tuple[dict[str, Expr], list[Expr]]:
    """Each loop in terms of the joined one; and bounds for that, unless the loops' own will do."""
    first, *inner = spans
    lengths = {n: simplify(high - low + 1) for n, (low, high) in spans.items() if low and high}
    symbolic = [loop for loop in inner if integer_value(lengths.get(loop, Var(loop))) is None]
    for loop in (loop for loop in (spans if symbolic else ()) if loop not in lengths):
        raise TransformError(f"The bounds of {loop!r} are read from data, so it cannot be joined.")
    values: dict[str, Expr] = {}
    # The proof takes off one length at a time, each with the constant lengths inside it.
    rest, stride, pending, divisors = flat, 1, dict[str, int](), list[Expr]()

    def assign(part: Expr) -> None:
        for loop, step in pending.items():
            values[loop] = simplify((spans[loop][0] or ZERO) + part // step % lengths[loop])
        pending.clear()

    for loop in reversed(inner):
        if loop in symbolic:
            divisors.insert(0, simplify(stride * lengths[loop]))
            values[loop] = simplify((spans[loop][0] or ZERO) + rest % divisors[0] // stride)
            assign(rest % divisors[0])
            rest, stride = rest // divisors[0], 1
        else:
            pending[loop] = stride
            stride *= integer_value(lengths[loop]) or 0
    assign(rest)
    values[first] = simplify((spans[first][0] or ZERO) + rest // stride)
    if not divisors:
        return values, []
    total = reduce(mul, divisors, simplify(stride * lengths[first]))
    return values, [*(compare(1, "<=", d) for d in divisors), *in_range(flat, 0, total)]


def _without_ends(statement: Statement, spans: Spans) -> Statement:
    """The statement without the constraints that only say where the joined loops start and end."""
    ends = [
        slack(compare(small, "<=", large))
        for loop, (low, high) in spans.items()
        for small, large in ((low or ZERO, Var(loop)), (Var(loop), high or ZERO))
    ]
    return _with_domains(statement, lambda own: [c for c in own if slack(c.expr) not in ends])


def _bounded_first(statement: Statement, bounds: Sequence[Expr]) -> Statement:
    """Conditions that are not affine are asked in order, and the others count on the bounds."""
    count = len(bounds)

    def turned(own: Sequence[Constraint]) -> Sequence[Constraint]:
        is_joined = len(own) >= count and own[-1].expr == bounds[-1]
        return [*own[-count:], *own[:-count]] if is_joined else own

    return _with_domains(statement, turned)


def _with_domains(
    statement: Statement, change: Callable[[Sequence[Constraint]], Sequence[Constraint]]
) -> Statement:
    """`statement` with its domain changed, and those of its reductions."""

    def changed(node: Expr) -> Expr:
        return replace(node, domain=(*change(node.domain),)) if isinstance(node, Reduce) else node

    whole = statement.map_exprs(lambda expr: rewrite(expr, changed))
    return replace(whole, domain=(*change(whole.domain),))


def _sunk(
    kernel: Kernel,
    whole: Iterable[Statement],
    chosen: Iterable[Statement],
    spans: Spans,
) -> tuple[Kernel, set[str]]:
    """Move statements that share only some of the loops into the others' first or last iteration.

    Also gives the ids of all the statements that then have every loop.
    """
    ids, allowed = {s.id for s in whole}, {s.id for s in chosen}
    statements = list(kernel.statements)
    # Forwards, a statement follows the full nest and takes last iterations; backwards, first ones.
    for end, numbers in ((1, range(1, len(statements))), (0, range(len(statements) - 2, -1, -1))):
        for number in numbers:
            statement, anchor = statements[number], statements[number + (-1 if end else 1)]
            if statement.id in ids or statement.id not in allowed or anchor.id not in ids:
                continue
            depth = shared_depth(*((anchor, statement) if end else (statement, anchor)))
            missing = [loop for loop in anchor.nest if loop in spans and loop not in statement.nest]
            present = [loop for loop in statement.nest[:depth] if loop in spans]
            if present and len(present) + len(missing) == len(spans):
                pins = [compare(Var(loop), "==", spans[loop][end] or ZERO) for loop in missing]
                nest = (*statement.nest[:depth], *missing, *statement.nest[depth:])
                domain = kernel.new_constraints(pins) + statement.domain
                statements[number] = replace(statement, nest=nest, domain=domain)
                ids.add(statement.id)
    return replace(kernel, statements=tuple(statements)), ids
