"""What would mend a fault, guessed from its witness."""

from xfbench.verify.core.model import Scope
from xfbench.verify.counterexamples.witness import Instance


def differing_loop(first: Instance, second: Instance) -> str | None:
    """The outermost loop of both in which two instances differ."""
    ours, theirs = first.values, second.values
    shared = (loop for loop in first.scope.statement.nest if loop in second.scope.statement.nest)
    return next((loop for loop in shared if ours[loop] != theirs[loop]), None)


def parallel_loop(first: Instance, second: Instance) -> str | None:
    """A loop on the first axis along which two instances run apart."""
    axes = [axis for axis, value in first.hardware.items() if second.hardware[axis] != value]
    tags = first.scope.side.kernel.tags
    loops = (*first.scope.statement.nest, *second.scope.statement.nest)
    return next((loop for axis in axes for loop in loops if tags.get(loop) == axis), None)


def for_sharing(scope: Scope, array: str, loop: str | None) -> str:
    """For a temporary that several iterations of `loop` use at once."""
    # A value that is carried from one iteration to the next cannot be kept apart.
    writers = (writer.statement for writer in scope.side.writers.get(array, []))
    starts = any(loop in s.nest and all(read.name != array for read in s.reads) for s in writers)
    if not (starts and scope.side.arrays[array].temporary):
        return ""
    return f"Privatize `{array}` over `{loop}` (privatize_temporaries_with_inames)."


def for_race(
    first: Instance, second: Instance, array: str, both_write: bool, loop: str | None
) -> str:
    """For two accesses that nothing orders."""
    if loop is None:
        return ""
    if both_write and (remedy := for_sharing(first.scope, array, loop)):
        return remedy
    if both_write and first.scope.update and second.scope.update:
        return f"Make the update atomic (make_atomic), or keep `{loop}` sequential."
    if first.scope is not second.scope and not both_write:
        return f"Keep `{loop}` sequential, or give the statements loops of their own (distribute)."
    return f"Keep `{loop}` sequential."


def for_order(early: Instance, late: Instance, originals: tuple[Instance, Instance]) -> str:
    """For `early`, which now runs after `late`. `originals` are the two as they were."""
    loop = differing_loop(early, late)
    before, after = (instance.values for instance in originals)
    nests = [instance.scope.statement.loops for instance in originals]
    same_nest = originals[0].scope.time.shared(originals[1].scope.time)
    distances = {n: after[n] - before[n] for n in nests[0][:same_nest] if n in nests[1]}
    carrier = next((name for name, distance in distances.items() if distance), None)
    against = next((name for name, distance in distances.items() if distance < 0), None)
    if carrier and against:
        return f"Skew `{against}` by `{carrier}` first."
    if carrier:
        return f"Keep the iterations of `{carrier}` in their order."
    if loop and early.scope is not late.scope:
        distance = early.values[loop] - late.values[loop]
        return (
            f"Shift the loop of `{late.scope.statement.id}` by at least {distance} before the "
            "loops are fused, or keep them apart."
        )
    return ""
