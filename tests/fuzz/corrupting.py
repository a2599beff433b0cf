"""Kernels as a faulty transformation might leave them. The prover may trust nothing in them."""

from dataclasses import replace

from xfbench.ir.expr import Access, Binary, Call, Cast, Const, Reduce, Select, Var, convert, literal
from xfbench.ir.operators import COMPARISONS
from xfbench.ir.traverse import children, map_children
from xfbench.ir.types import DType

OTHER = {"+": "-", "-": "+", "*": "+", "<": "<=", "<=": "<", "==": "<=", "and": "or", "//": "%"}
OTHER |= {
    "min": "max",
    "max": "min",
    "sum": "product",
    "product": "sum",
    "any": "all",
    "all": "any",
}


def _changes(node, loops):
    """What a slip might turn this one node into."""
    if node.dtype == "float32":
        yield Cast(node.dtype, Cast(DType.BFLOAT16, node))
    match node:
        case Cast(dtype, Cast(narrow, operand)) if narrow.is_half:
            yield convert(operand, dtype)
        case Var(name) if name in loops:
            yield node + 1
            yield from (Var(other) for other in loops if other != name)
        case Const(value, dtype) if dtype != "bool" and abs(value) < 100:
            yield from (literal(value + 1, dtype), literal(value - 1 or 2, dtype))
        case Access(_, (first, second)):
            yield replace(node, indices=(second, first))
        case Binary(op, left, right) if op in OTHER:
            if op != "*" or not isinstance(left, Const):
                yield Binary(OTHER[op], left, right)
            if op not in COMPARISONS:
                yield from (left, right)
        case Call(function, args) if function in OTHER:
            yield from (Call(OTHER[function], args), args[0])
        case Select(condition, then, otherwise):
            yield Select(condition, otherwise, then)
        case Reduce(op):
            yield replace(node, op=OTHER[op])


def _slips(expr, loops):
    """Each expression that differs from `expr` in one node."""
    yield from _changes(expr, loops)
    inside = (*loops, *expr.loops) if isinstance(expr, Reduce) else loops
    for position, child in enumerate(children(expr)):
        for changed in _slips(child, inside):
            parts = iter([*children(expr)[:position], changed, *children(expr)[position + 1 :]])
            yield map_children(expr, lambda _, parts=parts: next(parts))


def _variants(statement):
    """For each kind of slip, the lists of statements that it may make of this one."""
    loops, domain = statement.loops, statement.domain
    changed = (replace(statement, value=value) for value in _slips(statement.value, loops))
    yield "value", [[s] for s in changed if s.reduction_loops == statement.reduction_loops]
    yield "target", [[replace(statement, target=t)] for t in _slips(statement.target, loops)]
    narrowed = (
        (*domain[:n], replace(c, expr=expr), *domain[n + 1 :])
        for n, c in enumerate(domain)
        for expr in _slips(c.expr, loops)
    )
    yield "domain", [[replace(statement, domain=other)] for other in narrowed]
    yield "presence", [[], [statement, replace(statement, id=f"{statement.id}_again")]]
    if statement.atomic:
        yield "atomic", [[replace(statement, atomic=False)]]


def corrupted(rng, kernel):
    """`kernel` with one slip in one statement, and what the slip is."""
    number = rng.choice([n for n, s in enumerate(kernel.statements) if s.kind == "assign"])
    before, (statement, *after) = kernel.statements[:number], kernel.statements[number:]
    options = {kind: found for kind, found in _variants(statement) if found}
    kind = rng.choice([*options, *["value"] * ("value" in options)])
    replacement = rng.choice(options[kind])
    return replace(kernel, statements=(*before, *replacement, *after)), f"{kind} of {statement.id}"
