"""Cutting the loop tree into launches and host loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations_with_replacement

from xfbench.codegen.conflicts import Conflicts
from xfbench.codegen.hardware import Placement
from xfbench.errors import CodegenError
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Statement
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, LOCAL_AXES
from xfbench.ir.tree import Nest, statements_in

Tree = Nest | Statement


@dataclass
class Piece:
    """The nests of one launch."""

    placement: Placement
    nests: list[Tree] = field(default_factory=list)

    @property
    def statements(self) -> list[Statement]:
        """Its assignments, in order."""
        return assignments(self.nests)


@dataclass
class Repeat:
    """A host loop."""

    loop: str
    body: list[Piece | Repeat]


def assignments(nests: Iterable[Tree]) -> list[Statement]:
    """The assignments in `nests`, in order."""
    return [s for nest in nests for s in statements_in(nest) if s.kind == "assign"]


def axes_of(kernel: Kernel, statements: Iterable[Statement]) -> list[str]:
    """The hardware axes that these statements use."""
    tags = {kernel.tags.get(loop) for statement in statements for loop in statement.nest}
    return [axis for axis in HARDWARE_AXES if axis in tags]


def _group_axes(kernel: Kernel, statements: Iterable[Statement]) -> list[str]:
    return [axis for axis in axes_of(kernel, statements) if axis in GROUP_AXES]


def _global_barrier(node: Tree) -> Statement | None:
    return next((s for s in statements_in(node) if s.kind == "gbarrier"), None)


def _is_host_loop(node: Tree, placement: Placement) -> bool:
    """A sequential loop around work-groups that conflict must end the launch each time round."""
    kernel = placement.kernel
    if not isinstance(node, Nest) or kernel.tags.get(node.loop) not in (None, "unr"):
        return False
    if _global_barrier(node):
        return True
    statements = assignments([node])
    axes = _group_axes(kernel, statements)
    conflicts = Conflicts(placement, axes)
    pairs = combinations_with_replacement(statements, 2) if axes else ()
    return any(conflicts.cross_groups(a, b, len(placement.host)) for a, b in pairs)


def _fits(piece: Piece, node: Tree) -> bool:
    """Whether `node` can join the launch `piece`."""
    placement, ours, theirs = piece.placement, piece.statements, assignments([node])
    kernel = placement.kernel
    axes = _group_axes(kernel, [*ours, *theirs])
    if not axes:
        return True
    conflicts = Conflicts(placement, axes)
    if any(conflicts.cross_groups(a, b, len(placement.host)) for a in ours for b in theirs):
        return False
    on_chip = {s.target.name for s in ours if kernel.arrays[s.target.name].space != "global"}
    if any(access.name in on_chip for s in theirs for access in s.reads):
        return True
    # Two shapes of work-group would need one that holds both, which may be too large.
    shapes = [
        {axis: n for axis, n in placement.grid(part).items() if axis in LOCAL_AXES}
        for part in (ours, theirs)
        if _group_axes(kernel, part)
    ]
    return len(shapes) < 2 or shapes[0] == shapes[1]


def _take_preparations(piece: Piece, node: Tree) -> list[Tree]:
    """Remove from the end of `piece` the nests that only fill on-chip memory for what follows.

    That memory ends with the launch, so they belong to the next one, which starts with `node`.
    """
    arrays = piece.placement.kernel.arrays

    def written(nests: Iterable[Tree]) -> set[str]:
        return {statement.target.name for statement in assignments(nests)}

    start = len(piece.nests)
    while start and all(arrays[n].space != "global" for n in written([piece.nests[start - 1]])):
        start -= 1
    for cut in range(start, len(piece.nests)):
        kept, taken = piece.nests[:cut], piece.nests[cut:]
        read = {access.name for statement in assignments(taken) for access in statement.reads}
        left_behind = any(arrays[name].space != "global" for name in read & written(kept))
        if not left_behind and _fits(Piece(piece.placement, taken), node):
            piece.nests = kept
            return taken
    return []


def plan(kernel: Kernel, body: Sequence[Tree], host: tuple[str, ...] = ()) -> list[Piece | Repeat]:
    """The launches and host loops for `body`, which lies inside the host loops `host`."""
    placement = Placement(kernel, assignments(body), host)
    parallel = bool(_group_axes(kernel, placement.statements))
    parts: list[Piece | Repeat] = []
    piece: Piece | None = None
    for node in body:
        if isinstance(node, Statement) and node.kind == "gbarrier":
            piece = None
        elif isinstance(node, Nest) and _is_host_loop(node, placement):
            parts.append(Repeat(node.loop, plan(kernel, node.body, (*host, node.loop))))
            piece = None
        elif barrier := _global_barrier(node):
            raise CodegenError(
                f"The global barrier {barrier.id!r} ends a launch, so its sequential loops must "
                "stand outside all tagged ones. Move them out with prioritize_loops."
            )
        else:
            if piece is None or (parallel and not _fits(piece, node)):
                piece = Piece(placement, _take_preparations(piece, node) if piece else [])
                parts.append(piece)
            piece.nests.append(node)
    return parts


def pieces_in(parts: Iterable[Piece | Repeat]) -> list[Piece]:
    """Every launch in `parts`."""
    return [
        p for part in parts for p in ([part] if isinstance(part, Piece) else pieces_in(part.body))
    ]
