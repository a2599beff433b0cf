"""Workarounds for Intel's CPU runtime, release 2026.2."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from xfbench.ir import traverse
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Binary, Call, Cast, Const, Expr, Unary
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import (
    Assign,
    For,
    Function,
    If,
    Node,
    expressions_of,
    has_barrier,
    map_bodies,
    walk,
)


def _inexact_parts(function: Function) -> Iterator[Expr]:
    for node in walk(function.body):
        if isinstance(node, Assign | If):
            for part in traverse.walk(node.value if isinstance(node, Assign) else node.condition):
                if part.dtype.is_inexact:
                    yield part


def _number(expr: Expr) -> complex | None:
    expr = expr.operand if isinstance(expr, Cast) else expr
    return expr.value if isinstance(expr, Const) else None


def _negates(part: Expr) -> bool:
    """Whether the compiler may end up with a negation for this operation."""
    if part.dtype.is_complex or any(_number(c) == -1 for c in traverse.children(part)):
        return True
    match part:
        case Unary("-"):
            return True
        case Binary("-", left):
            return _number(left) == 0
        case Binary("//" | "%") | Call("copysign"):
            return True
    return False


def reload_after_barriers(kernel: Kernel, function: Function) -> Function:
    """Store the addresses of the variables at risk, and forbid a contraction that negates.

    - It can overlook a write through an address that it carries past a barrier, and then reads a
      local array once, ahead of the loop. A `mem_fence` after each barrier mends that, but makes a
      tiled matmul 15 times slower.
    - It takes a negated float, and what follows from it, to be the same for all work items: past a
      barrier, each gets the last one's. Its own fusing of `c - a*b` makes such a negation too.

    A variable whose address was stored somewhere is loaded anew after each barrier. That costs
    nothing for local arrays. For ids and private variables it is slow, so only kernels that negate
    get it.
    """
    if not has_barrier(function.body):
        return function
    parts = list(_inexact_parts(function))
    escaping = {name for name in function.temporaries if kernel.arrays[name].space == Space.LOCAL}
    if any(_negates(part) for part in parts):
        escaping.update(function.temporaries, function.local_loops())
    subtracts = any(isinstance(part, Binary) and part.op == "-" for part in parts)
    return function.hinted(escaping=frozenset(escaping), contraction=not subtracts)


def run_every_item(kernel: Kernel, function: Function) -> Function:
    """It makes a guard round the whole body into bounds of its loop over work items.

    For `i <= n && c` those are off by one where a group's first work item is at the bound. Its
    optimiser also makes such guards, from `i < n + 1` or from a loop that may be empty. A side
    effect ahead of the guard keeps it in the body.
    """
    return function.hinted(early_exit=not function.local_loops())


def _subtracts(value: Expr) -> bool:
    """Whether one of the terms of this sum is negated."""
    match value:
        case Cast(_, operand):
            return _subtracts(operand)
        case Binary("+", left, right):
            return _subtracts(left) or _subtracts(right)
        case Binary("*", left, right):
            return any(isinstance(part, Unary) or _number(part) == -1 for part in (left, right))
    return isinstance(value, Unary | Binary) and value.op == "-"


def _source(node: Node) -> object:
    """What the copies of a node have in common."""
    return node.statement if isinstance(node, Assign) else expressions_of(node)


def keep_loops_scalar(kernel: Kernel, function: Function) -> Function:
    """Its loop vectorizer goes wrong on two kinds of store to one cell.

    Of a value that is read after the loop it may keep another iteration's, and it may add the
    terms that an integer sum subtracts.
    """
    readers = defaultdict(set)
    for node in walk(function.body):
        for read in (read for part in expressions_of(node) for read in accesses(part)):
            readers[read.name].add(_source(node))

    def is_at_risk(loop: For) -> bool:
        inside = list(walk(loop.body))
        own = set(map(_source, inside))

        def goes_wrong(store: Assign) -> bool:
            cell = store.target
            if cell in accesses(store.value):
                return cell.dtype.is_integer and _subtracts(store.value)
            return cell.name not in function.temporaries or not readers[cell.name] <= own

        stores = (node for node in inside if isinstance(node, Assign) and not node.atomic)
        return any(loop.loop not in free_variables(s.target) and goes_wrong(s) for s in stores)

    def visit(node: Node) -> Node:
        if isinstance(node, For) and node.mode == "plain":
            node = replace(node, scalar=is_at_risk(node))
        return map_bodies(node, lambda body: map(visit, body))

    return replace(function, body=tuple(map(visit, function.body)))
