"""Cutting the loop tree into launches and host loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial

from xfbench.errors import CodegenError
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Expr
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.tags import GROUP_AXES, HARDWARE_AXES, LOCAL_AXES, Axis, Mode
from xfbench.ir.tree import Nest, statements_in
from xfbench.lowering.conflicts import Conflicts
from xfbench.lowering.hardware import Placement

Tree = Nest | Statement
#: Gives the conflicts of a launch that uses these group axes.
_ConflictsOn = Callable[[tuple[str, ...]], Conflicts]


class Piece:
    """The nests of one launch, and a summary of them that is kept up as they are added."""

    def __init__(self, placement: Placement, nests: Iterable[Tree] = ()) -> None:
        self.placement = placement
        self.nests: list[Tree] = list(nests)
        self.statements = assignments_in(self.nests)
        self.axes = set(_group_axes(placement.kernel, self.statements))
        targets = (placement.kernel.arrays[s.target.name] for s in self.statements)
        self.on_chip = {array.name for array in targets if array.space != Space.GLOBAL}
        self._shape: dict[Axis, Expr] | None = None

    def shape(self) -> dict[Axis, Expr]:
        """The size of a work-group on each axis."""
        if self._shape is None:
            grid = self.placement.grid(self.statements)
            self._shape = {axis: n for axis, n in grid.items() if axis in LOCAL_AXES}
        return self._shape

    def add(self, other: Piece) -> None:
        """Append the nests of `other`."""
        self.nests += other.nests
        self.statements += other.statements
        self.axes |= other.axes
        self.on_chip |= other.on_chip
        if self._shape is not None and self._shape != other.shape():
            self._shape = None


@dataclass
class Repeat:
    """A host loop."""

    loop: str
    body: list[Piece | Repeat]


def assignments_in(nests: Iterable[Tree]) -> list[Assignment]:
    """The assignments in `nests`, in order."""
    return [s for nest in nests for s in statements_in(nest) if s.kind == "assign"]


def axes_of(kernel: Kernel, statements: Iterable[Assignment]) -> list[str]:
    """The hardware axes that these statements use."""
    tags = {kernel.tags.get(loop) for statement in statements for loop in statement.nest}
    return [axis for axis in HARDWARE_AXES if axis in tags]


def _group_axes(kernel: Kernel, statements: Iterable[Assignment]) -> tuple[str, ...]:
    return tuple(axis for axis in axes_of(kernel, statements) if axis in GROUP_AXES)


def _global_barrier(node: Tree) -> Statement | None:
    return next((s for s in statements_in(node) if s.kind == "gbarrier"), None)


def _is_host_loop(node: Tree, kernel: Kernel, conflicts: _ConflictsOn) -> bool:
    """A sequential loop around work-groups that conflict must end the launch each time round."""
    if not isinstance(node, Nest) or kernel.tags.get(node.loop) not in (None, Mode.UNROLL):
        return False
    if _global_barrier(node):
        return True
    statements = assignments_in([node])
    axes = _group_axes(kernel, statements)
    return bool(axes) and any(
        conflicts(axes).cross_groups([statement], statements[number:])
        for number, statement in enumerate(statements)
    )


def _fits(piece: Piece, other: Piece, conflicts: _ConflictsOn) -> bool:
    """Whether `other` can join the launch `piece`."""
    axes = tuple(sorted(piece.axes | other.axes))
    if not axes:
        return True
    if conflicts(axes).cross_groups(piece.statements, other.statements):
        return False
    if any(access.name in piece.on_chip for s in other.statements for access in s.reads):
        return True
    # Every group would repeat what a serial nest does on chip, while one writes what that reads.
    for serial in (part for part in (piece, other) if not part.axes):
        repeated = [s for s in serial.statements if s.target.name in serial.on_chip]
        if conflicts(axes).cross_groups(repeated, serial.statements):
            return False
    # Two shapes of work-group would need one that holds both, which may be too large.
    return not (piece.axes and other.axes) or piece.shape() == other.shape()


def _preparations(piece: Piece, following: Piece, conflicts: _ConflictsOn) -> int:
    """Where the nests start at the end of `piece` that only fill on-chip memory for `following`.

    That memory ends with the launch, so they belong to the next one.
    """
    arrays = piece.placement.kernel.arrays

    def written(nests: Iterable[Tree]) -> set[str]:
        return {statement.target.name for statement in assignments_in(nests)}

    start = len(piece.nests)
    while start and all(arrays[n].space != Space.GLOBAL for n in written([piece.nests[start - 1]])):
        start -= 1
    for cut in range(start, len(piece.nests)):
        kept, taken = piece.nests[:cut], piece.nests[cut:]
        read = {access.name for statement in assignments_in(taken) for access in statement.reads}
        left_behind = any(arrays[name].space != Space.GLOBAL for name in read & written(kept))
        if not left_behind and _fits(Piece(piece.placement, taken), following, conflicts):
            return cut
    return len(piece.nests)


def plan(kernel: Kernel, body: Sequence[Tree], host: tuple[str, ...] = ()) -> list[Piece | Repeat]:
    """The launches and host loops for `body`, which lies inside the host loops `host`."""
    placement = Placement(kernel, assignments_in(body), host)
    conflicts = cache(partial(Conflicts, placement))
    parts: list[Piece | Repeat] = []
    piece: Piece | None = None
    for node in body:
        if isinstance(node, Statement) and node.kind == "gbarrier":
            piece = None
        elif isinstance(node, Nest) and _is_host_loop(node, kernel, conflicts):
            parts.append(Repeat(node.loop, plan(kernel, node.body, (*host, node.loop))))
            piece = None
        elif barrier := _global_barrier(node):
            raise CodegenError(
                f"The global barrier {barrier.id!r} ends a launch, so its sequential loops must "
                "stand outside all tagged ones. Move them out with prioritize_loops."
            )
        else:
            added = Piece(placement, [node])
            if piece is None:
                parts.append(piece := Piece(placement))
            elif not _fits(piece, added, conflicts):
                cut = _preparations(piece, added, conflicts)
                parts[-1] = Piece(placement, piece.nests[:cut])
                parts.append(piece := Piece(placement, piece.nests[cut:]))
            piece.add(added)
    return parts


def pieces_in(parts: Iterable[Piece | Repeat]) -> list[Piece]:
    """Every launch in `parts`."""
    return [
        p for part in parts for p in ([part] if isinstance(part, Piece) else pieces_in(part.body))
    ]
