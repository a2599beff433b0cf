"""Which elements a loop may reach again, as far as its compiler can see that from the subscripts.

This only places hints, so it may err on either side.
"""

import math
from collections.abc import Mapping

from xfbench.ir.affine import Interval, Linear, interval, linear
from xfbench.ir.expr import Access, Expr, Var
from xfbench.ir.traverse import free_variables
from xfbench.lowering.emitted import For, walk


def inner_ranges(loop: For) -> dict[str, Interval]:
    """The range of each loop inside `loop`."""
    inner: dict[str, Interval] = {}
    for node in (node for node in walk(loop.body) if isinstance(node, For)):
        low, high = inner.get(node.loop, (math.inf, -math.inf))
        ends = interval(node.lower, inner)[0], interval(node.upper, inner)[1]
        inner[node.loop] = min(low, ends[0]), max(high, ends[1])
    return inner


def recurs(cell: Access, other: Access, loop: For, inner: Mapping[str, Interval]) -> bool:
    """Whether the two advance together, and may be one element in two iterations of `loop`."""

    def parted(index: Expr) -> tuple[Linear, Interval]:
        """What stays the same in the inner loops, and the range of the rest."""
        form = linear(index)
        fixed = {a: c for a, c in form.terms.items() if inner.keys().isdisjoint(free_variables(a))}
        return Linear(fixed), interval(form.plus(Linear(fixed), -1).expr(), inner)

    counter, moves = Var(loop.loop), False
    pairs = zip(map(parted, cell.indices), map(parted, other.indices), strict=True)
    for (ours, (low, high)), (theirs, span) in pairs:
        low, high = low - span[1], high - span[0]
        stride, gap = abs(ours.terms.get(counter, 0)) * loop.step, ours.plus(theirs, -1).terms
        if not stride:
            may_meet = not gap and low <= 0 <= high
        elif gap or math.isinf(high - low):
            # An outer loop in the gap is a number once it is unrolled.
            may_meet = all(isinstance(atom, Var) and atom != counter for atom in gap)
        else:
            may_meet = any(range(math.ceil(low / stride), math.floor(high / stride) + 1))
        if not may_meet:
            return False
        moves |= bool(stride)
    return moves
