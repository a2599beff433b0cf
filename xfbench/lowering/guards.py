"""Pieces of code with the conditions that they still need, and sharing those conditions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace

from xfbench.ir.expr import Expr, Unary, all_of
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import Assign, If, Node, walk


@dataclass(frozen=True)
class Guarded:
    """`nodes`, to run where the affine `conditions` and then the `dynamic` ones hold."""

    nodes: tuple[Node, ...]
    conditions: tuple[Expr, ...] = ()
    dynamic: tuple[Expr, ...] = ()


def is_stable(condition: Expr, pieces: Iterable[Guarded]) -> bool:
    """Whether running `pieces` leaves what `condition` reads as it was."""
    read = {access.name for access in accesses(condition)}
    nodes = walk(node for piece in pieces for node in piece.nodes)
    return not read or not any(isinstance(n, Assign) and n.target.name in read for n in nodes)


def without(piece: Guarded, conditions: Sequence[Expr]) -> Guarded:
    """`piece`, for a place where `conditions` have been asked."""
    return replace(
        piece,
        conditions=tuple(c for c in piece.conditions if c not in conditions),
        dynamic=tuple(c for c in piece.dynamic if c not in conditions),
    )


def shared_conditions(pieces: Sequence[Guarded], varying: Set[str]) -> tuple[Expr, ...]:
    """The affine conditions that all pieces need, and that mention no variable of `varying`."""
    steady = (c for c in pieces[0].conditions if varying.isdisjoint(free_variables(c)))
    return tuple(c for c in steady if all(c in piece.conditions for piece in pieces))


def _askable(piece: Guarded) -> tuple[Expr, ...]:
    """What may be asked first. A dynamic condition reads memory that earlier ones protect."""
    return piece.conditions or piece.dynamic[:1]


def _run_length(pieces: Sequence[Guarded], condition: Expr) -> int:
    """How many of the first pieces can stand under one test of `condition`."""
    length = 0
    while length < len(pieces) and condition in _askable(pieces[length]):
        length += 1
        if not is_stable(condition, pieces[length - 1 : length]):
            break
    return length


def _guard(condition: Expr, body: tuple[Node, ...]) -> If:
    inner = body[0]
    if len(body) == 1 and isinstance(inner, If) and not inner.otherwise and not inner.note:
        return If(all_of([condition, inner.condition]), inner.body)
    return If(condition, body)


def assemble(pieces: Sequence[Guarded]) -> tuple[Node, ...]:
    """The pieces in order, with neighbours under one `if` for what they both need."""
    nodes: list[Node] = []
    start = 0
    while start < len(pieces):
        if not _askable(pieces[start]):
            nodes += pieces[start].nodes
            start += 1
            continue
        rest = pieces[start:]
        length = max(_run_length(rest, condition) for condition in _askable(rest[0]))
        shared = [c for c in _askable(rest[0]) if _run_length(rest, c) == length]
        guard = _guard(all_of(shared), assemble([without(p, shared) for p in rest[:length]]))
        last = nodes[-1] if nodes else None
        if (
            isinstance(last, If)
            and not last.otherwise
            and guard.condition == Unary("not", last.condition)
            and is_stable(last.condition, [Guarded(last.body)])
        ):
            nodes[-1] = replace(last, otherwise=guard.body)
        else:
            nodes.append(guard)
        start += length
    return tuple(nodes)
