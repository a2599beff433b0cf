"""The shape of a history: steps folded into entries, and a name for each branch."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from xfbench.ir.steps import REGISTRY
from xfbench.sharing.session import Node, Session
from xfbench.views import wording

#: More steps than this in a row get phases by their kind, if their composite named none.
_FEW = 6
_KINDS = {
    "loops": "Arrange the loops",
    "memory": "Place the data",
    "reductions": "Shape the reductions",
}


@dataclass(frozen=True)
class Entry:
    """Steps that one composite, or one phase of it, took. `key` is the same at each drawing."""

    name: str
    key: str
    nodes: Sequence[Node]
    parts: Sequence[Entry | Node]


def entries(nodes: Sequence[Node], depth: int = 0) -> list[Entry | Node]:
    """A line of states, with the steps of each composite as one entry."""
    found: list[Entry | Node] = []
    for names, run in groupby(
        nodes, lambda n: n.step.phases[depth : depth + 1] if n.number else ()
    ):
        own = list(run)
        if not names:
            found += _by_kind(own, depth) if depth == 1 and len(own) > _FEW else own
        elif depth and len(own) == 1:
            found += own
        else:
            parts = entries(own, depth + 1)
            # An entry that holds just one other would take two clicks to unfold.
            only = parts[0] if len(parts) == 1 else None
            parts = list(only.parts) if isinstance(only, Entry) else parts
            found.append(Entry(names[0], f"{own[0].id} {depth}", own, parts))
    return found


def is_open(entry: Entry, current: Node, unfolded: Mapping[str, bool]) -> bool:
    """Whether it is unfolded: by a click, or because the current state is inside."""
    return unfolded.get(entry.key, current in entry.nodes[:-1])


def rows(nodes: Sequence[Node], current: Node, unfolded: Mapping[str, bool]) -> dict[Node, str]:
    """Of a line of states, those that have a row, with its words. A folded entry has its last."""

    def of(items: Sequence[Entry | Node]) -> Iterator[tuple[Node, str]]:
        for item in items:
            if isinstance(item, Node):
                yield item, line(item)
            elif is_open(item, current, unfolded):
                yield from of(item.parts)
            else:
                yield item.nodes[-1], item.name

    return dict(of(entries(nodes)))


def same_kernel(session: Session, one: Node, other: Node) -> bool:
    """Whether two states come from one original, so that their times may be compared."""
    return len({session.path(node.id)[0].kernel.fingerprint for node in (one, other)}) == 1


def _kind(node: Node) -> str:
    if node.step.parts is not None:
        return "Prepare"
    folders = inspect.unwrap(REGISTRY[node.step.name].function).__module__.split(".")
    return next((_KINDS[name] for name in folders if name in _KINDS), "Prepare")


def _by_kind(nodes: list[Node], depth: int) -> Iterator[Entry | Node]:
    for kind, run in groupby(nodes, _kind):
        own = list(run)
        yield Entry(kind, f"{own[0].id} {depth}", own, own) if len(own) > 1 else own[0]


def line(node: Node) -> str:
    """The short line of a state's step."""
    if node.parent is None:
        return wording.original_line(node.step, node.kernel.name)
    return wording.line(node.step)


def siblings(session: Session, node: Node) -> list[Node]:
    """The states that go on from where this one does, itself among them."""
    if node.parent is None:
        return session.roots
    return [session.node(child) for child in session.node(node.parent).children]


def _at_fork(node: Node, others: list[Node]) -> str:
    """The step by which a branch leaves the others, with as much as it takes to tell it apart."""
    composite = node.step.phases[:1]
    if composite and all(other.step.phases[:1] != composite for other in others):
        return composite[0]
    alike = [other.step for other in others if line(other) == line(node)]
    detail = wording.difference(node.step, alike)
    return line(node) + f" ({detail})" * bool(detail)


def ways(session: Session) -> dict[int | None, tuple[str, ...]]:
    """By the id of each state, the way that was taken at each fork before it."""
    found: dict[int | None, tuple[str, ...]] = {None: ()}
    for node in session.nodes:
        others = [other for other in siblings(session, node) if other is not node]
        found[node.id] = found[node.parent] + ((_at_fork(node, others),) if others else ())
    return found


def branch_names(session: Session) -> dict[int, str]:
    """By the id of its last state, a name for each branch that no other has."""
    taken = ways(session)
    names, used = {}, Counter[str]()
    for tip in session.tips:
        name = " › ".join(taken[tip.id]) or "main"
        used[name] += 1
        names[tip.id] = name + f" #{used[name]}" * (used[name] > 1)
    return names
