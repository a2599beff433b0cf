"""The loop tree that a list of statements stands for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from xfbench.ir.statement import Statement


@dataclass(frozen=True)
class Nest:
    """One loop and what it holds."""

    loop: str
    body: tuple[Nest | Statement, ...]


def shared_depth(first: Statement, second: Statement) -> int:
    """How many loops `first` shares with `second`, which directly follows it.

    Neighbours share the common prefix of their nests. A reduction is complete before anything
    that follows it, so only what comes before a reduction can share its loops.
    """
    depth = 0
    for ours, theirs in zip(first.nest, second.nest, strict=False):
        if ours != theirs or ours in first.reduction_loops:
            break
        depth += 1
    return depth


def loop_tree(
    statements: Sequence[Statement], shared: Callable[[Statement, Statement], int] = shared_depth
) -> tuple[Nest | Statement, ...]:
    """The statements under their loops. A loop name may stand for several separate loops."""
    depths = [0, *(shared(a, b) for a, b in pairwise(statements))]

    def level(start: int, stop: int, depth: int) -> Iterator[Nest | Statement]:
        while start < stop:
            end = start + 1
            if len(statements[start].nest) == depth:
                yield statements[start]
            else:
                while end < stop and depths[end] > depth:
                    end += 1
                yield Nest(statements[start].nest[depth], tuple(level(start, end, depth + 1)))
            start = end

    return tuple(level(0, len(statements), 0))


def statements_in(node: Nest | Statement) -> list[Statement]:
    """The statements under `node`, in order."""
    if isinstance(node, Statement):
        return [node]
    return [statement for child in node.body for statement in statements_in(child)]


def positions(statements: Sequence[Statement]) -> dict[str, tuple[int, ...]]:
    """Each statement's place among its siblings at every depth: one more than it has loops.

    Interleaved with the loops of `nest`, these give the time stamp of an instance.
    """
    places: dict[str, tuple[int, ...]] = {}

    def visit(body: tuple[Nest | Statement, ...], path: tuple[int, ...]) -> None:
        for number, node in enumerate(body):
            if isinstance(node, Statement):
                places[node.id] = (*path, number)
            else:
                visit(node.body, (*path, number))

    visit(loop_tree(statements), ())
    return places


def run_around(statements: Sequence[Statement], index: int, depth: int) -> range:
    """The indices of the statements that share the `depth` outer loops of statement `index`."""
    start, stop = index, index + 1
    while start > 0 and shared_depth(statements[start - 1], statements[start]) >= depth:
        start -= 1
    while stop < len(statements) and shared_depth(statements[stop - 1], statements[stop]) >= depth:
        stop += 1
    return range(start, stop)
