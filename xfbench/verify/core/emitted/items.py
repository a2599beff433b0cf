"""Whether one thread that runs a group's work items in turn does what the group does.

The rest of the audit reads the tree without its `Items`, and shows that all work items pass the
same barriers, and that nothing else orders them. To run them one by one from barrier to barrier is
then one of the executions that it covers. What is left to show is that the loops are cut just at
the barriers, and that no work item loses a private value on the way.
"""

from collections.abc import Iterable, Iterator

from xfbench.ir.arrays import Space
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import (
    Assign,
    Code,
    For,
    Function,
    Items,
    Node,
    Unrolled,
    expressions_of,
    has_barrier,
    walk,
)
from xfbench.verify.core.emitted.audit import Unaudited


def check_items(code: Code) -> Iterator[Unaudited]:
    """The functions of `code` whose work items are loops, and are not as good as the group."""
    arrays = code.program.kernel.arrays
    for node, (line, _) in zip(walk(code.body), code.spans, strict=True):
        if not isinstance(node, Function):
            continue
        stretches = [inner for inner in walk(node.body) if isinstance(inner, Items)]
        brief = {name for stretch in stretches for name in stretch.temporaries}
        is_sound = all(arrays[n].space == Space.PRIVATE and _is_brief(n, node) for n in brief)
        if stretches and not (is_sound and _is_cut(node)):
            yield Unaudited("items", (line,))


def _inside(node: Node) -> tuple[Node, ...]:
    return (*getattr(node, "body", ()), *getattr(node, "otherwise", ()))


def _outer(body: Iterable[Node], repeats: bool = False) -> Iterator[tuple[Node, bool]]:
    """The nodes that are in no `Items`, each with whether a loop is round it."""
    for node in body:
        yield node, repeats
        if not isinstance(node, Items):
            yield from _outer(_inside(node), repeats or isinstance(node, For))


def _is_cut(function: Function) -> bool:
    """Each barrier is outside the stretches, and all else there is the same for every work item.

    What a loop or branch reads is uniform, if it holds a barrier: the audit of barriers shows that.
    """
    varying = {*function.item_axes(), *function.item_loops()}
    for node, _ in _outer(function.body):
        if isinstance(node, Items):
            if has_barrier(node.body) or any(isinstance(n, Items) for n in walk(node.body)):
                return False
        elif not has_barrier([node]) or any(
            varying & free_variables(expr) for expr in expressions_of(node)
        ):
            return False
    return True


def _touches(node: Node, name: str) -> int:
    return sum(access.name == name for expr in expressions_of(node) for access in accesses(expr))


def _is_brief(name: str, function: Function) -> bool:
    """Whether a private array may be made anew for each work item, in each stretch that has it."""
    users = []
    for node, repeats in _outer(function.body):
        if _touches(node, name):
            return False
        if isinstance(node, Items) and any(_touches(inner, name) for inner in walk(node.body)):
            users.append((node, repeats))
    if not all(name in node.temporaries for node, _ in users):
        return False
    runs_once = [repeats for _, repeats in users] == [False]
    return runs_once or all(_is_set_first(name, node.body) for node, _ in users)


def _straight(body: Iterable[Node]) -> Iterator[Node]:
    for node in body:
        yield from _straight(node.body) if isinstance(node, Unrolled) else [node]


def _is_set_first(name: str, body: Iterable[Node]) -> bool:
    """Whether `body` assigns a scalar before any read of it, on every path."""
    for node in _straight(body):
        is_target = isinstance(node, Assign) and node.target.name == name
        if _touches(node, name) > is_target:
            return False
        if isinstance(node, Assign) and is_target and not node.target.indices:
            return True
        branches = getattr(node, "body", ()), getattr(node, "otherwise", ())
        if not all(_is_set_first(name, branch) for branch in branches):
            return False
    return True
