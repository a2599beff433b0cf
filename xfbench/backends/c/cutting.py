"""Work items as loops, cut at the barriers.

One thread runs a whole group. It takes the work items in turn through each stretch between two
barriers, and goes only once through the loops and branches that hold a barrier.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from xfbench.ir.arrays import Space
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses
from xfbench.lowering.emitted import (
    Assign,
    For,
    Function,
    If,
    Items,
    Node,
    expressions_in,
    expressions_of,
    has_barrier,
    map_bodies,
    walk,
)


def cut_at_barriers(kernel: Kernel, function: Function) -> Function:
    """`function` with its statements in `Items`, unless its groups have one work item."""
    if not function.item_axes():
        return function
    body = tuple(_cut(function.body))
    private = [name for name in function.temporaries if kernel.arrays[name].space == Space.PRIVATE]
    lasting = _lasting(body)

    def declaring(node: Node) -> Node:
        if not isinstance(node, Items):
            return map_bodies(node, lambda inner: map(declaring, inner))
        own = _mentioned(node.body) - lasting
        return replace(node, temporaries=tuple(name for name in private if name in own))

    return replace(function, body=tuple(map(declaring, body)))


def _cut(body: Iterable[Node]) -> Iterator[Node]:
    for waits, run in groupby(body, lambda node: has_barrier([node])):
        if waits:
            yield from (map_bodies(node, _cut) for node in run)
        else:
            yield Items(tuple(run))


def _mentioned(body: Iterable[Node]) -> set[str]:
    return {access.name for expr in expressions_in(body) for access in accesses(expr)}


def _lasting(body: Iterable[Node]) -> set[str]:
    """The arrays that may carry a value from one stretch to the next, or to a loop around it."""
    visits, unset = Counter[str](), set[str]()

    def visit(nodes: Iterable[Node], repeats: bool) -> None:
        for node in nodes:
            if isinstance(node, Items):
                visits.update(dict.fromkeys(_mentioned(node.body), 1 + repeats))
                unset.update(_read_first(node.body, set()))
                continue
            read = [access.name for expr in expressions_of(node) for access in accesses(expr)]
            visits.update(dict.fromkeys(read, 2))
            unset.update(read)
            inside = (*getattr(node, "body", ()), *getattr(node, "otherwise", ()))
            visit(inside, repeats or isinstance(node, For))

    visit(body, False)
    return {name for name in unset if visits[name] > 1}


def _read_first(body: Iterable[Node], written: set[str]) -> Iterator[str]:
    """What may be read before all of it is written. The scalars that are get into `written`."""
    for node in body:
        reads = [access for expr in expressions_of(node) for access in accesses(expr)]
        if isinstance(node, Assign):
            reads.remove(node.target)
        yield from (access.name for access in reads if access.name not in written)
        if isinstance(node, Assign) and not node.target.indices:
            written.add(node.target.name)
        elif isinstance(node, For | If):
            yield from _read_first(node.body, set(written))
            yield from _read_first(getattr(node, "otherwise", ()), set(written))
        else:
            yield from _read_first(getattr(node, "body", ()), written)


def is_plain(node: Items) -> bool:
    """Whether a compiler may take the work items of a stretch as the lanes of vectors."""
    return not any(
        (isinstance(inner, Assign) and inner.atomic)
        or (isinstance(inner, For) and inner.mode == "vector")
        for inner in walk(node.body)
    )
