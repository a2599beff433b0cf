"""Loops tagged `ilp` or `vec`: each statement runs all their iterations before the next one."""

from dataclasses import replace

from xfbench.ir.expr import Var
from xfbench.ir.kernel import Kernel, fresh_name
from xfbench.ir.statement import Assignment
from xfbench.ir.tags import JAMMED, LoopTag, Mode
from xfbench.ir.traverse import free_variables, substitute
from xfbench.poly.sets import split_domain
from xfbench.transforms.memory.privatizing import widen


def _has_bounds_in_data(kernel: Kernel, statement: Assignment, loop: str) -> bool:
    """Whether a loop inside `loop` is bounded by data, which may differ between its iterations."""
    inside = {n for n in statement.nest[statement.nest.index(loop) + 1 :] if n not in kernel.tags}
    return any(
        isinstance(side, Var) and side.name in inside
        for condition in split_domain(statement.domain, kernel)[1]
        for side in (getattr(condition, "left", None), getattr(condition, "right", None))
    )


def prepare_jamming(kernel: Kernel) -> Kernel:
    """Give each iteration of a jammed loop its own copy of the temporaries that live inside it.

    A loop that cannot be jammed, since the loops inside it are bounded by data, is unrolled where
    it stands.
    """
    loops = [loop for loop in kernel.loops if kernel.tags.get(loop) in JAMMED]
    if not loops:
        return kernel
    stuck = {
        loop: Mode.UNROLL
        for loop in loops
        if any(_has_bounds_in_data(kernel, s, loop) for s in kernel.assignments if loop in s.nest)
    }
    kernel = replace(kernel, tags={**kernel.tags, **stuck})
    loops = sorted(
        (n for n in loops if n not in stuck), key=lambda n: kernel.tags[n] == Mode.VECTOR
    )
    for name in [name for name, array in kernel.arrays.items() if array.temporary]:
        users = [s for s in kernel.assignments if any(a.name == name for a in s.accesses)]
        indexed = {n for s in users if s.target.name == name for n in free_variables(s.target)}
        wanted = [n for n in loops if n not in indexed and all(n in s.nest for s in users)]
        if users and wanted:
            kernel = widen(kernel, name, wanted)
    return kernel


def jammed_loops(kernel: Kernel, statement: Assignment) -> list[str]:
    """The statement's jammed loops in the order they will nest: vector lanes innermost."""
    loops = [loop for loop in statement.nest if kernel.tags.get(loop) in JAMMED]
    return sorted(loops, key=lambda loop: kernel.tags[loop] == Mode.VECTOR)


def unroll_folds(kernel: Kernel, statement: Assignment) -> tuple[Assignment, dict[str, LoopTag]]:
    """Let a statement that folds all lanes into one element take them one after another.

    Gives the statement with new loops in place of such lanes, and the tags of those loops.
    """
    if statement.target not in statement.reads:
        return statement, {}
    lanes = {
        loop: fresh_name(f"{loop}_lane", kernel.names())
        for loop in statement.nest
        if kernel.tags.get(loop) == Mode.VECTOR and loop not in free_variables(statement.target)
    }
    if not lanes:
        return statement, {}
    values = {loop: Var(lane) for loop, lane in lanes.items()}
    renamed = statement.map_exprs(lambda expr: substitute(expr, values))
    nest = tuple(lanes.get(loop, loop) for loop in statement.nest)
    return replace(renamed, nest=nest), dict.fromkeys(lanes.values(), Mode.ILP)
