"""The order in which loops nest."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, pairwise

from xfbench.errors import TransformError
from xfbench.ir.kernel import Kernel
from xfbench.ir.statement import Statement
from xfbench.ir.steps import notice, transform
from xfbench.transforms.arguments import LoopName, LoopNames, Query, known_loops, name_list
from xfbench.transforms.memory.refilling import keeping_results
from xfbench.transforms.query import select

#: An outer and an inner loop.
Pair = tuple[str, str]


def hoisted(nest: Sequence[str], wanted: Iterable[Pair], kept: Iterable[Pair] = ()) -> list[str]:
    """`nest` in an order that has the `wanted` pairs, and as many of the `kept` ones as fit.

    A loop moves only outwards, and only as far as it must. So statements that shared their outer
    loops go on sharing them, unless a loop that only one of them has is asked to go outside.
    """
    outside: dict[str, set[str]] = {loop: set() for loop in nest}
    holding = [(a, b) for a, b in kept if a in nest and b in nest and nest.index(a) < nest.index(b)]
    for outer, inner in (*wanted, *holding):
        if outer in outside and inner in outside and inner not in outside[outer]:
            for loop in nest:
                if loop == inner or inner in outside[loop]:
                    outside[loop] |= {outer, *outside[outer]}
    order: list[str] = []

    def place(loop: str) -> None:
        if loop not in order:
            for other in nest:
                if other in outside[loop]:
                    place(other)
            order.append(loop)

    for loop in nest:
        place(loop)
    return order


def renested(kernel: Kernel, statements: Iterable[Statement], wanted: Sequence[Pair]) -> Kernel:
    """The kernel with the `wanted` pairs of loops in order in these statements."""
    ids, kept = {statement.id for statement in statements}, _earlier_priorities(kernel)
    chosen = (statement for statement in kernel.statements if statement.id in ids)
    moved = (replace(s, nest=tuple(hoisted(s.nest, wanted, kept))) for s in chosen)
    return keeping_results(kernel, kernel.with_statements(moved))


def _earlier_priorities(kernel: Kernel) -> list[Pair]:
    """The pairs that earlier steps asked for, latest first. Parts inherit from a split loop."""
    pairs: list[Pair] = []
    for before, after in pairwise(kernel.states):
        for step in after.step.built_in_steps:
            if step.name == "prioritize_loops":
                order = name_list(step.arguments["loop_priority"])
                pairs = list(dict.fromkeys([*combinations(order, 2), *pairs]))
        if pairs and (gone := set(before.loops).difference(after.loops)):
            heirs = [loop for loop in after.loops if loop not in before.integers]
            inherited = (
                (outer, inner)
                for a, b in pairs
                for outer in (heirs if a in gone else [a])
                for inner in (heirs if b in gone else [b])
            )
            pairs = list(dict.fromkeys(inherited))
    return pairs


@transform
def prioritize_loops(kernel: Kernel, loop_priority: LoopNames) -> Kernel:
    """Nest loops in the order given, outermost first.

    Other loops stay where they are as far as possible, and so does an order that an earlier call
    asked for.

    Args:
        loop_priority: The loops, such as `"j,i"`. Each statement orders those that it has.

    Example:
        `prioritize_loops(k, "j,i")` turns

            for i
              for j
                o[i, j] = a[j, i]

        into

            for j
              for i
                o[i, j] = a[j, i]
    """
    order = known_loops(kernel, loop_priority)
    written = {loop for statement in kernel.statements for loop in statement.nest}
    if hidden := [loop for loop in order if loop not in written]:
        notice(
            f"{hidden[0]!r} is a loop inside a rule, and stays innermost. Expand the rule first."
        )
    return renested(kernel, kernel.statements, list(combinations(order, 2)))


@transform
def interchange(
    kernel: Kernel, outer: LoopName, inner: LoopName | None = None, within: Query = None
) -> Kernel:
    """Swap two loops, in every statement that has both.

    A statement that lies in only one of them ends up in a loop of its own.

    Args:
        outer: One loop, or both as `"i,j"`.
        inner: The other. It does not matter which is outside now.
        within: Only the statements that this query matches.

    Example:
        `interchange(k, "i", "j")` turns

            for i
              for j
                o[i, j] = a[j, i]

        into

            for j
              for i
                o[i, j] = a[j, i]
    """
    loops = known_loops(kernel, [*name_list(outer), *name_list(inner)])
    if len(loops) != 2:
        raise TransformError(f"interchange takes two loops, not {len(loops)}.")
    chosen = [s for s in select(kernel, within) if set(loops) <= set(s.nest)]
    if not chosen:
        raise TransformError(f"No statement lies in both {loops[0]!r} and {loops[1]!r}.")
    other = dict(zip(loops, reversed(loops), strict=True))
    swapped = (replace(s, nest=tuple(other.get(loop, loop) for loop in s.nest)) for s in chosen)
    return keeping_results(kernel, kernel.with_statements(swapped))
