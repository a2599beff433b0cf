"""Which loops can be fused, found greedily in program order as Kennedy and McKinley do."""

from collections.abc import Collection

from xfbench.analysis.dependence import dependences
from xfbench.errors import TransformError, quietly
from xfbench.ir.kernel import Kernel
from xfbench.transforms.loops.renaming import outer_loops, rename_iname, runs_of
from xfbench.transforms.loops.scopes import runs_over, values_of


def fusible_groups(kernel: Kernel, loops: Collection[str]) -> list[list[str]]:
    """`loops` in groups, each of which can become one loop without breaking a dependence."""
    ordered = [loop for loop in kernel.loops if loop in loops]
    for statement in kernel.statements:
        own = [loop for loop in ordered if loop in statement.nest]
        for pair in ([a, b] for a in own for b in own if a < b):
            if runs_over(kernel, statement, pair):
                raise TransformError(f"The loops {' and '.join(pair)} are nested, and cannot fuse.")
    groups: list[list[str]] = []
    for loop in ordered:
        for group in groups:
            if fused := _fused(kernel, group[0], loop):
                kernel = fused
                group.append(loop)
                break
        else:
            groups.append([loop])
    return groups


def _fused(kernel: Kernel, first: str, second: str) -> Kernel | None:
    """The kernel with `second` as part of `first`, if they are alike and that is legal."""
    pairs = [(s, loop) for s in kernel.statements for loop in (first, second) if loop in s.nest]
    around = {
        tuple(n for n in outer_loops(kernel, s, loop) if runs_over(kernel, s, [n, loop]))
        for s, loop in pairs
    }
    ours, theirs = (values_of(kernel, [loop], kernel.statements) for loop in (first, second))
    reduces = {loop in statement.reduction_loops for statement, loop in pairs}
    alike = kernel.tags.get(first) == kernel.tags.get(second) and ours.equals(theirs)
    if len(around) > 1 or len(reduces) > 1 or not alike:
        return None
    with quietly():
        fused = rename_iname(kernel, second, first, existing_ok=True)
    before, after = (sum(edge.violated for edge in dependences(k)) for k in (kernel, fused))
    is_joined = len(runs_of(fused, first)) <= len(runs_of(kernel, first)) or reduces == {True}
    return fused if is_joined and after <= before else None
