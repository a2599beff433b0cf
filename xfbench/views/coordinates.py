"""The axes on which a statement's instances can be drawn, and sizes at which to draw them."""

from collections.abc import Iterable, Mapping, Sequence

from xfbench.analysis.arguments import nearest_allowed
from xfbench.errors import ArgumentError, unknown_name
from xfbench.ir.affine import is_affine, linear
from xfbench.ir.expr import Expr, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.names import canonical
from xfbench.ir.rules import expand_statement
from xfbench.ir.statement import Assignment, Statement
from xfbench.ir.traverse import free_variables
from xfbench.verify import Iteration

#: Marks a loop of the original that the statement no longer has as it was.
ORIGINAL = "original "


def find_statement(kernel: Kernel, statement_id: str | None) -> Assignment:
    """The statement with its rules written out; by default the deepest that the original had."""
    statements = {s.id: s for s in kernel.assignments}
    if not statements:
        raise ArgumentError("The kernel has no assignment to draw.")
    if statement_id is None:
        chosen = max(statements.values(), key=_interest)
    elif isinstance(statement_id, str) and statement_id in statements:
        chosen = statements[statement_id]
    else:
        raise ArgumentError(unknown_name("statement", statement_id, statements))
    return expand_statement(chosen, kernel)


def _interest(statement: Assignment) -> tuple[bool, bool, int]:
    """Tiles show on two original loops, which a realized reduction's update no longer has."""
    has_plane = len(original_axes(statement)) > 1
    return has_plane, bool(statement.origin or statement.labels), len(statement.nest)


def original_axes(statement: Statement) -> dict[str, Expr]:
    """The original loops in terms of the present ones, under their names as axes."""
    labels = [*statement.claims, *(label for r in statement.reductions for label in r.labels)]
    return {name if value == Var(name) else ORIGINAL + name: value for name, value in labels}


def axes_of(kernel: Kernel, statement: Statement) -> dict[str, Expr]:
    """Every axis: the original loops, and then the present ones."""
    known = {*statement.nest, *kernel.sizes}
    axes = {n: value for n, value in original_axes(statement).items() if is_affine(value, known)}
    return axes | {loop: Var(loop) for loop in statement.nest}


def axis_named(name: str, axes: Mapping[str, Expr]) -> str:
    """The axis that `name` stands for: a present loop if there is one, else an original one."""
    name = canonical(name)
    bare = name.removeprefix(ORIGINAL)
    for candidate in (name, ORIGINAL + bare, bare):
        if candidate in axes:
            return candidate
    raise ArgumentError(unknown_name("loop of this statement", name, axes))


def default_axes(
    statement: Statement, axes: Mapping[str, Expr], marks: Sequence[Iteration] = ()
) -> tuple[str, ...]:
    """Two original loops, in which tiles show. With `marks`, two that tell those apart."""
    originals = [name for name in original_axes(statement) if name in axes]
    frames = [frame for frame in (originals, list(statement.nest)) if frame] or [[]]
    if marks:
        placed = (f for f in frames if all(position(m.current, m.original, f) for m in marks))
        frame = next(placed, frames[0])
        places = [position(mark.current, mark.original, frame) for mark in marks]
        apart = [n for i, n in enumerate(frame) if len({p[i] for p in places if p}) > 1]
        wanted = list(dict.fromkeys([*apart, *frame]))[:2]
        return tuple(name for name in frame if name in wanted)
    frame, tiles = next((f for f in frames if len(f) > 1), frames[0]), tile_loops(statement)
    wanted = sorted(frame, key=lambda name: free_variables(axes[name]).isdisjoint(tiles))[:2]
    return tuple(name for name in frame if name in wanted)


def position(
    current: Mapping[str, int], original: Mapping[str, int], axes: Iterable[str]
) -> tuple[int, ...] | None:
    """Where an iteration lies on `axes`, or None if it has no value for one of them."""
    values = {**original, **{ORIGINAL + name: value for name, value in original.items()}, **current}
    return tuple(values[axis] for axis in axes) if all(a in values for a in axes) else None


def tile_loops(statement: Statement) -> dict[str, int]:
    """The loops that count the outermost tiles, each with the length of its tiles."""
    indices = [index for access in statement.accesses for index in access.indices]
    values = list(original_axes(statement).values())
    values += [] if statement.origin else indices
    taken = (
        {value.name for value in values if isinstance(value, Var)} if statement.origin else set()
    )
    tiles: dict[str, int] = {}
    # A skewed loop also mentions the tiles of the loop it is skewed by, so that one goes first.
    for value in sorted(values, key=lambda value: len(free_variables(value))):
        steps = {
            atom.name: abs(coefficient)
            for atom, coefficient in linear(value).terms.items()
            if isinstance(atom, Var) and atom.name in statement.nest and atom.name not in taken
        }
        if len(steps) > 1 and (length := max(steps.values())) > 1:
            tiles[max(steps, key=steps.__getitem__)] = length
            taken.update(steps)
    return tiles


def sizes_near(kernel: Kernel, target: int, given: Mapping[str, int]) -> dict[str, int]:
    """`given`, and for each other size a value close to `target` that the assumptions allow."""
    pinned = {name: given[name] for name in kernel.sizes if name in given}
    if (sizes := nearest_allowed(kernel, dict.fromkeys(kernel.sizes, target), pinned)) is None:
        assumed = " and ".join(str(c.expr) for c in kernel.assumptions)
        shown = ", ".join(f"{name}={value}" for name, value in pinned.items())
        raise ArgumentError(f"The sizes {shown} do not meet the assumptions: {assumed}.")
    return sizes
