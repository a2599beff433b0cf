"""Keeping the loop vectorizer of Intel's CPU runtime, release 2026.2, off the loops that it breaks.

They are loops in which several iterations reach one cell:

- It ignores a dependence at a fixed distance, as in `x[i + 4] = x[i]`, and through a subscript
  that is not linear, such as `s[i % 4]` or `x[m*i]`.
- Of a value that is read after the loop, it may keep that of another iteration than the last.
- It may add the terms that a sum subtracts.

It unrolls and interchanges first, so outer loops are at risk too.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from xfbench.backends.cfamily.recurrences import inner_ranges, recurs
from xfbench.ir.affine import linear
from xfbench.ir.expr import Access, Binary, Cast, Const, Expr, Unary, Var
from xfbench.ir.kernel import Kernel
from xfbench.ir.traverse import accesses, free_variables
from xfbench.lowering.emitted import (
    Assign,
    For,
    Function,
    Node,
    expressions_of,
    map_plain_loops,
    walk,
)


def _subtracts(value: Expr, fuses: bool) -> bool:
    """Whether a term of this sum is negated. A product that it `fuses` with the sum is safe."""
    match value:
        case Cast(_, operand):
            return _subtracts(operand, fuses)
        case Binary("-", left, Binary("*")) if fuses:
            return _subtracts(left, fuses)
        case Binary("+", left, Binary("-")) if fuses:
            return _subtracts(left, fuses)
        case Binary("*", left, right) if fuses:
            return any(isinstance(part, Const) and part.value == -1 for part in (left, right))
        case Binary("+" | "*", left, right):
            return _subtracts(left, fuses) or _subtracts(right, fuses)
        case Const(number):
            return number == -1
    return isinstance(value, Unary | Binary) and value.op == "-"


def _is_linear(access: Access, loop: For) -> bool:
    atoms = (atom for index in access.indices for atom in linear(index).terms)
    return all(isinstance(atom, Var) or loop.loop not in free_variables(atom) for atom in atoms)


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
    inner = inner_ranges(loop)
    touched: dict[str, set[Access]] = defaultdict(set)
    for access in (*(s.target for s in stores), *(r for node in inside for r in _reads(node))):
        touched[access.name].add(access)

    def goes_wrong(store: Assign) -> bool:
        cell, read_by = store.target, readers.get(store.target.name, set())
        is_shared = own & read_by or len(touched[cell.name]) > 1
        if is_shared and not all(_is_linear(access, loop) for access in touched[cell.name]):
            return True
        if loop.loop in free_variables(cell):
            return any(recurs(cell, other, loop, inner) for other in touched[cell.name])
        if cell in accesses(store.value):
            return _subtracts(store.value, cell.dtype.is_inexact and function.hints.contraction)
        return cell.name not in function.temporaries or not read_by <= own

    return any(map(goes_wrong, stores))


def keep_scalar(kernel: Kernel, function: Function) -> Function:
    """Forbid the compiler to vectorize the loops at risk."""
    readers = defaultdict(set)
    for node in walk(function.body):
        for read in _reads(node):
            readers[read.name].add(_source(node))

    return map_plain_loops(
        function, lambda loop: replace(loop, scalar=_is_at_risk(loop, function, readers))
    )
