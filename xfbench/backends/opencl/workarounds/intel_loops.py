"""Keeping the loop vectorizer of Intel's CPU runtime, release 2026.2, off the loops that it breaks.

They are loops in which several iterations reach one cell:

- It ignores a dependence at a fixed distance, as in `x[i + 4] = x[i]`, and through `s[i % 4]`.
- Of a value that is read after the loop, it may keep that of another iteration than the last.
- It may add the terms that an integer sum subtracts.

It unrolls and interchanges first, so outer loops are at risk too.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from xfbench.ir import traverse
from xfbench.ir.affine import Interval, Linear, interval, linear
from xfbench.ir.expr import Access, Binary, Cast, Const, Expr, Unary, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import Assign, For, Function, Node, expressions_of, map_bodies, walk


def _subtracts(value: Expr) -> bool:
    """Whether one of the terms of this sum is negated."""
    match value:
        case Cast(_, operand):
            return _subtracts(operand)
        case Binary("+" | "*", left, right):
            return _subtracts(left) or _subtracts(right)
        case Const(number):
            return number == -1
    return isinstance(value, Unary | Binary) and value.op == "-"


def _wraps(access: Access, loop: For) -> bool:
    """Whether a subscript takes a remainder of the loop."""
    parts = (part for part in traverse.walk(access) if isinstance(part, Binary))
    return any(part.op in ("%", "&") and loop.loop in free_variables(part) for part in parts)


def _recurs(cell: Access, other: Access, loop: For, inner: Mapping[str, Interval]) -> bool:
    """Whether the two may be one element in iterations that are a fixed distance apart."""

    def parted(index: Expr) -> tuple[Linear, Interval]:
        """What stays the same in the inner loops, and the range of the rest."""
        form = linear(index)
        fixed = {a: c for a, c in form.terms.items() if inner.keys().isdisjoint(free_variables(a))}
        return Linear(fixed), interval(form.plus(Linear(fixed), -1).expr(), inner)

    moves = False
    for (ours, (low, high)), (theirs, span) in zip(
        map(parted, cell.indices), map(parted, other.indices), strict=True
    ):
        low, high = low - span[1], high - span[0]
        stride = abs(ours.terms.get(Var(loop.loop), 0)) * loop.step
        if ours != theirs or not (stride or low <= 0 <= high):
            return False
        if stride and math.isfinite(high - low):
            distances = range(math.ceil(low / stride), math.floor(high / stride) + 1)
            if not any(distances):
                return False
        moves |= bool(stride)
    return moves


def _source(node: Node) -> object:
    """What the copies of a node have in common."""
    return node.statement if isinstance(node, Assign) else expressions_of(node)


def _reads(node: Node) -> list[Access]:
    parts = (*node.target.indices, node.value) if isinstance(node, Assign) else expressions_of(node)
    return [read for part in parts for read in accesses(part)]


def _is_at_risk(loop: For, function: Function, readers: Mapping[str, set[object]]) -> bool:
    inside = list(walk(loop.body))
    stores = [node for node in inside if isinstance(node, Assign) and not node.atomic]
    own = set(map(_source, inside))
    inner: dict[str, Interval] = {}
    for node in (node for node in inside if isinstance(node, For)):
        low, high = inner.get(node.loop, (math.inf, -math.inf))
        ends = interval(node.lower, inner)[0], interval(node.upper, inner)[1]
        inner[node.loop] = min(low, ends[0]), max(high, ends[1])
    touched: dict[str, set[Access]] = defaultdict(set)
    for access in (*(s.target for s in stores), *(r for node in inside for r in _reads(node))):
        touched[access.name].add(access)

    def goes_wrong(store: Assign) -> bool:
        cell, read_by = store.target, readers.get(store.target.name, set())
        if own & read_by and any(_wraps(access, loop) for access in touched[cell.name]):
            return True
        if loop.loop in free_variables(cell):
            return any(_recurs(cell, other, loop, inner) for other in touched[cell.name])
        if cell in accesses(store.value):
            return cell.dtype.is_integer and _subtracts(store.value)
        return cell.name not in function.temporaries or not read_by <= own

    return any(map(goes_wrong, stores))


def keep_scalar(kernel: Kernel, function: Function) -> Function:
    """Forbid the compiler to vectorize the loops at risk."""
    readers = defaultdict(set)
    for node in walk(function.body):
        for read in _reads(node):
            readers[read.name].add(_source(node))

    def visit(node: Node) -> Node:
        if isinstance(node, For) and node.mode == "plain":
            node = replace(node, scalar=_is_at_risk(node, function, readers))
        return map_bodies(node, lambda body: map(visit, body))

    return replace(function, body=tuple(map(visit, function.body)))
