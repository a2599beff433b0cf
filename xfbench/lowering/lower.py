"""From a kernel to its `Program`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import permutations

from xfbench.errors import CodegenError, TransformError
from xfbench.ir.arrays import Space
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.rules import without_rules
from xfbench.ir.statement import Statement
from xfbench.ir.tags import JAMMED, LOCAL_AXES, LoopTag, Mark, is_hardware
from xfbench.ir.traverse import reductions
from xfbench.ir.tree import Nest, loop_tree, positions
from xfbench.lowering.automatic import place_automatic_loops
from xfbench.lowering.barriers import Item, Synchronizer
from xfbench.lowering.conflicts import Conflicts
from xfbench.lowering.jam import jammed_loops, prepare_jamming, unroll_folds
from xfbench.lowering.launches import Piece, Repeat, Tree, pieces_in, plan
from xfbench.lowering.loops import has_barrier
from xfbench.lowering.program import Barrier, HostLoop, Launch, Loop, Program, statements_of
from xfbench.lowering.spaces import outliving, with_spaces, without_item_axes
from xfbench.poly.sets import split_domain
from xfbench.transforms.reductions.realize import realize


def _lift_global_barriers(kernel: Kernel) -> Kernel:
    """A global barrier is for all groups and work items at once, so it leaves their loops."""

    def lifted(statement: Statement) -> Statement:
        nest = tuple(loop for loop in statement.nest if not is_hardware(kernel.tags.get(loop)))
        inside = statement.kind == "gbarrier" and nest == statement.nest[: len(nest)]
        return replace(statement, nest=nest, domain=()) if inside else statement

    return replace(kernel, statements=tuple(map(lifted, kernel.statements)))


def _flatten(kernel: Kernel) -> Kernel:
    """The kernel without rules, reductions or `l.auto`."""
    try:
        kernel = prepare_jamming(realize(place_automatic_loops(without_rules(kernel))))
    except TransformError as error:
        raise CodegenError(str(error)) from None
    for statement in kernel.statements:
        if any(map(reductions, (*statement.writes, *statement.conditions))):
            raise CodegenError(
                f"Statement {statement.id!r} has a reduction in a condition or in the index of "
                "its target. Compute it into a temporary first."
            )
    return _lift_global_barriers(without_item_axes(kernel))


def _plan_with_spaces(kernel: Kernel) -> tuple[Kernel, list[Piece | Repeat]]:
    """Launches depend on address spaces; and what outlives a launch must be global."""
    tree = loop_tree(kernel.statements)
    open_ended = {name for name, array in kernel.arrays.items() if array.space == Space.AUTO}
    promoted: set[str] = set()
    while True:
        placed = with_spaces(kernel, promoted)
        parts = plan(placed, tree)
        pieces = [piece for piece in pieces_in(parts) if piece.statements]
        if len(pieces) == 1 and not pieces[0].placement.host:
            return placed, parts
        lasting = outliving(placed, [piece.statements for piece in pieces]) & open_ended
        moved = {name for name in lasting if placed.arrays[name].space != Space.GLOBAL}
        if not moved:
            return placed, parts
        promoted |= moved


def _without_inner_barriers(item: Item) -> Item:
    """A lone work item waits for nobody, and PoCL aborts on such a barrier in some loops."""
    if not isinstance(item, Loop):
        return item
    kept = (_without_inner_barriers(i) for i in item.body if not isinstance(i, Barrier))
    return Loop(item.name, tuple(kept))


def _are_independent(body: tuple[Item, ...]) -> bool:
    """Whether each of these sums may have a loop to itself, as an instruction needs."""
    statements = list(statements_of(body))
    return not any(map(has_barrier, body)) and not any(
        access.name == other.target.name
        for statement, other in permutations(statements, 2)
        for access in statement.accesses
    )


@dataclass
class _Assembler:
    """Turns planned pieces into launches."""

    kernel: Kernel
    names: Iterator[str]
    places: dict[str, tuple[int, ...]]
    tags: dict[str, LoopTag] = field(default_factory=dict)

    def parts(self, parts: Iterable[Piece | Repeat]) -> tuple[HostLoop | Launch, ...]:
        return tuple(
            self.launch(part)
            if isinstance(part, Piece)
            else HostLoop(part.loop, self.parts(part.body))
            for part in parts
            if any(piece.statements for piece in pieces_in([part]))
        )

    def launch(self, piece: Piece) -> Launch:
        placement = piece.placement
        grid = placement.grid(piece.statements)
        body = tuple(self.items(piece.nests))
        if any(axis in LOCAL_AXES for axis in grid):
            conflicts = Conflicts(placement, tuple(grid))
            synchronizer = Synchronizer(conflicts, piece.statements, self.places)
            body = synchronizer.place(body, placement.host, repeats=False)
        else:
            body = tuple(map(_without_inner_barriers, body))
        ids = {s.id: placement.ids(s, tuple(grid)) for s in piece.statements}
        return Launch(next(self.names), self.finish(body), grid, ids, placement.host)

    def items(self, nests: Iterable[Tree]) -> Iterator[Item]:
        """What one work item walks: no hardware loops, and as yet no jammed ones."""
        for node in nests:
            if isinstance(node, Nest):
                body, tag = tuple(self.items(node.body)), self.kernel.tags.get(node.loop)
                if is_hardware(tag) or tag in JAMMED or not any(statements_of(body)):
                    yield from body
                elif isinstance(tag, Mark) and _are_independent(body):
                    yield from (Loop(node.loop, (item,)) for item in body)
                else:
                    yield Loop(node.loop, body)
            elif node.kind == "lbarrier":
                is_written = self.kernel.hand_fenced and node.origin
                affine, _ = split_domain(node.domain, self.kernel)
                yield Barrier(node.fences, (), tuple(affine) if is_written else None)
            elif node.kind == "assign":
                yield node

    def finish(self, body: Iterable[Item]) -> tuple[Item, ...]:
        return tuple(map(self.jam, body))

    def jam(self, item: Item) -> Item:
        """Put each statement inside its own copy of its jammed loops."""
        if isinstance(item, Barrier):
            return item
        if isinstance(item, Loop):
            return Loop(item.name, self.finish(item.body))
        statement, tags = unroll_folds(self.kernel, item)
        self.tags |= tags
        inner = jammed_loops(replace(self.kernel, tags={**self.kernel.tags, **tags}), statement)
        outer = (loop for loop in statement.nest if loop not in inner)
        wrapped: Item = replace(statement, nest=(*outer, *inner))
        for loop in reversed(inner):
            wrapped = Loop(loop, (wrapped,))
        return wrapped


def lower(kernel: Kernel) -> Program:
    """Decide what runs where, and in which order."""
    kernel, parts = _plan_with_spaces(_flatten(kernel))
    count, taken = sum(bool(piece.statements) for piece in pieces_in(parts)), kernel.names()
    wanted = [kernel.name] if count == 1 else [f"{kernel.name}_{n + 1}" for n in range(count)]
    names = (fresh_name(name, taken) for name in wanted)
    assembler = _Assembler(kernel, names, positions(kernel.statements))
    program = Program(kernel, assembler.parts(parts))
    statements = tuple(s for launch in program.launches() for s in statements_of(launch.body))
    final = replace(
        kernel, statements=statements, tags={**kernel.tags, **assembler.tags}, earlier=()
    )
    return replace(program, kernel=final)
