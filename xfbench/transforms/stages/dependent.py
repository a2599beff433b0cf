"""Finding the statements that hold a maximum along a row, and the reductions that depend on it."""

from collections.abc import Collection, Sequence

from xfbench.errors import TransformError
from xfbench.ir.expr import Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.operators import COMBINERS
from xfbench.ir.statement import Assignment
from xfbench.transforms.stages.alignment import Rows, aligned
from xfbench.transforms.stages.columns import as_reduction_step


def _alike(statements: Sequence[Assignment], loop: str, rows: Collection[str]) -> set[str]:
    """The loops that walk the same axis of some array as `loop`, directly or not."""
    walkers: dict[tuple[str, int], set[str]] = {}
    for statement in statements:
        for access in statement.accesses:
            for axis, index in enumerate(access.indices):
                if (
                    isinstance(index, Var)
                    and index.name in statement.nest
                    and index.name not in rows
                ):
                    walkers.setdefault((access.name, axis), set()).add(index.name)
    found = {loop}
    while more := [loops for loops in walkers.values() if loops & found and loops - found]:
        found.update(*more)
    return found


def _extremum(kernel: Kernel, statement: Assignment) -> tuple[list[str], tuple[str, ...]]:
    """The loops over which a statement forms a maximum or minimum, and its other loops."""
    found = as_reduction_step(kernel, statement)
    if found and found[0].op in ("min", "max") and not statement.reductions:
        return list(statement.loops[-1:]), statement.loops[:-1]
    own = (r for r in statement.reductions if COMBINERS.get(r.op) in ("min", "max"))
    return [loop for reduction in own for loop in reduction.loops], statement.loops


def dependent_reductions(
    kernel: Kernel, loop: str
) -> tuple[Rows, list[Assignment], list[Assignment]]:
    """The fused rows, the statements that only prepare a row, and those that walk along `loop`.

    The last also has what stands between such statements, and what starts their results.
    """
    related = _alike(kernel.assignments, loop, ())
    extrema = [(s, *_extremum(kernel, s)) for s in kernel.assignments]
    seeds = [each for each in extrema if related.intersection(each[1])]
    if not seeds:
        raise TransformError(
            f"No maximum or minimum runs along {loop!r}, so there is nothing to repair. Use "
            "fuse_rows to run reductions in one launch."
        )
    seed, reduced, loops = min(seeds, key=lambda each: loop not in each[1])
    if loop in loops:
        raise TransformError(
            f"{loop!r} runs over the rows. Name the loop of a reduction, such as {reduced[0]!r}."
        )
    rows = aligned(kernel, seed, loops) if loops else Rows(kernel, (), ())
    passes = rows.passes()
    columns = {n for start in (loop, *reduced) for n in _alike(rows.members, start, rows.outer)}
    along = [n for n, own in enumerate(passes) if any(columns.intersection(s.nest) for s in own)]
    written = {s.target.name for own in passes[along[0] : along[-1] + 1] for s in own}
    ahead = [
        s
        for own in passes[: along[0]]
        if written.isdisjoint(s.target.name for s in own)
        for s in own
    ]
    return rows, ahead, [s for own in passes[: along[-1] + 1] for s in own if s not in ahead]
