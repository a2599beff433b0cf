"""Workarounds for how Intel's CPU runtime, release 2026.2, runs the work items of a group."""

from collections.abc import Iterator

from xfbench.ir import traverse
from xfbench.ir.arrays import Space
from xfbench.ir.expr import Binary, Call, Cast, Const, Expr, Unary
from xfbench.ir.kernel import Kernel
from xfbench.lowering.emitted import Assign, Function, If, has_barrier, walk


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
